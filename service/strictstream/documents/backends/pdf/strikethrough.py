"""Finds the words that a line or a strike-out annotation crosses."""

from bisect import bisect_left
from collections import defaultdict

from strictstream.documents.backends.layout.lines import Word
from strictstream.documents.backends.pdf import native
from strictstream.documents.backends.pdf.native import Box
from strictstream.documents.backends.pdf.objects import PageObject, get_draw_mode, get_fill, get_stroke

MAX_RULE_HEIGHT = 4  # In points.
_MAX_DIAGONAL_HEIGHT = 16
_MAX_LUMINANCE = 200  # A lighter line is a grid line.
# In font sizes.
_LOW, _HIGH = 0.16, 0.55  # Above the baseline.
_MAX_OVERHANG = 2


class Strikethroughs:
    """A page's horizontal lines. Each is identified by its index from 1."""

    def __init__(self, paths: list[PageObject], annotation_boxes: list[Box]) -> None:
        rules: list[tuple[float, Box, PageObject | None]] = [((b[1] + b[3]) / 2, b, None) for b in annotation_boxes]
        for path in paths:
            left, bottom, right, top = path.box
            height = top - bottom
            if right - left > 1.5 * height and (
                height <= MAX_RULE_HEIGHT
                or (height <= _MAX_DIAGONAL_HEIGHT and native.count_segments(path.handle) == 2)
            ):
                rules.append(((bottom + top) / 2, path.box, path))
        self._rules = sorted(rules, key=lambda rule: rule[0])
        self.positions = [rule[0] for rule in self._rules]
        self._words: dict[int, tuple[int, Word]] = {}

    def crosses_line(self, baseline: float, size: float) -> bool:
        return bool(self.positions and self._list_indexes(baseline, size))

    def find_rule(self, x: float, baseline: float, size: float) -> int | None:
        """Return the rule that crosses the character centered at `x`."""
        for index in self._list_indexes(baseline, size):
            _, box, path = self._rules[index]
            if box[0] <= x <= box[2] and (path is None or _is_dark(path)):
                return index + 1
        return None

    def add_word(self, rule: int, word: Word) -> None:
        self._words[id(word)] = rule, word

    def get_rule(self, word: Word) -> int | None:
        return self._words.get(id(word), (None,))[0]

    def list_deleted_words(self) -> list[Word]:
        """Return the crossed words, except on a rule much longer than they are: that is a form's line or a border."""
        by_rule: defaultdict[int, list[Word]] = defaultdict(list)
        for rule, word in self._words.values():
            by_rule[rule].append(word)
        deleted = []
        for rule, words in by_rule.items():
            _, (left, _, right, _), path = self._rules[rule - 1]
            overhang = max(min(word.left for word in words) - left, right - max(word.right for word in words))
            if path is None or overhang <= max(_MAX_OVERHANG * words[0].size, (right - left) / 7):
                deleted += words
        return deleted

    def _list_indexes(self, baseline: float, size: float) -> range:
        positions = self.positions
        return range(bisect_left(positions, baseline + _LOW * size), bisect_left(positions, baseline + _HIGH * size))


def _is_dark(path: PageObject) -> bool:
    is_filled, is_stroked = get_draw_mode(path.handle)
    paint = get_stroke(path.handle) if is_stroked else get_fill(path.handle)
    return bool(is_filled or is_stroked) and paint.luminance < _MAX_LUMINANCE and paint.alpha > 64
