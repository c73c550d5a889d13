"""Authentication, the Host check, CSRF protection and security headers."""

import secrets
import time
from collections.abc import Mapping, Sequence
from ipaddress import IPv6Address, ip_address
from typing import Any, Protocol
from urllib.parse import urlsplit

import structlog
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from strictstream.core.errors import SettingsError
from strictstream.review.leases import Reviewer
from strictstream.review.settings import OidcSettings, ProxySettings, ReviewSettings, get_local_user, is_loopback
from strictstream.review.web.sessions import SessionStore

log = structlog.get_logger()

# Unauthenticated: they expose only counts and ages, to callers that use the pod's address.
PROBES = ("/healthz", "/metrics")
_BROWSER_COOKIE = "strictstream-browser"  # Identifies a lease's holder across sessions. It grants no access.

_SECURITY_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
}


def require_sign_in(settings: ReviewSettings) -> None:
    """Raise `SettingsError` if other machines could reach the app without authentication."""
    has_auth = settings.oidc or settings.proxy
    public_host = urlsplit(settings.public_url or "//localhost").hostname or ""
    if not has_auth and not (is_loopback(settings.host) and is_loopback(public_host)):
        raise SettingsError(
            f"The review app would be open to other machines at {settings.public_url or settings.listen} with no "
            "sign-in. Add [review.oidc] or [review.proxy], or keep it on 127.0.0.1."
        )
    if has_auth and not settings.public_url:
        raise SettingsError("Sign-in needs review.public_url, the address that reviewers open.")


def build_middleware(settings: ReviewSettings, store: SessionStore) -> list[Middleware]:
    require_sign_in(settings)
    secret = settings.session_secret.get_secret_value() if settings.session_secret else secrets.token_urlsafe(32)
    secure = (settings.public_url or "").startswith("https:")
    sessions = Middleware(
        SessionMiddleware,
        secret_key=secret,
        # Browsers share cookies between a host's ports, so the name includes the port.
        session_cookie="__Host-strictstream" if secure else f"strictstream-{settings.port}",
        max_age=round(settings.session_hours * 3600) if settings.oidc else None,
        https_only=secure,
    )
    return [sessions, Middleware(AuthMiddleware, settings, store)]


class Authenticator(Protocol):
    async def authenticate_request(self, request: Request) -> str | Response:
        """Return the reviewer's name or a response that continues the login; raise `HTTPException` to reject."""


def create_authenticator(settings: ReviewSettings, store: SessionStore) -> Authenticator:
    if settings.oidc:
        return OidcAuthenticator(settings.oidc, settings, store)
    return ProxyAuthenticator(settings.proxy) if settings.proxy else LocalAuthenticator()


class AuthMiddleware:
    """Set `request.state.reviewer` on an authenticated request, and respond to any other."""

    def __init__(self, app: ASGIApp, settings: ReviewSettings, store: SessionStore) -> None:
        self._app = app
        self._settings = settings
        self._authenticator = create_authenticator(settings, store)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_SECURITY_HEADERS)
                headers.setdefault("cache-control", "no-cache" if scope["path"].startswith("/static/") else "no-store")
                if browser_id := scope.get("state", {}).get("new_browser_id"):
                    headers.append("set-cookie", f"{_BROWSER_COOKIE}={browser_id}; path=/; httponly; samesite=lax")
            await send(message)

        try:
            response = await self._authorize_request(Request(scope)) if scope["type"] == "http" else None
        except HTTPException as error:
            response = PlainTextResponse(error.detail, error.status_code)
        await (response or self._app)(scope, receive, send_with_headers)

    async def _authorize_request(self, request: Request) -> Response | None:
        settings, path = self._settings, request.scope["path"]
        host = _parse_host(request.headers.get("host", ""))
        public = settings.public_url and urlsplit(settings.public_url).hostname
        # Through the public host name, /metrics needs authentication.
        is_public_metrics = path == "/metrics" and host == public and not is_loopback(host)
        is_probe_host = is_loopback(host) or host == public or not is_loopback(settings.host)
        if path in PROBES and is_probe_host and not is_public_metrics:
            return None
        if not (host == public if public else is_loopback(host)):
            raise HTTPException(400, "The Host header does not match review.public_url or a loopback address.")
        result = await self._authenticator.authenticate_request(request)
        if isinstance(result, Response):
            return result
        token = _verify_csrf(request)
        browser_id = request.cookies.get(_BROWSER_COOKIE, "")[:32]
        if not browser_id.isalnum():
            browser_id = request.state.new_browser_id = secrets.token_hex(8)
        request.state.reviewer = Reviewer(result, browser_id)
        # An open page gets the new token here after a restart, or after signing in again in another tab.
        return JSONResponse({"csrf": token}) if path == "/auth/session" else None


def _parse_host(header: str) -> str:
    try:
        return (urlsplit(f"//{header}").hostname or "").rstrip(".")
    except ValueError:
        return ""


def _verify_csrf(request: Request) -> str:
    """Return the session's CSRF token, which any method but GET and HEAD must send from the same origin."""
    if "csrf" not in request.session:
        request.session["csrf"] = secrets.token_urlsafe(24)
    token: str = request.session["csrf"]
    if request.method not in ("GET", "HEAD"):
        same_origin = request.headers.get("sec-fetch-site", "same-origin") == "same-origin"
        if not (
            same_origin and secrets.compare_digest(request.headers.get("x-csrf-token", "").encode(), token.encode())
        ):
            raise HTTPException(403, "The CSRF token is missing or expired. Reload the page.")
    return token


class LocalAuthenticator:
    """Use the operating system's user. `require_sign_in` restricts this mode to loopback addresses."""

    async def authenticate_request(self, request: Request) -> str:
        return get_local_user()


class ProxyAuthenticator:
    """Read the reviewer's name from a header, if the peer is a trusted proxy."""

    def __init__(self, proxy: ProxySettings) -> None:
        self._proxy = proxy

    async def authenticate_request(self, request: Request) -> str:
        peer = ip_address(request.client.host if request.client else "0.0.0.0")
        if isinstance(peer, IPv6Address):
            peer = peer.ipv4_mapped or peer
        if not any(peer in network for network in self._proxy.trusted):
            raise HTTPException(403, "Open this app through its proxy.")
        names = request.headers.getlist(self._proxy.header)
        # A second value would come from the client; the proxy should have removed it.
        if len(names) != 1 or not names[0].strip():
            raise HTTPException(401, f"The proxy must name the reviewer in exactly one {self._proxy.header} header.")
        return names[0].strip().encode("latin-1").decode(errors="replace")


class OidcAuthenticator:
    """The authorization code flow with PKCE. Authlib verifies the state, and the ID token's signature and claims."""

    def __init__(self, oidc: OidcSettings, settings: ReviewSettings, store: SessionStore) -> None:
        from authlib.integrations.starlette_client import OAuth

        self._oidc = oidc
        self._store = store
        self._origin = settings.public_url
        self._session_seconds = settings.session_hours * 3600
        self._client = OAuth().register(
            "provider",
            client_id=oidc.client_id,
            client_secret=oidc.client_secret.get_secret_value(),
            server_metadata_url=f"{oidc.issuer}/.well-known/openid-configuration",
            client_kwargs={"scope": oidc.scopes, "code_challenge_method": "S256"},
        )

    async def authenticate_request(self, request: Request) -> str | Response:
        if request.scope["path"] == "/auth/callback":
            return await self._finish_login(request)
        if not await self._is_signed_in(request.session):
            return await self._start_login(request)
        if request.scope["path"] == "/auth/out" and request.method == "POST":
            _verify_csrf(request)
            await self._store.delete_session(request.session["id"])
            request.session.clear()
            return JSONResponse(None)
        return str(request.session["name"])

    async def _is_signed_in(self, session: Mapping[str, Any]) -> bool:
        """Check `allow` on every request, because a cookie can outlast a change of the settings."""
        if "id" not in session or session["until"] <= time.time():
            return False
        return self._is_allowed(session["name"], session["groups"]) and await self._store.has_session(session["id"])

    def _is_allowed(self, name: str, groups: Sequence[str]) -> bool:
        def matches_rule(rule: str) -> bool:
            if rule.startswith("group:"):
                return rule.removeprefix("group:") in groups
            return name.lower().endswith(rule.lower()) if rule.startswith("@") else rule.lower() in ("*", name.lower())

        return any(map(matches_rule, self._oidc.allow))

    async def _start_login(self, request: Request) -> Response:
        # Only a page navigation can follow the provider's redirects.
        if request.method != "GET" or "text/html" not in request.headers.get("accept", ""):
            raise HTTPException(401, "You are signed out.")
        request.session["back"] = f"{request.url.path}?{request.url.query}".rstrip("?")[:500]
        try:
            redirect: Response = await self._client.authorize_redirect(request, f"{self._origin}/auth/callback")
        except Exception as error:
            log.warning("sign-in provider unreachable", error=type(error).__name__)
            raise HTTPException(502, "The sign-in provider is unreachable. Try again shortly.") from None
        return redirect

    async def _finish_login(self, request: Request) -> Response:
        try:
            claims = (await self._client.authorize_access_token(request))["userinfo"]
        except Exception as error:  # Authlib, its JOSE library and its HTTP client share no base class.
            log.warning("sign-in failed", error=type(error).__name__)
            raise HTTPException(401, "Signing in failed. Open the app again to retry.") from None
        (name, groups), return_path = self._authorize_claims(claims), request.session.get("back", "/")
        session_id = await self._store.create_session(self._session_seconds)
        request.session.clear()
        request.session.update(id=session_id, name=name, groups=groups, until=time.time() + self._session_seconds)
        return RedirectResponse(f"{self._origin}{return_path}", 303)

    def _authorize_claims(self, claims: Mapping[str, Any]) -> tuple[str, list[str]]:
        """Return the name, and only the groups that `allow` lists: all of them may not fit a cookie."""
        oidc = self._oidc
        name, groups = claims.get(oidc.name_claim), claims.get(oidc.groups_claim) or []
        if not isinstance(name, str) or not name:
            raise HTTPException(403, f"The provider's ID token has no {oidc.name_claim!r} claim.")
        if oidc.name_claim == "email" and claims.get("email_verified") in (False, "false"):
            raise HTTPException(403, "The provider has not verified your email address.")
        groups = [each for each in ([groups] if isinstance(groups, str) else groups) if f"group:{each}" in oidc.allow]
        if not self._is_allowed(name, groups):
            raise HTTPException(403, f"{name} is not among the reviewers in review.oidc.allow.")
        return name, groups
