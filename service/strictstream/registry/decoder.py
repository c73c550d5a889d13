"""Decodes plain JSON and registry-framed events for display."""

from collections.abc import Callable
from functools import cache
from typing import Any

import orjson

from strictstream.registry.client import DESERIALIZER_OPTIONS, create_registry_client, translate_errors
from strictstream.registry.settings import RegistrySettings

_HEADER_SIZE = 5  # The magic byte and the 4-byte schema id.


def create_event_decoder(settings: RegistrySettings) -> Callable[[bytes], Any]:
    """Return a decoder that produces JSON types and raises `ValueError` for a value that is not an event."""

    @cache
    def get_avro_deserializer() -> Any:
        client = create_registry_client(settings)
        from confluent_kafka.schema_registry.avro import AvroDeserializer

        return AvroDeserializer(client, conf=DESERIALIZER_OPTIONS)

    def decode_event(value: bytes) -> Any:
        if not value.startswith(b"\0"):
            return orjson.loads(value)
        if settings.url is None or value[_HEADER_SIZE : _HEADER_SIZE + 1] == b"{":
            return orjson.loads(value[_HEADER_SIZE:])
        from confluent_kafka.serialization import SerializationError

        with translate_errors(settings):
            try:
                event = get_avro_deserializer()(value)
            except SerializationError, EOFError, IndexError:
                raise ValueError("not an Avro event") from None
        return orjson.loads(orjson.dumps(event, default=_format_decimal))

    return decode_event


def _format_decimal(value: Any) -> str:
    """Strip the trailing zeros that pad `value` to the Avro scale."""
    return f"{value:f}".rstrip("0").rstrip(".")
