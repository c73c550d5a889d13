"""The verifier call, end to end against scripted servers."""

import json
from decimal import Decimal

import pytest
from pydantic import ValidationError

from strictstream.bootstrap import open_extractor
from strictstream.core.datasets import Case, dump_case
from strictstream.core.outcome import Extracted, Failed, Purpose, Reason
from strictstream.local_runner import extract_source
from strictstream.validation.labels.verdicts import Status
from tests.extraction.samples import build_receipt_labels, build_receipt_text
from tests.support.pipeline import build_settings, reply_in_order
from tests.support.scripted import ScriptedError, ScriptedReply, ScriptedServer

TEXT = "Harbour Bakery Ltd\n14 Harbour Lane, Whitby\n12 March 2026\n11.20\n13.75\n20.00\n"
RIGHT = {"company": "Harbour Bakery Ltd", "date": "2026-03-12", "address": "14 Harbour Lane, Whitby", "total": "13.75"}
UNDECIDED_TOTAL = {"/total": dict.fromkeys(["20.00", "13.75", "11.20"], Status.UNDECIDED)}


@pytest.fixture(autouse=True)
def _undecided_total(set_statuses):
    set_statuses(UNDECIDED_TOTAL)


async def run_verification(replies, answers, *, text=TEXT, mode="auto", server=None, **settings):
    """Return the outcome, the extraction calls and the verifier calls."""
    with ScriptedServer(reply_in_order(*replies), verifier=reply_in_order(*answers), **server or {}) as model:
        async with open_extractor(build_settings(model, verification={"mode": mode}, **settings)) as extractor:
            outcome = (await extract_source(extractor, text)).outcome
    return outcome, model.calls, [call for call in model.all_calls if call.kind == "verification"]


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini", "ollama", "vllm", "llamacpp"])
@pytest.mark.parametrize(("total", "is_published"), [("13.75", True), ("20.00", False)])
async def test_value_is_published_only_if_the_verifier_chooses_it(provider, total, is_published):
    outcome, [extraction], [verification] = await run_verification(
        [RIGHT | {"total": total}], [{"total": "13.75"}], server={"provider": provider}
    )
    assert isinstance(outcome, Extracted) == is_published
    assert verification.texts[:-1] == extraction.texts[:-1]
    assert verification.texts[-1].startswith(TEXT.strip())
    if not is_published:
        assert [(p.reason, p.path) for p in outcome.problems] == [(Reason.LOW_CONFIDENCE, "/total")]
        assert outcome.draft["total"] == "20.00"


async def test_verifier_reuses_a_grammar_prompt_and_forces_a_choice():
    _, [extraction], [call] = await run_verification([RIGHT], [RIGHT], server={"provider": "llamacpp"}, bind=True)
    assert extraction.grammar
    assert call.texts[0] == extraction.texts[0]
    assert all(total in call.grammar for total in UNDECIDED_TOTAL["/total"])


async def test_request_is_the_same_whichever_candidate_was_predicted():
    runs = [await run_verification([RIGHT | {"total": total}], [{"total": None}]) for total in (11.2, "13.75", "20")]
    first, second, third = (calls[0].body for *_, calls in runs)
    assert first == second == third


async def test_schema_of_a_hosted_request_has_no_document_text():
    *_, [call] = await run_verification([RIGHT], [{"total": "13.75"}])
    assert "13.75" not in json.dumps(call.schema)


async def test_call_is_counted_in_usage():
    replies = [ScriptedReply(RIGHT, output_tokens=40)], [ScriptedReply({"total": "13.75"}, output_tokens=6)]
    outcome, *_ = await run_verification(*replies, entry={"prices": {"input": 0, "output": 1_000_000}})
    assert (outcome.usage.output_tokens, outcome.usage.cost_usd, outcome.first_pass) == (46, Decimal(46), True)
    assert [attempt.purpose for attempt in outcome.attempts] == [Purpose.EXTRACTION, Purpose.VERIFICATION]


async def test_exhausted_budget_does_not_publish_an_undecided_value():
    outcome, _, calls = await run_verification([RIGHT], [{"total": "13.75"}], max_calls=1)
    assert (outcome.reason, calls) == (Reason.LOW_CONFIDENCE, [])
    assert "max_calls" in outcome.problems[0].message


@pytest.mark.parametrize(
    "answer",
    ["Yes.", {}, [], {"total": ["13.75"]}, {"total": None}, {"total": "13.57"}, ScriptedReply("No.", stop="refusal")],
)
async def test_unusable_reply_does_not_publish_at_any_threshold(answer):
    outcome, extractions, _ = await run_verification([RIGHT], [answer], min_score=0)
    assert (outcome.reason, outcome.draft, len(extractions)) == (Reason.LOW_CONFIDENCE, RIGHT, 1)


async def test_outage_delays_the_document():
    outcome, extractions, calls = await run_verification([RIGHT], [ScriptedError("503"), {"total": "13.750"}])
    assert (outcome.data, len(extractions), len(calls)) == (RIGHT, 1, 2)


@pytest.mark.parametrize(
    ("mode", "status", "call_count"),
    [("rules", Status.UNDECIDED, 0), ("auto", Status.CONFIRMED, 0), ("always", Status.CONFIRMED, 1)],
)
async def test_mode_selects_the_values_to_verify(set_statuses, mode, status, call_count):
    set_statuses({"/total": {"13.75": status}})
    outcome, _, calls = await run_verification([RIGHT], [{"total": "13.75"}], mode=mode)
    assert (outcome.data, len(calls)) == (RIGHT, call_count)
    assert all("13.75" not in call.texts[-1].partition("---")[2] for call in calls)  # A single option is not listed.


@pytest.mark.parametrize(("answer", "is_published"), [(None, True), ("14 Harbour Lane, Whitby", False)])
async def test_undecided_null_is_verified(set_statuses, answer, is_published):
    set_statuses({"/address": dict.fromkeys([None, "14 Harbour Lane, Whitby"], Status.UNDECIDED)})
    outcome, *_ = await run_verification([RIGHT | {"address": None}], [{"address": answer}])
    assert isinstance(outcome, Extracted) == is_published


@pytest.mark.parametrize(
    ("answer", "is_published"), [(None, True), ("1 Invented Street, York", True), ("The Old Mill, Whitby", False)]
)
async def test_null_text_without_a_candidate_is_refuted_only_by_printed_text(monkeypatch, answer, is_published):
    monkeypatch.undo()  # Use the real label check.
    text = "Harbour Bakery Ltd\n12 March 2026\nTotal 13.75\nVisit us at the Old Mill in Whitby\n"
    outcome, _, calls = await run_verification([RIGHT | {"address": None}], [{"address": answer}], text=text)
    assert (isinstance(outcome, Extracted), len(calls)) == (is_published, 1)


@pytest.mark.parametrize(("answer", "is_published"), [("HARBOUR BAKERY LTD.", True), ("Harbour Bakery", False)])
async def test_text_answer_matches_its_nearest_candidate(set_statuses, answer, is_published):
    set_statuses({"/company": dict.fromkeys(["Harbour Bakery Ltd", "Harbour Bakery"], Status.UNDECIDED)})
    outcome, *_ = await run_verification([RIGHT], [{"company": answer}])
    assert isinstance(outcome, Extracted) == is_published


@pytest.mark.parametrize(
    ("answer", "is_published"),
    [
        ({"date": "12 March 2026", "total": "RM13.75"}, True),
        ({"total": "-13.75"}, False),
        ({"date": "2026-03-13"}, False),
    ],
)
async def test_answer_may_use_another_notation_but_not_other_digits(set_statuses, answer, is_published):
    set_statuses({"/total": {"13.75": Status.CONFIRMED}, "/date": {"12 March 2026": Status.CONFIRMED}})
    outcome, *_ = await run_verification([RIGHT], [RIGHT | answer], mode="always")
    assert isinstance(outcome, Extracted) == is_published


async def test_document_over_the_context_is_verified_on_an_excerpt():
    text = TEXT + "These terms apply to every sale.\n" * 3000
    outcome, _, [call] = await run_verification([RIGHT], [RIGHT], text=text, entry={"context_tokens": 8000})
    assert outcome.data == RIGHT
    assert "13.75" in call.texts[-1].partition("---")[0]
    assert len(call.text) < 8000


async def test_named_model_verifies_and_corrections_make_no_call():
    with ScriptedServer(lambda _: RIGHT) as first, ScriptedServer(verifier=lambda _: RIGHT) as second:
        async with open_extractor(build_settings(first, second, verification={"model": "model-2"})) as extractor:
            outcome = (await extract_source(extractor, TEXT)).outcome
            corrected = await extractor.check(await extractor.reader.load_document(TEXT.encode()), None, RIGHT)
    assert (outcome.model, [attempt.model for attempt in outcome.attempts]) == ("model-1", ["model-1", "model-2"])
    assert "13.75" not in second.all_calls[-1].texts[-1].partition("---")[2]  # An independent model sees no options.
    assert (corrected.data, first.counts["verification"], second.counts["verification"]) == (RIGHT, 0, 1)


def test_unknown_verification_model_is_rejected():
    with pytest.raises(ValidationError, match=r"verification.model 'other' is not in \[\[models\]\]: model-1"):
        build_settings(ScriptedServer(port=8000), verification={"model": "other"})


async def test_forced_value_scores_as_without_log_probabilities_and_is_verified():
    text = json.dumps(RIGHT)
    forced = ScriptedReply(text, tokens=[(character, 0.0, []) for character in text])
    certain, _, calls = await run_verification([forced], [RIGHT], entry={"logprobs": True})
    plain, *_ = await run_verification([RIGHT], [RIGHT])
    unverified, *_ = await run_verification([RIGHT], [RIGHT], mode="rules")
    assert len(calls) == 1
    assert certain.score == plain.score > unverified.score


@pytest.mark.parametrize(("total", "is_published"), [("12.40", True), ("20.00", False)])
async def test_forced_value_is_scored_against_the_same_sender(set_statuses, tmp_path, total, is_published):
    set_statuses({})
    totals = ("3.10", "8.75", "15.20")
    cases = [Case(one, build_receipt_text(one), None, build_receipt_labels(one)) for one in totals]
    (examples := tmp_path / "cases.jsonl").write_bytes(b"\n".join(map(dump_case, cases)))
    text = json.dumps(build_receipt_labels(total))
    forced = ScriptedReply(text, tokens=[(character, 0.0, []) for character in text])
    outcome, *_ = await run_verification(
        [forced], [], text=build_receipt_text(), examples=examples, entry={"logprobs": True}
    )
    assert (isinstance(outcome, Extracted), outcome.scores["/total"] > 0.75) == (is_published, is_published)


@pytest.mark.parametrize(
    ("mode", "status", "answer", "is_published"),
    [
        ("rules", Status.CONFIRMED, None, True),
        ("rules", Status.UNDECIDED, None, False),
        ("auto", Status.UNDECIDED, "13.75", True),
        ("auto", Status.UNDECIDED, "20.00", False),
    ],
)
async def test_repair_of_a_contradicted_value_needs_confirmation(set_statuses, mode, status, answer, is_published):
    set_statuses({"/total": {"20.00": Status.CONTRADICTED, "13.75": status}})
    outcome, calls, _ = await run_verification([RIGHT | {"total": "20.00"}, RIGHT], [{"total": answer}], mode=mode)
    assert "20.00 is under another label" in calls[1].texts[-1]
    assert isinstance(outcome, Extracted) == is_published


async def test_repair_cannot_replace_a_confirmed_value_to_pass_a_rule(set_statuses, tmp_path):
    set_statuses({"/total": {"13.75": Status.CONFIRMED, "11.20": Status.UNDECIDED}})
    schema = {"type": "object", "properties": {"total": {"type": "number", "maximum": 12}}, "required": ["total"]}
    (path := tmp_path / "expense.json").write_text(json.dumps(schema))
    outcome, _, calls = await run_verification(
        [{"total": 13.75}, {"total": 11.2}], [{"total": "11.20"}], schema=str(path)
    )
    assert isinstance(outcome, Failed)
    assert (str(outcome.draft["total"]), calls) == ("13.75", [])


@pytest.mark.parametrize(
    ("value", "quote", "answer", "is_published"),
    [
        (13, "a baker's dozen", "13", True),
        (13, "a baker's dozen", "12", False),  # The verifier converts the quote differently.
        (13, "thirteen rolls", "13", False),  # Not in the document.
        (13, None, "13", False),
        (13, "Order 31", "13", False),  # Digits.
        (1375, "a baker's dozen", "1375", False),
    ],
)
async def test_unexplained_value_needs_a_checked_quote(set_statuses, tmp_path, value, quote, answer, is_published):
    set_statuses({})
    schema = {"type": "object", "properties": {"rolls": {"type": "integer", "x-kind": "normalized"}}}
    (path := tmp_path / "order.json").write_text(json.dumps(schema))
    text, answers = "Order 31\nPlease send a baker's dozen.", [{"rolls.quote": quote, "rolls": answer}]
    outcome, _, [call] = await run_verification([{"rolls": value}], answers, text=text, schema=str(path), max_reasks=0)
    assert str(value) not in call.text
    if is_published:
        assert (outcome.data, outcome.evidence["/rolls"].text) == ({"rolls": value}, quote)
    else:
        assert outcome.reason is Reason.UNGROUNDED


@pytest.mark.parametrize(
    ("value", "answer", "is_published"),
    [
        ("The customer's parcel arrived crushed", "Parcel of the customer arrived crushed and late", True),
        ("The customer's parcel arrived crushed", "The customer was charged twice", False),
        ("The customer's parcel never arrived", "The customer's parcel arrived crushed", False),
        ("The customer's 3 parcels arrived crushed", "The customer's 3 parcels arrived crushed", False),
        ("The parcel from Acme arrived crushed", "The parcel arrived crushed", False),
        ("My box came in a sorry shape", "my box came in a sorry state", False),  # The verifier found it printed.
    ],
)
async def test_prose_is_published_if_the_verifier_paraphrases_it(tmp_path, set_statuses, value, answer, is_published):
    set_statuses({})
    (path := tmp_path / "complaint.json").write_text(json.dumps({"properties": {"problem": {"type": "string"}}}))
    text, quote = "Hello, my box came in a sorry state after 12 days.", "my box came in a sorry state after 12 days"
    outcome, *_ = await run_verification(
        [{"problem": value}], [{"problem.quote": quote, "problem": answer}], text=text, schema=str(path)
    )
    assert isinstance(outcome, Extracted) == is_published
