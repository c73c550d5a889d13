"""PDF: the text layer of each page, or a scan if the page has none."""

import re
from dataclasses import replace

from strictstream.documents.backends.xml import parse_einvoices
from strictstream.documents.readers.base import DocumentReader, ReadContext
from strictstream.documents.types import Page

PDF = "application/pdf"


class PdfReader(DocumentReader):
    media_types = (PDF,)
    extensions = ("pdf",)
    paged = True
    signature = re.compile(rb"(?:\xef\xbb\xbf)?[\s\0]*%PDF-")

    def read_pages(self, content: bytes, charset: str | None, context: ReadContext) -> list[Page]:
        from strictstream.documents.backends.pdfium import read_embedded_xml, read_pdf

        pages, settings = read_pdf(content, context.reserve_pages), context.settings
        files = read_embedded_xml(content, settings.max_attachments, settings.max_bytes)
        einvoices = tuple(parse_einvoices(files, settings.max_nesting))
        return [replace(pages[0], einvoices=einvoices), *pages[1:]] if einvoices and pages else pages
