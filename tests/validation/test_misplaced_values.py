"""Wrong answers whose values are all printed, and right answers that differ from the printed form."""

from datetime import date

import pytest

from tests.validation.test_layouts import INVOICE, INVOICE_HEAD, build_lines, build_model, check_values


def build_rows(keys, *rows):
    return {"rows": [dict(zip(keys.split(), row, strict=True)) for row in rows]}


@pytest.mark.parametrize(("revenue", "expected"), [(48_210_000, None), (48_210, "refused")])
async def test_a_declared_scale_applies_to_a_field_without_a_unit(revenue, expected):
    text = "Results (in thousands)\nRevenue\t$48,210\n"
    assert (await check_values(build_model(revenue=float), text, {"revenue": revenue})).get("/revenue") == expected


PUPILS = [("Ada Okafor", 14, "Blue"), ("Ben Silva", 15, "Red"), ("Chen Wei", 12, "Green")]


@pytest.mark.parametrize(
    ("rows", "is_right"),
    [(PUPILS, True), (PUPILS[:2], False), ([("Ada Okafor", 14, "Red"), ("Ben Silva", 15, "Blue"), PUPILS[2]], False)],
    ids=["right", "omitted row", "text swapped between rows"],
)
async def test_a_table_without_a_header_is_checked(rows, is_right):
    text = "Spring term\n" + "".join(f"{name}  {age}  {house}\n" for name, age, house in PUPILS)
    model = build_model(rows=list[build_model(name=str, age=int, house=str)])
    assert (await check_values(model, text, build_rows("name age house", *rows)) == {}) is is_right


async def test_the_date_of_a_cited_invoice_is_not_confirmed():
    text = f"{INVOICE_HEAD}Ref. invoice AT-3, invoice date 2 May 2026\nTotal 50.00\n"
    assert "/issue_date" in await check_values(
        "invoice", text, INVOICE | {"issue_date": "2026-05-02", "total": "50.00"}
    )


async def test_parties_are_told_apart_by_their_distant_definitions():
    text = 'Ida Roth, of Leeds, hereinafter the "Lender", and Omar Aziz, of York, hereinafter the "Borrower".'
    model = build_model(lender=str, borrower=str)
    assert await check_values(model, text, {"lender": "Ida Roth", "borrower": "Omar Aziz"}) == {}
    assert (await check_values(model, text, {"lender": "Omar Aziz", "borrower": "Ida Roth"}))["/lender"] == "refused"


@pytest.mark.parametrize(("quantity", "expected"), [(18, None), (30, "refused")])
async def test_the_ordered_quantity_is_not_the_shipped_one(quantity, expected):
    model = build_model(rows=list[build_model(item=str, shipped=int)])
    values = build_rows("item shipped", ("Mesh", quantity), ("Sand", 5))
    outcomes = await check_values(model, "Item\tOrdered\tShipped\nMesh\t30\t18\nSand\t5\t5\n", values)
    assert outcomes.get("/rows/0/shipped") == expected


async def test_a_net_amount_may_follow_the_gross_amount():
    text = f"{INVOICE_HEAD}Nails\t4\t30.00\t120.00\nGross\t120.00\nNet\t100.00\nVAT 20%\t20.00\n"
    values = INVOICE | {"line_items": build_lines("Nails|4|30.00|120.00"), "net": "100.00", "tax": "20.00"}
    assert "refused" not in (await check_values("invoice", text, values | {"total": "120.00"})).values()


@pytest.mark.parametrize(
    ("text", "name", "value", "is_refused"),
    [
        ("Weight: 12,480 kg", "weight_kg", 12480, False),
        ("Carrier: UPS Ground", "carrier", "UPS", False),
        ("De huur voor het huis van een kamer is € 1.150.", "rent", 1150, False),
        ("Codice cliente 7741 0928", "account_number", "77410928", False),
        ("Codice cliente 7741 0928 11", "account_number", "77410928", True),
        ("AMEX XXXXXXXX1009", "card_last_four", "1009", False),
        ("Name: O'NEILL, Maeve", "patient_name", "Maeve O'Neill", False),
        ("Forma úhrady: převodem", "payment_method", "bank transfer", False),
        ("Grade: B+", "grade", "B", True),
        ("Grade: B", "grade", "B+", True),
        ("Limit: >59", "limit", "<59", True),
    ],
)
async def test_only_an_equivalent_form_is_accepted(text, name, value, is_refused):
    model = build_model(**{name: str if isinstance(value, str) else float})
    assert ((await check_values(model, text, {name: value})).get(f"/{name}") == "refused") is is_refused


@pytest.mark.parametrize(("count", "expected"), [(3, {}), (2, {"/attendees": "undecided"})])
async def test_an_omitted_item_of_an_enumeration_is_undecided(count, expected):
    values = {"attendees": ["Ines", "Tomoko", "Raj"][:count]}
    assert await check_values(build_model(attendees=list[str]), "Present: Ines, Tomoko and Raj.", values) == expected


@pytest.mark.parametrize(("day", "expected"), [("2026-07-06", None), ("2026-07-05", "undecided")])
async def test_a_date_from_another_column_is_undecided(day, expected):
    model = build_model(rows=list[build_model(booked=date, payee=str)])
    text, values = "Booked\tValued\tPayee\n2026-07-06\t2026-07-05\tWater\n", build_rows("booked payee", (day, "Water"))
    assert (await check_values(model, text, values)).get("/rows/0/booked") == expected


@pytest.mark.parametrize(("total", "expected"), [(148.31, None), (124.31, "undecided")])
async def test_the_amount_before_a_tip_is_not_confirmed_as_the_total(total, expected):
    model = build_model(subtotal=float, tax=float, tip=float, total=float)
    text = "Subtotal 114.00\nTax 10.31\nAmount 124.31\nTip 24.00\nTOTAL 148.31\n"
    values = {"subtotal": 114, "tax": 10.31, "tip": 24, "total": total}
    assert (await check_values(model, text, values)).get("/total") == expected


async def test_a_thousands_separator_is_not_read_as_a_decimal_mark():
    assert "/weight_kg" in await check_values(build_model(weight_kg=float), "Weight: 12,480 kg", {"weight_kg": 12.48})


async def test_a_unit_price_may_equal_the_quantity_of_its_row():
    rows = ["Nails|4|30.00|120.00", "Screws|10|10.00|100.00", "Bolts|2|15.00|30.00"]
    table = "".join("{} {} GBP {} GBP {}\n".format(*row.split("|")) for row in rows)
    values = INVOICE | {"line_items": build_lines(*rows), "total": "250.00"}
    outcomes = await check_values("invoice", f"{INVOICE_HEAD}{table}Total GBP 250.00\n", values)
    assert outcomes.get("/line_items/1/unit_price") != "refused"
