"""The adaptive limit against simulated servers, in simulated time."""

import heapq
import random
from collections import deque

import pytest

from strictstream.models.concurrency import AdaptiveLimit

SPREADS = {
    "fixed": lambda rng: 1,
    "uneven": lambda rng: rng.uniform(0, 2),
    "long tail": lambda rng: rng.lognormvariate(-0.5, 1),
    "two sizes": lambda rng: rng.choice((0.2, 1.8)),
}


def run_simulation(
    ceiling, spread, *, capacity=lambda now: 10**6, work=lambda now: 1, when_full="queue", seconds=90, seed=1
):
    """Return the completed count and the limit for each second. A request takes `work` seconds on average."""
    limiter, rng = AdaptiveLimit(ceiling), random.Random(seed)
    running, queue, now, number = [], deque(), 0.0, 0
    completed, limits = [0] * seconds, [ceiling] * seconds

    def start_request(started, window):
        nonlocal number
        number += 1
        slowdown = max(1, (len(running) + 1) / capacity(now)) ** 1.5 if when_full == "thrash" else 1
        latency = SPREADS[spread](rng) * work(now) * slowdown + rng.uniform(0, 0.001)
        heapq.heappush(running, (now + latency, number, started, window))

    while now < seconds:
        while queue and len(running) < capacity(now):
            start_request(*queue.popleft())
        while (in_flight := len(running) + len(queue)) < limiter.limit:
            window = limiter.record_start(in_flight + 1)
            if len(running) < capacity(now) or when_full == "thrash":
                start_request(now, window)
            elif when_full == "queue":
                queue.append((now, window))
            else:
                limiter.record_rejection(in_flight)
                limiter.record_end(window, None)
        now, _, started, window = heapq.heappop(running)
        limiter.record_end(window, now - started)
        if now < seconds:
            completed[int(now)] += 1
            limits[int(now)] = limiter.limit
    return completed, limits


def compute_mean(values):
    return sum(values) / len(values)


def get_halved_capacity(now):
    return 64 if 30 <= now < 60 else 128


@pytest.mark.parametrize("spread", SPREADS)
@pytest.mark.parametrize("ceiling", [8, 64, 256, 1024])
def test_limit_stays_at_the_ceiling_for_a_healthy_server(ceiling, spread):
    _, limits = run_simulation(ceiling, spread, seconds=40_000 // ceiling)
    assert limits[0] == ceiling
    assert compute_mean(limits) > 0.99 * ceiling


@pytest.mark.parametrize("spread", SPREADS)
def test_longer_documents_do_not_lower_the_limit(spread):
    _, limits = run_simulation(256, spread, work=lambda now: 1 if now < 20 else 3, seconds=120)
    assert compute_mean(limits) > 0.96 * 256
    assert limits[-1] == 256


@pytest.mark.parametrize("spread", SPREADS)
@pytest.mark.parametrize("when_full", ["queue", "refuse"])
@pytest.mark.parametrize("ceiling", [128, 256])
def test_throughput_follows_a_capacity_that_halves_and_recovers(ceiling, when_full, spread):
    completed, _ = run_simulation(ceiling, spread, capacity=get_halved_capacity, when_full=when_full)
    for start, capacity in ((1, 128), (31, 64), (61, 128)):
        assert compute_mean(completed[start : start + 29]) > 0.9 * capacity


def test_queueing_lowers_the_limit_and_recovery_restores_it():
    _, limits = run_simulation(128, "uneven", capacity=lambda now: 32 if 20 <= now < 120 else 128, seconds=150)
    assert compute_mean(limits[90:120]) < 80
    assert limits[-1] == 128


def test_limit_drops_when_the_server_thrashes():
    completed, _ = run_simulation(
        128, "fixed", capacity=lambda now: 64 if now > 20 else 128, when_full="thrash", seconds=200
    )
    assert compute_mean(completed[100:]) > 0.9 * 64  # At the ceiling it would be 0.71.
