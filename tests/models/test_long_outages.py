"""Long outages through real workers on real Kafka, with default settings. All four run side by side."""

import os
import time
from contextlib import ExitStack

import psutil
import pytest

from tests.support.pipeline import write_settings
from tests.support.scripted import ScriptedProcess
from tests.support.topics import NO_VIOLATIONS, Topics, wait_until
from tests.support.workers import ORDER_SCHEMA, WorkerProcess

OUTAGE_SECONDS = float(os.environ.get("OUTAGE_SECONDS", "600"))
FAULTS = ("503", "hang", "bad_key", "no_credit")
BATCH = 300
DOCUMENT = "Order A-1\n" + "Made-up terms and conditions apply to this order.\n" * 40


class WorkerStack:
    def __init__(self, stack, directory, kafka, redis_url):
        self.server = stack.enter_context(ScriptedProcess(reply={"number": "A-1"}, latency=0.5))
        self.topics = stack.enter_context(Topics(kafka))
        directory.mkdir()
        (directory / "order.json").write_text(ORDER_SCHEMA)
        tables = {
            "kafka": self.topics.table,
            "redis": {"url": redis_url},
            "extraction": {"schema": "order.json"},
            "models": [self.server.build_entry()],
        }
        self.worker = stack.enter_context(WorkerProcess(write_settings(directory, tables)))

    def send_documents(self, count):
        self.topics.write([self.topics.build_document(DOCUMENT, key=str(number % 50)) for number in range(count)])

    @property
    def events(self):
        return len(self.topics.poll_records(self.topics.settings.output_topic))

    @property
    def megabytes(self):
        return psutil.Process(self.worker.process.pid).memory_info().rss / 1e6


@pytest.mark.chaos
@pytest.mark.timeout(OUTAGE_SECONDS + 900)
def test_outages_give_no_dead_letter_and_work_resumes_within_15_seconds(kafka, redis_url, tmp_path):
    with ExitStack() as stack:
        workers = {fault: WorkerStack(stack, tmp_path / fault, kafka, redis_url) for fault in FAULTS}
        for worker in workers.values():
            worker.send_documents(BATCH)
        for fault, worker in workers.items():
            worker.topics.wait_for_events(BATCH)
            worker.server.configure(fault=fault)

        memory = {fault: [] for fault in FAULTS}
        for _ in range(10):
            for worker in workers.values():
                worker.send_documents(BATCH)
            time.sleep(OUTAGE_SECONDS / 10)
            for fault, worker in workers.items():
                memory[fault].append(round(worker.megabytes))
        assert [worker.events for worker in workers.values()] == [BATCH] * len(workers)

        for worker in workers.values():
            worker.server.configure(fault=None)
        recovered, resumed = time.monotonic(), {}

        def has_resumed():
            for fault, worker in workers.items():
                if worker.events > BATCH:
                    resumed.setdefault(fault, round(time.monotonic() - recovered, 1))
            return len(resumed) == len(workers)

        wait_until(has_resumed, 400)
        for fault, worker in workers.items():
            worker.topics.wait_until_done(timeout=300)
            print(
                f"{fault}: resumed after {resumed[fault]} s; MB by minute {memory[fault]}; {dict(worker.server.counts)}"
            )
            assert (worker.topics.read_dead_letters(), worker.topics.count_violations()) == ([], NO_VIOLATIONS)
            assert max(memory[fault]) < memory[fault][1] + 20
        assert max(resumed.values()) < 15


@pytest.mark.chaos
def test_one_poison_document_on_an_idle_topic_is_rejected(kafka, redis_url, tmp_path):
    with ExitStack() as stack:
        worker = WorkerStack(stack, tmp_path / "poison", kafka, redis_url)
        worker.topics.send_document("Order A-1 @@fault 500@@")
        worker.topics.wait_until_done()
        assert [report.reason for report in worker.topics.read_reports()] == ["rejected"]


@pytest.mark.chaos
def test_crashing_document_is_rejected_and_good_documents_are_published(kafka, redis_url, tmp_path):
    with ExitStack() as stack:
        worker = WorkerStack(stack, tmp_path / "crash", kafka, redis_url)
        worker.server.configure(restart_seconds=1, latency=0.1)
        worker.topics.send_document("Order A-1 @@fault crash@@")
        worker.send_documents(30)
        worker.topics.wait_until_done()
        assert [report.reason for report in worker.topics.read_reports()] == ["rejected"]
        worker.topics.wait_for_events(30)
        assert (worker.events, worker.server.counts["crashes"]) == (30, 5)
