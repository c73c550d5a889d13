"""XML, rendered as an outline."""

import re

from strictstream.documents.backends.xml import is_einvoice, parse_xml
from strictstream.documents.readers.attachments import read_files
from strictstream.documents.readers.base import DocumentReader, ReadContext
from strictstream.documents.types import Page
from strictstream.text.decoding import decode_document
from strictstream.text.embedded_files import FileExtractor
from strictstream.text.normalization import normalize_unicode
from strictstream.text.outline import render_outline


class XmlReader(DocumentReader):
    media_types = ("application/xml", "text/xml")
    extensions = ("xml",)
    text_prefix = re.compile(rb"(?is)\s*(?:<\?xml|<!--|<!doctype|<[\w:.-]+(?:\s+[\w:.-]+\s*=|>\s*<(?=.*?</)))")

    def read_pages(self, content: bytes, charset: str | None, context: ReadContext) -> list[Page]:
        max_nesting = context.settings.max_nesting
        extractor = FileExtractor(context.registry.has_signature)
        root = extractor.extract_files(parse_xml(decode_document(content, charset), max_nesting))
        text, einvoices = normalize_unicode(render_outline(root, max_nesting)), (root,) if is_einvoice(root) else ()
        return [Page(None, text, einvoices=einvoices), *read_files(extractor.files, context)]
