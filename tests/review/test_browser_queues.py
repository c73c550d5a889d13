"""Causes, labelled cases, leases and retries in real Chromium."""

import pytest
from playwright.sync_api import expect

from strictstream.review.cases import read_settled_cases
from strictstream.review.repository import DeadLetterFilter
from tests.review.browser import get_input, open_dead_letter, press_keys, submit_decision, wait_for_editor
from tests.review.stack import ReviewStack, build_invoice, build_values
from tests.support.topics import wait_until

pytestmark = pytest.mark.xdist_group("review-browser-queues")


@pytest.fixture(scope="module")
def stack(tmp_path_factory, kafka, redis_url):
    with ReviewStack(tmp_path_factory.mktemp("review"), kafka, redis_url, worker={"audit_share": 1}) as stack:
        stack.start_worker()
        stack.url = stack.start_app(STRICTSTREAM_REVIEW__REPLAY_RATE="2")
        yield stack


def open_cause(open_page, dead_letter, count):
    page = open_page(f"/?cause={dead_letter.cause}")
    wait_until(lambda: page.reload() and page.locator("#dead-letters a").count() == count)
    return page


def test_cause_is_replayed_in_batches_except_leased(stack, open_page):
    dead_letters = [stack.send_invalid(number, seller="Nobody") for number in range(101, 105)]
    other = stack.send_invalid(105, buyer="Nobody")
    stack.replies |= {number: build_values(number) for number in range(101, 106)}
    page = open_cause(open_page, dead_letters[0], 4)
    open_dead_letter(open_page, dead_letters[1])
    press_keys(page, "r", "Enter")
    expect(page.locator(".notice", has_text="Skipped")).to_contain_text(
        "Replayed 3 of 4. Skipped 1 open with another reviewer."
    )
    assert [len(stack.wait_for_events(f"doc-{number}")) for number in range(101, 106)] == [1, 0, 1, 1, 0]
    assert stack.repository.get(other.letter).state == "open"


def test_cause_discard_excludes_later_dead_letters(stack, open_page):
    dead_letters = [stack.send_invalid(number, currency="JPY") for number in (201, 202)]
    page = open_cause(open_page, dead_letters[0], 2)
    later = stack.send_invalid(203, currency="JPY")
    open_cause(open_page, later, 3)
    press_keys(page, "d", "Enter")
    expect(page.locator("#discard")).to_be_visible()  # The note is required.
    page.keyboard.type("Newsletters\n")
    expect(page.locator(".notice", has_text="Discarded 2 of 2.")).to_be_visible()
    discarded = {(each.letter, each.note) for each in stack.list_decisions() if each.action == "discard"}
    assert discarded == {(each.letter, "Newsletters") for each in dead_letters}
    wait_until(lambda: stack.repository.count_matching(DeadLetterFilter(cause=later.cause)) == 1)


def test_filters_match_list_after_back(stack, open_page):
    page = open_page("/")
    with page.expect_navigation():
        page.locator("[name=id]").fill("absent")
        page.locator("[name=reason]").select_option("refusal")
    page.go_back()
    expect(page.locator("[name=reason]")).to_have_value("")
    expect(page.locator("[name=id]")).to_have_value("")


def test_leaving_editor_releases_lease(stack, open_page):
    page = open_dead_letter(open_page, stack.send_invalid(301, issue_date="2026-03-13"))
    other = open_page("/?id=doc-301")
    expect(other.locator("#dead-letters")).to_contain_text("with ")
    submit_decision(page, "Escape", "q")
    wait_until(lambda: other.goto("/letters/next?id=doc-301") and "doc-301" in other.title(), timeout=30)


def drop_next_response(page):
    page.route("**/decide", lambda route: (route.fetch(), route.abort()), times=1)
    press_keys(page, "Control+Enter")
    expect(page.locator(".notice")).to_contain_text("not responding")


def test_retried_publish_succeeds_once_and_case_can_be_deleted(stack, open_page):
    dead_letter = stack.send_invalid(401, build_invoice(401, "<b>Thanks</b>"), issue_date="2026-03-13")
    page = open_dead_letter(open_page, dead_letter)
    page.keyboard.type("3 Mar 2026")
    drop_next_response(page)
    submit_decision(page, "Control+Enter")
    expect(page.locator(".notice")).to_have_text("doc-401: published")
    assert len(stack.wait_for_events("doc-401")) == 1
    assert [each.letter for each in stack.list_decisions()].count(dead_letter.letter) == 1

    page.get_by_role("link", name="Labelled cases").click()
    page.wait_for_url("**/cases")
    press_keys(page, "/")
    with page.expect_navigation():
        page.keyboard.type("DOC-401\n")
    submit_decision(page, "j", "Enter")
    expect(page.locator(".case pre")).to_contain_text("<b>Thanks</b>")
    expect(page.locator("tr", has_text="issue_date")).to_contain_text("2026-03-03")
    case_url = page.url
    submit_decision(page, "d", "Enter")
    expect(page.locator(".notice")).to_have_text("invoice/doc-401: deleted")
    expect(page.locator("main")).not_to_contain_text("doc-401")
    assert "invoice/doc-401" not in [case.id for case in read_settled_cases(stack.kafka)]
    assert page.goto(case_url).status == 404


def open_sample(stack, open_page, number):
    stack.send_valid(number, build_invoice(number, "Delivered to: Oakby Joinery"))
    page = open_page("/audits")
    wait_until(lambda: page.goto("/audits/next") and f"doc-{number}" in page.title())
    return wait_for_editor(page, f"doc-{number}")


def test_retried_verdict_succeeds(stack, open_page):
    page = open_sample(stack, open_page, 501)
    drop_next_response(page)
    submit_decision(page, "Control+Enter")
    expect(page.locator(".notice")).to_have_count(0)


def test_only_winning_verdict_becomes_case(stack, open_page):
    one = open_sample(stack, open_page, 601)
    pages = {"Quill & Sons": one, "Oakby Joinery": wait_for_editor(open_page(one.url), "doc-601")}
    for buyer, page in pages.items():
        get_input(page, "/buyer").fill(buyer)
    # Both requests start at the same instant, before either verdict is indexed.
    start = one.evaluate("Date.now()") + 1000
    for page in pages.values():
        page.evaluate("at => setTimeout(() => document.querySelector('#approve').click(), at - Date.now())", start)
    url = one.url
    [winner] = wait_until(
        lambda: [buyer for buyer, page in pages.items() if not page.wait_for_timeout(10) and page.url != url]
    )
    [loser] = [page for buyer, page in pages.items() if buyer != winner]
    expect(loser.locator(".notice", has_text="came second")).to_be_visible()
    assert stack.wait_for_events("doc-601")[-1]["data"]["buyer"] == winner
    written = [record for record in stack.topics.read(stack.kafka.cases_topic) if record.key == b"invoice/doc-601"]
    assert len(written) == 1
    assert {case.id: case.expected["buyer"] for case in read_settled_cases(stack.kafka)}["invoice/doc-601"] == winner
