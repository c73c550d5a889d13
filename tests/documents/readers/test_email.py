import base64
from io import BytesIO

import pytest
from PIL import Image

from strictstream.core.outcome import Reason
from tests.documents.helpers import create_service, locate_text, read_content, read_document, read_error, shared_loop
from tests.review.stack import build_invoice, build_values
from tests.support.pipeline import run_extraction
from tests.support.samples import INVOICE, build_email, build_message, build_pdf, build_scan

pytestmark = shared_loop

HEADERS = "From: accounts@harbour-lamps.example\nSubject: Invoice\n\n"


def build_image(width, height):
    output = BytesIO()
    Image.new("L", (width, height), 90).save(output, "PNG")
    return output.getvalue()


def build_multipart(subtype, *parts):
    head = f'MIME-Version: 1.0\nContent-Type: multipart/{subtype}; boundary="b"\n\n'
    return head + "".join(f"--b\n{part}\n" for part in parts) + "--b--\n"


async def test_reads_one_alternative_and_all_attachments(service):
    files = [("a.pdf", build_pdf("Cover", INVOICE)), ("a.pdf", build_pdf("Other 7")), ("rows.csv", b"Bolt\t3")]
    text = await read_document(service, build_email("Plain words", html="<p>Rich words</p>", attachments=files))
    assert text.content.startswith(f"{HEADERS}Rich words\n\n[Attachment: a.pdf]\nCover")
    locations = [locate_text(text, substring) for substring in ("Rich", "INV-2041", "Other 7", "Bolt\t3")]
    assert locations == [(None, None), ("a.pdf", 2), ("a.pdf (2)", 1), ("rows.csv", None)]


async def test_empty_alternative_is_skipped(service):
    assert (
        await read_content(service, build_email("Total 5", html="<html><body>&nbsp;</body></html>"))
        == f"{HEADERS}Total 5"
    )


async def test_attachment_among_alternatives_is_read(service):
    base64_text = base64.encodebytes(build_pdf("Total 5")).decode()
    attached = f"Content-Type: application/pdf\nContent-Transfer-Encoding: base64\n\n{base64_text}"
    text = await read_content(service, build_multipart("alternative", attached, "Content-Type: text/plain\n\nHello"))
    assert text == "Hello\n\n[Attachment: unnamed]\nTotal 5"


@pytest.mark.parametrize("as_bytes", [False, True])
async def test_reads_forwarded_message(service, as_bytes):
    original = build_message("As agreed", attachments={"a.pdf": build_pdf(INVOICE)}, message_id="<inner@x>")
    forward = build_message("See below", attachments={"old.eml": original.as_bytes() if as_bytes else original})
    forward.set_boundary("outer")
    document = await service.load_document(forward.as_bytes())
    text = await service.read_document(document)
    assert [locate_text(text, "As agreed"), locate_text(text, "INV-2041")] == [("old.eml", None), ("a.pdf", 1)]
    assert document.embedded_id == "1@harbour.example"
    assert (await service.render_page(document, "a.pdf", 1)).content.startswith(b"\xff\xd8")


async def test_headers_and_file_names_are_decoded(service):
    text = await read_content(
        service, build_email("Grüße", subject="Rechnung für März " * 6, attachments={"März.txt": b"5"})
    )
    assert text.endswith(f"Subject: {('Rechnung für März ' * 6).strip()}\n\nGrüße\n\n[Attachment: März.txt]\n5")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
async def test_any_encoding_and_line_ending_is_read(service, encoding, line_end):
    source = '\nSUBJECT: Für Sie\nCONTENT-TYPE: TEXT/PLAIN; CHARSET="UTF-8"\n\nMüller\n5 € netto'
    encoded = source.replace("\n", line_end).encode(encoding)
    assert await read_content(service, encoded) == "Subject: Für Sie\n\nMüller\n5 € netto"


@pytest.mark.parametrize("encoding", ["base64 ", "BASE64", '"base64"', "base64 (text)"])
async def test_transfer_encoding_variants_are_decoded(service, encoding):
    assert await read_content(service, f"Content-Transfer-Encoding: {encoding}\n\nVG90YWwgNQ==") == "Total 5"


async def test_invalid_header_line_is_rejected(service):
    broken = build_email(attachments={"a.pdf": build_pdf("Total 5")}).replace(
        b"MIME-Version", b"wrapped here\nMIME-Version", 1
    )
    assert "corrupt" in await read_error(service, broken)


async def test_flowed_lines_are_joined(service):
    assert (
        await read_content(service, "Content-Type: text/plain; format=flowed\n\nTotal 1 \n234,00") == "Total 1 234,00"
    )


async def test_hash_covers_only_body_and_attachments(service):
    first = build_email("Hello\nthere", attachments={"a.pdf": build_pdf("Total 5")})
    relayed = b"Received: by relay.example\n" + first.replace(b"=_part_", b"other")
    changed = [
        build_email("Hello\nthere", attachments={"a.pdf": build_pdf("Total 6")}),
        first.replace(b"Hello", b"Bye"),
    ]
    hashes = [
        (await service.load_document(value)).sha256 for value in (first, relayed.replace(b"\n", b"\r\n"), *changed)
    ]
    assert hashes[0] == hashes[1]
    assert len(set(hashes)) == 3
    assert (await service.load_document(build_email(message_id=None))).embedded_id is None


async def test_logos_and_signatures_are_skipped(service):
    inline = {
        "image001.png": build_image(200, 60),
        "image002.png": build_image(1200, 300),
        "image003.png": build_image(900, 900),
        "logo.png": build_image(1500, 1500),
        "oledata.mso": b"\0\1\2",
        "mark.svg": b"<svg><text>9</text></svg>",
    }
    attached = {"me.vcf": b"x", "image004.png": build_image(400, 120)}
    html = '<p>Total 5</p><img width="90" src="cid:image003.png">'
    assert (
        await read_content(service, build_email("Total 5", html=html, inline=inline, attachments=attached))
        == f"{HEADERS}Total 5"
    )
    signed = build_multipart("signed", "\nTotal 5", "Content-Type: application/pkcs7-signature\n\n\x01\x02")
    assert await read_content(service, signed) == "Total 5"


async def test_inline_invoice_image_is_not_skipped(service):
    pasted = build_email(html='<img width="600" src="cid:image.png">', inline={"image.png": build_scan()})
    assert "attachment 'image.png' is a scan" in await read_error(service, pasted)


@pytest.mark.parametrize(
    ("name", "file", "cause"),
    [
        ("a.pdf", build_pdf(INVOICE, password="secret"), "encrypted"),
        ("a.pdf", build_pdf(INVOICE)[:500], "truncated"),
        ("a.pdf", build_pdf(""), "only blank pages"),
        ("a.pdf", b"", "empty"),
        ("a.docx", b"PK\x03\x04\x14\0", "Office"),
        ("a.png", build_scan(), "scan"),
        ("small.png", build_image(400, 120), "scan"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_unreadable_attachment_fails_the_email(service, name, file, cause):
    error_message = await read_error(service, build_email(attachments={name: file}))
    assert name in error_message
    assert cause in error_message


async def test_truncated_or_encrypted_email_is_rejected(service):
    assert "truncated" in await read_error(service, build_email(attachments={"a.txt": b"1", "b.txt": b"2"})[:-40])
    assert "encrypted" in await read_error(service, build_multipart("encrypted", "\nVersion: 1", "\nhQEMA"))


async def test_limits_are_enforced():
    async with create_service(max_attachments=3, max_nesting=2, max_pages=3) as service:
        for value, setting in [
            (build_email(attachments=[("a.txt", b"1")] * 4), "max_attachments"),
            (build_email(attachments=[("a.txt", b"1")] * 40), "max_attachments"),
            (build_email(attachments={"a.eml": build_message()}), "max_nesting"),
            (build_email(attachments=[("a.pdf", build_pdf("1", "2"))] * 2), "max_pages"),
        ]:
            assert setting in await read_error(service, value, reason=Reason.TOO_LARGE)


@pytest.mark.parametrize("content_type", ["text/rfc822-headers", 'text/plain; name="headers.txt"', "message/rfc822"])
async def test_quoted_multipart_headers_are_not_a_truncated_message(service, content_type):
    headers = 'Subject: Earlier\nMIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="other"\n'
    text = await read_content(
        service, build_multipart("mixed", "\nTotal 5", f"Content-Type: {content_type}\n\n{headers}")
    )
    assert text.startswith("Total 5")
    assert "Subject: Earlier" in text


@pytest.mark.parametrize("charset", ["utf-7", "unicode-1-1-utf-7", "iso-2022-kr", "hz", "utf-16le"])
async def test_declared_charset_is_used_if_its_bytes_are_valid_utf8(service, charset):
    headers = f"Content-Type: text/plain; charset={charset}\nContent-Transfer-Encoding: base64\n\n"
    assert await read_content(service, headers.encode() + base64.b64encode("Счет 5".encode(charset))) == "Счет 5"


async def test_plain_body_is_read_and_hashed_if_html_has_only_a_disclaimer(service):
    first, second = (build_email(f"Total {total}", html="<p>This message is confidential.</p>") for total in (5, 6))
    assert await read_content(service, first) == f"{HEADERS}Total 5\n\nThis message is confidential."
    assert (await service.load_document(first)).sha256 != (await service.load_document(second)).sha256


@pytest.mark.parametrize("plain", ["Desk lamp, total 9.00", "Open in a browser: https://shop.example/9"])
async def test_plain_copy_or_stub_is_skipped(service, plain):
    html = "<p>Desk&nbsp;lamp, <b>total</b> 5.00</p>"
    assert "9" not in await read_content(service, build_email(plain, html=html))


async def test_sender_address_does_not_contradict_the_seller_in_an_attachment():
    email = build_email(attachments={"a.pdf": build_pdf(f"INVOICE\n{build_invoice(7)}")})
    reply = build_values(7)
    outcome, _ = await run_extraction(email, lambda call: reply, schema="invoice", server={"grammars": False})
    assert outcome.data["seller"] == "Harbour Lamps Ltd"
