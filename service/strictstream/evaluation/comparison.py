"""Compare a prediction with its labels: one result per labelled value and per cell of an extra row."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from strictstream.core.json_pointer import iter_leaves, join_pointer
from strictstream.evaluation.labels import get_item, get_member, has_split_number, normalize_value, resolve_kind
from strictstream.evaluation.row_matching import Cells, match_rows
from strictstream.schema.fields import Field, Kind


@dataclass(slots=True)
class FieldComparison:
    field: str  # A JSON Pointer with `*` for a row's number.
    pointer: str | None  # Into the prediction; None if the row is missing.
    expected: Any
    actual: Any
    correct: bool
    note: str | None = None  # "missing row", "extra row", "no answer" or "judged".
    free_text: bool = False  # Generated rather than copied, so a paraphrase may be correct.


def compare_prediction(root: Field, labels: Any, data: Any) -> list[FieldComparison]:
    """`labels` come from a `LabelReader`. If `data` is None, every label is missed, even a null one."""
    if data is None:
        return [FieldComparison(name, None, label, None, False, "no answer") for name, label in _iter_cells(labels, "")]
    return list(_compare_value(root, labels, data, "", ""))


def _compare_value(field: Field, label: Any, actual: Any, name: str, pointer: str) -> Iterator[FieldComparison]:
    field, rows = resolve_kind(field, label), actual if isinstance(actual, list) else []
    if field.kind is Kind.OBJECT and label is not None:
        values = actual if isinstance(actual, dict) else {}
        for key, inner in label.items():
            member = _resolve_member(field, key)
            yield from _compare_value(
                member, inner, values.get(key), join_pointer(name, key), join_pointer(pointer, key)
            )
    elif field.kind is Kind.LIST and (label or rows):
        yield from _compare_rows(get_item(field), label or [], rows, f"{name}/*", pointer)
    elif label is None or field.kind is Kind.LIST:
        yield FieldComparison(name, pointer, label, actual, _is_absent(field, actual))
    else:
        free_text = field.kind is Kind.TEXT and field.derived
        yield FieldComparison(name, pointer, label, actual, _is_equal(field, label, actual), free_text=free_text)


def _compare_rows(
    item: Field, labels: list[Any], rows: list[Any], name: str, pointer: str
) -> Iterator[FieldComparison]:
    pairs = match_rows([_build_row_key(item, label) for label in labels], [_build_row_key(item, row) for row in rows])
    for index, label in enumerate(labels):
        if index in pairs:
            yield from _compare_value(item, label, rows[pairs[index]], name, join_pointer(pointer, pairs[index]))
        else:
            filled = [(cell, value) for cell, value in _iter_cells(label, name) if value is not None]
            for cell, value in filled or [(name, None)]:
                yield FieldComparison(cell, None, value, None, False, "missing row")
    if extra := sorted(set(range(len(rows))) - set(pairs.values())):
        columns = {cell for label in labels for cell, _ in _iter_cells(label, name)}
        for index in extra:
            at = join_pointer(pointer, index)
            cells = zip(_iter_cells(rows[index], name), _iter_cells(rows[index], at, numbered=True), strict=True)
            extras = [
                FieldComparison(cell, path, None, value, False, "extra row")
                for (cell, value), (path, _) in cells
                if value is not None and (cell in columns or not labels)
            ]
            yield from extras or [FieldComparison(name, at, None, rows[index], False, "extra row")]


def _iter_cells(value: Any, name: str, *, numbered: bool = False) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _iter_cells(inner, join_pointer(name, key), numbered=numbered)
    elif isinstance(value, list) and value:
        for index, inner in enumerate(value):
            yield from _iter_cells(inner, join_pointer(name, index if numbered else "*"), numbered=numbered)
    else:
        yield name, None if value == [] else value


def _build_row_key(field: Field, row: Any) -> Cells:
    counts = Counter(_iter_key_cells(field, row, ""))
    return frozenset((cell, repeat) for cell, count in counts.items() for repeat in range(count))


def _iter_key_cells(field: Field, value: Any, name: str) -> Iterator[tuple[str, Any]]:
    field = resolve_kind(field, value)
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _iter_key_cells(_resolve_member(field, key), inner, f"{name}/{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from _iter_key_cells(get_item(field), inner, name)
    else:
        yield name, _normalize_actual(field, value)


def _resolve_member(field: Field, key: str) -> Field:
    return get_member(field, key) or get_item(field)  # A prediction may have unknown keys, of any kind.


def _normalize_actual(field: Field, value: Any) -> Any:
    try:
        return normalize_value(field, value)
    except ValueError:
        return ("unreadable", repr(value))


def _is_equal(field: Field, label: Any, actual: Any) -> bool:
    if (expected := normalize_value(field, label)) is None:
        return _is_absent(field, actual)
    if expected != _normalize_actual(field, actual):
        return False
    return field.kind is not Kind.TEXT or label == actual or not has_split_number(str(label), str(actual))


def _is_absent(field: Field, actual: Any) -> bool:
    """The schema's default counts as absent, because it replaces an absent value in an event."""
    if isinstance(actual, dict):
        return all(_is_absent(_resolve_member(field, key), inner) for key, inner in actual.items())
    if all(value is None or (isinstance(value, str) and not value.strip()) for _, value in iter_leaves(actual)):
        return True
    return field.default is not None and _normalize_actual(field, actual) == _normalize_actual(field, field.default)
