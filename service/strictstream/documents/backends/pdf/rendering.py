"""Renders a region of a page, to compare it or to pass it to OCR."""

import math
from collections.abc import Iterable
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw
from PIL.Image import Image

from strictstream.documents.backends.pdf import native
from strictstream.documents.backends.pdf.native import Box
from strictstream.documents.backends.pdf.objects import PageObject


class Viewport:
    """The pixels of `region` at `scale` pixels per point, reduced to fit the page into `max_side` pixels."""

    def __init__(self, page: Any, region: Box, scale: float, max_side: int) -> None:
        self._page = page
        scale = min(scale, max_side / max(page.get_size()))
        self._width, self._height = (max(1, math.ceil(side * scale)) for side in page.get_size())
        self._to_device = pdfium.PdfPosConv(page, (0, 0, self._width, self._height, 0)).to_bitmap
        self._left = self._top = 0
        left, top, right, bottom = self.convert_box(region)
        self._left, self._top = max(0, left - 1), max(0, top - 1)
        self._size = max(1, min(self._width, right + 1) - self._left), max(1, min(self._height, bottom + 1) - self._top)

    def convert_box(self, box: Box) -> tuple[int, int, int, int]:
        """Return the left, top, right and bottom pixel of `box`. It is at least one pixel wide and high."""
        xs, ys = zip(self._to_device(box[0], box[1]), self._to_device(box[2], box[3]), strict=True)
        left, top = min(xs) - self._left, min(ys) - self._top
        return left, top, max(max(xs) - self._left, left + 1), max(max(ys) - self._top, top + 1)

    def crop_image(self, image: Image, box: Box) -> Image | None:
        """Return the part of a result of `render_image` that is in `box`, if any."""
        left, top, right, bottom = self.convert_box(box)
        left, top, right, bottom = max(0, left), max(0, top), min(image.width, right), min(image.height, bottom)
        return image.crop((left, top, right, bottom)) if left < right and top < bottom else None

    def render_image(self) -> Image:
        bitmap = pdfium.PdfBitmap.new_native(*self._size, raw.FPDFBitmap_BGR)
        bitmap.fill_rect((255, 255, 255, 255), 0, 0, *self._size)
        raw.FPDF_RenderPageBitmap(bitmap, self._page, -self._left, -self._top, self._width, self._height, 0, 0)
        image: Image = bitmap.to_pil()
        return image


def set_active(objects: Iterable[PageObject], active: bool) -> None:
    """An inactive object is neither rendered nor part of a text page."""
    for page_object in objects:
        native.set_active(page_object.handle, active)
