"""The `[review]` table: listen address, authentication, leases and replay limits."""

import getpass
import os
from collections.abc import Collection
from ipaddress import ip_address
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, IPvAnyNetwork, SecretStr, field_validator, model_validator

from strictstream.core.errors import SettingsError
from strictstream.core.settings_model import SettingsModel, SettingsPath


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def get_local_user() -> str:
    try:
        return getpass.getuser()
    except KeyError, OSError:  # A container's user may have no name.
        return f"uid {os.getuid()}"


def require_configured(kind: str, name: str | None, configured: Collection[str]) -> None:
    if name is not None and name not in configured:
        raise SettingsError(f"The {kind} {name!r} is not configured; there are {', '.join(configured)}")


def _get_cache_directory() -> Path:
    # Path.expanduser raises for a container user without a home directory.
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "strictstream")  # noqa: PTH111


def _validate_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must be an address that starts with https://")
    if parts.scheme == "http" and not is_loopback(parts.hostname):
        raise ValueError("must start with https://, or sign-ins and documents would be sent unencrypted")
    return url.rstrip("/")


class OidcSettings(SettingsModel):
    issuer: str
    """The issuer URL, which serves `/.well-known/openid-configuration`."""
    client_id: str
    """The client's id. Its redirect URI is `PUBLIC_URL/auth/callback`."""
    client_secret: SecretStr
    """That client's secret."""
    allow: tuple[str, ...] = Field(min_length=1)
    """Reviewers: `ana@example.com`, `@example.com`, `group:NAME`, or `*` for any authenticated user."""
    name_claim: str = "email"
    """The claim with the reviewer's name, for `allow` and `reviewed_by`."""
    groups_claim: str = "groups"
    """The claim with the reviewer's groups."""
    scopes: str = "openid email profile"
    """The requested scopes."""

    _issuer = field_validator("issuer")(_validate_url)


class ProxySettings(SettingsModel):
    header: str = "X-Forwarded-Email"
    """The authenticating proxy's header with the reviewer's name."""
    trusted: tuple[IPvAnyNetwork, ...] = Field(min_length=1)
    """The proxy's addresses or networks. Others are refused."""

    @field_validator("trusted")
    @classmethod
    def _reject_wildcard(cls, networks: tuple[IPvAnyNetwork, ...]) -> tuple[IPvAnyNetwork, ...]:
        if any(network.prefixlen == 0 for network in networks):
            raise ValueError("trusts every address, so any client could set the header; list only the proxy's")
        return networks


class ReviewSettings(SettingsModel):
    listen: str = "127.0.0.1:8765"
    """A non-loopback address needs `public_url`, and `oidc` or `proxy`."""
    public_url: str | None = None
    """The URL that reviewers open. Other hosts are refused."""
    oidc: OidcSettings | None = None
    """Sign reviewers in with OpenID Connect."""
    proxy: ProxySettings | None = None
    """Take the reviewer's name from a proxy that has signed them in."""
    session_secret: SecretStr | None = Field(default=None, min_length=32)
    """Signs session cookies. Without it, a restart signs everyone out."""
    session_hours: float = Field(default=12, gt=0)
    """Session lifetime."""
    cache_dir: SettingsPath = Field(default_factory=_get_cache_directory)
    """The rebuildable index's directory. Default: `strictstream` in the user's cache directory."""
    lease_seconds: float = Field(default=120, ge=5)
    """A dead letter's lease duration after its page closes."""
    max_replays: int = Field(default=3, ge=1)
    """Bulk replay skips documents replayed this often."""
    replay_rate: float = Field(default=100, gt=0)
    """Maximum bulk replays per second."""

    @property
    def host(self) -> str:
        return urlsplit(f"//{self.listen}").hostname or ""

    @property
    def port(self) -> int:
        return urlsplit(f"//{self.listen}").port or 0

    def with_listen(self, listen: str) -> Self:
        try:
            return self.model_copy(update={"listen": self._validate_listen(listen)})
        except ValueError as error:
            raise SettingsError(f"--listen: {error}") from None

    @field_validator("listen")
    @classmethod
    def _validate_listen(cls, listen: str) -> str:
        parts = urlsplit(f"//{listen}")
        if not parts.hostname or parts.port is None:
            raise ValueError("must be a host and a port, such as 127.0.0.1:8765")
        return listen

    @field_validator("public_url")
    @classmethod
    def _require_origin(cls, url: str | None) -> str | None:
        if url is not None and urlsplit(url).path.strip("/"):
            raise ValueError("must have no path: give the app a host name of its own")
        return url and _validate_url(url)

    @model_validator(mode="after")
    def _require_one_auth_mode(self) -> Self:
        if self.oidc and self.proxy:
            raise ValueError("set oidc or proxy, not both")
        return self
