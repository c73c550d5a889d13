"""Reading order, empty cells and inline formatting, in PDFs from reportlab and from Chromium."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import sync_playwright
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont

from tests.documents.helpers import read_content, shared_loop
from tests.support.samples import build_pdf, draw_pdf

pytestmark = shared_loop

HEBREW = ["מאפיית הגליל (חיפה) בע״מ", "חשבונית INV-77 מיום 03/03/2026", "סכום כולל: 1,234.50", "תוֹדָה רַבָּה"]
ARABIC = ["مؤسسة السلام للإلكترونيات", "رقم الفاتورة: 7731", "الإجمالي ١٢٣٫٥٠ ريال", "لا يشمل الضريبة (15%) هنا"]
PAGES = {
    "hebrew": ("".join(f"<p dir=rtl>{line}" for line in HEBREW), "\n".join(HEBREW)),
    "arabic": ("".join(f"<p dir=rtl>{line}" for line in ARABIC), "\n".join(ARABIC)),
    "rtl table": (
        "<table dir=rtl width=100%><tr><td>פריט<td>כמות<td>מחיר<tr><td>מנורה<td><td>12.50</table>",
        "פריט\tכמות\tמחיר\nמנורה\t\t12.50",
    ),
    "rtl name in English": ("Sold by the company נגריית הצפון in Haifa", "Sold by the company נגריית הצפון in Haifa"),
    "rtl struck out": ("<p dir=rtl>מחיר <s>88.00 שקלים</s> 66.00 שקלים", "מחיר <del>88.00 שקלים</del> 66.00 שקלים"),
    "cents before currency": ("Sum 1.024<sup>95</sup> €", "Sum 1.024,95 €"),
    "ligatures": ("<p style='font-family:DejaVu Serif'>Office affluent fifty", "Office affluent fifty"),
    "superscripts": (
        "<p>Fee $240<sup>2</sup>, lamp $24<sup>95</sup><p>75 m<sup>2</sup> on 3<sup>rd</sup> May, H<sub>2</sub>O",
        "Fee $240², lamp $24.95\n75 m² on 3rd May, H2O",
    ),
    "struck out": (
        "<p>Now <s>$88.00</s>$66.00<p><del>Two desk lamps</del> <u>One lamp</u>",
        "Now <del>$88.00</del>$66.00\n<del>Two desk lamps</del> One lamp",
    ),
    "hidden": (
        "<p>Due <span style='color:white'>9</span>15.00<p style='opacity:0.01'>A 1.00"
        "<p style='color:transparent'>B 2.00"
        "<div style='height:20px;line-height:20px;overflow:hidden'>Shown<br>C 3.00</div>"
        "<p style='position:relative'>D 4.00<span style='position:absolute;inset:0;background:white'>E 5.00</span>",
        "Due\t15.00\nShown\nE 5.00",
    ),
    "backgrounds": (
        "<p style='color:white;background:linear-gradient(90deg,navy,teal)'>Total 1.00"
        "<p style='color:white;background:#222;border-radius:9px;overflow:hidden;padding:6px'>Tax 2.00"
        "<p style='opacity:0.5'>Net 3.00",
        "Total 1.00\nTax 2.00\nNet 3.00",
    ),
    "controls": (
        "<p><input type=checkbox checked> Insured<p><input type=checkbox> Fragile"
        "<p><input type=radio> Air<p><input type=radio checked> Sea",
        "[x] Insured\n[ ] Fragile\n[ ] Air\n[x] Sea",
    ),
    "empty cells": (
        "<table width=100% border=1><tr><th>Entry<th>Debit<th>Credit<th>Balance"
        "<tr><td>Rent<td align=right>50.00<td><td align=right>10.00"
        "<tr><td>Refund<td><td align=right>20.00<td align=right>30.00</table>",
        "Entry\tDebit\tCredit\tBalance\nRent\t50.00\t\t10.00\nRefund\t\t20.00\t30.00",
    ),
}


def print_pages(executable):
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=executable) as browser:
        page, printed = browser.new_page(), {}
        for name, (html, _) in PAGES.items():
            page.set_content(f"<body style='font-family:DejaVu Sans'>{html}")
            printed[name] = page.pdf(print_background=True)
        return printed


@pytest.fixture(scope="module")
def printed_pages(program):
    with ThreadPoolExecutor(1) as executor:  # Playwright's synchronous API needs a thread with no event loop.
        return executor.submit(print_pages, program("chromium")).result()


@pytest.mark.parametrize("name", PAGES)
async def test_reads_page_printed_by_chromium(service, printed_pages, name):
    assert await read_content(service, printed_pages[name]) == PAGES[name][1]


@pytest.mark.parametrize("name", ["hebrew", "arabic", "superscripts", "controls"])
async def test_word_boxes_follow_text(service, printed_pages, name):
    words = await service.locate_words(await service.load_document(printed_pages[name]), None, 1)
    assert [piece for word in words for piece in word.text.split()] == PAGES[name][1].split()


def place_strings(*strings):
    def draw(canvas):
        canvas.setFont("Helvetica", 10)
        for x, y, text in strings:
            canvas.drawString(x, y, text)

    return draw_pdf(draw)


@pytest.mark.parametrize(
    "table",
    [
        "Entry\tDebit\tCredit\tBalance\nRent\t50.00\t\t10.00\nRefund\t\t20.00\t30.00",
        "Summary\n\t2026\t2025\nSales\t900\t800\nGrants\t\t40",
    ],
)
async def test_empty_cells_are_kept(service, table):
    assert await read_content(service, build_pdf(table)) == table


async def test_presentation_forms_are_read_in_logical_order(service):
    """A producer without a shaping engine draws Arabic presentation forms from left to right."""
    pdfmetrics.registerFont(TTFont("DejaVu", "DejaVuSans.ttf"))

    def draw(canvas):
        canvas.setFont("DejaVu", 10)
        canvas.drawString(50, 700, "75.00 \ufee1\ufefc\ufeb4\ufedf\ufe8d \ufe94\ufedb\ufeae\ufeb7")

    assert await read_content(service, draw_pdf(draw)) == "شركة السلام 75.00"


async def test_bottom_aligned_amount_joins_its_row(service):
    value = place_strings((50, 700, "Lamp"), (200, 700, "2"), (300, 700, "4.50"), (400, 689, "9.00"))
    assert await read_content(service, value) == "Lamp\t2\t4.50\t9.00"


@pytest.mark.parametrize("shift", [0, 5])
async def test_bibliography_columns_are_read_sequentially(service, shift):
    strings, expected = [], []
    for number in range(1, 9):
        x, y = (50, 700 - 36 * number) if number < 5 else (310, 700 - 36 * (number - 4) - shift)
        lines = [
            f"A. B. Author{number}, C. D. Writer, et al.",
            f"J. Appl. Phys. {number}(2):101-119, vol. 12,",
            "1998.",
        ]
        strings += [(x, y, f"[{number}]"), *((x + 25, y - 12 * row, line) for row, line in enumerate(lines))]
        expected += [f"[{number}]\t{lines[0]}", *lines[1:]]
    assert await read_content(service, place_strings(*strings)) == "\n".join(expected)


async def test_sidebar_is_read_before_main_column(service):
    sidebar = ["Skills", "Welding", "Turning", "Milling", "Languages", "Dutch", "French", "Polish"]
    main = [f"Maintained the presses of workshop {name} for two years" for name in "ABCDEFGHIJ"]
    strings = [(50, 700 - 17 * row, line) for row, line in enumerate(sidebar)]
    strings += [(200, 700 - 13 * row, line) for row, line in enumerate(main)]
    assert await read_content(service, place_strings(*strings)) == "\n".join(sidebar + main)


async def test_labels_beside_long_values_keep_their_rows(service):
    rows = [(f"Clause {name}", f"The supplier delivers part {name} within thirty days") for name in "ABCDEFGHIJ"]
    strings = [
        (x, 700 - 13 * index, cell) for index, row in enumerate(rows) for x, cell in zip((50, 200), row, strict=True)
    ]
    assert await read_content(service, place_strings(*strings)) == "\n".join(map("\t".join, rows))
