"""Arithmetic rules, with the rounding and the amount layouts of real invoices and receipts."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from itertools import combinations
from typing import Any, NamedTuple

from strictstream.schema.model_view import unwrap_nullable
from strictstream.schema.nodes import Node, is_numeric, list_branches
from strictstream.schema.rules.base import Invalid, Rule
from strictstream.schema.rules.printed import NO_TERMS, PrintedTerms
from strictstream.schema.rules.values import get_property

ZERO, ONE, CENT = Decimal(0), Decimal(1), Decimal("0.01")
_RATE_STEP = Decimal("0.005")  # Taxes, service charges and discounts are multiples of 0.5%.
_MAX_TAX_RATE = Decimal("0.28")
_MAX_SERVICE_RATE = Decimal("0.2")
_CASH_ROUNDING_STEPS = tuple(map(Decimal, ("0.1", "0.5", "1", "10", "50", "100", "500", "1000")))


@dataclass(frozen=True, kw_only=True)
class AddsUp(Rule):
    """The lines add up to the subtotal, and the subtotal, discounts, charges and tax to the total.

    Every option except `tolerance` and `till` names a field; omit those that the schema lacks.
    `till` allows cash rounding, tax included in the subtotal, and an unlisted charge or discount at a round rate.
    """

    name = "adds_up"
    value_type = "object"
    total: str = "total"
    lines: str | None = None
    amount: str = "amount"  # In each line.
    subtotal: str | None = None
    discounts: tuple[str, ...] = ()
    charges: tuple[str, ...] = ()
    tax: str | None = None
    currency: str | None = None  # Determines the minor unit and the cash rounding step.
    tolerance: Decimal = CENT  # For one rounded amount.
    till: bool = False

    def validate_options(self, node: Node) -> None:
        _require_numbers(node, self.total, self.subtotal, self.tax, *self.discounts, *self.charges)
        if self.lines:
            _require_numbers(unwrap_nullable(get_property(node, self.lines).get("items", {})), self.amount)
        if self.currency:
            get_property(node, self.currency)
        if not (self.lines or self.subtotal):
            raise ValueError("`lines` or `subtotal` is required")

    def find_unexplained_problems(self, value: Any, printed: PrintedTerms) -> Iterator[Invalid]:
        if problems := list(self._compare_sums(value, NO_TERMS)):
            problems = list(self._compare_sums(value, printed))
        if problems and printed.is_credit_note():
            # A credit note may print a minus sign on its lines, on its totals, or on both.
            unsigned = self._remove_signs(value)
            problems = problems if any(self._compare_sums(unsigned, printed)) else []
        yield from problems

    def _remove_signs(self, value: Any) -> Any:
        names = (self.subtotal, self.tax, self.total, *self.charges)
        unsigned = value | {name: abs(number) for name in names if (number := _get_number(value, name))}
        if sum(amounts := self._list_line_amounts(value)) < 0:
            unsigned[self.lines] = [{self.amount: -amount} for amount in amounts]
        return unsigned

    def _list_line_amounts(self, value: Any) -> list[Decimal]:
        lines = value.get(self.lines) or ()
        return [amount for line in lines if (amount := _get_number(line, self.amount)) is not None]

    def _list_adjustments(self, value: Any, base: Decimal, printed: PrintedTerms) -> set[Decimal]:
        """A discount or a charge may apply before or after the subtotal, or already be a line item."""
        discounts = [abs(discount) for name in self.discounts if (discount := _get_number(value, name))]
        changes = [-discount for discount in discounts or (abs(base) * rate for rate in printed.list_discount_rates())]
        if base < 0:  # A discount reduces a credit.
            changes = [-change for change in changes]
        changes += [charge for name in self.charges if (charge := _get_number(value, name))]
        adjustments = {ZERO}
        for change in changes:
            adjustments |= {adjustment + change for adjustment in adjustments}
        return adjustments | {-discount for discount in discounts}

    def _compare_sums(self, value: Any, printed: PrintedTerms) -> Iterator[Invalid]:
        subtotal, total = _get_number(value, self.subtotal), _get_number(value, self.total)
        tax, amounts = _get_number(value, self.tax), self._list_line_amounts(value)
        line_sum = sum(amounts, ZERO)
        unit, cash_step = _get_currency_steps(value.get(self.currency))
        unit = max(unit, self.tolerance)
        adjustments = self._list_adjustments(value, line_sum or subtotal or ZERO, printed)
        total_adjustments = (ZERO, *printed.list_total_adjustments())

        def matches_total(amount: Decimal, tolerance: Decimal) -> bool:
            assert total is not None
            difference = min(abs(total - amount - one - other) for one in adjustments for other in total_adjustments)
            return difference <= tolerance or self._is_cash_rounded(total, difference, cash_step)

        if amounts:
            tolerance = unit * min(max(len(amounts) // 2, 1), 10)
            line_sums = (line_sum, *(line_sum - prepayment for prepayment in printed.list_prepayments()))
            if subtotal is not None:
                matches = any(abs(one + other - subtotal) <= tolerance for one in line_sums for other in adjustments)
                # Lines at gross prices add up to the total.
                matches = matches or (total is not None and total != subtotal and matches_total(line_sum, tolerance))
                if not matches:
                    yield Invalid(_format_sum_mismatch(line_sum, self.subtotal, subtotal), self.lines or "")
            elif total is not None:
                matches = any(matches_total(one + (tax or 0), tolerance) for one in line_sums)
                if not matches and tax and matches_total(line_sum, tolerance):
                    matches = _is_tax_included(total, tax, unit) or printed.includes_tax(tax)
                    matches |= any(abs((total - tax) * rate - tax) <= unit for rate in printed.list_tax_rates())
                if not matches:
                    yield Invalid(_format_sum_mismatch(line_sum, self.total, total, tax), self.lines or "")
        if subtotal is None or total is None:
            return
        taxes = [tax or ZERO]
        if tax is None and not (self.tax and printed.has_tax_amount()):
            taxes += [subtotal * rate for rate in printed.list_tax_rates()]
        if any(matches_total(subtotal + each, unit) for each in taxes):
            return
        # A subtotal of gross prices includes the tax, which a net amount cannot.
        is_gross = "net" not in str(self.subtotal).lower() and tax and printed.includes_tax(tax)
        if is_gross and matches_total(subtotal, unit):
            return
        if not self._has_implicit_charge(subtotal, tax, total, unit):
            parts = (self.subtotal, *self.discounts, *self.charges, self.tax)
            operands = ", ".join(f"{name} {value[name]}" for name in parts if value.get(name) is not None)
            yield Invalid(f"{self.total} is {total}, which does not follow from {operands}", self.total)

    def _is_cash_rounded(self, total: Decimal, difference: Decimal, cash_step: Decimal) -> bool:
        steps = [cash_step]
        if self.till:
            steps += [Decimal("0.05"), *(step for step in _CASH_ROUNDING_STEPS if step * 200 <= abs(total))]
        return any(difference < step and not total % step for step in steps)

    def _has_implicit_charge(self, subtotal: Decimal, tax: Decimal | None, total: Decimal, unit: Decimal) -> bool:
        """Return whether an unlisted tax, service charge or discount accounts for the difference."""
        if not subtotal:
            return False
        if self.till and abs(total) >= 1000 and not (subtotal % 1 or total % 1):
            unit = ONE  # A currency without cents.
        if total == subtotal:
            return self.till and tax is not None and _is_tax_included(total, tax, unit)
        difference = total - subtotal - (tax or 0)
        rate, rate_error = difference / subtotal, _compute_rate_error(difference, subtotal)
        if self.till:
            return abs(rate) <= _MAX_SERVICE_RATE and rate_error <= unit
        return tax is None and 0 < rate <= _MAX_TAX_RATE and rate_error <= unit / 2


@dataclass(frozen=True, kw_only=True)
class QuantityTimesPrice(Rule):
    """A line's amount is its quantity times its price, within the rounding of the printed price."""

    name = "quantity_times_price"
    value_type = "object"
    quantity: str = "quantity"
    price: str = "unit_price"
    amount: str = "amount"
    discount: str | None = None  # An amount or a percentage, as documents print either in that column.
    per: tuple[int, ...] = ()  # Prices may also be for this many units.
    mixed_tax: bool = False  # One of price and amount may include tax that the other does not.

    def validate_options(self, node: Node) -> None:
        _require_numbers(node, self.quantity, self.price, self.amount, self.discount)

    def find_unexplained_problems(self, value: Any, printed: PrintedTerms) -> Iterator[Invalid]:
        quantity, price = _get_number(value, self.quantity), _get_number(value, self.price)
        amount = _get_number(value, self.amount)
        if quantity is None or price is None or amount is None or quantity * price == amount:
            return
        # Credit notes put their minus sign in any of the three columns.
        line = _Line(abs(quantity), abs(price), abs(amount), abs(_get_number(value, self.discount) or ZERO))
        if not (self._matches_amount(line) or self._matches_printed_terms(line, printed)):
            product = f"{self.quantity} {quantity} times {self.price} {price} is {quantity * price}"
            yield Invalid(f"{product}, but {self.amount} is {amount}", self.amount)

    def _matches_amount(self, line: _Line) -> bool:
        quantity, price, amount, _ = line
        product, tolerance = quantity * price, line.compute_tolerance()
        for units in (1, *(units for units in self.per if quantity * 10 >= units)):
            if any(abs(amount - each) <= max(tolerance / units, CENT) for each in line.apply_discount(product / units)):
                return True
        # An amount that is a multiple of the price more likely means a wrong quantity.
        if not (self.mixed_tax and product and amount % price):
            return False
        net, gross = sorted((product, amount))
        tax = gross - net
        return net / 25 <= tax <= net * _MAX_TAX_RATE and _compute_rate_error(tax, net, CENT) <= tolerance

    def _matches_printed_terms(self, line: _Line, printed: PrintedTerms) -> bool:
        terms, product = printed.find_row_terms(line.amount), line.quantity * line.price
        if terms.is_prorated and not terms.factors and 0 < line.amount < product:
            return True
        multipliers = {ONE}
        if self.mixed_tax:
            rates = {*terms.rates, *printed.list_tax_rates()}
            multipliers |= {1 + rate for rate in rates} | {1 / (1 + rate) for rate in rates}
        # A single discount must be in its field, if the schema has one. Two successive ones fit no field.
        remainders = [(1 - first) * (1 - second) for first, second in combinations(terms.rates, 2)]
        remainders += [] if self.discount else [1 - rate for rate in terms.rates]
        extras = [amount for amount in terms.amounts if amount <= product * _MAX_TAX_RATE] if self.mixed_tax else []
        for factor in (ONE, *terms.factors):
            full, tolerance = product * factor, max(line.compute_tolerance() * factor, CENT)
            nets = [*line.apply_discount(full), *(full * remainder for remainder in remainders)]
            nets += [] if self.discount else [full - amount for amount in terms.amounts if amount != line.amount]
            expected = [net * multiplier for net in nets for multiplier in multipliers]
            expected += [net + extra for net in nets for extra in extras if extra not in (line.quantity, line.price)]
            if any(abs(line.amount - each) <= tolerance for each in expected):
                return True
        return False


class _Line(NamedTuple):
    quantity: Decimal
    price: Decimal
    amount: Decimal
    discount: Decimal

    def compute_tolerance(self) -> Decimal:
        quantity, price, amount, _ = self
        price_step = min(CENT, ONE.scaleb(int(price.as_tuple().exponent)))
        is_integral = amount >= 100 and not (price % 1 or amount % 1) and quantity * price % 1
        tolerance = (ONE if is_integral else CENT) + quantity * price_step / 2
        if quantity % 1:  # Hours and weights are printed rounded too.
            tolerance += price * min(CENT, ONE.scaleb(int(quantity.as_tuple().exponent))) / 2
        return tolerance

    def apply_discount(self, full: Decimal) -> tuple[Decimal, ...]:
        """The discount may be in the price already, or be per line, per unit or a percentage."""
        return full, full - self.discount, full - self.discount * self.quantity, full * (1 - self.discount / 100)


@dataclass(frozen=True, kw_only=True)
class TaxAtRate(Rule):
    """The tax is the net amount times a percentage: that in the field `rate`, or else one of `rates`."""

    name = "tax_at_rate"
    value_type = "object"
    net: str = "net"
    tax: str = "tax"
    rate: str | None = None
    rates: tuple[Decimal, ...] = ()
    tolerance: Decimal = Decimal("0.02")

    def validate_options(self, node: Node) -> None:
        _require_numbers(node, self.net, self.tax, self.rate)
        if not (self.rate or self.rates):
            raise ValueError("`rate` or `rates` is required")

    def find_problems(self, value: Any) -> Iterator[Invalid]:
        net, tax, rate = _get_number(value, self.net), _get_number(value, self.tax), _get_number(value, self.rate)
        rates = self.rates if rate is None else (rate,)
        if net is None or tax is None or not rates:
            return
        if all(abs(net * rate / 100 - tax) > self.tolerance for rate in rates):
            percentages = " or ".join(f"{rate}%" for rate in rates)
            yield Invalid(f"{self.tax} {tax} is not {percentages} of {self.net} {net}", self.tax)


ARITHMETIC_RULES = (AddsUp, QuantityTimesPrice, TaxAtRate)


def _get_number(record: Any, name: str | None) -> Decimal | None:
    value = record.get(name) if record else None
    return None if value is None else Decimal(str(value))


def _require_numbers(node: Node, *names: str | None) -> None:
    for name in filter(None, names):
        if not all(map(is_numeric, list_branches(get_property(node, name)))):
            raise ValueError(f"{name} is neither a number nor a decimal")


def _format_sum_mismatch(line_sum: Decimal, name: str | None, stated: Decimal, tax: Decimal | None = None) -> str:
    with_tax = f" and the tax is {tax}" if tax else ""
    return f"the lines add up to {line_sum}{with_tax}, but {name} is {stated}: a line is missing, doubled or misread"


def _compute_rate_error(part: Decimal, base: Decimal, step: Decimal = _RATE_STEP) -> Decimal:
    """Return the distance from `part` to the nearest multiple of `base * step`."""
    return abs(part - base * step * round(part / base / step))


def _is_tax_included(total: Decimal, tax: Decimal, unit: Decimal) -> bool:
    """Return whether `tax` is a round rate of `total - tax` rather than of `total`, which would be a subtotal."""
    if not total or total == tax:
        return False
    rate_error = _compute_rate_error(tax, total - tax)
    return rate_error <= unit and rate_error < _compute_rate_error(tax, total)


@cache
def _load_currency_fractions() -> dict[str, tuple[int, int, int, int]]:
    from babel.core import get_global

    # Indian invoices round off to the rupee, which the locale data does not record.
    return {**get_global("currency_fractions"), "INR": (2, 0, 0, 0)}


def _get_currency_steps(currency: Any) -> tuple[Decimal, Decimal]:
    """Return the minor unit and the cash rounding step of `currency`."""
    rules = _load_currency_fractions().get(currency) if isinstance(currency, str) else None
    if rules is None:
        return ZERO, CENT
    digits, _, cash_digits, increment = rules
    return ONE.scaleb(-digits), Decimal(increment or 1).scaleb(-cash_digits)
