"""A rebuildable SQLite index of the pipeline's topics. It stores no documents."""

import hashlib
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

from strictstream.core.errors import SettingsError, StrictstreamError, Unavailable
from strictstream.review import index_schema, outcome_index
from strictstream.review.topic_scan import create_bounded_reader, iter_batches
from strictstream.stream.kafka.clients import connect_admin
from strictstream.stream.kafka.group_offsets import fetch_group_commits
from strictstream.stream.kafka.reader import RecordFetcher
from strictstream.stream.kafka.topic_identity import drop_foreign_commits
from strictstream.stream.kafka.topics import describe_topics, get_cluster_id, list_offsets
from strictstream.stream.records import DECISIONS_PARTITION, FormatError, Position, Record
from strictstream.stream.settings import KafkaSettings

type OnProgress = Callable[[int, int], None]  # Called with the completed and the total count.

_PRUNE_INTERVAL_SECONDS = 60
_LOCK_SECONDS = 60


class TopicsRecreatedError(StrictstreamError):
    """A topic was deleted or recreated while the index was open, so the saved offsets are invalid."""


class ReviewIndex:
    """One thread polls; any thread may query.

    Processes can share the file: indexing a record is idempotent, and offsets commit in the rows' transaction.
    """

    def __init__(self, kafka: KafkaSettings, directory: Path, original_tenant: str | None = None) -> None:
        self.kafka, self.original_tenant = kafka, original_tenant
        self._handlers: dict[str, Callable[[sqlite3.Connection, Record], None]] = {
            kafka.dead_letter_topic: index_schema.add_dead_letter,
            kafka.decisions_topic: index_schema.add_decision,
            kafka.ledger_topic: partial(index_schema.add_ledger_entry, kafka.group),
            kafka.audit_topic: index_schema.add_audit,
        }
        self._topics = [*self._handlers, kafka.input_topic, *kafka.event_topics]
        self._fetcher: RecordFetcher | None = None
        self._fetch_lock = threading.Lock()
        self._admin = connect_admin(kafka)
        self.key = self._compute_key()
        self.path = directory / f"letters-v{index_schema.VERSION}-{self.key}.sqlite"
        try:
            self._db = self._open_database()
        except (OSError, sqlite3.OperationalError) as error:
            raise SettingsError(f"Cannot keep the index in {directory} ({error}); set review.cache_dir") from None
        self._saved = {(topic, partition): next for topic, partition, next in self._db.execute("SELECT * FROM offsets")}
        self._follower = create_bounded_reader(kafka, self._handlers, self._saved)
        self.prune_expired()

    def follow_documents(self) -> Self:
        """Also index events and uncommitted input records, which are most of the data. Call `sync_to_end` next."""
        kafka = self.kafka
        if kafka.input_topic not in self._handlers:
            self._handlers[kafka.input_topic] = outcome_index.add_input
            self._handlers |= dict.fromkeys(kafka.event_topics, partial(outcome_index.add_event, kafka.group))
            committed = {key: max(offset, self._saved.get(key, 0)) for key, offset in self._prune_committed().items()}
            self._follower.close()
            self._follower = create_bounded_reader(kafka, self._handlers, self._saved | committed)
            self.prune_expired()
        return self

    def sync_to_end(self, progress: OnProgress = lambda done, total: None) -> Self:
        """Index every record written before the index was opened."""
        total = self._compute_lag()
        for batch in iter_batches(self._follower):
            self._store_records(batch, {(record.topic, record.partition): record.offset + 1 for record in batch})
            progress(total - self._compute_lag(), total)
        self._store_records([], self._follower.positions)
        return self

    def poll_records(self, timeout: float) -> None:
        """Index new records, waiting up to `timeout` seconds for them."""
        self._store_records(self._follower.poll_records(timeout), self._follower.positions)
        if time.monotonic() > self._prune_at:
            if self._compute_key() != self.key:
                raise TopicsRecreatedError("The topics were recreated; restart to index the new ones.")
            self.prune_expired()
            if self.kafka.input_topic in self._handlers:
                self._prune_committed()

    def fetch_rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[sqlite3.Row]:
        with closing(self._create_connection()) as db:
            db.row_factory = sqlite3.Row
            return db.execute(sql, parameters).fetchall()

    def fetch_record(self, position: Position) -> Record | None:
        """Read the record from Kafka. Return None if it has expired."""
        with self._fetch_lock:
            self._fetcher = self._fetcher or RecordFetcher(self.kafka)
            return self._fetcher.fetch_records([position]).get(position)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._follower.close()
        self._db.close()
        if self._fetcher:
            self._fetcher.close()

    def _compute_key(self) -> str:
        topics = self._admin.call(describe_topics, self._topics)
        if self.kafka.dead_letter_topic not in topics:
            raise SettingsError(
                f"There is no topic {self.kafka.dead_letter_topic} at {self.kafka.bootstrap_servers}. "
                "The worker creates it when it first runs."
            )
        cluster = self._admin.call(get_cluster_id)
        ids = [topics[name].id if name in topics else "" for name in self._topics]
        return hashlib.sha256(repr([cluster, self.kafka.group, *ids]).encode()).hexdigest()[:20]

    def _create_connection(self) -> sqlite3.Connection:
        db = sqlite3.connect(self.path, timeout=_LOCK_SECONDS, isolation_level="IMMEDIATE", check_same_thread=False)
        db.create_function("fold_id", 1, outcome_index.fold_id, deterministic=True)
        db.execute("PRAGMA mmap_size = 268435456")
        return db

    def _open_database(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        # Indexed error messages can quote documents.
        self.path.touch(mode=0o600)
        db = self._create_connection()
        try:
            # If two processes create the file concurrently, one fails here and the other's change applies.
            with suppress(sqlite3.OperationalError):
                db.execute("PRAGMA journal_mode = WAL")
            tables = index_schema.TABLES + outcome_index.TABLES
            db.executescript(f"PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE; {tables} COMMIT;")
        except sqlite3.DatabaseError as error:
            db.close()
            if error.sqlite_errorcode not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                raise
            for path in self.path.parent.glob(f"{self.path.name}*"):
                path.unlink(missing_ok=True)
            return self._open_database()
        return db

    def _compute_lag(self) -> int:
        return sum(max(0, end - self._follower.positions[key]) for key, end in self._follower.ends.items())

    def _store_records(self, records: Iterable[Record], positions: dict[tuple[str, int], int]) -> None:
        moved = {key: offset for key, offset in positions.items() if self._saved.get(key) != offset}
        with self._db as db:
            for record in records:
                try:
                    self._handlers[record.topic](db, record)
                except FormatError, OverflowError:
                    db.execute("INSERT OR IGNORE INTO unread VALUES (?, ?, ?)", record[:3])
            for key, offset in moved.items():
                db.execute(index_schema.SAVE_OFFSET, (*key, offset))
        self._saved |= moved

    def _prune_committed(self) -> dict[tuple[str, int], int]:
        """Delete the pending rows below the group's committed offsets, and return those offsets."""
        name, offsets = self.kafka.input_topic, {}
        with suppress(Unavailable):  # An open transaction delays the offsets; outcomes delete pending rows too.
            if topic := self._admin.call(describe_topics, [name]).get(name):
                commits = fetch_group_commits(self.kafka, self.kafka.group, name, range(topic.partitions))
                offsets = {number: each.offset or 0 for number, each in drop_foreign_commits(commits, topic.id).items()}
        with self._db as db:
            db.executemany("DELETE FROM pending WHERE partition = ? AND offset < ?", offsets.items())
        return {(name, number): offset for number, offset in offsets.items()}

    def prune_expired(self) -> None:
        """Delete rows whose records have expired or were purged, so that the index equals a rebuilt one."""
        self._prune_at = time.monotonic() + _PRUNE_INTERVAL_SECONDS
        kafka = self.kafka
        tables_by_topic = {kafka.dead_letter_topic: ["letters"], kafka.audit_topic: ["samples", "verdicts"]}
        starts = self._admin.call(list_offsets, self._follower.positions, end=False)
        with self._db as db:
            db.execute("PRAGMA secure_delete = ON")
            pruned = {(topic, partition): start for topic, partition, start in db.execute("SELECT * FROM pruned")}
            for (topic, partition), start in starts.items():
                if start <= pruned.get((topic, partition), 0):
                    continue
                for table in tables_by_topic.get(topic, []):
                    db.execute(f"DELETE FROM {table} WHERE partition = ? AND offset < ?", (partition, start))
                if topic in (kafka.dead_letter_topic, *kafka.event_topics):
                    outcome_index.delete_expired(db, topic, partition, start)
                elif (topic, partition) == (kafka.decisions_topic, DECISIONS_PARTITION):
                    db.execute("DELETE FROM decisions WHERE offset < ?", (start,))
                key = (topic, partition, start)
                db.execute("DELETE FROM unread WHERE (topic, partition) = (?, ?) AND offset < ?", key)
                db.execute("INSERT OR REPLACE INTO pruned VALUES (?, ?, ?)", key)
