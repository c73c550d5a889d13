"""Values in Schema Registry framing, written by confluent-kafka's serializers."""

import json

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

SERIALIZER_OPTIONS = {"subject.name.strategy": lambda context, _: f"{context.topic}-value"}
POINTERS = {"id_pointer": "/id", "text_pointer": "/body", "attachments_pointer": "/attachments"}


def build_record_schema(name, /, **types):
    """A union whose first branch is null defaults to null."""
    fields = [{"name": key, "type": type} for key, type in types.items()]
    fields = [field | ({"default": None} if isinstance(field["type"], list) else {}) for field in fields]
    return {"type": "record", "name": name, "fields": fields}


ATTACHMENT_SCHEMA = build_record_schema("Attachment", name="string", content=["null", "bytes"], url=["null", "string"])
MAIL_SCHEMA = build_record_schema(
    "Mail",
    id="string",
    tenant=["null", "string"],
    body=["null", "string"],
    attachments=["null", {"type": "array", "items": ATTACHMENT_SCHEMA}],
)


def create_avro_serializer(registry, schema=MAIL_SCHEMA):
    """Return a function from a dict to its framed value. `registry` is a `FakeRegistry`."""
    client = SchemaRegistryClient({"url": registry.url})
    serializer = AvroSerializer(client, json.dumps(schema), conf=SERIALIZER_OPTIONS)
    return lambda message: serializer(message, SerializationContext(schema["name"], MessageField.VALUE))
