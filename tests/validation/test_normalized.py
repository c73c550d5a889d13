"""Unmarked fields through `verify`: each right value passes, and each wrong or mutated one fails."""

import json
import re

import pytest

from strictstream import verify_async
from strictstream.core.outcome import Extracted
from tests.support.pipeline import reply_in_order, run_extraction

TEXT, NUMBER, INTEGER = ({"type": name} for name in ("string", "number", "integer"))


def describe_field(node, description):
    return node | {"description": description}


def format_field(name):
    return TEXT | {"format": name}


# (field name, subschema, document, right value, wrong values)
CASES = [
    ("total_cents", INTEGER, "Desk 4 x 324.50\nTotal $1,298.00", 129800, [1298, 400, 12980]),
    ("total_cents", INTEGER, "Total 99¢", 99, [9900]),
    ("fare_pence", INTEGER, "The fare is 85p today", 85, [8500]),
    ("amount", describe_field(INTEGER, "In the smallest currency unit"), "Total ¥1,298", 1298, [129800]),
    ("betrag", describe_field(INTEGER, "Gesamtbetrag in Cent"), "Summe 1.298,50 €", 129850, [1298]),
    ("price", NUMBER, "Price 99¢", 0.99, [99]),
    ("salary_min", INTEGER, "Salary $120-150k", 120000, [120, 120150]),
    ("salary_max", INTEGER, "Gehalt 60 bis 75k EUR", 75000, [75]),
    ("raised", INTEGER, "It raised $4.5M in May", 4500000, [4]),
    ("raised", NUMBER, "Sie erhielt 2,5 Mio. Euro", 2500000, [2.5]),
    ("revenue", INTEGER, "(in millions)\nRevenue\t4,285.0\t3,032.0", 4285000000, [4285000]),
    ("revenue_millions", NUMBER, "Revenue was $1.2 billion", 1200, [1.2, 1200000000]),
    ("revenue", describe_field(NUMBER, "In millions of USD"), "Revenue: $3,400,000", 3.4, [3400000]),
    ("weight_kg", NUMBER, "Weight: 12 lb", 5.44, [12, 5]),
    ("weight_kg", NUMBER, "Gewicht 750 g", 0.75, [750]),
    ("weight_kg", NUMBER, "Gross weight: 12,480 kg", 12480, [12.48]),
    ("location", TEXT, "It was at Elm Street and 5th Avenue in Dayton.", "Elm Street and 5th Avenue, Dayton", []),
    ("weight_kg", NUMBER, "Weight: 182.5", 182.5, [82.8]),
    ("weight_kg", NUMBER, "Item\tWeight (lb)\nCrate\t220", 99.8, [220]),
    ("weight_g", INTEGER, "The baby weighs 7 lb 4 oz.", 3289, [7, 3175]),
    ("height_cm", INTEGER, "Height 5'11\"", 180, [5, 152]),
    ("distance_km", NUMBER, "We drove 26.2 miles", 42.2, [26.2]),
    ("temperature_c", NUMBER, "Temp 101.3°F", 38.5, [101.3]),
    ("area_sqm", INTEGER, "A flat of 1,250 sq ft for $900", 116, [1250, 900]),
    ("wohnflaeche_qm", NUMBER, "Wohnfläche: 72,5 m²", 72.5, [725]),
    ("volume_ml", INTEGER, "Une bouteille de 75 cl", 750, [75]),
    ("hire_days", INTEGER, "I need it for two weeks.", 14, [2]),
    ("frist_tage", INTEGER, "Frist von drei Wochen", 21, [3]),
    ("term_months", INTEGER, "for a term of three (3) years", 36, [3]),
    ("notice_days", INTEGER, "Give 30 days' notice", 30, [1]),
    ("cook_minutes", INTEGER, "Bake for 1 hour 30 minutes", 90, [30, 60]),
    ("cook_minutes", INTEGER, "Cuisson : 1h15", 75, [15]),
    ("wait_minutes", INTEGER, "I waited half an hour", 30, [60]),
    ("tax_rate", describe_field(NUMBER, "As a fraction"), "VAT 19%", 0.19, [19]),
    ("tax_percent", NUMBER, "VAT 19%", 19, [0.19]),
    ("margin_percent", NUMBER, "SOFR plus 125 basis points", 1.25, [12.5]),
    ("spread_bps", INTEGER, "A margin of 1.25%", 125, [1]),
    ("phone", TEXT, "Call (415) 555-2671", "+14155552671", ["+444155552671"]),
    ("telefon", TEXT, "Berlin, Deutschland. Tel. 030 / 901820", "+4930901820", ["+4330901820"]),
    ("mobile", TEXT, "Mobile +44 (0)7911 123456", "+447911123456", ["+337911123456"]),
    ("contact", TEXT | {"pattern": r"^\+\d+$"}, "Tél. 0033 1 42 68 53 00", "+33142685300", ["+49142685300"]),
    ("country", TEXT, "Il habite en Allemagne, it is in de facto use", "DE", ["IT", "IN", "FR"]),
    ("country_code", TEXT, "Shipped to Japan", "JPN", ["JOR"]),
    ("country", TEXT, "12 Elm St, Austin, TX 78701", "US", ["CA"]),
    ("country", TEXT, "Santa Fe, New Mexico, USA", "United States", ["Mexico", "MX"]),
    ("state", TEXT, "Charleston, West Virginia or thereabouts", "WV", ["VA", "OR"]),
    ("state", TEXT, "Austin, TX", "Texas", ["Tennessee"]),
    ("languages", {"type": "array", "items": TEXT}, "Sprachen: Englisch, Spanisch", ["en", "es"], [["fr"]]),
    ("currency", TEXT, "Total €12", "EUR", ["USD"]),
    ("unit", TEXT, "Flour, 2 kilograms", "kg", ["lb"]),
    ("website", format_field("uri"), "See acme.example/jobs.", "https://acme.example/jobs", ["https://acme.example"]),
    ("probation", format_field("duration"), "Probation is 6 months", "P6M", ["P6D", "PT6S"]),
    ("opens", describe_field(TEXT, "HH:MM"), "Opens at 9pm", "21:00", ["09:00"]),
    ("crashed_at", format_field("date-time"), "14 July 2026, 5:40 pm PDT", "2026-07-15T00:40:00Z",
     ["2026-07-14T17:40:00Z"]),
    ("call_at", format_field("date-time"), "3 March 2026 at 9:00 am ET", "2026-03-03T14:00:00Z",
     ["2026-03-03T13:00:00Z"]),
    ("call_at", format_field("date-time"), "Am 3. Juli 2026 um 14:30 Uhr MESZ", "2026-07-03T12:30:00Z",
     ["2026-07-03T14:30:00Z"]),
    ("call_at", format_field("date-time"), "3 July 2026 14:30 UTC+2", "2026-07-03T12:30:00Z", ["2026-07-03T14:30:00Z"]),
    ("start", format_field("date"), "Engineer, Mar 2021 - present", "2021-03-01", ["2021-01-01", "2021-03-15"]),
    ("end_date", format_field("date"), "From 2016 to 02/2019", "2019-02-28", ["2019-12-31"]),
    ("start_date", format_field("date"), "Starts 14 March 2021", "2021-03-14", ["2021-03-01", "2021-01-01"]),
    ("billing_month", TEXT, "Abrechnung März 2026", "2026-03", ["2026-05"]),
    ("period", TEXT, "Results for the third quarter of 2025", "FY2025 Q3", ["FY2025 Q1", "FY2025 H1"]),
    ("citation", TEXT, "Ode, K. Tide tables. Proc. Ports, 1990, 78",
     "Ode, K. (1990). Tide tables. Proceedings of Ports, 78", ["Ode, K. (1990). Tide charts. Proc. Ports, 78"]),
    ("reason", TEXT, "Returned since the left hinge was badly bent", "left hinge bent", ["right hinge bent"]),
    ("reason", TEXT, "The hinge was not badly bent", "hinge was not bent", ["hinge was bent"]),
    ("cups", NUMBER, "Add 1 1/2 cups of flour", 1.5, [1, 2]),
    ("teaspoons", NUMBER, "Add ½ tsp of salt", 0.5, [1]),
    ("capital", INTEGER, "資本金 1億2000万円", 120000000, [20000000, 2000]),
    ("baggage_kg", INTEGER, "Baggage 2 x 23kg", 23, [2]),
    ("fare_cents", INTEGER, "Flight NH 204 costs EUR 1,104.20", 110420, [20400]),
    ("preaviso_dias", INTEGER, "Preaviso de dos meses", 60, [2]),
    ("duration", format_field("duration"), "Flight time 11h 35m", "PT11H35M", ["PT11H"]),
    ("telefon", TEXT, "Tel. 089 2345678", "+49892345678", ["+43892345678"]),
    ("land", TEXT, "München, Bayern", "DE", ["AT"]),
    ("passenger", TEXT, "Passenger: TANAKA/YUKI", "Yuki Tanaka", ["Yuko Tanaka"]),
    ("email", TEXT, "{ana, bo}@uni.example", "bo@uni.example", ["an@uni.example", "bo@uni.org"]),
    ("ordered_on", format_field("date"), "Sent 5 Jan 2027. I ordered on December 28th.", "2026-12-28", ["2027-12-28"]),
    ("passenger", TEXT, "Passagier: DE VRIES/ANNEKE MRS", "Anneke de Vries", ["Anneke Vries", "Anna de Vries"]),
    ("tenant", TEXT, "Let to Maria and Joseph Tan, and Li Wei and Bo Chen", "Maria Tan", ["Li Chen", "Maria Chen"]),
    ("ingredient", TEXT, "Zest of one lemon\n2 limes", "lemon zest", ["lime zest"]),
    ("street", TEXT, "Apt. 3B, 77 Pine Street, Salem", "77 Pine Street, Apt. 3B", ["77 Pine Street, Apt. 3C"]),
    ("address", TEXT, "12 N Elm St, Ste 5", "12 North Elm Street, Suite 5", ["12 South Elm Street, Suite 5"]),
    ("address", TEXT, "Seestr. 12, 88131 Lindau", "Seestraße 12, 88131 Lindau", ["Seeweg 12, 88131 Lindau"]),
    ("port", TEXT, "From NINGBO, CN to ROTTERDAM, NL", "Rotterdam, Netherlands", ["Rotterdam, China"]),
    ("tax_id", TEXT, "CPF 123.456.789-09", "12345678909", ["123456789", "45678909"]),
    ("policy_number", TEXT, "Contrat AU 558 201 77", "AU55820177", ["AU558201"]),
    ("container", TEXT, "MSDU 481120-7  1x40'HC", "MSDU4811207", ["MSDU481120"]),
    ("container_size", TEXT, "MSDU 481120-7  1x40'HC", "40HC", ["140HC"]),
    ("invoice_number", TEXT, "Invoice INV-2026-0017", "INV-2026-0017", ["INV20260017"]),
    ("account_last4", TEXT, "Account 40118872", "8872", ["1188"]),
    ("doi", TEXT, "https://doi.org/10.21437/IS.2025-311", "10.21437/IS.2025-311", ["10.21437/IS.2025"]),
    ("pages", TEXT, "pp. 1121-25", "1121-1125", ["1121-1225"]),
    ("year", INTEGER, "First registered 03/2021", 2021, []),
    ("net_income", NUMBER, "Sales were $90 million. Net loss was $38.5 million.", -38500000, [-90000000]),
    ("eps", NUMBER, "Net loss was $38.5 million, or 21 cents per share.", -0.21, [-21]),
    ("growth", NUMBER, "Sales were down 12% to $40, and profit or loss was 7", -12, [-40, -7]),
    ("balance", NUMBER, "Gesamtbetrag 49,13 €\nIhr Guthaben 30,87 €", -30.87, [-49.13]),
    ("price_per_kwh", NUMBER, "Arbeitspreis 32,5 ct/kWh", 0.325, [3.25]),
    ("price", NUMBER, "Piso en Ruzafa\n285.000 €", 285000, [285]),
    ("adults", INTEGER, "Camera per due adulti", 2, [1, 0]),
    ("parking_spaces", INTEGER, "A flat with no parking", 0, [1]),
    ("delivered", format_field("date"), "Sent 9 Nov 2026. It arrived yesterday.", "2026-11-08", ["2026-11-10"]),
    ("deadline", format_field("date"), "13 Oct 2026. Send it by Friday.", "2026-10-16", ["2026-10-09", "2026-10-23"]),
    ("deadline", format_field("date"), "13 Oct 2026. Send it by Friday, Oct 23.", "2026-10-23", ["2026-10-16"]),
    ("segment", describe_field(TEXT, "The segment. 'NA' if unknown."), "Totals only", "NA", ["Cloud"]),
]  # fmt: skip
each_case = pytest.mark.parametrize(
    ("name", "node", "document", "right", "wrong"), CASES, ids=[f"{case[0]}-{n}" for n, case in enumerate(CASES)]
)


async def list_errors(name, node, document, value):
    return (await verify_async(document, {"type": "object", "properties": {name: node}}, {name: value})).errors


def list_mutations(value):
    """Return `value` with each digit changed in turn."""
    text = str(value)
    mutated = (f"{text[: m.start()]}{(int(m[0]) + 4) % 10}{text[m.end() :]}" for m in re.finditer("[0-9]", text))
    return [each if isinstance(value, str) else float(each) for each in mutated]


@each_case
async def test_right_value_passes(name, node, document, right, wrong):
    assert await list_errors(name, node, document, right) == []


@each_case
async def test_wrong_and_mutated_values_fail(name, node, document, right, wrong):
    values = [*wrong, *list_mutations(right)]
    assert [value for value in values if not await list_errors(name, node, document, value)] == []


@pytest.mark.parametrize(
    ("document", "end", "months", "is_valid"),
    [
        ("From 1 September 2026 for three years", "2029-08-31", 36, True),
        ("From 1 September 2026 for three years", "2029-09-01", 36, True),
        ("From 1 September 2026 for three years", "2028-08-31", 36, False),
        ("From 1 September 2026 until 28 February 2027", "2027-02-28", 6, True),
        ("From 1 September 2026 until 28 February 2027", "2027-02-28", 5, False),
        ("From 1 September 2026", "2027-02-28", 6, False),
    ],
)
async def test_interval_is_completed_from_two_printed_parts(document, end, months, is_valid):
    properties = {"start_date": format_field("date"), "end_date": format_field("date"), "term_months": INTEGER}
    values = {"start_date": "2026-09-01", "end_date": end, "term_months": months}
    assert ((await verify_async(document, {"properties": properties}, values)).errors == []) == is_valid


async def test_comma_in_an_english_document_with_euros_stays_ambiguous():
    (error,) = await list_errors("weight_kg", NUMBER, "Gross weight: 12,480 kg\nFreight: 90 EUR", 12480)
    assert "is ambiguous" in error.message


@pytest.mark.parametrize("mark", [{"x-kind": "extracted"}, {"x-business-key": True}, {"description": "As printed"}])
async def test_verbatim_field_is_not_reformatted(mark):
    assert await list_errors("tax_id", TEXT | mark, "CPF 123.456.789-09", "12345678909")


@pytest.mark.parametrize("night_count", [2, 3, 4])
async def test_night_count_follows_from_two_dates(night_count):
    properties = {"check_in": format_field("date"), "check_out": format_field("date"), "nights": INTEGER}
    values = {"check_in": "2026-12-14", "check_out": "2026-12-17", "nights": night_count}
    result = await verify_async("Check-in: 14 Dec 2026\nCheck-out: 17 Dec 2026", {"properties": properties}, values)
    assert result.passed == (night_count == 3)


async def test_error_names_the_mark():
    (error,) = await list_errors("label", TEXT, "The pump failed.", "Broken pump")
    assert "mark it Normalized or Generated" in error.message


@pytest.fixture
def write_schema(tmp_path):
    def write_schema(**properties):
        path = tmp_path / "record.json"
        path.write_text(json.dumps({"type": "object", "properties": properties, "required": list(properties)}))
        return str(path)

    return write_schema


async def test_unconverted_figure_is_asked_again_without_the_hint(write_schema):
    script = reply_in_order({"total_cents": 1298}, {"total_cents": 129800})
    outcome, calls = await run_extraction("Total $1,298.00", script, schema=write_schema(total_cents=INTEGER))
    assert isinstance(outcome, Extracted)
    assert outcome.data == {"total_cents": 129800}
    assert "not converted to the unit cents" in calls[-1].texts[-1]
    assert "x-kind" not in calls[-1].texts[-1]


async def test_unexplained_value_is_not_replaced_by_a_reask(write_schema):
    script = reply_in_order({"total_cents": 3000}, {"total_cents": 1000})
    outcome, _ = await run_extraction("Rope $10.00 and hook $20.00", script, schema=write_schema(total_cents=INTEGER))
    assert (outcome.reason, outcome.draft) == ("ungrounded", {"total_cents": 3000})


@pytest.mark.parametrize("printed", ["Mar 2021", "1 March"])
async def test_partial_date_copied_as_printed_is_completed(write_schema, printed):
    schema, text = write_schema(start=format_field("date")), f"Offer of 20 February 2021, start {printed}"
    outcome, _ = await run_extraction(text, reply_in_order({"start": printed}), schema=schema)
    assert outcome.data == {"start": "2021-03-01"}


async def test_title_after_an_inverted_passenger_name_is_not_part_of_it():
    document = "Passenger name: DE VRIES/ANNEKE MRS\nSeat: 14C"
    assert await list_errors("passenger_name", TEXT, document, "Anneke de Vries") == []
