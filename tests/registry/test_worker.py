"""A real worker on the real broker, writing Avro."""

import json
from decimal import Decimal

from strictstream.registry.decoder import create_event_decoder
from strictstream.registry.settings import RegistrySettings
from tests.registry.fake_registry import FakeRegistry
from tests.support.pipeline import write_settings
from tests.support.scripted import ScriptedServer
from tests.support.topics import Topics
from tests.support.workers import WorkerProcess

BILL = {"properties": {"total": {"type": "string", "format": "decimal", "x-derived": True}}, "required": ["total"]}


def test_worker_publishes_avro_and_dead_letters_inexact_decimal(kafka, redis_url, tmp_path):
    with FakeRegistry() as registry, ScriptedServer() as model, Topics(kafka) as topics:
        (tmp_path / "bill.json").write_text(json.dumps(BILL))
        tables = {"kafka": topics.table, "redis": {"url": redis_url}, "extraction": {"schema": "bill.json"}}
        tables |= {"registry": {"url": registry.url, "format": "avro"}, "models": [model.build_entry()]}
        topics.send_document('@@reply {"total": "1234.10"}@@')
        topics.send_document('@@reply {"total": "0.0000000000001"}@@')
        with WorkerProcess(write_settings(tmp_path, tables)):
            topics.wait_until_done()
        [record] = topics.read(topics.settings.output_topic)
        event = create_event_decoder(RegistrySettings(url=registry.url))(record.value)
        assert (record.value[0], Decimal(event["data"]["total"])) == (0, Decimal("1234.10"))
        assert dict(record.headers)["ce_input"] == f"{topics.settings.input_topic}:0:0".encode()
        assert [report.reason for report in topics.read_reports()] == ["schema_mismatch"]
