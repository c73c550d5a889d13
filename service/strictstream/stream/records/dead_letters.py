"""The dead letter: the unchanged input record, with a report in a header."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from strictstream.core.outcome import Attempt, Evidence, Failed, Problem, Reason, Usage
from strictstream.core.segment import Segment
from strictstream.stream.records.codec import FormatError, Outgoing, Record, Source, dumps, loads, new_token, now

REASON_HEADER = "dlq.reason"
REPORT_HEADER = "dlq.report"


@dataclass(frozen=True, slots=True)
class Conflict:
    """The earlier document that owns the id or the business key."""

    on: Literal["id", "business_key"]
    id: str
    source: Source


@dataclass(slots=True, kw_only=True)
class Report:
    version: Literal[1] = 1
    letter: str = field(default_factory=new_token)  # The dead letter id. A repeated failure gets a new one.
    id: str
    reason: Reason
    source: Source
    group: str = ""  # The consumer group that wrote it.
    at: str = field(default_factory=now)
    schema: str
    model: str | None = None
    errors: list[Problem]
    attempts: list[Attempt] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)  # Of this pass only, so that sums over topics are correct.
    replays: int = 0
    draft: Any = None
    evidence: dict[str, Evidence] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    score: float | None = None
    conflict: Conflict | None = None
    revision: int = 1
    compared_with: list[Source] = field(default_factory=list)  # Conflicts that a reviewer has already decided.
    traceparent: str | None = None
    shortened: bool = False  # The report was truncated to fit the topic.
    pointer: bool = False  # The dead letter omits the document; read it at `source`.
    context: dict[str, str] = field(default_factory=dict)
    segment: Segment | None = None
    needs_classification: bool = False  # `schema` is only a suggestion, so a replay that names none classifies again.
    input_topic_id: str | None = None  # Of the topic in `source`, if known.


def build_report(id: str, source: Source, outcome: Failed) -> Report:
    return Report(
        id=id,
        reason=outcome.reason,
        source=source,
        schema=outcome.schema,
        model=outcome.model,
        errors=outcome.problems,
        attempts=outcome.attempts,
        usage=outcome.usage,
        draft=outcome.draft,
        evidence=outcome.evidence,
        scores=outcome.scores,
        score=outcome.score,
    )


def read_report(letter: Record) -> Report:
    return loads(Report, letter.header(REPORT_HEADER))


def _iter_truncated_reports(report: Report) -> Iterator[Report]:
    """Yield `report`, then increasingly truncated copies, dropping the least useful fields first."""
    yield report
    for length in (4000, 200):
        attempts = [replace(attempt, reply=attempt.reply[:length], problems=[]) for attempt in report.attempts]
        errors = [replace(error, message=error.message[:length], path=error.path[:200]) for error in report.errors[:50]]
        report = replace(report, attempts=attempts, errors=errors, shortened=True)
        yield report
    yield (report := replace(report, attempts=[], evidence={}, scores={}, score=None))
    yield replace(
        report, draft=None, errors=report.errors[:1], schema=report.schema[:200], model=None, traceparent=None
    )


def _iter_candidates(original: Record, report: Report) -> Iterator[tuple[Record, Report]]:
    yield from ((original, variant) for variant in _iter_truncated_reports(report))
    without_value = original._replace(value=None)
    for retained in (
        without_value,
        without_value._replace(headers=()),
        without_value._replace(headers=(), key=report.letter.encode()),
    ):
        yield from ((retained, variant) for variant in _iter_truncated_reports(replace(report, pointer=True)))


def dead_letter(topic: str, original: Record, report: Report, max_bytes: int) -> Outgoing:
    """Build the least truncated dead letter that fits `max_bytes` and whose report is not too nested to parse."""
    for retained, variant in _iter_candidates(original, report):
        with suppress(FormatError):
            headers = [header for header in retained.headers if header[0] not in (REASON_HEADER, REPORT_HEADER)]
            headers += [(REASON_HEADER, variant.reason.encode()), (REPORT_HEADER, serialized := dumps(variant))]
            letter = Outgoing(topic, retained.key, retained.value, headers)
            if letter.size <= max_bytes and loads(Report, serialized):
                return letter
    raise FormatError(f"No dead letter for {report.source.position} fits the topic {topic}")
