"""Build and send decisions on dead letters, and query their status. Workers execute them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import orjson
from confluent_kafka import Producer

from strictstream.core.errors import SettingsError
from strictstream.core.outcome import Reason
from strictstream.review.history import PAST_TENSE
from strictstream.review.index import OnProgress, ReviewIndex
from strictstream.review.repository import DeadLetter
from strictstream.stream.kafka.clients import send_records
from strictstream.stream.records import Action, Decision, decision_record

INDEX_TIMEOUT_SECONDS = 15  # Maximum delay between Kafka's acknowledgement of a decision and its indexing.
_MAX_NAME_LENGTH = 500  # Workers reject a decision with a longer reviewer name.
_BATCHES_PER_SECOND = 10


@dataclass(frozen=True, slots=True)
class DecisionStatus:
    letter: str | None  # None for a correction.
    id: str
    result: str  # `waiting` for a worker, `lost` to another decision, `ignored`, or its effect.
    winner: str | None = None  # The winning decision's action and reviewer.
    next_letter: str | None = None

    @property
    def ok(self) -> bool:
        return self.result not in ("lost", "ignored", "dead_letter")

    @property
    def message(self) -> str:
        return {
            "waiting": f"{self.id}: recorded, and waiting for a worker",
            "lost": f"{self.id}: your decision came second and was not used. It was {self.winner}",
            "ignored": f"{self.id}: ignored, because the workers are of an older version or lack the dead letter",
            "held": f"{self.id}: on hold",
            "resumed": f"{self.id}: open again",
            "reopened": f"{self.id}: open again, as dead letter {self.next_letter}",
            "event": f"{self.id}: published",
            "retracted": f"{self.id}: retracted",
            "dead_letter": f"{self.id}: failed again, and is now dead letter {self.next_letter}",
            "duplicate": f"{self.id}: a duplicate of a known document, so not published",
            "irrelevant": f"{self.id}: spam or a newsletter, so not published",
            "split": f"{self.id}: split into documents, each with its own outcome",
            "discarded": f"{self.id}: discarded",
        }[self.result]


def validate_reviewer(name: str) -> str:
    if len(name) > _MAX_NAME_LENGTH:
        raise SettingsError(f"A reviewer's name has at most {_MAX_NAME_LENGTH} characters")
    return name


def build_decision(dead_letter: DeadLetter, action: Action, reviewer: str, **details: Any) -> Decision:
    """Raise `SettingsError` unless exactly one of `new_id` and `as_revision` is set to publish a conflict."""
    renamed = bool(details.get("new_id")) + bool(details.get("as_revision"))
    if renamed > 1:
        raise SettingsError("Give the document a new id or publish it as a revision, not both")
    if dead_letter.reason == Reason.CONFLICT and action in ("replay", "resolve") and not renamed:
        raise SettingsError("This dead letter is a conflict: discard it, give it a new id, or publish it as a revision")
    if dead_letter.reason != Reason.CONFLICT and renamed:
        raise SettingsError("Only a conflict can be given a new id or be published as a revision")
    if action == "hold" and not (details.get("note") or "").strip():
        raise SettingsError("A hold needs a note that says what it waits for")
    letter, position, group = dead_letter.letter, dead_letter.position, dead_letter.group
    return Decision(
        letter=letter, position=position, group=group, action=action, by=validate_reviewer(reviewer), **details
    )


def get_decision_statuses(index: ReviewIndex, ids: Sequence[str]) -> dict[str, DecisionStatus]:
    """Map each indexed decision id to its status. The first decision on a dead letter in the topic wins.

    A retry has the id of its original, and so the same status.
    """
    rows = index.fetch_rows(
        """SELECT mine.id, mine.dead_letter, coalesce(mine.document, letters.id) AS document, why, result, next_letter,
            mine.action AS own_action, mine.id = first.id AS won, first.action, first.by
        FROM decisions AS mine
        LEFT JOIN letters ON letters.letter = mine.dead_letter
        LEFT JOIN decisions AS first ON first.offset = (SELECT min(offset) FROM decisions WHERE letter = mine.letter)
        LEFT JOIN settled ON settled.letter = mine.letter
        LEFT JOIN ignored ON ignored.offset = first.offset
        WHERE mine.id IN (SELECT value FROM json_each(?))""",
        [orjson.dumps(ids).decode()],
    )
    found = {}
    for row in rows:
        identity = (row["dead_letter"], row["document"] or row["dead_letter"])
        if annotation := {"hold": "held", "resume": "resumed"}.get(row["own_action"]):
            found[row["id"]] = DecisionStatus(*identity, annotation)
        elif row["won"]:
            result = row["result"] or ("ignored" if row["why"] else "waiting")
            result = "reopened" if row["result"] and row["action"] == "reopen" else result
            result = "retracted" if (result, row["action"]) == ("event", "retract") else result
            found[row["id"]] = DecisionStatus(*identity, result, next_letter=row["next_letter"])
        else:
            found[row["id"]] = DecisionStatus(*identity, "lost", f"{PAST_TENSE[row['action']]} by {row['by']}")
    return found


def wait_for_statuses(index: ReviewIndex, decisions: Sequence[Decision], timeout: float) -> list[DecisionStatus]:
    """Poll until `decisions` are indexed, and for up to `timeout` seconds until workers have executed them."""
    known: dict[str, DecisionStatus] = {}
    pending = [decision.id for decision in decisions]
    started = time.monotonic()
    while True:
        known |= get_decision_statuses(index, pending)
        pending = [id for id in pending if id not in known or known[id].result == "waiting"]
        elapsed = time.monotonic() - started
        if not pending or elapsed >= (timeout if len(known) == len(decisions) else max(timeout, INDEX_TIMEOUT_SECONDS)):
            return [known.get(each.id) or DecisionStatus(each.letter, each.letter, "waiting") for each in decisions]
        # Query cost grows with len(pending), so the interval does too.
        next_query_at = time.monotonic() + len(pending) / 20_000
        index.poll_records(0.2)
        while time.monotonic() < next_query_at:
            index.poll_records(0.2)


def send_throttled(
    producer: Producer, topic: str, decisions: Sequence[Decision], rate: float, progress: OnProgress
) -> None:
    size = max(1, int(rate / _BATCHES_PER_SECOND))
    due = time.monotonic()
    for start in range(0, len(decisions), size):
        time.sleep(max(0, due - time.monotonic()))
        # Do not burst to catch up after a slow send.
        due = time.monotonic() + size / rate
        batch = decisions[start : start + size]
        send_records(producer, [decision_record(topic, decision) for decision in batch])
        progress(start + len(batch), len(decisions))
