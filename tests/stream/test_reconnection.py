"""Every long-lived Kafka client recovers when the brokers return on new addresses."""

import pytest

from stack import Kafka
from strictstream.review.index import ReviewIndex
from strictstream.stream.kafka.reader import RecordFetcher
from tests.stream.harness import ThreadWorker, build_document
from tests.support.topics import NO_VIOLATIONS, Topics, wait_until
from tests.support.workers import SHORT_TIMEOUTS


@pytest.fixture(scope="module")
def broker():
    with Kafka(movable=True) as broker:
        yield broker


def test_clients_recover_when_the_broker_returns_on_a_new_address(broker, redis_url, tmp_path, monkeypatch):
    for module in ("topics", "group_offsets", "reader", "transactions"):
        monkeypatch.setattr(f"strictstream.stream.kafka.{module}.REQUEST_SECONDS", 3)
    monkeypatch.setattr("strictstream.review.index._PRUNE_INTERVAL_SECONDS", 1)
    with (
        Topics(broker.bootstrap) as classic,
        Topics(broker.bootstrap) as incremental,
        ThreadWorker(classic, redis_url, kafka={"client": SHORT_TIMEOUTS}) as classic_worker,
        ThreadWorker(incremental, redis_url, kafka={"client": {"group.protocol": "consumer"}}) as incremental_worker,
        ReviewIndex(classic.settings, tmp_path) as index,
        RecordFetcher(classic.settings) as fetcher,
    ):
        for topics in (classic, incremental):
            topics.send_document(build_document("before", fail="refusal"))
        letters = [wait_until(topics.read_dead_letters)[0] for topics in (classic, incremental)]
        assert fetcher.fetch_records([letters[0].position])

        broker.restart_on_new_addresses()

        for topics, letter in zip((classic, incremental), letters, strict=True):
            with Topics(broker.bootstrap, create=False) as writer:
                writer.write(
                    [
                        topics.build_document(build_document("after")),
                        topics.build_decision(letter, "replay", model="large"),
                    ]
                )
        for topics, worker in ((classic, classic_worker), (incremental, incremental_worker)):
            topics.wait_for_events(2)
            assert topics.count_violations() == NO_VIOLATIONS
            wait_until(lambda worker=worker: worker.get_status().ready and worker.get_status().paused is None)
        assert wait_until(lambda: fetcher.fetch_records([letters[0].position]))
        wait_until(lambda: index.poll_records(0.1) or index.fetch_rows("SELECT * FROM letters"))


def test_worker_that_cannot_join_its_group_is_unready_and_then_unhealthy(redis_url, monkeypatch):
    monkeypatch.setattr("strictstream.stream.worker._STALLED_SECONDS", 8)
    options = {"kafka": {"client": SHORT_TIMEOUTS}}
    with (
        Kafka(properties={"group.max.size": 1}) as broker,
        Topics(broker.bootstrap) as topics,
        ThreadWorker(topics, redis_url, **options) as member,
    ):
        wait_until(lambda: member.get_status().ready and topics.read_commits()[0].checkpoint)
        with ThreadWorker(topics, redis_url, **options) as excluded:
            wait_until(lambda: not excluded.get_status().alive, 60)
            assert (excluded.get_status().ready, excluded.get_status().paused) == (False, "group")
            assert (member.get_status().alive, member.get_status().ready, member.get_status().paused) == (
                True,
                True,
                None,
            )
            member.request_stop()
            wait_until(lambda: excluded.get_status().alive and excluded.get_status().ready)
