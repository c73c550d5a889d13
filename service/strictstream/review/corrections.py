"""Load a dead letter, an event or an audit sample with its document, and validate a reviewer's correction."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from strictstream.bootstrap import build_stages, create_document_service, load_schemas
from strictstream.core.context import TENANT, Context
from strictstream.core.errors import DocumentError, SettingsError, StrictstreamError
from strictstream.core.outcome import Evidence, Extracted, Problem
from strictstream.core.segment import Segment
from strictstream.documents.types import Document
from strictstream.pipeline.extractor import Extractor
from strictstream.registry.avro import restore_event_data
from strictstream.registry.decoder import create_event_decoder
from strictstream.review.audits import AuditEntry, iter_field_pointers
from strictstream.review.form import compute_changes
from strictstream.review.history import DocumentHistory, HistoryRepository, OutcomeEntry
from strictstream.review.index import ReviewIndex
from strictstream.review.repository import DeadLetter
from strictstream.review.revisions import Event, get_event_context, parse_source
from strictstream.review.settings import require_configured
from strictstream.schema import Schema
from strictstream.settings import Settings
from strictstream.stream import records
from strictstream.stream.records import AuditSample, AuditVerdict, Change, Position, Record, Report, SettledCase, Source
from strictstream.task.domain import Domain, select_domain
from strictstream.text.entities import EntityIndex
from strictstream.text.types import Text


class RecordExpiredError(StrictstreamError):
    """The record is no longer in its topic."""


@dataclass(frozen=True, slots=True)
class LoadedDocument:
    """A document's bytes, parsed form and text, each if available."""

    original: bytes | None  # None once it has expired.
    document: Document | None  # None if it cannot be decoded; no correction can then be published.
    entities: EntityIndex
    error: str | None = None  # Why the text is unavailable.
    position: Position | None = None  # For an event: where workers can read the document, if anywhere.


@dataclass(frozen=True, slots=True)
class ReviewItem:
    source: LoadedDocument
    id: str
    schema: str
    draft: Any
    report: Report | None = None  # For a dead letter.
    event: Event | None = None  # For an event or an audit sample.

    @property
    def is_irrelevant(self) -> bool:
        """Whether it is the audit sample of a document that was classified as spam."""
        return self.event is not None and self.schema == records.IRRELEVANT_SCHEMA

    @property
    def context(self) -> Context:
        return self.report.context if self.report else get_event_context(self.event or {})


@dataclass(frozen=True, slots=True)
class EarlierDocument:
    """The current version of the document that a conflict is with."""

    source: LoadedDocument
    summary: str  # What became of it.
    data: Any = None  # Its published values.


@dataclass(frozen=True, slots=True)
class Correction:
    """A reviewer's values after validation."""

    schema: Schema
    data: Any
    changes: list[Change]
    evidence: dict[str, Evidence]
    problems: list[Problem]  # These block publishing.
    ungrounded: list[Problem]  # The reviewer may override these.
    override_reason: str | None = None  # If set, overridable rules were skipped.

    def to_decision_fields(self, item: ReviewItem) -> dict[str, Any]:
        """Return the fields of a `resolve` or `correct` decision. The reviewer must have overridden `ungrounded`."""
        override = bool(self.ungrounded or item.source.error)
        values = {"schema": self.schema.name, "data": self.data, "changes": self.changes}
        return values | {"override_grounding": override, "override_reason": self.override_reason}


class CorrectionService:
    def __init__(self, settings: Settings, extractor: Extractor, index: ReviewIndex, domains: Sequence[Domain]) -> None:
        self.schemas = extractor.schemas
        self.domains = {name: select_domain(schema, domains) for name, schema in self.schemas.items()}
        self.documents = extractor.reader
        self._settings = settings
        self._extractor = extractor
        self._index = index
        self._histories = HistoryRepository(index)
        self._decode_event = create_event_decoder(settings.registry)

    async def load_item(self, entry: DeadLetter | AuditEntry | Position) -> ReviewItem:
        """A `Position` is that of an event."""
        if isinstance(entry, Position):
            if (event := await self._fetch_event(entry)) is None:
                raise RecordExpiredError(f"There is no event at {entry}; it may have expired")
            return await self._load_event(event)
        record = await self.fetch_record(entry.position)
        if isinstance(entry, DeadLetter):
            if record is None or (report := records.read_report(record)).letter != entry.letter:
                raise RecordExpiredError(f"Dead letter {entry.letter} has expired from the dead-letter topic")
            original = await self.fetch_record(report.source.position) if report.pointer else record
            source = await self._load_document(
                original, report.context, report.segment, is_revision=report.revision > 1
            )
            return ReviewItem(source, report.id, report.schema, report.draft, report)
        if record is None or not isinstance(audit := records.read_audit(record), AuditSample):
            raise RecordExpiredError(f"Sample {entry.sample} has expired from the audit topic")
        return await self._load_event(audit.event, None if audit.pointer else record)

    async def load_conflicting(self, report: Report) -> EarlierDocument | None:
        if (conflict := report.conflict) is None:
            return None
        history = self._histories.get_history(conflict.id, report.context.get(TENANT))
        # A conflict that was published as a revision is still compared with the document before it.
        events = [
            each for each in history.list_outcomes("event", report.schema) if each.source != report.source.position
        ]
        current = DocumentHistory(history.id, events).get_current_event()
        if current and (event := await self._fetch_event(current.position)):
            state = "retracted" if event.get("retracted") else "published"
            summary = f"{conflict.id} is {state}, as revision {event['revision']}."
            deletes = history.list_outcomes("retraction", report.schema)
            if (revision := max((each.revision or 1 for each in deletes), default=0)) > event["revision"]:
                summary = f"{conflict.id} is retracted, as revision {revision}: a later record no longer has it."
            if event["review"] and (changed := event["review"]["changed"]):
                paths = ", ".join(path[1:] for path in changed[:5]) + (" and more" if changed[5:] else "")
                summary += f" {event['reviewed_by']} corrected {paths}; a new revision replaces those values."
            return EarlierDocument(
                await self._find_document(history, parse_source(event), report.context, records.read_segment(event)),
                summary,
                event["data"],
            )
        outcomes = [each for each in history.outcomes if each.source == conflict.source.position]
        summary = f"{conflict.id} {_describe_unpublished(outcomes)}"
        return EarlierDocument(await self._find_document(history, conflict.source, report.context), summary)

    async def fetch_published_event(self, report: Report) -> Event | None:
        """Return the latest event that the dead letter's input record has led to."""
        history = self._histories.get_history(report.id)
        histories = [history, *map(self._histories.get_history, history.published_ids)]
        events = [each for one in histories for each in one.list_outcomes("event")]
        later = [each for each in events if each.source == report.source.position and each.replays > report.replays]
        return await self._fetch_event(max(later, key=lambda each: each.replays).position) if later else None

    def get_schema(self, name: str) -> Schema:
        require_configured("schema", name, self.schemas)
        return self.schemas[name]

    async def check_values(
        self, item: ReviewItem, schema: Schema, data: Any, override_reason: str | None = None
    ) -> Correction:
        """Run the worker's checks; on failure, rerun without grounding to find which problems are overridable."""
        source = item.source
        if source.document is None:
            raise SettingsError(f"No correction can be published, because {source.error}")
        if override_reason is not None and not (override_reason := override_reason.strip()):
            raise SettingsError("Publishing as printed needs a reason")
        check = partial(self._extractor.check, source.document, schema.name, data, mentions=source.entities)
        outcome = await check(override_rules=bool(override_reason))
        problems: list[Problem] = []
        ungrounded: list[Problem] = []
        if not isinstance(outcome, Extracted):
            found = outcome.problems
            outcome = replace(
                await check(grounding=False, override_rules=bool(override_reason)), evidence=outcome.evidence
            )
            problems = [] if isinstance(outcome, Extracted) else outcome.problems
            ungrounded = [problem for problem in found if problem not in problems]
        checked = outcome.data if isinstance(outcome, Extracted) else outcome.draft
        changes = [Change(*change) for change in compute_changes(schema.root, item.draft, checked)]
        return Correction(schema, checked, changes, outcome.evidence, problems, ungrounded, override_reason)

    def build_audit_records(
        self, sample: AuditEntry, item: ReviewItem, correction: Correction | None, reviewer: str, learn: bool
    ) -> list[records.Outgoing]:
        """`correction` holds the correct values, or is None if the event should not have been published.

        The verdict is first. Send the case after it only if that verdict wins.
        """
        kafka, root = self._settings.kafka, self.get_schema(item.schema).root
        changes = correction.changes if correction else [Change("", item.draft, None)]
        # A document of the wrong type counts towards no field's error rate.
        fields = list(iter_field_pointers(root)) if correction else []
        verdict = AuditVerdict(sample=sample.sample, schema=item.schema, by=reviewer, fields=fields, changes=changes)
        outgoing = [records.verdict_record(kafka.audit_topic, verdict)]
        learn = learn and self._settings.worker.learn and not item.source.error
        if correction and learn and not correction.override_reason and isinstance(data := correction.data, dict):
            context = dict(item.context)
            id, text = records.build_case_id(item.schema, item.id, context), item.source.entities.text.content
            case = SettledCase(
                id=id, schema=item.schema, text=text, expected=data, origin="audit", by=reviewer, context=context
            )
            outgoing.append(records.case_record(kafka.cases_topic, case))
        return outgoing

    async def fetch_record(self, position: Position) -> Record | None:
        return await asyncio.to_thread(self._index.fetch_record, position)

    async def _fetch_event(self, position: Position | None) -> Event | None:
        if position is None or (record := await self.fetch_record(position)) is None:
            return None
        try:
            event = await asyncio.to_thread(self._decode_event, record.value or b"")
        except ValueError:
            return None
        if not (isinstance(event, dict) and {"id", "schema", "source", "data"} <= event.keys()):
            return None
        if record.text_header("content-type") == "application/avro" and event["schema"] in self.schemas:
            event["data"] = restore_event_data(self.schemas[event["schema"]], event["data"])
        return event

    async def _load_event(self, event: Event, sample: Record | None = None) -> ReviewItem:
        context = get_event_context(event)
        segment = records.read_segment(event)
        source = await self._find_document(
            self._histories.get_history(event["id"]), parse_source(event), context, segment
        )
        if source.document is None and sample:
            source = await self._load_document(sample, context, segment, is_revision=True)
        if source.document is None:  # The values can still be corrected, with grounding overridden.
            source = replace(source, document=Document(b"", "text/plain", "", context=context))
        return ReviewItem(source, event["id"], event["schema"], event["data"], event=event)

    async def _find_document(
        self, history: DocumentHistory, source: Source, context: Context, segment: Segment | None = None
    ) -> LoadedDocument:
        """Load from the input topic or, once it has expired there, from a dead letter."""
        copies = [each.position for each in history.list_outcomes("dead_letter") if each.source == source.position]
        for position in (source.position, *filter(None, copies)):
            loaded = await self._load_document(await self.fetch_record(position), context, segment, is_revision=True)
            if loaded.document and loaded.document.sha256 == source.sha256:
                return replace(loaded, position=position)
        return await self._load_document(None, context)

    async def _load_document(
        self,
        record: Record | None,
        context: Context | None = None,
        segment: Segment | None = None,
        *,
        is_revision: bool = False,
    ) -> LoadedDocument:
        """`context` is the stored one. As in a worker, the record's own values override it unless `is_revision`."""
        context = context or {}
        document, text, failure = None, Text(""), None
        if record is None or record.value is None:
            failure = "the document has expired from the input topic"
        else:
            try:
                document = await self.documents.load_document(record.value, record.text_header("content-type"))
                if not is_revision:
                    headers = self.documents.context_sources.read_headers(record.text_header)
                    context = {**context, **headers, **document.context}
                document = replace(document, context=context, segment=segment)
                text = await self.documents.read_document(document, vision=True)  # Keep a scan's page images.
                if not all(image.is_supplementary for image in text.images):
                    failure = "the document is a scan, which no OCR has read"
            except DocumentError as error:
                failure = error.message
        entities = self._extractor.index_text(replace(text, images=()), context)
        return LoadedDocument(record and record.value, document, entities, failure)


def _describe_unpublished(outcomes: list[OutcomeEntry]) -> str:
    """`outcomes` are those of one input record, which has no event in the output topic."""
    match DocumentHistory("", outcomes).state:
        case "discarded":
            return "was discarded, and never published."
        case "open" | "held" | "decided":
            return "is still a dead letter, and has not been published."
        case "pending":
            return "is still being extracted, and has not been published."
        case "duplicate":
            return "was a duplicate of another document, and was never published."
    return "has no event in the output topic. If it was published, the event has expired."


@asynccontextmanager
async def open_corrections(settings: Settings, index: ReviewIndex) -> AsyncIterator[CorrectionService]:
    schemas = load_schemas(settings)
    stages = build_stages(settings.extraction, schemas)
    async with create_document_service(settings) as reader:
        extractor = Extractor(settings.extraction, [], reader, schemas, stages)
        yield CorrectionService(settings, extractor, index, stages.domains)
