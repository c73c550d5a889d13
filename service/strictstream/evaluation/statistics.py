"""Exact binomial tails, and confidence intervals for rates with clustered trials."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from math import exp, lgamma, log, log1p, sqrt
from statistics import NormalDist

from strictstream.core.statistics import compute_wilson_interval

HitCount = tuple[int, int]  # One document's hits and trials.

_Z = NormalDist().inv_cdf(0.975)


def compute_binomial_cdf(hits: int, trials: int, rate: float) -> float:
    """Return P(X <= hits) for X ~ Binomial(trials, rate), with 0 < rate < 1."""
    if hits < 0 or hits >= trials:
        return float(hits >= 0)
    if hits > trials * rate + 1:  # Sum the smaller tail, whose terms shrink.
        return 1 - compute_binomial_cdf(trials - hits - 1, trials, 1 - rate)
    log_binomial = lgamma(trials + 1) - lgamma(hits + 1) - lgamma(trials - hits + 1)
    total = term = exp(log_binomial + hits * log(rate) + (trials - hits) * log1p(-rate))
    while hits and term > total * 1e-12:
        term *= hits * (1 - rate) / ((trials - hits + 1) * rate)
        total += term
        hits -= 1
    return min(total, 1.0)


@lru_cache(maxsize=4096)
def compute_min_trials(errors: int, rate: float, risk: float) -> int:
    """Return the fewest trials in which `errors` errors prove a rate below `rate` at significance `risk`."""
    upper_bound = int((2 * errors + 4 * -log(risk) + 4) / rate)
    return bisect_left(range(upper_bound), True, key=lambda trials: compute_binomial_cdf(errors, trials, rate) <= risk)


def run_sign_test(gained: int, lost: int) -> float:
    """Return the two-sided p-value of McNemar's exact test."""
    return min(1.0, 2 * compute_binomial_cdf(min(gained, lost), gained + lost, 0.5))


def compute_rate(counts: Sequence[HitCount]) -> float | None:
    trials = sum(trials for _, trials in counts)
    return sum(hits for hits, _ in counts) / trials if trials else None


def compute_clustered_interval(counts: Sequence[HitCount]) -> tuple[float, float]:
    """Return a Wilson interval on the effective sample size, because a document's errors are correlated."""
    counts = [count for count in counts if count[1]]
    rate, size = compute_rate(counts) or 0.0, len(counts)
    if size > 1 and (variance := _compute_variance(_compute_influences(counts))) > 1e-18:
        size = round(max(1, min(sum(trials for _, trials in counts), rate * (1 - rate) / variance)))
    low, high = compute_wilson_interval(round(rate * size), size)
    return min(low, rate), max(high, rate)


def compute_paired_interval(first: Sequence[HitCount], second: Sequence[HitCount]) -> tuple[float, float] | None:
    """Return the 95% interval of the second rate minus the first, on the same documents."""
    before, after = compute_rate(first), compute_rate(second)
    if before is None or after is None or len(first) < 2:
        return None
    pairs = zip(_compute_influences(first), _compute_influences(second), strict=True)
    variance = _compute_variance([b - a for a, b in pairs])
    # The continuity correction keeps the interval from collapsing when both runs agree.
    margin = _Z * sqrt(variance + 1 / len(first) ** 2)
    return max(-1.0, after - before - margin), min(1.0, after - before + margin)


def _compute_influences(counts: Sequence[HitCount]) -> list[float]:
    rate, total = compute_rate(counts) or 0.0, sum(trials for _, trials in counts)
    return [(hits - rate * trials) / total for hits, trials in counts]


def _compute_variance(influences: list[float]) -> float:
    return sum(each * each for each in influences) * len(influences) / (len(influences) - 1)
