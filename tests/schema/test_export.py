import json

import jsonschema
import pytest

from strictstream.schema import list_shipped_schemas, load_schema
from strictstream.schema.export import build_event_schema
from strictstream.schema.loader import SHIPPED_DIRECTORY
from tests.schema.events import build_test_event


def build_validator(contract):
    kind = jsonschema.validators.validator_for(contract)
    kind.check_schema(contract)
    return kind(contract)


def test_committed_event_schemas_are_current():
    committed = {file.stem: json.loads(file.read_text()) for file in (SHIPPED_DIRECTORY / "events").glob("*.json")}
    current = {name: build_event_schema(load_schema(name)) for name in list_shipped_schemas()}
    assert committed == current, f"run: strictstream schema export {' '.join(current)} --out schemas/events"


@pytest.mark.parametrize("reviewed", [False, True])
async def test_closed_event_schema_accepts_event_and_rejects_mistyped_data(reviewed):
    invoice = load_schema("invoice")
    event, contract = (
        await build_test_event(invoice, reviewed=reviewed),
        build_validator(build_event_schema(invoice, closed=True)),
    )
    contract.validate(event)
    for wrong in ({"total": 1234.1}, {"total": "1,234.10"}, {"line_items": [{"amount": "1"}]}):
        assert not contract.is_valid(event | {"data": event["data"] | wrong})


async def test_references_resolve_inside_event_schema():
    schema = load_schema(
        {
            "$schema": "http://json-schema.org/draft-04/schema#",
            "id": "urn:made-up:part",
            "properties": {
                "id": {"$ref": "#/definitions/a%20b"},
                "twin": {"$ref": "#/properties/id"},
                "part": {"$ref": "#"},
            },
            "definitions": {"a b": {"type": "integer", "minimum": 0, "exclusiveMinimum": True}},
        }
    )
    event, contract = (
        await build_test_event(schema, {"id": 1, "part": {"twin": 2}}),
        build_validator(build_event_schema(schema)),
    )
    contract.validate(event)
    assert not contract.is_valid(event | {"data": {"part": {"twin": 0}}})
