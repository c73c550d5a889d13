"""Start-up probes, load balancing and discovery."""

import asyncio
import socket
from contextlib import ExitStack

import pytest

from strictstream.core.errors import SettingsError
from strictstream.models.balancer import resolve_host
from strictstream.models.pool import ModelPool
from strictstream.models.probes import CapabilityProber
from strictstream.models.settings import ModelSettings
from tests.models.helpers import SHAPE, build_request, send_requests, start_pool, wait_until
from tests.support.scripted import ScriptedError, ScriptedServer

pytestmark = pytest.mark.usefixtures("short_delays")


@pytest.fixture
def servers():
    with ExitStack() as stack:
        yield [stack.enter_context(ScriptedServer(latency=0.02)) for _ in range(3)]


def get_health(model):
    return [replica.healthy for replica in model.get_status().replicas]


async def test_one_replica_that_ignores_constraints_stops_start_up(servers):
    servers[1].configure(enforces=False)
    with pytest.raises(SettingsError, match=f'{servers[1].port}.*does not enforce.*method = "tool"'):
        async with start_pool(*servers):
            pass


async def test_refused_schema_fails_start_up_with_the_servers_message():
    refusal = ScriptedError((400, {"error": {"message": "Grammar error: no booleans"}}))
    with (
        ScriptedServer(screen=lambda call: "paid" in str(call.schema) and refusal) as server,
        pytest.raises(SettingsError, match="refuses the schema made-up receipt: Grammar error: no booleans"),
    ):
        async with start_pool(server):
            pass


@pytest.mark.parametrize("grammars", [True, False])
async def test_grammars_are_enabled_only_if_the_probe_passes(grammars):
    with ScriptedServer(provider="vllm", grammars=grammars) as server:
        async with start_pool(server) as model:
            assert model.capabilities.grammar is grammars


async def test_without_the_probe_start_up_makes_no_call():
    with ScriptedServer(enforces=False) as server:
        async with start_pool(server, probe=False):
            assert server.all_calls == []


@pytest.mark.parametrize("fault", ["reset", "503", "hang", "bad_key"])
async def test_a_worker_waits_for_a_server_that_is_down_at_start_up(fault):
    with ScriptedServer(fault=fault) as server:
        async with ModelPool(ModelSettings(**server.build_entry())) as model:
            started = asyncio.create_task(model.start([SHAPE]))
            await wait_until(lambda: server.counts["ping"] > 1)
            assert model.paused
            assert not started.done()
            server.configure(fault=None)
            await started
            assert server.counts["probe"] == 2


async def test_bad_key_fails_an_interactive_command_immediately():
    with ScriptedServer(fault="bad_key") as server, pytest.raises(SettingsError, match="check the key"):
        async with start_pool(server, outage_timeout=3600):
            pass


async def test_late_replica_is_probed_before_it_gets_a_document(servers):
    late = servers[2]
    late.kill()
    async with start_pool(*servers) as model:
        late.configure(enforces=False)
        late.start()
        await wait_until(lambda: model.get_status().replicas[2].cause == "not_enforcing")
        await send_requests(model, 30)
        assert late.calls == []


async def test_check_reports_on_each_replica(servers):
    servers[1].configure(fault="no_credit")
    servers[2].kill()
    async with ModelPool(ModelSettings(**servers[0].build_entry(urls=[server.url for server in servers]))) as model:
        good, no_credit, down = await model.check_replicas([SHAPE])
    assert (good.url, good.problem) == (servers[0].url, None)
    assert "credit" in no_credit.problem
    assert "is the server running" in down.problem


async def test_killed_replica_fails_no_request_and_rejoins(servers):
    async with start_pool(*servers, max_concurrency=30) as model:
        replies = send_requests(model, 600)
        await wait_until(lambda: servers[0].counts["answered"] > 30)
        servers[0].kill()
        assert len(await replies) == 600
        assert (get_health(model), model.paused) == ([False, True, True], None)
        servers[0].start()
        await wait_until(lambda: all(get_health(model)))
        before = len(servers[0].calls)
        await send_requests(model, 30)
        assert len(servers[0].calls) > before


async def test_a_document_that_two_replicas_fail_on_goes_to_the_third():
    with (
        ScriptedServer(lambda call: ScriptedError("500")) as first,
        ScriptedServer(lambda call: ScriptedError("500")) as second,
        ScriptedServer(reply="third") as third,
    ):
        async with start_pool(first, second, third) as model:
            assert (await model.complete_request(build_request())).text == "third"


async def test_prefix_affinity_yields_to_load(servers):
    async with start_pool(*servers) as model:
        for _ in range(5):
            await model.complete_request(build_request(prefix="invoice"))
        assert sorted(len(server.calls) for server in servers) == [0, 0, 5]
        pending = [
            asyncio.create_task(model.complete_request(build_request("@@delay 3600@@", prefix="invoice")))
            for _ in range(90)
        ]
        await wait_until(lambda: model.get_status().in_flight == 90)
        assert max(replica.in_flight for replica in model.get_status().replicas) <= 34
        for task in pending:
            task.cancel()


async def test_llamacpp_concurrency_is_twice_its_slots():
    with ScriptedServer(provider="llamacpp", capacity=4) as server:
        async with start_pool(server) as model:
            assert model.max_concurrency == 8


async def test_replicas_follow_dns_and_are_kept_when_it_fails():
    addresses = ["127.0.0.1"]

    async def resolve_host(host):
        assert host == "models.test"
        if not addresses:
            raise socket.gaierror
        return list(addresses)

    with (
        ScriptedServer() as first,
        ScriptedServer(reply={"total": "1", "paid": True}, host="127.0.0.2", port=first.port) as second,
    ):
        entry = first.build_entry(urls=[f"http://models.test:{first.port}/v1"], discover=True)
        async with ModelPool(ModelSettings(**entry), resolver=resolve_host) as model:
            await model.start([SHAPE])
            leaving = asyncio.create_task(model.complete_request(build_request("@@delay 0.4@@")))
            await wait_until(lambda: first.calls)
            addresses[:] = ["127.0.0.2"]
            await wait_until(
                lambda: [(each.url, each.healthy) for each in model.get_status().replicas] == [(second.url, True)]
            )
            addresses.clear()
            await leaving
            await model.complete_request(build_request())
            assert model.get_status().errors == {}
    assert (len(first.calls), len(second.calls), second.counts["probe"]) == (1, 1, 2)
    assert second.calls[0].headers["host"] == f"models.test:{first.port}"


async def test_removed_replica_stays_open_while_its_last_reply_is_verified(monkeypatch):
    addresses, resolution_count = ["127.0.0.1"], 0
    reprobe_replica = CapabilityProber._reprobe_replica

    async def resolve_host(host):
        nonlocal resolution_count
        resolution_count += 1
        return list(addresses)

    async def reprobe_after_removal(*arguments):
        addresses[:] = ["127.0.0.2"]
        expected_count = resolution_count + 2
        await wait_until(lambda: resolution_count >= expected_count)
        await reprobe_replica(*arguments)

    monkeypatch.setattr(CapabilityProber, "_reprobe_replica", reprobe_after_removal)
    with ScriptedServer() as first, ScriptedServer(host="127.0.0.2", port=first.port) as second:
        entry = first.build_entry(urls=[f"http://models.test:{first.port}/v1"], discover=True)
        async with ModelPool(ModelSettings(**entry), resolver=resolve_host) as model:
            await model.start([SHAPE])
            await model.complete_request(build_request())  # The default reply violates the schema.
    assert (addresses, len(first.calls), len(second.calls)) == (["127.0.0.2"], 1, 0)


async def test_resolver_returns_one_address_family():
    assert set(await resolve_host("localhost")) == {"127.0.0.1"}
