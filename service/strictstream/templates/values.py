"""Converts between an event's nested data, flat typed values, and the tokens that print them."""

from collections.abc import Iterator, Mapping
from datetime import date
from decimal import Decimal, InvalidOperation
from enum import Enum, auto
from functools import cache
from typing import Any, NamedTuple

from strictstream.schema.fields import Field, Kind, Provenance
from strictstream.templates.page import DATE, Token, normalize_value

Path = tuple[str, ...]
Values = dict[Path, Any]  # Without nulls and empty lists. The value of a list is a list of `Values`.


class Abstention(Exception):
    """The samples do not determine a value of this document."""


class Alternatives(frozenset[Any]):
    """The values of a field whose rules disagree, with text normalized. The model's answer will refute some."""


class Category(Enum):
    TEXT = auto()
    NUMBER = auto()
    DATE = auto()
    CHOICE = auto()  # An enum, a boolean or a currency, which the layout implies.
    LIST = auto()


class Conversion(NamedTuple):
    """How a token becomes a value."""

    convention: str  # A decimal mark or a date order; empty for a date with a month name.
    factor: Decimal = Decimal(1)


_CATEGORIES = {
    **dict.fromkeys((Kind.DECIMAL, Kind.NUMBER, Kind.INTEGER), Category.NUMBER),
    **dict.fromkeys((Kind.CHOICE, Kind.BOOLEAN), Category.CHOICE),
    Kind.DATE: Category.DATE,
    Kind.LIST: Category.LIST,
}
_DATE_ORDERS = ("dmy", "mdy", "ymd")
_DATE_CONVERSIONS = [Conversion(order) for order in ("", *_DATE_ORDERS)]
_NUMBER_CONVERSIONS = [Conversion(mark, Decimal(sign)) for mark in ".," for sign in (1, -1)]
_SCALED_CONVERSIONS = [
    Conversion(mark, sign * Decimal(scale)) for mark, sign in _NUMBER_CONVERSIONS for scale in ("1", "100", "0.01")
]


def get_category(field: Field) -> Category:
    return Category.CHOICE if field.currency else _CATEGORIES.get(field.kind, Category.TEXT)


@cache
def list_leaves(field: Field) -> dict[Path, Field]:
    """Return the scalars and lists in `field`, by path. A scalar is its own leaf, with an empty path."""
    if field.kind is not Kind.OBJECT or not field.fields:
        return {(): field}
    return {(inner.name, *path): leaf for inner in field.fields for path, leaf in list_leaves(inner).items()}


def supports_templates(root: Field) -> bool:
    """False if the model composes a value, or if the schema only classifies documents."""
    categories = set(map(get_category, list_leaves(root).values()))
    return root.kind is Kind.OBJECT and categories != {Category.CHOICE} and not _has_generated_field(root)


def _has_generated_field(field: Field) -> bool:
    return field.derived or any(map(_has_generated_field, (field.item,) if field.item else field.fields))


def flatten_data(root: Field, data: Any) -> Values:
    values: Values = {}
    for path, field in list_leaves(root).items():
        value = data
        for name in path:
            value = value.get(name) if isinstance(value, dict) else None
        if value is None or value in ([], ""):
            continue
        if field.item and isinstance(value, list):
            values[path] = [flatten_data(field.item, item) for item in value]
        else:
            values[path] = _parse_value(field, value)
    return values


def build_data(field: Field, values: Values, path: Path = ()) -> Any:
    """The inverse of `flatten_data`. A key without a value is null, or omitted if it cannot be null."""
    if field.kind is Kind.OBJECT and field.fields:
        if path and not any(known[: len(path)] == path for known in values) and (field.nullable or not field.required):
            return None
        built = ((inner, build_data(inner, values, (*path, inner.name))) for inner in field.fields)
        return {inner.name: value for inner, value in built if value is not None or inner.nullable or inner.required}
    value = values.get(path)
    if field.item:
        return [build_data(field.item, row) for row in value or ()] if value or not field.nullable else None
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal):
        if field.kind is Kind.DECIMAL:
            return format(value, "f")
        return int(value) if value == value.to_integral_value() else float(value)
    return value


def is_same_value(first: Any, second: Any) -> bool:
    """Compare flattened values. Text may differ in case, spacing and punctuation."""
    if isinstance(first, Alternatives):
        return (normalize_value(second) if isinstance(second, str) else second) in first
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(is_same_value(first[path], second[path]) for path in first)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(is_same_value, first, second, strict=True))
    if first != second and isinstance(first, str) and isinstance(second, str):
        return normalize_value(first) == normalize_value(second)
    return bool(first == second)


def has_alternatives(values: Values) -> bool:
    return any(
        any(map(has_alternatives, value)) if isinstance(value, list) else isinstance(value, Alternatives)
        for value in values.values()
    )


def convert_token(token: Token, conversion: Conversion) -> Decimal | date | None:
    candidates: Mapping[str, Any] = token.candidates or {}
    if token.key != DATE:
        number: Decimal | None = candidates.get(conversion.convention, candidates.get(""))
        return number * conversion.factor if number else number
    if conversion.convention:
        return candidates.get(conversion.convention)
    named = [value for month, value in candidates.items() if month not in _DATE_ORDERS]
    return named[0] if len(named) == 1 else None


def find_conversions(field: Field, token: Token, value: Any) -> Iterator[Conversion]:
    """Yield the conversions under which `token` is `value`."""
    if token.candidates is None or (token.key == DATE) != isinstance(value, date):
        return
    if token.key == DATE:
        conversions = _DATE_CONVERSIONS
    elif field.provenance is Provenance.NORMALIZED:
        conversions = _SCALED_CONVERSIONS
    elif isinstance(value, Decimal) and any(abs(one) == abs(value) for one in token.candidates.values()):  # type: ignore[arg-type]
        conversions = _NUMBER_CONVERSIONS
    else:
        return
    yield from (conversion for conversion in conversions if convert_token(token, conversion) == value)


def _parse_value(field: Field, value: Any) -> Any:
    """A value of an unexpected type is returned as it is, and matches no token."""
    try:
        match get_category(field):
            case Category.NUMBER:
                return Decimal(str(value))
            case Category.DATE:
                return date.fromisoformat(str(value))
    except InvalidOperation, ValueError:
        pass
    return value
