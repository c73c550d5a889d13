"""Converts a printed month or year to a date, and a reporting period to a label such as "FY2025 Q2"."""

import re
from calendar import monthrange
from collections.abc import Iterator
from datetime import date, datetime, time
from functools import cache

from strictstream.text.entities import EntityIndex
from strictstream.text.locales import load_locale_tables
from strictstream.text.types import Span, Text
from strictstream.validation.grounding.strings import find_occurrences

YEAR_MONTH = re.compile(r"(?P<year>[12][0-9]{3})-(?P<month>0[1-9]|1[0-2])")
_MONTH_BEFORE = re.compile(
    r"(?:(?P<name>[^\W\d_]{3,})\.?,?(?: de| of)?[ -]|(?<![0-9./-])(?P<number>[01]?[0-9])[/.-])\Z"
)
_MONTH_AFTER = re.compile(r"(?:[/.-]|年 ?)(?P<number>[01]?[0-9])(?![0-9])")
_RANGE_START = re.compile(r"(?P<name>[^\W\d_]{3,})\.? ?(?:-|to|bis|à) ?\Z")
_PERIOD = re.compile(r"(?:fy ?)?(?P<year>(?:19|20)[0-9]{2})|(?P<part>q[1-4]|h[12]|ytd)|[ -]")
_QUARTERS = ("first|1st", "second|2nd", "third|3rd", "fourth|4th")
# An interim report for the second or third quarter is recognized by its year-to-date period.
_CUMULATIVE_PERIODS = {"q2": "|six months", "q3": "|nine months", "h1": "|six months", "ytd": "|(?:six|nine) months"}


def find_month(mentions: EntityIndex, year: int, month: int, low: int, high: int) -> Iterator[Span]:
    """Find a month, with or without a day."""
    yield from (span for months, span in _scan_partial_dates(mentions, year, low, high) if month in months)
    for day in mentions.dates:
        if low <= day.start < high and all((one.year, one.month) == (year, month) for one in day.candidates):
            yield day.start, day.end


def find_year_of_month(mentions: EntityIndex, year: int, low: int, high: int) -> Iterator[Span]:
    """Find 2021 in "03/2021"."""
    return (span for months, span in _scan_partial_dates(mentions, year, low, high) if months)


def find_partial_date(mentions: EntityIndex, value: date, low: int, high: int) -> Iterator[Span]:
    """Find a month or year, printed without a day, whose first or last day is `value`."""
    if isinstance(value, datetime) and value.time() != time():
        return
    if value.day not in (1, monthrange(value.year, value.month)[1]):
        return
    is_year_bound = (value.month, value.day) in ((1, 1), (12, 31))
    for months, span in _scan_partial_dates(mentions, value.year, low, high):
        if value.month in months or (is_year_bound and not months):
            yield span


def parse_partial_date(printed: str) -> date | None:
    """Return the first day of `printed`, if all of it is one month or year."""
    mentions = EntityIndex(Text(printed.strip()))
    length = len(mentions.folded)
    for year in map(int, re.findall(r"[12][0-9]{3}", mentions.folded)):
        for months, span in _scan_partial_dates(mentions, year, 0, length):
            if span == (0, length) and months in ([], *([month] for month in range(1, 13))):
                return date(year, months[0] if months else 1, 1)
    return None


def _scan_partial_dates(mentions: EntityIndex, year: int, low: int, high: int) -> Iterator[tuple[list[int], Span]]:
    """Yield each occurrence of `year` outside a full date, with the possible numbers of its month."""
    text, names = mentions.folded, load_locale_tables()["months"]
    for start in find_occurrences(text, str(year), low, high):
        end = start + len(str(year))
        if text[start - 1 : start].isalnum() or text[end : end + 1].isdigit() or mentions.find_date_at(start):
            continue
        before, after = _MONTH_BEFORE.search(text, max(0, start - 20), start), _MONTH_AFTER.match(text, end)
        if before and (months := [int(before["number"])] if before["number"] else names.get(before["name"])):
            yield months, (before.start(), end)
            if first := _RANGE_START.search(text, max(0, before.start() - 20), before.start()):  # "Mar - Jun 2021".
                yield names.get(first["name"], [0]), (first.start(), end)
        elif after and 1 <= int(after["number"]) <= 12:
            yield [int(after["number"])], (start, after.end())
        else:
            yield [], (start, end)


def find_period(text: str, value: str, low: int, high: int) -> Iterator[Span]:
    """Find a label of a year and an optional quarter or half. The year may be printed elsewhere than the quarter."""
    value = value.lower()
    tokens = list(_PERIOD.finditer(value))
    years, parts = ([token[group] for token in tokens if token[group]] for group in ("year", "part"))
    if _PERIOD.sub("", value) or len(years) != 1 or len(parts) > 1:
        return
    year = re.compile(rf"(?<![0-9.,]){years[0]}(?![0-9])|\bfy ?'?{years[0][2:]}\b")
    for match in (_compile_part(parts[0]) if parts else year).finditer(text, low, high):
        if not year.search(text):
            return
        yield match.span()


@cache
def _compile_part(part: str) -> re.Pattern[str]:
    spelled = "year[ -]to[ -]date"
    if part != "ytd":
        noun = "quarter|quartal" if part[0] == "q" else "half|halbjahr"
        spelled = rf"{part[::-1]}|(?:{_QUARTERS[int(part[1]) - 1]}|{part[1]}\.)[ -](?:fiscal )?(?:{noun})"
    return re.compile(rf"\b(?:{part}|{spelled}{_CUMULATIVE_PERIODS.get(part, '')})(?![a-z])")
