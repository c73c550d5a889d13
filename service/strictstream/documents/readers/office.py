"""Word processor documents and spreadsheets."""

import re

from strictstream.documents.readers.archive import ZIP_SIGNATURE, has_zip_member, open_zip
from strictstream.documents.readers.attachments import read_rich_text
from strictstream.documents.readers.base import DocumentReader, ReadContext
from strictstream.documents.readers.csv import CsvReader
from strictstream.documents.types import Page

COMPOUND_FILE_SIGNATURE = re.compile(rb"\xd0\xcf\x11\xe0")
# The directory entry of a workbook stream: its name, padded to 64 bytes, and the name's length.
_WORKBOOK_ENTRY = re.compile(rb"(?si)W\0o\0r\0k\0b\0o\0o\0k\0\0\0.{46}\x12\0\x02|B\0o\0o\0k\0\0\0.{54}\x0a\0\x02")


class DocxReader(DocumentReader):
    media_types = ("application/vnd.openxmlformats-officedocument.wordprocessingml.document",)
    extensions = ("docx", "docm")
    signature = ZIP_SIGNATURE

    def confirm_format(self, content: bytes) -> bool:
        return has_zip_member(content, rb"word/document\d*\.xml")

    def read_pages(self, content: bytes, charset: str | None, context: ReadContext) -> list[Page]:
        from strictstream.documents.backends.docx import render_docx

        return read_rich_text(render_docx(open_zip(content, context)), context)


class RtfReader(DocumentReader):
    media_types = ("application/rtf", "text/rtf")
    extensions = ("rtf",)
    signature = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{\\rtf")

    def read_pages(self, content: bytes, charset: str | None, context: ReadContext) -> list[Page]:
        from strictstream.documents.backends.dom import render_html
        from strictstream.documents.backends.rtf import convert_rtf

        return read_rich_text(render_html(convert_rtf(content)), context)


class XlsxReader(DocumentReader):
    media_types = ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",)
    extensions = ("xlsx", "xlsm")
    signature = ZIP_SIGNATURE

    def confirm_format(self, content: bytes) -> bool:
        return has_zip_member(content, rb"xl/workbook\d*\.xml")

    def read_pages(self, content: bytes, charset: str | None, context: ReadContext) -> list[Page]:
        from strictstream.documents.backends.sheets import render_sheets
        from strictstream.documents.backends.xlsx import read_xlsx

        open_zip(content, context)
        return read_rich_text(render_sheets(read_xlsx(content), context.reserve_bytes), context)


class OdsReader(DocumentReader):
    media_types = ("application/vnd.oasis.opendocument.spreadsheet",)
    extensions = ("ods",)
    signature = ZIP_SIGNATURE

    def confirm_format(self, content: bytes) -> bool:
        if content.startswith(b"mimetype", 30) and b"application/vnd.oasis" in content[:128]:
            return self.media_types[0].encode() in content[:128]
        # Some writers compress or reorder `mimetype`.
        return has_zip_member(content, rb"content\.xml") and has_zip_member(content, rb"META-INF/manifest\.xml")

    def read_pages(self, content: bytes, charset: str | None, context: ReadContext) -> list[Page]:
        from strictstream.documents.backends.ods import read_ods
        from strictstream.documents.backends.sheets import render_sheets

        sheets = read_ods(open_zip(content, context), context.reserve_bytes)
        return read_rich_text(render_sheets(sheets, context.reserve_bytes), context)


class XlsReader(DocumentReader):
    media_types = ("application/vnd.ms-excel",)
    extensions = ("xls",)
    signature = COMPOUND_FILE_SIGNATURE

    def confirm_format(self, content: bytes) -> bool:
        # A Word or PowerPoint file may embed a workbook.
        is_other_format = any(name.encode("utf-16-le") in content for name in ("WordDocument", "PowerPoint Document"))
        return not is_other_format and bool(_WORKBOOK_ENTRY.search(content))

    def read_pages(self, content: bytes, charset: str | None, context: ReadContext) -> list[Page]:
        from strictstream.documents.backends.sheets import render_sheets
        from strictstream.documents.backends.xls import read_xls

        if not COMPOUND_FILE_SIGNATURE.match(content):  # Windows gives CSV files this media type.
            return CsvReader().read_pages(content, charset, context)
        return read_rich_text(render_sheets(read_xls(content), context.reserve_bytes), context)
