"""The 246 schemas of JSONSchemaBench, skipped if the dataset is absent."""

import json
import random
import re
from decimal import Decimal
from functools import cache

import jsonschema_rs
import pytest

from strictstream.registry.avro import AvroMapping
from strictstream.schema import load_schema
from strictstream.schema.dialects import Dialect
from strictstream.schema.export import build_event_schema
from strictstream.schema.lint import lint_schema
from strictstream.schema.nodes import walk_nodes
from strictstream.schema.outline import render_outline
from strictstream.schema.transform import transform_schema
from tests.schema.vendors import list_violations
from tests.support.grammars import Llguidance, Xgrammar


@cache
def load_all(directory):
    lines = (directory / "schemas/schemas.jsonl").read_text().splitlines()
    return {case["id"]: load_schema(case["schema"]) for case in map(json.loads, lines)}


@cache
def transform_cached(schema, dialect):
    return transform_schema(schema.model_schema, dialect)


@pytest.fixture
def schemas(shared_data):
    return load_all(shared_data)


@pytest.mark.parametrize("dialect", Dialect)
def test_transform_meets_vendor_rules_or_reports_a_reason(schemas, dialect):
    results = {name: transform_cached(schema, dialect) for name, schema in schemas.items()}
    supported = {name: result.json_schema for name, result in results.items() if not result.unsupported_reason}
    assert {name: found for name, sent in supported.items() if (found := list_violations(sent, dialect))} == {}
    assert all(result.json_schema is None for result in results.values() if result.unsupported_reason)
    limited = dialect in ("openai", "azure", "anthropic", "tgi")
    assert len(supported) >= (175 if limited else 246)


@pytest.mark.parametrize(("engine", "dialect"), [(Xgrammar, "vllm"), (Llguidance, "vllm"), (Llguidance, "guidance")])
def test_self_hosted_dialects_compile(schemas, engine, dialect):
    compiled = [engine.json_schema(transform_cached(schema, dialect).wire_schema) for schema in schemas.values()]
    assert not any(grammar.accepts("[") for grammar in compiled)


@pytest.mark.parametrize("dialect", ["guidance", "openai", "anthropic"])
async def test_fully_enforced_samples_restore_to_valid_data(schemas, dialect):
    rng, tried, wrong = random.Random(0), 0, {}
    for name, schema in schemas.items():
        result = transform_schema(schema.json_schema, dialect) if len(json.dumps(schema.json_schema)) < 3000 else None
        # Sampled strings are not valid JSON, so schemas with JSON-in-string values are skipped.
        if (
            not result
            or result.unsupported_reason
            or result.unenforced
            or "inside this string" in json.dumps(result.json_schema)
        ):
            continue
        if text := Llguidance.json_schema(result.wire_schema).sample(rng, limit=2000):
            tried += 1
            problems = (await schema.validate(result.restore(json.loads(text, parse_float=Decimal)))).problems
            # Random numbers can be too long for an event, and engines differ on unusual email addresses.
            if any(not re.search('JSON number|JSON integer|"email"', problem.message) for problem in problems):
                wrong[name] = (text, problems)
    assert wrong == {}
    assert tried > 50


def test_all_schemas_lint_and_export(schemas):
    import fastavro

    for schema in schemas.values():
        assert lint_schema(schema, [], configured=False).schema == schema.name
        assert not jsonschema_rs.validator_for(build_event_schema(schema), offline=True).is_valid({})
        assert fastavro.parse_schema(AvroMapping(schema).schema)


def test_outline_names_every_property(schemas):
    for schema in schemas.values():
        outline = "\n".join(render_outline(schema.normalized))
        names = {name for _, node in walk_nodes(schema.normalized) for name in node.get("properties", ())}
        assert not {name for name in names if name not in outline}, schema.name
