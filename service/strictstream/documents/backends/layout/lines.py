"""Groups positioned words into rows, and a row's words into cells. Distances are in font sizes."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from operator import attrgetter

from strictstream.text.markup import format_superscript

_MAX_BASELINE_SHIFT = 0.45
_MIN_SPACE_GAP = 0.12
_MIN_CELL_GAP = 0.8  # Wider than a space in a monospace font.
_MIN_NUMBER_GAP = 0.36  # Wider than a thousands separator.
_MAX_OVERLAP = 0.5
_MIN_SUPERSCRIPT_RISE, _MAX_SUPERSCRIPT_RISE = 0.18, 0.62
_MAX_SUPERSCRIPT_GAP = 0.25
_MAX_SUPERSCRIPT_CHARACTERS = 8

_get_baseline, _get_left, _get_size = attrgetter("baseline"), attrgetter("left"), attrgetter("size")


@dataclass(slots=True)
class Word:
    text: str  # Right-to-left scripts are in visual order.
    left: float
    right: float
    baseline: float  # Increases down the page.
    size: float
    spaced: bool = False  # Followed by a space character, not only by a gap.
    raised: bool = False  # A superscript, moved to the baseline of its line.


Line = list[Word]  # Its cells, from left to right.


def group_rows(words: list[Word]) -> list[list[Word]]:
    rows: list[list[Word]] = []
    row: list[Word] = []
    baseline = max_size = -1e30
    for word in sorted(words, key=_get_baseline):
        if word.baseline == baseline or word.baseline - baseline <= _MAX_BASELINE_SHIFT * min(word.size, max_size):
            row.append(word)
        else:
            row, baseline, max_size = [word], word.baseline, word.size * 1.6
            rows.append(row)
    for row in rows:
        row.sort(key=_get_left)
    return rows


def merge_cells(row: list[Word], *, split_at_spaces: bool = False) -> Line:
    """Merge adjacent words of `row` in place. With `split_at_spaces`, only the fragments of a word are merged."""
    cell = row[0]
    cells, last_text, last_left = [cell], cell.text, cell.left
    for index, word in enumerate(row[1:], 2):
        text, size = word.text, min(cell.size, word.size)
        if text == last_text and word.left - last_left < _MIN_SPACE_GAP * size:
            continue  # Overprinted to simulate bold.
        last_text, last_left = text, word.left
        gap = (word.left - cell.right) / size
        if word.raised:
            following_text = row[index].text if index < len(row) else ""
            text = word.text = format_superscript(text, cell.text if gap < _MAX_SUPERSCRIPT_GAP else "", following_text)
            gap = 0 if gap < _MAX_SUPERSCRIPT_GAP else gap
        spaced = cell.spaced or gap > _MIN_SPACE_GAP or (cell.text[-4:] == "...." and text[0] != ".")
        if (
            not -_MAX_OVERLAP <= gap <= _MIN_CELL_GAP
            or (spaced and split_at_spaces)
            or (gap > _MIN_NUMBER_GAP and not cell.spaced and cell.text[-1].isdigit() and text[0].isdigit())
        ):
            cell = word
            cells.append(cell)
        else:
            cell.text += f" {text}" if spaced else text
            cell.right, cell.spaced = word.right, word.spaced
    return cells


def mark_superscripts(words: list[Word]) -> None:
    """Move each short word that is raised beside another to that word's baseline."""
    ordered = sorted(words, key=_get_baseline)
    baselines = list(map(_get_baseline, ordered))
    start = 0
    while start < len(ordered):
        baseline = baselines[start]
        end = bisect_right(baselines, baseline, start)
        row, start = ordered[start:end], end
        size = min(map(_get_size, row))
        low = bisect_left(baselines, baseline + _MIN_SUPERSCRIPT_RISE * size, end)
        if lower_words := ordered[low : bisect_left(baselines, baseline + 1.1 * size, low)]:
            for word in row:
                if len(word.text) <= _MAX_SUPERSCRIPT_CHARACTERS:
                    _attach_superscript(word, lower_words)


def _attach_superscript(word: Word, lower_words: list[Word]) -> None:
    for host in lower_words:
        follows = -0.3 < (word.left - host.right) / host.size < _MAX_SUPERSCRIPT_GAP
        precedes = -0.1 < (host.left - word.right) / host.size < _MAX_SUPERSCRIPT_GAP and word.size < 0.9 * host.size
        if (follows or precedes) and word.size <= host.size:
            rise = (host.baseline - word.baseline) / host.size
            if _MIN_SUPERSCRIPT_RISE < rise < _MAX_SUPERSCRIPT_RISE:
                word.baseline, word.size, word.raised = host.baseline, host.size, True
                if not follows:
                    word.text, word.raised = format_superscript(word.text, ""), False
                return
