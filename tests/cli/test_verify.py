import json
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel

import strictstream
from strictstream.validators import AddsUp, Invalid, checked_by
from tests.support.pipeline import run_cli, write_settings

RECEIPT = "Fernhill Tools\nDate 03/04/2026\nTotal 12.50\n"
VALUES = {"company": "Fernhill Tools", "date": "2026-04-03", "total": 12.5}


def reject_blocked_vendor(order):
    if order.vendor == "Blocked Ltd":
        raise Invalid("is blocked", field="vendor")


class Line(BaseModel):
    description: str
    amount: Decimal


@checked_by(AddsUp(lines="lines", total="total"), reject_blocked_vendor)
class Order(BaseModel):
    vendor: str
    ordered_on: date
    lines: list[Line]
    total: Decimal


ORDER_TEXT = "Vendor: Oakby Joinery\nOrdered on 14 May 2026\nRope\t10.00\nHook\t2.50\nTotal\t12.50\n"
LINES = [{"description": "Rope", "amount": Decimal("10.00")}, {"description": "Hook", "amount": 2.5}]
ORDER = {"vendor": "Oakby Joinery", "ordered_on": date(2026, 5, 14), "lines": LINES, "total": "12.50"}


@pytest.fixture
def run_verify(tmp_path):
    def run_verify(values, *options):
        (tmp_path / "receipt.txt").write_text(RECEIPT)
        (tmp_path / "values.json").write_text(values if isinstance(values, str) else json.dumps(values), "utf-8-sig")
        return run_cli("verify", "receipt.txt", "--data", "values.json", *options, cwd=tmp_path)

    return run_verify


def test_command_passes_without_settings(run_verify):
    result = run_verify(VALUES, "--schema", "receipt", "--locale", "en_GB", "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["errors"]) == (0, [])
    assert report["evidence"]["/total"] == {"start": 37, "end": 42, "text": "12.50"}


def test_command_reports_every_error_and_reads_settings(run_verify, tmp_path):
    model = {"provider": "openai", "model": "unused", "api_key_env": "UNSET_API_KEY"}
    write_settings(tmp_path, {"extraction": {"schema": "receipt", "locale": "en_GB"}, "models": [model]})
    result = run_verify(VALUES | {"company": "Other Shop", "total": "13.50"}, "--json")
    errors = json.loads(result.stdout)["errors"]
    assert result.returncode == 1
    assert [(error["path"], error["reason"]) for error in errors] == [
        ("/company", "ungrounded"),
        ("/total", "ungrounded"),
    ]
    assert list(errors[0]) == ["path", "reason", "message"]


@pytest.mark.parametrize(
    ("values", "options", "message"), [("{", ["--schema", "receipt"], "not valid JSON"), (VALUES, [], "no schema")]
)
def test_usage_error_exits_2(run_verify, values, options, message):
    result = run_verify(values, *options)
    assert (result.returncode, message in result.stderr) == (2, True)


@pytest.mark.parametrize("data", [ORDER, Order(**ORDER)])
def test_function_accepts_python_values(data):
    result = strictstream.verify(ORDER_TEXT, Order, data)
    assert result, result.errors
    assert result.evidence["/ordered_on"].text == "14 May 2026"


async def test_custom_validator_runs_after_a_failed_rule():
    result = await strictstream.verify_async(ORDER_TEXT, Order, ORDER | {"vendor": "Blocked Ltd", "total": "99.00"})
    assert not result
    assert {(error.path, error.reason) for error in result.errors} >= {
        ("/vendor", "ungrounded"),
        ("/total", "ungrounded"),
        ("/vendor", "validation"),
        ("/lines", "validation"),
    }


def test_error_count_is_unlimited():
    schema = {"properties": {"parts": {"type": "array", "items": {"type": "string"}}}}
    assert len(strictstream.verify("No parts.", schema, {"parts": [f"P{n}" for n in range(80)]}).errors) == 80


def test_unreadable_document_is_an_error():
    assert [error.reason for error in strictstream.verify(b"%PDF-1.7 broken", "receipt", VALUES).errors] == [
        "unreadable"
    ]
