"""The same answer gets the same outcome, however a server or a model family wraps it or reports its probabilities."""

import json
import re
from dataclasses import replace

import pytest

from strictstream.core.outcome import Extracted
from tests.extraction.samples import build_receipt_labels, build_receipt_text
from tests.scoring.test_reranker import build_reply, examples, format_reply  # noqa: F401  `examples` is a fixture.
from tests.support.pipeline import reply_in_order, run_extraction
from tests.support.scripted import ScriptedReply

THINKING = [
    '<think>Maybe {"total": "9"} or [1</think>\n\n',
    '[THINK]Maybe {"total": "9"} or [1[/THINK]',
    '<seed:think>Maybe {"total": "9"} or [1</seed:think>',
    '<|channel|>analysis<|message|>Maybe {"total": "9"} or [1<|end|><|start|>assistant<|channel|>final<|message|>',
]
JSON_REPLY = json.dumps(build_receipt_labels())


def tokenize(text, logprob):
    return [(piece, logprob, []) for piece in re.findall(r"<[^>]+>|\w+|.", text, re.DOTALL)]


async def extract(reply, provider="llamacpp", server=None, bind=True, **settings):
    server = {"provider": provider, **(server or {})}
    return await run_extraction(build_receipt_text(), reply_in_order(reply), server=server, bind=bind, **settings)


@pytest.mark.parametrize("prefix", ["\n", "\n\n", " ", "<think>\n\n</think>\n", *THINKING])
async def test_prefix_from_the_chat_template_does_not_fail_a_grammar_reply(prefix):
    expected, _ = await extract(build_reply(format_reply()))
    outcome, calls = await extract(build_reply(format_reply()), server={"content_prefix": prefix})
    assert isinstance(outcome, Extracted)
    assert (outcome.data, outcome.scores, len(calls)) == (build_receipt_labels(), expected.scores, 1)
    assert calls[0].grammar


@pytest.mark.parametrize("in_content", [True, False])
@pytest.mark.parametrize("thinking", THINKING)
async def test_thinking_is_not_scored_as_fields(thinking, in_content):
    tokens = tokenize(thinking, -3.0) + tokenize(JSON_REPLY, -0.0001)
    outcome, _ = await extract(ScriptedReply(thinking * in_content + JSON_REPLY, tokens=tokens), "vllm", bind=False)
    assert isinstance(outcome, Extracted)
    assert outcome.scores.keys() == {f"/{name}" for name in build_receipt_labels()}
    expected, _ = await extract(JSON_REPLY, "vllm", bind=False)
    assert outcome.score == pytest.approx(expected.score, abs=0.001)


async def test_thinking_with_unknown_markers_is_not_scored_when_tokens_split_a_character():
    reply = json.dumps(build_receipt_labels() | {"company": "QUAYSIDE STORÉS"}, ensure_ascii=False)
    tokens = tokenize('«a» {"guess": [1 «b»', -3.0) + tokenize(reply.replace("É", "\ufffd\ufffd"), -0.0001)
    outcome, _ = await extract(ScriptedReply(reply, tokens=tokens), "vllm", bind=False, ground=False)
    assert outcome.scores.keys() == {f"/{name}" for name in build_receipt_labels()}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("provider", "reply"), [("vllm", format_reply()), ("ollama", JSON_REPLY)])
async def test_answer_in_the_reasoning_field_is_used(provider, reply, stream):
    outcome, _ = await extract(ScriptedReply("", reasoning=reply), provider, entry={"stream": stream})
    assert isinstance(outcome, Extracted)
    assert outcome.data == build_receipt_labels()


@pytest.mark.parametrize("bind", [False, True])
async def test_draft_inside_reasoning_is_not_an_answer(bind):
    outcome, _ = await extract(ScriptedReply("", reasoning=f"It could be {JSON_REPLY}, but"), "vllm", bind=bind)
    assert not isinstance(outcome, Extracted)


@pytest.mark.parametrize(("provider", "bind"), [("vllm", True), ("sglang", True), ("vllm", False), ("tgi", False)])
async def test_certainty_after_the_mask_does_not_skip_the_check_against_examples(provider, bind, examples):  # noqa: F811
    async def extract_total(total):
        reply = build_reply(format_reply(total=total) if bind else json.dumps(build_receipt_labels(total)))
        reply = replace(reply, tokens=[(text, 0.0, [(text, 0.0)]) for text, *_ in reply.tokens])
        return (await extract(reply, provider, bind=bind, examples=examples))[0]

    wrong, right = await extract_total("20.00"), await extract_total("12.40")
    assert not isinstance(wrong, Extracted)
    assert wrong.draft["total"] == "20.00"
    assert isinstance(right, Extracted)
    assert right.score > 0.9
