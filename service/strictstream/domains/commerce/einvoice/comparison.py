"""Compares an e-invoice's values with visible text. A disagreement needs a rival: absence alone is none."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from functools import cached_property

from strictstream.core.outcome import Problem, Reason
from strictstream.domains.commerce.document_type import TypeEvidence
from strictstream.domains.commerce.einvoice.accounts import compact_account, iter_other_ibans
from strictstream.domains.commerce.einvoice.mapping import MappedInvoice
from strictstream.domains.commerce.einvoice.page_lines import PageRow, find_page_rows, is_complete_table
from strictstream.domains.commerce.titles import find_titles
from strictstream.task.index import DECIMAL_AMOUNT
from strictstream.task.lexicon import ValueType
from strictstream.task.types import Task
from strictstream.text.entities import AmountEntity, EntityIndex
from strictstream.text.normalization import find_line_span, fold_text
from strictstream.text.quantities import PERCENT
from strictstream.text.types import Span, Text
from strictstream.validation.grounding.alignment import Alignment
from strictstream.validation.grounding.currencies import find_other_currency
from strictstream.validation.labels.candidates import CandidateFinder, Printed
from strictstream.validation.labels.fields import FieldChecker
from strictstream.validation.labels.senders import SenderHistory
from strictstream.validation.labels.verdicts import Status
from strictstream.validation.labels.vocabulary import LabelledField, build_vocabulary

_COMPARED_FIELDS = ("invoice_number", "issue_date", "due_date", "seller", "buyer", "net", "tax", "total")
_IDENTIFYING_FIELDS = ("invoice_number", "issue_date", "total")
_MAX_GROSS_FACTOR = Decimal("1.28")
_WORD = re.compile(r"\w+")
_LONG_WORD = re.compile(r"[^\W\d]{3,}")
_CELL = re.compile(r"[^\t\n,|:·•●]{1,120}")
_FIRST_CELL = re.compile(r"\s*([^\W\d][^\t\n:0-9]{2,60})(?=[\t\n])")


class PageComparison:
    """`text` is one file or message body. Spans are relative to it."""

    def __init__(self, task: Task, invoice: MappedInvoice, text: Text) -> None:
        self._invoice, self._data = invoice, invoice.data
        self._mentions = EntityIndex(text, task.mentions.locale)
        self.alignment = Alignment(task.schema.root, invoice.data, self._mentions, task.domain, {})
        self._vocabulary = build_vocabulary(task.schema.root, task.domain.lexicon)
        self._fields = {field.field.name: field for field in self._vocabulary.fields}
        self._finder = CandidateFinder(self._mentions, self._vocabulary)
        self._text = self._finder.text

    def is_same_invoice(self) -> bool:
        """Whether at most one of the number, the date and the total is not printed."""
        return sum(not self._is_printed(name) for name in _IDENTIFYING_FIELDS) <= 1

    def mentions_other_invoice(self) -> bool:
        """Whether a label introduces an invoice number or a total that the XML lacks."""
        amount_due = Decimal(self._invoice.amount_due or 0)
        totals = [one for one in self._find_labelled("total") if one.value != amount_due]
        numbers = [one for one in self._find_labelled("invoice_number") if one.reading.is_own]
        return any(self._is_rival("total", one) for one in totals) or any(
            self._is_rival("invoice_number", one) for one in numbers
        )

    def find_problems(self) -> list[Problem]:
        """Also moves each span of `alignment` to the value's labelled occurrence."""
        history = SenderHistory(self._mentions.folded, (), self._mentions.locale)
        labels = FieldChecker(self.alignment, self._vocabulary, history)
        labels.check_fields(self._data)
        document_type = self._data["document_type"].replace("_", "")
        found = TypeEvidence(self.alignment, "document_type", document_type).find_problems()
        for name in filter(self._data.get, _COMPARED_FIELDS):
            verdict = labels.verdicts.get(f"/{name}")
            if not self._is_printed(name):
                found += self._report_rival(f"/{name}", self._data[name], self._iter_rivals(name))
            elif verdict and verdict.status is Status.CONTRADICTED:
                if not (verdict.rivals and self._is_same_name(name, str(verdict.rivals[0].value))):
                    message = next(problem.message for problem in labels.problems if problem.path == f"/{name}")
                    found.append(_build_problem(f"/{name}", f"The XML disagrees with the page, where {message}"))
            elif name == "total":
                found += self._report_rival("/total", self._data[name], self._iter_conclusive_rivals(name))
        if "/currency" not in self.alignment.spans:
            currency = self._data["currency"]
            found += self._report_rival("/currency", currency, find_other_currency(self._mentions, currency))
        return [*found, *self._find_amount_problems(), *self._find_row_problems(), *self._find_account_problems()]

    def read_lines(self) -> list[PageRow]:
        """For a profile without lines, return the page's rows if they add up to the XML's totals."""
        net, discount, charges = (Decimal(self._data[name] or 0) for name in ("net", "discount", "charges"))
        is_complete = is_complete_table(self._rows, self._mentions, net + discount - charges, self._known_amounts)
        return self._rows if is_complete else []

    def _is_printed(self, name: str) -> bool:
        """The XML decides between the readings of an ambiguous date or amount."""
        value, value_type = self._data[name], self._fields[name].type
        if f"/{name}" in self.alignment.spans:
            return True
        if value_type is ValueType.DATE:
            return any(date.fromisoformat(value) in day.candidates for day in self._mentions.dates)
        return value_type is ValueType.NUMBER and value is not None and self._has_amount(value)

    @cached_property
    def _settlement_amounts(self) -> set[Decimal]:
        """The amount due and its difference from the total, which a page may print in place of the total."""
        net, tax, total = (Decimal(self._data[name] or 0) for name in ("net", "tax", "total"))
        follows_from_page = net + tax == total and self._is_printed("net") and (not tax or self._is_printed("tax"))
        if self._invoice.amount_due is None or not follows_from_page:
            return set()
        amount_due = Decimal(self._invoice.amount_due)
        return {abs(amount_due), abs(total - amount_due)}

    def _has_amount(self, value: str) -> bool:
        """A credit note's XML has positive amounts, which its page may print as negative."""
        expected = {Decimal(value), *([-Decimal(value)] if self._data["document_type"] == "credit_note" else [])}
        return any(not amount.is_fragment and expected & set(amount.candidates) for amount in self._mentions.amounts)

    def _iter_rivals(self, name: str) -> Iterator[Span]:
        """Yield what the page has in place of an unprinted value. Key fields need no label in a known language."""
        field = self._fields[name]
        if name == "buyer":
            yield from self._iter_other_addressees(field)
        if name not in (*_IDENTIFYING_FIELDS, "seller"):
            yield from self._iter_conclusive_rivals(name)
            return
        if name == "total":
            for one in self._find_labelled(name):
                if isinstance(one.value, Decimal) and abs(one.value) not in self._settlement_amounts:
                    yield one.span
            amounts = self._find_decimal_amounts(0, len(self._text))
            yield from (one[:2] for one in reversed(amounts) if abs(one.candidates[0]) not in self._known_amounts)
            return
        yield from (one.span for one in self._find_labelled(name) if self._is_rival(name, one))
        if name == "issue_date":
            for one in self._finder.find_between(field, 0, len(self._text), identifier=False):
                if not one.reading.is_foreign and str(one.value) != self._data["due_date"]:
                    yield one.span
        elif name == "invoice_number":
            yield from ((one.start, one.end) for one in find_titles(self._text, 0, len(self._text)) if one.number)
            same_format = re.sub(r"[0-9]", "[0-9]", re.escape(fold_text(self._data[name])))
            yield from (match.span() for match in re.finditer(rf"(?<!\S){same_format}(?!\S)", self._text))
        else:
            yield from self._iter_company_names(field)

    def _iter_conclusive_rivals(self, name: str) -> Iterator[Span]:
        for one in self._find_labelled(name):
            if one.reading.is_own and one.reading.is_conclusive and self._is_rival(name, one):
                yield one.span

    def _iter_other_addressees(self, field: LabelledField) -> Iterator[Span]:
        """An address window has no label. It precedes the number, and a bank or a carrier usually follows that."""
        legal_form, spans = self._vocabulary.lexicon.legal_form, self.alignment.spans
        words = _LONG_WORD.findall(legal_form.sub("", fold_text(self._data["buyer"])))
        if words and self._page_words.isdisjoint(words) and "/seller" in spans and "/invoice_number" in spans:
            for start, end in self._iter_company_names(field):
                if spans["/seller"][1] < start < spans["/invoice_number"][0]:
                    yield start, end

    def _iter_company_names(self, field: LabelledField) -> Iterator[Span]:
        """Yield the cells with a legal form, and the letterhead's name, that denote neither party."""
        text, legal_form = self._text, self._vocabulary.lexicon.legal_form
        spans = [cell.span() for cell in _CELL.finditer(text) if legal_form.search(cell[0])]
        if (first := _FIRST_CELL.match(text)) and not find_titles(text, 0, first.end()):
            spans += [first.span(1)] if not self._vocabulary.classify_label(first[1], field.type).exact else []
        for span in spans:
            if not any(self._is_same_name(party, text[slice(*span)]) for party in ("seller", "buyer")):
                yield span

    def _find_labelled(self, name: str) -> list[Printed]:
        return self._finder.find_labelled(self._fields[name], identifier=name == "invoice_number")

    def _is_rival(self, name: str, printed: Printed) -> bool:
        if isinstance(printed.value, Decimal):
            return abs(printed.value) not in self._known_amounts
        if self._fields[name].is_party_name:
            return not self._is_same_name(name, str(printed.value))
        return fold_text(str(printed.value)) not in fold_text(self._data[name]).split()

    def _is_same_name(self, party: str, printed: str) -> bool:
        """Whether `printed` is part of the party's name, or adds only a legal form that the name lacks."""
        if not self._fields[party].is_party_name:
            return False
        legal_form, name = self._vocabulary.lexicon.legal_form, fold_text(self._data[party] or "")
        printed = fold_text(printed) if legal_form.search(name) else legal_form.sub("", fold_text(printed))
        return set(_WORD.findall(printed)) <= set(_WORD.findall(name))

    @cached_property
    def _known_amounts(self) -> set[Decimal]:
        rows = self._data["line_items"]
        values = [self._data[name] for name in ("discount", "charges", "net", "tax", "total")]
        values += [row[name] for row in rows for name in ("quantity", "unit_price", "discount", "amount")]
        values += [sum(Decimal(row["amount"]) for row in rows), 0]
        return {abs(Decimal(value)) for value in values if value is not None} | self._settlement_amounts

    def _find_decimal_amounts(self, low: int, high: int) -> list[AmountEntity]:
        return [
            amount
            for amount in self._mentions.find_amounts_between(low, high)
            if len(amount.candidates) == 1
            and not amount.is_fragment
            and DECIMAL_AMOUNT.search(self._text, amount.start, amount.end)
            and not PERCENT.match(self._text, amount.end)
            and not self._mentions.find_date_at(amount.start)
        ]

    def _find_amount_problems(self) -> Iterator[Problem]:
        """Report a row that ends in another amount. A page may print a line's amount with tax."""
        rows = self.alignment.top.tables[0].rows if self.alignment.top.tables else []
        for index, (row, values) in enumerate(zip(rows, self._data["line_items"], strict=True)):
            pointer, expected = f"/line_items/{index}/amount", abs(Decimal(values["amount"]))
            if not row.anchor or pointer in self.alignment.spans or not expected:
                continue
            amounts = self._find_decimal_amounts(row.anchor[1], find_line_span(self._text, row.anchor[1])[1])
            printed = [abs(amount.candidates[0]) for amount in amounts]
            if not printed or printed[-1] in self._known_amounts:
                continue
            if not any(expected <= amount <= expected * _MAX_GROSS_FACTOR for amount in printed):
                yield from self._report_rival(pointer, values["amount"], iter([amounts[-1][:2]]))

    @cached_property
    def _rows(self) -> list[PageRow]:
        return find_page_rows(self._mentions)

    def _find_row_problems(self) -> Iterator[Problem]:
        """Report another item, or another quantity and price. A page may print a gross price, or abbreviate."""
        for index, line in enumerate(self._data["line_items"]):
            pointer, description = f"/line_items/{index}", line["description"]
            if (span := self.alignment.spans.get(f"{pointer}/description")) is None:
                words = _LONG_WORD.findall(fold_text(description))
                if words and self._page_words.isdisjoint(words):
                    yield from self._report_rival(f"{pointer}/description", description, iter(self._other_items))
            elif line["quantity"] and line["unit_price"] and (row := self._find_row_at(span[0])):
                expected = {abs(Decimal(line[name])) for name in ("quantity", "unit_price")}
                is_same_line = abs(Decimal(line["amount"])) in map(abs, row.fields["amount"].numbers)
                if is_same_line and expected.isdisjoint(abs(number) for cell in row.cells for number in cell.numbers):
                    rival = row.fields["quantity"].start, row.fields["quantity"].end
                    yield from self._report_rival(f"{pointer}/quantity", line["quantity"], iter([rival]))

    def _find_row_at(self, offset: int) -> PageRow | None:
        index = bisect_right(self._rows, offset, key=lambda row: row.span[0]) - 1
        return self._rows[index] if index >= 0 and offset < self._rows[index].span[1] else None

    @cached_property
    def _page_words(self) -> set[str]:
        return set(_LONG_WORD.findall(self._text))

    @cached_property
    def _other_items(self) -> list[Span]:
        """The descriptions on the page that share no word with any in the XML."""
        known = fold_text(" ".join(line["description"] for line in self._data["line_items"]))
        spans = [(cell.start, cell.end) for cell in (row.fields["description"] for row in self._rows)]
        words_by_span = {span: _LONG_WORD.findall(self._text, *span) for span in spans}
        return [span for span, words in words_by_span.items() if words and not any(word in known for word in words)]

    def _find_account_problems(self) -> list[Problem]:
        """The schema has no field for the account, but a payer may take it from either the XML or the page."""
        content, payees = self._mentions.text.content, self._invoice.payee_accounts
        printed = compact_account(content) if payees else ""
        if (missing := next((account for account in payees if account not in printed), None)) is None:
            return []
        return self._report_rival("/seller", missing, iter_other_ibans(content, payees + self._invoice.payer_accounts))

    def _report_rival(self, pointer: str, value: str, rivals: Iterator[Span]) -> list[Problem]:
        if (span := next(rivals, None)) is None:
            return []
        printed = " ".join(self._mentions.text.content[slice(*span)].split())
        return [_build_problem(pointer, f'The XML has "{value}", but the page has "{printed}".')]


def _build_problem(pointer: str, message: str) -> Problem:
    return Problem(Reason.VALIDATION, message, pointer, final=True)
