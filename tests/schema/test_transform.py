import json
import random
import re
from decimal import Decimal
from typing import Any, Literal

import pytest
from pydantic import BaseModel, Field, create_model

from strictstream.schema import list_shipped_schemas, load_schema, patterns
from strictstream.schema.dialects import Dialect
from strictstream.schema.transform import Constraint, transform_schema
from tests.schema.vendors import list_violations
from tests.support.grammars import ENGINES, Xgrammar


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(9, ge=0, le=9)


class Dog(BaseModel):
    kind: Literal["dog"]
    weight: Decimal | None = None


class Owner(BaseModel):
    name: str = Field(min_length=1, max_length=40)
    pet: Cat | Dog = Field(discriminator="kind")
    tags: set[str] = set()
    place: tuple[float, float] | None = None
    fees: dict[str, Decimal] = {}
    extra: dict[str, Any] = {}


class Section(BaseModel):
    heading: str
    parts: list[Section]


def transform_source(source, dialect):
    return transform_schema(load_schema(source).model_schema, dialect)


def build_object(**properties):
    return {"type": "object", "properties": properties}


@pytest.mark.parametrize("dialect", Dialect)
@pytest.mark.parametrize("source", [*list_shipped_schemas(), Owner])
def test_transformed_schemas_meet_vendor_rules(source, dialect):
    assert list_violations(transform_source(source, dialect).json_schema, dialect) == []


def test_untransformed_schema_violates_vendor_rules():
    for dialect in Dialect:
        assert list_violations(load_schema(Owner).json_schema, dialect)


@pytest.mark.parametrize("engine", ENGINES)
def test_grammar_accepts_null_and_quotes_and_rejects_malformed_values(engine):
    grammar = engine.json_schema(transform_source("receipt", "vllm").json_schema)
    data = {"company": 'The "Bell"\nInn', "date": None, "address": None, "total": "-12.50"}
    assert grammar.accepts(json.dumps(data))
    assert not grammar.accepts(json.dumps(data | {"total": "12,50"}))
    assert not grammar.accepts(json.dumps(data | {"tip": "1"}))


async def test_openai_output_restores_to_original_schema():
    data = {
        "name": "Ann",
        "pet": {"kind": "cat", "lives": None},
        "tags": [],
        "place": [1.5, 2.5],
        "fees": [{"key": "vet", "value": "10.10"}],
        "extra": '{"chip": [1, 2.5]}',
    }
    result = transform_source(Owner, "openai")
    assert Xgrammar.json_schema(result.json_schema).accepts(json.dumps(data))
    assert (await load_schema(Owner).validate(result.restore(data))).data == {
        "name": "Ann",
        "pet": {"kind": "cat", "lives": 9},
        "tags": [],
        "place": [1.5, 2.5],
        "fees": {"vet": "10.10"},
        "extra": {"chip": [1, 2.5]},
    }


async def test_duplicate_map_key_fails_validation():
    fees = [{"key": "vet", "value": "1"}, {"key": "vet", "value": "2"}]
    restored = transform_source(Owner, "openai").restore({"name": "Ann", "pet": {"kind": "dog"}, "fees": fees})
    assert [problem.path for problem in (await load_schema(Owner).validate(restored)).problems] == ["/fees"]


def test_unenforced_constraints_are_listed_and_described():
    result = transform_source(Owner, "anthropic")
    assert {Constraint("/name", "maxLength"), Constraint("/pet/lives", "maximum")} <= set(result.unenforced)
    assert Constraint("/pet/weight", "decimal") in result.enforced
    assert "maxLength: 40" in json.dumps(result.json_schema["properties"]["name"])


def test_anthropic_union_limit_keeps_every_field_nullable():
    fields = {f"text{n}": str for n in range(10)} | {f"count{n}": int for n in range(20)} | {"sum": Decimal}
    result = transform_source(create_model("Wide", **fields), "anthropic")
    assert list_violations(result.json_schema, "anthropic") == []
    required = {name: result.json_schema["properties"][name] for name in result.json_schema["required"]}
    absent = {name: None if "anyOf" in node else "" for name, node in required.items()}
    assert Xgrammar.json_schema(result.json_schema).accepts(json.dumps(absent))
    assert result.restore(absent) == dict.fromkeys(fields)


def test_anthropic_enum_case_is_restored():
    assert transform_source("ticket", "anthropic").restore({"intent": "refund_NOT_showing_up"}) == {
        "intent": "Refund_not_showing_up"
    }


def test_recursion_is_preserved_or_reported_as_unsupported():
    nested = {"heading": "a", "parts": [{"heading": "b", "parts": [{"heading": None, "parts": []}]}]}
    assert all(
        engine.json_schema(transform_source(Section, "vllm").json_schema).accepts(json.dumps(nested))
        for engine in ENGINES
    )
    assert list_violations(transform_source(Section, "gemini").json_schema, "gemini") == []
    assert transform_source(Section, "anthropic").json_schema is None
    assert "refers to itself at /parts/*" in transform_source(Section, "anthropic").unsupported_reason


def test_exceeded_vendor_limit_is_reported():
    wide = build_object(**{f"field{n}": {"type": "string"} for n in range(101)})
    assert "101 properties, and the limit is 100" in transform_source(wide, "azure").unsupported_reason


def test_root_array_is_wrapped():
    result = transform_source({"type": "array", "items": {"type": "string"}}, "openai")
    assert list(result.json_schema["properties"]) == ["value"]
    assert result.restore({"value": ["a"]}) == ["a"]


def test_properties_may_be_named_like_keywords():
    names = ["type", "title", "$ref", "properties", "description", "default", "x-rules", "enum"]
    result = transform_source(build_object(**{name: {"type": "boolean"} for name in names}), "openai")
    assert list(result.json_schema["properties"]) == names


@pytest.mark.parametrize("pattern", [r"^\d{3}-[A-Z\d\-]+$", r"^(?:ab|c\.d)?\w*$", r"^\+?[0-9 ()]{7,20}$", r"^\$\d+$"])
@pytest.mark.parametrize("engine", ENGINES)
def test_grammar_samples_match_simple_pattern(engine, pattern):
    grammar = engine.json_schema({"type": "string", "pattern": patterns.to_simple_pattern(pattern)})
    rng = random.Random(0)
    assert all(re.search(pattern, json.loads(grammar.sample(rng))) for _ in range(10))


@pytest.mark.parametrize("pattern", ["abc", "^a|b$", "^.+$", "^[^,]+$", r"^(?=a)a$", r"^(a)\1$", r"^a\sb$", r"^a\$"])
def test_unsupported_pattern_is_unenforced(pattern):
    assert transform_source(build_object(code={"type": "string", "pattern": pattern}), "llamacpp").unenforced == (
        Constraint("/code", "pattern"),
    )
