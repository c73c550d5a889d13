"""Reads the terms with which a document explains its arithmetic: rates, price bases, periods and withholding."""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from decimal import Decimal
from functools import cached_property
from itertools import chain, combinations, islice, pairwise

from strictstream.domains.commerce.arithmetic import is_priced_row
from strictstream.domains.commerce.summary_lines import (
    INCLUDED_TAX,
    LineKind,
    SummaryLine,
    list_amounts,
    parse_rates,
    read_summary_lines,
)
from strictstream.domains.commerce.titles import TitleKind, find_titles
from strictstream.domains.commerce.vocabulary import COLUMN_TITLE, TOTAL
from strictstream.schema.rules.printed import PrintedTerms, RowTerms
from strictstream.task.index import DECIMAL_AMOUNT
from strictstream.text.entities import EntityIndex
from strictstream.text.normalization import find_line_span
from strictstream.text.types import Span
from strictstream.validation.grounding.numbers import find_amounts

_MAX_TERMS = 6  # Of each kind, which bounds the combinations and the chance of a coincidence.
_MAX_ROW_SEARCHES = 2000  # Each searches the whole text.
_MAX_COMBINED_RATE = Decimal("0.3")
_MAX_CONTINUATION_LINES = 3
_COUNT = r"([1-9][0-9]{0,2}(?:[.,]?000)?)"
_NUMBER_START, _NUMBER_END = r"(?<![0-9.,/:-])", r"(?![0-9]|[.,/][0-9]| ?%)"
_BASE_LABEL = r"\b(?:per|pro|je|par|por|cada|ogni|pour|les|pe|preiseinheit|bas[ei]s?[ -]?(?:quantity|menge))\b"
_SLASH = r"(?:[^0-9]|[.,][0-9]{2})/ ?"
_PRICE_BASE = re.compile(rf"(?:{_BASE_LABEL}(?:: unitcode: \w+)?[ \t:]*|{_SLASH}){_COUNT}{_NUMBER_END}")
_BASE_COLUMN = re.compile(r"\t(?:pe|per|pro|je|preiseinheit|price unit|unit[ée] de prix|basis\w*|base)\.?\t")
_WHOLE_CELL = re.compile(r"(?<=\t)([1-9][0-9]{0,3})(?=\t)")
_SHARE = re.compile(
    rf"{_NUMBER_START}{_COUNT}(?: [^\W\d]+)?(?: ?/ ?| (?:of|out of|von|sur|de|su|di|van) )"
    rf"([1-9][0-9]{{0,2}}){_NUMBER_END}"
)
_DURATION = re.compile(
    rf"{_NUMBER_START}{_COUNT}[ \t]?(?:(?P<days>days?|tagen?|tage?|jours?|d[ií]as|giorni|gg|dagen)|"
    r"(?P<months>months?|mos?|monate?n?|mois|mes(?:es|i)|maanden)|"
    r"weeks?|wochen|semaines|semanas|settimane|weken|nights?|nächte|nuits|noches|notti|nachten|noites|years)\b"
)
_PERIOD_DAYS = (28, 29, 30, 31, 360, 365, 366)
_PRORATED = re.compile(
    r"\bpro[- ]?(?:rat|rrat)|anteilig|\b(?:unused|remaining) time\b|\bproporcional|naar rato|\brateo"
)
_RANGE_START = re.compile(
    r"([0-9]{1,2}[./][0-9]{1,2}|[0-9]{1,2}\.? [^\W\d]{3,10}|[^\W\d]{3,10}\.? [0-9]{1,2}|[0-9]{1,2})"
    r"\.? ?(?:-|to|bis|au|al?|t/m) ?\Z"
)


class DocumentTerms(PrintedTerms):
    def __init__(self, mentions: EntityIndex) -> None:
        self._mentions = mentions
        self._row_search_count = 0

    def find_row_terms(self, amount: Decimal) -> RowTerms:
        mentions, text = self._mentions, self._mentions.folded
        self._row_search_count += 1
        if self._row_search_count > _MAX_ROW_SEARCHES:
            return RowTerms()
        found = find_amounts(mentions, amount, 0, len(text))
        lines = (find_line_span(text, each.start) for each in found if amount in map(abs, each.candidates))
        lines = (line for line in lines if not TOTAL.regex.match(text, line[0]))
        rows = [extend_row(text, line) for line in dict.fromkeys(islice(lines, _MAX_TERMS))]
        return RowTerms(
            factors=[*self._header_factors, *(factor for row in rows for factor in self._iter_factors(*row))],
            rates=[rate for row in rows for rate in parse_rates(text, *row)][:_MAX_TERMS],
            amounts=[abs(each) for row in rows for each in list_amounts(mentions, *row) if each.as_tuple().exponent],
            is_prorated=any(_PRORATED.search(text, *row) for row in rows),
        )

    def list_tax_rates(self) -> Sequence[Decimal]:
        """Include sums of rates, because several taxes may apply to one base."""
        rates = [rate for line in self._select_lines(LineKind.TAX, LineKind.TOTAL) for rate in line.rates][:_MAX_TERMS]
        return list({*rates, *(rate for rate in _list_sums(rates) if rate <= _MAX_COMBINED_RATE)})

    def has_tax_amount(self) -> bool:
        return any(line.amount for line in self._select_lines(LineKind.TAX))

    def list_discount_rates(self) -> Sequence[Decimal]:
        lines = self._select_lines(LineKind.DISCOUNT)
        return [rate for line in lines if line.amount is None for rate in line.rates][:_MAX_TERMS]

    def list_prepayments(self) -> Sequence[Decimal]:
        last_tax = max((line.start for line in self._select_lines(LineKind.TAX) if line.amount), default=0)
        lines = self._select_lines(LineKind.PAYMENT)
        return _list_sums([abs(line.amount) for line in lines if line.amount and line.start < last_tax])

    def list_total_adjustments(self) -> Sequence[Decimal]:
        withheld = _list_sums([abs(line.amount) for line in self._select_lines(LineKind.WITHHOLDING) if line.amount])
        rounded = [line.amount for line in self._select_lines(LineKind.ROUNDING) if line.amount][-_MAX_TERMS:]
        # Rounding is often printed without its sign, and a credit note reverses the withholding.
        signs = (-1, 1) if withheld and self.is_credit_note() else (-1,)
        roundings = (Decimal(0), *rounded, *(-amount for amount in rounded))
        return [
            sign * amount + rounding for amount in (Decimal(0), *withheld) for sign in signs for rounding in roundings
        ]

    def is_tax_included(self) -> bool:
        return any(
            INCLUDED_TAX.search(self._mentions.folded, line.start, line.end)
            for line in self._select_lines(LineKind.TAX)
        )

    def includes_tax(self, tax: Decimal) -> bool:
        amounts = {abs(line.amount) for line in self._select_lines(LineKind.TAX) if line.amount}
        # The tax lines may be followed by their sum, or be equal halves.
        return self.is_tax_included() and (sum(amounts) in (abs(tax), 2 * abs(tax)) or 2 * sum(amounts) == abs(tax))

    def is_credit_note(self) -> bool:
        text = self._mentions.folded
        return any(title.kind is not TitleKind.INVOICE for title in find_titles(text, 0, len(text)))

    def _select_lines(self, *kinds: LineKind) -> list[SummaryLine]:
        return [line for line in read_summary_lines(self._mentions) if line.kind in kinds]

    @cached_property
    def _header_factors(self) -> list[Decimal]:
        """The price bases in column headers, such as "Price per 50"."""
        text = self._mentions.folded
        headers = {find_line_span(text, word.start()) for word in islice(COLUMN_TITLE.finditer(text), 100)}
        headers = {line for line in headers if not DECIMAL_AMOUNT.search(text, *line)}
        return [1 / _parse_count(base) for line in headers for base in _PRICE_BASE.findall(text, *line)][:_MAX_TERMS]

    @cached_property
    def _has_base_column(self) -> bool:
        return _BASE_COLUMN.search(self._mentions.folded) is not None

    def _iter_factors(self, start: int, end: int) -> Iterator[Decimal]:
        text = self._mentions.folded
        bases = _PRICE_BASE.findall(text, start, end)
        bases += _WHOLE_CELL.findall(text, start, end) if self._has_base_column else []
        yield from (1 / _parse_count(base) for base in bases[:_MAX_TERMS])
        for part, whole in _SHARE.findall(text, start, end)[:_MAX_TERMS]:
            yield from (_parse_count(part) / int(whole), 1 / Decimal(whole))
        for duration in islice(_DURATION.finditer(text, start, end), _MAX_TERMS):
            count = _parse_count(duration[1])
            periods = _PERIOD_DAYS if duration["days"] else (12,) if duration["months"] else ()
            # The count is either a further factor, or the quantity itself beside a price per period.
            yield from (each / period for period in (1, *periods) for each in (count, Decimal(1)))
        for first, last in islice(self._iter_date_ranges(start, end), _MAX_TERMS):
            days = (last - first).days
            months = round(days / 30.4)
            counts = [Decimal(days), Decimal(days + 1), Decimal(1)]
            yield from (count / period for count in counts for period in _PERIOD_DAYS)
            if months and abs(days - months * 30.4) < 3:
                yield from (Decimal(months), Decimal(months) / 12, Decimal(1) / 12)

    def _iter_date_ranges(self, start: int, end: int) -> Iterator[tuple[date, date]]:
        mentions = self._mentions
        dates = [each for each in mentions.dates if start <= each.start < end]
        ranges = [(first.candidates, last.candidates) for first, last in pairwise(dates)]
        for last in dates:  # The first date of a range may omit the year, or the month too.
            if partial := _RANGE_START.search(mentions.folded, max(start, last.start - 24), last.start):
                day, text = last.candidates[0], partial[1]
                separator = next((mark for mark in "./" if mark in text and " " not in text), " ")
                full = f"{day:%Y-%m}-{text}" if text.isdigit() else f"{text}{separator}{day.year}"
                ranges.append((mentions.parse_date(full), last.candidates))
        return ((first, last) for firsts, lasts in ranges for first in firsts for last in lasts if first < last)


def extend_row(text: str, line: Span) -> Span:
    """Return the span of the row at `line`, with the following lines that are not rows or totals themselves."""
    start, end = line
    is_outline = text.startswith("  ", start) and ": " in text[start:end]  # One value per line, as for XML.
    indent = len(text[start:end]) - len(text[start:end].lstrip(" "))
    for _ in range(40 if is_outline else _MAX_CONTINUATION_LINES):
        low, high = find_line_span(text, min(end + 1, len(text)))
        if low <= end or (is_outline and not text.startswith(" " * indent, low)):
            break
        is_row = is_priced_row(text, low, high) or len(DECIMAL_AMOUNT.findall(text, low, high)) > 1
        if not is_outline and (is_row or TOTAL.search(text, low, high) or text.count("\t", low, high) > 1):
            break
        end = high
    return start, end


def _parse_count(digits: str) -> Decimal:
    return Decimal(digits.replace(".", "").replace(",", ""))


def _list_sums(amounts: list[Decimal]) -> list[Decimal]:
    """Return the sum of each non-empty subset, because a summary may print both the parts and their sum."""
    amounts = amounts[-_MAX_TERMS:]
    subsets = chain.from_iterable(combinations(amounts, size) for size in range(1, len(amounts) + 1))
    return list({sum(subset, Decimal(0)) for subset in subsets})
