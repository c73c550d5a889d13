"""One worker and the review app, watched by a real Prometheus and an OTLP receiver."""

import json
import math
import re
import time
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import pytest
import yaml

from monitoring.files import OUTPUT_DIRECTORY
from stack import allocate_port
from stack.server import Process
from strictstream.stream import records
from tests.review.stack import ReviewStack, build_invoice, build_values
from tests.support.topics import wait_until
from tests.support.workers import WorkerProcess
from tests.telemetry.collector import Collector
from tests.telemetry.scraping import get_status_code, parse_log, parse_samples, scrape_metric, send_get, sum_metric

DOCS = Path(__file__).parents[2] / "docs"
CALLER = "00f067aa0ba902b7"
TENANT = [("tenant", b"north")]
VARIABLES = {"$__rate_interval": "10m", "$__range": "1h"} | dict.fromkeys(
    ("$namespace", "$job", "$schema", "$model", "$tenant"), ".*"
)


def start_prometheus(program, directory, targets):
    jobs = [{"job_name": job, "static_configs": [{"targets": [target]}]} for job, target in targets.items()]
    settings = {"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}, "scrape_configs": jobs}
    directory.mkdir()
    (directory / "prometheus.yml").write_text(
        yaml.safe_dump(settings | {"rule_files": [str(OUTPUT_DIRECTORY / "alerts.yaml")]})
    )
    process, address = Process("Prometheus", directory), f"127.0.0.1:{allocate_port()}"
    process.start(
        [
            program("prometheus"),
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={address}",
        ]
    )
    return process, address


def query_prometheus(run, expression):
    response = send_get(run.prometheus, "/api/v1/query", query=expression)
    if response is None or response.status_code == 503:
        return []
    assert response.status_code == 200, (expression, response.text)
    return [number for each in response.json()["data"]["result"] if math.isfinite(number := float(each["value"][1]))]


def send_invoice(run, number, *, flags=None, **changes):
    """Send invoice `number` and return its trace id."""
    trace = uuid4().hex
    run.site.replies[number] = build_values(number, **changes)
    headers = [("traceparent", f"00-{trace}-{CALLER}-{flags}".encode())] if flags else []
    run.topics.send_document(build_invoice(number), id=f"doc-{number}", headers=TENANT + headers)
    return trace


def find_records(run, topic, id):
    return [record for record in run.topics.read(topic) if record.text_header("document-id") == id]


@pytest.fixture(scope="module")
def run(tmp_path_factory, kafka, redis_url, program):
    directory = tmp_path_factory.mktemp("busy")
    tables = {"worker": {"audit_share": 1}, "documents.context": {"tenant": "header:tenant"}}
    # Templates learn and report, but every document still goes to the model.
    tables["extraction"] = {"schema": "invoice", "strategies": ["template", "model"], "template_sample_share": 1}
    with ReviewStack(directory, kafka, redis_url, **tables) as site, Collector() as collector:
        environment = {
            "STRICTSTREAM_MODELS__0__PRICES": '{"input": 1, "output": 4}',
            "STRICTSTREAM_MODELS__0__MAX_USD_PER_DAY": "50",
            "STRICTSTREAM_MODELS__0__QUOTA_NAME": site.kafka.group,
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
            "OTEL_SERVICE_NAME": "invoices",
            "OTEL_TRACES_SAMPLER_ARG": "1",
            "OTEL_BSP_SCHEDULE_DELAY": "100",
        }
        worker = site.enter_context(WorkerProcess(site.config, env=environment))
        review = f"127.0.0.1:{allocate_port()}"
        targets = {"worker": worker.address, "review": review}
        prometheus, address = start_prometheus(program, directory / "prometheus", targets)
        site.callback(prometheus.kill)
        site.start_app(review.partition(":")[2])
        run = SimpleNamespace(site=site, topics=site.topics, worker=worker, review=review, prometheus=address)
        run.collector, run.started_at = collector, time.time()
        wait_until(lambda: query_prometheus(run, "strictstream_partitions") == [1])
        run.idle = send_get(worker.address, "/metrics").text

        site.model.kill()
        for number in range(1, 21):
            send_invoice(run, number)
        wait_until(lambda: query_prometheus(run, 'strictstream_intake_paused{cause="unreachable"}') == [1])
        site.model.start()
        wait_until(lambda: query_prometheus(run, 'strictstream_tenant_outcomes_total{result="dead_letter"}') == [0])
        run.topics.send_document(build_invoice(1), id="doc-1", headers=TENANT)
        run.topics.send_document(None)
        run.published, run.unsampled = send_invoice(run, 21, flags="01"), send_invoice(run, 22, flags="00")
        run.replayed = send_invoice(run, 23, flags="01", total="9.00")
        send_invoice(run, 24, seller="Somebody Else")
        run.topics.wait_until_done()
        site.replies[23] = build_values(23)
        run.topics.send_decision(find_records(run, site.kafka.dead_letter_topic, "doc-23")[0], "replay")
        sample = records.read_audit(run.topics.read(site.kafka.audit_topic)[0]).sample
        changes = [records.Change("/total", "1210.00", "1200.00")]
        verdict = records.AuditVerdict(sample=sample, schema="invoice", by="ada", fields=["/total"], changes=changes)
        run.topics.write([records.verdict_record(site.kafka.audit_topic, verdict)])
        # Scraped a while ago, so that the last step of a range query has it too.
        wait_until(lambda: query_prometheus(run, 'sum(strictstream_outcomes_total{origin="replay"} offset 2s)') == [1])
        wait_until(lambda: query_prometheus(run, "sum(strictstream_dead_letters_open)") == [1])
        wait_until(lambda: query_prometheus(run, "strictstream_audit_error_rate"))
        yield run


def load_dashboards():
    return [json.loads(path.read_text()) for path in sorted(OUTPUT_DIRECTORY.glob("dashboards/*.json"))]


def substitute_variables(expression):
    for name, replacement in VARIABLES.items():
        expression = expression.replace(name, replacement)
    return expression


def test_every_dashboard_query_returns_numbers(run):
    def has_numbers(target):
        expression = substitute_variables(target["expr"])
        if target["instant"]:
            return query_prometheus(run, expression)
        period = {"start": run.started_at, "end": time.time(), "step": 0.5}
        found = send_get(run.prometheus, "/api/v1/query_range", query=expression, **period).json()["data"]["result"]
        return any(math.isfinite(float(number)) for each in found for _, number in each["values"])

    targets = [target for each in load_dashboards() for panel in each["panels"] for target in panel.get("targets", [])]
    assert len(targets) > 60
    assert [target["expr"] for target in targets if not has_numbers(target)] == []


def test_every_dashboard_variable_has_values(run):
    for dashboard in load_dashboards():
        for variable in dashboard["templating"]["list"][2:]:  # After the data source, and Kubernetes's namespace.
            selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            found = send_get(
                run.prometheus, f"/api/v1/label/{label}/values", **{"match[]": substitute_variables(selector)}
            )
            assert found.json()["data"], variable["query"]


def test_dashboard_values_match_traffic(run):
    panels = {(panel["title"], panel["type"]): panel for each in load_dashboards() for panel in each["panels"]}

    def query_panel(title):
        return query_prometheus(run, substitute_variables(panels[title, "stat"]["targets"][0]["expr"]))[0]

    assert query_panel("Straight-through rate") == pytest.approx(22 / 24, rel=0.05)
    assert query_panel("First pass") == pytest.approx(23 / 25, rel=0.05)
    assert query_panel("For 1,000 events") == pytest.approx(
        1000 * scrape_metric(run.worker, "cost_usd_total") / 23, rel=0.1
    )
    assert (query_panel("Ready workers"), query_panel("Open dead letters"), query_panel("Audited error rate")) == (
        1,
        1,
        1,
    )


def test_alerts_use_existing_series_and_none_fires(run):
    rules = [
        rule for group in send_get(run.prometheus, "/api/v1/rules").json()["data"]["groups"] for rule in group["rules"]
    ]
    assert len(rules) == (OUTPUT_DIRECTORY / "alerts.yaml").read_text().count("- alert:")
    assert [rule["name"] for rule in rules if rule["health"] != "ok" or rule["state"] == "firing"] == []
    selectors = {selector for rule in rules for selector in re.findall(r"strictstream_\w+(?:\{.*?\})?", rule["query"])}
    assert [selector for selector in selectors if not query_prometheus(run, selector)] == []


def test_counters_match_topics(run):
    text = send_get(run.worker.address, "/metrics").text
    results = ("event", "dead_letter", "duplicate", "tombstone")
    assert [sum_metric(text, "outcomes_total", origin="input", result=result) for result in results] == [22, 2, 1, 1]
    assert sum_metric(text, "outcomes_total", schema="invoice", reason="ungrounded") == 2
    assert sum_metric(text, "outcomes_total", origin="replay", result="event") == 1
    by_origin = (sum_metric(text, "tenant_outcomes_total", origin=name, result="event") for name in ("input", "replay"))
    assert list(by_origin) == [22, 1]
    assert [sum_metric(text, "field_failures_total", field=name) for name in ("/total", "/seller", "/buyer")] == [
        1,
        1,
        0,
    ]
    assert sum_metric(text, "events_total") == sum_metric(text, "outcomes_total", result="event") > 0
    assert sum_metric(text, "events_total", extracted_by="model") > 0
    assert sum_metric(text, "attempts_sum") == sum_metric(text, "model_call_seconds_count") == len(run.site.model.calls)
    usages = [event["usage"] for event in run.topics.read_events()]
    usages += [
        json.loads(dead_letter.text_header("dlq.report"))["usage"] for dead_letter in run.topics.read_dead_letters()
    ]
    assert sum_metric(text, "tokens_total", direction="output") == sum(usage["output_tokens"] for usage in usages)
    assert sum_metric(text, "cost_usd_total") == pytest.approx(sum(float(usage["cost_usd"]) for usage in usages))


def test_all_series_exist_before_first_document(run):
    def list_series(text):
        samples = (sample for sample in parse_samples(text) if "tenant" not in sample.labels)
        return {(sample.name, *sorted(sample.labels.items())) for sample in samples}

    assert list_series(send_get(run.worker.address, "/metrics").text) == list_series(run.idle)


def test_docs_list_every_metric(run):
    scraped = run.idle + send_get(run.review, "/metrics").text
    names = set(re.findall(r"^# TYPE strictstream_(?!process_)(\w+)", scraped, re.MULTILINE))
    page = (DOCS / "operating.md").read_text().partition("## Metrics")[2].partition("\n## ")[0]
    listed = {
        name for row in re.findall(r"^\| (`.*?) \|", page, re.MULTILINE) for name in re.findall(r"`(\w+)[`{]", row)
    }
    assert listed == names


def test_trace_links_input_to_event(run):
    kafka = run.site.kafka
    process, call, sent = wait_until(lambda: len(spans := run.collector.list_spans(run.published)) == 3 and spans)
    assert (process.name, process.kind, process.parent) == (f"process {kafka.input_topic}", "CONSUMER", CALLER)
    assert (call.name, call.kind, call.parent) == ("chat small", "CLIENT", process.id)
    assert (sent.name, sent.kind, sent.parent) == (f"send {kafka.output_topic}", "PRODUCER", process.id)
    (event,) = find_records(run, kafka.output_topic, "doc-21")
    assert event.text_header("traceparent") == f"00-{run.published}-{sent.id}-01"
    payload = json.loads(event.value)
    assert process.attributes["messaging.kafka.offset"] == payload["source"]["offset"]
    assert process.attributes["strictstream.document.id"] == "doc-21"
    assert call.attributes["gen_ai.usage.output_tokens"] == payload["usage"]["output_tokens"]
    assert call.attributes["gen_ai.provider.name"] == "openai"
    assert process.start < call.start < call.end <= sent.start < sent.end == process.end < time.time_ns()
    assert process.resource["service.name"] == "invoices"
    assert not any(span.failed for span in (process, call, sent))
    assert {path for path, _ in run.collector.requests} == {"/v1/traces"}


def test_trace_continues_through_dead_letter_and_replay(run):
    kafka = run.site.kafka
    spans = wait_until(lambda: len(spans := run.collector.list_spans(run.replayed)) == 7 and spans)
    process, ask, reask, dead_letter, replay, call, sent = spans
    assert [span.failed for span in spans] == [True, True, True, False, False, False, False]
    assert [span.parent for span in spans] == [CALLER, *[process.id] * 3, dead_letter.id, replay.id, replay.id]
    assert process.attributes["error.type"] == "ungrounded"
    assert "/total" in ask.attributes["strictstream.failing_fields"]
    assert [span.attributes["strictstream.attempt"] for span in (ask, reask, call)] == [1, 2, 1]
    assert (dead_letter.name, replay.name) == (f"send {kafka.dead_letter_topic}", f"process {kafka.decisions_topic}")
    (event,) = find_records(run, kafka.output_topic, "doc-23")
    assert event.text_header("traceparent") == f"00-{run.replayed}-{sent.id}-01"
    logged = [line for line in parse_log(run.worker.log) if line.get("trace_id") == run.replayed]
    assert [(line["event"], line["document_id"]) for line in logged] == [("dead_letter", "doc-23"), ("event", "doc-23")]


def test_unsampled_parent_is_respected_and_missing_parent_starts_trace(run):
    (unsampled,), (first,) = (find_records(run, run.site.kafka.output_topic, id) for id in ("doc-22", "doc-2"))
    assert unsampled.text_header("traceparent") == f"00-{run.unsampled}-{CALLER}-00"
    wait_until(lambda: len(run.collector.list_spans(run.replayed)) == 7)
    assert run.collector.list_spans(run.unsampled) == []
    assert run.collector.list_spans(first.text_header("traceparent").split("-")[1])[0].parent == ""


def test_idle_worker_has_no_lag(run):
    wait_until(lambda: scrape_metric(run.worker, "lag_records") == 0)
    assert scrape_metric(run.worker, "oldest_unfinished_seconds") == scrape_metric(run.worker, "intake_paused") == 0
    assert get_status_code(run.worker, "/readyz") == 200
