"""A pipeline's topics under unique names on a real broker, and what has been written to them."""

import json
import time
from collections import Counter, defaultdict
from contextlib import suppress
from functools import partial
from uuid import uuid4

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaException, TopicPartition

from strictstream.core.errors import Unavailable
from strictstream.stream import records
from strictstream.stream.kafka.clients import connect_admin, create_admin, create_producer, send_records
from strictstream.stream.kafka.group_offsets import GroupOffsetReader
from strictstream.stream.kafka.reader import TopicReader
from strictstream.stream.kafka.reconnecting import ReconnectingClient
from strictstream.stream.kafka.topics import ensure_topics, list_offsets, list_partitions, list_topic_names
from strictstream.stream.settings import KafkaSettings


def wait_until(condition, timeout=90):
    """Poll `condition` and return its first truthy value, ignoring `Unavailable`. Fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while True:
        with suppress(Unavailable):
            if value := condition():
                return value
        assert time.monotonic() < deadline, f"condition not met within {timeout} s"
        time.sleep(0.05)


class Topics:
    """`with Topics(kafka) as topics`. `topics.table` is the [kafka] table, and `topics.settings` the same, parsed."""

    def __init__(self, bootstrap, *, create=True, **table):
        name = f"test-{uuid4().hex[:10]}"
        self.table = {
            "bootstrap_servers": bootstrap,
            "group": name,
            "input_topic": f"{name}.documents",
            "output_topic": f"{name}.events",
            "dead_letter_topic": f"{name}.dead-letters",
            "partitions": 1,
        } | table
        self.settings = KafkaSettings(**self.table)
        self.admin = create_admin(self.settings, timeout=60)
        self._reconnecting_admin = connect_admin(self.settings)
        self.producer = create_producer(self.settings, {"retry.backoff.ms": 10})
        self._followers, self._readers, self._read = {}, {}, defaultdict(list)
        if create:
            ensure_topics(self.admin, self.settings)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for client in [*self._followers.values(), *self._readers.values()]:
            client.close()
        for deleted in self._reconnecting_admin.client.delete_topics(
            list_topic_names(self.settings), request_timeout=10
        ).values():
            with suppress(KafkaException):
                deleted.result()

    def build_document(self, value, *, id=None, key=None, headers=(), partition=-1):
        named = [("document-id", id.encode())] if id else []
        value, key = (each.encode() if isinstance(each, str) else each for each in (value, key))
        return records.Outgoing(self.settings.input_topic, key, value, [*named, *headers], partition)

    def send_document(self, value, **options):
        self.write([self.build_document(value, **options)])

    def write(self, outgoing):
        send_records(self.producer, outgoing, timeout=90)

    def build_decision(self, dead_letter, action, /, **fields):
        report = records.read_report(dead_letter)
        named = {"letter": report.letter, "position": dead_letter.position, "group": report.group, "by": "ada"}
        decision = records.Decision(action=action, **named | fields)
        return records.decision_record(self.settings.decisions_topic, decision)

    def send_decision(self, dead_letter, action, **fields):
        self.write([self.build_decision(dead_letter, action, **fields)])

    def poll_records(self, topic):
        """Return the committed records received so far, without blocking."""
        if topic not in self._followers:
            self._followers[topic] = TopicReader(self.settings, [topic])
        while batch := self._followers[topic].poll_records(0):
            self._read[topic] += batch
        return self._read[topic]

    def read(self, topic):
        """Return every committed record, up to the end offsets of `topic`."""
        ends = self.get_end_offsets(topic)
        self.poll_records(topic)
        positions = self._followers[topic].positions
        wait_until(
            lambda: (self.poll_records(topic), all(positions.get(key, 0) >= end for key, end in ends.items()))[1]
        )
        return list(self._read[topic])

    def get_end_offsets(self, topic):
        return wait_until(
            lambda: self._reconnecting_admin.call(
                list_offsets, self._reconnecting_admin.call(list_partitions, [topic]), end=True
            )
        )

    def wait_for_events(self, count):
        wait_until(lambda: len(self.poll_records(self.settings.output_topic)) >= count)

    def read_events(self):
        return [json.loads(record.value) for record in self.read(self.settings.output_topic)]

    def read_dead_letters(self):
        return self.read(self.settings.dead_letter_topic)

    def read_reports(self):
        return [records.read_report(dead_letter) for dead_letter in self.read_dead_letters()]

    def read_ledger(self):
        return [records.read_ledger_entry(record) for record in self.read(self.settings.ledger_topic)]

    def read_open_dead_letters(self):
        settled = {entry.letter for entry in self.read_ledger() if entry.kind == "settled"}
        return [
            dead_letter
            for dead_letter in self.read_dead_letters()
            if records.read_report(dead_letter).letter not in settled
        ]

    def read_commits(self, group=None, topic=None):
        topic = topic or self.settings.input_topic
        numbers = [number for _, number in self._reconnecting_admin.call(list_partitions, [topic])]
        group = group or self.settings.group
        if group not in self._readers:
            self._readers[group] = ReconnectingClient(
                partial(GroupOffsetReader, self.settings, group, topic), GroupOffsetReader.close
            )
        return self._readers[group].call(GroupOffsetReader.fetch_commits, numbers)

    def wait_until_done(self, group=None, timeout=90):
        """Wait until the workers have committed past every document and decision."""
        settings = self.settings.model_copy(update={"group": group or self.settings.group})
        subscriptions = (settings.group, settings.input_topic), (settings.decisions_group, settings.decisions_topic)
        for group, topic in subscriptions:
            ends = self.get_end_offsets(topic)

            def is_committed(group=group, topic=topic, ends=ends):
                commits = self.read_commits(group, topic)
                return all((commits[number].offset or 0) >= end for (_, number), end in ends.items())

            wait_until(is_committed, timeout)

    def set_offsets(self, offset, metadata=None):
        """Reset the group's offset on every input partition."""
        keys = list_partitions(self.admin, [self.settings.input_topic])
        extra = [metadata] if metadata else []
        request = ConsumerGroupTopicPartitions(self.settings.group, [TopicPartition(*k, offset, *extra) for k in keys])
        moved = self.admin.alter_consumer_group_offsets([request])[self.settings.group].result()
        assert not any(partition.error for partition in moved.topic_partitions)

    def count_violations(self):
        """Count lost records, records with two outcomes, and events out of key order."""
        outcomes = Counter({record.position: 0 for record in self.read(self.settings.input_topic)})
        latest, out_of_order = {}, 0
        for record in self.read(self.settings.output_topic):
            event = json.loads(record.value)
            if event["replays"] == 0:
                source = records.Source(**event["source"])
                outcomes[source.position] += 1
                if record.key is not None:
                    out_of_order += source.offset < latest.get(record.key, -1)
                    latest[record.key] = max(source.offset, latest.get(record.key, -1))
        outcomes.update(report.source.position for report in self.read_reports() if report.replays == 0)
        outcomes.update(entry.source for entry in self.read_ledger() if entry.kind in ("duplicate", "tombstone"))
        return {
            "lost": sum(count == 0 for count in outcomes.values()),
            "doubled": sum(count > 1 for count in outcomes.values()),
            "out_of_order": out_of_order,
        }


NO_VIOLATIONS = {"lost": 0, "doubled": 0, "out_of_order": 0}
