"""The tenants dashboard: outcomes and cost by tenant. It is empty without `documents.context.tenant`."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from monitoring.panels import AnyPanel, Rows, assemble_dashboard, build_graph, build_ranking
from monitoring.promql import build_ratio, sum_increase, sum_rate
from monitoring.quality import PROCESSED, STRAIGHT_THROUGH, STRAIGHT_THROUGH_NOTE

_TENANT = 'tenant=~"$tenant"'


def _sum_by_tenant(metric: str, *matchers: str) -> str:
    return sum_increase(f"tenant_{metric}_total", _TENANT, *matchers, by="tenant")


def build_dashboard() -> Dashboard:
    published_now, processed_now = (
        sum_rate("tenant_outcomes_total", _TENANT, *matchers, by="tenant") for matchers in (STRAIGHT_THROUGH, PROCESSED)
    )
    outcomes: list[AnyPanel] = [
        build_graph(
            "Documents per minute",
            "Input events and dead letters. `(other)` holds the tenants beyond telemetry.max_tenant_labels.",
            {"{{tenant}}": f"60 * {processed_now}"},
            stacked=True,
        ),
        build_graph(
            "Straight-through rate",
            STRAIGHT_THROUGH_NOTE,
            {"{{tenant}}": build_ratio(published_now, processed_now)},
            "percentunit",
        ),
        build_ranking(
            "Dead letters", "In this time range.", "{{tenant}}", _sum_by_tenant("outcomes", 'result="dead_letter"')
        ).decimals(0),
    ]
    spent, events = _sum_by_tenant("cost_usd"), _sum_by_tenant("outcomes", 'result="event"')
    cost: list[AnyPanel] = [
        build_ranking(
            "Spending", "In this time range. For billing, sum the records' usage.", "{{tenant}}", spent, "currencyUSD"
        ),
        build_ranking(
            "Cost of 1,000 events",
            "0 unless the model's entry gives prices.",
            "{{tenant}}",
            f"1000 * {build_ratio(spent, events)}",
            "currencyUSD",
        ),
        build_graph(
            "Tokens per minute",
            "Input and output. Tenants share the models' rate limits.",
            {"{{tenant}}": f"60 * {sum_rate('tenant_tokens_total', _TENANT, by='tenant')}"},
            stacked=True,
        ),
    ]
    rows: Rows = {"Outcomes": outcomes, "Cost": cost}
    return assemble_dashboard("tenants", "Outcomes and cost by tenant.", {"tenant": "tenant_outcomes_total"}, rows)
