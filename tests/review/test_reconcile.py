"""Synthetic topics with each violation that `reconcile` must report, and the edge cases that it must not."""

import time
from dataclasses import asdict

import pytest
from confluent_kafka import TopicPartition

from strictstream.core.segment import Segment
from strictstream.review.reconcile import reconcile_topics
from strictstream.review.reconcile_store import ReconcileStore
from strictstream.stream import records
from strictstream.stream.kafka.clients import create_producer, produce_record
from strictstream.stream.kafka.offsets import Checkpoint
from tests.review.stack import build_dead_letter, build_event
from tests.support.topics import Topics


@pytest.fixture
def topics(kafka):
    with Topics(kafka) as topics:
        yield topics


def get_counts(result):
    return {name: count for name, count in asdict(result).items() if count and name != "examples"}


def get_offsets(result, violation):
    return sorted(int(position.rpartition(":")[2]) for position in result.examples[violation])


def build_failure(kafka, offset, replays=0, **more):
    return build_dead_letter(
        kafka, "id", "text", offset=offset, replays=replays, letter=f"{offset:08}{replays:08}", **more
    )


def build_ledger_entry(kafka, offset, kind, result=None, replays=0):
    source = records.Position(kafka.input_topic, 0, offset)
    about = {"letter": f"{offset:08}{replays:08}", "result": result} if result else {}
    return records.ledger_record(
        kafka.ledger_topic, records.LedgerEntry(kind=kind, group=kafka.group, source=source, **about)
    )


def expire_records(topics, topic, before):
    for deleted in topics.admin.delete_records([TopicPartition(topic, 0, before)]).values():
        deleted.result()


def test_valid_history_reconciles(topics):
    kafka = topics.settings
    another = kafka.model_copy(update={"group": "another"})
    topics.write([topics.build_document("text")] * 9)
    transactional = create_producer(kafka, fixed={"transactional.id": kafka.group})
    transactional.init_transactions(60)
    transactional.begin_transaction()
    for aborted in (topics.build_document("aborted"), build_event(kafka, 0)):
        produce_record(transactional, aborted)
    transactional.flush(60)
    transactional.abort_transaction(60)
    topics.write(
        [
            build_event(kafka, 0)._replace(value=b"\0not JSON, as with Avro"),
            *(build_event(another, 0), build_failure(another, 0), build_ledger_entry(another, 0, "duplicate")),
            build_failure(kafka, 1),
            *(
                build_failure(kafka, 2),
                build_ledger_entry(kafka, 2, "settled", "dead_letter"),
                build_failure(kafka, 2, 1),
            ),
            *(build_failure(kafka, 3), build_ledger_entry(kafka, 3, "settled", "discarded")),
            *(build_ledger_entry(kafka, 4, "duplicate"), build_ledger_entry(kafka, 5, "tombstone")),
            build_event(kafka, 7, key=b"k"),
            *(
                build_failure(kafka, 6),
                build_ledger_entry(kafka, 6, "settled", "event"),
                build_event(kafka, 6, key=b"k", replays=1),
            ),
            records.Outgoing(kafka.output_topic, None, b"someone else's"),
        ]
    )
    topics.set_offsets(8)
    result = reconcile_topics(kafka)
    expected = {"events": 2, "open_letters": 2, "settled_letters": 2, "duplicates": 1, "tombstones": 1, "pending": 1}
    assert get_counts(result) == expected | {"unreadable": 1}
    assert (result.ok, result.records) == (True, 9)


def test_all_violation_kinds_are_detected(topics):
    kafka = topics.settings
    topics.write([topics.build_document("text")] * 13)
    topics.write(
        [
            *(build_failure(kafka, 1), build_ledger_entry(kafka, 1, "settled", "event")),
            *(build_event(kafka, 2), build_event(kafka, 2)._replace(headers=())),
            *(build_event(kafka, 3), build_failure(kafka, 3)),
            *(
                build_failure(kafka, 4),
                build_ledger_entry(kafka, 4, "settled", "event"),
                *[build_event(kafka, 4, replays=1)] * 2,
            ),
            *(
                build_failure(kafka, 5),
                build_ledger_entry(kafka, 5, "settled", "discarded"),
                build_event(kafka, 5, replays=1),
            ),
            *(build_event(kafka, 6, id="same"), build_event(kafka, 7, id="same")),
            *(build_event(kafka, 9, key=b"k"), build_event(kafka, 8, key=b"k")),
        ]
    )
    # 10 and 12 are still open, and 11 is said to be done.
    topics.set_offsets(10, Checkpoint("0" * 16, 1, 0, 13, {0: 1 << 10 | 1 << 12}).encode())
    result = reconcile_topics(kafka)
    assert not result.ok
    assert get_counts(result) == {
        "events": 4,
        "pending": 2,
        "missing": 3,
        "doubled": 4,
        "repeated": 1,
        "out_of_order": 1,
    }
    assert [get_offsets(result, violation) for violation in result.examples] == [[0, 1, 11], [2, 3, 4, 5], [7], [8]]


def test_expired_records_do_not_mask_later_loss(topics):
    kafka, hour_ago = topics.settings, int(time.time() - 3600) * 1000
    for offset in range(3):
        produce_record(topics.producer, topics.build_document("text"), timestamp=hour_ago)
        produce_record(topics.producer, build_event(kafka, offset), timestamp=hour_ago + 1000)
    topics.write([])
    topics.set_offsets(3)
    expire_records(topics, kafka.input_topic, 1)
    expire_records(topics, kafka.output_topic, 2)
    result = reconcile_topics(kafka)
    assert (result.ok, get_counts(result)) == (True, {"unverifiable": 2, "events": 1})

    topics.write([topics.build_document("lost"), topics.build_document("never read")])
    topics.set_offsets(4)
    assert get_offsets(reconcile_topics(kafka), "missing") == [3]
    expire_records(topics, kafka.input_topic, 5)
    assert get_offsets(reconcile_topics(kafka), "missing") == [4]


def test_partially_read_transaction_is_not_a_violation(topics, monkeypatch):
    kafka = topics.settings
    topics.write(
        [topics.build_document("text"), build_failure(kafka, 0), build_ledger_entry(kafka, 0, "settled", "event")]
    )
    load_topics = ReconcileStore.load_topics
    monkeypatch.setattr(
        ReconcileStore,
        "load_topics",
        lambda *both: (load_topics(*both), topics.write([build_event(kafka, 0, replays=1)])),
    )
    assert get_counts(reconcile_topics(kafka)) == {"settled_letters": 1}


def test_split_record_needs_exactly_one_outcome_per_segment(topics):
    kafka = topics.settings
    segments_by_offset = [
        [(0, 2), (1, 2)],
        [(0, 2)],
        [(0, 2), (1, 2), (1, 2)],
        [(0, 2), (1, 2), None],
        [(0, 2), (1, 2), (2, 3)],
    ]
    topics.write([topics.build_document("text")] * len(segments_by_offset))
    topics.write(
        [
            build_event(kafka, offset, segment=segment and Segment(*segment, []))
            for offset, segments in enumerate(segments_by_offset)
            for segment in segments
        ]
    )
    result = reconcile_topics(kafka)
    assert get_counts(result) == {"events": 1, "missing": 1, "doubled": 3}
    assert (get_offsets(result, "missing"), get_offsets(result, "doubled")) == ([1], [2, 3, 4])
