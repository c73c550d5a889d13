import pytest


@pytest.fixture
def empty_cache(monkeypatch, tmp_path):
    """An empty cache, so that a test cannot touch the shared servers."""
    monkeypatch.setenv("STACK_CACHE", str(tmp_path))
    return tmp_path
