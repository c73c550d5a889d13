"""Describe a document's history in time order, for `status` and the app."""

from dataclasses import asdict, dataclass
from typing import Any

from strictstream.review.history import (
    PAST_TENSE,
    DecisionEntry,
    DocumentHistory,
    HistoryRepository,
    OutcomeEntry,
    format_timestamp,
)

_KINDS_BY_KEY = {
    "pending": "pending",
    "events": "event",
    "retractions": "retraction",
    "dead_letters": "dead_letter",
    "duplicates": "duplicate",
    "tombstones": "tombstone",
    "irrelevant": "irrelevant",
}
_DECISION_NOTES = {
    "waiting": ", waiting for a worker",
    "already_decided": ", not used because another decision was first",
    "no_such_letter": ", ignored because the workers did not find the dead letter",
    "no_document": ", ignored because the document has expired",
    "other_schema_version": ", ignored because the workers had another version of the schema",
    "unreadable": ", ignored because the workers could not read the decision",
}


@dataclass(frozen=True, slots=True)
class TimelineEntry:
    at: str
    text: str
    outcome: OutcomeEntry | None = None
    decision: DecisionEntry | None = None
    related_id: str | None = None  # Another document that `text` names.


def build_timeline(repository: HistoryRepository, history: DocumentHistory) -> list[TimelineEntry]:
    entries = [
        TimelineEntry(each.at, _describe_decision(each), decision=each) for each in repository.list_decisions(history)
    ]
    sources = {each.source for each in history.outcomes}
    for outcome in history.outcomes:
        related_id = outcome.result_id if outcome.result_id != history.id else None
        if outcome.kind == "duplicate" and outcome.position and outcome.position not in sources:
            related_id = repository.find_document_id(outcome.position)
        if outcome.kind != "settled":
            text = _describe_outcome(history, outcome, related_id)
            text += f" (tenant {outcome.tenant})" if outcome.tenant else ""
            entries.append(TimelineEntry(format_timestamp(outcome.at), text, outcome, related_id=related_id))
    for segment in history.segments:
        # Tenants that share the record's id have different documents under it.
        tenants = sorted({each.tenant for each in segment.outcomes if each.tenant})
        for own in [segment.select_tenant(tenant) for tenant in tenants] if len(tenants) > 1 else [segment]:
            text = f"Split into {own.id}: {own.state}"
            text += f" (tenant {tenant})" if (tenant := own.outcomes[-1].tenant) else ""
            entries.append(TimelineEntry(format_timestamp(own.outcomes[0].at), text, related_id=own.id))
    return sorted(entries, key=lambda each: each.at)


def serialize_history(repository: HistoryRepository, history: DocumentHistory) -> dict[str, Any]:
    def serialize_outcome(outcome: OutcomeEntry) -> dict[str, Any]:
        values = asdict(outcome) | {"at": format_timestamp(outcome.at), "kind": None}
        if outcome.kind == "duplicate":
            values["duplicate_of"] = values.pop("position")
        return {name: value for name, value in values.items() if value is not None}

    current = history.get_current_event()
    return {
        "id": history.id,
        "state": history.state,
        "revision": current and current.revision,
        "segments": [each.id for each in history.segments],
        "published_as": history.published_ids,
        **{key: list(map(serialize_outcome, history.list_outcomes(kind))) for key, kind in _KINDS_BY_KEY.items()},
        "decisions": list(map(asdict, repository.list_decisions(history))),
    }


def _describe_decision(decision: DecisionEntry) -> str:
    verb = "published as printed" if decision.override_reason else PAST_TENSE[decision.action]
    return f"{verb.capitalize()} by {decision.by}{_DECISION_NOTES.get(decision.status, '')}"


def _describe_outcome(history: DocumentHistory, outcome: OutcomeEntry, related_id: str | None) -> str:
    match outcome.kind:
        case "event":
            subject = "Retraction published" if outcome.retracted else f"Published as {outcome.schema}"
            return f"{subject}, revision {outcome.revision}{'' if history.is_current(outcome) else ' (superseded)'}"
        case "retraction":
            return f"Retraction published, revision {outcome.revision}: a later record no longer has this document"
        case "dead_letter":
            suffix = f" under the id {related_id}" if related_id else ""
            return f"Dead letter {outcome.letter}: {outcome.reason}, {outcome.state}{suffix}"
        case "duplicate":
            return f"Not published: a duplicate of {related_id or f'the record at {outcome.position}'}"
        case "irrelevant":
            return "Not published: classified as spam or a newsletter"
        case "tombstone":
            return "A tombstone: the record has no value, or is a delete"
    return "Received, and waiting for a worker"
