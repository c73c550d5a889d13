"""Data entry in real Chromium: picks, undo, scrolling and layout."""

import re
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from tests.review.browser import (
    click_text,
    drag_between,
    get_input,
    get_text_box,
    open_dead_letter,
    press_keys,
    submit_decision,
)
from tests.review.stack import ReviewStack, build_invoice, build_values
from tests.support.samples import build_pdf
from tests.support.topics import wait_until

pytestmark = pytest.mark.xdist_group("review-browser-entry")

NAMES = [
    "Desk lamp",
    "Spare bulb",
    "Linen shade",
    "Cable 2 m",
    "Wall plug",
    "Dimmer",
    "Brass hook",
    "Fuse",
    "Glass globe",
    "Floor stand",
]
LINES = [(name, Decimal(index + 2), Decimal("7.25") * (index + 3)) for index, name in enumerate(NAMES)]
NET = sum(quantity * price for _, quantity, price in LINES)
TAX = round(NET / 5, 2)
LAYOUTS = {
    "tabs": ("Description\tQuantity\tUnit price\tAmount", "{name}\t{quantity}\t{price}\t{amount}"),
    "numbered": (
        "Pos  Qty  Article       VAT  Each  Line",
        "{position:<3}  {quantity:>3}  {name:<12}  20%  {price}  {amount}",
    ),
    "spaces": ("Item Qty Price Amount", "{name} {quantity} {price} {amount}"),
}
COUNT_ACTIONS = """() => {
    sessionStorage.actionCount = 0;
    for (const type of ["keydown", "mousedown"]) addEventListener(type, () => sessionStorage.actionCount++, true);
}"""


@pytest.fixture(scope="module")
def stack(tmp_path_factory, kafka, redis_url):
    with ReviewStack(tmp_path_factory.mktemp("review"), kafka, redis_url) as stack:
        stack.start_worker()
        stack.url = stack.start_app()
        yield stack


def build_long_invoice(number, layout):
    header, template = LAYOUTS[layout]
    rows = [
        template.format(position=index + 1, name=name, quantity=quantity, price=price, amount=quantity * price)
        for index, (name, quantity, price) in enumerate(LINES)
    ]
    top = [
        "Harbour Lamps Ltd",
        f"Invoice INV-{number}",
        "Date: 3 March 2026",
        "Due: 2 April 2026",
        "Bill to: Quill & Sons",
    ]
    return "\n".join([*top, header, *rows, f"Subtotal\t{NET:,}", f"VAT\t{TAX}", f"Total GBP\t{NET + TAX:,}"])


@pytest.mark.parametrize(
    ("number", "layout", "is_pdf"),
    [(1, "tabs", False), (2, "numbered", False), (3, "spaces", False), (4, "tabs", True)],
)
def test_ten_line_invoice_without_draft_takes_at_most_30_actions(stack, open_page, number, layout, is_pdf):
    text = build_long_invoice(number, layout)
    page = open_dead_letter(open_page, stack.send_refused(number, build_pdf(text) if is_pdf else text))
    page.evaluate(COUNT_ACTIONS)

    def get_box(word):
        return (
            page.locator(".word").nth(text.split().index(word)).bounding_box() if is_pdf else get_text_box(page, word)
        )

    def click_words(*words):
        for box in map(get_box, words):
            page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)

    click_words(f"INV-{number}", "March", "April", "GBP", "Lamps", "Quill")
    drag_between(page, get_box("Desk"), get_box(str(LINES[-1][1] * LINES[-1][2])))
    press_keys(page, "Enter", "Enter")
    click_words(f"{NET:,}", str(TAX), f"{NET + TAX:,}")
    expect(page.locator("#check-status")).to_have_text("All checks pass")
    submit_decision(page, "Control+Enter")

    action_count = int(page.evaluate("sessionStorage.actionCount"))
    print(f"{action_count} actions")
    assert action_count <= 30
    [event] = wait_until(lambda: stack.list_events(f"doc-{number}"))
    rows = [
        {
            "description": name,
            "quantity": str(quantity),
            "unit_price": str(price),
            "discount": None,
            "amount": str(quantity * price),
        }
        for name, quantity, price in LINES
    ]
    totals = {"discount": None, "charges": None, "net": str(NET), "tax": str(TAX), "total": str(NET + TAX)}
    assert event["data"] == build_values(
        number, document_type="invoice", due_date="2026-04-02", line_items=rows, **totals
    )


def test_slow_pick_keeps_focus_and_typed_text(stack, open_page):
    page = open_dead_letter(open_page, stack.send_invalid(11, issue_date="2026-03-13"))
    held = []
    page.route("**/pick", lambda route: held.append(route))
    press_keys(page, "Alt+ArrowDown", "Enter")
    page.keyboard.type("2 April")
    wait_until(lambda: page.title() and held).pop().continue_()
    expect(get_input(page, "/issue_date")).to_have_value("2026-03-03")
    page.keyboard.type(" 2026")
    expect(get_input(page, "/due_date")).to_have_value("2 April 2026")

    get_input(page, "/net").focus()
    click_text(page, "1,200.00")
    get_input(page, "/net").fill("5")
    click_text(page, "1,210.00")
    get_input(page, "/net").fill("6")
    get_input(page, "/tax").focus()
    click_text(page, "2.50")
    for _ in range(3):
        wait_until(lambda: page.title() and held).pop().continue_()
    expect(get_input(page, "/tax")).to_have_value("2.50")
    expect(get_input(page, "/net")).to_have_value("6")


def test_row_removal_and_fill_can_be_undone(stack, open_page):
    page = open_dead_letter(open_page, stack.send_invalid(12, issue_date="2026-03-13"))
    first = get_input(page, "/line_items/0/description")
    first.focus()
    press_keys(page, "Escape", "x")
    expect(first).to_have_value("Spare bulb")
    drag_between(page, get_text_box(page, "Desk"), get_text_box(page, "1,200.00"))
    expect(get_input(page, "/line_items/0/amount")).to_have_value("1200.00")
    click_text(page, "bulb")  # The add button is now the target, so a click appends its line.
    expect(get_input(page, "/line_items/1/amount")).to_have_value("10.00")
    press_keys(page, "Control+z", "Control+z")
    expect(first).to_have_value("Spare bulb")
    press_keys(page, "Control+z")
    expect(get_input(page, "/line_items/1/description")).to_have_value("Spare bulb")
    expect(first).to_have_value("Desk lamp")
    press_keys(page, "Control+Shift+z")
    expect(get_input(page, "/line_items/1/description")).to_have_count(0)


def test_click_after_escape_changes_nothing_and_double_click_takes_word(stack, open_page):
    page = open_dead_letter(open_page, stack.send_invalid(13, issue_date="2026-03-13"))
    get_input(page, "/buyer").focus()
    press_keys(page, "Escape")
    click_text(page, "Lamps")
    get_input(page, "/seller").focus()
    click_text(page, "Spare", click_count=2)
    expect(get_input(page, "/seller")).to_have_value("Spare")  # Picks run in order.
    expect(get_input(page, "/buyer")).to_have_value("Quill & Sons")
    expect(get_input(page, "/discount")).to_have_value("")


@pytest.mark.parametrize(("number", "is_pdf"), [(14, False), (15, True)])
def test_document_scrolls_to_failing_row(stack, open_page, number, is_pdf):
    lamp, bulb = build_values(0)["line_items"]
    terms = "Terms apply.\n" * 50
    document = build_pdf(terms, terms, build_invoice(number)) if is_pdf else terms * 2 + build_invoice(number)
    page = open_dead_letter(
        open_page, stack.send_invalid(number, document, line_items=[lamp, bulb | {"amount": "77.00"}])
    )
    expect(get_input(page, "/line_items/1/amount")).to_be_focused()
    if is_pdf:
        expect(
            page.locator(".page").nth(2).locator(".word").nth(build_invoice(0).split().index("Spare"))
        ).to_be_in_viewport()
    else:
        assert 0 < get_text_box(page, "Spare bulb")["top"] < 750


def test_scan_stays_in_view(stack, open_page):
    text = "Terms apply.\n" * 30 + build_invoice(16)
    dead_letter = stack.send_invalid(16, build_pdf(text), issue_date="2026-03-13")
    page = open_page("/")
    page.route("**/words", lambda route: route.fulfill(json=[]))  # As for a page that OCR has read.
    page.goto(f"/letters/{dead_letter.letter}")
    expect(page.locator(".part.scan .text")).to_be_visible()
    get_input(page, "/total").focus()
    assert page.locator("#source").evaluate("pane => pane.scrollTop") == 0


def test_amounts_are_not_clipped_and_messages_name_no_setting(stack, open_page):
    line = {
        "description": "Harbour crane with installation",
        "quantity": "1000.125",
        "unit_price": "1234567.89",
        "amount": "-1234567890.12",
    }
    document = build_invoice(17).replace("3 March 2026", "03/04/2026").replace("GBP", "EUR")
    dead_letter = stack.send_invalid(17, document, issue_date="2026-04-03", currency="EUR", line_items=[line])
    assert "`locale`" in dead_letter.message
    page = open_dead_letter(open_page, dead_letter)
    assert (
        page.locator(".entry, #values").evaluate_all(
            "all => all.filter(it => it.scrollWidth > it.clientWidth + 1).length"
        )
        == 0
    )
    expect(page.locator(".first-error")).to_contain_text("is ambiguous")
    expect(page.locator('[data-pointer="/issue_date"]')).to_contain_text("is ambiguous")
    assert not re.search("locale|extraction", page.locator(".form-pane").inner_text())
    page.goto("/?id=doc-17")
    assert "locale" not in page.locator("#dead-letters").inner_text()
