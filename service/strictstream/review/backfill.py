"""Re-extracts published documents. Each becomes a decision, from which the live workers publish the next revision."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from urllib.parse import quote

from strictstream.core.context import TENANT
from strictstream.core.errors import SettingsError
from strictstream.registry.decoder import create_event_decoder
from strictstream.review.backfill_throttle import BackfillThrottle
from strictstream.review.decisions import wait_for_statuses
from strictstream.review.history import DocumentHistory, HistoryRepository
from strictstream.review.index import ReviewIndex
from strictstream.review.revisions import Event, RevisionPlanner, StaleHistoryError, get_event_context, parse_source
from strictstream.settings import Settings
from strictstream.stream.kafka.clients import connect_admin, create_producer, send_records
from strictstream.stream.kafka.reader import TopicReader
from strictstream.stream.kafka.topics import list_offsets, list_partitions
from strictstream.stream.records import (
    AuditSample,
    Decision,
    Position,
    Record,
    decision_record,
    dumps,
    read_audit,
    read_event_schema,
)

_STATUS_TIMEOUT_SECONDS = 60
_COUNT_BY_RESULT = {"event": "published", "dead_letter": "dead_letters", "lost": "settled_by_reviewer"}


@dataclass(frozen=True, slots=True)
class BackfillSelection:
    schema_versions: Mapping[str, str]  # The current version of each selected schema.
    tenant: str | None = None
    since: float = 0  # Unix time; earlier events are left out.
    unchanged_before: float = 0  # Unix time; earlier events are selected even if their schema version is current.


class Backfill:
    """It keeps no state: a second run finds what is left from the topics. `index` must follow documents."""

    def __init__(
        self, settings: Settings, index: ReviewIndex, selection: BackfillSelection, by: str, model: str | None
    ) -> None:
        self.counts = Counter[str]()
        self._kafka, self._index, self._selection, self._by, self._model = settings.kafka, index, selection, by, model
        self._decode_event = create_event_decoder(settings.registry)
        self._planner, self._histories = RevisionPlanner(index), HistoryRepository(index)
        admin = connect_admin(self._kafka)
        partitions = admin.call(list_partitions, [self._kafka.input_topic])
        self._input_starts = admin.call(list_offsets, partitions, end=False)

    def iter_decisions(self) -> Iterator[Decision]:
        """Plan each decision when it is requested, so that it reflects what reviewers have done meanwhile."""
        with TopicReader(self._kafka, self._kafka.event_topics) as reader:
            for record in reader.read_to_end():
                is_earlier = record.offset < reader.ends.get((record.topic, record.partition), 0)
                if is_earlier and (event := self._select_event(record)):
                    if isinstance(planned := self._plan_decision(record, event), Decision):
                        self.counts["selected"] += 1
                        yield planned
                    elif planned:
                        self.counts[planned] += 1

    def send_decisions(self, throttle: BackfillThrottle, limit: int | None, report: Callable[[str], None]) -> None:
        """Send one batch at a time, so that a reviewer's decision never waits behind more than one."""
        producer, decisions = create_producer(self._kafka), islice(self.iter_decisions(), limit)
        while batch := list(islice(decisions, throttle.wait_for_capacity(self._index.poll_records))):
            send_records(producer, [decision_record(self._kafka.decisions_topic, decision) for decision in batch])
            while True:
                statuses = wait_for_statuses(self._index, batch, _STATUS_TIMEOUT_SECONDS)
                if not (waiting_count := sum(status.result == "waiting" for status in statuses)):
                    break
                report(f"Waiting for the workers of group {self._kafka.group} to finish {waiting_count} document(s)")
            self.counts.update(_COUNT_BY_RESULT.get(each.result, each.result) for each in statuses)
            self._count_ignored(batch)
            throttle.record_batch(len(batch))

    def _count_ignored(self, batch: Sequence[Decision]) -> None:
        if self.counts.pop("ignored", 0):
            sql = "SELECT why FROM decisions JOIN ignored USING (offset) WHERE id IN (SELECT value FROM json_each(?))"
            causes = Counter(
                row[0] for row in self._index.fetch_rows(sql, [dumps([each.id for each in batch]).decode()])
            )
            self.counts["document_expired"] += causes["no_document"]
            if causes.keys() - {"no_document", "already_decided"}:
                raise SettingsError(
                    "The workers run another version of the schema, or of strictstream, than this command. "
                    "Deploy the same one to every worker, then run it again."
                )

    def _select_event(self, record: Record) -> Event | None:
        selection = self._selection
        schema = read_event_schema(record)
        if (
            record.text_header("ce_source") != f"/strictstream/{quote(self._kafka.group)}"
            or record.value is None
            or schema not in selection.schema_versions
            or selection.tenant not in (None, record.text_header("ce_tenant") or self._index.original_tenant)
            or record.timestamp < selection.since
        ):
            return None
        event: Event = self._decode_event(record.value or b"")
        is_outdated = event["schema_version"] != selection.schema_versions[schema]
        return event if is_outdated or record.timestamp < selection.unchanged_before else None

    def _plan_decision(self, record: Record, event: Event) -> Decision | str | None:
        """Return the decision, the name of the count to skip `event` under, or None if it is superseded."""
        history = self._histories.get_history(event["id"]).select_tenant(get_event_context(event).get(TENANT))
        current, source = history.get_current_event(event["schema"]), parse_source(event).position
        if current is None or current.position != record.position:
            return None
        is_discarded = any(
            each.source == source and each.result == "discarded" and each.replays > current.replays
            for each in history.outcomes
        )
        if event["reviewed_by"] or is_discarded or self._has_verdict(event):
            return "settled_by_reviewer"
        if (document := self._find_document(history, source)) is None:
            return "document_expired"
        try:
            decision = self._planner.build_correction(event, document, self._by, schema=event["schema"])
        except StaleHistoryError:
            return "in_review"
        version = self._selection.schema_versions[event["schema"]]
        is_unchanged = event["schema_version"] == version
        return replace(
            decision, action="backfill", model=self._model, schema_version=version, skip_templates=is_unchanged
        )

    def _has_verdict(self, event: Event) -> bool:
        sql = "SELECT samples.partition, samples.offset FROM verdicts CROSS JOIN samples USING (sample) WHERE id = ?"
        for partition, offset in self._index.fetch_rows(sql, [event["id"]]):
            record = self._index.fetch_record(Position(self._kafka.audit_topic, partition, offset))
            sample = read_audit(record) if record else None
            if isinstance(sample, AuditSample) and parse_source(sample.event) == parse_source(event):
                return True
        return False

    def _find_document(self, history: DocumentHistory, source: Position) -> Position | None:
        """Return the position of the input record or, if that has expired, of its copy in a dead letter."""
        if source.offset >= self._input_starts.get((source.topic, source.partition), source.offset + 1):
            return source
        return next((each.position for each in history.list_outcomes("dead_letter") if each.source == source), None)
