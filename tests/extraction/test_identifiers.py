import pytest

from strictstream.domains.commerce.domain import COMMERCE
from strictstream.extraction.identifiers import trim_identifiers
from strictstream.schema import load_schema
from strictstream.task.domain import GENERIC
from tests.support.pipeline import reply_in_order, run_extraction

RECEIPT = load_schema("receipt")


@pytest.mark.parametrize(
    ("field", "value", "expected"),
    [
        ("company", "Harbour Bakery Ltd (0481126)", "Harbour Bakery Ltd"),
        ("company", "Harbour Bakery Ltd, VAT No. GB 123 4567 89", "Harbour Bakery Ltd"),
        ("address", "(481126-K) 14 Harbour Lane, Leeds", "14 Harbour Lane, Leeds"),
        ("address", "14 Harbour Lane, Leeds, Tel: 0113 496 0000 (VAT No: 123456789)", "14 Harbour Lane, Leeds"),
        ("address", "Hafenweg 14, 20457 Hamburg\nUSt-IdNr. DE123456789", "Hafenweg 14, 20457 Hamburg"),
        ("company", "Harbour Bakery (2004)", None),
        ("company", "Harbour (Leeds) Ltd", None),
        ("company", "(0481126)", None),
        ("address", "14 Harbour Road, Singapore (099253)", None),
        ("address", "Rua do Porto 14, CEP: 01310-100", None),
        ("address", "14 Harbour Lane, Portland, OR 97201-1234", None),
        ("address", "(28013) Madrid, Calle Mayor 14", None),
    ],
)
def test_only_an_identifier_at_the_edge_is_removed(field, value, expected):
    trim_identifiers(RECEIPT.root, data := {field: value}, COMMERCE.lexicon)
    assert data == {field: expected or value}


def test_value_outside_commerce_is_unchanged():
    trim_identifiers(RECEIPT.root, data := {"company": "Harbour Ltd (0481126)"}, GENERIC.lexicon)
    assert data == {"company": "Harbour Ltd (0481126)"}


async def test_name_is_published_without_its_registration_number():
    reply = {"company": "Harbour Ltd (0481126)", "date": "14 March 2026", "address": "14 Harbour Lane", "total": "9.50"}
    text = "Harbour Ltd (0481126)\n14 Harbour Lane\nDate 14 March 2026\nTotal 9.50"
    outcome, _ = await run_extraction(text, reply_in_order(reply))
    assert outcome.data["company"] == outcome.evidence["/company"].text == "Harbour Ltd"
