"""Aligns each predicted value to its best-matching span in the document."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from enum import IntEnum
from itertools import chain, combinations, islice
from operator import mul
from typing import Any

from strictstream.core.json_pointer import join_pointer
from strictstream.core.outcome import Evidence, Problem, Reason
from strictstream.schema.fields import CENTS, Field, Kind
from strictstream.task.domain import Domain
from strictstream.text.entities import EntityIndex
from strictstream.text.normalization import find_line_span
from strictstream.text.types import Span
from strictstream.validation.grounding.anchors import AnchorIndex
from strictstream.validation.grounding.leaves import UNTYPED, Leaf, build_leaf
from strictstream.validation.grounding.search import ValueFinder, build_missing_problem
from strictstream.validation.grounding.strings import find_occurrences
from strictstream.validation.grounding.support.arithmetic import is_money
from strictstream.validation.grounding.support.check import could_be_supported, is_strict
from strictstream.validation.grounding.support.claims import Claim, Quote

MAX_PROBLEMS = 50  # Stop here: each miss searches the whole document.
_ROW_WINDOW = 600  # Characters around a row's anchor that are searched first.
_LOOKAHEAD = 2000  # Characters after a row that are searched first for the next.
_MAX_CANDIDATES = 6
_MAX_OPERANDS = 20
# Many rows share such a value, or its span is elsewhere, so it cannot identify a row.
_SHARED_UNITS = {"scale", "unit", "currency", "period", "country", "language", "state"}
_MORE_WORDS = re.compile(r" [^\W\d]{3}")


class _AnchorMatch(IntEnum):
    """The quality of a candidate anchor for a row."""

    NONE = 0
    TEXT_ONLY = 1
    AMOUNT_NEAR = 2
    AMOUNT_IN_LINE = 3
    OWN_CELL = 4  # Also, the row's text is not a prefix of longer text.


@dataclass(slots=True)
class AlignedList:
    pointer: str
    name: str
    item: Field
    items: list[Any]
    rows: list[AlignedRow] = field(default_factory=list)


@dataclass(slots=True)
class AlignedRow:
    """The scalar values of one object, including those of nested objects."""

    domain: Domain
    leaves: list[Leaf] = field(default_factory=list)
    tables: list[AlignedList] = field(default_factory=list)
    anchor: Span | None = None
    line: Span = (0, 0)  # The anchor's line.
    title: Leaf | None = None  # The most distinctive text value.
    amount: Leaf | None = None  # The most distinctive number, preferably the line total.

    def collect_leaves(self, node: Field, name: str, value: Any, pointer: str, in_row: bool) -> AlignedRow:
        if node.derived:
            return self
        if isinstance(value, dict):
            named = {inner.name: inner for inner in node.fields}
            for key, inner in value.items():
                known = named.get(key, UNTYPED)
                if inner is not None or known.item:  # Treat a null list as empty.
                    self.collect_leaves(
                        known, str(key), [] if inner is None else inner, join_pointer(pointer, key), in_row
                    )
        elif isinstance(value, list):
            item = node.item or (node if node.kind is Kind.ANY else UNTYPED)
            self.tables.append(AlignedList(pointer, name, item, value))
        elif leaf := build_leaf(node, name, value, pointer, in_row, self.domain):
            self._add_leaf(leaf)
        return self

    def iter_leaves(self) -> Iterator[Leaf]:
        """Yield the values at any depth."""
        yield from self.leaves
        for table in self.tables:
            for row in table.rows:
                yield from row.iter_leaves()

    def _add_leaf(self, leaf: Leaf) -> None:
        self.leaves.append(leaf)
        if leaf.field.unit in _SHARED_UNITS:
            return
        title, amount, role = self.title, self.amount, leaf.role
        if isinstance(leaf.value, Decimal):
            if not amount or (role.line_total, role.money) >= (amount.role.line_total, amount.role.money):
                self.amount = leaf
        elif isinstance(leaf.value, str) and not leaf.currency:
            # A normalized value may not be printed at all.
            rank = not leaf.is_normalized, len(leaf.value)
            self.title = title if title and (not title.is_normalized, len(str(title.value))) >= rank else leaf


def _unify_titles(rows: list[AlignedRow]) -> None:
    """Anchor all rows by one field if its values are distinct, so that swapped values cannot move a row's anchor."""
    counts = Counter(row.title.field for row in rows if row.title)
    if len(counts) > 1 and (usual := counts.most_common(1)[0][0]) is not UNTYPED:
        titles = [next((leaf for leaf in row.leaves if leaf.field is usual), None) for row in rows]
        if len({leaf.value for leaf in titles if leaf}) == len(rows):
            for row, title in zip(rows, titles, strict=True):
                row.title = title


def _list_totals(table: AlignedList, leaf: Leaf, spans: dict[str, Span]) -> Iterator[Decimal]:
    """Yield what `leaf` may total: the row count, and the sum of each printed column or product of two."""
    if not isinstance(leaf.value, Decimal) or leaf.role.money:
        return
    if not is_money(leaf):
        yield Decimal(len(table.items))
    columns: dict[Field, list[Decimal]] = {}
    for cell in (cell for row in table.rows for cell in row.leaves if cell.pointer in spans):
        if isinstance(cell.value, Decimal) and cell.field.unit in (None, leaf.field.unit):
            columns.setdefault(cell.field, []).append(cell.value)
    yield from (sum(column, Decimal(0)) for column in columns.values() if len(column) > 1)
    full_columns = [column for column in columns.values() if len(column) == len(table.rows) > 1]
    yield from (sum(map(mul, *pair, strict=True), Decimal(0)) for pair in combinations(full_columns[:_MAX_OPERANDS], 2))


class Alignment:
    """The source span of each value in `data`. `hints` are the spans that the strategy reported."""

    def __init__(
        self,
        root: Field,
        data: Any,
        mentions: EntityIndex,
        domain: Domain,
        hints: dict[str, Span],
        *,
        exhaustive: bool = False,
    ) -> None:
        self._max_problems = math.inf if exhaustive else MAX_PROBLEMS
        self.search = ValueFinder(mentions)
        self.spans: dict[str, Span] = {}
        self.problems: list[Problem] = []
        # By JSON Pointer: values that are not printed, but that a quote could support. Each is also in `problems`.
        self.unexplained: dict[str, Claim] = {}
        self._unrefuted: list[tuple[Leaf, AlignedRow]] = []
        self.top = AlignedRow(domain).collect_leaves(root, root.name, data, "", in_row=False)
        self._text = mentions.folded
        self._hints = hints
        self._duplicates: list[Problem] = []
        self._anywhere: dict[tuple[Any, ...], list[Span]] = {}
        self._amount_spans: dict[tuple[Any, ...], list[Span]] = {}
        self._absent_amount_count = 0
        for leaf in self.top.leaves:
            self._align_leaf(leaf, self._find_label_lines(leaf, 0, len(self._text)), self.top, set())
        for table in self.top.tables:
            self._align_list(table, 0)
        self.problems += self._duplicates
        self._collect_claims()

    def build_evidence(self) -> dict[str, Evidence]:
        text = self.search.mentions.text
        return {pointer: text.get_evidence(*span) for pointer, span in self.spans.items()}

    def _find_label_lines(self, leaf: Leaf, low: int, high: int) -> Iterator[Span]:
        """Yield lines with the field's label, to tell a total from an equal item price."""
        if leaf.role.label and not isinstance(leaf.value, str):
            for position in islice(find_occurrences(self._text, leaf.role.label, low, high), _MAX_CANDIDATES):
                if not self._text[position - 1 : position].isalpha():
                    yield position, find_line_span(self._text, position, 120)[1]

    def _align_leaf(self, leaf: Leaf, nearby: Iterator[Span], row: AlignedRow, others: set[int]) -> None:
        """Looks where the model hint, then nearby, then anywhere but in the lines of `others`."""
        if len(self.problems) >= self._max_problems:
            return
        if hint := self._hints.get(leaf.pointer):
            nearby = chain([hint], nearby)
        for low, high in nearby:
            if span := next(self.search.find_spans(leaf, low, high), None):
                self.spans[leaf.pointer] = span
                return
        if leaf.in_row and self._is_implied(leaf, row):
            return
        if row.anchor and (span := next(self.search.find_indirect_spans(leaf, *row.line), None)):
            self.spans[leaf.pointer] = span
            return
        if span := self._find_anywhere(leaf, others) or self._find_derived_value(leaf, row):
            self.spans[leaf.pointer] = span
        elif others and self._find_anywhere(leaf, set()):
            message = f'"{leaf.predicted}" is in another row of the document, not in this one.'
            self.problems.append(Problem(Reason.UNGROUNDED, message, leaf.pointer))
        elif not self._is_implied(leaf, row):
            self._align_restated(leaf, row)

    def _align_restated(self, leaf: Leaf, row: AlignedRow) -> None:
        """Align a value that is not printed to a phrase that restates it, or else report it."""
        dates = [other.value for other in row.leaves if type(other.value) is date]
        bounds = row.line if row.anchor and isinstance(leaf.value, Decimal) else (0, len(self._text))
        if span := self.search.find_restated_span(leaf, dates, bounds):
            self.spans[leaf.pointer] = span
            return
        refutation = self.search.find_refutation(leaf)
        self.problems.append(refutation or self.search.find_misspelling(leaf) or build_missing_problem(leaf))
        if not refutation and not is_strict(leaf):
            self._unrefuted.append((leaf, row))

    def _collect_claims(self) -> None:
        """A claim may rest on printed values and on earlier claims, so that no two claims support each other."""
        if not self._unrefuted:
            return
        document = Quote(self.search.mentions, self.search.quantities, ((0, len(self._text)),))
        self._unrefuted.sort(key=lambda pair: (isinstance(pair[0].value, Decimal), is_money(pair[0])))
        for leaf, row in self._unrefuted:
            known = [one for one in row.leaves if one.pointer in self.spans or one.pointer in self.unexplained]
            known += [one for one in self.top.leaves if one.pointer in self.spans and row is not self.top]
            numbers = [one.value for one in known if isinstance(one.value, Decimal)]
            days = [one.value for one in known if type(one.value) is date]
            totals = [total for table in row.tables for total in _list_totals(table, leaf, self.spans)]
            claim = Claim(leaf, tuple(numbers[:_MAX_OPERANDS]), tuple(days[:_MAX_OPERANDS]), tuple(totals))
            if could_be_supported(claim, document):
                self.unexplained[leaf.pointer] = claim

    def _find_anywhere(self, leaf: Leaf, others: set[int]) -> Span | None:
        end, key = len(self._text), leaf.search_key
        found = chain(self.search.find_spans(leaf, 0, end), self.search.find_indirect_spans(leaf, 0, end))
        if not leaf.in_row:
            return next(found, None)
        if key not in self._anywhere:
            self._anywhere[key] = list(islice(found, 2 * _MAX_CANDIDATES if others else 1))
        return next((one for one in self._anywhere[key] if find_line_span(self._text, one[0])[0] not in others), None)

    def _find_derived_value(self, leaf: Leaf, row: AlignedRow) -> Span | None:
        if leaf.is_normalized:
            dates = [other.value for other in row.leaves if type(other.value) is date]
            if span := self.search.find_interval(leaf, dates):
                return span
        if isinstance(leaf.value, Decimal):
            row_line = row.line if leaf.in_row else None
            return leaf.domain.find_derived_amount(self.search.mentions, leaf.value, leaf.role, row_line)
        if not leaf.role.due or type(leaf.value) is not date:
            return None
        others = [other for other in (*row.leaves, *self.top.leaves) if not other.role.due]
        issued = [other.value for other in others if type(other.value) is date and 1800 < other.value.year < 2200]
        return leaf.domain.find_derived_date(self._text, leaf.value, issued)

    def _is_implied(self, leaf: Leaf, row: AlignedRow) -> bool:
        if leaf.field.unit == "scale" and leaf.value == 1:
            return True
        return leaf.domain.is_implied(self._text, leaf.value, leaf.role, row.line if leaf.in_row else None)

    def _align_list(self, table: AlignedList, cursor: int) -> None:
        for index, item in enumerate(table.items):
            row = AlignedRow(self.top.domain)
            table.rows.append(
                row.collect_leaves(table.item, table.name, item, join_pointer(table.pointer, index), True)
            )
        if len(self.problems) >= self._max_problems:
            return
        _unify_titles(table.rows)
        self._assign_anchors(table, cursor)
        lines = sorted({row.line for row in table.rows if row.anchor})
        order = {line: index for index, line in enumerate(lines)}
        taken = {start for start, _ in lines}
        for row in table.rows:
            nearby = []
            if row.anchor:
                start, end = row.line
                index = order[row.line]
                above = lines[index - 1][1] if index else 0
                below = lines[index + 1][0] if index + 1 < len(lines) else len(self._text)
                nearby = [
                    (row.anchor[1], end),
                    (start, end),
                    (end, min(below, end + _ROW_WINDOW)),
                    (max(above, find_line_span(self._text, max(0, start - 1))[0]), start),
                    (max(above, start - _ROW_WINDOW), start),
                ]
            self._align_row(row, nearby, taken)

    def _align_row(self, row: AlignedRow, nearby: list[Span], taken: set[int]) -> None:
        amount = row.amount
        around = nearby
        for leaf in sorted(row.leaves, key=lambda leaf: leaf is not amount):
            if leaf.pointer not in self.spans:
                # A rate, date or currency may be printed once for all rows; an amount or quantity may not.
                own = row.anchor and (leaf.role.money or leaf.role.quantity or leaf.field.unit == CENTS)
                labelled = self._find_label_lines(leaf, *nearby[2]) if nearby else ()
                self._align_leaf(leaf, chain(around[:2], labelled, around[2:]), row, taken if own else set())
            span = self.spans.get(leaf.pointer)
            if leaf is amount and nearby and span and not nearby[1][0] <= span[0] < nearby[1][1]:
                around = [find_line_span(self._text, span[0]), *nearby]  # The numbers are on a separate line.
        if amount and amount.role.line_total and amount.pointer not in self._hints:
            self._move_to_last_match(amount, row)
        for table in row.tables:
            self._align_list(table, nearby[1][0] if nearby else 0)

    def _move_to_last_match(self, amount: Leaf, row: AlignedRow) -> None:
        """If the unit price equals the line total, align the total to the later occurrence."""
        span = self.spans.get(amount.pointer)
        if span and any(leaf is not amount and self.spans.get(leaf.pointer) == span for leaf in row.leaves):
            self.spans[amount.pointer] = next(
                self.search.find_spans(amount, span[1], find_line_span(self._text, span[1])[1]), span
            )

    def _assign_anchors(self, table: AlignedList, cursor: int) -> None:
        """Assign each row a distinct anchor, so that duplicate rows need separate occurrences."""
        anchors = AnchorIndex(self.search)
        qualities: dict[tuple[Any, ...], int] = {}
        misses = 0
        for index, row in enumerate(table.rows):
            title, amount = row.title, row.amount
            lead = title or amount or next((leaf for leaf in row.leaves if leaf.field.unit not in _SHARED_UNITS), None)
            if lead is None or misses >= self._max_problems:
                continue
            quality, span = self._find_best_anchor(lead, amount if title else None, cursor, anchors)
            values = tuple(leaf.value for leaf in row.leaves)
            expected = min(qualities.setdefault(values, quality), _AnchorMatch.AMOUNT_IN_LINE)
            if quality < expected and len(values) > 1 and not row.tables:
                message = f"Row {index + 1} repeats an earlier row more often than the document does."
                self._duplicates.append(Problem(Reason.VALIDATION, message, table.pointer))
            if span is None:
                misses += 1
                continue
            row.anchor = self.spans[lead.pointer] = span
            row.line = find_line_span(self._text, span[0])
            anchors.claim_span(lead, span)
            cursor = span[1]

    def _find_best_anchor(
        self, lead: Leaf, amount: Leaf | None, cursor: int, anchors: AnchorIndex
    ) -> tuple[int, Span | None]:
        """Return the first best-matching unclaimed span of `lead`."""
        best: tuple[int, Span | None] = (_AnchorMatch.NONE, None)
        ranges = [(cursor, cursor + _LOOKAHEAD), (cursor, len(self._text)), (0, cursor)]
        if hint := self._hints.get(lead.pointer):
            ranges.insert(0, hint)
        for low, high in ranges:
            for span in islice(anchors.find_unclaimed(lead, low, high), _MAX_CANDIDATES):
                quality = self._score_anchor(span, amount)
                if quality == _AnchorMatch.OWN_CELL:
                    return quality, span
                best = max(best, (quality, span), key=lambda each: each[0])
            if best[0] >= _AnchorMatch.AMOUNT_NEAR:
                return best
        if amount and best[1]:  # The text is common to many rows, so search by amount.
            for start, _ in self._find_amount(amount):
                if own := next(anchors.find_unclaimed(lead, *find_line_span(self._text, start)), None):
                    return self._score_anchor(own, amount), own
        return best

    def _find_amount(self, amount: Leaf) -> list[Span]:
        """Returns the first spans of `amount` in the document; none once MAX_PROBLEMS amounts were absent."""
        key = amount.search_key
        if key not in self._amount_spans and self._absent_amount_count < self._max_problems:
            self._amount_spans[key] = list(islice(self.search.find_spans(amount, 0, len(self._text)), _MAX_CANDIDATES))
            self._absent_amount_count += not self._amount_spans[key]
        return self._amount_spans.get(key, [])

    def _score_anchor(self, span: Span, amount: Leaf | None) -> _AnchorMatch:
        start, end = find_line_span(self._text, span[0])
        if amount is None or any(self.search.find_spans(amount, start, end)):
            return _AnchorMatch.AMOUNT_IN_LINE if _MORE_WORDS.match(self._text, span[1]) else _AnchorMatch.OWN_CELL
        for _ in range(2):
            end = find_line_span(self._text, max(end + 1, span[1]))[1]
        start = find_line_span(self._text, max(0, start - 1))[0]
        return _AnchorMatch.AMOUNT_NEAR if any(self.search.find_spans(amount, start, end)) else _AnchorMatch.TEXT_ONLY
