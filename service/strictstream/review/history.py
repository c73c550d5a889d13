"""A document's history: its pending records, its outcomes and the decisions on them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from sqlite3 import Row
from typing import Any

import orjson

from strictstream.review.index import ReviewIndex
from strictstream.review.outcome_index import fold_id, hash_topic
from strictstream.stream.records import Position

PAST_TENSE = {"replay": "replayed", "resolve": "resolved", "discard": "discarded", "correct": "corrected"}
PAST_TENSE |= {"backfill": "backfilled", "reopen": "reopened", "hold": "put on hold", "resume": "taken off hold"}
PAST_TENSE |= {"retract": "retracted", "move": "moved for a purge"}
_IN_LIST = "IN (SELECT value FROM json_each(?1))"


def format_timestamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")


@dataclass(frozen=True, slots=True)
class OutcomeEntry:
    kind: str  # pending, event, retraction, dead_letter, duplicate, tombstone, or a decision's ledger entry `settled`.
    at: float
    source: Position
    replays: int = 0
    schema: str | None = None
    revision: int | None = None
    tenant: str | None = None
    position: Position | None = None  # Of the event or the dead letter, or of the record that a duplicate repeats.
    letter: str | None = None
    reason: str | None = None
    state: str | None = None  # A dead letter's state.
    result: str | None = None  # What the decision on `letter` led to.
    result_id: str | None = None  # The document id of that result, which a reviewer can change in a conflict.
    retracted: bool | None = None  # True for an event that retracts the document.

    @property
    def is_unsettled(self) -> bool:
        return self.kind == "dead_letter" and self.state != "settled"


@dataclass(frozen=True, slots=True)
class DecisionEntry:
    letter: str | None  # None for a correction.
    action: str
    by: str
    at: str
    result: str | None  # None unless it won and was executed.
    why: str | None = None  # Why it was ignored.
    note: str | None = None
    changes: list[dict[str, Any]] = field(default_factory=list)
    override: bool = False  # Grounding was overridden.
    override_reason: str | None = None

    @property
    def status(self) -> str:
        if self.action in ("hold", "resume"):
            return "recorded"
        return self.result or self.why or "waiting"


@dataclass(frozen=True, slots=True)
class DocumentHistory:
    """The history of an id, in every tenant unless `tenant` is set. It is falsy for an unknown id."""

    id: str
    outcomes: list[OutcomeEntry]  # Oldest first.
    segments: Sequence[DocumentHistory] = field(default=(), kw_only=True)  # What its record was split into.
    tenant: str | None = None
    original_tenant: str | None = field(default=None, kw_only=True)  # `worker.original_tenant`.

    def __bool__(self) -> bool:
        return bool(self.outcomes or self.segments)

    @property
    def state(self) -> str:
        """An unsettled dead letter's state, or else that of the latest event or, without one, of the input record."""
        if unsettled := [each.state for each in self.outcomes if each.is_unsettled and each.state]:
            return unsettled[-1]
        if self.list_outcomes("retraction") and not self.list_current_events():
            return "retracted"
        found = {each.kind for each in self.outcomes} | {each.result for each in self.outcomes}
        found |= {"split"} if self.segments else set()
        state = next(
            (
                name
                for name in ("event", "pending", "discarded", "split", "duplicate", "tombstone", "irrelevant")
                if name in found
            ),
            None,
        )
        if state == "event":
            events = self.list_current_events()
            return "retracted" if events and all(each.retracted for each in events) else "published"
        return state or "unknown"

    @property
    def published_ids(self) -> list[str]:
        """The other ids under which a reviewer published this document."""
        ids = {each.result_id for each in self.outcomes if each.result == "event"}
        return sorted(id for id in ids if id and id != self.id)

    def select_tenant(self, tenant: str | None) -> DocumentHistory:
        """Keep the outcomes of one document. With None, that is the one from before `documents.context.tenant`."""
        if tenant is None:
            tenants = {None, *filter(self._inherits_outcomes, {each.tenant for each in self.outcomes})}
        else:
            tenants = {tenant, None} if self._inherits_outcomes(tenant) else {tenant}
        return replace(self, outcomes=[each for each in self.outcomes if each.tenant in tenants], tenant=tenant)

    def _inherits_outcomes(self, tenant: str | None) -> bool:
        """A tenant that has its own first revision has another document, which only shares the id."""
        has_own = any(each.tenant == tenant and each.revision == 1 for each in self.list_outcomes("event"))
        return self.original_tenant in (None, tenant) and not has_own

    def list_outcomes(self, kind: str, schema: str | None = None) -> list[OutcomeEntry]:
        return [each for each in self.outcomes if each.kind == kind and schema in (None, each.schema)]

    def get_current_event(self, schema: str | None = None) -> OutcomeEntry | None:
        """Return None if the latest revision is a retraction."""
        revisions = self.list_outcomes("event", schema) + self.list_outcomes("retraction", schema)
        latest = max(revisions, key=lambda each: (each.revision, each.at), default=None)
        return latest if latest and latest.kind == "event" else None

    def list_current_events(self) -> list[OutcomeEntry]:
        """Return one event per schema and tenant, because each has its own ids."""
        return list(filter(self.is_current, self.list_outcomes("event")))

    def is_current(self, event: OutcomeEntry) -> bool:
        return event == self.select_tenant(event.tenant).get_current_event(event.schema)


class HistoryRepository:
    """Events and pending records are included only after `ReviewIndex.follow_documents`."""

    def __init__(self, index: ReviewIndex) -> None:
        self._index = index
        kafka = index.kafka
        names = (kafka.input_topic, kafka.dead_letter_topic, *kafka.event_topics)
        self._topics = {hash_topic(name): name for name in names}

    def get_history(self, id: str, tenant: str | None = None) -> DocumentHistory:
        history = next((each for each in self.list_matching(id) if each.id == id), DocumentHistory(id, []))
        return history.select_tenant(tenant) if tenant else history

    def list_matching(self, id: str) -> list[DocumentHistory]:
        """Return the histories of the ids that equal `id` when case is ignored."""
        return self._load_histories([fold_id(id)])

    def search_histories(self, text: str, limit: int) -> list[DocumentHistory]:
        """Find ids that contain `text`, ignoring case: an exact match, then pending ones, then the newest."""
        folded = fold_id(text.strip())
        rows = self._index.fetch_rows(
            """SELECT * FROM (SELECT DISTINCT folded FROM pending WHERE instr(folded, ?1) LIMIT ?2) UNION ALL
            SELECT * FROM (SELECT folded FROM folded_ids WHERE instr(folded, ?1) ORDER BY rowid DESC LIMIT ?2)""",
            [folded, limit],
        )
        return self._load_histories(list(dict.fromkeys([folded, *(row[0] for row in rows)])))[:limit]

    def list_segments(self, id: str, tenant: str | None) -> list[DocumentHistory]:
        """Return the histories of the documents that a record with `id` was split into."""
        rows = self._index.fetch_rows(
            "SELECT DISTINCT coalesce(id, folded) FROM outcomes WHERE folded >= ?1 || '#0' AND folded < ?1 || '#:'",
            [fold_id(id)],
        )
        indexes = (row[0].removeprefix(f"{id}#") for row in rows)
        ids = [f"{id}#{index}" for index in sorted(filter(str.isdecimal, indexes), key=int)]
        return [history for each in ids if (history := self.get_history(each, tenant))]

    def count_unidentified_records(self) -> int:
        """Count the pending records without a `document-id` header, whose own id only a worker reads."""
        sql = "SELECT count(*) FROM pending WHERE id = ? || ':' || partition || ':' || offset"
        return int(self._index.fetch_rows(sql, [self._index.kafka.input_topic])[0][0])

    def find_document_id(self, source: Position) -> str | None:
        """Return the id of the input record at `source`. This scans the table."""
        sql = "SELECT coalesce(id, folded) FROM outcomes WHERE partition = ? AND offset = ? LIMIT 1"
        return next((row[0] for row in self._index.fetch_rows(sql, [source.partition, source.offset])), None)

    def list_decisions(self, history: DocumentHistory) -> list[DecisionEntry]:
        """List oldest first. Of a purged decision, only its ledger entry remains."""
        letters = orjson.dumps([each.letter for each in history.outcomes if each.letter]).decode()
        rows = self._index.fetch_rows(
            f"""SELECT decisions.*, result, why FROM decisions LEFT JOIN ignored USING (offset)
            LEFT JOIN settled ON settled.letter = decisions.letter AND settled.decision = decisions.offset
            WHERE dead_letter {_IN_LIST} OR decisions.letter {_IN_LIST}
            OR decisions.document = ?2 AND coalesce(decisions.tenant = ?3, 1) ORDER BY offset""",
            [letters, history.id, history.tenant],
        )
        purged = self._index.fetch_rows(
            f"""SELECT letter, action, by, at, result FROM settled WHERE letter {_IN_LIST}
            AND NOT EXISTS (SELECT 1 FROM decisions WHERE offset = decision) ORDER BY at""",
            [letters],
        )
        entries = [DecisionEntry(**{**row, "at": format_timestamp(row["at"])}) for row in purged]
        for row in rows:
            values = {name: row[name] for name in ("action", "by", "at", "result", "why", "note", "override_reason")}
            changes = orjson.loads(row["changes"])
            entries.append(DecisionEntry(row["dead_letter"], **values, changes=changes, override=bool(row["override"])))
        return entries

    def _load_histories(self, folded_ids: Sequence[str]) -> list[DocumentHistory]:
        parameters = [orjson.dumps(folded_ids).decode()]
        outcomes: dict[str, defaultdict[str, list[OutcomeEntry]]] = {each: defaultdict(list) for each in folded_ids}
        for row in self._index.fetch_rows(
            f"""SELECT outcomes.*, reason, state, result, document FROM outcomes
            LEFT JOIN letters USING (letter) LEFT JOIN settled USING (letter) WHERE folded {_IN_LIST}""",
            parameters,
        ):
            outcomes[row["folded"]][row["id"] or row["folded"]].append(self._parse_outcome(row))
        for row in self._index.fetch_rows(f"SELECT * FROM pending WHERE folded {_IN_LIST}", parameters):
            outcomes[row["folded"]][row["id"]].append(OutcomeEntry("pending", row["at"], self._parse_source(row)))
        return [
            DocumentHistory(id, sorted(entries, key=lambda each: each.at), original_tenant=self._index.original_tenant)
            for entries_by_id in outcomes.values()
            for id, entries in entries_by_id.items()
        ]

    def _parse_source(self, row: Row) -> Position:
        return Position(self._index.kafka.input_topic, row["partition"], row["offset"])

    def _parse_outcome(self, row: Row) -> OutcomeEntry:
        columns = ("kind", "at", "replays", "schema", "revision", "tenant", "reason", "state", "result")
        entry = OutcomeEntry(
            source=self._parse_source(row),
            result_id=row["document"],
            letter=row["letter"] or None,
            retracted=bool(row["retracted"]) or None,
            **{name: row[name] for name in columns},
        )
        topic = self._topics.get(row["topic"])
        return (
            replace(entry, position=Position(topic, row["record_partition"], row["record_offset"])) if topic else entry
        )
