"""AuthMiddleware in front of an endpoint that returns the reviewer. Only the mock OIDC provider is contacted."""

import getpass
import time

import pytest
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route
from starlette.testclient import TestClient

from strictstream.core.errors import SettingsError
from strictstream.review.settings import ReviewSettings
from strictstream.review.web import auth
from tests.review.provider import CLIENT, SECRET, OidcProvider, generate_key

PUBLIC = {"listen": "0.0.0.0:8765", "public_url": "https://review.example.com"}
HTML_HEADERS = {"accept": "text/html"}


async def get_reviewer(request):
    known = hasattr(request.state, "reviewer")
    return JSONResponse({"name": request.state.reviewer.name, "csrf": request.session["csrf"]} if known else {})


class MemorySessionStore(set):
    """test_browser_sessions.py tests the store in Redis."""

    async def create_session(self, lifetime_seconds):
        self.add(session_id := str(len(self)))
        return session_id

    async def has_session(self, session_id):
        return session_id in self


def create_client(peer="127.0.0.1", **settings):
    routes = [Route("/{path:path}", get_reviewer, methods=["GET", "POST"])]
    app = Starlette(routes=routes, middleware=auth.build_middleware(ReviewSettings(**settings), MemorySessionStore()))
    url = settings.get("public_url", "http://127.0.0.1:8765")
    return TestClient(app, url, client=(peer, 50000), follow_redirects=False)


@pytest.mark.parametrize(
    "settings",
    [
        {"listen": "0.0.0.0:8765"},
        {"listen": "[::]:8765"},
        {"listen": "review.example.com:8765"},
        {"public_url": "https://review.example.com"},
        {"listen": "0.0.0.0:8765", "proxy": {"trusted": ["192.0.2.1"]}},
    ],
)
def test_public_listener_requires_authentication(settings):
    with pytest.raises(SettingsError, match=r"(?i)sign-in"):
        create_client(**settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"proxy": {"trusted": ["0.0.0.0/0"]}},
        {"proxy": {"trusted": []}},
        {"public_url": "http://review.example.com"},
        {"public_url": "https://example.com/review"},
        {"oidc": {"issuer": "https://id.example.com", "client_id": "a", "client_secret": "b"}},
        {"listen": "8765"},
        {"session_secret": "short"},
    ],
)
def test_unsafe_settings_are_refused(settings):
    with pytest.raises(ValidationError):
        ReviewSettings(**settings)


def test_loopback_listener_rejects_other_hosts():
    local = create_client()
    assert local.get("/").json()["name"] == getpass.getuser()
    for host in ("localhost:9000", "[::1]:8765"):
        assert local.get("/", headers={"host": host}).status_code == 200
    for host in ("other.example", "127.0.0.1.other.example:8765", "[", ""):
        for path in ("/", "/metrics"):
            assert local.get(path, headers={"host": host}).status_code == 400


def test_post_requires_csrf_token_and_same_origin():
    ours, theirs = create_client(), create_client()
    token = {"x-csrf-token": ours.get("/").json()["csrf"]}
    assert ours.post("/", headers=token).status_code == 200
    assert ours.post("/").status_code == 403
    assert theirs.post("/", headers=token).status_code == 403
    assert ours.post("/", headers=token | {"sec-fetch-site": "same-site"}).status_code == 403


def test_responses_have_security_headers():
    for response in (create_client().get("/"), create_client().post("/")):
        policy = response.headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert response.headers["cache-control"] == "no-store"


def test_proxy_header_requires_trusted_peer():
    settings = PUBLIC | {"proxy": {"trusted": ["192.0.2.0/28"]}}
    named = {"x-forwarded-email": "ada@example.com"}
    for peer in ("192.0.2.7", "::ffff:192.0.2.7"):
        assert create_client(peer, **settings).get("/", headers=named).json()["name"] == "ada@example.com"
    proxy, untrusted = create_client("192.0.2.7", **settings), create_client("192.0.2.77", **settings)
    assert untrusted.get("/", headers=named | {"x-forwarded-for": "192.0.2.7"}).status_code == 403
    assert proxy.get("/").status_code == 401
    assert proxy.get("/", headers=[*named.items(), *named.items()]).status_code == 401
    assert proxy.get("/", headers=named | {"host": "localhost"}).status_code == 400
    for path in auth.PROBES:
        assert untrusted.get(path, headers={"host": "192.0.2.30:8765"}).json() == {}
    assert [untrusted.get(path).status_code for path in ("/healthz", "/metrics")] == [200, 403]


@pytest.fixture
def provider():
    with OidcProvider() as provider:
        yield provider


def start_login(provider, allow=("@example.com",)):
    """Return a client that has visited the provider, and its callback URL."""
    oidc = {"issuer": provider.issuer, "client_id": CLIENT, "client_secret": SECRET, "allow": allow}
    browser = create_client("192.0.2.77", **PUBLIC, oidc=oidc)
    return browser, provider.sign_in(browser.get("/letters/1?id=a", headers=HTML_HEADERS).headers["location"])


def test_oidc_login_redirects_back_and_expires(provider, monkeypatch):
    browser, callback = start_login(provider)
    assert browser.get("/letters/1/original").status_code == browser.post("/").status_code == 401
    back = browser.get(callback)
    assert back.headers["location"] == "https://review.example.com/letters/1?id=a"
    assert "httponly; samesite=lax; secure" in back.headers["set-cookie"]
    assert browser.get("/").json()["name"] == "ada@example.com"
    later = time.time() + 13 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert browser.get("/").status_code == 401


@pytest.mark.parametrize(
    ("claims", "allow", "status"),
    [
        ({"email": "Ada@Example.com"}, ["ada@example.com"], 303),
        ({"groups": ["payables"]}, ["group:payables"], 303),
        ({"groups": "not-payables"}, ["group:payables"], 403),
        ({"email": "ada@not-example.com"}, ["@example.com"], 403),
        ({"email_verified": False}, ["*"], 403),
        ({"email": None}, ["*"], 403),
        ({"aud": "another-client"}, ["*"], 401),
        ({"iss": "https://another.example"}, ["*"], 401),
        ({"nonce": "another"}, ["*"], 401),
        ({"exp": 1000}, ["*"], 401),
    ],
)
def test_oidc_requires_valid_token_and_allowed_user(provider, claims, allow, status):
    provider.claims |= claims
    browser, callback = start_login(provider, allow)
    assert browser.get(callback).status_code == status
    assert browser.get("/").status_code == (200 if status == 303 else 401)


def test_oidc_rejects_bad_signature_and_foreign_state(provider):
    (_, callback), (other, _) = start_login(provider), start_login(provider)
    assert other.get(callback).status_code == 401
    provider.signing_key = generate_key()
    browser, callback = start_login(provider)
    assert browser.get(callback).status_code == 401
