"""Detection of missing rows and additional documents, on synthetic samples."""

import pytest

from strictstream.core.outcome import Reason
from tests.validation.helpers import build_email_text, build_pdf_text, build_rows, check_grounding

ROWS = build_rows(
    ("Oak desk", "2", "90.00", "180.00"), ("Card holder", "1", "4.50", "4.50"), ("Lamp", "3", "12.00", "36.00")
)
LAYOUTS = {
    "cells": "{description}\t{quantity}\t{unit_price}\t{amount}",
    "spaces": "{quantity} {description} {unit_price} {amount}",
    "pipes": "| {description} | {quantity} | ${unit_price} | ${amount} |",
    "commas": "{description},{quantity},{unit_price},{amount}",
    "two lines": "{description}\n{quantity} x {unit_price} {amount}",
    "records": "Item: {description}\nQty: {quantity}\nPrice: {unit_price}\nAmount: {amount}",
    "figures first": "{quantity}\t{unit_price}\t{amount}\n{description}",
    "with notes": "{description}\t{quantity}\t{unit_price}\t{amount}\nWas 99.00, in stock",
    "page breaks": "{description}\t{quantity}\t{unit_price}\t{amount}\nCarried forward\t7.77\nPage 1\n\nItem\tQty",
}
TOTALS = "Shipping\t5.00\nSubtotal\t225.50\nVAT 20%\t45.10\nTotal\t270.60\nCash\t300.00\nChange\t29.40"


def build_table(layout, rows=ROWS, below=TOTALS):
    return "\n".join(["Fernhill Tools", "Item\tQty\tPrice\tAmount", *(layout.format(**row) for row in rows), below])


def list_problems(text, rows):
    return [(problem.reason, problem.path) for problem in check_grounding(text, {"items": rows}).problems]


@pytest.mark.parametrize("below", [TOTALS, "Thank you"], ids=["totals", "no totals"])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_only_the_whole_table_passes(layout, below):
    text = build_table(layout, below=below)
    assert list_problems(text, ROWS) == list_problems(text, ROWS[::-1]) == []
    for rows in (ROWS[1:], ROWS[::2], ROWS[:2], ROWS[:1], [], None, [*ROWS, ROWS[2]]):
        assert list_problems(text, rows) == [(Reason.VALIDATION, "/items")], rows


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (
            "Tea 2.50\nScone 3.20\nJam 0.80\nTotal 6.50",
            [{"name": "Tea", "amount": "2.5"}, {"name": "Scone", "amount": "3.2"}, {"name": "Jam", "amount": "0.8"}],
        ),
        (
            "Please send:\n- 2 desks\n- 4 chairs\n- 9 lamps\nThanks",
            [{"name": "desks", "quantity": 2}, {"name": "chairs", "quantity": 4}, {"name": "lamps", "quantity": 9}],
        ),
        (
            "Who\tTeam\nAda\tRed\nBo\tBlue\nCy\tGreen",
            [{"name": "Ada", "team": "Red"}, {"name": "Bo", "team": "Blue"}, {"name": "Cy", "team": "Green"}],
        ),
        (
            "Item\tQty\nDesk\t2\nChair\t4\nLamp\t9\nTotal\t15",
            [{"name": "Desk", "quantity": 2}, {"name": "Chair", "quantity": 4}, {"name": "Lamp", "quantity": 9}],
        ),
    ],
)
def test_missing_rows_are_detected_in_simple_tables(text, rows):
    assert list_problems(text, rows) == []
    for left_out in range(3):
        assert list_problems(text, rows[:left_out] + rows[left_out + 1 :]) == [(Reason.VALIDATION, "/items")]


@pytest.mark.parametrize(
    "text",
    [
        "Order 7\nRamen 900\nGift card 450\nBeer 600\nTotal 1950",
        "Food\nRamen 900.00\nSubtotal 900.00\nOther\nGift card 450.00\nBeer 600.00\nSubtotal 1050.00",
    ],
)
def test_total_reveals_rows_of_different_shape(text):
    rows = [{"name": name, "amount": amount} for name, amount in (("Ramen", 900), ("Gift card", 450), ("Beer", 600))]
    assert list_problems(text, rows) == []
    for shorter in (rows[1:], rows[::2], rows[:2], rows[:1]):
        assert list_problems(text, shorter) == [(Reason.VALIDATION, "/items")], shorter


def test_identical_rows_are_counted():
    text = build_table(LAYOUTS["cells"], [ROWS[0]] * 2, "Total\t360.00")
    assert [bool(list_problems(text, [ROWS[0]] * count)) for count in (1, 2, 3)] == [True, False, True]


def test_breakdown_lines_are_not_rows():
    rows = build_rows(("Lunch set", None, None, "9.00"), ("Tea", None, None, "2.00"))
    assert list_problems("Lunch set 9.00\nSoup 4.00\nBread 5.00\nTea 2.00\nTotal 11.00", rows) == []


def test_copy_of_the_table_is_not_more_rows():
    assert list_problems("\n".join([build_table(LAYOUTS["cells"])] * 2), ROWS) == []


def test_empty_list_passes_where_there_is_no_table():
    assert list_problems("Rent for March\nNet 500.00\nVAT 100.00\nTotal 600.00", []) == []


def test_one_missing_row_in_a_thousand_is_detected():
    rows = build_rows(
        *((f"Part {n}", str(n % 7 + 1), f"{n}.25", f"{(n % 7 + 1) * (n + 0.25):.2f}") for n in range(1000))
    )
    text = build_table(LAYOUTS["cells"], rows, "")
    assert list_problems(text, rows) == []
    [problem] = check_grounding(text, {"items": rows[:600] + rows[601:]}).problems
    assert "Part 600" in problem.message


def build_invoice(number, total, heading="Invoice No: {}"):
    return f"Fernhill Tools\n{heading.format(number)}\nDate: 2 March 2026\nDesk\t{total}\nTotal\t{total}\n"


FIRST = {"invoice_number": "A-1001", "total": "90.00"}
HEADINGS = [
    "Invoice No: {}",
    "INVOICE #{}",
    "TAX INVOICE\nNo. {}",
    "Rechnungsnummer:\t{}",
    "Facture n° {} du 2 mars 2026",
    "Lasku nro {}",
    "Customer\tNumber\nC-7\t{}",
]


@pytest.mark.parametrize("second_total", ["40.00", "90.00"])
@pytest.mark.parametrize("heading", HEADINGS)
def test_second_invoice_is_detected(heading, second_total):
    first, second = build_invoice("A-1001", "90.00", heading), build_invoice("A-1002", second_total, heading)
    for text in (first + second, second + first, build_email_text("Both are attached.", a=first, b=second)):
        [problem] = check_grounding(text, FIRST).problems
        assert (problem.reason, problem.path, problem.final) == (Reason.VALIDATION, "", True)
        assert "A-1002" in problem.message


@pytest.mark.parametrize(
    "other",
    [
        build_invoice("77/2026", "40,00", "Rechnung Nr. {}"),
        build_invoice("C-5", "-40.00", "Credit note {}"),
        build_invoice("A-1001", "95.00"),
        "Oakby Cabs\nINVOICE\nTotal 40.00",
    ],
)
@pytest.mark.parametrize("answer", [FIRST, {"total": "90.00"}])
def test_second_document_of_another_type_is_detected(other, answer):
    assert check_grounding(build_email_text("Hello", a=build_invoice("A-1001", "90.00"), b=other), answer).problems


@pytest.mark.parametrize(
    "other",
    [
        build_invoice("A-1001", "90.00"),
        "Invoice A-1001\nPlease pay the total of 90.00 by Friday.",
        "Invoice A-1000 was paid last week, thank you. Its total was 40.00.",
        "Terms and conditions\nInvoices are due in 30 days. Total liability is limited to 500.00.",
        "Previous invoice no: A-0990\nTotal paid\t40.00",
        "Statement\nInvoice A-0990\t40.00\nInvoice A-1001\t90.00\nTotal\t130.00",
        "Purchase Order No: 5521\nTotal\t75.00",
        "Receipt\nInvoice No: A-1001\nTotal\t90.00",
    ],
)
def test_accompanying_documents_pass(other):
    own = build_invoice("A-1001", "90.00")
    for text in (build_email_text(other, a=own), build_email_text("Hello", a=own, b=other), f"{own}{other}"):
        assert check_grounding(text, FIRST).problems == []


def test_untitled_attachment_and_titled_page_are_extra_documents():
    own = build_invoice("A-1001", "90.00")
    assert check_grounding(
        build_email_text("Hello", a=own, b="Oakby Cabs\n4 March 2026\nFare 40.00\nTotal 40.00"), FIRST
    ).problems
    [problem] = check_grounding(build_pdf_text(own, "Oakby Cabs\nRECEIPT\nTotal 40.00"), FIRST).problems
    assert "page 2" in problem.message


def test_untitled_page_is_extra_document_only_with_other_issuer():
    own = build_invoice("A-1001", "90.00") + "VAT no. GB 123 4567 89"
    page = "4 March 2026\nFare 40.00\nTotal 40.00\nVAT no. GB {}"
    assert check_grounding(build_pdf_text(own, page.format("123456789")), FIRST).problems == []
    for pages in (own, page.format("987654321")), (page.format("987654321"), own):
        [problem] = check_grounding(build_pdf_text(*pages), FIRST).problems
        assert "more than one document" in problem.message


def test_two_versions_of_one_invoice_in_a_file_go_to_review_and_two_copies_do_not():
    own = build_invoice("A-1001", "90.00")
    assert check_grounding(build_pdf_text(own, own), FIRST).problems == []
    [problem] = check_grounding(build_pdf_text(own, build_invoice("A-1001", "95.00")), FIRST).problems
    assert "page 2" in problem.message


@pytest.mark.parametrize("line", ["Fare\t90.00", "Discount 90% on extras"])
def test_second_invoice_with_equal_amount_is_not_a_copy(line):
    other = f"Oakby Cabs\nRECEIPT\n{line}\nWaiting\t10.00\nTotal\t100.00"
    assert check_grounding(build_email_text("Hello", a=build_invoice("A-1001", "90.00"), b=other), FIRST).problems


def test_second_bill_is_detected_when_the_schema_has_no_total():
    own, answer = build_invoice("A-1001", "90.00"), {"invoice_number": "A-1001"}
    assert check_grounding(build_email_text("Hello", a=own, b=own), answer).problems == []
    assert check_grounding(build_email_text("Hello", a=own, b="Oakby Cabs\nRECEIPT\nTotal 40.00"), answer).problems


def test_title_on_every_page_is_still_one_invoice():
    first = "INVOICE\nDesk\t50.00\nPage total\t50.00\n"
    pages = first, "INVOICE\nLamp\t40.00\nTotal\t90.00"
    assert check_grounding(build_pdf_text(*pages), {"total": "90.00"}).problems == []
    assert (
        check_grounding(build_pdf_text(*(page.replace("INVOICE", "INVOICE A-1001") for page in pages)), FIRST).problems
        == []
    )


def test_list_schema_must_include_all_documents():
    text = build_email_text("Hello", a=build_invoice("A-1001", "90.00"), b=build_invoice("A-1002", "40.00"))
    assert check_grounding(text, {"invoices": [FIRST, {"invoice_number": "A-1002", "total": "40.00"}]}).problems == []
    [problem] = check_grounding(text, {"invoices": [FIRST]}).problems
    assert not problem.final


def test_message_schema_ignores_attached_invoices():
    text = build_email_text("From Oakby Cabs", a=build_invoice("A-1001", "90.00"), b=build_invoice("A-1002", "40.00"))
    assert check_grounding(text, {"sender": "Oakby Cabs"}).problems == []
