"""Page helpers for the Chromium tests."""

from playwright.sync_api import expect

expect.set_options(timeout=60_000)


def wait_for_editor(page, id):
    expect(page.locator(".head h1")).to_have_text(id)
    page.wait_for_selector("#editor[data-ready]")
    return page


def get_input(page, pointer):
    return page.locator(f'[data-pointer="{pointer}"] > .entry')


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def submit_decision(page, *keys):
    with page.expect_navigation():
        press_keys(page, *keys)


def get_highlights(page, mark):
    return page.evaluate("mark => [...CSS.highlights.get(mark)].map(String)", mark)


def get_text_box(page, words):
    """Return the bounding box of `words` in the document's text."""
    return page.evaluate(
        """words => {
            const node = document.querySelector(".document .text").firstChild, range = new Range();
            range.setStart(node, node.data.indexOf(words));
            range.setEnd(node, node.data.indexOf(words) + words.length);
            return range.getBoundingClientRect().toJSON();
        }""",
        words,
    )


def click_text(page, words, **options):
    box = get_text_box(page, words)
    page.mouse.click(box["left"] + box["width"] / 2, box["top"] + box["height"] / 2, **options)


def drag_between(page, first, last):
    """Drag from the left edge of the box `first` to the right edge of the box `last`."""
    page.mouse.move(first["x"] + 1, first["y"] + first["height"] / 2)
    page.mouse.down()
    page.mouse.move(last["x"] + last["width"] - 1, last["y"] + last["height"] / 2, steps=2)
    page.mouse.up()


def open_dead_letter(open_page, dead_letter, **options):
    return wait_for_editor(open_page(f"/letters/{dead_letter.letter}", **options), dead_letter.id)
