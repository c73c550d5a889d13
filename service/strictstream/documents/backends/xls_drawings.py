"""The text boxes, pictures and charts of an XLS file, which xlrd skips. The formats are MS-XLS and MS-ODRAW."""

import struct
import zlib
from collections.abc import Iterator
from typing import Any

import olefile

from strictstream.documents.backends.drawings import CHART_NOTICE, build_object_error, describe_vector_picture
from strictstream.documents.backends.sheets import Sheet
from strictstream.documents.types import InlineFile

# BIFF records.
_BOF, _EOF, _CONTINUE, _OBJECT, _TEXT, _DRAWING_GROUP, _DRAWING = 0x809, 0x0A, 0x3C, 0x5D, 0x1B6, 0xEB, 0xEC
_CHART_TYPE, _COMMENT_TYPE = 5, 25
# OfficeArt records.
_PICTURE_ENTRY, _PROPERTIES, _CHILD_ANCHOR, _ANCHOR = 0xF007, 0xF00B, 0xF00F, 0xF010
_PICTURE_PROPERTY, _FLAGS_PROPERTY, _HIDDEN_FLAGS = 0x104, 0x3BF, 0x20002
_METAFILES = (0xF01A, 0xF01B, 0xF01C)
_RASTER_EXTENSIONS = {0xF01D: "jpeg", 0xF02A: "jpeg", 0xF01E: "png", 0xF029: "tiff"}
_MAX_METAFILE_BYTES = 1_000_000  # Only this much is searched for amounts.
_WIDTH_UNITS_PER_PIXEL, _TWIPS_PER_PIXEL = 256 / 7, 15


class XlsDrawings:
    def __init__(self, content: bytes) -> None:
        with olefile.OleFileIO(content) as file:
            if any(path[0].startswith("MBD") for path in file.listdir()):
                raise build_object_error("workbook")
            self._stream = file.openstream("Workbook").read() if file.exists("Workbook") else b""
        group = b"".join(b"".join(parts) for kind, parts in self._iter_records(0) if kind == _DRAWING_GROUP)
        self._pictures = [body for kind, _, body in _iter_art_records(group) if kind == _PICTURE_ENTRY]

    def add_to_sheet(self, sheet: Sheet, source: Any) -> None:
        """`source` is the xlrd sheet."""
        object_type, drawing = 0, list[bytes]()
        for kind, parts in self._iter_records(source.book._sh_abs_posn[source.number] - source.book.base):
            if kind == _DRAWING:
                drawing += parts
            elif kind == _OBJECT:
                (object_type,) = struct.unpack_from("<H", parts[0], 4)
                sheet.notes += [CHART_NOTICE] * (object_type == _CHART_TYPE)
                drawing += parts[1:]  # Past a record's size limit, Excel continues the drawing here.
            elif kind == _TEXT:
                text, part_count = _read_text(parts)
                sheet.notes += [text] * (object_type != _COMMENT_TYPE)
                drawing += parts[part_count:]
        properties: dict[int, int] = {}
        size = 0.0, 0.0  # A picture in a group has the group's.
        for kind, count, body in _iter_art_records(b"".join(drawing)):
            if kind == _PROPERTIES:
                properties = {key & 0x3FFF: value for key, value in struct.iter_unpack("<HI", body[: 6 * count])}
            elif kind == _ANCHOR:
                size = _measure_anchor(body, source)
            number = properties.get(_PICTURE_PROPERTY, 0) if kind in (_ANCHOR, _CHILD_ANCHOR) else 0
            if 0 < number <= len(self._pictures) and ~properties.get(_FLAGS_PROPERTY, 0) & _HIDDEN_FLAGS:
                self._add_picture(sheet, number, *size)

    def _add_picture(self, sheet: Sheet, number: int, width: float, height: float) -> None:
        entry = self._pictures[number - 1]
        for kind, instance, body in _iter_art_records(entry[36 + entry[33] :]):
            data = body[16 * (1 + instance % 2) :]  # After one or two hashes.
            if extension := _RASTER_EXTENSIONS.get(kind):
                sheet.files.append(InlineFile(f"image{number}.{extension}", data[1:], display_width=width))
            else:
                is_deflated = kind in _METAFILES and data[32] == 0
                content = zlib.decompressobj().decompress(data[34:], _MAX_METAFILE_BYTES) if is_deflated else data
                sheet.notes.append(describe_vector_picture(content, width, height))

    def _iter_records(self, offset: int) -> Iterator[tuple[int, list[bytes]]]:
        """Yield the drawing records of the substream at `offset`, each with its continuations, but not a chart's."""
        stream, depth, kind, parts = self._stream, 0, 0, list[bytes]()
        while offset + 4 <= len(stream):
            next_kind, size = struct.unpack_from("<HH", stream, offset)
            if next_kind != _CONTINUE:
                if depth == 1 and kind in (_OBJECT, _TEXT, _DRAWING_GROUP, _DRAWING):
                    yield kind, parts
                kind, parts = next_kind, []
                if not (depth := depth + (kind == _BOF) - (kind == _EOF)):
                    return
            parts.append(stream[offset + 4 : (offset := offset + 4 + size)])


def _read_text(parts: list[bytes]) -> tuple[str, int]:
    """Return a text box's text, and the number of `parts` that it and its formatting take."""
    length, formatting_bytes = struct.unpack_from("<HH", parts[0], 10)
    encoded, index = b"", 1
    while len(encoded) < 2 * length and index < len(parts):
        is_wide, data = parts[index][0], parts[index][1:]
        encoded, index = encoded + (data if is_wide else data.decode("latin-1").encode("utf-16-le")), index + 1
    return encoded.decode("utf-16-le", "replace"), index + bool(formatting_bytes)


def _iter_art_records(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Yield the type, instance and body of each record that is no container, in depth-first order."""
    offset = 0
    while offset + 8 <= len(data):
        header, kind, size = struct.unpack_from("<HHI", data, offset)
        offset += 8
        if header & 0xF != 0xF:
            yield kind, header >> 4, data[offset : (offset := offset + size)]


def _measure_anchor(anchor: bytes, source: Any) -> tuple[float, float]:
    """Return the width and height in pixels. A corner is a cell, and an offset in 1/1024 and 1/256 of its size."""
    left, left_offset, top, top_offset, right, right_offset, bottom, bottom_offset = struct.unpack_from(
        "<8H", anchor, 2
    )

    def get_height(row: int) -> int:
        return int(source.rowinfo_map[row].height if row in source.rowinfo_map else source.default_row_height or 255)

    get_width = source.computed_column_width
    width = (
        sum(map(get_width, range(left, right)))
        + (get_width(right) * right_offset - get_width(left) * left_offset) / 1024
    )
    height = (
        sum(map(get_height, range(top, bottom)))
        + (get_height(bottom) * bottom_offset - get_height(top) * top_offset) / 256
    )
    return width / _WIDTH_UNITS_PER_PIXEL, height / _TWIPS_PER_PIXEL
