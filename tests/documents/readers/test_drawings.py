"""Charts, vector pictures and outlined text. LibreOffice wrote `samples/drawings.*`."""

from pathlib import Path

import pytest

from tests.documents.helpers import read_content, read_document, read_error, shared_loop
from tests.support.formats import build_emf, package_docx, package_ods, wrap_word_xml
from tests.support.samples import draw_pdf

pytestmark = shared_loop

SAMPLES = Path(__file__).parent / "samples"
NOTICE = "Text\n[Vector picture, not read]"


def build_drawing(width, height, tag="inline", attributes=""):
    extent = f'<w:extent cx="{width * 9525}" cy="{height * 9525}"/>'
    return f'<w:{tag} {attributes}>{extent}<w:blip r:embed="image"/></w:{tag}>'


def build_docx(drawing, parts):
    return package_docx(f"<w:p><w:r><w:t>Text</w:t></w:r><w:r>{drawing}</w:r></w:p>", parts)


def build_docx_picture(width, height, content):
    return build_docx(build_drawing(width, height), {"image": ("media/image1.emf", content)})


def build_vml_picture(width, height, content):
    shape = f'<w:shape style="width:{width * 0.75}pt;height:{height * 0.75}pt"><w:imagedata r:id="image"/></w:shape>'
    return build_docx(shape, {"image": ("media/image1.wmf", content)})


def build_rtf_picture(width, height, content):
    return rb"{\rtf1 Text{\pict\emfblip\picwgoal%d\pichgoal%d %s}}" % (width * 15, height * 15, content.hex().encode())


@pytest.mark.parametrize("build", [build_docx_picture, build_vml_picture, build_rtf_picture])
async def test_vector_picture_is_a_logo_or_fails_the_document(service, build):
    for width, height in ((150, 120), (700, 140)):
        assert await read_content(service, build(width, height, build_emf("Harbour Lamps"))) == NOTICE
    pasted_page, pasted_table = build(600, 800, build_emf()), build(600, 80, build_emf("Lamp", "180.00", "216.00"))
    for content in (pasted_page, pasted_table):
        assert "vector picture" in await read_error(service, content)


async def test_full_page_letterhead_is_only_noted(service):
    background = build_drawing(790, 1120, "anchor", 'behindDoc="1"')
    assert await read_content(service, build_docx(background, {"image": ("media/image1.emf", build_emf())})) == NOTICE
    header = rb"{\rtf1 Text{\header\plain{\pict\wmetafile8\picwgoal11900\pichgoal16800 0100}}}"
    assert (await read_content(service, header)).split() == NOTICE.split()


async def test_preview_of_an_embedded_workbook_is_skipped(service):
    embedded = '<w:object><w:shape><w:imagedata r:id="image"/></w:shape><w:OLEObject r:id="package"/></w:object>'
    workbook = (SAMPLES / "book.xlsx").read_bytes()
    parts = {"image": ("media/image1.emf", build_emf()), "package": ("embeddings/a.xlsx", workbook)}
    assert (await read_content(service, build_docx(embedded, parts))).startswith("Text\n\n[Attachment: a.xlsx]")


async def test_chart_is_noted_and_diagram_is_read(service):
    diagram = wrap_word_xml("dataModel", "<w:p><w:t>Pay by March</w:t></w:p>")
    content = build_docx('<w:chart/><w:relIds r:dm="data"/>', {"data": ("diagrams/data1.xml", diagram)})
    assert await read_content(service, content) == "Text\n[Chart, not read]\nPay by March"


@pytest.mark.parametrize("extension", ["xls", "xlsx", "ods"])
async def test_spreadsheet_drawings_are_read_or_noted(service, extension):
    """The sheet has a comment, a logo of high resolution, a text box, a chart and a pasted page."""
    text = await read_document(service, (SAMPLES / f"drawings.{extension}").read_bytes(), vision=True)
    assert text.content.startswith("Total\t5\nPay to Łódź Bank\n[Chart, not read]\n\n[Attachment: ")
    assert len(text.images) == 1


async def test_ods_with_embedded_object_is_rejected(service):
    content = package_ods('<shapes><frame><object-ole href="./Object 1"/></frame></shapes>')
    assert "OLE object" in await read_error(service, content)


def build_outlined_pdf(row_count, column_count, draw_glyph=lambda path, x, y: path.ellipse(x, y, 6, 9)):
    def draw(canvas):
        for row in range(14):
            canvas.drawString(50, 200 - 14 * row, "Terms and conditions")
        for row in range(row_count):
            path = canvas.beginPath()
            for column in range(column_count):
                draw_glyph(path, 50 + 7 * column, 800 - 14 * row)
            canvas.drawPath(path, stroke=0, fill=1)

    return draw_pdf(draw)


async def test_outlined_text_is_read_like_an_image(service):
    text = "\n".join(["Terms and conditions"] * 14)
    logo, qr_code = build_outlined_pdf(1, 15), build_outlined_pdf(30, 60, lambda path, x, y: path.rect(x, y, 6, 6))
    assert [await read_content(service, content) for content in (logo, qr_code)] == [text, text]
    assert await read_content(service, build_outlined_pdf(3, 60)) == f"{text}\n[Image at the top of the page, not read]"
    assert "is a scan or an image" in await read_error(service, build_outlined_pdf(20, 60))
    assert len((await read_document(service, build_outlined_pdf(20, 60), vision=True)).images) == 1
