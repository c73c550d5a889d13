"""Revisions, retractions and backfills of split records, on real Kafka and Redis with real worker processes."""

import json
from base64 import b64encode
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import cache
from itertools import count
from types import SimpleNamespace

import pytest

from strictstream.review.reconcile import reconcile_topics
from strictstream.stream import records
from tests.registry.fake_registry import FakeRegistry
from tests.routing.documents import answer_call, build_invoice, build_invoice_data, build_receipt
from tests.support.envelopes import POINTERS, create_avro_serializer
from tests.support.pipeline import run_cli, write_settings
from tests.support.samples import build_pdf
from tests.support.scripted import ScriptedServer
from tests.support.topics import Topics
from tests.support.workers import SHORT_TIMEOUTS, WorkerProcess

A, B, C = (build_invoice(f"HL-100{number}", f"{number}1.00") for number in (1, 2, 3))
CHANGED_B = build_invoice("HL-1002", "25.00")
DEBEZIUM = {
    "worker": {"changed_content": "revision", "id_days": 1, "business_key_days": 1, "audit_share": 0},
    "documents": {key: f"/after{pointer}" for key, pointer in POINTERS.items()} | {"ocr": False},
}
build_file = cache(build_pdf)


@pytest.fixture
def table(kafka, redis_url, tmp_path):
    with ExitStack() as stack:
        topics, server = stack.enter_context(Topics(kafka)), stack.enter_context(ScriptedServer(answer_call))
        log_positions, timestamps, offset = count(), count(), 0
        defaults = {
            "kafka": topics.table,
            "kafka.client": SHORT_TIMEOUTS | {"session.timeout.ms": 6000, "transaction.timeout.ms": 6000},
            "redis": {"url": redis_url},
            "worker": {"id_days": 1, "business_key_days": 1, "audit_share": 0},
            "verification": {"mode": "rules"},
            "extraction": {"schema": "invoice", "schemas": ["receipt"], "min_score": 0, "max_reasks": 0},
            "documents": POINTERS | {"ocr": False},
            "review": {"cache_dir": str(tmp_path)},
            "models": [server.build_entry()],
        }
        config = write_settings(tmp_path, defaults)

        def build_row(documents, id):
            files = [{"name": "scan.pdf", "content": b64encode(build_file(*documents)).decode()}]
            return {"id": id, "body": "Please see the attachment.", "attachments": files}

        def send_change(*documents, id="7", lsn=None, key="row", tenant=None):
            """No documents make it a delete. `ts_ms` is the processing time, which differs in a redelivery."""
            source = {"connector": "postgresql", "lsn": next(log_positions) if lsn is None else lsn}
            event = (
                {"op": "u", "before": None, "after": build_row(documents, id)}
                if documents
                else {"op": "d", "before": {"id": id}, "after": None}
            )
            value = json.dumps(event | {"source": source, "ts_ms": next(timestamps)})
            topics.send_document(value, key=key, headers=[("tenant", tenant.encode())] if tenant else [])

        def read_new_events():
            """Return the id, the revision and the total, which is None for a retraction."""
            nonlocal offset
            topics.wait_until_done(timeout=180)
            found = topics.read(topics.settings.output_topic)[offset:]
            offset += len(found)
            return [
                (
                    each.text_header("ce_subject"),
                    int(each.text_header("ce_revision") or 1),
                    None if records.is_empty_retraction(each) else json.loads(each.value)["data"]["total"],
                )
                for each in found
            ]

        def run_command(*arguments, code=0):
            result = run_cli(*arguments, "--json", "--config", config)
            assert result.returncode == code, result.stderr
            return result.stderr if code else json.loads(result.stdout.splitlines()[-1])

        yield SimpleNamespace(
            topics=topics,
            config=config,
            configure=lambda tables: write_settings(tmp_path, defaults | tables),
            build_row=build_row,
            send_change=send_change,
            read_new_events=read_new_events,
            run_command=run_command,
            run_backfill=lambda: run_command("backfill", "--unchanged-before", datetime.now(UTC).isoformat()),
        )


@pytest.mark.parametrize("classify", [False, True])
def test_changes_replace_and_retract_segments(table, classify):
    table.configure(DEBEZIUM | {"routing": {"classify": classify}})
    steps = [
        ([A], [("7", 1, "11.00")]),
        ([B, A], [("7#0", 1, "21.00"), ("7", 2, "11.00")]),
        ([C, A, CHANGED_B], [("7#1", 1, "31.00"), ("7#0", 2, "25.00")]),
        ([C, A, CHANGED_B], []),
        ([B], [("7#1", 2, None), ("7", 3, None), ("7#0", 3, "21.00")]),
        ([B, A], [("7#0", 4, "21.00"), ("7", 4, "11.00")]),
        ([], [("7#0", 5, None), ("7", 5, None)]),
        ([], []),
        ([A], [("7", 6, "11.00")]),
    ]
    for documents, _ in steps:
        table.send_change(*documents)
    table.send_change(lsn=6)
    table.send_change(B, A, lsn=1)
    for phase in () if classify else ("after-commit", "before-commit"):
        table.config.with_name("trigger").touch()
        with WorkerProcess(table.config, faults=[f"kill-{phase}"]) as worker:
            assert worker.process.wait(180) == -9
    with WorkerProcess(table.config):
        assert table.read_new_events() == [event for _, events in steps for event in events]
    assert table.topics.read_dead_letters() == []
    found = reconcile_topics(table.topics.settings)
    assert (found.ok, found.records, found.tombstones, found.unreadable) == (True, 11, 2, 0)


def test_change_of_schema_retracts_the_earlier_event(table):
    table.configure(DEBEZIUM | {"routing": {"classify": True}})
    table.send_change(A)
    table.send_change(build_receipt())
    table.send_change()
    with WorkerProcess(table.config):
        assert table.read_new_events() == [("7", 1, "11.00"), ("7", 2, None), ("7", 1, "4.20"), ("7", 2, None)]
    types = [each.text_header("ce_type") for each in table.topics.read(table.topics.settings.output_topic)]
    assert types == [f"strictstream.{name}{suffix}" for name in ("invoice", "receipt") for suffix in ("", ".retracted")]


def test_changes_share_their_numbering_with_backfills_and_corrections(table):
    topics = table.topics
    table.configure(DEBEZIUM)
    with WorkerProcess(table.config):
        table.send_change(A, B, C)
        table.send_change(A, B)
        assert table.read_new_events()[3:] == [("7#2", 2, None)]
        table.run_command("correct", "7#1", "--set", "line_items/0/description=lamp", "--wait", "90")
        assert "retracted" in table.run_command("correct", "7#2", "--set", "total=1", code=2)
        assert "in the future" in table.run_command("backfill", "--unchanged-before", "2999-01-01", code=2)
        assert table.run_backfill() == {"selected": 1, "published": 1, "settled_by_reviewer": 1}
        assert table.read_new_events() == [("7#1", 2, "21.00"), ("7#0", 2, "11.00")]

        # The corrected segment is unchanged at first, and then its change needs a review.
        table.send_change(build_invoice("HL-1001", "12.00"), B)
        table.send_change(A, CHANGED_B)
        assert table.read_new_events() == [("7#0", 3, "12.00"), ("7#0", 4, "11.00")]
        [report] = topics.read_reports()
        assert (report.id, report.reason, report.draft["total"]) == ("7#1", "conflict", "25.00")
        topics.send_decision(topics.read_dead_letters()[0], "resolve", data=report.draft, as_revision=True)
        assert table.read_new_events() == [("7#1", 4, "25.00")]
        table.send_change(A, B)
        assert table.read_new_events() == [("7#1", 5, "21.00")]

        # A row that is deleted and inserted under another id must not be dropped as a duplicate.
        table.send_change()
        assert table.read_new_events() == [("7#0", 5, None), ("7#1", 6, None)]
        table.send_change(A, B, id="8")
        assert table.read_new_events() == []
    assert [(each.id, each.conflict.id) for each in topics.read_reports()[1:]] == [("8#0", "7#0"), ("8#1", "7#1")]
    assert "7#0 is retracted, as revision 5" in json.dumps(table.run_command("dlq", "show", "8#0"))
    assert reconcile_topics(topics.settings).ok


def test_reviewer_replaces_a_split_record_under_default_settings(table):
    topics = table.topics
    with WorkerProcess(table.config):
        for documents in ([A, B], [CHANGED_B], [C, CHANGED_B]):
            topics.send_document(json.dumps(table.build_row(documents, "7")), key="row")
        assert len(table.read_new_events()) == 2
        second, third = topics.read_dead_letters()
        topics.send_decision(second, "resolve", data=build_invoice_data("HL-1002", "25.00"), as_revision=True)
        assert table.read_new_events() == []
        topics.send_decision(topics.read_dead_letters()[-1], "replay")
        assert table.read_new_events() == [("7#0", 2, None), ("7#1", 2, "25.00")]
        topics.send_decision(third, "replay", as_revision=True)
        assert table.read_new_events() == [("7#2", 1, "31.00"), ("7#1", 3, "25.00")]
    found = reconcile_topics(topics.settings)
    assert (found.ok, found.open_letters) == (True, 0)


def test_backfill_of_split_avro_envelopes(table):
    with FakeRegistry() as registry:
        table.configure({"registry": {"url": registry.url, "format": "plain"}, "routing": {"classify": True}})
        files = [
            {"name": f"{n}.pdf", "content": build_file(text), "url": None}
            for n, text in enumerate([A, build_receipt()])
        ]
        serialize = create_avro_serializer(registry)
        for id, attachments in [("pair", files), ("single", [files[0] | {"content": build_file(B)}])]:
            table.topics.send_document(
                serialize({"id": id, "tenant": "", "body": "Hello", "attachments": attachments}), key="row"
            )
        with WorkerProcess(table.config):
            first_events = table.read_new_events()
            assert table.run_backfill() == {"selected": 3, "published": 3}
            assert sorted(table.read_new_events()) == [(id, 2, total) for id, _, total in first_events]
    segments = {(each["id"], json.dumps(each.get("segment")), each["schema"]) for each in table.topics.read_events()}
    assert len(segments) == 3
    assert reconcile_topics(table.topics.settings).ok


def test_id_from_before_tenants_belongs_to_the_original_tenant_alone(table):
    topics, edit = table.topics, ("--set", "line_items/0/description=lamp", "--wait", "90")
    topics.send_document(json.dumps(table.build_row([A], "7")), key="row")
    with WorkerProcess(table.config) as worker:
        table.read_new_events()
        worker.stop()
    settings = {"original_tenant": "acme", "id_days": 1, "business_key_days": 1, "audit_share": 0}
    table.configure({"worker": settings, "documents.context": {"tenant": "header:tenant"}})
    topics.send_document(json.dumps(table.build_row([B], "7")), key="row", headers=[("tenant", b"globex")])
    with WorkerProcess(table.config):
        assert table.read_new_events() == [("7", 1, "21.00")]
        assert table.run_backfill() == {"selected": 2, "published": 2}
        assert table.read_new_events() == [("7", 2, "11.00"), ("7", 2, "21.00")]
        for tenant, total in [("acme", "11.00"), ("globex", "21.00")]:
            table.run_command("correct", "7", "--tenant", tenant, *edit)
            assert table.read_new_events() == [("7", 3, total)]


@pytest.mark.parametrize("classify", [False, True])
def test_event_stands_until_its_last_duplicate_is_deleted(table, classify):
    topics = table.topics
    table.configure(DEBEZIUM | {"routing": {"classify": classify}})

    def apply_changes(*changes):
        for id, *documents in changes:
            table.send_change(*documents, id=id, key=id)
            topics.wait_until_done(timeout=180)
        return table.read_new_events()

    with WorkerProcess(table.config):
        assert apply_changes(("7", A), ("8", A), ("7",), ("9", A), ("8",)) == [("7", 1, "11.00")]
        assert ("7", 2, None) in apply_changes(("9",))
        published = topics.read(topics.settings.output_topic)
        assert [each.key for each in published if each.text_header("ce_subject") == "7"] == [b"7", b"7"]

        assert len(apply_changes(("pair", B, C), ("copy", B, C))) == 2
        assert [event for event in apply_changes(("pair", B)) if event[0] == "pair#1"] == []
        assert [event for event in apply_changes(("copy",)) if event[0].startswith("pair")] == [("pair#1", 2, None)]
        assert topics.read_dead_letters() == []

        # The dead letter of a deleted row is the only outcome of its duplicate.
        failing = build_invoice("BAD-1")
        assert apply_changes(("bad", failing), ("bad-copy", failing), ("bad",)) == []
        topics.send_decision(topics.read_dead_letters()[-1], "resolve", data=build_invoice_data("BAD-1"))
        assert table.read_new_events() == [("bad", 1, "120.00")]
        assert ("bad", 2, None) in apply_changes(("bad-copy",))
    assert reconcile_topics(topics.settings).ok


def test_delete_follows_a_document_that_a_reviewer_published_under_another_id(table):
    topics = table.topics
    table.configure(DEBEZIUM)

    def replay_conflict(**fields):
        topics.wait_until_done(timeout=180)
        topics.send_decision(topics.read_dead_letters()[-1], "replay", **fields)
        return table.read_new_events()

    table.send_change(B)
    table.send_change(CHANGED_B, id="8")
    with WorkerProcess(table.config):
        assert replay_conflict(as_revision=True) == [("7", 1, "21.00"), ("7", 2, "25.00")]
        table.send_change()
        assert table.read_new_events() == []
        table.send_change(build_invoice("HL-1002", "26.00"), id="9")
        assert replay_conflict(new_id="other") == [("other", 1, "26.00")]
        table.send_change(id="8")
        table.send_change(id="9")
        assert {("7", 3, None), ("other", 2, None)} <= {*table.read_new_events()}

        table.send_change(build_invoice("HL-1002", "27.00"), id="10")
        table.send_change(id="10")
        assert replay_conflict(as_revision=True) == [("10", 2, None)]
    assert "has deleted this document" in topics.read_reports()[-1].errors[0].message


def test_tenants_in_rows(table):
    topics = table.topics
    table.configure(DEBEZIUM | {"documents.context": {"tenant": "/after/tenant"}})
    row = table.build_row([A], "7")
    acme, globex = (row | {"tenant": tenant} for tenant in ("acme", "globex"))
    changes = [(None, acme), (acme, globex), (globex, acme), (acme, acme | {"id": "8"})]
    changes += [
        (None, row | {"id": "no-tenant"}),
        (None, acme | {"id": "no-file", "attachments": ["https://example.com/a.pdf"]}),
        (None, acme | {"id": "no-text", "attachments": [], "body": None}),
    ]
    for lsn, (before, after) in enumerate(changes):
        event = {"op": "u", "before": before, "after": after, "source": {"connector": "postgresql", "lsn": lsn}}
        topics.send_document(json.dumps(event), key="row")
    with WorkerProcess(table.config):
        events = table.read_new_events()
    tenants = [each.text_header("ce_tenant") for each in topics.read(topics.settings.output_topic)]
    assert [(tenant, *event) for tenant, event in zip(tenants, events, strict=True)] == [
        ("acme", "7", 1, "11.00"),
        ("acme", "7", 2, None),
        ("globex", "7", 1, "11.00"),
        ("globex", "7", 2, None),
        ("acme", "7", 3, "11.00"),
    ]
    assert [(each.id, each.context.get("tenant"), each.reason) for each in topics.read_reports()] == [
        ("no-tenant", None, "unreadable"),
        ("no-file", "acme", "unreadable"),
        ("no-text", "acme", "unreadable"),
    ]
    assert reconcile_topics(topics.settings).ok


@pytest.mark.parametrize("original_tenant", ["acme", None])
def test_changes_to_ids_from_before_tenants(table, original_tenant):
    topics = table.topics
    table.configure(DEBEZIUM)
    table.send_change(A, id="7")
    table.send_change(B, C, id="8")
    with WorkerProcess(table.config) as worker:
        assert len(table.read_new_events()) == 3
        worker.stop()
    settings = DEBEZIUM["worker"] | ({"original_tenant": original_tenant} if original_tenant else {})
    table.configure(DEBEZIUM | {"worker": settings, "documents.context": {"tenant": "header:tenant"}})
    table.send_change(id="7", tenant="globex")
    table.send_change(build_invoice("HL-1001", "12.00"), id="7", tenant="acme")
    with WorkerProcess(table.config):
        if original_tenant is None:
            assert table.read_new_events() == []
            delete, conflict = topics.read_dead_letters()
            assert "worker.original_tenant" in records.read_report(delete).errors[0].message
            topics.send_decision(conflict, "replay", as_revision=True)
        assert table.read_new_events() == [("7", 2, "12.00")]
        table.send_change(A, id="7", tenant="acme")
        table.send_change(id="7", tenant="acme")
        assert table.read_new_events() == [("7", 3, "11.00"), ("7", 4, None)]
        for _ in range(2):  # A delete that became a dead letter can be sent again.
            table.send_change(id="8", tenant="acme", lsn=99)
        assert table.read_new_events() == ([("8#0", 2, None), ("8#1", 2, None)] if original_tenant else [])
    assert len(topics.read_dead_letters()) == (0 if original_tenant else 4)
    assert reconcile_topics(topics.settings).ok
