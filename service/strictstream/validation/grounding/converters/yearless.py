"""Completes a day and month, such as "12 March", with the year that the full dates or `received_at` imply."""

import re
from collections.abc import Iterator
from datetime import date
from math import remainder

from strictstream.text.entities import EntityIndex
from strictstream.text.locales import load_locale_tables
from strictstream.text.normalization import fold_text
from strictstream.text.types import Span

_MAX_DISTANCE_DAYS = 120  # From every full date. Beyond it, the adjacent year is plausible too.
_DAYS_PER_YEAR = 365.2425
_DAY_FIRST = r"(?P<day>[0-3]?[0-9])(?:st|nd|rd|th|er|\.)? ?(?:of |de )?(?P<month>[^\W\d_]{3,})"
_MONTH_FIRST = r"(?P<month>[^\W\d_]{3,})\.? (?P<day>[0-3]?[0-9])(?:st|nd|rd|th)?"
_PATTERNS = [re.compile(rf"(?<![\w.,/-]){pattern}(?!\w|[.,:/-][0-9])") for pattern in (_DAY_FIRST, _MONTH_FIRST)]


def find_yearless_date(mentions: EntityIndex, value: date, low: int, high: int) -> Iterator[Span]:
    if not _is_year_implied(mentions, value):
        return
    for pattern in _PATTERNS:
        for match in pattern.finditer(mentions.folded, low, high):
            if _read_month_day(match) == (value.month, value.day) and not mentions.find_date_at(match.start("day")):
                yield match.span()
    numeric = rf"0?{value.day}([./])0?{value.month}|0?{value.month}(/)0?{value.day}"
    for match in re.compile(rf"(?<![\w.,/-])(?:{numeric})(?!\w|[.,:/-][0-9])").finditer(mentions.folded, low, high):
        is_date = mentions.folded.startswith(".", match.end()) if match[1] == "." else len(match[0]) >= len("4/03")
        if is_date and _list_readings(mentions, match[0], value) == [value]:
            yield match.span()


def _list_readings(mentions: EntityIndex, printed: str, value: date) -> list[date]:
    """Return the readings of `04/03` in the document's date order, or else those between its full dates."""
    readings = mentions.parse_date(f"{printed}{'.' if '.' in printed else '/'}{value.year}")
    days = [candidate for day in mentions.dates for candidate in day.candidates]
    return [day for day in readings if len(readings) == 1 or min(days) <= day <= max(days)]


def parse_yearless_date(mentions: EntityIndex, printed: str) -> date | None:
    matches = (pattern.fullmatch(fold_text(printed).strip(" .")) for pattern in _PATTERNS)
    month_day = next((_read_month_day(match) for match in matches if match), None)
    if not month_day:
        return None
    anchors = [*(day.candidates[0] for day in mentions.dates[:1]), *filter(None, [mentions.received_on])]
    for year in (anchor.year + shift for anchor in anchors for shift in (0, -1, 1)):
        try:
            candidate = date(year, *month_day)
        except ValueError:
            continue
        if _is_year_implied(mentions, candidate):
            return candidate
    return None


def _read_month_day(match: re.Match[str]) -> tuple[int, int] | None:
    tables = load_locale_tables()
    months = tables["english_months"].get(match["month"]) or tables["months"].get(match["month"], ())
    return (months[0], int(match["day"])) if len(months) == 1 else None


def _is_year_implied(mentions: EntityIndex, value: date) -> bool:
    """Whether `value` is near every full date, or near `received_on` while no full date implies another year."""
    distances = (abs((candidate - value).days) for day in mentions.dates for candidate in day.candidates)
    distant = [distance for distance in distances if distance > _MAX_DISTANCE_DAYS]
    if mentions.received_on and abs((mentions.received_on - value).days) <= _MAX_DISTANCE_DAYS:
        return all(abs(remainder(distance, _DAYS_PER_YEAR)) > _MAX_DISTANCE_DAYS for distance in distant)
    return bool(mentions.dates) and not distant
