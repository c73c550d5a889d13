"""Reads the labels of a span from the layout: the text to its left, its column header and its block's heading."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from strictstream.text.normalization import find_line_span
from strictstream.text.types import Span

_MAX_LABEL_DISTANCE = 160  # Characters.
_MAX_LABEL_WORDS = 7
_MAX_BLOCK_LINES = 6
_MIN_TABLE_COLUMNS = 4  # Fewer may be blocks that stand side by side.
_CELL = re.compile(r"[^\s|:][^\s|]*+(?: [^\s|]++)*+")
_MAX_HEADER_WORDS = 20
_WORD = re.compile(r"\S+")
_FIGURES = re.compile(r"(?: ?(?:[^\s0-9]*+[0-9]\S*+|[$€£%]))++ ?")
_COMPOUND_LABEL = re.compile(
    r"(?:unit|net|gross|line|due|tax|vat) (?:price|cost|amount|total|date|rate|weight)", re.IGNORECASE
)
_LABEL_SUFFIX = re.compile(r"(?:no|nr|number|id|ht|ttc)\.?", re.IGNORECASE)
HONORIFIC = "御中|様|殿|귀하|귀중"
_ASIDE = re.compile(r" ?(?:[0-9][0-9.,]* ?%|\([0-9][0-9., %]{0,6}\)|#(?<=: #))")  # A rate or a code inside a label.
_TRAILER = re.compile(r"(?:[^\w#°]|_|\b(?:mr|pr|sr|rue|dsu|pbg|fhc|rni|dua|dac|dgs|rym)\b)*")  # Matches reversed text.
_LABEL = re.compile(r"(?:[^\t0-9:;|=>](?<!  ))*")  # Matches reversed text.
_DIGIT = re.compile(r"[0-9]")
_LETTER = re.compile(r"[^\W\d_]")
_SEPARATOR = re.compile(r"[:\t|=>]|  |[._]{3}")
_BARE_NUMBER = re.compile(r"\n[^\w\n]*(?:[a-z]{1,3} ?)?[0-9][0-9.,]*[^\w\n]*(?:\n|\Z)")


class Label(NamedTuple):
    text: str  # Folded.
    certain: bool  # False if the layout leaves open whether the label belongs to the span.
    separated: bool = True  # False for the preceding words of a sentence.


def read_left_label(text: str, start: int) -> Label | None:
    low = max(0, start - _MAX_LABEL_DISTANCE)
    return _parse_prefix(text[text.rfind("\n", low, start) + 1 or low : start])


@lru_cache(maxsize=4096)
def _parse_prefix(prefix: str) -> Label | None:
    backwards = _ASIDE.sub("", prefix)[::-1]
    trailer = _TRAILER.match(backwards)
    found = trailer and _LABEL.match(backwards, trailer.end())
    if not trailer or not found or not (words := found[0][::-1].split()):
        return None
    return Label(" ".join(words[-_MAX_LABEL_WORDS:]), True, bool(_SEPARATOR.search(trailer[0])))


def split_cells(text: str, start: int, end: int) -> list[Span]:
    """Return the cells of a line, which tabs, bars or several spaces separate."""
    return list(map(re.Match.span, _CELL.finditer(text, start, end)))


def split_header(content: str, start: int, end: int) -> list[Span]:
    """Return the labels of a line that has only single spaces. A capital starts one, except in "Unit Price"."""
    words = [word.span() for word in _WORD.finditer(content, start, end)]
    if len(words) > _MAX_HEADER_WORDS or not content[start:end].lstrip()[:1].isupper():
        return [(start, end)]
    labels: list[Span] = []
    for low, high in words:
        is_suffix = not content[low].isupper() or _LABEL_SUFFIX.fullmatch(content, low, high)
        if labels and (is_suffix or _COMPOUND_LABEL.fullmatch(content, labels[-1][0], high)):
            low = labels.pop()[0]
        labels.append((low, high))
    return labels


def read_spaced_header(text: str, content: str, span: Span) -> Label | None:
    """Return the label above `span`, if single spaces separate a line of labels and a line of as many figures."""
    start, end = find_line_span(text, span[0])
    if start <= 1 or not _FIGURES.fullmatch(text, start, end):
        return None
    values = [word.start() for word in _WORD.finditer(text, start, end) if _DIGIT.search(word[0])]
    above = find_line_span(text, start - 1)
    if _DIGIT.search(text, *above) or len(split_cells(text, *above)) != 1:
        return None
    labels = split_header(content, *above)
    if len(labels) != len(values) or len(values) < 2:
        return None
    return Label(text[slice(*labels[sum(value <= span[0] for value in values[1:])])], True)


def iter_labels_above(text: str, span: Span, *, block: bool) -> Iterator[Label]:
    """Yield the cell above `span`, or with `block` the cells of several lines, nearest first."""
    start, end = find_line_span(text, span[0])
    cells = split_cells(text, start, end)
    column = sum(cell[0] <= span[0] for cell in cells[1:])
    is_keyed = block and ":" in text[max(start, span[0] - 3) : span[0]] and read_left_label(text, span[0]) is not None
    if not cells or (not is_keyed and _LETTER.search(text, cells[column][0], span[0] - 3)):
        return
    if header := _find_column_header(text, start, end, span[0]):
        yield Label(header, True)
        return
    # Text that lists all labels and then all values pairs only the last label with the first value.
    is_stacked = len(cells) == 1 and _BARE_NUMBER.match(text, end) is not None
    cell_count, column = (1, 0) if is_keyed and column <= 1 else (len(cells), column)
    for distance in range(_MAX_BLOCK_LINES if block else 1):
        if start <= 1 or (distance and text[start - 2] == "\n"):
            return
        start, end = find_line_span(text, start - (2 if text[start - 2] == "\n" else 1))
        above = split_cells(text, start, end)
        is_aligned = len(above) == cell_count
        if column >= len(above) or not (is_aligned or block):
            continue
        label = text[slice(*above[column])]
        has_value = ":" in label.rstrip(":") or (not is_aligned and label.endswith(":") and len(above) == 2)
        if not has_value and not _DIGIT.search(_ASIDE.sub("", label)):
            yield Label(label.rstrip(": "), is_aligned and not is_stacked and (is_keyed or distance < 2))


def _find_column_header(text: str, start: int, end: int, position: int) -> str | None:
    """Return the header of the column at `position`, if its line is the first data row of a tab-separated table.

    Counting tabs is exact where a cell is empty or has several lines. A row of units may follow the header.
    """
    column, column_count = text.count("\t", start, position), text.count("\t", start, end) + 1
    for _ in range(2):
        if start <= 1 or column_count < _MIN_TABLE_COLUMNS:
            return None
        start, end = find_line_span(text, start - 1)
        if _DIGIT.search(text, start, end):
            return None
        names = text[start:end].split("\t")
        if len(names) == column_count and all(_LETTER.search(name) and ":" not in name for name in names):
            return names[column].strip()
    return None
