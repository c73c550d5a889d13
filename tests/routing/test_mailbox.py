"""Split and classified records on real Kafka and Redis, with real worker processes."""

import json
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from strictstream.review.reconcile import reconcile_topics
from strictstream.stream import records
from tests.registry.fake_registry import FakeRegistry
from tests.routing.documents import (
    NEWSLETTER,
    TERMS,
    answer_call,
    build_invoice,
    build_invoice_data,
    build_receipt,
    is_classification,
)
from tests.support.envelopes import POINTERS, create_avro_serializer
from tests.support.pipeline import run_cli, write_settings
from tests.support.samples import build_pdf
from tests.support.scripted import ScriptedServer
from tests.support.topics import Topics
from tests.support.workers import SHORT_TIMEOUTS, WorkerProcess

INVOICE_HEADER = [("schema", b"invoice")]


@pytest.fixture
def mailbox(kafka, redis_url, tmp_path):
    with ExitStack() as stack:
        receipts_topic = f"test-{records.new_token()}.receipts"
        topics = stack.enter_context(Topics(kafka, output_topics={"receipt": receipts_topic}))
        server, registry = stack.enter_context(ScriptedServer(answer_call)), stack.enter_context(FakeRegistry())
        tables = {
            "kafka": {key: value for key, value in topics.table.items() if key != "output_topics"},
            "kafka.output_topics": topics.table["output_topics"],
            "kafka.client": SHORT_TIMEOUTS | {"session.timeout.ms": 6000, "transaction.timeout.ms": 6000},
            "redis": {"url": redis_url},
            "worker": {"id_days": 1, "business_key_days": 1, "audit_share": 1},
            "verification": {"mode": "rules"},
            "extraction": {"schema": "invoice", "schemas": ["receipt"], "min_score": 0, "max_reasks": 0},
            "routing": {"classify": True},
            "documents": POINTERS | {"ocr": False},
            "documents.context": {"tenant": "/tenant"},
            "registry": {"url": registry.url, "format": "plain"},
            "models": [server.build_entry()],
        }
        config, serialize = write_settings(tmp_path, tables), create_avro_serializer(registry)

        def send_mail(id, *files, tenant="acme", body="Please see the attachments.", headers=()):
            attachments = [{"name": f"{n}.pdf", "content": file, "url": None} for n, file in enumerate(files)]
            value = serialize({"id": id, "tenant": tenant, "body": body, "attachments": attachments})
            topics.send_document(value, key=tenant, headers=headers)

        def read_events(topic=topics.settings.output_topic):
            return [json.loads(record.value) for record in topics.read(topic)]

        yield SimpleNamespace(
            topics=topics,
            server=server,
            config=config,
            receipts_topic=receipts_topic,
            send_mail=send_mail,
            read_events=read_events,
        )


def test_mixed_mailbox_has_one_outcome_per_document_after_sigkill(mailbox):
    topics = mailbox.topics
    two_invoices = build_pdf(build_invoice("HL-1001"), TERMS, build_invoice("HL-1002", "80.00"))
    mixed_files = two_invoices, build_pdf(TERMS), build_pdf(build_receipt())
    for tenant in ("acme", "globex"):
        mailbox.send_mail("mixed", *mixed_files, tenant=tenant)
        mailbox.send_mail("news", body=NEWSLETTER, tenant=tenant)
        mailbox.send_mail("single", build_pdf(build_invoice("HL-1003")), tenant=tenant)
    mailbox.send_mail("mixed", *mixed_files)

    for phase in ("before-commit", "after-commit"):
        mailbox.config.with_name("trigger").touch()
        with WorkerProcess(mailbox.config, faults=[f"kill-{phase}"]) as worker:
            assert worker.process.wait(180) == -9
    with WorkerProcess(mailbox.config):
        topics.wait_until_done(timeout=180)
        mailbox.send_mail("mixed", *mixed_files, tenant="globex")
        topics.wait_until_done()

    invoices, receipts = mailbox.read_events(), mailbox.read_events(mailbox.receipts_topic)
    for tenant in ("acme", "globex"):
        own = [event for event in invoices + receipts if event["context"]["tenant"] == tenant]
        assert [(each["id"], each["data"].get("invoice_number"), each["data"]["total"]) for each in own] == [
            ("mixed#0", "HL-1001", "120.00"),
            ("mixed#1", "HL-1002", "80.00"),
            ("single", "HL-1003", "120.00"),
            ("mixed#2", None, "4.20"),
        ]
        assert [each.get("segment", {}).get("count") for each in own] == [3, 3, None, 3]
    assert {each["schema"] for each in receipts} == {"receipt"}
    assert topics.read_dead_letters() == []
    ledger = topics.read_ledger()
    assert (
        sorted((each.kind, each.id) for each in ledger) == [("duplicate", "mixed")] * 2 + [("irrelevant", "news")] * 2
    )
    samples = [records.read_audit(record).event for record in topics.read(topics.settings.audit_topic)]
    assert [each["id"] for each in samples if each["schema"] == records.IRRELEVANT_SCHEMA] == ["news"] * 2
    found = reconcile_topics(topics.settings)
    assert (found.ok, found.records, found.events, found.duplicates, found.irrelevant) == (True, 8, 4, 2, 2)
    status = run_cli("status", "mixed", "--config", mailbox.config).stdout
    assert all(f"mixed#1: published (tenant {tenant})" in status for tenant in ("acme", "globex"))


def test_decisions_apply_to_one_segment(mailbox):
    topics = mailbox.topics
    good, bad = build_invoice("HL-2001"), build_invoice("BAD-2002", "80.00")
    mailbox.send_mail("pair", build_pdf(good), build_pdf(bad), headers=INVOICE_HEADER)
    # Two versions of one invoice have one business key.
    versions = (build_pdf(build_invoice("HL-3001", total)) for total in ("10.00", "12.00"))
    mailbox.send_mail("versions", *versions, headers=INVOICE_HEADER)
    mailbox.send_mail(
        "unknown", build_pdf(build_invoice("HL-4001"), build_invoice("HL-4002")), headers=[("schema", b"x")]
    )

    with WorkerProcess(mailbox.config):
        topics.wait_until_done(timeout=180)
        letters = {records.read_report(each).id: each for each in topics.read_dead_letters()}
        assert sorted(letters) == ["pair#1", "unknown", "versions#1"]
        assert records.read_report(letters["versions#1"]).conflict.id == "versions#0"
        assert not any(map(is_classification, mailbox.server.calls))

        topics.send_decision(letters["unknown"], "replay", schema="invoice")
        topics.send_decision(letters["pair#1"], "replay")
        topics.wait_until_done()
        assert reconcile_topics(topics.settings).open_letters == 2
        replayed = topics.read_dead_letters()[-1]
        assert records.read_report(replayed).draft["invoice_number"] == "BAD-2002"

        # The total of the other segment is in the record, but not in this segment.
        topics.send_decision(replayed, "resolve", data=build_invoice_data("BAD-2002", "120.00"))
        topics.wait_until_done()
        report = topics.read_reports()[-1]
        assert (report.id, report.reason, report.segment.index) == ("pair#1", "ungrounded", 1)

        def run_command(*arguments):
            return run_cli(*arguments, "--config", mailbox.config)

        resolve = "dlq", "resolve", report.letter, "--by", "ada"
        assert run_command(*resolve, "--dry-run").returncode == 1
        resolved = run_command(*resolve, "--set", "total=80.00", "--set", "line_items/0/amount=80.00")
        assert resolved.returncode == 0, resolved.stderr
        topics.wait_until_done()
        corrected = run_command("correct", "pair#1", "--by", "ada", "--set", "line_items/0/description=lamp")
        assert corrected.returncode == 0, corrected.stderr
        topics.wait_until_done()
        status = json.loads(run_command("status", "pair", "--json").stdout)
        assert status["segments"] == ["pair#0", "pair#1"]

    events = mailbox.read_events()
    assert sorted((each["id"], each["revision"], each["data"]["total"]) for each in events) == [
        ("pair#0", 1, "120.00"),
        ("pair#1", 1, "80.00"),
        ("pair#1", 2, "80.00"),
        ("unknown#0", 1, "120.00"),
        ("unknown#1", 1, "120.00"),
        ("versions#0", 1, "10.00"),
    ]
    assert all(each["segment"]["count"] == 2 for each in events)
    [case] = {records.read_case(each)[1].text for each in topics.read(topics.settings.cases_topic)}
    assert "HL-2001" not in case
    found = reconcile_topics(topics.settings)
    assert (found.ok, found.settled_letters, found.open_letters) == (True, 2, 1)


def test_rebilled_invoice_is_published_only_by_a_reviewer(mailbox):
    topics = mailbox.topics
    own, supplier = build_invoice("HL-5001") + "\nFrom Birch Supplies", build_invoice("77-A", seller="Birch Supplies")
    mailbox.send_mail("mail", build_pdf(own), build_pdf(supplier), headers=INVOICE_HEADER)
    with WorkerProcess(mailbox.config):
        topics.wait_until_done(timeout=180)
        topics.send_decision(topics.read_dead_letters()[0], "replay")
        topics.wait_until_done()
        assert [each["id"] for each in mailbox.read_events()] == ["mail#0"]
        report = topics.read_reports()[1]
        assert "Document 1 of 2 in this record may already charge" in report.errors[0].message
        topics.send_decision(topics.read_dead_letters()[1], "resolve", data=report.draft)
        topics.wait_until_done()
    assert [each["data"]["invoice_number"] for each in mailbox.read_events()] == ["HL-5001", "77-A"]
