"""Repair and escalation, end to end."""

from decimal import Decimal

import pytest

from strictstream import Failed, Reason
from tests.support.pipeline import reply_in_order, run_extraction
from tests.support.scripted import ScriptedReply

RECEIPT = "Harbour Bakery Ltd\n14 Harbour Lane, Whitby\n12 March 2026\nLoaf 7.60\nTOTAL 1,013.75\n"
RIGHT = {
    "company": "Harbour Bakery Ltd",
    "date": "2026-03-12",
    "address": "14 Harbour Lane, Whitby",
    "total": "1013.75",
}
CUT_OFF = ScriptedReply('{"company": "Harbour Bakery Ltd", "da', stop="length")

PAYMENT = """
from decimal import Decimal
from pydantic import BaseModel, model_validator

class Payment(BaseModel):
    payee: str
    reference: str | None = None
    fee: Decimal | None = None
    total: Decimal

    @model_validator(mode="after")
    def fee_is_smaller(self):
        if self.fee is not None and self.fee >= self.total:
            raise ValueError("the fee must be less than the total")
        return self
"""
PAID = {"payee": "Harbour Bakery Ltd", "reference": None, "fee": "7.60", "total": "1013.75"}


@pytest.fixture
def payment(tmp_path):
    (tmp_path / "payment.py").write_text(PAYMENT)
    return f"{tmp_path}/payment.py:Payment"


async def test_correct_prediction_takes_one_call_and_has_evidence():
    outcome, calls = await run_extraction(RECEIPT, reply_in_order(RIGHT))
    assert (outcome.data, outcome.first_pass, len(calls)) == (RIGHT, True, 1)
    total = outcome.evidence["/total"]
    assert RECEIPT[total.start : total.end] == total.text == "1,013.75"


async def test_refusal_is_not_retried_or_escalated():
    outcome, first, second = await run_extraction(
        RECEIPT, reply_in_order(ScriptedReply("No.", stop="refusal")), reply_in_order(RIGHT)
    )
    assert (outcome.reason, len(first), len(second)) == (Reason.REFUSAL, 1, 0)
    assert outcome.attempts[0].reply == "No."


async def test_truncated_reply_is_retried_once_with_more_tokens():
    outcome, calls = await run_extraction(RECEIPT, reply_in_order(CUT_OFF, RIGHT), max_output_tokens=100)
    assert outcome.data == RIGHT
    assert calls[1].max_tokens - calls[0].max_tokens == 300


async def test_truncated_reply_fails_even_with_complete_json():
    outcome, calls = await run_extraction(RECEIPT, reply_in_order(ScriptedReply(RIGHT, stop="length")))
    assert (outcome.reason, len(calls)) == (Reason.TRUNCATION, 2)


async def test_repetition_loop_is_not_retried_with_more_tokens():
    outcome, calls = await run_extraction(
        RECEIPT, reply_in_order(ScriptedReply('{"company": "' + "ha ha " * 900, stop="length"))
    )
    assert (outcome.reason, len(calls)) == (Reason.TRUNCATION, 1)


async def test_repair_request_has_errors_and_only_failing_field():
    outcome, calls = await run_extraction(RECEIPT, reply_in_order(RIGHT | {"total": "1013.57"}, {"total": "1013.75"}))
    assert (outcome.data, outcome.first_pass) == (RIGHT, False)
    assert list(calls[1].schema["properties"]) == ["total"]
    assert "/total" in calls[1].texts[-1]
    assert calls[1].texts[:2] == calls[0].texts[:2]
    assert [[problem.path for problem in attempt.problems] for attempt in outcome.attempts] == [["/total"], []]


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("Sorry, what?", Reason.SCHEMA_MISMATCH),
        ("[1, 2]", Reason.SCHEMA_MISMATCH),
        (PAID | {"total": "lots"}, Reason.SCHEMA_MISMATCH),
        (PAID | {"total": "1013.57"}, Reason.UNGROUNDED),
        (PAID | {"fee": "1013.75", "total": "7.60"}, Reason.VALIDATION),
    ],
)
async def test_each_error_has_its_reason_after_bounded_repairs(payment, reply, reason):
    outcome, calls = await run_extraction(RECEIPT, reply_in_order(reply), schema=payment, max_reasks=2)
    assert (outcome.reason, len(calls)) == (reason, 3)


@pytest.mark.parametrize(
    ("wrong", "evasive"),
    [
        (PAID | {"reference": "INV-404"}, {"reference": None}),
        (PAID | {"reference": "INV-404"}, {"reference": ""}),
        (PAID | {"fee": "1013.75", "total": "7.60"}, PAID | {"fee": None, "total": "7.60"}),
        (PAID | {"fee": "1013.75", "total": "7.60"}, {"payee": PAID["payee"], "total": "7.60"}),
    ],
)
async def test_repair_cannot_pass_by_dropping_a_value(payment, wrong, evasive):
    outcome, _ = await run_extraction(RECEIPT, reply_in_order(wrong, evasive), schema=payment)
    assert isinstance(outcome, Failed)
    assert "left out" in outcome.problems[0].message
    assert outcome.draft == wrong


async def test_missing_required_value_is_not_retried():
    outcome, calls = await run_extraction(RECEIPT, reply_in_order(RIGHT | {"total": None}, RIGHT | {"total": "7.60"}))
    assert (outcome.problems[0].path, len(calls)) == ("/total", 1)


async def test_ambiguous_date_is_not_swapped_for_another():
    text = RECEIPT.replace("12 March 2026", "03/04/2026") + "Offer ends 30 June 2026\n"
    replies = RIGHT | {"date": "2026-04-03"}, {"date": "2026-06-30"}
    outcome, calls = await run_extraction(text, reply_in_order(*replies))
    assert (outcome.reason, len(calls)) == (Reason.UNGROUNDED, 1)
    outcome, _ = await run_extraction(text, reply_in_order(*replies), locale="en_GB")
    assert outcome.data["date"] == "2026-04-03"


async def test_all_null_prediction_is_not_applicable():
    outcome, calls = await run_extraction("Lunch on Friday?", reply_in_order(dict.fromkeys(RIGHT)))
    assert (outcome.reason, len(calls)) == (Reason.NOT_APPLICABLE, 1)


async def test_escalation_counts_usage_of_every_attempt():
    wrong, right = ScriptedReply(RIGHT | {"total": "9.99"}, output_tokens=10), ScriptedReply(RIGHT, output_tokens=7)
    prices = {"prices": {"input": 0, "output": 1_000_000}}
    outcome, *_ = await run_extraction(RECEIPT, reply_in_order(wrong), reply_in_order(right), entry=prices)
    assert (outcome.data, outcome.model, outcome.first_pass) == (RIGHT, "model-2", False)
    assert [attempt.model for attempt in outcome.attempts] == ["model-1", "model-1", "model-2"]
    assert (outcome.usage.output_tokens, outcome.usage.cost_usd) == (27, Decimal(27))


@pytest.mark.parametrize("budget", [{"max_calls": 2}, {"max_tokens": 9000}])
async def test_budget_covers_all_repairs_and_models(budget):
    wrong = reply_in_order(ScriptedReply(RIGHT | {"total": "9.99"}, output_tokens=5000))
    outcome, first, second = await run_extraction(RECEIPT, wrong, wrong, max_reasks=5, **budget)
    assert (outcome.reason, len(first), len(second)) == (Reason.UNGROUNDED, 2, 0)


async def test_low_confidence_escalates_then_goes_to_review():
    text = '{"company":"Harbour Bakery Ltd","date":"2026-03-12","address":"14 Harbour Lane, Whitby","total":"1013.75"}'
    unsure = reply_in_order(
        ScriptedReply(text, tokens=[(text[at : at + 3], -2.5, []) for at in range(0, len(text), 3)])
    )
    outcome, first, second = await run_extraction(RECEIPT, unsure, unsure, entry={"logprobs": True})
    assert (outcome.reason, len(first), len(second)) == (Reason.LOW_CONFIDENCE, 1, 1)
    assert outcome.draft["total"] == "1013.75"


@pytest.mark.parametrize("method", ["constrained", "tool", "json", "text"])
async def test_every_output_mode_gives_same_event(method):
    reply = f"Here you are:\n```json\n{RIGHT!r}\n```" if method == "text" else RIGHT
    outcome, _ = await run_extraction(RECEIPT, reply_in_order(reply), entry={"method": method})
    assert outcome.data == RIGHT
