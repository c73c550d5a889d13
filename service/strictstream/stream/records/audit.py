"""Audit samples, audit verdicts and labelled cases."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal
from urllib.parse import quote

from strictstream.core.context import TENANT, Context
from strictstream.core.datasets import Case
from strictstream.stream.records.codec import Outgoing, Record, dumps, loads, new_token, now
from strictstream.stream.records.decisions import Change

SAMPLE_HEADER = "audit.sample"
IRRELEVANT_SCHEMA = "(irrelevant)"  # In the sample of a document that was classified as spam, and has no event.


@dataclass(frozen=True, slots=True, kw_only=True)
class AuditSample:
    """A published event, stored in a header of a record with the input's value and content type."""

    version: Literal[1] = 1
    sample: str = field(default_factory=new_token)
    group: str
    at: str = field(default_factory=now)
    event: dict[str, Any]  # An `EventPayload`, with any fields of a later version.
    pointer: bool = False  # The record omits the document; read it at the event's `source`.


@dataclass(frozen=True, slots=True, kw_only=True)
class AuditVerdict:
    """A reviewer's check of a sample. Self-contained, so that an error rate needs no join."""

    version: Literal[1] = 1
    sample: str
    schema: str
    by: str
    at: str = field(default_factory=now)
    fields: list[str]  # The checked fields, as JSON Pointers.
    changes: list[Change] = field(default_factory=list)  # Empty if the event was correct.


def sample_record(topic: str, original: Record, sample: AuditSample, max_bytes: int) -> Outgoing | None:
    """Build the sample's record, omitting the document if necessary. Return None if it exceeds `max_bytes`."""
    content_type = [header for header in original.headers if header[0] == "content-type"]
    for value, variant in (
        (original.value, replace(sample, pointer=original.value is None)),
        (None, replace(sample, pointer=True)),
    ):
        record = Outgoing(topic, sample.sample.encode(), value, [*content_type, (SAMPLE_HEADER, dumps(variant))])
        if record.size <= max_bytes:
            return record
    return None


def verdict_record(topic: str, verdict: AuditVerdict) -> Outgoing:
    return Outgoing(topic, verdict.sample.encode(), dumps(verdict))


def read_audit(record: Record) -> AuditSample | AuditVerdict:
    sample = record.header(SAMPLE_HEADER)
    return loads(AuditSample, sample) if sample else loads(AuditVerdict, record.value)


@dataclass(frozen=True, slots=True, kw_only=True)
class SettledCase:
    version: Literal[1] = 1
    id: str  # The record's key, from `build_case_id`.
    schema: str
    text: str
    expected: dict[str, Any]
    origin: Literal["dead_letter", "audit"] = "dead_letter"
    by: str
    at: str = field(default_factory=now)
    context: dict[str, str] = field(default_factory=dict)

    @property
    def case(self) -> Case:
        return Case(self.id, text=self.text, expected=self.expected, schema=self.schema, context=self.context or None)


def build_case_id(schema: str, document_id: str, context: Context) -> str:
    prefix = f"@{quote(context[TENANT], safe='')}/" if TENANT in context else ""
    return f"{prefix}{schema}/{document_id}"


def case_record(topic: str, case: SettledCase) -> Outgoing:
    return Outgoing(topic, case.id.encode(), dumps(case))


def case_deletion(topic: str, id: str) -> Outgoing:
    return Outgoing(topic, id.encode(), None)


def read_case(record: Record) -> tuple[str, SettledCase | None]:
    """Return the case id and the case, which is None for a tombstone."""
    id = (record.key or b"").decode(errors="replace")
    return id, None if record.value is None else loads(SettledCase, record.value)
