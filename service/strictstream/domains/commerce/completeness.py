"""Detects table lines that have the shape of a list's rows but match no predicted value."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from strictstream.core.outcome import Problem, Reason
from strictstream.domains.commerce.arithmetic import is_priced_row, parse_numbers
from strictstream.domains.commerce.outline_rows import find_unmatched_blocks
from strictstream.domains.commerce.vocabulary import (
    ADJUSTMENT,
    CARRIED,
    COLUMN_TITLE,
    SUBTOTAL,
    SUMMARY,
    TAX,
    TOTAL,
    infer_commerce_role,
)
from strictstream.task.index import DECIMAL_AMOUNT
from strictstream.text.normalization import find_line_span
from strictstream.text.types import Span
from strictstream.validation.grounding.alignment import AlignedList, Alignment
from strictstream.validation.grounding.numbers import find_amounts

_MAX_PAGE_BREAK_LINES = 60  # Maximum footer and header lines between two rows.
_PATTERN_ROWS = 200
_MAX_TOTAL_DISTANCE = 2000  # Characters between the last row and the total.
_CELL_BREAK = re.compile(r"\t| \| ")
# `re` finds a literal first character much faster than a class.
_SEPARATED_ROWS = [re.compile(rf'{separator}(?<=[a-z"].)[0-9.]+[,;][0-9]') for separator in ",;"]
_SEPARATOR = re.compile(r";|,(?<![0-9],)(?=\S)|,(?<=\.[0-9]{2},)|,(?=[0-9]+\.[0-9])")
_NUMBER_LAST = re.compile(r"[0-9]\W*(?:\w{1,3}\W*)?\Z")
_TAX_LINE = re.compile(rf"(?!.*(?:{TOTAL.pattern})).*(?:{TAX.pattern}|%)")
_LABEL = re.compile(r'[ "<-]*[^\W\d][\w ./"]{0,40}[:=>]')
_LETTER = re.compile(r"[^\W\d]")
_ADD_ON = re.compile(r" *(?:[+>(]|incl|inkl|davon|dont|of which)")
_LIST_OF_ITEMS = re.compile(r"item|line|row|position|product|article|artikel|ligne", re.IGNORECASE)


class _LineShape(NamedTuple):
    cells: int
    amounts: int
    numbers: int
    opening: str  # A digit, a letter or a bullet.
    words_last: bool  # More than a unit or a tax code follows the last number.


class TableScanner:
    def __init__(self, alignment: Alignment, table: AlignedList) -> None:
        self._alignment = alignment
        self._mentions = alignment.search.mentions
        self._text = text = convert_separators(alignment.search.text)
        self._claimed: set[int] = set()
        # A currency symbol or a zero can align to any line.
        stray = {leaf.pointer for leaf in alignment.top.leaves if leaf.currency or not leaf.value}
        for start, end in [span for pointer, span in alignment.spans.items() if pointer not in stray]:
            self._claimed.add(text.rfind("\n", max(0, start - 400), start) + 1)
            if text.find("\n", start, end) >= 0:
                self._claimed.add(text.rfind("\n", start, end) + 1)
        # The line with most of a row's numbers is the template for other rows.
        self._rows: set[Span] = set()
        self._own: set[Span] = set()
        self._min_numbers = 9
        self._sum = Decimal(0)
        for row in table.rows:
            numbers = {alignment.spans.get(leaf.pointer) for leaf in row.leaves if isinstance(leaf.value, Decimal)}
            lines = [find_line_span(text, span[0]) for span in sorted(filter(None, numbers))]
            line = max(reversed(lines), key=lines.count) if lines else find_line_span(text, (row.anchor or (0, 0))[0])
            self._rows.add(line)
            self._own.update(lines)
            self._min_numbers = min(self._min_numbers, lines.count(line))
            if (amount := row.amount) and isinstance(amount.value, Decimal):
                self._sum += amount.value
        titled = {find_line_span(text, row.anchor[0]) for row in table.rows if row.anchor and row.title}
        labels = [_LABEL.match(text, *line) for line in self._rows] if titled and titled.isdisjoint(self._rows) else []
        words = {label and label[0] for label in labels}
        self._label = words.pop() if len(words) == 1 else None  # For key-value rows, such as "Amount: 12.00".
        amounts = (len(DECIMAL_AMOUNT.findall(text, *line)) for line in islice(self._rows, _PATTERN_ROWS))
        self._amounts = min(filter(None, amounts), default=0)

    @cached_property
    def _shapes(self) -> set[_LineShape]:
        return {self._compute_shape(*line) for line in islice(self._rows, _PATTERN_ROWS)}

    @cached_property
    def _cells(self) -> int:
        return min(shape.cells for shape in self._shapes)

    def find_unmatched_lines(self) -> list[Span]:
        first, last = min(self._rows), max(self._rows)
        if first == last and first[1] - first[0] >= 400:
            return []  # Prose without line structure.
        if all(self._is_total(*line) for line in self._rows):
            return []  # Each row is a whole document.
        low = max(start for start, _ in self._mentions.source_spans if start <= first[0])
        high = min(end for _, end in self._mentions.source_spans if end >= last[1])
        within = (line for line in iter_lines(self._text, first[1] + 1, last[0]) if self._is_row(*line))
        lines = [*self._scan_above(low, first[0]), *within, *self._scan_below(last[1] + 1, high)]
        sections = lines and SUBTOTAL.search(self._text, lines[0][1], first[0])
        if sections or (lines and not self._is_complete_without(lines)):
            return lines
        return self._find_by_sum(low, first[0], high)

    def _compute_shape(self, start: int, end: int) -> _LineShape:
        line = self._text[start:end].strip()
        opening = "0" if line[:1].isdigit() else "a" if line[:1].isalpha() else line[:1]
        numbers = len(parse_numbers(line, 0, len(line)))
        return _LineShape(
            len(_CELL_BREAK.findall(line)) + 1,
            len(DECIMAL_AMOUNT.findall(line)),
            numbers,
            opening,
            not _NUMBER_LAST.search(line[-8:]),
        )

    def _is_row(self, start: int, end: int) -> bool:
        if (
            start in self._claimed
            or start == end
            or (self._amounts and not DECIMAL_AMOUNT.search(self._text, start, end))
        ):
            return False
        if self._label:
            return self._text.startswith(self._label, start)
        shape = self._compute_shape(start, end)
        if self._min_numbers <= 1 and not _LETTER.search(self._text, start, end) and self._is_in_claimed_block(start):
            return False
        wrapped = DECIMAL_AMOUNT.fullmatch(self._text, start, end)
        if shape.cells < self._cells - (self._cells > 3) or (shape.numbers < self._min_numbers and not wrapped):
            return False
        if is_priced_row(self._text, start, end):
            return not CARRIED.search(self._text, start, end)
        if shape.amounts < self._amounts or _ADD_ON.match(self._text, start, end):
            return False
        if SUMMARY.search(self._text, start, end) and not self._is_full_row(shape):
            return False
        if not self._amounts:
            same = any((shape.cells, shape.opening) == (own.cells, own.opening) for own in self._shapes)
            titles = not shape.numbers and len(COLUMN_TITLE.findall(self._text, start, end)) > 1
            return same and not titles and (shape.cells > 1 or shape.opening != "a")
        if shape.words_last and not any(own.words_last for own in self._shapes):
            return False
        return shape.cells >= 3 or bool(DECIMAL_AMOUNT.findall(self._text, start, end)[-1].strip("0.,"))

    def _is_in_claimed_block(self, start: int) -> bool:
        """In a one-cell-per-line layout, a number belongs to the preceding text line."""
        for _ in range(6):
            start, end = find_line_span(self._text, max(0, start - 1))
            if start in self._claimed or _LETTER.search(self._text, start, end):
                break
        return start in self._claimed or SUMMARY.search(self._text, start, end) is not None

    def _is_full_row(self, shape: _LineShape) -> bool:
        """Statement rows can contain payment words, but unlike totals they fill every column."""
        return shape.cells >= 3 and shape.opening == "0" and shape in self._shapes

    @cached_property
    def _max_line_gap(self) -> int:
        """Maximum number of non-row lines between two rows; lower for less distinctive rows."""
        if self._label:
            return _MAX_PAGE_BREAK_LINES
        if not self._amounts:
            return 0
        return _MAX_PAGE_BREAK_LINES if self._amounts >= 2 or self._min_numbers >= 2 or self._cells >= 3 else 4

    def _has_no_rows(self, start: int, end: int) -> bool:
        """Fast path that skips ranges without amounts."""
        return bool(self._amounts) and not DECIMAL_AMOUNT.search(self._text, start, end)

    def _scan_above(self, low: int, end: int) -> list[Span]:
        if self._has_no_rows(low, end):
            return []
        found: list[Span] = []
        gap = 0
        while end > low and gap <= self._max_line_gap:
            line = max(low, self._text.rfind("\n", low, end - 1) + 1), end - 1
            if self._is_row(*line):
                found.append(line)
                gap = 0
            elif self._is_total(*line) and not SUBTOTAL.search(self._text, *line):
                break
            else:
                gap += 1
            end = line[0]
        if found and not self._amounts and not self._min_numbers:
            found.pop()  # Without numbers, assume that the first line is the header.
        return found[::-1]

    def _scan_below(self, start: int, high: int) -> Iterator[Span]:
        """After a total, accept only priced rows and rows before another subtotal. Stop at a copy of the table."""
        gap, closed = 0, False
        section: list[Span] = []
        own = {self._text[slice(*line)] for line in self._rows}
        for line in iter_lines(self._text, start, high):
            if closed and self._text[slice(*line)] in own:
                return
            if self._is_row(*line):
                gap = 0
                section.append(line)
                if not closed or is_priced_row(self._text, *line):
                    yield section.pop()
            elif (gap := gap + 1) > self._max_line_gap:
                return
            elif self._is_total(*line):
                yield from section if SUBTOTAL.search(self._text, *line) else ()
                closed, section = True, []
                if self._has_no_rows(line[1], high):
                    return

    def _find_by_sum(self, low: int, start: int, high: int) -> list[Span]:
        """Return the unmatched lines, of any shape, that make the rows sum to the printed total."""
        text = self._text
        others: list[Span] = []
        total, last = Decimal(0), max(self._rows)[1]
        for line in iter_lines(text, start, min(high, last + _MAX_TOTAL_DISTANCE)):
            if line[0] in self._claimed and line[1] <= last:
                continue
            if TOTAL.search(text, *line) and (amount := self._get_last_amount(line)):
                total += amount  # Each section has a subtotal.
                if line[0] > last:
                    break
                continue
            if line[0] not in self._claimed and not ADJUSTMENT.search(text, *line) and self._get_last_amount(line):
                others.append(line)
        else:
            return []
        shortfall = total - self._sum - sum(map(self._get_last_amount, others))
        while shortfall > 0 and start > low:
            line = find_line_span(text, start - 1)
            if line[0] in self._claimed or not (amount := self._get_last_amount(line)):
                break
            shortfall, start, others = shortfall - amount, line[0], [line, *others]
        return others if not shortfall and total != self._sum else []

    def _get_last_amount(self, line: Span) -> Decimal:
        amounts = self._mentions.find_amounts_between(max(line[0], line[1] - 6), line[1])
        return next((mention.candidates[0] for mention in reversed(amounts) if not mention.is_fragment), Decimal(0))

    def _is_total(self, start: int, end: int) -> bool:
        text = self._text
        if not DECIMAL_AMOUNT.search(text, start, end) or not TOTAL.search(text, start, end):
            return False
        return not CARRIED.search(text, start, end) and not is_priced_row(text, start, end)

    def _is_complete_without(self, lines: list[Span]) -> bool:
        """Whether the predicted rows already equal a printed sum, so that `lines` are only breakdowns."""
        rest = [self._mentions.find_amounts_between(*line) for line in lines]
        with_them = self._sum + sum(amounts[-1].candidates[0] for amounts in rest if amounts)
        table = self._own.union(lines)

        def is_printed(value: Decimal, after: int) -> bool:
            for mention in find_amounts(self._mentions, value, after, len(self._text)):
                line = find_line_span(self._text, mention.start)
                # A page subtotal or a tax base covers only some rows.
                partial = CARRIED.search(self._text, *line) or _TAX_LINE.match(self._text, *line)
                if value in mention.candidates and line not in table and not partial:
                    return True
            return False

        if not self._sum or is_printed(with_them, 0):
            return False
        if not is_priced_row(self._text, *lines[0]) and len(rest[0]) > 2 and self._sum in rest[0][0].candidates:
            return True  # The totals are in one line, under their own headers.
        return is_printed(self._sum, lines[-1][1]) or any(one.value == self._sum for one in self._alignment.top.leaves)


def convert_separators(text: str) -> str:
    """Replace CSV separators with tabs, preserving offsets."""
    return _SEPARATOR.sub("\t", text) if any(row.search(text) for row in _SEPARATED_ROWS) else text


def iter_lines(text: str, start: int, high: int) -> Iterator[Span]:
    while start < high:
        end = text.find("\n", start, high)
        end = high if end < 0 else end
        yield start, end
        start = end + 1


def find_missing_rows(alignment: Alignment, table: AlignedList) -> Problem | None:
    if not table.rows:
        lines = _find_any_rows(alignment) if _is_for_items(alignment, table) else []
    elif all(row.anchor and len(row.leaves) > 1 for row in table.rows):
        blocks = find_unmatched_blocks(alignment.search.text, [row.anchor for row in table.rows if row.anchor])
        lines = TableScanner(alignment, table).find_unmatched_lines() if blocks is None else blocks
    else:
        return None
    if not lines:
        return None
    content = alignment.search.mentions.text.content
    quoted = "; ".join(f'"{" ".join(content[start:end].split())[:120]}"' for start, end in lines[:3])
    message = f"The list has {len(table.rows)} rows, and the document's table has more, such as {quoted}."
    return Problem(Reason.VALIDATION, message, table.pointer)


def _is_for_items(alignment: Alignment, table: AlignedList) -> bool:
    """Whether an empty list is meant for line items."""
    roles = [infer_commerce_role(field.name) for field in table.item.fields]
    if table.item.derived or any(len(row.leaves) > 1 for other in alignment.top.tables for row in other.rows[:1]):
        return False
    named = _LIST_OF_ITEMS.search(table.name) and not infer_commerce_role(table.name).extra
    return any(role.quantity for role in roles) or bool(named and any(role.money for role in roles))


def _find_any_rows(alignment: Alignment) -> list[Span]:
    """Return lines that are priced rows, follow column headers, or sum to the next total."""
    text = convert_separators(alignment.search.text)
    run: list[Span] = []
    titled = -1
    for number, line in enumerate(iter_lines(text, 0, len(text))):
        if not DECIMAL_AMOUNT.search(text, *line):
            titled = number + 3 if len(set(COLUMN_TITLE.findall(text, *line))) > 1 else titled
        elif is_priced_row(text, *line):
            return [line]
        elif not SUMMARY.search(text, *line):
            if number <= titled:
                return [line]
            run.append(line)
        elif run:
            *parts, total = (alignment.search.mentions.find_amounts_between(*each)[-1:] for each in (*run, line))
            if len(run) > 1 and total and sum(part[0].candidates[0] for part in parts if part) in total[0].candidates:
                return run
            run = []
    return []
