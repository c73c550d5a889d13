"""Runs the checks, the verifier and the scorer on one prediction."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from strictstream.core.outcome import Problem
from strictstream.extraction.budget import ModelSession
from strictstream.pipeline.revisions import compare_revision
from strictstream.pipeline.stages import PipelineStages
from strictstream.scoring.scorer import Scores, list_decided_pointers, score_prediction
from strictstream.scoring.sender import score_by_sender
from strictstream.task.types import Prediction, Task
from strictstream.validation.labels.verdicts import DisputableProblem
from strictstream.validation.runner import CheckResult, run_checks
from strictstream.verification.verifier import Verifier


class Assessment(NamedTuple):
    checked: CheckResult
    scores: Scores | None = None  # None if `checked` has problems.


@dataclass(frozen=True, slots=True)
class Assessor:
    stages: PipelineStages
    verifier: Verifier
    grounding: bool

    def select_repair_problems(self, checked: CheckResult) -> list[Problem]:
        """Leave out what the verifier can resolve after the repair, so that the model does not drop a right value."""
        certain = [problem for problem in checked.problems if not checked.is_verifiable(problem)]
        return certain if certain and self.verifier.mode != "rules" else checked.problems

    async def assess_prediction(
        self, task: Task, prediction: Prediction, session: ModelSession, first: CheckResult | None = None
    ) -> Assessment:
        """For a repaired `prediction`, `first` is the result of the model's first one."""
        checked = await run_checks(self.stages.checks, task, prediction, grounding=self.grounding)
        if not all(map(checked.is_verifiable, checked.problems)):
            return Assessment(checked)
        contested: list[Problem] = []
        if first:
            checked, contested, regressions = compare_revision(first, checked)
            if regressions:
                return Assessment(replace(first, problems=regressions))
        by_sender = score_by_sender(task, replace(prediction, data=checked.data), checked.evidence)
        decided = list_decided_pointers(prediction, by_sender) - {problem.path for problem in contested}
        verification = await self.verifier.verify_values(task, checked, session, decided)
        if verification.quotes:  # Again, because some checks run only on grounded values.
            checked = await run_checks(
                self.stages.checks, task, prediction, grounding=self.grounding, quotes=verification.quotes
            )
        unresolved = [problem for problem in contested if problem.path not in verification.chosen]
        standing = [
            p for p in checked.problems if not (isinstance(p, DisputableProblem) and p.path in verification.chosen)
        ]
        if problems := [*standing, *unresolved, *verification.problems]:
            return Assessment(replace(checked, problems=problems))
        checked = replace(checked, problems=[])
        return Assessment(checked, score_prediction(task, prediction, checked, verification.chosen, by_sender))
