"""The scalar values of a prediction, typed for searching."""

from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal, InvalidOperation
from typing import Any

from strictstream.schema.fields import CENTS, Field, Kind, Provenance
from strictstream.task.domain import Domain, FieldRole
from strictstream.text.amounts import MAX_NUMBER_LENGTH

_NUMERIC = (Kind.DECIMAL, Kind.NUMBER, Kind.INTEGER)
UNTYPED = Field("", Kind.ANY)


@dataclass(slots=True)
class Leaf:
    pointer: str
    value: str | Decimal | date
    role: FieldRole
    domain: Domain
    currency: bool = False
    in_row: bool = False
    field: Field = UNTYPED
    predicted: Any = None  # As in the prediction. In a cents field, `value` is in major units, as printed.

    @property
    def search_key(self) -> tuple[Any, ...]:
        """Equal for the leaves of rows that match the same spans."""
        return self.value, self.role, self.currency, self.field.unit

    @property
    def is_normalized(self) -> bool:
        return self.field.provenance is Provenance.NORMALIZED


def build_leaf(field: Field, name: str, value: Any, pointer: str, in_row: bool, domain: Domain) -> Leaf | None:
    """Return None for a value that is exempt from grounding."""
    if value is None or isinstance(value, bool) or (field.kind is Kind.CHOICE and not field.currency):
        return None
    if isinstance(value, str) and not value.strip() and (field.nullable or not field.required):
        return None
    if field.is_sentinel(value):
        return None
    typed = coerce_value(field.kind, value)
    if field.default is not None and typed == coerce_value(field.kind, field.default):
        return None
    if field.unit == CENTS and isinstance(typed, Decimal):
        typed = typed.scaleb(-2)
    return Leaf(pointer, typed, domain.infer_role(name), domain, field.currency, in_row, field, value)


def coerce_value(kind: Kind, value: Any) -> str | Decimal | date:
    try:
        if kind in _NUMERIC or isinstance(value, (int, float, Decimal)):
            number = Decimal(str(value))
            return number if number.is_finite() and abs(number.adjusted()) <= MAX_NUMBER_LENGTH else str(value)
        if kind is Kind.DATE:
            return date.fromisoformat(value)
        if kind is Kind.DATETIME:
            return datetime.fromisoformat(value)
    except ValueError, InvalidOperation:
        pass  # Schema validation reports the type error; search for it as text.
    return str(value)
