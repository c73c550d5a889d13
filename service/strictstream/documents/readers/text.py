"""Plain text, JSON and URI lists, which need no native parser."""

import re

from strictstream.documents.readers.attachments import read_files
from strictstream.documents.readers.base import DocumentReader, ReadContext
from strictstream.documents.types import Page
from strictstream.text.decoding import decode_document
from strictstream.text.embedded_files import FileExtractor, may_contain_files
from strictstream.text.normalization import normalize_unicode
from strictstream.text.outline import JsonSyntaxError, parse_json, render_outline

TEXT = "text/plain"
JSON = "application/json"
URI_LIST = "text/uri-list"
_LONG_BASE64 = re.compile(r'[",][A-Za-z0-9+/]{400}')


class TextReader(DocumentReader):
    media_types: tuple[str, ...] = (TEXT,)
    sandboxed = False

    def read_pages(self, content: bytes, charset: str | None, context: ReadContext) -> list[Page]:
        return [Page(None, normalize_unicode(decode_document(content, charset)))]


class UriListReader(TextReader):
    """Detects references. The service fetches one that is a record's value; an attached one is read as text."""

    media_types = (URI_LIST,)
    text_prefix = re.compile(rb"\s*[a-z][a-z0-9+:]*://\S+\s*\Z", re.IGNORECASE)


class JsonReader(DocumentReader):
    media_types = (JSON, "text/json")
    extensions = ("json",)
    text_prefix = re.compile(rb'\s*(?:\{\s*["}]|\[\s*[{"]|\[\s*\[\s*["\d])')
    sandboxed = False

    def read_pages(self, content: bytes, charset: str | None, context: ReadContext) -> list[Page]:
        source, max_nesting = decode_document(content, charset), context.settings.max_nesting
        extractor = FileExtractor(context.registry.has_signature)
        try:
            root = parse_json(source, max_nesting)
            source = render_outline(extractor.extract_files(root) if may_contain_files(source) else root, max_nesting)
        except JsonSyntaxError:
            # Comments and trailing commas are harmless as text, but an escape sequence would reach the event, and an
            # attachment would not be read.
            if "\\" in source or _LONG_BASE64.search(source):
                raise
        return [Page(None, normalize_unicode(source)), *read_files(extractor.files, context)]
