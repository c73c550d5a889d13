"""How near one worker comes to concurrency ÷ latency, and how much latency it adds, on real Kafka and Redis.

    python -m benchmarks.throughput          the main cases, in about a minute
    python -m benchmarks.throughput --all    every concurrency, spread and partition count

A real `strictstream run` calls a scripted model that takes a second on average. An event counts when a
read_committed reader has it. Rates are taken in the steady state, after the worker has warmed up.
"""

import argparse
import json
import math
import random
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import psutil

from stack import shared
from strictstream.stream.kafka.reader import TopicReader
from tests.support.pipeline import write_settings
from tests.support.scripted import ScriptedProcess
from tests.support.topics import Topics
from tests.support.workers import ORDER_SCHEMA, WorkerProcess

LATENCY = 1.0
FILLER = "Please deliver to the loading bay at the back of the building, and ring twice.\n" * 24  # To make 2 kB.


@dataclass(frozen=True)
class Scenario:
    concurrency: int
    long_tail: bool = False
    partitions: int = 1
    one_key: bool = False

    def __str__(self) -> str:
        spread, keys = "long tail" if self.long_tail else "fixed", "one key" if self.one_key else "1,000 keys"
        return f"{self.concurrency:5} in flight  {spread:9}  {self.partitions:2} partitions  {keys:10}"


def generate_delays(scenario: Scenario) -> Iterator[float]:
    """The long tail is log-normal, its slowest eleven times the mean. Each 256 have the exact mean, to cut noise."""
    block = [1.0]
    if scenario.long_tail:
        block = [math.exp(statistics.NormalDist().inv_cdf((n + 0.5) / 256)) for n in range(256)]
    scale, rng = LATENCY / statistics.mean(block), random.Random(0)
    while True:
        rng.shuffle(block)
        yield from (delay * scale for delay in block)


def generate_documents(topics: Topics, scenario: Scenario, count: int) -> Iterator:
    for number, delay in zip(range(count), generate_delays(scenario), strict=False):
        text = f'Order N{number}\n{FILLER}@@reply {{"number": "N{number}"}}@@ @@delay {delay:.4f}@@'
        yield topics.build_document(
            text, id=str(number), key="hot" if scenario.one_key else f"customer-{number % 1000}"
        )


@contextmanager
def start_pipeline(scenario: Scenario, backlog: int) -> Iterator[tuple[Topics, WorkerProcess, TopicReader]]:
    with (
        tempfile.TemporaryDirectory() as directory,
        Topics(shared.ensure_kafka().bootstrap, partitions=scenario.partitions) as topics,
        ScriptedProcess() as model,
    ):
        Path(directory, "order.json").write_text(ORDER_SCHEMA)
        tables = {
            "kafka": topics.table,
            "redis": {"url": shared.ensure_redis().url},
            "worker": {"id_days": 0.01, "business_key_days": 0.01},  # So as to leave nothing in Redis for long.
            "verification": {"mode": "rules"},
            "extraction": {"schema": "order.json"},
            "models": [model.build_entry(max_concurrency=scenario.concurrency)],
        }
        topics.write(generate_documents(topics, scenario, backlog))
        with (
            TopicReader(topics.settings, [topics.settings.output_topic]) as events,
            WorkerProcess(write_settings(Path(directory), tables)) as worker,
        ):
            yield topics, worker, events


def collect_arrivals(worker: WorkerProcess, events: TopicReader, count: int) -> list[tuple[float, bytes]]:
    seen: list[tuple[float, bytes]] = []
    while len(seen) < count:
        assert worker.running, worker.log
        batch = events.poll_records()
        seen += [(time.monotonic(), record.value or b"") for record in batch]
    return seen


def measure_rate(scenario: Scenario) -> None:
    # In multiples of the concurrency, each about a second's worth. Under a long tail the queues take longer to fill.
    warm_up, measured = (12, 24) if scenario.long_tail else (4, 8)
    warm_up, measured = warm_up * scenario.concurrency, measured * scenario.concurrency
    with start_pipeline(scenario, backlog=2 * (warm_up + measured)) as (_, worker, events):
        seen = collect_arrivals(worker, events, warm_up)
        process = psutil.Process(worker.process.pid)
        cpu, warm = sum(process.cpu_times()[:2]), len(seen)
        seen += collect_arrivals(worker, events, warm_up + measured - warm)
        cpu, memory = (sum(process.cpu_times()[:2]) - cpu) / (len(seen) - warm), process.memory_info().rss
    # Events come in bursts, so the rate is averaged over every stretch of half the measured events.
    times, half = [at for at, _ in seen[warm_up:]], measured // 2
    per_second = half / statistics.mean(times[n + half] - times[n] for n in range(half))
    share = per_second * LATENCY / scenario.concurrency
    print(
        f"{scenario}  {per_second:7.1f}/s  {share:6.1%} of the limit  {cpu * 1000:.2f} ms CPU each  {memory >> 20} MB"
    )


def measure_latency(scenario: Scenario, seconds: int = 10) -> None:
    """At half load: from just before a document is sent until its event is read, less the model's second."""
    per_second, warm_up = scenario.concurrency / LATENCY / 2, 3
    count = int(per_second * (warm_up + seconds))
    sent = {}
    with start_pipeline(scenario, backlog=0) as (topics, worker, events):
        topics.send_document('Order N0 @@reply {"number": "N0"}@@')
        collect_arrivals(worker, events, 1)

        def send_documents() -> None:
            started_at = time.monotonic()
            for number, record in enumerate(generate_documents(topics, scenario, count)):
                time.sleep(max(0, started_at + number / per_second - time.monotonic()))
                sent[number] = time.monotonic()
                topics.producer.produce(**record._asdict())
            topics.producer.flush()

        (feeder := threading.Thread(target=send_documents)).start()
        seen = {int(json.loads(value)["id"]): at for at, value in collect_arrivals(worker, events, count)}
        feeder.join()
    added = [(seen[n] - sent[n] - LATENCY) * 1000 for n in range(int(per_second * warm_up), count)]
    percentiles = statistics.quantiles(added, n=100)
    print(f"{scenario}  at half load adds {percentiles[49]:.0f} ms at p50 and {percentiles[98]:.0f} ms at p99")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--all", action="store_true", help="takes about ten minutes")
    if parser.parse_args().all:
        sizes, spreads = (64, 256, 1024), (False, True)
        scenarios = [Scenario(*each) for each in product(sizes, spreads, (1, 12))]
        scenarios += [Scenario(size, long_tail, one_key=True) for size, long_tail in product(sizes, spreads)]
    else:
        sizes, scenarios = (256,), [Scenario(256, partitions=12), Scenario(256, one_key=True), Scenario(1024)]
    for scenario in scenarios:
        measure_rate(scenario)
    for size in sizes:
        measure_latency(Scenario(size, partitions=12))


if __name__ == "__main__":
    main()
