"""What metrics and tracing add to a worker's CPU time, on real Kafka and Redis.

    python -m benchmarks.telemetry                    at the default sample rate, in under a minute
    python -m benchmarks.telemetry --sample-rate 1    with every document traced

Two runs of a worker differ by more than telemetry costs, so it is timed in place, by threads' CPU clocks: the calls
for each record, the exporter's thread, and a scrape every 2,000 documents. Reading the clocks counts against it.
The schema has one field and the model is quick, which makes the rest of the worker as cheap as it gets.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import threading
import time
from itertools import count
from pathlib import Path

from prometheus_client import generate_latest

from benchmarks.tables import print_heading, print_row
from benchmarks.throughput import FILLER
from stack import shared
from strictstream import worker
from strictstream.cli.common import run_async
from strictstream.settings import load_settings
from strictstream.telemetry.observer import Telemetry
from strictstream.telemetry.tracing import DEFAULT_RATE
from tests.support.pipeline import write_settings
from tests.support.scripted import ScriptedProcess
from tests.support.topics import Topics
from tests.support.workers import ORDER_SCHEMA
from tests.telemetry.collector import Collector

ROUND = 2000  # Documents.


class TimedTelemetry(Telemetry):
    """After each round, prints the CPU seconds that the process and its telemetry have used so far."""

    def __init__(self, settings, schemas, registry):
        others = set(threading.enumerate())
        super().__init__(settings, schemas, registry)
        (exporter,) = set(threading.enumerate()) - others
        self._exporter_clock = time.pthread_getcpuclockid(exporter.ident)
        self._registry, self._ended, self._seconds = registry, count(1), 0.0

    def start_record(self, source, traceparent):
        started_at = time.thread_time()
        record = super().start_record(source, traceparent)
        self._seconds += time.thread_time() - started_at
        return record

    def finish_record(self, record, committed):
        started_at = time.thread_time()
        super().finish_record(record, committed)
        if round_is_over := next(self._ended) % ROUND == 0:
            generate_latest(self._registry)
            self._spans._processor.force_flush()
        self._seconds += time.thread_time() - started_at
        if round_is_over:
            print(time.process_time(), self._seconds + time.clock_gettime(self._exporter_clock), flush=True)


def measure_overhead(sample_rate: float, rounds: int) -> tuple[list[list[float]], int]:
    with (
        tempfile.TemporaryDirectory() as directory,
        Topics(shared.ensure_kafka().bootstrap) as topics,
        ScriptedProcess(latency=0.02, spread="uneven") as model,
        Collector() as collector,
    ):
        Path(directory, "order.json").write_text(ORDER_SCHEMA)
        tables = {
            "kafka": topics.table,
            "redis": {"url": shared.ensure_redis().url},
            "worker": {"id_days": 0.01, "business_key_days": 0.01},
            "verification": {"mode": "rules"},
            "extraction": {"schema": "order.json", "strategies": ["model"]},
            "models": [model.build_entry(max_concurrency=64)],
            "server": {"listen": "127.0.0.1:0"},
            "telemetry": {"otlp_endpoint": collector.url, "sample_rate": sample_rate, "log_level": "warning"},
        }
        topics.write(
            topics.build_document(f"Order N{n}\n{FILLER}@@reply {json.dumps({'number': f'N{n}'})}@@", id=str(n))
            for n in range(ROUND * rounds)
        )
        command = [sys.executable, "-m", "benchmarks.telemetry", "--worker", write_settings(Path(directory), tables)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            try:
                seconds = [list(map(float, process.stdout.readline().split())) for _ in range(rounds)]
            finally:
                process.terminate()
        assert not topics.read_dead_letters()
        return seconds, len(collector.list_spans())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sample-rate", type=float, default=DEFAULT_RATE)
    parser.add_argument("--rounds", type=int, default=12, help=f"of {ROUND:,} documents, after one to warm up")
    parser.add_argument("--worker", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        worker.Telemetry = TimedTelemetry
        run_async(worker.run_worker(load_settings(options.worker)))
        return
    seconds, spans = measure_overhead(options.sample_rate, options.rounds + 1)
    worker_us, telemetry_us = (
        (last - warm) / options.rounds / ROUND * 1e6 for warm, last in zip(seconds[0], seconds[-1], strict=True)
    )
    overhead = f"{telemetry_us:.0f} µs ({telemetry_us / worker_us:.1%})"
    print_heading("Sample rate", "Spans", "Worker CPU per 2 kB document", "Of which metrics and tracing")
    print_row(f"{options.sample_rate:.0%}", f"{spans:,}", f"{worker_us:.0f} µs", overhead)


if __name__ == "__main__":
    main()
