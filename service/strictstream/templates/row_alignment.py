"""Locates a sample's list items in its text, and describes each row as a pattern."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from itertools import islice
from typing import Any

from msgspec import Struct

from strictstream.schema.fields import Field
from strictstream.templates.page import BALANCE_KEYS, CODE, NUMBER, VARIABLE_KEYS, Cell, Fragment, Page, normalize_value
from strictstream.templates.values import (
    Category,
    Conversion,
    Path,
    Values,
    find_conversions,
    get_category,
    list_leaves,
)

# The elements of a pattern are token keys, the paths of text fields, and these.
CELL_END, LINE_END, ANY_WORD, ANY_TEXT = "\t", "\n", "?", "*"
Element = str | Path
Pattern = tuple[Element, ...]

_WINDOWS = [(before, size - before) for size in range(4) for before in range(size + 1)]  # Lines around the anchor.
_MAX_ANCHORS = 8


class Item(Struct, frozen=True):
    """A token, or the end of a cell or line."""

    key: str
    cell: Cell
    index_in_cell: int = -1


def list_items(page: Page, line: int) -> list[Item]:
    """An empty column of a tab-separated line has its own `CELL_END`."""
    items: list[Item] = []
    column, has_tabs = 0, "\t" in page.folded[page.line_starts[line] : page.lines[line][-1].start]
    for cell in page.lines[line]:
        items += [Item(CELL_END, cell)] * (cell.column - column if has_tabs else bool(items))
        items += [Item(key, cell, index) for index, key in enumerate(cell.key)]
        column = cell.column
    return [*items, Item(LINE_END, cell)]


@dataclass(slots=True)
class AlignedRow:
    values: Values
    lines: range  # Without continuation lines.
    pattern: Pattern
    items: dict[int, Item]  # The numbers and dates, by their index in `pattern`.
    sources: dict[Path, set[tuple[int, Conversion]]]  # The elements that have each number or date.
    texts: dict[Path, list[Fragment]]  # With those on continuation lines.

    @property
    def end_line(self) -> int:
        return max([self.lines.stop, *(fragments[-1].cell.line + 1 for fragments in self.texts.values())])


def align_rows(page: Page, item: Field, rows: Sequence[Values]) -> list[AlignedRow] | None:
    """Return None unless every row is found, in order."""
    aligned: list[AlignedRow] = []
    occurrences: dict[str, list[list[Fragment]]] = {}
    for row in rows:
        texts = {}
        for path, value in row.items():
            if isinstance(value, str) and not list_leaves(item)[path].currency:
                if value not in occurrences:
                    occurrences[value] = list(page.find_text(normalize_value(value), in_column=False))
                texts[path] = occurrences[value]
        cursor = aligned[-1].end_line if aligned else 0
        if (found := next(_iter_alignments(page, item, row, texts, cursor), None)) is None:
            return None
        aligned.append(found)
    return aligned


def _iter_alignments(
    page: Page, item: Field, row: Values, texts: dict[Path, list[list[Fragment]]], cursor: int
) -> Iterator[AlignedRow]:
    paths = sorted(texts, key=lambda path: -len(row[path]))
    anchors: Sequence[int] = range(cursor, len(page.lines))
    if paths:
        lines = (found[0].cell.line for found in texts[paths[0]])
        anchors = list(islice((line for line in lines if line >= cursor), _MAX_ANCHORS))
    for anchor in anchors:
        for before, after in _WINDOWS if paths else _WINDOWS[:1]:
            if anchor - before < cursor or anchor + after >= len(page.lines):
                continue
            window = range(anchor - before, anchor + after + 1)
            chosen: dict[Path, list[Fragment]] = {}
            owners: dict[tuple[Cell, int], Path] = {}
            for path in paths:
                for fragments in texts[path]:
                    if fragments[0].cell.line in window:
                        own = [(one.cell, index) for one in fragments for index in range(one.first, one.stop)]
                        if owners.keys().isdisjoint(own):
                            chosen[path] = fragments
                            owners |= dict.fromkeys(own, path)
                            break
            if len(chosen) == len(paths) and (found := _describe_row(page, item, row, window, chosen, owners)):
                yield found


def _describe_row(
    page: Page,
    item: Field,
    row: Values,
    window: range,
    texts: dict[Path, list[Fragment]],
    owners: dict[tuple[Cell, int], Path],
) -> AlignedRow | None:
    leaves = list_leaves(item)
    # An unbound word, such as a unit, is variable unless a field could depend on it.
    keeps_words = any(
        path not in texts and (field.unit or get_category(field) in (Category.TEXT, Category.CHOICE))
        for path, field in leaves.items()
    )
    text_cells = {cell for cell, _ in owners}
    pattern: list[Element] = []
    items: dict[int, Item] = {}
    for line in window:
        for one in list_items(page, line):
            element: Element = one.key
            if (owner := owners.get((one.cell, one.index_in_cell))) is not None:
                element = owner
            elif one.index_in_cell < 0:
                pass
            elif one.cell.tokens[one.index_in_cell].candidates and not _is_identifier(one.cell):
                items[len(pattern)] = one
            elif not keeps_words and one.cell not in text_cells and not _is_modifier(one.key):
                has_value = any(token.candidates for token in one.cell.tokens) and not _is_identifier(one.cell)
                element = ANY_WORD if has_value else ANY_TEXT
            if not (pattern and pattern[-1] == element and (owner is not None or element in (ANY_TEXT, ANY_WORD))):
                pattern.append(element)
    sources: dict[Path, set[tuple[int, Conversion]]] = {}
    for path, value in row.items():
        if isinstance(value, Decimal | date):
            sources[path] = {
                (index, conversion)
                for index, one in items.items()
                for conversion in find_conversions(leaves[path], one.cell.tokens[one.index_in_cell], value)
            }
        if path not in texts and not sources.get(path) and not is_implied(leaves[path], value):
            return None
    return AlignedRow(row, window, tuple(pattern), items, sources, texts) if texts or any(sources.values()) else None


def is_implied(field: Field, value: Any) -> bool:
    """Whether a row may have `value` without printing it."""
    return value is None or field.currency or (isinstance(value, Decimal) and value == 1) or value == field.default


def _is_identifier(cell: Cell) -> bool:
    return CODE in cell.key and set(cell.key) & VARIABLE_KEYS <= {CODE} and NUMBER not in cell.key


def _is_modifier(key: str) -> bool:
    """Whether the token is a symbol or an abbreviation that changes the meaning of a number."""
    return key in BALANCE_KEYS or not key.isalnum()
