"""The model cascade: each model in turn extracts, validates and scores, until one's result is final."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from strictstream.core.outcome import Extracted, Failed, Outcome, Reason
from strictstream.extraction.budget import Budget, ModelSession
from strictstream.extraction.settings import ExtractionSettings
from strictstream.models.base import Model
from strictstream.pipeline.assessment import Assessor
from strictstream.pipeline.confidence import ConfidenceGate
from strictstream.pipeline.repair import extract_with_repair
from strictstream.pipeline.stages import PipelineStages
from strictstream.schema import Schema
from strictstream.task.types import Task
from strictstream.validation.runner import CheckResult
from strictstream.verification.verifier import Verifier


@dataclass(frozen=True, slots=True)
class Cascade:
    settings: ExtractionSettings
    stages: PipelineStages
    gate: ConfidenceGate
    verifier: Verifier

    async def run_models(self, task: Task, models: Sequence[Model], budget: Budget) -> Outcome:
        outcome = await self._run_model(task, ModelSession(models[0], budget))
        for model in models[1:]:
            if isinstance(outcome, Extracted) or not should_escalate(outcome.reason) or budget.is_exhausted:
                break
            previous = outcome
            outcome = replace(await self._run_model(task, ModelSession(model, budget)), first_pass=False)
            if isinstance(outcome, Failed) and outcome.draft is None:
                outcome = replace(outcome, draft=previous.draft, evidence=previous.evidence, scores=previous.scores)
        return outcome

    async def _run_model(self, task: Task, session: ModelSession) -> Outcome:
        schema, model, budget = task.schema, session.model.name, session.budget
        first_attempt = len(budget.attempts)
        assessor = Assessor(self.stages, self.verifier, self.settings.ground)
        checked, scores, repair_count = await extract_with_repair(task, session, assessor, self.settings.max_reasks)
        fields: dict[str, Any] = {"model": model, "attempts": budget.attempts}
        if scores is None or checked.problems:
            return build_outcome(schema, checked, **fields)
        fields |= {"score": scores.overall, "scores": scores.fields}
        if problem := self.gate.check_threshold(schema.name, model, scores):
            budget.record_problems([problem], first_attempt)
            return build_outcome(schema, replace(checked, problems=[problem]), **fields)
        fields["confidence"] = self.gate.estimate_confidence(schema.name, model, scores.overall)
        fields["field_confidence"] = self.gate.estimate_field_confidence(schema.name, model, scores.fields)
        return build_outcome(schema, checked, first_pass=not repair_count, **fields)


def should_escalate(reason: Reason | None) -> bool:
    """Whether a document goes to the next model. `reason` is None if it was published."""
    return reason not in (None, Reason.REFUSAL)


def build_outcome(schema: Schema, checked: CheckResult, **fields: Any) -> Outcome:
    fields |= {"schema": schema.name, "evidence": checked.evidence}
    if checked.problems:
        return Failed(reason=checked.problems[0].reason, problems=checked.problems, draft=checked.data, **fields)
    business_key = schema.compute_business_key(checked.data)
    return Extracted(schema_version=schema.version, data=checked.data, business_key=business_key, **fields)
