"""Finds the title, number and total of an invoice or order."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from strictstream.domains.commerce.vocabulary import CARRIED, SUBTOTAL, TOTAL
from strictstream.task.index import DECIMAL_AMOUNT
from strictstream.text.normalization import find_line_span
from strictstream.validation.grounding.strings import find_occurrences

Words = tuple[str, ...]

INVOICE_TITLES: Words = (
    "invoice",
    "credit note",
    "rechnung",
    "gutschrift",
    "factu",
    "fattura",
    "fatura",
    "faktura",
    "請求書",
)
ORDER_TITLES: Words = ("purchase order", "bestellung", "bon de commande")

_ID = r"(?P<id>(?=[^\s,;]{0,24}[0-9])[a-z0-9][\w/.-]{0,40}(?<![./-]))"
_ENDING = r"(?:u?r[ae]?)?"  # Suffixes of "facture", "factura" and "factuur".
# Allowed title prefixes. "Previous invoice" and "your invoice" are references, not titles.
_TITLE_START = re.compile(
    r"(?:\A|[\n\t]|  )[ #*=-]{0,6}"
    r"(?:(?:tax|vat|sales|retail|commercial|final|payment|cash|official|simplified tax) |[^\W\d]{0,14})\Z"
)
_NUMBERED = re.compile(
    rf"{_ENDING}(?:s?-?(?:nummer|nr))?(?: des? \w+)?(?:\s\([^()\n]{{1,40}}\)){{0,2}}[ \u00a0.]{{0,2}}"
    r"(?:(?:number|no|nr|num[eé]ro|n|id)\b|n[°º]|番号)?"
    rf"[ \u00a0\t.:#]{{0,8}}(?:\n[ #]{{0,2}}(?:(?:no|nr|number)\b[ \t.:]{{0,4}})?)?{_ID}"
)
_NUMBER_END = re.compile(
    r"[ \u00a0*=]{0,9}(?:[\n\t(|·,-]|\Z|(?<=  )|(?:vom|dated?|du|del?|of|from|issued|page|seite|copy|original)\b)"
)
_TITLE_END = re.compile(rf"{_ENDING}[ *=-]{{0,9}}(?:[\n\t|/]|\Z)")
_TOKEN = re.compile(rf"\t*[# ]{{0,2}}{_ID}")
_LETTERS = re.compile(r"[^\W\d]{2}")
_SENTENCE = re.compile(r"(?:[^\W\d]+[ ,.]+){4}\Z")
_WHOLE_SUM = re.compile(r"[ \t:]*(?:[^\w\s]|[a-z]{2,3})? ?[0-9]{2}")
_ISSUER_NUMBER = re.compile(
    r"\b(?:vat|gst(?:in)?|tax id|ust|steuer-?n\w+|tva|siret|btw|p\.? ?iva|abn|ein|reg|tel\w*|phone)\b[^\n0-9]{0,16}"
    r"([0-9][0-9 ()/-]{5,20}[0-9])"
)


class Heading(NamedTuple):
    position: int
    id: str


def find_numbered_headings(text: str, words: Words) -> list[Heading]:
    numbers = (_match_number(text, end) for end in _find_title_ends(text, words, 0, len(text)))
    return sorted(Heading(number.start("id"), number["id"]) for number in numbers if number)


def has_title(text: str, words: Words, low: int, high: int) -> bool:
    return any(
        _TITLE_END.match(text, end) or _match_number(text, end) for end in _find_title_ends(text, words, low, high)
    )


def find_same_label(text: str, start: int) -> Iterator[Heading]:
    """Yield the tokens with the same label or column header as the number at `start`, in any language."""
    line_start, _ = find_line_span(text, start)
    before = text[line_start:start]
    label, column = before[before.rstrip("\t :").rfind("\t") + 1 :], 0
    if not _LETTERS.search(label) or (label.endswith("\t") and any(map(str.isdigit, label))):
        label, column = text[find_line_span(text, max(0, line_start - 1))[0] : line_start], before.count("\t")
    elif label.endswith("\t"):
        label = label.rstrip("\t") + "\t"  # The number of empty cells after a label varies.
    for found in find_occurrences(text, label, 0, len(text)) if _LETTERS.search(label) else ():
        position = found + len(label)
        for _ in range(column):
            position = text.find("\t", position, position + 200) + 1 or position
        if text[found - 1 : found] in "\n\t" and (token := _TOKEN.match(text, position)):
            yield Heading(token.start("id"), token["id"])


def has_total(text: str, low: int, high: int) -> bool:
    """Whether the range has a labelled grand total outside a sentence."""
    for word in TOTAL.finditer(text, low, high):
        start, end = find_line_span(text, word.start())
        if CARRIED.search(text, start, end) or SUBTOTAL.search(text, max(start, word.start() - 8), word.end()):
            continue
        if _SENTENCE.search(text, max(start, word.start() - 60), word.start()):
            continue
        below = min(high, find_line_span(text, min(end + 1, high))[1])
        if DECIMAL_AMOUNT.search(text, word.end(), below) or _WHOLE_SUM.match(text, word.end(), end):
            return True
    return False


def find_issuer_numbers(text: str, low: int, high: int) -> set[str]:
    """Return the tax and phone numbers, which identify the issuer."""
    return {"".join(filter(str.isdigit, number)) for number in _ISSUER_NUMBER.findall(text, low, high)}


def _find_title_ends(text: str, words: Words, low: int, high: int) -> Iterator[int]:
    for word in words:
        start = low
        while (start := text.find(word, start, high)) >= 0:
            if _TITLE_START.search(text, max(0, start - 24), start):
                yield start + len(word)
            start += len(word)


def _match_number(text: str, title_end: int) -> re.Match[str] | None:
    numbered = _NUMBERED.match(text, title_end)
    return numbered if numbered and _NUMBER_END.match(text, numbered.end()) else None
