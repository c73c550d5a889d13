import pytest
from hypothesis import given
from hypothesis import strategies as st

from strictstream.core.outcome import Reason
from strictstream.schema.fields import Field, Kind, Provenance
from strictstream.text.entities import EntityIndex
from strictstream.text.types import Text
from tests.validation.helpers import build_email_text, build_rows, check_grounding, ground_values


@pytest.mark.parametrize(
    ("text", "name", "value", "evidence"),
    [
        ("From: FERNHILL  TOOLS, LTD.", "seller", "Fernhill Tools Ltd", "FERNHILL  TOOLS, LTD"),
        ("F E R N H I L L", "seller", "Fernhill", "F E R N H I L L"),
        ("Mill Lane 8,\n81300 Oakby", "address", "Mill Lane 8 81300 Oakby", "Mill Lane 8,\n81300 Oakby"),
        ("LINDENSTRASSE 4", "address", "Lindenstraße 4", "LINDENSTRASSE 4"),
        ("Müller Oﬃce", "seller", "Mu\u0308ller Office", "Müller Oﬃce"),
        ("請求元：株式会社山田商店御中", "seller", "株式会社山田商店", "株式会社山田商店"),
        ("Wartungs-\nvertrag", "item", "Wartungsvertrag", "Wartungs-\nvertrag"),
        ("1\tOak desk with\t90.00\ndrawers", "item", "Oak desk with drawers", "Oak desk with\t90.00\ndrawers"),
        ("A Ltd\t4 Mill Lane\nLeeds\tOakby", "address", "4 Mill Lane, Oakby", "4 Mill Lane\nLeeds\tOakby"),
        ("IBAN DE02 1203 0000 0000 2020 51", "iban", "DE02120300000000202051", "DE02 1203 0000 0000 2020 51"),
        ("Call (555) 010-2030", "phone", "555 0102030", "555) 010-2030"),
        ("Invoice No.4711.", "number", "4711", "4711"),
        ("for two (2) years", "term", "2 years", "2) years"),
        ("a three-year term", "term", "3 years", "three-year"),
        ("for twenty-four months", "months", 24, "twenty-four"),
        ("Summe 1.234,50 €", "total", "1234.5", "1.234,50"),
        ("Total $90", "total", "90.00", "90"),
        ("a loan of $1.5 million", "amount", "1500000", "1.5 million"),
        ("VAT 19 %", "tax_rate", "0.19", "19 %"),
        ("Discount -5.00", "discount", "5.00", "-5.00"),
        ("Less discount 5.00", "amount", "-5.00", "5.00"),
        ("Issued 3 March 2020", "date", "2020-03-03", "3 March 2020"),
        ("Issued 3 March 2020", "issued", "2020-03-03", "3 March 2020"),
        ("3 March 2020, 2:05 pm", "sent_at", "2020-03-03T14:05:00", "3 March 2020, 2:05 pm"),
        ("3 Mar 2020 00:30:00 +0100", "sent_at", "2020-03-02T23:30:00Z", "3 Mar 2020 00:30:00 +0100"),
        ("Total £12", "currency", "GBP", "£"),
        ("Total 12 Euro", "currency", "EUR", "Euro"),
        ("Total $12", "currency", "USD", "$"),
        ("Toronto, Canada\nTotal $12", "currency", "CAD", "$"),
        ("TOTAL RM12.00", "currency", "MYR", "RM"),
        ("Att betala 12 kr", "currency", "SEK", "kr"),
    ],
)
def test_value_is_found_as_it_is_printed(text, name, value, evidence):
    grounded = check_grounding(text, {name: value})
    assert grounded.problems == []
    assert grounded.evidence[f"/{name}"].text == evidence


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        ("Fernhill Tools", "seller", "Fern"),
        ("Fernhill Tools", "seller", "Fernhill Tools Ltd"),
        ("Fernhill Garden Tools", "seller", "Fernhill Tools"),
        ("Fernhill Tools", "seller", ""),
        ("4 Mill Lane\nUpper Floor\nOakby", "address", "4 Mill Lane Oakby"),
        ("14 Mill Lane", "address", "4 Mill Lane"),
        *(("INV-2026-0017", "number", value) for value in ("INV-2026", "2026-0017", "0017", "INV-2026-001")),
        ("INV-2026-0017", "number", "INV-20260017"),
        ("Rod 1.50 m", "item", "Rod 150 m"),
        ("Rod 150 m", "item", "Rod 1.50 m"),
        ("Rod 1 50 m", "item", "Rod 150 m"),
        ("for two (2) years", "term", "3 years"),
        ("for twenty-two years", "term", "2 years"),
        ("for twenty-four months", "months", 4),
        *(("Total 1,234.50", "total", value) for value in ("234.50", "1234", "123450", "1.2345", "-1234.50", "50")),
        ("Total 1 234,50", "total", "234.50"),
        ("Total (12.00)", "total", "12.00"),
        ("Total 12.00-", "total", "12.00"),
        ("Total -12.00", "total", "12.00"),
        ("VAT 19%", "total", "19"),
        ("On 14 May 2003 at 10:30, tel. 555 1234", "total", "2003"),
        ("Total 1", "total", "1e999999999"),
        ("Total 12.00\nVAT 2.00", "tax", "0"),
        ("Issued 3 March 2020", "date", "3300-03-01"),
        ("Issued 13 March 2020", "date", "2020-03-03"),
        ("Issued 03/04/2026, due 25/04/2026", "date", "2026-03-04"),
        ("3 March 2020, 2:05 pm", "sent_at", "2020-03-03T02:05:00"),
        ("Total £12", "currency", "EUR"),
        ("Total 12", "currency", "USD"),
        ("Total $12", "currency", "CAD"),
        ("Total $12 CAD", "currency", "USD"),
        ("Total R$ 12", "currency", "USD"),
        ("ABN 123, Perth, Australia\nTotal $12", "currency", "USD"),
        ("PLEASE TRY AGAIN", "currency", "TRY"),
        ("Total $12, in Canadian dollars", "currency", "USD"),
        ("Total C$12, of which $2 is tax", "currency", "USD"),
        ("Total 1.5 million", "total", "1.5"),
        ("Total 12.00 EUR-", "total", "12"),
        *(("ada.stone@example.com.au", "email", value) for value in ("stone@example.com.au", "ada.stone@example.com")),
        ("Balance -12.00", "balance", "12.00"),
        ("Balance 12.00", "balance", "-12.00"),
        ("Balance €12.00", "balance", "$12.00"),
    ],
)
def test_absent_value_is_rejected(text, name, value):
    [problem] = check_grounding(text, {name: value}).problems
    assert (problem.reason, problem.path, problem.final) == (Reason.UNGROUNDED, f"/{name}", False)


@pytest.mark.parametrize(
    ("text", "data", "locale"),
    [("03/04/2026", {"date": "2026-04-03"}, "en_GB"), ("Total 1.234", {"total": "1234"}, "de_DE")],
)
def test_ambiguous_value_error_names_locale_setting(text, data, locale):
    [problem] = check_grounding(text, data).problems
    assert problem.final
    assert "ambiguous" in problem.message
    assert "`locale`" in problem.message
    assert check_grounding(text, data, locale).problems == []


@pytest.mark.parametrize(
    ("terms", "due", "passes"),
    [
        ("Terms: net 30", "2026-04-01", True),
        ("Terms: net 30", "2026-04-02", False),
        ("Zahlbar innerhalb 30 Tagen, 3% Skonto innerhalb 10 Tagen", "2026-04-01", True),
        ("Zahlbar innerhalb 30 Tagen, 3% Skonto innerhalb 10 Tagen", "2026-03-12", False),
        ("Paiement à 30 jours fin de mois", "2026-04-30", True),
        ("Payable within fourteen (14) days", "2026-03-16", True),
        ("Due on receipt", "2026-03-02", True),
        ("Goods may be returned within 30 days", "2026-04-01", False),
    ],
)
def test_payment_terms_ground_due_date(terms, due, passes):
    grounded = check_grounding(f"2 March 2026\n{terms}", {"issue_date": "2026-03-02", "due_date": due})
    assert (not grounded.problems) == passes


def test_implied_values_pass_without_evidence():
    grounded = check_grounding(
        "Desk 90.00\nTotal 90.00", {"items": build_rows(("Desk", "1", None, "90.00")), "tax": "0.00"}
    )
    assert grounded.problems == []
    assert set(grounded.evidence) == {"/items/0/description", "/items/0/amount"}


def test_quantity_of_one_is_not_implied_where_another_is_printed():
    [problem] = check_grounding("Desk 3 30.00 90.00", {"items": build_rows(("Desk", "1", None, "90.00"))}).problems
    assert problem.path == "/items/0/quantity"


def test_choices_booleans_defaults_and_derived_fields_are_exempt_but_a_currency_is_not():
    fields = (
        Field("mood", Kind.CHOICE),
        Field("urgent", Kind.BOOLEAN),
        Field("summary", Kind.TEXT, provenance=Provenance.GENERATED),
        Field("source", Kind.TEXT, default="email"),
        Field("currency", Kind.CHOICE, currency=True),
    )
    data = {"mood": "calm", "urgent": True, "summary": "A refund", "source": "email", "currency": "EUR"}
    grounded = ground_values(Field("root", Kind.OBJECT, fields=fields), data, EntityIndex(Text("Pay me £5")))
    assert [problem.path for problem in grounded.problems] == ["/currency"]


def test_free_form_value_is_checked_by_its_type():
    data = {"a/b": [{"size": 1234.5, "day": "2020-03-03"}], "who": "Nobody"}
    grounded = ground_values(Field("root", Kind.ANY), data, EntityIndex(Text("1.234,50 on 3 March 2020")))
    assert set(grounded.evidence) == {"/a~1b/0/size", "/a~1b/0/day"}
    assert [problem.path for problem in grounded.problems] == ["/who"]


def test_evidence_prefers_label_line_or_span_hint():
    text = "Desk 90.00\nSubtotal 90.00\nTotal 90.00"
    assert check_grounding(text, {"total": "90"}).evidence["/total"].start == text.rindex("90.00")
    assert check_grounding(text, {"total": "90"}, spans={"/total": (5, 10)}).evidence["/total"].start == 5
    assert check_grounding(text, {"total": "91"}, spans={"/total": (5, 10)}).problems


def test_evidence_names_the_attachment_and_page():
    evidence = check_grounding(build_email_text("See attached", bill="Total 90.00"), {"total": "90"}).evidence["/total"]
    assert (evidence.attachment, evidence.page) == ("bill.pdf", 1)


def test_each_row_has_its_evidence_in_its_own_line():
    text = "Desk lamp\t2\t5.00\t10.00\nDesk\t1\t5.00\t5.00\nDesk\t1\t5.00\t5.00"
    data = {"items": build_rows(("Desk", "1", "5", "5"), ("Desk", "1", "5", "5"))}
    evidence = check_grounding(text, data).evidence
    for row in (0, 1):
        starts = [found.start for pointer, found in evidence.items() if pointer.startswith(f"/items/{row}/")]
        assert {text.count("\n", 0, start) for start in starts} == {row + 1}
        assert len(set(starts)) == 4


def test_amounts_swapped_between_rows_are_rejected():
    rows = build_rows(("Desk", None, None, "40.00"), ("Chair", None, None, "90.00"))
    problems = check_grounding("Desk 90.00\nChair 40.00\nTotal 130.00", {"items": rows}).problems
    assert [problem.path for problem in problems] == ["/items/0/amount", "/items/1/amount"]


@given(st.text(max_size=80), st.text(max_size=12), st.decimals(), st.dates())
def test_any_text_and_answer_give_evidence_or_problems(text, word, number, day):
    data = {"name": word, "total": str(number), "due_date": str(day), "currency": word, "rows": [{"name": word}]}
    grounded = check_grounding(text, data)
    assert all(found.text == text[found.start : found.end] != "" for found in grounded.evidence.values())
    assert "/name" in {*grounded.evidence, *(problem.path for problem in grounded.problems)}


@given(st.text("0123456789ab .,-\n\t", max_size=30), st.text("0123456789ab .,-", min_size=1, max_size=6))
def test_string_is_never_found_with_other_digits(text, value):
    if found := check_grounding(text, {"reference": value}).evidence.get("/reference"):
        printed = iter(found.text)
        assert all(digit in printed for digit in filter(str.isdigit, value))
        assert not (found.text[0].isdigit() and text[: found.start][-1:].isdigit())
        assert not (found.text[-1].isdigit() and text[found.end :][:1].isdigit())
