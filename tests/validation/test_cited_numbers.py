"""A credit note's number, beside that of the invoice which it cites."""

import pytest

from tests.validation.test_layouts import check_values

HEADS = [
    ("Credit note no", "Refund of invoice"),
    ("Nota de crédito", "Devolución de la factura"),
    ("Nota di credito", "Reso su fattura"),
    ("Creditnota", "Retour op factuur"),
]


async def check_number(own_label, cited_label, number):
    text = f"Alder Tools Ltd\n{own_label}: CN-52\n{cited_label}: AT-7\nDate: 14 May 2026\nTotal GBP 12.50\n"
    values = {"invoice_number": number, "issue_date": "2026-05-14", "currency": "GBP", "seller": "Alder Tools Ltd"}
    values |= {"document_type": "credit_note", "total": "12.50", "line_items": []}
    return (await check_values("invoice", text, values)).get("/invoice_number")


@pytest.mark.parametrize(("own_label", "cited_label"), HEADS)
async def test_only_own_number_passes(own_label, cited_label):
    assert await check_number(own_label, cited_label, "CN-52") is None
    assert await check_number(own_label, cited_label, "AT-7") == "refused"


async def test_unknown_citation_does_not_refuse_number_under_unknown_label():
    assert await check_number("Voucher", "Offsets invoice", "CN-52") == "undecided"
