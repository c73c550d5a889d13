"""Derives a due date from payment terms such as "net 30"."""

import re
from calendar import monthrange
from collections.abc import Sequence
from datetime import date, timedelta
from functools import lru_cache

from strictstream.text.normalization import find_line_span
from strictstream.text.number_words import WORD_NUMBERS
from strictstream.text.types import Span

_TERMS = re.compile(
    r"\b(?:net(?:to)?[ :-]{0,2}|n/)(?P<net>[0-9]{1,3})(?![0-9]|[.,][0-9])|"
    r"(?<![\w.,])(?P<count>[0-9]{1,3}|[^\W\d]{3,9}(?:-[a-z]{3,5})?)\)?[ \u00a0-]?(?:calendar )?"
    r"(?:(?:days?|(?:kalender)?tage?n?|jours?|d[ií]as|giorni|gg|dagen|dagar|dage|dni)|(?P<weeks>weeks?|wochen?|semaines?))\b|"
    r"(?P<at_once>(?:up)?on receipt|immediately|sofort|[aà] réception|comptant|al contado)"
)
_PAYMENT = re.compile(r"\b(?:net|due|pay|terms|remit|pai|pag|règl|échéance|betal|venc|scad|credit)|zahl|fällig|netto")
_EARLY_PAYMENT = re.compile(r"skonto|escompte|discount|return|refund")
_MONTH_END = re.compile(r"end of (?:the )?month|\beom\b|fin de mois|monatsende|fine mese")
_CLAUSE_END = re.compile(r"[,;] |\. (?![0-9])| or | oder | ou ")


def find_payment_terms(text: str, due: date, base_dates: Sequence[date]) -> Span | None:
    """Return the span of the terms that lead from one of `base_dates` to `due`."""
    for start, end, period, clause in _parse_terms(text):
        dates = {base + period for base in base_dates}
        if _MONTH_END.search(clause):
            dates = {*map(_get_month_end, dates), *(_get_month_end(base) + period for base in base_dates)}
        if due in dates and _PAYMENT.search(text, max(0, start - 80), end + 40):
            return start, end
    return None


@lru_cache(maxsize=1)  # Each row of a list may have a due date.
def _parse_terms(text: str) -> list[tuple[int, int, timedelta, str]]:
    terms = []
    for match in _TERMS.finditer(text):
        count = match["net"] or match["count"] or "0"
        days = int(count) if count.isascii() and count.isdigit() else WORD_NUMBERS.get(count)
        low, high = find_line_span(text, match.start(), 80)
        clause = _CLAUSE_END.split(text[low : match.start()])[-1] + _CLAUSE_END.split(text[match.start() : high])[0]
        if days is not None and (match["net"] or not _EARLY_PAYMENT.search(clause.replace("ohne skonto", ""))):
            terms.append((*match.span(), timedelta(days * (7 if match["weeks"] else 1)), clause))
    return terms


def _get_month_end(day: date) -> date:
    return day.replace(day=monthrange(day.year, day.month)[1])
