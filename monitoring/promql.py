"""PromQL builders, scoped to the dashboard's namespace and job."""

_SCOPE = 'namespace=~"$namespace", job=~"$job"'


def select_series(metric: str, *matchers: str) -> str:
    return f"strictstream_{metric}{{{', '.join((_SCOPE, *matchers))}}}"


def aggregate_by(query: str, by: str = "", operator: str = "sum") -> str:
    return f"{operator} by ({by}) ({query})" if by else f"{operator}({query})"


def get_gauge(metric: str, *matchers: str, by: str = "", operator: str = "sum") -> str:
    return aggregate_by(select_series(metric, *matchers), by, operator)


def sum_rate(metric: str, *matchers: str, by: str = "") -> str:
    return aggregate_by(f"rate({select_series(metric, *matchers)}[$__rate_interval])", by)


def sum_increase(metric: str, *matchers: str, by: str = "") -> str:
    """Return the increase of counter `metric` over the dashboard's time range."""
    return aggregate_by(f"increase({select_series(metric, *matchers)}[$__range])", by)


def build_ratio(numerator: str, denominator: str) -> str:
    return f"{numerator} / ({denominator} > 0)"


def build_quantile(level: float, metric: str, *matchers: str, by: str = "") -> str:
    return f"histogram_quantile({level}, {sum_rate(f'{metric}_bucket', *matchers, by=f'le, {by}' if by else 'le')})"
