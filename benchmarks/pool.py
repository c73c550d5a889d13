"""Adaptive concurrency against scripted servers whose capacity changes, and the loss of a replica."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from typing import Any

import structlog
import uvloop

from benchmarks.tables import print_heading, print_row
from strictstream.models.call import JsonShape, Message, Request
from strictstream.models.pool import ModelPool
from strictstream.models.settings import ModelSettings
from strictstream.schema import load_schema
from tests.support.scripted import ScriptedProcess

SHAPE = JsonShape("invoice", load_schema("invoice").model_schema)
REQUEST = Request((Message("system", "Answer in JSON. " * 60), Message("user", "Made-up line. " * 150)), SHAPE, 500)
REPLY = {f"field_{number}": "made-up value" for number in range(14)}  # About a hundred tokens.
CAPACITIES = (64, 32, 64)
PHASE_SECONDS = 15


class LoadGenerator:
    """Keeps the pool saturated with requests."""

    def __init__(self, model: ModelPool) -> None:
        self.model = model
        self.completed = 0

    async def send_forever(self) -> None:
        while True:
            await self.model.complete_request(REQUEST)
            self.completed += 1

    async def measure_rate(self, seconds: float) -> float:
        before, started = self.completed, time.monotonic()
        await asyncio.sleep(seconds)
        return (self.completed - before) / (time.monotonic() - started)


@asynccontextmanager
async def start_load(*servers: ScriptedProcess, **settings: Any) -> AsyncIterator[LoadGenerator]:
    entry = ModelSettings(**servers[0].build_entry(urls=[server.url for server in servers], **settings))
    async with ModelPool(entry) as model, asyncio.TaskGroup() as group:  # A failed document ends the benchmark.
        await model.start([SHAPE])
        load = LoadGenerator(model)
        tasks = [group.create_task(load.send_forever()) for _ in range(2 * entry.max_concurrency)]
        yield load
        for task in tasks:
            task.cancel()


async def measure_capacity_change(when_full: str) -> list[str]:
    shares = []
    with ScriptedProcess(reply=REPLY, latency=1, spread="uneven", capacity=64, when_full=when_full) as server:
        async with start_load(server) as load:
            await load.measure_rate(2)
            for capacity in CAPACITIES:
                server.configure(capacity=capacity)
                shares.append(f"{await load.measure_rate(PHASE_SECONDS) / capacity:.0%}")
    return [when_full, *shares]


async def measure_replica_loss() -> list[str]:
    with ExitStack() as stack:
        servers = [stack.enter_context(ScriptedProcess(reply=REPLY, latency=1, spread="uneven")) for _ in range(3)]
        async with start_load(*servers, max_concurrency=96) as load:
            await load.measure_rate(1)
            before = await load.measure_rate(10)
            servers[0].kill()
            after = await load.measure_rate(10)
    return [f"{before:.0f}", f"{after:.0f}"]


async def main() -> None:
    # The scenarios mostly wait, so they run concurrently.
    rates, *rows = await asyncio.gather(measure_replica_loss(), *map(measure_capacity_change, ("queue", "429", "503")))
    print_heading("Response when full", *(f"Share of a capacity of {capacity}" for capacity in CAPACITIES))
    for cells in rows:
        print_row(*cells)
    print_heading("Calls a second with three replicas", "After one is killed, with no failed call")
    print_row(*rates)


if __name__ == "__main__":
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("error"))
    uvloop.run(main())
