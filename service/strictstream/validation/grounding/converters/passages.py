"""Finds text whose words were reordered, shortened or spelled out, as in a reformatted citation."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property

from strictstream.text.types import Span

_WORD = re.compile(r"[0-9]+|[^\W\d_]+")
_FUNCTION_WORDS = frozenset(["a", "an", "and", "in", "of", "on", "the", "for", "et", "al", "pp", "vol", "eds", "ed"])
_NEGATIONS = frozenset(["no", "not", "t", "never", "without", "nicht", "kein", "keine", "pas", "non", "não", "niet"])
_MIN_WORD_COUNT = 3
_MAX_WINDOWS = 50
_STEM_LENGTH = 5
_MIN_SENTENCE_WORDS = 8
_SENTENCE_END = re.compile(r"[.!?:] ")
_WINDOW_MARGIN = 8  # Words that a passage may have in addition to half as many again as the value.


def _normalize_word(word: str) -> str:
    if word.isascii():
        return word
    return "".join(letter for letter in unicodedata.normalize("NFKD", word) if not unicodedata.combining(letter))


class PassageConverter:
    def __init__(self, text: str) -> None:
        self._text = text

    def find_passage(self, value: str, low: int, high: int, *, is_citation: bool) -> Iterator[Span]:
        """Yield short passages that contain every word of `value`.

        In a citation the order is free, and a word may be abbreviated. In prose, words may only be omitted.
        """
        words = [_normalize_word(word) for word in _WORD.findall(value.lower())]
        expected = [word for word in words if word not in _FUNCTION_WORDS]
        occurring = [word for word in expected if word in self._indexes]
        if len(expected) < _MIN_WORD_COUNT or not occurring:
            return
        radius = len(words) * 3 // 2 + _WINDOW_MARGIN
        centers = self._indexes[min(occurring, key=lambda word: len(self._indexes[word]))]
        first = bisect_left(centers, low, key=lambda index: self._words[index][1])
        for center in centers[first : first + _MAX_WINDOWS]:
            if self._words[center][1] >= high:
                return
            window = range(max(0, center - radius), min(len(self._words), center + radius + 1))
            if is_citation:
                matched = self._match_unordered(expected, sorted(window, key=lambda index: abs(index - center)))
            else:
                matched = self._match_ordered(expected, window)
            if matched and max(matched) - min(matched) <= radius:
                yield self._words[min(matched)][1], self._words[max(matched)][2]

    def _match_unordered(self, expected: list[str], window: list[int]) -> list[int]:
        nearest = {self._words[index][0]: index for index in reversed(window)}
        abbreviations = [index for index in window if self._text.startswith(".", self._words[index][2])]
        matched = []
        for word in expected:
            index = nearest.get(word)
            if index is None and word.isalpha():
                index = next((each for each in abbreviations if _is_abbreviation(self._words[each][0], word)), None)
            if index is None:
                return []
            matched.append(index)
        return matched

    def _match_ordered(self, expected: list[str], window: range) -> list[int]:
        remaining = iter(window)
        matched = [next((index for index in remaining if self._words[index][0] == word), -1) for word in expected]
        omitted = {self._words[index][0] for index in range(max(0, matched[0] - 2), matched[-1])} - set(expected)
        return [] if -1 in matched or omitted & _NEGATIONS else matched

    @cached_property
    def _words(self) -> list[tuple[str, int, int]]:
        return [(_normalize_word(match[0]), *match.span()) for match in _WORD.finditer(self._text)]

    @cached_property
    def _indexes(self) -> dict[str, list[int]]:
        indexes: dict[str, list[int]] = {}
        for index, (word, _, _) in enumerate(self._words):
            indexes.setdefault(word, []).append(index)
        return indexes


def is_paraphrase(value: str, other: str, text: str) -> bool:
    """Whether `value` restates `other`, which a model wrote independently from the folded `text`.

    They must share most of the words of `value`, whose names must all be in `other` or `text`.
    """
    own, others = (set(_WORD.findall(each.lower())) - _FUNCTION_WORDS for each in (value, other))
    inner_words = (word for sentence in _SENTENCE_END.split(value) for word in _WORD.findall(sentence)[1:])
    names = {word.lower() for word in inner_words if word[0].isupper()}
    if not names <= others | _FUNCTION_WORDS | set(_WORD.findall(text)):
        return False
    if len(own) < _MIN_SENTENCE_WORDS and (
        own.isdisjoint(_NEGATIONS) != others.isdisjoint(_NEGATIONS) or names - others
    ):
        return False
    stems = {word[:_STEM_LENGTH] for word in others}
    return 2 * sum(word[:_STEM_LENGTH] in stems for word in own) > len(own)


def _is_abbreviation(short: str, word: str) -> bool:
    """True for "proc" of "proceedings" and "intl" of "international"; of single letters, only for "j" of "journal"."""
    if len(short) == 1:
        return (short, word) == ("j", "journal")
    return word.startswith(short) or (len(short) > 3 and word.startswith(short[:-1]) and word[-1] == short[-1])
