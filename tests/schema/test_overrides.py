"""Which rules a reviewer can override."""

from decimal import Decimal

from pydantic import BaseModel

from strictstream.schema import load_schema
from strictstream.validators import AddsUp, Check, Iban, checked_by


@checked_by(
    AddsUp(subtotal="net", tax="tax"),
    lambda bill: bill.supplier == "Known",
    Check(lambda bill: bill.total < 100, overridable=True),
)
class Bill(BaseModel):
    supplier: str
    account: Iban
    net: Decimal
    tax: Decimal
    total: Decimal


async def test_only_overridable_rules_are_skipped():
    schema = load_schema(Bill)
    values = {"supplier": "Known", "account": "GB82WEST12345698765432", "net": "100", "tax": "20", "total": "130"}
    assert (await schema.validate(values)).problems
    assert (await schema.validate(values | {"total": "120"})).problems
    assert not (await schema.validate(values, override_rules=True)).problems
    for change in ({"supplier": "Unknown"}, {"account": "GB82WEST12345698765433"}):
        assert len((await schema.validate(values | change, override_rules=True)).problems) == 1
