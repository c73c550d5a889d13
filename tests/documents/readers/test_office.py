"""LibreOffice wrote the files in `samples`: `letter.*` from `letter.fodt`, and `book.*` from `book.ods`."""

from datetime import date
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import openpyxl
import pytest
from openpyxl.drawing.image import Image

from strictstream.core.outcome import Reason
from strictstream.text.locale_inference import InferredLocale
from tests.documents.helpers import create_service, read_content, read_document, read_error, shared_loop
from tests.support.formats import (
    build_docx,
    build_ods,
    build_rtf,
    build_xls,
    build_xlsx,
    build_zip,
    package_docx,
    package_ods,
    save_workbook,
    wrap_word_xml,
)
from tests.support.samples import INVOICE, build_scan

pytestmark = shared_loop

SAMPLES = Path(__file__).parent / "samples"
BUILDERS = [build_docx, build_rtf, build_xlsx, build_xls, build_ods]
LETTER = """Harbour Lamps Ltd
Invoice INV-2041
Bill to:\tMüller & Łódź 東京
Order PO-77
Item\tQuantity\tAmount
Desk lamp  red\t2\t<del>180.00</del> 135.00
Delivery\t\t$15¹
Total $150"""
BOOK = """[Sheet: Invoice]
Müller & Söhne
Number\tINV-0007
Date\t14.03.2026
Due\t03/04/2026 (2026-04-03)
Item\tQuantity\tPrice\tAmount
Desk lamp  red\t2\t640.00\t1,280.00 EUR
Delivery\t\t<del>180</del>\t12.35
VAT\t20%\t\t(5.00)
Barcode\t4006381333931
Note\t$15¹

[Sheet: Terms]
Due in 30 days"""


def build_run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def build_workbook(value, number_format=None):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = value
    if number_format:
        workbook.active["A1"].number_format = number_format
    return workbook


@pytest.mark.parametrize("build", BUILDERS)
async def test_table_is_read_whatever_the_declared_type(service, build):
    assert await read_content(service, build(INVOICE), "application/pdf") == INVOICE


@pytest.mark.parametrize("build", BUILDERS)
async def test_truncated_file_is_rejected(service, build):
    content = build(INVOICE)
    assert "truncated" in await read_error(service, content[: len(content) // 3])


@pytest.mark.parametrize("extension", ["docx", "rtf"])
async def test_document_omits_hidden_text_deletions_and_comments(service, extension):
    text = await read_content(service, (SAMPLES / f"letter.{extension}").read_bytes())
    assert text.startswith(LETTER)
    assert all(words in " ".join(text.split()) for words in ("2. Second term", "Due in 30 days", "VAT GB123456789"))


@pytest.mark.parametrize("extension", ["xlsx", "xls", "ods"])
async def test_workbook_is_read_as_displayed(service, extension):
    assert await read_content(service, (SAMPLES / f"book.{extension}").read_bytes()) == BOOK


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (build_run("5") + build_run("9", '<w:color w:val="FFFFFF"/>'), "5"),
        (build_run("5") + build_run("9", '<w:rStyle w:val="Derived"/>'), "5"),
        (build_run("5", '<w:rStyle w:val="Derived"/><w:vanish w:val="0"/>'), "5"),
        (f"<w:moveFrom>{build_run('9')}</w:moveFrom><w:moveTo>{build_run('5')}</w:moveTo>", "5"),
        (
            f"<w:r><w:instrText>=SUM(9)</w:instrText></w:r><w:sdt><w:sdtContent>{build_run('5')}</w:sdtContent></w:sdt>",
            "5",
        ),
        (build_run("$19") + build_run("9", '<w:vertAlign w:val="superscript"/>') * 2, "$19.99"),
        ("<w:r><w:checkBox><w:default w:val='0'/><w:checked/></w:checkBox></w:r>" + build_run(" Paid"), "[x] Paid"),
        (build_run("&lt;p hidden&gt;5"), "<p hidden>5"),
    ],
)
async def test_docx_runs(service, content, expected):
    styles = (
        '<w:style w:styleId="Base"><w:rPr><w:vanish/></w:rPr></w:style>'
        '<w:style w:styleId="Derived"><w:basedOn w:val="Base"/></w:style>'
    )
    parts = {"styles": ("styles.xml", wrap_word_xml("styles", styles))}
    assert await read_content(service, package_docx(f"<w:p>{content}</w:p>", parts)) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (rb"\ansicpg1251 \'cf\'e0\'f0", "Пар"),
        (rb"{\fonttbl{\f1\fcharset128 Mincho;}}\f1\'93\'8c", "東"),
        (rb"5 \u8364\'80, {\uc2\u26481??}", "5 €, 東"),
        (rb"{\colortbl;\red255\green255\blue255;}5{\cf1 9}", "5"),
        (rb"{\field{\*\fldinst =SUM(9)}{\fldrslt 5}}{\*\unknown 9}", "5"),
    ],
)
async def test_rtf_text(service, body, expected):
    assert await read_content(service, rb"{\rtf1\ansi " + body + b"}") == expected


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (0.1 + 0.2, None, "0.3"),
        (4006381333931, None, "4006381333931"),
        (1.234, None, "1.2340"),
        (1234.5, "#,##0.00 EUR", "1,234.50 EUR"),
        (date(2026, 4, 3), "mm-dd-yy", "2026-04-03"),
        (date(2026, 4, 3), "m/d/yyyy", "4/3/2026 (2026-04-03)"),
        (date(2026, 4, 3), '[$-411]ggge"年"m"月"d"日"', "2026-04-03"),
        (1.75, "[h]:mm", "42:00"),
    ],
)
async def test_number_format_is_applied(service, value, number_format, expected):
    assert await read_content(service, save_workbook(build_workbook(value, number_format))) == expected


async def test_1904_date_system(service):
    workbook = build_workbook(date(2026, 3, 14), "d mmm yyyy")
    workbook.epoch = openpyxl.utils.datetime.MAC_EPOCH
    assert await read_content(service, save_workbook(workbook)) == "14 Mar 2026"


@pytest.mark.parametrize("stored_result", [b"<v />", b"<v>0</v>"])
async def test_formula_that_was_never_calculated_is_rejected(service, stored_result):
    archive = ZipFile(BytesIO(save_workbook(build_workbook("=2*640"))))
    members = {name: archive.read(name).replace(b"<v />", stored_result) for name in archive.namelist()}
    assert "formula in cell A1" in await read_error(service, build_zip(members))


async def test_sparse_sheet_is_compact(service):
    workbook = build_workbook("Total")
    workbook.active["XFD1048576"] = 5
    assert await read_content(service, save_workbook(workbook)) == "Total\n\t5"


async def test_repeated_ods_cells_count_against_max_bytes(service):
    cell = '<table-cell number-columns-repeated="16384"><p>5</p></table-cell>'
    content = package_ods(f'<table-row number-rows-repeated="1000000">{cell}</table-row>')
    assert "max_bytes" in await read_error(service, content, reason=Reason.TOO_LARGE)


async def test_pasted_page_is_a_scan_and_logo_is_skipped(service):
    def build_document(width):
        drawing = f'<w:r><w:inline><w:extent cx="{width * 9525}"/><w:blip r:embed="image"/></w:inline></w:r>'
        return package_docx(f"<w:p>{build_run('Text')}{drawing}</w:p>", {"image": ("media/image1.png", build_scan())})

    workbook = build_workbook("Text")
    workbook.active.add_image(Image(BytesIO(build_scan())), "B2")
    rtf = rb"{\rtf1 Text{\pict\pngblip " + build_scan().hex().encode() + b"}}"
    for content in (build_document(600), save_workbook(workbook), rtf):
        text = await read_document(service, content, vision=True)
        assert [image.attachment for image in text.images] == ["image1.png"]
    assert await read_content(service, build_document(100)) == "Text"


@pytest.mark.skipif(not find_spec("rapidocr"), reason="needs the ocr extra")
async def test_letterhead_is_read_only_with_ocr(service):
    body = f'<w:p>{build_run("Total 5")}<w:r><w:blip r:embed="image"/></w:r></w:p>'
    content = package_docx(body, {"image": ("media/image1.png", build_scan("Harbour Lamps Ltd", height=80))})
    assert await read_content(service, content) == "Total 5"
    async with create_service(ocr=True) as ocr_service:
        assert await read_content(ocr_service, content) == "Total 5\n\n[Attachment: image1.png]\nHarbour Lamps Ltd"


async def test_rtf_with_embedded_object_is_rejected(service):
    assert "OLE object" in await read_error(service, rb"{\rtf1 Invoice attached{\object{\*\objdata 0105}}}")


async def test_other_office_formats_are_rejected(service):
    slides = build_zip({"[Content_Types].xml": "<Types/>", "ppt/presentation.xml": "<p/>"})
    assert "unsupported" in await read_error(service, slides)


async def test_number_with_both_separators_sets_the_decimal_mark(service):
    text = await read_document(service, build_xlsx("Lamp\t1.280\nTotal\t1.325,5"))
    assert InferredLocale(text.content, text.content, None).decimal_mark == ","
