"""Runs each case of ../shared/cases/values.jsonl through the whole pipeline, with a scripted model and no verifier."""

import json
from pathlib import Path

import pytest

from strictstream.bootstrap import open_extractor
from strictstream.core.outcome import Extracted
from strictstream.local_runner import extract_source
from strictstream.schema import load_schema
from strictstream.settings import Settings
from tests.support.pipeline import reply_in_order
from tests.support.scripted import ScriptedServer

CASES_DIRECTORY = Path(__file__).parents[3] / "shared" / "cases"
CASES_FILE = CASES_DIRECTORY / "values.jsonl"
CASES = [json.loads(line) for line in CASES_FILE.read_text().splitlines()] if CASES_FILE.exists() else []


def fill_missing_keys(field, value):
    """A constrained model writes every key, so give omitted ones as null, or as an empty list."""
    if field.item:
        return [fill_missing_keys(field.item, item) for item in value or ()]
    if field.fields and value is not None:
        return {inner.name: fill_missing_keys(inner, value.get(inner.name)) for inner in field.fields}
    return value


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
async def test_case_has_expected_outcome(case):
    source = str(CASES_DIRECTORY / case["schema"]) if "/" in case["schema"] else case["schema"]
    root = load_schema(source).root
    replies = [fill_missing_keys(root, reply) for reply in (case["reply"], case.get("reply_to_reask", case["reply"]))]
    with ScriptedServer(reply_in_order(*replies)) as server:
        tables = {"extraction": {"schema": source}, "models": [server.build_entry()]}
        tables["verification"] = {"mode": "rules"}
        async with open_extractor(Settings.model_validate(tables)) as extractor:
            document = CASES_DIRECTORY / case["file"] if "file" in case else case["text"]
            outcome = (await extract_source(extractor, document)).outcome
    if case["outcome"] == "event":
        assert isinstance(outcome, Extracted), outcome.problems
        assert {key: outcome.data[key] for key in case.get("data", ())} == case.get("data", {})
    else:
        assert not isinstance(outcome, Extracted), outcome.data
