"""Commerce heuristics apply only to commerce schemas."""

import json

import pytest
from pydantic import BaseModel, ConfigDict

from strictstream.core.errors import SettingsError
from strictstream.core.outcome import Extracted, Reason
from strictstream.domains.commerce.domain import COMMERCE
from strictstream.schema import load_schema
from strictstream.task.domain import GENERIC, select_domain
from strictstream.validators import Currency, QuantityTimesPrice, checked_by
from tests.support.pipeline import run_extraction


class Payment(BaseModel):
    currencies: list[Currency]


@checked_by(QuantityTimesPrice())
class OrderRow(BaseModel):
    quantity: int
    unit_price: float
    amount: float


class Marked(BaseModel):
    model_config = ConfigDict(json_schema_extra={"x-domain": "commerce"})
    total: float


def build_schema(field_name, domain=None):
    schema = {"type": "object", "properties": {field_name: {"type": "number"}}, "required": [field_name]}
    return schema | ({"x-domain": domain} if domain else {})


def get_domain(source):
    return select_domain(load_schema(source), [COMMERCE, GENERIC])


@pytest.mark.parametrize(
    "source", ["invoice", "receipt", "itemised_receipt", "purchase_order", Payment, OrderRow, Marked]
)
def test_commerce_schema_is_detected(source):
    assert get_domain(source) is COMMERCE


@pytest.mark.parametrize(
    "source", ["nda", "ticket", build_schema("total"), build_schema("total", "generic") | {"title": "Invoice"}]
)
def test_other_schema_is_generic(source):
    assert get_domain(source) is GENERIC


def test_unknown_domain_is_an_error():
    with pytest.raises(SettingsError, match="x-domain is 'comerce'; expected commerce or generic"):
        get_domain(build_schema("total", "comerce"))


def test_domain_mark_changes_the_version_and_is_not_sent_to_models():
    marked, unmarked = load_schema(build_schema("total", "commerce")), load_schema(build_schema("total"))
    assert marked.version != unmarked.version
    assert marked.model_schema == unmarked.model_schema


@pytest.mark.parametrize(
    ("field_name", "value", "domain", "published"),
    [
        ("weight_change", 2.5, None, False),
        ("weight_change", -2.5, None, True),
        ("weight_change", 2.5, "commerce", True),
        ("patient_count", 1, None, False),
        ("patient_count", 1, "commerce", True),
    ],
)
async def test_unprinted_value_is_published_only_for_commerce(tmp_path, field_name, value, domain, published):
    path = tmp_path / "visit.json"
    path.write_text(json.dumps(build_schema(field_name, domain)))
    text, reply = b"Ward round. Weight change: -2.5 kg since admission.", json.dumps({field_name: value})
    outcome, _ = await run_extraction(text, lambda call: reply, schema=str(path), bind=False)
    assert isinstance(outcome, Extracted) is published
    assert published or outcome.reason is Reason.UNGROUNDED
