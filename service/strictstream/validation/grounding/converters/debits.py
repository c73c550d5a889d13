"""Grounds a negative amount that a statement prints without a sign."""

import re
from collections.abc import Iterator
from decimal import Decimal

from strictstream.text.entities import EntityIndex
from strictstream.text.normalization import find_line_span
from strictstream.text.types import Span
from strictstream.validation.grounding.numbers import find_amounts

_MAX_LINES_ABOVE = 4
_MAX_HEADER_DISTANCE = 6000  # Characters.
_DEBIT = r"d[eé]bit[os]?|withdrawals?|(?:paid|money) out|soll|belastung(?:en)?|cargos?|debe|dare|uscite|af"
_DEBIT_MARK = re.compile(rf"[ \t]?(?:s|d|dr|db|{_DEBIT})\.?(?=[\t\n]|  | [0-9]|\Z)")
_DEBIT_HEADER = re.compile(rf"(?<=\t)(?:{_DEBIT})\b[^\t\n0-9]{{0,12}}(?=[\t\n])")


def find_debit(mentions: EntityIndex, value: Decimal, low: int, high: int) -> Iterator[Span]:
    """Yield the unsigned amounts that a suffix, the column's header or the running balance shows to be debits."""
    for amount in find_amounts(mentions, value, low, high) if value < 0 else ():
        if amount.candidates == (-value,) and list_debit_signals(mentions, value, (amount.start, amount.end)):
            yield amount.start, amount.end


def list_debit_signals(mentions: EntityIndex, value: Decimal, span: Span) -> list[str]:
    """Return the names of the signals by which the amount at `span` is the negative `value`."""
    text = mentions.folded
    if "-" in text[max(0, span[0] - 2) : span[1] + 1] or text[span[0]] == "(":
        return []
    signals = {
        "suffix": _DEBIT_MARK.match(text, span[1]),
        "column": _is_in_debit_column(text, span[0]),
        "balance": _changes_balance(mentions, value, span),
    }
    return [name for name, is_present in signals.items() if is_present]


def _is_in_debit_column(text: str, position: int) -> bool:
    start, end = find_line_span(text, position)
    for header in _DEBIT_HEADER.finditer(text, max(0, start - _MAX_HEADER_DISTANCE), start):
        low, high = find_line_span(text, header.start())
        is_aligned = text.count("\t", low, high) == text.count("\t", start, end)
        if is_aligned and text.count("\t", low, header.start()) == text.count("\t", start, position):
            return True
    return False


def _changes_balance(mentions: EntityIndex, value: Decimal, span: Span) -> bool:
    """Whether the last number of the line is that of a line shortly above, plus `value`."""
    start, end = find_line_span(mentions.folded, span[0])
    balances = [amount for amount in mentions.find_amounts_between(start, end) if amount.start >= span[1]]
    for _ in range(_MAX_LINES_ABOVE if balances else 0):
        if start <= 0:
            break
        start, end = find_line_span(mentions.folded, start - 1)
        above = mentions.find_amounts_between(start, end)
        if above and any(previous + value in balances[-1].candidates for previous in above[-1].candidates):
            return True
    return False
