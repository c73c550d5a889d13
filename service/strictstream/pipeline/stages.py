"""The pluggable parts of the pipeline, which `bootstrap.build_stages` lists."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from strictstream.core.outcome import ExtractedBy
from strictstream.extraction.strategies import ExtractionStrategy
from strictstream.schema import Schema
from strictstream.task.domain import Domain
from strictstream.task.types import Task
from strictstream.text.types import Text
from strictstream.validation.runner import CheckResult, PredictionCheck


class DirectStrategy(Protocol):
    """Extracts and checks values with no model call. `extraction.strategies` selects it by `name`."""

    name: ExtractedBy

    def applies_to(self, schema: Schema, text: Text) -> bool:
        """A cheap test that runs on every document."""

    async def extract_values(self, task: Task) -> CheckResult | None:
        """Return None to pass the document to the next strategy. A result with problems goes to review."""


@dataclass(frozen=True, slots=True)
class PipelineStages:
    strategies: Sequence[ExtractionStrategy]  # The first to return a prediction wins.
    checks: Sequence[PredictionCheck]  # All run, in order.
    domains: Sequence[Domain]  # The first that matches a schema applies to it.
    direct_strategies: Sequence[DirectStrategy] = ()  # Tried in order, before any model.
