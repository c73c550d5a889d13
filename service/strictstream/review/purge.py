"""Delete settled dead letters, with their decisions, labelled cases and template samples.

Kafka deletes only the start of a partition. So workers first move each open or held dead letter that is in the way to
the end of its topic. A move is a decision, so of it and a reviewer's concurrent decision only the first takes effect.
"""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace

from confluent_kafka import KafkaException, TopicPartition

from strictstream.review.cases import CaseCatalog
from strictstream.review.decisions import build_decision, wait_for_statuses
from strictstream.review.index import ReviewIndex
from strictstream.review.outcome_index import parse_timestamp
from strictstream.review.repository import DeadLetterRepository
from strictstream.review.template_records import delete_template_records, read_template_records
from strictstream.stream.kafka.clients import REQUEST_SECONDS, create_admin, create_producer, send_records
from strictstream.stream.kafka.reader import read_all
from strictstream.stream.kafka.topics import translate_kafka_error
from strictstream.stream.records import (
    DECISIONS_PARTITION,
    Decision,
    FormatError,
    case_deletion,
    decision_record,
    new_token,
    read_report,
)

# A discarded dead letter is kept while its reopening waits for a worker.
_SELECT_DEAD_LETTERS = """
SELECT partition, offset, letter, document, settled.tenant, state IN ('open', 'held') AS is_movable,
action IS 'move' AS is_moved, coalesce(settled.at < ?1, 0) AND NOT EXISTS (
    SELECT 1 FROM decisions WHERE dead_letter = letters.letter AND action = 'reopen'
    AND decisions.letter NOT IN (SELECT letter FROM settled) AND offset NOT IN (SELECT offset FROM ignored)
) AS is_expired FROM letters LEFT JOIN settled USING (letter)
UNION ALL SELECT partition, offset, NULL, NULL, NULL, 0, 0, 0 FROM unread WHERE topic = ?2 ORDER BY 1, 2
"""
# A move is kept until its copy is indexed, and so is the hold on that copy, which precedes it.
_SELECT_DECISIONS = """
SELECT offset, dead_letter, letter IS NULL AS is_annotation, decisions.action = 'move' AS is_move, (
    CASE WHEN settled.at IS NULL THEN why IS NOT NULL
    ELSE settled.at < ?1 AND (why IS NOT NULL OR decision = offset) AND (settled.action != 'move'
        OR next_letter IN (SELECT letter FROM letters) OR next_letter IN (SELECT letter FROM settled)) END
) AS is_expired FROM decisions LEFT JOIN settled USING (letter) LEFT JOIN ignored USING (offset)
UNION ALL SELECT offset, NULL, 0, 0, offset IN (SELECT offset FROM ignored) FROM unread
WHERE topic = ?2 AND partition = ?3 ORDER BY 1
"""


@dataclass(slots=True)
class PurgePlan:
    documents: list[tuple[str, str | None]] = field(default_factory=list)  # The id and tenant of each dead letter.
    decision_count: int = 0
    case_ids: list[str] = field(default_factory=list)
    sample_ids: list[str] = field(default_factory=list)
    moved_count: int = 0
    blocked_count: int = 0  # Dead letters that are old enough, but follow a record that is kept.
    blockers: set[str] = field(default_factory=set)  # The first such record of a partition: an id, or a position.
    movable_blockers: set[str] = field(default_factory=set)  # Moving these dead letters lets more be deleted.
    start_offsets: dict[tuple[str, int], int] = field(default_factory=dict)  # The first to keep, by partition.


def purge_dead_letters(
    index: ReviewIndex, settled_before: float, reviewer: str, timeout: float, *, dry_run: bool
) -> PurgePlan:
    """Wait up to `timeout` seconds for the moves. A dead letter that is not moved by then keeps those after it."""
    moving: set[str] = set()
    while (plan := _plan_deletions(index, settled_before, moving)).movable_blockers:
        moving |= plan.movable_blockers
    if moving and not dry_run:
        moved_count = _move_dead_letters(index, moving, reviewer, timeout)
        plan = replace(_plan_deletions(index, settled_before, ()), moved_count=moved_count)
    else:
        plan.moved_count = len(moving)
    documents = set(plan.documents)
    plan.case_ids = [
        case.id
        for case in CaseCatalog(index.kafka).read_summaries().values()
        if (case.document_id, case.tenant) in documents and parse_timestamp(case.at) < settled_before
    ]
    plan.sample_ids = _list_samples(index, plan)
    if not dry_run:
        _delete_records(index, plan)
    return plan


def _list_samples(index: ReviewIndex, plan: PurgePlan) -> list[str]:
    """A dead letter has a template sample if it was a conflict, or if a replay published it."""
    samples = [record for record in read_template_records(index.kafka).values() if record.kind == "sample"]
    topic, hashes = index.kafka.dead_letter_topic, set[str]()
    for record in read_all(index.kafka, [topic]) if samples and plan.documents else ():
        if record.offset < plan.start_offsets.get((topic, record.partition), 0):
            with suppress(FormatError):
                hashes.add(read_report(record).source.sha256)
    return [sample.id for sample in samples if sample.sha256 in hashes]


def _plan_deletions(index: ReviewIndex, settled_before: float, moving: Collection[str]) -> PurgePlan:
    """Assume that the dead letters in `moving` are already moved."""
    topic, plan = index.kafka.dead_letter_topic, PurgePlan()
    first_kept: dict[int, str] = {}
    is_movable_by_kept: dict[str, bool] = {}
    preceding = defaultdict[int, list[str]](list)  # By partition: the kept dead letters since the last expired one.
    stuck_partitions: set[int] = set()  # They have a kept record that cannot be moved.
    rows = index.fetch_rows(_SELECT_DEAD_LETTERS, [settled_before, topic])
    for partition, offset, letter, document, tenant, is_movable, is_moved, is_expired in rows:
        is_moved = is_moved or letter in moving
        if (is_expired or is_moved) and partition not in first_kept:
            plan.start_offsets[topic, partition] = offset + 1
            plan.documents += [] if is_moved else [(document, tenant)]
            continue
        name = letter or f"{topic}:{partition}:{offset}"
        is_movable_by_kept[name] = is_movable and not is_moved
        blocker = first_kept.setdefault(partition, name)
        if is_expired and not is_moved:
            plan.blockers.add(blocker)
            plan.blocked_count += 1
        if is_expired or is_moved:
            plan.movable_blockers.update(() if partition in stuck_partitions else preceding.pop(partition, ()))
        elif is_movable:
            preceding[partition].append(letter)
        else:
            stuck_partitions.add(partition)
    _plan_decision_deletions(index, settled_before, is_movable_by_kept, plan)
    return plan


def _plan_decision_deletions(
    index: ReviewIndex, settled_before: float, is_movable_by_kept: dict[str, bool], plan: PurgePlan
) -> None:
    """Workers derive the winner from the decisions topic, so it keeps every decision on a remaining dead letter."""
    topic, annotated = index.kafka.decisions_topic, set[str]()
    rows = index.fetch_rows(_SELECT_DECISIONS, [settled_before, topic, DECISIONS_PARTITION])
    for count, (offset, dead_letter, is_annotation, is_move, is_expired) in enumerate(rows, 1):
        if is_annotation and is_movable_by_kept.get(dead_letter):
            annotated.add(dead_letter)
        elif dead_letter in is_movable_by_kept or not (is_expired or is_annotation):
            break
        elif annotated and not (is_annotation or is_move):
            plan.movable_blockers |= annotated
        elif not (annotated or is_annotation):  # Only a later decision shows that workers have consumed a hold.
            plan.start_offsets[topic, DECISIONS_PARTITION], plan.decision_count = offset + 1, count


def _move_dead_letters(index: ReviewIndex, letters: Collection[str], reviewer: str, timeout: float) -> int:
    """Return the number that workers moved. A hold is sent before its copy exists, so the copy is never open."""
    repository, holds, moves = DeadLetterRepository(index), list[Decision](), list[Decision]()
    sql = "SELECT by, note, at FROM decisions WHERE dead_letter = ? AND action = 'hold' ORDER BY offset DESC LIMIT 1"
    for dead_letter in filter(None, map(repository.get, sorted(letters))):
        moves.append(build_decision(dead_letter, "move", reviewer, next_letter=(next_letter := new_token())))
        if dead_letter.state == "held":
            by, note, at = index.fetch_rows(sql, [dead_letter.letter])[0]
            holds.append(build_decision(replace(dead_letter, letter=next_letter), "hold", by, note=note, at=at))
    outgoing = [decision_record(index.kafka.decisions_topic, decision) for decision in holds + moves]
    send_records(create_producer(index.kafka), outgoing)
    return sum(status.result == "dead_letter" for status in wait_for_statuses(index, moves, timeout))


def _delete_records(index: ReviewIndex, plan: PurgePlan) -> None:
    """Delete dead letters and then decisions last, so that a rerun completes an interrupted purge."""
    kafka = index.kafka
    send_records(create_producer(kafka), [case_deletion(kafka.cases_topic, id) for id in plan.case_ids])
    delete_template_records(kafka, plan.sample_ids)
    admin = create_admin(kafka)
    for (topic, partition), offset in plan.start_offsets.items():
        try:
            request = [TopicPartition(topic, partition, offset)]
            for deletion in admin.delete_records(request, request_timeout=3 * REQUEST_SECONDS).values():
                deletion.result()
        except KafkaException as error:
            raise translate_kafka_error(error, f"delete records from {topic}") from None
    index.prune_expired()
