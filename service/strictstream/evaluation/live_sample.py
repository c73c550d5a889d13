"""Samples the input topic, and labels each record with its published event. It joins no group and writes nothing."""

import random
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple
from urllib.parse import quote

import orjson

from strictstream.core.context import ContextSources
from strictstream.core.datasets import Case
from strictstream.core.errors import SettingsError
from strictstream.core.json_codec import decode_json
from strictstream.registry.avro import restore_event_data
from strictstream.registry.decoder import create_event_decoder
from strictstream.schema import Schema
from strictstream.settings import Settings
from strictstream.stream.kafka.clients import create_admin
from strictstream.stream.kafka.reader import RecordFetcher, read_all
from strictstream.stream.kafka.topics import list_offsets, list_partitions
from strictstream.stream.records import REPORT_HEADER, Position, Record, read_event_schema
from strictstream.stream.settings import KafkaSettings

# An offset may be a transaction marker, a duplicate, spam or a pending record, none of which is a case.
_CANDIDATES_PER_CASE = 20


@dataclass(frozen=True, slots=True)
class RecordCase(Case):
    value: bytes = b""
    content_type: str | None = None
    sha256: str | None = None  # Of the document from which `expected` was extracted.


class LiveSample(NamedTuple):
    cases: list[RecordCase]
    warnings: list[str]


class _Outcome(NamedTuple):
    rank: int  # The event's revision, or 0 for a dead letter.
    schema: str
    is_split: bool
    event: Record | None


def sample_input_topic(settings: Settings, size: int, schemas: Mapping[str, Schema]) -> LiveSample:
    """Return up to `size` random records that have an event or a dead letter. A dead letter gives no labels."""
    kafka = settings.kafka
    candidates = _select_positions(kafka, size * _CANDIDATES_PER_CASE)
    outcomes = _find_outcomes(kafka, set(map(str, candidates)))
    selected: dict[Position, _Outcome] = {}
    skipped: Counter[str] = Counter()
    for position in candidates:
        if len(selected) < size and (outcome := outcomes.get(str(position))):
            if outcome.is_split:
                skipped["were split into segments"] += 1
            elif outcome.schema not in schemas:
                skipped[f"have the schema {outcome.schema}, which is not configured"] += 1
            else:
                selected[position] = outcome
    with RecordFetcher(kafka) as fetcher:
        records = fetcher.fetch_records(selected)
    decode_event, context_sources = create_event_decoder(settings.registry), ContextSources(settings.documents.context)

    def build_case(record: Record, outcome: _Outcome) -> RecordCase:
        event = decode_event(outcome.event.value or b"") if outcome.event else None
        if event and outcome.event and outcome.event.text_header("content-type") == "application/avro":
            event["data"] = restore_event_data(schemas[outcome.schema], event["data"])
        return RecordCase(
            id=str(record.position),
            expected=event and decode_json(orjson.dumps(event["data"]).decode()),  # A label's fractions are Decimal.
            schema=outcome.schema,
            context=context_sources.read_headers(record.text_header),
            value=record.value or b"",
            content_type=record.text_header("content-type"),
            sha256=event and event["source"]["sha256"],
        )

    cases = [build_case(records[position], outcome) for position, outcome in selected.items() if position in records]
    if not cases:
        raise SettingsError(
            f"no sampled record of {kafka.input_topic} has a comparable outcome in the group {kafka.group}"
        )
    warnings = [f"{count} sampled records were skipped: they {cause}" for cause, count in skipped.items()]
    if len(cases) < size:
        warnings.append(f"only {len(cases)} sampled records have an event or a dead letter")
    return LiveSample(cases, warnings)


def _select_positions(kafka: KafkaSettings, count: int) -> list[Position]:
    """The seed is constant, so that an unchanged topic gives the same sample."""
    admin = create_admin(kafka)
    if not (partitions := sorted(list_partitions(admin, [kafka.input_topic]))):
        raise SettingsError(f"the topic {kafka.input_topic} (kafka.input_topic) does not exist")
    starts, ends = (list_offsets(admin, partitions, end=end) for end in (False, True))
    bounds = [0, *accumulate(ends[key] - starts[key] for key in partitions)]
    positions = []
    for index in random.Random(0).sample(range(bounds[-1]), min(count, bounds[-1])):
        key = partitions[slot := bisect_right(bounds, index) - 1]
        positions.append(Position(*key, starts[key] + index - bounds[slot]))
    return positions


def _find_outcomes(kafka: KafkaSettings, positions: set[str]) -> dict[str, _Outcome]:
    """Return the event with the highest revision, or else a dead letter, for each of `positions` that has one."""
    outcomes: dict[str, _Outcome] = {}
    source = f"/strictstream/{quote(kafka.group)}"
    for record in read_all(kafka, [*kafka.event_topics, kafka.dead_letter_topic]):
        if record.topic == kafka.dead_letter_topic:
            if (report := orjson.loads(record.header(REPORT_HEADER) or b"{}")).get("group") != kafka.group:
                continue
            position = "{topic}:{partition}:{offset}".format_map(report["source"])
            outcome = _Outcome(0, report["schema"], bool(report.get("segment")), None)
        elif record.text_header("ce_source") == source and record.value:
            position = record.text_header("ce_input") or ""
            schema = read_event_schema(record)
            revision = int(record.text_header("ce_revision") or 1)
            outcome = _Outcome(revision, schema, bool(record.header("ce_segment")), record)
        else:
            continue
        if position in positions and outcome.rank >= outcomes.get(position, outcome).rank:
            outcomes[position] = outcome
    return outcomes
