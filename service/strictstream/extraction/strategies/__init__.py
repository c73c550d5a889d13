"""The strategy protocol. Register an implementation in `bootstrap.build_stages`."""

from collections.abc import Sequence
from typing import Protocol

from strictstream.core.errors import DocumentError
from strictstream.core.outcome import Reason
from strictstream.extraction.budget import ModelSession
from strictstream.task.types import Prediction, Task


class ExtractionStrategy(Protocol):
    async def extract_fields(self, task: Task, session: ModelSession) -> Prediction | None:
        """Predict the fields of `task.schema`. None falls through to the next strategy; DocumentError does not."""


async def run_strategies(strategies: Sequence[ExtractionStrategy], task: Task, session: ModelSession) -> Prediction:
    for strategy in strategies:
        if prediction := await strategy.extract_fields(task, session):
            return prediction
    raise DocumentError(Reason.REJECTED, f"no extraction strategy handles the schema {task.schema.name}")
