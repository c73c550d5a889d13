"""The `einvoice` strategy, through the whole pipeline."""

import base64

import pytest
import pytest_asyncio
from pydantic import ValidationError, field_validator

from strictstream.bootstrap import open_extractor
from strictstream.core.outcome import Extracted, Failed, Reason
from strictstream.extraction.settings import ExtractionSettings
from strictstream.local_runner import extract_source
from strictstream.schema import load_schema
from strictstream.stream.records.files import file_result
from tests.routing.documents import TERMS
from tests.support.einvoices import CII, CII_LINES, EXPECTED, PAGE, UBL, ZUGFERD_1, build_hybrid_pdf, replace_all
from tests.support.formats import build_zip
from tests.support.pipeline import build_settings
from tests.support.samples import build_email, build_message, build_pdf
from tests.support.scripted import ScriptedServer

pytestmark = pytest.mark.asyncio(loop_scope="module")

Invoice = load_schema("invoice").model
CREDIT_NOTE = replace_all(
    UBL, {"Invoiced": "Credited", "Invoice": "CreditNote", ">380<": ">381<", "<b:DueDate>2026-04-16</b:DueDate>": ""}
)
RAISED_TOTAL = replace_all(CII, {">38.00": ">88.00", ">228.00": ">278.00", ">178.00": ">228.00"})
NO_LINES = CII.replace(CII_LINES, "")
PLAIN_PAGE = replace_all(PAGE, {"6\t40.00": "2\t10.00"})
OTHER_IBAN = "GB82 WEST 1234 5698 7654 32"
TIMESHEET = "Hours worked\nDay\tHours\n02.03.2026\t7,50\n03.03.2026\t8,00\n04.03.2026\t6,25"
POLISH_PAGE = """Harbour Lamps Ltd
Dokument HL-2041
Wystawiono 17.03.2026
Nabywca Möwe Hotel GmbH
Razem do zaplaty\t228,00 EUR"""


class RestrictedInvoice(Invoice):
    @field_validator("seller")
    @classmethod
    def reject_seller(cls, seller, info):
        raise ValueError(f"the seller is not approved by {info.context['tenant']}")


class InvoiceWithIban(Invoice):
    iban: str | None = None


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def extract():
    """Return a function that extracts a document, and returns its outcome and the number of model calls."""
    schemas = [load_schema(source) for source in ("invoice", RestrictedInvoice, InvoiceWithIban)]
    with ScriptedServer(lambda _: EXPECTED) as server:
        settings = build_settings(server, schema="invoice", verification={"mode": "always"}, max_reasks=0)
        async with open_extractor(settings, configured=schemas) as extractor:

            async def extract_document(document, **options):
                server.all_calls.clear()
                content = document.encode() if isinstance(document, str) else document
                return (await extract_source(extractor, content, **options)).outcome, len(server.all_calls)

            yield extract_document


def embed_pdf(page):
    content = base64.b64encode(build_pdf(page)).decode()
    reference = (
        '<a:AdditionalDocumentReference><a:Attachment><b:EmbeddedDocumentBinaryObject mimeCode="application/pdf" '
        f'filename="copy.pdf">{content}</b:EmbeddedDocumentBinaryObject></a:Attachment></a:AdditionalDocumentReference>'
    )
    return replace_all(UBL, {"<a:OrderReference>": f"{reference}<a:OrderReference>"})


def change_page(replacements, page=PAGE, xml=CII):
    return build_hybrid_pdf(xml, replace_all(page, replacements))


def add_footer(text):
    return build_hybrid_pdf(CII, f"{PAGE}\n{text}")


def remove_lines(*prefixes):
    return build_hybrid_pdf(CII, "\n".join(line for line in PAGE.splitlines() if not line.startswith(prefixes)))


def parametrize_by_name(names, cases):
    return pytest.mark.parametrize(names, cases.values(), ids=list(cases))


@parametrize_by_name(
    "build_document",
    {
        "ubl": lambda: UBL,
        "cii": lambda: CII,
        "utf-16": lambda: UBL.replace("UTF-8", "UTF-16").encode("utf-16"),
        "peppol envelope": lambda: f"<StandardBusinessDocument>{UBL.partition('?>')[2]}</StandardBusinessDocument>",
        "factur-x": build_hybrid_pdf,
        "latin-1 in pdf": lambda: build_hybrid_pdf(CII.replace("UTF-8", "ISO-8859-1").encode("latin-1")),
        "zugferd 1": lambda: build_hybrid_pdf(ZUGFERD_1, name="ZUGFeRD-invoice.xml"),
        "email": lambda: build_email("Invoice HL-2041\nAmount due: 178.00", attachments={"a.pdf": build_hybrid_pdf()}),
        "forwarded email": lambda: build_email(
            attachments={"original.eml": build_message(attachments={"a.xml": UBL.encode()})}
        ),
        "archive": lambda: build_zip({"a.xml": UBL.encode()}),
        "xml and its pdf": lambda: build_email(attachments={"a.pdf": build_pdf(PAGE), "a.xml": UBL.encode()}),
        "xml and its hybrid pdf": lambda: build_zip({"a.pdf": build_hybrid_pdf(), "a.xml": UBL.encode()}),
        "pdf in ubl": lambda: embed_pdf(PAGE),
        "timesheet in ubl": lambda: embed_pdf(TIMESHEET),
        "timesheet in an attached ubl": lambda: build_zip({"a.xml": embed_pdf(TIMESHEET).encode()}),
        "email with terms": lambda: build_email(attachments={"a.pdf": build_hybrid_pdf(), "b.pdf": build_pdf(TERMS)}),
        "page with an unlabelled buyer": lambda: change_page({"Bill to: Möwe Hotel GmbH": "Hotel Möwe GmbH"}),
        "page without values": lambda: build_hybrid_pdf(CII, "This invoice is in the embedded XML file."),
        "page without dates": lambda: remove_lines("Invoice date", "Due date"),
        "page without seller": lambda: remove_lines("Harbour"),
        "page without number": lambda: remove_lines("Invoice number"),
        "page with only the amount due": lambda: remove_lines("Total"),
        "page without legal form": lambda: change_page({"Lamps Ltd": "Lamps"}),
        "page with ambiguous date": lambda: change_page({"17 March 2026": "03/17/2026"}),
        "page with gross lines": lambda: change_page({"100.00\t20.00\t180.00": "120.00\t24.00\t216.00"}),
        "page with the payee's account": lambda: add_footer(f"{OTHER_IBAN} or IE29 AIBK 9311 5212 3456 78"),
        "page with the payer's account": lambda: add_footer("Debited from DE89 3704 0044 0532 0130 00"),
        "page with a shorter description": lambda: change_page({"Brass lamp": "Lamp, 40 cm"}),
        "page with a gross price": lambda: change_page({"100.00\t20.00": "90.00\t"}),
        "page in another language": lambda: build_hybrid_pdf(CII, POLISH_PAGE),
    },
)
async def test_einvoice_is_published_without_a_call(extract, build_document):
    outcome, call_count = await extract(build_document())
    assert isinstance(outcome, Extracted), outcome.problems
    assert (outcome.data, outcome.extracted_by, call_count) == (EXPECTED, "einvoice", 0)
    assert outcome.business_key


async def test_evidence_is_the_mapped_element(extract):
    outcome, _ = await extract(CII)
    evidence = outcome.evidence
    assert [evidence[pointer].text for pointer in ("/document_type", "/issue_date", "/total")] == [
        "380",
        "20260317",
        "228.00",
    ]
    # Both are 20.00.
    assert evidence["/line_items/0/discount"].end < evidence["/line_items/1/description"].start
    assert evidence["/line_items/1/amount"].start > evidence["/line_items/1/description"].end
    assert len(evidence) == 21


async def test_evidence_is_on_the_visible_page(extract):
    outcome, _ = await extract(build_email(attachments={"a.xml": UBL.encode(), "a.pdf": build_pdf(PAGE)}))
    evidence = outcome.evidence["/issue_date"]
    assert (evidence.text, evidence.attachment, evidence.page) == ("17 March 2026", "a.pdf", 1)
    event = file_result("id", "a.eml", "", outcome)
    assert (event["extracted_by"], event["model"], event["attempts"]) == ("einvoice", None, 0)


@parametrize_by_name(
    "build_document",
    {
        "ubl": lambda: CREDIT_NOTE,
        "cii": lambda: CII.replace(">380<", ">381<"),
        "negative page": lambda: change_page(
            {"Invoice": "Credit note", "\t190": "\t-190", "\t38": "\t-38", "\t228": "\t-228"},
            xml=CII.replace(">380<", ">381<"),
        ),
    },
)
async def test_credit_note_has_its_document_type(extract, build_document):
    outcome, call_count = await extract(build_document())
    assert isinstance(outcome, Extracted), outcome.problems
    assert (outcome.data["document_type"], outcome.data["total"], call_count) == ("credit_note", "228.00", 0)


async def test_profile_without_lines_takes_them_from_the_page(extract):
    outcome, call_count = await extract(build_hybrid_pdf(NO_LINES, PLAIN_PAGE))
    first, second = EXPECTED["line_items"]
    lines = [first, second | {"quantity": "2", "unit_price": "10.00"}]
    assert (outcome.data, outcome.extracted_by, call_count) == (EXPECTED | {"line_items": lines}, "einvoice", 0)
    assert outcome.evidence["/line_items/1/description"].text == "Cable & plug"


async def test_profile_without_lines_or_page_has_no_lines(extract):
    outcome, call_count = await extract(NO_LINES)
    assert (outcome.data, outcome.extracted_by, call_count) == (EXPECTED | {"line_items": []}, "einvoice", 0)


async def test_line_charge_explains_the_amount(extract):
    outcome, _ = await extract(replace_all(UBL, {">false<": ">true<", ">100.00<": ">80.00<"}))
    assert outcome.data["line_items"][0] == EXPECTED["line_items"][0] | {"unit_price": "80.00", "discount": None}


async def test_line_with_only_a_charge_has_no_unit_price(extract):
    replacements = {">false<": ">true<", ">100.00<": ">0.00<", '">20.00</b:Amount': '">180.00</b:Amount'}
    outcome, _ = await extract(replace_all(UBL, replacements))
    assert outcome.data["line_items"][0] == EXPECTED["line_items"][0] | {"unit_price": None, "discount": None}


async def test_xml_and_pdf_with_a_short_number_are_one_document(extract):
    xml, page = (each.replace("HL-2041", "17") for each in (UBL, PAGE))
    outcome, call_count = await extract(build_zip({"a.xml": xml.encode(), "a.pdf": build_pdf(page)}))
    assert (outcome.data, call_count) == (EXPECTED | {"invoice_number": "17"}, 0)


@parametrize_by_name(
    ("pointer", "build_document"),
    {
        "total": ("/total", lambda: change_page({"228.00": "22.80"})),
        "total, also printed elsewhere": ("/total", lambda: change_page({"228.00": "22.80", "50.00": "228.00"})),
        "total above the amount due": ("/total", lambda: build_hybrid_pdf(RAISED_TOTAL, POLISH_PAGE)),
        "net": ("/net", lambda: change_page({"190.00": "150.00"})),
        "number": ("/invoice_number", lambda: change_page({"HL-2041": "R 2042"})),
        "longer number": ("/invoice_number", lambda: change_page({"HL-2041": "HL-20417"})),
        "date": ("/issue_date", lambda: change_page({"17 March": "18 March"})),
        "delivery date": ("/issue_date", lambda: build_hybrid_pdf(CII.replace("20260317", "20260312"))),
        "due date": ("/due_date", lambda: change_page({"16 April": "30 April"})),
        "seller": ("/seller", lambda: change_page({"Harbour Lamps Ltd": "Corvid Hardware Ltd"})),
        "seller without legal form": ("/seller", lambda: change_page({"Harbour Lamps Ltd": "Corvid Hardware"})),
        "seller's legal form": ("/seller", lambda: change_page({"Lamps Ltd": "Lamps GmbH"})),
        "buyer": ("/buyer", lambda: change_page({"Möwe Hotel": "Alder Timber"})),
        "unlabelled buyer": (
            "/buyer",
            lambda: change_page({"Bill to: Möwe Hotel GmbH\n": "", "Cork\n": "Cork\nAlder Timber GmbH\n"}),
        ),
        "pro forma invoice": ("/document_type", lambda: UBL.replace(">380<", ">325<")),
        "corrected invoice": ("/document_type", lambda: CII.replace(">380<", ">384<")),
        "two renditions": ("/total", lambda: build_zip({"a.xml": UBL.encode(), "b.xml": RAISED_TOTAL.encode()})),
        "currency": ("/currency", lambda: change_page({"EUR": "USD"})),
        "line": ("/line_items/0/amount", lambda: change_page({"180.00": "108.00"})),
        "quantity": ("/line_items/0/quantity", lambda: change_page({"2\t100.00": "4\t50.00"})),
        "description": ("/line_items/0/description", lambda: change_page({"Brass lamp": "Garden chair"})),
        "payee account": ("/seller", lambda: add_footer(f"IBAN: {OTHER_IBAN} BIC WESTGB22")),
        "payee account in ubl": ("/seller", lambda: embed_pdf(f"{PAGE}\n{OTHER_IBAN.replace(' ', '')}")),
        "title": ("/document_type", lambda: change_page({"Invoice": "Credit note"})),
        "unlabelled total": ("/total", lambda: change_page({"228,00": "22,80"}, POLISH_PAGE)),
        "unlabelled number": ("/invoice_number", lambda: change_page({"2041": "2042"}, POLISH_PAGE)),
        "unlabelled date": ("/issue_date", lambda: change_page({"17.03": "18.03"}, POLISH_PAGE)),
        "pdf in ubl": ("/total", lambda: embed_pdf(PAGE.replace("228.00", "22.80"))),
        "profile without lines": ("/total", lambda: change_page({"228.00": "22.80"}, xml=NO_LINES)),
        "wrong sum": ("/total", lambda: UBL.replace("228.00", "328.00")),
    },
)
async def test_disagreement_goes_to_review(extract, pointer, build_document):
    outcome, call_count = await extract(build_document())
    assert isinstance(outcome, Failed)
    assert (outcome.reason, outcome.draft["invoice_number"], call_count) == (Reason.VALIDATION, "HL-2041", 0)
    assert pointer in [problem.path for problem in outcome.problems]


@parametrize_by_name(
    "build_document",
    {
        "no lines, and a row without a product": lambda: build_hybrid_pdf(NO_LINES),
        "no lines, and another sum": lambda: change_page(
            {"2\t10.00\t\t20.00": "3\t10.00\t\t30.00"}, PLAIN_PAGE, NO_LINES
        ),
        "no lines, and a wrapped row": lambda: change_page(
            {"\nDiscount": "\nfor outdoors\nDiscount"}, PLAIN_PAGE, NO_LINES
        ),
        "truncated xml": lambda: build_hybrid_pdf(CII[:-50]),
        "malformed amount": lambda: UBL.replace("228.00", "228,00"),
        "two totals": lambda: CII.replace("<TotalPrepaid", "<GrandTotalAmount>1</GrandTotalAmount><TotalPrepaid"),
        "other syntax": lambda: "<Invoice><ID>HL-2041</ID><Total>228.00</Total></Invoice>",
    },
)
async def test_other_input_goes_to_the_model(extract, build_document):
    outcome, call_count = await extract(build_document())
    assert (outcome.extracted_by, call_count > 0) == ("model", True)


@parametrize_by_name(
    "build_document",
    {
        "two invoices": lambda: build_zip({"a.xml": UBL.encode(), "b.xml": UBL.replace("2041", "2042").encode()}),
        "other document": lambda: build_zip({"a.xml": UBL.encode(), "b.pdf": build_pdf("Receipt 7\nTotal\t9.50")}),
        "invoice that a credit note cites": lambda: build_zip(
            {
                "a.xml": CREDIT_NOTE.replace("HL-2041", "CN-9").replace("PO-77", "HL-2041").encode(),
                "b.pdf": build_pdf(PAGE),
            }
        ),
        "invoice in the body": lambda: build_email(
            "Invoice number: HL-2042\nTotal: 9.50 EUR", attachments={"a.xml": UBL.encode()}
        ),
    },
)
async def test_einvoice_beside_another_document_is_split(extract, build_document):
    outcome, call_count = await extract(build_document())
    assert ("more than one document (2)" in outcome.problems[0].message, call_count) == (True, 0)


async def test_second_invoice_in_the_pdf_is_not_dropped(extract):
    second = replace_all(PAGE, {"HL-2041": "HL-2042", "228.00": "96.00", "178.00": "46.00"})
    outcome, _ = await extract(build_hybrid_pdf(CII, PAGE, second))
    assert isinstance(outcome, Failed)


async def test_custom_validator_runs(extract):
    outcome, call_count = await extract(UBL, schema="restricted_invoice", context={"tenant": "north"})
    assert (outcome.reason, call_count) == (Reason.VALIDATION, 0)
    assert "not approved by north" in outcome.problems[0].message


@pytest.mark.parametrize("options", [{"schema": "invoice_with_iban"}, {"model": "model-1"}])
async def test_other_schema_or_named_model_uses_the_model(extract, options):
    outcome, call_count = await extract(UBL, **options)
    assert (outcome.extracted_by, call_count > 0) == ("model", True)


@pytest.mark.parametrize(
    ("strategy", "document", "call_count"), [("model", UBL, 1), ("einvoice", PAGE, 0)], ids=["model", "einvoice"]
)
async def test_only_configured_strategies_run(strategy, document, call_count):
    with ScriptedServer(lambda _: EXPECTED) as server:
        settings = build_settings(server, schema="invoice", strategies=[strategy], max_reasks=0)
        async with open_extractor(settings) as extractor:
            outcome = (await extract_source(extractor, document.encode())).outcome
    assert len(server.calls) == call_count
    assert call_count or outcome.reason is Reason.NOT_APPLICABLE


async def test_model_must_be_the_last_strategy():
    with pytest.raises(ValidationError, match="must be last"):
        ExtractionSettings(schema="invoice", strategies=["model", "einvoice"])
