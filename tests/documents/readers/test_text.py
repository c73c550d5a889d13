import gzip
import random
import unicodedata

import pytest

from strictstream.core.outcome import Reason
from tests.documents.helpers import create_service, read_content, read_error, shared_loop

pytestmark = shared_loop

TEXT = "Café Müller\nTotal\t12,50 €"
ORDER = '{"seller": "M\\u00fcller \\"M\\"", "total": 1234.10, "paid": false, "lines": [{"qty": 2, "price": 1.0e2}]}'
ORDER_TEXT = 'seller: Müller "M"\ntotal: 1234.10\npaid: false\nlines:\n  * qty: 2\tprice: 100'
XML = """<?xml version="1.0" encoding="{}"?>
<i:Invoice xmlns:i="urn:x"><i:Seller>Müller &amp; Co</i:Seller><!-- draft -->
<Line><Qty>2</Qty><Price><![CDATA[100,00]]></Price></Line><Total currency="EUR">200,00</Total></i:Invoice>"""
XML_TEXT = "Invoice:\n  Seller: Müller & Co\n  Line: Qty: 2\tPrice: 100,00\n  Total: currency: EUR\t200,00"


@pytest.mark.parametrize(
    "encoded",
    [
        TEXT.replace("\n", "\r\n").encode("cp1252") + b"\r\n\x1a",
        TEXT.replace("\n", "\r").encode("utf-16"),
        f"{TEXT}\n\n".encode("utf-8-sig"),
        f"\x1b[32m{TEXT}\x1b[0m".encode(),
        unicodedata.normalize("NFD", TEXT).encode(),
        TEXT.replace("Müller", "Mül\u00adler\u200b").encode(),
    ],
)
async def test_text_is_normalized(service, encoded):
    assert await read_content(service, encoded) == TEXT


@pytest.mark.parametrize(
    "text",
    [
        "\n  Offsets into clean text hold",
        "[URGENT] the printer is on fire",
        "{name} was not filled in",
        "<urgent> <billing> my card is blocked",
        "From: Harbour Lamps\nTo: Quill & Sons\nInvoice-No: 7\n\nTotal 5.00",
        "https://shop.example/cart shows an error",
        "BMW 320d, first service",
        '{"total": 5.00, // with tax\n}',
    ],
)
async def test_text_resembling_another_format_is_unchanged(service, text):
    assert await read_content(service, text) == text


async def test_declared_content_type_is_used(service):
    assert (
        await read_content(service, "<b>Łódź</b>".encode("cp1250"), 'Text/Plain; charset="windows-1250"')
        == "<b>Łódź</b>"
    )


async def test_invalid_content_type_is_ignored(service):
    assert await read_content(service, TEXT, "\udcff; charset=é") == TEXT


async def test_sandboxed_text_matches_inline_text(service):
    assert await read_content(service, f"{TEXT}\r\n" * 50_000) == "\n".join([TEXT] * 50_000)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_json_preserves_numbers_and_decodes_escapes(service, encoding):
    assert await read_content(service, ORDER.replace(", ", ",\r\n  ").encode(encoding)) == ORDER_TEXT


async def test_json_preserves_duplicate_keys_and_concatenated_values(service):
    assert await read_content(service, '{"a": 1, "a": 2}\n{"a": 3}\n') == "* a: 1\ta: 2\n* a: 3"


async def test_json_number_is_padded_to_avoid_thousands_ambiguity(service):
    assert await read_content(service, '{"a": 1.234, "b": "1.234", "c": 1e999}') == "a: 1.2340\nb: 1.234\nc: 1e999"


async def test_lone_surrogate_is_replaced(service):
    assert await read_content(service, '{"a": "x\\ud83d"}') == "a: x\ufffd"


@pytest.mark.parametrize(
    ("declared", "encoded"), [("UTF-8", "utf-8"), ("ISO-8859-1", "latin-1"), ("UTF-8", "utf-16"), ("UTF-16", "utf-8")]
)
async def test_xml_is_rendered_as_outline(service, declared, encoded):
    assert await read_content(service, ("\n" + XML.format(declared)).encode(encoded)) == XML_TEXT


async def test_base64_that_is_not_a_file_is_replaced_by_placeholder(service):
    assert await read_content(service, f"<x><vector>{'AAEC' * 900}</vector></x>") == "x: vector: [binary data]"


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b"", "empty"),
        (b" \r\n", "empty"),
        (b"\xef\xbb\xbf\n", "empty"),
        (b"{}", "empty"),
        (ORDER[:25], "JSON is truncated"),
        (ORDER[:-2], "JSON is truncated"),
        (ORDER[:65], "JSON is truncated"),
        (ORDER.replace("false", "no"), "line 1, column"),
        (XML.format("UTF-8")[:-20], "XML is truncated"),
        ("<x><y></x>", "not valid XML"),
        ('<!DOCTYPE a [<!ENTITY x "y">]><a>&x;</a>', "entities"),
        (random.Random(1).randbytes(2000), "binary"),
        (b"a" * 2000 + b"\0b", "NUL bytes"),
        (b"PK\x03\x04" + b"a" * 100, "ZIP"),
        (gzip.compress(b"Total 5", mtime=0), "compressed"),
        ("-----BEGIN PGP MESSAGE-----\n\nhQEMA", "encrypted"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
async def test_invalid_input_error_names_cause(service, value, cause):
    assert cause in await read_error(service, value)


@pytest.mark.parametrize("value", ['{"a":' * 70 + "1" + "}" * 70, '{"a":' * 9000, "<a1>" * 70 + "</a1>" * 70], ids=len)
async def test_deep_nesting_is_too_large(service, value):
    assert "max_nesting" in await read_error(service, value, reason=Reason.TOO_LARGE)


async def test_max_bytes_is_enforced():
    async with create_service(max_bytes=10) as service:
        assert await read_content(service, "a" * 10) == "a" * 10
        assert "max_bytes" in await read_error(service, "a" * 11, reason=Reason.TOO_LARGE)
