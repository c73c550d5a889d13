"""Checks a list of objects against its table's header: swapped columns, other columns and omitted cells."""

import re
from decimal import Decimal
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from strictstream.core.json_pointer import resolve_pointer
from strictstream.core.outcome import Problem, Reason
from strictstream.task.lexicon import ValueType
from strictstream.text.normalization import NO_BREAK_SPACE, find_line_span
from strictstream.text.types import Span
from strictstream.validation.grounding.alignment import MAX_PROBLEMS, AlignedList, AlignedRow, Alignment
from strictstream.validation.labels.layout import split_cells, split_header
from strictstream.validation.labels.rivals import overlaps
from strictstream.validation.labels.sums import is_multiplied_out
from strictstream.validation.labels.verdicts import CONFIRMED, Candidate, Status, Verdict
from strictstream.validation.labels.vocabulary import LabelledField, Support, Vocabulary, build_vocabulary

_MAX_HEADER_DISTANCE = 8  # Lines above the first row.
_DIGIT = re.compile(r"[0-9]")
_TAB_CELL = re.compile(r"([^\t]*)(?:\t|\Z)")
_NONZERO = re.compile(r"[1-9]")


class _Header(NamedTuple):
    line: Span
    labels: tuple[str, ...]
    columns: dict[LabelledField, int]  # Cell indexes, in ascending order.
    has_cells: bool  # False if only single spaces separate the labels, so that only their order is known.


@lru_cache(maxsize=1024)
def _match_columns(vocabulary: Vocabulary, labels: tuple[str, ...]) -> dict[LabelledField, int]:
    """Return the index in `labels` for each field that has exactly one label, which no other field has."""
    columns: dict[LabelledField, list[int]] = {}
    for index, label in enumerate(labels):
        for field in vocabulary.fields:
            meaning = vocabulary.classify_label(label, field.type)
            if meaning.get_support(field.pointer) >= Support.WEAK and meaning.exact:
                columns.setdefault(field, []).append(index)
    indexes = [index for found in columns.values() for index in found]
    return {field: found[0] for field, found in columns.items() if len(found) == 1 and indexes.count(found[0]) == 1}


class TableChecker:
    def __init__(self, alignment: Alignment, table: AlignedList) -> None:
        self.verdicts: dict[str, Verdict] = {}
        self.problems: list[Problem] = []
        self.header_line: Span | None = None
        self.labelled_pointers: set[str] = set()  # Of the numbers that are in their own column.
        self._alignment = alignment
        self._table = table
        self._text = alignment.search.text.replace(NO_BREAK_SPACE, " ")
        self._content = alignment.search.mentions.text.content

    def check_rows(self) -> None:
        table = self._table
        starts = [row.line[0] for row in table.rows if row.anchor]
        vocabulary = build_vocabulary(table.item, self._alignment.top.domain.lexicon)
        if not starts or not (header := self._find_header(vocabulary, min(starts))):
            return
        self.header_line = header.line
        numeric = [field for field in header.columns if field.type is not ValueType.TEXT]
        for index, row in enumerate(table.rows):
            if row.anchor and len(self.problems) < MAX_PROBLEMS:
                self._check_order(header, numeric, row, f"{table.pointer}/{index}")
                self._check_nulls(header, numeric, row, index)
                self._check_other_columns(header, row, f"{table.pointer}/{index}")
                if not (self._alignment.top.domain.checks_rows and is_multiplied_out(row)):
                    self._check_columns(header, numeric, row, f"{table.pointer}/{index}")

    def _find_header(self, vocabulary: Vocabulary, start: int) -> _Header | None:
        """Return the nearest line above `start` in which two cells or words each name one column."""
        text = self._text
        for _ in range(_MAX_HEADER_DISTANCE):
            if start <= 0:
                break
            start, end = find_line_span(text, start - 1)
            if _DIGIT.search(text, start, end):
                continue
            cells = split_cells(text, start, end)
            has_cells = len(cells) > 1
            cells = cells if has_cells else split_header(self._content, start, end)
            labels = tuple(text[low:high] for low, high in cells)
            if len(columns := _match_columns(vocabulary, labels)) >= 2:
                return _Header((start, end), labels, columns, has_cells)
        return None

    def _check_order(self, header: _Header, numeric: list[LabelledField], row: AlignedRow, pointer: str) -> None:
        """Two values in one line must be in the order of their headers."""
        spans, text = self._alignment.spans, self._text
        for left, right in combinations(numeric, 2):
            first, second = spans.get(pointer + left.pointer), spans.get(pointer + right.pointer)
            if not first or not second or left.type is not right.type:
                continue
            if first[0] < second[0]:
                self.verdicts.setdefault(pointer + left.pointer, CONFIRMED)
                self.verdicts.setdefault(pointer + right.pointer, CONFIRMED)
                continue
            low, high = find_line_span(text, second[0])
            leaves = {leaf.pointer: leaf for leaf in row.leaves}
            one, other = leaves[pointer + left.pointer], leaves[pointer + right.pointer]
            if first[0] > high or one.value == other.value or self._is_in_column(header, left, first):
                continue
            find_spans = self._alignment.search.find_spans
            earliest, latest = min([first, *find_spans(one, low, high)]), max([second, *find_spans(other, low, high)])
            if earliest < latest and not self._is_in_column(header, right, first):
                continue
            if earliest < latest and self._is_in_column(header, right, latest):
                continue
            own_label, other_label = (header.labels[header.columns[field]] for field in (left, right))
            message = (
                f'"{one.value}" and "{other.value}" are swapped: the column "{own_label}" comes before "{other_label}".'
            )
            self.problems.append(Problem(Reason.VALIDATION, message, one.pointer))
            rival = Candidate(str(other.value), second, own_label)
            self.verdicts[one.pointer] = Verdict(Status.CONTRADICTED, other_label, (rival,))

    def _check_columns(self, header: _Header, numeric: list[LabelledField], row: AlignedRow, pointer: str) -> None:
        """A number must be the one in its field's column, if that has one."""
        search, leaves = self._alignment.search, {leaf.pointer: leaf for leaf in row.leaves}
        for field in numeric:
            leaf, cell = leaves.get(pointer + field.pointer), self._find_cell(header, field, row.line)
            span = leaf and self._alignment.spans.get(leaf.pointer)
            if not (leaf and cell and span and isinstance(leaf.value, Decimal) and overlaps(span, row.line)):
                continue
            if overlaps(span, cell) or (span := next(search.find_spans(leaf, *cell), None)):
                self._alignment.spans[leaf.pointer] = span
                self.labelled_pointers.add(leaf.pointer)
            elif len(amounts := search.mentions.find_amounts_between(*cell)) == 1 and not self.problems:
                if abs(amounts[0].candidates[0]) == abs(leaf.value):
                    continue
                label, printed = header.labels[header.columns[field]], self._content[slice(*cell)]
                message = f'"{leaf.predicted}" is in another column. Under "{label}" the row has "{printed}".'
                self.problems.append(Problem(Reason.VALIDATION, message, leaf.pointer))
                rival = Candidate(str(amounts[0].candidates[0]), cell, label)
                self.verdicts[leaf.pointer] = Verdict(Status.CONTRADICTED, "", (rival,))

    def _check_other_columns(self, header: _Header, row: AlignedRow, pointer: str) -> None:
        """Text or a date that is printed only outside its field's column is undecided."""
        for field in header.columns if header.has_cells else ():
            at = pointer + field.pointer
            span = None if field.type is ValueType.NUMBER or field.concept else self._alignment.spans.get(at)
            cell = span and self._find_cell(header, field, row.line)
            if not (span and cell) or overlaps(span, cell) or not (printed := self._content[slice(*cell)].strip()):
                continue
            if self._text[slice(*span)] not in self._text[slice(*cell)] and overlaps(span, row.line):
                rivals = (Candidate(printed, cell),) if field.type is ValueType.TEXT else ()
                self.verdicts[at] = Verdict(Status.UNDECIDED, rivals=rivals)

    def _is_in_column(self, header: _Header, field: LabelledField, span: Span) -> bool:
        cell = self._find_cell(header, field, find_line_span(self._text, span[0]))
        return cell is not None and cell[0] <= span[0] < cell[1]

    def _find_cell(self, header: _Header, field: LabelledField, line: Span) -> Span | None:
        if 0 < self._text.count("\t", *line) == len(header.labels) - 1 == self._text.count("\t", *header.line):
            return [cell.span(1) for cell in _TAB_CELL.finditer(self._text, *line)][header.columns[field]]
        cells = split_cells(self._text, *line)
        return cells[header.columns[field]] if header.has_cells and len(cells) == len(header.labels) else None

    def _check_nulls(self, header: _Header, numeric: list[LabelledField], row: AlignedRow, index: int) -> None:
        if len(row.leaves) == len(self._table.item.fields):
            return
        for field in numeric:
            if (
                field.type is not ValueType.NUMBER
                or resolve_pointer(self._table.items[index], field.pointer) is not None
            ):
                continue
            cell = self._find_cell(header, field, row.line)
            if not cell or not _NONZERO.search(self._text, *cell) or "%" in self._text[slice(*cell)]:
                continue
            amounts = self._alignment.search.mentions.find_amounts_between(*cell)
            taken = {leaf.value for leaf in row.leaves} | {Decimal(1)}  # A null may stand for an implied value.
            label = header.labels[header.columns[field]]
            if len(amounts) == 1 and taken.isdisjoint(amounts[0].candidates) and "%" not in label:
                pointer = f"{self._table.pointer}/{index}{field.pointer}"
                message = f'No value was given, but the row has "{self._content[slice(*cell)]}" under "{label}".'
                self.problems.append(Problem(Reason.VALIDATION, message, pointer))
                rival = Candidate(str(amounts[0].candidates[0]), cell, label)
                self.verdicts[pointer] = Verdict(Status.CONTRADICTED, "", (rival,))
