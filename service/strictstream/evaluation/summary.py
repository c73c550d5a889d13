"""Metrics of one run, and paired differences between two runs, as JSON types."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from math import ceil
from typing import Any

from strictstream.core.outcome import Usage
from strictstream.core.statistics import compute_wilson_interval
from strictstream.evaluation import statistics
from strictstream.evaluation.results import CaseResult
from strictstream.evaluation.statistics import HitCount, compute_rate
from strictstream.evaluation.thresholds import list_thresholds

Summary = dict[str, Any]

_MAX_CURVE_POINTS = 200


def _count_if_labelled(result: CaseResult, hit: object) -> HitCount:
    return (int(bool(hit)), 1) if result.comparisons else (0, 0)


# What each document adds to a rate's numerator and denominator.
RATES: dict[str, Callable[[CaseResult], HitCount]] = {
    "valid_rate": lambda result: (result.valid, 1),
    "first_pass_rate": lambda result: (result.first_pass, 1),
    "published_rate": lambda result: (result.published, 1),
    "right_published_rate": lambda result: _count_if_labelled(result, result.published and result.correct),
    "error_rate": lambda result: _count_if_labelled(result, not result.correct) if result.published else (0, 0),
    "document_accuracy": lambda result: _count_if_labelled(result, result.correct),
    "field_accuracy": lambda result: (sum(item.correct for item in result.comparisons), len(result.comparisons)),
}


def summarize_results(results: Sequence[CaseResult], monthly: int | None = None) -> Summary:
    """A metric that needs labels is None if no case has any."""
    hit_counts = {name: [count(result) for result in results] for name, count in RATES.items()}
    labelled = sum(bool(result.comparisons) for result in results)
    usage = sum((result.usage for result in results), Usage())
    hits = {name: sum(hits for hits, _ in each) for name, each in hit_counts.items()}
    rates = {name: compute_rate(each) for name, each in hit_counts.items()}
    summary: Summary = {
        "version": 1,
        "documents": len(results),
        "labelled": labelled,
        "valid": hits["valid_rate"],
        "published": hits["published_rate"],
        "right_published": hits["right_published_rate"] if labelled else None,
        "wrong_published": hits["error_rate"] if labelled else None,
        **rates,
        "intervals": {name: _compute_interval(each) for name, each in hit_counts.items() if rates[name] is not None},
        "fields": _summarize_fields(results),
        "failures": dict(Counter(str(result.reason) for result in results if result.reason).most_common()),
        "published_by_model": dict(Counter(str(result.model) for result in results if result.published)),
        "calls": sum(result.calls for result in results),
        "verifier_calls": sum(result.verifier_calls for result in results),
        **serialize_usage(usage),
        "latency_seconds": _summarize_latency([result.seconds for result in results if result.calls]),
        "curve": _build_curve(results, labelled),
    }
    return summary | {"monthly": _project_monthly(summary, monthly) if monthly else None}


def serialize_usage(usage: Usage) -> Summary:
    cost = None if usage.cost_usd is None else float(usage.cost_usd)
    return {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens, "cost_usd": cost}


def _compute_interval(hit_counts: Sequence[HitCount]) -> tuple[float, float]:
    if any(trials > 1 for _, trials in hit_counts):
        return statistics.compute_clustered_interval(hit_counts)
    return compute_wilson_interval(sum(hits for hits, _ in hit_counts), sum(trials for _, trials in hit_counts))


def _summarize_fields(results: Sequence[CaseResult]) -> dict[str, Summary]:
    several_schemas = len({result.schema for result in results}) > 1
    hit_counts: defaultdict[str, list[HitCount]] = defaultdict(list)
    counts: Counter[tuple[str, str | None]] = Counter()
    for result in results:
        flags: defaultdict[str, list[bool]] = defaultdict(list)
        for item in result.comparisons:
            name = result.schema + item.field if several_schemas else item.field
            flags[name].append(item.correct)
            if not item.correct:
                counts[name, "published"] += result.published
                counts[name, item.note] += 1
        for name, values in flags.items():
            hit_counts[name].append((sum(values), len(values)))
    return {
        name: {
            "scored": sum(trials for _, trials in each),
            "right": sum(hits for hits, _ in each),
            "accuracy": compute_rate(each),
            "interval": _compute_interval(each),
            "wrong_published": counts[name, "published"],
            "in_missing_rows": counts[name, "missing row"],
            "in_extra_rows": counts[name, "extra row"],
        }
        for name, each in hit_counts.items()
    }


def _summarize_latency(seconds: list[float]) -> dict[str, float] | None:
    if not seconds:
        return None
    seconds.sort()
    ranks = {f"p{percent}": seconds[ceil(len(seconds) * percent / 100) - 1] for percent in (50, 95, 99)}
    return {name: round(value, 4) for name, value in {"mean": sum(seconds) / len(seconds), **ranks}.items()}


def _build_curve(results: Sequence[CaseResult], labelled: int) -> list[Summary]:
    """Return the published rate and the error rate at each threshold."""
    scored = [result for result in results if result.comparisons and result.reached_gate]
    levels = list_thresholds([(result.score or 0.0, bool(result.correct)) for result in scored])
    return [
        {
            "threshold": level.threshold,
            "published_rate": level.published / labelled,
            "error_rate": level.wrong / level.published,
            "interval": compute_wilson_interval(level.wrong, level.published),
        }
        for level in reversed(levels[:: -max(1, ceil(len(levels) / _MAX_CURVE_POINTS))])
    ]


def _project_monthly(summary: Summary, documents: int) -> Summary:
    scale = documents / summary["documents"]
    events = round(summary["published"] * scale)
    error_rate = summary["error_rate"]
    return {
        "documents": documents,
        "events": events,
        "reviews": documents - events,
        "wrong_events": None if error_rate is None else round(events * error_rate),
        "input_tokens": round(summary["input_tokens"] * scale),
        "output_tokens": round(summary["output_tokens"] * scale),
        "cost_usd": None if summary["cost_usd"] is None else round(summary["cost_usd"] * scale, 2),
    }


def compare_runs(first: Sequence[CaseResult], second: Sequence[CaseResult]) -> Summary:
    """Return `second` minus `first` for each rate, with intervals paired by document."""
    differences = {}
    for name, count in RATES.items():
        before, after = [count(result) for result in first], [count(result) for result in second]
        old, new = compute_rate(before), compute_rate(after)
        if old is None or new is None:
            continue
        interval = statistics.compute_paired_interval(before, after)
        metrics: Summary = {"difference": new - old, "interval": interval}
        metrics["clear"] = interval is not None and not interval[0] <= 0 <= interval[1]
        if all(a[1] == b[1] <= 1 for a, b in zip(before, after, strict=True)):
            changes = Counter(b[0] - a[0] for a, b in zip(before, after, strict=True))
            p_value = statistics.run_sign_test(changes[1], changes[-1])
            metrics |= {"gained": changes[1], "lost": changes[-1], "p_value": p_value, "clear": p_value < 0.05}
        differences[name] = metrics
    return differences


def check_limits(summary: Summary, minimums: dict[str, float | None], maximums: dict[str, float | None]) -> list[str]:
    """Describe each violated limit. A metric that could not be measured violates its limit."""
    missed = []
    for limits, word, sign in ((minimums, "at least", 1), (maximums, "at most", -1)):
        for name, limit in limits.items():
            if limit is not None and ((value := summary[name]) is None or sign * value < sign * limit):
                found = "could not be measured" if value is None else f"is {value:.4g}"
                missed.append(f"{name} {found}, and must be {word} {limit:g}")
    return missed
