"""Values that are not printed, end to end with a verifier that repeats the prediction."""

import json

import pytest

import strictstream
from strictstream.core.outcome import Extracted
from tests.support.pipeline import reply_in_order, run_extraction

DATE = {"type": "string", "format": "date"}
LEASE = "Lease of 18 November 2026, from 1 December 2026 for 6 months.\nRent: 820.00\nFees: 60.50\nDeposit: two months"


def write_schema(directory, values, **overrides):
    types = {name: {"type": "string" if isinstance(value, str) else "number"} for name, value in values.items()}
    properties = {name: DATE if name.endswith("date") else node for name, node in types.items()} | overrides
    (path := directory / "record.json").write_text(json.dumps({"type": "object", "properties": properties}))
    return str(path)


async def run_with_quote(directory, text, replies, quote, *, answers=None, **overrides):
    """The verifier gives `quote` for every question, and `answers` or else the last reply."""

    def answer_questions(call):
        values = replies[-1] | (answers or {})
        return {key: quote if key.endswith(".quote") else str(values[key]) for key in call.schema["properties"]}

    return await run_extraction(
        text,
        reply_in_order(*replies),
        schema=write_schema(directory, replies[0], **overrides),
        server={"verifier": answer_questions, "grammars": False},
        verification={"mode": "auto"},
        max_reasks=len(replies) - 1,
    )


@pytest.mark.parametrize(
    ("text", "name", "quote", "right", "invented"),
    [
        ("Abholung in München", "city", "München", "Munich", "Berlin"),
        ("Директор: Смирнов Алексей", "director", "Смирнов Алексей", "Aleksey Smirnov", "Ivan Smirnov"),
        ("History: HTN, T2DM", "history", "HTN", "Hypertension", "Asthma"),
        ("Hdwd floors, gas fp", "flooring", "Hdwd floors", "Hardwood floors", "Marble floors"),
        ("Wohnung mit Balkon, Köln", "feature", "Balkon", "Balcony", "Garden"),
        ("Ann Lee, by phone, and Bo Kim", "caller", "Ann Lee, by phone, and Bo Kim", "Lee Ann", "Ann Kim"),
        ("The door opens badly", "fault", "The door opens badly", "Door opening badly", "Door not opening"),
        ("Take 2 of the 50 mg pills", "dose", "2 of the 50 mg pills", "2 pills, 50 mg", "2 pills, 50 mcg"),
        (":20:TX26110488\n:32A:261104USD18450,75", "value_date", "261104", "2026-11-04", "2026-11-05"),
        ("Order of 9 November 2026: amend in 21 days", "amend_date", "in 21 days", "2026-11-30", "2026-12-09"),
        ("Vystaveno 2026-11-05, lhůta 14 dní", "limit_date", "14 dní", "2026-11-19", "2026-12-05"),
        ("Called 16 Nov 2026; reply in 10 working days", "reply_date", "10 working days", "2026-11-30", "2026-12-02"),
        ("Made on the third day of March, 2026", "date", "third day of March, 2026", "2026-03-03", "2026-03-13"),
        ("Food 46.20, taxi 85.00", "amount_claimed", "46.20 ... 85.00", 131.2, 113.2),
        ("Pay: $6,875 semi-monthly", "annual_salary", "$6,875 semi-monthly", 165000, 175000),
        ("Salary £52,000, rise 4.5%", "new_salary", "Salary £52,000, rise 4.5%", 54340, 54430),
        ("Start 07:30, finish 10:00", "labor_hours", "07:30, finish 10:00", 2.5, 3.5),
        ("Charming 3BR home, 2 baths", "bedrooms", "3BR home, 2 baths", 3, 5),
        ("About thirty-two hundred dollars", "estimate", "thirty-two hundred", 3200, 2300),
    ],
)
async def test_quote_supports_a_restated_value_but_no_invented_one(tmp_path, text, name, quote, right, invented):
    outcome, _ = await run_with_quote(tmp_path, text, [{name: right}], quote)
    assert isinstance(outcome, Extracted), outcome.problems
    outcome, _ = await run_with_quote(tmp_path, text, [{name: invented}], quote)
    assert outcome.reason == "ungrounded"


@pytest.mark.parametrize(("deposit", "is_published"), [(1640, True), (1800, False)])
async def test_amount_may_be_a_multiple_of_another_value(tmp_path, deposit, is_published):
    outcome, _ = await run_with_quote(tmp_path, LEASE, [{"rent": 820, "deposit": deposit}], "two months")
    assert isinstance(outcome, Extracted) == is_published


async def test_supported_value_still_needs_the_verifiers_answer(tmp_path):
    replies, answers = [{"history": "Hypotension"}], {"history": "Hypertension"}
    outcome, _ = await run_with_quote(tmp_path, "History: HTN", replies, "HTN", answers=answers)
    assert outcome.reason == "ungrounded"


@pytest.mark.parametrize(
    ("text", "name", "value", "node"),
    [
        ("München", "city", "Munich", {"type": "string", "x-kind": "extracted"}),
        ("München", "city", "Munich", {"type": "string", "x-business-key": True}),
        ("Boxes 400 and 500", "order_number", 900, {"type": "number"}),
        ("REF AB-1234-X", "case", "AB-1234", {"type": "string"}),
        ("Rope $10.25 and hook $20.00", "total_cents", 4000, {"type": "integer"}),
    ],
)
async def test_no_quote_supports_a_strict_or_invented_value(tmp_path, text, name, value, node):
    for quote in (text, text.split()[0]):
        outcome, _ = await run_with_quote(tmp_path, text, [{name: value}], quote, **{name: node})
        assert outcome.reason == "ungrounded"


async def test_amount_of_a_commerce_schema_is_never_computed_from_a_quote(tmp_path):
    text, currency = "Rope $10.25\nHook $20.00", {"type": "string", "x-currency": True}
    outcome, _ = await run_with_quote(tmp_path, text, [{"currency": "USD", "total": 30.25}], text, currency=currency)
    assert (outcome.reason, len(outcome.attempts)) == ("ungrounded", 1)


async def test_repair_leaves_out_a_value_that_the_verifier_can_support(tmp_path):
    text, quote = "Driver: Ann Lee\nStart 07:30, finish 10:00", "07:30, finish 10:00"
    replies = [{"driver": "Bo Kim", "labor_hours": 2.5}, {"driver": "Ann Lee", "labor_hours": 2.5}]
    outcome, calls = await run_with_quote(tmp_path, text, replies, quote)
    assert outcome.data == replies[1]
    assert list(calls[-1].schema["properties"]) == ["driver"]


@pytest.mark.parametrize(("answer", "is_published"), [("Mark Feld", True), ("Mark Feld MD", False)])
async def test_verifier_overrules_a_heuristic_contradiction(tmp_path, answer, is_published):
    text, values = "Author name: Mark Feld MD\n", {"author_name": "Mark Feld"}
    outcome, _ = await run_with_quote(tmp_path, text, [values], "", answers={"author_name": answer})
    assert isinstance(outcome, Extracted) == is_published
    [error] = (await strictstream.verify_async(text, write_schema(tmp_path, values), values)).errors
    assert "is cut short" in error.message
    assert "the verifier may still accept it" in error.message


async def test_verifier_cannot_overrule_two_swapped_values(tmp_path):
    text, values = "Height: 182\nWeight: 77\n", {"height": 77, "weight": 182}
    outcome, _ = await run_with_quote(tmp_path, text, [values], "")
    assert (outcome.reason, len(outcome.attempts)) == ("validation", 1)
