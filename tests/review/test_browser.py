"""The review app in real Chromium, over real Kafka and Redis, with a real worker. Only the model is scripted."""

import getpass
import re
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from strictstream.review.cases import read_settled_cases
from strictstream.review.repository import DeadLetterFilter
from tests.review.browser import get_highlights, get_input, get_text_box, press_keys, submit_decision, wait_for_editor
from tests.review.stack import ReviewStack, build_invoice, build_values
from tests.support import formats
from tests.support.samples import build_email, build_pdf
from tests.support.topics import wait_until

pytestmark = pytest.mark.xdist_group("review-browser")

MARKUP = '<script>window.ran = 1</script> <img src=x onerror="window.ran = 1"> </textarea></div>'


@pytest.fixture(scope="module")
def stack(tmp_path_factory, kafka, redis_url):
    with ReviewStack(tmp_path_factory.mktemp("review"), kafka, redis_url, worker={"audit_share": 1}) as stack:
        stack.start_worker()
        stack.url = stack.start_app()
        yield stack
        assert not re.search("Harbour|Quill|Traceback", (stack.directory / "review.log").read_text())


def test_keyboard_correction_publishes_one_event(stack, open_page):
    lamp, bulb = build_values(101)["line_items"]
    lines = [lamp | {"amount": "100.00"}, bulb]
    first = stack.send_invalid(101, build_invoice(101, MARKUP), issue_date="2026-03-13", line_items=lines, buyer=MARKUP)
    stack.send_invalid(102, issue_date="2026-03-13")
    page = open_page("/")
    press_keys(page, "/")
    page.keyboard.type("doc-10\n")
    page.wait_for_url(re.compile("id=doc-10"))
    press_keys(page, "n")
    wait_for_editor(page, "doc-101")

    expect(get_input(page, "/issue_date")).to_be_focused()
    page.keyboard.type("3 Mar 2026")
    expect(page.locator('[data-pointer="/issue_date"]')).to_contain_text("read as 2026-03-03")
    expect(page.locator("#check-status")).to_contain_text("to fix")
    press_keys(page, "Control+Enter")
    expect(get_input(page, "/line_items/0/amount")).to_be_focused()
    assert first.letter not in [decision.letter for decision in stack.list_decisions()]
    page.keyboard.type("1,200.00")
    expect(page.locator("#check-status")).to_have_text("All checks pass")

    assert MARKUP in page.locator(".document .text").text_content()
    expect(get_input(page, "/buyer")).to_have_value(MARKUP)
    assert "window.ran" in page.locator(".replies pre").first.text_content()
    assert page.locator("main script, main img").count() == 0
    assert page.evaluate("() => window.ran") is None

    press_keys(page, "Control+Enter", "Control+Enter")
    wait_for_editor(page, "doc-102")
    expect(page.locator(".notice")).to_have_text("doc-101: published")
    [event] = stack.wait_for_events("doc-101")
    assert (event["data"]["issue_date"], event["data"]["line_items"][0]["amount"]) == ("2026-03-03", "1200.00")
    assert event["reviewed_by"] == getpass.getuser()
    assert event["review"]["changed"] == ["/issue_date", "/line_items/0/amount"]
    assert not event["review"]["grounding_overridden"]
    assert "invoice/doc-101" in [case.id for case in read_settled_cases(stack.kafka)]

    # A decision sent right after a selection must wait for it.
    press_keys(page, "Alt+ArrowDown", "Control+Enter")
    expect(page.locator(".empty")).to_have_text("No dead letter matches these filters.")
    assert [event["data"]["issue_date"] for event in stack.wait_for_events("doc-102")] == ["2026-03-03"]


def test_selection_fills_fields_and_rows_are_editable(stack, open_page):
    invented = {"description": "Candle", "amount": "7.00"}
    lines = [build_values(0)["line_items"][0], invented]
    dead_letter = stack.send_invalid(201, "🕯️🕯️ " + build_invoice(201), seller="Nobody", line_items=lines)
    page = wait_for_editor(open_page(f"/letters/{dead_letter.letter}"), "doc-201")
    assert {"INV-201", "3 March 2026", "1,210.00"} <= set(get_highlights(page, "evidence"))

    get_input(page, "/seller").focus()
    box = get_text_box(page, "Harbour Lamps Ltd")
    page.mouse.move(box["left"] + 1, box["top"] + 5)
    page.mouse.down()
    page.mouse.move(box["right"] - 1, box["top"] + 5)
    page.mouse.up()
    expect(get_input(page, "/seller")).to_have_value("Harbour Lamps Ltd")
    get_input(page, "/seller").focus()
    assert get_highlights(page, "current") == ["Harbour Lamps Ltd"]

    get_input(page, "/net").focus()
    box = get_text_box(page, "1,200.00")
    page.mouse.click(box["left"] + 20, box["top"] + 5)
    expect(get_input(page, "/net")).to_have_value("1200.00")
    press_keys(page, "Control+z")
    expect(get_input(page, "/net")).to_have_value("")

    get_input(page, "/line_items/1/amount").focus()
    press_keys(page, "Escape", "x", "Alt+Enter")
    page.keyboard.type("spa")
    press_keys(page, "Alt+ArrowDown")
    expect(get_input(page, "/line_items/1/description")).to_have_value("Spare bulb")
    page.keyboard.type("\n4\n2.50\n\n10.00")
    submit_decision(page, "Control+Enter")
    [event] = wait_until(lambda: stack.list_events("doc-201"))
    assert event["data"]["seller"] == "Harbour Lamps Ltd"
    assert event["data"]["line_items"] == [line | {"discount": None} for line in build_values(0)["line_items"]]


def test_pdf_pages_highlight_evidence(stack, open_page):
    dead_letter = stack.send_invalid(
        301, build_pdf("Statement of account", build_invoice(301)), issue_date="2026-03-13"
    )
    page = wait_for_editor(open_page(f"/letters/{dead_letter.letter}"), "doc-301")
    second = page.locator(".page").nth(1)
    expect(second.locator(".word.evidence").first).to_be_attached()
    assert second.locator("img").evaluate("image => image.naturalWidth") > 500
    second.locator(".word").nth(build_invoice(301).split().index("March")).click()
    expect(get_input(page, "/issue_date")).to_have_value("2026-03-03")
    get_input(page, "/issue_date").focus()
    expect(second.locator(".word.current")).to_have_count(3)
    download = page.request.get(f"/letters/{dead_letter.letter}/original")
    assert download.body().startswith(b"%PDF")
    assert download.headers["content-disposition"].startswith("attachment")


@pytest.mark.parametrize(
    ("number", "extension", "build"),
    [
        (311, "docx", formats.build_docx),
        (312, "rtf", formats.build_rtf),
        (313, "xlsx", formats.build_xlsx),
        (314, "xls", formats.build_xls),
        (315, "ods", formats.build_ods),
        (316, "csv", formats.build_csv),
        (317, "msg", formats.build_msg),
        (318, "eml", lambda text: formats.build_smime(build_email(text))),
    ],
)
def test_text_of_each_format_highlights_evidence(stack, open_page, number, extension, build):
    dead_letter = stack.send_invalid(number, build(build_invoice(number)), issue_date="2026-03-13")
    page = wait_for_editor(open_page(f"/letters/{dead_letter.letter}"), f"doc-{number}")
    assert {f"INV-{number}", "1,210.00"} <= set(get_highlights(page, "evidence"))
    download = page.request.get(f"/letters/{dead_letter.letter}/original")
    assert download.headers["content-disposition"].endswith(f'.{extension}"')


@pytest.mark.parametrize(
    ("number", "name", "build"),
    [
        (
            321,
            "a.zip/a.pdf",
            lambda files: build_email(attachments={"a.zip": formats.build_zip(files)}, message_id=None),
        ),
        (322, "a.pdf", formats.build_tnef),
        (323, "a.pdf", formats.build_json_message),
    ],
)
def test_nested_pdf_highlights_evidence(stack, open_page, number, name, build):
    dead_letter = stack.send_invalid(
        number, build({"a.pdf": build_pdf(build_invoice(number))}), issue_date="2026-03-13"
    )
    page = wait_for_editor(open_page(f"/letters/{dead_letter.letter}"), f"doc-{number}")
    part = page.locator(".part", has=page.locator(".page"))
    expect(part.locator("h2")).to_have_text(f"{name}, page 1")
    expect(part.locator(".word.evidence").first).to_be_attached()
    expect(part.locator("img")).to_have_js_property("complete", True)
    assert part.locator("img").evaluate("image => image.naturalWidth") > 500


def test_heic_photo_is_displayed_and_highlights_evidence(stack, open_page):
    photo = Path(__file__).parents[1] / "documents/readers/samples/photo.heic"
    dead_letter = stack.send_invalid(331, photo.read_bytes(), issue_date="2026-03-13")
    page = wait_for_editor(open_page(f"/letters/{dead_letter.letter}"), "doc-331")
    assert "INV-331" in get_highlights(page, "evidence")
    expect(page.locator(".page img")).to_have_js_property("complete", True)
    assert page.locator(".page img").evaluate("image => image.naturalWidth") > 500


def test_an_override_covers_only_what_was_flagged_and_is_recorded(stack, open_page):
    dead_letter = stack.send_invalid(401, buyer="Quill and Daughters")
    page = wait_for_editor(open_page(f"/letters/{dead_letter.letter}"), "doc-401")
    press_keys(page, "Escape", "o")
    expect(page.locator("#check-status")).to_have_text("All checks pass")
    get_input(page, "/seller").fill("A slip of the hand")
    press_keys(page, "Control+Enter")
    expect(page.locator("#check-status")).to_have_text("2 to fix")
    expect(page.locator("#override")).not_to_be_checked()
    get_input(page, "/seller").fill("Harbour Lamps Ltd")
    expect(page.locator("#check-status")).to_have_text("1 to fix")
    submit_decision(page, "Escape", "o", "w", "Control+Enter")
    [event] = wait_until(lambda: stack.list_events("doc-401"))
    assert (event["data"]["buyer"], event["data"]["seller"]) == ("Quill and Daughters", "Harbour Lamps Ltd")
    assert event["review"]["grounding_overridden"]
    assert "invoice/doc-401" not in [case.id for case in read_settled_cases(stack.kafka)]


def test_reviewers_lease_different_items_and_first_decision_wins(stack, open_page):
    first = stack.send_invalid(501, issue_date="2026-03-13")
    stack.send_invalid(502, issue_date="2026-03-13")
    one = wait_for_editor(open_page("/letters/next?id=doc-50"), "doc-501")
    other = wait_for_editor(open_page("/letters/next?id=doc-50"), "doc-502")
    other.goto(f"/letters/{first.letter}")
    expect(other.locator("#warning")).to_contain_text("is working on this one")

    press_keys(one, "Escape", "d")
    one.keyboard.type("Sent in error\n")
    wait_for_editor(one, "doc-502")  # `other` released it on leaving.
    press_keys(wait_for_editor(other, "doc-501"), "Alt+ArrowDown", "Control+Enter")
    expect(other.locator(".notice", has_text="came second")).to_contain_text("chose to discard it")
    assert stack.wait_for_events("doc-501") == []
    other.reload()
    expect(other.locator(".history")).to_contain_text("Sent in error")


def test_replay_reports_failure_then_publishes(stack, open_page):
    dead_letter = stack.send_invalid(601, issue_date="2026-03-13")
    page = wait_for_editor(open_page(f"/letters/{dead_letter.letter}?id=no-other"), "doc-601")
    press_keys(page, "Escape", "r", "Enter")
    notice = page.locator(".notice", has_text="failed again")
    notice.get_by_text("Open").click()
    expect(page.locator(".head")).to_contain_text("replayed 1×")
    stack.replies[601] = build_values(601)
    press_keys(wait_for_editor(page, "doc-601"), "Escape", "z")
    expect(notice).to_have_count(0)
    submit_decision(page, "r", "Enter")
    [event] = wait_until(lambda: stack.list_events("doc-601"))
    assert (event["replays"], event["reviewed_by"]) == (2, None)


def test_conflict_publishes_as_revision_or_new_document(stack, open_page):
    stack.send_valid(701)
    stack.topics.send_document(build_invoice(701, "Pay to our new account"), id="doc-701")
    page = wait_for_editor(open_page(f"/letters/{stack.wait_for_dead_letter('doc-701').letter}"), "doc-701")
    expect(page.locator(".conflicting mark")).to_have_text(["Pay to our new account"])
    expect(page.locator(".conflicting .text").nth(1)).to_contain_text("INV-701")
    submit_decision(page, "v", "Enter")
    wait_until(lambda: len(stack.list_events("doc-701")) == 2)
    assert [event["revision"] for event in stack.wait_for_events("doc-701")] == [1, 2]

    stack.send_valid(702)
    stack.topics.send_document(build_invoice(702, "A second delivery"), id="again-702")
    page = wait_for_editor(open_page(f"/letters/{stack.wait_for_dead_letter('again-702').letter}"), "again-702")
    submit_decision(page, "i", "Enter")
    assert wait_until(lambda: stack.list_events("again-702"))[0]["data"]["invoice_number"] == "INV-702"
    assert not stack.repository.count_matching(DeadLetterFilter(id="702"))


def test_audits_measure_the_error_rate_of_each_field(stack, open_page):
    for number in (801, 802):
        stack.send_valid(number, build_invoice(number, "Delivered to: Oakby Joinery"))
    page = open_page("/audits")
    wait_until(lambda: page.goto("/audits/next") and "doc-802" in page.title())
    press_keys(wait_for_editor(page, "doc-802"), "Control+Enter")
    get_input(wait_for_editor(page, "doc-801"), "/buyer").fill("Oakby Joinery")
    submit_decision(page, "Control+Enter")
    page.goto("/audits")
    expect(page.locator("tr", has_text="buyer")).to_have_text(re.compile(r"2\s+1\s+50.0%\s+9.5% to 90.5%"))

    metrics = httpx.get(f"{stack.url}/metrics", trust_env=False, timeout=60).text
    assert 'strictstream_audit_error_rate{field="/buyer",schema="invoice"} 0.5' in metrics
    assert 'strictstream_audit_error_rate{field="/total",schema="invoice"} 0.0' in metrics
    assert 'strictstream_audit_samples{field="any",schema="invoice"} 2.0' in metrics
    assert not re.search("doc-|Oakby", metrics)
    assert [event["data"]["buyer"] for event in stack.wait_for_events("doc-801")] == ["Quill & Sons", "Oakby Joinery"]
    learned = {case.id: case.expected["buyer"] for case in read_settled_cases(stack.kafka) if case.origin == "audit"}
    assert learned == {"invoice/doc-801": "Oakby Joinery", "invoice/doc-802": "Quill & Sons"}
    assert len(stack.wait_for_events("doc-802")) == 1


@pytest.mark.parametrize("queue", ["audits", "events"])
def test_event_that_is_wrong_altogether_is_retracted(stack, open_page, queue):
    id = f"doc-{(number := 803 + (queue == 'events'))}"
    stack.send_valid(number)
    page = open_page("/audits")
    if queue == "audits":
        wait_until(lambda: page.goto("/audits/next") and id in page.title())
    else:
        wait_until(lambda: page.goto(f"/documents/view?id={id}") and page.locator("[data-key=e]").count())
        page.click("[data-key=e]")
    wait_for_editor(page, id).click("[data-opens='#discard']")
    page.fill("#discard [name=note]", "This is a quote")
    submit_decision(page, "Enter")
    wait_until(lambda: len(stack.list_events(id)) == 2)
    assert [(each["revision"], each.get("retracted")) for each in stack.list_events(id)] == [(1, None), (2, True)]
