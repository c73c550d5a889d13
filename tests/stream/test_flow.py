"""Ordering, backpressure, rebalances and group offsets."""

import time
from contextlib import closing

import pytest
from confluent_kafka import TopicPartition

from strictstream.stream.kafka.consumer import GroupConsumer, InputLostError
from tests.stream.harness import ScriptedPipeline, ThreadWorker, build_document
from tests.support.topics import NO_VIOLATIONS, Topics, wait_until
from tests.support.workers import SHORT_TIMEOUTS


def list_event_names(topics):
    return [event["data"]["name"] for event in topics.read_events()]


def test_one_key_gets_full_concurrency_and_is_published_in_order(topics, worker):
    topics.write(
        topics.build_document(build_document(f"n{n}", hold=True, delay=n * 7 % 10 / 50), key="hot") for n in range(300)
    )
    pipeline = ScriptedPipeline()
    pipeline.capacity = 1000
    with worker(pipeline, max_in_flight=256):
        wait_until(lambda: pipeline.running == 256)
        pipeline.released = {f"n{n}" for n in range(300)}
        topics.wait_until_done()
    assert list_event_names(topics) == [f"n{n}" for n in range(300)]
    assert pipeline.peak_concurrency == 256


def test_blocked_document_delays_only_its_key_without_rebalance(topics, worker):
    topics.send_document(build_document("stuck", hold=True), key="a")
    topics.send_document(build_document("unkeyed", hold=True))
    topics.write(topics.build_document(build_document(f"n{n}"), key=("a", "b", None)[n % 3]) for n in range(1500))
    client = SHORT_TIMEOUTS | {"max.poll.interval.ms": 3000}
    with worker(kafka={"client": client}) as running:
        topics.wait_for_events(1000)
        group = topics.settings.group
        member = lambda: topics.admin.describe_consumer_groups([group])[group].result().members[0].member_id  # noqa: E731
        before = member()
        time.sleep(4)
        assert len(topics.read_events()) == 1000
        assert (running.get_status().lag, running.get_status().oldest_unfinished_seconds > 4) == ({0: 502}, True)
        running.pipeline.released = {"stuck", "unkeyed"}
        topics.wait_until_done()
        assert member() == before
    assert set(running.pipeline.calls.values()) == {1}
    assert topics.count_violations() == NO_VIOLATIONS


def test_saturated_worker_stays_in_group_and_loses_no_record(topics, worker):
    topics.write(topics.build_document(build_document(f"n{n}", pad="p" * 100_000, hold=n < 10)) for n in range(120))
    client = SHORT_TIMEOUTS | {"max.poll.interval.ms": 3000}
    with worker(kafka={"client": client}, max_held_bytes=1_100_000) as running:
        wait_until(lambda: running.get_status().paused == "bytes")
        time.sleep(4)
        status = running.get_status()
        assert (status.in_flight, status.lag, status.alive) == (10, {0: 120}, True)
        assert status.held < 120
        running.pipeline.released = {f"n{n}" for n in range(10)}
        topics.wait_until_done()
    assert set(running.pipeline.calls.values()) == {1}
    assert topics.count_violations() == NO_VIOLATIONS


def test_full_offset_map_pauses_only_its_partition(kafka, redis_url):
    with Topics(kafka, partitions=2) as topics:
        topics.send_document(build_document("stuck", hold=True), key="a", partition=0)
        # Tombstones are the cheapest records to process; every 32nd waits for the blocked record.
        topics.write(topics.build_document(None, key=None if n % 32 else "a", partition=0) for n in range(1, 20_000))
        with ThreadWorker(topics, redis_url) as running:
            wait_until(lambda: running.get_status().paused == "done_map")
            topics.send_document(build_document("elsewhere"), partition=1)
            topics.wait_for_events(1)
            wait_until(lambda: len(topics.read_commits()[0].checkpoint.encode()) > 3900)
            running.pipeline.released = {"stuck"}
            topics.wait_until_done()
            assert running.get_status().failed_transactions == 0
        assert topics.count_violations() == NO_VIOLATIONS


def test_nothing_starts_while_the_pipeline_is_paused(topics, worker):
    pipeline = ScriptedPipeline()
    pipeline.paused = "bad_key"
    topics.send_document(build_document())
    with worker(pipeline) as running:
        wait_until(lambda: running.get_status().held == 1)
        status = running.get_status()
        assert (status.paused, status.ready, status.alive, pipeline.calls) == ("bad_key", True, True, {})
        pipeline.paused = None
        topics.wait_for_events(1)


def test_drain_publishes_finished_records_and_caches_waiting_results(topics, worker):
    topics.send_document(build_document("stuck", hold=True), key="a")
    topics.send_document(build_document("behind it"), key="a")
    topics.send_document(build_document("failed behind it", fail="refusal"), key="a")
    topics.send_document(build_document("in time", hold=True), key="b")
    pipeline = ScriptedPipeline()
    with worker(pipeline, drain_seconds=2) as running:
        wait_until(lambda: len(pipeline.calls) == 4)
        running.request_stop()
        wait_until(lambda: not running.get_status().ready)
        pipeline.released = {"in time"}
    assert list_event_names(topics) == ["in time"]

    pipeline.released = {"stuck"}
    with worker(pipeline):
        topics.wait_until_done()
    assert list_event_names(topics) == ["in time", "stuck", "behind it"]
    assert pipeline.calls == {"stuck": 2, "behind it": 1, "failed behind it": 1, "in time": 1}
    assert topics.read_events()[2]["usage"]["input_tokens"] == 9


def test_cached_result_is_ignored_after_schema_version_change(topics, worker):
    topics.send_document(build_document("stuck", hold=True), key="a")
    topics.send_document(build_document("behind it"), key="a")
    with worker(drain_seconds=0.3) as first:
        wait_until(lambda: len(first.pipeline.calls) == 2)
    first.pipeline.schemas["note"].version, first.pipeline.released = "v2", {"stuck"}
    with worker(first.pipeline):
        topics.wait_until_done()
    assert [event["schema_version"] for event in topics.read_events()] == ["v2", "v2"]


@pytest.mark.parametrize("client", [{"heartbeat.interval.ms": 300}, {"group.protocol": "consumer"}], ids=str)
def test_rebalance_repeats_no_model_call(kafka, redis_url, client):
    with Topics(kafka, partitions=4, client=client) as topics:
        one, two = ScriptedPipeline(), ScriptedPipeline()
        sent = 0

        def send_until(condition):
            nonlocal sent
            while not condition():
                batch = range(sent, sent := sent + 20)
                topics.write(
                    topics.build_document(build_document(f"n{n}", delay=n % 7 / 10), key=f"k{n % 11}") for n in batch
                )
                time.sleep(0.1)

        with ThreadWorker(topics, redis_url, one, drain_seconds=60) as first:
            send_until(lambda: one.calls)
            with ThreadWorker(topics, redis_url, two):
                send_until(lambda: len(two.calls) > 30)
                first.request_stop()
                send_until(lambda: not first.running)
                topics.wait_until_done()
        assert topics.count_violations() == NO_VIOLATIONS
        assert (one.calls + two.calls).total() == sent


def delete_records_below(topics, offset):
    for deleted in topics.admin.delete_records([TopicPartition(topics.settings.input_topic, 0, offset)]).values():
        deleted.result()


def test_worker_stops_when_unprocessed_offsets_were_deleted(topics, worker):
    topics.write(topics.build_document(build_document(f"n{n}")) for n in range(5))
    topics.set_offsets(1)
    delete_records_below(topics, 3)
    with pytest.raises(InputLostError, match="offsets 1 to 2 were deleted"), worker() as running:
        wait_until(lambda: not running.running)
    assert topics.read_events() == []


def test_worker_stops_when_offsets_are_deleted_during_pause(topics, worker):
    topics.send_document(build_document("first", hold=True))
    with pytest.raises(InputLostError), worker(max_held_bytes=1, drain_seconds=5) as running:
        wait_until(lambda: running.pipeline.running)
        time.sleep(3.5)  # By then the consumer is paused.
        topics.write(topics.build_document(build_document(f"n{n}")) for n in range(5))
        delete_records_below(topics, 3)
        running.pipeline.released = {"first"}
        wait_until(lambda: not running.running or len(running.pipeline.calls) == 6)
    assert list_event_names(topics) == ["first"]


def test_foreign_commit_resumes_at_its_offset(topics, worker):
    topics.write(topics.build_document(build_document(f"n{n}"), key="k") for n in range(4))
    topics.set_offsets(2, "AQAAAYx é")
    with worker():
        topics.wait_until_done()
    assert list_event_names(topics) == ["n2", "n3"]


def test_evicted_consumer_has_no_group_metadata(kafka):
    """The client then reports an empty member id, with which the broker lets any commit through."""
    with Topics(kafka, client=SHORT_TIMEOUTS | {"max.poll.interval.ms": 3000}) as topics:
        settings = topics.settings
        consumer = GroupConsumer(settings, settings.group, settings.input_topic, lambda _: {0: 0}, lambda *_: None)
        with closing(consumer):
            consumer.join_group()
            wait_until(lambda: consumer.poll_records(1, set()).ends)
            assert consumer.membership
            wait_until(lambda: consumer.refresh_membership() or consumer.membership is None)
