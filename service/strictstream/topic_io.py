"""`send` and `tail`: produce files to the input topic, and consume events and dead letters."""

import mimetypes
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import orjson
import structlog

from strictstream.core.context import TENANT, Context, ContextSources
from strictstream.core.errors import SettingsError
from strictstream.registry.decoder import create_event_decoder
from strictstream.settings import Settings
from strictstream.stream.kafka.clients import create_admin, create_producer, send_records
from strictstream.stream.kafka.reader import TopicReader
from strictstream.stream.kafka.topics import ensure_topics, list_offsets, list_partitions
from strictstream.stream.records import REPORT_HEADER, Outgoing, Record
from strictstream.stream.settings import KafkaSettings

log = structlog.get_logger()

_RECENT_OFFSETS = 10


def build_document_record(
    kafka: KafkaSettings,
    value: bytes,
    name: str,
    *,
    id: str | None,
    schema: str | None,
    key: str | None = None,
    extra_headers: Mapping[str, str] | None = None,
) -> Outgoing:
    """Build an input record. The file `name` determines its `content-type` header."""
    media_type, compression = mimetypes.guess_type(name)
    # Any format may be saved as .txt, so leave text/plain to content detection.
    content_type = None if compression or media_type == "text/plain" else media_type
    headers = {"document-id": id, "schema": schema, "content-type": content_type, **(extra_headers or {})}
    encoded_headers = [(header, text.encode(errors="replace")) for header, text in headers.items() if text]
    return Outgoing(kafka.input_topic, key.encode() if key else None, value, encoded_headers)


def build_context_headers(configured: Mapping[str, str], context: Context) -> dict[str, str]:
    """Map `context` to the headers that `configured`, the `documents.context` table, reads it from."""
    header_names = ContextSources(configured).header_names
    if unknown := sorted(context.keys() - header_names.keys()):
        raise SettingsError(f"--context {unknown[0]}: documents.context does not read that name from a header")
    if TENANT in header_names and TENANT not in context:
        raise SettingsError("documents.context requires a tenant: add --context tenant=NAME")
    return {header_names[name]: value for name, value in context.items()}


def assign_document_ids(files: Sequence[Path]) -> list[str | None]:
    """Use the file name, or the path if names collide, so that resends deduplicate. Emails keep their Message-ID."""
    name_counts = Counter(file.name for file in set(files))
    return [
        None if file.suffix.lower() == ".eml" else str(file) if name_counts[file.name] > 1 else file.name
        for file in files
    ]


def send_files(
    kafka: KafkaSettings,
    files: Sequence[Path],
    ids: Sequence[str | None],
    schema: str | None,
    key: str | None,
    headers: Mapping[str, str] | None = None,
) -> None:
    build_record = partial(build_document_record, kafka, schema=schema, key=key, extra_headers=headers)
    max_bytes = ensure_topics(create_admin(kafka), kafka)[kafka.input_topic].max_bytes
    for file, id in zip(files, ids, strict=True):
        if file.stat().st_size + build_record(b"", file.name, id=id).size > max_bytes:
            raise SettingsError(
                f"{file} exceeds the {max_bytes:,}-byte limit of topic {kafka.input_topic}, so nothing was sent; "
                "raise its max.message.bytes, or send a reference (documents.allowed_references)"
            )
    records = (build_record(file.read_bytes(), file.name, id=id) for file, id in zip(files, ids, strict=True))
    send_records(create_producer(kafka), records)


def follow_outcomes(settings: Settings, *, from_start: bool, follow: bool) -> Iterator[dict[str, Any]]:
    """Yield events and dead-letter reports, from the earliest offset if `from_start`, else the latest few."""
    kafka, decode = settings.kafka, create_event_decoder(settings.registry)
    topics = [*kafka.event_topics, kafka.dead_letter_topic]
    admin = create_admin(kafka)
    ends = {} if from_start else list_offsets(admin, list_partitions(admin, topics), end=True)
    start = {partition: max(end - _RECENT_OFFSETS, 0) for partition, end in ends.items()}
    with TopicReader(kafka, topics, start=start) as follower:
        live_records = chain.from_iterable(iter(follower.poll_records, None)) if follow else ()
        for record in chain(follower.read_to_end(), live_records):
            if result := read_outcome(record, decode):
                yield result


def read_outcome(record: Record, decode: Callable[[bytes], Any] = orjson.loads) -> dict[str, Any] | None:
    """Decode an event or a dead-letter report. Return None for any other record."""
    report = record.header(REPORT_HEADER)
    try:
        result = orjson.loads(report) if report else decode(record.value or b"")
    except ValueError:
        result = None
    if isinstance(result, dict) and {"id", "usage"} <= result.keys():
        return result
    log.warning("skipped a record that is not an event or dead letter", at=str(record.position))
    return None
