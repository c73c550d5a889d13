"""Confidence intervals for sampled rates."""

from math import sqrt
from statistics import NormalDist


def compute_wilson_interval(hits: int, trials: int, confidence: float = 0.95) -> tuple[float, float]:
    """Return the two-sided Wilson score interval of `hits / trials`, or (0, 1) if `trials` is 0."""
    if not 0 <= hits <= trials:
        raise ValueError(f"hits={hits} must be between 0 and trials={trials}")
    if trials == 0:
        return 0.0, 1.0
    z = NormalDist().inv_cdf((1 + confidence) / 2)
    center = (hits + z * z / 2) / (trials + z * z)
    margin = z * sqrt(hits * (trials - hits) / trials + z * z / 4) / (trials + z * z)
    # Return exact bounds at the extremes, where rounding could move them.
    return (0.0 if hits == 0 else center - margin), (1.0 if hits == trials else center + margin)
