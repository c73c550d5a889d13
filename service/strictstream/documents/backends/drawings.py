"""Charts and vector pictures, which cannot be read. Each leaves a notice in the text, or fails the document."""

import re

from strictstream.text.errors import UnreadableError

CHART_NOTICE = "[Chart, not read]"
MIN_DOCUMENT_PIXELS = 300 * 300
MAX_BANNER_HEIGHT = 320
_PICTURE_NOTICE = "[Vector picture, not read]"
_VECTOR_NAME = re.compile(r"\.([ew]m[fz]|pi?ct|eps|sv[gm])$", re.IGNORECASE)
_EMF_AMOUNT = re.compile(rb"\d\0[.,]\0\d\0\d\0(?![\d.,]\0)")  # EMF stores text as UTF-16.
_LENGTH = re.compile(r"([0-9]+(?:\.[0-9]+)?)(cm|mm|in|pt|px)")
_PIXELS_PER_UNIT = {"cm": 37.8, "mm": 3.78, "in": 96, "pt": 4 / 3, "px": 1}


def is_vector_picture(name: str) -> bool:
    return bool(_VECTOR_NAME.search(name))


def parse_pixels(length: str) -> float:
    """Convert a length such as `2.5cm` to CSS pixels, or return 0."""
    return float(match[1]) * _PIXELS_PER_UNIT[match[2]] if (match := _LENGTH.fullmatch(length)) else 0


def describe_vector_picture(content: bytes, width: float, height: float, *, is_letterhead: bool = False) -> str:
    """Return the notice for a logo or a banner. Raise UnreadableError for what may be a pasted page or table.

    `width` and `height` are the displayed size in CSS pixels, or 0 if unknown.
    """
    is_banner = width >= 3 * height and height <= MAX_BANNER_HEIGHT
    is_decoration = width * height > 0 and (width * height < MIN_DOCUMENT_PIXELS or is_banner)
    if is_letterhead or (is_decoration and len(_EMF_AMOUNT.findall(content)) < 2):
        return _PICTURE_NOTICE
    raise UnreadableError("a vector picture (EMF, WMF) may be the document, and cannot be read: send the file as PDF")


def build_object_error(format_name: str) -> UnreadableError:
    return UnreadableError(f"the {format_name} has an embedded OLE object, which may be the document: send it as PDF")
