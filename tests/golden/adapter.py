"""Loads the golden files, and maps each stored format to the internal names that read and write it."""

import json
from pathlib import Path

from strictstream.core.outcome import Evidence, Extracted
from strictstream.extraction.settings import ExtractionSettings
from strictstream.models.recording import RecordedModel, Recording
from strictstream.models.settings import ModelSettings
from strictstream.pipeline import confidence
from strictstream.schema import load_schema
from strictstream.scoring.scorer import Scores
from strictstream.stream import records
from strictstream.stream.kafka.offsets import Checkpoint
from strictstream.stream.redis.client import RedisStore, hash_parts
from strictstream.stream.redis.owners import Owner
from strictstream.stream.redis.result_cache import CachedResult

DIRECTORY = Path(__file__).with_name("0.1.0")
MODEL_SETTINGS = ModelSettings(provider="vllm", model="scripted")

read_report, read_decision, read_ledger_entry = records.read_report, records.read_decision, records.read_ledger_entry
read_audit, read_case = records.read_audit, records.read_case
read_claim, read_checkpoint = Owner.decode, Checkpoint.decode
read_calibrations, write_calibrations = confidence.read_calibrations, confidence.write_calibrations
serialize = records.dumps


def load_json(name):
    return json.loads((DIRECTORY / name).read_bytes())


def load_json_lines(name):
    return [json.loads(line) for line in (DIRECTORY / name).read_bytes().splitlines()]


def load_records(name):
    def encode_text(text):
        return None if text is None else text.encode()

    return [
        records.Record(
            row["topic"],
            row["partition"],
            row["offset"],
            encode_text(row["key"]),
            encode_text(row["value"]),
            [(header, encode_text(value)) for header, value in row["headers"]],
        )
        for row in load_json_lines(f"{name}.jsonl")
    ]


def load_order_schema():
    return load_schema(DIRECTORY / "order.json")


def get_schema_version(name):
    return load_schema(name).version


def read_answer(value):
    return records.loads(CachedResult, value.encode())


def build_redis_key(scope, kind, *hashed_parts, name=None):
    return RedisStore(None, scope).build_key(kind, name or hash_parts(*hashed_parts))


def rewrite_event(event, document, group):
    """Builds the event from its parts. `attempts` and `usage` are sums over model calls, and are left at zero."""
    outcome = Extracted(
        **{name: event[name] for name in ("schema", "schema_version", "model", "data")},
        evidence={pointer: Evidence(**span) for pointer, span in event["evidence"].items()},
    )
    review = event["review"] and records.Review(by=event["reviewed_by"], **event["review"])
    source = records.Source(**event["source"])
    built = records.build_event(
        event["id"], source, outcome, replays=event["replays"], revision=event["revision"], review=review
    )
    value, content_type = records.encode_json("events", built)
    headers = records.event_headers(built, document.headers, group, content_type, None)
    return records.Outgoing("events", document.key, value, headers)


def rewrite_record(name, record):
    """Parses a record of the golden file `name`, and serializes it with today's writer."""
    if name == "dead_letters":
        return records.dead_letter(record.topic, record, read_report(record), 1_000_000)
    if name == "decisions":
        return records.decision_record(record.topic, read_decision(record))
    if name == "ledger":
        return records.ledger_record(record.topic, read_ledger_entry(record))
    if name == "cases":
        case_id, case = read_case(record)
        return records.case_record(record.topic, case) if case else records.case_deletion(record.topic, case_id)
    if record.header("audit.sample"):
        return records.sample_record(record.topic, record, read_audit(record), 1_000_000)
    return records.verdict_record(record.topic, read_audit(record))


def open_recording(path):
    return Recording(path, offline=True)


def replay_reply(recording, key):
    return RecordedModel(MODEL_SETTINGS, recording)._decode_reply(recording.get(key))


def derive_recording_key(recording, *parts):
    return RecordedModel(MODEL_SETTINGS, recording)._derive_key(*parts)


def build_gate(path):
    """A gate on the file's calibrations, without the fingerprint comparison, which depends on today's prompts."""
    gate = confidence.ConfidenceGate(ExtractionSettings(schema="order.json"), [], [])
    gate._calibrations = {(entry.schema_name, entry.model): entry for entry in read_calibrations(path)}
    return gate


def passes_gate(gate, result):
    return gate.check_threshold("order", "scripted", Scores(result["score"], result["scores"])) is None
