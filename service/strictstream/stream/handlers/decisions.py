"""Applies decisions to dead letters and events. Of those with one `letter`, the lowest offset wins."""

from array import array
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import partial

from structlog.contextvars import bind_contextvars

from strictstream.core.errors import DocumentError
from strictstream.core.outcome import Extracted, ExtractedBy, Failed, Reason
from strictstream.documents.types import Document
from strictstream.stream import records
from strictstream.stream.handlers.processing import (
    DocumentProcessor,
    build_error_result,
    retry_until_available,
)
from strictstream.stream.handlers.segments import route_record
from strictstream.stream.handlers.versions import VersionResolver
from strictstream.stream.kafka.executor import Batcher, ClientThread, call_with_retry
from strictstream.stream.kafka.reader import RecordFetcher
from strictstream.stream.manifest import ManifestEntry
from strictstream.stream.records import (
    ClaimEntry,
    Decision,
    FormatError,
    Position,
    Record,
    Report,
    Result,
    SettledCase,
    normalize_id,
)
from strictstream.stream.results import (
    DeadLettered,
    DocumentContext,
    HeldClaims,
    IgnoredDecision,
    ProcessingResult,
    Published,
    RoutedRecord,
    Skipped,
)
from strictstream.stream.settings import KafkaSettings
from strictstream.stream.work_item import WorkItem


class _LetterIdSet:
    """A set of dead letter ids that takes 8 bytes for each, where `set` takes 70."""

    def __init__(self) -> None:
        self._buckets: defaultdict[int, array[int]] = defaultdict(lambda: array("Q"))

    def add(self, letter_id: str) -> bool:
        """Return whether `letter_id` is new."""
        number = int(letter_id, 16)
        bucket = self._buckets[number & 0x3FFF]
        if is_new := number not in bucket:
            bucket.append(number)
        return is_new

    def __contains__(self, letter_id: str) -> bool:
        number = int(letter_id, 16)
        return number in self._buckets[number & 0x3FFF]


class DecisionHandler:
    ordered = False
    reads_from_start = True  # The winning decision is derived from the topic alone, independently of Redis.

    def __init__(
        self, processor: DocumentProcessor, kafka: KafkaSettings, input_topic_id: str, *, learn: bool = True
    ) -> None:
        self._processor, self._kafka, self._input_topic_id, self._learn = processor, kafka, input_topic_id, learn
        self._decided, self._discarded = _LetterIdSet(), _LetterIdSet()
        self._versions = VersionResolver(processor)
        self._last_offset = -1
        self._fetcher: RecordFetcher | None = None
        self._thread = ClientThread("dead letters")
        self._fetch_record = Batcher(self._fetch_records)

    def parse_record(self, record: Record) -> Decision | IgnoredDecision | None:
        """Return None for a decision that is addressed to another group, or that only annotates a dead letter."""
        if record.partition != records.DECISIONS_PARTITION:
            return IgnoredDecision(record.position, "unreadable")
        if record.offset <= self._last_offset:
            self._decided, self._discarded = _LetterIdSet(), _LetterIdSet()
        self._last_offset = record.offset
        try:
            decision = records.read_decision(record)
        except FormatError:
            return IgnoredDecision(record.position, "unreadable")
        if decision.action in records.ANNOTATION_ACTIONS:
            return None
        if (is_first := self._decided.add(decision.letter)) and decision.action == "discard":
            self._discarded.add(decision.letter)
        if decision.group != self._kafka.group:
            return None
        if decision.reopens and decision.reopens not in self._discarded:
            return IgnoredDecision(record.position, "no_such_letter", decision)
        return decision if is_first else IgnoredDecision(record.position, "already_decided", decision)

    async def handle_record(
        self, item: WorkItem, decision: Decision | IgnoredDecision | None
    ) -> ProcessingResult | RoutedRecord | IgnoredDecision | None:
        if not isinstance(decision, Decision):
            return decision
        if decision.action in records.REVISION_ACTIONS:
            return await self._revise_event(item, decision)
        if (found := await self._fetch_dead_letter(decision)) is None:
            return IgnoredDecision(item.record.position, "no_such_letter", decision)
        dead_letter, report = found
        context = self._start_observing(item, _build_context(dead_letter, report, decision, item.record.position))
        if decision.action == "discard":
            return Skipped(context, Result.DISCARDED)
        if not self._processor.pipeline.classifies:
            context = context._replace(needs_classification=False)
        if decision.action == "move" and decision.next_letter:
            failure = replace(
                _copy_failure(report, context.schema), attempts=report.attempts
            )  # The original is purged.
            return DeadLettered(
                context, failure, None, conflict=report.conflict, letter_id=decision.next_letter, failed_at=report.at
            )
        if decision.action == "reopen" or (report.conflict and not (decision.new_id or decision.as_revision)):
            # The report's conflict is reused, because the earlier document's claim may have expired.
            return DeadLettered(context, _copy_failure(report, context.schema), None, conflict=report.conflict)
        try:
            if context.pointer:
                context = context._replace(original=await self._fetch_input(context), pointer=False)
            document = await self._processor.load_document(item, context.original)
            if context.revision == 1:  # A later revision stays in the scope of the event that it replaces.
                context = context._replace(record_context={**report.context, **document.context})
                self._processor.pipeline.reader.context_sources.require_tenant(context.record_context)
        except DocumentError as error:
            return build_error_result(context, error)
        context = context._replace(source=replace(context.source, sha256=document.sha256))
        is_revision = bool(report.conflict and not decision.new_id)
        if report.conflict and is_revision:
            context = await self._inherit_key(context, decision, report.conflict.source.position)
        elif document.embedded_id and context.revision == 1 and context.id == str(context.source.position):
            context = context._replace(id=normalize_id(document.embedded_id))  # The first attempt failed to load it.
        context = await self._versions.assign_revision(context, report, is_revision=is_revision)
        result = await self._process_document(item, context, document, decision, is_revision)
        result = await self._versions.link_renamed_events(result, document)
        return await self._versions.retract_previous_schema(result, report, document)

    async def close(self) -> None:
        self._fetch_record.close()
        await self._thread.close(self._fetcher.close if self._fetcher else lambda: None)

    def _start_observing(self, item: WorkItem, context: DocumentContext) -> DocumentContext:
        bind_contextvars(document_id=context.id)
        item.observer = self._processor.observer.start_record(context.source.position, context.traceparent)
        return context._replace(traceparent=item.observer.traceparent)

    async def _inherit_key(self, context: DocumentContext, decision: Decision, earlier: Position) -> DocumentContext:
        """Give a revision the earlier document's Kafka key, so that both events are in one partition."""
        record = decision.metadata.to_record(earlier) if decision.metadata else await self._fetch_document(earlier)
        return context._replace(original=context.original._replace(key=record.key)) if record else context

    async def _revise_event(
        self, item: WorkItem, decision: Decision
    ) -> IgnoredDecision | ProcessingResult | RoutedRecord:
        revision, metadata = decision.revision, decision.metadata
        assert revision and metadata and decision.schema
        is_backfill, schema = decision.action == "backfill", self._processor.pipeline.schemas.get(decision.schema)
        if is_backfill and (schema is None or schema.version != decision.schema_version):
            return IgnoredDecision(item.record.position, "other_schema_version", decision)
        original = metadata.to_record(revision.source.position)
        context = DocumentContext(
            original,
            revision.source,
            revision.id,
            decision.schema,
            original.text_header("traceparent"),
            decision=decision,
            decision_position=item.record.position,
            replays=revision.replays,
            revision=revision.revision,
            compared_with=tuple(revision.compared_with),
            pointer=True,
            segment=revision.segment,
            record_context=revision.context or {},
        )
        # Without its document, a correction passes only with `override_grounding`.
        document = Document(b"", "text/plain", revision.source.sha256)
        if record := await self._fetch_document(decision.position):
            with suppress(DocumentError):
                if (loaded := await self._processor.load_document(item, record)).sha256 == revision.source.sha256:
                    document, context = (
                        loaded,
                        context._replace(original=record._replace(key=original.key), pointer=False),
                    )
        if is_backfill and context.pointer:
            return IgnoredDecision(item.record.position, "no_document", decision)
        context = self._start_observing(item, context)
        if revision.context is None:
            context = context._replace(
                record_context={**self._processor.read_header_context(original), **document.context}
            )
            try:
                self._processor.pipeline.reader.context_sources.require_tenant(context.record_context)
            except DocumentError as error:
                return build_error_result(context, error)
        result = await self._process_document(item, context, document, decision, is_revision=False)
        if is_backfill and isinstance(result, DeadLettered) and result.conflict and result.conflict.on == "id":
            return IgnoredDecision(item.record.position, "already_decided", decision)  # A later record has replaced it.
        if isinstance(result, DeadLettered) and result.failure.draft is None:
            return replace(result, failure=replace(result.failure, draft=decision.data))
        return result

    async def _process_document(
        self, item: WorkItem, context: DocumentContext, document: Document, decision: Decision, is_revision: bool
    ) -> ProcessingResult | RoutedRecord:
        processor, revisions = self._processor, self._processor.deduplicator.revisions
        document = replace(document, context=context.record_context, segment=context.segment)
        while not isinstance(claims := await processor.deduplicator.claim_identity(context), HeldClaims):
            if not (is_revision and isinstance(claims, DeadLettered)):
                return claims
            context = context._replace(revision=context.revision + 1)
        if superseded := await self._versions.reject_superseded(context, claims, document):
            return superseded
        try:
            manifest, can_split = await self._versions.find_replaced_version(context, document)
        except DocumentError as error:
            return build_error_result(context, error, claims)
        entries: list[ClaimEntry] = []
        if decision.action in ("replay", "backfill"):
            extract = partial(processor.pipeline.extract, model=decision.model, skip_templates=decision.skip_templates)
            result = await route_record(
                processor, item, context, claims, document, extract, manifest, can_split=can_split
            )
        elif decision.action == "retract":
            outcome = Extracted(
                schema=context.schema,
                schema_version=decision.schema_version or "",
                data=decision.data,
                extracted_by=ExtractedBy.REVIEWER,
            )
            result = Published(context, outcome, claims)
        else:
            result = await self._check_values(item, context, claims, document, decision)
            if manifest:
                entries += await revisions.store_manifest(
                    context, [ManifestEntry(context.id, context.source.position)], manifest
                )
        templates = processor.pipeline.templates
        if templates and decision.action in ("correct", "retract") and isinstance(result, Published):
            text, outcome = await self._read_text(document), result.outcome
            templates.record_correction(outcome.schema, text, context.record_context, result.case_id, outcome.data)
        if revisions.is_enabled and isinstance(result, Published) and decision.action != "backfill":
            is_corrected = decision.action in records.REVISION_ACTIONS or bool(decision.changes)
            entries += await revisions.store_review(context, is_corrected=is_corrected)
        if not entries or isinstance(result, RoutedRecord):
            return result
        return RoutedRecord(context, HeldClaims(generation=claims.generation), (result,), entries=tuple(entries))

    async def _check_values(
        self, item: WorkItem, context: DocumentContext, claims: HeldClaims, document: Document, decision: Decision
    ) -> ProcessingResult:
        processor, pipeline = self._processor, self._processor.pipeline
        grounding = not decision.override_grounding
        override_rules = bool(decision.override_reason)
        check = partial(pipeline.check, data=decision.data, grounding=grounding, override_rules=override_rules)
        result = await processor.run_extraction(item, context, claims, document, check)
        if (
            decision.learn
            and self._learn
            and not override_rules
            and isinstance(result, Published)
            and isinstance(result.outcome.data, dict)
        ):
            return replace(result, case=await self._build_case(result, document, decision))
        return result

    async def _read_text(self, document: Document) -> str:
        try:
            text = await retry_until_available(partial(self._processor.pipeline.reader.read_document, document))
        except DocumentError:
            return ""  # A reviewer can correct a scan that has no extractable text.
        return text.content

    async def _build_case(self, result: Published, document: Document, decision: Decision) -> SettledCase | None:
        if not (text := await self._read_text(document)).strip():
            return None
        return SettledCase(
            id=result.case_id,
            schema=result.outcome.schema,
            text=text,
            expected=result.outcome.data,
            origin="audit" if decision.action == "correct" else "dead_letter",
            by=decision.by,
            context=dict(result.context.record_context),
        )

    async def _fetch_dead_letter(self, decision: Decision) -> tuple[Record, Report] | None:
        position = decision.position
        if position.topic != self._kafka.dead_letter_topic or (record := await self._fetch_record(position)) is None:
            return None
        try:
            report = records.read_report(record)
        except FormatError:
            return None
        return (record, report) if report.letter == (decision.reopens or decision.letter) else None

    async def _fetch_document(self, position: Position) -> Record | None:
        is_readable = position.topic in (self._kafka.input_topic, self._kafka.dead_letter_topic)
        return await self._fetch_record(position) if is_readable else None

    async def _fetch_input(self, context: DocumentContext) -> Record:
        """A recreated topic has another document at the same position."""
        position = context.source.position
        is_current = position.topic == self._kafka.input_topic and context.input_topic_id in (
            None,
            self._input_topic_id,
        )
        if is_current and (record := await self._fetch_record(position)):
            return record
        raise DocumentError(Reason.UNREADABLE, f"The dead letter omits the document, and record {position} is deleted")

    async def _fetch_records(self, positions: list[Position]) -> list[Record | None]:
        self._fetcher = self._fetcher or await call_with_retry(partial(RecordFetcher, self._kafka), self._thread)
        found = await call_with_retry(partial(self._fetcher.fetch_records, positions), self._thread)
        return [found.get(position) for position in positions]


def _copy_failure(report: Report, schema: str) -> Failed:
    """Omit the attempts, so that sums of usage over the topic count each model call once."""
    return Failed(
        schema=schema,
        reason=report.reason,
        problems=report.errors,
        model=report.model,
        draft=report.draft,
        evidence=report.evidence,
        scores=report.scores,
        score=report.score,
    )


def _build_context(dead_letter: Record, report: Report, decision: Decision, position: Position) -> DocumentContext:
    id, compared_with = normalize_id(decision.new_id or report.id), report.compared_with
    if report.conflict and (decision.new_id or decision.as_revision):
        compared_with = [*compared_with[-9:], report.conflict.source]
        id = id if decision.new_id else report.conflict.id
    return DocumentContext(
        dead_letter,
        report.source,
        id,
        decision.schema or report.schema,
        report.traceparent or dead_letter.text_header("traceparent"),
        decision=decision,
        decision_position=position,
        replays=report.replays + 1,
        revision=1 if decision.new_id and id != report.id else report.revision,
        compared_with=tuple(compared_with),
        pointer=report.pointer,
        segment=report.segment,
        needs_classification=report.needs_classification and not (decision.schema or decision.action == "resolve"),
        record_context=report.context,
        input_topic_id=report.input_topic_id,
    )
