"""The `template` strategy: predicts before the model cascade, and learns from its outcome."""

from collections.abc import Sequence

import structlog

from strictstream.core.batching import yield_to_batch
from strictstream.core.outcome import Extracted, ExtractedBy, Outcome
from strictstream.extraction.budget import Budget
from strictstream.models.base import Model
from strictstream.pipeline.cascade import Cascade, build_outcome
from strictstream.task.types import Prediction, Task
from strictstream.templates.learner import Lookup, TemplateLearner
from strictstream.validation.runner import run_checks

log = structlog.get_logger()


async def extract_with_templates(
    learner: TemplateLearner, cascade: Cascade, task: Task, models: Sequence[Model], budget: Budget, source_hash: str
) -> Outcome:
    """An error in a template never fails a document: the model answers instead."""
    lookup = learner.start_lookup(task.schema.name, task.mentions.text.content, task.context)
    if lookup and (extracted := await _apply_template(learner, lookup, cascade, task, budget)):
        return extracted
    outcome = await cascade.run_models(task, models, budget)
    if lookup and isinstance(outcome, Extracted):
        await yield_to_batch()
        try:
            learner.learn_answer(lookup, outcome.data, source_hash)
        except Exception as error:
            log.error("template_error", error=type(error).__name__)
    return outcome


async def _apply_template(
    learner: TemplateLearner, lookup: Lookup, cascade: Cascade, task: Task, budget: Budget
) -> Outcome | None:
    try:
        data = learner.predict_data(lookup)
    except Exception as error:
        log.error("template_error", error=type(error).__name__)
        return None
    if data is None:
        return None
    checked = await run_checks(cascade.stages.checks, task, Prediction(data), grounding=cascade.settings.ground)
    learner.count_result(lookup, "failed_checks" if checked.problems else "answered")
    if checked.problems:
        return None
    return build_outcome(
        task.schema, checked, extracted_by=ExtractedBy.TEMPLATE, first_pass=True, attempts=budget.attempts
    )
