"""Orders columns of running text one after another. Other side-by-side text may be a table, and keeps its rows."""

import re
from collections.abc import Iterator
from itertools import pairwise

from strictstream.documents.backends.layout.lines import Line, Word

# Distances are in font sizes.
_MIN_PROSE_WIDTH = 10
_MIN_COLUMN_WIDTH = 5
_MAX_LINE_SPACING = 1.9
_MAX_ALIGNED_SHIFT = 0.2
_MIN_PROSE_LINES = 4
_MIN_SIDEBAR_LINES = 7
_MAX_GUTTERS = 8
_MAX_DEPTH = 6
_LIST_MARKER = re.compile(r"\[\w{1,12}\]|\(?\w{1,3}[.)]|\W")
_AMOUNT = re.compile(r"(?:\S{0,3} ?)[\d.,' ]*\d[.,]\d\d(?: ?\S{0,3})")
_WORD = re.compile(r"[^\W\d]{2}")


def split_columns(lines: list[Line], right_to_left: bool, depth: int = 0) -> list[list[Line]]:
    """Return blocks of lines in reading order."""
    if depth < _MAX_DEPTH and sum(_is_wide(cell) for line in lines for cell in line) >= _MIN_PROSE_LINES:
        for gutter in _find_gutters(lines):
            blocks: list[list[Line]] = []
            position = 0
            for start, end in _iter_runs(lines, gutter):
                pairs = [_split_line(line, gutter) for line in lines[start:end]]
                if _are_columns(pairs):
                    columns = [list(filter(None, column)) for column in zip(*pairs, strict=True)]
                    blocks += [lines[position:start], *(reversed(columns) if right_to_left else columns)]
                    position = end
            if blocks:
                blocks.append(lines[position:])
                return [part for block in blocks if block for part in split_columns(block, right_to_left, depth + 1)]
    return [lines]


def _find_gutters(lines: list[Line]) -> list[float]:
    """Return x coordinates, from left to right, just left of where several cells start or right of where they end."""
    cells = [cell for line in lines for cell in line]
    low, high = min(cell.left for cell in cells), max(cell.right for cell in cells)
    edges = [cell.left - 0.3 * cell.size for cell in cells if cell.left > low + _MIN_COLUMN_WIDTH * cell.size]
    edges += [cell.right + 0.3 * cell.size for cell in cells if cell.right < high - _MIN_PROSE_WIDTH * cell.size]
    tolerance = cells[0].size / 2
    clusters: list[list[float]] = []
    for edge in sorted(edges):
        if clusters and edge - clusters[-1][0] < tolerance:
            clusters[-1].append(edge)
        else:
            clusters.append([edge])
    return sorted(cluster[0] for cluster in sorted(clusters, key=len)[-_MAX_GUTTERS:] if len(cluster) > 2)


def _split_line(line: Line, gutter: float) -> tuple[Line, Line]:
    return [cell for cell in line if cell.left < gutter], [cell for cell in line if cell.left >= gutter]


def _iter_runs(lines: list[Line], gutter: float) -> Iterator[tuple[int, int]]:
    """Yield the index ranges of consecutive lines that neither cross `gutter` nor are table rows."""
    crossings = [index for index, line in enumerate(lines) for cell in line if cell.left < gutter < cell.right]
    for before, end in pairwise([-1, *crossings, len(lines)]):
        if end - before <= _MIN_PROSE_LINES:
            continue
        labelled = {index for index in range(before + 1, end) if _is_key_value(lines[index], gutter)}
        rows = [
            index
            for index in range(before + 1, end)
            if (index in labelled and (index - 1 in labelled or index + 1 in labelled))
            or _has_amount(lines[index], gutter)
        ]
        for previous, following in pairwise([before, *rows, end]):
            if following - previous > _MIN_PROSE_LINES:
                yield previous + 1 + (previous + 1 in labelled), following - (following - 1 in labelled)


def _has_amount(line: Line, gutter: float) -> bool:
    return line[0].left < gutter < line[-1].left and any(_AMOUNT.fullmatch(cell.text) for cell in line[1:])


def _is_key_value(line: Line, gutter: float) -> bool:
    if len(line) != 2 or not line[0].left < gutter <= line[1].left or _is_wide(line[0]) or _is_wide(line[1]):
        return False
    return not line[0].text.endswith(".") and (line[0].text.endswith(":") or any(map(str.isdigit, line[1].text)))


def _are_columns(pairs: list[tuple[Line, Line]]) -> bool:
    """Whether both sides are prose, or one is prose and the other a sidebar whose lines are independent of it."""
    sides = [[left for left, _ in pairs if left], [right for _, right in pairs if right]]
    line_count = min(map(len, sides))
    if line_count < _MIN_PROSE_LINES:
        return False
    prose = [sum(map(_is_prose, side)) / len(side) for side in sides]
    if min(prose) >= 0.5:
        return True
    aligned_count = sum(
        abs(left[0].baseline - right[0].baseline) < _MAX_ALIGNED_SHIFT * left[0].size
        for left, right in pairs
        if left and right
    )
    sidebar = sides[prose.index(min(prose))]
    is_independent = line_count >= _MIN_SIDEBAR_LINES and aligned_count <= 0.8 * line_count
    return max(prose) >= 0.3 and is_independent and _is_text_list(sidebar)


def _is_text_list(lines: list[Line]) -> bool:
    """Whether `lines` are closely spaced text, unlike the labels or figures of a table."""
    text_count = sum(
        bool(_WORD.search(line[-1].text)) and len(_remove_markers(line)) == 1 and not line[-1].text.endswith(":")
        for line in lines
    )
    close_count = sum(b[0].baseline - a[0].baseline < _MAX_LINE_SPACING * b[0].size for a, b in pairwise(lines))
    return text_count >= 0.75 * len(lines) and close_count >= 0.5 * len(lines)


def _remove_markers(line: Line) -> Line:
    return [cell for cell in line[:-1] if not _LIST_MARKER.fullmatch(cell.text)] + line[-1:]


def _is_prose(line: Line) -> bool:
    return _is_wide(line[-1]) and (len(line) == 1 or all(map(_is_wide, _remove_markers(line))))


def _is_wide(cell: Word) -> bool:
    return cell.right - cell.left >= _MIN_PROSE_WIDTH * cell.size
