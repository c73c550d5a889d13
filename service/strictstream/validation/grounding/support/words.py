"""Compares the words of a value with those of a passage: inflected, abbreviated or transliterated."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from anyascii import anyascii
from rapidfuzz.distance import Prefix
from rapidfuzz.fuzz import ratio

from strictstream.text.quantities import find_unit

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_LETTER = rf"(?:[^\W\d_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0981-\u0dff])"
_WORD = re.compile(rf"(?:[A-Z][./]){{1,4}}[A-Z](?!\w)|\b[A-Z]+[0-9][A-Z]+\b|[{_UNSPACED}]+|{_LETTER}+(?:['’]t\b)?")
_NON_LATIN = re.compile(r"[^\x00-\u036f\u1e00-\u1eff\u2019]")
_UNSPACED_WORD = re.compile(f"[{_UNSPACED}]{{2,}}")
_FUNCTION_TERMS = (
    "a an the and or of in on at to for from by with as is are was were be has have had do does it its s v"
)
_FUNCTION_WORDS = frozenset(_FUNCTION_TERMS.split())
_NEGATION = re.compile(
    r"(?i)\b(?:no|not|non|never|without|cannot|denie[sd]|nicht|keine?n?|ohne|pas|sans|sin|senza|sem|não|niet|geen)\b|n['’]t\b"
)
_SENTENCE_END = re.compile(r"(?:\A|[.!?:;]\s)\W*\Z")
# Letters that sound alike, or that transliterations and exonyms exchange.
_SOUNDS = str.maketrans("cqgxvwzdb", "kkkkffstp", "aeiouhjy")
_SUFFIX = re.compile(r"(?<=.{3})(?:ing|ed|es|e|s)\Z")
_REPEATED = re.compile(r"(.)\1+")
_MIN_STEM_LENGTH = 3
_MAX_SUFFIX_LENGTH = 3
_MAX_ACRONYM_LENGTH = 5
_MAX_SYLLABLES = 4
_MIN_SOUND_SIMILARITY = 80  # Out of 100.
_MIN_LETTER_SIMILARITY = 54
_MAX_PHRASE_WORDS = 3  # Every word of so short a value needs support; a longer value is prose.


class Word(NamedTuple):
    letters: str  # Lowercase ASCII.
    printed: str
    is_dotted: bool
    starts_sentence: bool

    @property
    def is_latin(self) -> bool:
        return not _NON_LATIN.search(self.printed)

    @property
    def is_abbreviation(self) -> bool:
        """True for "HTN", "Sr.", "hdwd" and "addl", but not for an initial, which stands for any name."""
        is_marked = (
            self.is_dotted or self.printed.isupper() or not set(self.letters[len(self.letters) > 3 :]) & set("aeiouy")
        )
        return is_marked and len(self.letters) > 1


class WordRules(NamedTuple):
    """What a field allows beyond the printed words in another order or script."""

    is_name: bool = False  # The name of a person or a thing, which must not be inflected or extended.
    is_place: bool = False  # Exonyms are allowed, such as Munich for München.
    is_foreign: bool = False  # Cognates and parts of compounds are allowed, such as balcony for Balkon.


@lru_cache(maxsize=16)
def split_content_words(text: str) -> tuple[Word, ...]:
    words = (
        Word(
            "".join(filter(str.isalpha, anyascii(match[0]))).lower(),
            match[0],
            text.startswith(".", match.end()),
            bool(_SENTENCE_END.search(text, max(0, match.start() - 4), match.start())),
        )
        for match in _WORD.finditer(text)
    )
    return tuple(word for word in words if word.letters and word.letters not in _FUNCTION_WORDS)


def has_negation(text: str) -> bool:
    return bool(_NEGATION.search(text))


def is_proper_name(value: str) -> bool:
    words = split_content_words(value)
    return len(words) > 1 and all(not word.printed[0].islower() for word in words)


def is_sentence(value: str) -> bool:
    return len(split_content_words(value)) > _MAX_PHRASE_WORDS


def supports_words(value: str, passage: str, rules: WordRules) -> bool:
    """A name or a short phrase needs all of its words in `passage`; prose needs half of them."""
    own, printed = split_content_words(value), split_content_words(passage)
    is_name = rules.is_name or is_proper_name(value)
    matches = _match_words(own, printed, rules._replace(is_name=is_name))
    letter_count = sum(len(printed[position].letters) for position in set().union(*matches))
    if letter_count <= 2 and not rules.is_place and (is_name or len(own) == 1):  # Too many words would fit.
        return False
    if is_name:
        return all(matches) and _are_adjacent(matches)
    if not is_sentence(value):
        return all(matches)
    return 2 * sum(map(bool, matches)) >= len(own)


def adds_names(value: str, passage: str) -> bool:
    """Whether `value` has a capitalized word within a sentence that `passage` does not support."""
    names = tuple(word for word in split_content_words(value) if word.printed.istitle() and len(word.letters) > 1)
    if all(word.starts_sentence for word in names):
        return False
    capitalized = tuple(
        word for word in split_content_words(passage) if word.is_abbreviation or not word.printed[0].islower()
    )
    matches = _match_words(names, capitalized, WordRules(is_name=True, is_place=True))
    printed = {word.letters for word in split_content_words(passage)}
    return any(
        not (found or word.starts_sentence or word.letters in printed)
        for word, found in zip(names, matches, strict=True)
    )


def has_same_words(value: str, other: str) -> bool:
    """Whether `value` is `other` reordered, or, unless it is a name, inflected or shortened by at most half."""
    own, others = ([word.letters for word in split_content_words(text)] for text in (value, other))
    if not own or has_negation(value) != has_negation(other):
        return False
    if is_proper_name(value) or len(own) == 1:
        return sorted(word.removesuffix("s") for word in own) == sorted(word.removesuffix("s") for word in others)
    return 2 * len(own) >= len(others) and all(any(_is_inflection(word, one) for one in others) for word in own)


def _match_words(own: tuple[Word, ...], printed: tuple[Word, ...], rules: WordRules) -> list[set[int]]:
    """Return, for each word of `own`, the indexes of the `printed` words that support it."""
    matches: list[set[int]] = [set() for _ in own]
    for position, other in enumerate(printed):
        for index, word in enumerate(own):
            if word.letters[0] == other.letters[0] and other.is_abbreviation:
                for covered in range(index, index + _count_abbreviated(other, own[index:], rules)):
                    matches[covered].add(position)
            if _is_same_word(word, other, rules):
                matches[index].add(position)
    return matches


def _are_adjacent(matches: list[set[int]]) -> bool:
    """Whether the words of a name are printed together, so that two printed names cannot make a third."""
    width = len(matches) + len(matches) // 4
    return any(
        all(not positions.isdisjoint(range(start, start + width)) for positions in matches)
        for start in set().union(*matches)
    )


def _is_same_word(word: Word, other: Word, rules: WordRules) -> bool:
    if word.letters == other.letters:
        return word.is_latin or word.printed.casefold() == other.printed.casefold()
    if not word.is_latin:
        return False
    if not other.is_latin:
        return any(_sounds_alike(word.letters, spelling) for spelling in _list_transliterations(other))
    if rules.is_place and word.printed[0].isupper() and other.printed[0].isupper():
        return _sounds_alike(word.letters, other.letters)
    if rules.is_name:
        return False
    is_compound = len(word.letters) >= _MIN_STEM_LENGTH and word.letters in other.letters
    is_cognate = rules.is_foreign and (is_compound or _sounds_alike(word.letters, other.letters))
    return is_cognate or _is_inflection(word.letters, other.letters)


def _is_inflection(word: str, other: str) -> bool:
    stem_length = Prefix.similarity(word, other)
    suffix_length = max(len(word), len(other)) - stem_length
    is_stem = stem_length >= _MIN_STEM_LENGTH and (stem_length > _MIN_STEM_LENGTH + 1 or word in other or other in word)
    return _SUFFIX.sub("", word) == _SUFFIX.sub("", other) or (is_stem and suffix_length <= _MAX_SUFFIX_LENGTH)


def _count_abbreviated(short: Word, words: tuple[Word, ...], rules: WordRules) -> int:
    """Return how many of the first `words` `short` abbreviates: 3 for "NYC", 1 for "hdwd", and otherwise 0."""
    initials = "".join(word.letters[0] for word in words[: len(short.letters)])
    if short.printed.isupper() and initials == short.letters:
        return len(initials)
    # In a name, or at this length, capitals are only a style: "RAJ" is not short for "Rajesh".
    is_style = short.printed.isupper() and (rules.is_name or len(short.letters) > _MAX_ACRONYM_LENGTH)
    if is_style and not short.is_dotted and set(short.letters) & set("aeiouy"):
        return 0
    letters = words[0].letters
    if (unit := find_unit(letters)) and find_unit(short.letters):  # "mg" is not short for "mcg".
        return int(unit == find_unit(short.letters))
    if letters.startswith(short.letters):
        return 1
    if set(short.letters[1:]) & set("aeiou"):  # Such as "dept", which keeps the start and the last letter.
        return int(letters.startswith(short.letters[:-1]) and letters.endswith(short.letters[-1]))
    remaining = iter(letters)
    return int(all(letter in remaining for letter in short.letters))


def _list_transliterations(word: Word) -> Iterator[str]:
    """A script without spaces may have a name anywhere in a run of characters."""
    yield word.letters
    for start in range(len(word.printed)) if _UNSPACED_WORD.fullmatch(word.printed) else ():
        for length in range(2, _MAX_SYLLABLES + 1):
            yield anyascii(word.printed[start : start + length]).lower()


def _sounds_alike(word: str, other: str) -> bool:
    if word == other:
        return True
    own, others = (_REPEATED.sub(r"\1", letters.translate(_SOUNDS)) for letters in (word, other))
    if min(len(own), len(others)) < 2 or word[0].translate(_SOUNDS) != other[:1].translate(_SOUNDS):
        return False
    return ratio(own, others) >= _MIN_SOUND_SIMILARITY and ratio(word, other) >= _MIN_LETTER_SIMILARITY
