"""The examples in docs/schemas.md."""

import re
from pathlib import Path

import pytest

from strictstream.schema import load_schema
from strictstream.schema.lint import lint_schema

PAGE = (Path(__file__).parents[2] / "docs/schemas.md").read_text()
IBAN = "GB82 WEST 1234 5698 7654 32"
CLAIM = {
    "summary": "A trip.",
    "number": "C-1",
    "submitted": "2026-03-04",
    "account": IBAN,
    "currency": "GBP",
    "expenses": [{"description": "Train", "amount": "41.20"}, {"description": "Lunch", "amount": "8.80"}],
    "total": "50.00",
}


@pytest.fixture
def directory(tmp_path):
    examples = re.findall(r"```(?:python|json)\n(.*?)```", PAGE, re.DOTALL)
    for name, text in zip(["claims.py", "claim.json", "suppliers.py", "bill.json"], examples, strict=True):
        (tmp_path / name).write_text(text)
    return tmp_path


async def list_failing_paths(schema, data):
    return [problem.path for problem in (await schema.validate(data)).problems]


@pytest.mark.parametrize("source", ["claims.py:Claim", "claim.json"])
async def test_pydantic_and_json_examples_are_equivalent(directory, source):
    schema = load_schema(source, directory)
    assert (schema.name, schema.compute_business_key(CLAIM)) == ("claim", "c1")
    assert (await schema.validate(CLAIM)).data == CLAIM
    assert await list_failing_paths(schema, CLAIM) == []
    wrong = {"submitted": "3300-03-01", "account": IBAN[:-1], "currency": "£", "total": "51.00"}
    assert await list_failing_paths(schema, CLAIM | wrong) == ["/submitted", "/account", "/currency", "/expenses"]
    assert lint_schema(schema, [], configured=False).findings == []


@pytest.mark.parametrize(("source", "path"), [("suppliers.py:Bill", "/account"), ("bill.json", "/supplier")])
async def test_custom_validator_examples(directory, source, path):
    schema = load_schema(source, directory)
    assert await list_failing_paths(schema, {"supplier": "Made-up Ltd", "account": IBAN}) == []
    assert await list_failing_paths(schema, {"supplier": "Other Ltd", "account": IBAN}) == [path]
