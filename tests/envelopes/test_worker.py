"""Avro envelopes through a real worker, `dlq`, `reconcile` and `eval --live`."""

import json

from strictstream.stream.kafka.topics import list_topic_names
from tests.registry.fake_registry import FakeRegistry
from tests.support.envelopes import POINTERS, create_avro_serializer
from tests.support.pipeline import run_cli, write_settings
from tests.support.scripted import ScriptedServer
from tests.support.topics import NO_VIOLATIONS, Topics, wait_until
from tests.support.workers import WorkerProcess

NOTE = {"properties": {"name": {"type": "string"}, "city": {"type": "string"}}, "required": ["name", "city"]}


def build_mail(id, name):
    return {
        "id": id,
        "attachments": [{"name": "note.txt", "content": f"Name: {name}\nOslo\nBergen".encode()}],
    }


def create_script(city):
    return lambda call: {"name": call.text.rpartition("Name: ")[2].split()[0], "city": city}


def test_avro_records_are_published_replayed_and_evaluated(kafka, redis_url, tmp_path):
    with FakeRegistry() as registry, ScriptedServer(create_script("Oslo")) as model, Topics(kafka) as topics:
        (tmp_path / "note.json").write_text(json.dumps(NOTE))
        tables = {"kafka": topics.table, "redis": {"url": redis_url}, "extraction": {"schema": "note.json"}}
        tables |= {"registry": {"url": registry.url, "format": "plain"}, "documents": POINTERS}
        tables |= {"models": [model.build_entry()], "verification": {"mode": "rules"}}
        config, serialize = write_settings(tmp_path, tables), create_avro_serializer(registry)
        first, second = serialize(build_mail("a", "Ada")), serialize(build_mail("b", "Grace"))
        unknown_schema_value = b"\0\0\0\0\x02" + second[5:]
        topics.write(map(topics.build_document, [first, first, unknown_schema_value, second[:-8]]))
        registry.outage_status, request_count = 503, registry.requests
        with WorkerProcess(config):
            wait_until(lambda: registry.requests > request_count + 8)
            assert topics.read_dead_letters() == []
            registry.outage_status = None
            topics.wait_until_done()
            dead_letters = {letter.value: letter for letter in topics.read_dead_letters()}
            assert dead_letters.keys() == {unknown_schema_value, second[:-8]}
            registry.schemas.append(registry.schemas[0])
            topics.send_decision(dead_letters[unknown_schema_value], "replay")
            topics.wait_until_done()
        assert [(event["id"], event["data"]["name"]) for event in topics.read_events()] == [
            ("a", "Ada"),
            ("b", "Grace"),
        ]
        assert topics.count_violations() == NO_VIOLATIONS
        assert run_cli("reconcile", "--config", config).returncode == 0

        # A reviewer's revision of the first event, which `eval` must prefer.
        event_record = topics.read(topics.settings.output_topic)[0]
        event = json.loads(event_record.value) | {"data": {"name": "Ada", "city": "Bergen"}}
        revision = topics.build_document(json.dumps(event), headers=[*event_record.headers, ("ce_revision", b"2")])
        topics.write([revision._replace(topic=topics.settings.output_topic)])
        end_offsets = list(map(topics.get_end_offsets, list_topic_names(topics.settings)))
        with ScriptedServer(create_script("Bergen")) as candidate:
            config = write_settings(tmp_path, tables | {"models": [candidate.build_entry()]})
            completed = run_cli("eval", "--live", 10, "--json", "--config", config)
        assert completed.returncode == 0, completed.stderr
        report = json.loads(completed.stdout)
        assert (report["documents"], report["labelled"]) == (3, 2)
        assert {name: field["right"] for name, field in report["fields"].items()} == {"/name": 2, "/city": 1}
        assert list(map(topics.get_end_offsets, list_topic_names(topics.settings))) == end_offsets
