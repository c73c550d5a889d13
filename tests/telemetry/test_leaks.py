"""A marker in documents and in every secret reaches no log, metric or trace, whatever fails."""

import json
import re
from pathlib import Path

import pytest

from stack import Redis, allocate_port
from strictstream.stream.records import Outgoing
from tests.support.pipeline import run_cli, write_settings
from tests.support.scripted import ScriptedError, ScriptedReply, ScriptedServer
from tests.support.topics import Topics, wait_until
from tests.support.workers import WorkerProcess
from tests.telemetry.collector import Collector
from tests.telemetry.scraping import parse_log, scrape_metric, send_get

MARKER = "zqxmarker"
SCHEMA = f"{Path(__file__).with_name('leaky_schema.py')}:Order"
KEYS = {"MODEL_KEY": f"sk-{MARKER}-key"}


def echo_request(status, call, **more):
    message = f"{call.headers.get('authorization')} {call.path} {call.texts[-1]}"
    return ScriptedError((status, {"error": {"message": message, "type": message, "code": message, **more}}))


class Script:
    """A document's first word after `Order` says what the model does with it."""

    def __init__(self):
        self._seen = set()

    def __call__(self, call):
        number = re.search(r"Order (\w+ \w+)", call.text)[1]
        kind = number.split()[0]
        first, _ = number not in self._seen, self._seen.add(number)
        if kind.startswith("always") or (kind.startswith("once") and first):
            return echo_request(int(kind[-3:]), call)
        return {
            "refusal": ScriptedReply(f"I will not read {number}", stop="refusal"),
            "cut": ScriptedReply(f'{{"number": "{number}', stop="length"),
            "prose": f"It says {number}",
            "keyed": {"number": number, "extras": {number: number}},
            "invented": {"number": f"other {MARKER}9"},
            "overflow": echo_request(400, call, param="input_tokens"),
            "reset": ScriptedError("reset") if first else {"number": number},
        }.get(kind, {"number": number})


FAILING = ("refusal", "cut", "prose", "keyed", "invented", "overflow", "invalid", "crash", "always400", "always500")
PASSING = ("plain", "noisy", "down", "unavailable", "reset", "once200", "once401", "once429")


def iter_documents(topics):
    for kind in FAILING + PASSING:
        yield topics.build_document(f"Order {kind} {MARKER}", id=kind, key=f"{MARKER}-{kind}")
    yield topics.build_document(f"Order plain {MARKER}, again", id="same-business-key")
    yield topics.build_document(f"Order changed {MARKER}", id="plain")
    yield topics.build_document(f"%PDF-1.7\n{MARKER}", id="pdf")
    yield topics.build_document(b"\x00\x01\x02" * 99 + MARKER.encode(), id="binary")
    yield topics.build_document(f'{{"Order json {MARKER}', id="json", headers=[("content-type", b"application/json")])
    for name in ("schema", "traceparent", "content-type"):
        text = f"Order {name[:5]} {MARKER}"
        yield topics.build_document(text, id=name, headers=[(name, f"{MARKER}/x; charset={MARKER}".encode())])


def test_runtime_failures_leak_no_secrets(tmp_path, kafka):
    with (
        Redis(["--requirepass", f"redis-{MARKER}"]) as redis,
        Topics(kafka) as topics,
        ScriptedServer(Script()) as model,
        Collector() as collector,
    ):
        tables = {
            "kafka": topics.table,
            "redis": {"url": f"redis://:redis-{MARKER}@127.0.0.1:{redis.port}/0"},
            "extraction": {"schema": SCHEMA},
            "models": [model.build_entry(api_key_env="MODEL_KEY", urls=[f"{model.url}?key={MARKER}"])],
            "telemetry": {"log_level": "debug", "otlp_endpoint": collector.url, "sample_rate": 1},
        }
        secrets = KEYS | {"STRICTSTREAM_TELEMETRY__OTLP_HEADERS": json.dumps({"x-key": MARKER})}
        topics.write(iter_documents(topics))
        junk = MARKER.encode()
        topics.write(
            [Outgoing(name, junk, junk) for name in (topics.settings.decisions_topic, topics.settings.cases_topic)]
        )
        with WorkerProcess(
            write_settings(tmp_path, tables), env=secrets | {"OTEL_BSP_SCHEDULE_DELAY": "100"}
        ) as worker:
            topics.wait_until_done()
            reasons = {report.id: report.reason for report in topics.read_reports()}
            assert reasons.keys() >= {*FAILING, "pdf", "binary", "schema", "same-business-key"}
            assert set(reasons.values()) >= {"refusal", "schema_mismatch", "validation", "ungrounded", "too_large"}
            assert set(reasons.values()) >= {"rejected", "unreadable", "conflict"}
            assert {event["id"] for event in topics.read_events()} >= set(PASSING)

            collector.rejects = True
            redis.kill()
            topics.send_document(f"Order late {MARKER}", id="late")
            wait_until(lambda: scrape_metric(worker, "intake_paused", cause="redis"))
            metrics = send_get(worker.address, "/metrics").text + send_get(worker.address, f"/{MARKER}").text
            redis.start()
            dead_letters = {letter.text_header("document-id"): letter for letter in topics.read_dead_letters()}
            topics.send_decision(dead_letters["cut"], "replay", model=MARKER)
            topics.send_decision(dead_letters["prose"], "replay", schema=MARKER)
            topics.send_decision(
                dead_letters["crash"], "resolve", data={"number": f"crash {MARKER}", MARKER: 1}, note=MARKER
            )
            topics.wait_until_done()
            metrics += send_get(worker.address, "/metrics").text
            assert worker.stop() == 0

    assert [line for line in (worker.log + metrics).splitlines() if MARKER in line.lower()] == []
    assert [span for span in collector.list_spans() if MARKER in str(span).lower()] == []
    # The secrets were in use, and the failures were reported.
    assert MARKER in model.calls[0].headers["authorization"]
    assert collector.requests[0][1]["x-key"] == MARKER
    assert {span.attributes.get("strictstream.document.id") for span in collector.list_spans()} >= {*FAILING, *PASSING}
    logged = parse_log(worker.log)
    assert {line["event"] for line in logged} >= {
        *("dead_letter", "event", "no supplier ...", "message_withheld", "python_warning", "uncaught_exception"),
        *("Task exception was never retrieved", "Exception in callback", "waiting_for_redis"),
    }
    assert [401] in (line.get("codes") for line in logged)
    (noisy,) = parse_log(worker.log, "no supplier ...")
    assert noisy["document_id"] == "noisy"
    assert re.fullmatch("[0-9a-f]{32}", noisy["trace_id"])


@pytest.mark.parametrize("fault", ["probe", "redis password", "redis url"])
def test_startup_failures_leak_no_secrets(tmp_path, kafka, fault):
    screen = (lambda call: echo_request(400, call)) if fault == "probe" else None
    with (
        Redis(["--requirepass", "another"]) as redis,
        Topics(kafka, create=False) as topics,
        ScriptedServer(screen=screen) as model,
    ):
        # An unescaped slash makes the password read as a port.
        password = f"{MARKER}/x" if fault == "redis url" else MARKER
        tables = {
            "kafka": topics.table,
            "redis": {"url": f"redis://:{password}@127.0.0.1:{redis.port}/0"},
            "extraction": {"schema": "receipt"},
            "models": [model.build_entry(api_key_env="MODEL_KEY", urls=[f"{model.url}?key={MARKER}"])],
            "server": {"listen": f"127.0.0.1:{allocate_port()}"},
            "telemetry": {"log_level": "debug"},
        }
        result = run_cli("run", "--config", write_settings(tmp_path, tables), env=KEYS)
    assert MARKER not in result.stdout + result.stderr
    assert (result.returncode, result.stderr.splitlines()[-1][:7]) == (2, "error: "), result.stderr
