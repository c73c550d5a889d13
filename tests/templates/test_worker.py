"""Templates in real workers, on Kafka and Redis."""

import json
import re
from datetime import UTC, datetime

import httpx
import pytest

from stack import Redis
from strictstream.stream.records.templates import read_template_change
from tests.support.pipeline import run_cli, write_settings
from tests.support.scripted import ScriptedServer
from tests.support.topics import Topics, wait_until
from tests.support.workers import WorkerProcess
from tests.templates.documents import STRATEGIES, build_invoice


def build_document(number):
    return build_invoice(number, extra="Trading as Leeds Chandlers Ltd")


def answer_invoice(call):
    expected = build_document(int(re.findall(r"HS-(\d+)", call.texts[-1])[-1]) - 4100)[1]
    return expected | {"due_date": None} if "Private Close" in call.texts[-1] else expected


class Deployment:
    def __init__(self, directory, topics, server):
        self.directory, self.topics, self.server = directory, topics, server
        self.config, self.sent_count = None, 0

    def start_worker(self, redis_url, **worker):
        tables = {
            "extraction": {"schema": "invoice", "strategies": STRATEGIES, "template_sample_share": 0, "min_score": 0},
            "verification": {"mode": "rules"},
            "models": [self.server.build_entry()],
            "kafka": self.topics.table,
            "redis": {"url": redis_url},
            "worker": {"audit_share": 0} | worker,
        }
        self.config = write_settings(self.directory, tables)
        return WorkerProcess(self.config)

    def extract_next(self):
        """Send a new invoice, check its event, and return the event's origin."""
        text, expected = build_document(self.sent_count)
        self.topics.send_document(text, id=(id := f"doc-{self.sent_count}"))
        self.sent_count += 1
        wait_until(lambda: any(event["id"] == id for event in self.topics.read_events()))
        [event] = (event for event in self.topics.read_events() if event["id"] == id)
        assert event["data"] == expected
        return event["extracted_by"]

    def run_command(self, *arguments):
        result = run_cli(*arguments, "--config", self.config)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def list_templates(self):
        return [json.loads(line) for line in self.run_command("templates", "list", "--json").splitlines()]

    def read_stored_records(self):
        latest = dict(map(read_template_change, self.topics.read(self.topics.settings.templates_topic)))
        return [record for record in latest.values() if record]

    def read_stored_text(self):
        return "".join(record.text for record in self.read_stored_records() if record.kind == "sample")


@pytest.fixture
def deployment(tmp_path, kafka):
    with Topics(kafka) as topics, ScriptedServer(answer_invoice) as server:
        yield Deployment(tmp_path, topics, server)


def test_template_survives_restart_and_redis_loss_until_it_is_corrected(deployment, redis_url):
    with deployment.start_worker(redis_url) as worker:
        assert [deployment.extract_next() for _ in range(4)] == ["model", "model", "model", "template"]
        metrics = httpx.get(f"http://{worker.address}/metrics").text
        assert 'template_results_total{result="answered",schema="invoice"} 1' in metrics
        assert worker.stop() == 0
    with Redis(["--save", ""]) as empty_redis, deployment.start_worker(empty_redis.url):
        assert deployment.extract_next() == "template"
        deployment.run_command("backfill", "--unchanged-before", datetime.now(UTC).isoformat())
        assert [event["extracted_by"] for event in deployment.topics.read_events()[5:]] == ["model"] * 5
        deployment.run_command("correct", "doc-4", "--set", "seller=Leeds Chandlers Ltd", "--wait", "60")
        assert [deployment.extract_next() for _ in range(4)] == ["model"] * 4

        deployment.run_command("cases", "delete", "doc-4")
        [template] = deployment.list_templates()
        assert (template["state"], template["title"]) == ("blocked", "Harbour Supplies Ltd")
        assert deployment.extract_next() == "model"

        wait_until(lambda: len(deployment.read_stored_records()) >= 8)
        deployment.run_command("templates", "delete", template["id"])
        assert deployment.read_stored_records() == []
        assert [deployment.extract_next() for _ in range(4)] == ["model", "model", "model", "template"]


def test_nothing_is_stored_if_learning_is_off(deployment, redis_url):
    with deployment.start_worker(redis_url, learn=False) as worker:
        assert [deployment.extract_next() for _ in range(4)] == ["model"] * 4
        assert worker.stop() == 0
    assert deployment.read_stored_records() == []


def test_purge_erasure_and_retraction(deployment, redis_url):
    with deployment.start_worker(redis_url):
        assert [deployment.extract_next() for _ in range(4)][-1] == "template"
        deployment.run_command("retract", "doc-3", "--note", "Sent in error", "--wait", "60")
        assert deployment.extract_next() == "model"

        # It has the business key of doc-0, so the model's answer becomes a sample and then a conflict.
        deployment.topics.send_document(re.sub("Due date.*", "Private Close", build_document(0)[0]), id="conflict")
        wait_until(lambda: "Private Close" in deployment.read_stored_text())
        wait_until(deployment.topics.read_dead_letters)
        deployment.run_command("dlq", "discard", "conflict", "--wait", "60")
        purged = json.loads(deployment.run_command("dlq", "purge", "--settled-before", "0s", "--json"))
        assert purged["template_samples"] == 1
        assert "Private Close" not in deployment.read_stored_text()

        assert "Pennine" in deployment.read_stored_text()
        deployment.run_command("templates", "delete", "--containing", "pennine outdoor")
        assert "Pennine" not in deployment.read_stored_text()
        assert "Avon" in deployment.read_stored_text()
