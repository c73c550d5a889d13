"""Avro, Protobuf and JSON in Schema Registry framing, and Debezium change events."""

import json
from base64 import b64encode
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, timestamp_pb2

from strictstream.core.errors import DocumentError, Unavailable
from strictstream.documents.service import DocumentService
from strictstream.documents.settings import DocumentSettings
from strictstream.envelopes.base import TombstoneError
from strictstream.registry.input import RegistryValueDecoder
from strictstream.registry.settings import RegistrySettings
from tests.registry.fake_registry import FakeRegistry
from tests.support.envelopes import POINTERS, SERIALIZER_OPTIONS, build_record_schema, create_avro_serializer

CONTEXT = SerializationContext("mail", MessageField.VALUE)
INVOICE = "Invoice 7, total 12,50 €".encode()
PROTO_FILE = """
name: "mail.proto" package: "acme" syntax: "proto3" dependency: "google/protobuf/timestamp.proto"
message_type { name: "File"
  field { name: "file_name" number: 1 type: TYPE_STRING }
  field { name: "blob" number: 2 type: TYPE_BYTES } }
message_type { name: "Mail"
  field { name: "id" number: 1 type: TYPE_INT64 }
  field { name: "body" number: 2 type: TYPE_STRING }
  field { name: "attachments" number: 3 type: TYPE_MESSAGE type_name: ".acme.File" label: LABEL_REPEATED }
  field { name: "sent_at" number: 4 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }
  field { name: "price" number: 5 type: TYPE_FLOAT } }
"""


@pytest.fixture
def registry():
    with FakeRegistry() as server:
        yield server


def create_service(registry, **options):
    settings = DocumentSettings(ocr=False, **options)
    registry_settings = RegistrySettings(url=registry.url, client={"max.retries": 0})
    return DocumentService(settings, framing=RegistryValueDecoder(registry_settings, settings))


async def load_document(registry, value, **options):
    async with create_service(registry, **options) as service:
        return await service.load_document(value)


def serialize_protobuf(registry, **fields):
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    pool.Add(text_format.Parse(PROTO_FILE, descriptor_pb2.FileDescriptorProto()))
    message_type = message_factory.GetMessageClass(pool.FindMessageTypeByName("acme.Mail"))
    client = SchemaRegistryClient({"url": registry.url})
    return ProtobufSerializer(message_type, client, SERIALIZER_OPTIONS)(message_type(**fields), CONTEXT)


async def test_every_encoding_gives_the_same_document(registry):
    mail = {"id": "7", "body": "See attached."}
    json_mail = mail | {"attachments": [{"name": "a.txt", "content": b64encode(INVOICE).decode()}]}
    client = SchemaRegistryClient({"url": registry.url})
    values = [
        json.dumps(json_mail).encode(),
        JSONSerializer('{"title": "Mail"}', client, conf=SERIALIZER_OPTIONS)(
            json_mail, SerializationContext("json", "value")
        ),
        create_avro_serializer(registry)(mail | {"attachments": [{"name": "a.txt", "content": INVOICE}]}),
        serialize_protobuf(registry, id=7, body=mail["body"], attachments=[{"file_name": "a.txt", "blob": INVOICE}]),
    ]
    async with create_service(registry, **POINTERS) as service:
        document, *others = [await service.load_document(value) for value in values]
        assert others == [document] * 3
        text = await service.read_document(document)
    assert document.embedded_id == "7"
    assert text.content == f"See attached.\n\n[Attachment: a.txt]\n{INVOICE.decode()}"


async def test_value_without_pointers_keeps_exact_numbers_and_dates(registry):
    total = {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}
    serialize = create_avro_serializer(registry, build_record_schema("Row", total=total))
    document = await load_document(registry, serialize({"total": Decimal("12345678901234567.10")}))
    assert document.content == b'{"total":12345678901234567.10}'
    document = await load_document(registry, serialize_protobuf(registry, price=19.99, sent_at={"seconds": 86_400}))
    assert json.loads(document.content).items() >= {"price": 19.99, "sent_at": "1970-01-02T00:00:00Z"}.items()


async def test_bytes_at_text_pointer_are_read_and_other_bytes_are_not(registry):
    serialize = create_avro_serializer(registry, build_record_schema("Row", text="bytes", signature="bytes"))
    value = serialize({"text": INVOICE, "signature": bytes(range(256))})
    document = await load_document(registry, value, text_pointer="/text")
    assert [file.content for file in document.attachments] == [INVOICE]


async def test_references_keep_their_order_and_obey_the_allow_list(registry, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    (inbox / "1").write_bytes(b"First file")
    (tmp_path / "private").write_bytes(b"Private")
    serialize, options = create_avro_serializer(registry), POINTERS | {"allowed_references": [inbox.as_uri()]}

    def build_value(*urls):
        references = [{"name": "a.txt", "url": url} for url in urls]
        return serialize({"id": "1", "attachments": [*references, {"name": "b.txt", "content": INVOICE}]})

    allowed_url = (inbox / "1").as_uri()
    document = await load_document(registry, build_value(allowed_url), **options)
    assert [file[:2] for file in document.attachments] == [("a.txt", b"First file"), ("b.txt", INVOICE)]
    with pytest.raises(DocumentError, match=r"item 0 .* outside documents\.allowed_references"):
        await load_document(registry, build_value((tmp_path / "private").as_uri()), **options)
    (inbox / "1").write_bytes(b"x" * 600)
    with pytest.raises(DocumentError, match="max_bytes"):
        await load_document(registry, build_value(allowed_url, allowed_url), **options, max_bytes=1000)


@pytest.mark.parametrize("status", [500, 401, 403, 429])
async def test_registry_failure_delays_only_uncached_schemas(registry, status):
    value = create_avro_serializer(registry)({"id": "1", "body": "Text"})
    async with create_service(registry, **POINTERS) as service:
        registry.outage_status = status
        with pytest.raises(Unavailable):
            await service.load_document(value)
        registry.outage_status = None
        document = await service.load_document(value)
        registry.outage_status = status
        assert await service.load_document(value) == document


async def test_stopped_registry_is_an_outage():
    with FakeRegistry() as registry:
        value = create_avro_serializer(registry)({"id": "1"})
    with pytest.raises(Unavailable):
        await load_document(registry, value)


async def test_invalid_values_name_their_cause(registry):
    value = create_avro_serializer(registry)({"id": "1", "body": "Some text"})
    for invalid_value, message in [
        (b"\0\0\0\0\x63" + value[5:], "has no schema id 99"),
        (value[:-4], "not valid AVRO for schema id 1"),
        (serialize_protobuf(registry, body="Some text")[:-2], "not valid PROTOBUF for schema id 2"),
    ]:
        with pytest.raises(DocumentError, match=message):
            await load_document(registry, invalid_value)
    async with DocumentService(DocumentSettings()) as service:
        with pytest.raises(DocumentError, match=r"set registry\.url"):
            await service.load_document(value)


@pytest.mark.parametrize("wrapper", ["", "/payload"])
async def test_debezium_event_is_its_new_row(registry, wrapper):
    async def load_change(operation, after):
        before = {"body": "Old " * 30_000, "file_base64": b64encode(b"An earlier invoice").decode()}
        event = {"before": before, "after": after, "op": operation, "source": {"connector": "postgresql", "lsn": 1}}
        value = json.dumps({"schema": {}, "payload": event} if wrapper else event).encode()
        return await load_document(registry, value, text_pointer=f"{wrapper}/after/body")

    document = await load_change("u", {"body": "New"})
    assert (document.content, document.attachments) == (b"New", ())
    with pytest.raises(TombstoneError):
        await load_change("d", None)
    with pytest.raises(DocumentError, match="REPLICA IDENTITY FULL"):
        await load_change("u", {"body": "__debezium_unavailable_value"})
