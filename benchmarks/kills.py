"""Lost and doubled events after kill -9, for us and for the peers at their defaults and at their safest.

Each works through the same backlog with a model that takes a second. It is killed at the same seeded moments, counted
from its first call, and started again. Then the model turns instant, the backlog drains, and a read_committed reader
counts. All have a 6 s session timeout, so that a killed worker is soon replaced.
"""

import argparse
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.harness import Candidate, open_workers
from benchmarks.invoices import NUMBER, serve_model
from benchmarks.tables import print_heading, print_row
from stack import shared
from tests.support.topics import Topics

IN_FLIGHT = 64
MAX_UPTIME = 9  # Seconds. The peers commit every five.
TIMEOUTS = {"session.timeout.ms": 6000, "heartbeat.interval.ms": 1000}
_TOPIC_CREATION_LOCK = threading.Lock()  # Concurrent creation can exceed the timeout on a loaded broker.
CANDIDATES = [
    Candidate("strictstream", concurrency=IN_FLIGHT),
    Candidate("FastStream, defaults", "faststream", concurrency=1),
    Candidate(f"FastStream, max_workers={IN_FLIGHT}", "faststream", concurrency=IN_FLIGHT),
    Candidate("FastStream, NACK_ON_ERROR, 6 workers", "faststream", concurrency=6, safest=True),
    Candidate("Quix Streams, defaults", "quix"),
    Candidate("Quix Streams, exactly-once", "quix", safest=True),
]


def run_trial(candidate: Candidate, uptimes: list[float], bootstrap: str) -> tuple[object, ...]:
    count = IN_FLIGHT * (int(sum(uptimes)) + len(uptimes) + 1)  # Work is left at the last kill.
    with _TOPIC_CREATION_LOCK:
        topics = Topics(bootstrap, partitions=6, client=TIMEOUTS)
    with (
        topics,
        serve_model("invoice", latency=1.0, spread="uneven") as server,
        open_workers(candidate, "invoice", server, topics) as run,
    ):
        run.send_invoices(range(count))
        for uptime in uptimes:
            calls = server.counts["document"]
            run.start()
            run.wait_until(lambda calls=calls: server.counts["document"] > calls)
            time.sleep(uptime)
            run.kill()
        calls, peak_concurrency = server.counts["document"], server.counts["most_at_once"]
        server.configure(latency=0)
        run.start()
        ends = topics.get_end_offsets(topics.settings.input_topic)
        run.wait_until(lambda: all((topics.read_commits()[n].offset or 0) >= end for (_, n), end in ends.items()))
        time.sleep(3)  # One that commits before it works may not have finished.
        events = Counter(NUMBER.search(each.value.decode())[1] for each in topics.read(topics.settings.output_topic))
    lost, doubled = count - len(events), events.total() - len(events)
    return candidate.title, count, peak_concurrency, calls, lost, doubled


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, bootstrap = random.Random(arguments.seed), shared.ensure_kafka().bootstrap
    uptimes = [rng.uniform(2, MAX_UPTIME) for _ in range(arguments.kills)]
    print_heading(f"{len(uptimes)} kills", "Documents", "Calls at once", "Calls by the last kill", "Lost", "Duplicated")
    with ThreadPoolExecutor(len(CANDIDATES)) as pool:  # Nothing is timed, so they may share the machine.
        for cells in pool.map(partial(run_trial, uptimes=uptimes, bootstrap=bootstrap), CANDIDATES):
            print_row(*cells)


if __name__ == "__main__":
    main()
