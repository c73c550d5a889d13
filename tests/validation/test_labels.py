"""The label check: misplaced, truncated and omitted values, on shipped and unmarked schemas."""

from datetime import date

import pytest
from pydantic import BaseModel, Field

from benchmarks import lab_reports
from strictstream.core.datasets import Case
from strictstream.core.outcome import Extracted, Reason
from strictstream.domains.commerce.domain import COMMERCE
from strictstream.schema import load_schema
from strictstream.task.domain import GENERIC, select_domain
from strictstream.task.types import Prediction, Task
from strictstream.text.entities import EntityIndex
from strictstream.text.types import Text
from strictstream.validation.labels.check import LabelCheck
from strictstream.validation.labels.verdicts import Status
from strictstream.validation.runner import GroundingCheck, run_checks
from tests.support.pipeline import reply_in_order, run_extraction

INVOICE_LAYOUT = (
    "Alder Tools Ltd\n{}: AT-5007\n{}: K-88120\n{}: 14.05.2026\n{}: 13.05.2026\n{}: 15.06.2026\n{}:\nBirch Cafe Ltd\n\n"
    "{}\t125,00\n{} 20%\t25,00\n{}\t150,00\n"
)
INVOICE_LABELS = {
    "en": "Invoice no.|Customer no.|Date of issue|Delivery date|Payment due|Billed to|Total excl. VAT|VAT|Grand total",
    "de": "Rechnungs-Nr.|Kundennummer|Rechnungsdatum|Lieferdatum|Fällig am|Kunde|Netto|zzgl. MwSt.|Gesamtbetrag",
    "fr": "Facture N°|Code client|Date de facture|Date de livraison|Échéance|Facturé à|Total HT|TVA|Total TTC",
    "es": "Nº de factura|Nº de cliente|Fecha|Fecha de entrega|Vencimiento|Cliente|Base imponible|IVA|Total",
    "it": "Fattura n.|Codice cliente|Data fattura|Data di consegna|Scadenza|Destinatario|Imponibile|IVA|Totale",
    "nl": "Factuurnummer|Klantnummer|Factuurdatum|Leverdatum|Vervaldatum|Factuuradres|Subtotaal|BTW|Totaal",
    "pt": "Fatura nº|Nº cliente|Data de emissão|Data de entrega|Vencimento|Cliente|Total sem IVA|IVA|Total a pagar",
}
BILL = {
    "number": "AT-5007",
    "date": "2026-05-14",
    "due_on": "2026-06-15",
    "vendor": {"name": "Alder Tools Ltd"},
    "customer_name": "Birch Cafe Ltd",
    "vat_amount": 25,
    "total_amount": 150,
}
RECEIPT = "Harbour Bakery\n14 Mill Lane\nWhitby YO21 3PU\n12 March 2026\nLoaf 7.60\nTOTAL 7.60\nCASH 10.00\n"
RECEIPT_VALUES = {
    "company": "Harbour Bakery",
    "date": "2026-03-12",
    "address": "14 Mill Lane Whitby YO21 3PU",
    "total": "7.60",
}
LEASE = (
    "MIETVERTRAG\nVermieter: Hanna Vogt\nMieter: Jonas Keller\nMietbeginn: 15.04.2026\nUnterschrieben: 20.03.2026\n"
    "Kaltmiete: 840,00 €\nKaution: 2.520,00 €\n\n"
    "Raum | Fläche | Fenster\nKüche | 9,5 | 1\nBad | 6,2 | 2\nFlur | 4,8 | 3\n"
)
ROOMS = [
    {"raum": "Küche", "fläche": 9.5, "fenster": 1},
    {"raum": "Bad", "fläche": 6.2, "fenster": 2},
    {"raum": "Flur", "fläche": 4.8, "fenster": 3},
]
LEASE_VALUES = {
    "vermieter": "Hanna Vogt",
    "mieter": "Jonas Keller",
    "start": "2026-04-15",
    "kaltmiete": 840,
    "deposit": 2520,
    "räume": ROOMS,
}


class Vendor(BaseModel):
    name: str


class Bill(BaseModel):
    number: str
    date: date
    due_on: date | None
    vendor: Vendor
    customer_name: str | None
    vat_amount: float | None
    total_amount: float


class Room(BaseModel):
    raum: str
    fläche: float | None
    fenster: float


class Lease(BaseModel):
    vermieter: str
    mieter: str
    start: date = Field(description='Printed as "Mietbeginn"')
    kaltmiete: float
    deposit: float | None = Field(title="Kaution")
    räume: list[Room]


async def check_values(source, text, data, *, neighbors=(), reviewed=False):
    schema = load_schema(source)
    domain = select_domain(schema, [COMMERCE, GENERIC])
    task = Task(schema, EntityIndex(Text(text)), schema, max_tokens=0, neighbors=neighbors, domain=domain)
    return await run_checks([GroundingCheck(), LabelCheck()], task, Prediction(data, reviewed=reviewed), grounding=True)


def list_paths(result):
    return sorted(problem.path for problem in result.problems)


@pytest.mark.parametrize("language", INVOICE_LABELS)
async def test_unmarked_invoice_schema_is_checked_in_each_language(language):
    text = INVOICE_LAYOUT.format(*INVOICE_LABELS[language].split("|"))
    result = await check_values(Bill, text, BILL)
    assert result.problems == []
    assert [verdict.status for verdict in result.verdicts.values()] == [Status.CONFIRMED] * len(BILL)
    for change, expected in [
        ({"number": "K-88120"}, "/number"),
        ({"date": "2026-05-13"}, "/date"),
        ({"due_on": None}, "/due_on"),
        ({"total_amount": 125}, "/total_amount"),
        ({"vat_amount": None}, "/vat_amount"),
        ({"customer_name": None}, "/customer_name"),
        ({"vendor": {"name": "Alder"}}, "/vendor/name"),
        ({"vendor": {"name": "Birch Cafe Ltd"}, "customer_name": "Alder Tools Ltd"}, "/vendor/name"),
    ]:
        assert expected in list_paths(await check_values(Bill, text, BILL | change)), change


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, []),
        ({"vermieter": "Jonas Keller", "mieter": "Hanna Vogt"}, ["/mieter", "/vermieter"]),
        ({"mieter": "Jonas"}, ["/mieter"]),
        ({"start": "2026-03-20"}, ["/start"]),
        ({"kaltmiete": 2520}, ["/kaltmiete"]),
        ({"deposit": None}, ["/deposit"]),
        ({"räume": ROOMS[:2]}, ["/räume"]),
        ({"räume": [*ROOMS[:2], ROOMS[2] | {"fläche": None}]}, ["/räume/2/fläche"]),
        ({"räume": [*ROOMS[:2], ROOMS[2] | {"fläche": 3, "fenster": 4.8}]}, ["/räume/2/fläche"]),
    ],
)
async def test_labels_come_from_names_titles_and_descriptions(change, expected):
    assert list_paths(await check_values(Lease, LEASE, LEASE_VALUES | change)) == expected


def test_commerce_domain_is_inferred_only_for_bills():
    assert [COMMERCE.matches_schema(load_schema(model)) for model in (Bill, Lease)] == [True, False]


async def test_evidence_is_the_labelled_occurrence():
    text = RECEIPT.replace("TOTAL", "To pay")
    result = await check_values("receipt", text, RECEIPT_VALUES)
    assert result.evidence["/total"].start == text.index("To pay") + len("To pay ")


async def test_letterhead_address_given_as_null_is_contradicted():
    assert list_paths(await check_values("receipt", RECEIPT, RECEIPT_VALUES | {"address": None})) == ["/address"]


async def test_contradicted_value_is_repaired_with_its_evidence():
    replies = reply_in_order(RECEIPT_VALUES | {"total": "10.00"}, RECEIPT_VALUES)
    outcome, calls = await run_extraction(RECEIPT, replies, verification={"mode": "rules"})
    assert isinstance(outcome, Extracted)
    (problem,) = outcome.attempts[0].problems
    assert problem.reason is Reason.VALIDATION
    assert problem.message == '"10.00" stands under "cash". Under "total" the document has "7.60".'
    assert problem.message in calls[1].text


async def test_reviewer_overrules_a_contradiction():
    result = await check_values("receipt", RECEIPT, RECEIPT_VALUES | {"total": "10.00"}, reviewed=True)
    assert result.problems == []


async def test_unknown_label_is_undecided_until_the_sender_has_a_verified_document():
    layout = "Kawiarnia Mewa\n12 March 2026\nKawa {}\nNależność {}\n"
    values = {"company": "Kawiarnia Mewa", "date": "2026-03-12", "address": None, "total": "19.50"}
    text = layout.format("6.50", "19.50")
    verdict = (await check_values("receipt", text, values)).verdicts["/total"]
    assert verdict.status is Status.UNDECIDED
    assert [(rival.value, rival.label, text[slice(*rival.span)]) for rival in verdict.rivals] == [
        ("6.50", "kawa", "6.50")
    ]

    verified = Case("a", layout.format("7.00", "14.00"), expected=values | {"total": "14.00"})
    other_sender = Case(
        "b", verified.text.replace("Mewa", "Sowa"), expected=verified.expected | {"company": "Kawiarnia Sowa"}
    )
    for case, expected in ((verified, Status.CONFIRMED), (other_sender, Status.UNDECIDED)):
        assert (await check_values("receipt", text, values, neighbors=(case,))).verdicts["/total"].status is expected


@pytest.mark.parametrize("entry", ["Kaution: keine", "Kaution: 0,00 €", "Die Kaution wird binnen 14 Tagen vereinbart."])
async def test_null_is_accepted_beside_a_label_without_a_value(entry):
    text = LEASE.replace("Kaution: 2.520,00 €", entry)
    assert (await check_values(Lease, text, LEASE_VALUES | {"deposit": None})).problems == []


async def test_document_title_is_not_the_buyers_heading():
    text = "FACTURE\n" + INVOICE_LAYOUT.format(*INVOICE_LABELS["fr"].split("|"))
    assert (await check_values(Bill, text, BILL)).problems == []


async def test_measurement_is_no_evidence_for_money():
    result = await check_values("receipt", RECEIPT.replace("Loaf", "Milk 12 L"), RECEIPT_VALUES | {"total": "12"})
    assert [problem.reason for problem in result.problems] == [Reason.UNGROUNDED]


async def test_right_answers_are_not_contradicted_in_any_form_layout():
    for text, answer in map(lab_reports.generate_report, range(100, 140)):
        assert (await check_values(lab_reports.LabReport, text, answer)).problems == [], text
