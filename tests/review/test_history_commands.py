"""`status`, `correct`, and `dlq hold`, `reopen` and `purge`, with a real worker."""

import json
from dataclasses import replace

import pytest
from confluent_kafka import TopicPartition

from strictstream.review.history import format_timestamp
from strictstream.review.index import ReviewIndex
from strictstream.review.outcome_index import fold_id
from strictstream.review.revisions import RevisionPlanner
from strictstream.stream.records import LedgerEntry, Outgoing, Position, decision_record, ledger_record, read_report
from tests.review.stack import ReviewStack, build_invoice, build_values
from tests.support.workers import SHORT_TIMEOUTS

DELIVERY = "Delivered to: Oakby Joinery"


@pytest.fixture
def stack(tmp_path, kafka, redis_url):
    with ReviewStack(tmp_path, kafka, redis_url) as stack:
        yield stack


def get_counts(command):
    [summary] = command("reconcile --json")
    return {name: count for name, count in summary.items() if count and name not in ("ok", "records")}


@pytest.mark.parametrize(
    ("one", "other"), [("STRASSE", "straße"), ("İZMİR-IŞIK", "izmir-ışık"), ("СЧЁТ", "сче\u0308т"), ("ＡＢ１", "ab1")]
)
def test_ids_fold_in_any_script(one, other):
    assert fold_id(one) == fold_id(other)


def test_status_of_an_unknown_id_counts_pending_envelopes(stack, command):
    stack.topics.send_document('{"id": "mail-1", "body": "Hello"}')
    assert "may be among 1 pending record(s)" in command("status mail-1", code=1)


def test_status_and_correct(stack, command):
    stack.replies[1] = build_values(1)
    stack.topics.send_document(build_invoice(1, DELIVERY), id="doc-1", key="k", headers=[("region", b"north")])
    assert command("status doc-1 --json")[0]["state"] == "pending"
    assert command("status doc-9 --json", code=1)[0]["state"] == "unknown"
    assert "its state is pending" in command("correct doc-1 --set buyer=", code=2)
    stack.start_worker()
    stack.topics.send_document(build_invoice(1, DELIVERY), id="doc-1", key="k")
    stack.topics.wait_until_done()

    assert "Schema hint" not in command("correct doc-1 --set buyer=Nobody", code=1)
    assert "published values" in command("correct doc-1", code=2)
    assert "add up" in command("correct doc-1 --set total=1,200.00", code=1)
    assert "needs a reason" in command("correct doc-1 --set total=1,200.00 --as-printed", " ", code=2)
    assert "doc-1: published" in command("correct DOC-1 --by ada --wait 90 --set", "buyer=Oakby Joinery")
    assert command("cases list --json")[0]["id"] == "invoice/doc-1"
    for deleted in stack.topics.admin.delete_records([TopicPartition(stack.kafka.input_topic, 0, 2)]).values():
        deleted.result()
    assert "--override-grounding" in command("correct doc-1 --set buyer=Quill", code=1)
    command("correct doc-1 --set buyer=Quill --override-grounding --no-learn --by bo --wait 90")
    assert command("cases list --json") == []

    events = stack.list_events("doc-1")
    assert [(each["revision"], each["data"]["buyer"], each["reviewed_by"]) for each in events] == [
        (1, "Quill & Sons", None),
        (2, "Oakby Joinery", "ada"),
        (3, "Quill", "bo"),
    ]
    records = stack.topics.read(stack.kafka.output_topic)
    assert {(record.key, record.header("region")) for record in records} == {(b"k", b"north")}
    [status] = command("status doc-1 --json")
    assert (status["state"], status["revision"], status["pending"]) == ("published", 3, [])
    assert [len(status[name]) for name in ("events", "decisions", "duplicates")] == [3, 2, 1]
    assert "/buyer: Oakby Joinery -> Quill" in command("status doc-1")
    assert [(row["by"], row["correct"]) for row in command("dlq activity --json")] == [("ada", 1), ("bo", 1)]
    assert get_counts(command) == {"events": 1, "duplicates": 1, "corrections": 2}
    stack.topics.write([Outgoing(records[-1].topic, b"k", records[-1].value)])
    assert command("reconcile --json", code=1)[0]["doubled"] == 1


@pytest.mark.parametrize("fault", ["kill-before-commit", "kill-after-commit"])
def test_racing_corrections_and_a_kill_give_one_revision(stack, command, fault):
    worker = stack.start_worker(faults=[fault], env={"STRICTSTREAM_KAFKA__CLIENT": json.dumps(SHORT_TIMEOUTS)})
    event = stack.send_valid(1, build_invoice(1, DELIVERY), key="k")
    stack.topics.wait_until_done()
    with ReviewIndex(stack.kafka, stack.directory / "cache") as index:
        planner, source = (
            RevisionPlanner(index.follow_documents().sync_to_end()),
            Position(stack.kafka.input_topic, 0, 0),
        )
        racing = [
            planner.build_correction(event, source, name, schema="invoice", data=build_values(1, buyer=buyer))
            for name, buyer in (("ada", "Oakby Joinery"), ("bo", None))
        ]
    (stack.directory / "trigger").touch()
    stack.topics.write([decision_record(stack.kafka.decisions_topic, each) for each in racing * 2])
    assert worker.process.wait(90) == -9
    stack.start_worker()
    assert [(each["revision"], each["reviewed_by"]) for each in stack.wait_for_events("doc-1")] == [
        (1, None),
        (2, "ada"),
    ]
    assert {record.key for record in stack.topics.read(stack.kafka.output_topic)} == {b"k"}
    assert get_counts(command) == {"events": 1, "corrections": 1}


def test_correction_is_possible_after_one_was_ignored_or_discarded(stack, command):
    stack.start_worker()
    event = stack.send_valid(1)
    with ReviewIndex(stack.kafka, stack.directory / "cache") as index:
        planner = RevisionPlanner(index.follow_documents().sync_to_end())
        unread = planner.build_correction(event, None, "ada", schema="invoice", data={})
    # As a 0.1.0 worker leaves it: not executed, and in the ledger as unreadable.
    stack.topics.write([decision_record(stack.kafka.decisions_topic, replace(unread, group="not running"))])
    position = Position(stack.kafka.decisions_topic, 0, 0)
    entry = LedgerEntry(kind="ignored", group=stack.kafka.group, decision=position, why="unreadable")
    stack.topics.write([ledger_record(stack.kafka.ledger_topic, entry)])
    with ReviewIndex(stack.kafka, stack.directory / "cache") as index:
        planner = RevisionPlanner(index.follow_documents().sync_to_end())
        invalid = planner.build_correction(event, None, "ada", schema="invoice", data=build_values(1, total="5.00"))
    stack.topics.write([decision_record(stack.kafka.decisions_topic, invalid)])
    stack.wait_for_dead_letter("doc-1")
    assert "Settle that first" in command("correct doc-1 --set buyer=", code=1)
    command("dlq discard doc-1 --wait 90")
    command("correct doc-1 --set buyer= --wait 90")
    assert "Correct that instead" in command("dlq reopen doc-1", code=1)
    assert [each["revision"] for each in stack.list_events("doc-1")] == [1, 3]
    assert get_counts(command) == {"events": 1, "corrections": 1}


def test_hold_reopen_and_purge(stack, command):
    worker = stack.start_worker()
    dead_letters = [stack.send_invalid(number, issue_date="2026-03-13") for number in (1, 2, 3, 4)]
    command("dlq resolve doc-1 --set issue_date=2026-03-03 --wait 90")
    assert "on hold" in command("dlq hold doc-3 --note", "Asked the seller")
    assert command("dlq discard --all --yes --wait 90 --json")[0]["results"] == {"discarded": 2}
    assert "was not discarded" in command("dlq reopen doc-1", code=1)
    assert "open again" in command("dlq reopen doc-2 --wait 90")
    assert "already reopened" in command("dlq reopen", dead_letters[1].letter, code=1)
    assert [command(f"status doc-{n} --json")[0]["state"] for n in (1, 2, 3, 4)] == [
        "published",
        "open",
        "held",
        "discarded",
    ]

    assert command("dlq purge --settled-before 1h --json")[0]["dead_letters"] == 0
    assert command("dlq purge --settled-before 0s --dry-run --json")[0]["dead_letters"] == 3
    [purged] = command("dlq purge --settled-before 0s --json")
    assert [purged[name] for name in ("dead_letters", "cases", "moved", "blocked")] == [3, 1, 1, 0]
    remaining = map(read_report, stack.topics.read(stack.kafka.dead_letter_topic))
    assert [report.id for report in remaining] == ["doc-2", "doc-3"]
    [held] = command("dlq list --state held --json")
    assert (held["id"], held["at"]) == ("doc-3", format_timestamp(dead_letters[2].at))
    [details] = command("dlq show doc-3 --json")
    assert details["attempts"]
    assert (details["draft"]["issue_date"], details["history"][-2]["note"]) == ("2026-03-13", "Asked the seller")
    assert [each["id"] for each in command("dlq list --json")] == ["doc-2"]
    assert command("dlq purge --settled-before 0s --json")[0]["moved"] == 0
    assert get_counts(command) == {"open_letters": 2, "settled_letters": 2}

    command("dlq reopen doc-3")
    assert command("dlq discard --all --yes --wait 90 --json")[0]["results"] == {"discarded": 2}
    assert command("dlq purge --settled-before 0s --json")[0]["dead_letters"] == 2
    assert command("cases list --json") == []
    with ReviewIndex(stack.kafka, stack.directory / "rebuilt") as index:
        assert index.sync_to_end().fetch_rows("SELECT 1 FROM letters UNION SELECT 1 FROM decisions") == []
    assert "Resolved by" in command("status doc-1")
    worker.stop()
    stack.start_worker()
    command("correct doc-1 --set buyer= --wait 90")
    assert get_counts(command) == {"settled_letters": 4, "corrections": 1}


def test_purge_without_a_worker_deletes_no_unsettled_dead_letter(stack, command):
    worker = stack.start_worker()
    blocker, _ = (stack.send_invalid(number, issue_date="2026-03-13") for number in (1, 2))
    command("dlq discard doc-2 --wait 90")
    worker.stop()
    [purged] = command("dlq purge --settled-before 0s --wait 0 --json")
    assert (purged["dead_letters"], purged["moved"], purged["blocked_by"]) == (0, 0, [blocker.letter])
    stack.start_worker()
    stack.topics.wait_until_done()
    assert command("dlq purge --settled-before 0s --json")[0]["dead_letters"] == 1
    command("dlq resolve doc-1 --set issue_date=2026-03-03 --wait 90")
    assert get_counts(command) == {"settled_letters": 2}


def test_event_is_retracted_and_reinstated(stack, command):
    stack.start_worker()
    stack.send_valid(1, build_invoice(1, DELIVERY), key="k")
    command("correct doc-1 --wait 90 --set", "buyer=Oakby Joinery")
    assert "Would" in command("retract doc-1 --note duplicate --dry-run")
    assert "doc-1: retracted" in command("retract doc-1 --by ada --wait 90 --note", "This is a quote")
    assert "already retracted" in command("retract doc-1 --note again", code=1)
    assert (command("status doc-1 --json")[0]["state"], command("cases list --json")) == ("retracted", [])
    command("correct doc-1 --wait 90")
    assert command("status doc-1 --json")[0]["state"] == "published"

    events = stack.list_events("doc-1")
    assert [(each["revision"], each.get("retracted")) for each in events] == [
        (1, None),
        (2, None),
        (3, True),
        (4, None),
    ]
    assert (events[2]["data"], events[2]["reviewed_by"]) == (events[1]["data"], "ada")
    record = stack.topics.read(stack.kafka.output_topic)[2]
    assert (record.key, record.header("ce_retracted")) == (b"k", b"true")
    assert record.header("ce_type") == b"strictstream.invoice.retracted"  # The example consumer of 0.1.0 skips it.
    assert get_counts(command) == {"events": 1, "corrections": 3}


def test_tenants_that_share_an_id_have_separate_histories(stack, command):
    stack.config.write_text(stack.config.read_text() + '\n[documents.context]\ntenant = "header:tenant"\n')
    stack.start_worker()
    stack.replies[1] = build_values(1, issue_date="2026-03-13")
    for tenant in (b"acme", b"globex"):
        stack.topics.send_document(build_invoice(1), id="doc-1", headers=[("tenant", tenant)])
        stack.topics.wait_until_done()
        command("dlq resolve doc-1 --set issue_date=2026-03-03 --wait 90")
    assert "--tenant" in command("correct doc-1 --set buyer=Quill", code=2)
    for tenant in ("acme", "globex"):
        command(f"correct doc-1 --set buyer=Quill --tenant {tenant} --wait 90")
        [status] = command(f"status doc-1 --tenant {tenant} --json")
        assert [len(status[name]) for name in ("events", "dead_letters", "decisions")] == [2, 1, 2]
    corrections = [
        (each["context"]["tenant"], each["revision"], each["source"]["offset"])
        for each in stack.list_events("doc-1")[2:]
    ]
    assert corrections == [("acme", 2, 0), ("globex", 2, 1)]
    assert command("dlq purge --settled-before 0s --json")[0]["cases"] == 2
