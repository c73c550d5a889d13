"""Reproduces a number from the figures, times and dates of a quote, in one arithmetic step."""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from decimal import Decimal
from itertools import combinations, permutations, product

from strictstream.schema.field_terms import MONEY
from strictstream.schema.fields import CENTS, MANTISSA
from strictstream.task.domain import split_name
from strictstream.text.number_words import WEAK_NUMBERS, WORD_NUMBERS
from strictstream.text.quantities import read_scale
from strictstream.validation.grounding.converters.phrases import NEGATIVE_WORD
from strictstream.validation.grounding.leaves import Leaf
from strictstream.validation.grounding.support.claims import Claim, Quote
from strictstream.validation.grounding.support.dates import count_weekdays, list_base_dates
from strictstream.validation.grounding.support.words import has_negation
from strictstream.validation.grounding.times import TIME, read_clock

_MAX_OPERANDS = 8  # With more, some result equals the value by coincidence.
_MAX_FACTOR = 12
_MAX_FACTOR_OPERANDS = 2  # In a quote whose figure is multiplied by another value of the answer.
_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)?")
_MULTIPLIERS = {
    "quarter": Decimal("0.25"),
    "half": Decimal("0.5"),
    "dozen": Decimal(12),
    "hundred": Decimal(100),
    "thousand": Decimal(1000),
}
_ATTACHED_NUMBER = re.compile(r"(?<![0-9.,])(?<![0-9]:)[0-9]++(?:[.,][0-9]+)*+(?!:[0-9])")
_SECONDS = {"second": 1, "minute": 60, "hour": 3600}
# By the calendar, and in working time.
_PERIOD_FACTORS: dict[str, dict[str, tuple[int, ...]]] = {
    "hour": {"minute": (60,)},
    "day": {"hour": (24, 8)},
    "week": {"day": (7, 5), "hour": (40,)},
    "month": {"day": (30,), "week": (4,)},
    "year": {"day": (365,), "week": (52,), "month": (12,)},
}
_PERIODIC_NAME = re.compile(r"annual|year|month|quarter|week")
_PAYMENT_COUNTS = (2, 3, 4, 12, 24, 26, 52, 2080)  # Of shorter pay periods in a longer one.
_RATIO_NAME = re.compile(r"rate|ratio|growth|margin|change|share")
_MONEY_UNITS = (None, MANTISSA, "thousands", "millions", "billions")
_RATIO_UNITS = ("percent", "fraction", "bps")
_UNIT_POWERS = {"percent": -2, "bps": -4, "thousands": 3, "millions": 6, "billions": 9}
_AMOUNT_WORDS = MONEY | {
    "total",
    "subtotal",
    "balance",
    "tax",
    "premium",
    "deposit",
    "value",
    "charge",
    "limit",
    "tip",
    "payment",
    "refund",
}
_TOTAL_WORDS = frozenset({"total", "sum", "combined", "net", "difference", "remaining", "count"})
_MAX_SMALL_NUMBER = 100


def is_money(leaf: Leaf) -> bool:
    is_named = leaf.role.money or not _AMOUNT_WORDS.isdisjoint(split_name(leaf.field.name))
    return leaf.field.unit == CENTS or (is_named and leaf.field.unit in _MONEY_UNITS)


def supports_number(value: Decimal, claim: Claim, quote: Quote) -> bool:
    leaf, unit = claim.leaf, claim.leaf.field.unit
    if value in claim.totals or (unit in (None, CENTS, MANTISSA) and abs(value) in _read_attached_numbers(leaf, quote)):
        return True
    figures, spelled = _read_figures(quote), _read_spelled(quote)
    if len(figures) + len(spelled) > _MAX_OPERANDS:
        return not is_money(leaf) and value in _list_intervals(claim, quote)
    if not is_money(leaf):
        if not value and has_negation(quote.text):
            return True
        if any(_is_rounding(value, interval) for interval in _list_intervals(claim, quote)):
            return True
        if (
            leaf.is_normalized
            and not (quote.measures or any(map(str.isdigit, quote.text)))
            and _is_idiom(value, spelled, unit)
        ):
            return True
    operands = [operand for operand in (*figures, *spelled) if operand not in (0, 1)]
    base_value = value.scaleb(_UNIT_POWERS.get(unit or "", 0))
    if unit in _RATIO_UNITS or _RATIO_NAME.search(leaf.field.name.lower()):
        scales = [Decimal(1).scaleb(-_UNIT_POWERS.get(unit, 0))] if unit else [Decimal(1), Decimal(100)]
        ratios = (ratio for one, other in permutations(operands, 2) for ratio in (one / other, one / other - 1))
        if any(_is_rounding(value, ratio * scale, is_ratio=True) for ratio, scale in product(ratios, scales)):
            return True
    if value < 0 and not leaf.role.money and NEGATIVE_WORD.search(quote.folded) and -base_value in figures:
        return True
    if value in spelled and unit is None and value != 1:
        return True
    if leaf.role.money:  # Commerce amounts are paid as they are, so only the domain's own rules derive them.
        return False
    results = list(_list_products(claim, operands, spelled))
    # Small whole numbers combine to almost any other, so such a result needs a field that asks for a total.
    is_total = not _TOTAL_WORDS.isdisjoint(split_name(leaf.field.name))
    if is_total or abs(value) > _MAX_SMALL_NUMBER or value % 1:
        results += _list_results([figure for figure in figures if figure not in (0, 1)], quote)
    return any(_is_rounding(base_value, result) for result in results)


def _is_idiom(value: Decimal, spelled: list[Decimal], unit: str | None) -> bool:
    """Match "ground floor", "a baker's dozen", and a spelled count of periods whose unit is unknown."""
    factors = [factor for by_unit in _PERIOD_FACTORS.values() for factor in by_unit.get(unit or "", ())]
    is_near = any(abs(value - number) <= number / 10 for number in spelled)
    return value in (0, 1) or is_near or any(value == number * factor for number, factor in product(spelled, factors))


def _is_rounding(value: Decimal, exact: Decimal, *, is_ratio: bool = False) -> bool:
    """Whether `value` is `exact` to two decimals, or a ratio to its own last decimal."""
    decimal_count = max(1 if is_ratio and abs(value) >= 1 else 2, -int(value.normalize().as_tuple().exponent))
    return abs(value - exact) <= Decimal(5).scaleb(-decimal_count - 1) and bool(value) == bool(exact)


def _read_figures(quote: Quote) -> list[Decimal]:
    """Return the numbers in digits, with their scale applied and percentages as fractions."""
    quantities = (one for one in quote.quantities.numbers if quote.covers_offset(one.start))
    return [
        one.number.scaleb(one.power + _UNIT_POWERS.get(one.unit or "", 0))
        for one in quantities
        if not quote.mentions.folded[one.start].isalpha()
    ]


def _read_spelled(quote: Quote) -> list[Decimal]:
    numbers = WORD_NUMBERS | WEAK_NUMBERS | _MULTIPLIERS
    words = (word for word in _WORD.findall(quote.folded) if word in numbers)
    return [Decimal(numbers[word]) for word in words if numbers[word] != 1 or word == "one"]


def _read_attached_numbers(leaf: Leaf, quote: Quote) -> Iterator[Decimal]:
    """Yield the numbers that the amount scanner skips: "3BR" and "82/100". Money must follow a code: "USD18450,75"."""
    text = quote.mentions.folded
    for match in (match for span in quote.spans for match in _ATTACHED_NUMBER.finditer(text, *span)):
        start, end = match.span()
        is_attached = text[start - 1 : start].isalpha() or not is_money(leaf)
        is_scaled = read_scale(text, start, end)[0] or quote.quantities.get_declared_power(start)
        if (
            is_attached
            and not (is_scaled or quote.mentions.find_date_at(start))
            and len(candidates := quote.mentions.parse_amount(match[0])) == 1
        ):
            yield candidates[0]


def _list_results(operands: Sequence[Decimal], quote: Quote) -> Iterator[Decimal]:
    for one, other in combinations(operands, 2):
        yield from (one + other, abs(one - other), one * other)
        rate, base = sorted((one, other))
        if 0 < rate < 1 and "%" in quote.text:
            yield from (base * (1 + rate), base * (1 - rate))
    # A list of amounts may have rates beside them.
    for terms in (operands, [operand for operand in operands if operand >= 1]):
        if len(terms) > 2:
            yield sum(terms, Decimal(0))


def _list_products(claim: Claim, operands: Sequence[Decimal], spelled: Sequence[Decimal]) -> Iterator[Decimal]:
    """Multiply an operand by a word such as "dozen", by another value of the answer, or by a count of pay periods."""
    multipliers = [number for number in spelled if number in _MULTIPLIERS.values()]
    yield from (operand * factor for operand, factor in permutations(operands, 2) if factor in multipliers)
    for one, other in combinations(claim.numbers, 2) if claim.leaf.in_row else ():
        yield from [one * other] if {one, other} & set(operands) and 1 not in (one, other) else ()
    if len(operands) <= _MAX_FACTOR_OPERANDS and is_money(claim.leaf):  # "Three months' rent" and "10% of the limit".
        factors = [operand for operand in operands if operand <= _MAX_FACTOR]
        yield from (factor * number for factor, number in product(factors, claim.numbers) if number > factor)
        for operand, count in product(operands, _PAYMENT_COUNTS):
            yield from (
                (operand * count, operand / count) if _PERIODIC_NAME.search(claim.leaf.field.name.lower()) else ()
            )


def _list_intervals(claim: Claim, quote: Quote) -> Iterator[Decimal]:
    """Yield the durations in the field's unit that the quote states, or that lie between its times or dates."""
    unit, words = claim.leaf.field.unit, split_name(claim.leaf.field.name)
    for measure in quote.measures:
        yield from (
            measure.number * factor for factor in _PERIOD_FACTORS.get(measure.unit or "", {}).get(unit or "", ())
        )
    if unit in _SECONDS:
        clocks = [read_clock(match) for match in TIME.finditer(quote.folded)][:_MAX_OPERANDS]
        # "0:30" is a duration itself, and an end before its start is on the next day.
        lengths = [*clocks, *(end - start for start, end in combinations(clocks, 2))]
        yield from (Decimal(length.seconds) / _SECONDS[unit] for length in lengths)
    if "age" in words or unit in _PERIOD_FACTORS:
        own = quote.dates[:_MAX_OPERANDS]
        pairs = product(own, list_base_dates(claim, quote)) if len(own) == 1 else combinations(own or claim.dates, 2)
        for pair in pairs:
            yield from map(Decimal, _count_periods(min(pair), max(pair), unit or "year"))


def _count_periods(start: date, end: date, unit: str) -> list[int]:
    day_count = (end - start).days
    month_count = (end.year - start.year) * 12 + end.month - start.month - (end.day < start.day)
    return {
        "day": [day_count, day_count + 1, count_weekdays(start, end)],
        "week": [(day_count + 1) // 7],
        "month": [month_count],
        "year": [month_count // 12],
    }.get(unit, [])
