"""Converts input values in Schema Registry framing to JSON, with confluent-kafka's deserializers."""

import asyncio
from base64 import b64encode
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from decimal import Decimal
from io import BytesIO
from typing import TYPE_CHECKING, Any

import orjson

from strictstream.core.errors import SettingsError, StrictstreamError, Unavailable
from strictstream.core.json_pointer import split_pointer
from strictstream.documents.settings import DocumentSettings
from strictstream.envelopes.base import FramedValueDecoder
from strictstream.registry.client import DESERIALIZER_OPTIONS, create_registry_client, translate_errors
from strictstream.registry.settings import RegistrySettings
from strictstream.text.embedded_files import BINARY_DATA_URL
from strictstream.text.errors import UnreadableError
from strictstream.text.outline import build_nesting_error

if TYPE_CHECKING:
    from confluent_kafka.schema_registry import Schema

_THREAD_COUNT = 4
_NOT_FOUND_CODES = (40401, 40402, 40403)  # No such subject, version or schema.


class RegistryValueDecoder(FramedValueDecoder):
    def __init__(self, settings: RegistrySettings, documents: DocumentSettings) -> None:
        self._settings, self._max_nesting = settings, documents.max_nesting
        pointers = documents.text_pointer, documents.attachments_pointer
        self._file_paths = {tuple(split_pointer(pointer)) for pointer in pointers if pointer}
        self._client = create_registry_client(settings)
        self._deserializers: dict[str, Callable[[bytes], Any]] = {}
        self._decoded_headers: set[bytes] = set()
        # Separate pools, so that a registry outage does not delay the values whose schemas are cached.
        self._lookup_threads = ThreadPoolExecutor(_THREAD_COUNT, "registry-lookup")
        self._decode_threads = ThreadPoolExecutor(1, "registry-decode")

    def close(self) -> None:
        for threads in (self._lookup_threads, self._decode_threads):
            threads.shutdown(wait=False, cancel_futures=True)

    async def convert_to_json(self, value: bytes) -> bytes:
        header = value[: 17 if value[0] else 5]
        threads = self._decode_threads if header in self._decoded_headers else self._lookup_threads
        content = await asyncio.wrap_future(threads.submit(self._decode_value, value))
        self._decoded_headers.add(header)
        return content

    def _decode_value(self, value: bytes) -> bytes:
        from confluent_kafka.schema_registry.common.serde import SchemaId

        schema_id = SchemaId("AVRO")  # The type affects only the bytes after the id.
        schema_id.from_bytes(BytesIO(value))
        description = f"schema id {schema_id.guid or schema_id.id}"
        with self._translate_registry_errors(description):
            schema = self._fetch_schema(schema_id)
        if schema.rule_set and any("ENCRYPT" in (rule.type or "") for rule in _list_rules(schema.rule_set)):
            raise UnreadableError(f"{description} has client-side encryption, which is unsupported")
        schema_type = schema.schema_type or "AVRO"
        try:
            with self._translate_registry_errors(description):
                message = self._get_deserializer(schema_type)(value)
            return message if schema_type == "JSON" else orjson.dumps(self._to_json_value(message, ()))
        except StrictstreamError:
            raise
        except Exception as error:  # Each codec raises its own types for corrupt bytes.
            detail = type(error).__name__
            raise UnreadableError(f"the value is not valid {schema_type} for {description} ({detail})") from None

    def _fetch_schema(self, schema_id: Any) -> Schema:
        if schema_id.guid:
            return self._client.get_schema_by_guid(str(schema_id.guid))
        return self._client.get_schema(schema_id.id)

    @contextmanager
    def _translate_registry_errors(self, description: str) -> Iterator[None]:
        from confluent_kafka.schema_registry.error import SchemaRegistryError

        try:
            with translate_errors(self._settings):
                try:
                    yield
                except SchemaRegistryError as error:
                    if error.error_code in _NOT_FOUND_CODES:
                        raise UnreadableError(
                            f"the Schema Registry has no {description}, or lacks a schema that it references"
                        ) from None
                    raise
        except SettingsError as error:  # Rejected credentials or a wrong URL are not the record's fault.
            raise Unavailable(str(error)) from None

    def _get_deserializer(self, schema_type: str) -> Callable[[bytes], Any]:
        if schema_type not in self._deserializers:
            self._deserializers[schema_type] = self._create_deserializer(schema_type)
        return self._deserializers[schema_type]

    def _create_deserializer(self, schema_type: str) -> Any:
        if schema_type == "PROTOBUF":
            from strictstream.registry.protobuf import DynamicProtobufDeserializer

            # A client caches one format for each id, and Protobuf needs the serialized one.
            return DynamicProtobufDeserializer(create_registry_client(self._settings)).decode_message
        if schema_type == "JSON":
            from confluent_kafka.schema_registry.json_schema import JSONDeserializer

            # The envelope decoder parses the bytes, with the nesting limit and exact numbers.
            options = DESERIALIZER_OPTIONS | {"validate": False}
            return JSONDeserializer(None, None, self._client, options, json_decode=bytes)
        from confluent_kafka.schema_registry.avro import AvroDeserializer

        return AvroDeserializer(self._client, conf=DESERIALIZER_OPTIONS)

    def _to_json_value(self, value: Any, path: tuple[str, ...]) -> Any:
        if len(path) > self._max_nesting:
            raise build_nesting_error(self._max_nesting)
        match value:
            case dict():
                return {str(key): self._to_json_value(item, (*path, str(key))) for key, item in value.items()}
            case list():
                return [self._to_json_value(item, (*path, str(index))) for index, item in enumerate(value)]
            case bytes():
                # Elsewhere, bytes may be a signature or an embedding, and are detected as in any JSON.
                is_file = value and any(path[: len(prefix)] == prefix for prefix in self._file_paths)
                return (BINARY_DATA_URL if is_file else "") + b64encode(value).decode()
            case Decimal():
                return orjson.Fragment(f"{value:f}")
        return value


def _list_rules(rule_set: Any) -> list[Any]:
    return [*(rule_set.domain_rules or ()), *(rule_set.encoding_rules or ())]
