"""Sign-in, restarts and the log, with real Chromium, Redis and nginx, and a mock OpenID provider."""

import json
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from stack import Redis, allocate_port
from strictstream.stream.records import Outgoing
from tests.deploy.servers import run_sign_in_proxy
from tests.review.browser import get_input, open_dead_letter, press_keys, submit_decision, wait_for_editor
from tests.review.provider import CLIENT, SECRET, OidcProvider
from tests.review.stack import ReviewStack, build_dead_letter
from tests.support.topics import wait_until
from tests.telemetry.scraping import parse_log

pytestmark = pytest.mark.xdist_group("review-browser-sessions")

MARKER = "zqxmarker"


@pytest.fixture(scope="module")
def stack(tmp_path_factory, kafka, redis_url):
    with ReviewStack(tmp_path_factory.mktemp("review"), kafka, redis_url) as stack, OidcProvider() as provider:
        stack.start_worker()
        stack.port, stack.provider, stack.other_origins = allocate_port(), provider, [provider.issuer]
        stack.url = f"http://127.0.0.1:{stack.port}"
        yield stack


@pytest.fixture(autouse=True)
def stop_app(stack):
    yield
    if hasattr(stack, "app"):
        stack.stop_app()


def start_oidc_app(stack, allow=("@example.com",), **env):
    oidc = {"issuer": stack.provider.issuer, "client_id": CLIENT, "client_secret": SECRET, "allow": allow}
    review = {"OIDC": json.dumps(oidc), "PUBLIC_URL": stack.url, "SESSION_SECRET": "s" * 32}
    stack.start_app(stack.port, **{f"STRICTSTREAM_REVIEW__{name}": value for name, value in review.items()}, **env)


def get_cookies(page):
    return {cookie["name"]: cookie["value"] for cookie in page.context.cookies()}


def test_publish_succeeds_after_restart(stack, open_page):
    stack.start_app(stack.port)
    page = open_dead_letter(open_page, stack.send_invalid(1, issue_date="2026-03-13"))
    page.keyboard.type("3 Mar 2026")
    stack.stop_app()
    stack.start_app(stack.port)
    assert page.request.get(page.url).text().count("is working on this one") == 0
    submit_decision(page, "Control+Enter")
    assert wait_until(lambda: stack.list_events("doc-1"))[0]["data"]["issue_date"] == "2026-03-03"


def test_input_survives_new_sign_in_and_signed_out_cookie_is_rejected(stack, open_page):
    start_oidc_app(stack)
    page = open_dead_letter(open_page, stack.send_invalid(2, issue_date="2026-03-13"))
    page.keyboard.type("3 Mar 2026")
    get_input(page, "/line_items/1/amount").focus()
    press_keys(page, "Alt+Enter")
    page.locator("#learn").uncheck()

    cookies, other_tab = get_cookies(page), page.context.new_page()
    assert httpx.get(page.url, cookies=cookies, trust_env=False, timeout=60).status_code == 200
    other_tab.goto("/")
    other_tab.locator("#sign-out").click()
    expect(other_tab.locator("body")).to_have_text("Signed out.")
    assert httpx.get(page.url, cookies=cookies, trust_env=False, timeout=60).status_code == 401

    page.locator("#approve").click()
    with page.expect_navigation():
        page.get_by_role("link", name="Sign in").click()
    expect(get_input(wait_for_editor(page, "doc-2"), "/issue_date")).to_have_value("3 Mar 2026")
    expect(get_input(page, "/line_items/2/amount")).to_be_visible()
    expect(page.locator("#learn")).not_to_be_checked()
    submit_decision(page, "Control+Enter")
    assert wait_until(lambda: stack.list_events("doc-2"))[0]["reviewed_by"] == "ada@example.com"
    assert page.evaluate("Object.keys(sessionStorage).filter(key => key.startsWith('draft'))") == []


def test_reviewer_removed_from_allow_loses_access(stack, open_page):
    start_oidc_app(stack)
    dead_letter = stack.send_invalid(3, issue_date="2026-03-13")
    page = open_dead_letter(open_page, dead_letter)
    stack.stop_app()
    with Redis() as redis:
        start_oidc_app(stack, ["grace@example.com"])
        press_keys(page, "Escape", "d", "Enter")
        expect(page.locator(".notice", has_text="signed out")).to_be_visible()
        assert page.request.get(f"{page.url}/original").status == 401
        assert page.reload().status == 403
        assert dead_letter.letter not in [decision.letter for decision in stack.list_decisions()]

        # Without Redis, a sign-out cannot be ruled out, so no session is accepted.
        stack.stop_app()
        start_oidc_app(stack, STRICTSTREAM_REDIS__URL=redis.url)
        assert page.goto("/").status == 200
        redis.kill()
        assert page.goto("/").status == 503


def test_review_behind_nginx(stack, open_page, program, tmp_path):
    app_port = allocate_port()
    proxy = json.dumps({"header": "X-Forwarded-User", "trusted": ["127.0.0.1/32"]})
    stack.start_app(app_port, STRICTSTREAM_REVIEW__PROXY=proxy, STRICTSTREAM_REVIEW__PUBLIC_URL=stack.url)
    dead_letter = stack.send_invalid(4, issue_date="2026-03-13")
    with run_sign_in_proxy(
        program("nginx"), {"REVIEW_USER": "ada", "REVIEW_PASSWORD": "made-up"}, stack.port, app_port, tmp_path
    ):
        url = f"{stack.url}/letters/{dead_letter.letter}"
        assert (
            httpx.get(url, auth=("ada", "wrong"), headers={"x-forwarded-user": "ada"}, trust_env=False).status_code
            == 401
        )
        credentials = {"username": "ada", "password": "made-up"}
        page = open_dead_letter(
            open_page, dead_letter, http_credentials=credentials, extra_http_headers={"x-forwarded-user": "grace"}
        )
        submit_decision(page, "Alt+ArrowDown", "Control+Enter")
        expect(page.locator(".notice")).to_have_text("doc-4: published")
    assert stack.list_events("doc-4")[0]["reviewed_by"] == "ada"


def test_log_and_metrics_leak_no_document_text(tmp_path, kafka, redis_url):
    schema = f"{Path(__file__).parents[1] / 'telemetry/leaky_schema.py'}:Order"
    with ReviewStack(
        tmp_path, kafka, redis_url, extraction={"schema": schema}, telemetry={"log_level": "debug"}
    ) as stack:
        documents = [f"Order plain {MARKER}", f"%PDF-1.7\n{MARKER}", f"\0\1\2{MARKER}" * 99]
        stack.topics.write(
            build_dead_letter(stack.kafka, f"doc-{offset}", document, offset=offset, schema="order", message=MARKER)
            for offset, document in enumerate(documents)
        )
        junk = MARKER.encode()
        topics = (
            stack.kafka.dead_letter_topic,
            stack.kafka.decisions_topic,
            stack.kafka.audit_topic,
            stack.kafka.cases_topic,
        )
        stack.topics.write(Outgoing(topic, junk, junk) for topic in topics)
        url = stack.start_app(STRICTSTREAM_REVIEW__SESSION_SECRET=MARKER * 4)
        with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
            client.headers["x-csrf-token"] = client.get("/auth/session").json()["csrf"]
            paths = [f"/letters/{stack.wait_for_dead_letter(f'doc-{offset}').letter}" for offset in range(3)]
            assert MARKER in client.get(paths[0]).text
            for path in (
                *paths,
                f"{paths[1]}/pages/0",
                f"/{MARKER}",
                f"/?since={MARKER}",
                f"/?id={MARKER}",
                f"/cases?search={MARKER}",
            ):
                assert client.get(path).status_code < 500
            for kind in ("invalid", "crash", "down", "unavailable", "noisy"):
                body = {
                    "schema": "order",
                    "entries": {"number": f"{kind} {MARKER}", "extras": f'{{"{MARKER}": "x"}}' * (kind == "invalid")},
                }
                client.post(f"{paths[0]}/check", json=body)
            for endpoint in ("check", "pick", "decide"):
                client.post(f"{paths[0]}/{endpoint}", content=f'{{"{MARKER}')
                client.post(
                    f"{paths[0]}/{endpoint}",
                    json={"schema": MARKER, "pointer": MARKER, "start": 0, "action": "resolve"},
                )
            assert client.post(
                f"{paths[0]}/decide", json={"schema": "order", "action": "discard", "note": MARKER}
            ).is_success
            metrics = client.get("/metrics").text
        stack.stop_app()
    log = (tmp_path / "review.log").read_text()
    assert MARKER not in (log + metrics).lower()
    assert {line["event"] for line in parse_log(log)} >= {"no supplier ...", "python_warning", "uncaught_exception"}
