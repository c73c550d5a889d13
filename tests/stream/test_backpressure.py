"""Pauses affect only what they must, and stay visible to alerts."""

import time

import redis

from stack import Redis
from tests.stream.harness import ThreadWorker, build_document
from tests.support.topics import NO_VIOLATIONS, Topics, wait_until


def test_blocked_key_with_large_records_pauses_only_its_partition(kafka, redis_url):
    padding = "p" * 100_000
    with Topics(kafka, partitions=3) as topics, ThreadWorker(topics, redis_url, max_held_bytes=2_000_000) as worker:
        topics.send_document(build_document("stuck", hold=True), key="k", partition=0)
        topics.write(
            topics.build_document(build_document(f"k{index}", pad=padding), key="k", partition=0) for index in range(60)
        )
        wait_until(lambda: worker.get_status().paused == "bytes")
        topics.write(topics.build_document(build_document(pad=padding), partition=1 + index % 2) for index in range(40))
        wait_until(lambda: len(topics.poll_records(topics.settings.output_topic)) == 40, 30)
        wait_until(lambda: worker.get_status().blocked_seconds.get(0, 0) > 1)
        assert [number for number, seconds in worker.get_status().blocked_seconds.items() if seconds] == [0]
        assert sum(name.startswith("k") for name in worker.pipeline.calls) < 20

        worker.pipeline.released = {"stuck"}
        topics.wait_until_done()
        wait_until(lambda: worker.get_status().held_bytes == 0)
        assert not any(worker.get_status().blocked_seconds.values())
        assert topics.count_violations() == NO_VIOLATIONS


def test_pause_is_continuous_while_redis_is_full(topics):
    with Redis() as server, redis.Redis.from_url(server.url) as client, ThreadWorker(topics, server.url) as worker:
        topics.send_document(build_document(), id="before")
        topics.wait_until_done()
        client.config_set("maxmemory", 1)
        topics.send_document(build_document("second"), id="while full")
        wait_until(lambda: worker.get_status().paused == "redis")
        causes = set()
        for _ in range(100):
            causes.add(worker.get_status().paused)
            time.sleep(0.03)
        assert causes == {"redis"}
        client.config_set("maxmemory", 0)
        topics.wait_for_events(2)
        wait_until(lambda: worker.get_status().paused is None)
