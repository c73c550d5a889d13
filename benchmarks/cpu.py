"""Worker CPU per document, beside FastStream and Quix Streams with Instructor.

Each gets the same synthetic 2 kB invoices on real Kafka and an instant scripted model. strictstream runs transactions,
claims in Redis, every default check and metrics. The figure is the CPU time of the whole process after a warm-up, and
every event is compared with the document's true values.

The defaults include templates. In the first two workloads no layout recurs, so templates are learned and never answer.
In the third they answer most invoices, which the calls per document show.

The speed of a shared or virtual core can change by a factor of two within minutes. So the candidates alternate in short
rounds, and each share is the median of the ratios within a round.
"""

import argparse
import json
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from operator import truediv
from pathlib import Path
from statistics import median

from benchmarks import chart
from benchmarks.harness import Candidate, WorkerGroup, open_workers
from benchmarks.invoices import generate_invoice, serve_model
from stack import shared
from tests.support.scripted import ScriptedServer
from tests.support.topics import Topics

BASELINE = Candidate("FastStream with Instructor", "faststream")
CANDIDATES = [
    BASELINE,
    Candidate("Quix Streams with Instructor", "quix"),
    Candidate("strictstream, defaults", templates=True),
    Candidate("strictstream, model only"),
    Candidate("strictstream, grammar", provider="vllm"),
]


@dataclass(frozen=True)
class Workload:
    heading: str
    schema: str
    sender_count: int | None = None  # As for `generate_invoice`.


WORKLOADS = [
    Workload("Flat receipt", "receipt"),
    Workload("Invoice with lines", "invoice"),
    Workload("Invoice from one of 20 senders", "invoice", 20),
]


@dataclass
class Measurement:
    """One candidate's running worker."""

    workers: WorkerGroup
    server: ScriptedServer
    workload: Workload
    cpu_ms: list[float] = field(default_factory=list)  # Per document, for each round.

    def run_round(self, numbers: range) -> float:
        """Return the CPU milliseconds per document. `numbers` must follow those of the previous round."""
        before = self.workers.get_cpu_seconds()
        self.workers.send_invoices(numbers, self.workload.sender_count)
        self.workers.wait_until(lambda: self._count_events() >= numbers.stop)
        return (self.workers.get_cpu_seconds() - before) / len(numbers) * 1000

    def _count_events(self) -> int:
        topics = self.workers.topics
        assert not topics.poll_records(topics.settings.dead_letter_topic), topics.read_reports()[0]
        return len(topics.poll_records(topics.settings.output_topic))


@contextmanager
def open_measurement(candidate: Candidate, workload: Workload, total: int) -> Iterator[Measurement]:
    """Start a worker. On exit, verify that it has published exactly the first `total` invoices."""
    schema, sender_count = workload.schema, workload.sender_count
    with (
        serve_model(schema, candidate.provider, prepared=total, sender_count=sender_count) as server,
        Topics(shared.ensure_kafka().bootstrap, partitions=6) as topics,
        open_workers(candidate, schema, server, topics) as workers,
    ):
        workers.start()
        yield Measurement(workers, server, workload)
        actual = sorted(json.dumps(event.get("data", event), sort_keys=True) for event in topics.read_events())
    values = (generate_invoice(number, sender_count)[1][schema] for number in range(total))
    expected = sorted(json.dumps(data, sort_keys=True) for data in values)
    assert actual == expected, f"{candidate.title} published wrong events"
    call_count = server.counts["answered"]
    assert call_count == total or (candidate.templates and call_count < total), (
        f"{call_count} calls for {total} documents"
    )


def measure_cpu(candidates: list[Candidate], workload: Workload, round_size: int, round_count: int) -> dict[str, float]:
    """Print and return each candidate's median CPU milliseconds per document. One more round is the warm-up."""
    total = round_size * (round_count + 1)
    with ExitStack() as stack:
        measurements = {one: stack.enter_context(open_measurement(one, workload, total)) for one in candidates}
        for start in range(0, total, round_size):
            for measurement in measurements.values():
                cpu_ms = measurement.run_round(range(start, start + round_size))
                measurement.cpu_ms += [cpu_ms] if start else []
        for candidate, measurement in measurements.items():
            counts = measurement.server.counts
            line = (
                f"  {candidate.title:30}{median(measurement.cpu_ms):5.2f} ms CPU a document"
                f"  {measurement.workers.get_rss_megabytes():4} MB"
                f"  {(counts['answered'] + counts['verification']) / total:.2f} calls"
            )
            if BASELINE in measurements and candidate is not BASELINE:
                shares = list(map(truediv, measurement.cpu_ms, measurements[BASELINE].cpu_ms, strict=True))
                line += f"  {median(shares):4.0%} of FastStream's ({min(shares):.0%} to {max(shares):.0%})"
            print(line, flush=True)
    return {candidate.title: median(measurement.cpu_ms) for candidate, measurement in measurements.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--documents", type=int, default=5000, help="for each candidate, in all rounds together")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", help="a regular expression for the lines to run, as in 'lines.*defaults'")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the figures in")
    arguments = parser.parse_args()
    results = {}
    round_size = arguments.documents // arguments.rounds
    for workload in WORKLOADS:
        # The other candidates treat recurring senders like new ones.
        candidates = [one for one in CANDIDATES if one is BASELINE or one.templates or not workload.sender_count]
        if selected := [one for one in candidates if re.search(arguments.only, f"{workload.heading} {one.title}")]:
            print(workload.heading, flush=True)
            results[workload.heading] = measure_cpu(selected, workload, round_size, arguments.rounds)
    if arguments.chart:
        chart.draw_chart(arguments.chart, "Worker CPU for a 2 kB document (less is better)", results, "ms")


if __name__ == "__main__":
    main()
