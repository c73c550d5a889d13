"""Checks a field that tells an invoice from a credit note against the document's titles."""

from decimal import Decimal

from strictstream.core.json_pointer import join_pointer
from strictstream.core.outcome import Problem, Reason
from strictstream.domains.commerce.titles import CREDIT_TERMS, Title, TitleKind, find_titles
from strictstream.task.index import normalize_text
from strictstream.task.types import Prediction
from strictstream.text.keywords import KeywordPattern
from strictstream.text.normalization import find_line_span
from strictstream.text.types import Span
from strictstream.validation.grounding.alignment import Alignment
from strictstream.validation.runner import CheckContext, run_search

_INVOICE, _CREDIT_NOTES = "invoice", {"creditnote", "creditmemo"}
# German law requires the title "Gutschrift" on an invoice that the buyer issues.
_SELF_BILLING = KeywordPattern(
    r"self[- ]?bill|gutschrifts?verfahren|abrechnungsgutschrift|§ ?14 abs(?:\.|atz)? ?[24]|gutschrift \(389\)"
)
_CREDIT_TERM = KeywordPattern(rf"(?<![^\W\d])(?:{CREDIT_TERMS})(?![^\W\d])")
_CREDIT_STATEMENT = KeywordPattern(
    rf"\b(?:this|diese[rs]?|cette|esta|questa|presente|deze) (?:{CREDIT_TERMS}|gutschrift)|\b(?:cet|présent) avoir|"
    r"\b(?:credit note total|total (?:to be )?credited|gutschrifts?(?:betrag|summe)|total (?:de l')?avoir)\b"
)


class DocumentTypeCheck:
    """Applies to a top-level enum with both `invoice` and `credit_note` among its values."""

    async def find_problems(self, prediction: Prediction, context: CheckContext) -> list[Problem]:
        if not context.grounding or not isinstance(prediction.data, dict):
            return []
        for field in context.task.schema.root.fields:
            choices = set(map(normalize_text, field.choices))
            if _INVOICE in choices and choices & _CREDIT_NOTES:
                answer = normalize_text(prediction.data.get(field.name) or field.default)
                return await run_search(context.task, TypeEvidence(context.alignment, field.name, answer).find_problems)
        return []


class TypeEvidence:
    def __init__(self, alignment: Alignment, field_name: str, answer: str) -> None:
        self._alignment = alignment
        self._text = alignment.search.text
        self._pointer = join_pointer("", field_name)
        self._answer = answer
        rows = [row.anchor[0] for table in alignment.top.tables for row in table.rows[:1] if row.anchor]
        self._header_end = min(rows, default=len(self._text))
        leaves = alignment.top.leaves
        self._numbers = {normalize_text(leaf.value) for leaf in leaves if leaf.role.identifier}
        self._is_negative = any(
            leaf.role.line_total and isinstance(leaf.value, Decimal) and leaf.value < 0 and leaf.role.label == "total"
            for leaf in leaves
        )

    def find_problems(self) -> list[Problem]:
        source, titles = self._select_source()
        if _SELF_BILLING.search(self._text, *source) and not self._is_negative:
            titles = [self._convert_self_billing(title) for title in titles]
        invoices = [title for title in titles if title.kind is TitleKind.INVOICE]
        credit = self._find_credit_title(titles, invoices)
        if self._answer in _CREDIT_NOTES:
            if credit or self._is_negative or not invoices or self._find_credit_statement(source, invoices):
                return []
            return self._report(f"The document is an invoice: it is titled {self._quote(invoices[0].start)}.")
        if self._answer != _INVOICE:
            return []
        if credit and credit.kind is TitleKind.CREDIT and not self._is_disputed(credit, invoices):
            return self._report(f"The document is a credit note: it is titled {self._quote(credit.start)}.")
        position = credit.start if credit else self._find_credit_statement(source, invoices)
        if position is not None:
            # A model that is asked again would change its answer, whichever is right.
            message = f"The document may be a credit note: it says {self._quote(position)}."
            return self._report(message, final=not self._is_negative)
        return self._report("The total is negative, as on a credit note.") if self._is_negative and not invoices else []

    def _select_source(self) -> tuple[Span, list[Title]]:
        """Prefer the attachment that has the answer's number to the message that carries it."""
        sources = self._alignment.search.mentions.source_spans
        for source in reversed(sources) if len(sources) > 1 else ():
            content = normalize_text(self._text[slice(*source)])
            if any(number in content for number in self._numbers) and (titles := find_titles(self._text, *source)):
                return source, titles
        return (0, len(self._text)), find_titles(self._text, 0, len(self._text))

    def _convert_self_billing(self, title: Title) -> Title:
        is_self_billed = "gutschrift" in self._text[title.start : title.end]
        return title._replace(kind=TitleKind.INVOICE) if is_self_billed else title

    def _has_own_number(self, title: Title) -> bool:
        return bool(title.number) and normalize_text(title.number) in self._numbers

    def _find_credit_title(self, titles: list[Title], invoices: list[Title]) -> Title | None:
        """Below an invoice's title, another document's number is a reference, and a term below the rows a heading."""
        is_titled_invoice = any(not title.number and title.start < self._header_end for title in invoices)
        for title in titles:
            if title.kind is TitleKind.INVOICE:
                continue
            is_first = not invoices or title.start < invoices[0].start
            is_bare = not title.number and (title.start < self._header_end or not is_titled_invoice)
            if is_first or is_bare or self._has_own_number(title):
                return title
        return None

    def _is_disputed(self, credit: Title, invoices: list[Title]) -> bool:
        """Whether `credit` lacks the answer's number, and an invoice's title precedes it or has that number instead."""
        if not invoices or self._has_own_number(credit):
            return False
        return invoices[0].start < credit.start or (bool(credit.number) and any(map(self._has_own_number, invoices)))

    def _find_credit_statement(self, source: Span, invoices: list[Title]) -> int | None:
        """Find a sentence in which the document calls itself a credit note, or a term above any invoice title."""
        found = _CREDIT_STATEMENT.search(self._text, *source)
        if found and "gutschrift" in found[0] and _SELF_BILLING.search(self._text, *source):
            return None
        end = invoices[0].start if invoices else source[1]
        if self._text.find("invoice", source[0], self._header_end) >= 0:  # Possibly a title in a longer line.
            end = min(end, self._header_end)
        found = found or _CREDIT_TERM.search(self._text, source[0], end)
        return found.end() - 1 if found else None

    def _quote(self, position: int) -> str:
        line = self._alignment.search.mentions.text.content[slice(*find_line_span(self._text, position, 60))]
        return f'"{" ".join(line.split())}"'

    def _report(self, message: str, *, final: bool = False) -> list[Problem]:
        return [Problem(Reason.VALIDATION, message, self._pointer, final=final)]
