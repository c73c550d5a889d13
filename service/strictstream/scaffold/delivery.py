"""A schema to start from. The model reads the docstring and the descriptions, so say there what you mean."""

from datetime import date
from decimal import Decimal

from pydantic import BaseModel, Field, field_validator


class Delivery(BaseModel):
    """A delivery note."""

    number: str = Field(description="The delivery note number")
    carrier: str = Field(description="The carrier's name")
    delivered_on: date = Field(description="The delivery date")
    weight_kg: Decimal | None = Field(default=None, description="The total weight")

    @field_validator("weight_kg")
    @classmethod
    def check_weight_range(cls, weight: Decimal | None) -> Decimal | None:
        if weight is not None and not 0 < weight <= 44_000:
            raise ValueError("must be above 0 and at most 44,000 kg")
        return weight
