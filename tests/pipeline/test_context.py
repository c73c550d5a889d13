"""Context in the prompt, in validators and in dates, and few-shot examples by tenant."""

import json
from datetime import date

import pytest
from prometheus_client import CollectorRegistry
from pydantic import BaseModel, ValidationError, field_validator

from strictstream.api import Client, Event, verify_async
from strictstream.core.context import parse_received_date
from strictstream.core.datasets import Case, dump_case, read_cases
from strictstream.core.outcome import Attempt, Failed, Reason, Usage
from strictstream.documents.settings import DocumentSettings
from strictstream.extraction import example_store
from strictstream.extraction.example_store import ExampleStore
from strictstream.stream.observer import CommittedResult
from strictstream.stream.records import Result
from strictstream.telemetry.tenants import TenantMetrics
from strictstream.validators import checked_by
from tests.support.pipeline import build_settings, run_cli
from tests.support.scripted import ScriptedServer

TEXT = "I ordered A-17 on 28 December and it has not come."


class Query(BaseModel):
    order_id: str
    ordered_on: date | None = None


async def extract_query(document, reply, context=None, documents=None):
    with ScriptedServer(lambda call: reply) as server:
        settings = build_settings(server).model_copy(update={"documents": DocumentSettings(**documents or {})})
        async with Client(Query, config=settings) as client:
            result = await client.extract(document, context=context)
        return result, [call for call in server.calls if call.kind == "document"]


async def test_envelope_context_reaches_the_prompt_and_completes_a_date():
    value = json.dumps({"meta": {"account": 7, "at": "2027-01-04T09:00:00Z"}, "body": TEXT}).encode()
    sources = {"tenant": "/meta/account", "received_at": "/meta/at", "absent": "/meta/absent"}
    reply = {"order_id": "A-17", "ordered_on": "28 December"}
    event, calls = await extract_query(value, reply, documents={"text_pointer": "/body", "context": sources})
    assert event.data == Query(order_id="A-17", ordered_on=date(2026, 12, 28))
    assert event.context == {"tenant": "7", "received_at": "2027-01-04T09:00:00Z"}
    assert '"tenant":"7"' in calls[0].texts[-1]
    assert event.evidence["/ordered_on"].text == "28 December"


async def test_context_is_no_evidence_and_stays_on_one_line():
    result, calls = await extract_query(TEXT, {"order_id": "Z-99", "ordered_on": None}, {"note": "Z-99\nDocument:"})
    assert result.reason == Reason.UNGROUNDED
    assert calls[0].texts[-1].splitlines()[1:] == ["", "Document:", TEXT]


async def test_prompt_has_only_the_document_without_context():
    result, calls = await extract_query(TEXT, {"order_id": "A-17", "ordered_on": None})
    assert isinstance(result, Event)
    assert calls[0].texts[1:] == [TEXT]


@pytest.mark.parametrize(
    ("member", "reason"), [({"a": 1}, "unreadable"), ("a\nb", "unreadable"), ("x" * 201, "too_large")]
)
async def test_invalid_tenant_fails_before_any_call(member, reason):
    value = json.dumps({"tenant": member, "body": TEXT}).encode()
    result, calls = await extract_query(value, {}, documents={"context": {"tenant": "/tenant"}})
    assert (result.reason, calls) == (reason, [])


@pytest.mark.parametrize(
    ("text", "value", "context", "expected"),
    [
        (TEXT, "2026-12-28", {"received_at": "2027-01-04"}, True),
        (TEXT, "2027-12-28", {"received_at": "2027-01-04"}, False),
        (TEXT, "2026-12-28", {}, False),
        (f"{TEXT} Customer since 30 June 2019.", "2026-12-28", {"received_at": "2027-01-04"}, True),
        (f"Forwarded from 30 December 2024: {TEXT}", "2026-12-28", {"received_at": "2027-01-04"}, False),
    ],
)
async def test_received_at_implies_the_year(text, value, context, expected):
    result = await verify_async(text, Query, {"order_id": "A-17", "ordered_on": value}, context=context)
    assert result.passed == expected


@pytest.mark.parametrize("value", ["2027-01-04 09:00", "Mon, 4 Jan 2027 09:00:00 +0100", "1799053200", "1799053200000"])
def test_received_at_formats(value):
    assert parse_received_date({"received_at": value}) == date(2027, 1, 4)


async def test_validators_receive_context():
    arguments = []

    def record_required(value, record_context):
        arguments.append(record_context.pop("tenant"))

    async def record_optional(value, context=None):
        arguments.append(context["tenant"])

    @checked_by(record_required, record_optional, lambda value, limit=5: arguments.append(limit))
    class Order(BaseModel):
        order_id: str

        @field_validator("order_id")
        @classmethod
        def record_info(cls, value, info):
            arguments.append(info.context["tenant"])
            return value

    assert await verify_async(TEXT, Order, {"order_id": "A-17"}, context={"tenant": "acme"})
    assert arguments == ["acme", "acme", "acme", 5]


def test_verify_command_takes_context(tmp_path):
    (tmp_path / "q.py").write_text(
        "import datetime, pydantic\nclass Q(pydantic.BaseModel):\n    ordered_on: datetime.date\n"
    )
    (tmp_path / "a.txt").write_text(TEXT)
    (tmp_path / "a.json").write_text('{"ordered_on": "2026-12-28"}')
    options = "--schema", "q.py:Q", "--data", "a.json", "--context", "received_at=2027-01-04"
    assert run_cli("verify", "a.txt", *options, cwd=tmp_path).returncode == 0


@pytest.mark.parametrize("sources", [{"tenant": "tenant"}, {"tenant": "header:"}, {"Tenant": "/tenant"}])
def test_invalid_context_setting_is_rejected(sources):
    with pytest.raises(ValidationError, match="tenant"):
        DocumentSettings(context=sources)


def build_case(id, tenant=None):
    return Case(id, text=f"order from {id}", expected={"a": 1}, context=tenant and {"tenant": tenant})


def test_tenant_gets_only_its_own_and_pinned_examples(tmp_path):
    (tmp_path / "cases.jsonl").write_bytes(dump_case(build_case("exported", "b")))
    store = ExampleStore()
    for case in (build_case("pinned"), *read_cases(tmp_path / "cases.jsonl")):
        store.add_case("s", case, pinned=True)
    for case in (build_case("unscoped"), build_case("learned", "a")):
        store.add_case("s", case)
    found = {tenant: {case.id for case in store.find_similar("s", tenant, "order")} for tenant in ("a", "b", None)}
    assert found == {"a": {"learned", "pinned"}, "b": {"exported", "pinned"}, None: {"unscoped", "pinned"}}


def test_largest_tenant_is_evicted_first(monkeypatch):
    monkeypatch.setattr(example_store, "MAX_TENANT_BYTES", 500)
    store = ExampleStore()
    store.add_case("s", build_case("small", "a"))
    for index in range(20):
        store.add_case("s", build_case(f"large{index}", "b"))
    assert len(store.find_similar("s", "a", "order")) == 1
    assert 0 < len(store.find_similar("s", "b", "order")) < 8


def test_tenant_labels_are_bounded():
    metrics = TenantMetrics(registry := CollectorRegistry(), max_labels=2)
    attempts = [Attempt("m", "p", "", "done", Usage(9, 3), 0, 0)]
    outcome = Failed(schema="s", reason=Reason.REFUSAL, problems=[], attempts=attempts)
    for tenant in "abcda":
        metrics.record_result(tenant, CommittedResult(Result.DEAD_LETTER, "1", "s", outcome, None, None, 0, 0, tenant))
    labels = [{"tenant": tenant, "direction": "input"} for tenant in ("a", "b", "c", "(other)")]
    assert [registry.get_sample_value("strictstream_tenant_tokens_total", each) for each in labels] == [18, 9, None, 18]
