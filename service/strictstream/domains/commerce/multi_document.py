"""Detects additional invoices or orders that a prediction omits."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from itertools import pairwise

from strictstream.core.outcome import Evidence, Problem, Reason
from strictstream.domains.commerce.headings import (
    INVOICE_TITLES,
    ORDER_TITLES,
    Heading,
    Words,
    find_issuer_numbers,
    find_numbered_headings,
    find_same_label,
    has_title,
    has_total,
)
from strictstream.domains.commerce.vocabulary import SUMMARY
from strictstream.task.index import DECIMAL_AMOUNT
from strictstream.text.dates import scan_dates
from strictstream.text.normalization import find_line_span
from strictstream.text.quantities import PERCENT
from strictstream.text.types import Span
from strictstream.validation.grounding.alignment import Alignment
from strictstream.validation.grounding.numbers import find_amounts

_MAX_HEADINGS = 2000
_HEADER_LENGTH = 600  # Characters searched for the document type.
# Document types that accompany an invoice and have their own totals.
OTHER_DOCUMENT_TYPE = re.compile(
    r"(?:\A|[\n\t])[ #*]{0,4}(?:(?:account )?statement|purchase order|order confirmation|quot(?:e|ation)|estimate|"
    r"delivery note|packing (?:list|slip)|time ?sheet|(?:general )?terms (?:and|&) conditions|price list|remittance|"
    r"lieferschein|angebot|auftragsbestätigung|kontoauszug|allgemeine geschäfts|devis|bon de|conditions générales)"
    r"(?!-)"
)


def detect_extra_documents(alignment: Alignment) -> Problem | None:
    other = _DocumentDetector(alignment).find_omitted()
    if other is None:
        return None
    message = (
        f"This holds more than one document, and the answer leaves out {other}. "
        "Send each as a record of its own, or use a schema that holds a list of them."
    )
    top = alignment.top
    holds_one = not top.tables or any(leaf.role.money or leaf.role.identifier for leaf in top.leaves)
    return Problem(Reason.VALIDATION, message, final=holds_one)


class _DocumentDetector:
    """An additional document has its own total, and its own number, attachment or pages."""

    def __init__(self, alignment: Alignment) -> None:
        self._alignment = alignment
        self._mentions = alignment.search.mentions
        self._text = alignment.search.text
        self._leaves = list(alignment.top.iter_leaves())
        self._ids = [leaf for leaf in self._leaves if leaf.role.identifier and leaf.pointer in alignment.spans]

    def find_omitted(self) -> str | None:
        titles, headings = INVOICE_TITLES, find_numbered_headings(self._text, INVOICE_TITLES)
        if not any(map(self._is_predicted, headings)):
            orders = find_numbered_headings(self._text, ORDER_TITLES)
            if any(map(self._is_predicted, orders)):
                titles, headings = ORDER_TITLES, orders
            elif not self._totals:
                return None  # The prediction has no document number or total.
            elif self._ids:
                start, end = self._alignment.spans[self._ids[0].pointer]
                own = Heading(start, self._text[start:end].split()[-1].strip("#"))
                headings = sorted({*headings, *find_same_label(self._text, start), own})
        if other := self._find_by_number(headings):
            return other
        if len(self._mentions.text.parts) < 2 or not (self._totals or self._ids):
            return None
        return self._find_by_attachment(titles) or self._find_by_title(titles) or self._find_by_issuer(titles)

    @cached_property
    def _totals(self) -> list[Decimal]:
        """The predicted total, or the largest amounts if all are in lists."""
        money = [leaf for leaf in self._leaves if leaf.role.money and leaf.value]
        own = [leaf for leaf in money if not leaf.in_row]
        amounts = sorted({leaf.value for leaf in own or money if isinstance(leaf.value, Decimal)}, key=abs)
        return amounts[-1:] if own else amounts[-50:]

    @cached_property
    def _predicted_words(self) -> set[str]:
        """The printed words of the predicted identifiers and top-level strings."""
        named = (
            leaf for leaf in self._leaves if leaf.role.identifier or (not leaf.in_row and isinstance(leaf.value, str))
        )
        spans = filter(None, (self._alignment.spans.get(leaf.pointer) for leaf in named))
        return {word.strip("#") for start, end in spans for word in self._text[start:end].split()}

    def _is_predicted(self, heading: Heading) -> bool:
        return heading.id in self._predicted_words

    def _find_total_offsets(self, low: int, high: int) -> Iterator[int]:
        for value in self._totals:
            for mention in find_amounts(self._mentions, value, low, high):
                if abs(value) in map(abs, mention.candidates) and not PERCENT.match(self._text, mention.end):
                    yield mention.start

    def _has_same_total(self, low: int, high: int) -> bool:
        """Whether the predicted total occurs as a total or with the predicted id, not just as an item price."""
        offsets = list(self._find_total_offsets(low, high))
        return bool(offsets) and (
            any(low <= start < high for start, _ in self._money_spans)
            or any(SUMMARY.search(self._text, self._find_line_above(position), position) for position in offsets)
            or self._has_predicted_id(low, high)
        )

    @cached_property
    def _money_spans(self) -> list[Span]:
        totals = (leaf for leaf in self._leaves if leaf.role.money and leaf.value in self._totals)
        return list(filter(None, (self._alignment.spans.get(leaf.pointer) for leaf in totals)))

    def _find_line_above(self, position: int) -> int:
        return find_line_span(self._text, max(0, find_line_span(self._text, position)[0] - 1))[0]

    def _is_own(self, low: int, high: int) -> bool:
        """Whether the range is the predicted document, a copy of it or its cover letter."""
        return self._has_same_total(low, high) if self._totals else self._has_predicted_id(low, high)

    def _find_by_number(self, headings: list[Heading]) -> str | None:
        if len({heading.id for heading in headings}) < 2:
            return None
        headings = [
            each for each in headings[:_MAX_HEADINGS] if self._is_predicted(each) or self._is_document_start(each)
        ]
        ends = [heading.position for heading in headings[1:]] + [len(self._text)]
        sections = zip(headings, ends, strict=False)
        complete = [(heading, end) for heading, end in sections if has_total(self._text, heading.position, end)]
        several = len({heading.id for heading, _ in complete}) > 1
        for heading, end in reversed(complete):
            # With a single total, the other number may be a reference within the predicted document.
            if not self._is_predicted(heading) and (several or not self._has_same_total(heading.position, end)):
                return f"number {self._mentions.text.content[heading.position : heading.position + len(heading.id)]}"
        return None

    def _is_document_start(self, heading: Heading) -> bool:
        """Exclude statement entries, which have an amount, and dates such as "Invoice 03/04/2026"."""
        if DECIMAL_AMOUNT.search(self._text, *find_line_span(self._text, heading.position)):
            return False
        day = self._mentions.find_date_at(heading.position)
        return day is None or heading.id.isdigit() or day.end < heading.position + len(heading.id)

    def _find_by_attachment(self, titles: Words) -> str | None:
        text = self._text
        for low, high in self._mentions.source_spans if len(self._mentions.source_spans) > 1 else ():
            if self._is_own(low, high) or not has_total(text, low, high):
                continue
            name = self._locate_offset(low).attachment
            if has_title(text, _with_receipts(titles), low, high) or (
                name and titles is INVOICE_TITLES and self._is_untitled_invoice(low, high)
            ):
                return f'the one in "{name}"' if name else "the one in the message itself"
        return None

    def _is_untitled_invoice(self, low: int, high: int) -> bool:
        """Whether the range has a date, no other document type and no reference to the predicted id."""
        if OTHER_DOCUMENT_TYPE.search(self._text, low, min(high, low + _HEADER_LENGTH)) or self._has_predicted_id(
            low, high
        ):
            return False
        return bool(scan_dates(self._text, low, min(high, low + 10 * _HEADER_LENGTH)))

    def _has_predicted_id(self, low: int, high: int) -> bool:
        return any(any(self._alignment.search.find_spans(leaf, low, high)) for leaf in self._ids[:1])

    def _find_by_title(self, titles: Words) -> str | None:
        """Find a titled page range without the predicted total. With the predicted id, its total label must match."""
        starts = {low for low, high in self._pages if has_title(self._text, _with_receipts(titles), low, high)}
        for low, high in pairwise([*sorted(starts | {low for low, _ in self._mentions.source_spans}), len(self._text)]):
            if low not in starts or self._is_own(low, high) or self._contains_rows(low, high):
                continue
            cites = self._has_predicted_id(low, high)
            if _has_offset_between(self._total_label_offsets, low, high) if cites else has_total(self._text, low, high):
                return f"the one on page {self._locate_offset(low).page}"
        return None

    @cached_property
    def _total_label_offsets(self) -> list[int]:
        """Offsets of amounts with the same label as the predicted total."""
        return [found.position for start, _ in self._money_spans[:1] for found in find_same_label(self._text, start)]

    def _find_by_issuer(self, titles: Words) -> str | None:
        """Find an untitled page in the same file with a different tax or phone number."""
        if titles is not INVOICE_TITLES:
            return None
        own = [page for page in self._pages if self._has_predicted_id(*page) or self._is_own(*page)]
        if len(own) == len(self._pages):
            return None
        known = {number for page in own for number in find_issuer_numbers(self._text, *page)}
        files = {self._locate_offset(low).attachment for low, _ in own}
        for low, high in sorted(set(self._pages) - set(own)):
            if self._locate_offset(low).attachment not in files or self._contains_rows(low, high):
                continue
            foreign = find_issuer_numbers(self._text, low, high) - known
            if foreign and has_total(self._text, low, high) and self._is_untitled_invoice(low, high):
                return f"the one on page {self._locate_offset(low).page}"
        return None

    @cached_property
    def _pages(self) -> list[Span]:
        starts = [part.start for part in self._mentions.text.parts]
        numbered = (part.page for part in self._mentions.text.parts)
        return [span for span, page in zip(pairwise([*starts, len(self._text)]), numbered, strict=True) if page]

    def _locate_offset(self, position: int) -> Evidence:
        return self._mentions.text.get_evidence(position, position)

    def _contains_rows(self, low: int, high: int) -> bool:
        return _has_offset_between(self._row_starts, low, high)

    @cached_property
    def _row_starts(self) -> list[int]:
        return sorted(row.anchor[0] for table in self._alignment.top.tables for row in table.rows if row.anchor)


def _has_offset_between(positions: list[int], low: int, high: int) -> bool:
    return bisect_left(positions, low) < bisect_left(positions, high)


def _with_receipts(titles: Words) -> Words:
    return (*titles, "receipt") if titles is INVOICE_TITLES else titles
