"""The invoice's `document_type` is checked against the document's titles."""

from email.message import EmailMessage

import pytest

from tests.domains.invoices import build_answer, build_lines, find_problem_paths

BODY = "Norvale Trading\n{header}\n14 May 2026\nDesk lamp\t2\t30.00\t{sign}60.00\nTotal EUR\t{sign}60.00\n{footer}"


async def list_accepted_types(header, footer="", sign="", build_document=str):
    document = build_document(BODY.format(header=header, footer=footer, sign=sign))
    answer = build_answer(total=f"{sign}60.00", line_items=build_lines(f"Desk lamp|2|30.00|{sign}60.00"))
    accepted = []
    for document_type in ("invoice", "credit_note"):
        problems = await find_problem_paths(document, answer | {"document_type": document_type})
        assert problems.keys() <= {"/document_type"}
        accepted += [] if problems else [document_type]
    return accepted


@pytest.mark.parametrize(
    "header",
    [
        "CREDIT NOTE\nInvoice no: 2026-117",
        "Credit Memo #2026-117\nOriginal invoice: 2026-090",
        "Tax Credit Note\tNo. 2026-117",
        "C R E D I T   N O T E\nNo. 2026-117",
        "Leeds office CREDIT NOTE\nInvoice no: 2026-117",
        "Invoice no: 2026-117\nDocument type: Credit note",
        "Gutschrift Nr. 2026-117 zur Rechnung 2026-090",
        "Gutschriftsnummer: 2026-117",
        "Gutschrift zur Rechnung 2026-090\nBelegnummer 2026-117",
        "Stornorechnung 2026-117",
        "Rechnungskorrektur\nRechnungsnummer: 2026-117",
        "AVOIR N° 2026-117",
        "Facture d’avoir\nN° 2026-117",
        "Numéro d'avoir : 2026-117",
        "Nota de crédito electrónica 2026-117",
        "Factura rectificativa 2026-117",
        "Factura de abono nº 2026-117",
        "NOTA DI CREDITO n. 2026-117 del 14/05/2026",
        "Nota di accredito\nNumero 2026-117",
        "Creditfactuur\nFactuurnummer: 2026-117",
        "Creditnota 2026-117",
        "Nota de Crédito N.º 2026-117\nOriginal",
        "Kreditfaktura\nFakturanummer 2026-117",
        "Invoice:\n  ID: 2026-117\n  InvoiceTypeCode: 381",
        "CreditNote:\n  ID: 2026-117",
    ],
)
async def test_credit_note_is_never_an_invoice(header):
    assert await list_accepted_types(header) == ["credit_note"]


@pytest.mark.parametrize(
    ("header", "footer"),
    [
        ("INVOICE 2026-117", "Returns are refunded by credit note within 30 days."),
        ("INVOICE 2026-117\nReplaces credit note CN-31", ""),
        ("Invoice\nInvoice no. 2026-117\nCredit note: CN-31", ""),
        ("Invoice\nNo. 2026-117", "Credit note\nWe issue one for damaged goods."),
        ("Rechnung Nr. 2026-117", "Ihre Gutschrift vom April wurde verrechnet."),
        ("Facture n° 2026-117", "Merci d'avoir choisi notre maison. Aucun avoir ne sera remboursé."),
        ("Factura 2026-117\nAbono mensual de mayo", ""),
        ("Fattura n. 2026-117", "Per i resi emettiamo nota di credito."),
        ("Gutschrift Nr. 2026-117", "Abrechnung im Gutschriftverfahren gemäß § 14 Abs. 2 UStG"),
        ("Factura 2026-117\nDescripción\tCargo\tAbono", ""),
        ("Self-billing invoice 2026-117", ""),
    ],
)
async def test_invoice_that_mentions_a_credit_note_is_an_invoice(header, footer):
    assert await list_accepted_types(header, footer) == ["invoice"]


async def test_statement_in_the_text_stops_an_invoice():
    assert await list_accepted_types("Invoice 2026-117", "This credit note cancels our bill.") == ["credit_note"]


async def test_negative_total_is_an_invoice_only_under_that_title():
    assert await list_accepted_types("No. 2026-117", sign="-") == ["credit_note"]
    assert await list_accepted_types("Invoice 2026-117", sign="-") == ["invoice", "credit_note"]


async def test_omitted_type_is_checked_as_its_default():
    document = BODY.format(header="Credit note 2026-117", footer="", sign="")
    answer = build_answer(total="60.00", line_items=build_lines("Desk lamp|2|30.00|60.00"))
    assert list(await find_problem_paths(document, answer)) == ["/document_type"]


@pytest.mark.parametrize(
    ("subject", "title", "expected"), [("Credit note", "Invoice", "invoice"), ("Invoice", "Credit note", "credit_note")]
)
async def test_attachment_title_overrides_the_subject(tmp_path, subject, title, expected):
    def build_email(text):
        message = EmailMessage()
        message["From"], message["Subject"] = "billing@example.com", subject
        message.set_content("Please see the attachment.")
        message.add_attachment(text, filename="document.txt")
        (path := tmp_path / "message.eml").write_bytes(bytes(message))
        return path

    assert await list_accepted_types(f"{title} 2026-117", build_document=build_email) == [expected]
