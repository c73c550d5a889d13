"""Finds blocks of text that are drawn as filled curves, which only OCR or a vision model can read."""

from itertools import islice

import pypdfium2.raw as raw

from strictstream.documents.backends.pdf import native
from strictstream.documents.backends.pdf.native import Box
from strictstream.documents.backends.pdf.objects import PageObject, get_draw_mode, unite_boxes

_MIN_GLYPH_SEGMENTS = 12
_MIN_BLOCK_SEGMENTS = 1500  # About 60 letters. A logo has fewer.
_MAX_LINE_GAP = 60  # In points.
_SAMPLED_SEGMENTS = 64


def find_outline_blocks(paths: list[PageObject]) -> list[Box]:
    counted = [(path, count) for path in paths if (count := native.count_segments(path.handle)) >= _MIN_GLYPH_SEGMENTS]
    if sum(count for _, count in counted) < _MIN_BLOCK_SEGMENTS:
        return []
    blocks: list[tuple[Box, int]] = []
    for path, count in sorted(counted, key=lambda pair: pair[0].box[1]):
        if get_draw_mode(path.handle)[0] and _has_curve(path, count):
            is_adjacent = bool(blocks) and path.box[1] - blocks[-1][0][3] <= _MAX_LINE_GAP
            box, total = blocks.pop() if is_adjacent else (path.box, 0)
            blocks.append((unite_boxes([box, path.box]), total + count))
    return [box for box, total in reversed(blocks) if total >= _MIN_BLOCK_SEGMENTS]


def _has_curve(path: PageObject, segment_count: int) -> bool:
    """A barcode or a QR code has only straight lines."""
    indexes = islice(range(0, segment_count, max(1, segment_count // _SAMPLED_SEGMENTS)), _SAMPLED_SEGMENTS)
    segments = (native.get_path_segment(path.handle, index) for index in indexes)
    return any(native.get_segment_type(segment) == raw.FPDF_SEGMENT_BEZIERTO for segment in segments)
