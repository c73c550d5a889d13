"""Runs schema validation and then the registered checks on a model's prediction or a reviewer's correction."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from strictstream.core.batching import yield_to_batch
from strictstream.core.outcome import Evidence, Problem, Reason
from strictstream.task.types import Prediction, Task
from strictstream.text.types import Span
from strictstream.validation.grounding.alignment import Alignment
from strictstream.validation.grounding.support.claims import Claim
from strictstream.validation.labels.verdicts import DisputableProblem, Verdict

_MAX_INLINE_CHARACTERS = 8000
# A type error explains a missing value, and an invented value explains a failed rule.
_REASON_ORDER = {Reason.SCHEMA_MISMATCH: 1, Reason.UNGROUNDED: 2, Reason.VALIDATION: 3}


@dataclass(frozen=True, slots=True)
class CheckContext:
    task: Task
    alignment: Alignment
    grounding: bool  # False if `extraction.ground` is off or a reviewer waived grounding.
    problems: Sequence[Problem]  # From schema validation and earlier checks.
    verdicts: dict[str, Verdict] = field(default_factory=dict)  # By JSON Pointer; the label check fills it.


class PredictionCheck(Protocol):
    """A validation step. Register it in `bootstrap.build_stages`."""

    async def find_problems(self, prediction: Prediction, context: CheckContext) -> Sequence[Problem]:
        """Return the problems that block publishing. `prediction.data` is in event form if its types are valid."""


class GroundingCheck:
    """Reports values that the document does not contain."""

    async def find_problems(self, prediction: Prediction, context: CheckContext) -> Sequence[Problem]:
        return context.alignment.problems if context.grounding else ()


@dataclass(frozen=True, slots=True)
class CheckResult:
    data: Any
    evidence: dict[str, Evidence]
    problems: list[Problem]  # Most likely root cause first.
    verdicts: dict[str, Verdict] = field(default_factory=dict)  # By JSON Pointer.
    unexplained: dict[str, Claim] = field(default_factory=dict)  # Ungrounded values that a quote could support.

    def is_verifiable(self, problem: Problem) -> bool:
        """Whether the verifier can resolve `problem`, because the rules cannot prove the value wrong."""
        is_unexplained = problem.reason is Reason.UNGROUNDED and problem.path in self.unexplained
        return is_unexplained or isinstance(problem, DisputableProblem)


async def run_checks(
    checks: Sequence[PredictionCheck],
    task: Task,
    prediction: Prediction,
    *,
    grounding: bool,
    quotes: Mapping[str, Span] | None = None,
    override_rules: bool = False,
) -> CheckResult:
    """`quotes` are the spans that the verifier found for unexplained values.

    `override_rules` skips overridable rules, and the plausibility problems that `checks` find; grounding still applies.
    """
    await yield_to_batch()
    printed = task.domain.read_printed_terms(task.mentions)
    validated = await task.schema.validate(
        prediction.data, printed, exhaustive=task.exhaustive, override_rules=override_rules, context=task.context
    )
    problems = [*validated.problems, *prediction.problems]
    mismatched = {problem.path for problem in problems if problem.reason is Reason.SCHEMA_MISMATCH}
    prediction = prediction if validated.data is None else replace(prediction, data=validated.data)
    alignment = await run_search(task, lambda: align_prediction(task, prediction))
    if quotes:
        alignment.problems = [problem for problem in alignment.problems if problem.path not in quotes]
    verdicts: dict[str, Verdict] = {}
    for check in checks:
        context = CheckContext(task, alignment, grounding, tuple(problems), verdicts)
        found = await check.find_problems(prediction, context)
        found = [problem for problem in found if not (override_rules and problem.reason is Reason.VALIDATION)]
        problems += [problem for problem in found if problem.path not in mismatched]
    await yield_to_batch()
    problems.sort(key=lambda problem: _REASON_ORDER.get(problem.reason, 0))
    alignment.spans |= quotes or {}
    unexplained = {at: claim for at, claim in alignment.unexplained.items() if grounding and at not in alignment.spans}
    return CheckResult(prediction.data, alignment.build_evidence(), problems, verdicts, unexplained)


def align_prediction(task: Task, prediction: Prediction) -> Alignment:
    return Alignment(
        task.schema.root, prediction.data, task.mentions, task.domain, prediction.spans, exhaustive=task.exhaustive
    )


async def run_search[T](task: Task, search: Callable[[], T]) -> T:
    """Call `search` as its own step, in a thread if the document is long enough to block the event loop."""
    if len(task.mentions.text.content) > _MAX_INLINE_CHARACTERS:
        return await asyncio.to_thread(search)
    await yield_to_batch()
    return search()
