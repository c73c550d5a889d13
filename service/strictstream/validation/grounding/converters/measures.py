"""Converts printed numbers to a field's unit: cents, scales, ratios, physical units and durations."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal
from functools import cached_property

from pydantic import TypeAdapter, ValidationError

from strictstream.text.entities import EntityIndex
from strictstream.text.quantities import CENT_POWER, SCALE_WORDS, Quantity, QuantityIndex, find_unit, has_currency
from strictstream.text.types import Span, select_spans
from strictstream.text.units import SECONDS, list_conversions
from strictstream.validation.grounding.leaves import Leaf
from strictstream.validation.grounding.numbers import find_number

_POWERS = {"thousands": 3, "millions": 6, "billions": 9}
_RATIO_POWERS = {"fraction": 0, "percent": -2, "bps": -4}
_MAX_ROUNDING_ERROR = 0.03  # Relative. A converted value may be rounded to its last digit, but no further than this.
_FLOAT_ERROR = 1e-12
_TWO_DECIMALS = re.compile(r"[0-9][.,][0-9]{2}(?![0-9.,/])")
# The printed figure is already in minor units: by its label or suffix, or in a currency that has none.
_MINOR_BEFORE = re.compile(r"(?:(?:cents?|pence|minor units?)[\s\"):=]*|[¥₩₫] ?|\b(?:jpy|krw|vnd|clp|isk) ?)\Z")
_MINOR_AFTER = re.compile(r" ?(?:[円원₫]|(?:ct|cents?|pence|centimes|centavos|yen|jpy|krw|vnd|clp|isk)\b)")
_SHORT_GAP = re.compile(r"[^\t\n:]{0,16}")
_DURATION = TypeAdapter(timedelta)


class MeasureConverter:
    def __init__(self, mentions: EntityIndex) -> None:
        self._mentions = mentions
        self._text = mentions.folded
        self.quantities = QuantityIndex(mentions)
        self._converted: dict[str | None, list[tuple[float, Span, bool]]] = {}
        self._matches: dict[tuple[Decimal, str | None], list[Span]] = {}

    def find_measure(self, value: Decimal, unit: str | None, low: int, high: int) -> Iterator[Span]:
        """Yield the spans that convert to `value` in `unit`. With no unit, yield only numbers that have a scale."""
        if unit is None and not self.quantities.has_scales:
            return iter(())
        if (value, unit) not in self._matches:
            self._matches[value, unit] = self._list_matches(value, unit)
        return select_spans(self._matches[value, unit], low, high)

    def _list_matches(self, value: Decimal, unit: str | None) -> list[Span]:
        if unit not in self._converted:
            is_physical = unit and unit not in _POWERS and unit not in _RATIO_POWERS
            quantities = self.quantities.measures if is_physical else self.quantities.numbers
            self._converted[unit] = sorted(
                (number, (quantity.start, quantity.end), may_round)
                for quantity in quantities
                for number, may_round in self._convert_quantity(quantity, unit)
            )
        entries, target = self._converted[unit], float(value)
        exact = abs(target) * _FLOAT_ERROR
        half_digit = 0.5 * 10.0 ** min(0, int(value.normalize().as_tuple().exponent))
        tolerance = exact + min(half_digit, abs(target) * _MAX_ROUNDING_ERROR or half_digit / 10)
        first = bisect_left(entries, target - tolerance, key=lambda entry: entry[0])
        last = bisect_right(entries, target + tolerance, key=lambda entry: entry[0])
        return sorted(
            span for number, span, may_round in entries[first:last] if may_round or abs(number - target) <= exact
        )

    def _convert_quantity(self, quantity: Quantity, unit: str | None) -> Iterator[tuple[float, bool]]:
        """Yield each value of `quantity` in `unit`, and whether the conversion justifies rounding."""
        number, power = quantity.number, quantity.power
        if unit is None or unit in _POWERS:
            power = power or self.quantities.get_declared_power(quantity.start)
            target_power = _POWERS.get(unit or "", 0)
            if quantity.unit:
                return
            if power or unit:
                yield float(number.scaleb(power - target_power)), power < target_power
            elif quantity.is_fraction:
                yield float(number), True
            # With no scale in the document, a short number is taken to be in the field's scale already.
            if unit and not power and number.adjusted() < target_power:
                yield float(number), False
        elif unit in _RATIO_POWERS:
            if quantity.unit:
                yield float(number.scaleb(_RATIO_POWERS[quantity.unit] - _RATIO_POWERS[unit])), False
            elif not power and not has_currency(self._text, quantity.start, quantity.end):
                yield float(number), False
                if unit == "fraction" and self._has_percent_header:
                    yield float(number.scaleb(-2)), False
        elif quantity.unit is None:
            if not has_currency(self._text, quantity.start, quantity.end) and not self._has_rival(quantity, unit):
                yield float(number.scaleb(power)), quantity.is_fraction
        elif quantity.unit not in _RATIO_POWERS:
            for factor, offset in list_conversions(quantity.unit, unit):
                yield float(number.scaleb(power)) * factor + offset, quantity.unit != unit or quantity.is_fraction

    def _has_rival(self, bare: Quantity, unit: str) -> bool:
        """Whether an adjacent quantity in the same cell converts to `unit`, as "23 kg" does in "2 x 23 kg"."""
        measures = self.quantities.measures
        index = bisect_left(measures, bare.start, key=lambda each: each.start)
        return any(
            other.unit
            and other.unit not in _RATIO_POWERS
            and _SHORT_GAP.fullmatch(self._text, min(bare.end, other.end), max(bare.start, other.start))
            and list_conversions(other.unit, unit)
            for other in measures[max(0, index - 1) : index + 2]
        )

    def find_cents(self, leaf: Leaf, value: Decimal, low: int, high: int) -> Iterator[Span]:
        """`value` is in major units."""
        text = self._text
        for start, end in find_number(self._mentions, value, leaf, low, high):
            # Among prices with decimals, an integer inside a line and without a currency is a quantity or an id.
            is_inner_integer = text[start:end].isdigit() and text[end : end + 1] not in ("", "\n")
            is_count = is_inner_integer and self._has_decimals and not has_currency(text, start, end)
            if not is_count and not self._is_minor(start, end):
                yield start, end
        for start, end in find_number(self._mentions, value.scaleb(-CENT_POWER), leaf, low, high):
            if self._is_minor(start, end):
                yield start, end
        yield from self.find_measure(value, None, low, high)

    def find_scale(self, value: Decimal, low: int, high: int) -> Iterator[Span]:
        """Find the word for a scale factor: "millions" for 1000000."""
        if value == 10 ** value.adjusted() and (words := SCALE_WORDS.get(value.adjusted())):
            pattern = re.compile(rf"(?<![a-z])(?:{words})(?![a-z])")
            yield from (match.span() for match in pattern.finditer(self._text, low, high))

    def find_duration(self, value: str, low: int, high: int) -> Iterator[Span]:
        """Find an ISO 8601 duration, or a count with a unit such as "24 months"."""
        count, _, name = value.lower().partition(" ")
        if count.isdecimal() and len(count) < 10 and (unit := find_unit(name)) in SECONDS:
            number = Decimal(count)
        else:
            try:
                number, unit = Decimal(str(_DURATION.validate_python(value).total_seconds())), "second"
            except ValidationError:
                return
        for start, end in self.find_measure(number, unit, low, high):
            if not self._text[end - 1].isdigit() or "h" in self._text[start:end]:  # A bare number has no unit.
                yield start, end

    def find_unit_name(self, value: str, low: int, high: int) -> Iterator[Span]:
        if unit := find_unit(value.lower()):
            measures = self.quantities.measures
            for index in range(bisect_left(measures, low, key=lambda each: each.start), len(measures)):
                if measures[index].start >= high:
                    return
                if measures[index].unit == unit:
                    yield measures[index].start, measures[index].end

    def _is_minor(self, start: int, end: int) -> bool:
        return bool(_MINOR_BEFORE.search(self._text, max(0, start - 20), start) or _MINOR_AFTER.match(self._text, end))

    @cached_property
    def _has_decimals(self) -> bool:
        return _TWO_DECIMALS.search(self._text) is not None

    @cached_property
    def _has_percent_header(self) -> bool:
        return re.search(r"(?<![0-9])(?<![0-9][ \u00a0])%", self._text) is not None
