"""Splits a document into lines, cells and typed tokens. A key describes a token without its variable part."""

import re
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import date
from decimal import Decimal
from functools import cached_property
from itertools import filterfalse

from msgspec import Struct

from strictstream.text.amounts import AmountMatch, scan_amounts
from strictstream.text.dates import DateMatch, scan_dates
from strictstream.text.markup import mask_deleted
from strictstream.text.normalization import find_line_span, fold_text

# The keys of tokens that are not words. Zero and negative numbers have their own, because they change a line's meaning.
NUMBER, ZERO, NEGATIVE, DATE, CODE = "1", "0", "-", "@", "9"
NUMBER_KEYS = frozenset((NUMBER, ZERO, NEGATIVE))
VARIABLE_KEYS = NUMBER_KEYS | {DATE, CODE}
BALANCE_KEYS = frozenset(("cr", "dr"))  # Credit and debit, after an amount.

_MIN_COLUMN_INDENT = 16  # A line that is indented this far has an empty first column.
_CELL = re.compile(r"[^\t ]+(?: [^\t ]+)*")
# Scripts without spaces have one token per character.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"([a-z]*[0-9][a-z0-9]*)|[^\W\d_{_UNSPACED}]+|[$%{_UNSPACED}]|([^\w\s\x00-\x7f\u2500-\u259f])")
_BORDER = re.compile(r"[|│┃║](?:(?<=^.)|(?<= .)|(?= ))", re.MULTILINE)  # Between the cells of a table drawn in text.
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_MARKED_NUMBER = re.compile(r"[0-9][.,'][0-9]")

Key = tuple[str, ...]


class Token(Struct, eq=False, gc=False):
    start: int
    end: int
    key: str
    text: str  # Its letters and digits.
    candidates: Mapping[str, Decimal] | Mapping[str, date] | None = None  # By decimal mark, or by date order.


class Cell(Struct, eq=False):
    line: int
    column: int
    start: int
    end: int
    tokens: list[Token]
    key: Key
    words: str  # Concatenated, because OCR drops spaces.


Position = tuple[Cell, int]  # A token, by its index in the cell.


class Fragment(Struct, frozen=True):
    """The tokens of `cell` from `first` up to `stop`."""

    cell: Cell
    first: int
    stop: int


def normalize_value(text: str) -> str:
    return _remove_punctuation(fold_text(text))


def _remove_punctuation(text: str) -> str:
    text = text.replace(" ", "")
    return text if text.isalnum() else _NOT_ALPHANUMERIC.sub("", text)


def is_currency_symbol(key: str) -> bool:
    return len(key) == 1 and unicodedata.category(key) == "Sc"


class Page:
    """`lines` omits those without a token."""

    def __init__(self, content: str) -> None:
        self.content = content
        self.folded = _BORDER.sub("\t", fold_text(mask_deleted(content)))
        self.lines: list[list[Cell]] = []
        self.line_starts: list[int] = []
        self._split_lines(_scan_tokens(self.folded))

    def get_cell(self, line: int, column: int) -> Cell | None:
        if 0 <= line < len(self.lines):
            for cell in self.lines[line]:
                if cell.column == column:
                    return cell
        return None

    def get_cell_below(self, cell: Cell) -> Cell | None:
        """Skip up to two lines on which only a neighbouring column has text."""
        for line in range(cell.line + 1, cell.line + 4):
            if below := self.get_cell(line, cell.column):
                return below
        return None

    def get_line_key(self, line: int) -> Key:
        return tuple([key for cell in self.lines[line] for key in (*cell.key, "\t")])

    def has_amount(self, cell: Cell) -> bool:
        """Whether `cell` has a number with a decimal mark, a group separator or a currency symbol."""
        return not NUMBER_KEYS.isdisjoint(cell.key) and bool(
            _MARKED_NUMBER.search(self.folded, cell.start, cell.end) or any(map(is_currency_symbol, cell.key))
        )

    def find_text(self, value: str, *, in_column: bool = True) -> Iterator[list[Fragment]]:
        """Yield the occurrences of a normalized `value`. It may wrap: within its column, or to any cell."""
        for cell, index in self._positions.get(value[:1], ()):
            if value.startswith(cell.tokens[index].text) and (
                fragments := self._match_text(value, cell, index, in_column)
            ):
                yield fragments

    def _match_text(self, value: str, cell: Cell, first: int, in_column: bool) -> list[Fragment] | None:
        remaining, stop = value, first
        for token in cell.tokens[first:]:
            if not remaining or not remaining.startswith(part := token.text):
                break
            remaining, stop = remaining[len(part) :], stop + 1
        if remaining == value:
            return None
        if not remaining:
            return [Fragment(cell, first, stop)]
        if in_column:
            following = [below] if stop == len(cell.tokens) and (below := self.get_cell_below(cell)) else []
        else:
            following = [other for line in self.lines[cell.line + 1 : cell.line + 3] for other in line]
        for other in following:
            if rest := self._match_text(remaining, other, 0, in_column):
                return [Fragment(cell, first, stop), *rest]
        return None

    @cached_property
    def _positions(self) -> dict[str, list[Position]]:
        """The tokens, by their first letter or digit."""
        positions: defaultdict[str, list[Position]] = defaultdict(list)
        for line in self.lines:
            for cell in line:
                for index, token in enumerate(cell.tokens):
                    if token.text:
                        positions[token.text[0]].append((cell, index))
        return positions

    def _split_lines(self, tokens: list[Token]) -> None:
        starts, keys = [token.start for token in tokens], tuple([token.key for token in tokens])
        index = offset = 0
        for line in self.folded.split("\n"):
            cells: list[Cell] = []
            column, has_tabs = (0 if line[:_MIN_COLUMN_INDENT].strip(" ") else 1), "\t" in line
            for match in _CELL.finditer(line):
                first, end = index, offset + match.end()
                index = bisect_left(starts, end, first)
                if has_tabs:
                    column = line.count("\t", 0, match.start())
                if own := tokens[first:index]:
                    key = keys[first:index]
                    words = "".join(filterfalse(VARIABLE_KEYS.__contains__, key))
                    cells.append(Cell(len(self.lines), column, offset + match.start(), end, own, key, words))
                column += 1
            if cells:
                self.lines.append(cells)
                self.line_starts.append(offset)
            offset += len(line) + 1


def _scan_tokens(folded: str) -> list[Token]:
    dates = scan_dates(folded, 0, len(folded))
    entities = [
        Token(match.start, match.end, DATE, _remove_punctuation(printed), match.candidates)
        for match in dates
        if "\t" not in (printed := folded[match.start : match.end]) and "\n" not in printed
    ]
    entities += [_build_number(folded, match) for match in _select_amounts(folded, dates)]
    entities.sort(key=lambda token: (token.start, token.key != DATE))
    tokens: list[Token] = []
    offset = 0
    for entity in [*entities, Token(len(folded), len(folded), "", "")]:
        if entity.start < offset:
            continue
        for match in _TOKEN.finditer(folded, offset, entity.start):
            (start, end), text, group = match.span(), match[0], match.lastindex
            if group is None or (group == 2 and unicodedata.category(text)[0] == "S"):
                tokens.append(Token(start, end, text, text if text.isalnum() else ""))
            elif group == 1:
                if tokens and tokens[-1].key == CODE and folded[tokens[-1].end : start] in ("-", "/", ":", ".", "_"):
                    tokens[-1].end = end
                    tokens[-1].text += text
                else:
                    tokens.append(Token(start, end, CODE, text))
        tokens.append(entity)
        offset = entity.end
    return tokens[:-1]


def _select_amounts(folded: str, dates: list[DateMatch]) -> Iterator[AmountMatch]:
    """`2 150.00` is two numbers if it has a decimal point and its line has no cells."""
    pending: AmountMatch | None = None
    uses_fragments = False
    date_offsets = {offset for match in dates for offset in range(match.start, match.end)}
    for match in scan_amounts(folded, lambda _, offset: offset in date_offsets):
        if not match.is_fragment:
            if pending:
                yield pending
            pending = match
            continue
        if pending:
            line = folded[slice(*find_line_span(folded, match.start))].strip()
            uses_fragments = "." in pending.candidates and "\t" not in line and "  " not in line
        if uses_fragments:
            pending = None
            yield match
    if pending:
        yield pending


def _build_number(folded: str, match: AmountMatch) -> Token:
    value = next(iter(match.candidates.values()))
    key = ZERO if not value else NEGATIVE if value < 0 or match.sign_ambiguous else NUMBER
    return Token(match.start, match.end, key, _remove_punctuation(folded[match.start : match.end]), match.candidates)
