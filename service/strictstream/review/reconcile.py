"""Verify from Kafka alone that each input record has exactly one outcome."""

import gc
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter

from strictstream.review.reconcile_store import ReconcileStore, RecordState
from strictstream.stream.records import FOLLOW_UP_ACTIONS, Position
from strictstream.stream.settings import KafkaSettings

CATEGORIES = (
    "events",
    "open_letters",
    "settled_letters",
    "duplicates",
    "tombstones",
    "irrelevant",
    "pending",
    "unverifiable",
)
VIOLATIONS = ("missing", "doubled")
_MAX_EXAMPLES = 20
_CATEGORY_BY_KIND = {
    "event": "events",
    "duplicate": "duplicates",
    "tombstone": "tombstones",
    "irrelevant": "irrelevant",
}
# A split record has the first of these that any of its segments has.
_SEGMENT_PRECEDENCE = (
    "doubled",
    "missing",
    "unverifiable",
    "open_letters",
    "settled_letters",
    "events",
    "duplicates",
    "irrelevant",
)


@dataclass(frozen=True, slots=True)
class Reconciliation:
    """Each input record is in exactly one of the first ten counts."""

    events: int = 0  # Published without a dead letter, and possibly corrected since.
    open_letters: int = 0
    settled_letters: int = 0
    duplicates: int = 0
    tombstones: int = 0
    irrelevant: int = 0
    pending: int = 0
    unverifiable: int = 0
    missing: int = 0
    doubled: int = 0
    corrections: int = 0  # Revisions that correct or retract an event.
    repeated: int = 0  # Events that repeat the `ce_id` of an event from another input record.
    out_of_order: int = 0  # Events that follow that of a later record with the same key.
    unreadable: int = 0  # Unparsable records in the output topics.
    earlier_topic_outcomes: int = 0  # Outcomes of a deleted input topic of the same name; they are left out.
    examples: dict[str, list[str]] = field(default_factory=dict)  # The first input positions of each violation.

    @property
    def records(self) -> int:
        return sum(getattr(self, name) for name in CATEGORIES + VIOLATIONS)

    @property
    def ok(self) -> bool:
        return not (self.missing or self.doubled or self.repeated or self.out_of_order)


@contextmanager
def _disable_gc() -> Iterator[None]:
    """Millions of short-lived, acyclic records would trigger many useless collections."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def reconcile_topics(
    kafka: KafkaSettings, progress: Callable[[int, int], None] = lambda done, total: None, *, unwraps_json: bool = False
) -> Reconciliation:
    """Block until the topics are read. Workers may be running; records produced meanwhile are ignored.

    `unwraps_json` says that workers read documents out of a JSON wrapper.
    """
    with closing(ReconcileStore(kafka)) as store, _disable_gc():
        store.load_topics(progress)
        counts = Counter(earlier_topic_outcomes=store.drop_earlier_topic_outcomes(unwraps_json=unwraps_json))
        counts["corrections"] = store.count_corrections()
        counts["events"] = store.select_all_but_plain_events()
        suspects = []
        for position, rows in groupby(store.iter_selected(), itemgetter(0, 1)):
            category = _classify_record(rows, store)
            if category in VIOLATIONS:
                suspects.append(position)
            else:
                counts[category] += 1

        # Topics are read at different times, so a transaction may have been read partially; read the rest.
        violations: dict[str, list[tuple[int, int]]] = {"missing": [], "doubled": []}
        if suspects:
            store.load_later_outcomes()
            store.select_records(suspects)
            for position, rows in groupby(store.iter_selected(), itemgetter(0, 1)):
                counts[category := _classify_record(rows, store)] += 1
                violations.get(category, []).append(position)

        violations |= {"repeated": store.find_repeated(), "out_of_order": store.find_out_of_order()}
        counts.update({name: len(violations[name]) for name in ("repeated", "out_of_order")})
        for partition, expired, unprocessed in store.find_expired():
            counts.update(unverifiable=expired, missing=len(unprocessed))
            violations["missing"] += [(partition, offset) for offset in unprocessed[:_MAX_EXAMPLES]]
        examples = {
            name: [str(Position(kafka.input_topic, *position)) for position in positions[:_MAX_EXAMPLES]]
            for name, positions in violations.items()
            if positions
        }
        return Reconciliation(**counts, unreadable=store.unreadable, examples=examples)


def _classify_record(rows: Iterable[RecordState], store: ReconcileStore) -> str:
    """Return an input record's category or violation. Each segment of a split record must have its own outcome."""
    rows_by_segment: defaultdict[str | None, list[RecordState]] = defaultdict(list)
    for row in rows:
        rows_by_segment[row.segment].append(row)
    shared_rows = rows_by_segment.pop(None, [])
    if not rows_by_segment:
        return _classify_document(shared_rows, store)
    count, *other_counts = {str(segment).partition("/")[2] for segment in rows_by_segment}
    if other_counts or not count.isdecimal():
        return "doubled"
    categories = {
        _classify_document(shared_rows + rows_by_segment[f"{index}/{count}"], store)
        for index in range(min(int(count), len(rows_by_segment) + 1))
    }
    if "pending" in categories:
        categories.add("missing")  # All segments are in one transaction.
    return next((name for name in _SEGMENT_PRECEDENCE if name in categories), "doubled")


def _classify_document(rows: Iterable[RecordState], store: ReconcileStore) -> str:
    """Follow one document's outcomes and decisions, and return its category or violation."""
    record = None
    outcomes: dict[int, RecordState] = {}  # By `replays`.
    settlements: dict[str | None, RecordState] = {}  # By dead letter id.
    follow_ups: dict[int, RecordState] = {}  # Corrections and reopenings, by the `replays` of their outcome.
    for row in rows:
        if row.kind == "input":
            record = row
        elif row.kind == "settled":
            if settlements.setdefault(row.letter, row) is not row:
                return "doubled"
        elif row.kind in FOLLOW_UP_ACTIONS:
            if row.result != "duplicate" and follow_ups.setdefault(row.replays, row) is not row:
                return "doubled"
        elif outcomes.setdefault(row.replays, row) is not row:
            return "doubled"
    if store.has_purged:
        _restore_purged(outcomes, settlements)

    if (last := outcomes.pop(0, None)) is None:
        if record and not (outcomes or settlements or store.is_done(record.partition, record.offset)):
            return "pending"
        return _classify_lost(record.at if record else 0, store)
    category = _CATEGORY_BY_KIND.get(last.kind, "settled_letters")
    while True:
        link = settlements.get(last.letter) if last.kind == "letter" else None
        if last.kind == "letter" and link is None:
            return "doubled" if outcomes else "open_letters"
        if link is None or link.result not in ("event", "dead_letter", "split"):
            link = follow_ups.get(last.replays + 1)
        if link is None:
            return "doubled" if outcomes else category
        if (last := outcomes.pop(last.replays + 1, None)) is None:
            return _classify_lost(link.at, store)


def _restore_purged(outcomes: dict[int, RecordState], settlements: dict[str | None, RecordState]) -> None:
    """Add each purged dead letter to `outcomes`, from its ledger entry."""
    retained = {each.letter for each in outcomes.values()}
    for index, settlement in enumerate(sorted(settlements.values(), key=lambda each: each.at)):
        if settlement.letter not in retained:
            replays = settlement.replays - 1 if settlement.replays else index  # Version 0.1.0 did not record it.
            outcomes.setdefault(replays, settlement._replace(kind="letter", replays=replays))


def _classify_lost(since: float, store: ReconcileStore) -> str:
    return "unverifiable" if since <= store.expired_until else "missing"
