"""The `[server]` and `[telemetry]` tables."""

from typing import Literal
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator

from strictstream.core.settings_model import SettingsModel


def _parse_address(listen: str) -> tuple[str, int]:
    host, _, port = listen.strip().rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
        raise ValueError("must be a host and a port, such as 127.0.0.1:9464, or 0.0.0.0:9464 for every interface")
    return host.strip("[]"), int(port)


class ServerSettings(SettingsModel):
    listen: str = "127.0.0.1:9464"
    """Serves `/metrics`, `/healthz` and `/readyz`. Port 0 takes any free port."""

    @property
    def address(self) -> tuple[str, int]:
        return _parse_address(self.listen)

    @field_validator("listen")
    @classmethod
    def _validate_address(cls, listen: str) -> str:
        _parse_address(listen)
        return listen


class TelemetrySettings(SettingsModel):
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The minimum level. `debug` logs every record."""
    log_format: Literal["auto", "json", "text"] = "auto"
    """`auto` is text on a terminal and JSON anywhere else."""
    otlp_endpoint: str | None = None
    """An OTLP/HTTP collector, such as `http://127.0.0.1:4318`. Default: `OTEL_EXPORTER_OTLP_ENDPOINT`."""
    otlp_headers: dict[str, SecretStr] = Field(default_factory=dict)
    """HTTP headers for the collector, such as a key."""
    sample_rate: float | None = Field(default=None, ge=0, le=1)
    """Trace sampling rate without a `traceparent`. Default: `OTEL_TRACES_SAMPLER_ARG`, or 0.02."""
    max_tenant_labels: int = Field(default=100, ge=0, le=10_000)
    """Distinct `tenant` label values per worker. Later tenants count as `(other)`."""

    @field_validator("log_level", "log_format", mode="before")
    @classmethod
    def _normalize_case(cls, name: object) -> object:
        return name.strip().lower() if isinstance(name, str) else name

    @field_validator("otlp_endpoint")
    @classmethod
    def _validate_url(cls, url: str | None) -> str | None:
        if not url:
            return None
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("must be a URL such as http://127.0.0.1:4318")
        return parts.geturl()
