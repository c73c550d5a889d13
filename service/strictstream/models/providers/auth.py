"""Authenticates requests to a provider, and keeps credentials out of error messages."""

import os
from typing import Protocol
from urllib.parse import unquote, urlsplit

import httpx
import structlog

from strictstream.core.errors import DocumentError, SettingsError
from strictstream.models.providers.cloud_auth import GoogleAuth, SigV4Auth
from strictstream.models.settings import ModelSettings
from strictstream.text.decoding import decode_text

log = structlog.get_logger()

_MIN_SECRET_LENGTH = 8


class Auth(Protocol):
    secrets: tuple[str, ...]  # Redacted from the server's error messages.

    async def sign_request(self, request: httpx.Request) -> None:
        """Add credentials to a complete `request`. Called for every attempt; may raise ProviderError."""

    def refresh_credentials(self) -> None:
        """Called, without blocking, before each health check of a replica that rejected the credentials."""


class ApiKeyAuth:
    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._header = settings.profile.key_header
        self._load_key()

    async def sign_request(self, request: httpx.Request) -> None:
        if self._header_value:
            request.headers.setdefault(self._header, self._header_value)  # The `headers` setting takes precedence.

    def refresh_credentials(self) -> None:
        if self._settings.api_key_file:
            try:
                self._load_key()
            except SettingsError as error:
                log.warning("key not reloaded", model=self._settings.model, error=str(error))

    def _load_key(self) -> None:
        key = _validate_header("the key", _read_key(self._settings), self._settings)
        self.secrets: tuple[str, ...] = (key,)
        self._header_value = f"Bearer {key}" if key and self._header == "authorization" else key


def create_auth(settings: ModelSettings) -> Auth:
    profile = settings.profile
    has_default_key = not settings.urls and profile.key_env and os.environ.get(profile.key_env)
    if profile.auth == "api_key" or settings.api_key_env or settings.api_key_file or has_default_key:
        return ApiKeyAuth(settings)
    return SigV4Auth(settings) if profile.auth == "aws" else GoogleAuth(settings)


def read_extra_headers(settings: ModelSettings) -> dict[str, str]:
    headers = {name.lower(): value.get_secret_value().strip() for name, value in settings.headers.items()}
    return {name: _validate_header(name, value, settings) for name, value in headers.items()}


def redact_secrets(text: str, settings: ModelSettings, auth: Auth) -> str:
    """A server may echo any part of a request, including a key in the URL's query."""
    pairs = [pair for url in settings.urls for pair in urlsplit(url).query.split("&")]
    values = [value for pair in pairs if len(value := pair.partition("=")[2]) >= _MIN_SECRET_LENGTH]
    secrets = (*auth.secrets, *read_extra_headers(settings).values(), *pairs, *values, *map(unquote, values))
    for secret in filter(None, secrets):
        text = text.replace(secret, "[secret]")
    return text


def _validate_header(name: str, value: str, settings: ModelSettings) -> str:
    if not (value.isascii() and value.isprintable()):
        raise SettingsError(f"{name} for {settings.model} must be one line of ASCII")
    return value


def _read_key(settings: ModelSettings) -> str:
    if file := settings.api_key_file:
        try:
            return decode_text(file.read_bytes()).strip()
        except OSError as error:
            raise SettingsError(f"api_key_file {file} cannot be read: {error.strerror}") from None
        except DocumentError:
            raise SettingsError(f"api_key_file {file} is empty, or is not text") from None
    # A vendor's default variable is used only with that vendor's default URL.
    variable = settings.api_key_env or (None if settings.urls else settings.profile.key_env)
    if not variable:
        return ""
    if not (key := os.environ.get(variable, "").strip()):
        # Do not print a key that was pasted as the variable's name.
        display_name = variable if variable.isidentifier() and variable.isupper() else "that api_key_env names"
        if settings.profile.vendor:
            raise SettingsError(f"the key for {settings.model} is missing: set the environment variable {display_name}")
        log.warning("no key in the environment, so none is sent", model=settings.model, variable=display_name)
    return key
