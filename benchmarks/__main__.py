"""Runs every benchmark that needs no outside data, or those named. Each also runs alone, with its own options."""

import argparse
import os
import platform
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.tables import print_heading, print_row

# Each benchmark's arguments, sized so that the whole run takes about 10 minutes on two cores.
SHORT_RUN_ARGUMENTS = {
    "templates": "--instructor-documents 200",
    "cpu": "--documents 900 --rounds 3",
    "throughput": "",
    "scale": "--documents 0 --workers 1 --latencies 1 --warm-up 1024",
    "kills": "--kills 3",
    "rebuild": "--claims 200000",
    "interfaces": "--documents 500",
    "pool": "",
    "reading": "--max-bytes 1000000",
    "review": "--letters 10000 --records 100000 --documents 100000",
    "telemetry": "--rounds 2",
}
# What each of the other benchmarks requires. Its --help names the arguments.
SKIPPED_REQUIREMENTS = {
    "accuracy": "a model server and labelled data sets",
    "extractbench": "the ExtractBench documents",
    "feature_weights": "a model server and labelled data sets",
    "grammar_cost": "labelled cases",
    "passages": "a model server and labelled long documents",
    "planted_errors": "labelled invoices, receipts and agreements",
    "prompt_size": "a schema and a document",
    "real_model": "a model server and labelled cases",
    "routing": "labelled data sets",
    "segments": "a directory of invoice PDFs",
    "verifier_cost": "labelled invoices with recorded answers",
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", choices=SHORT_RUN_ARGUMENTS, help="%(choices)s")
    parser.add_argument("--full", action="store_true", help="use each benchmark's own, larger default sizes")
    arguments, failed = parser.parse_args(), []
    print(f"{platform.platform()}, {os.process_cpu_count()} cores, Python {platform.python_version()}")
    for name in arguments.names or SHORT_RUN_ARGUMENTS:
        options = ["-m", f"benchmarks.{name}", *([] if arguments.full else SHORT_RUN_ARGUMENTS[name].split())]
        print(f"\n## `python {' '.join(options)}`", flush=True)
        started_at = time.monotonic()
        if exit_code := subprocess.call([sys.executable, *options], cwd=Path(__file__).parents[1]):
            failed.append(name)
        print(f"\n{'Failed' if exit_code else 'Finished'} in {time.monotonic() - started_at:.0f} s.", flush=True)
    if not arguments.names:
        print("\n## Skipped")
        print_heading("Benchmark", "Requires")
        for name, requirement in SKIPPED_REQUIREMENTS.items():
            print_row(f"`python -m benchmarks.{name}`", requirement)
    if failed:
        print(f"Failed: {', '.join(failed)}", file=sys.stderr)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
