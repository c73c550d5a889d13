"""Authenticates requests with a cloud's own credentials: SigV4 through botocore, and OAuth through google-auth."""

import asyncio
import math
import time
from abc import ABC, abstractmethod
from importlib import import_module
from typing import Any

import httpx

from strictstream.core.aws import AwsCredentialSource, require_botocore
from strictstream.core.errors import SettingsError
from strictstream.models.errors import ErrorCause, ProviderError
from strictstream.models.settings import ModelSettings

# Both libraries renew credentials several minutes before they expire, so a snapshot outlives these intervals.
_SNAPSHOT_SECONDS = 30
_MAX_SNAPSHOT_SECONDS = 150  # While the renewal fails.
_RETRY_SECONDS = 2
_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


class _RenewedAuth(ABC):
    """Keeps a snapshot of the credentials, because fetching them may block on the network."""

    secrets: tuple[str, ...] = ()

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._snapshot: Any = None
        self._fetched_at = self._next_fetch_at = -math.inf
        self._error_name = ""

    @abstractmethod
    def _fetch_snapshot(self) -> Any:
        """Called on a thread."""

    def refresh_credentials(self) -> None:
        self._next_fetch_at = -math.inf

    async def _get_snapshot(self) -> Any:
        async with self._lock:
            if time.monotonic() >= self._next_fetch_at:
                try:
                    self._snapshot = await asyncio.to_thread(self._fetch_snapshot)
                except Exception as error:  # Each provider raises its own types, whose messages may hold a secret.
                    self._error_name, self._next_fetch_at = type(error).__name__, time.monotonic() + _RETRY_SECONDS
                else:
                    self._fetched_at = time.monotonic()
                    self._next_fetch_at = self._fetched_at + _SNAPSHOT_SECONDS
        if time.monotonic() - self._fetched_at > _MAX_SNAPSHOT_SECONDS:
            raise ProviderError(ErrorCause.BAD_KEY, f"no cloud credentials: {self._error_name}")
        return self._snapshot


class SigV4Auth(_RenewedAuth):
    def __init__(self, settings: ModelSettings) -> None:
        require_botocore(f"provider {settings.provider} without an API key")
        super().__init__()
        self._service, self._region = settings.profile.signing_service, settings.region
        self._source = AwsCredentialSource()

    async def sign_request(self, request: httpx.Request) -> None:
        credentials = await self._get_snapshot()
        from botocore import auth, awsrequest

        headers = {name: request.headers[name] for name in ("host", "content-type") if name in request.headers}
        signed = awsrequest.AWSRequest(request.method, str(request.url), headers, request.content)
        auth.SigV4Auth(credentials, self._service, self._region).add_auth(signed)
        request.headers.update(dict(signed.headers))

    def refresh_credentials(self) -> None:
        super().refresh_credentials()
        self._source = AwsCredentialSource()  # The credentials file may have changed.

    def _fetch_snapshot(self) -> Any:
        credentials = self._source.fetch_credentials()
        self.secrets = (credentials.secret_key, credentials.token or "")
        return credentials


class GoogleAuth(_RenewedAuth):
    def __init__(self, settings: ModelSettings) -> None:
        try:
            self._transport = import_module("google.auth.transport.requests")
        except ImportError:
            raise SettingsError(
                f"provider {settings.provider} requires the extra: install strictstream[google]"
            ) from None
        super().__init__()
        self._credentials: Any = None

    async def sign_request(self, request: httpx.Request) -> None:
        request.headers.update(await self._get_snapshot())

    def refresh_credentials(self) -> None:
        super().refresh_credentials()
        self._credentials = None

    def _fetch_snapshot(self) -> dict[str, str]:
        import google.auth
        from google.auth.credentials import TokenState

        credentials: Any = self._credentials or google.auth.default(scopes=[_GOOGLE_SCOPE])[0]
        if credentials.token_state is not TokenState.FRESH:
            credentials.refresh(self._transport.Request())
        self._credentials, self.secrets = credentials, (credentials.token,)
        headers: dict[str, str] = {}
        credentials.apply(headers)  # The token, and the quota project if the credentials name one.
        return headers
