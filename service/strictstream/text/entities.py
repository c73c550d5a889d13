"""An index of the dates and amounts in a text, disambiguated by its inferred locale."""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from strictstream.text.amounts import AmountMatch, find_cell_start, find_run_start, find_runs, parse_run, scan_amounts
from strictstream.text.dates import DateMatch, find_covering_date, scan_dates
from strictstream.text.locale_inference import InferredLocale
from strictstream.text.locales import load_locale_format
from strictstream.text.markup import mask_deleted
from strictstream.text.normalization import find_line_span, fold_text
from strictstream.text.types import Span, Text


class DateEntity(NamedTuple):
    start: int
    end: int
    candidates: tuple[date, ...]  # More than one if ambiguous.


class AmountEntity(NamedTuple):
    start: int
    end: int
    candidates: tuple[Decimal, ...]  # More than one if ambiguous.
    sign_ambiguous: bool = False  # An adjacent dash or parentheses may be punctuation or a negative sign.
    is_fragment: bool = False  # `2 150.00` yields 2150.00, and also the fragments 2 and 150.00.


class EntityIndex:
    """Scanning is lazy, and a lookup by position scans only the surrounding text where possible."""

    def __init__(self, text: Text, locale: str | None = None, received_on: date | None = None) -> None:
        self.text = text
        self.received_on = received_on  # From the record's context. It completes a date without a year.
        self.locale = locale
        self.locale_format = load_locale_format(locale) if locale else None
        self._locales: dict[int, InferredLocale] = {}
        self._amounts_at: dict[int, Sequence[AmountEntity]] = {}
        self._amounts_by_run: dict[Span, list[AmountEntity]] = {}
        self._parent: EntityIndex | None = None

    def index_excerpt(self, excerpt: Text) -> EntityIndex:
        """Index passages of this text, using the locale inferred from the full text."""
        index = EntityIndex(excerpt, self.locale, self.received_on)
        index._parent = self
        return index

    @cached_property
    def folded(self) -> str:
        return fold_text(mask_deleted(self.text.content))

    @cached_property
    def dates(self) -> Sequence[DateEntity]:
        return [self._resolve_date(match, match.start) for match in scan_dates(self.folded, 0, len(self.folded))]

    @cached_property
    def amounts(self) -> Sequence[AmountEntity]:
        return self.find_amounts_between(0, len(self.folded))

    def find_date_at(self, position: int) -> DateEntity | None:
        """Return the date that covers `position`."""
        match = find_covering_date(self.folded, position)
        return self._resolve_date(match, position) if match else None

    def find_dates_between(self, start: int, end: int) -> list[DateEntity]:
        return [self._resolve_date(match, match.start) for match in scan_dates(self.folded, start, end)]

    def find_amounts_between(self, start: int, end: int) -> list[AmountEntity]:
        """Return the amounts that overlap the range from `start` to `end`."""
        runs = find_runs(self.folded, find_run_start(self.folded, start), end)
        return [amount for run in runs for amount in self._read_run(run) if amount.end > start]

    def find_amounts_at(self, position: int) -> Sequence[AmountEntity]:
        """Return the amounts that cover `position`."""
        if (amounts := self._amounts_at.get(position)) is None:
            amounts = self._read_cell(position + 1) or self.find_amounts_between(position, position + 1)
            self._amounts_at[position] = amounts
        return amounts

    def parse_date(self, quoted: str) -> tuple[date, ...]:
        """Return the candidates for `quoted` in this text's locale, or none unless it has exactly one date."""
        folded = fold_text(quoted)
        matches = scan_dates(folded, 0, len(folded))
        return self._resolve_date(matches[0], self._find_position(folded)).candidates if len(matches) == 1 else ()

    def parse_amount(self, quoted: str) -> tuple[Decimal, ...]:
        """Return the candidates for `quoted` in this text's locale, or none unless it has exactly one amount."""
        folded = fold_text(quoted)
        matches = [match for match in scan_amounts(folded) if not match.is_fragment]
        return self._resolve_amount(matches[0], self._find_position(folded)).candidates if len(matches) == 1 else ()

    def infer_locale_at(self, position: int) -> InferredLocale:
        """Infer the locale per attachment, because an email and its attachments may have different authors."""
        if self._parent:
            return self._parent.infer_locale_at(
                self._parent._find_position(self.folded[slice(*find_line_span(self.folded, position))])
            )
        index = bisect_right(self.source_spans, position, key=lambda source: source[0]) - 1
        if index not in self._locales:
            start, end = self.source_spans[index]
            self._locales[index] = InferredLocale(
                self.folded[start:end], self.text.content[start:end], self.locale_format
            )
        return self._locales[index]

    @cached_property
    def source_spans(self) -> list[tuple[int, int]]:
        """The span of the body and of each attachment."""
        runs = groupby(self.text.parts, key=lambda part: part.attachment)
        starts = sorted({0, *(next(parts).start for _, parts in runs)})
        return list(zip(starts, [*starts[1:], len(self.folded)], strict=True))

    def _read_run(self, run: Span) -> list[AmountEntity]:
        """Several checks read the same lines, so each run is parsed once."""
        if (amounts := self._amounts_by_run.get(run)) is None:
            amounts = self._read_cell(run[1])
            if not amounts or amounts[0].start != run[0]:
                amounts = [self._resolve_amount(match, match.start) for match in parse_run(self.folded, *run)]
            self._amounts_by_run[run] = amounts
        return amounts

    def _read_cell(self, end: int) -> list[AmountEntity]:
        """Fast path for the most common form of an amount, which has one reading and no sign."""
        if (start := find_cell_start(self.folded, end)) is None:
            return []
        if (amounts := self._amounts_by_run.get((start, end))) is None:
            value = Decimal(self.folded[start:end].replace(",", ""))
            amounts = self._amounts_by_run[start, end] = [AmountEntity(start, end, (value,))]
        return amounts

    def _find_position(self, folded: str) -> int:
        return max(0, self.folded.find(folded.strip())) if len(self.source_spans) > 1 else 0

    def _resolve_date(self, match: DateMatch, position: int) -> DateEntity:
        candidates = match.candidates
        if len(set(candidates.values())) > 1:
            if match.separator:
                orders = self.infer_locale_at(position).select_date_orders(match.separator, set(candidates))
            else:
                local = self.locale_format.months.get(match.month_name, ()) if self.locale_format else ()
                orders = set(map(str, local)) & set(candidates) or set(candidates)
            candidates = {order: candidate for order, candidate in candidates.items() if order in orders}
        return DateEntity(match.start, match.end, tuple(dict.fromkeys(candidates.values())))

    def _resolve_amount(self, match: AmountMatch, position: int) -> AmountEntity:
        candidates = tuple(match.candidates.values())
        if len(candidates) > 1:
            inferred = self.infer_locale_at(position)
            if inferred.has_integer_amounts:
                candidates = (max(candidates, key=abs),)
            elif inferred.decimal_mark in match.candidates:
                candidates = (match.candidates[inferred.decimal_mark],)
        return AmountEntity(match.start, match.end, candidates, match.sign_ambiguous, match.is_fragment)
