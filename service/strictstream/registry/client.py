"""Creates the Schema Registry client and translates its errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from pydantic import SecretStr

from strictstream.core.errors import SettingsError, Unavailable
from strictstream.registry.settings import RegistrySettings
from strictstream.schema.rules.outages import find_outage

if TYPE_CHECKING:
    from confluent_kafka.schema_registry import SchemaRegistryClient

# A value names its schema by id, so no subject is looked up.
DESERIALIZER_OPTIONS: dict[str, Any] = {"subject.name.strategy": lambda *_: None}


def create_registry_client(settings: RegistrySettings) -> SchemaRegistryClient:
    try:
        import fastavro  # noqa: F401
        import jsonschema  # type: ignore[import-untyped]  # noqa: F401
        from confluent_kafka.schema_registry import SchemaRegistryClient
    except ImportError:
        raise SettingsError("registry.url is set, which requires the extra: install strictstream[registry]") from None

    properties: dict[str, Any] = {"url": settings.url, "timeout": 10}
    for name, value in settings.client.items():
        properties[name.lower().replace("_", ".")] = value.get_secret_value() if isinstance(value, SecretStr) else value
    if settings.username:
        password = settings.password.get_secret_value() if settings.password else ""
        properties["basic.auth.user.info"] = f"{settings.username}:{password}"
    try:
        return SchemaRegistryClient(properties)
    except (ValueError, TypeError, OSError) as error:
        raise SettingsError(f"registry.client: {error}") from None


@contextmanager
def translate_errors(settings: RegistrySettings) -> Iterator[None]:
    from confluent_kafka.schema_registry.error import OAuthTokenError, SchemaRegistryError

    description = f"the Schema Registry at {settings.url}"
    try:
        yield
    except SchemaRegistryError as error:
        status = error.http_status_code
        if status >= 500 or status in (408, 429):
            raise Unavailable(f"{description} returned HTTP {status}") from None
        if status in (401, 403):
            raise SettingsError(f"{description} rejected the credentials ({status})") from None
        if error.error_code in (-1, None):
            raise SettingsError(f"{settings.url} returned HTTP {status} and is not a Schema Registry") from None
        raise SettingsError(f"{description} rejected a schema ({status}): {error.error_message}") from None
    except Exception as error:
        # The exception type depends on which HTTP library is installed.
        if isinstance(error, OAuthTokenError) or find_outage(error):
            raise Unavailable(f"cannot reach {description} ({type(error).__name__})") from None
        raise
