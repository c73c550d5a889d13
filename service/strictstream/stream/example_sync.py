"""Synchronizes the pipeline's few-shot examples with the cases topic."""

import asyncio
from functools import partial

import structlog

from strictstream.stream.kafka.executor import ClientThread, call_with_retry
from strictstream.stream.kafka.reader import TopicReader
from strictstream.stream.pipeline import Pipeline
from strictstream.stream.records import Record, read_case
from strictstream.stream.settings import KafkaSettings

log = structlog.get_logger()


async def sync_examples(kafka: KafkaSettings, pipeline: Pipeline, caught_up: asyncio.Event) -> None:
    reader = await call_with_retry(partial(TopicReader, kafka, [kafka.cases_topic]))
    thread = ClientThread("cases")
    try:
        while True:
            if reader.caught_up:
                caught_up.set()
            for record in await thread.run_blocking(reader.poll_records, 0.25):
                _apply_case(record, pipeline)
                await asyncio.sleep(0)
    finally:
        await thread.close(reader.close)


def _apply_case(record: Record, pipeline: Pipeline) -> None:
    try:
        id, settled = read_case(record)
        if settled is None:
            pipeline.forget(id)
        elif settled.schema in pipeline.schemas:
            pipeline.learn(settled.case)
    except Exception as error:  # An invalid example must not stop the worker.
        log.warning("case_skipped", position=str(record.position), error=type(error).__name__)
