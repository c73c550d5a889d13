"""Convert a selection in the document to rows of a list field."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from strictstream.core.errors import SettingsError
from strictstream.review.form import NUMERIC, format_value
from strictstream.review.selection import Selection
from strictstream.review.table_columns import find_choice, map_columns
from strictstream.schema.fields import Field, Kind
from strictstream.task.domain import Domain
from strictstream.text.entities import EntityIndex
from strictstream.text.table_cells import Cell, split_delimited, split_undelimited
from strictstream.text.table_factors import find_factors
from strictstream.text.types import Span

MAX_LINES = 2000
_MAX_LINE_CHARACTERS = 2000
_HEADER_SEARCH_CHARACTERS = 8000
_LINE = re.compile(r"[^\n]+")
_LABEL = re.compile(r":(?:\s|$)")
_FILLABLE = (Kind.TEXT, Kind.DATE, Kind.CHOICE, *NUMERIC)


@dataclass(slots=True)
class _Row:
    cells: list[Cell]
    wrapped: list[Cell] = field(default_factory=list)  # Later lines of its longest text cell.

    @property
    def types(self) -> tuple[str, ...]:
        return tuple(cell.type for cell in self.cells)


def select_rows(
    item: Field, entities: EntityIndex, domain: Domain, start: int, end: int, *, is_list_target: bool
) -> list[dict[str, Selection]]:
    """Return a selection by field name for each row; none if the span is one value and the target is a cell."""
    fields = [each for each in item.fields if each.kind in _FILLABLE]
    spans = _list_line_spans(entities.text.content, start, end)
    if len(spans) > MAX_LINES:
        raise SettingsError(f"Select at most {MAX_LINES:,} lines at a time.")
    lines = [split_delimited(entities, *span) for span in spans]
    split, min_values = split_delimited, 1
    if all(len(cells) < 2 for cells in lines):
        # A description may end in a number, so one line with one trailing value is not evidence of a row.
        split, min_values = split_undelimited, 1 if is_list_target or len(lines) > 1 else 2
        lines = [split(entities, *span) for span in spans]
    if len(lines) == 1 and not is_list_target:
        selected = [cell for cell in lines[0] if cell.start < end and start < cell.end]
        if len(selected) <= min_values:
            return []
    needs_values = any(each.kind is Kind.DATE or each.kind in NUMERIC for each in fields)
    rows = _group_rows(_drop_footers(lines, entities, domain), needs_values)
    if not rows or not fields:
        return []
    preceding = _list_line_spans(
        entities.text.content, max(0, start - _HEADER_SEARCH_CHARACTERS), rows[0].cells[0].start
    )
    earlier = (split_delimited(entities, *span) for span in reversed(preceding))
    header = next((cells for cells in earlier if _is_header(cells)), []) if needs_values else []
    # A PDF's text omits empty cells, so rows with different cell types are mapped separately.
    groups = defaultdict(list)
    for row in rows:
        groups[row.types].append(row.cells)
    titles = [cell.text for cell in header]
    mappings = {
        types: map_columns(fields, group, titles if len(titles) == len(types) else [], domain)
        for types, group in groups.items()
    }
    return [dict(_iter_selections(row, mappings[row.types])) for row in rows if mappings[row.types]]


def _list_line_spans(content: str, start: int, end: int) -> list[Span]:
    """Return the whole lines that overlap the span. An empty span selects its line."""
    selected = content[start:end]
    if selected.strip():
        start, end = end - len(selected.lstrip()), start + len(selected.rstrip())
    line_end = content.find("\n", end)
    lines = _LINE.finditer(content, content.rfind("\n", 0, start) + 1, len(content) if line_end < 0 else line_end)
    return [line.span() for line in lines if len(line[0]) <= _MAX_LINE_CHARACTERS]


def _is_header(cells: list[Cell]) -> bool:
    return len(cells) > 1 and all(cell.type == "text" for cell in cells)


def _drop_footers(lines: list[list[Cell]], entities: EntityIndex, domain: Domain) -> list[list[Cell]]:
    """Drop each total, with the lines after it that are narrower than a typical row."""
    lines = [cells for cells in lines if cells]
    widths = Counter(len(cells) for cells in lines if len(cells) > 1)
    row_width = max(widths, key=lambda width: widths[width] * width, default=0)
    kept: list[list[Cell]] = []
    while lines:
        texts = [entities.folded[cells[0].start : cells[-1].end] for cells in lines]
        footer = domain.find_footer(texts, [not _is_header(cells) for cells in lines]) or len(lines)
        kept += lines[:footer]
        resume = (index for index in range(footer + 1, len(lines)) if len(lines[index]) >= max(row_width, 3))
        lines = lines[next(resume, len(lines)) :]
    return kept


def _group_rows(lines: list[list[Cell]], needs_values: bool) -> list[_Row]:
    """Attach wrapped descriptions and amounts to their rows, and drop headers and annotations."""
    rows: list[_Row] = []
    is_wrapping = False  # The previous line was part of the last row.
    for cells in lines:
        is_narrow = bool(rows) and len(cells) <= max(1, len(rows[-1].cells) // 2)
        is_annotation = is_narrow and any(_LABEL.search(cell.text) for cell in cells)
        if is_annotation:
            is_wrapping = False
        elif is_wrapping and is_narrow and _is_wrapped_amount(rows[-1], cells[-1]):
            rows[-1].cells.append(cells[-1])
            rows[-1].wrapped += [cell for cell in cells if cell.type == "text"]
        elif len(cells) == 1 or (needs_values and is_narrow and all(cell.type == "text" for cell in cells[1:])):
            is_wrapping = is_wrapping and len(cells) == 1 and cells[0].type == "text"
            if is_wrapping:
                rows[-1].wrapped.append(cells[0])
        elif needs_values and _is_header(cells):
            if rows:  # Text before a repeated header is a page's footer or letterhead.
                rows[-1].wrapped.clear()
            is_wrapping = False
        else:
            rows.append(_Row(cells))
            is_wrapping = True
    return rows


def _is_wrapped_amount(row: _Row, cell: Cell) -> bool:
    """Whether `cell`, on the line below, is the last column of `row`, as in a vertically aligned PDF table."""
    if cell.type != "number" or find_factors([row.cells]):
        return False
    return row.cells[-1].type == "percent" or bool(find_factors([[*row.cells, cell]]))


def _iter_selections(row: _Row, mapping: dict[Field, int]) -> Iterator[tuple[str, Selection]]:
    longest = max(row.cells, key=lambda cell: sum(map(str.isalpha, cell.text)))
    for target, index in mapping.items():
        cell = row.cells[index]
        if target.kind is Kind.TEXT:
            entry, exact = " ".join(each.text for each in [cell, *(row.wrapped if cell is longest else [])]), False
        elif target.kind is Kind.CHOICE:
            entry, exact = format_value(target, find_choice(target, cell.text)), True
        else:
            # An ambiguous value is entered as written, and the form then lists its candidates.
            exact = len(cell.candidates) == 1
            entry = cell.candidates[0] if exact else cell.text
        yield target.name, Selection(cell.start, cell.end, entry, exact)
