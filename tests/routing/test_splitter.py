import pytest

from strictstream.domains.commerce.splitter import CommerceSplitter
from strictstream.extraction.settings import ExtractionSettings
from strictstream.routing.router import Router
from strictstream.routing.settings import RoutingSettings
from strictstream.schema import load_schema
from strictstream.text.types import Text
from tests.routing.documents import NEWSLETTER, TERMS, build_invoice, build_receipt
from tests.validation.helpers import build_email_text, build_pdf_text

FIRST, SECOND = build_invoice("HL-1001"), build_invoice("HL-1002", "80.00")
HEADER = "Harbour Lamps Ltd\nINVOICE\nInvoice number: HL-1001\nInvoice date: 2026-03-17\n"
CALLS = "Itemized calls\n" + "".join(f"2026-02-0{day} 1{day}:05\t0.{day}0\n" for day in range(1, 7)) + "Total\t2.10"
STATEMENT = "Statement\n2026-03-31\nHL-0990\t50.00\nHL-1001\t120.00\nTotal due\t170.00\nPlease pay by the end of April."


def find_documents(text, schema="invoice"):
    groups = CommerceSplitter().find_documents(text, schema and load_schema(schema))
    return [[part.attachment or part.page for part in parts] for parts in groups]


def find_covering(text):
    schema = load_schema("invoice")
    router = Router(RoutingSettings(), ExtractionSettings(schema="invoice"), [schema], CommerceSplitter())
    return [segment.covered_by for segment in router.find_segments(text, schema)]


@pytest.mark.parametrize(
    ("pages", "expected"),
    [
        ([FIRST, SECOND], [[1], [2]]),
        ([FIRST, build_invoice("HL-1002")], [[1], [2]]),
        (["Dear Sir, our invoices follow.", FIRST, TERMS, SECOND, TERMS], [[1, 2, 3], [4, 5]]),
        ([SECOND, HEADER + "Page 1 of 2", "Desk lamp\t120.00\nTotal\t120.00\nPage 2 of 2"], [[1], [2, 3]]),
        ([SECOND, HEADER, "Due 2026-04-16\nDesk lamp\t120.00\nTotal\t120.00"], [[1], [2, 3]]),
        ([build_receipt(), build_receipt("Hill Farm Shop", "9.80", "17:40")], [[1], [2]]),
        ([build_receipt(), build_receipt(time="16:02")], [[1], [2]]),
    ],
)
def test_pages_are_split_between_documents(pages, expected):
    assert find_documents(build_pdf_text(*pages)) == expected


@pytest.mark.parametrize(
    "pages",
    [
        [FIRST, TERMS],
        [FIRST, FIRST + "\nCopy"],
        [FIRST, CALLS],
        [HEADER + "Desk lamp\t70.00", "Summary\nDue 2026-04-16\nTotal\t84.00\nTel 0113 496 0000"],
        [FIRST, STATEMENT],
        [HEADER + "Desk lamp\t70.00\nTotal\t70.00", HEADER + "Shade\t50.00\nTotal\t120.00"],
        [FIRST + "\nPage 1 of 2", "Services on 2026-02-03\nTel 0113 496 0000\nTotal\t20.00\nPage 2 of 2"],
        [FIRST, "Payment slip\nInvoice number: HL-1001\n2026-04-16\nAmount due\t120.00"],
    ],
)
def test_single_document_with_several_pages_is_not_split(pages):
    assert find_documents(build_pdf_text(*pages)) == []


@pytest.mark.parametrize("body", ["Hello", "Invoice HL-1001: 120.00\nInvoice HL-1002: 80.00\nTotal\t200.00"])
def test_cover_note_terms_and_statement_are_no_segments(body):
    text = build_email_text(body, a=FIRST, terms=TERMS, b=SECOND, statement=STATEMENT)
    assert find_documents(text) == [["a.pdf"], ["b.pdf"]]


def test_copies_are_one_segment():
    assert find_documents(build_email_text("Hello", a=FIRST, b=SECOND, c=FIRST)) == [["a.pdf", "c.pdf"], ["b.pdf"]]
    assert find_documents(build_email_text("Hello", a=FIRST, b=FIRST)) == []


def test_unrecognized_attachment_of_split_record_gets_a_segment():
    unknown = "Számadás 77\nKovács Bt., Budapest, Fő utca 12\nLámpa 3 darab 45000 forint\nFizetendő 45000 forint"
    assert find_documents(build_email_text("Hello", a=FIRST, b=SECOND, c=unknown))[2] == ["c.pdf"]


def test_invoice_in_message_body_is_a_segment():
    assert find_documents(build_email_text(FIRST, b=SECOND)) == [[None], ["b.pdf"]]


@pytest.mark.parametrize(
    "second",
    [
        "Mill Road Car Park\nBay 12\n2026-03-04\nParking 4.50\nThank you for your visit. Have a safe journey home.",
        "Tomos Reed Gardening\n4 Ash Close, York\n2 March 2026\nHedge cutting, waste disposal £85",
        "Kaito Design\nINVOICE\nInvoice number: K-7781\nDate: 2026-03-02\nLogo design and drafts 500",
    ],
)
def test_second_bill_without_labelled_total_is_a_segment(second):
    assert find_documents(build_email_text("Hello", a=FIRST, b=second)) == [["a.pdf"], ["b.pdf"]]
    assert find_documents(build_pdf_text(FIRST, second)) == [[1], [2]]


@pytest.mark.parametrize(
    "annex",
    [
        "Payment details\nPlease transfer 120.00 by 2026-04-16 to the account that is named in our contract with you.",
        "Spring offer\nOrder by 2026-04-30, and Harbour Lamps Ltd will send you a spare bulb worth £5 for free.",
        "Work report\n2026-03-02\nThe lamp of order HL-1001 was installed and tested. The visit took 1.50 hours.",
    ],
)
def test_annex_with_an_amount_is_no_segment(annex):
    assert find_documents(build_email_text("Hello", a=FIRST, b=annex)) == []
    assert find_documents(build_pdf_text(FIRST, annex)) == []


def build_service_invoice(*lines, total, number="OF-77", seller="Orla Finch Consulting"):
    header = f"{seller}\nINVOICE\nInvoice number: {number}\nInvoice date: 2026-03-20\n"
    return header + "".join(f"{line}\n" for line in lines) + f"Total\t{total}"


TAXED = build_service_invoice("Print run\t100.00", "Subtotal\t100.00", "VAT\t20.00", total="120.00", seller="Ink & Co")
LAMP_SELLER = {"number": "HL-1003", "seller": "Harbour Lamps Ltd"}


@pytest.mark.parametrize(
    ("invoice", "covered"),
    [
        (build_service_invoice("Workshop\t900.00", "Lunch\t4.20", total="904.20"), build_receipt()),
        (build_service_invoice("Lunch\t4.20", total="4.20"), build_receipt()),
        (build_service_invoice("Workshop\t900.00", "Lamp\t120.00", total="1020.00"), FIRST),
        (build_service_invoice("Lamp from Harbour Lamps Ltd\t120.00", total="120.00"), FIRST),
        (build_service_invoice("Workshop\t900.00", "Flyers\t100.00", total="1000.00", number="W-1234"), TAXED),
        (build_service_invoice("Travel expenses, plus 10%\t15.40", total="15.40"), build_receipt()),
        (build_service_invoice("Lamp (CZK 120.00)\t4.90", total="4.90"), FIRST),
        (build_service_invoice("Previous balance\t120.00", "Bulb\t5.00", total="125.00", **LAMP_SELLER), FIRST),
        (FIRST, "Harbour Lamps Ltd\nReceipt number: 8841\nInvoice number: HL-1001\n2026-03-29\nTotal\t120.00"),
    ],
)
def test_document_that_another_charges_for_is_covered(invoice, covered):
    assert find_covering(build_email_text("Hello", a=invoice, b=covered)) == [None, 0]
    assert find_covering(build_email_text("Hello", a=covered, b=invoice)) == [1, None]


def test_card_slip_is_covered_by_its_receipt():
    slip = "North Card Services\nTerminal 4471\nContactless\n18/03/2026 08:15\nTotal 4.20\nApproved, keep this slip"
    assert find_covering(build_email_text("Hello", a=build_receipt(), b=slip)) == [None, 0]


@pytest.mark.parametrize(
    "documents",
    [
        (FIRST, build_invoice("HL-1002")),
        (FIRST, build_invoice("77-A", seller="Birch Supplies")),
        (FIRST, build_service_invoice("Desk lamp\t120.00", "Bulb\t5.00", total="125.00", **LAMP_SELLER)),
        (FIRST, build_receipt()),
        (build_receipt(), build_receipt("Hill Farm Shop", "50.00", "17:40")),
        (FIRST, "Harbour Lamps Ltd\nCREDIT NOTE\nCredit note number: CN-31\n2026-03-19\nFor HL-1001\nTotal\t120.00"),
    ],
)
def test_independent_documents_are_not_covered(documents):
    assert find_covering(build_pdf_text(*documents)) == [None, None]


def test_copy_with_another_date_format_is_merged():
    copy = build_receipt().replace("2026-03-18", "18 March 2026")
    assert find_documents(build_email_text("Hello", a=build_receipt(), b=f"DUPLICATE\n{copy}")) == []


def test_only_commerce_schemas_for_one_document_are_split():
    invoice = {"type": "object", "properties": {"total": {"type": "number"}}}
    batch = {"type": "object", "x-domain": "commerce", "properties": {"invoices": {"type": "array", "items": invoice}}}
    schemas = ["invoice", "receipt", "purchase_order", "ticket", "nda", batch | {"title": "batch"}]
    assert [CommerceSplitter().can_split(load_schema(each)) for each in schemas] == [True] * 3 + [False] * 3


def test_document_signs_are_found_in_bills_and_not_in_a_newsletter():
    texts = [FIRST, build_receipt(), "Your invoice over 49.00 is ready. Unsubscribe", NEWSLETTER]
    assert [CommerceSplitter().has_document_signs(Text(text)) for text in texts] == [True, True, True, False]
