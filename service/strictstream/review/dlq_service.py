"""The logic of `dlq`, `status`, `correct` and `retract`: select dead letters, build decisions and send them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from strictstream.core.errors import SettingsError, StrictstreamError
from strictstream.core.outcome import Problem, Reason
from strictstream.review.decisions import DecisionStatus, build_decision, send_throttled, wait_for_statuses
from strictstream.review.history import DocumentHistory, HistoryRepository
from strictstream.review.index import OnProgress, ReviewIndex
from strictstream.review.repository import DeadLetter, DeadLetterFilter, DeadLetterRepository
from strictstream.review.revisions import RevisionPlanner
from strictstream.review.settings import get_local_user, require_configured
from strictstream.settings import Settings
from strictstream.stream.kafka.clients import create_producer
from strictstream.stream.records import Action, Decision, Position, dumps

if TYPE_CHECKING:
    from strictstream.review.corrections import Correction, ReviewItem

_UNTHROTTLED_RATE = 20_000  # Decisions per second, for those that need no model call.


@dataclass(frozen=True, slots=True)
class ValueEdits:
    file: Path | None  # All the values, as JSON.
    assignments: Sequence[str]
    override_grounding: bool
    override_reason: str | None


@dataclass(slots=True)
class DecisionBatch:
    dead_letters: list[DeadLetter]
    by_name: bool = True  # False if a filter selected them.
    skipped: Counter[str] = field(default_factory=Counter)
    decisions: list[Decision] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    overridable: bool = False  # `--override-grounding` would clear `problems`.
    statuses: list[DecisionStatus] | None = None  # None until the batch is sent.

    @property
    def ok(self) -> bool:
        """With a filter, losing to another reviewer's decision is not a failure."""
        failures = {status.result for status in self.statuses or [] if not status.ok}
        return not (self.problems or (failures if self.by_name else failures - {"lost"}))

    def skip_unreplayable(self, max_replays: int) -> None:
        candidates, self.dead_letters = self.dead_letters, []
        for dead_letter in candidates:
            if dead_letter.reason == Reason.CONFLICT:
                self.skipped["conflicts"] += 1
            elif dead_letter.replays >= max_replays:
                self.skipped["replayed_too_often"] += 1
            else:
                self.dead_letters.append(dead_letter)


class DlqService:
    """Methods import the document and schema modules lazily, because those are slow to load."""

    def __init__(
        self, settings: Settings, index: ReviewIndex, reviewer: str | None, sync_documents: Callable[[], None]
    ) -> None:
        """`sync_documents` indexes the events. It is slow the first time, so it is called only where needed."""
        self.settings = settings
        self.repository = DeadLetterRepository(index)
        self.histories = HistoryRepository(index)
        self.index = index
        self._planner = RevisionPlanner(index)
        self._sync_documents = sync_documents
        self.reviewer = reviewer or get_local_user()

    def select_batch(self, names: Sequence[str] | None, filters: DeadLetterFilter, select_all: bool) -> DecisionBatch:
        """Snapshot the open dead letters, so that a replay which fails again is not selected twice."""
        if bool(names) == (select_all or filters != DeadLetterFilter()):
            raise SettingsError("Either name dead letters, or select them with --all or a filter such as --reason")
        if not names:
            return DecisionBatch(list(self.repository.iter_matching(filters)), by_name=False)
        return DecisionBatch(list({each.letter: each for each in map(self._find_open, names)}.values()))

    def plan_replays(self, batch: DecisionBatch, max_replays: int | None, **details: Any) -> None:
        require_configured("model", details["model"] or None, [entry.model for entry in self.settings.models])
        if details["schema"]:
            from strictstream.bootstrap import load_schemas

            require_configured("schema", details["schema"], [schema.name for schema in load_schemas(self.settings)])
        is_single = batch.by_name and len(batch.dead_letters) == 1
        if (details["as_revision"] and not batch.by_name) or (details["new_id"] and not is_single):
            raise SettingsError("--as-revision needs named conflicts, and --new-id exactly one")
        if not batch.by_name:
            batch.skip_unreplayable(max_replays or self.settings.review.max_replays)
        self.plan_decisions(batch, "replay", **details)

    def plan_decisions(self, batch: DecisionBatch, action: Action, **details: Any) -> None:
        build: Callable[..., Decision] = build_decision
        if details.get("new_id") or details.get("as_revision"):
            self._sync_documents()
            build = self._planner.build_conflict_decision
        batch.decisions = [build(each, action, self.reviewer, **details) for each in batch.dead_letters]

    def plan_reopenings(self, names: Sequence[str], note: str | None) -> DecisionBatch:
        self._sync_documents()
        batch = DecisionBatch(list({each.letter: each for each in map(self.repository.find_by_name, names)}.values()))
        batch.decisions = [
            build_decision(each, "resume", self.reviewer, note=note)
            if each.state == "held"
            else self._planner.build_reopening(each, self.reviewer, note=note)
            for each in batch.dead_letters
        ]
        return batch

    async def plan_resolution(self, name: str, schema: str | None, edits: ValueEdits, **details: Any) -> DecisionBatch:
        batch = DecisionBatch([self._find_open(name)])
        item, correction = await self._check_edits(batch, batch.dead_letters[0], schema, edits)
        if not batch.problems:
            self.plan_decisions(batch, "resolve", **correction.to_decision_fields(item), **details)
        return batch

    async def plan_correction(
        self, id: str, schema: str | None, tenant: str | None, edits: ValueEdits, **details: Any
    ) -> DecisionBatch:
        batch = DecisionBatch([])
        item, correction = await self._check_edits(batch, self._find_current_event(id, schema, tenant), None, edits)
        if not batch.problems and item.event:
            if not (correction.changes or item.event.get("retracted")):
                raise SettingsError("These are the published values; change one with --set or --data")
            details |= correction.to_decision_fields(item)
            batch.decisions = [
                self._planner.build_correction(item.event, item.source.position, self.reviewer, **details)
            ]
        return batch

    async def plan_retraction(self, id: str, schema: str | None, tenant: str | None, note: str) -> DecisionBatch:
        from strictstream.review.corrections import open_corrections

        async with open_corrections(self.settings, self.index) as corrections:
            item = await corrections.load_item(self._find_current_event(id, schema, tenant))
        assert item.event
        return DecisionBatch([], decisions=[self._planner.build_retraction(item.event, self.reviewer, note=note)])

    def _find_current_event(self, id: str, schema: str | None, tenant: str | None) -> Position:
        history = self.find_history(id, tenant)
        events = [each for each in history.list_current_events() if schema in (None, each.schema)]
        events = [each for each in events if tenant in (None, each.tenant or self.index.original_tenant or "")]
        if len(events) > 1:
            scopes = ", ".join("/".join(filter(None, (each.tenant, each.schema))) for each in events[:10])
            raise SettingsError(f"{id!r} names {len(events)} events ({scopes}); choose one with --schema or --tenant")
        if not events or events[0].position is None:
            hint = "".join(f" It was published as {other!r}." for other in history.published_ids)
            if history.segments:
                hint += f" Name one of its segments, such as {history.segments[0].id!r}."
            raise SettingsError(f"{id!r} has no event in the output topic; its state is {history.state}.{hint}")
        return events[0].position

    def find_history(self, id: str, tenant: str | None) -> DocumentHistory:
        """Ignore case if that leaves one id. The result is falsy for an unknown id."""
        self._sync_documents()
        matching = self.histories.list_matching(id)
        history = self.histories.get_history(matching[0].id if len(matching) == 1 else id, tenant)
        return replace(history, segments=self.histories.list_segments(history.id, tenant))

    def send_batch(self, batch: DecisionBatch, timeout: float, progress: OnProgress, rate: float = 0) -> None:
        """Send `rate` decisions per second (0: unthrottled), then wait up to `timeout` seconds for results."""
        if batch.decisions:
            producer, topic = create_producer(self.settings.kafka), self.settings.kafka.decisions_topic
            send_throttled(producer, topic, batch.decisions, rate or _UNTHROTTLED_RATE, progress)
        batch.statuses = wait_for_statuses(self.index, batch.decisions, timeout)

    async def describe_dead_letter(self, name: str) -> dict[str, Any]:
        """Return the dead letter's report with its state, decision history and document text."""
        from strictstream.review.corrections import open_corrections

        dead_letter = self.repository.find_by_name(name)
        if dead_letter.conflict_id or dead_letter.state == "settled":
            self._sync_documents()
        async with open_corrections(self.settings, self.index) as corrections:
            item = await corrections.load_item(dead_letter)
            assert item.report
            earlier = await corrections.load_conflicting(item.report)
            event = await corrections.fetch_published_event(item.report)
        return {
            **orjson.loads(dumps(item.report)),
            "state": dead_letter.state,
            "cause": dead_letter.cause,
            "history": list(
                map(
                    asdict,
                    self.histories.list_decisions(self.histories.get_history(dead_letter.id, dead_letter.tenant)),
                )
            ),
            "published": event and {name: event[name] for name in ("id", "revision", "data")},
            "text": item.source.entities.text.content,
            "why_no_text": item.source.error,
            "earlier_text": earlier and earlier.source.entities.text.content,
            "earlier_summary": earlier and earlier.summary,
        }

    async def _check_edits(
        self, batch: DecisionBatch, entry: DeadLetter | Position, schema: str | None, edits: ValueEdits
    ) -> tuple[ReviewItem, Correction]:
        """Apply `edits` to the values of `entry`, and record in `batch` the problems that block publishing."""
        from strictstream.review.corrections import open_corrections
        from strictstream.review.edits import apply_assignment, read_values, reject_unknown_keys

        async with open_corrections(self.settings, self.index) as corrections:
            item = await corrections.load_item(entry)
            target = corrections.get_schema(schema or item.schema)
            data = read_values(edits.file) if edits.file else item.draft or {}
            for assignment in edits.assignments:
                data = apply_assignment(target.root, data, assignment, item.source.entities)
            correction = await corrections.check_values(item, target, data, edits.override_reason)
        if edits.file:
            reject_unknown_keys(target.root, data, correction.data)
        batch.problems = correction.problems + ([] if edits.override_grounding else correction.ungrounded)
        batch.overridable = not correction.problems
        return item, correction

    def _find_open(self, name: str) -> DeadLetter:
        dead_letter = self.repository.find_by_name(name)
        if not dead_letter.is_undecided:
            raise StrictstreamError(self.repository.format_decided(dead_letter))
        return dead_letter
