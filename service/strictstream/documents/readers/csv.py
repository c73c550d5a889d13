"""Delimited text, rendered as a table."""

import re

from strictstream.documents.readers.base import DocumentReader, ReadContext
from strictstream.documents.types import Page
from strictstream.text.decoding import decode_document
from strictstream.text.normalization import normalize_unicode
from strictstream.text.tables import is_csv, render_csv

CSV = "text/csv"
# Two delimiters on a line, each directly before a word or a quote, as in a header. Prose has spaces there.
# One pattern per delimiter, because a search for a literal prefix is several times faster.
_HEADER_CELLS = rb'[A-Za-z"\xc3-\xef][^,;\r\n]{0,80}[,;]+[A-Za-z"\xc3-\xef]'
_COMMA_HEADER, _SEMICOLON_HEADER = re.compile(b"," + _HEADER_CELLS), re.compile(b";" + _HEADER_CELLS)
_HEADER_SEARCH_BYTES = 1024
_SAMPLE_BYTES = 16_384


class CsvReader(DocumentReader):
    media_types = (CSV, "application/csv", "text/x-csv", "text/comma-separated-values", "text/tab-separated-values")
    extensions = ("csv", "tsv")
    sandboxed = False

    def read_pages(self, content: bytes, charset: str | None, context: ReadContext) -> list[Page]:
        source = decode_document(content, charset).rstrip("\x1a")
        return [Page(None, normalize_unicode(render_csv(source)))]


def detect_csv(content: bytes) -> bool:
    """Whether text that is not declared as CSV has its structure."""
    head = content[:_HEADER_SEARCH_BYTES]
    has_header = _COMMA_HEADER.search(head) or (b";" in head and _SEMICOLON_HEADER.search(head)) or head[:4] == b"sep="
    return bool(has_header) and is_csv(content[:_SAMPLE_BYTES].decode(errors="replace"))
