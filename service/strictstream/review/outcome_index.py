"""The index's tables of every document's outcomes and pending records. They hold ids and positions, and no values."""

import re
import unicodedata
import zlib
from datetime import datetime
from sqlite3 import Connection
from urllib.parse import quote

from strictstream.core.context import TENANT
from strictstream.stream.records import (
    FormatError,
    LedgerEntry,
    Position,
    Record,
    Report,
    Result,
    is_empty_retraction,
    normalize_id,
    read_event_schema,
)

# There is a row per document, so rows are narrow: `id` is NULL where it equals `folded`, and `topic` is a checksum.
# `partition` and `offset` are the input record's. `folded_ids` is what a search scans, newest first.
TABLES = """
CREATE TABLE IF NOT EXISTS outcomes (
    folded, partition, offset, replays, kind, id, at, schema, revision, letter, tenant,
    topic, record_partition, record_offset, retracted,
    PRIMARY KEY (folded, partition, offset, replays, kind, letter)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS folded_ids (folded);
CREATE TABLE IF NOT EXISTS pending (partition, offset, folded, id, at, PRIMARY KEY (partition, offset)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS pending_by_id ON pending (folded);
"""

_REVISION_FIELD = re.compile(rb'"revision":(\d{1,9})')


def fold_id(id: str) -> str:
    """Fold case and Unicode composition. The Turkish dotted and dotless i both become i."""
    if id.isascii():
        return id.lower()
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", id).casefold())
    return folded.replace("\u0131", "i").replace("i\u0307", "i")


def hash_topic(topic: str) -> int:
    return zlib.crc32(topic.encode())


def parse_timestamp(text: str) -> float:
    try:
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        raise FormatError("not a time") from None


def add_input(db: Connection, record: Record) -> None:
    """The record's outcome may have been indexed first."""
    id = normalize_id(record.text_header("document-id") or str(record.position))
    db.execute(
        """INSERT OR IGNORE INTO pending SELECT ?1, ?2, ?3, ?4, ?5
        WHERE NOT EXISTS (SELECT 1 FROM outcomes WHERE (folded, partition, offset) = (?3, ?1, ?2))""",
        (record.partition, record.offset, fold_id(id), id, record.timestamp),
    )


def add_event(group: str, db: Connection, record: Record) -> None:
    """Read the headers, which are the same in every event encoding. Skip another group's events."""
    headers = {name: value.decode(errors="replace") for name, value in record.headers if value}
    if headers.get("ce_source") != f"/strictstream/{quote(group)}":
        return
    try:
        topic, partition, offset = headers["ce_input"].split(":")
        source, replays = Position(topic, int(partition), int(offset)), int(headers["ce_replays"])
        id, schema = headers["ce_subject"], read_event_schema(record)
        revision, tenant = int(headers.get("ce_revision", 1)), headers.get("ce_tenant")
    except KeyError, ValueError:
        raise FormatError("not an event") from None
    if replays and revision == 1 and (match := _REVISION_FIELD.search(record.value or b"")):
        revision = int(match[1])  # Version 0.1.0 wrote no `ce_revision` header.
    details = (record.timestamp, replays, record.position, tenant, schema, revision)
    _add_outcome(
        db,
        "retraction" if is_empty_retraction(record) else "event",
        id,
        source,
        *details,
        retracted="ce_retracted" in headers,
    )


def add_dead_letter(db: Connection, record: Record, report: Report) -> None:
    details = (
        report.replays,
        record.position,
        report.context.get(TENANT),
        report.schema,
        report.revision,
        report.letter,
    )
    _add_outcome(db, "dead_letter", report.id, report.source.position, parse_timestamp(report.at), *details)


def add_ledger_entry(db: Connection, entry: LedgerEntry) -> None:
    """A `settled` row links a decision to its document, also after the dead letter is purged."""
    if entry.id is None or entry.source is None:
        return
    details = (entry.id, entry.source, parse_timestamp(entry.at), entry.replays, entry.duplicate_of, entry.tenant)
    _add_outcome(db, entry.kind, *details, letter=entry.letter or "")
    if entry.result in (Result.DUPLICATE, Result.IRRELEVANT):
        _add_outcome(db, entry.result.value, *details)


def delete_expired(db: Connection, topic: str, partition: int, start: int) -> None:
    expired = "topic = ? AND record_partition = ? AND record_offset < ?"
    if db.execute(f"DELETE FROM outcomes WHERE {expired}", (hash_topic(topic), partition, start)).rowcount:
        db.execute("DELETE FROM folded_ids WHERE NOT EXISTS (SELECT 1 FROM outcomes WHERE folded = folded_ids.folded)")


def _add_outcome(
    db: Connection,
    kind: str,
    id: str,
    source: Position,
    at: float,
    replays: int,
    position: Position | None,
    tenant: str | None,
    schema: str | None = None,
    revision: int | None = None,
    letter: str = "",
    retracted: bool = False,
) -> None:
    folded, input_key = fold_id(id), (source.partition, source.offset)
    db.execute(
        "INSERT INTO folded_ids SELECT ?1 WHERE NOT EXISTS (SELECT 1 FROM outcomes WHERE folded = ?1)", (folded,)
    )
    location = (hash_topic(position.topic), position.partition, position.offset) if position else (None,) * 3
    db.execute(
        "INSERT OR IGNORE INTO outcomes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            folded,
            *input_key,
            replays,
            kind,
            None if id == folded else id,
            at,
            schema,
            revision,
            letter,
            tenant,
            *location,
            retracted,
        ),
    )
    db.execute("DELETE FROM pending WHERE (partition, offset) = (?, ?)", input_key)
