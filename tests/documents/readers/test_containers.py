import base64
import json
import struct
from pathlib import Path
from zipfile import ZIP_BZIP2, ZIP_STORED

import compressed_rtf
import pytest

from strictstream.core.outcome import Reason
from tests.documents.helpers import create_service, locate_text, read_content, read_document, read_error, shared_loop
from tests.support.formats import (
    build_docx,
    build_json_message,
    build_msg,
    build_smime,
    build_tnef,
    build_zip,
    sign_content,
)
from tests.support.samples import INVOICE, build_email, build_pdf

pytestmark = shared_loop

PDF = build_pdf("Cover", INVOICE)
BASE64_PDF = base64.b64encode(PDF).decode()


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (build_zip({"März/a.pdf": PDF}), "März/a.pdf"),
        (build_zip({"a.zip": build_zip({"a.pdf": PDF}, ZIP_STORED)}, ZIP_STORED), "a.zip/a.pdf"),
        (build_zip({"a.eml": build_email(attachments={"a.pdf": PDF})}), "a.eml/a.pdf"),
        (build_email(attachments={"a.zip": build_zip({"a.pdf": PDF})}), "a.zip/a.pdf"),
        (build_email(attachments={"winmail.dat": build_tnef({"März.pdf": PDF})}), "März.pdf"),
        (build_email(attachments={"a.msg": build_msg("Hello", attachments={"a.pdf": PDF})}), "a.pdf"),
        (build_email(attachments={"a.pdf.p7m": sign_content(PDF)}), "a.pdf.p7m/signed content"),
        (build_email(attachments={"scan": b"Preamble \xfe\xff" + PDF}), "scan"),
        (build_tnef({"a.pdf": PDF}), "a.pdf"),
        (build_msg("Hello", attachments={"März.pdf": PDF}), "März.pdf"),
        (build_smime(build_email(attachments={"a.pdf": PDF})), "a.pdf"),
        (build_json_message({"a.zip": build_zip({"a.pdf": PDF})}), "a.zip/a.pdf"),
        (json.dumps({"scan": f"data:application/pdf;base64,{BASE64_PDF}"}).encode(), "scan"),
        (json.dumps({"files": {"a.pdf": base64.urlsafe_b64encode(PDF).decode().rstrip("=")}}).encode(), "a.pdf"),
        (json.dumps({"blobs": [base64.encodebytes(PDF).decode()]}).encode(), "blobs"),
        (f'<Order><Id>7</Id><Object filename="a.pdf">{BASE64_PDF}</Object></Order>'.encode(), "a.pdf"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_nested_pdf_has_a_named_part_and_renderable_pages(service, content, name):
    document = await service.load_document(content)
    assert locate_text(await service.read_document(document), "INV-2041") == (name, 2)
    assert "INV-2041" in [word.text for word in await service.locate_words(document, name, 2)]


async def test_zip_reads_every_member_except_metadata(service):
    members = {
        "a/": b"",
        "a/1.txt": "One",
        "__MACOSX/a/._1.txt": b"\0\5",
        ".DS_Store": b"\0",
        "2.docx": build_docx("Two"),
    }
    text = await read_content(service, build_zip(members, ZIP_STORED))
    assert text == "[Attachment: a/1.txt]\nOne\n\n[Attachment: 2.docx]\nTwo"


def patch_zip_entry(content, offset, value):
    """Overwrite bytes at `offset` in the first entry of the central directory."""
    start = content.index(b"PK\x01\x02") + offset
    return content[:start] + value + content[start + len(value) :]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (build_zip({"a.txt": "5", "b.zip": build_zip({"c.bin": bytes(range(256))})}), "attachment 'b.zip/c.bin': "),
        (patch_zip_entry(build_zip({"a.txt": "5"}), 8, b"\1"), "encrypted"),
        (patch_zip_entry(build_zip({"a.txt": bytes(1_000_000)}), 24, struct.pack("<I", 9)), "corrupt"),
        (build_zip({"a.txt": "5"}, ZIP_BZIP2), "compression method"),
        (build_zip({"a.pdf": PDF}, ZIP_STORED)[:-30], "truncated"),
        (build_zip({}), "empty"),
        (b"Rar!\x1a\x07\0" + PDF, "compressed archive"),
        (build_tnef({"a.pdf": PDF})[:-200], "truncated"),
        (build_msg("Hello", attachments={"a.pdf": PDF * 9})[:-6000], "truncated"),
        (sign_content(PDF)[:-500], "truncated"),
        (build_json_message({"a.dwg": bytes(range(256))}), "attachment 'a.dwg': "),
        (build_json_message({"a.pdf": PDF[:600]}), "attachment 'a.pdf': "),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_unreadable_part_fails_the_document(service, content, cause):
    assert cause in await read_error(service, content)


async def test_containers_share_one_budget():
    half = build_zip({"a.txt": "5" * 60_000})
    nested = build_zip({"a.zip": build_zip({"a.zip": build_zip({"a.zip": build_zip({"a.txt": "5"})})})})
    async with create_service(max_bytes=100_000, max_attachments=5, max_nesting=3) as service:
        assert await read_content(service, build_zip({"a.zip": half}))
        for content, setting in [
            (build_email(attachments={"a.zip": half, "b.zip": half}), "max_bytes"),
            (build_docx("5" * 100_000), "max_bytes"),
            (build_json_message(dict.fromkeys(("a.zip", "b.zip"), build_zip({"a": "5", "b": "6"}))), "max_attachments"),
            (nested, "max_nesting"),
        ]:
            assert setting in await read_error(service, content, reason=Reason.TOO_LARGE)


async def test_decompression_bomb_is_rejected_before_it_expands():
    bomb = patch_zip_entry(build_zip({"a.txt": bytes(1_000_000)}), 24, struct.pack("<I", 4_000_000_000))
    async with create_service(parser_seconds=5, parser_memory_bytes=500_000_000) as service:
        assert "max_bytes" in await read_error(service, build_zip({"a.zip": bomb}), reason=Reason.TOO_LARGE)


async def test_msg_has_headers_and_html_body(service):
    text = await read_content(service, build_msg(html="<p>Grüße</p><table><tr><td>2</td><td>640,00</td></tr></table>"))
    headers = "From: Müller <accounts@harbour.example>\nDate: Tue, 03 Mar 2026 09:00:00 +0000\nSubject: Invoice"
    assert text == f"{headers}\n\nGrüße\n2\t640,00"


async def test_winmail_body_replaces_its_plain_copy(service):
    winmail = build_tnef({}, compressed_rtf.compress(rb"{\rtf1 Total {\strike 180} 135}"))
    text = await read_content(service, build_email("Total 180 135", attachments={"winmail.dat": winmail}))
    assert text.endswith("Subject: Invoice\n\nTotal <del>180</del> 135")


async def test_json_text_attachment_is_read_and_other_base64_is_kept(service):
    assert (await read_content(service, build_json_message({"a.csv": b"Lamp,2"}))).endswith("a.csv]\nLamp\t2")
    message = {"name": "a.txt", "content": "Test", "document": "Contract", "sha512": "ab" * 64, "token": "QUJD" * 9}
    assert await read_content(service, json.dumps(message)) == "\n".join(f"{key}: {message[key]}" for key in message)


@pytest.mark.parametrize("attachments_pointer", [None, "/attachments"])
async def test_attachments_beside_text_pointer_are_read_and_hashed(attachments_pointer):
    async with create_service(text_pointer="/body", attachments_pointer=attachments_pointer) as service:
        for body in ("<p>Hello</p>", ""):
            document = await service.load_document(build_json_message({"a.pdf": PDF}, body))
            assert locate_text(await service.read_document(document), "INV-2041") == ("a.pdf", 2)
        assert await service.locate_words(document, "a.pdf", 1)
        other = await service.load_document(build_json_message({"a.pdf": build_pdf("Other")}, ""))
        assert other.sha256 != document.sha256
        assert await read_content(service, '{"body": "Hello"}') == "Hello"


async def test_each_item_at_attachments_pointer_must_have_a_file():
    async with create_service(attachments_pointer="/files") as service:
        linked = '{"body": "Hello", "files": [{"name": "a.pdf", "url": "https://files.example/a.pdf"}]}'
        error = await read_error(service, linked)
        assert "item 0 of documents.attachments_pointer" in error
        assert "allowed_references" in error
        assert (await read_content(service, '{"files": ["VG90YWwgNQ=="]}')).endswith("[Attachment: unnamed]\nTotal 5")


async def test_heic_is_a_scan(service):
    content = (Path(__file__).parent / "samples/photo.heic").read_bytes()
    [image] = (await read_document(service, content, vision=True)).images
    assert image.content.startswith(b"\xff\xd8")
    assert "truncated" in await read_error(service, content[:-500], vision=True)
