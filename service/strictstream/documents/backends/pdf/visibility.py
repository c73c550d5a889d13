"""Extracts only the words that a viewer shows.

Geometry and colors clear most text objects. The others are rendered, and a glyph is kept if it changes any pixels.
"""

from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple, cast

import pypdfium2.raw as raw
from PIL import ImageChops
from PIL.Image import Image

from strictstream.documents.backends.layout.lines import Word
from strictstream.documents.backends.pdf import native
from strictstream.documents.backends.pdf.native import Box
from strictstream.documents.backends.pdf.objects import (
    PageObject,
    PageObjects,
    Paint,
    TextRun,
    compute_area,
    contains_box,
    contains_center,
    get_draw_mode,
    get_fill,
    get_stroke_width,
    intersect_boxes,
    unite_boxes,
)
from strictstream.documents.backends.pdf.rendering import Viewport, set_active
from strictstream.documents.backends.pdf.strikethrough import MAX_RULE_HEIGHT, Strikethroughs
from strictstream.documents.backends.pdf.words import WordsByAngle, compute_word_box, extract_words

# In levels of luminance, from 0 to 255.
_MIN_CLEAR_CONTRAST = 40
_MIN_VISIBLE_CONTRAST = 12
_MIN_INK_CONTRAST = 30
_MIN_CONTRAST_ON_IMAGE = 95
_SCALE, _MAX_SIDE_PIXELS = 2, 3000
_BAND_HEIGHT, _MAX_BANDS = 12, 2000
_PAPER = Paint(255, 255)
_MAX_SHAPES_PER_TEXT = 16  # With more, an index is faster than a linear search.
_MAX_PASSES = 6
_MIN_SCAN_COVERAGE = 0.3
_MIN_ALIGNED_RATIO = 0.7
_UNPAINTED_MODES = (raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP)
_FILLED_MODES = (raw.FPDF_TEXTRENDERMODE_FILL, raw.FPDF_TEXTRENDERMODE_FILL_STROKE)


class VisibleText(NamedTuple):
    words: WordsByAngle
    has_ocr_layer: bool = False


class _Shape(NamedTuple):
    order: int
    box: Box
    paint: Paint | None = None  # None for an image or a shading.
    is_opaque_rectangle: bool = False


class _BandIndex[T]:
    """Finds items by their vertical position, so that a page's cost is linear in its objects."""

    def __init__(self, page_box: Box) -> None:
        height = max(1, page_box[3] - page_box[1])
        self._count = min(_MAX_BANDS, int(height / _BAND_HEIGHT) + 1)
        self._bottom, self._scale = page_box[1], self._count / height
        self._bands: defaultdict[int, list[T]] = defaultdict(list)

    def add_item(self, box: Box, item: T) -> None:
        low, high = int((box[1] - self._bottom) * self._scale), int((box[3] - self._bottom) * self._scale)
        for band in range(max(0, low), min(self._count, high) + 1):
            self._bands[band].append(item)

    def list_items(self, box: Box) -> list[T]:
        """Return the items near the vertical center of `box`."""
        return self._bands[int(((box[1] + box[3]) / 2 - self._bottom) * self._scale)]


def extract_visible_words(page: Any, page_box: Box, objects: PageObjects, rules: Strikethroughs) -> VisibleText:
    uncertain, unpainted = _screen_texts(objects, page_box)
    if not uncertain and not unpainted:
        return VisibleText(extract_words(page, rules))

    # PDFium drops a character that repeats an overlapping one, even a hidden one, so each group is extracted alone.
    set_active(uncertain + unpainted, False)
    words = extract_words(page, rules)
    set_active(objects.list_texts(), False)
    if uncertain:
        _add_rendered_words(page, _group_disjoint(uncertain, page_box), rules, words)
    images = [image.box for image in objects.images + objects.shadings]
    scans = [box for box in images if compute_area(box) > _MIN_SCAN_COVERAGE * compute_area(page_box)]
    # An OCR layer is unpainted text over a scan, or any text under it.
    layer = [text for text in unpainted if any(contains_center(box, text.box) for box in images)]
    layer += [text for text in uncertain if any(contains_center(box, text.box) for box in scans)]
    return VisibleText(words, bool(layer) and _add_ocr_layer(page, page_box, layer, images, words))


def _list_shapes(objects: PageObjects) -> list[_Shape]:
    shapes = [_Shape(image.order, image.box) for image in objects.images + objects.shadings]
    for path in objects.paths:
        left, bottom, right, top = path.box
        if top - bottom > MAX_RULE_HEIGHT and right - left > 2:
            if get_draw_mode(path.handle)[0]:
                paint = get_fill(path.handle)
                is_opaque_rectangle = paint.alpha == 255 and native.count_segments(path.handle) <= 5
                shapes.append(_Shape(path.order, path.box, paint, is_opaque_rectangle))
            elif get_stroke_width(path.handle) > MAX_RULE_HEIGHT:
                shapes.append(_Shape(1 << 30, path.box))  # A thick line may hide text above or below it.
    return shapes


def _screen_texts(objects: PageObjects, page_box: Box) -> tuple[list[PageObject], list[PageObject]]:
    """Return the objects that may be hidden, and those that paint nothing."""
    uncertain, unpainted = [], []
    shapes, index = _list_shapes(objects), None
    for run in objects.runs:
        alpha = run.paint.alpha
        if run.mode in _UNPAINTED_MODES or (not alpha and run.mode == raw.FPDF_TEXTRENDERMODE_FILL):
            unpainted += run.list_objects()
            continue
        # Transparency at full alpha is a blend mode or a soft mask.
        is_plain = run.mode in _FILLED_MODES and not (run.is_transparent and alpha == 255)
        if is_plain and len(shapes) <= _MAX_SHAPES_PER_TEXT * len(run.boxes) and _is_run_visible(run, shapes):
            continue
        if index is None:
            index = _BandIndex[_Shape](page_box)
            for shape in sorted(shapes, key=lambda shape: -shape.order):
                index.add_item(shape.box, shape)
        for handle, box in zip(run.handles, run.boxes, strict=True):
            is_clear = is_plain and contains_box(run.clip, box, 1) and _has_contrast(run, box, index)
            if not is_clear and box[3] > box[1]:  # A space has no height.
                uncertain.append(PageObject(run.order, handle, box))
    return uncertain, unpainted


def _is_run_visible(run: TextRun, shapes: list[_Shape]) -> bool:
    """Whether `run` is unclipped and uncovered, and contrasts with the paper and with every shape that it touches."""
    left, bottom, right, top = box = unite_boxes(run.boxes)
    for order, other, paint, _ in shapes:
        touches = other[1] < top and bottom < other[3] and other[0] < right and left < other[2]
        if touches and (order > run.order or not _is_contrasting(run.paint, paint)):
            return False
    return contains_box(run.clip, box, 1) and _is_contrasting(run.paint, _PAPER)


def _is_contrasting(text: Paint, background: Paint | None) -> bool:
    if background is None:  # Dark text is taken to be legible on any image.
        return (255 - text.luminance) * text.alpha > _MIN_CONTRAST_ON_IMAGE * 255
    return abs(background.luminance - text.luminance) * text.alpha > _MIN_CLEAR_CONTRAST * 255


def _has_contrast(run: TextRun, box: Box, shapes: _BandIndex[_Shape]) -> bool:
    """Whether no shape covers the text of `run` in `box`, and its color differs from that of each shape under it."""
    left, middle, right = box[0] + 0.5, (box[1] + box[3]) / 2, box[2] - 0.5
    for order, other, paint, is_opaque_rectangle in shapes.list_items(box):  # From the top down.
        if other[0] < right and left < other[2] and other[1] < middle < other[3]:
            if order > run.order or not _is_contrasting(run.paint, paint):
                return False
            if is_opaque_rectangle and other[0] < left and right < other[2]:
                return True
    return _is_contrasting(run.paint, _PAPER)


def _group_disjoint(texts: list[PageObject], page_box: Box) -> list[list[PageObject]]:
    """Split `texts` into groups in which no two overlap, so that each changed pixel has one cause."""
    groups: list[list[PageObject]] = [[] for _ in range(_MAX_PASSES)]
    index = _BandIndex[tuple[Box, int]](page_box)
    for text in texts:
        box = text.box
        taken = {
            group
            for other, group in index.list_items(box)
            if other[0] < box[2]
            and box[0] < other[2]
            and compute_area(intersect_boxes(box, other)) > 0.2 * min(compute_area(box), compute_area(other))
        }
        group = min(set(range(_MAX_PASSES - 1)) - taken, default=_MAX_PASSES - 1)
        groups[group].append(text)
        index.add_item(box, (box, group))
    return list(filter(None, groups))


def _add_rendered_words(page: Any, groups: list[list[PageObject]], rules: Strikethroughs, words: WordsByAngle) -> None:
    for group in groups:
        viewport = Viewport(page, unite_boxes([text.box for text in group]), _SCALE, _MAX_SIDE_PIXELS)
        background = viewport.render_image()
        set_active(group, True)
        difference = ImageChops.difference(background, viewport.render_image()).convert("L")
        for angle, visible in extract_words(page, rules, partial(_is_glyph_visible, viewport, difference)).items():
            words[angle] += visible
        set_active(group, False)


def _is_glyph_visible(viewport: Viewport, difference: Image, character: str, box: Box) -> bool:
    left, bottom, right, top = box
    if character.isalnum():  # The edge of a covered glyph may still show, and so may its neighbor.
        x_margin, y_margin = (right - left) / 10, (top - bottom) / 4
        box = left + x_margin, bottom + y_margin, right - x_margin, top - y_margin
    else:
        box = left - 0.3, bottom - 0.5, right + 0.3, top + 0.5
    return _get_luminance_range(viewport.crop_image(difference, box))[1] >= _MIN_VISIBLE_CONTRAST


def _add_ocr_layer(page: Any, page_box: Box, layer: list[PageObject], images: list[Box], words: WordsByAngle) -> bool:
    """Add the words of `layer` if they are most of the text on `images`, except those over blank paper."""
    set_active(layer, True)
    hidden = _list_boxes(extract_words(page, Strikethroughs([], [])))
    set_active(layer, False)
    visible = [word for _, word, box in _list_boxes(words) if any(contains_center(image, box) for image in images)]
    if sum(len(word.text) for _, word, _ in hidden) <= 2 * sum(len(word.text) for word in visible):
        return False
    viewport = Viewport(page, unite_boxes([text.box for text in layer]), 1, _MAX_SIDE_PIXELS)
    scan = viewport.render_image().convert("L")
    ranges = (_get_luminance_range(viewport.crop_image(scan, box)) for _, _, box in hidden)
    inked = [item for item, (low, high) in zip(hidden, ranges, strict=True) if high - low >= _MIN_INK_CONTRAST]
    if len(inked) < _MIN_ALIGNED_RATIO * len(hidden):
        # Some OCR software does not position its words. A full-page layer is still the scan's text.
        if visible or sum(map(compute_area, images)) < _MIN_SCAN_COVERAGE * compute_area(page_box):
            return False
        inked = hidden
    for angle, word, _ in inked:
        words[angle].append(word)
    return True


def _list_boxes(words: WordsByAngle) -> list[tuple[int, Word, Box]]:
    return [(angle, word, compute_word_box(word, angle)) for angle, group in words.items() for word in group]


def _get_luminance_range(image: Image | None) -> tuple[int, int]:
    return cast("tuple[int, int]", image.getextrema()) if image else (0, 0)
