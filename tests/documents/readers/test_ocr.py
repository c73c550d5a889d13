from importlib.util import find_spec
from io import BytesIO

import pypdfium2
import pytest
from reportlab.lib.utils import ImageReader

from tests.documents.helpers import create_service, locate_text, read_document
from tests.support.samples import build_pdf, build_scan, draw_pdf

pytestmark = pytest.mark.skipif(not find_spec("rapidocr"), reason="needs the ocr extra")

ROWS = "Société Müller\tInvoice 2041\nDesk lamp\t2\t100,00\t200,00\nSpare bulb\t4\t2,50\t10,00"


@pytest.mark.parametrize("rotation", [2, pytest.param(90, marks=pytest.mark.optional)])
async def test_skewed_scan_keeps_rows(rotation):
    async with create_service(ocr=True) as service:
        assert (await read_document(service, build_scan(ROWS, rotation=rotation, height=300))).content == ROWS


@pytest.mark.optional
async def test_scanned_page_keeps_page_order():
    async with create_service(ocr=True) as service:
        text = await read_document(
            service, build_pdf("Cover note", build_scan(ROWS, rotation=180), build_scan(""), "Terms")
        )
    assert ROWS in text.content
    assert [locate_text(text, "Desk lamp"), locate_text(text, "Terms")] == [(None, 2), (None, 4)]


async def test_letterhead_is_appended_to_page_text():
    def draw(canvas):
        canvas.drawImage(ImageReader(BytesIO(build_scan("Harbour Lamps Ltd", height=70))), 0, 770, 595, 70)
        for row in range(14):
            canvas.drawString(50, 600 - 14 * row, "Desk lamp 200.00")

    async with create_service(ocr=True) as service:
        text = await read_document(service, draw_pdf(draw))
    assert text.content == "Desk lamp 200.00\n" * 14 + "[Image at the top of the page]\nHarbour Lamps Ltd"


@pytest.mark.optional
async def test_scanned_columns_are_read_sequentially():
    columns = [[f"the {side} column goes on with line {name}" for name in "abcde"] for side in ("first", "other")]

    def draw(canvas):
        canvas.setFont("Courier", 10)
        for x, column in zip((50, 284), columns, strict=True):
            for row, line in enumerate(column):
                canvas.drawString(x, 800 - 13 * row, line)

    image = BytesIO()
    with pypdfium2.PdfDocument(draw_pdf(draw)) as document:
        document[0].render(scale=2, crop=(0, 700, 0, 0)).to_pil().save(image, "PNG")
    async with create_service(ocr=True) as service:
        assert (await read_document(service, image.getvalue())).content.splitlines() == columns[0] + columns[1]
