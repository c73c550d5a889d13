"""The shipped schemas' fields as plain Pydantic models. The peers are spared the rules, such as lines adding up."""

import datetime
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, Field


class Receipt(BaseModel):
    """A receipt from a shop or a restaurant."""

    company: str = Field(min_length=1, description="Name of the business")
    date: datetime.date = Field(description="Date of the purchase")
    address: str | None = Field(description="Full address of the business")
    total: Decimal = Field(description="Final amount to pay, not the cash given or the change")


class InvoiceLine(BaseModel):
    description: str
    quantity: Decimal | None = None
    unit_price: Decimal | None = None
    discount: Decimal | None = Field(None, description="Only if this line shows one")
    amount: Decimal = Field(description="The line's total")


class Invoice(BaseModel):
    """An invoice or a credit note."""

    document_type: Literal["invoice", "credit_note"] = "invoice"
    invoice_number: str = Field(min_length=1)
    issue_date: datetime.date
    due_date: datetime.date | None = Field(None, description="When payment is due")
    currency: str = Field(description="ISO 4217 code, such as EUR")
    seller: str = Field(min_length=1, description="Name of the business that is to be paid")
    buyer: str | None = Field(None, description="Name of the customer")
    line_items: list[InvoiceLine] = []
    discount: Decimal | None = Field(None, description="Discount on the whole invoice, if any; not a prepayment")
    charges: Decimal | None = Field(None, description="Shipping or fees outside the lines, if any")
    net: Decimal | None = Field(None, description="Total before tax")
    tax: Decimal | None = Field(None, description="Total tax amount")
    total: Decimal = Field(description="Total with tax, before any payments")


SHAPES = {"receipt": Receipt, "invoice": Invoice}
