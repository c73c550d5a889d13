"""The `[registry]` table."""

from typing import Literal
from urllib.parse import urlsplit

from pydantic import SecretStr, field_validator

from strictstream.core.settings_model import SettingsModel


class RegistrySettings(SettingsModel):
    """The Schema Registry for framed input values and events. It needs the `registry` extra."""

    url: str | None = None
    """Comma-separated Schema Registry URLs. If unset, events are plain JSON."""
    format: Literal["json", "avro", "plain"] = "json"
    """Event encoding: `json` (JSON Schema), `avro`, or `plain` (registry for input only)."""
    subjects: Literal["topic", "topic_record", "record"] = "topic"
    """Subject name strategy. Schemas that share a topic need `topic_record` or `record`."""
    auto_register: bool = True
    """Register compatible event schemas at start-up. If false, they must exist."""
    username: str | None = None
    """For basic authentication; on Confluent Cloud, the API key."""
    password: SecretStr | None = None
    """For basic authentication; on Confluent Cloud, the API secret."""
    client: dict[str, int | SecretStr] = {}
    """Any property of confluent-kafka's registry client, such as `ssl.ca.location` or OAuth's."""

    @field_validator("url")
    @classmethod
    def _validate_url(cls, url: str | None) -> str | None:
        for parts in map(urlsplit, url.replace(" ", "").split(",") if url else ()):
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ValueError("must be a URL such as http://127.0.0.1:8081")
            if parts.username or parts.password:
                raise ValueError("must not contain credentials, because URLs are logged; use username and password")
        return url or None
