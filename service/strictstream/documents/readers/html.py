"""HTML, as the text that a browser displays."""

import re

from strictstream.documents.readers.attachments import read_rich_text
from strictstream.documents.readers.base import DocumentReader, ReadContext
from strictstream.documents.types import Page
from strictstream.text.decoding import decode_document


class HtmlReader(DocumentReader):
    media_types = ("text/html", "application/xhtml+xml")
    extensions = ("html", "htm", "xhtml")
    text_prefix = re.compile(
        rb"(?is)\s*(?:<\?xml[^>]*>\s*)?(?:<!--(?:(?!-->).)*+-->\s*)*+<(?:!doctype\s+html|(?:html|head|body|meta|title"
        rb"|style|table|div|p|span|font|center|h[1-6]|b|br|pre|ul|a|img|section|article|main|header|strong|script|link)"
        rb"[\s/>])"
    )

    def read_pages(self, content: bytes, charset: str | None, context: ReadContext) -> list[Page]:
        from strictstream.documents.backends.dom import render_html

        return read_rich_text(render_html(decode_document(content, charset)), context, max_logos=0)
