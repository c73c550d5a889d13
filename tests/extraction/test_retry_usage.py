"""A retry repeats no model call that it can avoid, and `usage` counts every call."""

from typing import Annotated

from pydantic import BaseModel

from strictstream.core.errors import Unavailable
from strictstream.pipeline import assessment
from strictstream.validators import Check
from tests.support.pipeline import run_extraction

validator_outages = []


def check_number(_):
    if validator_outages:
        raise validator_outages.pop()


class Order(BaseModel):
    number: Annotated[str, Check(check_number)]


async def extract_order():
    return await run_extraction("Order A17", lambda _: {"number": "A17"}, schema=f"{__name__}:Order")


async def test_a_validator_outage_repeats_no_model_call():
    validator_outages.append(ConnectionError())
    outcome, calls = await extract_order()
    assert (outcome.data, len(calls), len(outcome.attempts)) == ({"number": "A17"}, 1, 1)
    assert not validator_outages


async def test_usage_counts_the_calls_made_before_another_outage(monkeypatch):
    run_checks = assessment.run_checks

    async def fail_once(*_, **__):
        monkeypatch.setattr(assessment, "run_checks", run_checks)
        raise Unavailable("a dependency is down")

    monkeypatch.setattr(assessment, "run_checks", fail_once)
    outcome, calls = await extract_order()
    assert len(outcome.attempts) == len(calls) == 2
    assert outcome.usage.output_tokens == 2 * outcome.attempts[0].usage.output_tokens > 0
