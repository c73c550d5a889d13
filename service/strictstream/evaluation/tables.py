"""Format a report's metrics as text tables, for the terminal and the HTML report."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from strictstream.evaluation.summary import Summary

_RATES = {
    "Outcomes": {"valid_rate": "Valid answers", "first_pass_rate": "Passed first time", "published_rate": "Published"},
    "Accuracy": {
        "right_published_rate": "Published, right",
        "error_rate": "Error rate",
        "document_accuracy": "Documents right",
        "field_accuracy": "Fields right",
    },
}
_MONTHLY = {
    "events": "Events",
    "wrong_events": "Wrong events",
    "reviews": "Reviews",
    "input_tokens": "Input tokens",
    "output_tokens": "Output tokens",
}
_NONE = "–"


@dataclass(frozen=True, slots=True)
class ReportTable:
    heading: list[str]
    rows: list[list[str]]


def list_runs(report: Summary) -> list[Summary]:
    return [report, report["against"]] if "against" in report else [report]


def build_tables(report: Summary) -> list[ReportTable]:
    runs = list_runs(report)
    names = [run["config"] for run in runs] if len(runs) > 1 else [""]

    def build_row(title: str, cell: Callable[[Summary], str]) -> list[str]:
        return [title, *map(cell, runs)]

    def build_keyed(title: str, key: str, cell: Callable[[Summary, Any], str]) -> ReportTable:
        found = dict.fromkeys(name for run in runs for name in run[key])
        rows = [[name.removeprefix("/"), *(cell(run, name) for run in runs)] for name in found]
        return ReportTable([title, *names], rows)

    tables = [_build_rate_table(title, rates, report, names) for title, rates in _RATES.items()]
    tables += [
        build_keyed("Right, by field", "fields", lambda run, name: _format_field(run["fields"].get(name))),
        build_keyed("Dead letters", "failures", lambda run, name: f"{run['failures'].get(name, 0):,}"),
    ]
    if any(len(run["models"]) > 1 for run in runs):
        by_model = "published_by_model"
        tables.append(build_keyed("Events by model", by_model, lambda run, name: f"{run[by_model].get(name, 0):,}"))
    cost = [
        build_row("Calls", lambda run: f"{run['calls'] / run['documents']:,.2f}"),
        build_row("Input tokens", lambda run: f"{run['input_tokens'] / run['documents']:,.1f}"),
        build_row("Output tokens", lambda run: f"{run['output_tokens'] / run['documents']:,.1f}"),
        build_row("Latency", lambda run: _format_latency(run["latency_seconds"])),
        build_row("Cost", lambda run: _format_cost(run["cost_usd"] and run["cost_usd"] / run["documents"], 6)),
    ]
    tables.append(ReportTable(["For each document", *names], cost))
    if report["monthly"]:
        rows = [[title, *(_format_count(run["monthly"][key]) for run in runs)] for key, title in _MONTHLY.items()]
        rows.append(build_row("Cost", lambda run: _format_cost(run["monthly"]["cost_usd"], 2)))
        tables.append(ReportTable([f"{report['monthly']['documents']:,} a month", *names], rows))
    return [table for table in tables if table.rows]


def format_headline(run: Summary) -> str:
    wrong = "no labels" if run["wrong_published"] is None else f"{run['wrong_published']:,} of them wrong"
    labelled = f" ({run['labelled']:,} labelled)" if 0 < run["labelled"] < run["documents"] else ""
    return f"{run['documents']:,} documents{labelled}, {run['published']:,} published, {wrong}"


def _build_rate_table(title: str, rates: dict[str, str], report: Summary, names: list[str]) -> ReportTable:
    runs, differences = list_runs(report), report.get("differences")
    rows = [
        [label, *(_format_rate(run[key], run["intervals"].get(key)) for run in runs)]
        + ([] if differences is None else [_format_difference(differences.get(key))])
        for key, label in rates.items()
        if any(run[key] is not None for run in runs)
    ]
    return ReportTable([title, *names, *([] if differences is None else ["Difference"])], rows)


def _format_rate(rate: float | None, interval: tuple[float, float] | None) -> str:
    return _NONE if rate is None or not interval else f"{rate:.1%} ({interval[0] * 100:.1f}–{interval[1] * 100:.1f})"


def _format_difference(metrics: Summary | None) -> str:
    if not metrics:
        return _NONE
    interval = metrics["interval"]
    bounds = f" ({interval[0] * 100:+.1f} to {interval[1] * 100:+.1f})" if interval else ""
    return f"{metrics['difference'] * 100:+.1f}{bounds}{' *' * metrics['clear']}"


def _format_field(metrics: Summary | None) -> str:
    return f"{_format_rate(metrics['accuracy'], metrics['interval'])} of {metrics['scored']:,}" if metrics else _NONE


def _format_latency(seconds: dict[str, float] | None) -> str:
    return f"{seconds['p50']:.2f} s, p95 {seconds['p95']:.2f} s" if seconds else _NONE


def _format_cost(cost: float | None, decimals: int) -> str:
    return "no prices set" if cost is None else f"${cost:,.{decimals}f}"


def _format_count(count: int | None) -> str:
    return _NONE if count is None else f"{count:,}"


def format_footnote(report: Summary) -> str:
    notes = ["Brackets hold 95% intervals. The error rate is the share of events with a wrong field."]
    if "against" in report:
        notes.append("A difference is the second minus the first, in points; * marks a significant one.")
    if judge := report.get("judge"):
        notes.append(f"{judge['model']} judged {judge['asked']:,} free texts and accepted {judge['accepted']:,}.")
    return " ".join(notes)
