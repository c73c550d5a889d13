"""Segments and the audit of spam in real Chromium."""

import pytest
from playwright.sync_api import expect

from strictstream.stream import records
from tests.review.stack import ReviewStack
from tests.routing.documents import NEWSLETTER, answer_call, build_invoice
from tests.support.samples import build_pdf
from tests.support.topics import wait_until

pytestmark = pytest.mark.xdist_group("review-browser-segments")


class MailboxStack(ReviewStack):
    def _get_reply(self, call):
        return answer_call(call)


@pytest.fixture(scope="module")
def stack(tmp_path_factory, kafka, redis_url):
    tables = {"worker": {"audit_share": 1}, "routing": {"classify": True}, "verification": {"mode": "rules"}}
    with MailboxStack(tmp_path_factory.mktemp("review"), kafka, redis_url, **tables) as stack:
        stack.start_worker()
        stack.url = stack.start_app()
        yield stack


def open_when_indexed(open_page, path):
    page = open_page("/")
    wait_until(lambda: page.goto(path).ok)
    return page


def test_editor_shows_only_the_segment(stack, open_page):
    stack.topics.send_document(build_pdf(build_invoice("HL-1001"), build_invoice("BAD-1002", "80.00")), id="pair")
    page = open_when_indexed(open_page, f"/letters/{stack.wait_for_dead_letter('pair#1').letter}")
    expect(page.locator("#segment")).to_have_text("document 2 of 2")
    expect(page.locator("#editor")).to_contain_text("BAD-1002")
    expect(page.locator("#editor")).not_to_contain_text("HL-1001")


@pytest.mark.parametrize(("dialog", "change_count"), [("confirm-spam", 0), ("discard", 1)])
def test_audit_records_verdict_on_spam(stack, open_page, dialog, change_count):
    def list_audits(kind):
        audits = map(records.read_audit, stack.topics.read(stack.kafka.audit_topic))
        return [each for each in audits if isinstance(each, kind)]

    stack.topics.send_document(NEWSLETTER, id=dialog)
    [sample] = wait_until(lambda: [each for each in list_audits(records.AuditSample) if each.event["id"] == dialog])
    page = open_when_indexed(open_page, f"/audits/{sample.sample}")
    expect(page.locator("#editor")).to_contain_text("brighter hallway")
    page.click(f"[data-opens='#{dialog}']")
    page.click(f"#{dialog} .primary")
    [verdict] = wait_until(lambda: [each for each in list_audits(records.AuditVerdict) if each.sample == sample.sample])
    assert (verdict.schema, len(verdict.changes)) == (records.IRRELEVANT_SCHEMA, change_count)
