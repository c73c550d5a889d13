import asyncio
from itertools import groupby

from strictstream.core.batching import BATCH_SIZE, BatchGate, yield_to_batch


async def run_steps(gate, number, log):
    await gate.wait_for_batch()
    for step in "abc":
        log.append((step, number))
        await yield_to_batch()


def list_runs(log):
    return [(step, len(list(entries))) for step, entries in groupby(log, key=lambda entry: entry[0])]


async def test_a_burst_runs_each_step_for_one_batch_at_a_time_in_arrival_order():
    gate, log = BatchGate(lambda: 0), []
    await asyncio.gather(*(run_steps(gate, number, log) for number in range(BATCH_SIZE + 5)))
    assert list_runs(log) == [(step, size) for size in (BATCH_SIZE, 5) for step in "abc"]
    assert [number for step, number in log if step == "a"] == list(range(BATCH_SIZE + 5))


async def test_a_partial_batch_lingers_only_if_enough_arrivals_are_expected(monkeypatch):
    monkeypatch.setattr("strictstream.core.batching._LINGER_SECONDS", 0.2)
    for expected_count, sizes in ((BATCH_SIZE, [2]), (BATCH_SIZE - 1, [1, 1])):
        gate, log = BatchGate(lambda count=expected_count: count), []
        first = asyncio.create_task(run_steps(gate, 0, log))
        for _ in range(50):
            await asyncio.sleep(0)
        await asyncio.gather(first, run_steps(gate, 1, log))
        assert list_runs(log) == [(step, size) for size in sizes for step in "abc"]


async def test_a_cancelled_task_does_not_block_its_batch():
    gate, log = BatchGate(lambda: BATCH_SIZE), []
    cancelled, other = (asyncio.create_task(run_steps(gate, number, log)) for number in range(2))
    await asyncio.sleep(0)
    cancelled.cancel()
    await other
    assert log == [(step, 1) for step in "abc"]
