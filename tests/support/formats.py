"""Builders of synthetic Office files, archives and Outlook messages. A table is text with a tab between cells."""

import base64
import json
import struct
from datetime import UTC, datetime
from functools import cache
from html import escape
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import msgforge
import openpyxl
import xlwt
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs7

_RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_WORD_NAMESPACES = f'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" xmlns:r="{_RELATIONSHIPS}"'


def split_rows(table):
    return [line.split("\t") for line in table.splitlines()]


def build_zip(members, compression=ZIP_DEFLATED):
    output = BytesIO()
    with ZipFile(output, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return output.getvalue()


def build_docx(table):
    cell = "<w:tc><w:p><w:r><w:t>{}</w:t></w:r></w:p></w:tc>"
    rows = (f"<w:tr>{''.join(cell.format(escape(text)) for text in row)}</w:tr>" for row in split_rows(table))
    return package_docx(f"<w:tbl>{''.join(rows)}</w:tbl>")


def package_docx(body, parts=None):
    """`parts` maps a relationship's type, which is also its id, to a path and its content."""
    parts = parts or {}
    return build_zip(
        {
            "[Content_Types].xml": "<Types/>",
            "_rels/.rels": _build_relationships({"officeDocument": "word/document.xml"}),
            "word/_rels/document.xml.rels": _build_relationships({kind: path for kind, (path, _) in parts.items()}),
            "word/document.xml": wrap_word_xml("document", f"<w:body>{body}</w:body>"),
            **{f"word/{path}": content for path, content in parts.values()},
        }
    )


def wrap_word_xml(tag, content):
    return f"<w:{tag} {_WORD_NAMESPACES}>{content}</w:{tag}>"


def _build_relationships(targets):
    items = (f'<Relationship Id="{kind}" Type="{_RELATIONSHIPS}/{kind}" Target="{targets[kind]}"/>' for kind in targets)
    return f"<Relationships>{''.join(items)}</Relationships>"


def build_rtf(table):
    rows = ("\\pard\\intbl " + "".join(f"{cell}\\cell " for cell in row) + "\\row\n" for row in split_rows(table))
    return ("{\\rtf1\\ansi " + "".join(rows) + "}").encode("cp1252")


def save_workbook(workbook):
    output = BytesIO()
    workbook.save(output)
    return output.getvalue()


def build_xlsx(table):
    workbook = openpyxl.Workbook()
    for row in split_rows(table):
        workbook.active.append([int(cell) if cell.isdecimal() else cell for cell in row])
    return save_workbook(workbook)


def build_xls(table):
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("Sheet")
    for row_index, row in enumerate(split_rows(table)):
        for column_index, cell in enumerate(row):
            sheet.write(row_index, column_index, int(cell) if cell.isdecimal() else cell)
    return save_workbook(workbook)


def build_ods(table):
    cell = "<table-cell><p>{}</p></table-cell>"
    rows = (f"<table-row>{''.join(cell.format(escape(text)) for text in row)}</table-row>" for row in split_rows(table))
    return package_ods("".join(rows))


def package_ods(rows):
    content = f"<document-content><body><spreadsheet><table>{rows}</table></spreadsheet></body></document-content>"
    media_type = "application/vnd.oasis.opendocument.spreadsheet"
    return build_zip({"mimetype": media_type, "content.xml": content, "META-INF/manifest.xml": "<manifest/>"})


def build_emf(*texts):
    """Return the header of an enhanced metafile, followed by `texts` in the encoding of its text records."""
    return struct.pack("<2I32x4s44x", 1, 88, b" EMF") + b"\0\0\0\0".join(text.encode("utf-16-le") for text in texts)


def build_csv(table):
    return "".join(",".join(f'"{cell}"' for cell in row) + "\r\n" for row in split_rows(table)).encode()


def build_msg(body="", *, html="", attachments=None):
    sent_at = datetime(2026, 3, 3, 9, tzinfo=UTC)
    message = msgforge.Message("Invoice", html, body, sender=("accounts@harbour.example", "Müller"), sent=sent_at)
    for name, content in (attachments or {}).items():
        message.attach_bytes(name, content)
    return message.as_bytes()


def build_tnef(attachments, compressed_rtf=None):
    def encode_attribute(level, attribute, value):
        return struct.pack("<BII", level, attribute, len(value)) + value + struct.pack("<H", sum(value) % 65_536)

    def encode_property(value_type, tag, value):
        return struct.pack("<IHHII", 1, value_type, tag, 1, len(value)) + value + bytes(-len(value) % 4)

    attributes = [(1, 0x69003, encode_property(0x102, 0x1009, compressed_rtf))] if compressed_rtf else []
    for name, content in attachments.items():
        long_name = encode_property(0x1F, 0x3707, f"{name}\0".encode("utf-16-le"))
        attributes += [
            (2, 0x69002, bytes(14)),
            (2, 0x18010, b"SHORT~1\0"),
            (2, 0x6800F, content),
            (2, 0x69005, long_name),
        ]
    return b"\x78\x9f\x3e\x22\x01\x00" + b"".join(encode_attribute(*attribute) for attribute in attributes)


def sign_content(content):
    """Return DER-encoded CMS signed data that encloses `content`."""
    builder = pkcs7.PKCS7SignatureBuilder().set_data(content).add_signer(*_create_signer(), hashes.SHA256())
    return builder.sign(serialization.Encoding.DER, [pkcs7.PKCS7Options.Binary])


def build_smime(entity):
    headers = (
        b"Subject: Signed\nContent-Type: application/pkcs7-mime; name=smime.p7m\nContent-Transfer-Encoding: base64"
    )
    return headers + b"\n\n" + base64.encodebytes(sign_content(entity))


@cache
def _create_signer():
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=harbour.example")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, datetime(2026, 1, 1), datetime(2036, 1, 1))
    return builder.sign(key, hashes.SHA256()), key


def build_json_message(attachments, body="Please find our invoice attached."):
    items = [{"name": name, "content": base64.b64encode(content).decode()} for name, content in attachments.items()]
    return json.dumps({"body": body, "attachments": items}).encode()
