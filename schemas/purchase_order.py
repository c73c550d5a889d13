"""A purchase order. Notes and line items precede the totals, so the totals are generated conditioned on both."""

from datetime import date
from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel, Field

from strictstream.validators import (
    AddsUp,
    Currency,
    DatesInOrder,
    Derived,
    PlausibleDate,
    QuantityTimesPrice,
    checked_by,
)


@checked_by(QuantityTimesPrice(discount="discount", per=(100, 1000)))
class OrderLine(BaseModel):
    description: str
    quantity: Decimal | None = None
    unit_price: Decimal | None = None
    discount: Decimal | None = Field(None, description="Only if this line shows one")
    amount: Decimal | None = Field(None, description="The line's total")


@checked_by(
    AddsUp(
        lines="line_items",
        subtotal="subtotal",
        discounts=("discount",),
        charges=("shipping",),
        tax="tax",
        currency="currency",
    ),
    DatesInOrder(("order_date", "delivery_date")),
)
class PurchaseOrder(BaseModel):
    """A purchase order."""

    notes: Derived[str | None] = Field(None, description="One short sentence on anything unusual or unclear")
    order_number: str = Field(min_length=1)
    order_date: Annotated[date, PlausibleDate()]
    delivery_date: Annotated[date, PlausibleDate(days_ahead=3660)] | None = None
    issuer: str = Field(min_length=1, description="Name of the company that issued the order")
    issuer_address: str | None = None
    contact_name: str | None = Field(None, description="The issuer's contact person")
    contact_email: str | None = None
    contact_phone: str | None = None
    supplier: str | None = Field(None, description="Name of the company that supplies the goods")
    supplier_address: str | None = None
    ship_to: str | None = Field(None, description="Name of the company that receives the goods")
    ship_to_address: str | None = None
    shipping_method: str | None = None
    payment_terms: str | None = None
    currency: Currency | None = Field(None, description="ISO 4217 code, such as USD")
    line_items: list[OrderLine] = []
    subtotal: Decimal | None = Field(None, description="Sum of the lines")
    discount: Decimal | None = Field(None, description="Amount taken off the whole order, if any")
    shipping: Decimal | None = Field(None, description="Shipping cost, if any")
    tax: Decimal | None = Field(None, description="Total tax amount")
    total: Decimal
