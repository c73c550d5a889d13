"""A point-of-sale receipt, without line items."""

import datetime
from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel, Field

from strictstream.validators import PlausibleDate


class Receipt(BaseModel):
    """A receipt from a shop or a restaurant."""

    company: str = Field(min_length=1, description="Name of the business")
    date: Annotated[datetime.date, PlausibleDate(days_ahead=2)] = Field(description="Date of the purchase")
    address: str | None = Field(description="Full address of the business")
    total: Decimal = Field(description="Final amount to pay, not the cash given or the change")
