"""Email: headers, body, attachments and forwarded messages."""

import re
from collections.abc import Iterator

from strictstream.documents.readers.attachments import Attachment, read_attachment
from strictstream.documents.readers.base import MessageReader, ReadContext
from strictstream.documents.readers.mime import EMAIL, EMAIL_HEADERS, MSG, TNEF, ParsedEmail
from strictstream.documents.readers.office import COMPOUND_FILE_SIGNATURE
from strictstream.documents.readers.text import TEXT
from strictstream.documents.types import Page
from strictstream.text.normalization import normalize_unicode


class EmailReader(MessageReader):
    media_types: tuple[str, ...] = (EMAIL, "message/global")
    extensions: tuple[str, ...] = ("eml",)
    text_prefix: re.Pattern[bytes] | None = EMAIL_HEADERS

    def read_pages(self, content: bytes, charset: str | None, context: ReadContext) -> Iterator[Page]:
        for message in ParsedEmail(content, self.media_types[0], context).messages:
            bodies = [_read_body(part, context) for part in message.body]
            texts = [normalize_unicode(message.headers), *(pages[0].text for pages in bodies)]
            yield Page(None, "\n\n".join(text.lstrip("\n") for text in texts if text), message.name, is_message=True)
            for pages in bodies:
                yield from pages[1:]
            for part in message.attachments:
                yield from read_attachment(part, context, message.body)

    def identify_document(self, content: bytes, context: ReadContext) -> tuple[str, str | None]:
        email = ParsedEmail(content, self.media_types[0], context)
        return email.compute_sha256(), email.message_id


class MsgReader(EmailReader):
    """A message saved by Outlook."""

    media_types = (MSG,)
    extensions = ("msg",)
    signature = COMPOUND_FILE_SIGNATURE
    text_prefix = None

    def confirm_format(self, content: bytes) -> bool:
        return "__properties_version1.0".encode("utf-16-le") in content


class TnefReader(EmailReader):
    """Outlook's `winmail.dat`."""

    media_types = (TNEF, "application/ms-tnef")
    extensions = ()
    signature = re.compile(rb"\x78\x9f\x3e\x22")
    text_prefix = None


def _read_body(part: Attachment, context: ReadContext) -> list[Page]:
    """Return the text, then the pages of any embedded files."""
    media_type = context.registry.detect_media_type(part.content, part.content_type)
    if context.registry.find_reader(media_type)[0].signature:  # A body is text, even if it starts with magic bytes.
        media_type = TEXT
    return context.read_pages(part.content, media_type)
