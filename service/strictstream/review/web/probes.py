"""`/healthz` and `/metrics`. They are unauthenticated, so they expose only counts and schema names."""

import time
from collections import Counter
from collections.abc import Iterator

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.metrics_core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from strictstream.core.outcome import Reason
from strictstream.review.repository import DeadLetterFilter
from strictstream.review.web.context import AppContext, get_context


def _build_gauge(name: str, help: str, labels: list[str], values: dict[tuple[str, ...], float]) -> Metric:
    family = GaugeMetricFamily(f"strictstream_{name}", help, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family


class ReviewMetrics(Collector):
    def __init__(self, context: AppContext) -> None:
        self._context = context

    def collect(self) -> Iterator[Metric]:
        repository, schemas = self._context.dead_letters, self._context.corrections.schemas
        # Export zeros, to distinguish an empty queue from an app that is down.
        counts = Counter[tuple[str, ...]]({(schema, reason.value): 0 for schema in schemas for reason in Reason})
        for (schema, reason), count in repository.count_open().items():
            counts[schema if schema in schemas else "other", reason] += count
        yield _build_gauge(
            "dead_letters_open", "Dead letters that nobody has decided on.", ["schema", "reason"], dict(counts)
        )

        decided = DeadLetterFilter(state="decided")
        oldest = [
            dead_letter.at
            for filters in (DeadLetterFilter(), decided)
            for dead_letter in repository.list_page(filters, 1)
        ]
        seconds = max(0, time.time() - min(oldest)) if oldest else 0
        yield _build_gauge(
            "dead_letter_oldest_age_seconds", "Age of the oldest unsettled dead letter.", [], {(): seconds}
        )
        yield _build_gauge(
            "dead_letters_decided", "Decisions that wait for a worker.", [], {(): repository.count_matching(decided)}
        )
        held_count = repository.count_matching(DeadLetterFilter(state="held"))
        yield _build_gauge("dead_letters_held", "Dead letters on hold.", [], {(): held_count})

        audits = self._context.audits
        yield _build_gauge("audit_queue", "Sampled events that nobody has checked.", [], {(): audits.count_unchecked()})
        rates = {(rate.schema, rate.field): rate for rate in audits.compute_error_rates()}
        for name, help, values in (
            ("error_rate", "Share of checked events with this field wrong.", [r.rate for r in rates.values()]),
            ("error_rate_lower", "Lower end of its 95% interval.", [r.interval[0] for r in rates.values()]),
            ("error_rate_upper", "Upper end of its 95% interval.", [r.interval[1] for r in rates.values()]),
            ("samples", "How many checked events the rate rests on.", [r.checked for r in rates.values()]),
        ):
            yield _build_gauge(f"audit_{name}", help, ["schema", "field"], dict(zip(rates, values, strict=True)))


def get_metrics(request: Request) -> Response:
    return Response(generate_latest(ReviewMetrics(get_context(request))), media_type=CONTENT_TYPE_PLAIN_0_0_4)


async def get_health(request: Request) -> Response:
    """Fail only for errors that a restart fixes; a Kafka outage is not one."""
    if get_context(request).stopping.is_set():
        return PlainTextResponse("the index has stopped following Kafka", 503)
    return PlainTextResponse("ok")


ROUTES = [Route("/healthz", get_health), Route("/metrics", get_metrics)]
