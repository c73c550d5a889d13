"""The JSON request: declining, printed dates, and a schema that is described once."""

import json

import jsonschema_rs
import pytest

from strictstream import Reason
from strictstream.core.datasets import Case
from strictstream.extraction.printed_dates import parse_printed_dates
from strictstream.extraction.strategies.json import build_json_messages, build_system_prompt
from strictstream.schema import load_schema
from strictstream.schema.dialects import Dialect
from strictstream.schema.transform import transform_schema
from strictstream.task.types import Task
from strictstream.text.entities import EntityIndex
from strictstream.text.types import Text
from tests.support.grammars import ENGINES
from tests.support.pipeline import reply_in_order, run_extraction

RECEIPT = "Harbour Bakery Ltd\n14 Harbour Lane\nDate 07-02-18 14:29\nTOTAL 13.75"
VALUES = {"company": "Harbour Bakery Ltd", "date": "2018-02-07", "address": "14 Harbour Lane", "total": "13.75"}


def build_object(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


TICKET = {"title": "Ticket"} | build_object(
    version={"const": "v1"},
    queue={"enum": ["billing", "outage"]},
    urgent={"type": "boolean"},
    summary={"type": "string", "x-derived": True},
    tags={"type": "array", "items": {"enum": ["refund", "login"]}, "minItems": 1},
)
DECLINED = {"version": "v1", "queue": None, "urgent": None, "summary": None, "tags": None}


def build_task(text, **fields):
    schema = load_schema("receipt")
    return Task(schema, EntityIndex(Text(text), "en_GB"), schema, max_tokens=256, **fields)


@pytest.mark.parametrize("dialect", Dialect)
def test_every_dialect_allows_null_in_every_field(dialect):
    transformed = transform_schema(load_schema(TICKET).model_schema, dialect)
    assert jsonschema_rs.is_valid(transformed.wire_schema, DECLINED)
    assert transformed.restore(DECLINED) == DECLINED


def test_enums_beyond_the_union_limit_decline_with_an_empty_string():
    names = [f"field{index}" for index in range(60)]
    schema = load_schema(build_object(**{name: {"enum": ["yes", "no"]} for name in names}))
    transformed = transform_schema(schema.model_schema, "anthropic")
    reply = {name: "" if index < 44 else None for index, name in enumerate(names)}
    assert jsonschema_rs.is_valid(transformed.wire_schema, reply)
    assert transformed.restore(reply) == dict.fromkeys(names)


@pytest.mark.parametrize("summary", [None, "An advertisement for watches."])
async def test_declined_ticket_is_not_published(tmp_path, summary):
    (path := tmp_path / "ticket.json").write_text(json.dumps(TICKET))
    outcome, calls = await run_extraction(
        "CHEAP WATCHES!", reply_in_order(DECLINED | {"summary": summary}), schema=str(path)
    )
    assert outcome.reason is Reason.NOT_APPLICABLE
    assert len([call for call in calls if "WATCHES" in call.texts[-1]]) == 1


@pytest.mark.parametrize("written", ["07-02-18", "07-02-18 14:29", "2018-02-07"])
async def test_printed_or_iso_date_is_published(written):
    outcome, _ = await run_extraction(
        RECEIPT, reply_in_order(VALUES | {"date": written, "total": 13.75}), locale="en_GB"
    )
    assert outcome.data == VALUES


async def test_ambiguous_printed_date_is_not_published():
    document = "Harbour Bakery\n14 Harbour Lane\nDate 07/02/2018\nTOTAL 13.75"
    outcome, _ = await run_extraction(
        document, reply_in_order(VALUES | {"company": "Harbour Bakery", "date": "07/02/2018"})
    )
    assert [problem.path for problem in outcome.problems] == ["/date"]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("Tue, 5 March 2024 at 4:29 PM", "2024-03-05"),
        ("the 5th day of March, 2024", "2024-03-05"),
        ("5. März 2024", "2024-03-05"),
        ("2024年3月5日(火)", "2024-03-05"),
        ("20240305", "2024-03-05"),
        ("2024-03-05T10:00:00Z", "2024-03-05"),
        ("30 days from 5 March 2024", None),
        ("two weeks after 5 March 2024", None),
        ("2024年3月5日から一週間", None),
        ("5 March 2024 to 9 March 2024", None),
        ("March 2024", None),
    ],
)
def test_only_text_that_is_one_date_is_converted(written, expected):
    task = build_task(written)
    assert parse_printed_dates(task.schema.root, {"date": written}, task.mentions) == {"date": expected or written}


def test_few_shot_example_shows_its_date_as_printed():
    messages = build_json_messages(build_task("Another receipt", examples=(Case("one", RECEIPT, expected=VALUES),)))
    assert json.loads(messages[2].text)["date"] == "07-02-18"


def test_repeated_type_is_sent_once():
    metric = build_object(
        period={"type": "string", "description": "The fiscal period"},
        value={"type": ["number", "string"], "description": "The figure"},
    )
    lists = {f"metric{index}": {"type": "array", "items": {"$ref": "#/$defs/metric"}} for index in range(40)}
    schema = load_schema(build_object(**lists) | {"$defs": {"metric": metric}})
    wire_schema = json.dumps(transform_schema(schema.model_schema, "openai").wire_schema)
    assert (build_system_prompt(schema, "") + wire_schema).count("The fiscal period") == 1
    assert wire_schema.count('"period": ') == 1


def test_prompt_describes_unions_maps_recursion_and_constraints():
    node = build_object(
        code={"type": "string", "pattern": "^[A-Z]{2}$", "description": "Country"},
        payment={"anyOf": [build_object(iban={"type": "string"}), build_object(last_digits={"type": "integer"})]},
        prices={"type": "object", "additionalProperties": {"type": "number", "description": "Per kilogram"}},
        parts={"type": "array", "items": {"$ref": "#"}},
    )
    prompt = build_system_prompt(load_schema(node), "")
    for expected in (
        "pattern ^[A-Z]{2}$): Country",
        "iban",
        "last_digits (integer)",
        "<any key> (number): Per",
        "Type ",
    ):
        assert expected in prompt


@pytest.mark.parametrize("engine", ENGINES, ids=lambda engine: engine.name)
def test_grammar_engines_allow_null_and_enforce_shared_types(engine):
    grammar = engine.json_schema(transform_schema(load_schema("itemised_receipt").model_schema, "vllm").wire_schema)
    assert grammar.accepts('{"line_items":null,"subtotal":null,"tax":null,"total":"1.50"}')
    assert grammar.accepts('{"line_items":null,"subtotal":null,"tax":null,"total":1.50}')
    assert not grammar.accepts('{"line_items":null,"subtotal":null,"tax":null,"total":"1,50"}')


@pytest.mark.parametrize(
    ("bind", "has_examples", "expected"),
    [(None, False, False), (None, True, True), (True, False, True), (False, True, False)],
)
async def test_grammar_is_the_default_only_with_examples(tmp_path, bind, has_examples, expected):
    (path := tmp_path / "cases.jsonl").write_text(json.dumps({"id": "one", "text": RECEIPT, "expected": VALUES}))
    settings = {"bind": bind, "examples": path if has_examples else None, "server": {"provider": "llamacpp"}}
    _, calls = await run_extraction(RECEIPT, reply_in_order(VALUES), **settings)
    assert any(call.grammar for call in calls if call.kind == "document") == expected


async def test_declined_grammar_reply_is_not_published(tmp_path):
    (path := tmp_path / "ticket.json").write_text(json.dumps(TICKET))
    reply = 'version: v1\nqueue: null\nurgent: null\nsummary: "An advertisement."\ntags:'
    settings = {"schema": str(path), "bind": True, "server": {"provider": "llamacpp"}}
    outcome, calls = await run_extraction("CHEAP WATCHES!", reply_in_order(reply), **settings)
    assert ENGINES[0].gbnf(calls[-1].grammar).accepts(reply)
    assert outcome.reason is Reason.NOT_APPLICABLE


def test_prompt_names_generated_fields_and_units():
    schema = load_schema(build_object(summary={"type": "string"}, fee={"type": "integer", "x-unit": "cents"}))
    prompt = build_system_prompt(schema, "")
    assert "Write these yourself: summary." in prompt
    assert "fee (integer, unit cents)" in prompt


def test_schema_of_one_choice_can_be_declined():
    transformed = transform_schema(load_schema({"enum": ["billing", "outage"]}).model_schema, "openai")
    assert jsonschema_rs.is_valid(transformed.wire_schema, {"value": None})
