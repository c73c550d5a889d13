"""Reproduces a date from a quote: a compact or partial date, or an offset from another date."""

import re
from calendar import monthrange
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from itertools import count, islice

from strictstream.text.locales import load_locale_tables
from strictstream.text.number_words import WORD_NUMBERS
from strictstream.validation.grounding.converters.intervals import INTERVAL_UNITS, add_periods
from strictstream.validation.grounding.converters.phrases import DAY_OFFSETS, NO_DATE_AFTER, WEEKDAYS
from strictstream.validation.grounding.support.claims import Claim, Quote
from strictstream.validation.grounding.times import TIME, matches_datetime

_TOKEN = re.compile(r"[0-9]+|[^\W\d_]+(?:-[^\W\d_]+)?")
_COMPACT_FORMATS = ("%y%m%d", "%Y%m%d", "%d%m%y", "%d%m%Y", "%m%d%y", "%m%d%Y")
_ORDINAL = re.compile(r"(?:first|second|third|fifth|eighth|ninth|twelfth|ieth|th)\Z")
_CARDINAL_ENDINGS = {
    "first": "one", "second": "two", "third": "three", "fifth": "five", "eighth": "eight", "ninth": "nine",
    "twelfth": "twelve", "ieth": "y", "th": "",
}  # fmt: skip
_MONTH_END = re.compile(r"\b(?:end|eom|fin|fine|final|fim|einde?)\b|ende\b|末")
_DAY = re.compile(r"(?<![0-9])[0-9]{1,2}(?:st|nd|rd|th|\.)? (?:of |de )?[^\W\d]|[^\W\d]\.? [0-9]{1,2}(?![0-9])")
_VAGUE_DAYS = (1, 15, 28, 29, 30, 31)
_WORKING_DAYS = re.compile(r"working|business|werk|arbeits|ouvr|hábil|úte|lavorativ")
_MAX_BASE_DATES = 12
_MAX_DATE_LENGTH = 20
_MAX_PERIOD_COUNT = 1000
_MAX_YEARLESS_DAYS = 183
_MAX_WEEKDAY_DAYS = 13  # "Next Friday" may be in the following week.
_MAX_WORD_DISTANCE = 5  # Between a day and its month, as in "del 1 al 31 de octubre".
_YEARS = range(1800, 2200)
_PRINTED_YEARS = range(1900, 2100)  # Another number of four digits is more often a time.


def supports_date(value: date, claim: Claim, quote: Quote) -> bool:
    if value.year not in _YEARS:
        return False
    if isinstance(value, datetime):
        day, content = value.date(), quote.text
        has_time = any(matches_datetime(day, match, value, content) for match in TIME.finditer(quote.folded))
        return has_time and (day in list_base_dates(claim, quote) or supports_date(day, claim, quote))
    tokens, bases = _TOKEN.findall(quote.folded), list_base_dates(claim, quote)
    return (
        _has_compact_date(value, tokens)
        or _has_range_start(value, quote)
        or _has_named_date(value, tokens, bases, quote, is_day_optional=claim.leaf.is_normalized)
        or any(_is_relative_date(value, base, quote) or value in _list_offset_dates(base, quote) for base in bases)
    )


def list_base_dates(claim: Claim, quote: Quote) -> list[date]:
    printed = (day.candidates[0] for day in quote.mentions.dates if len(day.candidates) == 1)
    bases = dict.fromkeys([*quote.dates, *claim.dates, *filter(None, [quote.mentions.received_on]), *printed])
    return [base for base in bases if base.year in _YEARS][:_MAX_BASE_DATES]


def _has_compact_date(value: date, tokens: list[str]) -> bool:
    """Find "261104". A time or a second date may follow without a separator."""
    spellings = [value.strftime(pattern) for pattern in _COMPACT_FORMATS]
    return any(token.startswith(one) and len(token) - len(one) in (0, 4, 6) for token in tokens for one in spellings)


def _has_range_start(value: date, quote: Quote) -> bool:
    """Find the start of "01.01.-31.12.2025" or "3-7/11/2026", which takes its missing parts from the end."""
    for end in quote.dates:
        month = rf"(?:[./]0?{value.month})" + "?" * (value.month == end.month)
        if 0 < (end - value).days < 366 and re.search(
            rf"(?<![0-9./])0?{value.day}{month}\.? ?(?:-|\w{{1,3}}) ?[0-9]{{1,2}}[./]", quote.folded
        ):
            return True
    return False


def _has_named_date(value: date, tokens: list[str], bases: list[date], quote: Quote, *, is_day_optional: bool) -> bool:
    """Find the day near the month's name, as in "12DEC" and "the third day of March"."""
    tables = load_locale_tables()
    for index, token in enumerate(tokens):
        if value.month not in (tables["english_months"].get(token) or tables["months"].get(token, ())):
            continue
        nearby = tokens[max(0, index - _MAX_WORD_DISTANCE) : index + _MAX_WORD_DISTANCE]
        days = {number for one in nearby if (number := _read_day(one))}
        years = {int(one) for one in nearby if len(one) == 4 and one.isdecimal() and int(one) in _PRINTED_YEARS}
        is_near = any(abs((value - base).days) <= _MAX_YEARLESS_DAYS for base in bases)
        has_year = value.year in years or (
            not years and (is_near if bases else str(value.year) in quote.mentions.folded)
        )
        has_year = has_year or f"{value.day}{token}{value:%y}" in quote.folded
        # "Mid January" has no day, unless the quote cuts a date short.
        is_vague = is_day_optional and value.day in _VAGUE_DAYS and not days and not _DAY.search(quote.surroundings)
        if has_year and (value.day in days or is_vague):
            return True
    return False


def _read_day(token: str) -> int | None:
    if token.isdecimal():
        return int(token) if len(token) <= 2 else None
    return WORD_NUMBERS.get(_ORDINAL.sub(lambda ending: _CARDINAL_ENDINGS[ending[0]], token))


def _is_relative_date(value: date, base: date, quote: Quote) -> bool:
    """Match "tomorrow", "next Friday", "the 14th" and "end of next month"."""
    offset = (value - base).days
    phrases = [DAY_OFFSETS[offset]] if offset in DAY_OFFSETS else []
    phrases += [f"(?:{WEEKDAYS[value.weekday()]}){NO_DATE_AFTER}"] if abs(offset) <= _MAX_WEEKDAY_DAYS else []
    pattern = re.compile(rf"\b(?:{'|'.join(phrases)})\b")
    found = (pattern.search(quote.mentions.folded, start, end + _MAX_DATE_LENGTH) for start, end in quote.spans)
    if phrases and any(match and quote.covers_offset(match.start()) for match in found):
        return True
    if abs(offset) < 31 and re.search(rf"\bthe {value.day}(?:st|nd|rd|th)\b(?! of (?!this|last|next))", quote.folded):
        return True
    is_month_end = value.day == monthrange(value.year, value.month)[1] and 0 <= offset < 62
    return is_month_end and bool(_MONTH_END.search(quote.folded))


def _list_offset_dates(base: date, quote: Quote) -> Iterator[date]:
    """Yield the dates that a duration in the quote leads to. A term may include its last day."""
    for measure in quote.measures:
        if measure.unit in INTERVAL_UNITS and 0 < measure.number <= _MAX_PERIOD_COUNT and not measure.number % 1:
            end, start = (add_periods(base, sign * int(measure.number), measure.unit) for sign in (1, -1))
            yield from (end, end - timedelta(1)) if end else ()
            yield from (start,) if start else ()
            if measure.unit == "day" and _WORKING_DAYS.search(
                quote.mentions.folded, measure.start, measure.end + _MAX_DATE_LENGTH
            ):
                days = (base + timedelta(offset) for offset in count(1))
                yield next(islice((day for day in days if day.weekday() < 5), int(measure.number) - 1, None))


def count_weekdays(start: date, end: date) -> int:
    """Count Mondays to Fridays, including `start` and `end`."""
    week_count, remainder = divmod((end - start).days + 1, 7)
    return 5 * week_count + sum((start.weekday() + offset) % 7 < 5 for offset in range(remainder))
