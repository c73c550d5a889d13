"""Grounds amounts that follow from printed ones: a sum of tax lines, a percentage discount, a net of included tax."""

from decimal import Decimal
from itertools import permutations

from strictstream.domains.commerce.printed_terms import DocumentTerms, extend_row
from strictstream.domains.commerce.summary_lines import (
    PERCENTAGE,
    LineKind,
    SummaryLine,
    list_amounts,
    parse_rates,
    read_summary_lines,
)
from strictstream.task.domain import FieldRole
from strictstream.text.entities import EntityIndex
from strictstream.text.normalization import find_line_span
from strictstream.text.types import Span

_CENT = Decimal("0.01")
_MAX_SUMMANDS = 12
_MAX_ROW_NUMBERS = 8


def find_derived_amount(mentions: EntityIndex, value: Decimal, role: FieldRole, row_line: Span | None) -> Span | None:
    if not (value and (role.money or role.charge)):
        return None
    if row_line is not None:
        # The line alone is tried first, since the numbers of a page footer below it would displace the row's.
        rows = (row_line, extend_row(mentions.folded, row_line)) if role.deduction and row_line[1] else ()
        return next(filter(None, (_find_row_discount(mentions, abs(value), row) for row in rows)), None)
    if not (role.tax or role.deduction or role.charge or role.net):
        return None
    lines = read_summary_lines(mentions)
    if role.tax:
        return _find_sum(lines, LineKind.TAX, value)
    if role.charge:
        return _find_sum(lines, LineKind.CHARGE, value)
    if role.deduction:
        return _find_sum(lines, LineKind.DISCOUNT, value, ignore_sign=True) or _find_discount_rate(lines, abs(value))
    totals = [line.amount for line in lines if line.kind is LineKind.TOTAL and line.amount]
    if DocumentTerms(mentions).is_tax_included():
        spans = (_find_sum(lines, LineKind.TAX, total - value, min_count=1) for total in set(totals) - {value})
        if span := next(filter(None, spans), None):
            return span
    return _find_adjusted_subtotal(mentions, lines, value)


def _find_adjusted_subtotal(mentions: EntityIndex, lines: list[SummaryLine], net: Decimal) -> Span | None:
    """Return the span of the discounts and charges directly above a tax that turn the amount above them into `net`."""
    lines = [line for line in lines if line.amount]
    for index, tax in enumerate(lines):
        if tax.kind is not LineKind.TAX:
            continue
        subtotal = net
        for line in reversed(lines[max(0, index - _MAX_SUMMANDS) : index]):
            if not line.amount or line.kind not in (LineKind.DISCOUNT, LineKind.CHARGE):
                break
            subtotal += abs(line.amount) if line.kind is LineKind.DISCOUNT else -line.amount
            above = find_line_span(mentions.folded, max(0, find_line_span(mentions.folded, line.start)[0] - 1))
            totals = (one.amount for one in lines[: lines.index(line)][-1:] if one.kind is LineKind.TOTAL)
            if subtotal != net and subtotal in (*totals, *list_amounts(mentions, *above)[-1:]):
                return line.start, lines[index - 1].end
    return None


def _find_sum(
    lines: list[SummaryLine], kind: LineKind, value: Decimal, *, min_count: int = 2, ignore_sign: bool = False
) -> Span | None:
    """Return the span of the consecutive lines of `kind` whose amounts add up to `value`."""
    parts = [(line, line.amount) for line in lines if line.kind is kind and line.amount]
    for index, (first, _) in enumerate(parts):
        total = Decimal(0)
        for count, (last, amount) in enumerate(parts[index : index + _MAX_SUMMANDS], 1):
            total += abs(amount) if ignore_sign else amount
            if count >= min_count and total == (abs(value) if ignore_sign else value):
                return first.start, last.end
    return None


def _find_discount_rate(lines: list[SummaryLine], discount: Decimal) -> Span | None:
    """Return the line that prints only a rate, at which `discount` is taken off a printed total or gives one."""
    totals = [abs(line.amount) for line in lines if line.kind is LineKind.TOTAL and line.amount]
    bases = [*totals, *(total + discount for total in totals)]
    for line in lines:
        is_rate_only = line.kind is LineKind.DISCOUNT and line.amount is None
        if is_rate_only and any(abs(base * rate - discount) < _CENT for rate in line.rates for base in bases):
            return line.start, line.end
    return None


def _find_row_discount(mentions: EntityIndex, discount: Decimal, row: Span) -> Span | None:
    """Return the percentage that is `discount` or yields it, if the row's numbers show that it is not a tax rate."""
    text = mentions.folded
    numbers = [abs(number) for number in list_amounts(mentions, *row) if number][-_MAX_ROW_NUMBERS:]
    rates = parse_rates(text, *row)[:_MAX_ROW_NUMBERS]
    # Each is a full price, its rounding error, and a number that may be the discounted price.
    prices = [(full, _CENT, reduced) for full, reduced in permutations(numbers, 2)]
    for quantity, price, reduced in permutations(numbers, 3):
        prices += [(quantity * price / base, _CENT + quantity * _CENT / base / 2, reduced) for base in (1, 100, 1000)]
    for percentage in list(PERCENTAGE.finditer(text, *row))[:_MAX_ROW_NUMBERS]:
        rate = Decimal(percentage[1].replace(",", ".")) / 100
        multipliers = [Decimal(1), *(1 + sign * other for other in rates if other != rate for sign in (1, -1))]
        for full, tolerance, reduced in prices:
            is_discount = rate * 100 == discount or abs(full * rate - discount) < _CENT
            max_error = min(tolerance, full * rate / 4)
            if is_discount and any(abs(full * (1 - rate) * each - reduced) <= max_error for each in multipliers):
                return percentage.span()
    return None
