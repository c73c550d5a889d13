"""A record's spans, built once its outcome is committed, in OpenTelemetry's messaging and GenAI conventions."""

import threading
from importlib.metadata import version
from typing import Any

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from strictstream.core.errors import SettingsError
from strictstream.core.outcome import Attempt, Failed
from strictstream.stream.observer import CommittedResult
from strictstream.stream.records import Position, Result
from strictstream.stream.settings import KafkaSettings
from strictstream.telemetry.fields import FieldLabels
from strictstream.telemetry.settings import TelemetrySettings
from strictstream.telemetry.tracing import TraceIds, generate_span_id

FLUSH_TIMEOUT = 3.0

_SAMPLED = TraceFlags(TraceFlags.SAMPLED)
_PROVIDERS = {  # Providers whose GenAI convention name differs.
    "azure": "azure.ai.openai",
    "gemini": "gcp.gemini",
    **dict.fromkeys(("bedrock", "bedrock-anthropic"), "aws.bedrock"),
    **dict.fromkeys(("vertex", "vertex-anthropic"), "gcp.vertex_ai"),
}

_Attributes = dict[str, Any]


class SpanEmitter:
    def __init__(self, url: str, settings: TelemetrySettings, kafka: KafkaSettings) -> None:
        headers = {name: value.get_secret_value() for name, value in settings.otlp_headers.items()}
        try:
            self._processor = BatchSpanProcessor(OTLPSpanExporter(url, headers=headers or None))
        except (ValueError, OSError) as error:
            cause = type(error).__name__  # The message may contain a header value.
            raise SettingsError(f"tracing cannot start ({cause}): check OTEL_BSP_* and OTEL_EXPORTER_OTLP_*") from None
        self._kafka = kafka
        self._scope = InstrumentationScope("strictstream", version("strictstream"))
        resource = Resource.create({"service.name": "strictstream", "service.version": version("strictstream")})
        self._resource = resource.merge(OTELResourceDetector().detect())

    def flush(self) -> None:
        """Flush for at most `FLUSH_TIMEOUT` seconds; the SDK's retries could exhaust the pod's grace period."""
        thread = threading.Thread(target=self._processor.shutdown, daemon=True)
        thread.start()
        thread.join(FLUSH_TIMEOUT)

    def export_record(
        self,
        trace: TraceIds,
        source: Position,
        committed: CommittedResult | None,
        fields: FieldLabels | None,
        period: tuple[float, float],
    ) -> None:
        """Export the spans of one record. `period` is its start and end, as Unix time."""
        process_id, (last_reply_at, ended_at) = generate_span_id(), period

        def export_span(
            name: str, kind: SpanKind, span_id: int, period: tuple[float, float], values: _Attributes
        ) -> None:
            is_root, error = span_id == process_id, values.get("error.type")
            parent_id = trace.parent_id if is_root else process_id
            span = ReadableSpan(
                name,
                SpanContext(trace.trace_id, span_id, False, _SAMPLED),
                None if parent_id is None else SpanContext(trace.trace_id, parent_id, is_root, _SAMPLED),
                self._resource,
                {key: value for key, value in values.items() if value is not None},
                kind=kind,
                status=Status(StatusCode.ERROR, error) if error else Status(),
                start_time=int(period[0] * 1e9),
                end_time=int(period[1] * 1e9),
                instrumentation_scope=self._scope,
            )
            self._processor.on_end(span)

        values = self._describe_consume(source, committed) | _describe_result(committed, fields)
        export_span(f"process {values['messaging.destination.name']}", SpanKind.CONSUMER, process_id, period, values)
        for number, attempt in enumerate(committed.outcome.attempts if committed and committed.outcome else (), 1):
            period = attempt.started_at, attempt.started_at + attempt.seconds
            values = _describe_attempt(attempt, number, fields)
            export_span(f"chat {attempt.model}", SpanKind.CLIENT, generate_span_id(), period, values)
            last_reply_at = min(max(last_reply_at, period[1]), ended_at)
        if committed and (topic := self._get_destination(committed)):
            values = _describe_messaging("send", topic)
            export_span(f"send {topic}", SpanKind.PRODUCER, trace.send_id, (last_reply_at, ended_at), values)

    def _describe_consume(self, source: Position, committed: CommittedResult | None) -> _Attributes:
        if committed and committed.action:
            return _describe_messaging("process", self._kafka.decisions_topic) | {
                "messaging.consumer.group.name": self._kafka.decisions_group,
                "strictstream.source": str(source),
                "strictstream.action": committed.action,
            }
        return _describe_messaging("process", source.topic) | {
            "messaging.consumer.group.name": self._kafka.group,
            "messaging.destination.partition.id": str(source.partition),
            "messaging.kafka.offset": source.offset,
            "strictstream.source": str(source),
        }

    def _get_destination(self, committed: CommittedResult) -> str | None:
        if committed.result is Result.EVENT:
            return self._kafka.output_topics.get(committed.schema or "", self._kafka.output_topic)
        return self._kafka.dead_letter_topic if committed.result is Result.DEAD_LETTER else None


def _describe_messaging(operation: str, topic: str) -> _Attributes:
    return {
        "messaging.system": "kafka",
        "messaging.operation.name": operation,
        "messaging.operation.type": operation,
        "messaging.destination.name": topic,
    }


def _describe_result(committed: CommittedResult | None, fields: FieldLabels | None) -> _Attributes:
    if committed is None:
        return {"strictstream.result": "handed_over"}
    problems = committed.outcome.problems if isinstance(committed.outcome, Failed) else []
    return {
        "strictstream.document.id": committed.id,
        "strictstream.schema": committed.schema,
        "strictstream.result": committed.result.value,
        "strictstream.replays": committed.replays,
        "strictstream.failing_fields": sorted(fields.get_labels(problems)) if fields and problems else None,
        "error.type": committed.reason and committed.reason.value,
    }


def _describe_attempt(attempt: Attempt, number: int, fields: FieldLabels | None) -> _Attributes:
    problems, cost = attempt.problems, attempt.usage.cost_usd
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _PROVIDERS.get(attempt.provider, attempt.provider),
        "gen_ai.request.model": attempt.model,
        "gen_ai.response.finish_reasons": [str(attempt.stop)],
        "gen_ai.usage.input_tokens": attempt.usage.input_tokens,
        "gen_ai.usage.output_tokens": attempt.usage.output_tokens,
        "strictstream.attempt": number,
        "strictstream.purpose": attempt.purpose.value,
        "strictstream.cost_usd": None if cost is None else float(cost),
        "strictstream.failing_fields": sorted(fields.get_labels(problems)) if fields and problems else None,
        "error.type": problems[0].reason.value if problems else None,
    }
