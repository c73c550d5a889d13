"""Exchanges the pipeline's template samples with the other workers, through the templates topic."""

import asyncio
import time
from functools import partial

import structlog

from strictstream.core.errors import StrictstreamError, Unavailable
from strictstream.stream.kafka.clients import create_reconnecting_producer, send_records
from strictstream.stream.kafka.executor import ClientThread, call_with_retry
from strictstream.stream.kafka.reader import TopicReader
from strictstream.stream.pipeline import SharedTemplates
from strictstream.stream.records import Outgoing
from strictstream.stream.records.templates import build_template_record, read_template_change, read_template_id
from strictstream.stream.settings import KafkaSettings

log = structlog.get_logger()

_POLL_SECONDS = 0.25
_RETENTION_INTERVAL_SECONDS = 6 * 3600
_FINAL_WRITE_SECONDS = 3


async def read_templates(
    kafka: KafkaSettings, templates: SharedTemplates, cases_read: asyncio.Event, loaded: asyncio.Event
) -> None:
    """Templates answer only after both topics have been read, because the last record of either may demote one."""
    reader = await call_with_retry(partial(TopicReader, kafka, [kafka.templates_topic]))
    thread, retention_due = ClientThread("templates"), 0.0
    try:
        while True:
            if reader.caught_up and cases_read.is_set():
                templates.is_loaded = True
                loaded.set()
                if time.monotonic() > retention_due:
                    templates.apply_retention()
                    retention_due = time.monotonic() + _RETENTION_INTERVAL_SECONDS
            for record in await thread.run_blocking(reader.poll_records, _POLL_SECONDS):
                if record.value is not None and templates.has_sample(read_template_id(record)):
                    continue  # Usually this worker's own.
                try:
                    templates.apply_change(*read_template_change(record))
                except Exception as error:  # An invalid record must not stop the worker.
                    log.warning("template_record_skipped", position=str(record.position), error=type(error).__name__)
                await asyncio.sleep(0)
    finally:
        await thread.close(reader.close)


async def write_templates(kafka: KafkaSettings, templates: SharedTemplates) -> None:
    """Write outside any transaction: a lost sample costs one model call."""
    producer, thread = create_reconnecting_producer(kafka), ClientThread("template writes")
    pending: list[Outgoing] = []

    def take_records() -> list[Outgoing]:
        return [build_template_record(kafka.templates_topic, change) for change in templates.take_changes()]

    def write_final_records(records: list[Outgoing]) -> None:
        try:
            if records:
                send_records(producer.client, records, timeout=_FINAL_WRITE_SECONDS)
        except StrictstreamError as error:
            log.warning("template_write_failed", detail=str(error))
        producer.close()

    try:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if pending := pending or take_records():
                try:
                    await thread.run_blocking(producer.call, send_records, pending)
                except Unavailable:
                    continue
                except StrictstreamError as error:
                    log.warning("template_write_failed", detail=str(error))
                pending = []
    finally:
        await thread.close(partial(write_final_records, pending + take_records()), _FINAL_WRITE_SECONDS + 1)
