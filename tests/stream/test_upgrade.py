"""A real worker of version 0.1.0 leaves offsets, claims and open dead letters, and the current one continues."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from stack import Redis
from strictstream.stream.kafka.topics import list_partitions
from tests.support.pipeline import write_settings
from tests.support.scripted import ScriptedProcess
from tests.support.topics import NO_VIOLATIONS, Topics, wait_until
from tests.support.workers import SHORT_TIMEOUTS, WorkerProcess

pytestmark = [pytest.mark.optional, pytest.mark.timeout(900)]

RELEASED_COMMIT = "d4b1f70"
KEY_PART = {"type": "string", "x-business-key": True}
SCHEMA = {
    "title": "bill",
    "type": "object",
    "properties": {"seller": KEY_PART, "number": KEY_PART},
    "required": ["seller", "number"],
}


@pytest.fixture
def released_python(tmp_path):
    """The interpreter of a virtual environment that has version 0.1.0."""
    archive, source, environment = tmp_path / "source.tar", tmp_path / "source", tmp_path / "venv"
    source.mkdir()
    uv = [sys.executable, "-m", "uv", "--quiet"]
    for command in (
        ["git", "archive", "--output", archive, RELEASED_COMMIT],
        ["tar", "-xf", archive, "-C", source],
        [*uv, "venv", "--python", sys.executable, environment],
        [*uv, "pip", "install", "--python", environment, source],
    ):
        subprocess.run(command, cwd=Path(__file__).parents[2], check=True)
    return environment / "bin/python"


def build_bill(number, seller="Acme Tools Ltd", title="Bill"):
    return f"{title} {number} from {seller} @@reply {json.dumps({'seller': seller, 'number': number})}@@"


def test_current_worker_continues_from_the_released_one(kafka, released_python, tmp_path):
    with (
        Redis() as redis,
        Topics(kafka, create=False) as topics,
        ScriptedProcess(reply={"seller": "Made Up", "number": "X0"}) as model,
    ):
        (tmp_path / "bill.json").write_text(json.dumps(SCHEMA))
        tables = {
            "kafka": topics.table,
            "kafka.client": SHORT_TIMEOUTS,
            "redis": {"url": redis.url},
            "extraction": {"schema": "bill.json", "min_score": 0},
            "models": [model.build_entry()],
        }
        config = write_settings(tmp_path, tables)
        documents = [
            topics.build_document(build_bill("N1"), id="one"),
            topics.build_document(build_bill("N2")),
            topics.build_document("Bill N3 from Borealis, which the model gets wrong", id="three"),
        ]

        def run_worker(records, python=sys.executable):
            with WorkerProcess(config, python=python) as worker:
                wait_until(lambda: "worker_started" in worker.log)
                topics.write(records)
                topics.wait_until_done()
                assert worker.stop() == 0
            return worker.log

        run_worker(documents, released_python)
        assert not list_partitions(topics.admin, [topics.settings.claims_topic])
        [letter] = topics.read_open_dead_letters()
        assert len(topics.read_events()) == 2

        correction = topics.build_decision(letter, "resolve", data={"seller": "Borealis", "number": "N3"})
        reminder = topics.build_document(build_bill("N1", "Acme Tools", "Reminder"))
        assert "claims_exported" in run_worker(
            [*documents, correction, reminder, topics.build_document(build_bill("N4"))]
        )

        redis.restart(keep_data=False)
        topics.set_offsets(0)
        reminder = topics.build_document(build_bill("N2", "Acme Tools Limited", "Reminder"))
        shortened = topics.build_document(build_bill("N1", "Acme", "Reminder from Acme Tools Ltd"))
        assert "claims_rebuilt" in run_worker([*documents, reminder, shortened])

        assert sorted(event["data"]["number"] for event in topics.read_events()) == ["N1", "N2", "N3", "N4"]
        assert sorted(entry.kind for entry in topics.read_ledger()) == ["duplicate"] * 6 + ["settled"]
        assert sorted(report.conflict.source.offset for report in topics.read_reports()[1:]) == [0, 0, 1]
        assert topics.count_violations() == NO_VIOLATIONS
