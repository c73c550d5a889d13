"""The index's tables, and a handler per record type. Records may arrive in any order across topics."""

import hashlib
import re
from sqlite3 import Connection

from strictstream.core.context import TENANT
from strictstream.core.json_pointer import mask_indexes
from strictstream.review import outcome_index
from strictstream.review.outcome_index import parse_timestamp
from strictstream.stream.records import (
    ANNOTATION_ACTIONS,
    DECISIONS_PARTITION,
    REVISION_ACTIONS,
    AuditSample,
    FormatError,
    Record,
    Report,
    dumps,
    read_audit,
    read_decision,
    read_ledger_entry,
    read_report,
)

VERSION = 3  # Part of the file's name, so a change here starts a new file.

# Both dead-letter indexes cover every filter column, so that scans need no row lookups.
TABLES = """
CREATE TABLE IF NOT EXISTS offsets (topic, partition, next, PRIMARY KEY (topic, partition));
CREATE TABLE IF NOT EXISTS pruned (topic, partition, start, PRIMARY KEY (topic, partition));
CREATE TABLE IF NOT EXISTS unread (topic, partition, offset, PRIMARY KEY (topic, partition, offset));
CREATE TABLE IF NOT EXISTS letters (
    letter PRIMARY KEY, state, at, id, reason, schema, model, fields,
    replays, cause, workers, partition, offset, message, revision, conflict_id, tenant
);
CREATE INDEX IF NOT EXISTS letters_in_order ON letters (state, at, letter, cause, reason, schema, model, fields, id);
CREATE INDEX IF NOT EXISTS letters_by_cause ON letters (state, cause, at, reason, schema, model, fields, id);
CREATE INDEX IF NOT EXISTS letters_by_document ON letters (id);
CREATE TABLE IF NOT EXISTS facets (name, value, PRIMARY KEY (name, value));
-- `letter` is what a decision contends for (NULL for a hold); `dead_letter` or `document` is what it is about.
CREATE TABLE IF NOT EXISTS decisions (
    offset INTEGER PRIMARY KEY, id, letter, action, by, at, note, changes, override, override_reason,
    dead_letter, document, tenant
);
CREATE INDEX IF NOT EXISTS decisions_by_dead_letter ON decisions (dead_letter);
CREATE INDEX IF NOT EXISTS decisions_by_document ON decisions (document) WHERE document IS NOT NULL;
CREATE INDEX IF NOT EXISTS decisions_by_id ON decisions (id);
CREATE INDEX IF NOT EXISTS decisions_by_letter ON decisions (letter);
CREATE TABLE IF NOT EXISTS ignored (offset INTEGER PRIMARY KEY, why);
CREATE TABLE IF NOT EXISTS settled (
    letter PRIMARY KEY, result, next_letter, document, tenant, action, by, at, decision
);
CREATE INDEX IF NOT EXISTS settled_in_order ON settled (at, by, action);
CREATE TABLE IF NOT EXISTS samples (sample PRIMARY KEY, at, id, schema, partition, offset);
CREATE INDEX IF NOT EXISTS samples_in_order ON samples (at, sample);
CREATE TABLE IF NOT EXISTS verdicts (sample PRIMARY KEY, schema, by, fields, wrong_fields, wrong, partition, offset);
"""

SAVE_OFFSET = "INSERT INTO offsets VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET next = max(next, excluded.next)"

_STATE = """CASE
    WHEN EXISTS (SELECT 1 FROM settled WHERE letter = ?1) THEN 'settled'
    WHEN EXISTS (SELECT 1 FROM decisions WHERE letter = ?1) THEN 'decided'
    WHEN (SELECT action FROM decisions WHERE dead_letter = ?1 ORDER BY offset DESC) = 'hold' THEN 'held'
    ELSE 'open' END"""
_INSERT_DEAD_LETTER = f"INSERT OR IGNORE INTO letters VALUES (?1, {_STATE}{', ?' * 15})"
_UPDATE_STATE = f"UPDATE letters SET state = {_STATE} WHERE letter = ?1"

# Document-specific parts of a message: quotations, numbers, email addresses and names.
_VARIABLE_PARTS = re.compile(r"""(?<!\w)["'“‘](?:.*["'”’](?!\w)|.*)|\S*[\d@]\S*|(?<=\s)[^\W\da-z_]\S*""", re.DOTALL)


def compute_cause(report: Report) -> str:
    """Hash the reason, schema, field and message template, to group dead letters with the same error."""
    path, message = (report.errors[0].path, report.errors[0].message[:300]) if report.errors else ("", "")
    words = re.findall(r"[^\W\d]+", _VARIABLE_PARTS.sub("", message))[:8]
    parts = [report.reason.value, report.schema, mask_indexes(path), *words]
    return hashlib.sha256(dumps(parts)).hexdigest()[:8]


def add_dead_letter(db: Connection, record: Record) -> None:
    report = read_report(record)
    fields = list(dict.fromkeys(mask_indexes(error.path) for error in report.errors if error.path))
    db.execute(
        _INSERT_DEAD_LETTER,
        (
            report.letter,
            parse_timestamp(report.at),
            report.id,
            report.reason.value,
            report.schema,
            report.model,
            "".join(f"\n{field}/" for field in fields),  # One substring search matches a field or its parent.
            report.replays,
            compute_cause(report),
            report.group,
            record.partition,
            record.offset,
            report.errors[0].message[:300] if report.errors else "",
            report.revision,
            report.conflict and report.conflict.id,
            report.context.get(TENANT),
        ),
    )
    outcome_index.add_dead_letter(db, record, report)
    facets = [("schema", report.schema), ("model", report.model), *(("field", field) for field in fields)]
    db.executemany("INSERT OR IGNORE INTO facets VALUES (?, ?)", [facet for facet in facets if facet[1]])


def add_decision(db: Connection, record: Record) -> None:
    if record.partition != DECISIONS_PARTITION:
        raise FormatError("workers read decisions from one partition")
    decision = read_decision(record)
    db.execute(
        "INSERT OR IGNORE INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            record.offset,
            decision.id,
            None if decision.action in ANNOTATION_ACTIONS else decision.letter,
            decision.action,
            decision.by,
            decision.at,
            decision.note,
            dumps(decision.changes),
            decision.override_grounding,
            decision.override_reason,
            None if decision.action in REVISION_ACTIONS else decision.reopens or decision.letter,
            decision.revision and decision.revision.id,
            decision.revision and (decision.revision.context or {}).get(TENANT),
        ),
    )
    db.execute(_UPDATE_STATE, (decision.letter,))


def add_ledger_entry(group: str, db: Connection, record: Record) -> None:
    entry = read_ledger_entry(record)
    if entry.kind == "settled" or entry.group == group:
        outcome_index.add_ledger_entry(db, entry)
    if entry.kind == "settled":
        result = (entry.letter, entry.result, entry.next_letter, entry.id, entry.tenant)
        decision = (entry.action, entry.by, parse_timestamp(entry.at), entry.decision and entry.decision.offset)
        db.execute("INSERT OR IGNORE INTO settled VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", (*result, *decision))
        db.execute(_UPDATE_STATE, (entry.letter,))
    elif entry.kind == "ignored" and entry.decision and entry.decision.partition == DECISIONS_PARTITION:
        db.execute("INSERT OR IGNORE INTO ignored VALUES (?, ?)", (entry.decision.offset, entry.why))


def add_audit(db: Connection, record: Record) -> None:
    audit = read_audit(record)
    position = (record.partition, record.offset)
    if isinstance(audit, AuditSample):
        sample = (audit.sample, parse_timestamp(audit.at), str(audit.event.get("id")), str(audit.event.get("schema")))
        db.execute("INSERT OR IGNORE INTO samples VALUES (?, ?, ?, ?, ?, ?)", (*sample, *position))
        return
    fields = list(dict.fromkeys(map(mask_indexes, audit.fields)))
    changed = [f"{mask_indexes(change.path)}/" for change in audit.changes]
    wrong = [field for field in fields if any(path.startswith(f"{field}/") for path in changed)]
    verdict = (audit.sample, audit.schema, audit.by, dumps(fields).decode(), dumps(wrong).decode(), bool(changed))
    db.execute("INSERT OR IGNORE INTO verdicts VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (*verdict, *position))
