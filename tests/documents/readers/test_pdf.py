import json
from io import BytesIO

import pytest
from PIL import Image
from reportlab.lib.pdfencrypt import StandardEncryption
from reportlab.lib.utils import ImageReader

from strictstream.core.errors import DocumentError
from strictstream.core.outcome import Reason
from tests.documents.helpers import create_service, locate_text, read_content, read_document, read_error, shared_loop
from tests.support.samples import INVOICE, build_pdf, build_scan, build_scanned_pdf, draw_pdf

pytestmark = shared_loop


def build_custom_pdf(*strings, font="Helvetica"):
    def draw(canvas):
        canvas.setFont(font, 10)
        for x, y, text in strings:
            canvas.drawString(x, y, text)

    return draw_pdf(draw)


async def test_reads_rows_and_page_numbers(service):
    text = await read_document(service, build_pdf(INVOICE, "", "Terms: 30 days"), "text/plain")
    assert text.content == f"{INVOICE}\n\n\n\nTerms: 30 days"
    assert [locate_text(text, "INV-2041"), locate_text(text, "30 days")] == [(None, 1), (None, 3)]


async def test_column_major_table_is_read_by_row(service):
    cells = [(300, 700, "9.00"), (300, 686, "1.00"), (50, 686, "Bulb"), (50, 701, "Lamp")]
    assert await read_content(service, build_custom_pdf(*cells)) == "Lamp\t9.00\nBulb\t1.00"


@pytest.mark.parametrize(("font", "second"), [("Helvetica", 60), ("Courier", 62)])
async def test_adjacent_numeric_cells_stay_separate(service, font, second):
    cells = [(50, 700, "2"), (second, 700, "100,00"), (50, 680, "2 100,00")]
    assert await read_content(service, build_custom_pdf(*cells, font=font)) == "2\t100,00\n2 100,00"


async def test_overprinted_and_off_page_text_is_dropped(service):
    assert (
        await read_content(service, build_custom_pdf((50, 700, "210"), (50.3, 700, "210"), (-500, 700, "999"))) == "210"
    )


async def test_prose_columns_are_read_sequentially(service):
    left = [f"the first column goes on with line {name}" for name in "abcde"]
    right = [f"the second column goes on with line {name}" for name in "abcde"]
    lines = [(x, 700 - 12 * row, line) for x, column in ((50, left), (300, right)) for row, line in enumerate(column)]
    assert await read_content(service, build_custom_pdf(*lines)) == "\n".join(left + right)


async def test_labels_below_prose_keep_their_values(service):
    lines = [(x, 700 - 12 * row, "some words of running text") for x in (50, 300) for row in range(4)]
    lines += [(50, 640, "Issued"), (300, 640, "3 March"), (50, 628, "Due"), (300, 628, "9 April")]
    assert (await read_content(service, build_custom_pdf(*lines))).endswith("\nIssued\t3 March\nDue\t9 April")


@pytest.mark.parametrize("angle", [90, 180, 270])
async def test_reads_rotated_text_and_watermark(service, angle):
    def draw(canvas):
        canvas.translate(300, 400)
        canvas.rotate(angle)
        canvas.drawString(0, 0, "Desk lamp")
        canvas.drawString(100, 0, "200.00")
        canvas.drawString(0, -20, "Total")
        canvas.rotate(45)
        canvas.drawString(20, -20, "COPY")

    assert await read_content(service, draw_pdf(draw)) == "Desk lamp\t200.00\nTotal\nCOPY"


async def test_reads_form_fields(service):
    def draw(canvas):
        canvas.drawString(50, 705, "Total")
        canvas.acroForm.textfield(name="total", value="210.00", x=200, y=700, height=18)

    assert await read_content(service, draw_pdf(draw)) == "Total\t210.00"


async def test_copy_protected_pdf_is_read(service):
    assert (
        await read_content(service, build_pdf("Total 5", password=StandardEncryption("", "owner", canCopy=0)))
        == "Total 5"
    )


async def test_invalid_pdf_error_names_cause(service):
    complete = build_pdf(INVOICE)
    assert "encrypted" in await read_error(service, build_pdf(INVOICE, password="secret"))
    assert "truncated" in await read_error(service, complete[:-200])
    assert "truncated" in await read_error(service, complete + b"9 0 obj\n<< /Length 40 >> stream")
    assert "corrupt" in await read_error(service, b"%PDF-1.4\nnothing\n%%EOF")
    assert "no %PDF- header" in await read_error(service, b"Not found", "application/pdf")
    assert "empty" in await read_error(service, build_pdf(""))


async def test_corrupt_content_stream_is_rejected(service, monkeypatch):
    monkeypatch.setattr("reportlab.rl_config.useA85", 0)
    corrupt = bytearray(build_pdf("Cover", INVOICE))
    assert "INV-2041" in await read_content(service, bytes(corrupt))
    corrupt[corrupt.rindex(b"endstream") - 150] ^= 0xFF
    assert "corrupt" in await read_error(service, bytes(corrupt))


async def test_scan_error_names_ocr_extra(monkeypatch):
    monkeypatch.setattr("strictstream.documents.service.find_spec", lambda name: None)
    async with create_service(ocr=True) as service:
        assert "strictstream[ocr]" in await read_error(service, build_scanned_pdf(INVOICE))
        assert "strictstream[ocr]" in await read_error(service, build_scan())


def build_pdf_with_background(*pages):
    def draw(canvas):
        page_image = ImageReader(BytesIO(build_scan("Harbour Lamps Ltd")))
        for page in pages:
            canvas.drawImage(page_image, 0, 0, 595, 842)
            lines = canvas.beginText(50, 600)
            lines.textLines(page)
            canvas.drawText(lines)
            canvas.showPage()

    return draw_pdf(draw)


async def test_detects_scanned_pages(service):
    assert "page 2 is a scan" in await read_error(service, build_pdf(INVOICE, build_scan(), INVOICE))
    assert "page 1 is a scan" in await read_error(service, build_pdf_with_background("Received 4 March 2026"))
    assert "page 1 is a scan" in await read_error(service, build_pdf("!\"#$%&' ()*+,#- !./0#1 2%&'()*$ +,-#$"))


async def test_background_image_is_not_a_scan(service):
    assert (await read_content(service, build_pdf_with_background("Desk lamp 200.00\n" * 20, "Total 5"))).endswith(
        "Total 5"
    )


async def test_vision_returns_scanned_pages_as_images():
    async with create_service(max_scanned_pages=1, max_pixels=3_000_000, max_pages=12) as service:
        text = await read_document(service, build_pdf("Cover note", build_scan()), vision=True)
        (image,) = text.images
        assert (text.content.strip(), image.page, Image.open(BytesIO(image.content)).format) == (
            "Cover note",
            2,
            "JPEG",
        )
        assert "truncated" in await read_error(service, build_scan()[:3000], vision=True)
        assert "max_scanned_pages" in await read_error(service, build_scanned_pdf("a", "b"), reason=Reason.TOO_LARGE)
        assert "max_pixels" in await read_error(service, build_scan(rotation=45), reason=Reason.TOO_LARGE, vision=True)
        assert "max_pages" in await read_error(service, build_pdf(*"a" * 13), reason=Reason.TOO_LARGE)
        assert len((await read_document(service, build_pdf(*"a" * 12))).parts) == 12


async def test_word_boxes_match_rendered_page(service):
    document = await service.load_document(build_pdf("a", "\n\n\t210.00"))
    page_image = Image.open(BytesIO((await service.render_page(document, None, 2)).content))
    left, top, right, bottom = page_image.convert("L").point(lambda level: 255 * (level < 128)).getbbox()
    (word,) = await service.locate_words(document, None, 2)
    assert word.text == "210.00"
    assert (word.left, word.right) == pytest.approx((left / page_image.width, right / page_image.width), abs=0.005)
    assert (word.top, word.bottom) == pytest.approx((top / page_image.height, bottom / page_image.height), abs=0.005)
    with pytest.raises(DocumentError, match="no page 3"):
        await service.render_page(document, None, 3)


async def test_real_invoices_contain_invoice_number(service, shared_data):
    directory = shared_data / "invoices"
    cases = [json.loads(line) for line in (directory / "cases.jsonl").read_text().splitlines()]
    numbered = [case for case in cases if case["expected"].get("invoice_number")]
    assert numbered
    for case in numbered:
        text = await read_content(service, (directory / case["file"]).read_bytes())
        assert case["expected"]["invoice_number"].lstrip("#") in text
