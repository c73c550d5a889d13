"""Query dead letters in the review index."""

import re
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from sqlite3 import Row
from typing import Any

import orjson

from strictstream.core.errors import SettingsError
from strictstream.core.json_pointer import mask_indexes
from strictstream.core.outcome import Reason
from strictstream.review.index import ReviewIndex
from strictstream.review.outcome_index import fold_id
from strictstream.stream.records import Position

STATES = ("open", "held", "decided", "settled")  # `decided`: a worker has yet to execute the decision.
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_PAGE_SIZE = 2000
# Only an id that is not ASCII needs the Python function, which is slow.
_FOLDED_ID = "CASE WHEN length(id) = length(CAST(id AS BLOB)) THEN lower(id) ELSE fold_id(id) END"


@dataclass(frozen=True, slots=True)
class DeadLetter:
    letter: str
    state: str
    at: float
    id: str
    reason: str
    schema: str
    model: str | None
    fields: list[str]
    replays: int
    cause: str
    group: str
    position: Position
    message: str
    revision: int
    conflict_id: str | None  # The id of the earlier document, for a conflict.
    tenant: str | None

    @property
    def is_undecided(self) -> bool:
        return self.state in ("open", "held")


@dataclass(frozen=True, slots=True)
class CauseGroup:
    count: int
    oldest: DeadLetter  # Displayed as the group's example.


@dataclass(frozen=True, slots=True)
class DeadLetterFilter:
    """Unparsed filter values from the command line or the query string."""

    state: str = "open"
    reason: str | None = None
    schema: str | None = None
    field: str | None = None
    model: str | None = None
    cause: str | None = None
    id: str | None = None  # A substring of the document id.
    since: str | None = None
    until: str | None = None

    def to_sql(self) -> tuple[str, list[Any]]:
        if self.state not in STATES:
            raise SettingsError(f"The state is one of {', '.join(STATES)}")
        if self.reason and self.reason not in list(Reason):
            raise SettingsError(f"There is no reason {self.reason!r}; the reasons are {', '.join(Reason)}")
        conditions = {
            "state = ?": self.state,
            "reason = ?": self.reason,
            "schema = ?": self.schema,
            "model = ?": self.model,
            "cause = ?": self.cause,
            "instr(fields, ?)": self.field and f"\n{mask_indexes('/' + self.field.strip('/'))}/",
            f"instr({_FOLDED_ID}, ?)": self.id and fold_id(self.id.strip()),
            "at >= ?": self.since and parse_time(self.since),
            "at < ?": self.until and parse_time(self.until),
        }
        given = {sql: value for sql, value in conditions.items() if value not in (None, "")}
        return " AND ".join(given), list(given.values())


def parse_time(text: str) -> float:
    """Parse an age such as `2h`, or an ISO date or time (local unless it has an offset), to a Unix time."""
    if match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text.strip().lower()):
        return time.time() - float(match[1]) * _SECONDS[match[2]]
    try:
        return datetime.fromisoformat(text.strip()).timestamp()
    except ValueError:
        raise SettingsError(
            f"{text!r} is not a time; write an age (30m, 2h, 7d) or a date (2026-03-04T09:00)"
        ) from None


def format_age(at: float) -> str:
    seconds = max(0, time.time() - at)
    unit = next((unit for unit in "dhm" if seconds >= 2 * _SECONDS[unit]), "s")
    return f"{int(seconds // _SECONDS[unit])}{unit}"


class DeadLetterRepository:
    def __init__(self, index: ReviewIndex) -> None:
        self._index = index

    def get(self, dead_letter: str) -> DeadLetter | None:
        return next(iter(self._select_where("letter = ?", [dead_letter])), None)

    def find_by_name(self, name: str) -> DeadLetter:
        """Find by document id, preferring unsettled dead letters, or else by a prefix of the dead letter's id."""
        found = self._select_where("id = ? ORDER BY at", [name])
        if not found and re.fullmatch("[0-9a-f]{4,16}", name):
            found = self._select_where("letter GLOB ?", [f"{name}*"])
        elif found:
            found = [dead_letter for dead_letter in found if dead_letter.state != "settled"] or found[-1:]
        if not found:
            raise SettingsError(f"No dead letter has the name or the document id {name!r}")
        if len(found) > 1:
            names = ", ".join(dead_letter.letter for dead_letter in found[:10])
            raise SettingsError(f"{name!r} matches {len(found)} dead letters; name one of them: {names}")
        return found[0]

    def list_page(self, filters: DeadLetterFilter, limit: int, after: DeadLetter | None = None) -> list[DeadLetter]:
        """List oldest first, or newest first for the state `settled`."""
        clause, values = filters.to_sql()
        operator, direction = ("<", "DESC") if filters.state == "settled" else (">", "ASC")
        if after:
            clause, values = f"{clause} AND (at, letter) {operator} (?, ?)", [*values, after.at, after.letter]
        return self._select_where(f"{clause} ORDER BY at {direction}, letter {direction} LIMIT ?", [*values, limit])

    def iter_matching(self, filters: DeadLetterFilter) -> Iterator[DeadLetter]:
        after = None
        while page := self.list_page(filters, _PAGE_SIZE, after):
            yield from page
            after = page[-1]

    def count_matching(self, filters: DeadLetterFilter) -> int:
        clause, values = filters.to_sql()
        return int(self._index.fetch_rows(f"SELECT count(*) FROM letters WHERE {clause}", values)[0][0])

    def count_by_state(self) -> dict[str, int]:
        return {state: self.count_matching(DeadLetterFilter(state)) for state in STATES}

    def count_open(self) -> Counter[tuple[str, str]]:
        counts = Counter[tuple[str, str]]()
        # A cause implies its schema and reason, and grouping by cause uses an index.
        for schema, reason, count in self._index.fetch_rows(
            "SELECT schema, reason, count(*) FROM letters WHERE state = 'open' GROUP BY cause"
        ):
            counts[schema, reason] += count
        return counts

    def list_causes(self, filters: DeadLetterFilter, limit: int = -1) -> list[CauseGroup]:
        """Group by cause, largest group first."""
        clause, values = filters.to_sql()
        # With min(), SQLite takes bare columns from the row that has the minimum.
        rows = self._index.fetch_rows(
            f"""SELECT letters.*, size FROM (
                SELECT count(*) AS size, min(at), rowid AS oldest FROM letters INDEXED BY letters_by_cause
                WHERE {clause} GROUP BY cause ORDER BY size DESC, cause LIMIT ?
            ) JOIN letters ON letters.rowid = oldest ORDER BY size DESC, cause""",
            [*values, limit],
        )
        return [CauseGroup(row["size"], self._parse_row(row)) for row in rows]

    def list_facet_values(self, name: str) -> list[str]:
        """List the distinct values of the facet `name`: schema, model or field."""
        return [row[0] for row in self._index.fetch_rows("SELECT value FROM facets WHERE name = ? LIMIT 200", [name])]

    def count_unreadable(self) -> int:
        """Count the records in the dead-letter topic that this version cannot parse."""
        topic = self._index.kafka.dead_letter_topic
        return int(self._index.fetch_rows("SELECT count(*) FROM unread WHERE topic = ?", [topic])[0][0])

    def format_decided(self, dead_letter: DeadLetter) -> str:
        sql = "SELECT by, action FROM decisions WHERE letter = ? ORDER BY offset LIMIT 1"
        for by, action in self._index.fetch_rows(sql, [dead_letter.letter]):
            return f"It is already {dead_letter.state}: {by} chose to {action} it."
        return f"It is already {dead_letter.state}."

    def list_holds(self, dead_letters: list[DeadLetter]) -> dict[str, str]:
        """Map the id of each held dead letter to its reviewer and note."""
        held = orjson.dumps([each.letter for each in dead_letters if each.state == "held"]).decode()
        rows = self._index.fetch_rows(
            "SELECT dead_letter, by, note FROM decisions WHERE dead_letter IN (SELECT value FROM json_each(?)) "
            "ORDER BY offset",
            [held],
        )
        return {dead_letter: f"On hold by {by}: {note}" for dead_letter, by, note in rows}

    def _select_where(self, clause: str, values: list[Any]) -> list[DeadLetter]:
        return [self._parse_row(row) for row in self._index.fetch_rows(f"SELECT * FROM letters WHERE {clause}", values)]

    def _parse_row(self, row: Row) -> DeadLetter:
        columns = ("letter", "state", "at", "id", "reason", "schema", "model", "replays", "cause", "message")
        return DeadLetter(
            **{name: row[name] for name in (*columns, "revision", "conflict_id", "tenant")},
            fields=[field.removesuffix("/") for field in row["fields"].split("\n")[1:]],
            group=row["workers"],
            position=Position(self._index.kafka.dead_letter_topic, row["partition"], row["offset"]),
        )
