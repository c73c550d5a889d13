"""Checks that each value of a list is printed in its own row, which needs no header and no lexicon."""

import re
from collections import Counter, defaultdict
from datetime import date
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple

from strictstream.core.json_pointer import resolve_pointer
from strictstream.core.outcome import Problem, Reason
from strictstream.text.normalization import find_line_span
from strictstream.text.quantities import PERCENT
from strictstream.text.types import Span
from strictstream.validation.grounding.alignment import MAX_PROBLEMS, AlignedList, AlignedRow, Alignment
from strictstream.validation.grounding.leaves import Leaf
from strictstream.validation.labels.rivals import overlaps
from strictstream.validation.labels.verdicts import Candidate, DisputableProblem, Status, Verdict

_YEAR = re.compile(r"(?<![^\s-])(?:19|20)[0-9]{2}(?![^\s-]|-[0-9]{2}\b)")
_NUMERIC_WORD = re.compile(r"[^\s0-9]*+[0-9]\S*")
_MAX_NULL_QUESTIONS = 3
_MAX_RIVALS = 4
_MAX_LINE_LENGTH = 400  # A longer line is a paragraph.


class Cell(NamedTuple):
    row: AlignedRow
    leaf: Leaf
    span: Span

    @property
    def is_inline(self) -> bool:
        return self.row.line[0] <= self.span[0] < self.row.line[1]


def group_cells(alignment: Alignment, table: AlignedList) -> list[list[Cell]]:
    """Return the aligned values of each field, from the rows that have a line of their own."""
    row_starts = Counter(row.line[0] for row in table.rows if row.anchor)
    columns: dict[str, list[Cell]] = defaultdict(list)
    for index, row in enumerate(table.rows):
        if row.anchor and row_starts[row.line[0]] == 1 and row.line[1] - row.line[0] <= _MAX_LINE_LENGTH:
            for leaf in row.leaves:
                if span := alignment.spans.get(leaf.pointer):
                    columns[leaf.pointer.removeprefix(f"{table.pointer}/{index}")].append(Cell(row, leaf, span))
    return list(columns.values())


class CellChecker:
    """The base of the checks that compare the cells of one field."""

    def __init__(self, alignment: Alignment, table: AlignedList) -> None:
        self.verdicts: dict[str, Verdict] = {}
        self.problems: list[Problem] = []
        self._alignment = alignment
        self._mentions = alignment.search.mentions
        self._table = table

    def _list_numbers(self, row: AlignedRow) -> list[Candidate]:
        """Return the numbers that follow the row's text, and the years before it. Others there are line numbers."""
        start = row.anchor[1] if row.anchor and row.title else row.line[0]
        amounts = self._mentions.find_amounts_between(start, row.line[1]) if start < row.line[1] else ()
        years = _YEAR.finditer(self._mentions.folded, row.line[0], row.anchor[0] if row.anchor and row.title else 0)
        return [Candidate(year[0], year.span()) for year in years] + [
            Candidate(f"{amount.candidates[0]:f}", (amount.start, amount.end))
            for amount in amounts
            if amount.candidates and not amount.is_fragment
        ]

    def _select_spare(self, row: AlignedRow, found: list[Candidate]) -> tuple[Candidate, ...]:
        """Return the candidates that no field of `row` has taken."""
        taken = [span for leaf in row.leaves if (span := self._alignment.spans.get(leaf.pointer))]
        return tuple(one for one in found if not any(overlaps(one.span, span) for span in taken))[:_MAX_RIVALS]

    def _contradict(self, cell: Cell, rivals: tuple[Candidate, ...], finding: str, *, is_proof: bool = False) -> None:
        if len(self.problems) < MAX_PROBLEMS:
            line = " ".join(self._mentions.text.content[slice(*cell.row.line)].split())[:120]
            message = f'"{cell.leaf.predicted}" {finding}: "{line}".'
            self.problems.append(
                (Problem if is_proof else DisputableProblem)(Reason.VALIDATION, message, cell.leaf.pointer)
            )
        self.verdicts[cell.leaf.pointer] = Verdict(Status.CONTRADICTED, rivals=rivals)


class RowChecker(CellChecker):
    """A value must be in its row's line if those of other rows are, and otherwise between the adjacent rows."""

    def check_cells(self, cells: list[Cell]) -> None:
        outliers = [cell for cell in cells if not cell.is_inline and not cell.leaf.currency]
        if not outliers:
            return
        is_usually_inline = 2 * sum(cell.is_inline for cell in cells) >= len(cells)
        by_line = {cell.row.line: cell for cell in cells}
        use_counts = Counter(cell.span for cell in cells)
        strays = [cell for cell in outliers if not overlaps(cell.span, self._blocks[cell.row.line])]
        # Tables also print a value once, in or above the first row of a group.
        repeats = {one.leaf.pointer for one in strays if use_counts[one.span] > 1 and one.span < one.row.line}
        is_grouped = len(repeats) > 1 or 2 * len(strays) > len(cells)
        for cell in outliers:
            if len(self.problems) >= MAX_PROBLEMS:
                return
            line = find_line_span(self._mentions.folded, cell.span[0])
            if (owner := by_line.get(line)) and overlaps(owner.span, cell.row.line):
                rival = Candidate(owner.leaf.predicted, owner.span)
                self._contradict(cell, (rival,), "is swapped with another row's value. This row is", is_proof=True)
                continue
            self._check_outlier(cell, is_borrowed=line in self._blocks, is_usually_inline=is_usually_inline)
        for cell in strays:
            is_in_table = is_usually_inline or overlaps(cell.span, self._table_span)
            if is_in_table and not (is_grouped and cell.leaf.pointer in repeats):
                self.verdicts.setdefault(cell.leaf.pointer, Verdict(Status.UNDECIDED))

    def check_nulls(self, cells: list[Cell]) -> None:
        """Ask about a row that lacks a figure which other rows print in their line, if its line has a spare one."""
        table, text = self._table, self._mentions.folded
        figures = (cell for cell in cells if cell.is_inline and _NUMERIC_WORD.search(text, *cell.span))
        if len(cells) == len(table.rows) or not any(figures):
            return
        name = cells[0].leaf.pointer.removeprefix(f"{table.pointer}/").partition("/")[2]
        indexes = (index for index, item in enumerate(table.items) if resolve_pointer(item, f"/{name}") is None)
        questions = (index for index in indexes if self._has_spare_figure(table.rows[index]))
        for index in islice(questions, _MAX_NULL_QUESTIONS):
            self.verdicts[f"{table.pointer}/{index}/{name}"] = Verdict(Status.UNDECIDED)

    def _has_spare_figure(self, row: AlignedRow) -> bool:
        words = _NUMERIC_WORD.finditer(self._mentions.folded, *row.line)
        figures = [Candidate(word[0], word.span()) for word in words if word.start() > row.line[0] or len(word[0]) > 3]
        return bool(self._select_spare(row, figures))

    @cached_property
    def _blocks(self) -> dict[Span, Span]:
        """For each row's line, the range between the adjacent rows. At either end it is as long as the largest gap."""
        text, lines = self._mentions.folded, sorted({row.line for row in self._table.rows if row.anchor})
        gap = max((below[0] - above[1] for above, below in pairwise(lines)), default=_MAX_LINE_LENGTH)
        first = find_line_span(text, max(0, lines[0][0] - 2 * gap))[0]
        last = find_line_span(text, min(len(text), lines[-1][1] + 2 * gap))[1]
        lows, highs = [first, *(end for _, end in lines[:-1])], [*(start for start, _ in lines[1:]), last]
        return dict(zip(lines, zip(lows, highs, strict=True), strict=True))

    @cached_property
    def _table_span(self) -> Span:
        return min(self._blocks.values())[0], max(self._blocks.values())[1]

    def _check_outlier(self, cell: Cell, *, is_borrowed: bool, is_usually_inline: bool) -> None:
        """Compare a number or date outside its row's line with the spare ones in that line."""
        row = cell.row
        amount = self._alignment.spans.get(row.amount.pointer) if row.amount else None
        is_priced = cell.leaf.role.money and amount and overlaps(amount, row.line)
        if isinstance(cell.leaf.value, str) or not (is_borrowed or is_usually_inline or is_priced):
            return
        if isinstance(cell.leaf.value, date):
            days = self._mentions.find_dates_between(*row.line)
            found = [Candidate(str(day.candidates[0]), (day.start, day.end)) for day in days if day.candidates]
        else:
            found = self._list_numbers(row)
            if cell.leaf.role.money:
                found = [one for one in found if not PERCENT.match(self._mentions.folded, one.span[1])]
        rivals = self._select_spare(row, found)
        if rivals and is_usually_inline and (is_borrowed or cell.leaf.role.money):
            self._contradict(cell, rivals, "is not in this row's line")
        elif rivals:
            self.verdicts[cell.leaf.pointer] = Verdict(Status.UNDECIDED, rivals=rivals)
