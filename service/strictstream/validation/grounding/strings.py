"""Fuzzy string search that ignores case, spacing, punctuation and line wrapping, but requires identical digits."""

import re
import unicodedata
from collections.abc import Iterator

from strictstream.text.normalization import fold_text
from strictstream.text.types import Span

# Scripts without spaces between words: every character is a word boundary.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uff66-\uff9f"
_WORD = re.compile(rf"[0-9]+|[{_UNSPACED}]|(?:[^\W0-9_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0981-\u0dff])+")
_LETTER = re.compile(rf"[^\W0-9_{_UNSPACED}]")
_CELL_END = re.compile(r"[^\w\n\t]{0,3}?(?:[\t\n]|  | \|| [^\w\n]{0,2}[0-9])")
_CELL_START = re.compile(r"\t|  +|\| ")
_LONG_WORD = re.compile(r"[^\W\d_]{4}")
_LABEL_BEFORE = re.compile(r"\b(?:no|nr|num|number|ref|id|invoice|order|rechnung|facture|tel|fax|doi\.org)[-/_]?\Z")
_NUMBER_BEFORE = re.compile(r"[0-9][.,':/-]\Z")
_NUMBER_AFTER = re.compile(r"[.,':/-][0-9]")
_VERBATIM = re.compile(r"\S+@\S+|(?:https?://|www\.)\S+|-?[0-9]+\.[0-9]+")  # Punctuation must match.
_MEANINGFUL_SIGN = re.compile(r"[$€£¥₹%<>]|(?<![^ ])-(?=[0-9])|(?<=\A[a-z])[+-]\Z")
_SIGN_AFTER_LETTER = re.compile(r"[+-](?!\S)")  # As in the grade "B+".
_BASE_SHARED_STEPS = 50_000
_BASE_RESERVED_STEPS = 100
_CHARACTERS_SCANNED_PER_STEP = 500
_MAX_GAP = 160
_LINES_AHEAD = 3
_MIN_GROUPED_DIGITS = 9  # From this digit count, as in an IBAN, spaces are ignored.


class StepBudget:
    """Inexact-matching steps that all searches for one answer share, so that their total is linear in the text.

    Each search also has reserved steps, enough for a match near its start. Exact matching needs no steps.
    """

    def __init__(self, text: str) -> None:
        self.remaining = _BASE_SHARED_STEPS + len(text)

    def spend_scan(self, bounds: Span) -> bool:
        """Charge one scan of the text within `bounds`. Returns False once the shared steps are exhausted."""
        self.remaining -= (bounds[1] - bounds[0]) // _CHARACTERS_SCANNED_PER_STEP
        return self.remaining >= 0


def find_occurrences(text: str, needle: str, low: int, high: int) -> Iterator[int]:
    while (low := text.find(needle, low, high)) >= 0:
        yield low
        low += 1


def find_string(
    text: str, value: str, low: int, high: int, *, phone: bool = False, budget: StepBudget | None = None
) -> Iterator[Span]:
    """Yield the spans of `value` in folded `text`, exact matches first."""
    expected = fold_text(value if value.isascii() else unicodedata.normalize("NFC", value)).strip()
    if not expected:
        return
    seen = set()
    for start in find_occurrences(text, expected, low, high):
        if _is_on_boundaries(text, start, start + len(expected), expected):
            seen.add(start)
            yield start, start + len(expected)
    if _VERBATIM.fullmatch(expected):
        return
    if " " in expected:
        unwrapped = text[low : high + len(expected.partition(" ")[2]) + 1].replace("\n", " ")
        for offset in find_occurrences(unwrapped, expected, 0, len(unwrapped)):
            start, end = low + offset, low + offset + len(expected)
            if start not in seen and _is_on_boundaries(text, start, end, expected):
                seen.add(start)
                yield start, end
    target = _FuzzyPattern(expected, phone, budget or StepBudget(text))
    for start in target.find_starts(text, low, high):
        if not target.spend_steps(1):
            return
        if start not in seen and (reached := target.match_at(text, start)):
            seen.add(start)
            yield start, reached


def _is_on_boundaries(text: str, start: int, end: int, expected: str) -> bool:
    """Whether the span is on word boundaries, and is no part of a longer number or id."""
    before, after = text[start - 1 : start], text[end : end + 1]
    if before in " \n\t" and after in " \n\t":
        return True
    first, last = text[start], text[end - 1]
    if end - start == len(expected) == 1 and last.isalpha() and _SIGN_AFTER_LETTER.match(text, end):
        return False
    if _is_same_word(before, first, text[start : start + 3]) and not _LABEL_BEFORE.search(
        text, max(0, start - 9), start
    ):
        return False
    if _is_same_word(after, last, text[max(start, end - 3) : end]):
        return False
    # In an address a comma may follow a number with no space: "Jalan 8,81300 Skudai".
    one_token = " " not in expected
    if first.isdigit() and _NUMBER_BEFORE.search(text, max(0, start - 2), start) and (one_token or before != ","):
        return False
    if last.isdigit() and _NUMBER_AFTER.match(text, end) and (one_token or after != ","):
        return False
    if _VERBATIM.fullmatch(expected):
        continues = after in ".-" and text[end + 1 : end + 2].isalnum()
        if first.isdigit() and last.isdigit():
            return not continues and before != "-" and after != "-" and before + after != "()"
        return not continues and not (before and before in ".-_+" and text[max(0, start - 2) : start - 1].isalnum())
    if one_token and any(map(str.isdigit, expected)):
        if after and after in "-/_" and text[end + 1 : end + 2].isalnum():
            return False
        if before and before in "-/_" and text[max(0, start - 2) : start - 1].isalnum():
            return _LABEL_BEFORE.search(text, max(0, start - 10), start) is not None
    return True


def _is_same_word(neighbor: str, edge: str, edge_word: str) -> bool:
    if not (neighbor.isdigit() or _LETTER.match(neighbor)) or not (edge.isdigit() or _LETTER.match(edge)):
        return False
    # A whole word may touch a number, as in "88802Spielkreis".
    return not (neighbor.isdigit() and len(edge_word) == 3 and edge_word.isalpha())


def _normalize_word(word: str) -> str:
    return word if word.isascii() else unicodedata.normalize("NFKC", word).casefold()


class _FuzzyPattern:
    """A value's letters and digits, and the separators between its digits."""

    def __init__(self, expected: str, phone: bool, budget: StepBudget) -> None:
        self._wanted = expected
        self._phone = phone
        self._budget = budget
        self._reserved_steps = _BASE_RESERVED_STEPS + 2 * len(expected)
        self._words = _WORD.findall(expected)
        self._letters = "".join(map(_normalize_word, self._words))

    def spend_steps(self, step_count: int) -> bool:
        """Returns False once both the reserved and the shared steps are exhausted."""
        if self._reserved_steps >= step_count:
            self._reserved_steps -= step_count
            return True
        self._budget.remaining -= step_count
        return self._budget.remaining >= 0

    def find_starts(self, text: str, low: int, high: int) -> Iterator[int]:
        if not self._words:
            return
        yield from find_occurrences(text, self._words[0], low, high)
        if not self.spend_steps((high - low) // _CHARACTERS_SCANNED_PER_STEP):
            return
        # The first word may be split or spelled differently: "S D N" for "SDN", "STRASSE" for "Straße".
        prefix = re.compile(r"[\W_]{0,3}".join(map(re.escape, self._letters[:3])))
        for match in prefix.finditer(text, low, high):
            if not text.startswith(self._words[0], match.start()):
                yield match.start()

    def match_at(self, text: str, start: int) -> int | None:
        """Return the end offset of a match at `start`."""
        # (previous word's end, search offset, matched letter count, gaps between digits)
        branches: list[tuple[int, int, int, dict[int, str]]] = [(start, start, 0, {})]
        tried = set()
        while branches and self.spend_steps(1):
            previous, position, matched, gaps = branches.pop()
            word = _WORD.search(text, position, position + _MAX_GAP + len(self._letters))
            if not word or word.start() - position > _MAX_GAP or (word.start(), matched) in tried:
                continue
            tried.add((word.start(), matched))
            spelling = _normalize_word(word[0])
            if not self._letters.startswith(spelling, matched):
                continue
            if matched and spelling[0].isdigit() and self._letters[matched - 1].isdigit():
                gaps = {**gaps, matched: text[previous : word.start()] if previous == position else "\n"}
            matched += len(spelling)
            end = word.end()
            if matched == len(self._letters):
                signs = all(
                    sign in text[max(0, start - 4) : end + 3] for sign in _MEANINGFUL_SIGN.findall(self._wanted)
                )
                if signs and self._has_same_digit_gaps(gaps) and _is_on_boundaries(text, start, end, self._wanted):
                    return end
                continue
            if _CELL_END.match(text, end):
                branches += [(end, cell, matched, gaps) for cell in reversed(_find_continuations(text, end))]
            branches.append((end, end, matched, gaps))
        return None

    def _has_same_digit_gaps(self, printed: dict[int, str]) -> bool:
        own, matched, previous = {}, 0, 0
        for word in _WORD.finditer(self._wanted):
            if matched and word[0].isdigit() and self._letters[matched - 1].isdigit():
                own[matched] = self._wanted[previous : word.start()]
            matched, previous = matched + len(_normalize_word(word[0])), word.end()
        long = sum(map(str.isdigit, self._letters)) >= _MIN_GROUPED_DIGITS
        return (self._phone and len(self._letters) > 6) or all(
            _is_same_gap(own.get(at, ""), printed.get(at, ""), long) for at in own.keys() | printed.keys()
        )


def _is_same_gap(one: str, other: str, long: bool) -> bool:
    marks = {"".join(gap.split()) for gap in (one, other)}
    if not one or not other:
        return long and marks == {""}
    if len(marks) == 1:
        return True
    # "8, 81300" and "8" over "81300" are the same two numbers; "1.50" and "1 50" are not.
    return all(gap != "".join(gap.split()) for gap in (one, other))


def _find_continuations(text: str, position: int) -> list[int]:
    """Return the offsets at which text wrapped within a cell or column may continue."""
    starts = []
    end = text.find("\n", position, position + 4 * _MAX_GAP)
    columns = text.find("\t", max(0, position - _MAX_GAP), position + _MAX_GAP) >= 0
    for _ in range(_LINES_AHEAD):
        if end < 0:
            break
        start, end = end + 1, text.find("\n", end + 1, end + 4 * _MAX_GAP)
        stop = end if end >= 0 else start + 4 * _MAX_GAP
        starts += [start, *(gap.end() for gap in _CELL_START.finditer(text, start, stop))]
        # The row's numbers or an adjacent column may lie between two lines of a cell.
        if not columns and _LONG_WORD.search(text, start, stop):
            break
    return starts
