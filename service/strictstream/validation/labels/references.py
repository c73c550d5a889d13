"""Tells a document's own date from that of another document which it cites, as in "your order 4471 dated 2 May"."""

import re

from strictstream.text.normalization import find_line_span
from strictstream.text.types import Span
from strictstream.text.words import VAGUE_STEMS, stem_phrase
from strictstream.validation.grounding.alignment import Alignment
from strictstream.validation.labels.candidates import CandidateFinder, Printed
from strictstream.validation.labels.layout import read_left_label
from strictstream.validation.labels.vocabulary import LabelledField

_MAX_DISTANCE = 80  # Characters from a number to its date.
_LAST_NUMBER = re.compile(r"(?P<gap>[^0-9]*+)(?P<number>[\w/.-]{3,})")  # Matches reversed text.
_SAME_CELL = re.compile(r",? \(?(?:\S{1,12} ){1,3}")


class DocumentIdentity:
    """The first field with an identifier's concept holds the document's own number."""

    def __init__(self, finder: CandidateFinder, alignment: Alignment) -> None:
        self._finder = finder
        self._spans = alignment.spans
        concepts = [(field, field.concept) for field in finder.vocabulary.fields if field.concept]
        by_name = {concept.name: field for field, concept in reversed(concepts)}
        self.date_field = by_name.get("issue_date") or by_name.get("order_date")
        self._number_pointer = next((field.pointer for field, concept in concepts if concept.identifier), "")

    def follows_number(self, span: Span) -> bool:
        """Whether the document's own number directly precedes `span`, as in "Invoice 17 of 5 May 2026"."""
        _, end = self._spans.get(self._number_pointer, span)
        return 0 < span[0] - end < 10 and "\n" not in self._finder.text[end : span[0]]

    def is_cited_date(self, field: LabelledField, day: Printed) -> bool:
        """Whether `day` follows another number, in the same cell or under a label with the same noun."""
        if field is not self.date_field or not (own := self._spans.get(self._number_pointer)):
            return False
        text, start = self._finder.text, day.span[0]
        above = find_line_span(text, max(0, find_line_span(text, start)[0] - 1))[0]
        cited = _LAST_NUMBER.match(text[max(start - _MAX_DISTANCE, above) : start][::-1])
        if not cited or cited["number"][::-1].lstrip(".-/") in text[slice(*own)]:
            return False
        position = start - cited.end()
        if not (label := read_left_label(text, position)):
            return False
        stems = stem_phrase(day.reading.label.text)
        nouns = frozenset() if day.reading.meaning.vague else stems - VAGUE_STEMS
        is_linked = _SAME_CELL.fullmatch(cited["gap"][::-1]) and not (nouns and "date" in stems)
        is_cited = bool(is_linked) or not nouns.isdisjoint(stem_phrase(label.text))
        return is_cited and not self._finder.mentions.find_date_at(start - len(cited["gap"]) - 1)
