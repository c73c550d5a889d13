"""Grounding and the label check on layouts without tabs, on running text, and in further languages."""

from datetime import date, datetime
from decimal import Decimal

import pytest
from pydantic import create_model

from strictstream.domains.commerce.domain import COMMERCE
from strictstream.domains.commerce.settlement import SettlementCheck
from strictstream.schema import load_schema
from strictstream.task.domain import GENERIC, select_domain
from strictstream.task.types import Prediction, Task
from strictstream.text.entities import EntityIndex
from strictstream.text.types import Text
from strictstream.validation.labels.check import LabelCheck
from strictstream.validation.labels.verdicts import Status
from strictstream.validation.runner import GroundingCheck, run_checks

INVOICE_HEAD = "Alder Tools Ltd\nInvoice no: AT-7\nDate: 14 May 2026\nCurrency: GBP\n"
INVOICE = {"invoice_number": "AT-7", "issue_date": "2026-05-14", "currency": "GBP", "seller": "Alder Tools Ltd"}


def build_model(**types):
    return create_model("Record", **{name: (annotation | None, None) for name, annotation in types.items()})


def build_lines(*rows):
    return [dict(zip(("description", "quantity", "unit_price", "amount"), row.split("|"), strict=True)) for row in rows]


async def check_values(source, text, values):
    """Return "refused" or "undecided" by JSON Pointer. A value that passes has no entry."""
    schema = load_schema(source)
    task = Task(
        schema, EntityIndex(Text(text)), schema, max_tokens=0, domain=select_domain(schema, [COMMERCE, GENERIC])
    )
    result = await run_checks(
        [GroundingCheck(), SettlementCheck(), LabelCheck()], task, Prediction(values), grounding=True
    )
    outcomes = {problem.path: "refused" for problem in result.problems}
    undecided = [pointer for pointer, verdict in result.verdicts.items() if verdict.status is Status.UNDECIDED]
    return dict.fromkeys(undecided, "undecided") | outcomes | dict.fromkeys(result.unexplained, "undecided")


SAMPLES = "Sample Depth Moisture\nNorth field 30 18.5\nSouth field 45 22.1\nOrchard 60 15.9\n"
SAMPLE_ROWS = [("North field", 30, 18.5), ("South field", 45, 22.1), ("Orchard", 60, 15.9)]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (SAMPLE_ROWS, None),
        ([("North field", 45, 18.5), *SAMPLE_ROWS[1:]], "/rows/0/depth"),
        ([("North field", 30, 30), *SAMPLE_ROWS[1:]], "/rows/0/moisture"),
        ([(name, moisture, depth) for name, depth, moisture in SAMPLE_ROWS], "/rows/0/depth"),
        (SAMPLE_ROWS[:2], "/rows"),
    ],
    ids=["right", "from another row", "from another column", "swapped columns", "omitted row"],
)
async def test_a_table_with_single_spaces_is_checked(rows, expected):
    model = build_model(rows=list[build_model(sample=str, depth=float, moisture=float)])
    values = {"rows": [dict(zip(("sample", "depth", "moisture"), row, strict=True)) for row in rows]}
    outcomes = await check_values(model, SAMPLES, values)
    assert outcomes[expected] == "refused" if expected else not outcomes


async def test_a_unit_price_from_elsewhere_is_refused_though_a_tax_rate_explains_it():
    text = INVOICE_HEAD + "Nails\t7\t10.00\t70.00\nGlue\t2\t4.00\t8.00\nTotal\t78.00\nNext year's price: 12.00\n"
    values = INVOICE | {"line_items": build_lines("Nails|7|12.00|70.00", "Glue|2|4.00|8.00"), "total": "78.00"}
    assert (await check_values("invoice", text, values))["/line_items/0/unit_price"] == "refused"


async def test_labels_above_figures_are_paired_across_single_spaces():
    model, text = build_model(budget=float, spent=float), "Budget Spent so far Left\n$900.00 $340.00 $560.00\n"
    assert await check_values(model, text, {"budget": 900, "spent": 340}) == {}
    assert (await check_values(model, text, {"budget": 340, "spent": 900})).keys() == {"/budget", "/spent"}


@pytest.mark.parametrize(
    ("line", "printed", "is_accepted"),
    [
        ("Repair|1.25|80.00|100.00", "Repair\t1:15\t80.00\t100.00", True),
        ("Repair|1.15|80.00|100.00", "Repair\t1:15\t80.00\t100.00", False),
        ("Gas|1600|0.0625|100.00", "Gas\t1600 kWh\t6.25p\t100.00", True),
        ("Gas|1600|0.0625|100.00", "Gas\t1600 kWh\t6.25 ct/kWh\t100.00", True),
        ("Gas|1600|6.25|100.00", "Gas\t1600 kWh\t6.25p\t100.00", False),
    ],
)
async def test_clock_hours_and_prices_in_minor_units_are_converted(line, printed, is_accepted):
    values = INVOICE | {"line_items": build_lines(line), "total": "100.00"}
    assert (await check_values("invoice", f"{INVOICE_HEAD}{printed}\nTotal\t100.00\n", values) == {}) is is_accepted


@pytest.mark.parametrize(("net", "is_accepted"), [("185.00", True), ("180.00", False)])
async def test_an_unprinted_net_follows_from_the_discount_and_charges(net, is_accepted):
    text = INVOICE_HEAD + "Subtotal\t200.00\nDiscount\t-20.00\nShipping\t5.00\nVAT\t37.00\nTotal\t222.00\n"
    values = INVOICE | {"discount": "20.00", "charges": "5.00", "net": net, "tax": "37.00", "total": "222.00"}
    assert ("/net" not in await check_values("invoice", text, values)) is is_accepted


@pytest.mark.parametrize(
    "reference", ["Credit note: CN-4", "Replaces invoice no: CN-4", "Applies to invoice #: CN-4", "Invoice no: CN-4"]
)
async def test_a_referenced_document_does_not_supply_the_number(reference):
    text = f"Alder Tools Ltd\nINVOICE\nNo. AT-7\nDate: 14 May 2026\n{reference}\nTotal GBP 50.00\n"
    values = INVOICE | {"total": "50.00"}
    assert await check_values("invoice", text, values) == {}
    assert "/invoice_number" in await check_values("invoice", text, values | {"invoice_number": "CN-4"})


async def test_a_total_that_a_tax_follows_is_refused_in_an_unknown_language():
    text = INVOICE_HEAD + "Hoelion\t4\t20.00\t80.00\nIs-gyfanswm\t80.00\nTAW 20%\t16.00\nCyfanswm\t96.00\n"
    values = INVOICE | {"line_items": build_lines("Hoelion|4|20.00|80.00")}
    assert await check_values("invoice", text, values | {"net": "80.00", "tax": "16.00", "total": "96.00"}) == {}
    assert (await check_values("invoice", text, values | {"total": "80.00"}))["/total"] == "refused"


async def test_an_omitted_due_date_under_an_unknown_label_is_undecided():
    text = INVOICE_HEAD + "Dyddiad talu: 13 June 2026\nTotal 50.00\n"
    assert await check_values("invoice", text, INVOICE | {"total": "50.00"}) == {"/due_date": "undecided"}


@pytest.mark.parametrize(
    "labels",
    [
        "Data wystawienia|Termin płatności|Sprzedawca|Nabywca",
        "Datum vystavení|Datum splatnosti|Dodavatel|Odběratel",
        "Fakturadatum|Förfallodatum|Säljare|Köpare",
        "Laskun päivä|Eräpäivä|Myyjä|Ostaja",
        "Számla kelte|Fizetési határidő|Eladó|Vevő",
        "Data emiterii|Data scadenței|Furnizor|Cumpărător",
        "Fatura tarihi|Vade tarihi|Satıcı|Alıcı",
        "Дата счета|Срок оплаты|Поставщик|Покупатель",
        "発行日|支払期限|請求元|請求先",
        "开票日期|到期日|销售方|购买方",
        "발행일|지급기한|공급자|공급받는자",
    ],
)
async def test_the_lexicon_tells_dates_and_parties_apart(labels):
    layout = (
        "Invoice AT-7\n{}: 2026-05-14\n{}: 2026-06-15\n{}:\t{}:\nAlder Tools Ltd\tBirch Cafe Ltd\n\nTotal GBP 50.00\n"
    )
    text = layout.format(*labels.split("|"))
    values = INVOICE | {"due_date": "2026-06-15", "buyer": "Birch Cafe Ltd", "total": "50.00"}
    assert await check_values("invoice", text, values) == {}
    changes = {"issue_date": "2026-06-15", "seller": "Birch Cafe Ltd", "buyer": "Alder Tools Ltd"}
    outcomes = await check_values("invoice", text, values | changes)
    assert outcomes["/issue_date"] == outcomes["/seller"] == "refused"


async def test_an_honorific_marks_the_buyer_and_is_not_part_of_the_name():
    text = INVOICE_HEAD + "株式会社若松 御中\nTotal 50.00\n"
    assert await check_values("invoice", text, INVOICE | {"buyer": "株式会社若松", "total": "50.00"}) == {}


@pytest.mark.parametrize(
    ("text", "right_outcome"),
    [
        ('Made between Ida Roth ("Lender") and Omar Aziz (the "Borrower").', None),
        ("Ida Roth hands the money to Omar Aziz today.", "undecided"),
    ],
)
async def test_swapped_names_in_running_text_are_not_confirmed(text, right_outcome):
    model = build_model(lender=str, borrower=str)
    outcomes = await check_values(model, text, {"lender": "Ida Roth", "borrower": "Omar Aziz"})
    assert outcomes.get("/lender") == right_outcome
    assert "/lender" in await check_values(model, text, {"lender": "Omar Aziz", "borrower": "Ida Roth"})


async def test_a_null_is_undecided_in_running_text_but_not_in_a_form():
    model, values = build_model(host=str, venue=str), {"host": "Ida Roth", "venue": None}
    assert await check_values(model, "Join Ida Roth at the old mill.", values) == {"/venue": "undecided"}
    assert await check_values(model, "Host: Ida Roth\n", values) == {}


async def test_a_rate_is_not_confirmed_as_the_amount_beside_it():
    model, text = build_model(pension=float), "Pension 5% 140.00\n"
    assert await check_values(model, text, {"pension": 140}) == {}
    assert await check_values(model, text, {"pension": 5}) == {"/pension": "undecided"}


@pytest.mark.parametrize(
    ("text", "is_debit"),
    [
        ("Opening 500.00\nWater 40.00 460.00\n", True),
        ("Opening 500.00\nWater 40.00 540.00\n", False),
        ("Water 40.00 DR\n", True),
        ("Text\tPaid out\tPaid in\nWater\t40.00\t\n", True),
        ("Text\tPaid out\tPaid in\nWater\t\t40.00\n", False),
    ],
)
async def test_an_unsigned_debit_grounds_a_negative_amount(text, is_debit):
    model = build_model(entries=list[build_model(text=str, amount=Decimal)])
    outcomes = await check_values(model, text, {"entries": [{"text": "Water", "amount": "-40.00"}]})
    assert outcomes.get("/entries/0/amount") == (None if is_debit else "refused")


@pytest.mark.parametrize(("day", "is_accepted"), [("2026-06-07", True), ("2026-07-06", False)])
async def test_a_numeric_date_without_a_year_is_read_within_the_period(day, is_accepted):
    text = "From 1 June 2026 to 30 June 2026\nBooked: 06/07\n"
    assert (await check_values(build_model(booked=date), text, {"booked": day}) == {}) is is_accepted


@pytest.mark.parametrize(("time", "is_accepted"), [("09:15", True), ("10:15", False)])
async def test_a_timestamp_takes_its_year_from_another_date(time, is_accepted):
    text, values = "Sent 2 June 2026\nPickup: 9 June at 09:15\n", {"pickup": f"2026-06-09T{time}:00"}
    assert (await check_values(build_model(pickup=datetime), text, values) == {}) is is_accepted


async def test_a_range_of_years_grounds_both_years():
    model = build_model(start_year=int, end_year=int)
    outcomes = await check_values(model, "Baker, 2014-2019", {"start_year": 2014, "end_year": 2019})
    assert "refused" not in outcomes.values()
    assert (await check_values(model, "Baker, 2014-2019", {"end_year": 2018}))["/end_year"] == "refused"


@pytest.mark.parametrize("label", ["Amount due", "Reste dû"])
async def test_a_payment_under_an_unknown_label_is_not_a_discount(label):
    text = f"{INVOICE_HEAD}Total\t90.00\nBACS\t30.00\n{label}\t60.00\n"
    values = INVOICE | {"discount": "30.00", "total": "60.00"}
    assert (await check_values("invoice", text, values))["/total"] == "refused"


async def test_an_unprinted_type_is_left_to_the_verifier():
    outcomes = await check_values(build_model(vehicle_type=str), "A Ford Transit.", {"vehicle_type": "van"})
    assert outcomes == {"/vehicle_type": "undecided"}


@pytest.mark.parametrize(("company", "expected"), [("Alder Tools Ltd", None), ("Robin Marsh", "undecided")])
async def test_a_name_above_the_company_is_not_confirmed_as_the_issuer(company, expected):
    text = "Robin Marsh\nAlder Tools Ltd\n4 Mill Lane, Leeds\nDate: 14 May 2026\nTotal 50.00\n"
    values = {"company": company, "date": "2026-05-14", "address": "4 Mill Lane, Leeds", "total": "50.00"}
    assert (await check_values("receipt", text, values)).get("/company") == expected


@pytest.mark.parametrize(("row_count", "expected"), [(1, "undecided"), (2, None)])
async def test_an_omitted_row_below_the_only_extracted_row_is_undecided(row_count, expected):
    text = "Engineer, Lumen   Mar 2022 - Present\nBuilt pipelines.\nAnalyst, Corvid   Jul 2018 - Feb 2022\n"
    model = build_model(jobs=list[build_model(role=str, company=str)])
    jobs = [{"role": "Engineer", "company": "Lumen"}, {"role": "Analyst", "company": "Corvid"}]
    assert (await check_values(model, text, {"jobs": jobs[:row_count]})).get("/jobs") == expected


async def test_percentage_discount_is_found_in_a_row_above_a_page_footer():
    text = (
        f"{INVOICE_HEAD}Item  Qty  Price  Disc.  Amount\nValve  4  50.00  15%  170.00\n\n"
        "Bank 1234 5678 9012 3456    Sort code 11 22 33    Page 1 of 2\nTotal 170.00\n"
    )
    lines = [build_lines("Valve|4|50.00|170.00")[0] | {"discount": "15"}]
    values = INVOICE | {"document_type": "invoice", "line_items": lines, "total": "170.00"}
    assert "/line_items/0/discount" not in await check_values("invoice", text, values)
