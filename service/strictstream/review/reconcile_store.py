"""Each input record's outcomes, stored in a temporary SQLite file to bound memory."""

import math
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from typing import Any, NamedTuple
from urllib.parse import quote

import orjson

from strictstream.core.errors import SettingsError
from strictstream.documents.readers.text import JSON, URI_LIST
from strictstream.documents.registry import ReaderRegistry
from strictstream.envelopes.base import REGISTRY_FRAMING
from strictstream.review.topic_scan import create_bounded_reader, iter_batches
from strictstream.stream.kafka.clients import create_admin
from strictstream.stream.kafka.group_offsets import fetch_group_commits
from strictstream.stream.kafka.reader import RecordFetcher
from strictstream.stream.kafka.topic_identity import drop_foreign_commits
from strictstream.stream.kafka.topics import describe_topics, find_retention_problems
from strictstream.stream.records import (
    FOLLOW_UP_ACTIONS,
    REPORT_HEADER,
    FormatError,
    Position,
    Record,
    is_empty_retraction,
    read_ledger_entry,
)
from strictstream.stream.settings import KafkaSettings

# Timestamps within a partition are not monotonic, and clocks differ.
_CLOCK_SKEW_SECONDS = 1.0
_MAX_CLOCK_SKEW_SECONDS = 3600  # Kafka's default limit on a timestamp ahead of the broker's clock.
_MAX_COMPARED_OUTCOMES = 200
_READERS = ReaderRegistry()
_SHA256_FIELD = re.compile(rb'"offset":\d+,"sha256":"([0-9a-f]{16})')

# Inputs and events are nearly all there is, so each has a narrow table of its own. The first two columns of every
# table are the input record's. An event's `id`, `key` and `place` (its topic and partition) are hashes, or 0.
# `digest` is the start of the document's SHA-256, or NULL where the outcome does not state it.
# `segment` is INDEX/COUNT, or NULL for a whole record.
_TABLES = """
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -32000;
CREATE TABLE inputs (partition, offset, at);
CREATE TABLE events (partition, offset, replays, id, key, place, at, digest, segment);
CREATE TABLE others (partition, offset, kind, replays, at, letter, result, digest, segment);
CREATE TABLE chosen (partition, offset, PRIMARY KEY (partition, offset)) WITHOUT ROWID;
CREATE VIEW facts AS SELECT partition, offset, kind, replays, at, letter, result, segment FROM others
    UNION ALL SELECT partition, offset, 'input', 0, at, NULL, NULL, NULL FROM inputs
    UNION ALL SELECT partition, offset, 'event', replays, 0, NULL, NULL, segment FROM events;
"""

Row = tuple[Any, ...]


class RecordState(NamedTuple):
    partition: int
    offset: int
    kind: str  # input, event, letter, duplicate, tombstone, irrelevant, settled, or an action of FOLLOW_UP_ACTIONS
    replays: int
    at: float
    letter: str | None
    result: str | None
    segment: str | None


class ReconcileStore:
    def __init__(self, kafka: KafkaSettings) -> None:
        self.unreadable = 0
        self.has_purged = False  # The dead-letter topic is truncated.
        self.expired_until = -math.inf  # An outcome written after this time would still be in its topic.
        self._kafka = kafka
        self._source = f"/strictstream/{quote(kafka.group)}".encode()
        self._outputs = [*kafka.event_topics, kafka.dead_letter_topic, kafka.ledger_topic]
        topics = describe_topics(create_admin(kafka), [kafka.input_topic, *self._outputs])
        if kafka.input_topic not in topics:
            raise SettingsError(f"There is no topic {kafka.input_topic} at {kafka.bootstrap_servers}")
        if any(topics[name].compacted for name in self._outputs if name in topics):
            self.expired_until = math.inf
        # With unlimited retention only a purge truncates the dead-letter topic, and it deletes only settled ones.
        dead_letters = {name: topic for name, topic in topics.items() if name == kafka.dead_letter_topic}
        self._expiring = set(self._outputs) - (
            set() if find_retention_problems(kafka, dead_letters) else {*dead_letters}
        )
        # Read commits first, so that every committed record's outcome is in the topics when they are read.
        partitions = list(range(topics[kafka.input_topic].partitions))
        self._input_topic_id = topics[kafka.input_topic].id
        self._earlier_topic_until: float | None = None  # The time of the last outcome that states another topic id.
        commits = fetch_group_commits(kafka, kafka.group, kafka.input_topic, partitions)
        self._commits = drop_foreign_commits(commits, topics[kafka.input_topic].id)
        self._db = sqlite3.connect("")
        self._db.executescript(_TABLES)

    def load_topics(self, progress: Callable[[int, int], None]) -> None:
        with create_bounded_reader(self._kafka, [self._kafka.input_topic, *self._outputs]) as follower:
            self._starts = dict(follower.positions)
            self._input_ends = {key: end for key, end in follower.ends.items() if key[0] not in self._outputs}
            total, done = sum(end - self._starts[key] for key, end in follower.ends.items()), 0
            truncated = {key for key, start in self._starts.items() if start and key[0] in self._expiring}
            self.has_purged = any(
                start for key, start in self._starts.items() if key[0] == self._kafka.dead_letter_topic
            )
            for batch in iter_batches(follower):
                self._store_records(batch)
                for record in batch if truncated else ():
                    if record[:2] in truncated:
                        truncated.remove(record[:2])
                        self.expired_until = max(self.expired_until, record.timestamp + _CLOCK_SKEW_SECONDS)
                progress(done := done + len(batch), total)
            if truncated:
                self.expired_until = math.inf  # A partition expired entirely, so the expiry time is unknown.
            self._reached = follower.positions

    def drop_earlier_topic_outcomes(self, *, unwraps_json: bool) -> int:
        """Removes the outcomes of a deleted input topic of the same name, and returns their count.

        They are the last one that is known to be of that topic, every outcome before it, and every later decision on
        their dead letters.
        """
        cutoff = self._earlier_topic_until or self._find_cutoff_by_content(unwraps_json)
        if cutoff is None:
            return 0
        documents = "SELECT partition, offset, digest FROM others WHERE at <= ?1"
        dead_letters = f"kind = 'letter' AND (at <= ?1 OR replays AND (partition, offset, digest) IN ({documents}))"
        statements = (
            f"DELETE FROM events WHERE at <= ?1 OR replays AND (partition, offset, digest) IN ({documents})",
            f"DELETE FROM others WHERE at <= ?1 OR letter IN (SELECT letter FROM others WHERE {dead_letters})",
        )
        return sum(self._db.execute(statement, (cutoff,)).rowcount for statement in statements)

    def _find_cutoff_by_content(self, unwraps_json: bool) -> float | None:
        """Version 0.1.0 wrote no topic id, so look for an outcome that predates every input and has another hash."""
        candidates = self._db.execute(
            """SELECT partition, offset, outcomes.at, digest FROM (
                SELECT partition, offset, at, digest FROM events WHERE at < :oldest
                UNION ALL SELECT partition, offset, at, digest FROM others WHERE at < :oldest
            ) AS outcomes WHERE (partition, offset) IN (SELECT partition, offset FROM inputs)
            ORDER BY outcomes.at DESC LIMIT :limit""",
            {"oldest": self._db.execute("SELECT min(at) FROM inputs").fetchone()[0], "limit": _MAX_COMPARED_OUTCOMES},
        ).fetchall()
        if not candidates:
            return None
        positions = [Position(self._kafka.input_topic, *row[:2]) for row in candidates]
        with RecordFetcher(self._kafka) as fetcher:
            records = fetcher.fetch_records(positions)
        if not any(
            _is_other_document(records[position], at, digest, unwraps_json=unwraps_json)
            for position, (*_, at, digest) in zip(positions, candidates, strict=True)
            if position in records
        ):
            return None
        return float(candidates[0][2])

    def load_later_outcomes(self) -> None:
        with create_bounded_reader(self._kafka, self._outputs, self._reached) as follower:
            for batch in iter_batches(follower):
                self._store_records(batch)

    def is_done(self, partition: int, offset: int) -> bool:
        committed, checkpoint = self._commits.get(partition, (None, None))
        # A checkpoint that differs from the committed offset predates an offset reset.
        mapped = checkpoint is not None and checkpoint.offset == committed and checkpoint.is_completed(offset)
        return mapped or offset < (committed or 0)

    def select_all_but_plain_events(self) -> int:
        """Return the number of records not selected: those whose only outcome is an unreviewed event."""
        self._db.execute(
            """INSERT INTO chosen SELECT partition, offset FROM (
                SELECT partition, offset, 0 AS weight FROM inputs
                UNION ALL SELECT partition, offset, 1 + (replays != 0 OR segment IS NOT NULL) FROM events
                UNION ALL SELECT partition, offset, 2 FROM others
            ) GROUP BY partition, offset HAVING sum(weight) != 1"""
        )
        plain = "SELECT count(*) FROM events LEFT JOIN chosen USING (partition, offset) WHERE chosen.offset IS NULL"
        return int(self._db.execute(plain).fetchone()[0])

    def select_records(self, records: Iterable[tuple[int, int]]) -> None:
        self._db.execute("DELETE FROM chosen")
        self._db.executemany("INSERT INTO chosen VALUES (?, ?)", records)

    def iter_selected(self) -> Iterator[RecordState]:
        """Yield the selected records' rows, grouped by input position."""
        sql = "SELECT facts.* FROM facts CROSS JOIN chosen USING (partition, offset) ORDER BY partition, offset"
        return map(RecordState._make, self._db.execute(sql))

    def count_corrections(self) -> int:
        sql = "SELECT count(*) FROM others WHERE kind IN ('correct', 'retract') AND result = 'event'"
        return int(self._db.execute(sql).fetchone()[0])

    def find_repeated(self) -> list[tuple[int, int]]:
        return self._db.execute(
            """SELECT partition, offset FROM (
                SELECT partition, offset, row_number() OVER (PARTITION BY id ORDER BY min(rowid)) AS number FROM events
                WHERE id IN (SELECT id FROM events WHERE id GROUP BY id HAVING count(*) > 1)
                GROUP BY id, partition, offset
            ) WHERE number > 1"""
        ).fetchall()

    def find_out_of_order(self) -> list[tuple[int, int]]:
        # Rows were added in the order of their partition of the output topic.
        rows = self._db.execute(
            "SELECT key, place, partition, offset FROM events WHERE key ORDER BY key, place, partition, rowid"
        )
        late, highest, run = [], 0, None
        for row in rows:
            if row[:3] != run or row[3] >= highest:
                run, highest = row[:3], row[3]
            else:
                late.append(row[2:])
        return late

    def find_expired(self) -> Iterator[tuple[int, int, list[int]]]:
        """Yield per partition the count of expired offsets with no outcome, and those that expired unprocessed."""
        for (topic, partition), start in self._starts.items():
            if topic != self._kafka.input_topic or not start:
                continue
            known = "SELECT DISTINCT offset FROM facts WHERE partition = ? AND offset >= ? AND offset < ?"
            (accounted,) = self._db.execute(f"SELECT count(*) FROM ({known})", (partition, 0, start)).fetchone()
            committed, _ = self._commits.get(partition, (None, None))
            committed = start if committed is None else committed
            since = {offset for (offset,) in self._db.execute(known, (partition, committed, start))}
            unprocessed = [n for n in range(committed, start) if n not in since and not self.is_done(partition, n)]
            yield partition, start - accounted - len(unprocessed), unprocessed

    def close(self) -> None:
        self._db.close()

    def _store_records(self, records: list[Record]) -> None:
        kafka, ends = self._kafka, self._input_ends
        inputs: list[Row] = []
        events: list[Row] = []
        others: list[Row] = []
        readers: dict[str, tuple[Callable[[Record], Row | None], list[Row]]] = {
            kafka.input_topic: (_parse_input, inputs),
            kafka.dead_letter_topic: (self._parse_dead_letter, others),
            kafka.ledger_topic: (self._parse_ledger_entry, others),
        } | dict.fromkeys(kafka.event_topics, (self._parse_event, events))
        for record in records:
            read, rows = readers[record.topic]
            try:
                # A row starts with the input position. Ignore inputs produced after the scan began.
                if (row := read(record)) and 0 <= row[2] < ends.get(row[:2], 0):
                    rows.append(row[1:])
            except FormatError, ValueError, KeyError, TypeError:
                self.unreadable += 1
        self._db.executemany("INSERT INTO inputs VALUES (?, ?, ?)", inputs)
        self._db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", events)
        self._db.executemany("INSERT INTO others VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", others)

    def _parse_event(self, record: Record) -> Row | None:
        headers = dict(record.headers)
        if headers.get("ce_source", self._source) != self._source or is_empty_retraction(record):
            return None
        if input := headers.get("ce_input"):
            topic, partition, offset = input.decode().split(":")
            source, replays = (topic, int(partition), int(offset)), int(headers.get("ce_replays") or 0)
            segment = (headers.get("ce_segment") or b"").decode() or None
        else:
            # A copied event may lack its headers, and is still a duplicate.
            event = orjson.loads(record.value or b"")
            source, replays = _parse_position(event["source"]), int(event["replays"])
            segment = _format_segment(event)
        self._note_topic_id(record, source[0], replays, (headers.get("ce_inputtopicid") or b"").decode())
        # A dead letter releases its key, so a replayed event may be out of order.
        key = 0 if replays else hash(record.key or b"")
        id = hash(headers.get("ce_id") or b"")
        return (*source, replays, id, key, hash(record[:2]), record.timestamp, _find_digest(record.value), segment)

    def _parse_dead_letter(self, record: Record) -> Row | None:
        report = orjson.loads(record.header(REPORT_HEADER) or b"")
        if report["group"] != self._kafka.group:
            return None
        source, digest = _parse_position(report["source"]), _find_digest(record.header(REPORT_HEADER))
        self._note_topic_id(record, source[0], int(report["replays"]), report.get("input_topic_id"))
        return (
            *source,
            "letter",
            int(report["replays"]),
            record.timestamp,
            str(report["letter"]),
            None,
            digest,
            _format_segment(report),
        )

    def _parse_ledger_entry(self, record: Record) -> Row | None:
        entry = read_ledger_entry(record)
        if entry.group != self._kafka.group or (source := entry.source) is None or entry.kind == "ignored":
            return None
        position = (source.topic, source.partition, source.offset)
        self._note_topic_id(record, source.topic, entry.replays, entry.input_topic_id)
        kind = entry.action if entry.action in FOLLOW_UP_ACTIONS else entry.kind
        segment = entry.segment and f"{entry.segment.index}/{entry.segment.count}"
        return (*position, kind, entry.replays, record.timestamp, entry.letter, entry.result, None, segment)

    def _note_topic_id(self, outcome: Record, topic: str, replays: int, topic_id: str | None) -> None:
        """A decision on a deleted topic's dead letter may follow the new topic's outcomes, so it is no cutoff."""
        if not replays and topic_id and topic_id != self._input_topic_id and topic == self._kafka.input_topic:
            self._earlier_topic_until = max(self._earlier_topic_until or 0, outcome.timestamp)


def _format_segment(outcome: dict[str, Any]) -> str | None:
    return "{index}/{count}".format_map(outcome["segment"]) if outcome.get("segment") else None


def _find_digest(content: bytes | None) -> bytes | None:
    match = _SHA256_FIELD.search(content or b"")
    return match[1] if match else None


def _is_other_document(record: Record, outcome_at: float, digest: bytes | None, *, unwraps_json: bool) -> bool:
    """Whether an outcome that predates `record` cannot be explained by the producer's clock."""
    if record.timestamp - outcome_at > _MAX_CLOCK_SKEW_SECONDS:
        return True
    if digest is None or not record.value or REGISTRY_FRAMING.match(record.value):
        return False
    media_type = _READERS.detect_media_type(record.value, record.text_header("content-type"))
    if _READERS.find_message_reader(media_type) or media_type.startswith(
        (URI_LIST, JSON) if unwraps_json else URI_LIST
    ):
        return False  # The document's hash is not that of the record's value.
    return not sha256(record.value).hexdigest().encode().startswith(digest)


def _parse_input(record: Record) -> Row:
    return (record.topic, record.partition, record.offset, record.timestamp)


def _parse_position(source: dict[str, Any]) -> tuple[str, int, int]:
    return source["topic"], int(source["partition"]), int(source["offset"])
