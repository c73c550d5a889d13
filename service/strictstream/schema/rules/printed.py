"""What a document prints besides the extracted values, which the arithmetic rules may use to explain a difference."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal


@dataclass(frozen=True, slots=True)
class RowTerms:
    """The terms in the table rows that print a line's amount. Rates are fractions: 0.19 for 19%."""

    factors: Sequence[Decimal] = ()  # Price bases, durations and shares of a billing period.
    rates: Sequence[Decimal] = ()
    amounts: Sequence[Decimal] = ()
    is_prorated: bool = False


class PrintedTerms:
    """The terms of an empty document. A domain's subclass reads them on demand, after plain arithmetic has failed."""

    def find_row_terms(self, amount: Decimal) -> RowTerms:
        return RowTerms()

    def list_tax_rates(self) -> Sequence[Decimal]:
        return ()

    def has_tax_amount(self) -> bool:
        return False

    def list_discount_rates(self) -> Sequence[Decimal]:
        """Return the rates of the discounts on the whole document that are printed without an amount."""
        return ()

    def list_prepayments(self) -> Sequence[Decimal]:
        """Return the prepayments that are deducted before tax."""
        return ()

    def list_total_adjustments(self) -> Sequence[Decimal]:
        """Return the signed amounts by which withholding and rounding lines may change the total."""
        return ()

    def includes_tax(self, tax: Decimal) -> bool:
        """Whether the prices are said to include the tax, and `tax` is all of it."""
        return False

    def is_credit_note(self) -> bool:
        return False


NO_TERMS = PrintedTerms()
