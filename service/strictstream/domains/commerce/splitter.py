"""Finds the boundaries between invoices, receipts and orders: first between files, then between pages."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from strictstream.domains.commerce.domain import COMMERCE
from strictstream.domains.commerce.headings import INVOICE_TITLES, ORDER_TITLES, Words
from strictstream.domains.commerce.overlaps import find_covering_indexes
from strictstream.domains.commerce.profiles import Profile
from strictstream.domains.commerce.vocabulary import infer_commerce_role
from strictstream.routing.splitter import Splitter
from strictstream.schema import Schema
from strictstream.schema.fields import Field
from strictstream.task.domain import GENERIC, has_word, select_domain, split_name
from strictstream.task.index import DECIMAL_AMOUNT
from strictstream.text.normalization import fold_text
from strictstream.text.types import Part, Text

_BILL_TITLES: Words = (*INVOICE_TITLES, "receipt")
_BILL_WORD = re.compile("|".join((*_BILL_TITLES, *ORDER_TITLES, r"\biban\b", r"\boverdue\b", "mahnung")))
_PAYMENT_REQUEST = re.compile(
    r"\b(?:iban|swift|sort code|routing|bank transfer|remit\w*|due (?:date|by|on|in)|pay(?:able)? (?:by [0-9]|within)|"
    r"payment terms?|net ?[0-9]{2} days|(?:bill|ship)(?:ed)? to|on delivery|échéance|virement|vencimiento)\b|"
    r"fällig|zahlungsziel|überweis"
)
_MIN_FILE_LENGTH = 80  # Characters. A file with less text is a logo or a signature.
_MAX_UNTITLED_LENGTH = 1500  # Characters, of a bill with neither a title nor a labelled total.
_MAX_COMPARED_DOCUMENTS = 200


class CommerceSplitter(Splitter):
    def can_split(self, schema: Schema) -> bool:
        return select_domain(schema, [COMMERCE, GENERIC]) is COMMERCE and _has_own_amount(schema.root)

    def find_documents(self, text: Text, schema: Schema | None) -> list[list[Part]]:
        files = [_split_file(pages) for pages in _list_files(text, _select_titles(schema))]
        bodies = [file[0] for file in files if _is_message_body(file[0])]
        candidates = [profile for file in files for profile in file]
        xml_files = [profile for profile in candidates if profile.is_xml]
        candidates = [profile for profile in candidates if not profile.is_annex_of(xml_files)]
        attached = [profile for profile in candidates if profile not in bodies]
        bills = [each for each in candidates if _is_bill(each, [] if each in bodies else attached)]
        attached_bills = [bill for bill in bills if bill not in bodies]
        bills = [bill for bill in bills if bill not in bodies or not _is_cover_note(bill, attached_bills)]
        if schema is not None and len(_merge_copies(bills)) < 2:
            return []
        # A file of unknown kind gets its own outcome, because it may be a bill that was not recognized.
        documents = [
            profile
            for profile in candidates
            if profile in bills
            or not (profile in bodies or _is_supplement(profile, bills, has_schema=schema is not None))
        ]
        return [[part for profile in group for part in profile.parts] for group in _merge_copies(documents)]

    def find_covering_indexes(self, texts: Sequence[Text], schema: Schema | None) -> list[int | None]:
        if _select_titles(schema) is ORDER_TITLES:
            return [None] * len(texts)
        return find_covering_indexes(
            [Profile(list(text.parts), fold_text(text.content), _BILL_TITLES) for text in texts]
        )

    def correct_schema(self, text: Text, chosen: str, schemas: Sequence[Schema]) -> str:
        """A till receipt is often titled "tax invoice", and as an invoice it would be paid a second time."""
        receipts = [one.name for one in schemas if has_word(split_name(one.name), "receipt") and self.can_split(one)]
        if len(receipts) != 1 or not has_word(split_name(chosen), "invoice"):
            return chosen
        profile = Profile([], fold_text(text.content), _BILL_TITLES)
        is_paid = profile.is_paid_at_till and not profile.is_credit and not _PAYMENT_REQUEST.search(profile.text)
        return receipts[0] if is_paid and not any(part.einvoices for part in text.parts) else chosen

    def find_number(self, text: Text) -> str | None:
        return Profile([], fold_text(text.content), _select_titles(None)).number

    def has_document_signs(self, text: Text) -> bool:
        profile = Profile([], fold_text(text.content), _select_titles(None))
        mentions_bill = _BILL_WORD.search(profile.text) and (
            DECIMAL_AMOUNT.search(profile.text) or any(part.attachment or part.page for part in text.parts)
        )
        return bool(profile.has_total or profile.number or profile.has_title or mentions_bill)


def _select_titles(schema: Schema | None) -> Words:
    if schema is None:
        return (*_BILL_TITLES, *ORDER_TITLES)
    return ORDER_TITLES if has_word(split_name(schema.name), "order po bestellung commande") else _BILL_TITLES


def _is_bill(profile: Profile, siblings: Sequence[Profile]) -> bool:
    """With few amounts and no labelled total, a bill differs from an annex in sharing nothing with its siblings."""
    if profile.is_other_type or profile.is_bill:
        return not profile.is_other_type
    others = [each for each in siblings[:_MAX_COMPARED_DOCUMENTS] if each is not profile]
    if not others or profile.is_terms or profile.parts[0].inline:
        return False
    if any(profile.cites_number(other) or other.cites_number(profile) for other in others):
        return False
    if profile.number:
        return bool(profile.dates)
    return bool(profile.dates) and all(_is_unrelated(profile, other) for other in others)


def _is_unrelated(profile: Profile, other: Profile) -> bool:
    """Whether `profile` is short, and has a name and amounts that `other` lacks."""
    if not (profile.issuer and profile.amounts and len(profile.text) <= _MAX_UNTITLED_LENGTH):
        return False
    return profile.amounts.isdisjoint(other.amounts) and not (
        profile.cites_issuer(other) or other.cites_issuer(profile)
    )


def _has_own_amount(field: Field) -> bool:
    """False for a schema whose amounts are all in lists, as it holds any number of documents."""
    return any(
        _has_own_amount(inner) if inner.fields else not inner.item and infer_commerce_role(inner.name).money
        for inner in field.fields
    )


def _list_files(text: Text, titles: Words) -> Iterator[list[Profile]]:
    """Yield each file's pages. A transcribed image repeats the page that it belongs to."""
    pages: dict[tuple[str | None, int | None], tuple[Part, str]] = {}
    for part, content in text.iter_parts():
        first, earlier = pages.get((part.attachment, part.page), (part, ""))
        pages[part.attachment, part.page] = first, earlier + content
    for _, members in groupby(pages.values(), key=lambda page: page[0].attachment):
        yield [Profile([part], fold_text(content), titles) for part, content in members]


def _split_file(pages: list[Profile]) -> list[Profile]:
    """Cut before every page that may start a document, then undo the cuts that do not separate two bills."""
    blocks: list[tuple[bool, list[Profile]]] = [(True, pages[:1])]
    for previous, page in pairwise(pages):
        number, _ = page.page_number or (None, None)
        previous_number, previous_count = previous.page_number or (0, None)
        if number == 1 or (previous_number == previous_count and number is None):
            blocks.append((number == 1, [page]))
        elif number or previous_number < (previous_count or 0) or page.is_carried_forward:
            blocks[-1][1].append(page)
        elif page.has_title or ((page.dates or page.is_other_type) and not _awaits_total(blocks[-1][1])):
            blocks.append((False, [page]))
        else:
            blocks[-1][1].append(page)
    documents: list[list[Profile]] = []
    first: Profile | None = None  # The current document's first block that has a title or amounts.
    is_complete = False
    joined = [block_pages[0].join_pages(block_pages[1:]) for _, block_pages in blocks]
    for (is_certain, _), block in zip(blocks, joined, strict=True):
        is_bill = _is_bill(block, joined)
        if first and is_complete and is_bill and _starts_new_document(first, block, is_certain):
            documents.append([])
            first, is_complete = None, False
        elif not documents:
            documents.append([])
        documents[-1].append(block)
        if is_bill and not is_complete:
            first, is_complete = documents[-1][0].join_pages(documents[-1][1:]), True
    return [blocks[0].join_pages(blocks[1:]) for blocks in documents]


def _awaits_total(pages: list[Profile]) -> bool:
    return pages[0].has_title and not any(page.is_bill for page in pages)


def _starts_new_document(current: Profile, block: Profile, is_certain: bool) -> bool:
    """`is_certain` says that the page numbers restart at `block`."""
    if _is_same_document(current, block):
        return False
    if is_certain:
        return bool(block.has_title or block.dates)
    if (
        current.has_title
        and not current.has_total
        and block.has_total
        and not (block.has_title or block.is_till_receipt)
    ):
        return False  # The block has the totals of `current`.
    if not block.dates:
        return bool(block.number and current.number and not block.cites_number(current))
    has_own_date = block.dates[0] not in current.dates or bool(block.times and block.times.isdisjoint(current.times))
    has_own_number = bool(block.number and current.number and block.number != current.number)
    if block.cites_number(current) and not (has_own_number and block.has_title):
        return block.has_title and has_own_date and block.has_total and current.has_total and bool(block.times)
    if block.number and current.number:
        return has_own_number
    if block.issuer_numbers and block.issuer_numbers.isdisjoint(current.issuer_numbers):
        return block.has_title or has_own_date
    if has_own_date and (block.has_title or block.is_till_receipt):
        return True
    # A list of calls or trips has many dates.
    return len(set(block.dates)) <= 2 and _is_unrelated(block, current)


def _is_same_document(first: Profile, second: Profile) -> bool:
    """Whether one is a copy, another rendition, a payment receipt or an annex of the other."""
    if first.einvoices and second.einvoices:
        return first.einvoices == second.einvoices or not first.einvoice_ids.isdisjoint(second.einvoice_ids)
    if first.is_xml or second.is_xml:
        xml, page = (first, second) if first.is_xml else (second, first)
        ids = {fold_text(id) for id in xml.einvoice_ids}
        if xml.cites_number(page):  # A credit note cites its invoice, whose page lacks the credit note's number.
            return any(id in page.text for id in ids) or not (ids and page.has_title and page.has_total)
        return page.total in xml.amounts and (not page.number or page.number in ids)
    is_cited = first.cites_number(second) or second.cites_number(first)
    if first.number and second.number and first.number != second.number:
        return False
    if first.total is None or second.total is None:
        return is_cited or first.text.split() == second.text.split()
    if first.total == second.total or (is_cited and (first.total in second.amounts or second.total in first.amounts)):
        return is_cited or (
            first.shares_timestamp(second) and (first.cites_issuer(second) or first.issuer == second.issuer)
        )
    return is_cited and not (first.has_title and second.has_title)


def _merge_copies(documents: list[Profile]) -> list[list[Profile]]:
    groups: list[list[Profile]] = []
    for document in documents:
        recent = groups[-_MAX_COMPARED_DOCUMENTS:]
        if group := next((group for group in recent if _is_same_document(group[0], document)), None):
            group.append(document)
        else:
            groups.append([document])
    return groups


def _is_message_body(profile: Profile) -> bool:
    part = profile.parts[0]
    return part.is_message or (part.page is None and part.attachment is None and not part.einvoices)


def _is_cover_note(body: Profile, bills: list[Profile]) -> bool:
    """A body with amounts is a document only if it has a title and a total, and refers to no attached bill."""
    if any(body.cites_number(bill) or bill.total in body.amounts for bill in bills):
        return True
    return bool(bills) and not (body.has_title and body.has_total)


def _is_supplement(profile: Profile, bills: list[Profile], *, has_schema: bool) -> bool:
    """Under a known schema, a file of another type is no document. Otherwise, the classifier decides."""
    if profile.is_terms or profile.parts[0].inline or len(profile.text.strip()) < _MIN_FILE_LENGTH:
        return True
    if has_schema and not any(map(str.isdigit, profile.text)):
        return True
    return profile.is_other_type and (has_schema or any(map(profile.cites_number, bills)))
