"""The grammar strategy and reranker, end to end, with scripted log probabilities."""

import re
from math import log

import pytest

from strictstream.core.datasets import Case, dump_case
from strictstream.core.outcome import Extracted, Failed, Reason
from tests.extraction.samples import (
    RECEIPT,
    build_index,
    build_receipt_labels,
    build_receipt_text,
    build_single_field_schema,
    parse_data,
)
from tests.support.pipeline import reply_in_order, run_extraction
from tests.support.scripted import ScriptedError, ScriptedReply

BOUND = {"provider": "llamacpp"}


def format_reply(**changes):
    lines = {"company": 'QUAYSIDE..."STORES"', "date": "14...", "address": "9 Wharf... Portwick...", "total": "12.40"}
    return "\n".join(f"{key}: {value}" for key, value in (lines | changes).items())


def build_reply(reply, doubts=None):
    """Tokens are near-certain, except after a key of `doubts`, which sets their probability and alternatives."""
    tokens = []
    for piece in re.finditer(r" ?[A-Za-z]+|\.\.\.|.", reply, re.DOTALL):
        found = (doubt for before, doubt in (doubts or {}).items() if reply[: piece.start()].endswith(before))
        chance, alternatives = next(found, (0.9999, {"§": 1e-6}))
        tokens.append(
            (piece[0], log(chance), [(text, log(odds)) for text, odds in {piece[0]: chance, **alternatives}.items()])
        )
    return ScriptedReply(reply, tokens=tokens)


async def extract_with_grammar(text, *replies, **settings):
    return await run_extraction(text, reply_in_order(*replies), server=BOUND, bind=True, **settings)


@pytest.fixture
def examples(tmp_path):
    cases = [
        Case(day, build_receipt_text(total, day=day), None, build_receipt_labels(total, day)) for day, total in DAYS
    ]
    (tmp_path / "cases.jsonl").write_bytes(b"\n".join(map(dump_case, cases)))
    return tmp_path / "cases.jsonl"


DAYS = [("02", "3.10"), ("05", "8.75"), ("09", "15.20")]


async def test_confident_prediction_is_published_without_examples():
    outcome, calls = await extract_with_grammar(build_receipt_text(), build_reply(format_reply()))
    assert isinstance(outcome, Extracted)
    assert outcome.data == build_receipt_labels()
    assert outcome.evidence["/address"].text == "9 Wharf Lane,\nPortwick PW2 7QD"
    assert outcome.score > 0.9
    assert len(calls) == 1
    assert '"12.40"' in calls[0].grammar


async def test_confident_prediction_is_checked_but_not_overridden_by_examples(examples):
    outcome, _ = await extract_with_grammar(
        build_receipt_text(), build_reply(format_reply(total="20.00")), examples=examples
    )
    assert (type(outcome), outcome.draft["total"]) == (Failed, "20.00")


async def test_slightly_uncertain_correct_value_is_published():
    outcome, _ = await extract_with_grammar(
        build_receipt_text(), build_reply(format_reply(), {"total: ": (0.8, {"2": 0.2})})
    )
    assert isinstance(outcome, Extracted)
    assert outcome.data == build_receipt_labels()


async def test_uncertain_value_is_not_replaced_without_examples():
    outcome, _ = await extract_with_grammar(
        build_receipt_text(), build_reply(format_reply(total="20.00"), {"total: ": (0.2, {"1": 0.7})})
    )
    assert (type(outcome), outcome.draft["total"]) == (Failed, "20.00")


async def test_examples_correct_uncertain_prediction(examples):
    reply = format_reply(date="20...", address="9 Wharf...", total="20.00")
    doubts = {"date: ": (0.6, {"1": 0.4}), "Wharf...": (0.6, {" Port": 0.4}), "total: ": (0.6, {"1": 0.3})}
    outcome, calls = await extract_with_grammar(build_receipt_text(), build_reply(reply, doubts), examples=examples)
    assert isinstance(outcome, Extracted)
    assert outcome.data == build_receipt_labels()
    assert re.fullmatch(re.escape(format_reply(date="@...", total="@")).replace("@", r"[\d.]+"), calls[0].texts[2])


async def test_dissimilar_examples_do_not_replace_a_value(examples):
    letter = "Dear Ms Reed\nYour membership was renewed on 14 June 2025, and we hope to see you soon.\nTotal 12.40"
    reply = "company: null\ndate: 14...\naddress: null\ntotal: 12.40"
    outcome, _ = await extract_with_grammar(
        letter, build_reply(reply, {"company:": (0.5, {" Dear": 0.4})}), examples=examples
    )
    assert (outcome.reason, outcome.draft.get("company")) == (Reason.SCHEMA_MISMATCH, None)


async def test_value_copied_from_an_example_is_caught(examples):
    outcome, _ = await extract_with_grammar(
        build_receipt_text(), build_reply(format_reply(total='"8.75"')), build_reply('total: "8.75"'), examples=examples
    )
    assert outcome.reason is Reason.UNGROUNDED


async def test_repair_prompt_has_previous_reply_and_failing_field():
    outcome, calls = await extract_with_grammar(
        build_receipt_text(), build_reply(format_reply(total='"12.50"')), build_reply("total: 12.40")
    )
    assert outcome.data == build_receipt_labels()
    assert calls[1].texts[-2] == format_reply(total='"12.50"')
    assert calls[1].texts[-1].endswith("Fill in: total")
    assert "company" not in calls[1].grammar


@pytest.mark.parametrize(
    "reply", ["company: other_document", format_reply(company="null", date="null", address="null", total="null")]
)
async def test_model_can_reject_document(reply):
    outcome, _ = await extract_with_grammar(build_receipt_text(), build_reply(reply, {":": (0.5, {" ": 0.5})}))
    assert outcome.reason is Reason.NOT_APPLICABLE


async def test_missing_required_value_is_not_filled_in():
    outcome, _ = await extract_with_grammar(build_receipt_text(), build_reply(format_reply(total="null")))
    assert outcome.reason is Reason.SCHEMA_MISMATCH


async def test_document_over_size_limit_falls_back_to_json():
    outcome, calls = await extract_with_grammar(build_receipt_text() + "\nThank you" * 400, build_receipt_labels())
    assert (outcome.data, calls[0].grammar) == (build_receipt_labels(), None)


async def test_json_from_a_server_that_ignores_the_grammar_is_checked_as_json():
    outcome, _ = await extract_with_grammar(build_receipt_text(), build_receipt_labels())
    assert outcome.data == build_receipt_labels()


async def test_rejected_grammar_falls_back_to_json():
    outcome, _ = await run_extraction(
        build_receipt_text(),
        lambda call: ScriptedError("400") if call.grammar else build_receipt_labels(),
        bind=True,
        server=BOUND,
    )
    assert outcome.data == build_receipt_labels()


ITEMS = "2 Flat white 7.00\n1 Total Recall DVD 5.00\nNet 12.00\nTOTAL 12.00\nCASH 20.00"
ROWS = "line_items:\n- Flat white|2|null|7.00\n- Total Recall DVD|1|null|5.00"
SUMS = "\nsubtotal: 12.00\ntax: null\ntotal: 12.00"


async def test_rows_resolve_to_document_text():
    outcome, _ = await extract_with_grammar(ITEMS, build_reply(ROWS + SUMS), schema="itemised_receipt")
    assert outcome.data["line_items"][1] == {
        "description": "Total Recall DVD",
        "quantity": "1",
        "unit_price": None,
        "amount": "5.00",
    }


async def test_table_is_truncated_at_uncertain_total_row(tmp_path):
    labels = {"line_items": [{"description": "Mocha", "quantity": "1", "amount": "4.00"}], "total": "4.00"}
    (examples := tmp_path / "cases.jsonl").write_bytes(
        dump_case(Case("a", "1 Mocha 4.00\nNet 4.00\nTOTAL 4.00\nCASH 5.00", None, labels))
    )
    reply = f"{ROWS}\n- Net|null|null|12.00\n- TOTAL|null|null|12.00\n- CASH|null|null|20.00{SUMS}"
    doubts = {"TOTAL|": (0.6, {"1": 0.4}), "DVD|": (0.9, {"null": 0.1})}
    outcome, _ = await extract_with_grammar(
        ITEMS, build_reply(reply, doubts), schema="itemised_receipt", examples=examples, min_score=0
    )
    assert [row["description"] for row in outcome.data["line_items"]] == ["Flat white", "Total Recall DVD"]


async def test_json_without_log_probabilities_has_a_score():
    outcome, _ = await run_extraction(build_receipt_text(), reply_in_order(build_receipt_labels()))
    assert isinstance(outcome, Extracted)
    assert 0.75 < outcome.score < 1


@pytest.mark.parametrize(("change", "published"), [({}, True), ({"total": "20.00"}, False)])
async def test_json_prediction_is_scored_against_sender_layout(examples, change, published):
    outcome, _ = await run_extraction(
        build_receipt_text(), reply_in_order(build_receipt_labels() | change), examples=examples
    )
    assert isinstance(outcome, Extracted) == published


@pytest.mark.parametrize(
    ("text", "written", "value"),
    [
        ("Ship to: 12 Mill Road,\nLeeds,", "12 Mill Road,... Leeds...", "12 Mill Road, Leeds"),
        ("Order no\t: KR-876", "KR...", "KR-876"),
        ('The "Anchor" | Inn', "The...", 'The "Anchor" | Inn'),
        ("Acme Ltd\n1 High St\nAcme Ltd\n2 Low St", "Acme... 2 Low...", "Acme Ltd 2 Low St"),
        ("Acme Ltd", 'Acme..."GmbH"', "Acme Ltd...GmbH"),
    ],
)
def test_pointers_resolve_to_document_text(text, written, value):
    assert parse_data(f"value: {written}", build_single_field_schema(type="string"), build_index(text)) == {
        "value": value
    }


@pytest.mark.parametrize(
    ("text", "written", "value"),
    [("Summe 1.234,50", "1.234,50", "1234.50"), ("Discount -5.00", "5.00", "5.00"), ("Owed (7.00)", "-7.00", "-7.00")],
)
def test_amounts_are_read_as_the_document_writes_them(text, written, value):
    reply = f"company: null\ndate: null\naddress: null\ntotal: {written}"
    assert parse_data(reply, RECEIPT, build_index(text))["total"] == value
