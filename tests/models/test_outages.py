"""An outage delays documents and never fails them; a poison document is rejected."""

import asyncio

import pytest
from structlog.testing import capture_logs

from strictstream.core.errors import DocumentError, Unavailable
from strictstream.core.outcome import Reason
from strictstream.models.call import Grammar, StopReason
from strictstream.models.errors import ContextOverflowError
from tests.models.helpers import build_request, send_requests, start_pool, wait_until
from tests.support.scripted import ScriptedError, ScriptedReply, ScriptedServer

pytestmark = pytest.mark.usefixtures("short_delays")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("503", "overloaded"),
        ("500", "server_error"),
        ("429", "rate_limited"),
        ("400", "request_refused"),
        ("error_in_200", "server_error"),
        ("hang", "timeout"),
        ("reset", "unreachable"),
        ("bad_key", "bad_key"),
        ("no_credit", "no_credit"),
    ],
)
async def test_outage_fails_no_request_and_sends_only_pings(fault, cause):
    with ScriptedServer() as server:
        async with start_pool(server, timeout_seconds=0.4) as model:
            server.configure(fault=fault)
            replies = send_requests(model, 40)
            await wait_until(
                lambda: model.paused == cause and server.counts["ping"] > 2 and not model.get_status().in_flight
            )
            documents, pings = server.counts["document"], server.counts["ping"]
            await wait_until(lambda: server.counts["ping"] > pings + 2)
            assert server.counts["document"] == documents
            server.configure(fault=None)
            assert {reply.stop for reply in await replies} == {StopReason.DONE}
            assert model.paused is None


async def test_lost_requests_are_retried_before_the_timeout():
    with ScriptedServer() as server:
        async with start_pool(server, timeout_seconds=3600) as model:
            server.configure(fault="hang")
            replies = send_requests(model, 3)
            await wait_until(lambda: server.counts["ping"] > 2)
            server.configure(fault=None)
            assert len(await replies) == 3


async def test_slow_request_is_not_cancelled_when_pings_are_slow():
    with ScriptedServer(own_latency=0.4) as server:
        async with start_pool(server, probe=False) as model:
            await model.complete_request(build_request("@@delay 2.5@@"))
            assert server.counts["ping"] > 1
            assert len(server.calls) == 1


async def test_outage_timeout_ignores_slow_start_up():
    with ScriptedServer(own_latency=0.5) as server:
        async with start_pool(server, outage_timeout=0.1, method="text") as model:
            assert model.paused is None


async def test_server_queue_time_does_not_count_towards_the_timeout():
    with ScriptedServer(provider="ollama", capacity=4, latency=0.2) as server:
        async with start_pool(server, timeout_seconds=1.2) as model:
            replies = await send_requests(model, 40)
            assert max(reply.seconds for reply in replies) > 1.2
            assert model.get_status().errors == {}


@pytest.mark.parametrize("fault", ["500", "503", "400", "reset", "error_in_200", "hang"])
async def test_single_poison_request_is_rejected(fault):
    with ScriptedServer() as server:
        async with start_pool(server, timeout_seconds=0.3 if fault == "hang" else 60) as model:
            with pytest.raises(DocumentError) as raised:
                await model.complete_request(build_request(f"@@fault {fault}@@" + " filler" * 500))
            assert raised.value.reason is Reason.REJECTED
            assert (await model.complete_request(build_request())).stop is StopReason.DONE
    canary = next(call for call in server.all_calls if call.kind == "canary")
    assert canary.size == pytest.approx(server.calls[0].size, rel=0.02)
    assert (canary.schema, canary.max_tokens) == (server.calls[0].schema, server.calls[0].max_tokens)


async def test_poison_request_does_not_fail_concurrent_requests():
    with ScriptedServer(latency=0.005) as server:
        async with start_pool(server, max_concurrency=8) as model:
            texts = ["@@fault 500@@" if number % 50 == 0 else "fine" for number in range(200)]
            results = await asyncio.gather(
                *(model.complete_request(build_request(text)) for text in texts), return_exceptions=True
            )
    assert [isinstance(result, DocumentError) for result in results] == [text != "fine" for text in texts]


async def test_refused_grammar_is_a_document_error():
    with ScriptedServer(lambda call: ScriptedError("400"), provider="vllm") as server:
        async with start_pool(server) as model:
            with pytest.raises(DocumentError):
                await model.complete_request(build_request(constraint=Grammar('root ::= "from the document"')))


@pytest.mark.parametrize("fault", ["500", "503"])
async def test_random_failures_reject_no_document(fault):
    with ScriptedServer() as server:
        async with start_pool(server) as model:
            server.configure(fault=fault, fault_rate=0.5)
            assert len(await send_requests(model, 500)) == 500


async def test_no_document_is_rejected_when_all_fail_and_canaries_pass():
    broken = True
    with ScriptedServer(lambda call: ScriptedError("400") if broken else {}) as server:
        async with start_pool(server, max_concurrency=32) as model:
            replies = send_requests(model, 40)
            await wait_until(lambda: model.paused == "request_refused" and server.counts["canary"] > 40 * 6)
            broken = False
            assert len(await replies) == 40


async def test_a_schema_that_the_server_stops_accepting_pauses_intake():
    with ScriptedServer(screen=lambda call: call.schema and ScriptedError("400")) as server:
        async with start_pool(server, probe=False) as model:
            reply = asyncio.create_task(model.complete_request(build_request()))
            await wait_until(lambda: model.paused == "request_refused" and server.counts["canary"] > 12)
            server.configure(screen=None)
            assert (await reply).stop is StopReason.DONE
            assert model.paused is None


async def test_unrecognized_size_error_is_an_overflow():
    with ScriptedServer(screen=lambda call: call.size > 3000 and ScriptedError("400")) as server:
        async with start_pool(server) as model:
            with pytest.raises(ContextOverflowError):
                await model.complete_request(build_request("long " * 1000))


async def test_stalled_stream_is_retried():
    responses = iter([ScriptedReply("x" * 40, then="stall"), "{}"])
    with ScriptedServer(lambda call: next(responses)) as server:
        async with start_pool(server, stream=True, stall_seconds=0.1) as model:
            assert (await model.complete_request(build_request())).text == "{}"


async def test_looping_stream_is_aborted():
    with ScriptedServer(lambda call: ScriptedReply('{"total": "' + "and so on " * 200, then="stall")) as server:
        async with start_pool(server, stream=True, stall_seconds=3600) as model:
            reply = await model.complete_request(build_request())
    assert reply.stop is StopReason.LOOP
    assert reply.usage.output_tokens > 0


async def test_outage_timeout_error_names_the_cause_and_address():
    with ScriptedServer() as server:
        async with start_pool(server, outage_timeout=0.2) as model:
            server.kill()
            with pytest.raises(Unavailable, match=f"{server.port}.*unreachable.*is the server running"):
                await model.complete_request(build_request())


async def test_rotated_key_file_is_reloaded(tmp_path):
    key_file = tmp_path / "key"
    key_file.write_text("\ufeffold\r\n")
    accepted = "Bearer old"
    with ScriptedServer(
        screen=lambda call: call.headers["authorization"] != accepted and ScriptedError("bad_key")
    ) as server:
        async with start_pool(server, api_key_file=key_file) as model:
            accepted = "Bearer new"
            reply = asyncio.create_task(model.complete_request(build_request()))
            await wait_until(lambda: model.paused == "bad_key")
            key_file.write_text("new\n")
            assert (await reply).stop is StopReason.DONE


async def test_cancelled_requests_release_their_slots():
    with ScriptedServer() as server:
        async with start_pool(server, max_concurrency=2) as model:
            stuck = send_requests(model, 6, "@@delay 3600@@")
            await wait_until(lambda: model.get_status().queued == 4)
            stuck.cancel()
            await asyncio.wait([stuck])
            assert isinstance(stuck.exception(), asyncio.CancelledError)
            assert len(await send_requests(model, 6)) == 6
            assert (model.get_status().in_flight, model.get_status().queued) == (0, 0)


@pytest.mark.parametrize("status", [400, 401, 500])
async def test_neither_the_key_nor_the_document_is_logged(status, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "sk-private")

    def echo_request(call):
        return ScriptedError(
            (status, {"error": {"message": f"{call.headers['authorization']} {call.path} {call.text}"}})
        )

    with ScriptedServer(echo_request) as server, capture_logs() as logs:
        async with start_pool(
            server, api_key_env="MODEL_KEY", urls=[f"{server.url}?key=also-private"], outage_timeout=30
        ) as model:
            with pytest.raises((DocumentError, Unavailable)) as raised:
                await model.complete_request(build_request("Confidential Ltd"))
            logged = str([logs, model.get_status(), raised.value if status == 401 else ""])
    assert logs
    assert "private" not in logged + str(raised.value)
    assert "Confidential" not in logged
