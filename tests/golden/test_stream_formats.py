"""Kafka records, commit metadata and Redis keys of release 0.1.0 are read whole and written compatibly."""

import json

import pytest

from tests.golden import adapter
from tests.golden.adapter import load_json, load_records
from tests.golden.comparison import assert_contains

GROUP = "test-e7beb5fe5b"
REDIS = load_json("redis.json")
SCOPE = ("W0ihOajdSmObVxwRMA2ZdQ", "Oobpi17iSjSksDBh5qIiWw", GROUP)
ORDER = {"supplier": "Müller Tools Ltd", "number": "PO-2", "total": 120.5}


def parse_record(record):
    def parse_value(value):
        return json.loads(value) if value and value.startswith(b"{") else value

    headers = {name: parse_value(value) for name, value in record.headers}
    return {"key": record.key, "value": parse_value(record.value), "headers": headers}


def test_events_have_the_documented_values():
    events = [parse_record(record) for record in load_records("events")]
    assert [(event["value"]["id"], event["value"]["revision"], event["value"]["replays"]) for event in events] == [
        ("doc-1", 1, 0),
        ("doc-2", 1, 1),
        ("doc-3", 1, 1),
        ("doc-1", 2, 1),
        ("doc-9", 1, 1),
        ("doc-23", 1, 0),
    ]
    assert events[0]["headers"]["ce_id"] == b"635e5b6ca3ef9033a3a0e1d3a519e53c"
    assert_contains(events[1]["value"], {"data": ORDER, "reviewed_by": "reviewer", "review": {"changed": ["/total"]}})


@pytest.mark.parametrize("record", load_records("events"), ids=lambda record: str(record.offset))
def test_event_is_rewritten_with_the_same_fields_and_ce_id(record):
    expected = parse_record(record)
    document = load_records("documents")[expected["value"]["source"]["offset"]]
    actual = parse_record(adapter.rewrite_event(expected["value"], document, GROUP))
    expected["value"] |= {"attempts": 0, "usage": {"input_tokens": 0, "output_tokens": 0, "cost_usd": None}}
    assert len(actual["headers"]["ce_time"]) == len(expected["headers"].pop("ce_time"))
    assert_contains(actual, expected)


@pytest.mark.parametrize("name", ["dead_letters", "decisions", "ledger", "audit", "cases"])
def test_records_are_rewritten_with_the_same_fields(name):
    valid_records = [record for record in load_records(name) if record.value != b"not JSON"]
    assert valid_records
    for record in valid_records:
        assert_contains(parse_record(adapter.rewrite_record(name, record)), parse_record(record))


def test_dead_letters_are_read():
    reports = [adapter.read_report(record) for record in load_records("dead_letters")]
    assert [(report.id, report.reason, report.replays, report.shortened, report.pointer) for report in reports] == [
        ("doc-1", "conflict", 0, False, False),
        ("doc-8", "conflict", 0, False, False),
        *[(f"doc-{number}", "ungrounded", 0, False, False) for number in (2, 3, 4, 5)],
        ("doc-6", "schema_mismatch", 0, True, False),
        ("doc-7", "ungrounded", 0, False, True),
        ("doc-5", "ungrounded", 1, False, False),
    ]
    assert [(report.conflict.on, report.conflict.id) for report in reports[:2]] == [
        ("id", "doc-1"),
        ("business_key", "doc-1"),
    ]
    assert (reports[2].letter, reports[2].draft) == ("04dc6026a8d53a56", ORDER | {"total": 999.5})


def test_decisions_are_read():
    decisions = [adapter.read_decision(record) for record in load_records("decisions")[:6]]
    assert [(decision.action, decision.model, decision.as_revision, decision.new_id) for decision in decisions] == [
        ("resolve", None, False, None),
        ("replay", "scripted", False, None),
        ("discard", None, False, None),
        ("replay", None, False, None),
        ("replay", None, True, None),
        ("replay", None, False, "doc-9"),
    ]
    assert (decisions[0].letter, decisions[0].data, decisions[0].changes[0].before) == (
        "04dc6026a8d53a56",
        ORDER,
        999.5,
    )


def test_ledger_entries_are_read():
    entries = [adapter.read_ledger_entry(record) for record in load_records("ledger")]
    assert [(entry.kind, entry.id, entry.result or entry.why) for entry in entries] == [
        ("duplicate", "doc-1", None),
        ("tombstone", "doc-0", None),
        ("settled", "doc-2", "event"),
        ("settled", "doc-3", "event"),
        ("settled", "doc-4", "discarded"),
        ("settled", "doc-5", "dead_letter"),
        ("settled", "doc-1", "event"),
        ("settled", "doc-9", "event"),
        ("ignored", None, "already_decided"),
        ("ignored", None, "unreadable"),
        ("ignored", None, "no_such_letter"),
    ]
    assert (entries[0].duplicate_of.offset, entries[5].next_letter) == (0, "3aaa22f1397645c8")


def test_audit_samples_and_verdict_are_read():
    *samples, verdict, last_sample = map(adapter.read_audit, load_records("audit"))
    assert [sample.event["id"] for sample in (*samples, last_sample)] == ["doc-1", "doc-3", "doc-1", "doc-9", "doc-23"]
    assert verdict.sample == samples[0].sample == "1a7ea9088e299a6c"
    assert (verdict.fields, verdict.changes[0].after) == (["/supplier", "/number", "/total"], "Müller Tools")


def test_case_and_its_deletion_are_read():
    (case_id, case), deletion = map(adapter.read_case, load_records("cases"))
    assert (case_id, case.expected, case.origin, case.by) == ("order/doc-2", ORDER, "dead_letter", "reviewer")
    assert deletion == ("order/doc-2", None)


@pytest.mark.parametrize(
    ("name", "committed_offset", "completed_offsets"), [("input", 11, [*range(11), 14]), ("decisions", 9, [*range(9)])]
)
def test_commit_metadata_is_read_and_rewritten(name, committed_offset, completed_offsets):
    commit = load_json("commits.json")[name]
    checkpoint = adapter.read_checkpoint(commit["metadata"])
    assert checkpoint.offset == commit["offset"] == committed_offset
    assert [offset for offset in range(64) if checkpoint.is_completed(offset)] == completed_offsets
    assert checkpoint.encode() == commit["metadata"]


def test_id_claims_have_the_same_keys_and_values():
    claims = {key: entry["value"].encode() for key, entry in REDIS["keys"].items() if ":id:" in key}
    assert len(claims) == 14
    for key, value in claims.items():
        claim = adapter.read_claim(value)
        revision = 2 if claim.source.offset == 3 else 1
        assert adapter.build_redis_key(SCOPE, "id", "order", claim.id, revision) == key
        assert json.loads(claim.encode())[:6] == json.loads(value)


@pytest.mark.parametrize(("number", "offset", "decided"), [(1, 0, False), (2, 5, True), (3, 6, True), (23, 14, False)])
def test_business_key_claims_have_the_same_keys_and_values(number, offset, decided):
    business_key = adapter.load_order_schema().compute_business_key(ORDER | {"number": f"PO-{number}"})
    assert business_key == f"po{number}|mullertoolsltd"
    value = REDIS["keys"][adapter.build_redis_key(SCOPE, "key", "order", business_key)]["value"]
    claim = adapter.read_claim(value.encode())
    assert (claim.id, claim.source.offset, claim.decided) == (f"doc-{number}", offset, decided)


def test_progress_is_read():
    progress = REDIS["keys"][adapter.build_redis_key(SCOPE, "progress", name=SCOPE[1])]["value"]
    checkpoint = adapter.read_checkpoint(progress["0:a20585f0874a6b1e"])
    assert (checkpoint.run, checkpoint.serial, checkpoint.offset) == ("a20585f0874a6b1e", 2, 11)


def test_cached_answers_are_read_and_rewritten():
    values = REDIS["keys"][adapter.build_redis_key(SCOPE, "answers", name=f"{SCOPE[1]}:0")]["value"]
    answers = {offset: adapter.read_answer(value) for offset, value in values.items()}
    assert answers["12"].extracted.data == ORDER | {"number": "PO-21"}
    assert (answers["13"].failed.reason, len(answers["13"].failed.attempts)) == ("ungrounded", 2)
    for offset, answer in answers.items():
        assert_contains(json.loads(adapter.serialize(answer)), json.loads(values[offset]))


def test_schema_version_is_unchanged_for_the_same_schema():
    assert adapter.load_order_schema().version == "0ba49d"
