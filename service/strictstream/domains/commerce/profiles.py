"""The printed features by which one invoice, receipt or order is told from another."""

import re
from collections.abc import Iterable, Iterator
from datetime import date
from functools import cached_property

from strictstream.domains.commerce.headings import (
    INVOICE_TITLES,
    Words,
    find_issuer_numbers,
    find_numbered_headings,
    has_title,
    has_total,
)
from strictstream.domains.commerce.multi_document import OTHER_DOCUMENT_TYPE
from strictstream.domains.commerce.titles import TitleKind, find_titles
from strictstream.domains.commerce.vocabulary import CARRIED, TOTAL
from strictstream.task.index import DECIMAL_AMOUNT
from strictstream.text.dates import scan_dates
from strictstream.text.normalization import find_line_span
from strictstream.text.outline import Members
from strictstream.text.types import Part

_TITLE_LENGTH = 600  # Characters searched for the document type.
_HEADER_LENGTH = 2500  # Characters searched for its number and date.
_MIN_AMOUNTS = 3  # With a date, these make a bill whose total has no known label.
_MIN_NET_SHARE = 0.75  # Of a gross total.
_MIN_LETTERHEAD_LINES = 3
_MAX_TIMESTAMPS = 3
_PAGE_NUMBER = re.compile(
    r"\b(?:page|seite|blatt|p[aá]gina|pag\.?|strona|sida|side|sivu)[ \t\xa0:]{0,4}([0-9]{1,3})\b(?![.,][0-9])"
    r"(?:[ \t\xa0]{0,4}(?:of|von|sur|de|di|van|av|af|z|/)[ \t\xa0]{0,4}([0-9]{1,3})\b)?"
)
_PAGE_REFERENCE = re.compile(r"\b(?:on|see|to|from|auf|siehe|voir|en|la|op)[ \xa0]\Z")
_TIME = re.compile(r"(?<![0-9:])[0-2]?[0-9]:[0-5][0-9](?::[0-5][0-9])?")
_TERMS = re.compile(
    r"(?:\A|[\n\t]|attachment: )[ #*]{0,4}(?:(?:general |standard |our )?(?:terms|conditions)\b|agb\b|"
    r"allgemeine \w*bedingungen|algemene voorwaarden|cond\w+ general|condições gerais|privacy|datenschutz)"
)
_CURRENCY = r"(?:[$€£¥₹₩₺₽円元]|\b(?:usd|eur|euros?|gbp|chf|jpy|inr|huf|czk|pln|[sdn][eko]k|rs|rm|rp|kr|ft|kč|zł)\b\.?)"
_WHOLE_AMOUNT = re.compile(
    rf"{_CURRENCY}[ \xa0]?([0-9]{{1,9}})(?![\w/:-]|[., ][0-9])|"
    rf"(?<![\w.,/:-])([0-9]{{1,9}})(?:[.,]-)?[ \xa0]?{_CURRENCY}"
)
_TILL_PAYMENT = re.compile(r"\b(?:cash|cashier|change|tender(?:ed)?|rounding|tunai|gegeben|espèces|rendu)\b|rückgeld")
_NAME_LINE = re.compile(r"^\W*([^\W\d][^\n\t:]{2,80}?)[ \xa0]*(?=[\n\t])", re.MULTILINE)
_NO_NAME = (
    r"\b(?:original|copy|duplicate|duplikat|kopie|copie|copia|duplicata|reprint|page|seite|date|from|to|details|"
    r"seller|supplier|vendor|customer|verkäufer|lieferant)\b|datum"
)
_ATTACHMENT_HEADING = re.compile(r"\A\[attachment: [^\n]*\]\n")


class Profile:
    """One or more pages. `text` is folded, and `titles` are those of the expected kind of document."""

    def __init__(self, parts: list[Part], text: str, titles: Words) -> None:
        self.parts, self.titles = parts, titles
        self.text = _ATTACHMENT_HEADING.sub("", text)

    def join_pages(self, others: list[Profile]) -> Profile:
        profiles = [self, *others]
        parts = [part for profile in profiles for part in profile.parts]
        return Profile(parts, "\n\n".join(profile.text for profile in profiles), self.titles) if others else self

    @cached_property
    def einvoices(self) -> list[Members]:
        return [tree for part in self.parts for tree in part.einvoices]

    @cached_property
    def einvoice_ids(self) -> set[str]:
        return {id for tree in self.einvoices for _, root in tree for id in _iter_document_ids(root)}

    @property
    def is_xml(self) -> bool:
        return bool(self.einvoices) and self.parts[0].page is None

    @cached_property
    def page_number(self) -> tuple[int, int | None] | None:
        """The printed page number and page count."""
        for match in _PAGE_NUMBER.finditer(self.text):
            if not _PAGE_REFERENCE.search(self.text, max(0, match.start() - 8), match.start()):
                return int(match[1]), int(match[2]) if match[2] else None
        return None

    @cached_property
    def number(self) -> str | None:
        header = self.text[:_HEADER_LENGTH].replace("\xa0", " ")
        for heading in find_numbered_headings(header, self.titles):
            line_span = find_line_span(header, heading.position)
            is_date = not heading.id.isdigit() and scan_dates(heading.id, 0, len(heading.id))
            if not (is_date or DECIMAL_AMOUNT.search(header, *line_span)):
                return heading.id
        return None

    @cached_property
    def has_title(self) -> bool:
        end = min(len(self.text), _HEADER_LENGTH)
        return has_title(self.text, self.titles, 0, end) or (
            "invoice" in self.titles and bool(find_titles(self.text, 0, end))
        )

    @cached_property
    def dates(self) -> list[str]:
        """The dates in the header, as printed."""
        matches = scan_dates(self.text, 0, min(len(self.text), _HEADER_LENGTH))
        return [self.text[match.start : match.end] for match in matches]

    @cached_property
    def calendar_dates(self) -> set[date]:
        """Every reading of `dates`."""
        matches = scan_dates(self.text, 0, min(len(self.text), _HEADER_LENGTH))
        return {day for match in matches for day in match.candidates.values()}

    @cached_property
    def times(self) -> set[str]:
        return set(_TIME.findall(self.text, 0, _HEADER_LENGTH))

    @cached_property
    def amounts(self) -> set[int]:
        return _find_amounts(self.text, 0, len(self.text))

    @cached_property
    def total(self) -> int | None:
        """The largest amount beside a total's label, or else anywhere, in its smallest printed unit."""
        return max(self._labelled_amounts or self.amounts, default=None)

    @cached_property
    def payable_amounts(self) -> set[int]:
        """The amounts that may be the net or the gross total. A receipt often labels neither."""
        amounts, total = self._labelled_amounts or self.amounts, self.total or 0
        if self.is_receipt or self.is_till_receipt:
            return amounts | {each for each in self.amounts if total <= each <= total / _MIN_NET_SHARE}
        return {each for each in amounts if each >= total * _MIN_NET_SHARE}

    @cached_property
    def _labelled_amounts(self) -> set[int]:
        spans = ((word.end(), find_line_span(self.text, word.start())[1]) for word in TOTAL.finditer(self.text))
        return {amount for span in spans for amount in _find_amounts(self.text, *span)}

    @cached_property
    def has_total(self) -> bool:
        return has_total(self.text, 0, len(self.text))

    @cached_property
    def is_bill(self) -> bool:
        if self.has_total or self.einvoices:
            return True
        amount_count = len(DECIMAL_AMOUNT.findall(self.text)) + len(_WHOLE_AMOUNT.findall(self.text))
        return amount_count >= (1 if self.has_title else _MIN_AMOUNTS) and bool(self.dates or self.number)

    @cached_property
    def is_till_receipt(self) -> bool:
        """Whether it has a letterhead and one timestamp, unlike a page of itemized calls or trips."""
        amount = DECIMAL_AMOUNT.search(self.text)
        has_letterhead = self.text.count("\n", 0, amount.start() if amount else 0) >= _MIN_LETTERHEAD_LINES
        return has_letterhead and 0 < len(self.times) <= _MAX_TIMESTAMPS and len(set(self.dates)) <= _MAX_TIMESTAMPS

    @cached_property
    def is_paid_at_till(self) -> bool:
        return self.is_till_receipt and bool(_TILL_PAYMENT.search(self.text))

    @cached_property
    def is_invoice(self) -> bool:
        return bool(self.einvoices or self._title_kinds) or has_title(self.text, INVOICE_TITLES, 0, _HEADER_LENGTH)

    @cached_property
    def is_receipt(self) -> bool:
        """A payment receipt may quote the number of its invoice, and a till receipt may be titled "tax invoice"."""
        return self.is_paid_at_till or not self.is_invoice or has_title(self.text, ("receipt",), 0, _TITLE_LENGTH // 3)

    @property
    def is_credit(self) -> bool:
        return self._title_kinds[:1] == [TitleKind.CREDIT]

    @cached_property
    def _title_kinds(self) -> list[TitleKind]:
        return [title.kind for title in find_titles(self.text, 0, min(len(self.text), _HEADER_LENGTH))]

    @cached_property
    def issuer(self) -> str | None:
        """The first line that may be a name. A letterhead starts with that of its issuer."""
        names = (match[1] for match in _NAME_LINE.finditer(self.text, 0, _TITLE_LENGTH))
        label = re.compile("|".join((*self.titles, _NO_NAME)))
        return next((name for name in names if not label.search(name)), None)

    @cached_property
    def is_terms(self) -> bool:
        return bool(_TERMS.search(self.text, 0, _TITLE_LENGTH // 3)) and not (self.has_total or self.number)

    @cached_property
    def is_other_type(self) -> bool:
        """Whether a title such as "Statement" or "Delivery note" precedes any title of the expected kind."""
        for match in () if self.einvoices else OTHER_DOCUMENT_TYPE.finditer(self.text, 0, _TITLE_LENGTH):
            if not match[0].endswith(self.titles):
                return not has_title(self.text, self.titles, 0, match.start())
        return False

    @cached_property
    def issuer_numbers(self) -> set[str]:
        return find_issuer_numbers(self.text, 0, len(self.text))

    @cached_property
    def is_carried_forward(self) -> bool:
        matches = CARRIED.finditer(self.text, 0, _TITLE_LENGTH)
        return any(DECIMAL_AMOUNT.search(self.text, *find_line_span(self.text, match.start())) for match in matches)

    def cites_number(self, other: Profile) -> bool:
        number = other.number or ""
        return len(number) > 3 and bool(re.search(rf"(?<!\w){re.escape(number)}(?!\w)", self.text))

    def is_annex_of(self, files: Iterable[Profile]) -> bool:
        """Whether it is embedded in the e-invoice XML of one of `files`, and is not recognizably a bill."""
        name = self.parts[0].attachment
        containers = (file.parts[0].attachment for file in files if file.is_xml)
        is_embedded = bool(name) and any(each is None or f"{name}".startswith(f"{each}/") for each in containers)
        if not is_embedded or self.einvoices:
            return False
        return not (self.has_title or self.is_till_receipt or (self.has_total and self.number))

    def cites_issuer(self, other: Profile) -> bool:
        return other.issuer is not None and other.issuer in self.text

    def has_same_issuer(self, other: Profile) -> bool:
        """The first line may be the buyer's name, so the tax numbers and the number formats must agree too."""
        if self.issuer_numbers and other.issuer_numbers and self.issuer_numbers.isdisjoint(other.issuer_numbers):
            return False
        formats = {re.sub(r"[0-9]+", "0", each.number) for each in (self, other) if each.number}
        return self.issuer == other.issuer and len(formats) < 2

    def shares_timestamp(self, other: Profile) -> bool:
        """Whether neither the dates nor the times differ, where both have any."""
        pairs = (self.calendar_dates, other.calendar_dates), (self.times, other.times)
        return not any(own and others and own.isdisjoint(others) for own, others in pairs)


def _iter_document_ids(element: object) -> Iterator[str]:
    """UBL has the number in the root's `ID`, and CII in that of `ExchangedDocument`."""
    for name, value in element if isinstance(element, Members) else ():
        if name == "ID" and isinstance(value, str):
            yield value
        elif name.endswith("ExchangedDocument"):
            yield from _iter_document_ids(value)


def _find_amounts(text: str, low: int, high: int) -> set[int]:
    """Ignore separators, so that the amounts of any locale compare equal."""
    digits = (re.sub(r"[^0-9]", "", match[0]) for match in DECIMAL_AMOUNT.finditer(text, low, high))
    whole_amounts = {int(match[1] or match[2]) * 100 for match in _WHOLE_AMOUNT.finditer(text, low, high)}
    return ({int(each[:30]) for each in digits if each} | whole_amounts) - {0}
