"""Render the report as a self-contained HTML page without scripts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from strictstream.evaluation.results import CaseResult
from strictstream.evaluation.runner import Evaluation
from strictstream.evaluation.summary import Summary
from strictstream.evaluation.tables import build_tables, format_footnote, format_headline, list_runs

_MAX_CASES = 100
_MAX_FIELDS = 12
_MAX_VALUE_LENGTH = 300
_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 700, 16, 306
_ERROR_SCALES = (0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1.0)


@dataclass(frozen=True, slots=True)
class Chart:
    """Map the error rate to x and the published rate to y, in SVG coordinates."""

    max_error_rate: float

    def to_x(self, error_rate: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * min(error_rate / self.max_error_rate, 1), 1)

    def to_y(self, rate: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * rate, 1)

    def build_path(self, curve: list[Summary]) -> str:
        """Return a step path of the highest published rate at each error rate."""
        path, best = [f"M{self.to_x(0)} {self.to_y(0)}"], 0.0
        for point in sorted(curve, key=lambda point: point["error_rate"]):
            if point["published_rate"] > best:
                best = point["published_rate"]
                path.append(f"H{self.to_x(point['error_rate'])}V{self.to_y(best)}")
        return "".join(path) + f"H{_RIGHT}"


def render_html(evaluation: Evaluation, title: str) -> str:
    report = evaluation.report
    runs = list_runs(report)
    # Ignore the top tenth for the x scale: error rates over so few predictions are noisy.
    rates = [point["error_rate"] for run in runs for point in run["curve"][len(run["curve"]) // 10 :]]
    rates += [run["error_rate"] or 0 for run in runs]
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"format_value": _format_value, "percent": lambda rate: f"{rate * 100:.3g}%"}
    return environment.get_template("report.html").render(
        title=title,
        runs=runs,
        missed=report.get("missed", []),
        warnings=list(dict.fromkeys(warning for run in runs for warning in run["warnings"])),
        format_headline=format_headline,
        tables=build_tables(report),
        footnote=format_footnote(report),
        chart=Chart(next(scale for scale in _ERROR_SCALES if scale >= max(rates))),
        failures=[(name, _list_failures(results)) for name, results in evaluation.results],
        max_cases=_MAX_CASES,
        max_fields=_MAX_FIELDS,
    )


def _list_failures(results: list[CaseResult]) -> list[CaseResult]:
    failures = (result for result in results if result.correct is False or not result.published)
    return sorted(failures, key=lambda result: (not result.published, -(result.score or 0)))


def _format_value(value: Any) -> str:
    text = orjson.dumps(value, default=str).decode() if isinstance(value, dict | list | bool) else str(value)
    return text if len(text) <= _MAX_VALUE_LENGTH else f"{text[:_MAX_VALUE_LENGTH]}…"
