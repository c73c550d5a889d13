"""ZIP archives, and files wrapped in a CMS signature (`.p7m`)."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from strictstream.documents.readers.attachments import read_files
from strictstream.documents.readers.base import DocumentReader, ReadContext
from strictstream.documents.types import Page
from strictstream.text.embedded_files import EmbeddedFile
from strictstream.text.errors import UnreadableError

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo

ZIP_SIGNATURE = re.compile(rb"PK(?:\x03\x04|\x05\x06)")
SIGNED_DATA_SIGNATURE = re.compile(
    rb"(?s)\x30(?:\x80|\x81.|\x82..|\x83...|\x84....)\x06\x09\*\x86H\x86\xf7\r\x01[\x07\x09]"
)

_DIRECTORY_ENTRY = b"PK\x01\x02"
_ENTRIES_PER_ATTACHMENT = 100  # Office files, directories and metadata have entries that are not attachments.
_METADATA_NAME = re.compile(
    r"(?i)(?:^|/)(?:__MACOSX/|\._|~\$|(?:\.DS_Store|Thumbs\.db|desktop\.ini)$)|/$|\.(?:p7s|sig)$"
)
_PACKAGE_NAMES = ({"[Content_Types].xml"}, {"mimetype", "content.xml"}, {"Index/Document.iwa"})
_ENCRYPTED_FLAG, _UTF8_FLAG = 0x1, 0x800


class ZipReader(DocumentReader):
    media_types = ("application/zip", "application/x-zip-compressed")
    extensions = ("zip",)
    signature = ZIP_SIGNATURE

    def read_pages(self, content: bytes, charset: str | None, context: ReadContext) -> Iterator[Page]:
        archive = open_zip(content, context)
        if any(names.issubset(archive.namelist()) for names in _PACKAGE_NAMES):
            raise UnreadableError("the file is an unsupported kind of Office document: send DOCX, XLSX, ODS or PDF")
        members = [member for member in archive.infolist() if not _METADATA_NAME.search(member.filename)]
        if len(members) > context.settings.max_attachments:
            raise context.build_count_error()
        return read_files((EmbeddedFile(_decode_name(item), archive.read(item), None) for item in members), context)


class SignedDataReader(DocumentReader):
    media_types = ("application/pkcs7-mime", "application/x-pkcs7-mime")
    extensions = ("p7m",)
    signature = SIGNED_DATA_SIGNATURE

    def read_pages(self, content: bytes, charset: str | None, context: ReadContext) -> Iterator[Page]:
        from strictstream.documents.backends.cms import extract_signed_content

        return read_files([EmbeddedFile("signed content", extract_signed_content(content), None)], context)


def open_zip(content: bytes, context: ReadContext) -> ZipFile:
    """Count the members against the document's budget and verify them, so that reading any of them is bounded."""
    import zlib
    from io import BytesIO
    from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

    if content.count(_DIRECTORY_ENTRY) > context.settings.max_attachments * _ENTRIES_PER_ATTACHMENT:
        raise context.build_count_error()
    try:
        archive = ZipFile(BytesIO(content))
        context.reserve_bytes(sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            if member.flag_bits & _ENCRYPTED_FLAG:
                raise UnreadableError("the ZIP archive is encrypted: send it without a password")
            if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):  # zipfile bounds the output of no other method.
                raise UnreadableError(f"the ZIP archive uses compression method {member.compress_type}: use Deflate")
            member.file_size += 1  # Otherwise zipfile truncates a member that is larger than declared.
            with archive.open(member) as file:
                size = len(file.read(member.file_size))
            member.file_size -= 1
            if size != member.file_size:
                raise BadZipFile
    except BadZipFile, EOFError, ValueError, zlib.error:
        raise UnreadableError("the ZIP archive or Office file is truncated or corrupt") from None
    return archive


def has_zip_member(content: bytes, name_pattern: bytes) -> bool:
    """Search the central directory for a name that starts with `name_pattern`, without parsing the archive."""
    end = content.rfind(b"PK\x05\x06", -65_557)
    start = end - int.from_bytes(content[end + 12 : end + 16], "little") - 76  # The ZIP64 records have 76 bytes.
    return end >= 0 and bool(re.compile(_DIRECTORY_ENTRY + rb"(?s:.{42})" + name_pattern).search(content, start, end))


def _decode_name(member: ZipInfo) -> str:
    """macOS writes UTF-8 names without setting the flag."""
    if not member.flag_bits & _UTF8_FLAG:
        with suppress(UnicodeError):
            return member.filename.encode("cp437").decode()
    return member.filename
