import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import TopicPartition
from redis.asyncio import Redis

from strictstream.core.errors import SettingsError
from strictstream.review.decisions import build_decision, wait_for_statuses
from strictstream.review.index import ReviewIndex
from strictstream.review.leases import LeaseStore, Reviewer
from strictstream.review.repository import DeadLetterFilter, DeadLetterRepository
from strictstream.stream import records
from strictstream.stream.kafka.topics import ensure_topics, list_partitions
from tests.review.stack import build_dead_letter
from tests.support.topics import Topics, wait_until


@pytest.fixture
def topics(kafka):
    with Topics(kafka) as topics:
        yield topics


def read_states(topics, directory):
    with ReviewIndex(topics.settings, directory) as index:
        repository = DeadLetterRepository(index.sync_to_end())
        return {
            it.id: it.state
            for state in repository.count_by_state()
            for it in repository.iter_matching(DeadLetterFilter(state))
        }


def build_settlement(kafka, dead_letter):
    entry = records.LedgerEntry(kind="settled", group=kafka.group, letter=dead_letter, result=records.Result.EVENT)
    return records.ledger_record(kafka.ledger_topic, entry)


def test_incremental_index_equals_rebuilt_index(topics, tmp_path):
    kafka = topics.settings
    topics.write(
        [
            build_settlement(kafka, "a" * 16),
            build_dead_letter(kafka, "b", "text"),
            build_dead_letter(kafka, "c", "larger than a fetch" * 45_000),
        ]
    )
    assert read_states(topics, tmp_path) == {"b": "open", "c": "open"}
    topics.write([build_dead_letter(kafka, "a", "a secret", letter="a" * 16)])
    topics.send_decision(topics.read_dead_letters()[0], "replay")
    expected = {"a": "settled", "b": "decided", "c": "open"}
    assert read_states(topics, tmp_path) == expected

    [path] = tmp_path.glob("*.sqlite")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert b"a secret" not in path.read_bytes()
    path.write_bytes(b"damaged" * 1000)
    assert read_states(topics, tmp_path) == expected
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(read_states, [topics] * 3, [tmp_path / "shared"] * 3)) == [expected] * 3


def test_index_drops_expired_records_and_recreated_topics(topics, tmp_path):
    kafka = topics.settings
    topics.write([build_dead_letter(kafka, id, "text") for id in "ab"])
    assert read_states(topics, tmp_path).keys() == {"a", "b"}
    for deleted in topics.admin.delete_records([TopicPartition(kafka.dead_letter_topic, 0, 1)]).values():
        deleted.result()
    assert read_states(topics, tmp_path).keys() == {"b"}

    topics.admin.delete_topics([kafka.dead_letter_topic])[kafka.dead_letter_topic].result()
    wait_until(lambda: not list_partitions(topics.admin, [kafka.dead_letter_topic]))
    with pytest.raises(SettingsError, match="There is no topic"):
        read_states(topics, tmp_path)
    ensure_topics(topics.admin, kafka)
    assert read_states(topics, tmp_path) == {}


def test_filters_causes_and_names(topics, tmp_path):
    kafka = topics.settings
    absent = ['"O\'Brien & Co" is not in the document.', '"12, "x"" is not in the document.']
    unknown = ["vendor Acme Ltd has no account 17", "vendor Zed has no account 9"]
    topics.write(
        [
            build_dead_letter(kafka, f"a{n}", "", path=f"/line_items/{n}/amount", message=m)
            for n, m in enumerate(absent * 2)
        ]
        + [build_dead_letter(kafka, f"b{n}", "", reason="validation", message=m) for n, m in enumerate(unknown)]
        + [build_dead_letter(kafka, "c", "", path="/line_items/0/amount", message='"1.250" is ambiguous')]
        + [build_dead_letter(kafka, "old", "", path="/total_tax", model="large", at="2020-01-01T00:00:00+00:00")] * 2
        + [
            build_dead_letter(kafka, "b0", "", schema="ticket"),
            records.Outgoing(kafka.dead_letter_topic, None, b"foreign"),
        ]
    )
    with ReviewIndex(kafka, tmp_path) as index:
        repository = DeadLetterRepository(index.sync_to_end())

        def list_ids(**filters):
            return sorted(dead_letter.id for dead_letter in repository.iter_matching(DeadLetterFilter(**filters)))

        assert [cause.count for cause in repository.list_causes(DeadLetterFilter())] == [4, 2, 1, 1, 1]
        assert (
            list_ids(cause=repository.list_causes(DeadLetterFilter())[1].oldest.cause)
            == list_ids(reason="validation")
            == ["b0", "b1"]
        )
        assert list_ids(field="line_items") == list_ids(field="/line_items/7/amount") == ["a0", "a1", "a2", "a3", "c"]
        assert list_ids(field="total", schema="invoice") == ["b0", "b1"]
        assert (
            list_ids(model="large")
            == list_ids(until="7d")
            == list_ids(until="2020-01-03")
            == list_ids(id="OL")
            == ["old"]
        )
        assert len(list_ids(since="1h")) == 8
        assert repository.count_unreadable() == 1
        first = repository.list_page(DeadLetterFilter(), 4)
        assert first + repository.list_page(DeadLetterFilter(), 99, first[-1]) == list(
            repository.iter_matching(DeadLetterFilter())
        )
        assert repository.find_by_name(first[0].letter[:10]) == repository.find_by_name("old") == first[0]
        for invalid_call in (
            lambda: repository.find_by_name("b0"),
            lambda: list_ids(reason="late"),
            lambda: list_ids(since="03/04/2026"),
        ):
            with pytest.raises(SettingsError):
                invalid_call()


def test_losing_decision_reports_winner(topics, tmp_path):
    kafka = topics.settings
    topics.write([build_dead_letter(kafka, "a", "text")])
    with ReviewIndex(kafka, tmp_path) as index:
        dead_letter = DeadLetterRepository(index.sync_to_end()).find_by_name("a")
        racing = [build_decision(dead_letter, "discard", "ada"), build_decision(dead_letter, "replay", "bo")]
        topics.write([records.decision_record(kafka.decisions_topic, decision) for decision in racing])
        won, lost = wait_for_statuses(index, racing, 0)
    assert (won.result, lost.result) == ("waiting", "lost")
    assert "discarded by ada" in lost.message


async def test_lease_is_exclusive_and_fails_open(redis_url, free_port):
    ada, bo = Reviewer("ada", "1"), Reviewer("bo", "2")
    async with Redis.from_url(redis_url) as redis:
        leases = LeaseStore(redis, records.new_token(), 120)
        assert [await leases.acquire_first("xy", who) for who in (ada, bo, ada)] == ["x", "y", "x"]
        await leases.release_lease("x", bo)
        assert (await leases.acquire_first("x", bo), await leases.get_holders("xyz", bo)) == (None, {"x": "ada"})
        await leases.release_lease("x", ada)
        assert await leases.acquire_first("x", bo) == "x"
    async with Redis.from_url(f"redis://127.0.0.1:{free_port}") as down:
        assert await LeaseStore(down, "scope", 120).acquire_first("xy", ada) == "x"
