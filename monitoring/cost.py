"""The cost dashboard: spending and token usage."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from monitoring.panels import AnyPanel, Rows, assemble_dashboard, build_graph, build_histogram, build_stat
from monitoring.promql import build_ratio, get_gauge, sum_increase, sum_rate
from monitoring.quality import PROCESSED, SCHEMA

_PRICED = "0 unless the model's entry gives prices."


def build_dashboard() -> Dashboard:
    events = sum_increase("outcomes_total", SCHEMA, 'result="event"')
    events_now = sum_rate("outcomes_total", SCHEMA, 'result="event"', by="schema")
    spent = sum_increase("cost_usd_total", SCHEMA)
    read, written = (f'direction="{direction}"' for direction in ("input", "output"))
    per_event_note = "Dead letters' and re-asks' too, divided by the events published."
    overview = [
        build_stat("Spent on documents", f"In this time range. {_PRICED}", spent, "currencyUSD"),
        build_stat("Events", "Published in this time range.", events).decimals(0),
        build_stat("For 1,000 events", per_event_note, f"1000 * {build_ratio(spent, events)}", "currencyUSD"),
        build_stat(
            "Input tokens per event", per_event_note, build_ratio(sum_increase("tokens_total", SCHEMA, read), events)
        ),
        build_stat(
            "Output tokens per event",
            per_event_note,
            build_ratio(sum_increase("tokens_total", SCHEMA, written), events),
        ),
        build_stat(
            "Calls per document",
            "Re-asks, the verifier and chunks raise it; e-invoices and templates lower it.",
            build_ratio(sum_increase("attempts_sum", SCHEMA), sum_increase("outcomes_total", SCHEMA, *PROCESSED)),
        ),
    ]
    by_event: list[AnyPanel] = [
        build_graph(
            "Cost of 1,000 events",
            f"{per_event_note} {_PRICED}",
            {"{{schema}}": f"1000 * {build_ratio(sum_rate('cost_usd_total', SCHEMA, by='schema'), events_now)}"},
            "currencyUSD",
        ),
        build_graph(
            "Tokens per event",
            per_event_note,
            {
                "{{schema}} input": build_ratio(sum_rate("tokens_total", SCHEMA, read, by="schema"), events_now),
                "{{schema}} output": build_ratio(sum_rate("tokens_total", SCHEMA, written, by="schema"), events_now),
            },
        ),
        build_histogram(
            "Calls per document", "Of documents with a call, those with up to each number.", "attempts", SCHEMA
        ),
    ]
    processed_now = sum_rate("outcomes_total", SCHEMA, *PROCESSED, by="schema")
    by_strategy: list[AnyPanel] = [
        build_graph(
            "Share of events by strategy",
            "By extracted_by. E-invoices and templates need no model call.",
            {
                "{{extracted_by}}": sum_rate("events_total", SCHEMA, by="extracted_by")
                + f" / on () group_left () ({sum_rate('events_total', SCHEMA)} > 0)"
            },
            "percentunit",
            stacked=True,
        ),
        build_graph(
            "Template results",
            "Documents per minute. All but `answered` go to the model; `disagreed` counts those whose answer differed.",
            {"{{result}}": f"60 * {sum_rate('template_results_total', SCHEMA, by='result')} > 0"},
        ),
        build_graph(
            "Model calls per document",
            "Answered calls of every kind, divided by input events and dead letters.",
            {"{{schema}}": build_ratio(sum_rate("attempts_sum", SCHEMA, by="schema"), processed_now)},
        ),
        build_graph(
            "Verifier calls per document",
            "The verifier is called when the checks leave a value undecided.",
            {"{{schema}}": build_ratio(sum_rate("verifier_calls_total", SCHEMA, by="schema"), processed_now)},
        ),
    ]
    by_model = [
        build_graph(
            "Spending per hour",
            f"For every schema, with probes and canaries. {_PRICED}",
            {"{{model}}": f"3600 * {sum_rate('model_cost_usd_total', by='model')}"},
            "currencyUSD",
            stacked=True,
        ),
        build_graph(
            "Tokens per minute",
            "For every schema, with probes and canaries. Compare it with the provider's limit.",
            {"{{model}} {{direction}}": f"60 * {sum_rate('model_tokens_total', by='model, direction')}"},
        ),
        build_graph(
            "Spent today, and the cap",
            "By all workers in this UTC day. Only for models with max_usd_per_day; intake pauses at the cap.",
            {
                "{{model}}": get_gauge("model_spent_today_usd", by="model", operator="max"),
                "{{model}} cap": get_gauge("model_daily_cap_usd", by="model", operator="max"),
            },
            "currencyUSD",
        ),
    ]
    rows: Rows = {"Overview": overview, "By event": by_event, "By strategy": by_strategy, "By model": by_model}
    return assemble_dashboard("cost", "Spending, tokens and model calls.", {"schema": "outcomes_total"}, rows)
