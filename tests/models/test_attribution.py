"""A failure is attributed to a document only after a controlled experiment."""

import asyncio
import json
import uuid
from contextlib import ExitStack

import pytest
from redis.asyncio import Redis

from strictstream.bootstrap import open_extractor
from strictstream.core.errors import DocumentError
from strictstream.core.outcome import Reason
from strictstream.local_runner import extract_source
from strictstream.models import retry
from strictstream.models.call import Grammar, StopReason
from strictstream.models.errors import ContextOverflowError
from tests.models.helpers import build_request, send_requests, start_pool, wait_until
from tests.support.pipeline import build_settings
from tests.support.scripted import ScriptedError, ScriptedReply, ScriptedServer

pytestmark = [pytest.mark.usefixtures("short_delays"), pytest.mark.timeout(90)]

REPLY = {"total": "4.20", "paid": True}
LONG_REPLY = {"total": "4" * 300, "paid": True}
CRASH = "@@fault crash@@"


async def complete_all(model, texts):
    """Return the stop value or the dead-letter reason of each text."""
    results = await asyncio.gather(
        *(model.complete_request(build_request(text)) for text in texts), return_exceptions=True
    )
    return [result.reason if isinstance(result, DocumentError) else result.stop for result in results]


@pytest.mark.parametrize(
    ("replica_count", "behavior"),
    [(1, {}), (1, {"restart_fault": "503"}), (1, {"restart_seconds": 0}), (3, {})],
    ids=["direct", "behind_gateway", "instant_restart", "three_replicas"],
)
async def test_crashing_document_is_rejected_and_concurrent_documents_finish(replica_count, behavior):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(ScriptedServer(reply=REPLY, latency=0.05, **behavior)) for _ in range(replica_count)
        ]
        async with start_pool(*servers) as model:
            results = await complete_all(model, ["good"] * 15 + [CRASH] + ["good"] * 15)
    assert results == [StopReason.DONE] * 15 + [Reason.REJECTED] + [StopReason.DONE] * 15
    if "restart_seconds" not in behavior:
        assert sum(server.counts["crashes"] for server in servers) <= 6


async def test_crashing_document_in_another_worker_rejects_no_good_document(redis_url):
    with ScriptedServer(reply=REPLY, latency=0.5) as server:
        settings = {"quota_name": uuid.uuid4().hex}
        async with (
            Redis.from_url(redis_url) as redis,
            start_pool(server, redis=redis, **settings) as first,
            start_pool(server, redis=redis, **settings) as second,
        ):
            results = await asyncio.gather(complete_all(first, ["good"] * 2), complete_all(second, [CRASH]))
    assert results == [[StopReason.DONE] * 2, [Reason.REJECTED]]


async def test_fallback_request_of_a_crashing_document_starts_in_isolation():
    with ScriptedServer(provider="vllm") as server:
        async with start_pool(server) as model:
            for crash_request in (build_request(CRASH, Grammar('root ::= "a"')), build_request(CRASH)):
                with pytest.raises(DocumentError, match="crashes"):
                    await model.complete_request(crash_request)
    assert server.counts["crashes"] == 7


async def test_server_that_crashes_on_every_schema_rejects_no_document():
    with ScriptedServer(reply=REPLY, restart_seconds=0.1) as server:
        async with start_pool(server, probe=False) as model:
            server.configure(screen=lambda call: call.schema and ScriptedError("crash"))
            replies = send_requests(model, 2)
            await wait_until(lambda: server.counts["crashes"] > 25)
            server.configure(screen=None)
            assert len(await replies) == 2


async def test_gateway_timeout_on_long_replies_rejects_no_document():
    with ScriptedServer(lambda call: LONG_REPLY if "long" in call.text else REPLY, max_reply_tokens=30) as server:
        async with start_pool(server) as model:
            results = asyncio.create_task(complete_all(model, (["long"] * 4 + ["short"]) * 20))
            while not results.done() and server.counts["document"] < 80 * 12:
                await model.complete_request(build_request("short"))
                await asyncio.sleep(0.05)
            server.configure(max_reply_tokens=10_000)
            assert await results == [StopReason.DONE] * 100


async def test_server_error_on_large_inputs_rejects_no_document():
    with ScriptedServer(reply=REPLY, screen=lambda call: call.size > 3000 and ScriptedError("500")) as server:
        async with start_pool(server) as model:
            results = asyncio.create_task(complete_all(model, ["long " * 1000]))
            while not results.done() and sum(call.size > 3000 for call in server.calls) < 50:
                await model.complete_request(build_request("short"))
                await asyncio.sleep(0.02)
            server.configure(screen=None)
            assert await results == [StopReason.DONE]


async def test_permanent_size_limit_splits_the_document(monkeypatch):
    monkeypatch.setattr(retry, "_SIZE_LIMIT_SECONDS", 0.5)
    with ScriptedServer(lambda call: LONG_REPLY if "long" in call.text else REPLY, max_reply_tokens=30) as server:
        async with start_pool(server) as model:
            reply = asyncio.create_task(model.complete_request(build_request("long")))
            while not reply.done():
                await model.complete_request(build_request("short"))
                await asyncio.sleep(0.02)
            assert isinstance(reply.exception(), ContextOverflowError)


@pytest.mark.parametrize("status", [400, 500])
@pytest.mark.parametrize(
    "text",
    [
        "Credit balance 4.20",
        "invalid_api_key model_not_found rate_limit",
        "The maximum context length is 4",
        '"code":"content_filter"',
        "token repeat limit reached",
    ],
)
async def test_text_quoted_in_an_error_does_not_affect_classification(status, text):
    def echo_document(call):
        return ScriptedError((status, {"error": {"message": f"Cannot process: {call.text}"}}))

    with ScriptedServer(echo_document) as server:
        async with start_pool(server) as model:
            assert await complete_all(model, [text]) == [Reason.REJECTED]
            assert set(model.get_status().errors) == {"request_refused" if status == 400 else "server_error"}


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (
            {"code": 403, "message": "Flagged.", "metadata": {"reasons": ["x"], "flagged_input": "y"}},
            StopReason.REFUSED,
        ),
        ({"type": "permission_error", "message": "Blocked by a guardrail."}, Reason.REFUSAL),
    ],
)
async def test_moderation_403_is_a_refusal(error, expected):
    with ScriptedServer(
        lambda call: ScriptedError((403, {"error": error})) if "flagged" in call.text else REPLY
    ) as server:
        async with start_pool(server) as model:
            assert await complete_all(model, ["flagged", "good"]) == [expected, StopReason.DONE]
            assert "bad_key" not in model.get_status().errors


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ((403, {"error": {"type": "permission_error"}}), "bad_key"),
        (
            (400, {"error": {"status": "FAILED_PRECONDITION", "message": "User location is not supported."}}),
            "unsupported_region",
        ),
    ],
)
async def test_account_error_on_every_request_pauses_intake(fault, cause):
    with ScriptedServer(reply=REPLY) as server:
        async with start_pool(server) as model:
            server.configure(fault=fault)
            replies = send_requests(model, 3)
            await wait_until(lambda: model.paused == cause, 20)
            server.configure(fault=None)
            assert len(await replies) == 3


async def test_vllm_maximum_model_length_error_is_an_overflow():
    message = "The decoder prompt (length 9) is longer than the maximum model length of 8."
    with ScriptedServer(lambda call: ScriptedError((400, {"error": {"message": message}})), provider="vllm") as server:
        async with start_pool(server) as model:
            with pytest.raises(ContextOverflowError):
                await model.complete_request(build_request())
    assert len(server.calls) == 1


@pytest.mark.parametrize("status", [200, 500])
async def test_ollama_token_repeat_limit_is_a_loop(status):
    error = ScriptedError((status, {"error": "prediction aborted, token repeat limit reached"}))
    with ScriptedServer(lambda call: error, provider="ollama") as server:
        async with start_pool(server) as model:
            assert await complete_all(model, ["good"]) == [StopReason.LOOP]


@pytest.mark.parametrize("stream", [False, True])
async def test_anthropic_schema_enforcement_failure_is_retried(stream):
    responses = iter([ScriptedReply({"total": "wrong"}, "schema_enforcement_failed"), REPLY])
    with ScriptedServer(lambda call: next(responses), provider="anthropic") as server:
        async with start_pool(server, stream=stream) as model:
            assert json.loads((await model.complete_request(build_request())).text) == REPLY


@pytest.mark.parametrize("unconstrained", ["The total is 4.20.", {"sum": 4.2}, ScriptedReply("Let me see", "length")])
async def test_documents_wait_while_a_restarted_server_does_not_enforce_schemas(unconstrained):
    content = unconstrained
    with ScriptedServer(lambda call: content) as server:
        async with start_pool(server) as model:
            server.configure(enforces=False)  # No request observes the restart.
            replies = send_requests(model, 20)
            await wait_until(
                lambda: replies.done() or (model.paused == "not_enforcing" and not model.get_status().in_flight)
            )
            content = REPLY
            server.configure(enforces=True)
            assert [reply.text for reply in await replies] == [ScriptedReply(REPLY).text] * 20


async def test_documents_wait_while_a_restarted_server_does_not_enforce_grammars():
    content = "free text"
    with ScriptedServer(lambda call: content, provider="vllm") as server:
        async with start_pool(server) as model:
            server.configure(grammars=False)
            bound = build_request(constraint=Grammar('root ::= "a"'), matches_grammar=lambda text: text == "a")
            reply = asyncio.create_task(model.complete_request(bound))
            await wait_until(lambda: reply.done() or model.paused == "not_enforcing")
            content = "a"
            server.configure(grammars=True)
            assert (await reply).text == "a"


async def test_replica_is_probed_after_a_restart_before_it_gets_a_document():
    with ScriptedServer(reply=REPLY) as server:
        async with start_pool(server) as model:
            server.kill()
            replies = send_requests(model, 20)
            await wait_until(lambda: model.get_status().errors.get("unreachable", 0) > 22)
            server.configure(enforces=False)
            server.start()
            await wait_until(lambda: replies.done() or model.paused == "not_enforcing")
            assert server.calls == []
            server.configure(enforces=True)
            assert len(await replies) == 20


async def test_extraction_waits_while_a_restarted_server_does_not_enforce_grammars():
    with ScriptedServer(reply="The total is 4.20.", provider="vllm") as server:
        async with open_extractor(build_settings(server, bind=True)) as extractor:
            server.configure(grammars=False)
            probe_count = server.counts["probe"]
            result = asyncio.create_task(extract_source(extractor, "Corner Shop\n2026-03-01\nTotal 4.20 EUR"))
            await wait_until(lambda: result.done() or server.counts["probe"] > probe_count + 6)
            assert not result.done()
            assert [bool(call.grammar) for call in server.calls] == [True]
            result.cancel()
            await asyncio.wait([result])
