"""Checks that the numbers of one field of a list come from one column, the right one, and keep its signs."""

import re
from collections import Counter, defaultdict
from collections.abc import Container
from decimal import Decimal
from itertools import islice

from strictstream.text.quantities import has_currency
from strictstream.validation.grounding.converters.debits import list_debit_signals
from strictstream.validation.labels.rivals import overlaps
from strictstream.validation.labels.rows import Cell, CellChecker
from strictstream.validation.labels.sums import is_multiplied_out
from strictstream.validation.labels.verdicts import Candidate, Status, Verdict

_CENTS = re.compile(r"[.,][0-9]{2}(?:00)?\Z")
_SAMPLE_SIZE = 8  # Rows.
_MAX_POSITIONS = 3


class ColumnChecker(CellChecker):
    def check_cells(self, cells: list[Cell], labelled: Container[str], ordered: Container[str]) -> None:
        """`labelled` has the pointers of values under their header, `ordered` of those in header order."""
        cells = [cell for cell in cells if isinstance(cell.leaf.value, Decimal) and cell.is_inline]
        if not cells:
            return
        self._check_positions(cells)
        self._check_titles(cells)
        if cells[0].leaf.role.quantity:
            self._check_quantities(cells, ordered)
        signals = self._check_signs(cells)
        if not (self._alignment.top.domain.checks_rows or cells[0].leaf.pointer in labelled or "balance" in signals):
            self._check_choice(cells, is_ordered=cells[0].leaf.pointer in ordered)

    def _check_positions(self, cells: list[Cell]) -> None:
        """Among lines with equally many numbers, find the only value whose index differs from the others'."""
        if len(cells) < 2 or len(set(map(self._count_following_words, cells))) == 1:
            return  # The column is regular, so no line is parsed.
        groups: dict[int, list[tuple[Cell, list[Candidate], set[int]]]] = defaultdict(list)
        for cell in cells:
            numbers = self._list_numbers(cell.row)
            printed = {abs(Decimal(one.value)) for one in numbers if overlaps(one.span, cell.span)}
            if indexes := {index for index, one in enumerate(numbers) if abs(Decimal(one.value)) in printed}:
                groups[len(numbers)].append((cell, numbers, indexes))
        for group in groups.values():
            counts = Counter(index for _, _, indexes in group for index in indexes)
            usual = [index for index, count in counts.items() if count == len(group) - 1]
            for cell, numbers, indexes in group if len(group) not in counts.values() else ():
                rivals = tuple(numbers[at] for at in usual if at not in indexes and Decimal(numbers[at].value))
                if rivals and len(group) > 2:
                    self._contradict(cell, rivals, "is not in the column that the other rows use")
                elif rivals:
                    self.verdicts[cell.leaf.pointer] = Verdict(Status.UNDECIDED, rivals=rivals)

    def _count_following_words(self, cell: Cell) -> int:
        return len(self._mentions.folded[cell.span[1] : cell.row.line[1]].split())

    def _check_titles(self, cells: list[Cell]) -> None:
        """A number that is only printed in the row's text, as in "box of 100", may not be the field's."""
        for cell in cells:
            row = cell.row
            is_in_title = row.title and row.anchor and overlaps(cell.span, row.anchor) and not is_multiplied_out(row)
            if is_in_title and (spare := self._select_spare(row, self._list_numbers(row))):
                self.verdicts.setdefault(cell.leaf.pointer, Verdict(Status.UNDECIDED, rivals=spare))

    def _check_quantities(self, cells: list[Cell], ordered: Container[str]) -> None:
        """A quantity and a price also multiply out if they are swapped. Usually only a price has cents."""
        text, spans = self._mentions.folded, self._alignment.spans
        for row, leaf, span in cells[:_SAMPLE_SIZE]:
            is_priced = has_currency(text, *span)
            if not (is_priced or _CENTS.search(text, *span)):
                return
            for price in (one for one in row.leaves if one.role.money and not (one.role.line_total or one.role.extra)):
                other = None if price.pointer in ordered and leaf.pointer in ordered else spans.get(price.pointer)
                if other and other != span and (is_priced or text[slice(*other)].isdigit()):
                    rival = Candidate(str(price.value), other)
                    self.verdicts[leaf.pointer] = Verdict(Status.UNDECIDED, rivals=(rival,))
                    return

    def _check_signs(self, cells: list[Cell]) -> set[str]:
        """Return the signals that make an unsigned amount negative. They must do so in every row."""
        mentions = self._mentions
        values = [(cell, value) for cell in cells if isinstance(value := cell.leaf.value, Decimal) and value]
        debits = list(islice(((cell, value) for cell, value in values if value < 0), _SAMPLE_SIZE))
        used = {signal for cell, value in debits for signal in list_debit_signals(mentions, value, cell.span)}
        if not used and (debits or "negativ" not in cells[0].leaf.field.description.lower()):
            return used
        for cell, value in values:
            signals = list_debit_signals(mentions, -value, cell.span) if value > 0 else []
            if not used.isdisjoint(signals):
                self._contradict(cell, (), "lacks the minus sign that other rows have for a debit", is_proof=True)
            elif signals and not used:
                self.verdicts[cell.leaf.pointer] = Verdict(Status.UNDECIDED)
                break
        return used

    def _check_choice(self, cells: list[Cell], *, is_ordered: bool) -> None:
        """No header names the column, so one row decides for all rows that take the same position in their lines."""
        positions: set[tuple[bool, ...]] = set()
        for cell in cells[:_SAMPLE_SIZE]:
            numbers = self._list_numbers(cell.row)
            position = tuple(overlaps(one.span, cell.span) for one in numbers)
            if position in positions or len(positions) == _MAX_POSITIONS:
                continue
            own = {one.value for one in numbers if overlaps(one.span, cell.span)}
            others = [one for one in numbers if one.value not in own and Decimal(one.value)]
            is_only_number = sum(isinstance(leaf.value, Decimal) for leaf in cell.row.leaves) == 1
            spare = self._select_spare(cell.row, others)
            if rivals := spare or (() if is_ordered or is_only_number else tuple(others)):
                self.verdicts.setdefault(cell.leaf.pointer, Verdict(Status.UNDECIDED, rivals=rivals))
                positions.add(position)
