import json
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from strictstream.core.errors import SettingsError
from strictstream.schema import list_shipped_schemas, load_schema
from strictstream.schema.fields import Kind
from strictstream.validators import Currency, Derived

MODEL = """
from __future__ import annotations
from pydantic import BaseModel

class DeliveryNote(BaseModel):
    parcel: Parcel

class Parcel(BaseModel):
    weight: int
"""
NOTE = {"type": "object", "properties": {"größe": {"type": "string"}}}


def get_kinds(schema):
    return {field.name: field.kind for field in schema.root.fields}


def test_shipped_schemas_load_under_their_names():
    assert list_shipped_schemas() == ["invoice", "itemised_receipt", "nda", "purchase_order", "receipt", "ticket"]
    assert [load_schema(name).name for name in list_shipped_schemas()] == list_shipped_schemas()
    order = list(get_kinds(load_schema("purchase_order")))
    assert (len(order), order[0]) == (22, "notes")
    assert order.index("line_items") < order.index("subtotal")
    assert len(load_schema("ticket").root.fields[0].choices) == 77


@pytest.mark.parametrize("source", ["delivery_notes.py:DeliveryNote", "delivery_notes:DeliveryNote"])
def test_model_loads_from_file_or_module(tmp_path, source):
    (tmp_path / "delivery_notes.py").write_text(MODEL)
    schema = load_schema(source, tmp_path)
    assert (schema.name, get_kinds(schema)) == ("delivery_note", {"parcel": Kind.OBJECT})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_json_file_loads_in_common_encodings(tmp_path, encoding):
    (tmp_path / "note.schema.json").write_text(json.dumps(NOTE, ensure_ascii=False, indent=1), encoding, newline="\r\n")
    schema = load_schema("note.schema.json", tmp_path)
    assert (schema.name, schema.version) == ("note", load_schema(NOTE).version)


@pytest.mark.parametrize(
    ("source", "content", "message"),
    [
        ("invoce", None, "did you mean invoice"),
        ("absent.json", None, "cannot read"),
        ("absent.py:A", None, "does not exist"),
        ("http://127.0.0.1/a.json", None, "never fetched"),
        ("a.json", "", "not JSON"),
        ("a.json", '{"type": "object",}', "line 1, column"),
        ("a.json", '{"total": 12}', "not a JSON Schema"),
        ("a.json", "[1]", "not a JSON Schema"),
        ("a.json", '{"type": "object", "type": "string"}', "given twice"),
        ("a.json", '{"properties": {"a": {"type": "text"}}}', "at /properties/a/type"),
        ("a.json", '{"properties": {"a": {"pattern": "("}}}', "not a valid JSON Schema"),
        ("a.json", '{"$ref": "#/$defs/gone"}', "gone"),
        ("a.json", '{"properties": {"a": {"$ref": "#/properties/a"}}}', "resolves only to itself"),
        ("a.json", '{"$schema": "http://json-schema.org/draft-04/schema#", "prefixItems": 3}', "another draft"),
        ("a.json", '{"type": "string", "enum": [1]}', "no value can satisfy"),
        ("a.json", '{"items":' * 100 + "{}" + "}" * 100, "nested"),
        ("a.json", '{"items":' * 5000 + "{}" + "}" * 5000, "nested"),
        ("a.json", " " * 2_000_001, "larger than"),
        ("a.json", '{"type": "string", "x-rules": ["ibam"]}', "unknown rule"),
        ("a.json", '{"type": "integer", "x-rules": ["iban"]}', "type string"),
        ("a.json", '{"type": "object", "x-rules": [{"rule": "adds_up", "lines": "rows"}]}', "no field 'total'"),
        ("a.json", '{"type": "object", "x-rules": [{"rule": "adds_up", "line": "rows"}]}', "line: "),
        ("a.json", '{"type": "string", "x-rules": [{"rule": "python", "function": "os:getenv"}]}', "checks.py:name"),
        ("a.json", '{"type": "string", "not": {"x-rules": ["iban"]}}', "is not allowed under not"),
        ("a.json", '{"items": {"type": "string", "x-business-key": true}}', "outside lists"),
        ("a.py:A", "x = 1\ny = 1 / 0", "at line 2: ZeroDivisionError"),
        ("a.py:A", "class A(", "SyntaxError"),
        ("a.py:A", "class A: ...", "not a Pydantic model"),
        ("a.py:Note", MODEL, "it defines DeliveryNote, Parcel"),
        ("a.py", MODEL, "specify the model"),
        ("a.py:A", "import pydantic\nclass A(pydantic.BaseModel):\n  b: 'Gone'", "Gone"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_schema_error_names_the_cause(tmp_path, source, content, message):
    if content is not None:
        (tmp_path / source.partition(":")[0]).write_text(content)
    with pytest.raises(SettingsError, match=message):
        load_schema(source, tmp_path)


def test_external_reference_is_never_fetched(tmp_path):
    (tmp_path / "other.json").write_text('{"type": "string"}')
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/other.json"
        for reference in (url, "other.json", (tmp_path / "other.json").as_uri()):
            with pytest.raises(SettingsError, match="is never fetched"):
                load_schema({"properties": {"a": {"$ref": reference}}}, tmp_path)
        assert load_schema(NOTE | {"$schema": url, "$id": url}).root.kind is Kind.OBJECT
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("keyword", ["properties", "anyOf"])
def test_exponential_reference_expansion_is_rejected(keyword):
    def build_level(n):
        both_backends = {"a": {"$ref": f"#/$defs/{n + 1}"}, "b": {"$ref": f"#/$defs/{n + 1}"}}
        return {keyword: both_backends if keyword == "properties" else list(both_backends.values())}

    source = {"$ref": "#/$defs/0", "$defs": {str(n): build_level(n) for n in range(40)} | {"40": {"type": "string"}}}
    with pytest.raises(SettingsError, match="more than 50,000 nodes"):
        load_schema(source)


@pytest.mark.parametrize(
    "draft", ["http://json-schema.org/draft-04/schema#", "https://json-schema.org/draft-04/schema", None]
)
async def test_draft_4_semantics_apply_with_or_without_schema_keyword(draft):
    properties = {"n": {"type": "integer", "minimum": 0, "exclusiveMinimum": True}, "day": {"format": "date"}}
    schema = load_schema({"properties": properties} | ({"$schema": draft} if draft else {}))
    assert schema.model_schema["properties"]["n"]["anyOf"][0] == {"type": "integer", "exclusiveMinimum": 0}
    assert {problem.path for problem in (await schema.validate({"n": 0, "day": "2026-02-30"})).problems} == {
        "/n",
        "/day",
    }


def test_anchor_id_and_all_of_merge_into_one_object():
    schema = load_schema(
        {
            "$id": "urn:made-up:order",
            "allOf": [{"$ref": "#base"}, {"properties": {"sum": {"$ref": "urn:made-up:money"}}, "required": ["sum"]}],
            "$defs": {
                "base": {"$anchor": "base", "properties": {"day": {"type": "string", "format": "date"}}},
                "money": {"$id": "urn:made-up:money", "type": "string", "format": "decimal"},
            },
        }
    )
    assert get_kinds(schema) == {"day": Kind.DATE, "sum": Kind.DECIMAL}
    assert [field.required for field in schema.root.fields] == [False, True]


class Claim(BaseModel):
    """An expense claim."""

    summary: Derived[list[str]]
    kind: Literal["travel", "meal"]
    day: date = Field(description="When")
    currency: Currency | None = None
    amount: Decimal
    nights: int = 1
    parent: Claim | None = None


def test_pydantic_exported_decimal_is_detected():
    decimal_string = {"type": "string", "pattern": r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$"}
    assert get_kinds(load_schema({"properties": {"sum": {"anyOf": [{"type": "number"}, decimal_string]}}})) == {
        "sum": "decimal"
    }


def test_field_tree_has_kinds_and_annotations():
    schema = load_schema(Claim)
    summary, kind, day, currency, _, nights, _ = schema.root.fields
    assert list(get_kinds(schema).values()) == ["list", "choice", "date", "text", "decimal", "integer", "any"]
    assert (summary.item.derived, kind.choices, day.description) == (True, ("travel", "meal"), "When")
    assert (currency.currency, currency.nullable, currency.required, nights.default) == (True, True, False, 1)
    assert schema.description == "An expense claim."


def test_every_field_but_a_list_may_be_null_in_a_reply():
    model_schema = load_schema(Claim).model_schema["properties"]
    nullable = [name for name, node in model_schema.items() if {"type": "null"} in node.get("anyOf", ())]
    assert nullable == ["kind", "day", "currency", "amount", "nights", "parent"]


def test_model_schema_requires_optional_keys():
    model_schema = load_schema("invoice").model_schema
    assert model_schema["required"] == list(model_schema["properties"])


def test_select_fields_preserves_order_and_is_cached():
    invoice = load_schema("invoice")
    subset = invoice.select_fields(("total", "seller"))
    assert list(get_kinds(subset)) == list(subset.model_schema["properties"]) == ["seller", "total"]
    assert subset is invoice.select_fields(("seller", "total"))


def test_version_depends_on_semantics_not_layout():
    text = {"type": "string", "maxLength": 9}
    version = load_schema({"properties": {"a": text, "b": text}}).version
    assert version == "f65972"
    same = {
        "title": "T",
        "$defs": {"t": dict(reversed(text.items()))},
        "properties": {"a": {"$ref": "#/$defs/t"}, "b": text},
    }
    assert load_schema(same).version == version
    for changed in ({"b": text, "a": text}, {"a": text, "b": text | {"description": "B"}}, {"a": text}):
        assert load_schema({"properties": changed}).version != version


def test_concurrent_loads_share_one_module(tmp_path):
    (tmp_path / "slow.py").write_text("import time, pydantic\ntime.sleep(0.2)\nclass Slow(pydantic.BaseModel): a: str")
    with ThreadPoolExecutor(3) as pool:
        schemas = list(pool.map(lambda _: load_schema("slow.py:Slow", tmp_path), range(3)))
    assert len({schema.model for schema in schemas}) == 1
