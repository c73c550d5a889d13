"""Finds the rows that a list omits: unused lines in or beside its table that are shaped like its rows."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from itertools import groupby, islice, pairwise
from typing import NamedTuple

from strictstream.core.outcome import Problem, Reason
from strictstream.text.normalization import NO_BREAK_SPACE, find_line_span
from strictstream.text.types import Span
from strictstream.text.words import stem_phrase
from strictstream.validation.grounding.alignment import AlignedList, AlignedRow, Alignment
from strictstream.validation.labels.layout import split_cells
from strictstream.validation.labels.verdicts import DisputableProblem, Status, Verdict

_MAX_COUNTED_ROWS = 15  # A model cannot be trusted to count more.
_MAX_ROW_DISTANCE = 12  # Lines.
_DEFAULT_ROW_HEIGHT = 2  # Lines, for a single row with no header.
_MAX_LINE_LENGTH = 400
_MAX_CANDIDATES = 200
_MIN_DISTINCTIVE_COLUMNS = 3
_DIGIT = re.compile(r"[0-9]")
_CHARACTER_RUN = re.compile(r"(?P<number>[-+($€£]*[0-9][0-9.,']*[)%-]?)|[^\W\d]+\.?")
_NEXT_ITEM = re.compile(
    r"(?: \([^()\n]{1,30}\))?(?:,? (?:and|und|et|y|e|en|&) |[,;] | [·•] )"
    r"(\w[^\s,;.(]*(?: [^\s,;.(]+){0,2}?)(?=[,;.\n]| \(| and | [·•] |\Z)"
)
_OPEN_RANGE_ENDS = ("present", "current", "now", "heute", "aujourd'hui", "actualidad")  # In place of an end date.
_RULE = re.compile(r"[-=_+|: \t]*")
_SUMMARY = re.compile(r"\b(?:(?:sub)?tota\w+|sum|summe|gesamt|average|mean|balance|saldo|solde)\b")
# A list that is described as a selection of the table's rows.
_SELECTION = re.compile(
    r"\b(?:only|top|first|last|latest|most|main|key|abnormal|flagged|failed|that|which|whose|with)\b"
)


class _Outline(NamedTuple):
    """What the lines of one table share, however their texts differ."""

    opening: str  # The character classes of the first word, or the number of tabs.
    has_cells: bool
    has_digit: bool
    ends_in_digit: bool


class OmissionChecker:
    """A line that fills the same columns as the rows is reported. Of a merely similar one, the verifier decides."""

    def __init__(self, alignment: Alignment, table: AlignedList, header: Span | None) -> None:
        self.verdicts: dict[str, Verdict] = {}
        self.problems: list[Problem] = []
        self._alignment = alignment
        self._table = table
        self._header = header
        self._text = alignment.search.text

    def check_count(self, description: str) -> None:
        table = self._table
        is_selection = _SELECTION.search(f"{table.name.replace('_', ' ')} {description}".lower())
        if not (table.item.derived or table.item.fields or is_selection):
            self._check_enumeration()
        is_restated = any(
            not row.anchor and row.title and row.title.pointer in self._alignment.unexplained for row in table.rows
        )
        if is_restated and table.item.fields and not is_selection:  # Such rows cannot be compared with lines.
            self.verdicts[table.pointer] = Verdict(Status.UNDECIDED)
        if table.item.derived or not all(row.anchor and len(row.leaves) > 1 for row in table.rows):
            return
        if not table.rows:
            if (stems := stem_phrase(table.name)) and all(stem in self._text for stem in stems):
                self.verdicts[table.pointer] = Verdict(Status.UNDECIDED)
            return
        lines = sorted({self._find_main_line(row) for row in table.rows})
        if len(lines) < len(table.rows) or is_selection:
            return
        found = list(islice(self._iter_unused_lines(lines), _MAX_CANDIDATES))
        # Without a header, many such lines suggest a selection, and one above the rows may be the header.
        is_few = len(found) <= max(1, len(lines) // 4)
        for line in found if self._header or (is_few and len(lines) > 1) else ():
            if line > (self._header or lines[0]) and self._fills_columns(line, lines):
                quoted = " ".join(self._alignment.search.mentions.text.content[slice(*line)].split())[:120]
                message = f'The list has {len(lines)} rows, and the document\'s table has more, such as "{quoted}".'
                self.problems.append(DisputableProblem(Reason.VALIDATION, message, table.pointer))
                return
        if found and len(lines) <= _MAX_COUNTED_ROWS:
            self.verdicts[table.pointer] = Verdict(Status.UNDECIDED)

    def _check_enumeration(self) -> None:
        """A list of plain values is undecided if the enumeration that prints them has a further, unused item."""
        table, text = self._table, self._text
        for index in range(len(table.rows)) if len(table.rows) <= _MAX_COUNTED_ROWS else ():
            span = self._alignment.spans.get(f"{table.pointer}/{index}")
            item = _NEXT_ITEM.match(text, span[1]) if span else None
            if item and not any(
                bisect_left(starts, item.start(1)) < bisect_left(starts, item.end(1)) for starts in self._value_starts
            ):
                self.verdicts[table.pointer] = Verdict(Status.UNDECIDED)
                return

    def _find_main_line(self, row: AlignedRow) -> Span:
        """Return the line with most of the row's values, preferably one with a digit."""
        starts = [span[0] for leaf in row.leaves if (span := self._alignment.spans.get(leaf.pointer))]
        if 2 * sum(row.line[0] <= start < row.line[1] for start in starts) > len(starts):
            return row.line
        lines = [find_line_span(self._text, start) for start in starts if abs(start - row.line[0]) < _MAX_LINE_LENGTH]
        return max(lines, key=lambda line: (lines.count(line), bool(_DIGIT.search(self._text, *line))))

    def _iter_unused_lines(self, lines: list[Span]) -> Iterator[Span]:
        """Yield the lines with the outline of a row, between the rows and up to one row's distance around them."""
        text = self._text
        outlines = {self._compute_outline(line) for line in lines[:_MAX_CANDIDATES]}
        outlines = {one for one in outlines if one.has_cells or one.has_digit or self._header}
        distances = [text.count("\n", above[0], below[0]) for above, below in pairwise(lines)]
        distance = min(max(distances, default=1 if self._header else _DEFAULT_ROW_HEIGHT), _MAX_ROW_DISTANCE)
        distance += distance > 1  # Rows of several lines vary in height.
        ranges = [
            islice(self._iter_lines(lines[0], -1), distance),
            *(islice(self._iter_lines(line, 1), count - 1) for line, count in zip(lines, distances, strict=False)),
            islice(self._iter_lines(lines[-1], 1), distance),
        ]
        for candidates in ranges if outlines else ():
            for line in candidates:
                if line == self._header or line[1] - line[0] > _MAX_LINE_LENGTH or _RULE.fullmatch(text, *line):
                    continue
                if self._is_similar(line, outlines) and not self._is_used(line, lines):
                    if _SUMMARY.search(text, *line) or self._has_column_sum(line):
                        break
                    yield line

    def _is_similar(self, line: Span, outlines: set[_Outline]) -> bool:
        """A bullet, a line number or cells under a header identify a row, however its line ends."""
        outline = self._compute_outline(line)
        if outline.opening[:1] != "a" and not outline.has_cells:
            return any(outline.opening == other.opening for other in outlines) and outline.has_digit
        if self._header and outline.has_cells:
            return any(outline[:3] == other[:3] for other in outlines)
        return outline in outlines

    def _iter_lines(self, line: Span, step: int) -> Iterator[Span]:
        while 0 <= (position := line[1] + 1 if step > 0 else line[0] - 1) < len(self._text):
            yield (line := find_line_span(self._text, position))

    def _is_used(self, line: Span, lines: list[Span]) -> bool:
        """A value outside lists, such as a closing balance, may also be printed in a row."""
        in_rows, outside_rows = self._value_starts
        if bisect_left(in_rows, line[0]) < bisect_left(in_rows, line[1]):
            return True
        is_taken = bisect_left(outside_rows, line[0]) < bisect_left(outside_rows, line[1])
        return is_taken and not (self._text[line[0]].isdigit() and self._fills_columns(line, lines))

    @cached_property
    def _value_starts(self) -> tuple[list[int], list[int]]:
        spans, outside = self._alignment.spans, {leaf.pointer for leaf in self._alignment.top.leaves}
        in_rows = sorted(span[0] for pointer, span in spans.items() if pointer not in outside)
        return in_rows, sorted(spans[pointer][0] for pointer in outside if pointer in spans)

    def _has_column_sum(self, line: Span) -> bool:
        amounts = self._alignment.search.mentions.find_amounts_between(*line)
        return any(not self._column_sums.isdisjoint(amount.candidates) for amount in amounts)

    @cached_property
    def _column_sums(self) -> set[Decimal]:
        sums: dict[str, Decimal] = {}
        for leaf in (leaf for row in self._table.rows for leaf in row.leaves):
            if isinstance(leaf.value, Decimal):
                sums[leaf.field.name] = sums.get(leaf.field.name, Decimal(0)) + leaf.value
        # A sum of one digit is often a coincidence.
        return {total for total in sums.values() if len(self._table.rows) > 1 and total not in range(10)}

    def _fills_columns(self, line: Span, lines: list[Span]) -> bool:
        columns = self._compute_columns(line)
        is_distinctive = self._header or (len(columns) >= _MIN_DISTINCTIVE_COLUMNS and True in columns)
        is_table = len(columns) > 1 and (self._header or self._is_adjacent(line, lines))
        return bool(is_distinctive and is_table) and columns in map(self._compute_columns, lines[:_MAX_CANDIDATES])

    @staticmethod
    def _is_adjacent(line: Span, lines: list[Span]) -> bool:
        index = bisect_left(lines, line)
        return any(1 in (line[0] - other[1], other[0] - line[1]) for other in lines[max(0, index - 1) : index + 1])

    def _compute_outline(self, line: Span) -> _Outline:
        printed = self._text[slice(*line)].strip(" |")
        first = next(iter(printed.split(maxsplit=1)), "")
        opening = _CHARACTER_RUN.sub(lambda run: "0" if run["number"] else "a", first)
        opening = opening if opening[:1] != "a" or opening.endswith(":") else "a"
        if tab_count := printed.count("\t"):
            opening = str(min(tab_count, _MIN_DISTINCTIVE_COLUMNS))
        has_cells = bool(tab_count) or "  " in printed or "|" in printed
        ends_in_digit = _DIGIT.search(printed[-3:]) or printed.endswith(_OPEN_RANGE_ENDS)
        return _Outline(opening, has_cells, bool(_DIGIT.search(printed)), bool(ends_in_digit))

    def _compute_columns(self, line: Span) -> tuple[bool, ...]:
        """Return whether each column has a digit. The first usually holds a name, which may have one."""
        printed = self._text[slice(*line)].replace(NO_BREAK_SPACE, "")
        if len(cells := split_cells(printed, 0, len(printed))) > 1:
            return tuple(bool(index and _DIGIT.search(printed, *cell)) for index, cell in enumerate(cells))
        words = groupby(bool(_DIGIT.search(word)) for word in printed.split())  # A run of words is one column.
        return tuple(has_digit for has_digit, run in words for _ in (run if has_digit else (None,)))
