"""Converts results to Kafka records: events, dead letters, ledger entries, audit samples, cases and claims."""

import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import structlog

from strictstream.core.errors import DocumentError
from strictstream.core.event import EventPayload
from strictstream.core.outcome import Extracted, Reason, build_failure
from strictstream.stream import records
from strictstream.stream.kafka.topics import Topic
from strictstream.stream.records import Decision, Outgoing, Position, Review
from strictstream.stream.results import (
    DeadLettered,
    DocumentContext,
    Duplicate,
    EncodedEvent,
    IgnoredDecision,
    Irrelevant,
    ProcessingResult,
    Published,
    RoutedRecord,
)
from strictstream.stream.settings import KafkaSettings

log = structlog.get_logger()

_MAX_COPIED_BYTES = 32 * 2**20  # Of one split record, in its dead letters and samples. Later ones have a pointer.


@dataclass(frozen=True, slots=True)
class EventSerializer:
    kafka: KafkaSettings
    encode: records.EventEncoder
    audit_share: float

    def prepare_result(self, result: ProcessingResult, topics: Mapping[str, Topic]) -> ProcessingResult:
        """Encode an event, and draw the audit sample."""
        if isinstance(result, Irrelevant):
            return replace(result, is_sampled=random.random() < self.audit_share)
        return self.serialize_event(result, topics) if isinstance(result, Published) else result

    def serialize_event(self, result: Published, topics: Mapping[str, Topic]) -> Published | DeadLettered:
        """Return `result` with its encoded event, or a dead letter if the event cannot be encoded or is too large."""
        context, outcome = result.context, result.outcome
        try:
            return Published(context, outcome, result.claims, result.case, self._encode_event(result, topics))
        except DocumentError as error:
            reason, message = error.reason, error.message
        except Exception as error:
            log.error("event_not_encoded", document_id=context.id, exc_info=error)
            reason, message = Reason.SCHEMA_MISMATCH, f"The event cannot be encoded: {error!r}"
        failure = build_failure(context.schema, reason, message, outcome)
        return DeadLettered(context, failure, failure, result.claims)

    def _encode_event(self, result: Published, topics: Mapping[str, Topic]) -> EncodedEvent:
        context, outcome, kafka = result.context, result.outcome, self.kafka
        topic = topics[kafka.output_topics.get(outcome.schema, kafka.output_topic)]
        review = _build_review(context)
        event = records.build_event(
            context.id,
            context.source,
            outcome,
            replays=context.replays,
            revision=context.revision,
            review=review,
            context=context.record_context,
            segment=context.segment,
        )
        if context.decision and context.decision.action == "retract":
            event["retracted"] = True
        value, content_type = self.encode(topic.name, event)
        headers = records.event_headers(
            event,
            context.original.headers,
            kafka.group,
            content_type,
            context.traceparent,
            _get_input_topic_id(kafka, topics, context),
        )
        record = Outgoing(topic.name, _get_record_key(topic, context), value, headers)
        if (size := record.size) > topic.max_bytes:
            message = f"The event has {size} bytes; max.message.bytes of {topic.name} is {topic.max_bytes}"
            raise DocumentError(Reason.TOO_LARGE, message)
        is_extracted = context.decision is None or context.decision.action in ("replay", "backfill")
        return EncodedEvent(event, record, is_sampled=is_extracted and random.random() < self.audit_share)


@dataclass(frozen=True, slots=True)
class Sink:
    """Builds the records of a final result. It performs no I/O and changes no result."""

    kafka: KafkaSettings
    topics: Mapping[str, Topic]

    @property
    def min_message_limit(self) -> int:
        return min(topic.max_bytes for topic in self.topics.values() if topic.name != self.kafka.input_topic)

    def build_records(self, result: ProcessingResult | RoutedRecord | IgnoredDecision) -> Iterator[Outgoing]:
        if isinstance(result, RoutedRecord):
            yield from self._build_routed_records(result)
            return
        if isinstance(result, IgnoredDecision):
            yield self._build_ledger_record(result.position, result.decision, kind="ignored", why=result.reason)
            return
        context = result.context
        if isinstance(result, Published):
            yield from self._build_event_records(result)
        elif isinstance(result, DeadLettered):
            yield self._build_dead_letter(result)
        elif isinstance(result, Irrelevant) and result.is_sampled:
            yield from self._build_sample(context, _build_placeholder_event(result))
        decision = context.decision if context.decision_position else None
        if decision or not isinstance(result, Published | DeadLettered):
            values = {"kind": "settled", "result": result.kind} if decision else {"kind": result.kind.value}
            yield self._build_ledger_record(
                context.decision_position,
                decision,
                source=context.source.position,
                id=context.id,
                tenant=context.tenant,
                replays=context.replays,
                duplicate_of=result.duplicate_of if isinstance(result, Duplicate) else None,
                next_letter=result.letter_id if isinstance(result, DeadLettered) else None,
                segment=context.segment,
                usage=result.outcome.usage if isinstance(result, Irrelevant) else None,
                input_topic_id=_get_input_topic_id(self.kafka, self.topics, context),
                **values,
            )
        for claim in result.claims.identity + result.claims.business_key:
            yield records.build_claim_record(self.kafka.claims_topic, claim)

    def _build_routed_records(self, routed: RoutedRecord) -> Iterator[Outgoing]:
        context, copied_bytes = routed.context, 0
        yield from map(self._build_retraction, routed.retractions)  # First, so that compaction keeps the events.
        for result in routed.results:
            if copied_bytes > _MAX_COPIED_BYTES:
                without_value = result.context.original._replace(value=None)
                result = replace(result, context=result.context._replace(original=without_value, pointer=True))
            for record in self.build_records(result):
                copied_bytes += record.size
                yield record
        if context.decision and len(routed.results) > 1:
            yield self._build_ledger_record(
                context.decision_position,
                context.decision,
                kind="settled",
                result=records.Result.SPLIT,
                source=context.source.position,
                id=context.id,
                tenant=context.tenant,
                replays=context.replays,
            )
        for claim in routed.claims.identity + routed.entries:
            yield records.build_claim_record(self.kafka.claims_topic, claim)

    def _build_retraction(self, context: DocumentContext) -> Outgoing:
        topic = self.topics[self.kafka.output_topics.get(context.schema, self.kafka.output_topic)]
        outcome = Extracted(schema=context.schema, schema_version="", data=None)
        event = records.build_event(
            context.id,
            context.source,
            outcome,
            replays=context.replays,
            revision=context.revision,
            context=context.record_context,
        )
        event["retracted"] = True
        headers = records.event_headers(event, (), self.kafka.group, "", context.traceparent)
        headers = [header for header in headers if header[0] != "content-type"]
        return Outgoing(topic.name, _get_record_key(topic, context), None, headers)

    def _build_sample(self, context: DocumentContext, event: EventPayload) -> Iterator[Outgoing]:
        """Yield nothing if the sample does not fit its topic."""
        topic = self.topics[self.kafka.audit_topic]
        sample = records.AuditSample(group=self.kafka.group, event=dict(event))
        if record := records.sample_record(topic.name, context.original, sample, topic.max_bytes):
            yield record

    def _build_event_records(self, result: Published) -> Iterator[Outgoing]:
        """Yield the event, and its audit sample and labelled case if they fit their topics."""
        assert result.event
        yield result.event.record
        if result.event.is_sampled:
            yield from self._build_sample(result.context, result.event.payload)
        if result.case:
            topic = self.topics[self.kafka.cases_topic]
            if (record := records.case_record(topic.name, result.case)).size <= topic.max_bytes:
                yield record
        elif (decision := result.context.decision) and decision.action in ("correct", "retract") and not decision.learn:
            # An earlier case of this document has the values that were just replaced.
            yield records.case_deletion(self.kafka.cases_topic, result.case_id)

    def _build_dead_letter(self, result: DeadLettered) -> Outgoing:
        context, topic = result.context, self.topics[self.kafka.dead_letter_topic]
        report = records.build_report(context.id, context.source, result.failure)
        report.letter, report.group, report.traceparent = result.letter_id, self.kafka.group, context.traceparent
        report.replays, report.revision, report.pointer = context.replays, context.revision, context.pointer
        report.conflict, report.compared_with = result.conflict, list(context.compared_with)
        report.segment, report.needs_classification = context.segment, context.needs_classification
        report.context, report.at = dict(context.record_context), result.failed_at or report.at
        report.input_topic_id = _get_input_topic_id(self.kafka, self.topics, context)
        original = context.original._replace(key=_get_record_key(topic, context))
        return records.dead_letter(topic.name, original, report, topic.max_bytes)

    def _build_ledger_record(self, position: Position | None, decision: Decision | None, **values: Any) -> Outgoing:
        """`position` is that of `decision` in the decisions topic."""
        if decision:
            values.update(letter=decision.letter, decision_id=decision.id, action=decision.action, by=decision.by)
        entry = records.LedgerEntry(group=self.kafka.group, decision=position, **values)
        return records.ledger_record(self.kafka.ledger_topic, entry)


def _build_placeholder_event(result: Irrelevant) -> EventPayload:
    """Describe an irrelevant document for its audit sample, under a schema name that has its own error rate."""
    context, failure = result.context, result.outcome
    outcome = Extracted(
        schema=records.IRRELEVANT_SCHEMA, schema_version="", data=None, model=failure.model, attempts=failure.attempts
    )
    return records.build_event(
        context.id, context.source, outcome, context=context.record_context, segment=context.segment
    )


def _get_input_topic_id(kafka: KafkaSettings, topics: Mapping[str, Topic], context: DocumentContext) -> str | None:
    """A decision may be about a record of a deleted input topic, so its result keeps the dead letter's topic id."""
    return context.input_topic_id if context.decision else topics[kafka.input_topic].id


def _get_record_key(topic: Topic, context: DocumentContext) -> bytes | None:
    """A compacted topic rejects a null key, so the source position replaces it."""
    key = context.original.key
    return str(context.source.position).encode() if key is None and topic.compacted else key


def _build_review(context: DocumentContext) -> Review | None:
    """A plain replay is no review, but one that publishes a conflict is."""
    decision = context.decision
    if decision is None or decision.action == "backfill":
        return None
    if decision.action == "replay" and not (decision.new_id or context.revision > 1):
        return None
    changed = [change.path for change in decision.changes]
    return Review(decision.by, decision.at, changed, decision.override_grounding, decision.override_reason)
