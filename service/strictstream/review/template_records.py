"""Reads and deletes the records of the templates topic."""

from collections.abc import Iterable
from contextlib import suppress

from strictstream.core.template_records import TemplateRecord
from strictstream.stream.kafka.clients import create_producer, send_records
from strictstream.stream.kafka.reader import read_all
from strictstream.stream.records import FormatError
from strictstream.stream.records.templates import build_template_record, read_template_change
from strictstream.stream.settings import KafkaSettings


def read_template_records(kafka: KafkaSettings) -> dict[str, TemplateRecord]:
    """Return the records that are not deleted, by id, oldest first."""
    records: dict[str, TemplateRecord] = {}
    for record in read_all(kafka, [kafka.templates_topic]):
        with suppress(FormatError):
            id, stored = read_template_change(record)
            records.pop(id, None)
            if stored:
                records[id] = stored
    return records


def delete_template_records(kafka: KafkaSettings, ids: Iterable[str]) -> None:
    send_records(create_producer(kafka), [build_template_record(kafka.templates_topic, (id, None)) for id in ids])
