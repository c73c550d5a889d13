"""Fit a confidence threshold and a calibration curve to scored predictions with known correctness."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from math import ceil, log2
from operator import add
from typing import NamedTuple

from strictstream.evaluation.statistics import compute_binomial_cdf, compute_min_trials

ScoredSample = tuple[float, bool]  # (score, correct)

_MAX_STARTS = 4
_PUBLISH_ALL_RISK_RATIO = 0.1  # Reserved for the lowest threshold: an accurate model's score_sum may rank poorly.
_MAX_SUGGESTED_CASES = 100_000
_MIN_CURVE_SAMPLES = 10


class ThresholdStats(NamedTuple):
    """The predictions that score at least `threshold`."""

    threshold: float
    published: int
    wrong: int


def list_thresholds(samples: Sequence[ScoredSample]) -> list[ThresholdStats]:
    """Return one entry per distinct score, highest first."""
    levels, published, wrong = [], 0, 0
    for score, tied in groupby(sorted(samples, reverse=True), key=lambda sample: sample[0]):
        labels = [correct for _, correct in tied]
        published, wrong = published + len(labels), wrong + labels.count(False)
        levels.append(ThresholdStats(score, published, wrong))
    return levels


def fit_threshold(samples: Sequence[ScoredSample], error_rate: float, risk: float) -> ThresholdStats | None:
    """Return the lowest threshold proven to satisfy `error_rate`, with a family-wise error of at most `risk`.

    Uses the fallback procedure: candidates are chosen without the labels and tested from high to low. A passing test
    carries its alpha forward and a failing one spends it. Several starting points tolerate an early failure.
    """
    return _find_lowest_valid(list_thresholds(samples), error_rate, risk) if samples else None


def _find_lowest_valid(levels: list[ThresholdStats], error_rate: float, risk: float) -> ThresholdStats | None:
    count = levels[-1].published
    starts = min(_MAX_STARTS, max(1, int(log2(count / compute_min_trials(0, error_rate, risk)))))
    start_risk = risk * (1 - _PUBLISH_ALL_RISK_RATIO) / starts
    levels = _select_candidates(levels, error_rate, start_risk)
    risks = defaultdict(float, {levels[-1]: risk * _PUBLISH_ALL_RISK_RATIO})
    for halvings in range(1, starts + 1):
        risks[min(levels, key=lambda level: abs(level.published - count / 2**halvings))] += start_risk
    best, alpha = None, 0.0
    for level in levels:
        alpha += risks[level]
        if alpha and compute_binomial_cdf(level.wrong, level.published, error_rate) <= alpha:
            best = level
        else:
            alpha = 0.0
    return best


def _select_candidates(levels: list[ThresholdStats], error_rate: float, risk: float) -> list[ThresholdStats]:
    """Select the thresholds at which one more error becomes tolerable, where the test has the most power."""
    sizes = [level.published for level in levels]
    chosen, errors = [], 0
    while (size := compute_min_trials(errors, error_rate, risk)) < sizes[-1]:
        chosen.append(levels[bisect_right(sizes, size - 1)])
        errors += 1 + errors // 25
    return list(dict.fromkeys([*chosen, levels[-1]]))


def estimate_growth_factor(samples: Sequence[ScoredSample], error_rate: float, risk: float) -> float | None:
    """Estimate the factor by which similar cases must grow to prove a threshold; None if no factor would."""
    levels, factor = list_thresholds(samples), 1.0
    # A few correct samples at the top are too little evidence.
    if not any(it.published >= min(10, len(samples)) and it.wrong < error_rate * it.published for it in levels):
        return None
    while (factor := factor * 1.15) * len(samples) <= _MAX_SUGGESTED_CASES:
        scaled = [ThresholdStats(it.threshold, round(it.published * factor), ceil(it.wrong * factor)) for it in levels]
        if _find_lowest_valid(scaled, error_rate, risk):
            return factor
    return None


def fit_curve(samples: Sequence[ScoredSample]) -> list[tuple[float, float]]:
    """Return non-decreasing (score, accuracy) points by isotonic regression."""
    if len(samples) < _MIN_CURVE_SAMPLES:
        return []
    tied = ((score, [correct for _, correct in group]) for score, group in groupby(sorted(samples), lambda one: one[0]))
    blocks = _merge_violators([_IsotonicBlock(score * len(labels), sum(labels), len(labels)) for score, labels in tied])
    # Add one half-correct pseudo-sample per block, so that a small block cannot reach 0 or 1.
    smoothed = [_IsotonicBlock(b.score_sum, b.size * (b.correct + 0.5) / (b.size + 1), b.size) for b in blocks]
    return list({b.score_sum / b.size: round(b.correct / b.size, 4) for b in _merge_violators(smoothed)}.items())


class _IsotonicBlock(NamedTuple):
    score_sum: float
    correct: float
    size: int


def _merge_violators(blocks: list[_IsotonicBlock]) -> list[_IsotonicBlock]:
    merged: list[_IsotonicBlock] = []
    for block in blocks:
        while merged and merged[-1].correct * block.size >= block.correct * merged[-1].size:
            last = merged.pop()
            block = _IsotonicBlock(*map(add, last, block, strict=True))
        merged.append(block)
    return merged
