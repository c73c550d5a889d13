"""Lists the text, paths and images of a page in painting order, with form XObjects expanded."""

import ctypes
import zlib
from collections.abc import Iterator
from functools import lru_cache
from itertools import compress, count, groupby, islice, repeat, starmap
from operator import eq, sub
from typing import Any, NamedTuple

import pypdfium2.raw as raw
from pypdfium2 import PdfMatrix

from strictstream.documents.backends.pdf import native
from strictstream.documents.backends.pdf.native import BatchOutput, Box, Handle, Output

_BOXES, _COLORS = BatchOutput("f"), BatchOutput("I")
_POINT, _MATRIX, _WIDTH = Output(2, "f"), Output(6, "f"), Output(1, "f")
_COLOR, _PAIR, _NAME = Output(4, "I"), Output(2, "i"), Output(4, "H")
_NAME_LENGTH = ctypes.byref(ctypes.c_ulong())
_OPTIONAL_CONTENT = (ord("O"), ord("C"), 0)


class Paint(NamedTuple):
    luminance: float  # From 0 (black) to 255.
    alpha: int


class PageObject(NamedTuple):
    order: int
    handle: Handle
    box: Box


class TextRun(NamedTuple):
    """Consecutive text objects with the same graphics state. Some producers write an object for each glyph."""

    order: int
    handles: list[Handle]
    boxes: list[Box]
    clip: Box  # Empty if only rendering can tell where the text shows.
    mode: int
    paint: Paint
    is_transparent: bool

    def list_objects(self) -> list[PageObject]:
        return list(map(PageObject, repeat(self.order), self.handles, self.boxes))


_BLACK = (0, 0, 0, 255)  # The initial graphics state.
_EMPTY_BOX = (0.0, 0.0, 0.0, 0.0)


class PageObjects:
    def __init__(self, page: Any, may_have_layers: bool) -> None:
        self.runs: list[TextRun] = []
        self.paths: list[PageObject] = []
        self.images: list[PageObject] = []
        self.shadings: list[PageObject] = []
        self._may_have_layers, self._order = may_have_layers, 0
        indexes = range(raw.FPDFPage_CountObjects(page))
        handles = list(map(native.get_page_object, repeat(native.get_handle(page)), indexes))
        self._add_objects(handles, None, page.get_bbox())

    def list_texts(self) -> list[PageObject]:
        return [text for run in self.runs for text in run.list_objects()]

    def _add_objects(self, handles: list[Handle], matrix: PdfMatrix | None, clip: Box) -> None:
        boxes = _BOXES.call_function(native.get_object_bounds, handles, _EMPTY_BOX)
        boxes = list(starmap(matrix.on_rect, boxes)) if matrix else boxes
        kinds = list(map(native.get_object_type, handles))
        states = self._iter_text_states(list(compress(handles, map(eq, kinds, repeat(raw.FPDF_PAGEOBJ_TEXT)))))
        others = {raw.FPDF_PAGEOBJ_PATH: self.paths, raw.FPDF_PAGEOBJ_IMAGE: self.images}
        clips = {None: clip}
        end = 0
        for kind, group in groupby(kinds):
            start, end = end, end + len(list(group))
            if kind == raw.FPDF_PAGEOBJ_TEXT:
                for (clip_key, is_optional, mode, color, is_transparent), run in groupby(islice(states, end - start)):
                    if clip_key not in clips:
                        clips[clip_key] = _compute_clip(handles[start], matrix, clip)
                    span = slice(start, start := start + len(list(run)))
                    state = _EMPTY_BOX if is_optional else clips[clip_key], mode, _convert_color(color), is_transparent
                    self.runs.append(TextRun(self._order, handles[span], boxes[span], *state))
            elif kind == raw.FPDF_PAGEOBJ_FORM:
                for handle in handles[start:end]:
                    self._add_form(handle, matrix, clip)
            else:
                orders = count(self._order + 1)
                others.get(kind, self.shadings).extend(
                    map(PageObject, orders, handles[start:end], boxes[start:end], strict=False)
                )
                self._order += end - start + 1

    def _iter_text_states(self, handles: list[Handle]) -> Iterator[tuple[Any, ...]]:
        clips = list(map(native.get_clip, handles))
        last_indexes = map(sub, map(native.count_clip_paths, clips), repeat(1))
        return zip(
            map(native.get_clip_segment_address, clips, last_indexes, repeat(0)),  # Shared under the same clip.
            map(_is_optional_content, handles) if self._may_have_layers else repeat(False),
            map(native.get_render_mode, handles),
            _COLORS.call_function(native.get_fill_color, handles, _BLACK),
            map(native.has_transparency, handles),
            strict=False,
        )

    def _add_form(self, form: Handle, matrix: PdfMatrix | None, clip: Box) -> None:
        is_faded = get_fill(form).alpha < 255 and native.has_transparency(form)
        clip = _EMPTY_BOX if self._may_have_layers or is_faded else _compute_clip(form, matrix, clip)
        native.get_object_matrix(form, _MATRIX.pointers[0])
        inner = PdfMatrix(*_MATRIX.unpack(_MATRIX.buffer))
        indexes = map(ctypes.c_ulong, range(native.count_form_objects(form)))
        children = list(map(native.get_form_object, repeat(form), indexes))
        self._add_objects(children, inner.multiply(matrix) if matrix else inner, clip)


def get_fill(handle: Handle) -> Paint:
    return _convert_color(_COLOR.unpack(_COLOR.buffer) if native.get_fill_color(handle, *_COLOR.pointers) else _BLACK)


def get_stroke(handle: Handle) -> Paint:
    return _convert_color(_COLOR.unpack(_COLOR.buffer) if native.get_stroke_color(handle, *_COLOR.pointers) else _BLACK)


def get_draw_mode(path: Handle) -> tuple[int, int]:
    """Return whether `path` is filled, and whether it is stroked."""
    native.get_draw_mode(path, *_PAIR.pointers)
    return _PAIR.unpack(_PAIR.buffer)


def get_stroke_width(path: Handle) -> float:
    """Return the width in the coordinates of the path's container."""
    native.get_stroke_width(path, _WIDTH.pointers[0])
    native.get_object_matrix(path, _MATRIX.pointers[0])
    a, b, c, d, _, _ = _MATRIX.unpack(_MATRIX.buffer)
    return float(_WIDTH.unpack(_WIDTH.buffer)[0] * abs(a * d - b * c) ** 0.5)


def get_image_key(image: Handle) -> tuple[int, int, int]:
    """Return the width and height in pixels and a checksum of the encoded data, which identify a repeated image."""
    native.get_image_size(image, *_PAIR.pointers)
    width, height = _PAIR.unpack(_PAIR.buffer)
    data = ctypes.create_string_buffer(native.get_image_data(image, None, ctypes.c_ulong(0)))
    native.get_image_data(image, data, ctypes.c_ulong(len(data)))
    return width, height, zlib.crc32(data)


def intersect_boxes(a: Box, b: Box) -> Box:
    return max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])


def unite_boxes(boxes: list[Box]) -> Box:
    lefts, bottoms, rights, tops = zip(*boxes, strict=True)
    return min(lefts), min(bottoms), max(rights), max(tops)


def compute_area(box: Box) -> float:
    return max(0, box[2] - box[0]) * max(0, box[3] - box[1])


def contains_box(outer: Box, inner: Box, margin: float = 0.5) -> bool:
    return (
        outer[0] - margin <= inner[0]
        and outer[1] - margin <= inner[1]
        and inner[2] <= outer[2] + margin
        and inner[3] <= outer[3] + margin
    )


def contains_center(outer: Box, inner: Box) -> bool:
    return outer[0] <= (inner[0] + inner[2]) / 2 <= outer[2] and outer[1] <= (inner[1] + inner[3]) / 2 <= outer[3]


@lru_cache(maxsize=256)
def _convert_color(color: tuple[int, int, int, int]) -> Paint:
    red, green, blue, alpha = color
    return Paint(0.3 * red + 0.59 * green + 0.11 * blue, alpha)


def _compute_clip(handle: Handle, matrix: PdfMatrix | None, clip: Box) -> Box:
    clip_path = native.get_clip(handle)
    for path_index in range(native.count_clip_paths(clip_path)):
        points = []
        for index in range(native.count_clip_segments(clip_path, path_index)):
            native.get_segment_point(native.get_clip_segment(clip_path, path_index, index), *_POINT.pointers)
            points.append(_POINT.unpack(_POINT.buffer))
        if not points:
            return _EMPTY_BOX
        xs, ys = zip(*points, strict=True)
        if len({round(x, 1) for x in xs}) > 2 or len({round(y, 1) for y in ys}) > 2:
            return _EMPTY_BOX  # Not a rectangle.
        box = min(xs), min(ys), max(xs), max(ys)
        clip = intersect_boxes(clip, matrix.on_rect(*box) if matrix else box)
    return clip


def _is_optional_content(handle: Handle) -> bool:
    for index in range(native.count_marks(handle)):
        _NAME.buffer[0] = b"\0"  # A longer name leaves the buffer unchanged.
        mark = native.get_mark(handle, ctypes.c_ulong(index))
        native.get_mark_name(mark, _NAME.pointers[0], ctypes.c_ulong(len(_NAME.buffer)), _NAME_LENGTH)
        if _NAME.unpack(_NAME.buffer)[:3] == _OPTIONAL_CONTENT:
            return True
    return False
