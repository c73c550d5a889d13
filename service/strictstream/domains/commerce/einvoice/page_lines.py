"""Reads the item rows of an e-invoice's visible page: those in which quantity times price gives the amount."""

import re
from dataclasses import dataclass
from decimal import Decimal

from strictstream.text.entities import EntityIndex
from strictstream.text.table_cells import Cell, split_delimited
from strictstream.text.table_factors import find_factors
from strictstream.text.types import Span

_ROW = re.compile(r"^[^\n\t]{0,300}(?:\t[^\n\t]{0,300}){3,20}$", re.MULTILINE)
_FIELD_BY_FACTOR = {"quantity": "quantity", "price": "unit_price", "deduction": "discount", "amount": "amount"}


@dataclass(frozen=True, slots=True)
class PageRow:
    span: Span
    cells: list[Cell]
    fields: dict[str, Cell]  # By the name of a line's field.

    @property
    def is_unambiguous(self) -> bool:
        """Whether each number has one reading, the decimals identify the price, and one cell is the description."""
        description = self.fields["description"]
        numbers = [cell for cell in self.fields.values() if cell is not description]
        quantity, price = (self.fields[name].candidates[0].partition(".")[2] for name in ("quantity", "unit_price"))
        other_texts = [cell.text for cell in self.cells if cell.type == "text" and cell is not description]
        return (
            all(len(cell.candidates) == 1 for cell in numbers)
            and len(quantity) < len(price)
            and all(" " not in text and " " in description.text for text in other_texts)
        )

    def to_line(self) -> dict[str, str | None]:
        values = {name: cell.candidates[0] for name, cell in self.fields.items() if cell.candidates}
        return {"description": self.fields["description"].text} | {
            name: values.get(name) for name in _FIELD_BY_FACTOR.values()
        }


def find_page_rows(entities: EntityIndex) -> list[PageRow]:
    rows = []
    for line in _ROW.finditer(entities.text.content):
        cells = split_delimited(entities, *line.span())
        texts = [cell for cell in cells if cell.type == "text"]
        if texts and (factors := find_factors([cells])):
            fields = {_FIELD_BY_FACTOR[name]: cells[index] for name, index in factors.items()}
            fields["description"] = max(texts, key=lambda cell: sum(map(str.isalpha, cell.text)))
            rows.append(PageRow(line.span(), cells, fields))
    return rows


def is_complete_table(rows: list[PageRow], entities: EntityIndex, line_total: Decimal, totals: set[Decimal]) -> bool:
    """Whether `rows` add up to `line_total`, and no neighbouring line may be a wrapped part of a description.

    So the rows must be consecutive, and the next line must print one of the invoice's `totals`.
    """
    if not rows or not all(row.is_unambiguous for row in rows):
        return False
    content, start, end = entities.text.content, rows[0].span[0], rows[-1].span[1]
    following = entities.find_amounts_between(end, end + 1 + len(content[end + 1 :].partition("\n")[0]))
    return (
        sum(row.fields["amount"].numbers[0] for row in rows) == line_total
        and content.count("\n", start, end) == len(rows) - 1
        and any(value and abs(value) in {line_total, *totals} for amount in following for value in amount.candidates)
        and not _may_start_description(content[: max(0, start - 1)].rpartition("\n")[2])
    )


def _may_start_description(line: str) -> bool:
    """A table's header has several cells, and the wrapped end of a column title is one word."""
    return "\t" not in line.strip() and " " in line.strip()
