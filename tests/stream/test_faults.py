"""The short form of each trial. tests/chaos has the long forms."""

import pytest

from tests.stream import trials
from tests.stream.trials import Trial


@pytest.fixture
def trial(kafka, redis_url, tmp_path):
    with Trial(kafka, redis_url, tmp_path, documents=400) as trial:
        yield trial


def test_exactly_once_after_sigkill_in_transaction(kafka, redis_url, tmp_path):
    with Trial(kafka, redis_url, tmp_path, documents=800, rounds=2) as trial:
        trials.kill_in_transaction(trial, moments=("before-offsets", "after-commit"))
        trial.assert_exactly_once()


@pytest.mark.parametrize("removed", ["no-transaction", "no-done-map"])
def test_kill_duplicates_events_without_safeguard(removed, trial):
    trials.kill_in_transaction(trial, removed)
    assert trial.count_violations()["doubled"] > 0


@pytest.mark.parametrize(
    "inject_fault", [trials.freeze_in_transaction, trials.join_and_leave], ids=lambda function: function.__name__
)
def test_exactly_once_under_worker_fault(inject_fault, trial):
    inject_fault(trial)
    trial.assert_exactly_once()


def test_exactly_once_when_commit_response_is_lost(kafka, redis_url, tmp_path):
    with Trial(kafka, redis_url, tmp_path, documents=200, rounds=2) as trial:
        trials.lose_replies(trial)
        trial.assert_exactly_once()


def test_concurrent_decisions_publish_one_event_despite_sigkill(trial):
    trials.race_decisions(trial, letters=40)
