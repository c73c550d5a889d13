"""Confirms amounts by arithmetic, on any schema: a coincidental sum is unlikely."""

from decimal import Decimal
from functools import cached_property
from itertools import combinations, islice

from strictstream.validation.grounding.alignment import AlignedRow

_MAX_AMOUNTS = 12
_CASH_STEP = Decimal("0.05")


class SumIndex:
    def __init__(self, top: AlignedRow) -> None:
        self._top = top

    @cached_property
    def summed_pointers(self) -> set[str]:
        """The amounts that equal the sum of a list, or that are part of an equation with it or with two others."""
        amounts = self._amounts
        pointers = {pointer for pointer, value in amounts.items() if value in self._row_sums}
        for (first, one), (second, other) in combinations(amounts.items(), 2):
            results = [one + other, *[total + step for total in self._row_sums for step in (one - other, other - one)]]
            totals = [key for key, value in amounts.items() if value in results and key not in (first, second)]
            if totals and one != other:
                pointers.update((first, second, *totals))
        return pointers

    @cached_property
    def is_balanced(self) -> bool:
        """Whether a list's sum and at most one other amount give the largest amount, so that none is missing."""
        values = list(self._amounts.values())
        total = max(values, key=abs, default=None)
        return any(total == row_sum + value for row_sum in self._row_sums for value in (Decimal(0), *values))

    @cached_property
    def _amounts(self) -> dict[str, Decimal]:
        amounts = {
            leaf.pointer: value for leaf in self._top.leaves if isinstance(value := leaf.value, Decimal) and value
        }
        return dict(islice(amounts.items(), _MAX_AMOUNTS))

    @cached_property
    def _row_sums(self) -> list[Decimal]:
        """Not a set, because hashing a Decimal costs more than a few comparisons."""
        tables = ([row.amount.value for row in table.rows if row.amount] for table in self._top.tables)
        return [sum((one for one in values if isinstance(one, Decimal)), Decimal(0)) for values in tables if values]


def is_multiplied_out(row: AlignedRow) -> bool:
    """Whether two of the row's numbers multiply to its amount, or it has no three numbers."""
    factors = [leaf.value for leaf in row.leaves if isinstance(leaf.value, Decimal) and leaf is not row.amount]
    if len(factors) < 2 or not (row.amount and isinstance(amount := row.amount.value, Decimal)):
        return True
    return any(abs(abs(one * other) - abs(amount)) < _CASH_STEP for one, other in combinations(factors, 2))


def is_cash_rounding(value: object, unrounded: object) -> bool:
    """Whether `value` is `unrounded`, rounded to a multiple of 0.05."""
    if not isinstance(value, Decimal) or not isinstance(unrounded, Decimal):
        return False
    return 0 < abs(value - unrounded) < _CASH_STEP and value.adjusted() < 12 and not value % _CASH_STEP
