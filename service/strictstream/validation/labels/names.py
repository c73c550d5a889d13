"""Finds company names, letterhead addresses, and names that a prediction cuts short."""

import re
from collections.abc import Iterator
from itertools import islice

from strictstream.text.normalization import find_line_span
from strictstream.text.words import stem_phrase
from strictstream.validation.grounding.alignment import Alignment
from strictstream.validation.labels.candidates import CandidateFinder, Printed
from strictstream.validation.labels.layout import HONORIFIC, split_cells
from strictstream.validation.labels.vocabulary import LabelledField, Support

_MAX_NAMES = 12
_LETTERHEAD_LENGTH = 20_000  # Characters searched for company names.
# Up to six words, to the end of the cell or to punctuation that ends a name.
_NAME_END = re.compile(rf"[\t\n,;|(]| [-(|·]|  | ?\Z| \n| ?(?:{HONORIFIC})")
_MORE_WORDS = re.compile(rf"(?:\.?,? (?:&|\([a-z]{{1,9}}\)(?= )|\w[\w.'&/-]*+)){{1,6}}(?={_NAME_END.pattern})")
_HONORIFIC = re.compile(rf" ?(?:{HONORIFIC})")
_PASSENGER_TITLE = re.compile(r" (?:mrs?|ms|miss|mstr|dr)\b")  # As in "TANAKA/YUKI MS".
_IN_ADDRESS = re.compile(r"[.@-]\w")  # The name is part of a URL or an email address.
_NAME_PARTS = stem_phrase("first given middle last family short nick preferred brand")
_LETTERHEAD = re.compile(r"\s*(?:[^\n]{0,200}\n){1,10}")
POSTCODE = re.compile(
    r"(?<![\w./:-])(?:[0-9]{4,5}(?:-[0-9]{3})?[ ,]+[^\W\d]{2}|[a-z]{2},? [0-9]{5}\b|"
    r"[a-z]{1,2}[0-9]{1,2} [0-9][a-z]{2}\b)"
)
_FIRST_LINE = re.compile(r"\s*([^\W\d][^\t\n:0-9]{2,60})(?=[\t\n])")


def find_full_name(
    finder: CandidateFinder, field: LabelledField, occurrences: list[Printed], alignment: Alignment
) -> Printed | None:
    """Return the longer name of which the value is the start, if no occurrence is complete."""
    best = occurrences[0]
    is_whole_name = "name" in field.stems and field.stems.isdisjoint(_NAME_PARTS) and not field.party
    is_own = best.reading.support is Support.STRONG and best.reading.is_conclusive
    if (is_own or is_whole_name) and best.reading.is_keyed:
        occurrences = [best]
    elif not field.is_party_name:
        return None
    ends = [_find_name_end(finder, *one.span) for one in occurrences]
    if any(end == one.span[1] for end, one in zip(ends, occurrences, strict=True)) or not any(ends):
        return None
    span, reading = next(((one.span[0], end), one.reading) for end, one in zip(ends, occurrences, strict=True) if end)
    full = Printed(" ".join(finder.mentions.text.content[slice(*span)].split()), span, reading)
    others = (alignment.spans.get(leaf.pointer) for leaf in alignment.top.leaves if leaf.pointer != field.pointer)
    # The remaining words may be another field's value, such as a surname.
    return None if any(span and full.span[0] < span[0] < full.span[1] for span in others) else full


def _find_name_end(finder: CandidateFinder, start: int, end: int) -> int | None:
    """Return the end of the name that starts at `start`: `end` if it is complete, and None if that is unclear."""
    text, legal_form = finder.text, finder.vocabulary.lexicon.legal_form
    if _IN_ADDRESS.match(text, end) or text[start - 1 : start] in ("@", "."):
        return None
    if _HONORIFIC.match(text, end) or ("/" in text[start:end] and _PASSENGER_TITLE.match(text, end)):
        return end
    more = _MORE_WORDS.match(text, end)
    stop = more.end() if more else end
    if forms := list(legal_form.finditer(text, start, stop)):
        words = finder.mentions.text.content[end : forms[-1].start()].split()
        return None if any(map(str.islower, words)) else end if forms[-1].end() <= end + 1 else forms[-1].end()
    if not more:
        below = find_line_span(text, end + 1) if text[end : end + 1] == "\n" else (end, end)
        is_wrapped = below[1] > end + 1 and not legal_form.sub("", f" {text[slice(*below)]}").strip(" .")
        return below[1] if is_wrapped else end if _NAME_END.match(text, end) else None
    words = finder.mentions.text.content[end:stop].split()
    if text[end] in ".,":
        return end
    # Only a capital shows that a word belongs to the name, and many scripts have none.
    is_unclear = any(word.islower() or (word[0].isalnum() and word[0].upper() == word[0].lower()) for word in words)
    return None if "," in more[0] or is_unclear else stop


def is_issuer_address(field: LabelledField) -> bool:
    return "address" in field.stems and (field.party.issuer if field.party else field.pointer == "/address")


def find_letterhead_address(finder: CandidateFinder, field: LabelledField) -> Printed | None:
    """Return the lines from a street to a postcode at the top of the document, unless they are another party's."""
    text = finder.text
    letterhead = _LETTERHEAD.match(text)
    for street in finder.vocabulary.lexicon.street_word.finditer(text, 0, letterhead.end() if letterhead else 0):
        start, end = find_line_span(text, street.start())
        for _ in range(3):
            end = find_line_span(text, min(end + 1, len(text)))[1]
        if postcode := POSTCODE.search(text, start, end):
            span = start, find_line_span(text, postcode.start())[1]
            if not (reading := finder.read_label(field, span)).meaning.party or reading.support >= Support.WEAK:
                return Printed(" ".join(finder.mentions.text.content[slice(*span)].split()), span, reading)
    return None


def iter_company_names(
    finder: CandidateFinder, field: LabelledField, high: int = _LETTERHEAD_LENGTH
) -> Iterator[Printed]:
    """Yield the cells that end in a legal form, and for the issuer the first line if there are none."""
    text, content = finder.text, finder.mentions.text.content
    spans = {}
    for form in islice(finder.vocabulary.lexicon.legal_form.finditer(text, 0, high), _MAX_NAMES):
        cells = split_cells(text, find_line_span(text, form.start())[0], form.end())
        start = max(
            cells[-1][0], text.rfind(": ", cells[-1][0], form.start()) + 2 if ": " in text[slice(*cells[-1])] else 0
        )
        end = form.end() + text.startswith(".", form.end())
        words = content[start:end].split()
        if len(words) > 1 and _NAME_END.match(text, end) and not any(map(str.islower, words)):
            spans[start] = end
    first = (
        _FIRST_LINE.match(text)
        if not spans and high == _LETTERHEAD_LENGTH and field.party and field.party.issuer
        else None
    )
    if first and not finder.vocabulary.classify_label(first[1], field.type).exact:
        spans[first.start(1)] = first.end(1)
    for start, end in spans.items():
        yield Printed(content[start:end], (start, end), finder.read_label(field, (start, end)))
