"""Panel and dashboard builders."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from monitoring.promql import select_series, sum_increase

_SOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")
_LAST = common.ReduceDataOptions().calcs(["lastNotNull"])

AnyPanel = stat.Panel | timeseries.Panel | bargauge.Panel
Rows = Mapping[str, Sequence[AnyPanel]]  # By title.


def build_stat(
    title: str, description: str, query: str, unit: str = "short", *, bad_from: float | None = None
) -> stat.Panel:
    steps = [model.Threshold(color="text" if bad_from is None else "green")]
    steps += [] if bad_from is None else [model.Threshold(bad_from, "red")]
    return (
        _configure_panel(stat.Panel(), title, description, unit)
        .with_target(_build_query(query).instant())
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
        .reduce_options(_LAST)
        .graph_mode(options.BigValueGraphMode.NONE)
        .no_value("none")
        .span(4)
        .height(4)
    )


def build_graph(
    title: str, description: str, queries: Mapping[str, str], unit: str = "short", *, stacked: bool = False
) -> timeseries.Panel:
    """Build a time series panel. `queries` maps each legend to its PromQL expression."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(options.LegendDisplayMode.LIST)
    panel = (
        _configure_panel(timeseries.Panel(), title, description, unit)
        .legend(legend.placement(options.LegendPlacement.BOTTOM))
        .tooltip(common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI).sort(options.SortOrder.DESCENDING))
        .stacking(common.StackingConfig().mode(options.StackingMode.NORMAL if stacked else options.StackingMode.NONE))
        .fill_opacity(40 if stacked else 5)
        .show_points(options.VisibilityMode.NEVER)
        .min(0)
    )
    for name, (text, query) in zip(ascii_uppercase, queries.items(), strict=False):
        panel.with_target(_build_query(query).ref_id(name).legend_format(text).range())
    return panel


def build_ranking(title: str, description: str, legend: str, query: str, unit: str = "short") -> bargauge.Panel:
    top = _build_query(f"sort_desc(topk(12, {query}))").legend_format(legend)
    return _build_bar_gauge(title, description, unit, top).orientation(options.VizOrientation.HORIZONTAL)


def build_histogram(title: str, description: str, metric: str, *matchers: str) -> bargauge.Panel:
    # In heatmap format, Grafana sorts the cumulative buckets and subtracts neighbors.
    buckets = _build_query(sum_increase(f"{metric}_bucket", *matchers, by="le")).format(PromQueryFormat.HEATMAP)
    panel = _build_bar_gauge(title, description, "short", buckets.legend_format("{{le}}"))
    return panel.orientation(options.VizOrientation.VERTICAL).decimals(0)


def assemble_dashboard(name: str, description: str, variables: Mapping[str, str], rows: Rows) -> model.Dashboard:
    """Build a dashboard. `variables` maps each additional filter label to a metric that has it."""
    links = dashboard.DashboardLink("strictstream").type(model.DashboardLinkType.DASHBOARDS).tags(["strictstream"])
    builder = (
        dashboard.Dashboard(f"strictstream / {name.replace('-', ' ').capitalize()}")
        .uid(f"strictstream-{name}")
        .description(description)
        .tags(["strictstream"])
        .refresh("30s")
        .time("now-6h", "now")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(links.keep_time(True).include_vars(True))
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    )
    workers_and_review = '{__name__=~"strictstream_build_info|strictstream_audit_queue", namespace=~"$namespace"}'
    labels = {"namespace": "strictstream_build_info", "job": workers_and_review}
    for label, selector in (labels | {label: select_series(metric) for label, metric in variables.items()}).items():
        builder.with_variable(_build_variable(label, selector))
    ids = iter(range(1, 1000))
    for title, panels in rows.items():
        builder.with_row(dashboard.Row(title).id(next(ids)))
        for panel in panels:
            builder.with_panel(panel.id(next(ids)))
    return builder.build()


def _build_variable(label: str, selector: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .id(label)
        .label(label.capitalize())
        .datasource(_SOURCE)
        .query(f"label_values({selector}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
        .multi(True)
        .include_all(True)
        .all_value(".*")  # Also matches where there is no such label, as with `namespace` outside Kubernetes.
        .current(model.VariableOption(selected=True, text=["All"], value=["$__all"]))
    )


def _build_query(query: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(_SOURCE).expr(query).ref_id("A")


def _configure_panel[Panel: (stat.Panel, timeseries.Panel, bargauge.Panel)](
    panel: Panel, title: str, description: str, unit: str
) -> Panel:
    return panel.title(title).description(description).unit(unit).datasource(_SOURCE).span(8).height(8)


def _build_bar_gauge(title: str, description: str, unit: str, query: prometheus.Dataquery) -> bargauge.Panel:
    return (
        _configure_panel(bargauge.Panel(), title, description, unit)
        .with_target(query.instant())
        .reduce_options(_LAST)
        .display_mode(options.BarGaugeDisplayMode.BASIC)
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color("blue"))
        .min(0)
    )
