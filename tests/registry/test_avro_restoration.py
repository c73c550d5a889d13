"""A correction starts from a decoded Avro event, so its values must be those that were published."""

from datetime import date
from decimal import Decimal
from typing import Any

import orjson
from pydantic import BaseModel, Field

from strictstream.core.outcome import Extracted
from strictstream.registry.avro import AvroMapping, restore_event_data
from strictstream.schema import load_schema
from strictstream.stream.records import Source, build_event, dumps


class Line(BaseModel):
    code: int | str = Field(alias="item-code")
    amount: Decimal


class Order(BaseModel):
    number: str | None = Field(None, alias="2nd number")
    day: date
    lines: list[Line]
    options: dict[str, int | str]
    extra: Any = None


def test_renamed_fields_and_json_strings_are_restored():
    schema = load_schema(Order)
    lines = [{"item-code": 7, "amount": "1.5"}, {"item-code": "7", "amount": "2.5"}]
    data = {"2nd number": "12", "day": "2026-03-03", "lines": lines, "options": {"a-b": "1"}, "extra": {"x": [1]}}
    event = build_event("id", Source("topic", 0, 0, ""), Extracted(schema="order", schema_version="1", data=data))
    decoded = orjson.loads(dumps(AvroMapping(schema).convert(event)["data"]))
    assert decoded != data
    assert restore_event_data(schema, decoded) == data
