"""The input topic is recreated, or gains partitions."""

import time

import pytest
from confluent_kafka.admin import NewPartitions, NewTopic

from strictstream.core.errors import StrictstreamError
from strictstream.review.reconcile import reconcile_topics
from strictstream.stream.kafka.clients import create_producer, produce_record
from strictstream.stream.kafka.topics import describe_topics, ensure_topics
from tests.stream.harness import ScriptedPipeline, build_document
from tests.support.topics import wait_until

LATEST = {"client": {"auto.offset.reset": "latest", "topic.metadata.refresh.interval.ms": 500}}


def send_documents(topics, prefix, count, **instructions):
    names = [f"{prefix}{index}" for index in range(count)]
    topics.write(topics.build_document(build_document(name, **instructions)) for name in names)
    return names


def recreate_input_topic(topics):
    name = topics.settings.input_topic
    topics.admin.delete_topics([name])[name].result()
    wait_until(lambda: not describe_topics(topics.admin, [name]))
    ensure_topics(topics.admin, topics.settings)
    topics.producer = create_producer(topics.settings)


def get_event_names(topics, prefix=""):
    return sorted(name for event in topics.read_events() if (name := event["data"]["name"]).startswith(prefix))


def test_topic_recreated_under_a_backlog_stops_the_worker_and_is_then_read_from_its_start(topics, worker):
    send_documents(topics, "done", 10)
    backlog = send_documents(topics, "old", 20, hold=True)
    pipeline = ScriptedPipeline()
    with pytest.raises(StrictstreamError, match="recreated"), worker(pipeline) as running:
        topics.wait_for_events(10)
        recreate_input_topic(topics)
        expected = send_documents(topics, "new", 60)
        pipeline.released = set(backlog)
        wait_until(lambda: not running.running, 30)
    with worker():
        topics.wait_until_done()
    assert get_event_names(topics, "new") == sorted(expected)
    result = reconcile_topics(topics.settings)
    assert (result.ok, result.events, result.earlier_topic_outcomes) == (True, 60, 10)


def test_late_commit_for_the_deleted_topic_is_ignored(topics, worker):
    send_documents(topics, "old", 5)
    with worker():
        topics.wait_until_done()
    offset, checkpoint = topics.read_commits()[0]
    recreate_input_topic(topics)
    expected = send_documents(topics, "new", 8)
    wait_until(lambda: topics.read_commits()[0].offset is None)
    topics.set_offsets(offset, checkpoint.encode())
    with worker():
        topics.wait_until_done()
    assert get_event_names(topics, "new") == expected


def test_reconcile_does_not_credit_new_records_with_outcomes_of_the_deleted_topic(topics, worker):
    send_documents(topics, "old", 4)
    send_documents(topics, "bad", 1, fail="refusal")
    with worker():
        topics.wait_until_done()
    recreate_input_topic(topics)
    send_documents(topics, "new", 5)
    topics.set_offsets(5)
    result = reconcile_topics(topics.settings)
    assert (result.ok, result.missing, result.events, result.open_letters) == (False, 5, 0, 0)


@pytest.mark.parametrize("is_processed", [False, True])
def test_reconcile_detects_a_recreated_topic_with_backdated_records(topics, worker, is_processed):
    send_documents(topics, "old", 2)
    topics.write([topics.build_document(build_document("old0"), id="resent")] * 2)
    send_documents(topics, "bad", 1, fail="refusal")
    with worker():
        topics.wait_until_done()
    recreate_input_topic(topics)
    day_ago = int(time.time() - 86_400) * 1000
    for index in range(5):
        produce_record(topics.producer, topics.build_document(build_document(f"new{index}")), timestamp=day_ago)
    topics.write([])
    if is_processed:
        with worker():
            topics.wait_until_done()
    else:
        topics.set_offsets(5)
    result = reconcile_topics(topics.settings)
    assert (result.events, result.missing) == ((5, 0) if is_processed else (0, 5))
    assert (result.records, result.earlier_topic_outcomes) == (5, 5)


def test_replay_after_recreation_does_not_read_the_new_record_at_its_position(topics, worker):
    name = topics.settings.dead_letter_topic
    topics.admin.delete_topics([name])[name].result()
    wait_until(lambda: not describe_topics(topics.admin, [name]))
    topics.admin.create_topics([NewTopic(name, 1, config={"max.message.bytes": "20000"})])[name].result()
    topics.send_document(build_document("old", fail="refusal", pad="x" * 30_000), id="old")
    with worker():
        topics.wait_until_done()
    recreate_input_topic(topics)
    send_documents(topics, "new", 2)
    with worker():
        topics.wait_until_done()
        topics.send_decision(topics.read_dead_letters()[0], "replay")
        topics.wait_until_done()
    first, second = topics.read_reports()
    assert (second.reason, second.pointer, second.input_topic_id) == ("unreadable", True, first.input_topic_id)
    assert get_event_names(topics) == ["new0", "new1"]
    result = reconcile_topics(topics.settings)
    assert (result.ok, result.events, result.open_letters) == (True, 2, 0)


@pytest.mark.parametrize("change", ["partition_added", "topic_recreated"])
def test_latest_applies_only_to_the_first_start_of_a_group(topics, worker, change):
    name = topics.settings.input_topic
    topics.send_document(build_document("history"))
    with worker(kafka=LATEST):
        topics.wait_until_done()
        wait_until(
            lambda: topics.read_commits(topics.settings.decisions_group, topics.settings.decisions_topic)[0].checkpoint
        )
    if change == "partition_added":
        topics.admin.create_partitions([NewPartitions(name, 2)])[name].result()
        wait_until(lambda: len(topics.get_end_offsets(name)) == 2)
        topics.producer = create_producer(topics.settings)
    else:
        recreate_input_topic(topics)
    topics.send_document(build_document("new"), partition=len(topics.get_end_offsets(name)) - 1)
    with worker(kafka=LATEST):
        topics.wait_until_done()
    assert get_event_names(topics) == ["new"]
