"""PDF text extraction and rendering with PDFium."""

import re
import string
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw
from PIL.Image import Image

from strictstream.documents.backends.layout.text import order_words
from strictstream.documents.backends.pdf.annotations import load_flattened_page, load_page
from strictstream.documents.backends.pdf.objects import PageObjects
from strictstream.documents.backends.pdf.page import PdfPage
from strictstream.documents.backends.pdf.rendering import Viewport, set_active
from strictstream.documents.backends.pdf.words import compute_word_box
from strictstream.documents.types import ImageRegion, Page, WordBox
from strictstream.text.errors import UnreadableError
from strictstream.text.normalization import normalize_unicode

_UNMAPPED_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd]")
_STREAM = re.compile(rb">>\s*stream\r?\n")
_DEFLATED = re.compile(rb"/Filter\s*\[?\s*/FlateDecode")
_NON_CONTENT_STREAM = re.compile(rb"/(Subtype|Type|Length1|N)\b")  # Images, fonts, profiles and embedded files.
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~\xa1-\xbf]")
_RULES_AND_SPACE = re.compile(r"[\s._=*\-–—·…\u2500-\u259f]+")
_ASCII_TEXT = (string.ascii_letters + string.digits).encode()
_OPTIONAL_CONTENT = re.compile(rb"/O(?:CG|bjStm)\b")  # An object stream may hold the definition of a layer.
_REGION_SCALE = 2.5  # 180 dpi.
_GRID = 10_000


def read_pdf(content: bytes, reserve_pages: Callable[[int], None]) -> list[Page]:
    """Call `reserve_pages` with the page count, then read each page as text or mark it as a scan."""
    pages: list[Page] = []
    seen_images: set[object] = set()
    with _open_pdf(content) as pdf:
        reserve_pages(len(pdf))
        _verify_streams(content)
        may_have_layers = bool(_OPTIONAL_CONTENT.search(content))
        for index in range(len(pdf)):
            with closing(PdfPage(pdf, index, may_have_layers)) as page:
                text = page.render_text()
                replaced, unmapped_count = _UNMAPPED_CHARACTER.subn("\ufffd", text)
                if _has_unmapped_font(text, unmapped_count) or page.is_scan(text, seen_images):
                    pages.append(Page(index + 1, "", scan=content))
                else:
                    regions = page.list_image_regions(seen_images)
                    source = content if regions else None
                    pages.append(Page(index + 1, normalize_unicode(replaced), image_regions=regions, source=source))
    return pages


def read_embedded_xml(content: bytes, max_count: int, max_bytes: int) -> list[bytes]:
    """Return the XML files among the first `max_count` embedded files, up to `max_bytes` in total."""
    files = []
    with closing(pdfium.PdfDocument(content)) as pdf:
        for index in range(min(pdf.count_attachments(), max_count)):
            with suppress(pdfium.PdfiumError):
                if (attachment := pdf.get_attachment(index)).get_name().lower().endswith(".xml"):
                    data = attachment.get_data()
                    if (max_bytes := max_bytes - len(data)) < 0:
                        return []
                    files.append(bytes(data))
    return files


def render_page(content: bytes, number: int, longest_side: int) -> Image:
    with _open_pdf(content) as pdf:
        page = load_page(pdf, number - 1)
        image: Image = page.render(scale=longest_side / max(page.get_size())).to_pil().convert("RGB")
        return image


def render_regions(content: bytes, number: int, regions: tuple[ImageRegion, ...], longest_side: int) -> list[Image]:
    """Render `regions` of page `number` without the page's text."""
    with _open_pdf(content) as pdf:
        page, _ = load_flattened_page(pdf, number - 1)
        set_active(PageObjects(page, may_have_layers=False).list_texts(), False)
        return [Viewport(page, region.box, _REGION_SCALE, longest_side).render_image() for region in regions]


def locate_words(content: bytes, number: int) -> list[WordBox]:
    """Return the word boxes of page `number`, in reading order."""
    boxes = []
    with _open_pdf(content) as pdf, closing(PdfPage(pdf, number - 1, bool(_OPTIONAL_CONTENT.search(content)))) as page:
        viewport = pdfium.PdfPosConv(page.page, (0, 0, _GRID, _GRID, 0))
        for angle, words in page.directions:
            for word in order_words(words):
                box = compute_word_box(word, angle)
                xs, ys = zip(viewport.to_bitmap(*box[:2]), viewport.to_bitmap(*box[2:]), strict=True)
                edges = (edge / _GRID for edge in (min(xs), min(ys), max(xs), max(ys)))
                boxes.append(WordBox(normalize_unicode(word.text), *edges))
    return boxes


@contextmanager
def _open_pdf(content: bytes) -> Iterator[Any]:
    # PDFium would silently repair a truncated file by omitting content or using an earlier revision.
    if b"%PDF-" not in content[:1024]:
        raise UnreadableError("the file is declared as a PDF, but has no %PDF- header")
    end = content.rfind(b"%%EOF")
    if end < 0 or re.search(rb"\d \d+ obj\b", content[end:]):
        raise UnreadableError("the PDF is truncated: its %%EOF marker is missing")
    try:
        pdf = pdfium.PdfDocument(content)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise UnreadableError("the PDF is encrypted: send a copy that opens without a password") from None
        raise UnreadableError("the PDF is corrupt and cannot be opened") from None
    with closing(pdf):
        if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
            raise UnreadableError("the PDF is an XFA form, which is unsupported: print it to a PDF")
        pdf.init_forms()
        yield pdf


def _verify_streams(content: bytes) -> None:
    """Reject a corrupt content stream, which PDFium would silently truncate."""
    if b"/Encrypt" in content:
        return
    position = 0
    while (start := _STREAM.search(content, position)) and (position := content.find(b"endstream", start.end())) > 0:
        dictionary = content[max(0, start.start() - 500) : start.start()].rpartition(b"obj")[2]
        if _DEFLATED.search(dictionary) and not _NON_CONTENT_STREAM.search(dictionary):
            try:
                zlib.decompressobj().decompress(content[start.end() : position].rstrip(b"\r\n"))
            except zlib.error:
                raise UnreadableError("the PDF is corrupt: a content stream fails to decompress") from None


def _has_unmapped_font(text: str, unmapped_count: int) -> bool:
    """A font without a Unicode map yields control codes and punctuation in place of letters."""
    if not unmapped_count and len(text.encode(errors="ignore").translate(None, _ASCII_TEXT)) < len(text) / 2:
        return False
    characters = _RULES_AND_SPACE.sub("", text)
    if len(characters) < 20:
        return False
    return unmapped_count > 0.1 * len(characters) or len(_PUNCTUATION.findall(characters)) > 0.5 * len(characters)
