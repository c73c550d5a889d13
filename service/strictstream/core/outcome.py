"""The result types that the pipeline and the stream share. Field names are part of the stored formats."""

from dataclasses import dataclass, field, fields
from decimal import Decimal
from enum import StrEnum
from typing import Any

HINT_SEPARATOR = " Schema hint: "  # The rest of a problem's message is for the schema's author, not for the model.


class Reason(StrEnum):
    """Why a document has no event."""

    REFUSAL = "refusal"
    TRUNCATION = "truncation"
    SCHEMA_MISMATCH = "schema_mismatch"
    VALIDATION = "validation"
    UNGROUNDED = "ungrounded"
    LOW_CONFIDENCE = "low_confidence"
    NOT_APPLICABLE = "not_applicable"
    UNREADABLE = "unreadable"
    TOO_LARGE = "too_large"
    CONFLICT = "conflict"
    REJECTED = "rejected"


@dataclass(frozen=True, slots=True)
class Problem:
    """One failed check. The message may contain document text, so never log it."""

    reason: Reason
    message: str
    path: str = ""  # A JSON Pointer into the data; empty for the whole document.
    final: bool = False  # Not repairable by a retry, as with an ambiguous date.


@dataclass(slots=True)  # Not frozen: there is one per value, and frozen construction is four times slower.
class Evidence:
    """A value's span in the document text, in character offsets."""

    start: int
    end: int
    text: str
    attachment: str | None = None
    page: int | None = None


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: Decimal | None = None  # None when the settings give no prices.

    def __add__(self, other: Usage) -> Usage:
        priced = self.cost_usd is not None or other.cost_usd is not None
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            Decimal(self.cost_usd or 0) + (other.cost_usd or 0) if priced else None,
        )


class ExtractedBy(StrEnum):
    """The origin of an outcome's values."""

    MODEL = "model"
    TEMPLATE = "template"
    EINVOICE = "einvoice"
    REVIEWER = "reviewer"


class Purpose(StrEnum):
    EXTRACTION = "extraction"
    VERIFICATION = "verification"
    CLASSIFICATION = "classification"


@dataclass(slots=True)
class Attempt:
    """One model call that returned a reply. Retries during an outage are not attempts."""

    model: str
    provider: str
    reply: str
    stop: str
    usage: Usage
    started_at: float  # Unix time.
    seconds: float
    problems: list[Problem] = field(default_factory=list)
    purpose: Purpose = Purpose.EXTRACTION


@dataclass(slots=True, kw_only=True)
class _BaseOutcome:
    schema: str
    model: str | None = None  # The last model called.
    extracted_by: ExtractedBy = ExtractedBy.MODEL
    attempts: list[Attempt] = field(default_factory=list)
    first_pass: bool = False  # The first model's first reply passed every check.
    evidence: dict[str, Evidence] = field(default_factory=dict)  # By JSON Pointer.
    scores: dict[str, float] = field(default_factory=dict)  # By JSON Pointer; ranks, not probabilities.
    score: float | None = None  # The score of the whole result.

    @property
    def verifier_call_count(self) -> int:
        return sum(attempt.purpose is Purpose.VERIFICATION for attempt in self.attempts)

    @property
    def usage(self) -> Usage:
        return sum((attempt.usage for attempt in self.attempts), Usage())


@dataclass(slots=True, kw_only=True)
class Extracted(_BaseOutcome):
    """Values that passed every check."""

    schema_version: str
    data: Any  # As in the event: JSON types only, with decimals and dates as strings.
    business_key: str | None = None
    confidence: float | None = None  # None until calibrated.
    field_confidence: dict[str, float] = field(default_factory=dict)  # Empty until calibrated.


@dataclass(slots=True, kw_only=True)
class Failed(_BaseOutcome):
    """A document that failed and goes to review."""

    reason: Reason
    problems: list[Problem]
    draft: Any = None  # The best invalid result, as a starting point for a reviewer.


Outcome = Extracted | Failed
_SHARED_FIELDS = {field.name for field in fields(Failed)} & {field.name for field in fields(Extracted)}


def build_failure(schema: str, reason: Reason, message: str, outcome: Outcome | None) -> Failed:
    """Build a failure that keeps the attempts, evidence and values of `outcome` as its draft."""
    values = {"schema": schema} | {name: getattr(outcome, name) for name in _SHARED_FIELDS if outcome}
    draft = outcome.data if isinstance(outcome, Extracted) else outcome and outcome.draft
    return Failed(reason=reason, problems=[Problem(reason, message)], draft=draft, **values)  # type: ignore[arg-type]
