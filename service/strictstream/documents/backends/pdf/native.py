"""Low-overhead bindings for the PDFium functions that are called for each character or page object.

They declare no argument types and keep the GIL, which halves the cost of a call. Pass only `Handle` instances,
`byref` results and C integers.
"""

import ctypes
import struct
from typing import Any

import pypdfium2.raw as raw

Box = tuple[float, float, float, float]  # Left, bottom, right and top, in page coordinates.


class Handle(ctypes.c_void_p):
    """A pointer that ctypes returns without converting it to an integer."""


def get_handle(wrapper: Any) -> Handle:
    return ctypes.cast(wrapper.raw, Handle)


def _bind_function(function: Any, result_type: Any = ctypes.c_int) -> Any:
    bound: Any = ctypes.PYFUNCTYPE(result_type)(ctypes.cast(function, ctypes.c_void_p).value or 0)
    bound.argtypes = None
    return bound


class Output:
    """A reusable buffer for `count` output parameters of the `struct` type `code`. It is not thread-safe."""

    def __init__(self, count: int, code: str) -> None:
        size = struct.calcsize(code)
        self.buffer = ctypes.create_string_buffer(count * size)
        self.pointers = tuple(ctypes.byref(self.buffer, index * size) for index in range(count))
        self.unpack = struct.Struct(f"{count}{code}").unpack


class BatchOutput:
    """Calls a function with four output parameters for many handles, with no Python code between the calls."""

    _SIZE = 512

    def __init__(self, code: str) -> None:
        self._output = Output(4 * self._SIZE, code)
        self._columns = [self._output.pointers[index::4] for index in range(4)]
        self._iter_unpack, self._item_size = struct.Struct(4 * code).iter_unpack, struct.calcsize(4 * code)

    def call_function(self, function: Any, handles: list[Handle], default: Any) -> list[Any]:
        """Return a tuple of the outputs for each handle, or `default` where `function` fails."""
        results: list[Any] = []
        for start in range(0, len(handles), self._SIZE):
            successes = list(map(function, handles[start : start + self._SIZE], *self._columns, strict=False))
            values = self._iter_unpack(memoryview(self._output.buffer)[: len(successes) * self._item_size])
            if not all(successes):
                values = (value if success else default for value, success in zip(values, successes, strict=True))
            results += values
        return results


get_page_object = _bind_function(raw.FPDFPage_GetObject, Handle)
count_form_objects = _bind_function(raw.FPDFFormObj_CountObjects)
get_form_object = _bind_function(raw.FPDFFormObj_GetObject, Handle)
get_object_type = _bind_function(raw.FPDFPageObj_GetType)
get_object_bounds = _bind_function(raw.FPDFPageObj_GetBounds)
get_object_matrix = _bind_function(raw.FPDFPageObj_GetMatrix)
get_fill_color = _bind_function(raw.FPDFPageObj_GetFillColor)
get_stroke_color = _bind_function(raw.FPDFPageObj_GetStrokeColor)
get_stroke_width = _bind_function(raw.FPDFPageObj_GetStrokeWidth)
has_transparency = _bind_function(raw.FPDFPageObj_HasTransparency)
set_active = _bind_function(raw.FPDFPageObj_SetIsActive)
count_marks = _bind_function(raw.FPDFPageObj_CountMarks)
get_mark = _bind_function(raw.FPDFPageObj_GetMark, Handle)
get_mark_name = _bind_function(raw.FPDFPageObjMark_GetName)
get_render_mode = _bind_function(raw.FPDFTextObj_GetTextRenderMode)
get_clip = _bind_function(raw.FPDFPageObj_GetClipPath, Handle)
count_clip_paths = _bind_function(raw.FPDFClipPath_CountPaths)
count_clip_segments = _bind_function(raw.FPDFClipPath_CountPathSegments)
get_clip_segment = _bind_function(raw.FPDFClipPath_GetPathSegment, Handle)
get_clip_segment_address = _bind_function(raw.FPDFClipPath_GetPathSegment, ctypes.c_void_p)
get_segment_point = _bind_function(raw.FPDFPathSegment_GetPoint)
count_segments = _bind_function(raw.FPDFPath_CountSegments)
get_path_segment = _bind_function(raw.FPDFPath_GetPathSegment, Handle)
get_segment_type = _bind_function(raw.FPDFPathSegment_GetType)
get_draw_mode = _bind_function(raw.FPDFPath_GetDrawMode)
get_image_size = _bind_function(raw.FPDFImageObj_GetImagePixelSize)
get_image_data = _bind_function(raw.FPDFImageObj_GetImageDataRaw, ctypes.c_ulong)

get_char_code = _bind_function(raw.FPDFText_GetUnicode, ctypes.c_uint)
get_char_object = _bind_function(raw.FPDFText_GetTextObject, ctypes.c_void_p)
get_char_origin = _bind_function(raw.FPDFText_GetCharOrigin)
get_char_matrix = _bind_function(raw.FPDFText_GetMatrix)
get_glyph_box = _bind_function(raw.FPDFText_GetCharBox)
get_loose_box = _bind_function(raw.FPDFText_GetLooseCharBox)
get_font_size = _bind_function(raw.FPDFText_GetFontSize, ctypes.c_double)
is_generated = _bind_function(raw.FPDFText_IsGenerated)
