"""Decisions on dead letters and events, and the ledger of outcomes other than events and dead letters."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from strictstream.core.json_codec import MAX_DEPTH, NestingError, check_text_depth
from strictstream.core.outcome import Usage
from strictstream.core.segment import Segment
from strictstream.stream.records.codec import (
    FormatError,
    Outgoing,
    Position,
    Record,
    Source,
    dumps,
    loads,
    new_token,
    now,
)

# One partition gives all decisions a total order, which adding partitions to the topic cannot change.
DECISIONS_PARTITION = 0

Action = Literal["replay", "resolve", "discard", "correct", "retract", "backfill", "reopen", "move", "hold", "resume"]
REVISION_ACTIONS = ("correct", "retract", "backfill")  # They are about an event, and have no dead letter.
FOLLOW_UP_ACTIONS = (*REVISION_ACTIONS, "reopen")  # They continue from an outcome that was final.
ANNOTATION_ACTIONS = ("hold", "resume")  # They settle nothing, and workers skip them.
IgnoreReason = Literal["already_decided", "no_such_letter", "unreadable", "no_document", "other_schema_version"]
_DeadLetterId = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
_Short = Annotated[str, Field(max_length=500)]  # So that a ledger entry always fits its topic.


@dataclass(frozen=True, slots=True)
class Change:
    path: str  # A JSON Pointer.
    before: Any
    after: Any


@dataclass(frozen=True, slots=True)
class RecordMetadata:
    """A record's key and headers. Each byte is stored as its Latin-1 character."""

    key: str | None
    headers: list[tuple[str, str | None]] = field(default_factory=list)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """Omit the headers that describe an event or a dead letter, not its document."""
        headers = [
            (name, None if value is None else value.decode("latin-1"))
            for name, value in record.headers
            if not name.lower().startswith(("ce_", "dlq.", "content-type"))
        ]
        return cls(None if record.key is None else record.key.decode("latin-1"), headers)

    def to_record(self, position: Position) -> Record:
        """Return a record with this key and these headers, and no value."""
        key = None if self.key is None else self.key.encode("latin-1", "replace")
        headers = [
            (name, None if value is None else value.encode("latin-1", "replace")) for name, value in self.headers
        ]
        return Record(position.topic, position.partition, position.offset, key, None, headers)


@dataclass(frozen=True, slots=True, kw_only=True)
class Revision:
    """The event that a correction publishes. Workers do not read the output topics, so the decision describes it."""

    id: Annotated[str, Field(min_length=1, max_length=1000)]
    source: Source
    revision: Annotated[int, Field(gt=1, lt=2**31)]
    replays: Annotated[int, Field(gt=0, lt=2**31)]
    compared_with: Annotated[list[Source], Field(max_length=11)] = field(default_factory=list)
    context: dict[str, str] | None = None  # That of the event to replace. None reads it from the record again.
    segment: Segment | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision:
    version: Literal[1] = 1
    id: _Short = field(default_factory=new_token)
    # The first decision with this value wins: the report's `letter`, or a token for `FOLLOW_UP_ACTIONS`.
    letter: _DeadLetterId
    position: Position  # Of the dead letter or, for `correct`, of any record that holds the document.
    group: str  # The consumer group that applies it, normally the report's `group`.
    action: Action
    by: _Short
    at: str = field(default_factory=now)
    note: str | None = None
    model: str | None = None  # Replay with this model alone.
    skip_templates: bool = False  # For `backfill`: a template would repeat the answers that it was learned from.
    schema: str | None = None  # Overrides the dead letter's schema.
    data: Any = None  # Resolve with these values.
    changes: list[Change] = field(default_factory=list)
    override_grounding: bool = False
    learn: bool = True  # A resolved document becomes a labelled case.
    # Replaying or resolving a conflict requires one of these two; otherwise it conflicts again.
    new_id: str | None = None
    as_revision: bool = False
    override_reason: str | None = None  # Why `data` is published although it fails overridable rules.
    reopens: _DeadLetterId | None = None  # For `reopen`: the discarded dead letter.
    revision: Revision | None = None  # For `REVISION_ACTIONS`.
    metadata: RecordMetadata | None = None  # For `correct` and `as_revision`: that of the event to replace.
    schema_version: str | None = None  # For `retract`, the event's. A worker with another version ignores a `backfill`.
    next_letter: _DeadLetterId | None = None  # For `move`: the id of the copy at the end of the dead-letter topic.


def decision_record(topic: str, decision: Decision) -> Outgoing:
    return Outgoing(topic, decision.letter.encode(), dumps(decision), partition=DECISIONS_PARTITION)


def read_decision(record: Record) -> Decision:
    try:
        # Above the limit on `data`, which validation enforces with a message that the reviewer sees.
        check_text_depth((record.value or b"").decode(errors="replace"), 2 * MAX_DEPTH)
    except NestingError as error:
        raise FormatError(str(error)) from None
    decision = loads(Decision, record.value)
    if decision.action in REVISION_ACTIONS and not (decision.revision and decision.metadata and decision.schema):
        raise FormatError(f"a `{decision.action}` decision requires `revision`, `metadata` and `schema`")
    if decision.action == "reopen" and not decision.reopens:
        raise FormatError("a `reopen` decision requires `reopens`")
    if decision.action == "move" and not decision.next_letter:
        raise FormatError("a `move` decision requires `next_letter`")
    return decision


class Result(StrEnum):
    """The kind of a record's result."""

    EVENT = "event"
    DEAD_LETTER = "dead_letter"
    DUPLICATE = "duplicate"
    TOMBSTONE = "tombstone"
    IRRELEVANT = "irrelevant"  # Spam or a newsletter.
    SPLIT = "split"  # A replayed record has several documents, each with its own outcome.
    DISCARDED = "discarded"
    IGNORED = "ignored"  # A decision that is not the first, or that names no dead letter.
    REWOUND = "rewound"  # Redelivered after a rewind. It already has an outcome, so nothing is written.


@dataclass(frozen=True, slots=True, kw_only=True)
class LedgerEntry:
    """`duplicate`, `tombstone` and `irrelevant` are outcomes of an input record; `settled` closes a dead letter."""

    version: Literal[1] = 1
    kind: Literal["duplicate", "tombstone", "irrelevant", "settled", "ignored"]
    group: str
    at: str = field(default_factory=now)
    source: Position | None = None  # The input record. None only when ignored.
    id: str | None = None
    duplicate_of: Position | None = None
    letter: str | None = None
    decision: Position | None = None
    decision_id: str | None = None
    action: Action | None = None
    by: str | None = None
    result: Result | None = None  # For `settled`: event, dead_letter, duplicate, irrelevant, split or discarded.
    next_letter: str | None = None  # The dead letter that replaces it.
    replays: int = 0  # For `settled`: the `replays` of the resulting outcome. Version 0.1.0 omits it.
    why: IgnoreReason | None = None
    tenant: str | None = None
    segment: Segment | None = None
    usage: Usage | None = None  # Of classifying an irrelevant document.
    input_topic_id: str | None = None  # Of the topic in `source`, if known.


def ledger_record(topic: str, entry: LedgerEntry) -> Outgoing:
    return Outgoing(topic, str(entry.source or entry.decision).encode(), dumps(entry))


def read_ledger_entry(record: Record) -> LedgerEntry:
    return loads(LedgerEntry, record.value)
