import json
from datetime import date, timedelta
from decimal import Decimal

import pytest

from strictstream.core.outcome import Reason
from strictstream.schema import load_schema

INVOICE, RECEIPT = load_schema("invoice"), load_schema("itemised_receipt")
HEAD = {"invoice_number": "1", "issue_date": "2026-03-04", "currency": "EUR", "seller": "Made-up Ltd"}
MONEY = {"type": "string", "format": "decimal"}


def build_lines(*amounts):
    return [{"description": "x", "quantity": None, "unit_price": None, "amount": amount} for amount in amounts]


async def list_failing_paths(schema, data):
    problems = (await schema.validate(data)).problems
    assert all(problem.reason is Reason.VALIDATION for problem in problems), problems
    return [problem.path for problem in problems]


@pytest.mark.parametrize(
    ("changes", "paths"),
    [
        ({}, []),
        ({"line_items": []}, []),
        ({"line_items": build_lines("60.00", "40.01")}, []),
        ({"line_items": build_lines("72.00", "48.00")}, []),  # Gross prices.
        ({"line_items": build_lines("60.00", "50.00"), "discount": "-10.00"}, []),
        ({"line_items": build_lines("60.00", "50.00", "-10.00"), "discount": "10.00"}, []),
        ({"line_items": build_lines("95.00"), "charges": "5.00"}, []),
        ({"charges": "4.90", "total": "124.90"}, []),
        ({"net": None}, []),
        ({"net": None, "line_items": build_lines("120.00")}, []),
        ({"tax": None}, []),
        ({"line_items": build_lines("-100.00"), "net": "-100.00", "tax": "-20.00", "total": "-120.00"}, []),
        ({"currency": "CHF", "tax": "8.12", "total": "108.10"}, []),
        ({"currency": "INR", "tax": "18.40", "total": "118.00"}, []),
        ({"tax": "18.40", "total": "118.00"}, ["/total"]),
        ({"total": "100.00"}, ["/total"]),
        ({"total": "120.02"}, ["/total"]),
        ({"total": "121.37", "tax": None}, ["/total"]),
        ({"total": "100.00", "net": None}, ["/line_items"]),
        ({"line_items": build_lines("60.00")}, ["/line_items"]),
        ({"line_items": build_lines("60.00", "40.00", "40.00")}, ["/line_items"]),
        ({"due_date": "2026-03-03"}, ["/due_date"]),
        ({"issue_date": "3300-03-01"}, ["/issue_date"]),
        ({"currency": "EURO"}, ["/currency"]),
    ],
)
async def test_invoice_sums_and_dates(changes, paths):
    invoice = HEAD | {"line_items": build_lines("60.00", "40.00"), "net": "100.00", "tax": "20.00", "total": "120.00"}
    assert await list_failing_paths(INVOICE, invoice | changes) == paths


@pytest.mark.parametrize(
    ("quantity", "price", "discount", "amount", "is_valid"),
    [
        ("3", "3.33", None, "10.00", True),
        ("1.33", "90.00", None, "120.00", True),
        ("1210", "1.00", None, "12.10", True),
        ("10", "100.00", "10", "900.00", True),
        ("2", "50.00", "7.50", "92.50", True),
        ("1", "67.2244", None, "80.00", True),
        ("-2", "5.00", None, "10.00", True),
        ("10", "100.00", None, "900.00", False),
        ("1", "1200.00", None, "12.00", False),
        ("3", "3.33", None, "10.10", False),
        ("0", "5.00", None, "5.00", False),
    ],
)
async def test_quantity_times_price(quantity, price, discount, amount, is_valid):
    line = {"description": "x", "quantity": quantity, "unit_price": price, "discount": discount, "amount": amount}
    paths = await list_failing_paths(INVOICE, HEAD | {"line_items": [line], "total": amount})
    assert paths == ([] if is_valid else ["/line_items/0/amount"])


@pytest.mark.parametrize(
    ("subtotal", "tax", "total", "is_valid"),
    [
        ("43.20", "4.32", "47.52", True),
        ("43.20", "4.32", "47.50", True),  # Cash rounding.
        ("43.20", "4.32", "52.92", True),  # 12.5% for service.
        ("43.20", None, "38.88", True),  # 10% off.
        ("43.20", "7.20", "43.20", True),  # Of which 20% tax.
        ("43.20", "4.32", "43.20", False),  # The subtotal again.
        ("43.20", "4.32", "50.00", False),  # The cash given.
        ("43.20", "4.32", "2.48", False),  # The change.
        (None, None, "47.52", False),
    ],
)
async def test_receipt_sums(subtotal, tax, total, is_valid):
    receipt = {"line_items": build_lines("40.00", "3.20"), "subtotal": subtotal, "tax": tax, "total": total}
    assert (await list_failing_paths(RECEIPT, receipt) == []) == is_valid


def format_future_date(days):
    return str(date.today() + timedelta(days))


@pytest.mark.parametrize(
    ("node", "valid", "invalid"),
    [
        ({"x-rules": ["iban"]}, "GB82 WEST 1234 5698 7654 32", "GB82 WEST 1234 5698 7654 23"),
        ({"x-rules": ["vat_number"]}, "DE 136 695 976", "DE136695977"),
        ({"x-rules": [{"rule": "vat_number", "country": "DE"}]}, "136695976", ""),
        ({"x-currency": True}, "GBP", "£"),
        (
            {"format": "date", "x-rules": [{"rule": "plausible_date", "days_ahead": 5}]},
            format_future_date(4),
            format_future_date(7),
        ),
        ({"format": "date", "x-rules": ["plausible_date"]}, "1999-01-01", "0226-01-01"),
    ],
    ids=["iban", "vat", "local vat", "currency", "future date", "past date"],
)
async def test_scalar_rules_in_json_schema(node, valid, invalid):
    schema = load_schema({"properties": {"values": {"items": {"type": ["string", "null"]} | node}}})
    assert await list_failing_paths(schema, {"values": [valid, None, invalid]}) == ["/values/2"]


async def test_tax_at_rate_in_json_schema():
    rule = {"rule": "tax_at_rate", "rate": "rate", "rates": [7, 19]}
    schema = load_schema({"properties": {"net": MONEY, "tax": MONEY, "rate": {"type": "number"}}, "x-rules": [rule]})
    assert await list_failing_paths(schema, {"net": "10.05", "tax": "1.91"}) == []
    assert await list_failing_paths(schema, {"net": "10.05", "tax": "0.55", "rate": Decimal("5.5")}) == []
    assert await list_failing_paths(schema, {"net": "10.05", "tax": "1.91", "rate": 7}) == ["/tax"]


# Values that these invoices print but their labels omit.
MISSING_LABELS = {
    "zugferd-en16931-rabatte": {"discount": "14.73", "charges": "5.80"},
    "zugferd-zugferd-1p0-extended-kostenrechnung": {"discount": "21.55", "charges": "15.00"},
}
# The labelled rows of these do not add up to the labelled sums.
INCOMPLETE = {"cord-0002", "cord-0061", "cord-0078"}
UNLABELLED = {"invoice": {"invoice_number": "1", "total": "1"}, "nda": {"effective_date": None, "term": None}}
DATASETS = {
    "invoices": "invoice",
    "receipts": "receipt",
    "receipts_items": "itemised_receipt",
    "purchase_orders": "purchase_order",
    "nda": "nda",
    "tickets": "ticket",
}


def iter_labels(shared_data, name):
    for case in map(json.loads, (shared_data / name / "cases.jsonl").read_text().split("\n")[:-1]):
        yield case["id"], UNLABELLED.get(DATASETS[name], {}) | case["expected"] | MISSING_LABELS.get(case["id"], {})


@pytest.mark.parametrize("name", DATASETS)
async def test_gold_labels_pass(shared_data, name):
    schema = load_schema(DATASETS[name])
    failed = {id for id, data in iter_labels(shared_data, name) if await list_failing_paths(schema, data)}
    assert failed == (INCOMPLETE if name == "receipts_items" else set())


def iter_corruptions(data):
    total, rows = Decimal(data["total"]), data["line_items"]
    for wrong in (
        total * 10,
        total / 2,
        total + Decimal(10) ** (total.adjusted() - 1),
        data.get("net") or data.get("subtotal"),
    ):
        if wrong and Decimal(wrong) != total:
            yield data | {"total": str(wrong)}
    for index, row in enumerate(rows):
        if Decimal(row["amount"]):
            yield data | {"line_items": [*rows, row]}
            if len(rows) > 1:
                yield data | {"line_items": rows[:index] + rows[index + 1 :]}


# Two receipts have no tax, so their subtotal is indistinguishable from a total before service or discount.
@pytest.mark.parametrize(("name", "allowed"), [("invoices", 0), ("receipts_items", 2)])
async def test_wrong_totals_and_missing_or_duplicate_rows_fail(shared_data, name, allowed):
    schema = load_schema(DATASETS[name])
    complete = [
        data
        for id, data in iter_labels(shared_data, name)
        if data.get("line_items") and data["total"] and id not in INCOMPLETE
    ]
    samples = [data for data in complete for data in iter_corruptions(data)]
    passed = [data for data in samples if not await list_failing_paths(schema, data)]
    assert len(samples) > 100
    assert len(passed) <= allowed
