"""Decisions that depend on a document's history: corrections, retractions, reopenings and conflicts.

An input record's outcomes form a chain. A correction or a reopening extends it, and contends for a token derived from
the chain's last link, so that of two such decisions only the first takes effect.
"""

from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
from typing import Any

from strictstream.core.context import TENANT, Context
from strictstream.core.errors import SettingsError, StrictstreamError
from strictstream.review.decisions import build_decision, validate_reviewer
from strictstream.review.history import PAST_TENSE, DocumentHistory, HistoryRepository, OutcomeEntry
from strictstream.review.index import ReviewIndex
from strictstream.review.repository import DeadLetter
from strictstream.stream.records import (
    Action,
    Decision,
    Position,
    Record,
    RecordMetadata,
    Revision,
    Source,
    dumps,
    read_report,
    read_segment,
)

type Event = Mapping[str, Any]  # An `EventPayload`, as read from a topic.


class StaleHistoryError(StrictstreamError):
    """The document's history has moved past the outcome that a decision is about."""


def parse_source(event: Event) -> Source:
    return Source(*(event["source"][name] for name in ("topic", "partition", "offset", "sha256")))


def get_event_context(event: Event) -> Context:
    return event.get("context") or {}


class RevisionPlanner:
    """The index must follow documents. Methods block, and may read from Kafka."""

    def __init__(self, index: ReviewIndex) -> None:
        self._index = index
        self._histories = HistoryRepository(index)

    def find_correction_error(self, event: Event) -> str | None:
        """Return why `event` cannot be corrected, or None if it can."""
        try:
            self._plan_correction(event)
        except StaleHistoryError as error:
            return str(error)
        return None

    def build_correction(self, event: Event, document: Position | None, reviewer: str, **details: Any) -> Decision:
        """`document` is the position of a record with the document that workers can read, if there is one."""
        history, current, token, replays = self._plan_correction(event)
        if (record := self._fetch_outcome(current)) is None:
            raise StaleHistoryError("This event has expired from its topic, so it cannot be corrected.")
        if document is None:
            details["override_grounding"] = True
        source = parse_source(event)
        # A dead letter keeps the revision number that it claimed, even if it is discarded.
        revisions = [each.revision or 1 for each in history.outcomes if each.schema == current.schema]
        revision = Revision(
            id=history.id,
            source=source,
            revision=max(event["revision"], *revisions) + 1,
            replays=replays,
            segment=read_segment(event),
            compared_with=self._list_compared_sources(history, current),
            context=dict(get_event_context(event)),
        )
        return Decision(
            letter=token,
            position=document or source.position,
            group=self._index.kafka.group,
            action="correct",
            by=validate_reviewer(reviewer),
            revision=revision,
            metadata=RecordMetadata.from_record(record),
            **details,
        )

    def build_retraction(self, event: Event, reviewer: str, **details: Any) -> Decision:
        """The retraction repeats the event's values, so that typed consumers can still parse it."""
        if event.get("retracted"):
            raise StaleHistoryError(f"It was already retracted by {event['reviewed_by']}.")
        values = {name: event[name] for name in ("schema", "schema_version", "data")}
        decision = self.build_correction(event, parse_source(event).position, reviewer, **values, **details)
        return replace(decision, action="retract", learn=False)

    def find_reopening_error(self, dead_letter: DeadLetter) -> str | None:
        """Return why `dead_letter` cannot be reopened, or None if it can."""
        try:
            self._plan_reopening(dead_letter)
        except StaleHistoryError as error:
            return str(error)
        return None

    def build_reopening(self, dead_letter: DeadLetter, reviewer: str, **details: Any) -> Decision:
        return Decision(
            letter=self._plan_reopening(dead_letter),
            position=dead_letter.position,
            group=dead_letter.group,
            action="reopen",
            by=validate_reviewer(reviewer),
            reopens=dead_letter.letter,
            **details,
        )

    def build_conflict_decision(self, conflict: DeadLetter, action: Action, reviewer: str, **details: Any) -> Decision:
        """Reject a `new_id` that is taken, and give a revision the earlier document's Kafka key."""
        new_id = details.get("new_id")
        is_own_id = new_id == conflict.id != conflict.conflict_id
        if new_id and not is_own_id and (history := self._histories.get_history(new_id, conflict.tenant)):
            raise SettingsError(f"The id {new_id} is taken by another document ({history.state}). Choose another.")
        if details.get("as_revision") and conflict.conflict_id:
            earlier = self._histories.get_history(conflict.conflict_id, conflict.tenant)
            if record := self._fetch_outcome(earlier.get_current_event(conflict.schema)):
                details["metadata"] = RecordMetadata(RecordMetadata.from_record(record).key)
        return build_decision(conflict, action, reviewer, **details)

    def _plan_correction(self, event: Event) -> tuple[DocumentHistory, OutcomeEntry, str, int]:
        """Return the history, the entry of `event`, the token and the correction's `replays`."""
        history = self._histories.get_history(event["id"]).select_tenant(get_event_context(event).get(TENANT))
        source = parse_source(event)
        if (current := history.get_current_event(event["schema"])) is None:
            raise StaleHistoryError("This event is retracted or not in the output topic, so it cannot be corrected.")
        if (current.source, current.replays) != (source.position, event["replays"]):
            raise StaleHistoryError(f"This event is superseded by revision {current.revision}.")
        for each in history.list_outcomes("dead_letter", current.schema):
            if each.is_unsettled and (each.revision or 1) > event["revision"]:
                raise StaleHistoryError(f"Revision {each.revision} is dead letter {each.letter}. Settle that first.")
        # An earlier correction may have ended with no event, and is then the chain's last link.
        ends = [
            each
            for each in history.list_outcomes("settled")
            if each.source == current.source and each.replays > current.replays
            if each.result in ("discarded", "duplicate")
        ]
        if ends:
            return history, current, self._find_token(ends[-1].letter), ends[-1].replays
        token = self._find_token([self._index.kafka.group, history.id, source, current.replays])
        return history, current, token, current.replays + 1

    def _plan_reopening(self, dead_letter: DeadLetter) -> str:
        history = self._histories.get_history(dead_letter.id, dead_letter.tenant)
        if not any(each.letter == dead_letter.letter and each.result == "discarded" for each in history.outcomes):
            raise StaleHistoryError(f"Dead letter {dead_letter.letter} was not discarded, so it cannot be reopened.")
        current = history.get_current_event(dead_letter.schema)
        if current and not dead_letter.conflict_id and (current.revision or 1) > dead_letter.revision:
            raise StaleHistoryError(f"Revision {current.revision} has been published since. Correct that instead.")
        return self._find_token(dead_letter.letter)

    def _find_token(self, last_link: object) -> str:
        """Return an unused token. One whose decision was ignored, as by a 0.1.0 worker, is followed by another."""
        while True:
            last_link = token = sha256(dumps(last_link)).hexdigest()[:16]
            rows = self._index.fetch_rows(
                "SELECT action, by, why FROM decisions LEFT JOIN ignored USING (offset) "
                "WHERE letter = ? ORDER BY offset",
                [token],
            )
            if not rows:
                return token
            if not rows[0]["why"]:
                raise StaleHistoryError(f"It was already {PAST_TENSE[rows[0]['action']]} by {rows[0]['by']}.")

    def _list_compared_sources(self, history: DocumentHistory, event: OutcomeEntry) -> list[Source]:
        """Return the documents that reviewers have ruled on, so that their business key does not conflict again."""
        letters = [each.letter for each in history.list_outcomes("settled") if each.source == event.source]
        sources: list[Source] = []
        for partition, offset in self._index.fetch_rows(
            "SELECT partition, offset FROM letters WHERE conflict_id IS NOT NULL "
            "AND letter IN (SELECT value FROM json_each(?))",
            [dumps(letters).decode()],
        ):
            record = self._index.fetch_record(Position(self._index.kafka.dead_letter_topic, partition, offset))
            if record and (report := read_report(record)).conflict:
                sources += [*report.compared_with, report.conflict.source]
        return list(dict.fromkeys(sources))[-10:]

    def _fetch_outcome(self, outcome: OutcomeEntry | None) -> Record | None:
        return self._index.fetch_record(outcome.position) if outcome and outcome.position else None
