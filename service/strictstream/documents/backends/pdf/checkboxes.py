"""Recognizes checkboxes and radio buttons that are drawn as paths, as in a printed or flattened form."""

from bisect import bisect_left

from strictstream.documents.backends.layout.lines import Word
from strictstream.documents.backends.pdf import native
from strictstream.documents.backends.pdf.native import Box
from strictstream.documents.backends.pdf.objects import (
    PageObject,
    contains_box,
    contains_center,
    get_draw_mode,
    get_fill,
)
from strictstream.text.markup import CHECKED, UNCHECKED

_MIN_SIDE, _MAX_SIDE = 6, 20  # In points.
_MAX_PATHS_PER_CONTROL = 5
_MAX_STROKE_SEGMENTS = 4  # A check mark or a cross.
_LIGHT = 230


def create_checkbox_word(box: Box, is_checked: bool) -> Word:
    left, bottom, right, top = box
    size = min(12, max(8, top - bottom))
    return Word(CHECKED if is_checked else UNCHECKED, left, right, 0.3 * size - (bottom + top) / 2, size, spaced=True)


def find_checkboxes(paths: list[PageObject], words: list[Word]) -> list[Word]:
    """Return a word for each small square or circle that is on a line of text and contains no text."""
    small = [path for path in paths if 2 < path.box[2] - path.box[0] < _MAX_SIDE > path.box[3] - path.box[1] > 2]
    if not small:
        return []
    controls: list[tuple[PageObject, list[PageObject]]] = []
    for index, path in enumerate(small):
        left, bottom, right, top = path.box
        if right - left >= _MIN_SIDE and abs((right - left) / (top - bottom) - 1) < 0.1:
            following = small[index + 1 : index + _MAX_PATHS_PER_CONTROL]
            if not controls or not contains_center(controls[-1][0].box, path.box):
                controls.append((path, [other for other in following if contains_center(path.box, other.box)]))
    states = [(outline.box, _classify_control(outline, inner)) for outline, inner in controls]
    empty_sides = {round(box[2] - box[0]) for box, state in states if state == "empty"}
    ordered = sorted(words, key=lambda word: word.baseline)
    baselines = [word.baseline for word in ordered]
    checkboxes = []
    for box, state in states:
        # A dot in a circle is also an icon, unless the page has an empty circle of the same size.
        is_radio = state == "dot" and any(abs(side - (box[2] - box[0])) < 2 for side in empty_sides)
        if state in ("empty", "check") or is_radio:
            line = ordered[bisect_left(baselines, -(box[1] + box[3]) / 2) : bisect_left(baselines, 3 - box[1])]
            if line and not any(box[0] < (word.left + word.right) / 2 < box[2] for word in line):
                checkboxes.append(create_checkbox_word(box, state != "empty"))
    return checkboxes


def _classify_control(outline: PageObject, inner: list[PageObject]) -> str | None:
    side = outline.box[2] - outline.box[0]
    for path in inner:
        is_filled, is_stroked = get_draw_mode(path.handle)
        if is_stroked and not is_filled and native.count_segments(path.handle) <= _MAX_STROKE_SEGMENTS:
            return "check"
        if is_filled and path.box[2] - path.box[0] < 0.75 * side and contains_box(outline.box, path.box):
            return "dot"
    modes = [(path, *get_draw_mode(path.handle)) for path in (outline, *inner)]
    has_border = any(is_stroked for _, _, is_stroked in modes)
    is_blank = all(not is_filled or get_fill(path.handle).luminance > _LIGHT for path, is_filled, _ in modes)
    return "empty" if has_border and is_blank and native.count_segments(outline.handle) > _MAX_STROKE_SEGMENTS else None
