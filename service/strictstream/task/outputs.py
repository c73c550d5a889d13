"""A schema as the form that a bound model fills in: one line for each value, and a row for each item of a list.

seller.name: Harbour...
seller.address: 12... Leeds...
line_items:
- Rope, 20 m|2|18.00
total: 36.00
"""

import re
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum, auto
from functools import cache
from typing import Any, NamedTuple

import orjson

from strictstream.pointers import child
from strictstream.schema.fields import Field, Kind

NULL = "null"
OTHER_DOCUMENT = "other_document"
ELLIPSIS = "..."
SEPARATOR = "|"
ROW_PREFIX = "- "
FREE_ROW_PREFIX = "~ "  # Begins a row whose text is quoted or null, and which therefore has no place in the document.

_NUMBERS = (Kind.DECIMAL, Kind.NUMBER, Kind.INTEGER)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f]")
_PLAIN_CHOICE = re.compile(r'[^\s"|\x00-\x1f\x7f-\x9f]+(?: [^\s"|\x00-\x1f\x7f-\x9f]+)*')


class Encoding(Enum):
    """How a value is written."""

    TEXT = auto()  # These three point into the document.
    DATE = auto()
    AMOUNT = auto()
    CHOICE = auto()
    CURRENCY = auto()
    NUMBER = auto()  # Worked out by the model.
    QUOTED = auto()  # Composed by the model.
    ROWS = auto()


@dataclass(frozen=True, slots=True, eq=False)
class OutputField:
    """A line of the form, or a column of a row."""

    path: tuple[str, ...]  # From the root or the row. Empty for the item of a list of plain values.
    key: str
    field: Field
    encoding: Encoding
    choices: dict[str, Any]  # By how each is written.
    columns: tuple[OutputField, ...] = ()  # Of ROWS: what a row holds. Copied text comes first, and anchors the row.
    sublists: tuple[OutputField, ...] = ()  # Of ROWS: the lists inside an item, written below its row.

    @property
    def anchored(self) -> bool:
        return bool(self.columns) and self.columns[0].encoding is Encoding.TEXT


@cache
def is_flattenable(root: Field) -> bool:
    return root.kind is Kind.OBJECT and _is_closed(root)


@cache
def list_outputs(root: Field) -> tuple[OutputField, ...]:
    return tuple(_build_outputs(root, ()))


def build_rejection(root: Field) -> str | None:
    """The reply for another kind of document. As a first word, weak models would fall into it by accident.

    So they do where the first value must be quoted, and there only nulls turn a document down.
    """
    first = list_outputs(root)[0]
    return None if first.encoding is Encoding.QUOTED else f"{first.key}: {OTHER_DOCUMENT}"


@cache
def list_encodings(root: Field) -> frozenset[Encoding]:
    return frozenset(output.encoding for output in flatten_outputs(list_outputs(root)))


@cache
def uses_line_pointers(root: Field) -> bool:
    """Whether any text is given by its first word. The text that anchors a row is copied in full."""
    outputs = flatten_outputs(list_outputs(root))
    return sum(output.encoding is Encoding.TEXT for output in outputs) > sum(output.anchored for output in outputs)


def flatten_outputs(outputs: tuple[OutputField, ...]) -> list[OutputField]:
    return [inner for output in outputs for inner in (output, *flatten_outputs(output.columns + output.sublists))]


def is_generated(field: Field) -> bool:
    """Such a text has many right wordings, so the probability of one says nothing."""
    return field.derived and field.kind in (Kind.TEXT, Kind.ANY) and not field.currency


def quote_value(value: Any) -> str:
    return orjson.dumps(_CONTROL.sub(" ", str(value))).decode()


def _is_closed(field: Field) -> bool:
    if field.kind is Kind.OBJECT:
        return bool(field.fields) and all(map(_is_closed, field.fields))
    if field.kind is Kind.LIST:
        return field.item is not None and _is_closed(field.item)
    if field.kind is Kind.CHOICE:
        return not any(isinstance(choice, dict | list) for choice in field.choices)
    return field.kind is not Kind.ANY


def _build_outputs(field: Field, path: tuple[str, ...]) -> list[OutputField]:
    if field.kind is Kind.OBJECT:
        return [output for inner in field.fields for output in _build_outputs(inner, (*path, inner.name))]
    key = re.sub(r"[^\w.-]+", "_", ".".join(path)) or "item"
    if field.item is None:
        return [OutputField(path, key, field, _select_encoding(field), _encode_choices(field))]
    inside = _build_outputs(field.item, ())
    columns = [output for output in inside if output.encoding is not Encoding.ROWS]
    anchor = next((output for output in columns if output.encoding is Encoding.TEXT), None)
    columns.sort(key=lambda output: output is not anchor)
    sublists = tuple(output for output in inside if output.encoding is Encoding.ROWS)
    return [OutputField(path, key, field, Encoding.ROWS, {}, tuple(columns), sublists)]


def _select_encoding(field: Field) -> Encoding:
    if field.kind in (Kind.CHOICE, Kind.BOOLEAN):
        return Encoding.CHOICE
    if field.currency:
        return Encoding.CURRENCY
    if field.kind in _NUMBERS:
        return Encoding.NUMBER if field.derived else Encoding.AMOUNT
    if field.derived or field.kind is Kind.DATETIME:
        return Encoding.QUOTED
    return Encoding.DATE if field.kind is Kind.DATE else Encoding.TEXT


def _encode_choices(field: Field) -> dict[str, Any]:
    choices = (True, False) if field.kind is Kind.BOOLEAN else [one for one in field.choices if one is not None]
    if all(isinstance(choice, str) and choice != NULL and _PLAIN_CHOICE.fullmatch(choice) for choice in choices):
        return {str(choice): choice for choice in choices}
    return {orjson.dumps(choice, default=str).decode(): choice for choice in choices}


class ValueOption(NamedTuple):
    """One thing that the model could write for a slot, and what it would stand for."""

    written: str
    value: Any
    span: tuple[int, int] | None = None


@dataclass(slots=True, eq=False)
class ParsedValue:
    """What the model wrote for one value."""

    pointer: str
    output: OutputField
    offset: int  # In the reply.
    option: ValueOption
    row: list[ParsedValue]  # Every entry of its row, itself included. Empty outside lists.


def build_pointer(parent: str, output: OutputField) -> str:
    for name in output.path:
        parent = child(parent, name)
    return parent


def convert_value(output: OutputField, reading: date | Decimal) -> Any:
    if isinstance(reading, date):
        return reading.isoformat()
    if output.field.kind is Kind.DECIMAL:
        return format(reading, "f")
    return int(reading) if reading == reading.to_integral_value() else reading
