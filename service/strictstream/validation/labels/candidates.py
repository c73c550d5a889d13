"""Finds the printed values that could fill a field, and what their labels say about it."""

import re
import sys
from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from strictstream.task.lexicon import ValueType
from strictstream.text.entities import EntityIndex
from strictstream.text.normalization import NO_BREAK_SPACE, find_line_span
from strictstream.text.quantities import PERCENT
from strictstream.text.types import Span
from strictstream.text.words import VAGUE_STEMS, stem_phrase, strip_accents
from strictstream.validation.grounding.leaves import Leaf
from strictstream.validation.grounding.search import ValueFinder
from strictstream.validation.grounding.strings import find_occurrences
from strictstream.validation.labels.definitions import has_definitions, read_right_label
from strictstream.validation.labels.layout import (
    Label,
    iter_labels_above,
    read_left_label,
    read_spaced_header,
    split_cells,
)
from strictstream.validation.labels.vocabulary import (
    MIN_HEAD_LENGTH,
    UNKNOWN,
    LabelledField,
    Meaning,
    Support,
    Vocabulary,
)

_MAX_KEYWORD_OCCURRENCES = 60
_MAX_BLOCK_LINES = 5
_MAX_TITLE_LENGTH = 60
_REST_OF_LABEL = re.compile(r"(?:[^\t\n0-9:|](?<!  )){0,40}")
_MAX_INTEGER_DIGITS = 7  # More digits without a separator are an identifier.
_IDENTIFIER = re.compile(r"(?<![\w/.,-])(?=[\w/.-]{0,30}[0-9])\w[\w/.-]{1,40}(?<![./-])")
_DECIMAL = re.compile(r"[0-9]+\.[0-9]{2}")
_DECIMAL_END = re.compile(r",[0-9]{2}")
_DIGIT = re.compile(r"[0-9]")
_FIELD_VALUE = re.compile(r"(?:[^:]*: +)?(.*[^:])")
_PLACEHOLDER = re.compile(
    r"[\W_]*(?:n/?a|none|null|nil|unknown|tb[acd]|not \w+|(?:see|same as|as) .*|keine?|aucune?|x+)?[\W_]*"
)
_RATE_STEMS = re.compile(r"rate|percent|pct|ratio|satz|taux")


class Reading(NamedTuple):
    """A span's label, interpreted for one field."""

    support: Support
    label: Label
    meaning: Meaning

    @property
    def is_own(self) -> bool:
        return self.support is Support.STRONG and self.label.certain

    @property
    def is_partial(self) -> bool:
        """Whether the label has only a part of the field's name and other words, as "Net weight" has."""
        return self.support is Support.WEAK and not self.meaning.exact

    @property
    def is_foreign(self) -> bool:
        return self.support is Support.FOREIGN and self.label.certain

    @property
    def is_keyed(self) -> bool:
        """Whether the span is the value of a form's entry, and not part of a sentence."""
        return self.label.separated and self.label.certain

    @property
    def is_prose(self) -> bool:
        """Whether the label is the start of a sentence, which may mention a field without giving its value."""
        return not self.label.separated and not self.meaning.exact

    @property
    def is_conclusive(self) -> bool:
        return self.label.certain and self.meaning.exact and not self.meaning.vague


UNLABELLED = Reading(Support.NONE, Label("", certain=False), UNKNOWN)


class Printed(NamedTuple):
    value: str | Decimal | date
    span: Span
    reading: Reading


class CandidateFinder:
    def __init__(self, mentions: EntityIndex, vocabulary: Vocabulary) -> None:
        self.mentions = mentions
        self.vocabulary = vocabulary
        self.text = mentions.folded.replace(NO_BREAK_SPACE, " ")

    def read_label(self, field: LabelledField, span: Span) -> Reading:
        """Return the nearest known label of `span`."""
        classify = self.vocabulary.classify_label
        is_text = field.type is ValueType.TEXT
        is_party = is_text and self.has_definitions and not _DIGIT.search(self.text, *span)
        is_party = is_party and (field.is_party_name or len(field.stems - VAGUE_STEMS) <= 1)
        right = read_right_label(self.text, span, is_name=is_party) if is_text or not field.concept else None
        if right and (meaning := classify(right.text, field.type)).exact and not meaning.vague:
            return Reading(meaning.get_support(field.pointer), right, meaning)
        header = read_spaced_header(self.text, self.mentions.text.content, span)
        left = header or self._add_title(field, read_left_label(self.text, span[0]), span)
        meaning = classify(left.text, field.type) if left else UNKNOWN
        if header:
            return Reading(meaning.get_support(field.pointer), header, meaning)
        if left and meaning is not UNKNOWN and not (meaning.vague and field.type is ValueType.TEXT):
            return Reading(meaning.get_support(field.pointer), left, meaning)
        is_name = left is None or not left.separated or classify(left.text, field.type).vague or left.text == "name"
        is_block = field.type is ValueType.TEXT and (is_name or field.party is not None)
        nearest = None
        for distance, label in enumerate(iter_labels_above(self.text, span, block=is_block)):
            if not distance and label.certain and self._is_in_grid(span):
                nearest = label
            above = classify(label.text, field.type)
            if above.exact and (above.party or not distance):
                is_column = not distance and label.certain and ":" not in self.text[max(0, span[0] - 3) : span[0]]
                if not is_name and is_block and field.is_party_name and not is_column:
                    break  # Another attribute of the party, such as its contact.
                if not above.party and is_block and not any(iter_labels_above(self.text, span, block=False)):
                    continue
                return Reading(above.get_support(field.pointer), label, above)
        if nearest and not (left and ":" in self.text[max(0, span[0] - 3) : span[0]]):
            left, meaning = nearest, classify(nearest.text, field.type)._replace(specific=False)
        return Reading(meaning.get_support(field.pointer), left, meaning) if left else UNLABELLED

    def _add_title(self, field: LabelledField, label: Label | None, span: Span) -> Label | None:
        """Complete a bare "No." with the title in the line above, if that gives a label of the field."""
        if not label or field.type is not ValueType.TEXT or stem_phrase(label.text) != {"number"}:
            return label
        above = find_line_span(self.text, max(0, find_line_span(self.text, span[0])[0] - 1))
        titled = f"{self.text[slice(*above)][:_MAX_TITLE_LENGTH]} {label.text}"
        meaning = self.vocabulary.classify_label(titled, field.type)
        is_own = meaning.exact and field.pointer in meaning.strong and not _DIGIT.search(titled)
        return label._replace(text=titled) if is_own else label

    def _is_in_grid(self, span: Span) -> bool:
        """Whether the line has so many cells that the labels are more likely above than to the left."""
        return self.text.count("\t", *find_line_span(self.text, span[0])) >= 2

    def find_repeats(self, search: ValueFinder, leaf: Leaf, evidence: Span) -> Iterator[Span]:
        """Yield the value's other occurrences. Text is matched exactly, since a fuzzy search is slow."""
        text, printed = self.text, self.text[evidence[0] : evidence[1]]
        seen = {evidence}
        for start in find_occurrences(text, printed, 0, len(text)) if isinstance(leaf.value, str) else ():
            span = start, start + len(printed)
            if span not in seen and not text[start - 1 : start].isalnum() and not text[span[1] : span[1] + 1].isalnum():
                yield span
        for span in () if isinstance(leaf.value, str) else search.find_spans(leaf, 0, len(text)):
            if span not in seen:
                seen.add(span)
                yield span

    def find_labelled(self, field: LabelledField, *, identifier: bool, end: int = sys.maxsize) -> list[Printed]:
        """Return the values under the field's own labels that precede offset `end`, in document order."""
        text, found = self.text, dict[Span, Printed]()
        for line in dict.fromkeys(find_line_span(text, start) for start in self._find_keywords(field, identifier, end)):
            # The value follows its label, or else stands below it.
            for _ in range(_MAX_BLOCK_LINES if field.is_party_name else 2):
                values = self.find_between(field, *line, identifier=identifier, minimum=Support.WEAK)
                if line[0] < line[1] and (own := {one.span: one for one in values}):
                    found |= own
                    break
                line = find_line_span(text, min(line[1] + 1, len(text)))
        return [found[span] for span in sorted(found)]

    def _find_keywords(self, field: LabelledField, identifier: bool, end: int) -> list[int]:
        """Return the offset of each keyword that is part of one of the field's labels."""
        text, plain, starts = self.text, self._unaccented, []
        skips_prose = field.type is ValueType.TEXT or (field.concept and field.type is ValueType.NUMBER)
        skips_prose = skips_prose and not (identifier and not field.concept)
        counts: dict[str, int] = {}
        for start, keyword in self.vocabulary.get_keywords(field.pointer).find_all(plain, 0, end):
            counts[keyword] = count = counts.get(keyword, 0) + 1
            is_inside_word = plain[start - 1 : start].isalpha() and len(keyword) < MIN_HEAD_LENGTH
            if count > _MAX_KEYWORD_OCCURRENCES or is_inside_word:
                continue
            rest = _REST_OF_LABEL.match(text, start + len(keyword))
            if rest and (label := read_left_label(text, rest.end())):
                meaning = self.vocabulary.classify_label(label.text, field.type)
                is_prose = skips_prose and not meaning.exact and label.text.count(" ") > 3
                if meaning.get_support(field.pointer) >= Support.WEAK and not is_prose:
                    starts.append(start)
        return starts

    def quote_span(self, span: Span) -> str:
        return " ".join(self.mentions.text.content[span[0] : span[1]].split())[:120]

    def is_mentioned(self, field: LabelledField) -> bool:
        """Whether the document has every word of the field's name, in any form."""
        stems = field.stems - VAGUE_STEMS
        return bool(stems) and all(re.search(rf"\b{re.escape(stem)}", self._unaccented) for stem in stems)

    def is_misread_rate(self, field: LabelledField, span: Span) -> bool:
        """Whether `span` is a percentage, and the field's name does not ask for one."""
        if field.type is not ValueType.NUMBER or not PERCENT.match(self.text, span[1]):
            return False
        return not _RATE_STEMS.search(field.field.name.lower()) and field.field.unit not in (
            "percent",
            "fraction",
            "bps",
        )

    def find_between(
        self, field: LabelledField, low: int, high: int, *, identifier: bool, minimum: Support = Support.FOREIGN
    ) -> Iterator[Printed]:
        """Yield the values of the field's type whose label gives at least `minimum` support."""
        for value, span in self._iter_values(field, low, high, identifier):
            if (reading := self.read_label(field, span)).support < minimum:
                continue
            # A date is no identifier. This test is the slowest, so it is the last.
            if not (identifier and field.type is ValueType.TEXT and self.mentions.find_date_at(span[0])):
                yield Printed(value, span, reading)

    def _iter_values(
        self, field: LabelledField, low: int, high: int, identifier: bool
    ) -> Iterator[tuple[str | Decimal | date, Span]]:
        text, content = self.text, self.mentions.text.content
        if field.type is ValueType.DATE:
            dates = self.mentions.find_dates_between(low, high) if _DIGIT.search(text, low, high) else ()
            yield from ((day.candidates[0], (day.start, day.end)) for day in dates if day.candidates)
        elif field.type is ValueType.NUMBER:
            for start, end, candidates, _, is_fragment in self.mentions.find_amounts_between(low, high):
                is_code = end - start > _MAX_INTEGER_DIGITS and text[start:end].isdigit()
                if candidates and not is_fragment and not is_code and not self.is_misread_rate(field, (start, end)):
                    yield candidates[0], (start, end)
        elif identifier:
            for token in _IDENTIFIER.finditer(text, low, high):
                if not (_DECIMAL_END.match(text, token.end()) or _DECIMAL.fullmatch(token[0])):
                    yield content[token.start() : token.end()], token.span()
        else:
            for cell in split_cells(text, low, high):
                value = _FIELD_VALUE.fullmatch(text, *cell)
                if value and not _PLACEHOLDER.fullmatch(value[1]):
                    meaning = self.vocabulary.classify_label(value[1], field.type)
                    if not meaning.exact:
                        yield content[value.start(1) : value.end(1)], value.span(1)

    @cached_property
    def has_definitions(self) -> bool:
        return has_definitions(self.text)

    @cached_property
    def _unaccented(self) -> str:
        return strip_accents(self.text)
