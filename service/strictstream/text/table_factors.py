"""Finds the columns of a table whose product is another column."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import permutations, product

from strictstream.text.table_cells import Cell

type Rows = Sequence[Sequence[Cell]]  # All rows have the same cell types.

_MAX_FACTOR_COLUMNS = 7  # The search for a product is quartic in this.
_ROUNDING = Decimal("0.02")


def find_factors(rows: Rows, title_roles: Sequence[str | None] = ()) -> dict[str, int]:
    """Find columns with quantity * price - deduction = amount in most rows, preferring no deduction."""
    columns = [index for index, cell in enumerate(rows[0]) if cell.numbers][-_MAX_FACTOR_COLUMNS:]

    def iter_candidates() -> Iterator[tuple[int, int, int, tuple[int, ...]]]:
        for indexes in (*permutations(columns, 3), *permutations(columns, 4)):
            if indexes[0] < indexes[1] < indexes[2] and all(rows[0][i].type == "number" for i in indexes[:3]):
                values = (product(*(row[index].numbers for index in indexes)) for row in rows)
                hit_count = sum(any(_is_product(*each) for each in row) for row in values)
                if hit_count * 2 > len(rows):
                    yield hit_count, -len(indexes), sum(indexes[:3]), indexes

    def rank_as_quantity(index: int) -> tuple[int, ...]:
        by_title = {"quantity": -1, "price": 1}.get(title_roles[index] or "", 0) if title_roles else 0
        fraction_count = sum(row[index].numbers[0] % 1 != 0 for row in rows)
        has_unit = any(char.islower() for char in rows[0][index].text)
        cents_count = sum(len(row[index].candidates[0].partition(".")[2]) > 1 for row in rows)
        return by_title, cents_count, -has_unit, fraction_count

    if (best := max(iter_candidates(), default=None)) is None:
        return {}
    indexes = (*sorted(best[-1][:2], key=rank_as_quantity), *best[-1][2:])
    return dict(zip(("quantity", "price", "amount", "deduction"), indexes, strict=False))


def _is_product(quantity: Decimal, price: Decimal, amount: Decimal, deduction: Decimal = Decimal(0)) -> bool:
    gross = abs(quantity * price)
    return quantity != 0 and any(
        abs(net - abs(amount)) <= _ROUNDING for net in (gross - abs(deduction), gross * (1 - abs(deduction) / 100))
    )
