"""The result of one evaluation case."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

from strictstream.core.outcome import Attempt, Extracted, ExtractedBy, Outcome, Problem, Reason, Usage
from strictstream.evaluation.comparison import FieldComparison


@dataclass(frozen=True, slots=True)
class CaseResult:
    id: str
    schema: str
    model: str | None
    reason: Reason | None  # None for an event.
    problems: list[Problem]
    data: Any  # The event's data, or the dead letter's draft.
    comparisons: list[FieldComparison]  # Empty for a case without labels.
    first_pass: bool
    score: float | None
    scores: dict[str, float]
    confidence: float | None
    calls: int
    verifier_calls: int  # Included in `calls`.
    usage: Usage
    seconds: float
    extracted_by: ExtractedBy = ExtractedBy.MODEL

    @classmethod
    def from_outcome(cls, id: str, outcome: Outcome, comparisons: list[FieldComparison]) -> CaseResult:
        return cls(
            id=id,
            schema=outcome.schema,
            model=outcome.model,
            reason=None if isinstance(outcome, Extracted) else outcome.reason,
            problems=[] if isinstance(outcome, Extracted) else outcome.problems,
            data=get_prediction(outcome),
            comparisons=comparisons,
            first_pass=outcome.first_pass,
            score=outcome.score,
            scores=outcome.scores,
            confidence=outcome.confidence if isinstance(outcome, Extracted) else None,
            calls=len(outcome.attempts),
            verifier_calls=outcome.verifier_call_count,
            usage=outcome.usage,
            seconds=_measure_latency(outcome.attempts),
            extracted_by=outcome.extracted_by,
        )

    @property
    def published(self) -> bool:
        return self.reason is None

    @property
    def reached_gate(self) -> bool:
        """Whether it passed every check, so that only its score determined the outcome."""
        return self.reason in (None, Reason.LOW_CONFIDENCE)

    @property
    def valid(self) -> bool:
        """Whether the prediction has the schema's structure and types."""
        return self.data is not None and all(problem.reason is not Reason.SCHEMA_MISMATCH for problem in self.problems)

    @property
    def correct(self) -> bool | None:
        return all(item.correct for item in self.comparisons) if self.comparisons else None

    def as_json(self) -> dict[str, Any]:
        return {
            "version": 1,
            "id": self.id,
            "schema": self.schema,
            "model": self.model,
            "extracted_by": self.extracted_by,
            "published": self.published,
            "reason": self.reason,
            "valid": self.valid,
            "right": self.correct,
            "first_pass": self.first_pass,
            "score": self.score,
            "scores": self.scores,
            "confidence": self.confidence,
            "data": self.data,
            "errors": [{"path": it.path, "reason": it.reason, "message": it.message} for it in self.problems],
            "fields": [
                {"field": item.field, "pointer": item.pointer, "expected": item.expected}
                | {"got": item.actual, "right": item.correct, "note": item.note}
                for item in self.comparisons
            ],
            "calls": self.calls,
            "verifier_calls": self.verifier_calls,
            "input_tokens": self.usage.input_tokens,
            "output_tokens": self.usage.output_tokens,
            "cost_usd": None if self.usage.cost_usd is None else float(self.usage.cost_usd),
            "seconds": round(self.seconds, 4),
        }


def get_prediction(outcome: Outcome) -> Any:
    return outcome.data if isinstance(outcome, Extracted) else outcome.draft


def _measure_latency(attempts: Sequence[Attempt]) -> float:
    """Return the seconds with a call in flight. This excludes local queueing and is the same on replay."""
    total, covered_until = 0.0, -inf
    for start, end in sorted((attempt.started_at, attempt.started_at + attempt.seconds) for attempt in attempts):
        total += max(0.0, end - max(start, covered_until))
        covered_until = max(covered_until, end)
    return total
