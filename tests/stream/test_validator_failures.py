"""A real worker process, with validators that exit, hang, or lose their database."""

import re
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.pipeline import write_settings
from tests.support.scripted import ScriptedServer
from tests.support.topics import wait_until
from tests.support.workers import ORDER_SCHEMA, WorkerProcess

BILL_SCHEMA = f"{Path(__file__).with_name('supplier_schema.py')}:Bill"
TIMEOUT_SECONDS = 40


@pytest.fixture
def call_counts():
    return Counter()


@pytest.fixture
def start_worker(tmp_path, topics, redis_url, call_counts):
    def build_reply(call):
        number = re.search(r"Order (\w+ \w+)", call.text)[1]
        call_counts[number] += 1
        return {"number": number}

    @contextmanager
    def start():
        (tmp_path / "order.json").write_text(ORDER_SCHEMA)
        with ScriptedServer(build_reply) as model:
            tables = {
                "kafka": topics.table,
                "redis": {"url": redis_url},
                "worker": {"max_in_flight": 2, "drain_seconds": 1},
                "extraction": {"schema": BILL_SCHEMA, "schemas": ["order.json"]},
                "models": [model.build_entry()],
            }
            environment = {"SUPPLIER_DATABASE": str(tmp_path / "suppliers.db")}
            with WorkerProcess(write_settings(tmp_path, tables), env=environment) as worker:
                yield worker

    return start


def wait_for_records(worker, topics, topic, record_count):
    wait_until(lambda: not worker.running or len(topics.poll_records(topic)) >= record_count, TIMEOUT_SECONDS)
    assert worker.running


def send_other_schema(topics):
    topics.send_document("Order other x1", headers=[("schema", b"order")])


def test_exit_in_a_validator_fails_only_its_document(topics, start_worker):
    kinds = ("pydanticexit", "syncexit", "asyncexit", "subtaskexit", "interrupt")
    topics.write([topics.build_document(f"Order {kind} x1", id=kind) for kind in (*kinds, "valid")])
    with start_worker() as worker:
        wait_for_records(worker, topics, topics.settings.dead_letter_topic, len(kinds))
        wait_for_records(worker, topics, topics.settings.output_topic, 1)
    assert {report.id: report.reason for report in topics.read_reports()} == dict.fromkeys(kinds, "validation")


def test_sql_typo_is_a_dead_letter_that_names_it(tmp_path, topics, start_worker):
    (tmp_path / "suppliers.db").touch()
    topics.send_document("Order typo x1")
    with start_worker() as worker:
        wait_for_records(worker, topics, topics.settings.dead_letter_topic, 1)
    assert "no such table: supliers" in str(topics.read_reports()[0])


def test_validator_outage_repeats_no_model_call_and_blocks_no_other_schema(tmp_path, topics, start_worker, call_counts):
    topics.write([topics.build_document(f"Order lookup x{index}") for index in range(8)])
    send_other_schema(topics)
    with start_worker() as worker:
        wait_for_records(worker, topics, topics.settings.output_topic, 1)
        wait_until(lambda: worker.log.count("waiting_for_a_dependency") >= 16, TIMEOUT_SECONDS)
        (tmp_path / "suppliers.db").touch()
        topics.wait_for_events(9)
    assert list(call_counts.values()) == [1] * 9
    assert topics.read_dead_letters() == []


def test_hung_validator_blocks_neither_other_schemas_nor_exit(topics, start_worker):
    topics.write([topics.build_document(f"Order hang x{index}") for index in range(6)])
    send_other_schema(topics)
    with start_worker() as worker:
        wait_for_records(worker, topics, topics.settings.output_topic, 1)
        assert "validator is hanging" in worker.log
        assert worker.stop(TIMEOUT_SECONDS) == 0
    assert topics.read_dead_letters() == []
