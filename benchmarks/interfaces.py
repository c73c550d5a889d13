"""The command line and the Python API on small and large inputs, with an instant scripted model.

Times include starting Python, with its bytecode cached as after an install. A small input's figures are the median of
three runs, the first of which fills that cache.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.invoices import generate_invoice, serve_model
from benchmarks.tables import print_heading, print_row
from stack import shared
from tests.support.pipeline import write_settings
from tests.support.topics import Topics

COMMAND = [sys.executable, "-m", "strictstream"]
API = """
import asyncio, pathlib, sys
from strictstream import Client, Event

async def main():
    async with Client() as client:
        async for result in client.extract_all(map(pathlib.Path, sys.argv[1:])):
            assert isinstance(result, Event), result

asyncio.run(main())
"""


def time_command(command: list[str], directory: Path) -> tuple[float, float]:
    """Return the wall-clock and CPU seconds of `command`."""
    before, started_at = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.monotonic()
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(directory / "bytecode")}
    result = subprocess.run(command, cwd=directory, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-2000:]
    return time.monotonic() - started_at, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def report_timing(title: str, command: list[str], directory: Path, documents: int = 1) -> None:
    runs = [time_command(command, directory) for _ in range(3 if documents == 1 else 1)]
    wall, cpu = map(statistics.median, zip(*runs, strict=True))
    per_document = f" ({cpu / documents * 1000:.2f} ms per document)" if documents > 1 else ""
    print_row(title, f"{wall:.2f} s", f"{cpu:.2f} s{per_document}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--documents", type=int, default=10_000, help="the large input")
    count = parser.parse_args().documents
    with (
        tempfile.TemporaryDirectory() as name,
        serve_model("invoice", prepared=count) as server,
        Topics(shared.ensure_kafka().bootstrap) as topics,
    ):
        directory, files, cases = Path(name), [f"{number}.txt" for number in range(count)], []
        for number, file in enumerate(files):
            text, values = generate_invoice(number)
            (directory / file).write_text(text)
            cases.append(json.dumps({"id": file, "text": text, "expected": values["invoice"]}))
        tables = {"kafka": topics.table, "redis": {"url": shared.ensure_redis().url}}
        write_settings(
            directory,
            tables
            | {
                "verification": {"mode": "rules"},
                "extraction": {"schema": "invoice", "strategies": ["model"]},
                "models": [server.build_entry()],
            },
        )
        print_heading("Command, documents", "Time", "CPU time")
        report_timing("Python alone", [sys.executable, "-c", "pass"], directory)
        report_timing("--help", [*COMMAND, "--help"], directory)
        report_timing("check", [*COMMAND, "check"], directory)
        for size in (1, count):
            (directory / "cases.jsonl").write_text("\n".join(cases[:size]))
            report_timing(f"extract, {size:,}", [*COMMAND, "extract", *files[:size]], directory, size)
            evaluate = [*COMMAND, "eval", "cases.jsonl", "--json", "--min-field-accuracy", "1"]
            report_timing(f"eval, {size:,}", evaluate, directory, size)
            report_timing(f"Python API, {size:,}", [sys.executable, "-c", API, *files[:size]], directory, size)


if __name__ == "__main__":
    main()
