import runpy
import subprocess
import sys
from pathlib import Path
from uuid import uuid4

from confluent_kafka import Producer

from strictstream.schema import load_schema
from strictstream.stream.records import encode_json, event_headers
from tests.schema.events import build_test_event
from tests.support.topics import Topics

EXAMPLE = Path(__file__).parents[2] / "examples/consumer.py"


async def test_example_reads_only_committed_invoices(kafka):
    invoice, ticket = load_schema("invoice"), load_schema("ticket")
    aborted = [await build_test_event(invoice, id="aborted")]
    committed = [await build_test_event(ticket, {"intent": "age_limit"}), await build_test_event(invoice)]
    with Topics(kafka) as topics:
        topic = topics.settings.output_topic
        producer = Producer({"bootstrap.servers": kafka, "transactional.id": uuid4().hex})
        producer.init_transactions(60)
        for events, end in ((aborted, producer.abort_transaction), (committed, producer.commit_transaction)):
            producer.begin_transaction()
            for event in events:
                value, content_type = encode_json(topic, event)
                producer.produce(topic, value, headers=event_headers(event, [], "group", content_type, None))
            assert producer.flush(60) == 0
            end(60)
        assert (
            read_first_line([sys.executable, EXAMPLE, kafka, topic])
            == "inv-7: pay Made-up Ltd 1234.10 EUR by 2026-04-03\n"
        )


def test_example_does_not_pay_a_credit():
    example = runpy.run_path(str(EXAMPLE))
    for fields in ({"document_type": "credit_note", "total": "12.00"}, {"total": "-12.00"}):
        invoice = example["Invoice"](invoice_number="7", seller="Made-up Ltd", currency="EUR", **fields)
        assert example["format_action"](invoice) == "book a credit of 12.00 EUR from Made-up Ltd"


def test_example_pays_once_per_tenant_and_id():
    example, revisions = runpy.run_path(str(EXAMPLE)), {}
    data = {"invoice_number": "7", "seller": "Made-up Ltd", "currency": "EUR", "total": "12.00"}
    actions = []
    for tenant, revision in ((None, 1), (None, 1), ("a", 3), ("a", 2), ("b", 1), ("b", 2)):
        event = example["InvoiceEvent"](
            id="7", revision=revision, data=data, context={"tenant": tenant} if tenant else {}
        )
        actions.append((action := example["apply_event"](event, revisions)) and action.split()[0])
    assert actions == ["pay", None, "update", None, "pay", "update"]


def test_example_cancels_a_retracted_invoice():
    example = runpy.run_path(str(EXAMPLE))
    data = {"invoice_number": "7", "seller": "Made-up Ltd", "currency": "EUR", "total": "12.00"}
    events = [example["InvoiceEvent"](id="7", revision=n, data=data, retracted=n == 2) for n in (1, 2, 3, 4)]

    def list_actions(events):
        revisions = {}
        return [(action := example["apply_event"](each, revisions)) and action.split()[0] for each in events]

    assert list_actions(events) == ["pay", "cancel", "reinstate", "update"]
    assert list_actions([events[1], events[0]]) == [None, None]
    empty_retraction = example["parse_retraction"]({"ce_subject": b"7", "ce_revision": b"2"})
    assert list_actions([events[0], empty_retraction]) == ["pay", "cancel"]
    later_delete = example["parse_retraction"]({"ce_subject": b"7", "ce_revision": b"3"})
    assert list_actions([*events[:2], later_delete]) == ["pay", "cancel", None]


def read_first_line(command):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            return process.stdout.readline()
        finally:
            process.kill()
