import asyncio
import json
import threading
import urllib.request
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field, computed_field, field_validator, model_validator
from pydantic.alias_generators import to_camel

from strictstream.core.errors import SettingsError
from strictstream.core.outcome import Reason
from strictstream.schema import load_schema
from strictstream.schema.rules import runner
from strictstream.validators import Check, Invalid, Unavailable, checked_by
from tests.support.fuzzing import scale_examples

MONEY = {"type": "string", "format": "decimal"}


class Payment(BaseModel):
    model_config = ConfigDict(strict=True)

    amount: Decimal
    day: date | None = None
    at: datetime | None = None
    count: int = 1
    share: float | None = None


PAYMENT = {
    "type": "object",
    "properties": {
        "amount": MONEY,
        "day": {"type": ["string", "null"], "format": "date"},
        "at": {"type": "string", "format": "date-time"},
        "count": {"type": "integer"},
        "share": {"type": "number"},
    },
    "required": ["amount"],
}
both_backends = pytest.mark.parametrize(
    "schema", [load_schema(Payment), load_schema(PAYMENT)], ids=["pydantic", "json"]
)


async def list_problems(schema, data):
    return [(problem.reason, problem.path) for problem in (await schema.validate(data)).problems]


@both_backends
@pytest.mark.parametrize(
    ("value", "expected"),
    [(Decimal("12345678901234567.10"), "12345678901234567.10"), ("0.10", "0.10"), (7, "7"), (Decimal("1E+3"), "1000")],
)
async def test_decimal_precision_is_preserved(schema, value, expected):
    result = await schema.validate({"amount": value})
    assert (result.data["amount"], result.problems) == (expected, [])


@both_backends
@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("amount", value) for value in (None, "1,234.10", "NaN", "1e999999", True, "", [1], "\ud800")),
        *(("day", value) for value in ("2026-02-30", 0, "86400", "03/04/2026")),
        ("at", "2026"),
        ("count", 2**70),
        ("count", Decimal("1.5")),
        ("share", Decimal("0.12345678901234567891")),
        ("share", float("inf")),
    ],
    ids=ascii,
)
async def test_wrong_type_is_a_schema_mismatch_at_its_path(schema, name, value):
    assert await list_problems(schema, {"amount": "1"} | {name: value}) == [(Reason.SCHEMA_MISMATCH, f"/{name}")]


@both_backends
async def test_null_optional_keys_and_unknown_keys_are_dropped(schema):
    data = {"amount": "1", "count": None, "day": None, "tip": "9"}
    result = await schema.validate(data)
    assert (result.problems, result.data.get("count", 1), result.data["day"]) == ([], 1, None)
    assert "tip" not in result.data
    assert "tip" in data


KEYS = st.sampled_from(["amount", "day", "count", "line_items", "total", "seller", "quantity"])
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.decimals() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)
SCHEMAS = [load_schema(source) for source in (Payment, PAYMENT, "invoice")]


@scale_examples(1.5)
@given(JSON_VALUES)
def test_arbitrary_data_yields_problems_or_valid_json(data):
    for schema in SCHEMAS:
        result = asyncio.run(schema.validate(data))
        assert result.problems or json.dumps(result.data, allow_nan=False)


async def test_aliases_are_used_in_input_problems_and_events():
    class Camel(BaseModel):
        model_config = ConfigDict(alias_generator=to_camel)
        net_amount: Decimal
        sender: str = Field(alias="from/to")

        @computed_field
        def double_amount(self) -> Decimal:
            return self.net_amount * 2

    schema = load_schema(Camel)
    assert [field.name for field in schema.root.fields] == ["netAmount", "from/to"]
    data = {"netAmount": "1.50", "from/to": "a"}
    assert (await schema.validate(data)).data == data | {"doubleAmount": "3.00"}
    assert await list_problems(schema, {"netAmount": "1"}) == [(Reason.SCHEMA_MISMATCH, "/from~1to")]


def test_serialization_only_alias_is_rejected():
    class OneWay(BaseModel):
        net: int = Field(serialization_alias="Net")

    with pytest.raises(SettingsError, match="use alias='Net'"):
        load_schema(OneWay)


async def test_pydantic_validator_failure_has_reason_and_path():
    class Stay(BaseModel):
        nights: int | str

        @model_validator(mode="after")
        def is_short(self):
            if self.nights == 99:
                raise Invalid("too long", "nights")
            return self

    [problem] = (await load_schema(Stay).validate({"nights": 99})).problems
    assert (problem.reason, problem.path, problem.message) == (Reason.VALIDATION, "/nights", "too long")
    assert set(await list_problems(load_schema(Stay), {"nights": []})) == {(Reason.SCHEMA_MISMATCH, "/nights")}


def with_sync_check(lookup):
    class Bill(BaseModel):
        supplier: Annotated[str, Check(lookup)]

    return load_schema(Bill)


def with_async_check(lookup):
    async def run_lookup(name):
        return await asyncio.to_thread(lookup, name)

    return with_sync_check(run_lookup)


def with_field_validator(lookup):
    class Bill(BaseModel):
        supplier: str

        @field_validator("supplier")
        @classmethod
        def is_known(cls, name):
            lookup(name)
            return name

    return load_schema(Bill)


all_validator_kinds = pytest.mark.parametrize("build_schema", [with_sync_check, with_async_check, with_field_validator])


def make_raising_validator(error):
    def raise_error(_):
        raise error

    return raise_error


def make_status_error(code):
    return httpx.HTTPStatusError("secret", request=None, response=httpx.Response(code))


@all_validator_kinds
async def test_slow_validator_does_not_block_event_loop(build_schema):
    started, finish = threading.Event(), threading.Event()
    schema = build_schema(lambda _: (started.set(), finish.wait(20)))
    validating = asyncio.create_task(list_problems(schema, {"supplier": "a"}))
    await asyncio.to_thread(started.wait, 20)
    assert not validating.done()
    finish.set()
    assert await validating == []


@all_validator_kinds
@pytest.mark.parametrize(
    "error", [Unavailable("down"), TimeoutError("secret"), httpx.ReadTimeout("secret"), make_status_error(503)]
)
async def test_outage_raises_unavailable_without_error_text(build_schema, error):
    with pytest.raises(Unavailable) as raised:
        await build_schema(make_raising_validator(error)).validate({"supplier": "a"})
    assert "secret" not in str(raised.value)


async def test_a_refused_connection_is_an_outage_in_common_clients(free_port):
    import redis

    url = f"http://127.0.0.1:{free_port}"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for lookup in (
        lambda _: opener.open(url),
        lambda _: httpx.get(url, trust_env=False),
        lambda _: redis.Redis("127.0.0.1", free_port, retry=None).ping(),
    ):
        with pytest.raises(Unavailable):
            await with_sync_check(lookup).validate({"supplier": "a"})


async def test_validator_timeout_is_an_outage(monkeypatch):
    async def wait_forever(_):
        await asyncio.Event().wait()

    monkeypatch.setattr(runner, "TIMEOUT_SECONDS", 0.01)
    with pytest.raises(Unavailable):
        await with_sync_check(wait_forever).validate({"supplier": "a"})


@all_validator_kinds
@pytest.mark.parametrize("error", [ValueError("unknown"), KeyError("bug"), TypeError("bug"), make_status_error(404)])
async def test_rejection_or_crash_is_a_validation_problem(build_schema, error):
    assert [
        reason for reason, _ in await list_problems(build_schema(make_raising_validator(error)), {"supplier": "a"})
    ] == [Reason.VALIDATION]


async def test_nested_model_check_receives_instance_and_reports_nested_path():
    @checked_by(
        lambda line: line.unit_price < 10, lambda line: Invalid("odd", "price") if line.unit_price % 2 else None
    )
    class Line(BaseModel):
        unit_price: Decimal = Field(alias="price")

    class Order(BaseModel):
        lines: list[Line] | None

    data = {"lines": [{"price": "2"}, {"price": "12"}, {"price": "3"}]}
    assert [path for _, path in await list_problems(load_schema(Order), data)] == ["/lines/1", "/lines/2/price"]


async def test_custom_rule_applies_in_recursive_json_schema(tmp_path):
    (tmp_path / "checks.py").write_text("async def known(name):\n    return name == 'Acme'")
    name = {"type": "string", "x-rules": [{"rule": "python", "function": "checks.py:known"}]}
    schema = load_schema({"properties": {"name": name, "owner": {"$ref": "#"}}}, tmp_path)
    data = {"name": "Acme", "owner": {"name": "Acme", "owner": {"name": "Other"}}}
    assert await list_problems(schema, data) == [(Reason.VALIDATION, "/owner/owner/name")]


def test_business_key_normalizes_spelling_and_preserves_digit_groups():
    def compute_key(seller, number):
        return SCHEMAS[2].compute_business_key({"seller": seller, "invoice_number": number})

    assert compute_key("Müller & Söhne G.m.b.H.", "RE-2026/001") == "re2026-001|mullersohnegmbh"
    assert compute_key("MULLER&SOHNE  GmbH", "#re 2026-００１") == "re2026-001|mullersohnegmbh"
    assert (
        len(
            {
                compute_key("A", "1-23"),
                compute_key("A", "12-3"),
                compute_key("A", "123"),
                compute_key("B", "123"),
                compute_key("कल", "1"),
                compute_key("काल", "1"),
            }
        )
        == 6
    )
    assert compute_key("A", None) is None
    assert load_schema("receipt").compute_business_key({"company": "A"}) is None
