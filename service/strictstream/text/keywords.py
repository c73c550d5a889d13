"""Fast search for regular expressions that are long alternations of words.

`re` tries every alternative at every offset. Here an Aho-Corasick automaton finds the offsets at which an alternative's
literal prefix occurs, and `re` matches only there, so the results are those of `re`.
"""

import re
import sys
from collections.abc import Iterable, Iterator
from functools import cached_property
from re import _parser  # type: ignore[attr-defined]
from typing import Any

from ahocorasick_rs import BytesAhoCorasick, Implementation

_MAX_PREFIX_LENGTH = 8
_MAX_CLASS_SIZE = 16
_MAX_DIRECT_LENGTH = 24  # Characters. `re` searches a shorter range faster.
_FIRST_WINDOW_LENGTH = 4096  # Characters. Windows double, so a search's cost is proportional to its match's distance.
_MAX_WINDOW_LENGTH = 65_536


class KeywordIndex:
    """Finds all occurrences of many strings in one pass."""

    def __init__(self, keywords: Iterable[str]) -> None:
        self._keywords = sorted(set(keywords) - {""})
        self._automaton = BytesAhoCorasick(map(_encode_low_bytes, self._keywords), implementation=Implementation.DFA)

    def find_all(self, text: str, start: int = 0, end: int = sys.maxsize) -> list[tuple[int, str]]:
        """Return the offset and keyword of each occurrence within the range, sorted. Occurrences may overlap."""
        if not (found := self._automaton.find_matches_as_indexes(_encode_low_bytes(text[start:end]), True)):
            return []
        occurrences = sorted([(start + offset, self._keywords[index]) for index, offset, _ in found])
        return [(offset, keyword) for offset, keyword in occurrences if text.startswith(keyword, offset)]


def _encode_low_bytes(text: str) -> bytearray:
    """Return one byte per character, which preserves offsets.

    The automaton releases the GIL for `str` and `bytes`, and reacquiring it can take far longer than the search.
    """
    return bytearray(text, "ascii") if text.isascii() else bytearray(text, "utf-32-le", "surrogatepass")[::4]


class KeywordPattern:
    """A case-sensitive pattern of which every alternative starts with a literal, after any assertions.

    An alternative that starts otherwise, such as with `\\w`, makes the search as slow as that of `re`.
    """

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile(self.pattern)

    def search(self, text: str, start: int = 0, end: int = sys.maxsize) -> re.Match[str] | None:
        if min(end, len(text)) - start <= _MAX_DIRECT_LENGTH:
            return self.regex.search(text, start, end)
        return next(self.finditer(text, start, end), None)

    def finditer(self, text: str, start: int = 0, end: int = sys.maxsize) -> Iterator[re.Match[str]]:
        if (index := self._prefix_index) is None:
            yield from self.regex.finditer(text, start, end)
            return
        match_at, window_length = self.regex.match, _FIRST_WINDOW_LENGTH
        start, end = max(start, 0), min(end, len(text))
        while start < end:
            high = start + window_length
            for position, _ in index.find_all(text, start, min(high + _MAX_PREFIX_LENGTH, end)):
                if start <= position < high and (match := match_at(text, position, end)):
                    yield match
                    start = match.end()
            start, window_length = max(start, high), min(2 * window_length, _MAX_WINDOW_LENGTH)

    @cached_property
    def _prefix_index(self) -> KeywordIndex | None:
        prefixes = set.union(*_extend_prefixes({""}, _parser.parse(self.pattern)))
        if "" in prefixes or self.regex.flags & re.IGNORECASE:
            return None
        return KeywordIndex(one for one in prefixes if prefixes.isdisjoint(one[:end] for end in range(len(one))))


def _extend_prefixes(prefixes: set[str], nodes: Iterable[tuple[Any, Any]]) -> tuple[set[str], set[str]]:
    """Append the literals of `nodes` to `prefixes`. Return those that later nodes can extend, and the others."""
    final: set[str] = set()
    for operation, argument in nodes:
        if operation in (_parser.AT, _parser.ASSERT, _parser.ASSERT_NOT):
            continue
        if characters := _list_characters(operation, argument):
            extended = {prefix + character for prefix in prefixes for character in characters}
            prefixes = {prefix for prefix in extended if len(prefix) < _MAX_PREFIX_LENGTH}
            final |= extended - prefixes
        elif alternatives := _list_alternatives(operation, argument):
            results = [_extend_prefixes(prefixes, alternative) for alternative in alternatives]
            prefixes = set().union(*(extendable for extendable, _ in results))
            final.update(*(others for _, others in results))
        else:
            return set(), final | prefixes
    return prefixes, final


def _list_characters(operation: Any, argument: Any) -> list[str]:
    """Return the characters that a literal or a small class of literals matches, and otherwise none."""
    members = argument if operation is _parser.IN else [(operation, argument)]
    is_literal = len(members) <= _MAX_CLASS_SIZE and all(kind is _parser.LITERAL for kind, _ in members)
    return [chr(code) for _, code in members] if is_literal else []


def _list_alternatives(operation: Any, argument: Any) -> list[Any]:
    """Return the node sequences that a branch, a group without flags or an optional item matches."""
    if operation is _parser.BRANCH:
        return list(argument[1])
    if operation is _parser.SUBPATTERN and not argument[1]:
        return [argument[3]]
    return [(), argument[2]] if operation is _parser.MAX_REPEAT and argument[:2] == (0, 1) else []
