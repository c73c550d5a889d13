"""Compares a rewritten value with its golden original."""


def assert_contains(actual, expected):
    """Every field of `expected` has the same value in `actual`. Objects may gain fields within a version."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_contains(actual[name], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    else:
        assert (type(actual), actual) == (type(expected), expected)
