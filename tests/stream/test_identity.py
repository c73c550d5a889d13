"""Duplicates, conflicts, rewinds and Redis outages."""

import pytest
import redis

from stack import Redis
from strictstream.core.errors import SettingsError
from tests.stream.harness import ScriptedPipeline, ThreadWorker, build_document
from tests.support.topics import NO_VIOLATIONS, wait_until


def test_duplicates_and_conflicts_are_detected(topics, worker):
    documents = [
        topics.build_document(build_document("first", slow_to_receive=0.3), id="a"),
        topics.build_document(build_document("first", slow_to_receive=0.3), id="a"),
        topics.build_document(build_document("changed"), id="a"),
        topics.build_document(build_document("first"), id="a", headers=[("schema", b"memo")]),
        topics.build_document(build_document("same words"), key="customer"),
        topics.build_document(build_document("same words"), key="customer"),
        topics.build_document(build_document("mail", own_id="<m@x>")),
        topics.build_document(build_document("mail", own_id="<m@x>")),
        topics.build_document(build_document("invoice", business_key="acme|7", delay=0.3), key="acme"),
        topics.build_document(build_document("reminder", business_key="acme|7"), key="acme"),
    ]
    topics.write(documents)
    with worker() as running:
        topics.wait_until_done()

    assert sorted(event["source"]["offset"] for event in topics.read_events()) == [0, 3, 4, 5, 6, 8]
    assert sorted((e.kind, e.source.offset, e.duplicate_of.offset) for e in topics.read_ledger()) == [
        ("duplicate", 1, 0),
        ("duplicate", 7, 6),
    ]
    reports = {report.source.offset: report for report in topics.read_reports()}
    assert {offset: (r.reason, r.conflict.on, r.conflict.source.offset) for offset, r in reports.items()} == {
        2: ("conflict", "id", 0),
        9: ("conflict", "business_key", 8),
    }
    assert reports[9].draft == {"name": "reminder"}
    assert "changed" not in running.pipeline.calls


def test_content_can_be_the_identity(topics, worker):
    topics.write([topics.build_document(build_document("same words"))] * 2)
    with worker(identity="content"):
        topics.wait_until_done()
    [event], [entry] = topics.read_events(), topics.read_ledger()
    assert (event["id"], entry.kind) == (event["source"]["sha256"], "duplicate")


def test_rewind_processes_only_skipped_records(topics, worker):
    mix = [
        build_document("a"),
        build_document("a"),
        build_document("conflict"),
        build_document("bad", fail="refusal"),
        None,
    ]
    topics.write(topics.build_document(value, id="a" if n < 3 else None) for n, value in enumerate(mix))
    pipeline = ScriptedPipeline()
    with worker(pipeline):
        topics.wait_until_done()
    topics.send_document(build_document("skipped"))
    topics.send_document(build_document("after the skip"))
    topics.set_offsets(6)
    with worker(pipeline):
        topics.wait_until_done()
    assert topics.count_violations() == NO_VIOLATIONS | {"lost": 1}

    topics.set_offsets(0)
    with worker(pipeline):
        topics.wait_until_done()
    assert topics.count_violations() == NO_VIOLATIONS
    assert set(pipeline.calls.values()) == {1}


def test_two_groups_on_one_redis_each_publish(topics, worker):
    topics.send_document(build_document(business_key="k"), id="a")
    other_group = f"{topics.settings.group}-other"
    with worker(), worker(kafka={"group": other_group}):
        topics.wait_until_done()
        topics.wait_until_done(other_group)
    assert (len(topics.read_events()), topics.read_ledger(), topics.read_dead_letters()) == (2, [], [])


def test_resend_replaces_only_a_skipped_owner(topics, worker):
    for name in ("gone", "pending"):
        topics.send_document(build_document(name, hold=True), id=name)
    pipeline = ScriptedPipeline()
    with worker(pipeline):
        wait_until(lambda: pipeline.running == 2)
    topics.set_offsets(1)
    for name in ("gone", "pending"):
        topics.send_document(build_document(name, hold=True), id=name)
    with worker(pipeline):
        wait_until(topics.read_ledger)
        pipeline.released = {"gone", "pending"}
        topics.wait_until_done()
    assert sorted((event["id"], event["source"]["offset"]) for event in topics.read_events()) == [
        ("gone", 2),
        ("pending", 1),
    ]


def test_consumption_pauses_without_redis_and_every_key_expires(topics):
    with Redis() as server, ThreadWorker(topics, server.url) as worker:
        topics.send_document(build_document("before", business_key="k"), id="before")
        topics.wait_for_events(1)
        server.stop()
        wait_until(lambda: worker.get_status().paused == "redis")
        topics.send_document(build_document("before", business_key="k"), id="before")
        topics.send_document(build_document("during"))
        wait_until(lambda: worker.get_status().held == 2)
        assert (worker.get_status().alive, set(worker.pipeline.calls)) == (True, {"before"})
        server.start()
        topics.wait_until_done()
        with redis.Redis.from_url(server.url) as client:
            lifetimes = {key.split(b":")[3]: round(client.ttl(key) / 86_400) for key in client.scan_iter()}
    assert lifetimes == {b"cache": 7, b"id": 90, b"key": 400, b"progress": 400}
    assert (len(topics.read_events()), topics.count_violations()) == (2, NO_VIOLATIONS)


def test_wrong_redis_password_raises_settings_error(topics):
    with (
        Redis(["--requirepass", "right"]) as server,
        pytest.raises(SettingsError, match="Redis refused") as error,
        ThreadWorker(topics, f"redis://:s3cret@127.0.0.1:{server.port}/0") as worker,
    ):
        wait_until(lambda: not worker.running)
    assert "s3cret" not in str(error.value)
