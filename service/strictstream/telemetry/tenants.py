"""Outcomes, tokens and cost by tenant, with a bounded number of label values."""

from functools import partial

from prometheus_client import CollectorRegistry, Counter

from strictstream.stream.observer import CommittedResult
from strictstream.stream.records import Result

OTHER_TENANTS = "(other)"


class TenantMetrics:
    def __init__(self, registry: CollectorRegistry, max_labels: int) -> None:
        counter = partial(Counter, namespace="strictstream", registry=registry)
        self._outcomes = counter("tenant_outcomes", "Committed outcomes, by tenant.", ["tenant", "origin", "result"])
        self._tokens = counter("tenant_tokens", "Tokens spent on a tenant's documents.", ["tenant", "direction"])
        self._cost = counter("tenant_cost_usd", "The cost of those tokens, where the settings give prices.", ["tenant"])
        self._max_labels = max_labels
        self._labels: set[str] = set()

    def record_result(self, tenant: str, committed: CommittedResult) -> None:
        if tenant not in self._labels and len(self._labels) < self._max_labels:
            self._labels.add(tenant)
            # Prometheus's `increase` misses a series' first value, so the first dead letter needs a 0 before it.
            for result in (Result.EVENT, Result.DEAD_LETTER):
                self._outcomes.labels(tenant, "input", result)
        label = tenant if tenant in self._labels else OTHER_TENANTS
        self._outcomes.labels(label, committed.action or "input", committed.result).inc()
        if committed.outcome:
            usage = committed.outcome.usage
            self._tokens.labels(label, "input").inc(usage.input_tokens)
            self._tokens.labels(label, "output").inc(usage.output_tokens)
            self._cost.labels(label).inc(float(usage.cost_usd or 0))
