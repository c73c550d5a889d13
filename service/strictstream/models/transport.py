"""HTTP transport to one server."""

import ssl
from collections.abc import AsyncIterator
from typing import cast
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

from strictstream.core.errors import SettingsError
from strictstream.models.errors import ErrorCause, ProviderError
from strictstream.models.providers.auth import Auth
from strictstream.models.settings import ModelSettings

NETWORK_ERRORS = (httpx.TransportError, aiohttp.ClientError, OSError)
_MAX_REPLY_BYTES = 64 << 20
_EXTENSIONS = {"timeout": {"connect": 10.0}}
# Servers built on uvicorn drop a connection after five idle seconds; dropping it first avoids a race.
_LIMITS = httpx.Limits(max_connections=None, keepalive_expiry=4)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Endpoint:
    """Calls the transport directly, because httpx's client layer would double the CPU cost per request."""

    def __init__(
        self, settings: ModelSettings, auth: Auth, headers: dict[str, str], url: str, address: str | None
    ) -> None:
        """`address`, if given, is the IP address to connect to in place of the host of `url`."""
        parsed = httpx.URL(url)
        self._model = settings.model.removeprefix("models/")
        self._auth = auth
        self._url = parsed.copy_with(host=address) if address else parsed
        self._api = parsed.path.rstrip("/").removesuffix("/chat/completions") or settings.profile.api_path
        self._urls: dict[str, httpx.URL] = {}
        self._extensions = _EXTENSIONS | ({"sni_hostname": parsed.host} if address and parsed.scheme == "https" else {})
        self._headers = httpx.Headers(({"host": parsed.netloc.decode()} if address else {}) | headers)
        self._transport = AiohttpTransport(
            verify=_create_ssl_context(settings, parsed), proxy=_find_proxy(parsed), limits=_LIMITS
        )
        self.name = str(self._url.copy_with(query=None))  # A query may hold a key.

    async def send_request(self, path: str, body: bytes | None = None) -> httpx.Response:
        url = self._urls.get(path) or self._urls.setdefault(path, self._resolve_url(path))
        method = "GET" if body is None else "POST"
        # Passing the body as a stream skips httpx's header preparation, which aiohttp repeats.
        content = httpx.ByteStream(body or b"")
        request = httpx.Request(method, url, headers=self._headers, stream=content, extensions=self._extensions)
        request.read()
        await self._auth.sign_request(request)
        return await self._transport.handle_async_request(request)

    def _resolve_url(self, path: str) -> httpx.URL:
        path, _, query = path.format(model=self._model).partition("?")
        root = self._api.removesuffix("/v1").removesuffix("/api")
        full = root + path if path.startswith("/") else f"{self._api}/{path}"
        url = self._url.copy_with(path=full)
        return url.copy_merge_params(query) if query else url

    async def aclose(self) -> None:
        await self._transport.aclose()


async def read_body(response: httpx.Response) -> bytes:
    body = bytearray()
    async for chunk in cast(httpx.AsyncByteStream, response.stream):
        body += chunk
        if len(body) > _MAX_REPLY_BYTES:
            raise ProviderError(ErrorCause.SERVER_ERROR, "reply too large")
    return bytes(body)


async def read_events(response: httpx.Response) -> AsyncIterator[list[bytes]]:
    """Yield the payloads completed by each read of server-sent events or JSON Lines.

    Lines are split as bytes, because httpx also splits at U+2028, which JSON strings may contain.
    """
    pending, size = b"", 0
    async for chunk in cast(httpx.AsyncByteStream, response.stream):
        size += len(chunk)
        if size > _MAX_REPLY_BYTES:
            raise ProviderError(ErrorCause.SERVER_ERROR, "reply too large")
        complete, _, pending = (pending + chunk).rpartition(b"\n")
        yield _split_payloads(complete)
    yield _split_payloads(pending)


def _split_payloads(lines: bytes) -> list[bytes]:
    payloads = (line.removeprefix(b"data:").strip() for line in lines.splitlines())
    return [payload for payload in payloads if payload.startswith(b"{")]


def _create_ssl_context(settings: ModelSettings, url: httpx.URL) -> ssl.SSLContext | bool:
    if url.scheme == "http":
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Never used, and loading certificates is slow.
    try:
        return ssl.create_default_context(cafile=settings.ca_file) if settings.ca_file else True
    except OSError as error:
        raise SettingsError(f"ca_file {settings.ca_file} cannot be read as certificates: {error.strerror}") from None


def _find_proxy(url: httpx.URL) -> httpx.Proxy | None:
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or url.host in _LOOPBACK or proxy_bypass(url.netloc.decode()):
        return None
    return httpx.Proxy(proxy if "://" in proxy else f"http://{proxy}")
