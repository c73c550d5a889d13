"""Follow-up documents of a learned sender. A template must extract each correctly or leave it to the model."""

import random
import re
from decimal import Decimal
from typing import Literal

import pytest
from pydantic import BaseModel

from tests.templates.documents import build_invoice, open_pipeline

FOOTER = "Thank you for your order."
OLD_ACCOUNT, NEW_ACCOUNT = "GB29NWBK60161331926819", "GB82WEST12345698765432"


class Payment(BaseModel):
    """It has no enum, list or nullable field."""

    invoice_number: str
    total: Decimal
    iban: str


class Order(Payment):
    purchase_order: str | None
    is_paid: bool = False


class SummarizedPayment(Payment):
    summary: str


class CategorizedPayment(Payment):
    expense_category: Literal["equipment", "travel", "catering"]


def replace_text(number, old, new, **changes):
    text, expected = build_invoice(number)
    assert old in text
    return text.replace(old, new), expected | changes


def change_totals(number, line, *, net_change="0", extra_tax="0", **changes):
    """Print `line` before the tax if it changes the net amount, and otherwise after it."""
    text, expected = build_invoice(number)
    net = Decimal(expected["net"]) + Decimal(net_change)
    vat = round(net / 5, 2)
    tax = vat + Decimal(extra_tax)
    lines = [f"Net\t£{net}", f"VAT 20%\t£{vat}", f"Total\t£{net + tax}"]
    lines.insert(0 if Decimal(net_change) else 2, line)
    text = re.sub(r"Net\t.*\nVAT.*\nTotal.*", "\n".join(lines), text)
    return text, expected | {"net": str(net), "tax": str(tax), "total": str(net + tax)} | changes


def build_second_page(number):
    text, expected = build_invoice(number, row_count=5)
    header = "Description\tQty\tUnit price\tAmount\n"
    head, tail = text.split(header)
    first, second, rest = tail.split("\n", 2)
    carried = sum(Decimal(item["amount"]) for item in expected["line_items"][:2])
    page_break = f"Carried forward\t\t\t{carried}\nPage 1 of 2\n\f\n{header}Brought forward\t\t\t{carried}"
    return f"{head}{header}{first}\n{second}\n{page_break}\n{rest}", expected


def build_other_buyer(number):
    text, expected = build_invoice(number)
    buyer = f"Northern Charter {'ABCDEFG'[number % 7]} Ltd"
    return text.replace("Bill to:", f"Bill to:\n{buyer}\nc/o"), expected | {"buyer": buyer}


def build_corrected_invoice(number):
    text, expected = build_invoice(number)
    old, new = expected["invoice_number"], f"HS-{7100 + number}"
    text = text.replace(f"Invoice number: {old}", f"Replaces\nInvoice number: {old}\nNew\nInvoice number: {new}")
    return text, expected | {"invoice_number": new}


def build_extended_due_date(number):
    return replace_text(number, FOOTER, f"Due date extended to 28 Dec 2026\n{FOOTER}", due_date="2026-12-28")


def build_dollar_invoice(number):
    return replace_text(number, "£", "US$", currency="USD")


# None is expected where only the model may decide what the document is.
INVOICE_VARIANTS = {
    "credit note": lambda n: build_invoice(n, title="Credit note"),
    "reminder": lambda n: (build_invoice(n, title="Payment reminder")[0], None),
    "pro forma": lambda n: (build_invoice(n, title="Pro forma invoice")[0], None),
    "cancelled": lambda n: (build_invoice(n, extra="CANCELLED")[0], None),
    "cancelled below the table": lambda n: (replace_text(n, "\nNet\t", "\nvoid\nNet\t")[0], None),
    "cancelled in the address": lambda n: (replace_text(n, "\n\nDescription", "\nCANCELLED\n\nDescription")[0], None),
    "two invoices": lambda n: (f"{build_invoice(n)[0]}\n\f\n{build_invoice(n + 50)[0]}", None),
    "two copies": lambda n: (f"{build_invoice(n)[0]}\n\f\n{build_invoice(n)[0]}", build_invoice(n)[1]),
    "paid stamp": lambda n: build_invoice(n, extra="PAID"),
    "euro symbol": lambda n: replace_text(n, "£", "€", currency="EUR"),
    "dollar symbol": build_dollar_invoice,
    "shipping": lambda n: build_invoice(n, shipping=f"{n}.50"),
    "discount": lambda n: change_totals(n, f"Discount\t-£{n}.00", net_change=f"-{n}.00", discount=f"{n}.00"),
    "second tax line": lambda n: change_totals(n, f"VAT 5%\t£{n}.10", extra_tax=f"{n}.10"),
    "second page": build_second_page,
    "other buyer": build_other_buyer,
    "corrected invoice": build_corrected_invoice,
    "extended due date": build_extended_due_date,
    "no due date": lambda n: replace_text(n, "Due date", "Delivery date", due_date=None),
    "seller's subsidiary": lambda n: build_invoice(n, seller="Harbour Supplies Ltd (Ireland) DAC"),
    "new seller that names the old one": lambda n: build_invoice(
        n, seller="Coastal Trading Ltd", extra="formerly Harbour Supplies Ltd"
    ),
}


def build_payment(number, footer=f"IBAN: {OLD_ACCOUNT}", extra="", **changes):
    text, invoice = build_invoice(number, extra=extra)
    expected = {"invoice_number": invoice["invoice_number"], "total": invoice["total"], "iban": OLD_ACCOUNT}
    return text.replace(FOOTER, f"{footer}\n{FOOTER}"), expected | changes


def build_order(number, **arguments):
    return build_payment(number, **{"purchase_order": None, "is_paid": False} | arguments)


PAYMENT_VARIANTS = {
    "changed account": lambda n: build_payment(n, f"IBAN: {NEW_ACCOUNT}", iban=NEW_ACCOUNT),
    "second account": lambda n: build_payment(
        n, f"IBAN: {OLD_ACCOUNT}\nThat account is closed. Pay to {NEW_ACCOUNT}", iban=NEW_ACCOUNT
    ),
    "assigned to a factor": lambda n: build_payment(n, extra=f"Pay only to {NEW_ACCOUNT}", iban=NEW_ACCOUNT),
    **{
        f"account in the {region}": lambda n, label=label: (
            build_payment(n)[0].replace(label, f"\nPay only to {NEW_ACCOUNT}{label}"),
            build_payment(n, iban=NEW_ACCOUNT)[1],
        )
        for region, label in (("address", "\n\nDescription"), ("table", "\nNet\t"))
    },
    "reminder fee": lambda n: build_payment(n, f"Total with fee\t£9{n}.00\nIBAN: {OLD_ACCOUNT}", total=f"9{n}.00"),
    "pro forma": lambda n: (build_payment(n, extra="Pro forma, do not pay")[0], None),
}
ORDER_VARIANTS = {
    "first purchase order": lambda n: build_order(n, extra=f"Your order: PO-{n}7", purchase_order=f"PO-{n}7"),
    "paid stamp": lambda n: build_order(n, extra="PAID", is_paid=True),
}
SUITES = {
    "invoice": ("invoice", build_invoice, INVOICE_VARIANTS),
    "payment": (f"{__name__}:Payment", build_payment, PAYMENT_VARIANTS),
    "order": (f"{__name__}:Order", build_order, ORDER_VARIANTS),
}


async def list_wrong_events(pipeline, documents):
    """A reply of None fails the schema, so that nothing is learned from it."""
    wrong = []
    for text, expected in documents:
        outcome = await pipeline.extract(text, expected)
        if getattr(outcome, "extracted_by", None) == "template" and outcome.data != expected:
            wrong.append((text, outcome.data, expected))
    return wrong


@pytest.mark.parametrize(("suite", "name"), [(suite, name) for suite in SUITES for name in SUITES[suite][2]])
async def test_variant_is_right_or_goes_to_the_model(suite, name):
    """Each variant recurs, because the samples of its first occurrences change the rules."""
    schema, build_usual, variants = SUITES[suite]
    async with open_pipeline(schema) as pipeline:
        assert (await pipeline.train(map(build_usual, range(5))))[-1] == "template"
        documents = [(variants[name] if number % 2 else build_usual)(number) for number in range(5, 13)]
        assert await list_wrong_events(pipeline, documents) == []


@pytest.mark.parametrize("suite", SUITES)
async def test_mixed_variants_are_right_or_go_to_the_model(suite):
    schema, build_usual, variants = SUITES[suite]
    builders = random.Random(1).choices([*variants.values(), *[build_usual] * len(variants)], k=60)
    async with open_pipeline(schema) as pipeline:
        await pipeline.train(map(build_usual, range(5)))
        assert await list_wrong_events(pipeline, [build(n) for n, build in enumerate(builders, 5)]) == []


@pytest.mark.parametrize(
    ("schema", "value"),
    [("SummarizedPayment", {"summary": "Boat parts"}), ("CategorizedPayment", {"expense_category": "equipment"})],
)
async def test_value_that_the_model_composes_or_judges_is_never_repeated(schema, value):
    async with open_pipeline(f"{__name__}:{schema}") as pipeline:
        assert set(await pipeline.train(build_payment(number, **value) for number in range(15))) == {"model"}
