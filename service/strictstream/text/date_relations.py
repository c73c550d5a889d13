"""Finds the date order under which a text's ambiguous dates agree with its weekdays, named dates and terms."""

import re
from collections.abc import Iterator
from datetime import date

from strictstream.text.dates import DateMatch, scan_dates
from strictstream.text.normalization import find_line_span

_MAX_DATES = 100
_MAX_LENGTH = 60_000
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_WEEKDAY_BEFORE = re.compile(rf"\b({'|'.join(_WEEKDAYS)})(?:s|rs|(?:s|nes|rs|ur)?day)?[., ]{{1,3}}\Z")
_TERM_DAYS = re.compile(r"\bnet ?([0-9]{1,3})(?![0-9]|[.,][0-9])|\b([0-9]{1,3}) ?(?:days|tage|jours|d[ií]as)")
_DUE = re.compile(r"\b(?:due|pay(?:able)? by|échéance|vencimiento|vence)\b|fällig")


def find_confirmed_orders(text: str) -> set[str]:
    dates = scan_dates(text, 0, min(len(text), _MAX_LENGTH))[:_MAX_DATES]
    periods = {int(net or days) for net, days in _TERM_DAYS.findall(text, 0, _MAX_LENGTH)} - {0}
    return {order for order in ("dmy", "mdy") if any(_iter_confirmations(text, dates, periods, order))}


def _iter_confirmations(text: str, dates: list[DateMatch], periods: set[int], order: str) -> Iterator[bool]:
    parsed = [(match, day) for match in dates if (day := _select_date(match, order))]
    named = {day for match, day in parsed if not match.separator or set(match.candidates) == {"ymd"}}
    for match, day in parsed:
        if match.separator and len({match.candidates.get("dmy"), match.candidates.get("mdy")} - {None}) == 2:
            weekday = _WEEKDAY_BEFORE.search(text, max(0, match.start - 12), match.start)
            yield day in named or (weekday is not None and _WEEKDAYS.index(weekday[1]) == day.weekday())
        line_start = find_line_span(text, match.start)[0]
        # The label is to the left, or in a header above.
        if periods and _DUE.search(text, find_line_span(text, max(0, line_start - 1))[0], match.start):
            yield any((day - other).days in periods for _, other in parsed)


def _select_date(match: DateMatch, order: str) -> date | None:
    return next(iter(match.candidates.values())) if len(match.candidates) == 1 else match.candidates.get(order)
