"""The review app and `dlq resolve` on a dead letter with an Avro value."""

from io import BytesIO
from zipfile import ZipFile

import httpx

from strictstream.stream import records
from tests.registry.fake_registry import FakeRegistry
from tests.review.stack import ReviewStack, build_dead_letter, build_invoice, build_values
from tests.support.envelopes import POINTERS, create_avro_serializer
from tests.support.pipeline import run_cli


def test_reviewer_reads_downloads_and_resolves_an_avro_record(kafka, redis_url, tmp_path):
    invoice = build_invoice(7).encode()
    with FakeRegistry() as registry:
        tables = {"registry": {"url": registry.url, "format": "plain"}, "documents": POINTERS}
        value = create_avro_serializer(registry)({"id": "a", "attachments": [{"name": "in/a.txt", "content": invoice}]})
        with ReviewStack(tmp_path, kafka, redis_url, **tables) as stack:
            dead_letter = build_dead_letter(stack.kafka, "a", "", draft=build_values(7, buyer="Nobody"))
            stack.topics.write([dead_letter._replace(value=value)])
            [stored] = stack.topics.read_dead_letters()
            url = f"{stack.start_app().rstrip('/')}/letters/{records.read_report(stored).letter}"
            assert "Spare bulb" in httpx.get(url, timeout=60).text.partition("[Attachment: in/a.txt]")[2]
            with ZipFile(BytesIO(httpx.get(f"{url}/original", timeout=60).content)) as archive:
                assert {name: archive.read(name) for name in archive.namelist()} == {"1-in_a.txt": invoice}
            completed = run_cli("dlq", "resolve", "a", "--set", "buyer=Quill & Sons", "--config", stack.config)
            assert [decision.action for decision in stack.list_decisions()] == ["resolve"], completed.stderr
