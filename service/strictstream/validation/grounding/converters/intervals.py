"""Completes an interval of which a document prints two of the start, the end and the duration."""

from calendar import monthrange
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from decimal import Decimal
from itertools import permutations

from strictstream.text.quantities import Quantity
from strictstream.text.types import Span

_DAYS = {"day": 1, "week": 7}
_MONTHS = {"month": 1, "year": 12}
INTERVAL_UNITS = frozenset({*_DAYS, *_MONTHS})
_MAX_COUNT = 1000
_MAX_DATES = 8


def find_duration_to(end: date, starts: Sequence[date], measures: Sequence[Quantity]) -> Iterator[Span]:
    """Yield the printed durations that lead from one of `starts` to `end`."""
    for measure in measures:
        if any(_is_interval(start, end, measure.number, measure.unit or "") for start in starts[:_MAX_DATES]):
            yield measure.start, measure.end


def find_interval_end(count: Decimal, unit: str, dates: Sequence[date]) -> date | None:
    """Return the later of two `dates` that are `count` units apart."""
    pairs = permutations(dates[:_MAX_DATES], 2)
    return next((end for start, end in pairs if _is_interval(start, end, count, unit)), None)


def find_departure(night_count: Decimal, dates: Sequence[date]) -> date | None:
    """Return the later of two `dates` that are `night_count` nights apart."""
    pairs = permutations(dates[:_MAX_DATES], 2)
    return next((end for start, end in pairs if 0 < (end - start).days == night_count), None)


def _is_interval(start: date, end: date, count: Decimal, unit: str) -> bool:
    """The end may be inclusive or exclusive."""
    if unit not in INTERVAL_UNITS or not 0 < count <= _MAX_COUNT or count % 1 or start >= end:
        return False
    exclusive_end = add_periods(start, int(count), unit)
    return exclusive_end is not None and exclusive_end - end in (timedelta(0), timedelta(1))


def add_periods(start: date, count: int, unit: str) -> date | None:
    """Return None if the result is outside the range of `date`."""
    try:
        if unit in _DAYS:
            return start + timedelta(count * _DAYS[unit])
        year, month = divmod(start.year * 12 + start.month - 1 + count * _MONTHS[unit], 12)
        return date(year, month + 1, min(start.day, monthrange(year, month + 1)[1]))
    except OverflowError, ValueError:
        return None
