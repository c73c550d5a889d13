"""Indexes the cells, dates and amounts that a grammar can reference, with their spellings."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from datetime import date
from decimal import Decimal
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from rapidfuzz.distance import Prefix

from strictstream.task.outputs import ELLIPSIS
from strictstream.text.entities import EntityIndex

MAX_CHARACTERS = 12_000  # Longer documents get no grammar and no reranking.
# A number with decimals or grouped thousands, unlike counts, codes, dates and rates.
DECIMAL_AMOUNT = re.compile(
    r"[0-9](?<![0-9.,/:][0-9])[0-9]*(?:[.,'\u00a0][0-9]{3})*[.,][0-9]{2,4}(?![0-9/:]|[.,][0-9]| ?%)"
)
# Characters reserved in replies or grammars are replaced one for one, which preserves offsets.
_UNSAFE = re.compile(r'["|\\\x00-\x08\x0b-\x1f\x7f-\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]')
_DOTS = re.compile(r"\.\.\.+")
_REPLACEMENTS = {'"': "'", "|": "/", "\\": "/"}
_CELL = re.compile(r"(?![:•] )\S(?:[^\t\n]*\S)?")  # Skips a label's colon at the start of a cell.
_REST_OF_WORD = re.compile(r"[^\W\d_]{0,12}")
_NOT_WORDS = re.compile(r"[\W_]+")
_MIN_PREFIX_LENGTH = 2
_SIGNS = "-−–() "
_PROSE = re.compile(r" [a-zß-ÿα-ωа-я]+,? [a-zß-ÿα-ωа-я]+\b")
# Phrase boundaries within a cell: after punctuation, next to a number, or before a capital.
# Matching one character before the lookbehind lets the regex engine skip letters.
_BREAK = re.compile(
    r"[ :#(：，、。](?:(?<! )(?<!\d:)(?P<after_mark> *)(?=\S)|"
    r"(?<= )(?:(?<=[,;.)\d/-] ) *| +|(?=[^\s\d]{0,8}\d)|(?=[A-ZÀ-Þ])(?<=[a-zß-ÿ] )))"
)
# The unit of copying: a word or a punctuation mark.
COPY_STEP = re.compile(r" *(?:[^ ,;:.()，、。]+(?:[.,:][^ ,;:.()，、。]+)*|[^ ])")


class Cell(NamedTuple):
    """A line, or one of its tab-separated parts."""

    start: int
    end: int
    text: str  # Escaped.
    is_prose: bool


class DocumentIndex:
    def __init__(self, mentions: EntityIndex) -> None:
        self.mentions = mentions
        self.content = mentions.text.content

    @cached_property
    def escaped(self) -> str:
        content = _UNSAFE.sub(lambda found: _REPLACEMENTS.get(found[0], " "), self.content)
        return _DOTS.sub(lambda found: "·" * len(found[0]), content)

    @cached_property
    def cells(self) -> list[Cell]:
        return [Cell(*found.span(), found[0], bool(_PROSE.search(found[0]))) for found in _CELL.finditer(self.escaped)]

    @cached_property
    def prefixes(self) -> list[str]:
        """Each cell's shortest unique prefix."""
        prefixes = _find_unique_prefixes(cell.text for cell in self.cells)
        return [prefixes[cell.text] for cell in self.cells]

    @cached_property
    def lines(self) -> list[range]:
        """The cell indexes of each non-empty line."""
        if "\t" not in self.escaped:
            return [range(index, index + 1) for index in range(len(self.cells))]
        cells, escaped = self.cells, self.escaped
        firsts = [i for i, cell in enumerate(cells) if not i or "\n" in escaped[cells[i - 1].end : cell.start]]
        return list(map(range, firsts, [*firsts[1:], len(cells)], strict=False))

    @cached_property
    def priced_lines(self) -> set[range]:
        folded, cells = self.mentions.folded, self.cells
        return {line for line in self.lines if DECIMAL_AMOUNT.search(folded, cells[line[0]].start, cells[line[-1]].end)}

    @cached_property
    def below(self) -> list[range]:
        """The cells in which each cell's text may continue. Adjacent columns may be offset by one line."""
        lines = self.lines
        last = len(lines) - 1
        return [
            range(line.stop, lines[min(number + (1 if len(line) == 1 else 2), last)].stop)
            for number, line in enumerate(lines)
            for _ in line
        ]

    @cached_property
    def dates(self) -> dict[str, list[tuple[int, int, date]]]:
        """The occurrences of each spelling, with the most likely parse."""
        found = [(self.escaped[m.start : m.end], m) for m in self.mentions.dates if m.candidates]
        found = [(" ".join(text.split()), mention) for text, mention in found]
        prefixes = _find_unique_prefixes(text for text, _ in found)
        dates: dict[str, list[tuple[int, int, date]]] = {}
        for text, mention in found:
            dates.setdefault(prefixes[text] + ELLIPSIS, []).append((mention.start, mention.end, mention.candidates[0]))
        return dates

    @cached_property
    def amounts(self) -> dict[str, list[tuple[int, int, Decimal]]]:
        amounts: dict[str, list[tuple[int, int, Decimal]]] = {}
        for mention in self.mentions.amounts:
            if mention.candidates:
                spelling = " ".join(self.escaped[mention.start : mention.end].split())
                amounts.setdefault(spelling, []).append((mention.start, mention.end, mention.candidates[0]))
        return amounts

    @cached_property
    def other_signs(self) -> dict[str, list[tuple[int, int, Decimal]]]:
        """Spellings with the opposite sign, such as 5.00 for -5.00. Grounding decides whether they are valid."""
        signs: dict[str, list[tuple[int, int, Decimal]]] = {}
        for mention in self.mentions.amounts:
            if mention.candidates and (mention.sign_ambiguous or mention.candidates[0] < 0):
                digits = " ".join(self.escaped[mention.start : mention.end].split()).strip(_SIGNS)
                for spelling, sign in ((digits, 1), (f"-{digits}", -1)):
                    if spelling not in self.amounts:
                        occurrence = (mention.start, mention.end, sign * abs(mention.candidates[0]))
                        signs.setdefault(spelling, []).append(occurrence)
        return signs

    def find_cell(self, offset: int) -> int:
        return max(bisect_right(self.cells, offset, key=lambda cell: cell.start) - 1, 0)

    def join_words(self, spans: Iterable[tuple[int, int]]) -> str:
        text = " ".join(word for start, end in spans for word in self.content[start:end].split())
        return text.rstrip(",;: ") or text

    def format_pointers(self, cells: Sequence[int]) -> str:
        return " ".join(self.prefixes[index] + ELLIPSIS for index in cells)


def normalize_text(text: object) -> str:
    """Return only the letters and digits, case-folded."""
    return _NOT_WORDS.sub("", str(text)).casefold()


def split_phrases(cell: Cell) -> list[tuple[int, int]]:
    """Return the spans, relative to the cell, between phrase boundaries."""
    spans, start = [], 0
    for found in _BREAK.finditer(cell.text):
        end = found.start(found.lastgroup or 0)
        if end > start:
            spans.append((start, end))
        start = found.end()
    return [*spans, (start, len(cell.text))]


def _find_unique_prefixes(texts: Iterable[str]) -> dict[str, str]:
    ordered = sorted(set(texts))
    shared = [0, *(Prefix.similarity(*pair) for pair in pairwise(ordered)), 0]
    prefixes = {}
    for text, before, after in zip(ordered, shared, shared[1:], strict=False):
        end = max(before + 1, after + 1, _MIN_PREFIX_LENGTH)
        while text[end - 1 : end] == " ":
            end += 1
        # Extend to a word boundary: models rarely generate partial words.
        if text[end - 1 : end].isalpha() and (word := _REST_OF_WORD.match(text, end)):
            end = word.end()
        prefixes[text] = text[:end]
    return prefixes
