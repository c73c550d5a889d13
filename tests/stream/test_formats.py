"""A literal sample of each stored format, and the settings."""

import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from strictstream.core.outcome import Attempt, Evidence, Extracted, Failed, Problem, Reason, Usage
from strictstream.stream import records
from strictstream.stream.kafka.clients import get_client_properties
from strictstream.stream.records import Position, Record, Source
from strictstream.stream.redis.client import RedisStore, hash_parts
from strictstream.stream.redis.owners import Owner
from strictstream.stream.redis.result_cache import CachedResult
from strictstream.stream.settings import KafkaSettings
from tests.support.fuzzing import scale_examples

SOURCE = Source("documents", 0, 41, "ab12")
ATTEMPT = Attempt("org/name", "vllm", "{}", "done", Usage(812, 64, Decimal("1E-7")), 1.5, 0.25)
EXTRACTED = Extracted(
    schema="invoice",
    schema_version="3f9a1c",
    model="org/name",
    attempts=[ATTEMPT],
    data={"total": "1234.10"},
    evidence={"/total": Evidence(412, 420, "1,234.10", page=2)},
)
EVENT = """{"version": 1, "id": "inv-7", "revision": 1, "schema": "invoice", "schema_version": "3f9a1c",
 "data": {"total": "1234.10"}, "evidence": {"/total": {"start": 412, "end": 420, "text": "1,234.10", "page": 2}},
 "confidence": null, "field_confidence": {},
 "source": {"topic": "documents", "partition": 0, "offset": 41, "sha256": "ab12"},
 "model": "org/name", "extracted_by": "model", "attempts": 1, "replays": 0, "reviewed_by": null, "review": null,
 "usage": {"input_tokens": 812, "output_tokens": 64, "cost_usd": "0.0000001"}}"""


def build_record(value=None, **headers):
    named = [(name.replace("_", "."), content.encode()) for name, content in headers.items()]
    return Record("topic", 0, 0, b"key", value and value.encode(), named)


def test_event_format():
    event = records.build_event("inv-7", SOURCE, EXTRACTED)
    assert json.loads(records.dumps(event)) == json.loads(EVENT)
    headers = dict(records.event_headers(event, [], "pay ables", "application/json", None))
    assert headers.pop("ce_time").endswith(b"+00:00")
    assert headers == {
        "ce_specversion": b"1.0",
        "ce_id": b"de673dba51060aef15a2ac642e5008a6",
        "ce_source": b"/strictstream/pay%20ables",
        "ce_type": b"strictstream.invoice",
        "ce_subject": b"inv-7",
        "ce_input": b"documents:0:41",
        "ce_replays": b"0",
        "content-type": b"application/json",
    }


def test_report_format():
    report = records.read_report(
        build_record(
            dlq_report="""{"version":1,"letter":"00ff00ff00ff00ff","id":"inv-7","reason":"conflict",
            "source":{"topic":"documents","partition":0,"offset":41,"sha256":"ab12"},"group":"g","schema":"invoice",
            "at":"2026-03-03T10:00:00.000+00:00","errors":[{"reason":"conflict","message":"Seen before","path":""}],
            "attempts":[{"model":"org/name","provider":"vllm","reply":"{}","stop":"done","started_at":1.5,"seconds":0.25,
            "usage":{"input_tokens":812,"output_tokens":64,"cost_usd":"0.0000001"},"problems":[]}],"replays":2,
            "conflict":{"on":"id","id":"inv-7","source":{"topic":"documents","partition":1,"offset":3,"sha256":"cd"}},
            "added_later":true}"""
        )
    )
    assert (report.source, report.attempts, report.replays) == (SOURCE, [ATTEMPT], 2)
    assert report.conflict.source.position == Position("documents", 1, 3)


def test_decision_and_ledger_formats():
    decision = """{"version":1,"id":"d1","letter":"00ff00ff00ff00ff","group":"g","action":"resolve","by":"ada",
    "position":{"topic":"dead-letters","partition":0,"offset":5},"at":"2026-03-03T10:00:00.000+00:00",
    "data":{"total":"1.00"},"changes":[{"path":"/total","before":null,"after":"1.00"}],"override_grounding":true}"""
    read = records.read_decision(build_record(decision))
    assert (read.changes, read.override_grounding) == ([records.Change("/total", None, "1.00")], True)
    with pytest.raises(records.FormatError, match="version"):
        records.read_decision(build_record(decision.replace('"version":1', '"version":2')))

    entry = """{"version":1,"kind":"settled","group":"g","at":"2026-03-03T10:00:01.000+00:00","id":"inv-7",
    "source":{"topic":"documents","partition":0,"offset":41},"letter":"00ff00ff00ff00ff","decision_id":"d1",
    "decision":{"topic":"dead-letters.decisions","partition":0,"offset":0},"action":"resolve","by":"ada","result":"event"}"""
    read = records.read_ledger_entry(build_record(entry))
    assert (read.source, read.result) == (SOURCE.position, records.Result.EVENT)


def test_audit_and_case_formats():
    sample = records.read_audit(
        build_record("text", audit_sample=f'{{"version":1,"sample":"s1","group":"g","event":{EVENT}}}')
    )
    verdict = records.read_audit(
        build_record('{"version":1,"sample":"s1","schema":"invoice","by":"ada","fields":["/total"]}')
    )
    assert (sample.event["id"], verdict.sample, verdict.changes) == ("inv-7", "s1", [])
    case = '{"version":1,"id":"invoice/inv-7","schema":"invoice","text":"Total 1","expected":{"total":"1"},"by":"ada"}'
    assert records.read_case(build_record(case))[1].case.expected == {"total": "1"}
    assert records.read_case(build_record()) == ("key", None)


def test_claim_record_round_trips_with_any_topic_id():
    entry = records.ClaimEntry("strictstream:1:103c:progress:ab/c+d", "0:a20585f0874a6b1e", "checkpoint", 1780000000000)
    written = records.build_claim_record("claims", entry)
    assert written.key == b"strictstream:1:103c:progress:ab/c+d|0:a20585f0874a6b1e|"
    assert written.value == b'{"version":1,"value":"checkpoint","expires_at":1780000000000}'
    assert records.read_claim_entry(records.Record("claims", 0, 0, written.key, written.value)) == entry


def test_redis_key_and_value_formats():
    key = RedisStore(None, ("cluster", "topic id", "group")).build_key("id", hash_parts("invoice", "inv-7", 1))
    assert key == "strictstream:1:103c3057701145e6:id:0937fee1a5cf3ebadcce8643ee643c35"
    claim = b'["documents",0,41,"ab12","inv-7",false]'
    assert Owner.decode(claim) == Owner(SOURCE, "inv-7", False)
    assert Owner.decode(claim).encode() == claim
    answer = b'{"version":1,"sha256":"ab12","extracted":{"schema":"s","schema_version":"v","data":{"total":"1"}}}'
    assert records.loads(CachedResult, answer).extracted.data == {"total": "1"}
    assert (
        records.loads(CachedResult, records.dumps(CachedResult.from_outcome("ab12", EXTRACTED))).extracted == EXTRACTED
    )


def test_file_result_has_file_source():
    source = {"source": {"file": "a.txt", "sha256": "ab12"}}
    assert records.file_result("inv-7", "a.txt", "ab12", EXTRACTED) == json.loads(EVENT) | source
    failed = Failed(schema="invoice", reason=Reason.REFUSAL, problems=[], attempts=[ATTEMPT])
    report = records.file_result("inv-7", "a.txt", "ab12", failed)
    assert (report["reason"], report["source"], report["attempts"][0]["reply"]) == ("refusal", source["source"], "{}")


sizes = st.sampled_from([0, 10, 9000, 40_000])


@scale_examples(0.15)
@given(key=sizes, value=sizes, header=sizes, text=sizes, count=st.sampled_from([1, 60]))
def test_dead_letter_fits_size_limit_and_parses(key, value, header, text, count):
    unusual_text = ("\x00\ud83d€" * text)[:text]
    failed = Failed(
        schema=unusual_text,
        reason=Reason.VALIDATION,
        problems=[Problem(Reason.VALIDATION, unusual_text, unusual_text)] * count,
        attempts=[Attempt("m", "p", unusual_text, "done", Usage(), 0, 0)] * 2,
        draft={"text": unusual_text, "huge": 10**30},
    )
    original = Record("documents", 0, 41, b"k" * key, b"v" * value, [("h", b"h" * header)])
    letter = records.dead_letter("letters", original, records.build_report("\x00" * 1000, SOURCE, failed), 16_384)
    report = records.read_report(Record("letters", 0, 0, letter.key, letter.value, letter.headers))
    assert letter.size <= 16_384
    assert letter.value == (None if report.pointer else original.value)
    assert not report.pointer or key + value + header > 5000


def test_topic_names_derive_from_dead_letter_topic():
    kafka = KafkaSettings(dead_letter_topic="orders-failed", ledger_topic="books")
    assert (kafka.decisions_topic, kafka.ledger_topic) == ("orders-failed.decisions", "books")
    with pytest.raises(ValidationError, match="documents is configured for two roles"):
        KafkaSettings(decisions_topic="documents")


def test_client_property_names_are_normalized():
    kafka = KafkaSettings(client={"session": {"timeout": {"ms": 9}}, "SASL_PASSWORD": "s3cret", "a.b": True})
    assert get_client_properties(kafka) == {"session.timeout.ms": 9, "sasl.password": "s3cret", "a.b": True}
    assert "s3cret" not in repr(kafka)
    with pytest.raises(ValidationError, match=r"isolation\.level cannot be set"):
        KafkaSettings(client={"isolation.level": "read_uncommitted"})


@pytest.mark.parametrize("depth", [220, 5000])
def test_deeply_nested_draft_is_omitted(depth):
    draft = []
    for _ in range(depth):
        draft = [draft]
    failed = Failed(schema="s", reason=Reason.SCHEMA_MISMATCH, problems=[], draft=draft)
    letter = records.dead_letter("letters", build_record("text"), records.build_report("id", SOURCE, failed), 10**6)
    report = records.read_report(Record("letters", 0, 0, letter.key, letter.value, letter.headers))
    assert (letter.value, report.draft, report.shortened) == (b"text", None, True)
