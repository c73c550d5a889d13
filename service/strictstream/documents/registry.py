"""Detects a file's media type and selects its reader."""

import re
from collections.abc import Sequence
from email.message import Message
from functools import lru_cache

from bs4.dammit import EncodingDetector

from strictstream.documents.readers.archive import SignedDataReader, ZipReader
from strictstream.documents.readers.base import DocumentReader, MessageReader
from strictstream.documents.readers.binary import BINARY, UNSUPPORTED_SIGNATURE, BinaryReader, is_binary
from strictstream.documents.readers.csv import CSV, CsvReader, detect_csv
from strictstream.documents.readers.email import EmailReader, MsgReader, TnefReader
from strictstream.documents.readers.html import HtmlReader
from strictstream.documents.readers.image import IMAGE, ImageReader
from strictstream.documents.readers.office import DocxReader, OdsReader, RtfReader, XlsReader, XlsxReader
from strictstream.documents.readers.pdf import PDF, PdfReader
from strictstream.documents.readers.text import TEXT, JsonReader, TextReader, UriListReader
from strictstream.documents.readers.xml import XmlReader
from strictstream.text.decoding import UTF16_CHARSETS

# Detection selects the first match, so a specific format precedes a general one.
READERS: tuple[DocumentReader, ...] = (
    PdfReader(),
    ImageReader(),
    DocxReader(),
    XlsxReader(),
    OdsReader(),
    ZipReader(),
    MsgReader(),
    XlsReader(),
    TnefReader(),
    RtfReader(),
    SignedDataReader(),
    JsonReader(),
    HtmlReader(),
    XmlReader(),
    UriListReader(),
    EmailReader(),
    CsvReader(),
    TextReader(),
    BinaryReader(),
)
_HEAD_BYTES = 1024
_SNIFF_BYTES = 65_536
_MARKUP_CHARSET = re.compile(rb"""<(?:\?xml[^>]+encoding|meta[^>]+charset)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)


class ReaderRegistry:
    """Pickled with each sandbox job, so that the subprocess uses the same readers."""

    def __init__(self, readers: Sequence[DocumentReader] = READERS) -> None:
        self._by_type = {name: reader for reader in reversed(readers) for name in reader.media_types}
        self._by_extension = {name: reader for reader in reversed(readers) for name in reader.extensions}
        self._signatures = [(reader.signature, reader) for reader in readers if reader.signature]
        # One match excludes most text, which is faster than trying each signature.
        sources = (reader.signature.pattern.removeprefix(b"(?s)") for reader in readers if reader.signature)
        self._any_signature = re.compile(b"|".join(dict.fromkeys(sources)), re.DOTALL)
        self._prefixes = [(reader.text_prefix, reader) for reader in readers if reader.text_prefix]
        self._messages = {reader.media_types[0]: reader for reader in readers if isinstance(reader, MessageReader)}

    def find_reader(self, media_type: str) -> tuple[DocumentReader, str | None]:
        """Return the reader for `media_type`, which defaults to plain text, and its charset parameter."""
        name, charset = parse_media_type(media_type)
        return self._by_type.get(name) or self._by_type[TEXT], charset

    def find_message_reader(self, media_type: str) -> MessageReader | None:
        return self._messages.get(parse_media_type(media_type)[0])

    def has_signature(self, content: bytes) -> bool:
        """Whether `content` starts with the magic bytes of a known format, supported or not."""
        return bool(self._any_signature.match(content) or UNSUPPORTED_SIGNATURE.match(content))

    def detect_media_type(self, content: bytes, content_type: str | None = None, filename: str | None = None) -> str:
        """Return a canonical media type with any charset: by signature, `content_type`, text prefix or extension."""
        for signature, matched in self._signatures if self._any_signature.match(content) else ():
            if signature.match(content) and matched.confirm_format(content):
                return matched.media_types[0]
        reader, charset = self._resolve_content_type(content_type) if content_type else (None, None)
        head, text = content[:_HEAD_BYTES], content
        encoding = EncodingDetector.strip_byte_order_mark(head)[1]
        if encoding := encoding or (charset if charset in UTF16_CHARSETS and b"\0" in head else None):
            head = text = content[:_SNIFF_BYTES].decode(encoding, "ignore").encode().removeprefix(b"\xef\xbb\xbf")
        if is_binary(head):
            return PDF if _is_pdf_with_preamble(content) else BINARY
        extension = filename.rpartition(".")[2].lower() if filename else ""
        if reader is None or reader.signature:  # A declared type whose signature is missing is only a hint.
            reader = self._match_prefix(text) or (None if extension in CsvReader.extensions else reader)
            reader = reader or self._by_extension.get(extension)
            if reader is None and _is_pdf_with_preamble(content):
                return PDF
        name = reader.media_types[0] if reader else TEXT
        if name == TEXT and (extension in CsvReader.extensions or detect_csv(text)):  # CSV is often sent as plain text.
            name = CSV
        if not charset and name.endswith(("html", "xml")) and (match := _MARKUP_CHARSET.search(content, 0, 4096)):
            charset = None if match[1].lower().startswith(b"utf") else match[1].decode()
        return f"{name}; charset={charset}" if charset else name

    def _resolve_content_type(self, content_type: str) -> tuple[DocumentReader | None, str | None]:
        name, charset = parse_media_type(content_type)
        if name in (BINARY, IMAGE):  # Neither identifies a format.
            return None, charset
        return self._by_type.get(name) or self._by_extension.get(name.partition("+")[2]), charset

    def _match_prefix(self, text: bytes) -> DocumentReader | None:
        for prefix, reader in self._prefixes:
            if prefix.match(text, 0, _SNIFF_BYTES) and reader.confirm_format(text):
                return reader
        return None


def _is_pdf_with_preamble(content: bytes) -> bool:
    """Viewers accept bytes before the signature. An uncompressed archive of PDFs must not be read as its first."""
    if content.find(b"%PDF-", 0, _HEAD_BYTES) < 0 or UNSUPPORTED_SIGNATURE.match(content):
        return False
    return content.count(b"%PDF-") == 1 and b"%%EOF" in content[-_HEAD_BYTES:]


@lru_cache(maxsize=256)
def parse_media_type(media_type: str) -> tuple[str, str | None]:
    """Return the lowercase `type/subtype` and the charset parameter."""
    header = Message()
    header["content-type"] = media_type.encode("ascii", "ignore").decode()
    return media_type.partition(";")[0].strip().lower(), header.get_content_charset()
