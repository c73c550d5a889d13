"""One worker's memory over many documents with 256 calls in flight, and the rate of 1, 2 and 4 workers.

    python -m benchmarks.scale                                    a short run
    python -m benchmarks.scale --documents 1000000 --workers      the long one alone; it needs 5 GB of disk

Kafka and Redis are private and are deleted afterwards. They and the scripted model share the workers' cores.
Every document reaches the model. Templates are off unless --templates adds the cost of learning them.
"""

import argparse
import os
import time
from dataclasses import replace

from benchmarks.harness import Candidate, open_workers
from benchmarks.invoices import serve_model
from stack import Kafka
from strictstream.stream.kafka.reader import TopicReader
from tests.support.topics import Topics

CANDIDATE = Candidate("strictstream", concurrency=256)
LATENCY = 0.25  # So that 256 calls really are in flight.


class EventCounter:
    """Counts events without keeping them."""

    def __init__(self, follower: TopicReader) -> None:
        self._follower, self.count = follower, 0

    def has_reached(self, count: int) -> bool:
        while self.count < count and (batch := self._follower.poll_records(0)):
            self.count += len(batch)
        return self.count >= count


def measure_memory(kafka: Kafka, candidate: Candidate, count: int) -> None:
    with (
        serve_model("invoice", latency=LATENCY) as server,
        Topics(kafka.bootstrap, partitions=12) as topics,
        open_workers(candidate, "invoice", server, topics) as run,
        TopicReader(topics.settings, [topics.settings.output_topic]) as follower,
    ):
        run.send_invoices(range(count))
        run.start()
        events, started_at, peak = EventCounter(follower), time.monotonic(), 0
        for step in range(1, 101):
            run.wait_until(lambda step=step: events.has_reached(count * step // 100))
            peak = max(peak, megabytes := run.get_rss_megabytes())
            if step % 10 == 0:
                print(f"{events.count:9,} events  {time.monotonic() - started_at:6.0f} s  {megabytes} MB", flush=True)
        each, peak_concurrency = run.get_cpu_seconds() / count * 1000, server.counts["most_at_once"]
        print(f"Peak {peak} MB, up to {peak_concurrency} calls in flight, {each:.2f} ms CPU a document with start-up")


def measure_rate(kafka: Kafka, candidate: Candidate, workers: int, latency: float, warm_up: int) -> None:
    count = warm_up * workers
    with (
        serve_model("invoice", latency=latency, prepared=4 * count) as server,
        Topics(kafka.bootstrap, partitions=12) as topics,
        open_workers(candidate, "invoice", server, topics) as run,
        TopicReader(topics.settings, [topics.settings.output_topic]) as follower,
    ):
        for _ in range(workers):
            run.start()
        run.wait_until(lambda: count_assigned_workers(topics) == workers)
        run.send_invoices(range(4 * count))
        events = EventCounter(follower)
        run.wait_until(lambda: events.has_reached(count))
        started_at, cpu, first = time.monotonic(), run.get_cpu_seconds(), events.count
        run.wait_until(lambda: events.has_reached(first + 2 * count))
        seconds, cpu, done = time.monotonic() - started_at, run.get_cpu_seconds() - cpu, events.count - first
    line = f"{workers} workers, model takes {latency:g} s: {done / seconds:5.0f} a second"
    if latency:
        line += f" ({done / seconds / (workers * candidate.concurrency / latency):.1%} of concurrency ÷ latency)"
    print(f"{line}, {cpu / done * 1000:.2f} ms CPU each, on {cpu / seconds:.2f} of {os.cpu_count()} cores", flush=True)


def count_assigned_workers(topics: Topics) -> int:
    """Return the number of group members that have partitions."""
    group = topics.admin.describe_consumer_groups([topics.settings.group])[topics.settings.group]
    return 0 if group.exception() else sum(bool(one.assignment.topic_partitions) for one in group.result().members)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--documents", type=int, default=20_000, help="for the memory run; 0 leaves it out")
    parser.add_argument("--workers", type=int, nargs="*", default=[1, 2, 4])
    parser.add_argument("--latencies", type=float, nargs="+", default=[1.0, 0.0], help="of the model, in seconds")
    parser.add_argument("--warm-up", type=int, default=2048, help="documents per worker; twice as many are measured")
    parser.add_argument("--templates", action="store_true")
    arguments = parser.parse_args()
    candidate = replace(CANDIDATE, templates=arguments.templates)
    with Kafka() as kafka:
        if arguments.documents:
            measure_memory(kafka, candidate, arguments.documents)
        for latency in arguments.latencies:
            for workers in arguments.workers:
                measure_rate(kafka, candidate, workers, latency, arguments.warm_up)


if __name__ == "__main__":
    main()
