"""Runs documents through a real worker, Kafka, Redis and model, and prints each outcome."""

import json
import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from demo.inputs import DemoBatch, DemoPlan, load_samples, load_user_documents
from demo.report import DemoReport
from stack import shared
from stack.errors import format_log_tail
from strictstream.bootstrap import load_schemas
from strictstream.cli.common import get_console, load_config, print_line
from strictstream.core.errors import SettingsError, StrictstreamError
from strictstream.stream.kafka.clients import create_admin, create_producer, send_records
from strictstream.stream.kafka.reader import TopicReader
from strictstream.stream.kafka.topics import ensure_topics
from strictstream.stream.records import read_ledger_entry
from strictstream.stream.settings import KafkaSettings
from strictstream.topic_io import build_document_record, read_outcome

CONFIG = Path(".strictstream/demo.toml")
WORKER_LOG = CONFIG.with_name("worker.log")
COMMAND = [sys.executable, "-m", "strictstream"]

NEXT_STEPS = f"""
Next:
  make review                            fix the dead letters in your browser
  make demo DOCS=dir SCHEMA=invoice      run your own documents
  .venv/bin/strictstream init            start on a schema of your own
  make down                              stop Kafka, Redis and the model
The default model is tiny, and relies on the few-shot examples in demo/examples.jsonl.
For your own documents, use a stronger one (docs/providers.md).
This run's settings are in {CONFIG}."""


def write_settings(plan: DemoPlan) -> None:
    run = time.strftime("demo-%Y%m%d-%H%M%S")  # Unique topics and group, so that no id is a duplicate.
    model = shared.ensure_llama()
    examples = f"examples = {json.dumps(str(plan.examples))}\n" if plan.examples else ""
    CONFIG.parent.mkdir(exist_ok=True)
    CONFIG.write_text(f"""\
[kafka]
bootstrap_servers = "{shared.ensure_kafka().bootstrap}"
group = "{run}"
input_topic = "{run}.documents"
output_topic = "{run}.events"
dead_letter_topic = "{run}.dead-letters"
partitions = 2

[redis]
url = "{shared.ensure_redis().url}"

[extraction]
schema = {json.dumps(plan.schemas[0])}
schemas = {json.dumps(plan.schemas[1:])}
bind = true  # A model this small needs the grammar even without examples.
{examples}
[[models]]
provider = "llamacpp"
urls = ["{model.url}"]
model = {json.dumps(model.model)}

[server]
listen = "127.0.0.1:0"
""")


@contextmanager
def run_worker() -> Iterator[subprocess.Popen[bytes]]:
    with WORKER_LOG.open("wb") as log:
        worker = subprocess.Popen([*COMMAND, "run", "--config", CONFIG], stderr=log, start_new_session=True)
    try:
        yield worker
    finally:
        worker.terminate()
        worker.wait()


def run_batch(
    kafka: KafkaSettings, batch: DemoBatch, follower: TopicReader, worker: subprocess.Popen[bytes], report: DemoReport
) -> None:
    if batch.title:
        print_line(f"\n{batch.title}", "bold")
    records = (
        build_document_record(kafka, document.content, document.name, id=document.id, schema=document.schema)
        for document in batch.documents
    )
    send_records(create_producer(kafka), records)
    expected_count = report.completed_records + len(batch.documents)
    with get_console(stderr=True).status("") as status:
        while report.completed_records < expected_count:
            status.update(f"{math.ceil(expected_count - report.completed_records)} in progress")
            if worker.poll() is not None:
                raise StrictstreamError(f"the worker stopped. {format_log_tail(WORKER_LOG)}")
            for record in follower.poll_records():
                status.stop()
                if record.topic == kafka.ledger_topic:
                    report.add_duplicate(read_ledger_entry(record))
                elif outcome := read_outcome(record):
                    report.add_outcome(outcome, batch.shown_fields)
                status.start()


def run_demo(documents: str | None, schema: str | None) -> None:
    if schema and not documents:
        raise SettingsError("SCHEMA= requires DOCS=, a directory of documents or a cases file")
    plan = load_user_documents(Path(documents).expanduser(), schema) if documents else load_samples()
    write_settings(plan)
    settings = load_config(CONFIG)
    load_schemas(settings)
    kafka = settings.kafka
    ensure_topics(create_admin(kafka), kafka)
    count = sum(len(batch.documents) for batch in plan.batches)
    print_line(f"\nSending {count} {'' if documents else 'synthetic '}documents to the topic {kafka.input_topic}")
    started, report = time.monotonic(), DemoReport()
    topics = [kafka.output_topic, kafka.dead_letter_topic, kafka.ledger_topic]
    with run_worker() as worker, TopicReader(kafka, topics) as follower:
        for batch in plan.batches:
            run_batch(kafka, batch, follower, worker, report)
        report.print_summary(time.monotonic() - started)
    print_line(NEXT_STEPS)


def run_review() -> None:
    if not CONFIG.exists():
        raise SettingsError("there is nothing to review yet; run `make demo` first")
    with run_worker():  # The worker applies the reviewer's decisions.
        subprocess.run([*COMMAND, "review", "--config", CONFIG], check=False)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwind on SIGTERM, which stops the worker.
    try:
        run_review() if sys.argv[1:] == ["review"] else run_demo(os.environ.get("DOCS"), os.environ.get("SCHEMA"))
    except StrictstreamError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
