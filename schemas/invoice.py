"""A supplier's invoice. Its type, seller and number are its business key, so a resent invoice is detected."""

from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from strictstream.validators import (
    AddsUp,
    BusinessKey,
    Currency,
    DatesInOrder,
    KeyQualifier,
    PlausibleDate,
    QuantityTimesPrice,
    checked_by,
)


@checked_by(QuantityTimesPrice(discount="discount", per=(100, 1000), mixed_tax=True))
class InvoiceLine(BaseModel):
    description: str
    quantity: Decimal | None = None
    unit_price: Decimal | None = None
    discount: Decimal | None = Field(None, description="Only if this line shows one")
    amount: Decimal = Field(description="The line's total")


@checked_by(
    AddsUp(
        lines="line_items",
        discounts=("discount",),
        charges=("charges",),
        subtotal="net",
        tax="tax",
        currency="currency",
    ),
    DatesInOrder(("issue_date", "due_date")),
)
class Invoice(BaseModel):
    """An invoice or a credit note."""

    document_type: KeyQualifier[Literal["invoice", "credit_note"]] = "invoice"
    invoice_number: BusinessKey[str] = Field(min_length=1)
    issue_date: Annotated[date, PlausibleDate()]
    due_date: Annotated[date, PlausibleDate(days_ahead=3660)] | None = Field(None, description="When payment is due")
    currency: Currency = Field(description="ISO 4217 code, such as EUR")
    seller: BusinessKey[str] = Field(min_length=1, description="Name of the business that is to be paid")
    buyer: str | None = Field(None, description="Name of the customer")
    line_items: list[InvoiceLine] = []
    discount: Decimal | None = Field(None, description="Discount on the whole invoice, if any; not a prepayment")
    charges: Decimal | None = Field(None, description="Shipping or fees outside the lines, if any")
    net: Decimal | None = Field(None, description="Total before tax")
    tax: Decimal | None = Field(None, description="Total tax amount")
    total: Decimal = Field(description="Total with tax, before any payments")
