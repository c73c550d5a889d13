"""Grounding heuristics and checks for invoices, receipts and orders."""

from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from pathlib import Path

from strictstream.core.outcome import Problem
from strictstream.domains.commerce.arithmetic import has_explicit_quantity, has_tax_amount
from strictstream.domains.commerce.completeness import find_missing_rows
from strictstream.domains.commerce.derived_amounts import find_derived_amount
from strictstream.domains.commerce.multi_document import detect_extra_documents
from strictstream.domains.commerce.payment_terms import find_payment_terms
from strictstream.domains.commerce.printed_terms import DocumentTerms
from strictstream.domains.commerce.vocabulary import DEDUCTION, SUMMARY, TOTAL, infer_commerce_role
from strictstream.schema import Schema
from strictstream.schema.fields import Field
from strictstream.schema.rules.arithmetic import ARITHMETIC_RULES
from strictstream.schema.rules.printed import PrintedTerms
from strictstream.task.domain import Domain, FieldRole
from strictstream.task.lexicon import Lexicon
from strictstream.task.types import Prediction
from strictstream.text.entities import AmountEntity, EntityIndex
from strictstream.text.keywords import KeywordPattern
from strictstream.text.normalization import find_line_span
from strictstream.text.types import Span
from strictstream.text.words import stem_phrase
from strictstream.validation.grounding.alignment import Alignment
from strictstream.validation.labels.vocabulary import build_vocabulary
from strictstream.validation.runner import CheckContext, run_search

_SHIPPED_NAMES = {"invoice", "itemised_receipt", "purchase_order", "receipt"}
_BILL_NAMES = stem_phrase("invoice receipt bill order rechnung beleg facture factura fattura factuur fatura")
_TOTAL_CONCEPTS = {"grand_total", "amount_due"}
_BILL_CONCEPTS = {"invoice_number", "order_number", "seller", "buyer", "net", "subtotal", "tax", "due_date"}
_ARITHMETIC_RULES = {rule.name for rule in ARITHMETIC_RULES}
_MAX_OTHER_LETTERS = 3  # A currency code next to a footer label.


class CommerceDomain(Domain):
    name = "commerce"
    lexicon = Lexicon(Path(__file__).with_name("lexicon"))
    checks_rows = True

    def matches_schema(self, schema: Schema) -> bool:
        has_arithmetic = any(rule in _ARITHMETIC_RULES for _, rule in schema.rules)
        return schema.name in _SHIPPED_NAMES or has_arithmetic or _has_currency(schema.root) or self._is_bill(schema)

    def _is_bill(self, schema: Schema) -> bool:
        """Whether the schema has a total, and either the name of a bill or two more of its fields."""
        fields = build_vocabulary(schema.root, self.lexicon).fields
        concepts = {field.concept.name for field in fields if field.concept}
        is_named = not stem_phrase(schema.name).isdisjoint(_BILL_NAMES)
        return not concepts.isdisjoint(_TOTAL_CONCEPTS) and (is_named or len(concepts & _BILL_CONCEPTS) >= 2)

    def infer_role(self, name: str) -> FieldRole:
        return infer_commerce_role(name)

    def is_sign_optional(self, text: str, amount: AmountEntity, role: FieldRole) -> bool:
        """A discount is subtracted whether or not it is printed with a minus sign."""
        if role.deduction:
            return True
        start, _ = find_line_span(text, amount.start)
        deducted = DEDUCTION.search(text, start, amount.start) and not TOTAL.search(text, start, amount.start)
        return amount.candidates[0] > 0 and role.label != "total" and bool(deducted)

    def is_implied(self, text: str, value: object, role: FieldRole, row_line: Span | None) -> bool:
        """Documents omit a quantity of 1, and a tax or discount of 0."""
        if role.quantity and value == 1:
            return not (row_line and has_explicit_quantity(text, *row_line))
        return role.extra and value == 0 and (row_line is not None or not (role.tax and has_tax_amount(text)))

    def find_derived_date(self, text: str, value: date, base_dates: Sequence[date]) -> Span | None:
        return find_payment_terms(text, value, base_dates)

    def find_derived_amount(
        self, mentions: EntityIndex, value: Decimal, role: FieldRole, row_line: Span | None
    ) -> Span | None:
        return find_derived_amount(mentions, value, role, row_line)

    def read_printed_terms(self, mentions: EntityIndex) -> PrintedTerms:
        return DocumentTerms(mentions)

    def find_footer(self, lines: Sequence[str], uncertain: Sequence[bool]) -> int | None:
        """The footer is an uncertain row that has only a total's label, plus the summary rows directly above it."""
        for index in range(1, len(lines)):
            if uncertain[index] and _is_label_only(TOTAL, lines[index]):
                while index > 1 and _is_label_only(SUMMARY, lines[index - 1]):
                    index -= 1
                return index
        return None


COMMERCE = CommerceDomain()


class CompletenessCheck:
    """Reports documents and table rows that a prediction for a commerce schema omits."""

    async def find_problems(self, prediction: Prediction, context: CheckContext) -> list[Problem]:
        if not context.grounding or context.task.domain is not COMMERCE:
            return []
        return await run_search(context.task, lambda: find_omissions(context.alignment))


def find_omissions(alignment: Alignment) -> list[Problem]:
    if problem := detect_extra_documents(alignment):
        return [problem]
    if len(alignment.problems) > len(alignment.unexplained):  # A misread row would also look omitted.
        return []
    return [problem for table in alignment.top.tables if (problem := find_missing_rows(alignment, table))]


def _has_currency(field: Field) -> bool:
    return field.currency or any(map(_has_currency, (field.item,) if field.item else field.fields))


def _is_label_only(label: KeywordPattern, line: str) -> bool:
    return bool(label.search(line)) and sum(map(str.isalpha, SUMMARY.regex.sub("", line))) <= _MAX_OTHER_LETTERS
