import json
import sys

import pytest

from strictstream.cli import main
from strictstream.schema import list_shipped_schemas

TEXT, NUMBER = {"type": "string"}, {"type": "number"}
SETTINGS = """
[extraction]
schema = "bill.json"
[[models]]
provider = "vllm"
model = "small"
[[models]]
provider = "azure"
urls = ["http://127.0.0.1:1/openai/v1"]
model = "large"
"""


def build_object(**properties):
    return {"type": "object", "properties": properties}


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("strictstream.telemetry.logs.configure_logs", lambda *_: None)

    def run(*arguments, **files):
        for name, content in files.items():
            (tmp_path / f"{name}.json").write_text(json.dumps(content))
        monkeypatch.setattr(sys, "argv", ["strictstream", "schema", *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, "".join(capfd.readouterr())

    return run


def test_shipped_schemas_lint_clean_without_settings(run):
    code, output = run("lint", *list_shipped_schemas())
    assert (code, output.count("no findings")) == (0, 6)
    assert "anthropic" in output
    assert "adds_up at /" in output


@pytest.mark.parametrize(
    ("schema", "code", "path"),
    [
        (build_object(grandTotal=TEXT, rows={"items": build_object(amount=TEXT)}), "total-before-items", "/grandTotal"),
        (build_object(**{f"field{n}": TEXT for n in range(31)}), "too-many-fields", ""),
        (build_object(a=build_object(b=build_object(c=build_object(d=TEXT)))), "too-deep", "/a/b/c/d"),
        (build_object(unit_price=NUMBER, net_weight=NUMBER), "money-as-float", "/unit_price"),
        (build_object(name=TEXT, notes=TEXT | {"x-derived": True}), "notes-after-answers", "/notes"),
        (build_object(reasoning=TEXT | {"x-derived": True}), "asks-for-reasoning", "/reasoning"),
        (build_object(name=TEXT | {"x-business_key": True}), "unknown-mark", "/properties/name"),
        ({"type": "object"}, "no-fields", ""),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_lint_finding_exits_1(run, schema, code, path):
    status, output = run("lint", "bill.json", "--json", bill=schema)
    assert status == 1
    assert [(finding["code"], finding["path"]) for finding in json.loads(output)["findings"]] == [(code, path)]


def test_invalid_schema_file_exits_2(run):
    code, output = run("lint", "bill.json", bill={"total": 12})
    assert (code, output.count("\n")) == (2, 1)
    assert "not a JSON Schema" in output


def test_lint_reports_enforced_constraints_per_server(run, tmp_path):
    (tmp_path / "strictstream.toml").write_text(SETTINGS)
    code, output = run("lint", "--json", bill=build_object(day=TEXT | {"format": "date-time"}))
    small, large = json.loads(output)["servers"]
    assert (code, small["server"]) == (0, "vllm small")
    assert small["enforced"] == large["checked_afterwards"] == [{"path": "/day", "keyword": "format"}]

    code, output = run("lint", "wide.json", wide=build_object(**{f"field{n}": TEXT for n in range(101)}))
    assert code == 1
    assert "azure large will use a weaker method" in output


def test_export_prints_or_writes_the_contract(run, tmp_path):
    code, output = run("export", "receipt")
    assert (code, json.loads(output)["title"]) == (0, "ReceiptEvent")
    assert run("export", "receipt", "nda", "--registry", "avro", "--out", "contracts") == (0, "")
    assert json.loads((tmp_path / "contracts/nda.avsc").read_text())["name"] == "NdaEvent"
