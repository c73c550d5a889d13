"""Decides whether a record is one e-invoice, and checks its values against the schema and any visible page."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import groupby
from typing import NamedTuple

from strictstream.core.outcome import ExtractedBy, Problem, Reason
from strictstream.domains.commerce.einvoice.bindings import OTHER_TYPE_NAMES
from strictstream.domains.commerce.einvoice.comparison import PageComparison
from strictstream.domains.commerce.einvoice.elements import build_elements
from strictstream.domains.commerce.einvoice.mapping import MappedInvoice, map_invoice
from strictstream.domains.commerce.headings import INVOICE_TITLES
from strictstream.domains.commerce.multi_document import detect_extra_documents
from strictstream.domains.commerce.profiles import Profile
from strictstream.schema import Schema, load_schema
from strictstream.schema.fields import Field
from strictstream.task.index import DECIMAL_AMOUNT
from strictstream.task.types import Task
from strictstream.text.normalization import fold_text
from strictstream.text.types import Part, Text
from strictstream.validation.runner import CheckResult, run_search

_MAX_LOGO_CHARACTERS = 100
_DECISIVE_FIELDS = ("document_type", "issue_date", "currency", "seller", "total")


class _Source(NamedTuple):
    """One file or message body of a record."""

    start: int
    text: Text
    first_part: Part

    @property
    def is_xml(self) -> bool:
        return bool(self.first_part.einvoices) and self.first_part.page is None

    @property
    def is_message_body(self) -> bool:
        """Whether it is the text of an email, or that of an envelope with attachments."""
        part = self.first_part
        return part.is_message or (part.attachment is None and part.page is None)


class EInvoiceStrategy:
    """Applies to those of `schemas` that have exactly the shipped invoice's fields, with any validators."""

    name = ExtractedBy.EINVOICE

    def __init__(self, schemas: Sequence[Schema]) -> None:
        shipped = load_schema("invoice").root
        self._schema_names = {schema.name for schema in schemas if _has_same_fields(schema.root, shipped)}

    def applies_to(self, schema: Schema, text: Text) -> bool:
        has_unread_page = any(not image.is_supplementary for image in text.images)
        return schema.name in self._schema_names and any(part.einvoices for part in text.parts) and not has_unread_page

    async def extract_values(self, task: Task) -> CheckResult | None:
        if (result := await run_search(task, lambda: _read_invoice(task))) is None:
            return None
        invoice, disagreements = result
        validated = await task.schema.validate(invoice.data, invoice, context=task.context)
        evidence = {pointer: task.mentions.text.get_evidence(*span) for pointer, span in invoice.spans.items()}
        data = invoice.data if validated.data is None else validated.data
        return CheckResult(data, evidence, [*disagreements, *validated.problems])


def _read_invoice(task: Task) -> tuple[MappedInvoice, list[Problem]] | None:
    """Return the invoice and its disagreements with the pages, or None if the model must read the record."""
    text = task.mentions.text
    sources = list(_iter_sources(text))
    invoices = [
        map_invoice(build_elements(tree, text.content if source.is_xml else "", source.start))
        for source in sorted(sources, key=lambda source: not source.is_xml)
        for tree in source.first_part.einvoices
    ]
    invoice = invoices[0]
    if invoice is None or (problems := _compare_renditions(invoice, invoices[1:])) is None:
        return None
    if (code := invoice.other_type_code) is not None:
        name = OTHER_TYPE_NAMES.get(code, "no invoice or credit note")
        message = f"The type code {code} means {name}. Publish it only if no other invoice charges for the same."
        problems.append(Problem(Reason.VALIDATION, message, "/document_type", final=True))
    profiles = [
        Profile([source.first_part], fold_text(source.text.content), (*INVOICE_TITLES, "receipt")) for source in sources
    ]
    pages: list[tuple[_Source, PageComparison]] = []
    for source, profile in zip(sources, profiles, strict=True):
        if source.is_xml:
            continue
        page = PageComparison(task, invoice, source.text)
        if source.is_message_body:
            if page.mentions_other_invoice():
                return None
        elif source.first_part.einvoices or page.is_same_invoice():
            disagreements = page.find_problems()
            if not disagreements and detect_extra_documents(page.alignment):
                return None
            problems += disagreements
            pages.append((source, page))
            for pointer, (start, end) in page.alignment.spans.items():
                invoice.spans[pointer] = source.start + start, source.start + end
        elif not (_is_logo(source) or profile.is_terms or profile.is_other_type or profile.is_annex_of(profiles)):
            return None
    if pages and not (invoice.data["line_items"] or problems or _add_page_lines(invoice, *pages[0])):
        return None
    return invoice, problems


def _compare_renditions(invoice: MappedInvoice, others: Sequence[MappedInvoice | None]) -> list[Problem] | None:
    """Return None if the XML files are several invoices, or differ only in details that a model can reconcile."""
    problems = []
    for other in others:
        if other is None or other.data["invoice_number"] != invoice.data["invoice_number"]:
            return None
        for name in _DECISIVE_FIELDS:
            values = invoice.data[name], other.data[name]
            if Decimal(values[0]) != Decimal(values[1]) if name == "total" else values[0] != values[1]:
                message = 'One XML file has "{}", but another has "{}".'.format(*values)
                problems.append(Problem(Reason.VALIDATION, message, f"/{name}", final=True))
    return problems if problems or all(other and other.data == invoice.data for other in others) else None


def _add_page_lines(invoice: MappedInvoice, source: _Source, page: PageComparison) -> bool:
    """Complete a profile without lines, such as BASIC WL. Return False if only a model can read the page's lines."""
    for index, row in enumerate(page.read_lines()):
        invoice.data["line_items"].append(row.to_line())
        for name, cell in row.fields.items():
            invoice.spans[f"/line_items/{index}/{name}"] = source.start + cell.start, source.start + cell.end
    return bool(invoice.data["line_items"])


def _iter_sources(text: Text) -> Iterator[_Source]:
    groups = [list(parts) for _, parts in groupby(text.parts, key=lambda part: part.attachment)]
    for parts, end in zip(groups, [*(parts[0].start for parts in groups[1:]), len(text.content)], strict=True):
        heading = f"[Attachment: {parts[0].attachment}]\n"
        start = parts[0].start + (len(heading) if text.content.startswith(heading, parts[0].start) else 0)
        shifted = tuple(replace(part, start=max(0, part.start - start)) for part in parts)
        yield _Source(start, Text(text.content[start:end], shifted), parts[0])


def _is_logo(source: _Source) -> bool:
    content = source.text.content
    return source.first_part.inline and len(content) <= _MAX_LOGO_CHARACTERS and not DECIMAL_AMOUNT.search(content)


def _has_same_fields(field: Field, shipped: Field) -> bool:
    """A field with another description may mean something else, such as a total after prepayments."""
    if (field.kind, field.unit, field.choices) != (shipped.kind, shipped.unit, shipped.choices):
        return False
    if field.item and shipped.item:
        return _has_same_fields(field.item, shipped.item)
    expected = {inner.name: inner for inner in shipped.fields}
    return {inner.name for inner in field.fields} == expected.keys() and all(
        inner.description in ("", expected[inner.name].description) and _has_same_fields(inner, expected[inner.name])
        for inner in field.fields
    )
