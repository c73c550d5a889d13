"""Context and tenants, through the real pipeline with a scripted model, on real Kafka and Redis."""

import json
from hashlib import sha256

import pytest

from strictstream.stream import records
from tests.support.pipeline import write_settings
from tests.support.scripted import ScriptedServer
from tests.support.topics import NO_VIOLATIONS, wait_until
from tests.support.workers import WorkerProcess

SCHEMA = """
from pydantic import BaseModel
from strictstream.validators import BusinessKey, checked_by

def require_own_buyer(order, context):
    return order.buyer == context.get("buyer", order.buyer)

@checked_by(require_own_buyer)
class Order(BaseModel):
    number: BusinessKey[str]
    buyer: str
"""
CONTEXT = {"context": {"tenant": "header:customer", "buyer": "header:buyer"}}


def answer_order(call):
    lines = dict(line.split(": ", 1) for line in call.texts[-1].splitlines() if ": " in line)
    return {"number": lines.get("Number", "missing"), "buyer": lines.get("Buyer", "missing")}


@pytest.fixture
def server():
    with ScriptedServer(answer_order) as server:
        yield server


@pytest.fixture
def start_worker(tmp_path, topics, redis_url, server):
    def start_worker(documents=None, **worker):
        (tmp_path / "order.py").write_text(SCHEMA)
        tables = {
            "extraction": {"schema": "order.py:Order", "max_reasks": 0},
            "verification": {"mode": "rules"},
            "models": [server.build_entry()],
            "kafka": topics.table,
            "redis": {"url": redis_url},
            "worker": {"audit_share": 0} | worker,
        }
        if documents:
            tables["documents.context"] = documents["context"]
        return WorkerProcess(write_settings(tmp_path, tables))

    return start_worker


def send_order(topics, id, tenant, number, note="", **headers):
    headers = [(name, value.encode()) for name, value in ({"customer": tenant} | headers).items() if value]
    topics.send_document(f"Order\nNumber: {number}\nBuyer: Acme Ltd\n{note}", id=id, key="k", headers=headers)


def get_outcomes(topics):
    """Map each input offset to its first outcome."""
    outcomes = {entry.source.offset: entry.kind for entry in topics.read_ledger() if entry.kind == "duplicate"}
    outcomes |= {report.source.offset: report.reason for report in topics.read_reports() if not report.replays}
    outcomes |= {event["source"]["offset"]: "event" for event in topics.read_events() if not event["replays"]}
    return [outcomes[offset] for offset in sorted(outcomes)]


def test_tenants_have_separate_claims_and_examples(topics, server, start_worker):
    send_order(topics, "1", "acme", "A-1")
    send_order(topics, "1", "globex", "A-1")
    send_order(topics, "1", "acme", "A-1")
    send_order(topics, "2", "globex", "A-1", "Reminder")
    send_order(topics, "3", None, "A-3")
    send_order(topics, "4", "acme", "A-4", "zebramarker", buyer="Other Ltd")
    send_order(topics, "5", "acme", "", "Reference A-5 zebramarker")
    with start_worker(CONTEXT) as worker:
        topics.wait_until_done()
        assert get_outcomes(topics)[:6] == ["event", "event", "duplicate", "conflict", "unreadable", "validation"]
        events = topics.read(topics.settings.output_topic)
        assert [json.loads(event.value)["context"] for event in events] == [{"tenant": "acme"}, {"tenant": "globex"}]
        assert [event.header("ce_tenant") for event in events] == [b"acme", b"globex"]
        assert events[0].header("ce_id") != events[1].header("ce_id")

        *_, no_tenant, wrong_buyer, no_number = topics.read_dead_letters()
        assert records.read_report(wrong_buyer).context == {"tenant": "acme", "buyer": "Other Ltd"}
        topics.send_decision(no_tenant, "replay")
        topics.send_decision(wrong_buyer, "resolve", data={"number": "A-4", "buyer": "Acme Ltd"})
        topics.send_decision(no_number, "resolve", data={"number": "A-5", "buyer": "Acme Ltd"})
        topics.wait_until_done()
        assert {report.id: report.reason for report in topics.read_reports() if report.replays} == {
            "3": "unreadable",
            "4": "validation",
        }
        assert topics.read_events()[-1]["context"] == {"tenant": "acme"}
        assert [record.key for record in topics.read(topics.settings.cases_topic)] == [b"@acme/order/5"]

        def is_example_used():
            send_order(topics, None, "acme", f"B-{len(server.calls)}")
            topics.wait_until_done()
            return "zebramarker" in server.calls[-1].text

        wait_until(is_example_used)
        call_count = len(server.calls)
        send_order(topics, "6", "globex", "A-6", "Reference")
        topics.wait_until_done()
        assert [call.text.count("zebramarker") for call in server.calls[call_count:]] == [0]
        assert worker.stop() == 0
    assert topics.count_violations() == NO_VIOLATIONS


@pytest.mark.parametrize(
    ("original_tenant", "expected"),
    [
        (None, ["duplicate", "conflict", "conflict", "conflict"]),
        ("acme", ["duplicate", "conflict", "conflict", "event"]),
    ],
)
def test_claims_from_before_tenants_still_hold(topics, start_worker, original_tenant, expected):
    send_order(topics, "1", "acme", "A-1")
    with start_worker() as worker:
        topics.wait_until_done()
        worker.stop()
    [record] = topics.read(topics.settings.output_topic)
    event = json.loads(record.value)
    parts = json.dumps(["order", "1", 1, event["source"]["sha256"]], separators=(",", ":"))
    assert record.header("ce_id").decode() == sha256(parts.encode()).hexdigest()[:32]
    assert "context" not in event

    send_order(topics, "1", "acme", "A-1")
    send_order(topics, "1", "acme", "A-2")
    send_order(topics, "3", "acme", "A-1", "Reminder")
    send_order(topics, "1", "globex", "A-1", "Another order")
    with start_worker(CONTEXT, learn=False, **({"original_tenant": original_tenant} if original_tenant else {})):
        topics.wait_until_done()
        assert get_outcomes(topics)[1:] == expected
        data = {"number": "A-2", "buyer": "Acme Ltd"}
        topics.send_decision(topics.read_dead_letters()[0], "resolve", data=data, new_id="2")
        topics.wait_until_done()
    assert topics.read_events()[-1]["id"] == "2"
    assert topics.read(topics.settings.cases_topic) == []
