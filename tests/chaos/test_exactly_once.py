"""Each fault several times over 5,000 documents, with two or more workers: 0 lost, 0 doubled, 0 out of key order."""

from functools import partial

import pytest

from stack import Kafka, Redis
from tests.stream import trials
from tests.support.workers import SHORT_TIMEOUTS

pytestmark = [pytest.mark.chaos, pytest.mark.timeout(900)]

Trial = partial(trials.Trial, documents=5000, rounds=3)
PROTOCOLS = {"classic": SHORT_TIMEOUTS, "consumer": {"group.protocol": "consumer", "transaction.timeout.ms": 3000}}


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("fault", ["kill_in_transaction", "kill_at_random", "freeze_in_transaction", "join_and_leave"])
def test_exactly_once_under_worker_fault(fault, protocol, kafka, redis_url, tmp_path):
    with Trial(kafka, redis_url, tmp_path, client=PROTOCOLS[protocol]) as trial:
        getattr(trials, fault)(trial)
        trial.assert_exactly_once()


@pytest.mark.parametrize("removed", ["no-transaction", "no-done-map"])
def test_kill_duplicates_events_without_safeguard(removed, kafka, redis_url, tmp_path):
    with Trial(kafka, redis_url, tmp_path) as trial:
        trials.kill_in_transaction(trial, removed)
        assert trial.count_violations()["doubled"] > 0


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_broker_restarts(how, redis_url, tmp_path):
    with Kafka() as kafka, Trial(kafka.bootstrap, redis_url, tmp_path, rounds=2) as trial:
        trials.restart_dependency(trial, lambda: (getattr(kafka, how)(), kafka.start()))
        trial.assert_exactly_once()


@pytest.mark.parametrize("keep_data", [True, False], ids=["keeping its data", "empty"])
def test_redis_restarts(keep_data, kafka, tmp_path):
    # An empty Redis is tested without resends here, and with them in the mixed-fault test.
    with Redis() as redis, Trial(kafka, redis.url, tmp_path, resends=keep_data) as trial:
        trials.restart_dependency(trial, partial(redis.restart, keep_data=keep_data))
        trial.assert_exactly_once()


def test_racing_decisions(kafka, redis_url, tmp_path):
    with Trial(kafka, redis_url, tmp_path) as trial:
        trials.race_decisions(trial, letters=1000)
