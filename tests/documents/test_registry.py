import re
import subprocess
import sys
from hashlib import sha256

import pytest

from strictstream.core.outcome import Reason
from strictstream.documents.readers.attachments import read_files
from strictstream.documents.readers.base import DocumentReader, MessageReader
from strictstream.documents.registry import READERS, ReaderRegistry
from strictstream.documents.service import DocumentService
from strictstream.documents.settings import DocumentSettings
from strictstream.documents.types import Page
from strictstream.text.embedded_files import EmbeddedFile
from tests.documents.helpers import locate_text, read_content, read_document, read_error
from tests.support.samples import build_email, build_pdf


class HexReader(DocumentReader):
    media_types = ("application/x-hex",)
    extensions = ("hex",)
    text_prefix = re.compile(rb"0x")

    def read_pages(self, content, charset, context):
        return [Page(None, bytes.fromhex(content.removeprefix(b"0x").decode()).decode())]


class BoxReader(MessageReader):
    """A container of one file, which follows the signature."""

    media_types = ("application/x-box",)
    signature = re.compile(rb"\0BOX")

    def read_pages(self, content, charset, context):
        return read_files([EmbeddedFile("inner", content[4:], None)], context)

    def identify_document(self, content, context):
        return sha256(content[4:]).hexdigest(), "box-1"


HEX = b"Total 5".hex().encode()


@pytest.fixture
async def extended_service():
    settings = DocumentSettings(ocr=False, max_nesting=3, max_pages=3)
    async with DocumentService(settings, (HexReader(), BoxReader(), *READERS)) as service:
        yield service


async def test_registered_reader_is_selected_by_prefix_content_type_or_extension(extended_service):
    assert await read_content(extended_service, b"0x" + HEX) == "Total 5"
    assert await read_content(extended_service, HEX, "application/x-hex") == "Total 5"
    assert await read_content(extended_service, HEX, name="a.HEX") == "Total 5"
    assert await read_content(extended_service, HEX) == HEX.decode()
    assert (await read_content(extended_service, build_email(attachments={"a.hex": HEX}))).endswith("a.hex]\nTotal 5")


async def test_registered_container_reads_nested_files_under_shared_limits(extended_service):
    box = b"\0BOX" + build_pdf("Cover", "Total 5")
    assert locate_text(await read_document(extended_service, box), "Total 5") == ("inner", 2)
    document = await extended_service.load_document(box)
    assert (document.embedded_id, document.sha256) == ("box-1", sha256(box[4:]).hexdigest())
    assert [word.text for word in await extended_service.locate_words(document, "inner", 2)] == ["Total", "5"]
    two_boxes = build_email(attachments=[("a.box", box)] * 2)
    assert "max_pages" in await read_error(extended_service, two_boxes, reason=Reason.TOO_LARGE)
    assert await read_content(extended_service, b"\0BOX" * 3 + b"5") == "[Attachment: inner/inner/inner]\n5"
    assert "max_nesting" in await read_error(extended_service, b"\0BOX" * 4 + b"5", reason=Reason.TOO_LARGE)


@pytest.mark.parametrize(
    ("content", "content_type", "expected"),
    [
        (b"%PDF-1.4", "text/plain", "application/pdf"),
        (b"<p>Not found", "application/pdf", "text/html"),
        (b"Total 5", "application/ld+json", "application/json"),
        (b"Total 5", "text/xml; charset=latin-1", "application/xml; charset=latin-1"),
        (b'{"total": 5}', "application/octet-stream", "application/json"),
    ],
)
def test_detection_precedence(content, content_type, expected):
    assert ReaderRegistry().detect_media_type(content, content_type) == expected


def test_service_imports_no_native_parser():
    script = "import sys, strictstream.documents.service; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pypdfium2", "selectolax", "PIL", "openpyxl", "xlrd", "ottertf", "olefile", "asn1crypto"}.intersection(
        modules
    )
