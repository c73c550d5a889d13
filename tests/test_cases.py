import json
from decimal import Decimal

import pytest

from strictstream.core.datasets import Case, dump_case, read_cases
from strictstream.core.errors import SettingsError

LINES = '{"id": "a", "text": "Müller", "expected": {"total": 0.10}}\n{"id": 7, "file": "in\\\\b.pdf", "raw": 1}\n'


@pytest.fixture
def load_cases(tmp_path):
    def load_cases(content):
        (tmp_path / "cases.jsonl").write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_cases(tmp_path / "cases.jsonl"))

    return load_cases


@pytest.mark.parametrize(
    "encoded",
    [
        LINES,
        LINES.replace("\n", "\r\n\r\n").encode("utf-16"),
        LINES.replace("\n", "\r").encode("cp1252"),
        LINES.replace('"text"', '"Text"').replace(", ", ",\n  ").encode("utf-8-sig"),
        "[" + LINES.replace("\n", ",\n", 1) + "]",
    ],
)
def test_cases_load_from_any_encoding_and_layout(load_cases, tmp_path, encoded):
    first, second = load_cases(encoded)
    assert first == Case("a", "Müller", expected={"total": Decimal("0.10")})
    assert second == Case("7", file=tmp_path / "in/b.pdf")


def test_dumped_case_round_trips(load_cases):
    case = Case("a", "One\u2028line\n", expected={"total": Decimal("12345678901234567.10"), "tax": None}, schema="s")
    assert load_cases(dump_case(case)) == [case]
    assert json.loads(dump_case(case), parse_float=str)["expected"]["total"] == "12345678901234567.10"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"id": "c", "text": "x', "cut off"),
        ("{'id': 'c'}", "not valid JSON"),
        ('{"id": "c"}', '"text" or "file"'),
        ('{"id": "a", "text": "x"}', "also on line 1"),
        ('{"text": "x", "expcted": {}}', 'did you mean "expected"'),
        ('{"text": "x", "expected": {"a": 1, "a": 2}}', "twice"),
        ('{"text": "x", "expected": {"a": NaN}}', "write null"),
        ('{"text": "x", "expected": "5"}', "must be an object"),
    ],
)
def test_invalid_line_error_has_line_number(load_cases, line, cause):
    with pytest.raises(SettingsError, match=f"line 4: .*{cause}"):
        load_cases(f"{LINES}\n{line}")


def test_missing_file_raises_settings_error(tmp_path):
    with pytest.raises(SettingsError, match="No such file"):
        list(read_cases(tmp_path / "cases.jsonl"))
