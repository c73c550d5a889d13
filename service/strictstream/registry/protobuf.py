"""Decodes Protobuf values without generated classes. Importing this module needs the `registry` extra."""

from collections.abc import Callable
from typing import Any

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.common.serde import SchemaId
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.empty_pb2 import Empty
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from strictstream.registry.client import DESERIALIZER_OPTIONS


class DynamicProtobufDeserializer(ProtobufDeserializer):
    """The base class needs a generated message class. This one builds the class from the writer's schema."""

    def __init__(self, client: SchemaRegistryClient) -> None:
        super().__init__(Empty, DESERIALIZER_OPTIONS, client)

    def decode_message(self, value: bytes) -> Any:
        schema_id = SchemaId("PROTOBUF")
        payload = self._schema_id_deserializer(value, None, schema_id)
        file, pool = self._get_parsed_schema(self._get_writer_schema(schema_id, None, fmt="serialized"))
        descriptor = self._get_message_desc(pool, pool.FindFileByName(file.name), schema_id.message_indexes or [])
        return _convert_message(GetMessageClass(descriptor).FromString(payload.read()))


def _convert_message(message: Any) -> Any:
    """Unlike `MessageToDict`, keep `bytes` values, so that they are distinct from strings."""
    descriptor = message.DESCRIPTOR
    if descriptor.file.name == "google/protobuf/wrappers.proto":
        return message.value
    if descriptor.file.package == "google.protobuf":
        return MessageToDict(message, preserving_proto_field_name=True, descriptor_pool=descriptor.file.pool)
    return {
        field.name: _convert_field(field, getattr(message, field.name))
        for field in descriptor.fields
        if not field.has_presence or message.HasField(field.name)
    }


def _convert_field(field: Any, value: Any) -> Any:
    if field.message_type and field.message_type.GetOptions().map_entry:
        convert = _get_converter(field.message_type.fields_by_name["value"])
        return {key: convert(value[key]) for key in sorted(value)}  # The iteration order varies between processes.
    convert = _get_converter(field)
    return list(map(convert, value)) if field.is_repeated else convert(value)


def _get_converter(field: Any) -> Callable[[Any], Any]:
    if field.enum_type:
        names = field.enum_type.values_by_number
        return lambda number: names[number].name if number in names else number
    if field.type == FieldDescriptor.TYPE_FLOAT:
        return lambda number: float(f"{number:.7g}")  # The precision of a 32-bit float.
    return lambda value: _convert_message(value) if isinstance(value, Message) else value
