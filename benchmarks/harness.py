"""Runs our worker, or a peer's, on the same topics, documents and scripted model."""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks import peers
from benchmarks.invoices import generate_invoice
from stack import Redis
from stack.server import Process
from strictstream.extraction.settings import ExtractionSettings
from tests.support.pipeline import write_settings
from tests.support.scripted import ScriptedServer
from tests.support.topics import Topics, wait_until


@dataclass(frozen=True)
class Candidate:
    title: str
    peer: str | None = None  # faststream or quix; None is strictstream.
    provider: str = "openai"
    concurrency: int = 256
    safest: bool = False
    templates: bool = False  # True is the product's default. If false, every document reaches the model.


class WorkerGroup:
    """Starts, kills and measures the workers of one candidate."""

    def __init__(self, topics: Topics, command: list[str], directory: Path, cleanup: ExitStack) -> None:
        self.topics = topics
        self.workers: list[Process] = []
        self._command, self._directory, self._cleanup = command, directory, cleanup

    def start(self) -> None:
        worker = Process("worker", Path(tempfile.mkdtemp(dir=self._directory)))
        worker.start(self._command)
        self._cleanup.callback(worker.kill)
        self.workers.append(worker)

    def kill(self) -> None:
        self.workers.pop().kill()

    def send_invoices(self, numbers: range, sender_count: int | None = None) -> None:
        for start in range(0, len(numbers), 10_000):
            self.topics.write(
                [
                    self.topics.build_document(
                        generate_invoice(number, sender_count)[0], id=str(number), key=f"customer-{number % 1000}"
                    )
                    for number in numbers[start : start + 10_000]
                ]
            )

    def wait_until(self, condition: Callable[[], object], timeout: float = 600) -> None:
        def check_condition() -> object:
            for worker in self.workers:
                assert worker.pid, f"a worker has stopped:\n{Path(worker.log).read_text()[-3000:]}"
            return condition()

        wait_until(check_condition, timeout)

    def get_cpu_seconds(self) -> float:
        """User and system time of every thread and child process."""
        return sum(sum(process.cpu_times()[:4]) for process in self._list_processes())

    def get_rss_megabytes(self) -> int:
        return sum(process.memory_info().rss for process in self._list_processes()) // 10**6

    def _list_processes(self) -> list[psutil.Process]:
        workers = [psutil.Process(worker.pid) for worker in self.workers]
        return [process for worker in workers for process in (worker, *worker.children(recursive=True))]


@contextmanager
def open_workers(candidate: Candidate, schema: str, model: ScriptedServer, topics: Topics) -> Iterator[WorkerGroup]:
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if candidate.peer:
            job = {"kafka": topics.table, "url": model.url, "schema": schema} | vars(candidate)
            command = [*peers.build_command(candidate.peer, f"{candidate.peer}_app"), json.dumps(job)]
        else:
            defaults = ExtractionSettings.model_fields["strategies"].default
            strategies = [name for name in defaults if candidate.templates or name != "template"]
            tables = {
                "kafka": {key: value for key, value in topics.table.items() if key != "client"},
                "kafka.client": topics.table.get("client", {}),
                "redis": {"url": stack.enter_context(Redis(["--save", ""])).url},
                "server": {"listen": "127.0.0.1:0"},
                "extraction": {"schema": schema, "bind": candidate.provider == "vllm", "strategies": strategies},
                "models": [model.build_entry(max_concurrency=candidate.concurrency)],
            }
            command = [sys.executable, "-m", "strictstream", "run", "--config", str(write_settings(directory, tables))]
        yield WorkerGroup(topics, command, directory, stack)
