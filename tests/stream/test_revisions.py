"""`worker.changed_content = "revision"`, with a scripted pipeline. tests/routing/test_changes.py has the real one."""

import pytest
import redis

from stack import Redis
from strictstream.review.reconcile import reconcile_topics
from tests.stream.harness import ScriptedPipeline, ThreadWorker, build_document
from tests.support.topics import NO_VIOLATIONS, Topics, wait_until


def send_versions(topics, *names, **options):
    topics.write(topics.build_document(build_document(name), id="7", key="7", **options) for name in names)


def list_revisions(topics):
    return [(event["revision"], event["data"]["name"]) for event in topics.read_events()]


def test_restored_content_is_a_revision_across_a_redis_loss(topics):
    with Redis() as server, ThreadWorker(topics, server.url, changed_content="revision"):
        send_versions(topics, "a", "a", "b", "a")
        topics.wait_until_done()
        redis.Redis.from_url(server.url).flushall()
        send_versions(topics, "a", "b")
        topics.wait_until_done()
    assert list_revisions(topics) == [(1, "a"), (2, "b"), (3, "a"), (4, "b")]
    assert topics.count_violations() == NO_VIOLATIONS


def test_uncommitted_record_keeps_its_revision_in_the_next_worker(topics, worker):
    names = ["first", "second", "third", "fourth"]
    topics.write(topics.build_document(build_document(name, hold=name == "third"), id="7", key="7") for name in names)
    with worker(changed_content="revision") as running:
        wait_until(lambda: running.pipeline.calls["third"])
    pipeline = ScriptedPipeline()
    pipeline.released.add("third")
    with worker(pipeline, changed_content="revision"):
        topics.wait_until_done()
    assert list_revisions(topics) == list(enumerate(names, 1))
    assert topics.count_violations() == NO_VIOLATIONS


def test_id_from_before_the_setting_continues_and_another_partition_conflicts(kafka, redis_url):
    with Topics(kafka, partitions=2) as topics:
        send_versions(topics, "a", partition=0)
        with ThreadWorker(topics, redis_url):
            topics.wait_until_done()
        with ThreadWorker(topics, redis_url, changed_content="revision"):
            send_versions(topics, "a", "b", partition=0)
            topics.wait_until_done()
            send_versions(topics, "c", partition=1)
            topics.wait_until_done()
            topics.send_decision(topics.read_dead_letters()[0], "replay", as_revision=True)
            topics.wait_until_done()
            send_versions(topics, "d", partition=1)
            topics.wait_until_done()
        assert [report.reason for report in topics.read_reports()] == ["conflict"]
        assert list_revisions(topics) == [(1, "a"), (2, "b"), (3, "c"), (4, "d")]


def list_event_headers(topics):
    names = "ce_type", "ce_revision"
    return [tuple(map(each.text_header, names)) for each in topics.read(topics.settings.output_topic)]


def decide_last_dead_letter(topics, action="replay", **fields):
    topics.wait_until_done()
    topics.send_decision(topics.read_dead_letters()[-1], action, **fields)
    topics.wait_until_done()


@pytest.mark.parametrize("schema", [None, "memo"])
def test_dead_letter_of_a_deleted_record_is_not_published(topics, worker, schema):
    topics.send_document(build_document("a", fail="validation"), id="7", key="7")
    topics.send_document(None, id="7", key="7")
    with worker(changed_content="revision"):
        decide_last_dead_letter(topics, "resolve", data={"name": "a"}, schema=schema)
    assert list_event_headers(topics) == [("strictstream.note.retracted", "2")]
    assert "deleted" in topics.read_reports()[-1].errors[0].message
    assert reconcile_topics(topics.settings).ok


def test_record_that_failed_to_load_is_not_published_after_its_delete(topics, worker):
    pipeline = ScriptedPipeline()
    load_document, pipeline.load_document = pipeline.load_document, lambda *_: load_document(b"unreadable")
    send_versions(topics, "a")
    topics.send_document(None, id="7", key="7")
    with worker(pipeline, changed_content="revision"):
        topics.wait_until_done()
        pipeline.load_document = load_document
        decide_last_dead_letter(topics)
    assert list_event_headers(topics) == []
    assert [report.reason for report in topics.read_reports()] == ["unreadable", "validation"]


def test_dead_letter_of_a_replaced_version_is_published_only_as_the_next_revision(topics, worker):
    topics.send_document(build_document("a", fail="validation"), id="7", key="7")
    send_versions(topics, "b")
    with worker(changed_content="revision"):
        decide_last_dead_letter(topics, "resolve", data={"name": "a"})
        assert list_revisions(topics) == [(2, "b")]
        report = topics.read_reports()[-1]
        assert (report.reason, report.conflict.source.offset, report.draft) == ("conflict", 1, {"name": "a"})
        decide_last_dead_letter(topics, "resolve", data={"name": "a"}, as_revision=True)
        send_versions(topics, "b")
        topics.wait_until_done()
    assert list_revisions(topics) == [(2, "b"), (3, "a"), (4, "b")]
    assert reconcile_topics(topics.settings).ok


def test_schema_that_a_reviewer_chose_is_retracted_and_numbered_separately(topics, worker):
    send_versions(topics, "a")
    with worker(changed_content="revision"):
        for name in "bc":
            topics.send_document(build_document(name, fail="validation"), id="7", key="7")
            decide_last_dead_letter(topics, schema="memo", model="large")
        topics.send_document(None, id="7", key="7")
        topics.wait_until_done()
    assert [(type.removeprefix("strictstream."), revision) for type, revision in list_event_headers(topics)] == [
        ("note", None),
        ("note.retracted", "2"),
        ("memo", None),
        ("memo.retracted", "2"),
        ("note.retracted", "3"),
        ("memo", "3"),
        ("memo.retracted", "4"),
    ]
    assert reconcile_topics(topics.settings).ok


def test_conflict_with_restored_content_follows_the_latest_revision(kafka, redis_url):
    with Topics(kafka, partitions=2) as topics, ThreadWorker(topics, redis_url, changed_content="revision"):
        send_versions(topics, "a", "b", "c", partition=0)
        topics.wait_until_done()
        send_versions(topics, "b", partition=1)
        decide_last_dead_letter(topics, as_revision=True)
        assert list_revisions(topics) == [(1, "a"), (2, "b"), (3, "c"), (4, "b")]


@pytest.mark.parametrize("keys", [(None, None), ("first", "second")])
def test_version_that_loads_late_does_not_replace_a_later_one(topics, worker, keys):
    pipeline = ScriptedPipeline()
    with worker(pipeline, changed_content="revision"):
        topics.send_document(build_document("a", own_id="7"))
        topics.wait_until_done()
        topics.write(
            [
                topics.build_document(build_document("b", own_id="7", slow_to_receive=0.5), key=keys[0]),
                topics.build_document(build_document("c", own_id="7", delay=1), key=keys[1]),
            ]
        )
        topics.wait_until_done()
    expected = [(1, "a"), (2, "c")] if keys[0] else [(1, "a"), (2, "b"), (3, "c")]
    assert list_revisions(topics) == expected
    assert topics.count_violations() == NO_VIOLATIONS
