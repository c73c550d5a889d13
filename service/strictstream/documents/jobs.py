"""The functions that `DocumentService` runs in the sandbox. Importing this module loads the native libraries."""

from io import BytesIO

from PIL.Image import Image

from strictstream.documents.backends import dom, ocr, pdfium, pillow  # noqa: F401 - dom is preloaded for HtmlReader.
from strictstream.documents.readers.attachments import read_files
from strictstream.documents.readers.base import PageQuotaError, ReadContext
from strictstream.documents.readers.image import IMAGE_SIGNATURE
from strictstream.documents.types import Document, ImageRegion, Page, WordBox
from strictstream.text.errors import UnreadableError


def read_pages(document: Document, context: ReadContext) -> list[Page] | None:
    """Return the pages, or None as soon as their count exceeds `context.page_quota`."""
    try:
        return [*context.read_pages(document.content, document.media_type), *read_files(document.attachments, context)]
    except PageQuotaError:
        return None


def recognize_text(content: bytes, page_number: int, context: ReadContext) -> str:
    return ocr.extract_text(_rasterize_page(content, page_number, context))


def encode_jpeg(content: bytes, page_number: int, context: ReadContext) -> bytes:
    return _encode_image(_rasterize_page(content, page_number, context))


def recognize_regions(content: bytes, page_number: int, regions: tuple[ImageRegion, ...]) -> list[str]:
    images = pdfium.render_regions(content, page_number, regions, pillow.MAX_SIDE_PIXELS)
    return list(map(ocr.extract_region_text, images))


def encode_regions(content: bytes, page_number: int, regions: tuple[ImageRegion, ...]) -> list[bytes]:
    return list(map(_encode_image, pdfium.render_regions(content, page_number, regions, pillow.MAX_SIDE_PIXELS)))


def render_page(document: Document, attachment: str | None, page_number: int, context: ReadContext) -> bytes:
    return encode_jpeg(_extract_paged_file(document, attachment, context), page_number, context)


def locate_words(document: Document, attachment: str | None, page_number: int, context: ReadContext) -> list[WordBox]:
    content = _extract_paged_file(document, attachment, context)
    return [] if IMAGE_SIGNATURE.match(content) else pdfium.locate_words(content, page_number)


def _encode_image(image: Image) -> bytes:
    output = BytesIO()
    image.save(output, "JPEG", quality=88)
    return output.getvalue()


def _rasterize_page(content: bytes, page_number: int, context: ReadContext) -> Image:
    if IMAGE_SIGNATURE.match(content):
        return pillow.load_frame(content, page_number, context.settings)
    return pdfium.render_page(content, page_number, pillow.MAX_SIDE_PIXELS)


def _extract_paged_file(document: Document, attachment: str | None, context: ReadContext) -> bytes:
    if attachment is None and context.registry.find_reader(document.media_type)[0].paged:
        return document.content
    context.paged_files = {}
    read_pages(document, context)
    if attachment not in context.paged_files:
        raise UnreadableError("only a PDF or an image has pages to render")
    return context.paged_files[attachment]
