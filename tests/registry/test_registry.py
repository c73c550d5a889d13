import base64
from datetime import date
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient, topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from strictstream.core.errors import DocumentError, SettingsError, Unavailable
from strictstream.registry.decoder import create_event_decoder
from strictstream.registry.encoder import create_event_encoder
from strictstream.registry.settings import RegistrySettings
from strictstream.schema import load_schema
from strictstream.stream.records import encode_json
from strictstream.stream.settings import KafkaSettings
from tests.registry.fake_registry import FakeRegistry
from tests.schema.events import build_test_event

INVOICE = load_schema("invoice")
CONTEXT = SerializationContext("events", MessageField.VALUE)
BY_TOPIC = {"subject.name.strategy": topic_subject_name_strategy}
MONEY = {"type": "string", "format": "decimal"}
both_formats = pytest.mark.parametrize("format", ["json", "avro"])


@pytest.fixture
def registry():
    with FakeRegistry() as server:
        yield server


def create_encoder(registry, *schemas, topics=None, dry_run=False, **settings):
    kafka = KafkaSettings(output_topics=topics or {})
    return create_event_encoder(RegistrySettings(url=registry.url, **settings), kafka, schemas, dry_run=dry_run)


def read_avro(registry, value):
    return AvroDeserializer(SchemaRegistryClient({"url": registry.url}), conf=BY_TOPIC)(value, CONTEXT)


def build_bill_schema(*required, **properties):
    return load_schema({"title": "bill", "properties": {"sum": MONEY, **properties}, "required": ["sum", *required]})


def test_events_are_plain_json_without_url():
    assert create_event_encoder(RegistrySettings(), KafkaSettings(), [INVOICE]) is encode_json


@pytest.mark.parametrize("reviewed", [False, True])
async def test_avro_round_trips_decimals_and_dates(registry, reviewed):
    event = await build_test_event(INVOICE, reviewed=reviewed)
    read = read_avro(registry, create_encoder(registry, INVOICE, format="avro")("events", event)[0])
    assert (read["data"]["total"], read["data"]["due_date"]) == (Decimal("1234.10"), date(2026, 4, 3))
    assert read["data"]["line_items"][0]["unit_price"] == Decimal("1.2341")
    # Avro has no absent fields, so the optional ones read as null.
    assert read.keys() == event.keys() | {"context", "segment", "retracted"}
    assert (read["context"], read["segment"]) == (None, None)
    expected_review = event["review"] and event["review"] | {"override_reason": None}
    assert (read["source"], read["review"]) == (event["source"], expected_review)


async def test_json_round_trips_through_validating_deserializer(registry):
    event = await build_test_event(INVOICE, reviewed=True)
    value, _ = create_encoder(registry, INVOICE)("events", event)
    client = SchemaRegistryClient({"url": registry.url})
    assert JSONDeserializer(None, schema_registry_client=client, conf=BY_TOPIC)(value, CONTEXT) == event


async def test_unsupported_avro_types_are_encoded_as_json_strings(registry):
    schema = build_bill_schema(
        **{"free form": {}, "free_form": {"type": ["integer", "string"]}, "at": {"format": "date-time"}}
    )
    event = await build_test_event(
        schema, {"sum": "0", "free form": {"a": [1]}, "free_form": "7", "at": "2026-03-04T10:00:00+02:00"}
    )
    read = read_avro(registry, create_encoder(registry, schema, format="avro")("events", event)[0])
    assert read["data"] == {"sum": 0, "free_form_": '{"a":[1]}', "free_form": '"7"', "at": "2026-03-04T10:00:00+02:00"}


@pytest.mark.parametrize("amount", ["0.0000000000001", "1" + "0" * 26])
async def test_decimal_outside_avro_precision_is_rejected(registry, amount):
    with pytest.raises(DocumentError, match="does not fit"):
        create_encoder(registry, build_bill_schema(), format="avro")(
            "events", await build_test_event(build_bill_schema(), {"sum": amount})
        )


@both_formats
async def test_encoding_round_trips_without_registry_calls(registry, format):
    event = await build_test_event(INVOICE)
    for _first_start_and_restart in range(2):
        encode = create_encoder(registry, INVOICE, format=format)
        before = registry.requests
        value, _ = encode("events", event)
        assert (value[:5], registry.requests) == (b"\0\0\0\0\1", before)
    decode = create_event_decoder(RegistrySettings(url=registry.url))
    assert (Decimal(decode(value)["data"]["total"]), decode(value)["data"]["due_date"]) == (
        Decimal("1234.1"),
        "2026-04-03",
    )
    assert decode(encode_json("events", event)[0]) == event


@both_formats
def test_optional_field_is_compatible_and_required_field_is_not(registry, format):
    create_encoder(registry, build_bill_schema(), format=format)
    create_encoder(registry, build_bill_schema(tip=MONEY), format=format)
    with pytest.raises(SettingsError, match="not compatible with the latest version of events-value"):
        create_encoder(
            registry,
            INVOICE,
            build_bill_schema("fee", tip=MONEY, fee=MONEY),
            topics={"invoice": "invoices"},
            format=format,
        )
    assert {subject: len(versions) for subject, versions in registry.subjects.items()} == {"events-value": 2}


def test_schemas_require_distinct_subjects(registry):
    with pytest.raises(SettingsError, match="would share the subject"):
        create_encoder(registry, INVOICE, build_bill_schema())
    create_encoder(registry, INVOICE, build_bill_schema(), topics={"bill": "bills"})
    create_encoder(registry, build_bill_schema(), subjects="topic_record", format="avro")
    assert list(registry.subjects) == ["events-value", "bills-value", "events-strictstream.bill.BillEvent"]


def test_dry_run_and_disabled_auto_register_register_nothing(registry):
    create_encoder(registry, INVOICE, dry_run=True)
    with pytest.raises(SettingsError, match="is not registered"):
        create_encoder(registry, INVOICE, auto_register=False)
    assert registry.subjects == {}


def test_wrong_password_raises_redacted_settings_error(registry):
    registry.authorization = "Basic " + base64.b64encode(b"key:right").decode()
    create_encoder(registry, INVOICE, username="key", password="right")
    with pytest.raises(SettingsError, match=r"rejected the credentials \(401\)$"):
        create_encoder(registry, INVOICE, username="key", password="wrong")


def test_unreachable_registry_raises_unavailable(free_port):
    settings = RegistrySettings(url=f"http://127.0.0.1:{free_port}", client={"max.retries": 0})
    with pytest.raises(Unavailable, match="cannot reach"):
        create_event_encoder(settings, KafkaSettings(), [INVOICE])
