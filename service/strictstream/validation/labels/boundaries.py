"""Checks that a postal address or a company name starts and ends where the document's does."""

import re
from collections.abc import Iterator

from strictstream.core.outcome import Problem, Reason
from strictstream.text.normalization import find_line_span
from strictstream.text.types import Span
from strictstream.text.words import stem_phrase
from strictstream.validation.grounding.alignment import Alignment
from strictstream.validation.labels.names import POSTCODE
from strictstream.validation.labels.senders import SenderHistory
from strictstream.validation.labels.verdicts import Candidate, DisputableProblem, Status, Verdict
from strictstream.validation.labels.vocabulary import LabelledField, Vocabulary

_MAX_LINE_LENGTH = 60
_MAX_INITIALS = 2  # Letters.
_CONTACT = re.compile(
    r"\b(?:t[eé]l(?:e(?:f|ph)o+ne?|éphone|[eé]fono)?|phone|fax)[ .:]*[+(]?[0-9][0-9 ()/.-]{6,}|\S+@\S+\.\w+"
)
_NUMBER_WORD = r"(?:no|nr|n[°º]|unit|suite|flat|apt|block)\b[ .,]*"
_UNIT_BEFORE = re.compile(rf"[ \t]*(?:{_NUMBER_WORD})?(?:[0-9][0-9a-z/-]{{0,7}}(?: ?& ?[0-9]+)?[ ,]+)?")
_UNIT_LINE = re.compile(rf"{_NUMBER_WORD}[0-9]{{1,4}}\b")
_NOT_ADDRESS = re.compile(r"[:\t@]|  |[0-9]{6}")
_DIGIT = re.compile(r"[0-9]")
_WORD = re.compile(r"[^\W\d]{3}")
_BRACKETED = re.compile(r"\([^()]*\)")
_PART_STEMS = stem_phrase("line street road city town postal postcode zip")


def check_boundaries(
    alignment: Alignment, vocabulary: Vocabulary, history: SenderHistory
) -> Iterator[tuple[str, Verdict, Problem | None]]:
    """Yield the pointer, verdict and problem of each value that may be cut short or include adjacent text."""
    fields = {field.pointer: field for field in vocabulary.fields}
    checker = _BoundaryChecker(alignment, vocabulary)
    for leaf in alignment.top.leaves:
        field, span = fields.get(leaf.pointer), alignment.spans.get(leaf.pointer)
        if not (field and span and isinstance(leaf.value, str)):
            continue
        finding = rival = None
        if field.is_party_name:
            finding, rival = checker.check_name(span)
        elif "address" in field.stems and _is_postal(leaf.value.lower()):
            finding, rival = checker.check_address(field, leaf.value.lower(), span)
        if (finding or rival) and not history.has_value(leaf):
            content = alignment.search.mentions.text.content
            rivals = (Candidate(" ".join(content[slice(*rival)].split()), rival),) if rival else ()
            problem = (
                DisputableProblem(Reason.VALIDATION, f'"{leaf.value}" {finding}.', leaf.pointer) if finding else None
            )
            yield leaf.pointer, Verdict(Status.CONTRADICTED if finding else Status.UNDECIDED, "", rivals), problem


def _is_postal(value: str) -> bool:
    """Tell a postal address from a list of email addresses or an IP address."""
    remainder = _CONTACT.sub("", value)
    return bool(_DIGIT.search(remainder) and _WORD.search(remainder)) and " " in remainder.strip()


class _BoundaryChecker:
    """Each check returns a finding if the value is certainly wrong, and the span of a rival if there is one."""

    def __init__(self, alignment: Alignment, vocabulary: Vocabulary) -> None:
        self._alignment, self._vocabulary = alignment, vocabulary
        self._text = alignment.search.mentions.folded

    def check_name(self, span: Span) -> tuple[str | None, Span | None]:
        name, legal_form = self._text[slice(*span)], self._vocabulary.lexicon.legal_form
        if not legal_form.search(name):
            return None, None
        first, _, last = name.rpartition("\n")
        letter_count = sum(map(str.isalnum, legal_form.sub("", _BRACKETED.sub("", f" {last}"))))
        if first:  # A name wraps only when its line is full, so a shorter line above it may be a brand or a person.
            is_separate = letter_count > _MAX_INITIALS and len(first) < len(last) and "\t" not in name
            return None, (span[1] - len(last), span[1]) if is_separate else None
        above = self._find_line_above(span[0]) if letter_count <= _MAX_INITIALS else None
        if not above or _DIGIT.search(self._text, *above):
            return None, None
        full = " ".join(self._alignment.search.mentions.text.content[above[0] : span[1]].split())
        return None if letter_count else f'is cut short: the document has "{full}"', (above[0], span[1])

    def check_address(self, field: LabelledField, value: str, span: Span) -> tuple[str | None, Span | None]:
        if contact := _CONTACT.search(value):
            return f'includes "{contact[0].strip()}", which is no part of a postal address', None
        if any(one.stems & _PART_STEMS for one in self._list_siblings(field)):
            return None, None
        full = self._find_address_start(span[0]), span[1] if POSTCODE.search(value) else self._find_address_end(span[1])
        return None, None if full == span else full

    def _find_address_start(self, start: int) -> int:
        """Extend `start` over a house number before it, and over lines above it that name a street or a unit."""
        text, line_start = self._text, find_line_span(self._text, start)[0]
        if not _UNIT_BEFORE.fullmatch(text, line_start, start) and not self._is_address_line((line_start, start)):
            return start
        start -= len(text[line_start:start].lstrip())
        while (above := self._find_line_above(start)) and self._is_address_line(above):
            start = above[0]
        return start

    def _find_address_end(self, end: int) -> int:
        """Extend `end` to the postcode's line, if that is the same line or the next."""
        line_end = find_line_span(self._text, end)[1]
        for stop in (line_end, find_line_span(self._text, min(line_end + 1, len(self._text)))[1]):
            if POSTCODE.search(self._text, end, stop) and self._is_free_text((end, stop)):
                return stop
        return end

    def _find_line_above(self, start: int) -> Span | None:
        """Return None unless `start` begins a line, and the line above is free text."""
        if start < 2 or self._text[start - 1] != "\n":
            return None
        above = find_line_span(self._text, start - 1)
        return above if above[0] < above[1] and self._is_free_text(above) else None

    def _is_address_line(self, span: Span) -> bool:
        text, lexicon = self._text, self._vocabulary.lexicon
        has_street = lexicon.street_word.search(text, *span) and _DIGIT.search(text, *span)
        is_address = has_street or _UNIT_LINE.match(text, *span)
        return bool(is_address) and self._is_free_text(span) and not lexicon.legal_form.search(text, *span)

    def _is_free_text(self, span: Span) -> bool:
        """Whether `span` is one short cell with no label, which no field has taken."""
        if span[1] - span[0] > _MAX_LINE_LENGTH or _NOT_ADDRESS.search(self._text, *span):
            return False
        taken = (self._alignment.spans.get(leaf.pointer) for leaf in self._alignment.top.leaves)
        return not any(one and one[0] < span[1] and span[0] < one[1] for one in taken)

    def _list_siblings(self, field: LabelledField) -> list[LabelledField]:
        parent = field.pointer.rpartition("/")[0]
        return [one for one in self._vocabulary.fields if one.pointer.rpartition("/")[0] == parent]
