"""Learns the row patterns of one list, and reads a new document's rows with them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from strictstream.schema.fields import Field
from strictstream.templates.marks import Mark, list_text_marks, list_token_marks
from strictstream.templates.page import (
    BALANCE_KEYS,
    NUMBER_KEYS,
    VARIABLE_KEYS,
    Cell,
    Fragment,
    Key,
    Page,
    is_currency_symbol,
)
from strictstream.templates.row_alignment import (
    ANY_TEXT,
    ANY_WORD,
    CELL_END,
    LINE_END,
    AlignedRow,
    Item,
    Pattern,
    is_implied,
    list_items,
)
from strictstream.templates.spelling import Spelling, read_fragments
from strictstream.templates.values import (
    Abstention,
    Alternatives,
    Category,
    Conversion,
    Path,
    Values,
    convert_token,
    get_category,
    list_leaves,
)

_WRAP_TOLERANCE = 0.8  # Proportional fonts fit a varying number of characters.
_MAX_PARSES = 4

_Spans = tuple[tuple[int, int], ...]  # For each element of a pattern, the range of items that it matches.


@dataclass(slots=True)
class _RowBinding:
    """The sources of each number and date that all rows of one pattern leave possible."""

    sources: dict[Path, set[tuple[int, Conversion]]]
    constants: dict[Path, Any]  # Null, or a value that is implied.
    extents: dict[int, tuple[int, int]] = field(default_factory=dict)  # The character columns of each number.


class _Row(NamedTuple):
    values: Values
    texts: dict[Path, list[Fragment]]
    end_line: int
    sources: set[tuple[Path, Item]]  # Of the numbers and dates.


class Table:
    """The rows that follow one header line."""

    def __init__(self, item: Field) -> None:
        self._leaves = list_leaves(item)
        self._bindings: dict[Pattern, _RowBinding] = {}
        self._spellings: defaultdict[Path, Spelling] = defaultdict(Spelling)
        self._continuations: defaultdict[int, set[Path]] = defaultdict(set)  # By column.
        self._marks: defaultdict[Path, set[Mark]] = defaultdict(set)
        self._details: Counter[Key] = Counter()  # The lines between rows that belong to no value.
        self._continuation_keys: set[Key] = set()
        self._words: set[str] = set()  # Of the rows' text.
        self._wrap_width = 10**6  # The shortest line that did not fit.
        self._text_width = 0  # The longest line that did.
        self._has_amount_in_text = False

    def add_rows(self, page: Page, rows: Sequence[AlignedRow]) -> None:
        for row, following in zip(rows, [*rows[1:], None], strict=True):
            self._add_row(page, row)
            if following and 0 < following.lines.start - row.end_line <= 2 and len(page.lines[row.end_line]) == 1:
                self._details[page.get_line_key(row.end_line)] += 1

    def read_row(self, page: Page, line: int, known_lines: Set[Key]) -> tuple[Values, int, bool] | None:
        """Return the row that starts at `line`, the line after it, and whether the samples have its marks."""
        if (row := self._match_row(page, line)) is None:
            return None
        values, texts, line, sources = row
        is_usual = all(
            list_token_marks(page, one.cell, one.index_in_cell) <= self._marks[path] for path, one in sources
        )
        while line < len(page.lines) and page.get_line_key(line) not in known_lines:
            if self._match_row(page, line) or not (continued := self._match_continuation(page, line, texts)):
                break
            for path, cell in continued.items():
                texts[path].append(Fragment(cell, 0, len(cell.tokens)))
            line += 1
        for path, fragments in texts.items():
            values[path] = self._spellings[path].render_text(printed := read_fragments(page, fragments))
            is_usual &= list_text_marks(printed) <= self._marks[path]
        return values, line, is_usual

    def _add_row(self, page: Page, row: AlignedRow) -> None:
        unbound = [path for path in self._leaves if path not in row.texts]
        constants = {path: value for path in unbound if is_implied(self._leaves[path], value := row.values.get(path))}
        sources = {path: row.sources.get(path, set()) for path in unbound}
        binding = self._bindings.setdefault(row.pattern, _RowBinding(sources, constants))
        binding.sources = {path: binding.sources[path] & sources[path] for path in unbound}
        binding.constants = {
            path: value for path, value in constants.items() if binding.constants.get(path, ...) == value
        }
        for index, item in row.items.items():
            start, end = _get_extent(page, item)
            low, high = binding.extents.get(index, (start, end))
            binding.extents[index] = min(low, start), max(high, end)
        for path, found in row.sources.items():
            for item in {row.items[index] for index, _ in found}:
                self._marks[path] |= list_token_marks(page, item.cell, item.index_in_cell)
        for path, fragments in row.texts.items():
            printed = read_fragments(page, fragments)
            self._marks[path] |= list_text_marks(printed)
            self._spellings[path].add_example(printed, row.values[path])
            self._text_width = max(self._text_width, *map(len, printed))
            self._words.update(key for one in fragments for key in one.cell.key[one.first : one.stop])
            self._has_amount_in_text |= any(_borders_on_amount(page, fragment) for fragment in fragments)
            for previous, part, fragment in zip(printed, printed[1:], fragments[1:], strict=False):
                self._wrap_width = min(self._wrap_width, _measure_unwrapped(previous, part))
                if fragment.cell.line >= row.lines.stop:
                    self._continuations[fragment.cell.column].add(path)
                    self._continuation_keys.add(fragment.cell.key)

    def _match_row(self, page: Page, line: int) -> _Row | None:
        rows: list[_Row] = []
        items_by_height: dict[int, list[Item]] = {}
        for pattern, binding in self._bindings.items():
            if line + (height := pattern.count(LINE_END)) > len(page.lines):
                continue
            if height not in items_by_height:
                items_by_height[height] = [one for at in range(line, line + height) for one in list_items(page, at)]
            items = items_by_height[height]
            for spans in _match_pattern(pattern, items, ()):
                if row := self._build_row(page, pattern, binding, items, spans):
                    rows.append(row)
                if len(rows) > _MAX_PARSES:
                    break
        if any(row[:-1] != rows[0][:-1] for row in rows):
            raise Abstention("ambiguous_row")
        return rows[0] if rows else None

    def _build_row(
        self, page: Page, pattern: Pattern, binding: _RowBinding, items: list[Item], spans: _Spans
    ) -> _Row | None:
        texts: defaultdict[Path, list[Fragment]] = defaultdict(list)
        for element, (start, stop) in zip(pattern, spans, strict=True):
            if isinstance(element, tuple):
                first = items[start].index_in_cell
                texts[element].append(fragment := Fragment(items[start].cell, first, first + stop - start))
                if not self._has_amount_in_text and _borders_on_amount(page, fragment):
                    return None  # The text would absorb a column that the pattern lacks.
        values: Values = {}
        source_items = set()
        for path, sources in binding.sources.items():
            candidates = {binding.constants[path]} if path in binding.constants else set()
            for index, conversion in sources:
                item = items[spans[index][0]]
                if (value := convert_token(item.cell.tokens[item.index_in_cell], conversion)) is not None:
                    candidates.add(value)
                    source_items.add((path, item))
            if len(candidates) != 1:
                values[path] = Alternatives(candidates)
            elif (value := candidates.pop()) is not None:
                values[path] = value
            elif get_category(self._leaves[path]) is not Category.TEXT and not _is_aligned(page, binding, items, spans):
                return None
        return _Row(values, texts, items[-1].cell.line + 1, source_items)

    def _match_continuation(self, page: Page, line: int, texts: dict[Path, list[Fragment]]) -> dict[Path, Cell]:
        """Return the cells of `line` by the field that each continues, or nothing if it is another kind of line."""
        if (
            1 in self._details.values()
            or page.folded.count("\n", page.line_starts[line - 1], page.line_starts[line]) > 1
        ):
            return {}
        continued = {}
        for cell in page.lines[line]:
            if len(paths := self._continuations.get(cell.column, set()) & texts.keys()) != 1:
                return {}
            [previous], text = (
                read_fragments(page, texts[path := paths.pop()][-1:]),
                page.content[cell.start : cell.end],
            )
            if _measure_unwrapped(previous, text) < _WRAP_TOLERANCE * self._wrap_width:
                return {}
            if _WRAP_TOLERANCE * len(text) > self._text_width:
                return {}
            if self._may_be_note(page, cell, text) and not self._has_later_row(page, line):
                return {}
            continued[path] = cell
        return continued

    def _may_be_note(self, page: Page, cell: Cell, text: str) -> bool:
        """Without an indent, only its form distinguishes a continuation from a total, note or stamp below the table."""
        if cell.start > page.line_starts[cell.line] or cell.key in self._continuation_keys:
            return False
        starts_sentence = not (text[0].islower() or text[0].isdigit() or cell.key[0] in self._words)
        has_price = page.has_amount(cell) and (cell.key[-1] in NUMBER_KEYS or any(map(is_currency_symbol, cell.key)))
        return starts_sentence or has_price or text[-1] in ".!" or ":" in text

    def _has_later_row(self, page: Page, line: int) -> bool:
        return line + 1 < len(page.lines) and self._match_row(page, line + 1) is not None


def _match_pattern(pattern: Pattern, items: list[Item], spans: _Spans) -> Iterator[_Spans]:
    position = spans[-1][1] if spans else 0
    for element in pattern[len(spans) :]:
        if position == len(items):
            return
        if isinstance(element, tuple) or element in (ANY_TEXT, ANY_WORD):
            stop = position
            while (key := items[stop].key) not in (CELL_END, LINE_END):
                if element == ANY_WORD and (key in VARIABLE_KEYS or not key.isalnum() or key in BALANCE_KEYS):
                    break
                stop += 1
                if element != ANY_TEXT or items[stop].index_in_cell < 0:
                    yield from _match_pattern(pattern, items, (*spans, (position, stop)))
            return
        if items[position].key != element:
            return
        spans, position = (*spans, (position, position + 1)), position + 1
    yield spans


def _borders_on_amount(page: Page, fragment: Fragment) -> bool:
    """Whether `fragment` has no word, or ends in an amount or a percentage that is followed by more of its cell."""
    cell = fragment.cell
    if VARIABLE_KEYS.issuperset(keys := cell.key[fragment.first : fragment.stop]):
        return page.has_amount(cell)
    if fragment.stop == len(cell.tokens):
        return False
    last = cell.tokens[fragment.stop - 1]
    return not keys[-1].isalnum() or (keys[-1] in NUMBER_KEYS and not page.folded[last.start : last.end].isdigit())


def _measure_unwrapped(previous: str, continuation: str) -> int:
    return len(previous) + 1 + len(continuation.partition(" ")[0])


def _get_extent(page: Page, item: Item) -> tuple[int, int]:
    token, offset = item.cell.tokens[item.index_in_cell], page.line_starts[item.cell.line]
    return token.start - offset, token.end - offset


def _is_aligned(page: Page, binding: _RowBinding, items: list[Item], spans: _Spans) -> bool:
    """In a table that is padded with spaces, only the position of a number shows which column is empty."""
    line = page.folded[items[0].cell.start : items[-1].cell.end]
    if "\t" in line or "   " not in line:
        return True
    extents = ((_get_extent(page, items[spans[index][0]]), seen) for index, seen in binding.extents.items())
    return all(start < high and low < end for (start, end), (low, high) in extents)
