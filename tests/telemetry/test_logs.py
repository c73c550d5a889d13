"""Each test runs in a subprocess, because `configure_logs` replaces process-wide hooks."""

import os
import pty
import subprocess
import sys

from tests.telemetry.scraping import parse_log

PRELUDE = """
import structlog, sys
from strictstream.telemetry.logs import configure_logs
configure_logs("info")
log, text = structlog.get_logger(), sys.argv[1]
"""


def run_program(program, text="zqxmarker", **options):
    return subprocess.run([sys.executable, "-c", PRELUDE + program, text], text=True, timeout=120, **options)


def test_uncaught_exception_logs_only_types_and_locations():
    program = """
class Broken:
    def __del__(self):
        raise KeyError(text)
Broken()
def read(name):
    open(name)
try:
    read(text)
except OSError as error:
    error.add_note(text)
    raise ExceptionGroup(text, [ValueError(text)]) from error
"""
    result = run_program(program, capture_output=True)
    unraisable, uncaught = parse_log(result.stderr)
    assert "zqxmarker" not in result.stderr
    assert (result.returncode, unraisable["error"], uncaught["level"]) == (1, "KeyError", "critical")
    assert [step.rpartition(" in ")[2] for step in uncaught["stack"]] == [
        *("<module>", "read", "FileNotFoundError (errno 2)", "ValueError", "<module>", "ExceptionGroup")
    ]


def test_terminal_output_escapes_control_characters():
    controller, terminal = pty.openpty()
    program = "log.debug('unseen'); log.info('dead_letter', document_id=text, exc_info=KeyError('zqxmarker'))"
    run_program(program, "inv-7\x1b[2J\nforged", stderr=terminal)
    output = os.read(controller, 10_000).decode()
    os.close(controller)
    os.close(terminal)
    headline, stack = output.splitlines()
    assert "dead_letter" in headline
    assert r"inv-7\x1b[2J\nforged" in headline
    assert "{" not in headline
    assert stack.strip() == "KeyError"


def test_tracer_is_not_imported_without_collector_and_logs_keep_trace_id():
    program = """
import strictstream.worker
from prometheus_client import CollectorRegistry
from strictstream.settings import Settings
from strictstream.stream.records import Position
from strictstream.telemetry.observer import Telemetry
settings = Settings(extraction={"schema": "receipt"}, models=[{"provider": "vllm", "model": "m"}])
watch = Telemetry(settings, [], CollectorRegistry()).start_record(Position("documents", 0, 0), text)
tracing = ("opentelemetry.sdk.trace", "opentelemetry.exporter")  # redis-py imports the metrics part for itself.
log.info("done", header=watch.traceparent, imported=[name for name in sys.modules if name.startswith(tracing)])
"""
    untraced = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    (line,) = parse_log(run_program(program, f"00-{'ab' * 16}-{'cd' * 8}-01", capture_output=True, env=untraced).stderr)
    assert (line["header"], line["imported"], line["trace_id"]) == (None, [], "ab" * 16)
