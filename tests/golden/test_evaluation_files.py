"""Calibration files and recorded replies of release 0.1.0 are read whole, whatever today's prompts are."""

import json

import pytest

from tests.golden import adapter
from tests.golden.adapter import DIRECTORY, load_json, load_json_lines
from tests.golden.comparison import assert_contains

pytestmark = pytest.mark.parametrize("request_kind", ["json", "grammar"])

FIRST_REPLY = {
    "json": '{"supplier":"Müller Tools Ltd","number":"PO-1","total":20.00}',
    "grammar": "supplier: Müller...\nnumber: PO-1\ntotal: 20.00",
}


def test_every_recorded_reply_is_replayed(request_kind):
    _, server, *entries = load_json_lines(f"{request_kind}_replies.jsonl")
    with adapter.open_recording(DIRECTORY / f"{request_kind}_replies.jsonl") as recording:
        assert recording.get(server["key"]) == [32768, True, False]
        replies = [adapter.replay_reply(recording, entry["key"]) for entry in entries]
    assert len(replies) == 30
    assert FIRST_REPLY[request_kind] in [reply.text for reply in replies]
    for reply, entry in zip(replies, entries, strict=True):
        expected = entry["value"]
        assert (reply.text, reply.stop, reply.seconds) == (expected["text"], "done", expected["seconds"])
        assert [reply.usage.input_tokens, reply.usage.output_tokens, reply.usage.cost_usd] == expected["usage"]
        assert [[token.text, token.logprob, list(map(list, token.top_logprobs))] for token in reply.tokens] == expected[
            "tokens"
        ]


def test_recording_key_is_unchanged_for_the_same_model_settings(request_kind):
    with adapter.open_recording(DIRECTORY / f"{request_kind}_replies.jsonl") as recording:
        assert adapter.derive_recording_key(recording, "server", None) == "108ed8c044725f0fbf0f442a981194fe"


def test_calibration_is_read_and_rewritten(request_kind, tmp_path):
    [entry] = adapter.read_calibrations(DIRECTORY / f"{request_kind}_calibration.json")
    assert (entry.schema_name, entry.model, entry.error_rate, entry.cases) == ("order", "scripted", 0.2, 30)
    assert entry.threshold == {"json": 0.35000774366019916, "grammar": 0.6978729624700378}[request_kind]
    adapter.write_calibrations(output_path := tmp_path / "calibration.json", [entry])
    assert_contains(json.loads(output_path.read_bytes()), load_json(f"{request_kind}_calibration.json"))


def test_calibration_gates_the_same_scores_identically(request_kind):
    gate = adapter.build_gate(DIRECTORY / f"{request_kind}_calibration.json")
    results = load_json_lines(f"{request_kind}_results.jsonl")
    assert {result["published"] for result in results} == {True, False}
    for result in results:
        assert adapter.passes_gate(gate, result) == result["published"]
        if result["published"]:
            assert gate.estimate_confidence("order", "scripted", result["score"]) == result["confidence"]
