"""Fixtures for the real servers and programs. docs/development.md describes them."""

import os
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import stack
from stack import programs, shared

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.register_profile("fuzz", settings.get_profile("repeatable"), derandomize=False, max_examples=5000)
settings.load_profile("repeatable")

_SERVER_FIXTURES = {"kafka", "redis_url", "llama_url", "program"}


def pytest_collection_modifyitems(items):
    """Run the files that use servers first, so that no xdist worker starts a slow file after the others finish.

    Among those, the files with the fewest tests have the slowest ones.
    """
    test_counts = Counter(item.path for item in items)
    server_paths = {item.path for item in items if _SERVER_FIXTURES.intersection(item.fixturenames)}
    ranks = {path: (0, count) if path in server_paths else (1, -count) for path, count in test_counts.items()}
    items.sort(key=lambda item: ranks[item.path])


@pytest.fixture(scope="session")
def kafka():
    """The shared broker's bootstrap address. Other tests use it too, so give topics and groups unique names."""
    return shared.ensure_kafka().bootstrap


@pytest.fixture(scope="session")
def redis_url():
    return shared.ensure_redis().url


@pytest.fixture(scope="session")
def llama_url():
    return shared.ensure_llama().url


@pytest.fixture
def free_port():
    return stack.allocate_port()


@pytest.fixture(scope="session")
def shared_data():
    """Labelled documents that are kept beside the checkout, as they are not ours to publish."""
    directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("../shared/data is absent")
    return directory


@pytest.fixture(scope="session")
def program():
    """`program("helm")` is that program's path. One that cannot be installed skips the test, except in CI."""

    def find_or_skip(name):
        try:
            return programs.find_program(name)
        except stack.MissingProgramError as error:
            if os.environ.get("CI") == "true":
                raise
            pytest.skip(str(error))

    return find_or_skip
