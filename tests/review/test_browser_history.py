"""Search, history, corrections, overrides, holds and conflicts in real Chromium, with a real worker."""

import getpass
import re

import pytest
from playwright.sync_api import expect

from strictstream.review.cases import read_settled_cases
from strictstream.review.reconcile import reconcile_topics
from tests.review.browser import get_input, open_dead_letter, press_keys, submit_decision, wait_for_editor
from tests.review.stack import ReviewStack, build_invoice, build_values
from tests.support.topics import wait_until

pytestmark = pytest.mark.xdist_group("review-browser-history")

DELIVERY = "Delivered to: Oakby Joinery"


@pytest.fixture(scope="module")
def stack(tmp_path_factory, kafka, redis_url):
    with ReviewStack(tmp_path_factory.mktemp("review"), kafka, redis_url, worker={"audit_share": 1}) as stack:
        stack.start_worker()
        stack.url = stack.start_app()
        yield stack
        stack.topics.wait_until_done()
        assert reconcile_topics(stack.kafka).ok
        assert not re.search("Harbour|Quill|Traceback|failed", (stack.directory / "review.log").read_text())


def reload_until(page, text):
    wait_until(lambda: page.reload() and text in page.locator("main").text_content())
    return page


def open_event(open_page, id, revision=1):
    page = reload_until(open_page(f"/documents/view?id={id}"), f"revision {revision}")
    submit_decision(page, "e")
    return wait_for_editor(page, id)


def correct_buyer(stack, open_page, id):
    page = open_event(open_page, id)
    get_input(page, "/buyer").fill("Oakby Joinery")
    submit_decision(page, "Control+Enter")
    assert len(stack.wait_for_events(id)) == 2
    return page


def test_search_leads_to_history_and_correction_publishes_one_revision(stack, open_page):
    stack.replies[101] = build_values(101)
    stack.topics.send_document(build_invoice(101, DELIVERY), id="Straße/ΣΟΦΌΣ-101", key=b"\xffkey")
    stack.topics.wait_until_done()
    stack.topics.send_document(build_invoice(101, DELIVERY), id="copy-σοφός-101")
    page = open_page("/")
    press_keys(page, "f")
    with page.expect_navigation():
        page.keyboard.type("Σοφός-1\n")
    expect(reload_until(page, "duplicate").locator("#documents .tag")).to_have_text(["duplicate", "published"])
    submit_decision(page, "j", "Enter")
    page.get_by_role("link", name="History of Straße").click()
    expect(page.locator("h1")).to_have_text("Straße/ΣΟΦΌΣ-101")
    page.get_by_role("link", name="View or correct").click()
    stale = wait_for_editor(open_page(wait_for_editor(page, "Straße/ΣΟΦΌΣ-101").url), "Straße/ΣΟΦΌΣ-101")
    press_keys(page, "Control+Enter")
    expect(page.locator(".notice", has_text="Change one")).to_be_visible()
    get_input(page, "/buyer").fill("Oakby Joinery")
    # With this as a few-shot example, the label check would reject the scripted buyer of later invoices.
    submit_decision(page, "Escape", "w", "Control+Enter")
    get_input(stale, "/buyer").fill("")
    press_keys(stale, "Control+Enter")
    expect(stale.locator(".notice", has_text="came second")).to_be_visible()

    first, second = stack.wait_for_events("Straße/ΣΟΦΌΣ-101")
    assert (second["revision"], second["source"], second["review"]["changed"]) == (2, first["source"], ["/buyer"])
    assert [record.key for record in stack.topics.read(stack.kafka.output_topic)[-2:]] == [b"\xffkey"] * 2
    expect(reload_until(page, "revision 2").locator(".timeline li")).to_contain_text(
        ["revision 1 (superseded)", f"Corrected by {getpass.getuser()}", "revision 2"]
    )
    page.goto("/documents?search=STRASSE")
    expect(page.locator("#documents")).to_contain_text("invoice, revision 2")
    submit_decision(page, "t")
    expect(page.locator("#counts")).to_contain_text(getpass.getuser())
    expect(page.locator("#settlements tr", has_text="Straße")).to_contain_text("corrected")


def test_superseded_sample_has_notice_and_publishes_nothing(stack, open_page):
    stack.send_valid(201, build_invoice(201, DELIVERY))
    page = correct_buyer(stack, open_page, "doc-201")
    reload_until(page, "revision 2").goto("/audits/next")
    expect(wait_for_editor(page, "doc-201").locator("#superseded")).to_contain_text("superseded by revision 2")
    get_input(page, "/buyer").fill("")
    submit_decision(page, "Control+Enter")
    assert len(stack.wait_for_events("doc-201")) == 2
    cases = {case.id: case.expected["buyer"] for case in read_settled_cases(stack.kafka)}
    assert cases["invoice/doc-201"] == "Oakby Joinery"


def test_invoice_that_does_not_add_up_is_published_as_printed(stack, open_page):
    dead_letter = stack.send_invalid(
        301, build_invoice(301).replace("1,210.00", "1,250.00"), total="1250.00", buyer="Nobody"
    )
    page = open_dead_letter(open_page, dead_letter)
    press_keys(page, "Escape", "p")
    page.keyboard.type("The seller added it up wrongly\n")
    expect(page.locator(".notice")).to_contain_text("Nothing was published")  # The buyer is still ungrounded.
    expect(page.locator(".form-pane")).not_to_contain_text("Schema hint")
    get_input(page, "/buyer").fill("Quill & Sons")
    expect(page.locator("#as-printed-button")).to_be_visible()
    press_keys(page, "Escape", "p")
    page.locator("[name=override_reason]").fill(" ")
    press_keys(page, "Enter")
    expect(page.locator("#as-printed")).to_be_visible()
    page.locator("[name=override_reason]").fill("The seller added it up wrongly")
    submit_decision(page, "Enter")
    [event] = stack.wait_for_events("doc-301")
    assert (event["data"]["total"], event["review"]["override_reason"]) == ("1250.00", "The seller added it up wrongly")
    assert "invoice/doc-301" not in [case.id for case in read_settled_cases(stack.kafka)]

    page.goto(f"/letters/{dead_letter.letter}")
    expect(get_input(wait_for_editor(reload_until(page, "values published"), "doc-301"), "/buyer")).to_have_value(
        "Quill & Sons"
    )
    expect(page.locator("[data-opens='#reopen']")).to_have_count(0)


def test_dead_letter_is_held_discarded_and_reopened(stack, open_page):
    dead_letter = stack.send_invalid(401, issue_date="2026-03-13")
    page = open_dead_letter(open_page, dead_letter)
    press_keys(page, "Escape", "h")
    with page.expect_navigation():
        page.keyboard.type("Asked the seller\n")
    page.goto("/letters/next?id=doc-401")
    expect(page.locator(".empty")).to_have_text("No dead letter matches these filters.")
    page.get_by_role("link", name="1 on hold").click()
    expect(page.locator("#dead-letters")).to_contain_text("Asked the seller")
    page.get_by_role("link", name="doc-401").click()
    submit_decision(wait_for_editor(page, "doc-401"), "Escape", "u", "Enter")
    page.goto("/letters/next?id=doc-401")
    submit_decision(wait_for_editor(page, "doc-401"), "Escape", "d", "Enter")

    page.goto(f"/letters/{dead_letter.letter}")
    submit_decision(wait_for_editor(reload_until(page, "already settled"), "doc-401"), "u", "Enter")
    reopened = stack.wait_for_dead_letter("doc-401")
    wait_until(lambda: page.goto(f"/letters/{reopened.letter}").ok)
    wait_for_editor(page, "doc-401").keyboard.type("3 Mar 2026")
    submit_decision(page, "Control+Enter")
    assert [event["revision"] for event in stack.wait_for_events("doc-401")] == [1]


def test_conflict_is_compared_with_latest_revision(stack, open_page):
    stack.send_valid(501, build_invoice(501, DELIVERY), key="original")
    stack.topics.send_document(build_invoice(501, f"{DELIVERY}\nSecond issue"), id="doc-501", key="other")
    page = open_dead_letter(open_page, stack.wait_for_dead_letter("doc-501"))
    submit_decision(page, "v", "Enter")
    assert stack.wait_for_events("doc-501")[1]["reviewed_by"] == getpass.getuser()
    page = open_event(open_page, "doc-501", 2)
    get_input(page, "/buyer").fill("Oakby Joinery")
    submit_decision(page, "Control+Enter")
    reload_until(page, "revision 3")

    stack.topics.send_document(build_invoice(501, f"{DELIVERY}\nSecond issue\n{DELIVERY}"), id="again-501", key="third")
    page = open_dead_letter(open_page, stack.wait_for_dead_letter("again-501"))
    expect(page.locator("#earlier")).to_contain_text(re.compile("as revision 3.* corrected buyer"))
    expect(page.locator("#differences tr").last).to_have_text(re.compile(r"buyer\s*Quill & Sons\s*Oakby Joinery"))
    expect(page.locator(".conflicting mark")).to_have_text([DELIVERY])
    press_keys(page, "i")
    page.locator("[name=new_id]").fill("doc-501")
    press_keys(page, "Enter")
    expect(page.locator(".notice")).to_contain_text("doc-501 is taken")
    submit_decision(page, "v", "Enter")
    assert [event["revision"] for event in stack.wait_for_events("doc-501")] == [1, 2, 3, 4]
    assert {record.key for record in stack.topics.read(stack.kafka.output_topic)[-4:]} == {b"original"}


def test_conflict_says_that_earlier_document_was_not_published(stack, open_page):
    first = stack.send_invalid(601, issue_date="2026-03-13")
    stack.topics.send_document(build_invoice(601, "Reminder"), id="doc-601")
    stack.topics.wait_until_done()
    page = reload_until(open_page("/documents/view?id=doc-601"), "conflict, open")
    page.get_by_role("link", name="conflict, open").click()
    expect(page.locator("#earlier")).to_contain_text("is still a dead letter")
    submit_decision(open_dead_letter(open_page, first), "Escape", "d", "Enter")
    reload_until(page, "was discarded, and never published")
