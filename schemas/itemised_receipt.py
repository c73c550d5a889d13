"""The line items and totals of a point-of-sale receipt."""

from decimal import Decimal

from pydantic import BaseModel, Field

from strictstream.validators import AddsUp, QuantityTimesPrice, checked_by


@checked_by(QuantityTimesPrice())
class ReceiptLine(BaseModel):
    description: str
    quantity: Decimal | None
    unit_price: Decimal | None = Field(description="Only if printed apart from the amount")
    amount: Decimal = Field(description="The line's total")


@checked_by(AddsUp(lines="line_items", subtotal="subtotal", tax="tax", till=True))
class ItemisedReceipt(BaseModel):
    """A receipt that lists what was bought."""

    line_items: list[ReceiptLine] = Field(min_length=1)
    subtotal: Decimal | None = Field(description="Sum of the lines, if printed")
    tax: Decimal | None = Field(description="Tax amount, if printed")
    total: Decimal | None = Field(description="Final amount to pay, not the cash given or the change")
