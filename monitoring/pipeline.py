"""The pipeline dashboard: throughput, lag and backpressure."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from monitoring.panels import Rows, assemble_dashboard, build_graph, build_stat
from monitoring.promql import aggregate_by, build_quantile, build_ratio, get_gauge, select_series, sum_rate


def build_dashboard() -> Dashboard:
    done = sum_rate("outcomes_total", 'origin="input"')
    lag, oldest = (get_gauge("lag_records"), get_gauge("oldest_unfinished_seconds", operator="max"))
    paused = select_series("intake_paused")
    overview = [
        build_stat("Ready workers", "Started, and not draining.", get_gauge("ready")),
        build_stat("Paused workers", "The chart below shows the cause.", aggregate_by(paused), bad_from=1),
        build_stat("Outcomes per second", "Of input records, as committed.", done),
        build_stat("Consumer lag", "Input records without a committed outcome. 0 when idle.", lag),
        build_stat("Time to catch up", "At this rate, with no new input.", build_ratio(lag, done), "s", bad_from=900),
        build_stat("Oldest unfinished", "Since a worker read it.", oldest, "s", bad_from=900),
    ]
    flow = [
        build_graph(
            "Outcomes per second",
            "Of input records, as committed.",
            {"{{result}}": sum_rate("outcomes_total", 'origin="input"', by="result")},
            stacked=True,
        ),
        build_graph(
            "Consumer lag by partition",
            "One partition that stands out has a hot producer, or a document that holds the rest back.",
            {"{{partition}}": get_gauge("partition_lag_records", by="partition")},
            stacked=True,
        ),
        build_graph(
            "End-to-end latency",
            "From the input record's timestamp to the commit, so it includes the time spent as lag.",
            {f"p{round(share * 100)}": build_quantile(share, "end_to_end_seconds") for share in (0.5, 0.95, 0.99)},
            "s",
        ),
    ]
    backpressure = [
        build_graph(
            "Why intake is paused",
            "Workers paused for each cause. See StrictstreamIntakePaused in the runbooks.",
            {"{{cause}}": f"{aggregate_by(paused, 'cause')} > 0", "all causes": aggregate_by(paused)},
        ),
        build_graph(
            "Documents in the workers",
            "In flight at the limit: the models are the bottleneck. Far more held: they wait for key order.",
            {
                "in flight": get_gauge("documents_in_flight"),
                "limit": get_gauge("documents_in_flight_limit"),
                "held": get_gauge("documents_held"),
            },
        ),
        build_graph(
            "Oldest unfinished document",
            "A line that climbs steadily is one document that waits, for a later model or a validator's dependency.",
            {"{{instance}}": get_gauge("oldest_unfinished_seconds", by="instance", operator="max")},
            "s",
        ),
    ]
    workers = [
        build_graph(
            "CPU",
            "A worker can use about one core. Near that, add workers.",
            {"{{instance}}": sum_rate("process_cpu_seconds_total", by="instance")},
            "percentunit",
        ),
        build_graph(
            "Memory",
            "Held documents are bounded by worker.max_held_bytes.",
            {
                "{{instance}}": get_gauge("process_resident_memory_bytes", by="instance"),
                "{{instance}} documents": get_gauge("held_bytes", by="instance"),
            },
            "bytes",
        ),
        build_graph(
            "Transactions per second",
            "A failed one publishes nothing and is redone. A few are usual during a rebalance.",
            {"{{result}}": sum_rate("transactions_total", by="result")},
        ),
    ]
    deduplication = [
        build_graph(
            "Duplicates and conflicts per minute",
            "A duplicate repeats a document. A conflict reuses its id or business key with other content.",
            {
                "duplicates": "60 * " + sum_rate("outcomes_total", 'origin="input"', 'result="duplicate"'),
                "conflicts": "60 * " + sum_rate("outcomes_total", 'origin="input"', 'reason="conflict"'),
            },
        ),
        build_graph(
            "Claims rebuilds in the last hour",
            "Redis is rebuilt from the claims topic after a restart, failover, flush or eviction.",
            {"rebuilds": aggregate_by(f"increase({select_series('claim_rebuilds_total')}[1h])")},
        ).decimals(0),
        build_graph(
            "Workers waiting for Redis",
            "`redis`: it is down or full. `rebuild`: the width is the duration of a claims rebuild.",
            {"{{cause}}": get_gauge("intake_paused", 'cause=~"redis|rebuild"', by="cause")},
        ),
    ]
    rows: Rows = {
        "Overview": overview,
        "Flow": flow,
        "Backpressure": backpressure,
        "Deduplication": deduplication,
        "Workers": workers,
    }
    return assemble_dashboard("pipeline", "Throughput, consumer lag and backpressure.", {}, rows)
