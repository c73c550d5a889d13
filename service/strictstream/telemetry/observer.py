"""The stream's observer: reports each record to metrics, logs and traces."""

import os
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import structlog
from prometheus_client import CollectorRegistry
from structlog.contextvars import bind_contextvars

from strictstream.core.outcome import Failed
from strictstream.schema import Schema
from strictstream.settings import Settings
from strictstream.stream.observer import CommittedResult, RecordObserver
from strictstream.stream.records import Position
from strictstream.telemetry.fields import FieldLabels
from strictstream.telemetry.outcomes import OutcomeMetrics
from strictstream.telemetry.tenants import TenantMetrics
from strictstream.telemetry.tracing import TraceIds, create_sampler, parse_traceparent, resolve_collector_url

if TYPE_CHECKING:
    from strictstream.telemetry.spans import SpanEmitter

log = structlog.get_logger()


class Telemetry:
    def __init__(self, settings: Settings, schemas: Iterable[Schema], registry: CollectorRegistry) -> None:
        self._fields = {schema.name: FieldLabels(schema.root) for schema in schemas}
        self._metrics = OutcomeMetrics(registry, self._fields, (entry.model for entry in settings.models))
        self._tenants = TenantMetrics(registry, settings.telemetry.max_tenant_labels)
        self._log_every_record = settings.telemetry.log_level == "debug"
        self._spans: SpanEmitter | None = None
        if url := resolve_collector_url(settings.telemetry, os.environ):
            from strictstream.telemetry import spans

            self._sampler = create_sampler(settings.telemetry, os.environ)
            self._spans = spans.SpanEmitter(url, settings.telemetry, settings.kafka)
            log.info("tracing", sample_rate=self._sampler.rate)

    def start_record(self, source: Position, traceparent: str | None) -> RecordObserver:
        parent = parse_traceparent(traceparent) if traceparent else None
        trace = self._sampler.sample_trace(parent) if self._spans else None
        trace_id = parent.trace_id if parent else f"{trace.trace_id:032x}" if trace else None
        if trace_id:
            bind_contextvars(trace_id=trace_id)
        return _RecordTelemetry(self, source, time.time(), trace, trace_id, trace.traceparent if trace else None)

    def finish_record(self, record: _RecordTelemetry, committed: CommittedResult | None) -> None:
        # Called from the commit loop, which a telemetry error must not stop.
        try:
            now = time.time()
            if committed:
                self._metrics.record_result(committed, now)
                if committed.tenant:
                    self._tenants.record_result(committed.tenant, committed)
                if committed.reason or committed.action or self._log_every_record:
                    self._log_result(record, committed)
            if record.trace and self._spans:
                fields = self._get_field_labels(committed)
                self._spans.export_record(record.trace, record.source, committed, fields, (record.started_at, now))
                record.trace = None  # Its span ids are spent, so a split record is traced by its first segment.
        except Exception:
            log.exception("telemetry_failed")

    def flush(self) -> None:
        if self._spans:
            self._spans.flush()

    def _get_field_labels(self, committed: CommittedResult | None) -> FieldLabels | None:
        return self._fields[committed.schema] if committed and committed.schema else None

    def _log_result(self, record: _RecordTelemetry, committed: CommittedResult) -> None:
        outcome, fields = committed.outcome, self._get_field_labels(committed)
        context = {
            "document_id": committed.id,
            "reason": committed.reason and committed.reason.value,
            "fields": sorted(fields.get_labels(outcome.problems)) if fields and isinstance(outcome, Failed) else None,
            "schema": committed.schema,
            "tenant": committed.tenant,
            "action": committed.action,
            "model": outcome and outcome.model,
            "attempts": outcome and len(outcome.attempts),
            "source": str(record.source),
            "trace_id": record.trace_id,
        }
        write = log.info if committed.reason or committed.action else log.debug
        write(committed.result.value, **{name: value for name, value in context.items() if value is not None})


@dataclass(slots=True)
class _RecordTelemetry:
    telemetry: Telemetry
    source: Position
    started_at: float
    trace: TraceIds | None
    trace_id: str | None  # Also set for a propagated trace that is not sampled.
    traceparent: str | None

    def finish_record(self, committed: CommittedResult | None) -> None:
        self.telemetry.finish_record(self, committed)
