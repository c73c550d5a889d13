"""Locators: the candidate rules that read one value outside the tables."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import date, timedelta
from decimal import Decimal
from functools import cached_property
from itertools import islice
from typing import Any

from msgspec import Struct

from strictstream.schema.fields import Field
from strictstream.templates.marks import Mark, list_text_marks, list_token_marks
from strictstream.templates.page import (
    DATE,
    NUMBER,
    VARIABLE_KEYS,
    Cell,
    Fragment,
    Key,
    Page,
    Token,
    normalize_value,
)
from strictstream.templates.spelling import Printed, read_fragments
from strictstream.templates.values import Conversion, convert_token, find_conversions

_MAX_OCCURRENCES = 4  # A label that occurs more often identifies no value.
_MAX_DAYS = 366
_SUM = None  # As an occurrence: the sum of all, as for tax at several rates.
_UNREADABLE = "unreadable"  # A locator's slot is present, but its conversion does not apply. Equals no value.

Slot = tuple[Any, ...]  # A token's label, key and ordinal.
Anchor = tuple[Any, ...]  # A cell's relation to a neighbour.


class Body:
    """The lines of a page that are not table rows, indexed by slot and by anchor. It caches what locators read."""

    def __init__(self, page: Page, row_lines: Collection[int]) -> None:
        self.page = page
        self.cells = [cell for index, line in enumerate(page.lines) if index not in row_lines for cell in line]
        self.row_lines = row_lines
        self._values: dict[Locator, Any] = {}
        self._marks: dict[Locator, set[Mark]] = {}

    def read_value(self, locator: Locator) -> Any:
        if locator not in self._values:
            self._values[locator] = locator.read_value(self)
        return self._values[locator]

    def list_marks(self, locator: Locator) -> set[Mark]:
        if locator not in self._marks:
            self._marks[locator] = locator.list_marks(self)
        return self._marks[locator]

    @cached_property
    def slots(self) -> dict[Slot, list[Token]]:
        slots: defaultdict[Slot, list[Token]] = defaultdict(list)
        for cell in self.cells:
            words, ordinal = "", 0
            for token in cell.tokens:
                if token.key not in VARIABLE_KEYS:
                    words, ordinal = words + token.key, 0
                elif token.candidates:
                    for label in self._iter_labels(cell, words):
                        slots[label, token.key, ordinal].append(token)
                    if token.key == DATE:
                        slots["", DATE, 0].append(token)
                    ordinal += token.key != DATE
        return {slot: tokens for slot, tokens in slots.items() if len(tokens) <= _MAX_OCCURRENCES}

    @cached_property
    def anchors(self) -> dict[Anchor, list[Cell]]:
        anchors: defaultdict[Anchor, list[Cell]] = defaultdict(list)
        for cell in self.cells:
            anchors["first_key", cell.key[0]].append(cell)
            for anchor in self.iter_anchors(cell):
                anchors[anchor].append(cell)
        return anchors

    def get_cell(self, line: int, column: int) -> Cell | None:
        return None if line in self.row_lines else self.page.get_cell(line, column)

    @cached_property
    def labels(self) -> set[str]:
        return {cell.words for cell in self.cells}

    def list_labels_near(self, token: Token) -> set[str]:
        """Return the words of the cells on the line of `token` and on the line above."""
        line = bisect_right(self.page.line_starts, token.start) - 1
        return {cell.words for cell in self.cells if line - 1 <= cell.line <= line}

    def iter_anchors(self, cell: Cell) -> Iterator[Anchor]:
        page, line = self.page, self.page.lines[cell.line]
        index = line.index(cell)
        if index and line[index - 1].words:
            yield "left", line[index - 1].words
        if index + 1 < len(line) and line[index + 1].words:
            yield "right", line[index + 1].words
        for step in (-1, -2, 1):
            if (other := self.get_cell(cell.line + step, cell.column)) and other.words:
                yield "column", step, other.words
        if (
            cell.line
            and cell.line - 1 not in self.row_lines
            and (previous := page.lines[cell.line - 1][-1]).words
            and previous.column != cell.column
        ):
            yield "after", previous.words, cell.column
        if cell.line < 8:
            yield "position", cell.line, cell.column

    def _iter_labels(self, cell: Cell, words: str) -> Iterator[Any]:
        """Yield the labels of a token that follows `words` in its cell."""
        line, label, offset = self.page.lines[cell.line], words, 0
        if len(words) > 3 or (words and line[0] is cell):
            yield words
            return
        for other in reversed(line[: line.index(cell)]):  # `words` may be a currency.
            if len(other.words) <= 3 and any(token.candidates for token in other.tokens) and "%" not in other.key:
                offset += 1
                continue
            label = other.words + label
            yield label, offset
            if len(other.words) > 3:
                break
        if (above := self.get_cell(cell.line - 1, cell.column)) and above.words:
            yield "above", above.words, words
        if cell.words and label == words:
            yield "own", cell.words, words


class TokenLocator(Struct, frozen=True, cache_hash=True):
    slot: Slot
    occurrence: int | None
    conversion: Conversion

    @property
    def is_weak(self) -> bool:
        label = self.slot[0]
        return not label or (label[0] == "own" and len(label[1]) <= 3)

    def find_source(self, body: Body) -> object:
        tokens, index = body.slots.get(self.slot, ()), self.occurrence or 0
        return tokens[index] if index < len(tokens) and tokens else None

    def read_value(self, body: Body) -> Any:
        if not (tokens := body.slots.get(self.slot)) or (self.occurrence or 0) >= len(tokens):
            return None
        if self.occurrence is not _SUM:
            value = convert_token(tokens[self.occurrence], self.conversion)
            return _UNREADABLE if value is None else value
        terms: list[Any] = [convert_token(token, self.conversion) for token in tokens]
        return _UNREADABLE if None in terms else sum(terms)

    def list_marks(self, body: Body) -> set[Mark]:
        tokens = body.slots[self.slot]
        return {
            mark
            for token in (tokens if self.occurrence is _SUM else [tokens[self.occurrence]])
            for cell in body.page.lines[bisect_right(body.page.line_starts, token.start) - 1]
            if token in cell.tokens
            for mark in list_token_marks(body.page, cell, cell.tokens.index(token))
        }


class DeadlineLocator(Struct, frozen=True, cache_hash=True):
    """A date that is printed as a number of days after another."""

    base: TokenLocator
    days: TokenLocator

    @property
    def is_weak(self) -> bool:
        return self.base.is_weak or self.days.is_weak

    def find_source(self, body: Body) -> object:
        return self.base.find_source(body), self.days.find_source(body)

    def read_value(self, body: Body) -> Any:
        base, days = self.base.read_value(body), self.days.read_value(body)
        if base is None or days is None:
            return None
        is_valid = isinstance(base, date) and isinstance(days, Decimal) and 0 < days <= _MAX_DAYS
        return base + timedelta(int(days)) if is_valid else _UNREADABLE

    def list_marks(self, body: Body) -> set[Mark]:
        return self.base.list_marks(body) | self.days.list_marks(body)


class TextLocator(Struct, frozen=True, cache_hash=True):
    anchor: Anchor
    occurrence: int
    prefix: Key  # The tokens of the cell before the value.
    extent: int | str  # A number of lines, or the words of the cell below the last.
    delimiter: str  # The text between the value and the next token. Empty if the value ends its cell.
    next_key: str  # If set, the key of that token.

    @property
    def is_weak(self) -> bool:
        return self.anchor[0] not in ("first_key", "left") and self.anchor[:2] != ("column", -1)

    def find_source(self, body: Body) -> Cell | None:
        length = len(self.prefix)
        cells = body.anchors.get(self.anchor, ())
        cells = [cell for cell in cells if cell.key[:length] == self.prefix and len(cell.key) > length]
        return cells[self.occurrence] if cells else None

    def read_value(self, body: Body) -> Any:
        return normalize_value("".join(printed)) or None if (printed := self.read_text(body)) else None

    def list_marks(self, body: Body) -> set[Mark]:
        return list_text_marks(self.read_text(body) or ())

    def read_text(self, body: Body) -> Printed | None:
        if (cell := self.find_source(body)) is None:
            return None
        first, fragments = len(self.prefix), list[Fragment]()
        while self.extent != len(fragments) + 1:
            below = body.page.get_cell_below(cell)
            if below is None or below.line in body.row_lines or len(fragments) > 8:
                return None
            if below.words == self.extent:
                break
            fragments.append(Fragment(cell, first, len(cell.tokens)))
            cell, first = below, 0
        if (stop := self._find_stop(body.page, cell, first)) is None:
            return None
        return read_fragments(body.page, [*fragments, Fragment(cell, first, stop)], self.delimiter)

    def _find_stop(self, page: Page, cell: Cell, first: int) -> int | None:
        if not (self.delimiter or self.next_key):
            return len(cell.tokens)
        for index in range(first + 1, len(cell.tokens)):
            previous, token = cell.tokens[index - 1 : index + 1]
            if page.content[previous.end : token.start].endswith(self.delimiter) and self.next_key in ("", token.key):
                return index
        return None


class LiteralLocator(Struct, frozen=True, cache_hash=True):
    """A value that is the same in every sample, such as the sender's name."""

    value: str
    is_weak = False

    def find_source(self, body: Body) -> object:
        return None

    def read_value(self, body: Body) -> Any:
        return self.value if self.read_text(body) else None

    def list_marks(self, body: Body) -> set[Mark]:
        return list_text_marks(self.read_text(body) or ())

    def read_text(self, body: Body) -> Printed | None:
        fragments = next(body.page.find_text(self.value), None)
        return read_fragments(body.page, fragments) if fragments else None


Locator = TokenLocator | DeadlineLocator | TextLocator | LiteralLocator


def propose_token_locators(body: Body, field: Field, value: Any) -> list[Locator]:
    """Return the locators that read the number or date `value` from `body`."""
    locators: list[Locator] = [*_iter_token_locators(body, field, value)]
    if locators or not isinstance(value, date):
        return locators
    for base in {one for token in body.slots.get(("", DATE, 0), ()) for one in (token.candidates or {}).values()}:
        if isinstance(base, date) and 0 < (days := (value - base).days) <= _MAX_DAYS:
            terms = [one for one in _iter_token_locators(body, field, Decimal(days)) if one.slot[1] == NUMBER]
            locators += (
                DeadlineLocator(one, term) for one in _iter_token_locators(body, field, base) for term in terms
            )
    return locators


def _iter_token_locators(body: Body, field: Field, value: Any) -> Iterator[TokenLocator]:
    for slot, tokens in body.slots.items():
        for index, token in enumerate(tokens):
            for conversion in find_conversions(field, token, value):
                yield TokenLocator(slot, index, conversion)
                if token is tokens[-1]:
                    yield TokenLocator(slot, -1, conversion)
                if len(tokens) == 1 and token.key != DATE:
                    yield TokenLocator(slot, _SUM, conversion)
        if len(tokens) > 1 and slot[1] != DATE:
            sums = (TokenLocator(slot, _SUM, Conversion(mark, Decimal(sign))) for mark in ".," for sign in (1, -1))
            yield from (locator for locator in sums if locator.read_value(body) == value)


def propose_text_locators(body: Body, value: str) -> list[Locator]:
    """Return the locators that read the normalized `value` from `body`."""
    locators: list[Locator] = []
    occurrences = (found for found in body.page.find_text(value) if found[0].cell.line not in body.row_lines)
    for fragments in islice(occurrences, _MAX_OCCURRENCES):
        cell, last = fragments[0].cell, fragments[-1]
        prefix = cell.key[: fragments[0].first]
        has_label = not VARIABLE_KEYS.issuperset(prefix)
        extents: list[int | str] = [len(fragments)]
        if len(fragments) > 1 and (below := body.page.get_cell_below(last.cell)) and below.words:
            extents.append(below.words)
        locators += (
            TextLocator(anchor, occurrence, prefix, extent, *stop)
            for anchor in ([("first_key", prefix[0])] if has_label else body.iter_anchors(cell))
            for occurrence in (0, -1)
            for extent in extents
            for stop in _iter_stops(body.page, last)
        )
    return [locator for locator in locators if body.read_value(locator) == value]


def _iter_stops(page: Page, last: Fragment) -> Iterator[tuple[str, str]]:
    tokens = last.cell.tokens
    if last.stop == len(tokens):
        yield "", ""
        return
    gap = page.content[tokens[last.stop - 1].end : tokens[last.stop].start]
    if delimiter := gap.lstrip(".)") or gap:
        yield delimiter, ""
    yield delimiter, tokens[last.stop].key
