from datetime import date

import pytest
from babel.dates import format_date
from hypothesis import example, given
from hypothesis import strategies as st

from strictstream.core.errors import SettingsError
from strictstream.text.entities import EntityIndex
from strictstream.text.locales import build_locale_tables, load_locale_tables
from strictstream.text.types import Part, Text

APRIL, MARCH = date(2026, 4, 3), date(2026, 3, 4)
LANGUAGES = "en_US en_GB de de_AT fr es pt it nl sv da nb fi pl cs sk hu ro bg el tr ru uk id ms ja zh ko hi ar he"


def find_candidates(text, locale=None):
    return [entity.candidates for entity in EntityIndex(Text(text), locale).dates]


@pytest.mark.parametrize(
    "source",
    [
        *("2003-05-14", "2003/5/14", "2003. 5. 14", "20030514", "14052003", "14.05.2003", "14. 5. 2003", "14/5/03"),
        *("5/14/2003", "05-14-03", "14 May 2003", "14-MAY-03", "14MAY2003", "14/May/2003", "May 14, 2003"),
        *("May 14th 2003", "MAY 14,2003", "May 14,\n2003", "14th of May, 2003", "14th day of May 2003", "14 May '03"),
        *("fourteenth day of May, 2003", "14. Mai 2003", "14 de mayo de 2003", "14 maja 2003", "14 мая 2003"),
        *(
            "2003. május 14",
            "2003年5月14日",
            "平成15年5月14日",
            "2003년 5월 14일",
            "２００３／０５／１４",
            "١٤/٠٥/٢٠٠٣",
        ),
        *("ngày 14 tháng 5 năm 2003", "14\u00a0mai\u00a02003", "14‑05‑2003", "2003-May-14"),
    ],
)
def test_parses_date_formats(source):
    text = f"Ref 77 of 2 items: {source} 10:30, signed"
    [entity] = EntityIndex(Text(text)).dates
    assert (text[entity.start : entity.end], entity.candidates) == (source, (date(2003, 5, 14),))


@pytest.mark.parametrize(
    "text", ["31/02/2026", "10.0.12.25", "555-12-10-18", "v1.2.3", "2 set 10", "1 May 20.00", "12.05", "A20030514"]
)
def test_ignores_date_like_tokens(text):
    assert find_candidates(text) == []


@pytest.mark.parametrize("text", ["01.09.2013-30.09.2013", "01/09/13-30/09/13", "01-09-2013-30-09-2013"])
def test_range_yields_two_dates(text):
    assert find_candidates(text) == [(date(2013, 9, 1),), (date(2013, 9, 30),)]


@pytest.mark.parametrize(
    ("rest", "locale", "expected"),
    [
        ("", None, (APRIL, MARCH)),
        ("", "en_GB", (APRIL,)),
        ("", "en-US", (MARCH,)),
        ("Due 25/04/2026", "en_US", (APRIL,)),
        ("Due 04/25/2026", "en_GB", (MARCH,)),
        ("Due 04/25/2026, sent 25/03/2026", "en_GB", (APRIL, MARCH)),
        ("Dates are DD/MM/YYYY", None, (APRIL,)),
        ("Facture, montant TTC", "en_US", (APRIL,)),
        ("Leeds LS1 4AB\nTotal £12.00", None, (APRIL,)),
        ("Austin, TX 78701\nTotal $12.00", None, (MARCH,)),
        ("Austin, TX 78701\nLeeds LS1 4AB\nTotal £12.00", None, (APRIL, MARCH)),
        ("Printed 23.06.26\nAustin, TX 78701\nTotal $12.00", None, (APRIL, MARCH)),
        ("Total $12.00", None, (APRIL, MARCH)),
        ("Total £12.00", None, (APRIL, MARCH)),
        ("Bill to: Beispiel GmbH", "en_US", (MARCH,)),
        ("India Pale Ale, made in Germany", None, (APRIL, MARCH)),
        ("Facture, montant TVQ, Québec", None, (APRIL, MARCH)),
    ],
)
def test_date_order_inferred_from_document_then_locale(rest, locale, expected):
    assert find_candidates(f"Date: 03/04/2026\n{rest}", locale)[0] == expected


def test_year_first_locale():
    assert find_candidates("26/04/03", "ja_JP") == find_candidates("請求日 26/04/03") == [(APRIL,)]


def test_email_body_does_not_disambiguate_attachment():
    body = "Forwarded on 04/25/2026\n"
    text = Text(f"{body}Date: 03/04/2026", (Part(0), Part(len(body), "invoice.pdf", 1)))
    assert EntityIndex(text).dates[1].candidates == (APRIL, MARCH)


def test_quotes_and_excerpts_use_full_document_locale():
    complete = EntityIndex(Text("Date: 03/04/2026\nDue: 25/04/2026"))
    assert (
        complete.parse_date("on 03/04/2026")
        == complete.index_excerpt(Text("Date: 03/04/2026")).dates[0].candidates
        == (APRIL,)
    )
    assert complete.parse_date("soon") == ()


def test_unknown_locale_raises_settings_error():
    with pytest.raises(SettingsError, match="xx_YY"):
        EntityIndex(Text(""), "xx_YY")


def test_locale_tables_match_cldr():
    assert load_locale_tables() == build_locale_tables()


@given(
    st.dates(date(1950, 1, 1), date(2049, 12, 31)),
    st.sampled_from(LANGUAGES.split()),
    st.sampled_from(["short", "medium", "long"]),
)
@example(date(2000, 5, 1), "hi", "medium")
def test_formatted_date_round_trips(day, locale, style):
    assert find_candidates(f"x {format_date(day, style, locale)} y", locale) == [(day,)]


@given(st.text("0123456789./- ,:\n\tmayMAR年月日１İ", max_size=60))
def test_position_lookup_matches_full_scan(text):
    entities = EntityIndex(Text(text))
    assert len(entities.folded) == len(text)
    for entity in entities.dates:
        assert entities.find_date_at(entity.start) == entity


def test_ordinal_suffix_does_not_consume_month_prefix():
    for name, months in load_locale_tables()["months"].items():
        if name.isalpha() and 3 <= len(name) <= 14:
            for source in (f"14 {name} 2003", f"14th {name} 2003"):
                [found] = find_candidates(source)
                assert {day.month for day in found} & set(months), source
    assert find_candidates("30 October 2025 and 6DECEMBER2025") == [(date(2025, 10, 30),), (date(2025, 12, 6),)]


@pytest.mark.parametrize(
    "source",
    [
        *("14.V.2026", "14 V 2026", "14. V. 2026", "14-V-2026", "14.V.26", "14/05/2569", "14 พฤษภาคม 2569"),
        *("14 พ.ค. 2569", "14 พ.ค. 69", "๑๔ พฤษภาคม พ.ศ. ๒๕๖๙", "14 मई 2026", "14 मे 2026", "14 মে 2026", "14 மே 2026"),
    ],
)
def test_parses_roman_months_buddhist_years_and_short_month_names(source):
    index = EntityIndex(Text(f"Ref: {source}, signed"))
    assert [entity.candidates for entity in index.dates] == [(date(2026, 5, 14),)]
    assert index.find_date_at(5) == index.dates[0]


@pytest.mark.parametrize("text", ["2 x 2000", "12 V 20", "3-v-12", "14.XIII.2026", "2 ag 2026", "2 may 2500"])
def test_ignores_products_and_codes_with_roman_numerals(text):
    assert find_candidates(text) == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Rechnung vom 03.04.2026\nBetrag 120,00 USD\nAcme Inc., Austin, TX 78701", (APRIL,)),
        ("Rechnungsdatum 03.04.26\nLeistung: PHP-Entwicklung, 30 Sek. Video für Canada", (APRIL,)),
        ("Fattura del 03/04/2026\nTotale $ 120,00\nUSA", (APRIL,)),
        ("Invoice 03.04.2026\nBeispiel GmbH\nTotal USD 120.00", (APRIL,)),
        ("Invoice 03.04.2026\nTotal $ 1.200,50", (APRIL,)),
        ("Invoice 03/04/2026\nTotal 120,50 €", (APRIL,)),
        ("Τιμολόγιο 03/04/2026\nΣύνολο 120", (APRIL,)),
        ("Invoice 03.04.2026\nTotal $120.00", (APRIL, MARCH)),
        ("Facture 03/04/2026\nMontant 120,50 $\nTPS 6,03 $", (APRIL, MARCH)),
        ("Date 03/04/2026\nTerms: net 30\nDue 03/05/2026", (APRIL,)),
        ("Date 03/04/2026\nTerms: net 30\nDue 04/03/2026", (MARCH,)),
        ("Date 03/04/2026\nPayment in 14 days\nDue 18 March 2026", (MARCH,)),
        ("Date 03/04/2026\nShipped 03/05/2026\nTerms: net 30", (APRIL, MARCH)),
        ("Wed 03/04/2026", (MARCH,)),
        ("Date 03/04/2026\nService from 3 April 2026", (APRIL,)),
        ("Date 03/04/2026\nService from 4 March 2026 to 3 April 2026", (APRIL, MARCH)),
    ],
)
def test_date_order_inferred_from_language_punctuation_and_other_dates(text, expected):
    assert find_candidates(text)[0] == expected
