"""Best-effort metadata requests. A gateway often forwards only the completion endpoint."""

import asyncio
import re
from dataclasses import dataclass
from typing import Any

import orjson

from strictstream.models.errors import ProviderError
from strictstream.models.providers.profiles import JsonPath
from strictstream.models.settings import ModelSettings
from strictstream.models.transport import NETWORK_ERRORS, Endpoint, read_body

_TIMEOUT_SECONDS = 5


@dataclass(frozen=True, slots=True)
class ServerMetadata:
    context_tokens: int | None = None
    slots: int | None = None
    vision: bool = False


async def fetch_metadata(endpoint: Endpoint, settings: ModelSettings) -> ServerMetadata | None:
    paths = settings.profile.metadata
    if paths is None or (body := await _fetch_json(endpoint, paths.path)) is None:
        return None
    if listed := _get_value(body, ("data",), list):  # Sort the configured model first.
        listed.sort(key=lambda entry: _get_value(entry, ("id",), str) != settings.model)
    return ServerMetadata(
        _get_value(body, paths.context_tokens, int),
        _get_value(body, paths.slots, int),
        bool(_get_value(body, paths.vision, bool)),
    )


async def has_unbounded_grammar_cache(endpoint: Endpoint, settings: ModelSettings) -> bool:
    """Whether the server reports a version that never frees a compiled grammar. False if it reports no version."""
    for path in settings.profile.version_paths:
        reported = _get_value(await _fetch_json(endpoint, path), ("version",), str)
        if version := re.match(r"(\d+)\.(\d+)\.(\d+)", reported or ""):
            return tuple(map(int, version.groups())) < settings.profile.bounded_grammar_cache_since
    return False


async def fetch_token_count(endpoint: Endpoint, settings: ModelSettings, text: str) -> int | None:
    tokenizer = settings.profile.tokenizer
    if tokenizer is None:
        return None
    body = await _fetch_json(endpoint, tokenizer.path, {"model": settings.model, tokenizer.text_field: text})
    return len(tokens) if (tokens := _get_value(body, tokenizer.tokens, list)) else None


async def _fetch_json(endpoint: Endpoint, path: str, body: dict[str, str] | None = None) -> Any:
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            response = await endpoint.send_request(path, orjson.dumps(body) if body else None)
            try:
                return orjson.loads(await read_body(response)) if response.status_code == 200 else None
            finally:
                await response.aclose()
    except (*NETWORK_ERRORS, orjson.JSONDecodeError, orjson.JSONEncodeError, ProviderError):
        return None


def _get_value(body: Any, keys: JsonPath, expected_type: type) -> Any:
    try:
        for key in keys:
            body = body[key]
    except LookupError, TypeError:
        return None
    return body if isinstance(body, expected_type) else None
