"""The event: its JSON value, and its CloudEvents headers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Any
from urllib.parse import quote

from strictstream.core.context import TENANT, Context
from strictstream.core.event import EventPayload, EventReview, EventSegment, EventSpan
from strictstream.core.outcome import Evidence, Extracted, ExtractedBy
from strictstream.core.segment import PageRange, Segment
from strictstream.stream.records.codec import Headers, Record, Source, dumps, now

# Takes the topic and the event; returns the record's value and content type. It runs on the event loop,
# and a `DocumentError` from it results in a dead letter.
EventEncoder = Callable[[str, EventPayload], tuple[bytes, str]]

_TYPE_PREFIX = "strictstream."
_RETRACTION_SUFFIX = ".retracted"  # A consumer that selects by `ce_type` and knows no retractions does not pay one.


@dataclass(frozen=True, slots=True)
class Review:
    """The reviewer's decision that led to an event."""

    by: str
    at: str
    changed: list[str]  # JSON Pointers.
    grounding_overridden: bool
    override_reason: str | None = None

    def to_json(self) -> EventReview:
        review: EventReview = {
            "at": self.at,
            "changed": self.changed,
            "grounding_overridden": self.grounding_overridden,
        }
        if self.override_reason:
            review["override_reason"] = self.override_reason
        return review


def encode_json(topic: str, event: EventPayload) -> tuple[bytes, str]:
    return dumps(event), "application/json"


def serialize_evidence(evidence: Evidence) -> EventSpan:
    span: EventSpan = {"start": evidence.start, "end": evidence.end, "text": evidence.text}
    if evidence.attachment is not None:
        span["attachment"] = evidence.attachment
    if evidence.page is not None:
        span["page"] = evidence.page
    return span


def serialize_segment(segment: Segment) -> EventSegment:
    return {
        "index": segment.index,
        "count": segment.count,
        "parts": [
            {"attachment": part.attachment, "first_page": part.first_page, "last_page": part.last_page}
            for part in segment.parts
        ],
    }


def read_segment(event: Mapping[str, Any]) -> Segment | None:
    if not (segment := event.get("segment")):
        return None
    parts = [PageRange(part["attachment"], part["first_page"], part["last_page"]) for part in segment["parts"]]
    return Segment(segment["index"], segment["count"], parts)


def build_event(
    id: str,
    source: Source,
    outcome: Extracted,
    *,
    replays: int = 0,
    revision: int = 1,
    review: Review | None = None,
    context: Context | None = None,
    segment: Segment | None = None,
) -> EventPayload:
    usage = outcome.usage
    event: EventPayload = {
        "version": 1,
        "id": id,
        "revision": revision,
        "schema": outcome.schema,
        "schema_version": outcome.schema_version,
        "data": outcome.data,
        "evidence": {pointer: serialize_evidence(evidence) for pointer, evidence in outcome.evidence.items()},
        "confidence": outcome.confidence,
        "field_confidence": outcome.field_confidence,
        "source": {
            "topic": source.topic,
            "partition": source.partition,
            "offset": source.offset,
            "sha256": source.sha256,
        },
        "model": outcome.model,
        "extracted_by": (ExtractedBy.REVIEWER if review else outcome.extracted_by).value,
        "attempts": len(outcome.attempts),
        "replays": replays,
        "reviewed_by": review.by if review else None,
        "review": review.to_json() if review else None,
        "usage": {
            "input_tokens": usage.input_tokens,
            "output_tokens": usage.output_tokens,
            "cost_usd": None if usage.cost_usd is None else format(usage.cost_usd, "f"),
        },
    }
    if context:
        event["context"] = dict(context)
    if segment:
        event["segment"] = serialize_segment(segment)
    return event


def event_id(event: EventPayload) -> str:
    """Return an id that is stable across retries and resends, so that consumers can deduplicate without Redis."""
    parts = [event["schema"], event["id"], event["revision"], event["source"]["sha256"]]
    if tenant := event.get("context", {}).get(TENANT):
        parts.append({TENANT: tenant})
    if segment := event.get("segment"):
        parts.append([segment["index"], segment["count"]])
    return sha256(dumps(parts)).hexdigest()[:32]


def event_headers(
    event: EventPayload,
    incoming: Headers,
    group: str,
    content_type: str,
    traceparent: str | None,
    input_topic_id: str | None = None,
) -> Headers:
    headers = []
    for header in incoming:
        name = header[0].lower()
        replaced = name == "content-type" or (traceparent and name == "traceparent")
        if not (replaced or name.startswith(("ce_", "dlq."))):
            headers.append(header)
    headers += [
        ("ce_specversion", b"1.0"),
        ("ce_id", event_id(event).encode()),
        ("ce_source", f"/strictstream/{quote(group)}".encode()),
        ("ce_type", f"{_TYPE_PREFIX}{event['schema']}{_RETRACTION_SUFFIX if event.get('retracted') else ''}".encode()),
        ("ce_subject", event["id"].encode(errors="replace")),
        ("ce_time", now().encode()),
        # Extension attributes, which let reconciliation match an event regardless of its encoding.
        ("ce_input", "{topic}:{partition}:{offset}".format_map(event["source"]).encode()),
        ("ce_replays", b"%d" % event["replays"]),
        ("content-type", content_type.encode()),
    ]
    if input_topic_id:
        headers.append(("ce_inputtopicid", input_topic_id.encode()))
    if event.get("retracted"):
        headers.append(("ce_retracted", b"true"))
    if event["revision"] > 1:
        headers.append(("ce_revision", b"%d" % event["revision"]))
    if tenant := event.get("context", {}).get(TENANT):
        headers.append(("ce_tenant", tenant.encode()))
    if segment := event.get("segment"):
        headers.append(("ce_segment", b"%d/%d" % (segment["index"], segment["count"])))
    if traceparent:
        headers.append(("traceparent", traceparent.encode()))
    return headers


def read_event_schema(record: Record) -> str:
    schema = (record.text_header("ce_type") or "").removeprefix(_TYPE_PREFIX)
    return schema.removesuffix(_RETRACTION_SUFFIX) if record.header("ce_retracted") else schema


def is_empty_retraction(record: Record) -> bool:
    """A worker does not have the earlier event's values, so its retraction has only headers."""
    return record.value is None and record.header("ce_retracted") is not None
