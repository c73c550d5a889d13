"""Reads the files in a container: attachments, archive members and embedded images."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from strictstream.core.errors import DocumentError
from strictstream.documents.backends.drawings import MAX_BANNER_HEIGHT, MIN_DOCUMENT_PIXELS
from strictstream.documents.readers.base import ReadContext, add_attachment_name
from strictstream.documents.readers.image import IMAGE, IMAGE_SIGNATURE
from strictstream.documents.readers.pdf import PDF
from strictstream.documents.settings import DocumentSettings
from strictstream.documents.types import Page, RichText
from strictstream.text.embedded_files import EmbeddedFile
from strictstream.text.errors import UnreadableError
from strictstream.text.normalization import normalize_unicode

_DECORATION_NAME = re.compile(r"logo|(?<![a-z])(signatur|banner|icon|footer|header|avatar)", re.IGNORECASE)
_DOCUMENT_NAME = re.compile(r"invoice|receipt|order|scan|rechnung|fa[ck]t+u+r", re.IGNORECASE)
_ARTWORK = re.compile(r"^image/(svg|x-icon|vnd.microsoft.icon)| (oledata\.mso|image\d+\.([we]m[fz]|svg))$")
_TEXT_NAME = re.compile(r"\.(txt|csv|log|md)$", re.IGNORECASE)
_MAX_LOGOS = 2


@dataclass(slots=True)
class Attachment:
    """A nested file, or a body part of an email, which has no name."""

    content: bytes
    content_type: str = ""
    filename: str = ""
    name: str = ""  # From `ReadContext.reserve_name`.
    inline: bool = False  # Displayed in the body.
    content_id: str | None = None
    display_width: float | None = None  # In CSS pixels.


def read_files(files: Iterable[EmbeddedFile], context: ReadContext) -> Iterator[Page]:
    for filename, content, content_type in files:
        name = context.reserve_name(filename)
        yield from read_attachment(Attachment(content, content_type or "", filename, name), context)


def read_rich_text(rich_text: RichText, context: ReadContext, max_logos: int = _MAX_LOGOS) -> list[Page]:
    """Return the text, then each distinct embedded file. Only the first `max_logos` decorations become pages."""
    pages, logo_count = [Page(None, normalize_unicode(rich_text.text))], 0
    for file in {file.content: file for file in rich_text.files}.values():
        attachment = Attachment(file.content, file.content_type, file.name, "", True, None, file.display_width)
        if not _is_decoration(attachment, (), context.settings):
            pages += read_attachment(replace(attachment, name=context.reserve_name(file.name)), context)
        elif logo_count < max_logos and IMAGE_SIGNATURE.match(file.content):  # Only a letterhead may name the sender.
            logo_count += 1
            frames = context.read_nested_file(context.reserve_name(file.name), file.content, IMAGE)
            pages.append(replace(frames[0], inline=True, optional=True))
    return pages


def read_attachment(attachment: Attachment, context: ReadContext, bodies: Iterable[Attachment] = ()) -> list[Page]:
    """Skip decorations and blank text files. Any other attachment without content is an error.

    `bodies` are the HTML parts that may display `attachment`.
    """
    name, content = attachment.name, attachment.content
    media_type = context.registry.detect_media_type(content, attachment.content_type, attachment.filename)
    if attachment.content_type.startswith("text/rfc822-headers"):
        media_type = "text/plain"
    try:
        if media_type != PDF and _is_decoration(attachment, bodies, context.settings):
            return []
        if not content.strip():
            if attachment.content_type.startswith("text/") or _TEXT_NAME.search(attachment.filename):
                return []
            raise UnreadableError("the file is empty")
    except DocumentError as error:
        raise add_attachment_name(error, name) from None
    pages = context.read_nested_file(name, content, media_type)
    if any(page.text or page.scan for page in pages):
        return [replace(page, inline=True) for page in pages] if attachment.inline and media_type == IMAGE else pages
    if media_type == PDF:
        raise UnreadableError(f"attachment {name!r}: the PDF has only blank pages")
    return []


def _is_decoration(part: Attachment, bodies: Iterable[Attachment], settings: DocumentSettings) -> bool:
    """Whether `part` is a logo, icon or banner. False if uncertain, because it may be a pasted invoice."""
    from strictstream.documents.backends.pillow import open_image

    if not IMAGE_SIGNATURE.match(part.content):
        return part.inline and bool(_ARTWORK.search(f"{part.content_type} {part.filename}") or not part.content)
    has_decoration_name = bool(_DECORATION_NAME.search(part.filename)) and not _DOCUMENT_NAME.search(part.filename)
    if part.inline and has_decoration_name:
        return True
    with open_image(part.content, settings) as image:
        width, height = image.size
    # Forwarding turns the inline images of a signature into attachments with Outlook's generated names.
    was_inline = part.inline or has_decoration_name or re.match(r"image\d{3}\.", part.filename)
    if width * height < (MIN_DOCUMENT_PIXELS if was_inline else MIN_DOCUMENT_PIXELS / 4):
        return True
    # A pasted page is often displayed at a third of its size; only a logo is displayed much smaller.
    scale = _find_display_scale(part, bodies, width, height)
    is_banner = width >= 3 * height and height * scale <= MAX_BANNER_HEIGHT
    return part.inline and (width * height * scale**2 < MIN_DOCUMENT_PIXELS / 2 or is_banner)


def _find_display_scale(part: Attachment, bodies: Iterable[Attachment], width: int, height: int) -> float:
    if part.display_width:
        return part.display_width / width
    source = re.escape(f"cid:{part.content_id}".encode())
    for body in bodies:
        tag = re.search(rb"<img\b[^<>]*" + source + rb"""["'\s>][^<>]*""", body.content, re.IGNORECASE)
        if side := tag and re.search(rb"""(width|height)(?:=["']?(\d+)["'\s/]|:\s*(\d+)px)""", tag[0] + b" "):
            return int(side[2] or side[3]) / (width if side[1] == b"width" else height)
    return 1
