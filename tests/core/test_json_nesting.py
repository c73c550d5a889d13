"""Every JSON entry point enforces its nesting limit, whatever the interpreter's recursion limit is."""

import json
from types import SimpleNamespace

import pytest

from strictstream.core.datasets import read_cases
from strictstream.core.errors import DocumentError, SettingsError
from strictstream.documents.settings import DocumentSettings
from strictstream.extraction.json_parser import parse_reply
from strictstream.review.edits import read_values
from strictstream.schema import load_schema
from strictstream.stream.records.codec import FormatError
from strictstream.stream.records.decisions import read_decision
from strictstream.text.outline import JsonSyntaxError, parse_json

excessive_depths = pytest.mark.parametrize("depth", [300, 5000, 500_000])


def nest_arrays(depth):
    return "[" * depth + "]" * depth


@pytest.mark.parametrize("parse", [parse_reply, lambda text: parse_json(text, DocumentSettings().max_nesting)])
def test_the_limit_is_exact(parse):
    assert parse(nest_arrays(64)) == json.loads(nest_arrays(64))
    with pytest.raises((DocumentError, ValueError), match="nested"):
        parse(nest_arrays(65))


@excessive_depths
def test_an_unterminated_document_is_reported_as_too_deep(depth):
    with pytest.raises(DocumentError, match="max_nesting"):
        parse_json("[" * depth, DocumentSettings().max_nesting)


def test_brackets_in_strings_and_after_a_syntax_error_are_not_nesting():
    values = ['\\"' + "[" * 100, "\\", "{" * 100]
    assert parse_json(json.dumps(values), DocumentSettings().max_nesting) == values
    with pytest.raises(JsonSyntaxError):
        parse_json("[Draft] see " + "[" * 100, DocumentSettings().max_nesting)


@excessive_depths
@pytest.mark.parametrize("read", [lambda path: list(read_cases(path)), read_values, load_schema])
def test_a_file_is_rejected(tmp_path, read, depth):
    path = tmp_path / "deep.json"
    path.write_text(f'{{"type": "object", "text": "a", "expected": {{"a": {nest_arrays(depth)}}}}}')
    with pytest.raises(SettingsError, match="nested more than"):
        read(path)


async def test_an_already_parsed_value_is_rejected_by_validation():
    schema = load_schema({"type": "object", "properties": {"a": {}}})
    assert not (await schema.validate({"a": json.loads(nest_arrays(63))})).problems
    [problem] = (await schema.validate({"a": json.loads(nest_arrays(64))})).problems
    assert "nested more than 64" in problem.message


@pytest.mark.parametrize("depth", [150, 5000])
def test_a_decision_is_rejected(depth):
    position = {"topic": "dead-letters", "partition": 0, "offset": 0}
    fields = {"letter": "0" * 16, "position": position, "group": "g", "action": "resolve", "by": "b", "data": None}
    assert read_decision(SimpleNamespace(value=json.dumps(fields).encode())).action == "resolve"
    with pytest.raises(FormatError, match="nested more than"):
        read_decision(SimpleNamespace(value=json.dumps(fields).replace("null", nest_arrays(depth)).encode()))
