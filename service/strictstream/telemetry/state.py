"""Metrics that are read from the stream's and the models' state at scrape time."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from typing import SupportsFloat

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from strictstream.models.call import StopReason
from strictstream.models.errors import ErrorCause
from strictstream.models.pool import ModelPool, ModelStatus
from strictstream.stream.observer import WorkerStatus

_PAUSES = ("starting", "draining", "kafka", "group", "rebuild", "bytes", "done_map", *ErrorCause)

_Series = dict[tuple[str, ...], float]

_MODEL_METRICS: list[tuple[str, str, Callable[[ModelStatus], SupportsFloat | None]]] = [
    ("model_in_flight", "Calls in flight.", lambda it: it.in_flight),
    ("model_limit", "The current adaptive concurrency limit.", lambda it: it.limit),
    ("model_ceiling", "The upper bound of the concurrency limit.", lambda it: it.ceiling),
    ("model_queued", "Calls that wait for a slot.", lambda it: it.queued),
    ("model_suspects", "Suspected poison documents.", lambda it: it.suspects),
    ("model_canaries_total", "Canary calls, which tell a poison document from an outage.", lambda it: it.canaries),
    ("model_cost_usd_total", "Cost, including probes and canaries.", lambda it: it.usage.cost_usd or 0),
    ("model_spent_today_usd", "Spent by all workers this UTC day; only with a cap.", lambda it: it.spent_today_usd),
]
_LABELED_MODEL_METRICS: list[tuple[str, str, str, Callable[[ModelStatus], dict[str, int]]]] = [
    (
        "model_tokens_total",
        "Tokens, including probes and canaries.",
        "direction",
        lambda it: {"input": it.usage.input_tokens, "output": it.usage.output_tokens},
    ),
    ("model_replies_total", "Replies, by stop reason.", "stop", lambda it: dict.fromkeys(StopReason, 0) | it.replies),
    ("model_faults_total", "Failed requests, by cause.", "cause", lambda it: dict.fromkeys(ErrorCause, 0) | it.errors),
    (
        "model_paused",
        "1 for the cause of a pause.",
        "cause",
        lambda it: {cause: cause == it.paused for cause in ErrorCause},
    ),
    ("replica_healthy", "1 for a healthy replica.", "replica", lambda it: {r.url: r.healthy for r in it.replicas}),
    ("replica_in_flight", "Calls in flight.", "replica", lambda it: {r.url: r.in_flight for r in it.replicas}),
]


def create_state_registry(status: Callable[[], WorkerStatus], models: Sequence[ModelPool]) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(StreamMetrics(status))
    registry.register(ModelMetrics(models))
    ProcessCollector(namespace="strictstream", registry=registry)
    return registry


def _build_family(name: str, help: str, labels: list[str], series: _Series) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"strictstream_{name}", help, labels=labels)
    for key, value in series.items():
        family.add_metric(key, value)
    return family


class StreamMetrics(Collector):
    def __init__(self, status: Callable[[], WorkerStatus]) -> None:
        self._status = status
        self._version = version("strictstream")

    def collect(self) -> Iterator[Metric]:
        status = self._status()
        yield _build_family("build_info", "Always 1; one for each worker.", ["version"], {(self._version,): 1})
        for name, help, value in (
            ("ready", "1 while the worker is in its groups and not draining.", status.ready),
            ("group_member", "1 while the worker is a member of both its consumer groups.", status.in_group),
            ("partitions", "Input partitions that this worker owns.", len(status.lag)),
            ("lag_records", "Records in those partitions that have no committed outcome.", sum(status.lag.values())),
            ("oldest_unfinished_seconds", "Since the oldest held record was read.", status.oldest_unfinished_seconds),
            ("documents_in_flight", "Documents being extracted.", status.in_flight),
            ("documents_in_flight_limit", "How many may be, as the models stand now.", status.in_flight_limit),
            ("documents_held", "Records that were read and have no committed outcome.", status.held),
            ("claim_rebuilds_total", "Rebuilds of Redis from the claims topic.", status.claim_rebuilds),
            ("held_bytes", "Their size.", status.held_bytes),
        ):
            yield _build_family(name, help, [], {(): value})
        lag: _Series = {(str(number),): records for number, records in status.lag.items()}
        yield _build_family("partition_lag_records", "The lag of each partition that we own.", ["partition"], lag)
        blocked: _Series = {(str(number),): seconds for number, seconds in status.blocked_seconds.items()}
        description = "Time without an outcome in a partition that max_held_bytes or the done-map has paused."
        yield _build_family("partition_blocked_seconds", description, ["partition"], blocked)
        paused: _Series = {(str(cause),): cause == status.paused for cause in (*_PAUSES, status.paused) if cause}
        yield _build_family("intake_paused", "1 for the cause that holds new documents back.", ["cause"], paused)
        lookups: _Series = {(schema, result): count for (schema, result), count in status.template_counts.items()}
        yield _build_family(
            "template_results_total", "What templates did with documents.", ["schema", "result"], lookups
        )
        transactions: _Series = {("committed",): status.transactions, ("failed",): status.failed_transactions}
        yield _build_family(
            "transactions_total", "Kafka transactions. A failed one is redone.", ["result"], transactions
        )


class ModelMetrics(Collector):
    def __init__(self, models: Sequence[ModelPool]) -> None:
        # Two entries may name one model, and a series must not appear twice in a scrape.
        seen = Counter[str]()
        self._models: dict[str, ModelPool] = {}
        for model in models:
            seen[model.name] += 1
            self._models[model.name if seen[model.name] == 1 else f"{model.name}#{seen[model.name]}"] = model

    def collect(self) -> Iterator[Metric]:
        statuses = {name: model.get_status() for name, model in self._models.items()}
        for name, help, read_value in _MODEL_METRICS:
            series: _Series = {
                (model,): float(n) for model, it in statuses.items() if (n := read_value(it)) is not None
            }
            yield _build_family(name, help, ["model"], series)
        for name, help, label, read_values in _LABELED_MODEL_METRICS:
            series = {(model, str(key)): n for model, it in statuses.items() for key, n in read_values(it).items()}
            yield _build_family(name, help, ["model", label], series)
        caps = {name: model.settings.max_usd_per_day for name, model in self._models.items()}
        capped: _Series = {(name,): float(cap) for name, cap in caps.items() if cap is not None}
        yield _build_family("model_daily_cap_usd", "The model's max_usd_per_day, where it has one.", ["model"], capped)
