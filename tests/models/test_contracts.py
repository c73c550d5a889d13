"""Stop reasons, errors and request formats of every provider."""

import asyncio
import json
from decimal import Decimal

import pytest

from strictstream.core.errors import SettingsError
from strictstream.models.call import Choice, Grammar, JsonShape, Regex, StopReason
from strictstream.models.errors import ContextOverflowError
from strictstream.models.providers.profiles import PROFILES
from tests.models.helpers import API_KEY_PROVIDERS, SHAPE, build_request, start_pool, wait_until
from tests.support.scripted import ScriptedError, ScriptedReply, ScriptedServer

pytestmark = pytest.mark.usefixtures("short_delays")

REPLY = {"total": "4.20 €\u2028", "paid": True}
SELF_HOSTED = [name for name, profile in PROFILES.items() if profile.self_hosted]
every_provider = pytest.mark.parametrize("provider", sorted(API_KEY_PROVIDERS))
whole_and_streamed = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


async def run_exchange(provider, *responses, request=None, **settings):
    """Send one request to a server that returns `responses` in order; return the reply, calls and status."""
    script = iter(responses)
    with ScriptedServer(lambda call: next(script), provider=provider) as server:
        async with start_pool(server, **settings) as model:
            return await model.complete_request(request or build_request()), server.calls, model.get_status()


@every_provider
@whole_and_streamed
async def test_every_method_returns_the_reply(provider, stream):
    for method in PROFILES[provider].methods:
        reply, [call], _ = await run_exchange(
            provider, ScriptedReply(REPLY, output_tokens=9), method=method, stream=stream
        )
        assert (json.loads(reply.text), reply.stop) == (REPLY, StopReason.DONE)
        assert (reply.usage.input_tokens, reply.usage.output_tokens) == (call.size // 4, 9)
        assert ("paid" in str(call.body)) == (method in ("constrained", "tool"))
        assert bool(call.tool) == (method == "tool")


@pytest.mark.parametrize("provider", sorted(API_KEY_PROVIDERS - {"ollama"}))  # Ollama has no refusal signal.
@whole_and_streamed
async def test_refusal_is_reported(provider, stream):
    reply, *_ = await run_exchange(provider, ScriptedReply("I cannot help.", "refusal"), stream=stream)
    assert (reply.stop, reply.text) == (StopReason.REFUSED, "I cannot help.")


@pytest.mark.parametrize(
    ("provider", "answer"),
    [
        ("azure", ScriptedReply('{"to', "content_filter")),
        ("azure", ScriptedError((400, {"error": {"code": "content_filter", "message": "Filtered."}}))),
        ("gemini", ScriptedError((200, {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}))),
        ("gemini", ScriptedReply("", "RECITATION")),
    ],
)
async def test_content_filter_is_a_refusal(provider, answer):
    reply, *_ = await run_exchange(provider, answer)
    assert reply.stop is StopReason.REFUSED


@every_provider
@whole_and_streamed
async def test_truncation_is_reported(provider, stream):
    reply, *_ = await run_exchange(provider, ScriptedReply('{"total": "4', "length"), stream=stream)
    assert reply.stop is StopReason.LENGTH


@pytest.mark.parametrize("provider", SELF_HOSTED)
async def test_length_stop_below_max_tokens_is_context_exhaustion(provider):
    reply, *_ = await run_exchange(provider, ScriptedReply('{"total": "4', "length", output_tokens=7))
    assert reply.stop is StopReason.CONTEXT


@every_provider
async def test_unknown_stop_reason_fails_despite_valid_json(provider):
    reply, *_ = await run_exchange(provider, ScriptedReply(REPLY, "unknown_stop_value"))
    assert reply.stop is StopReason.FAILED


@every_provider
@whole_and_streamed
async def test_context_overflow_raises(provider, stream):
    with pytest.raises(ContextOverflowError):
        await run_exchange(provider, ScriptedError("overflow"), stream=stream)


@every_provider
async def test_rate_limit_is_retried_after_the_delay(provider):
    loop, request_times = asyncio.get_running_loop(), []

    def get_response(call):
        request_times.append(loop.time())
        return REPLY if len(request_times) > 1 else ScriptedError("429", retry_after=0.05)

    with ScriptedServer(get_response, provider=provider) as server:
        async with start_pool(server) as model:
            assert (await model.complete_request(build_request())).stop is StopReason.DONE
            assert model.get_status().errors == {"rate_limited": 1}
    assert request_times[1] - request_times[0] >= 0.05


@every_provider
@pytest.mark.parametrize("fault", ["no_credit", "bad_key", "unknown_model"])
async def test_account_error_pauses_until_resolved(provider, fault):
    with ScriptedServer(provider=provider, reply=REPLY) as server:
        async with start_pool(server) as model:
            server.configure(fault=fault)
            reply = asyncio.create_task(model.complete_request(build_request()))
            await wait_until(lambda: model.paused == fault)
            server.configure(fault=None)
            assert (await reply).stop is StopReason.DONE
            assert model.paused is None


@every_provider
@pytest.mark.parametrize("then", ["error", "cut"])
async def test_interrupted_stream_is_retried_and_billed(provider, then):
    broken = ScriptedReply({"total": "wrong " * 20}, then=then)
    reply, calls, status = await run_exchange(provider, broken, REPLY, stream=True, probe=False)
    assert (json.loads(reply.text), len(calls), status.errors) == (REPLY, 2, {"server_error": 1})
    assert status.usage.output_tokens > reply.usage.output_tokens


@every_provider
async def test_error_body_with_status_200_is_retried(provider):
    reply, calls, _ = await run_exchange(provider, ScriptedError("error_in_200"), REPLY)
    assert (reply.stop, len(calls)) == (StopReason.DONE, 2)


@pytest.mark.parametrize(
    ("provider", "answer"),
    [
        ("vllm", ScriptedReply(REPLY, "abort")),
        ("sglang", ScriptedReply(REPLY, "server_interrupted")),
        ("gemini", ScriptedReply(REPLY, "PUP_LIMITED_DISABLED")),
        ("openai", ScriptedError((200, b"<html>Sign in</html>"))),
        ("openai", ScriptedError((200, []))),
        ("openai", ScriptedError((200, {"choices": []}))),
        ("openai", ScriptedError((200, {"choices": [{"message": {"content": 7}, "finish_reason": "stop"}]}))),
    ],
)
async def test_malformed_or_aborted_reply_is_retried(provider, answer):
    reply, calls, _ = await run_exchange(provider, answer, REPLY)
    assert (reply.stop, len(calls)) == (StopReason.DONE, 2)


async def test_unfinished_ollama_reply_with_a_repeated_token_is_a_loop():
    unfinished = {"message": {"role": "assistant", "content": '{"total": "' + "0" * 31}, "done": False}
    reply, *_ = await run_exchange("ollama", ScriptedError((200, unfinished)))
    assert reply.stop is StopReason.LOOP


@pytest.mark.parametrize("provider", sorted(API_KEY_PROVIDERS - {"anthropic"}))
@whole_and_streamed
async def test_logprobs_are_parsed(provider, stream):
    scripted = ScriptedReply("{}", tokens=[("{", -0.1, [("{", -0.1), ("[", -3.0)]), ("}", -0.5, [])])
    reply, *_ = await run_exchange(provider, scripted, request=build_request(logprobs=2), logprobs=True, stream=stream)
    assert [(token.text, token.logprob, list(token.top_logprobs)) for token in reply.tokens] == scripted.tokens


@pytest.mark.parametrize(
    "top_logprobs", [{}, {"top_logprobs": None}, {"top_logprobs": [{"token": "[", "logprob": None}]}]
)
async def test_top_logprobs_are_optional(top_logprobs):
    logprobs = {"content": [{"token": "{}", "logprob": -0.1} | top_logprobs]}
    body = {"choices": [{"message": {"content": "{}"}, "finish_reason": "stop", "logprobs": logprobs}]}
    reply, *_ = await run_exchange("vllm", ScriptedError((200, body)))
    assert [(token.text, list(token.top_logprobs)) for token in reply.tokens] == [("{}", [])]


@every_provider
async def test_temperature_and_logprobs_are_sent_only_to_self_hosted_servers(provider):
    _, [call], _ = await run_exchange(provider, REPLY, request=build_request(logprobs=2))
    assert ("'temperature': 0" in str(call.body)) == ("logprobs" in str(call.body)) == (provider in SELF_HOSTED)
    assert call.body.get("store") is (False if provider in ("openai", "azure", "gemini") else None)


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini"])
@whole_and_streamed
async def test_cost_counts_cached_tokens_once(provider, stream):
    prices = {"input": "2", "cached_input": "0.5", "output": "10"}
    scripted = ScriptedReply(REPLY, output_tokens=30, cached_tokens=40)
    reply, [call], _ = await run_exchange(provider, scripted, prices=prices, stream=stream)
    assert reply.usage.cost_usd == Decimal((call.size // 4 - 40) * 2 + 20 + 300) / 1_000_000


@pytest.mark.parametrize(
    ("provider", "constraint", "sent"),
    [
        ("vllm", Choice(("a", "b")), {"structured_outputs": {"choice": ["a", "b"]}}),
        ("vllm", Regex("[ab]"), {"structured_outputs": {"regex": "[ab]"}}),
        ("vllm", Grammar('root ::= "a"'), {"structured_outputs": {"grammar": 'root ::= "a"'}}),
        ("sglang", Regex("[ab]"), {"regex": "[ab]"}),
        ("sglang", Grammar('root ::= "a"'), {"ebnf": 'root ::= "a"'}),
        ("llamacpp", Choice(("a", 'b"')), {"grammar": r'root ::= "a" | "b\""'}),
        ("tgi", Choice(("a", "b.c")), {"response_format": {"type": "regex", "value": r"(a|b\.c)"}}),
    ],
)
async def test_text_constraints_use_the_providers_field(provider, constraint, sent):
    reply, [call], _ = await run_exchange(provider, "a", request=build_request(constraint=constraint))
    assert sent.items() <= call.body.items()
    assert (reply.text, reply.stop) == ("a", StopReason.DONE)


@pytest.mark.parametrize("provider", ["ollama", "openai", "anthropic", "gemini"])
async def test_choice_falls_back_to_a_schema(provider):
    request = build_request(constraint=Choice(("a", "b")))
    reply, [call], _ = await run_exchange(provider, {"value": "b"}, request=request)
    assert (reply.text, reply.stop) == ("b", StopReason.DONE)
    assert "'enum': ['a', 'b']" in str(call.body)
    reply, *_ = await run_exchange(provider, {"value": "c"}, request=request)
    assert reply.stop is StopReason.FAILED


async def test_unsupported_grammar_raises():
    with pytest.raises(SettingsError, match="openai takes no grammar"):
        await run_exchange("openai", request=build_request(constraint=Grammar('root ::= "a"')))


async def test_unsupported_schema_falls_back_and_is_reported():
    wide = JsonShape("wide", {"type": "object", "properties": {f"f{n}": {"type": "string"} for n in range(101)}})
    with ScriptedServer(provider="azure") as server:
        async with start_pool(server) as model:
            await model.complete_request(build_request(constraint=wide))
            [report] = await model.check_replicas([wide])
    assert server.calls[0].body["response_format"] == {"type": "json_object"}
    assert report.problem is None
    assert report.notes[0].startswith('wide falls to method "json"')


async def test_restore_data_reverses_the_schema_rewrite():
    with ScriptedServer() as server:
        async with start_pool(server) as model:
            assert model.restore_data(SHAPE, {"total": "1", "paid": None}) == {"total": "1"}


@pytest.mark.parametrize("provider", ["vllm", "sglang", "llamacpp", "tgi", "anthropic", "gemini"])
async def test_discovered_context_size_bounds_max_tokens(provider):
    with ScriptedServer(provider=provider, context_tokens=2000) as server:
        async with start_pool(server) as model:
            await model.complete_request(build_request(max_tokens=5000))
            assert model.capabilities.context_tokens == 2000
    assert server.calls[0].max_tokens < 2000


async def test_extra_body_is_merged():
    _, [call], _ = await run_exchange("ollama", REPLY, extra_body={"think": False, "options": {"seed": 1}})
    assert call.body["options"] == {"num_predict": 100, "num_ctx": 16384, "temperature": 0, "seed": 1}
    assert (call.body["think"], call.body["truncate"], call.body["shift"]) == (False, False, False)
