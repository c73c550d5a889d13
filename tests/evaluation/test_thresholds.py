import random
from math import comb

import pytest

from strictstream.evaluation.statistics import (
    compute_binomial_cdf,
    compute_clustered_interval,
    compute_min_trials,
    compute_paired_interval,
    run_sign_test,
)
from strictstream.evaluation.thresholds import estimate_growth_factor, fit_curve, fit_threshold, list_thresholds
from strictstream.pipeline.confidence import interpolate_confidence

RATE = RISK = 0.1

# Error probability by score. Scores are uniform on [0, 1].
ERROR_MODELS = {
    "just over the rate at every score": lambda score: 0.101,
    "ranks well": lambda score: 0.5 * (1 - score) ** 2,
    "step at 0.6": lambda score: 0.09 if score > 0.6 else 0.3,
    "overconfident errors": lambda score: 0.4 if score > 0.9 else 0.07,
}


def draw_samples(error_model, count, rng, digits=12):
    scores = [rng.random() for _ in range(count)]
    return [(int(score * 10**digits) / 10**digits, rng.random() >= error_model(score)) for score in scores]


def compute_true_rate(error_model, threshold):
    return sum(error_model(threshold + (1 - threshold) * (step + 0.5) / 200) for step in range(200)) / 200


def measure_violation_rate(fit, error_model, count, digits=12, runs=300):
    rng = random.Random(count)
    levels = [fit(draw_samples(error_model, count, rng, digits)) for _ in range(runs)]
    return sum(compute_true_rate(error_model, level.threshold) > RATE for level in levels if level) / runs


@pytest.mark.parametrize("error_model", ERROR_MODELS)
@pytest.mark.parametrize(("count", "digits"), [(100, 12), (100, 1), (300, 12)])
def test_the_error_rate_is_exceeded_no_more_often_than_the_risk(error_model, count, digits):
    assert (
        measure_violation_rate(
            lambda samples: fit_threshold(samples, RATE, RISK), ERROR_MODELS[error_model], count, digits
        )
        <= RISK
    )


def test_simulation_detects_uncorrected_multiple_testing():
    def search(samples):
        return next(
            (c for c in reversed(list_thresholds(samples)) if compute_binomial_cdf(c.wrong, c.published, RATE) <= RISK),
            None,
        )

    assert measure_violation_rate(search, ERROR_MODELS["just over the rate at every score"], 200) > 1.5 * RISK


def test_a_hundred_cases_are_usually_enough_for_a_useful_threshold():
    rng = random.Random(0)
    levels = [fit_threshold(draw_samples(lambda s: 0.02 if s > 0.4 else 0.5, 100, rng), RATE, RISK) for _ in range(200)]
    assert sum(level.published >= 40 for level in levels if level) > 140


def test_top_scoring_error_does_not_end_search():
    samples = [(1.0, False), *((index / 100, True) for index in range(99))]
    assert fit_threshold(samples, RATE, RISK).published == 100


def test_equal_scores_are_published_together_or_not_at_all():
    assert fit_threshold([(0.0, True)] * 22, RATE, RISK).published == 22
    assert fit_threshold([(0.0, True)] * 21, RATE, RISK) is None
    assert fit_threshold([(0.5, True)] * 80 + [(0.5, False)] * 20, RATE, RISK) is None


def test_estimated_growth_factor_is_sufficient():
    samples = [(index / 40, index % 20 != 10) for index in range(40)]
    assert fit_threshold(samples, RATE, RISK) is None
    factor = estimate_growth_factor(samples, RATE, RISK)
    assert 1 < factor < 10
    assert fit_threshold(samples * (int(factor) + 1), RATE, RISK)
    assert estimate_growth_factor([(index / 40, index % 2 == 0) for index in range(40)], RATE, RISK) is None


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.5, 0.9])
def test_binomial_tails_match_the_formula(rate):
    for trials in (1, 7, 120):
        terms = [comb(trials, hits) * rate**hits * (1 - rate) ** (trials - hits) for hits in range(trials + 1)]
        for hits in range(trials + 1):
            assert compute_binomial_cdf(hits, trials, rate) == pytest.approx(sum(terms[: hits + 1]))


def test_known_values():
    assert compute_min_trials(0, 0.01, 0.05) == 299
    assert compute_min_trials(1, 0.05, 0.05) == 93
    assert run_sign_test(9, 1) == pytest.approx(22 / 1024)
    assert run_sign_test(0, 0) == 1


def test_curve_is_monotonic_and_accurate():
    curve = fit_curve(draw_samples(lambda score: 1 - score, 5000, random.Random(2)))
    confidences = [interpolate_confidence(curve, step / 20) for step in range(21)]
    assert confidences == sorted(confidences)
    assert confidences == pytest.approx([step / 20 for step in range(21)], abs=0.08)


def test_curve_smooths_small_samples():
    assert fit_curve([(0.9, True)] * 5) == []
    assert 0.9 < interpolate_confidence(fit_curve([(0.9, True)] * 12), 1.0) < 0.97


def test_correlated_errors_widen_interval():
    together, apart = (
        compute_clustered_interval([(10, 10), (0, 10)] * 20),
        compute_clustered_interval([(6, 10), (4, 10)] * 20),
    )
    assert together == pytest.approx((0.35, 0.65), abs=0.02)
    assert apart == pytest.approx((0.45, 0.55), abs=0.01)


def test_paired_interval_detects_small_gain():
    before = [(index % 10, 10) for index in range(50)]
    after = [(hits + 1, trials) for hits, trials in before]
    assert compute_clustered_interval(before)[1] > compute_clustered_interval(after)[0]
    assert 0 < compute_paired_interval(before, after)[0] < 0.1
