from decimal import Decimal

import pytest
from babel.numbers import format_currency
from hypothesis import given
from hypothesis import strategies as st

from strictstream.text.entities import EntityIndex
from strictstream.text.types import Text

CURRENCIES = {"en_US": "USD", "de_DE": "EUR", "fr_FR": "EUR", "en_IN": "INR", "pt_BR": "BRL"}
CURRENCIES |= {"sv_SE": "SEK", "nl_NL": "EUR", "pl_PL": "PLN", "ms_MY": "MYR", "en_ZA": "ZAR", "de_AT": "EUR"}


def find_amounts(text, locale=None):
    entities = EntityIndex(Text(text), locale).amounts
    return [" or ".join(map(str, entity.candidates)) for entity in entities if not entity.is_fragment]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        *((each, "1234.56") for each in ("1,234.56", "1.234,56", "1 234,56", "1\u202f234,56", "1'234.56", "1’234.56")),
        *((each, "1234.56") for each in ("1234,56", "１，２３４．５６", "١٬٢٣٤٫٥٦", "RM1,234.56", "1234.56EUR")),
        *((each, "-12.00") for each in ("(12.00)", "12.00-", "-12.00", "−12,00 €", "-$12.00", "$-12.00", "($12.00)")),
        *((each, "-12.00") for each in ("RM-12.00", "12,00- A", "EUR -12,00", "-EUR 12.00", "(12,00 €)")),
        *((each, "12.00") for each in ("- 12.00", "-----12.00", "twelve dollars ($12.00)", "12.00/h", "12.00.")),
        ("1,23,456", "123456"),
        ("12,34,567.80", "1234567.80"),
        ("1.234.567", "1234567"),
        ("12,-", "12"),
        ("CHF 12.–", "12"),
        ("$.50", "0.50"),
        ("0,025", "0.025"),
        ("(2) years", "2"),
        ("10kg", "10"),
    ],
)
def test_parses_amount_formats(source, expected):
    assert find_amounts(f"Total: {source}\n") == [expected]


@pytest.mark.parametrize(
    "text",
    [
        *("14.05.2003", "2003-05-14", "14 May 2003", "May 14, 2003", "2003年5月14日", "18:06:40", "10.30 Uhr", "9 am"),
        *("Tel: 03 5542 3228", "+49 932 431 500", "(555) 123 4567", "555-348-6512", "01 71 17 61 67"),
        *("INV-1234", "A4", "12AB34", "2018/471", "192.168.10.1", "DE12 1234 5678 9012 3456 78", "9" * 200),
    ],
)
def test_ignores_digits_in_other_tokens(text):
    assert find_amounts(text) == []


@pytest.mark.parametrize(
    ("text", "locale", "expected"),
    [
        ("1.234", None, "1.234 or 1234"),
        ("1,234 €", None, "1.234 or 1234"),
        ("1.234", "de_DE", "1234"),
        ("1.234", "en_GB", "1.234"),
        ("1.234 and 5,50", "en_GB", "1234"),
        ("1.234 and 5.50", "de_DE", "1.234"),
        ("1.234 and 5.50 and 7,25", None, "1.234 or 1234"),
        ("1.234 in version 2.1 of 14.05.2003", None, "1.234 or 1234"),
        ("1.234 Rechnung Betrag", None, "1234"),
        ("£1,234", None, "1234"),
        ("$1,234", None, "1234"),
        ("$1.234", "es_CL", "1234"),
        ("Rp 1.234", "en_US", "1234"),
        ("18.000\n25.500\n43.500", None, "18000"),
        ("KWD 18.000\n25.500\n43.500", None, "18.000 or 18000"),
    ],
)
def test_decimal_mark_inferred_from_document_then_locale(text, locale, expected):
    assert find_amounts(text, locale)[0] == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Desk 2 150.00 300.00", ["2", "150.00", "300.00"]),
        ("Desk 2 1 200,00 2 400,00", ["2", "1200.00", "2400.00"]),
        ("Desk\t2\t150.00", ["2", "150.00"]),
        ("2x3.00", ["2", "3.00"]),
    ],
)
def test_row_arithmetic_separates_quantity_from_thousands(line, expected):
    assert find_amounts(line) == expected


@given(st.decimals(-(10**9), 10**9, places=2), st.sampled_from(list(CURRENCIES)), st.booleans())
def test_formatted_currency_round_trips(amount, locale, accounting):
    source = format_currency(
        amount, CURRENCIES[locale], locale=locale, format_type="accounting" if accounting else "standard"
    )
    assert EntityIndex(Text(source)).parse_amount(source) == (Decimal(amount),)


@given(st.text("0123456789.,' -()/:\n\t$x\u00a0２", max_size=60))
def test_range_lookup_matches_full_scan(text):
    entities = EntityIndex(Text(text))
    for entity in entities.amounts:
        digit = next(at for at in range(entity.start, entity.end) if text[at].isdigit())
        assert entity in entities.find_amounts_between(digit, digit + 1)
