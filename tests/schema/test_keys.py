"""Business keys match across spellings of a name, and not across sellers or numbers."""

import json

import pytest

from strictstream.schema.keys import is_same_key
from strictstream.schema.loader import load_schema

INVOICE_KEY = load_schema("invoice").key_definition


def split_invoice_key(seller, number="INV-7"):
    return INVOICE_KEY.split_key({"seller": seller, "invoice_number": number})


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Acme Tools", "Acme Tools Ltd"),
        ("Acme Tools Limited", "ACME TOOLS LTD."),
        ("The Acme Tool Co.", "Acme Tool Company, Inc."),
        ("Acme Too", "AcmeTools"),
        ("Acme Intl", "Acme International"),
        ("Smith & Sons", "Smith and Sons"),
        ("Dupont, Marie", "Marie Dupont"),
        ("3M", "3M Company"),
        ("IBM", "International Business Machines Corp."),
        ("Müller Bau G.m.b.H. & Co. KG", "Mueller Bau"),
        ("SARL Boulangerie Léon", "Boulangerie Leon S.A.R.L."),
        ("Nowak Sp. z o.o.", "Nowak spółka z ograniczoną odpowiedzialnością"),
        ("Virtanen Osakeyhtiö", "Virtanen Oy"),
        ("ООО «Ромашка»", "Ромашка"),
        ("株式会社山田商事", "山田商事(株)"),
        ("北京华信科技有限公司", "华信科技"),
        ("(주)한빛상사", "한빛상사 주식회사"),
        ("شركة النور للتجارة", "النور للتجارة ذ.م.م"),
    ],
)
def test_spellings_of_one_seller_match(first, second):
    assert is_same_key(split_invoice_key(first), split_invoice_key(second))
    assert is_same_key(split_invoice_key(second), split_invoice_key(first))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Acme Tools Ltd", "Acme Foods Ltd"),
        ("Acme Tools Ltd", "Apex Tools Ltd"),
        ("Art Ltd", "Smart Ltd"),
        ("Seller 1", "Seller 12"),
        ("株式会社有限公司", "Acme Tools Group"),
        ("Seller A", "Seller B"),
        ("John Smith", "Jane Smith"),
        ("Müller Bau GmbH", "Möller Bau GmbH"),
        ("ООО Ромашка", "ООО Василёк"),
        ("株式会社山田商事", "株式会社田中商事"),
    ],
)
def test_different_sellers_do_not_match(first, second):
    assert not is_same_key(split_invoice_key(first), split_invoice_key(second))


@pytest.mark.parametrize(
    ("number", "expected"), [("No. INV-7", True), ("7", True), ("CN-7", False), ("INV-71", False), ("INV-7A", False)]
)
def test_a_number_matches_only_without_its_leading_words(number, expected):
    assert is_same_key(split_invoice_key("Acme"), split_invoice_key("Acme", number)) is expected


def test_an_overlong_name_is_not_stored():
    assert split_invoice_key("x" * 100_000).names == []


def test_fields_with_unknown_names_are_classified_by_their_digits(tmp_path):
    part = {"type": "string", "x-business-key": True}
    schema = {"title": "rechnung", "type": "object", "properties": {"lieferant": part, "beleg": part}}
    (path := tmp_path / "rechnung.json").write_text(json.dumps(schema))
    parts = load_schema(str(path)).key_definition.split_key({"lieferant": "Studio 54 GmbH", "beleg": "RE-12"})
    assert (parts.identifiers, parts.names) == (["12"], ["studio 54 gmbh"])


def test_default_qualifier_keeps_the_key_of_version_0_1_0_and_another_value_has_its_own():
    definition = load_schema("invoice").key_definition
    released = {"invoice_number": "RE-26/1", "seller": "Acme Tools Ltd"}
    invoice, credit_note = (released | {"document_type": name} for name in ("invoice", "credit_note"))
    assert definition.compute_key(invoice) == definition.compute_key(released) == "re26-1|acmetoolsltd"
    assert definition.split_key(invoice) == definition.split_key(released)
    assert not is_same_key(definition.split_key(invoice), definition.split_key(credit_note))
    assert set(definition.list_spellings(invoice)).isdisjoint(definition.list_spellings(credit_note))
    assert is_same_key(definition.split_key(credit_note), definition.split_key(credit_note | {"seller": "ACME TOOLS"}))
