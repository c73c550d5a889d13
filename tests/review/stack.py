"""An isolated pipeline on the shared broker, with synthetic invoices."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace

from strictstream.core.outcome import Extracted, Failed, Problem, Reason
from strictstream.review.index import ReviewIndex
from strictstream.review.repository import DeadLetterFilter, DeadLetterRepository
from strictstream.stream import records
from tests.support.pipeline import write_settings
from tests.support.scripted import ScriptedReply, ScriptedServer
from tests.support.topics import Topics, wait_until
from tests.support.workers import WorkerProcess


def build_invoice(number, extra=""):
    return f"""Harbour Lamps Ltd
Invoice INV-{number}
Date: 3 March 2026
Bill to: Quill & Sons
Description\tQuantity\tUnit price\tAmount
Desk lamp\t12\t100.00\t1,200.00
Spare bulb\t4\t2.50\t10.00
Total GBP\t\t\t1,210.00
{extra}"""


def build_values(number, **changes):
    lines = [("Desk lamp", "12", "100.00", "1200.00"), ("Spare bulb", "4", "2.50", "10.00")]
    expected = {
        "invoice_number": f"INV-{number}",
        "issue_date": "2026-03-03",
        "currency": "GBP",
        "seller": "Harbour Lamps Ltd",
        "buyer": "Quill & Sons",
        "line_items": [dict(zip(("description", "quantity", "unit_price", "amount"), it, strict=True)) for it in lines],
        "total": "1210.00",
    }
    return expected | changes


def build_dead_letter(kafka, id, document, *, offset=0, reason="ungrounded", path="/total", message="wrong", **more):
    """Build a dead-letter record as a worker would."""
    source = records.Source(kafka.input_topic, 0, offset, "0" * 64)
    failed = Failed(schema="invoice", reason=Reason(reason), problems=[Problem(Reason(reason), message, path)])
    report = replace(records.build_report(id, source, failed), **{"group": kafka.group, "model": "small"} | more)
    original = records.Record(source.topic, 0, offset, None, document.encode())
    return records.dead_letter(kafka.dead_letter_topic, original, report, 1_000_000)


def build_event(kafka, offset, *, id=None, key=None, replays=0, partition=0, segment=None):
    outcome = Extracted(schema="invoice", schema_version="3f9a1c", data=build_values(offset))
    source = records.Source(kafka.input_topic, partition, offset, "0" * 64)
    event = records.build_event(id or f"doc-{partition}-{offset}", source, outcome, replays=replays, segment=segment)
    headers = records.event_headers(event, [], kafka.group, "application/json", None)
    return records.Outgoing(kafka.output_topic, key, records.dumps(event), headers)


class ReviewStack(ExitStack):
    def __init__(self, directory, bootstrap, redis_url, topics=None, **tables):
        super().__init__()
        self.directory = directory
        self.other_origins = []  # Besides the app's, those that a page may request.
        self.replies = {}  # The model's reply, by invoice number.
        self.model = self.enter_context(ScriptedServer(self._get_reply))
        self.topics = self.enter_context(Topics(bootstrap, **topics or {}))
        self.kafka = self.topics.settings
        defaults = {
            "kafka": self.topics.table,
            "redis": {"url": redis_url},
            "extraction": {"schema": "invoice"},
            "models": [self.model.build_entry() | {"model": "small"}],
            "worker": {"audit_share": 0},
            "review": {"cache_dir": str(directory / "cache")},
        }
        self.config = write_settings(directory, defaults | tables)
        self._index = None

    def _get_reply(self, call):
        return self.replies[int(re.findall(r"INV-(\d+)", "\n".join(call.texts))[-1])]

    def start_worker(self, **options):
        return self.enter_context(WorkerProcess(self.config, **options))

    def start_app(self, port=0, **env):
        command = [
            sys.executable,
            "-m",
            "strictstream",
            "review",
            "--config",
            self.config,
            f"--listen=127.0.0.1:{port}",
        ]
        with (self.directory / "review.log").open("a") as log:
            self.app = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, env=os.environ | env)
        self.enter_context(self.app)
        self.callback(self.app.terminate)
        output = self.app.stdout.readline()
        assert output.startswith("Review at "), (self.directory / "review.log").read_text()
        return output.split()[-1]

    def stop_app(self):
        self.app.terminate()
        self.app.wait()

    def send_refused(self, number, document):
        """Send an invoice that the model refuses, and return its dead letter, which has no draft."""
        self.replies[number] = ScriptedReply("I cannot help with that.", stop="refusal")
        self.topics.send_document(document, id=f"doc-{number}")
        return self.wait_for_dead_letter(f"doc-{number}")

    def send_valid(self, number, document=None, **options):
        self.replies[number] = build_values(number)
        self.topics.send_document(document or build_invoice(number), id=f"doc-{number}", **options)
        return wait_until(lambda: self.list_events(f"doc-{number}"))[0]

    def send_invalid(self, number, document=None, **changes):
        """Send an invoice for which the model replies with `changes`, and return its dead letter."""
        self.replies[number] = build_values(number, **changes)
        self.topics.send_document(document or build_invoice(number), id=f"doc-{number}")
        return self.wait_for_dead_letter(f"doc-{number}")

    @property
    def repository(self):
        if self._index is None:
            self._index = self.enter_context(ReviewIndex(self.kafka, self.directory / "own-cache")).sync_to_end()
        self._index.poll_records(0.05)
        return DeadLetterRepository(self._index)

    def wait_for_dead_letter(self, id):
        return wait_until(lambda: [it for it in self.repository.iter_matching(DeadLetterFilter()) if it.id == id])[0]

    def list_events(self, id):
        return [event for event in self.topics.read_events() if event["id"] == id]

    def wait_for_events(self, id):
        """Return a document's events after workers have executed all pending decisions."""
        self.topics.wait_until_done()
        return self.list_events(id)

    def list_decisions(self):
        return [records.read_decision(record) for record in self.topics.read(self.kafka.decisions_topic)]
