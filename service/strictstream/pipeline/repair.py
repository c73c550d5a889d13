"""Retries a rejected prediction with its validation errors."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from strictstream.core.errors import DocumentError
from strictstream.core.json_pointer import iter_leaves, mask_indexes, split_pointer
from strictstream.core.outcome import Problem, Reason
from strictstream.extraction.budget import ModelSession
from strictstream.extraction.chunking.field_groups import merge_predictions
from strictstream.extraction.json_parser import InvalidReplyError
from strictstream.extraction.strategies import run_strategies
from strictstream.pipeline.assessment import Assessor
from strictstream.schema import Schema
from strictstream.schema.fields import Kind
from strictstream.scoring.scorer import Scores
from strictstream.task.types import Prediction, Task
from strictstream.validation.runner import CheckResult


class RepairResult(NamedTuple):
    checked: CheckResult
    scores: Scores | None  # None if `checked` has problems.
    repair_count: int


async def extract_with_repair(task: Task, session: ModelSession, assessor: Assessor, max_reasks: int) -> RepairResult:
    """Extract and validate, then retry with the validation errors up to `max_reasks` times."""
    prediction: Prediction | None = None
    first: CheckResult | None = None
    scores: Scores | None = None
    checked, request = CheckResult(None, {}, []), task
    for repair_count in range(max_reasks + 1):
        first_attempt = len(session.budget.attempts)
        try:
            latest = await run_strategies(assessor.stages.strategies, request, session)
            if prediction and request.schema is not task.schema:
                latest = merge_predictions([prediction, latest])
        except InvalidReplyError as error:
            # Keep an earlier prediction's problems, which are more useful to a reviewer.
            problems = [Problem(error.reason, error.message)]
            checked = checked if prediction else CheckResult(None, {}, problems)
            session.budget.record_problems(problems, first_attempt)
            request = replace(request, problems=tuple(checked.problems))
            continue
        except DocumentError as error:
            if not prediction or error.reason is Reason.REFUSAL:
                checked = replace(checked, problems=[Problem(error.reason, error.message), *checked.problems])
            break

        if not prediction and is_not_applicable(task.schema, latest.data):
            message = f"the model found no {task.schema.name.replace('_', ' ')} in the document"
            return RepairResult(CheckResult(None, {}, [Problem(Reason.NOT_APPLICABLE, message)]), None, repair_count)
        if prediction and (dropped := find_dropped_values(prediction.data, latest.data, checked.problems)):
            checked = replace(checked, problems=dropped)
        else:
            prediction, (checked, scores) = latest, await assessor.assess_prediction(task, latest, session, first)
            first = first or checked
        session.budget.record_problems(checked.problems, first_attempt)
        problems = assessor.select_repair_problems(checked)
        if not problems or not is_repairable(latest.data, problems):
            break
        schema = select_failing_fields(task.schema, problems)
        request = replace(task, schema=schema, previous=prediction, problems=tuple(problems))
    return RepairResult(checked, scores, repair_count)


def is_not_applicable(schema: Schema, data: Any) -> bool:
    """Whether all informative fields are null, which means that the document is of another type."""
    if not isinstance(data, dict) or not (data or schema.root.fields):
        return False
    informative = _list_informative_fields(schema)
    if not any(name in data for name in informative) and data:
        return False
    return all(value is None for name in informative for _, value in iter_leaves(data.get(name)))


@cache
def _list_informative_fields(schema: Schema) -> tuple[str, ...]:
    """Return the first group with a required field: copied fields, then with choices and booleans, then all.

    A model that declines the first group may still fill in the others, as with a summary of spam.
    """
    fields = [field for field in schema.root.fields if len(field.choices) != 1]  # A constant cannot be null.
    stated = [field for field in fields if not field.derived or field.kind in (Kind.CHOICE, Kind.BOOLEAN)]
    copied = [field for field in stated if field.kind not in (Kind.CHOICE, Kind.BOOLEAN)]
    for group in (copied, stated):
        if any(field.required and not field.nullable and not field.item for field in group):
            return tuple(field.name for field in group)
    return tuple(field.name for field in fields or schema.root.fields)


def is_repairable(data: Any, problems: Sequence[Problem]) -> bool:
    """False if a problem is final, or a required value is null: a retry would only invent one."""
    null_paths = {path for path, value in iter_leaves(data) if value is None}
    return not any(p.final or (p.reason is Reason.SCHEMA_MISMATCH and p.path in null_paths) for p in problems)


def select_failing_fields(schema: Schema, problems: Sequence[Problem]) -> Schema:
    """Return the subschema to request again. A failed rule can involve any field, so it selects all."""
    known = [field.name for field in schema.root.fields]
    failing = {split_pointer(p.path)[0] if p.path and p.reason is not Reason.VALIDATION else None for p in problems}
    if not failing < set(known):
        return schema
    return schema.select_fields(tuple(name for name in known if name in failing))


def find_dropped_values(before: Any, after: Any, problems: Sequence[Problem]) -> list[Problem]:
    """Return `problems` as final if `after` avoids them by dropping values of `before`."""
    (given, empty), (now_given, now_empty) = _count_values(before), _count_values(after)
    ungrounded = {mask_indexes(p.path) for p in problems if p.reason is Reason.UNGROUNDED}
    mismatched = [mask_indexes(p.path) for p in problems if p.reason is Reason.SCHEMA_MISMATCH]
    dropped = [
        field
        for field, count in given.items()
        if now_given[field] < count
        # Dropping a non-item row, such as a subtotal, or an unknown key is a valid correction.
        and (
            now_empty[field] > empty[field]
            or field in ungrounded
            or not (now_given[field] or any(f"{field}/".startswith(f"{path}/") for path in mismatched))
        )
    ]
    if not dropped:
        return []
    note = f"; asked again, the model left out {', '.join(dropped)}"
    return [Problem(p.reason, p.message + note, p.path, final=True) for p in problems]


def _count_values(data: Any) -> tuple[Counter[str], Counter[str]]:
    """Count the non-empty and the empty values of each field."""
    given: Counter[str] = Counter()
    empty: Counter[str] = Counter()
    for path, value in iter_leaves(data):
        (empty if value in (None, "") else given)[mask_indexes(path)] += 1
    return given, empty
