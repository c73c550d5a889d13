"""Encodes events with confluent-kafka's serializers. The registry is needed at start-up only."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from strictstream.core.errors import SettingsError
from strictstream.core.event import EventPayload
from strictstream.registry.avro import AvroMapping
from strictstream.registry.client import create_registry_client, translate_errors
from strictstream.registry.settings import RegistrySettings
from strictstream.schema import Schema
from strictstream.schema.export import build_event_schema
from strictstream.stream.records import EventEncoder, dumps, encode_json
from strictstream.stream.settings import KafkaSettings

if TYPE_CHECKING:
    from confluent_kafka.schema_registry import SchemaRegistryClient

_CONTENT_TYPES = {"json": "application/vnd.schemaregistry.v1+json", "avro": "application/avro"}


def create_event_encoder(
    settings: RegistrySettings, kafka: KafkaSettings, schemas: Iterable[Schema], *, dry_run: bool = False
) -> EventEncoder:
    """Check the compatibility of all `schemas`, then register them. This call blocks; the returned encoder does not.

    With `dry_run`, nothing is registered and the encoder is unusable. Raises `SettingsError` or `Unavailable`.
    """
    if settings.url is None or settings.format == "plain":
        return encode_json
    client = create_registry_client(settings)
    serializers = {
        schema.name: _SubjectSerializer(
            settings, client, schema, kafka.output_topics.get(schema.name, kafka.output_topic)
        )
        for schema in schemas
    }
    owners: dict[str, str] = {}
    for name, serializer in serializers.items():
        if (other := owners.setdefault(serializer.subject, name)) != name:
            raise SettingsError(
                f"the schemas {other} and {name} would share the subject {serializer.subject}: "
                'give each a topic in kafka.output_topics, or set registry.subjects = "topic_record"'
            )
    with translate_errors(settings):
        # Check all before registering any, so that a failed start leaves the registry unchanged.
        unregistered = [serializer for serializer in serializers.values() if serializer.is_new()]
        for serializer in () if dry_run else unregistered:
            serializer.register_schema()
    content_type = _CONTENT_TYPES[settings.format]
    return lambda topic, event: (serializers[event["schema"]].encode_event(event), content_type)


class _SubjectSerializer:
    subject: str

    def __init__(self, settings: RegistrySettings, client: SchemaRegistryClient, schema: Schema, topic: str) -> None:
        from confluent_kafka import schema_registry
        from confluent_kafka.schema_registry.avro import AvroSerializer
        from confluent_kafka.schema_registry.json_schema import JSONSerializer
        from confluent_kafka.serialization import MessageField, SerializationContext

        self._settings, self._client, self._name = settings, client, schema.name
        self._context = SerializationContext(topic, MessageField.VALUE)
        options: dict[str, Any] = {"auto.register.schemas": False, "subject.name.strategy": lambda *_: self.subject}
        self._serialize: Callable[..., bytes | None]
        if settings.format == "avro":
            mapping = AvroMapping(schema)
            record = f"{mapping.schema['namespace']}.{mapping.schema['name']}"
            self._schema = schema_registry.Schema(dumps(mapping.schema).decode(), "AVRO")
            self._serialize = AvroSerializer(client, self._schema, lambda event, _: mapping.convert(event), options)
        else:
            contract = build_event_schema(schema, closed=True)
            record = contract["title"]
            self._schema = schema_registry.Schema(dumps(contract).decode(), "JSON")
            # The values are already validated, and the serializer's validator would dominate the CPU cost.
            options["validate"] = False
            self._serialize = JSONSerializer(self._schema, client, conf=options, json_encode=dumps)
        subjects = {"topic": f"{topic}-value", "topic_record": f"{topic}-{record}", "record": record}
        self.subject = subjects[settings.subjects]

    def is_new(self) -> bool:
        """Return whether the schema is unregistered. Raise `SettingsError` if it cannot be registered."""
        if self._lookup_subject(self._client.lookup_schema) is not None:
            return False
        if not self._settings.auto_register:
            raise SettingsError(
                f"the schema {self._name} is not registered under {self.subject}, and registry.auto_register is "
                f"false: register the output of `schema export {self._name} --registry {self._settings.format}`"
            )
        if self._lookup_subject(self._client.test_compatibility) is False:
            raise SettingsError(
                f"the schema {self._name} is not compatible with the latest version of {self.subject}: make new "
                "fields optional and keep the types of old ones, or publish to a new topic"
            )
        return True

    def _lookup_subject(self, query: Callable[..., Any]) -> Any:
        from confluent_kafka.schema_registry.error import SchemaRegistryError

        try:
            return query(self.subject, self._schema)
        except SchemaRegistryError as error:
            if error.error_code in (40401, 40402, 40403):  # No such subject, version or schema.
                return None
            raise

    def register_schema(self) -> None:
        self._client.register_schema(self.subject, self._schema)
        # Populate the client's cache, so that the serializer never calls the registry.
        self._client.lookup_schema(self.subject, self._schema)

    def encode_event(self, event: EventPayload) -> bytes:
        value = self._serialize(event, self._context)
        assert value is not None
        return value
