import pytest

from strictstream.core.retry import RetryPolicy
from strictstream.models import balancer, pool, replica, retry


@pytest.fixture
def short_delays(monkeypatch):
    """Shorten the pool's delays about twentyfold."""
    monkeypatch.setattr(balancer, "PING_SECONDS", 0.25)
    monkeypatch.setattr(balancer, "_PING_BACKOFF", RetryPolicy(0.01, 0.25))
    monkeypatch.setattr(retry, "_BACKOFF", RetryPolicy(0.002, 0.25))
    monkeypatch.setattr(retry, "_SUSPECT_BACKOFF", RetryPolicy(0.002, 0.02))
    monkeypatch.setattr(replica, "_STALL_SECONDS", 0.5)
    monkeypatch.setattr(pool, "DISCOVERY_SECONDS", 0.05)
