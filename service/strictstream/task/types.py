"""The input and the output of an extraction strategy."""

from dataclasses import dataclass, field
from typing import Any

from strictstream.core.context import Context
from strictstream.core.datasets import Case
from strictstream.core.outcome import HINT_SEPARATOR, Problem
from strictstream.schema import Schema
from strictstream.task.domain import GENERIC, Domain
from strictstream.text.entities import EntityIndex
from strictstream.text.types import Span

_MAX_PROBLEMS_SHOWN = 10


@dataclass(frozen=True, slots=True)
class Prediction:
    """Unvalidated values in the schema's shape. A field that the document lacks is None."""

    data: Any
    spans: dict[str, Span] = field(default_factory=dict)  # Source spans, by JSON Pointer.
    signals: dict[str, dict[str, float]] = field(default_factory=dict)  # Probabilities, by pointer and signal name.
    problems: list[Problem] = field(default_factory=list)  # Detected by the strategy itself.
    reviewed: bool = False  # A person gave the values, which overrules the label check.


@dataclass(frozen=True, slots=True)
class Task:
    schema: Schema  # The fields to extract: `full_schema` or a subset.
    mentions: EntityIndex  # The document text with its dates and amounts.
    full_schema: Schema  # Described in the system prompt, so that all requests share a cached prefix.
    max_tokens: int  # Output token limit per request.
    instructions: str = ""  # `extraction.instructions`.
    examples: tuple[Case, ...] = ()  # Few-shot examples, most similar first.
    neighbors: tuple[Case, ...] = ()  # Similar labelled cases, used only for scoring.
    previous: Prediction | None = None  # In a repair request: the rejected prediction
    problems: tuple[Problem, ...] = ()  # and its validation errors.
    domain: Domain = GENERIC
    exhaustive: bool = False  # Report every problem, at any cost.
    context: Context = field(default_factory=dict)  # For the prompt and validators; never evidence.

    @property
    def errors(self) -> str:
        """`problems`, formatted for a repair prompt."""
        shown = self.problems[:_MAX_PROBLEMS_SHOWN]
        return "\n".join(f"- {one.path or 'reply'}: {one.message.partition(HINT_SEPARATOR)[0]}" for one in shown)
