from prometheus_client import CollectorRegistry, generate_latest

from strictstream.core.outcome import Attempt, Extracted, Problem, Reason, Usage
from strictstream.models.pool import ModelPool
from strictstream.models.settings import ModelSettings
from strictstream.schema import load_schema
from strictstream.stream.observer import CommittedResult
from strictstream.stream.records import Result
from strictstream.telemetry.fields import FieldLabels
from strictstream.telemetry.outcomes import OutcomeMetrics
from strictstream.telemetry.state import ModelMetrics
from tests.telemetry.scraping import parse_samples, sum_metric


def record_and_scrape(*paths, result=Result.EVENT, reason=None, sent_at=90.0, model="m", **fields):
    registry = CollectorRegistry()
    metrics = OutcomeMetrics(registry, {"invoice": FieldLabels(load_schema("invoice").root)}, ["m"])
    problems = [Problem(Reason.UNGROUNDED, "wrong", path) for path in paths]
    attempts = [Attempt(model, "vllm", "{}", "done", Usage(10, 2), 0, 1.5, problems)]
    outcome = Extracted(schema="invoice", schema_version="1", data={}, attempts=attempts, **fields)
    metrics.record_result(CommittedResult(result, "id", "invoice", outcome, reason, None, 0, sent_at), now=100.0)
    return generate_latest(registry).decode()


def test_field_failures_use_schema_labels_and_count_once_per_document():
    text = record_and_scrape("/line_items/0/amount", "/line_items/7/amount", "/seller/a word", "/a word", "no pointer")
    failures = [
        sample for sample in parse_samples(text) if sample.name == "strictstream_field_failures_total" and sample.value
    ]
    assert {sample.labels["field"]: sample.value for sample in failures} == dict.fromkeys(
        ("/line_items/*/amount", "/seller", "document"), 1
    )


def test_confidence_counts_only_published_events():
    text = record_and_scrape(score=0.6, confidence=0.97)
    assert (sum_metric(text, "score_sum"), sum_metric(text, "confidence_sum")) == (0.6, 0.97)
    conflict = record_and_scrape(result=Result.DEAD_LETTER, reason=Reason.CONFLICT, confidence=0.97)
    assert (sum_metric(conflict, "confidence_count"), sum_metric(conflict, "outcomes_total", reason="conflict")) == (
        0,
        1,
    )


def test_latency_handles_missing_timestamp_and_clock_skew():
    assert sum_metric(record_and_scrape(), "end_to_end_seconds_sum") == 10
    assert sum_metric(record_and_scrape(sent_at=-0.001), "end_to_end_seconds_count") == 0
    assert sum_metric(record_and_scrape(sent_at=500), "end_to_end_seconds_sum") == 0


def test_unconfigured_model_adds_no_series():
    assert "retired" not in record_and_scrape(model="retired")


async def test_duplicate_model_names_get_distinct_series():
    models = [ModelPool(ModelSettings(provider="vllm", model="m", max_concurrency=limit)) for limit in (8, 4)]
    text = generate_latest(ModelMetrics(models)).decode()
    assert [sum_metric(text, "model_ceiling", model=name) for name in ("m", "m#2")] == [8, 4]
