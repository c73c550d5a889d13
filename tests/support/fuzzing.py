"""Hypothesis example counts."""

from hypothesis import settings


def scale_examples(factor, **overrides):
    """Scale the profile's `max_examples` by `factor`, so that the `fuzz` profile raises it too."""
    return settings(max_examples=round(settings.default.max_examples * factor), **overrides)
