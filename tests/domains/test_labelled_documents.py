"""Public documents through the whole pipeline, with a scripted model that gives their labels.

Run with `-s` for the figures. The rules were developed on the even-numbered documents of each set.
"""

import json
import re
from contextlib import asynccontextmanager
from datetime import date, timedelta
from decimal import Decimal
from itertools import pairwise, permutations

import pypdfium2
import pytest

from strictstream.bootstrap import open_extractor
from strictstream.core.outcome import Extracted, Reason
from strictstream.local_runner import extract_source
from strictstream.text.types import Text
from tests.documents.helpers import create_service, read_document
from tests.support.pipeline import build_settings
from tests.support.scripted import ScriptedServer
from tests.validation.helpers import build_email_text, build_pdf_text, check_grounding

# The shipped invoice with all its rules. A field that a document has no label for is generated, and so not judged:
# the label check would rightly refuse a null for a value that is printed.
INVOICE = """
from pydantic import create_model

from strictstream.schema import load_schema
from strictstream.validators import Derived

shipped = load_schema("invoice").model
fields = {{name: (Derived[shipped.model_fields[name].annotation | None], None) for name in {unlabelled}}}
{name} = create_model("{name}", __base__=shipped, __module__=__name__, **fields)
"""
OPTIONAL_LABELS = ("invoice_number", "due_date", "buyer", "line_items", "charges", "net", "tax", "total")


def load_cases(directory):
    return [json.loads(line) for line in (directory / "cases.jsonl").read_text(encoding="utf-8").splitlines()]


def strip_spacing(text):
    return re.sub(r"[\W_]", "", text.casefold())


@asynccontextmanager
async def answering(schema, **settings):
    """Yield a function that extracts a document with a fixed model reply."""
    said = {}
    with ScriptedServer(lambda call: said["answer"]) as server:
        async with open_extractor(build_settings(server, schema=schema, strategies=["model"], **settings)) as extractor:

            async def extract(document, answer, schema_name=None):
                said["answer"] = answer
                return (await extract_source(extractor, document, schema_name)).outcome

            yield extract


def compute_rate(name, outcomes):
    """Prints both halves and what failed. `outcomes` maps a document's number and id to its problems."""
    for half, title in enumerate(("even", "odd")):
        own = [problems for (number, _), problems in outcomes.items() if number % 2 == half]
        print(f"\n{name}, {title}: {own.count([])} of {len(own)}", end="")
    for (number, id), problems in outcomes.items():
        for problem in problems[:2]:
            print(f"\n  {number} {id} {problem.path}: {problem.message}", end="")
    return list(outcomes.values()).count([]) / len(outcomes)


def find_problems(outcome):
    return [] if isinstance(outcome, Extracted) else outcome.problems


@pytest.fixture
def receipts(shared_data):
    return [
        (number, case)
        for number, case in enumerate(load_cases(shared_data / "receipts"))
        if all(strip_spacing(label) in strip_spacing(case["text"]) for label in case["raw"].values())
    ]


@pytest.mark.parametrize("locale", [None, "en_MY"])
async def test_receipts_whose_labels_are_in_their_text_are_published(receipts, locale):
    async with answering("receipt", locale=locale) as extract:
        outcomes = {
            (n, case["id"]): find_problems(await extract(case["text"], case["expected"])) for n, case in receipts
        }
    assert compute_rate(f"receipts, locale {locale}", outcomes) >= 0.98


def iter_mutations(case):
    """Replace one value at a time with a value of the same type that the receipt does not contain."""
    labels, text = case["expected"], strip_spacing(case["text"])
    total, day = labels["total"], date.fromisoformat(labels["date"])
    places = [at for at, character in enumerate(total) if character.isdigit()]
    totals = [f"{total[:at]}{digit}{total[at + 1 :]}" for at in places[::-1] for digit in "739"]
    yield "total", next(each for each in totals if strip_spacing(each).rstrip("0") not in text)
    days = (day + timedelta(shift) for shift in range(1, 99))
    forms = ("{0.day}{0:%m}", "{0.day}{0.month}", "{0.month}{0.day}", "{0.month}{0:%d}", "{0.day}{0:%b}")
    yield (
        "date",
        str(next(each for each in days if all(strip_spacing(form.format(each)) not in text for form in forms))),
    )
    if day.day <= 12 and day.day != day.month:
        yield "date", str(day.replace(month=day.day, day=day.month))
    yield "company", f"{labels['company']} HOLDINGS"
    yield "company", labels["company"].replace(" ", " ROYAL ", 1) if " " in labels["company"] else "ROYAL"
    yield "address", re.sub(r"[0-9]", lambda digit: str((int(digit[0]) + 1) % 10), labels["address"] + " 1", count=1)


@pytest.mark.parametrize("locale", [None, "en_MY"])
async def test_no_receipt_with_a_changed_value_is_published(receipts, locale):
    tried = 0
    async with answering("receipt", locale=locale) as extract:
        for number, case in receipts:
            changed = list(iter_mutations(case))
            for name, value in changed:
                problems = check_grounding(case["text"], case["expected"] | {name: value}, locale).problems
                assert f"/{name}" in [problem.path for problem in problems], (case["id"], value)
            name, value = changed[number % len(changed)]  # Each kind of change also goes through the pipeline.
            outcome = await extract(case["text"], case["expected"] | {name: value})
            assert outcome.reason is Reason.UNGROUNDED, (case["id"], value)
            tried += len(changed)
    print(f"\nchanged values refused: {tried}", end="")


def list_unprinted(labels, text):
    """The labels that plain searches of PDFium's own text do not find."""
    for name, value in labels.items():
        if isinstance(value, list):
            yield from (f"{name}/{inner}" for row in value for inner in list_unprinted(row, text))
        elif value is not None and not is_printed(name, value, text):
            yield name


def is_printed(name, value, text):
    letters = strip_spacing(text)
    if name == "currency":
        return value in text or {"EUR": "€", "USD": "$", "INR": "Rs"}.get(value, value) in text
    if name.endswith("date"):
        forms = (
            "{0:%Y%m%d}",
            "{0:%d%m%Y}",
            "{0.day}{0.month}{0.year}",
            "{0:%b}{0.day}{0.year}",
            "{0:%B}{0.day}{0.year}",
        )
        day = date.fromisoformat(value)
        spelled = re.search(rf"\b0?{day.day}\.? \w+\.? {day.year}", text)
        return spelled or any(strip_spacing(form.format(day)) in letters for form in forms)
    if name in ("net", "tax", "total", "quantity", "unit_price", "amount"):
        whole, _, fraction = f"{abs(Decimal(value)).normalize():f}".partition(".")
        number = "[.,' ]?".join(whole) + (f"[.,]{fraction}0*" if fraction else "(?:[.,]0+)?")
        return (name, Decimal(value)) == ("quantity", 1) or re.search(rf"(?<![0-9]){number}(?![0-9]|[.,][0-9])", text)
    return all(strip_spacing(word) in letters for word in value.split())


def list_adjustments(pdf):
    """The shipped invoice also has a discount and charges. They are in the embedded XML that the labels come from."""
    xml = b"".join(bytes(pdf.get_attachment(index).get_data()) for index in range(pdf.count_attachments()))
    for name, element in (("discount", b"AllowanceTotalAmount"), ("charges", b"ChargeTotalAmount")):
        if (found := re.search(element + rb"[^>]*>([0-9.]+)", xml)) and float(found[1]):
            yield name, found[1].decode()


async def test_invoices_whose_labels_are_printed_are_published(shared_data, tmp_path):
    samples = {}
    for number, case in enumerate(load_cases(shared_data / "invoices")):
        path = shared_data / "invoices" / case["file"]
        with pypdfium2.PdfDocument(path) as pdf:
            text = "\n".join(page.get_textpage().get_text_range() for page in pdf)
            answer = case["expected"] | dict(list_adjustments(pdf))
        if missing := sorted(set(list_unprinted(case["expected"], text))):
            print(f"\nleft out: {case['id']}, not printed: {missing}", end="")
            continue
        unlabelled = [name for name in OPTIONAL_LABELS if name not in answer]
        name = "_".join(["without", *unlabelled])
        (tmp_path / f"{name}.py").write_text(INVOICE.format(name=name, unlabelled=unlabelled))
        samples[number, case["id"]] = path, answer, name
    async with answering(
        "invoice", schemas=[f"{path}:{path.stem}" for path in tmp_path.glob("without*.py")]
    ) as extract:
        outcomes = {key: find_problems(await extract(*sample)) for key, sample in samples.items()}
    assert len(outcomes) >= 18
    assert compute_rate("invoices", outcomes) >= 0.95


@pytest.mark.parametrize(("name", "least"), [("receipts_items", 0.9), ("purchase_orders", 1), ("nda", 0.9)])
def test_other_document_types_have_few_false_positives(shared_data, name, least):
    labelled = enumerate(load_cases(shared_data / name))
    outcomes = {
        (number, case["id"]): check_grounding(case["text"], case["expected"]).problems for number, case in labelled
    }
    assert compute_rate(name, outcomes) >= least


def count_detected_second_bills(name, pairs):
    noticed = []
    for (labels, own), (_, other) in pairs:
        answer = {key: value for key, value in labels.items() if key != "line_items"}
        for text in (
            build_email_text("Hello", a=own.content, b=other.content),
            build_pdf_text(own, other),
            build_pdf_text(other, own),
        ):
            noticed.append(
                any("more than one document" in each.message for each in check_grounding(text, answer).problems)
            )
    print(f"\nsecond {name} noticed: {sum(noticed)} of {len(noticed)}", end="")
    return sum(noticed) / len(noticed)


async def test_second_bill_is_detected_as_an_attachment_and_as_pages_before_or_after(shared_data):
    directory = shared_data / "invoices"
    async with create_service(ocr=True) as reader:
        invoices = [
            (c["expected"], await read_document(reader, (directory / c["file"]).read_bytes()))
            for c in load_cases(directory)
        ]
    receipts = [(case["expected"], Text(case["text"])) for case in load_cases(shared_data / "receipts")]
    assert count_detected_second_bills("invoices", permutations(invoices, 2)) == 1
    assert count_detected_second_bills("receipts", pairwise(receipts)) >= 0.95


def test_omitted_receipt_row_is_detected(shared_data):
    noticed = []
    for case in load_cases(shared_data / "receipts_items"):
        rows = case["expected"]["line_items"]
        for index in range(len(rows)) if not check_grounding(case["text"], {"line_items": rows}).problems else ():
            noticed.append(
                bool(check_grounding(case["text"], {"line_items": rows[:index] + rows[index + 1 :]}).problems)
            )
    print(f"\nrows left out and noticed, with no total in the answer: {sum(noticed)} of {len(noticed)}", end="")
    assert sum(noticed) / len(noticed) >= 0.8
