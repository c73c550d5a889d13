"""Rate limits and the spending cap, on real Redis."""

import asyncio
import time
import uuid
from decimal import Decimal

import pytest
from redis.asyncio import Redis, RedisCluster

import stack
from strictstream.core.errors import Unavailable
from strictstream.models.rate_limit import RateLimiter
from strictstream.models.settings import ModelSettings
from tests.models.helpers import build_request, send_requests, start_pool, wait_until
from tests.support.scripted import ScriptedReply, ScriptedServer

ONE_DOLLAR_PER_REQUEST = {"prices": {"input": 0, "output": 10_000}, "probe": False}


@pytest.fixture
def server():
    with ScriptedServer(lambda call: ScriptedReply({}, output_tokens=100)) as server:
        yield server


@pytest.fixture
async def redis(redis_url):
    async with Redis.from_url(redis_url) as client:
        yield client


@pytest.fixture
def name():
    return uuid.uuid4().hex


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("limit", [{"requests_per_minute": 20 * 60}, {"tokens_per_minute": 20 * 60 * 200}])
async def test_rate_limit_is_shared_by_all_workers(server, redis, name, limit, shared):
    settings = {"redis": redis if shared else None, "quota_name": name, "max_concurrency": 1, "probe": False, **limit}
    async with start_pool(server, **settings) as first, start_pool(server, **settings) as second:
        started = time.time()
        await asyncio.gather(send_requests(first, 18), send_requests(second if shared else first, 18))
    # 20 per second after a one-second burst. A slow machine only increases the duration.
    assert server.calls[0].size // 4 + 100 >= 200
    assert time.time() - started > (36 - 20 - 3) / 20


async def test_the_cap_pauses_every_worker_until_the_next_day(server, redis, name):
    settings = {
        "redis": redis,
        "quota_name": name,
        "max_usd_per_day": 3,
        "max_concurrency": 1,
        **ONE_DOLLAR_PER_REQUEST,
    }
    async with start_pool(server, **settings) as first, start_pool(server, **settings) as second:
        replies = send_requests(first, 4)
        await wait_until(lambda: first.paused == "spending_cap")
        await wait_until(lambda: second.paused == "spending_cap")
        other = send_requests(second, 1)
        assert (len(server.calls), second.get_status().spent_today_usd) == (3, 3)
        await redis.hincrby(f"strictstream:quota:v1:{name}", "day", -1)
        assert len(await replies) + len(await other) == 5


async def test_a_ledger_of_version_1_is_read(server, redis, name):
    today = (await redis.time())[0] // 86400
    ledger = {"requests": "1799060000.25", "tokens": "1799060001.5", "day": today, "nanodollars": "250500000000000"}
    await redis.hset(f"strictstream:quota:v1:{name}", mapping=ledger)
    async with start_pool(
        server, redis=redis, quota_name=name, max_usd_per_day=10**6, **ONE_DOLLAR_PER_REQUEST
    ) as model:
        await send_requests(model, 1)
        await send_requests(model, 1)
        assert model.get_status().spent_today_usd == Decimal(250502)


async def test_interactive_command_fails_at_the_spending_cap(server):
    async with start_pool(server, outage_timeout=3600, max_usd_per_day=1, **ONE_DOLLAR_PER_REQUEST) as model:
        await model.complete_request(build_request())
        with pytest.raises(Unavailable, match="max_usd_per_day"):
            await model.complete_request(build_request())


async def test_requests_wait_for_redis_and_no_spend_is_lost(server):
    with stack.Redis() as private:
        async with (
            Redis.from_url(private.url) as redis,
            start_pool(server, redis=redis, max_usd_per_day=9, **ONE_DOLLAR_PER_REQUEST) as model,
        ):
            await model.complete_request(build_request())
            private.stop()
            reply = send_requests(model, 1)
            await wait_until(lambda: model.paused == "redis")
            assert len(server.calls) == 1
            private.start()
            await reply
            assert model.get_status().spent_today_usd == 2


async def test_spending_cap_works_on_redis_cluster(server):
    bus = ["--cluster-port", str(stack.allocate_port())]  # The default port is in the ephemeral range.
    with stack.Redis(["--cluster-enabled", "yes", "--cluster-announce-ip", "127.0.0.1", *bus]) as node:
        async with Redis.from_url(node.url) as admin:
            await admin.execute_command("CLUSTER ADDSLOTSRANGE", 0, 16383)
            while (await admin.execute_command("CLUSTER INFO"))["cluster_state"] != "ok":  # noqa: ASYNC110
                await asyncio.sleep(0.1)
        async with (
            RedisCluster.from_url(node.url) as redis,
            start_pool(server, redis=redis, outage_timeout=60, max_usd_per_day=1, **ONE_DOLLAR_PER_REQUEST) as model,
        ):
            await model.complete_request(build_request())
            with pytest.raises(Unavailable, match="spending_cap"):
                await model.complete_request(build_request())


async def test_cancellation_during_a_redis_command_propagates(redis, name):
    limiter = RateLimiter(ModelSettings(provider="vllm", model="m", quota_name=name, requests_per_minute=1), redis)
    for iteration in range(600):
        task = asyncio.create_task(limiter.sync_ledger())
        for _ in range(iteration % 30):  # Cancel at each suspension point in turn.
            await asyncio.sleep(0)
        was_running = task.cancel()
        await asyncio.wait([task])
        assert task.cancelled() == was_running
