"""Decides which field or distractor a printed label denotes, from a schema's own words and its domain's lexicon."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, lru_cache
from typing import NamedTuple

from strictstream.core.json_pointer import join_pointer
from strictstream.schema.fields import Field, Kind
from strictstream.task.lexicon import Concept, Lexicon, Phrase, ValueType
from strictstream.text.keywords import KeywordIndex
from strictstream.text.words import VAGUE_STEMS, list_spellings, stem_phrase

_VALUE_TYPES = {
    **dict.fromkeys((Kind.DECIMAL, Kind.NUMBER, Kind.INTEGER), ValueType.NUMBER),
    **dict.fromkeys((Kind.DATE, Kind.DATETIME), ValueType.DATE),
    Kind.TEXT: ValueType.TEXT,
}
_NEGATION = re.compile(r"\b(?:not|never|except|rather than)\b([^.;]*)", re.IGNORECASE)
_ALTERNATIVES = re.compile(r",| n?or ")
_QUOTED = re.compile(r"""(?<!\w)["'“]([^\W\d][^"'”\d]{1,40})["'”]""")
_CLAUSE_END = re.compile(r"[.,;:(]")
# The vague stems that any label of a type may have. A field's name adds its own.
_TYPE_STEMS = {
    ValueType.NUMBER: {"amount", "valu", "cent"},
    ValueType.DATE: {"date"},
    ValueType.TEXT: {"name", "full"},
}
_MAX_DESCRIPTION_STEMS = 4
MIN_HEAD_LENGTH = 6


class Support(IntEnum):
    """What a label says about a field."""

    FOREIGN = 0  # It denotes a sibling or a distractor.
    NONE = 1
    WEAK = 2
    STRONG = 3


class Meaning(NamedTuple):
    strong: frozenset[str] = frozenset()  # Field pointers.
    weak: frozenset[str] = frozenset()
    specific: bool = False  # It rules out all other fields.
    exact: bool = False  # It has no unexplained word.
    vague: bool = False  # It gives only a type, as "Date" does.
    party: bool = False

    def get_support(self, pointer: str) -> Support:
        if pointer in self.strong:
            return Support.STRONG
        return Support.WEAK if pointer in self.weak else Support.FOREIGN if self.specific else Support.NONE


UNKNOWN = Meaning()


@dataclass(slots=True, eq=False)
class LabelledField:
    """A scalar field outside the lists of its object."""

    pointer: str
    field: Field
    type: ValueType
    concept: Concept | None
    party: Concept | None  # The party that it names or describes.
    stems: Phrase  # Of its name.

    @property
    def is_party_name(self) -> bool:
        return self.party is not None and self.party is self.concept


@dataclass(slots=True)
class _Entry:
    precedence: int
    strong: set[str]
    weak: set[str]
    specific: bool = False
    party: bool = False


class Vocabulary:
    """The labels of one object's fields. Build it with `build_vocabulary`."""

    def __init__(self, root: Field, lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        paths = list(_iter_scalars(root, ()))
        self.fields = [_describe_field(path, field, lexicon) for path, field in paths]
        self._name_stems = {labelled.pointer: labelled.stems for labelled in self.fields}
        self._entries: dict[tuple[ValueType, Phrase], _Entry] = {}
        self._add_concepts()
        stem_counts = Counter(stem for path, _ in paths for stem in stem_phrase(" ".join(path)))
        for (path, _), labelled in zip(paths, self.fields, strict=True):
            self._add_field(labelled, path, stem_counts)
        self._phrases: dict[tuple[ValueType, str], list[Phrase]] = {}
        keywords: dict[str, set[str]] = {labelled.pointer: set() for labelled in self.fields}
        for (value_type, phrase), entry in self._entries.items():
            keyword = max(phrase - VAGUE_STEMS or phrase, key=lambda stem: (len(stem), stem))
            self._phrases.setdefault((value_type, keyword), []).append(phrase)
            for pointer in entry.strong | entry.weak:
                keywords[pointer].update(list_spellings(keyword))
        # Each label of the field at a pointer contains one of its keywords.
        self.get_keywords = cache(lambda pointer: KeywordIndex(keywords[pointer]))
        self.classify_label = lru_cache(maxsize=4096)(self._classify_label)

    def _classify_label(self, label: str, value_type: ValueType) -> Meaning:
        if " / " in label:  # The same label in two languages.
            parts = [self.classify_label(part, value_type) for part in label.split(" / ")]
            if len(known := {part for part in parts if part is not UNKNOWN}) == 1 and not label.isascii():
                return known.pop()
        printed = stem_phrase(label)
        stems = printed | {head for stem in printed if (head := self._find_compound_head(stem, value_type))}
        matches = {
            phrase: self._entries[value_type, phrase]
            for stem in stems
            for phrase in self._phrases.get((value_type, stem), ())
            if phrase <= stems
        }
        if not matches:
            return UNKNOWN
        best = max(matches, key=lambda phrase: (len(phrase), -matches[phrase].precedence, sorted(phrase)))
        entry = matches[best]
        synonyms = (phrase for phrase, other in matches.items() if other.precedence == entry.precedence)
        unexplained = [
            stem for stem in printed.difference(*synonyms, self.lexicon.filler, VAGUE_STEMS) if len(stem) > 2
        ]
        if entry.party and unexplained:
            return UNKNOWN  # Names contain such words: "Customer Care Ltd".
        if printed & VAGUE_STEMS and not best <= VAGUE_STEMS:
            names = (self._name_stems[pointer] for pointer in entry.strong | entry.weak)
            others = (printed & VAGUE_STEMS).difference(best, _TYPE_STEMS[value_type], *names)
            if others and entry.party:
                return UNKNOWN
            unexplained += others if entry.strong else ()  # "Patient ID" is not the patient's name.
        vague = best <= VAGUE_STEMS
        return Meaning(
            frozenset(entry.strong), frozenset(entry.weak), entry.specific, not unexplained, vague, entry.party
        )

    def _find_compound_head(self, stem: str, value_type: ValueType) -> str | None:
        """Return the keyword that ends an unknown compound, as `rechnung` ends `mietrechnung`."""
        endings = (stem[start:] for start in (0, *range(3, len(stem) - MIN_HEAD_LENGTH + 1)))
        return next((ending for ending in endings if (value_type, ending) in self._phrases), None)

    def _get_entry(self, value_type: ValueType, phrase: Phrase, precedence: int) -> _Entry:
        return self._entries.setdefault((value_type, phrase), _Entry(precedence, set(), set()))

    def _add_concepts(self) -> None:
        owned = [(labelled, concept) for labelled in self.fields if (concept := labelled.concept or labelled.party)]
        present = {concept.name for _, concept in owned}
        for precedence, concept in enumerate(self.lexicon.concepts.values()):
            is_absorbed = concept.name not in present
            strong = {
                one.pointer for one, own in owned if own is concept or (is_absorbed and concept.name in own.absorbs)
            }
            weak = {one.pointer for one, own in owned if concept.name in own.accepts}
            for phrase in concept.labels:
                entry = self._get_entry(concept.type, phrase, precedence)
                entry.strong |= strong
                entry.weak |= weak
                entry.specific |= not concept.generic
                entry.party |= concept.party

    def _add_field(self, labelled: LabelledField, path: tuple[str, ...], stem_counts: Counter[str]) -> None:
        """Add the labels that follow from the field's name, title and description."""
        field, pointer = labelled.field, labelled.pointer
        name, qualified = stem_phrase(path[-1]), stem_phrase(" ".join(path[-2:]))
        if field.unit:
            unit = stem_phrase(field.unit)
            name, qualified = name - unit or name, qualified - unit or qualified
        description = _NEGATION.sub("", field.description)
        summary = stem_phrase(_CLAUSE_END.split(description)[0])
        strong = {qualified, qualified - VAGUE_STEMS, stem_phrase(field.title)}
        strong.update(map(stem_phrase, _QUOTED.findall(description)))
        weak = {name, name - VAGUE_STEMS}
        if len(summary) <= _MAX_DESCRIPTION_STEMS:
            weak |= {summary, summary - VAGUE_STEMS}
        if not labelled.concept:
            weak.update(frozenset({stem}) for stem in name - VAGUE_STEMS if stem_counts[stem] == 1)
        last = len(self.lexicon.concepts)
        for phrase in filter(None, strong | weak):
            if labelled.concept and (labelled.type, phrase) in self._entries:
                continue  # The lexicon knows how specific this label is.
            is_strong = phrase in strong and not phrase <= VAGUE_STEMS
            entry = self._get_entry(labelled.type, phrase, last + (not is_strong) + (phrase <= VAGUE_STEMS))
            (entry.strong if is_strong else entry.weak).add(pointer)
            entry.specific |= is_strong
            # An object's name, such as "sender", may be the heading of a block.
            entry.party |= is_strong and len(path) > 1 and phrase == stem_phrase(path[-2]) and name == {"name"}
        for clause in _NEGATION.findall(field.description):
            for phrase in filter(None, map(stem_phrase, _ALTERNATIVES.split(clause))):
                if not phrase <= VAGUE_STEMS:
                    self._get_entry(labelled.type, phrase, last).specific = True


@cache
def build_vocabulary(root: Field, lexicon: Lexicon) -> Vocabulary:
    return Vocabulary(root, lexicon)


def _iter_scalars(field: Field, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Field]]:
    for inner in field.fields:
        if inner.kind is Kind.OBJECT and not inner.derived:
            yield from _iter_scalars(inner, (*path, inner.name))
        elif inner.kind in _VALUE_TYPES and not inner.derived and not inner.currency and inner.unit != "currency":
            yield (*path, inner.name), inner


def _describe_field(path: tuple[str, ...], field: Field, lexicon: Lexicon) -> LabelledField:
    value_type = _VALUE_TYPES[field.kind]
    name, qualified = stem_phrase(path[-1]), stem_phrase(" ".join(path[-2:]))
    if value_type is ValueType.TEXT and "date" in name:
        value_type = ValueType.DATE
    concept = lexicon.find_concept(qualified, value_type)
    if value_type is not ValueType.TEXT or name - VAGUE_STEMS:
        concept = concept or lexicon.find_concept(name, value_type)
    party = concept or (lexicon.find_concept(qualified - {"address"}, value_type) if "address" in name else None)
    pointer = ""
    for step in path:
        pointer = join_pointer(pointer, step)
    if concept and concept.party and "address" in name:
        concept = None
    return LabelledField(pointer, field, value_type, concept, party if party and party.party else None, name)
