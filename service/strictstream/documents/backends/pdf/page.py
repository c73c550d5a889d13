"""Reads one page: its visible words, its marks, and the images that may hold more text."""

import re
from typing import Any

from strictstream.documents.backends.layout.lines import Word, mark_superscripts
from strictstream.documents.backends.layout.text import render_layout
from strictstream.documents.backends.pdf import native
from strictstream.documents.backends.pdf.annotations import load_flattened_page
from strictstream.documents.backends.pdf.checkboxes import find_checkboxes
from strictstream.documents.backends.pdf.native import Box
from strictstream.documents.backends.pdf.objects import (
    PageObjects,
    compute_area,
    contains_center,
    get_image_key,
    intersect_boxes,
    unite_boxes,
)
from strictstream.documents.backends.pdf.outlines import find_outline_blocks
from strictstream.documents.backends.pdf.strikethrough import Strikethroughs
from strictstream.documents.backends.pdf.visibility import extract_visible_words
from strictstream.documents.backends.pdf.words import compute_word_box
from strictstream.documents.types import ImageRegion
from strictstream.text.markup import format_deleted, merge_deleted

_ICON = re.compile(r"(?<!\S)[\ue000-\uf8ff] ")
# A scanner's header, a footer or a "received" stamp is below one of these.
_MIN_BODY_CHARACTERS, _MIN_BODY_LINES = 200, 5
_MAX_PATH_SEGMENTS = 500  # A page with no text and more segments than this has text converted to outlines.
_MIN_SCAN_COVERAGE = 0.3
_MIN_OUTLINE_COVERAGE = 0.1  # The box of outlined text has no margins, unlike a scan.
_MIN_IMAGE_WIDTH, _MIN_IMAGE_HEIGHT = 30, 7  # In points. A smaller image is an icon or a rule.
_MIN_IMAGE_PIXELS = 8
_MAX_IMAGE_REGIONS = 8  # More are read as one.


class PdfPage:
    def __init__(self, pdf: Any, index: int, may_have_layers: bool) -> None:
        self.page, annotations = load_flattened_page(pdf, index)
        self._box: Box = self.page.get_bbox()
        self._objects = PageObjects(self.page, may_have_layers)
        rules = Strikethroughs(self._objects.paths, annotations.strikeouts)
        words, self._has_ocr_layer = extract_visible_words(self.page, self._box, self._objects, rules)
        for word in rules.list_deleted_words():
            word.text = format_deleted(word.text)
        for box in annotations.opaque_boxes:
            words[0] = [word for word in words[0] if not contains_center(box, compute_word_box(word, 0))]
        for group in words.values():
            mark_superscripts(group)
        words[0] += find_checkboxes(self._objects.paths, words[0]) + annotations.words
        self.directions: list[tuple[int, list[Word]]] = sorted(
            ((angle, group) for angle, group in words.items() if group), key=lambda direction: -len(direction[1])
        )

    def close(self) -> None:
        self.page.close()

    def render_text(self) -> str:
        text = merge_deleted("\n".join(render_layout(words) for _, words in self.directions))
        return text if text.isascii() else _ICON.sub("", text)

    def is_scan(self, text: str, seen_images: set[object]) -> bool:
        """Whether the content is images or paths. `seen_images`, those on earlier text pages, are backgrounds."""
        if self._has_ocr_layer or (len(text) >= _MIN_BODY_CHARACTERS and text.count("\n") >= _MIN_BODY_LINES):
            return False
        images = [image for image in self._objects.images if get_image_key(image.handle) not in seen_images]
        coverage = sum(compute_area(image.box) for image in images) / compute_area(self._box)
        if text.strip():
            return coverage > _MIN_SCAN_COVERAGE
        segment_count = sum(native.count_segments(path.handle) for path in self._objects.paths)
        return coverage > 0.05 or segment_count > _MAX_PATH_SEGMENTS

    def list_image_regions(self, seen_images: set[object]) -> tuple[ImageRegion, ...]:
        """Return the images that are large enough to hold text and not in `seen_images`, and add them to it.

        A block of outlined text counts as an image.
        """
        if self._has_ocr_layer:
            return ()
        keyed = [(get_image_key(image.handle), intersect_boxes(image.box, self._box)) for image in self._objects.images]
        boxes: list[Box] = []
        for key, box in keyed:
            if key not in seen_images and max(key[:2]) >= _MIN_IMAGE_PIXELS and compute_area(box):
                # Some producers cut an image into strips.
                touches = boxes and compute_area(intersect_boxes(boxes[-1], (box[0], box[1] - 1, box[2], box[3] + 1)))
                boxes.append(unite_boxes([boxes.pop(), box]) if touches else box)
        seen_images.update(key for key, _ in keyed)
        boxes = [box for box in boxes if box[2] - box[0] >= _MIN_IMAGE_WIDTH and box[3] - box[1] >= _MIN_IMAGE_HEIGHT]
        boxes = boxes if len(boxes) <= _MAX_IMAGE_REGIONS else [unite_boxes(boxes)]
        blocks = [intersect_boxes(box, self._box) for box in find_outline_blocks(self._objects.paths)]
        new_blocks = [box for box in blocks if compute_area(box) and box not in seen_images]
        seen_images.update(box for box in blocks if not self._create_region(box, _MIN_OUTLINE_COVERAGE).is_required)
        return (
            *(self._create_region(box, _MIN_SCAN_COVERAGE) for box in boxes),
            *(self._create_region(box, _MIN_OUTLINE_COVERAGE) for box in new_blocks),
        )

    def _create_region(self, box: Box, min_coverage: float) -> ImageRegion:
        height = ((box[1] + box[3]) / 2 - self._box[1]) / (self._box[3] - self._box[1])
        position = "top" if height > 2 / 3 else "bottom" if height < 1 / 3 else "middle"
        is_large = compute_area(box) > min_coverage * compute_area(self._box)
        is_required = is_large and not any(contains_center(box, text.box) for text in self._objects.list_texts())
        return ImageRegion(box, position, is_required)
