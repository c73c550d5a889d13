"""Rules for dates, codes and check digits."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cache
from itertools import pairwise
from typing import Any

from strictstream.schema.model_view import unwrap_nullable
from strictstream.schema.nodes import Node
from strictstream.schema.rules.base import Invalid, Rule


def get_property(node: Node, name: str) -> Node:
    if name not in node.get("properties", {}):
        raise ValueError(f"the object has no field {name!r}; it has {', '.join(node.get('properties', {}))}")
    return unwrap_nullable(node["properties"][name])


def _require_date(node: Node, label: str) -> None:
    if node.get("format") not in ("date", "date-time"):
        raise ValueError(f"{label} is not a date")


@dataclass(frozen=True)
class DatesInOrder(Rule):
    """The dates in `fields` are in non-decreasing order. Null dates are skipped."""

    name = "dates_in_order"
    value_type = "object"
    fields: tuple[str, ...]

    def validate_options(self, node: Node) -> None:
        for name in self.fields:
            _require_date(get_property(node, name), name)

    def find_problems(self, value: Any) -> Iterator[Invalid]:
        for first, second in pairwise(name for name in self.fields if value.get(name)):
            if _is_before(value[second], value[first]):
                yield Invalid(f"{second} ({value[second]}) is before {first} ({value[first]})", second)


def _is_before(left: str, right: str) -> bool:
    if len(left) == 10 or len(right) == 10:
        return left[:10] < right[:10]
    first, second = (datetime.fromisoformat(timestamp.upper()) for timestamp in (left, right))
    return first.replace(tzinfo=first.tzinfo or UTC) < second.replace(tzinfo=second.tzinfo or UTC)


@dataclass(frozen=True)
class PlausibleDate(Rule):
    """The date is between `earliest` and `days_ahead` days from today."""

    name = "plausible_date"
    value_type = "string"
    earliest: date = date(1980, 1, 1)
    days_ahead: int = 366

    def validate_options(self, node: Node) -> None:
        _require_date(node, "it")

    def find_problems(self, value: Any) -> Iterator[Invalid]:
        day = date.fromisoformat(value[:10])
        if day < self.earliest:
            yield Invalid(f"{day} is implausible: it is before {self.earliest}")
        elif (day - date.today()).days > self.days_ahead:
            yield Invalid(f"{day} is implausible: it is more than {self.days_ahead} days from now")


@dataclass(frozen=True)
class ValidIban(Rule):
    """The IBAN has its country's length and format, and valid check digits."""

    name = "iban"
    value_type = "string"
    is_overridable = False

    def find_problems(self, value: Any) -> Iterator[Invalid]:
        from stdnum import iban

        # National bank lists become stale, and would reject new banks.
        if not iban.is_valid(value, check_country=False):
            yield Invalid(f"{value} is not a valid IBAN: a character is wrong or missing")


@dataclass(frozen=True)
class ValidVatNumber(Rule):
    """The number has its country's format and check digits. `country` is the default country prefix."""

    name = "vat_number"
    value_type = "string"
    country: str = ""

    def find_problems(self, value: Any) -> Iterator[Invalid]:
        from stdnum import vatin

        number = re.sub(r"\s", "", value)
        if not (vatin.is_valid(number) or (self.country and vatin.is_valid(self.country + number))):
            yield Invalid(f"{value} is not a valid VAT number with its country prefix")


@dataclass(frozen=True)
class KnownCurrency(Rule):
    """The value is a current or historical ISO 4217 code."""

    name = "currency"
    value_type = "string"
    is_overridable = False

    def find_problems(self, value: Any) -> Iterator[Invalid]:
        if value not in _load_currencies():
            yield Invalid(f"{value} is not an ISO 4217 currency code, such as EUR or USD")


@cache
def _load_currencies() -> frozenset[str]:
    from babel.numbers import list_currencies

    return frozenset(list_currencies() - {"XXX", "XTS"})  # "No currency" and "for testing".
