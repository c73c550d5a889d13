"""The model pool dashboard: replica health, load and errors."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from monitoring.panels import Rows, assemble_dashboard, build_graph, build_stat
from monitoring.promql import aggregate_by, build_quantile, build_ratio, get_gauge, sum_rate

_MODEL = 'model=~"$model"'


def build_dashboard() -> Dashboard:
    def sum_gauge(metric: str, by: str = "") -> str:
        return get_gauge(metric, _MODEL, by=by)

    healthy = get_gauge("replica_healthy", _MODEL, by="model, replica", operator="min")
    replies, faults = sum_rate("model_replies_total", _MODEL), sum_rate("model_faults_total", _MODEL)
    overview = [
        build_stat("Healthy replicas", "Healthy for every worker.", aggregate_by(healthy)),
        build_stat("Ejected replicas", "By at least one worker.", aggregate_by(f"1 - {healthy}"), bad_from=1),
        build_stat("Replies per second", "With probes and canaries.", replies),
        build_stat(
            "Failed requests",
            "As a fraction of all requests. Each is retried.",
            build_ratio(faults, f"{faults} + {replies}"),
            "percentunit",
            bad_from=0.1,
        ),
        build_stat(
            "Slots in use",
            "Near 100% with lag, the models are the bottleneck.",
            build_ratio(sum_gauge("model_in_flight"), sum_gauge("model_limit")),
            "percentunit",
        ),
        build_stat("Latency, p95", "Of calls with a reply.", build_quantile(0.95, "model_call_seconds", _MODEL), "s"),
    ]
    load = [
        build_graph(
            "Calls and their limit",
            "A limit at its ceiling: raise max_concurrency or add workers. Below it: the servers push back.",
            {
                f"{{{{model}}}} {name.replace('_', ' ')}": sum_gauge(f"model_{name}", "model")
                for name in ("in_flight", "queued", "limit", "ceiling")
            },
        ),
        build_graph(
            "Latency",
            "Of calls with a reply, with any time in the server's own queue.",
            {
                f"{{{{model}}}} p{round(share * 100)}": build_quantile(share, "model_call_seconds", _MODEL, by="model")
                for share in (0.5, 0.95)
            },
            "s",
        ),
        build_graph(
            "Replies per second, by stop reason",
            "Anything but `done` was paid for and could not be used.",
            {"{{model}} {{stop}}": f"{sum_rate('model_replies_total', _MODEL, by='model, stop')} > 0"},
            stacked=True,
        ),
    ]
    errors = [
        build_graph(
            "Failed requests per second",
            "They delay documents and never fail them, unless one document alone keeps failing.",
            {"{{model}} {{cause}}": f"{sum_rate('model_faults_total', _MODEL, by='model, cause')} > 0", "all": faults},
        ),
        build_graph(
            "Why a model is paused",
            "Workers that send it no calls, by cause.",
            {
                "{{model}} {{cause}}": f"{sum_gauge('model_paused', 'model, cause')} > 0",
                "all": sum_gauge("model_paused"),
            },
        ),
        build_graph(
            "Suspected poison documents",
            "They fail repeatedly. A canary call of the same size tests the server.",
            {
                "{{model}} suspects": sum_gauge("model_suspects", "model"),
                "{{model}} canaries per minute": f"60 * {sum_rate('model_canaries_total', _MODEL, by='model')}",
            },
        ),
    ]
    replicas = [
        build_graph(
            "Replica health",
            "The share of workers that use it. Between 0 and 100%, look at the network.",
            {"{{replica}}": get_gauge("replica_healthy", _MODEL, by="replica", operator="avg")},
            "percentunit",
        ).span(12),
        build_graph(
            "Calls in flight by replica",
            "From all workers.",
            {"{{replica}}": sum_gauge("replica_in_flight", "replica")},
            stacked=True,
        ).span(12),
    ]
    rows: Rows = {"Overview": overview, "Load": load, "Errors": errors, "Replicas": replicas}
    return assemble_dashboard("model-pool", "Model server health and saturation.", {"model": "model_limit"}, rows)
