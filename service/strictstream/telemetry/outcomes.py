"""Metrics of committed outcomes. All series are created at start-up, so no label value comes from a document."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics

from strictstream.core.outcome import Extracted, ExtractedBy, Outcome, Reason
from strictstream.stream.observer import CommittedResult
from strictstream.stream.records import Action, Result
from strictstream.telemetry.fields import FieldLabels

NO_SCHEMA = "other"  # For an unknown `schema` header, or a record that was skipped before decoding.

_ATTEMPT_BUCKETS = (1, 2, 3, 5, 10, 25, 100)
_RATIO_BUCKETS = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999)
_CALL_BUCKETS = (0.05, 0.1, 0.25, 0.5, 1, 1.5, 2.5, 4, 6, 10, 15, 30, 60, 120, 300)
_LATENCY_BUCKETS = (*_CALL_BUCKETS, 900, 3600, 4 * 3600, 24 * 3600)

_SeriesKey = tuple[Action | None, Result, Reason | None]


def _iter_series_keys() -> Iterator[_SeriesKey]:
    actions: tuple[Action | None, ...] = (None, "replay", "resolve")
    for action in actions:
        yield from ((action, result, None) for result in (Result.EVENT, Result.DUPLICATE))
        yield from ((action, Result.DEAD_LETTER, reason) for reason in Reason)
    yield from ((None, result, None) for result in (Result.TOMBSTONE, Result.IRRELEVANT, Result.REWOUND))
    yield "discard", Result.DISCARDED, None


class OutcomeMetrics:
    def __init__(self, registry: CollectorRegistry, schemas: Mapping[str, FieldLabels], models: Iterable[str]) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        counter = partial(Counter, namespace="strictstream", registry=registry)
        histogram = partial(Histogram, labelnames=["schema"], namespace="strictstream", registry=registry)
        self.outcomes = counter("outcomes", "Committed outcomes.", ["schema", "origin", "result", "reason"])
        self.events = counter("events", "Events, by the origin of their values.", ["schema", "extracted_by"])
        self.first_pass = counter("first_pass", "Documents whose first answer passed every check.", ["schema"])
        self.failures = counter("field_failures", "Documents in which a field failed a check.", ["schema", "field"])
        self.tokens = counter("tokens", "Tokens spent on documents, in every attempt.", ["schema", "direction"])
        self.cost = counter("cost_usd", "What those tokens cost, where the settings give prices.", ["schema"])
        self.verifier_calls = counter("verifier_calls", "Answered calls to the verifier.", ["schema"])
        self.attempts = histogram(
            "attempts", "Answered calls for each document that had any.", buckets=_ATTEMPT_BUCKETS
        )
        self.score = histogram("score", "Scores of answers: ranks, not probabilities.", buckets=_RATIO_BUCKETS)
        self.confidence = histogram("confidence", "Calibrated confidence of events.", buckets=_RATIO_BUCKETS)
        self.latency = histogram(
            "end_to_end_seconds", "From an input record's timestamp to its outcome's commit.", buckets=_LATENCY_BUCKETS
        )
        calls = histogram("model_call_seconds", "Answered calls.", labelnames=["model"], buckets=_CALL_BUCKETS)
        self._calls = {name: calls.labels(name) for name in models}
        self._schemas: dict[str | None, _SchemaSeries] = {None: _SchemaSeries(self, NO_SCHEMA, None)}
        self._schemas |= {name: _SchemaSeries(self, name, fields) for name, fields in schemas.items()}

    def record_result(self, committed: CommittedResult, now: float) -> None:
        self._schemas[committed.schema].record_result(committed, now)
        for attempt in committed.outcome.attempts if committed.outcome else ():
            # A result cached by the partition's previous owner may name an unconfigured model.
            if seconds := self._calls.get(attempt.model):
                seconds.observe(attempt.seconds)


class _SchemaSeries:
    """One schema's series, cached because `labels` costs more than an increment."""

    def __init__(self, metrics: OutcomeMetrics, schema: str, fields: FieldLabels | None) -> None:
        self._family, self._schema, self._fields = metrics.outcomes, schema, fields
        self._outcomes = {key: self._create_series(key) for key in _iter_series_keys()}
        self._latency = metrics.latency.labels(schema)
        if fields is None:
            return
        self._events = {origin: metrics.events.labels(schema, origin) for origin in ExtractedBy}
        self._failures = {name: metrics.failures.labels(schema, name) for name in fields}
        self._first_pass, self._attempts = metrics.first_pass.labels(schema), metrics.attempts.labels(schema)
        self._input, self._output = (metrics.tokens.labels(schema, direction) for direction in ("input", "output"))
        self._cost, self._verifier_calls = metrics.cost.labels(schema), metrics.verifier_calls.labels(schema)
        self._score, self._confidence = metrics.score.labels(schema), metrics.confidence.labels(schema)

    def record_result(self, committed: CommittedResult, now: float) -> None:
        key = committed.action, committed.result, committed.reason
        (self._outcomes.get(key) or self._create_series(key)).inc()
        # A record may have no timestamp, and a producer's clock may be ahead of ours.
        if committed.action is None and committed.result is not Result.REWOUND and committed.sent_at > 0:
            self._latency.observe(max(0.0, now - committed.sent_at))
        if self._fields is not None and committed.outcome and committed.result is Result.EVENT:
            self._events[committed.outcome.extracted_by].inc()
        if self._fields and committed.outcome and committed.outcome.attempts:
            self._record_extraction(committed.outcome, self._fields, published=committed.result is Result.EVENT)

    def _record_extraction(self, outcome: Outcome, fields: FieldLabels, *, published: bool) -> None:
        self._attempts.observe(len(outcome.attempts))
        for attempt in outcome.attempts:
            self._input.inc(attempt.usage.input_tokens)
            self._output.inc(attempt.usage.output_tokens)
            if attempt.usage.cost_usd:
                self._cost.inc(float(attempt.usage.cost_usd))
        if verifier_call_count := outcome.verifier_call_count:
            self._verifier_calls.inc(verifier_call_count)
        if outcome.first_pass:
            self._first_pass.inc()
        else:
            for name in fields.get_failed_labels(outcome):
                self._failures[name].inc()
        if outcome.score is not None:
            self._score.observe(outcome.score)
        if published and isinstance(outcome, Extracted) and outcome.confidence is not None:
            self._confidence.observe(outcome.confidence)

    def _create_series(self, key: _SeriesKey) -> Counter:
        action, result, reason = key
        return self._family.labels(self._schema, action or "input", result, reason or "none")
