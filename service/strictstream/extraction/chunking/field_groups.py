"""Splits a large schema into field groups, and merges their predictions."""

from collections.abc import Iterable

from strictstream.core.errors import DocumentError
from strictstream.core.json_pointer import join_pointer, split_pointer
from strictstream.core.outcome import Reason
from strictstream.schema.fields import Field
from strictstream.task.types import Prediction

_MAX_FIELDS, _MAX_DEPTH = 20, 3
_FIELDS_PER_CALL = 10


def group_fields(root: Field) -> list[tuple[str, ...]]:
    """Return the top-level field names for each request, in schema order."""
    if _count_fields(root) <= _MAX_FIELDS and _measure_depth(root) <= _MAX_DEPTH:
        return [tuple(field.name for field in root.fields)]
    groups: list[list[Field]] = []
    for field in root.fields:
        if not groups or sum(map(_count_fields, [*groups[-1], field])) > _FIELDS_PER_CALL:
            groups.append([])
        groups[-1].append(field)
    return [tuple(field.name for field in group) for group in groups]


def _count_fields(field: Field) -> int:
    return _count_fields(field.item) if field.item else sum(map(_count_fields, field.fields)) or 1


def _measure_depth(field: Field) -> int:
    return (
        _measure_depth(field.item)
        if field.item
        else max((1 + _measure_depth(inner) for inner in field.fields), default=0)
    )


def list_pointers(field: Field, pointer: str = "") -> list[str]:
    """Return the pointers of the outermost lists."""
    if field.item:
        return [pointer] if pointer else []
    return [found for inner in field.fields for found in list_pointers(inner, join_pointer(pointer, inner.name))]


def merge_predictions(predictions: Iterable[Prediction]) -> Prediction:
    """A later prediction's top-level field replaces an earlier one's, including its spans, signals and problems."""
    merged = Prediction({})
    for prediction in predictions:
        if not isinstance(prediction.data, dict):
            raise DocumentError(Reason.SCHEMA_MISMATCH, "the answer is not a JSON object")
        merged = Prediction(
            merged.data | prediction.data,
            {path: span for path, span in merged.spans.items() if _is_kept(path, prediction)} | prediction.spans,
            {path: signals for path, signals in merged.signals.items() if _is_kept(path, prediction)}
            | prediction.signals,
            [problem for problem in merged.problems if _is_kept(problem.path, prediction)] + prediction.problems,
        )
    return merged


def _is_kept(path: str, later: Prediction) -> bool:
    return not path or split_pointer(path)[0] not in later.data
