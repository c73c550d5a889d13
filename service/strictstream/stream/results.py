"""Immutable results of processing one record."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Literal, NamedTuple

from strictstream.core.context import TENANT, Context
from strictstream.core.event import EventPayload
from strictstream.core.outcome import Extracted, Failed, Outcome, Reason, build_failure
from strictstream.core.segment import Segment
from strictstream.stream import records
from strictstream.stream.records import ClaimEntry, Conflict, Decision, Outgoing, Position, Record, Result, Source

ClaimScope = str | tuple[str, str]  # The schema, or the schema and the tenant.


class DocumentContext(NamedTuple):
    """The identity and history of the document that a result is about."""

    original: Record  # The input record, or its copy in a dead letter.
    source: Source
    id: str
    schema: str
    traceparent: str | None
    # The remaining fields are set for the result of a decision.
    decision: Decision | None = None
    decision_position: Position | None = None
    replays: int = 0
    revision: int = 1
    compared_with: tuple[Source, ...] = ()
    pointer: bool = False  # `original` does not contain the document.
    record_context: Context = MappingProxyType({})  # The values of `documents.context`; set for input records too.
    segment: Segment | None = None
    needs_classification: bool = False  # `schema` is only the default or a suggestion.
    input_topic_id: str | None = None  # For the result of a decision: that in its dead letter.

    @property
    def tenant(self) -> str | None:
        return self.record_context.get(TENANT)

    @property
    def claim_scope(self) -> ClaimScope:
        return self.claim_schema if self.tenant is None else (self.claim_schema, self.tenant)

    @property
    def claim_schema(self) -> str:
        """Empty before classification, whose result may differ between a record and its resend."""
        return "" if self.needs_classification else self.schema

    @property
    def content_id(self) -> str:
        return self.segment.build_id(self.source.sha256) if self.segment else self.source.sha256


class HeldClaims(NamedTuple):
    """The claims that a document owns, which are written to the claims topic with its result."""

    identity: tuple[ClaimEntry, ...] = ()
    generation: str | None = None  # The cache generation in which `identity` was claimed.
    business_key: tuple[ClaimEntry, ...] = ()


NO_CLAIMS = HeldClaims()


class EncodedEvent(NamedTuple):
    payload: EventPayload
    record: Outgoing
    is_sampled: bool  # Selected for audit.


@dataclass(frozen=True, slots=True)
class Published:
    context: DocumentContext
    outcome: Extracted
    claims: HeldClaims
    case: records.SettledCase | None = None
    event: EncodedEvent | None = None  # Set by `EventSerializer` before each commit attempt.
    key_spellings: Sequence[str] = ()  # Under which version 0.1.0 may have stored the business key.
    kind = Result.EVENT

    @property
    def case_id(self) -> str:
        return records.build_case_id(self.outcome.schema, self.context.id, self.context.record_context)


@dataclass(frozen=True, slots=True)
class DeadLettered:
    context: DocumentContext
    failure: Failed
    outcome: Outcome | None  # The pipeline's outcome. It differs from `failure` only for a conflict.
    claims: HeldClaims = NO_CLAIMS
    conflict: Conflict | None = None
    letter_id: str = field(default_factory=records.new_token)
    failed_at: str | None = None  # Set for a moved dead letter, which keeps its age.
    kind = Result.DEAD_LETTER


@dataclass(frozen=True, slots=True)
class Duplicate:
    context: DocumentContext
    duplicate_of: Position
    outcome: Outcome | None  # Set if the duplicate was detected after extraction.
    claims: HeldClaims = NO_CLAIMS
    kind = Result.DUPLICATE


@dataclass(frozen=True, slots=True)
class Skipped:
    context: DocumentContext
    kind: Literal[Result.TOMBSTONE, Result.DISCARDED]
    outcome = None
    claims = NO_CLAIMS


@dataclass(frozen=True, slots=True)
class Irrelevant:
    """Spam or a newsletter."""

    context: DocumentContext
    outcome: Failed  # It has the classifier's call.
    is_sampled: bool = False  # Selected for audit.
    kind = Result.IRRELEVANT
    claims = NO_CLAIMS


ProcessingResult = Published | DeadLettered | Duplicate | Skipped | Irrelevant


@dataclass(frozen=True, slots=True)
class RoutedRecord:
    """A record that was split, classified or revised. Its `results` are committed in one transaction."""

    context: DocumentContext
    claims: HeldClaims  # Those of the whole record.
    results: tuple[ProcessingResult, ...]
    retractions: tuple[DocumentContext, ...] = ()  # The documents that only its previous version has.
    entries: tuple[ClaimEntry, ...] = ()  # Its manifest and revision numbers.


@dataclass(frozen=True, slots=True)
class IgnoredDecision:
    position: Position
    reason: records.IgnoreReason
    decision: Decision | None = None


def build_conflict_result(
    context: DocumentContext, conflict: Conflict, outcome: Outcome | None, claims: HeldClaims = NO_CLAIMS
) -> DeadLettered:
    shared = "this id, with other content" if conflict.on == "id" else "the same business key"
    message = f"An earlier document has {shared}: {conflict.id} at {conflict.source.position}"
    failure = build_failure(context.schema, Reason.CONFLICT, message, outcome)
    return DeadLettered(context, failure, outcome, claims, conflict)
