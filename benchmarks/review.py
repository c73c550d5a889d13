"""The review app and `dlq` over 100 and 100,000 open dead letters; search and `reconcile` over a million records."""

import argparse
import json
import random
import re
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from uuid import UUID

import httpx
import psutil

from benchmarks.interfaces import COMMAND, report_timing
from benchmarks.tables import print_heading, print_row
from stack import shared
from strictstream.core.outcome import Attempt, Usage
from strictstream.review import outcome_index
from strictstream.review.index import ReviewIndex
from strictstream.stream.kafka.clients import create_producer, send_records
from strictstream.stream.records import Outgoing, Record, dumps
from strictstream.stream.settings import KafkaSettings
from tests.review.stack import ReviewStack, build_dead_letter, build_event, build_invoice, build_values

PARTITIONS = 6
TERMS = "Goods remain ours until they are paid for in full. Please quote the number above with your payment.\n" * 18
FAILURES = [
    ("ungrounded", "/seller", '"Seller {n}" is not in the document.'),
    ("ungrounded", "/line_items/{row}/amount", '"{n}.00" is not in the document.'),
    ("validation", "/total", "total is {n}.00, which does not follow from net 12.00"),
    ("low_confidence", "/issue_date", "the answer scores 0.{n}, and 0.5 is needed"),
    ("not_applicable", "", "this is another kind of document"),
]


def generate_dead_letters(kafka: KafkaSettings, count: int) -> Iterator[Outgoing]:
    for n in range(count):
        reason, path, message = FAILURES[n % 7 % len(FAILURES)]
        draft = build_values(n, seller=f"Seller {n}")
        attempts = [Attempt("small", "vllm", dumps(draft).decode(), "done", Usage(800, 90), 0, 1)] * 2
        failure = {"reason": reason, "path": path.format(row=n % 2), "message": message.format(n=n)}
        yield build_dead_letter(
            kafka, f"doc-{n}", build_invoice(n, TERMS), offset=n, draft=draft, attempts=attempts, **failure
        )


def generate_history(kafka: KafkaSettings, per_partition: int) -> Iterator[Outgoing]:
    """A 2 kB document and its event for every offset, but for one event that is lost and one that is doubled."""
    document, event = build_invoice(0, TERMS).encode(), build_event(kafka, 0)
    others = [header for header in event.headers if header[0] not in ("ce_id", "ce_input")]
    for offset in range(per_partition):
        for partition in range(PARTITIONS):
            key = b"customer-%d-%d" % (partition, offset % 5000)
            yield Outgoing(kafka.input_topic, key, document, (), partition)
            # Building a million events takes longer than checking them, so only the headers that are read differ.
            position = f"{kafka.input_topic}:{partition}:{offset}".encode()
            headers = [*others, ("ce_id", position), ("ce_input", position)]
            copies = {1: 0, 2: 2}.get(partition, 1) if offset == per_partition // 2 else 1
            yield from [Outgoing(kafka.output_topic, key, event.value, headers, partition)] * copies


def write_records(stack: ReviewStack, records: Iterator[Outgoing]) -> None:
    send_records(create_producer(stack.kafka, {"compression.type": "lz4", "linger.ms": 20}), records, timeout=120)


def measure_pages(stack: ReviewStack, count: int) -> None:
    write_records(stack, generate_dead_letters(stack.kafka, count))
    started = time.monotonic()
    url = stack.start_app()
    app = psutil.Process(stack.app.pid)
    seconds, cpu = time.monotonic() - started, sum(app.cpu_times()[:2])
    print_heading(f"{count:,} open dead letters", "Median time", "CPU time")
    print_row("start, with the index built from Kafka", f"{seconds:.1f} s", f"{cpu:.1f} s")
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as web:
        if f"{count:,} open dead letters" not in web.get("/").text:
            raise SystemExit("The index does not hold every dead letter")
        found = (web.get(f"/?id=doc-{n}").text for n in random.Random(0).sample(range(count), 20))
        unopened = [re.findall(r'data-row href="(/letters/\w+)', page)[0] for page in found]
        for name, paths in {
            "the queue": ["/"] * 20,
            "the queue, filtered by field": ["/?field=line_items&since=1d"] * 20,
            "the queue, searched by id": [f"/?id={n}77" for n in range(20)],
            "a dead letter not opened before": unopened,
            "/metrics": ["/metrics"] * 20,
        }.items():
            report_requests(name, web, app, paths)


def report_requests(name: str, web: httpx.Client, app: psutil.Process, paths: list[str]) -> None:
    cpu = sum(app.cpu_times()[:2])
    times = [web.get(path).raise_for_status().elapsed.total_seconds() * 1000 for path in paths]
    cpu = (sum(app.cpu_times()[:2]) - cpu) * 1000 / len(paths)
    print_row(name, f"{statistics.median(times):.0f} ms (worst {max(times):.0f} ms)", f"{cpu:.0f} ms")


def measure_search(stack: ReviewStack, count: int) -> None:
    """Events go straight to the index's handler, not through Kafka. An id in upper case is stored twice."""
    kafka, generator, now = stack.kafka, random.Random(0), time.time()
    ids = [str(UUID(int=generator.getrandbits(128))).upper() for _ in range(count)]
    shared_headers = [each for each in build_event(kafka, 0).headers if each[0] not in ("ce_subject", "ce_input")]
    with ReviewIndex(kafka, stack.directory / "cache") as index, closing(sqlite3.connect(index.path)) as db:
        db.execute("PRAGMA cache_size = -400000")
        with db:
            for number, id in enumerate(ids):
                offset, partition = divmod(number, PARTITIONS)
                source = f"{kafka.input_topic}:{partition}:{offset}"
                headers = [*shared_headers, ("ce_subject", id.encode()), ("ce_input", source.encode())]
                record = Record(kafka.output_topic, partition, offset, None, b"", headers, now + number / 1000)
                outcome_index.add_event(kafka.group, db, record)
    title = f"{count:,} events with UUIDs as ids, indexed in {index.path.stat().st_size / count:.0f} bytes each"
    print_heading(title, "Median time", "CPU time")
    url, sample = stack.start_app(), generator.sample(ids, 20)
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as web:
        if ids[0] not in web.get(f"/documents?search={ids[0][9:].lower()}").text:
            raise SystemExit("The search does not find the oldest document")
        for name, paths in {
            "search for a whole id": [f"/documents?search={id.lower()}" for id in sample],
            "search for part of an id": [f"/documents?search={id[-8:]}" for id in sample],
            "search for part of an id that starts with a hyphen": [f"/documents?search={id[8:18]}" for id in sample],
            "search with a full page of matches": [f"/documents?search={id[:3]}" for id in sample],
            "a document's history": [f"/documents/view?id={id}" for id in sample],
        }.items():
            report_requests(name, web, psutil.Process(stack.app.pid), paths)


def measure_commands(stack: ReviewStack) -> None:
    for words in ("list", "list --causes", "show doc-7", "replay --all --dry-run"):
        report_timing(f"dlq {words}", [*COMMAND, "dlq", *words.split()], stack.directory)


def measure_dead_letters(stack: ReviewStack, count: int) -> None:
    measure_pages(stack, count)
    measure_commands(stack)


def measure_reconcile(stack: ReviewStack, count: int) -> None:
    per_partition = -(-count // PARTITIONS)
    write_records(stack, generate_history(stack.kafka, per_partition))
    stack.topics.set_offsets(per_partition)
    command = [*COMMAND, "reconcile", "--json", "--config", str(stack.config)]
    started, peak, cpu = time.monotonic(), 0, 0.0
    with psutil.Popen(command, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak, cpu = max(peak, process.memory_info().rss), sum(process.cpu_times()[:2])
            time.sleep(0.05)
        seconds, result = time.monotonic() - started, json.load(process.stdout)
    print_heading("Records reconciled", "Time", "CPU time", "Peak memory")
    print_row(f"{result['records']:,}", f"{seconds:.1f} s", f"{cpu:.1f} s", f"{peak / 1e6:.0f} MB")
    injected = {
        failure: [f"{stack.kafka.input_topic}:{n}:{per_partition // 2}"]
        for n, failure in ((1, "missing"), (2, "doubled"))
    }
    if result["examples"] != injected or process.returncode != 1:
        raise SystemExit(f"It found {result['examples']}, and not the injected violations")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--letters", type=int, nargs="*", default=[100, 100_000])
    parser.add_argument("--records", type=int, default=1_000_000, help="0 leaves this part out")
    parser.add_argument("--documents", type=int, default=1_000_000, help="to search among; 0 leaves this part out")
    sizes = parser.parse_args()
    servers = shared.ensure_kafka().bootstrap, shared.ensure_redis().url
    for measure, count in (
        *((measure_dead_letters, count) for count in sizes.letters),
        (measure_search, sizes.documents),
        (measure_reconcile, sizes.records),
    ):
        if count:
            with (
                tempfile.TemporaryDirectory() as directory,
                ReviewStack(Path(directory), *servers, {"partitions": PARTITIONS}) as stack,
            ):
                measure(stack, count)


if __name__ == "__main__":
    main()
