"""The text of a PDF is what a viewer shows."""

from io import BytesIO

import pytest
from PIL import Image
from reportlab.lib.colors import black, navy, white
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase.pdfdoc import PDFArray, PDFDictionary, PDFName, PDFString

from tests.documents.helpers import create_service, read_content, read_document, read_error, shared_loop
from tests.support.samples import INVOICE, build_scan, draw_pdf

pytestmark = shared_loop


def build_page(draw):
    def draw_page(canvas):
        canvas.setFont("Helvetica", 10)
        canvas.drawString(50, 750, "Receipt")
        draw(canvas)

    return draw_pdf(draw_page)


def fill_rectangle(canvas, color, *rectangle):
    canvas.saveState()
    canvas.setFillColor(color)
    canvas.rect(*rectangle, stroke=0, fill=1)
    canvas.restoreState()


def draw_image(canvas, color, *rectangle):
    canvas.drawImage(ImageReader(Image.new("RGB", (4, 4), color)), *rectangle)


def clip_to(canvas, shape, *arguments):
    path = canvas.beginPath()
    getattr(path, shape)(*arguments)
    canvas.clipPath(path, stroke=0)


def draw_thick_line(canvas):
    canvas.setLineWidth(14)
    canvas.setStrokeColor(white)
    canvas.line(40, 703, 200, 703)


def add_annotation(canvas, subtype, rectangle, **entries):
    entries |= {"Type": PDFName("Annot"), "Subtype": PDFName(subtype), "Rect": PDFArray(rectangle)}
    canvas._addAnnotation(PDFDictionary(entries))


def draw_nothing(canvas):
    pass


def draw_amount(before, after):
    def draw(canvas):
        canvas.saveState()
        before(canvas)
        canvas.drawString(50, 700, "Due 742.60")
        canvas.restoreState()
        after(canvas)

    return draw


HIDDEN = {
    "white": (lambda c: c.setFillColor(white), draw_nothing),
    "almost white": (lambda c: c.setFillGray(0.99), draw_nothing),
    "white CMYK": (lambda c: c.setFillColorCMYK(0, 0, 0, 0), draw_nothing),
    "transparent": (lambda c: c.setFillAlpha(0.01), draw_nothing),
    "unpainted": (lambda c: c.addLiteral("3 Tr"), draw_nothing),
    "tiny": (lambda c: c.setFont("Helvetica", 0.5), draw_nothing),
    "off the page": (lambda c: c.translate(0, 300), draw_nothing),
    "background color": (lambda c: (fill_rectangle(c, navy, 40, 690, 200, 30), c.setFillColor(navy)), draw_nothing),
    "clipped": (lambda c: clip_to(c, "rect", 300, 300, 50, 50), draw_nothing),
    "clipped by a circle": (lambda c: clip_to(c, "circle", 300, 400, 310), draw_nothing),
    "white box": (draw_nothing, lambda c: fill_rectangle(c, white, 45, 696, 100, 14)),
    "redacted": (draw_nothing, lambda c: fill_rectangle(c, black, 45, 696, 100, 14)),
    "thick line": (draw_nothing, draw_thick_line),
    "image": (draw_nothing, lambda c: draw_image(c, "white", 45, 696, 100, 14)),
    "annotation": (draw_nothing, lambda c: add_annotation(c, "Square", [40, 690, 150, 715], IC=PDFArray([1, 1, 1]))),
}
VISIBLE = {
    "white on a band": (lambda c: (fill_rectangle(c, navy, 40, 690, 200, 30), c.setFillColor(white)), draw_nothing),
    "white on an image": (lambda c: (draw_image(c, "navy", 40, 690, 200, 30), c.setFillColor(white)), draw_nothing),
    "white on a rounded band": (
        lambda c: (c.roundRect(40, 690, 200, 30, 5, fill=1), c.setFillColor(white)),
        draw_nothing,
    ),
    "light gray": (lambda c: c.setFillGray(0.88), draw_nothing),
    "outlined": (lambda c: (c.setFillColor(white), c.addLiteral("1 Tr")), draw_nothing),
    "inside a circular clip": (lambda c: clip_to(c, "circle", 80, 700, 60), draw_nothing),
    "highlighted": (draw_nothing, lambda c: fill_rectangle(c, navy.clone(alpha=0.3), 45, 696, 100, 14)),
    "framed": (draw_nothing, lambda c: c.rect(45, 696, 100, 14)),
    "underlined": (draw_nothing, lambda c: c.line(50, 698.5, 103, 698.5)),
    "typed across a form's line": (lambda c: c.line(50, 702, 400, 702), draw_nothing),
}


def build_variant(draw, variant):
    def draw_page(canvas):
        if variant == "rotated":
            canvas.setPageRotation(180)
        if variant != "form":
            return draw(canvas)
        canvas.beginForm("body", -1000, -1000, 2000, 2000)
        canvas.setFont("Helvetica", 10)
        draw(canvas)
        canvas.endForm()
        canvas.translate(100, 50)
        canvas.scale(0.8, 0.8)
        return canvas.doForm("body")

    return build_page(draw_page)


@pytest.mark.parametrize("variant", ["plain", "rotated", "form"])
@pytest.mark.parametrize("name", [*HIDDEN, *VISIBLE])
async def test_only_visible_text_is_read(service, name, variant):
    # reportlab writes neither annotations nor transparency into a form XObject.
    variant = "plain" if variant == "form" and name in ("annotation", "transparent", "highlighted") else variant
    value = build_variant(draw_amount(*(HIDDEN | VISIBLE)[name]), variant)
    assert await read_content(service, value) == "Receipt" + "\nDue 742.60" * (name in VISIBLE)


async def test_corrected_part_of_line_is_replaced(service):
    def correct(canvas):
        fill_rectangle(canvas, white, 70.5, 697, 40, 12)
        canvas.drawString(71.1, 700, "712.60")

    assert await read_content(service, build_page(draw_amount(draw_nothing, correct))) == "Receipt\nDue 712.60"


def build_searchable_scan(mode, *, text_first=False, extra=()):
    def draw(canvas):
        image = ImageReader(BytesIO(build_scan("Desk lamp 200.00\nSpare bulb 10.00\nTotal 210.00")))
        if not text_first:
            canvas.drawImage(image, 0, 0, 595, 842)
        canvas.setFont("Helvetica", 10)
        for row, line in enumerate(["Desk lamp 200.00", "Spare bulb 10.00", "Total 210.00", *extra]):
            canvas.drawString(50, 790 - 14 * row, line, mode=mode)
        if text_first:
            canvas.drawImage(image, 0, 0, 595, 842)

    return draw_pdf(draw)


@pytest.mark.parametrize(
    "options", [{"mode": 3}, {"mode": 0, "text_first": True}, {"mode": 3, "extra": ["", "999.00"]}]
)
async def test_ocr_layer_is_read_where_scan_has_ink(service, options):
    expected = "Desk lamp 200.00\nSpare bulb 10.00\nTotal 210.00"
    assert await read_content(service, build_searchable_scan(**options)) == expected


async def test_invisible_text_on_stationery_is_not_an_ocr_layer(service):
    def draw(canvas):
        canvas.drawImage(ImageReader(BytesIO(build_scan("Harbour Lamps Ltd"))), 0, 0, 595, 842)
        for row in range(14):
            canvas.drawString(50, 600 - 14 * row, "Desk lamp 200.00")
        canvas.drawString(50, 790, "Total 999.00", mode=3)

    assert "999.00" not in await read_content(service, draw_pdf(draw))


def build_layered_pdf(state):
    stream = b"BT /F 10 Tf 50 750 Td (Receipt) Tj ET /OC /L BDC BT /F 10 Tf 50 700 Td (Due 742.60) Tj ET EMC"
    return (
        b"%%PDF-1.5\n1 0 obj <</Type/Catalog/Pages 2 0 R/OCProperties<</OCGs[5 0 R]/D<</%s[5 0 R]>>>>>> endobj\n"
        b"2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj\n"
        b"3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents 4 0 R/Resources<</Properties<</L 5 0 R>>"
        b"/Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>> endobj\n"
        b"4 0 obj <</Length %d>> stream\n%s\nendstream endobj\n5 0 obj <</Type/OCG/Name(Notes)>> endobj\n"
        b"trailer <</Root 1 0 R>>\n%%%%EOF"
    ) % (state, len(stream), stream)


async def test_hidden_layer_is_omitted(service):
    assert await read_content(service, build_layered_pdf(b"OFF")) == "Receipt"
    assert await read_content(service, build_layered_pdf(b"ON")) == "Receipt\nDue 742.60"


@pytest.mark.parametrize(
    "strike",
    [
        lambda c: c.line(71, 703, 102, 703),
        lambda c: c.line(70, 699, 103, 708),
        lambda c: fill_rectangle(c, black, 71, 702.5, 31, 0.6),
        lambda c: add_annotation(c, "StrikeOut", [71, 698, 102, 709]),
    ],
)
async def test_struck_out_text_is_marked(service, strike):
    assert (
        await read_content(service, build_page(draw_amount(draw_nothing, strike))) == "Receipt\nDue <del>742.60</del>"
    )


async def test_reads_form_choices(service):
    def draw(canvas):
        form = canvas.acroForm
        for y, label, checked in ((700, "Insured", True), (680, "Fragile", False)):
            canvas.drawString(50, y, label)
            form.checkbox(name=label, x=150, y=y - 3, size=12, checked=checked)
        for x, label in ((50, "Air"), (150, "Sea")):
            form.radio(name="mode", value=label, x=x, y=657, size=12, selected=label == "Sea")
            canvas.drawString(x + 16, 660, label)
        form.listbox(name="port", value="Hull", options=["Dover", "Hull", "Leith"], x=50, y=590, height=50)
        form.textfield(name="old", value="Hidden", x=50, y=500, annotationFlags="noview")

    expected = "Receipt\nInsured\t[x]\nFragile\t[ ]\n[ ] Air\t[x] Sea\n[x] Hull"
    assert await read_content(service, build_page(draw)) == expected


@pytest.mark.parametrize("appearance", ["/Helv 10 Tf 0 g", ""])
async def test_reads_typed_annotation(service, appearance):
    def draw(canvas):
        canvas.drawString(50, 700, "Total")
        add_annotation(canvas, "FreeText", [200, 694, 280, 712], Contents=PDFString("64.20"), DA=PDFString(appearance))

    assert await read_content(service, build_page(draw)) == "Receipt\nTotal\t64.20"


def build_pdf_with_image(width, height, page_count=1):
    def draw(canvas):
        for _ in range(page_count):
            canvas.drawImage(
                ImageReader(BytesIO(build_scan("Harbour Lamps Ltd", height=70))), 0, 840 - height, width, height
            )
            lines = canvas.beginText(50, 300)
            lines.textLines(INVOICE.replace("\t", " "))
            canvas.drawText(lines)
            canvas.showPage()

    return draw_pdf(draw)


async def test_unread_image_is_marked_once(service):
    text = await read_content(service, build_pdf_with_image(595, 70, page_count=2))
    assert text.count("[Image at the top of the page, not read]") == 1


async def test_large_unread_image_is_an_error(service):
    assert "page 1 is a scan or an image" in await read_error(service, build_pdf_with_image(595, 450))


async def test_vision_receives_embedded_image():
    async with create_service() as service:
        (image,) = (await read_document(service, build_pdf_with_image(595, 70), vision=True)).images
    width, height = Image.open(BytesIO(image.content)).size
    assert (image.page, image.is_supplementary, width / height) == (1, True, pytest.approx(595 / 70, rel=0.05))
