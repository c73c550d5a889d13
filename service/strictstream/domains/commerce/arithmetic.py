"""Arithmetic relations between the numbers in a table line."""

import re
from decimal import Decimal

from strictstream.domains.commerce.vocabulary import TAX, TOTAL
from strictstream.task.index import DECIMAL_AMOUNT
from strictstream.text.amounts import has_product, parse_number
from strictstream.text.normalization import find_line_span

_NUMBER = re.compile(r"(?<![0-9.,/:-])[0-9]+(?:[.,'\u00a0][0-9]+)*(?![0-9/:]|[.,][0-9]| ?%)")


def parse_numbers(text: str, start: int, end: int) -> list[dict[str, Decimal]]:
    """Return all parses of each number in a line. Too permissive for grounding."""
    return [parses for number in _NUMBER.findall(text, start, end) if (parses := parse_number(number))]


def is_priced_row(text: str, start: int, end: int) -> bool:
    """Whether a line ends in the product of a quantity and a price."""
    numbers = parse_numbers(text, start, end)
    return len(numbers) >= 3 and DECIMAL_AMOUNT.search(text, start, end) is not None and has_product(numbers)


def has_explicit_quantity(text: str, start: int, end: int) -> bool:
    """Whether the line's amount is the product of a price and a quantity other than 1."""
    numbers = [parses for parses in parse_numbers(text, start, end) if 1 not in parses.values()]
    return len(numbers) >= 3 and has_product(numbers)


def has_tax_amount(text: str) -> bool:
    """Whether any line has a nonzero tax amount."""
    for word in TAX.finditer(text):
        start, end = find_line_span(text, word.start())
        amounts = DECIMAL_AMOUNT.findall(text, word.end(), end)
        if amounts and amounts[-1].strip("0.,") and not TOTAL.search(text, start, word.start()):
            return True
    return False
