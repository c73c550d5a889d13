"""`backfill`, and `status` and `correct` with tenants, with a real worker and a scripted model."""

import asyncio
import json
import time
from decimal import Decimal
from uuid import uuid4

import pytest
from structlog.testing import capture_logs

from strictstream.core.outcome import Usage
from strictstream.models.rate_limit import RateLimiter
from strictstream.review.backfill_throttle import BackfillLimits, BackfillThrottle
from strictstream.settings import load_settings
from strictstream.stream.redis.client import create_redis_client
from tests.support.pipeline import run_cli, write_settings
from tests.support.scripted import ScriptedServer
from tests.support.topics import Topics
from tests.support.workers import WorkerProcess

SCHEMA = """
from pydantic import BaseModel
from strictstream.validators import BusinessKey

class Order(BaseModel):
    number: BusinessKey[str]
"""


def answer_order(call):
    lines = dict(line.lower().split(": ", 1) for line in call.texts[-1].splitlines() if ": " in line)
    return {name: lines.get(name, "invented") for name in call.schema["properties"]}


@pytest.fixture
def topics(kafka):
    with Topics(kafka) as topics:
        yield topics


@pytest.fixture
def config(tmp_path, topics, redis_url):
    (tmp_path / "order.py").write_text(SCHEMA)
    with ScriptedServer(answer_order) as server:
        limits = {"max_usd_per_day": 100, "quota_name": uuid4().hex}
        tables = {
            "extraction": {"schema": "order.py:Order", "max_reasks": 0},
            "verification": {"mode": "rules"},
            "models": [server.build_entry() | limits],
            "models.prices": {"input": 1, "output": 1},
            "kafka": topics.table,
            "redis": {"url": redis_url},
            "worker": {"audit_share": 0},
            "review": {"cache_dir": str(tmp_path)},
            "documents.context": {"tenant": "header:tenant"},
        }
        yield write_settings(tmp_path, tables)


def test_backfill_publishes_the_next_revision_of_unsettled_documents(topics, config):
    def run_command(command, code=0):
        result = run_cli(*command.split(), "--json", "--config", config)
        assert result.returncode == code, result.stderr
        return result.stderr if code else json.loads(result.stdout.splitlines()[-1])

    for tenant, id, text in [
        ("acme", "1", "Number: 101\nCity: Leeds\nReference 901"),
        ("globex", "1", "Number: 101\nCity: Derby"),
        ("acme", "2", "Number: 102\nCity: Perth"),
        ("acme", "2", "Number: 102\nCity: Perth"),
        ("acme", "3", "Number: 103"),
        ("acme", "4", "A newsletter"),
    ]:
        topics.send_document(text, id=id, key="k", headers=[("tenant", tenant.encode())])
    with WorkerProcess(config) as worker:
        topics.wait_until_done()
        topics.send_decision(topics.read_dead_letters()[0], "discard")
        assert "--tenant" in run_command("correct 1 --set number=901", code=2)
        run_command("correct 1 --tenant acme --set number=901 --wait 90")
        config.with_name("order.py").write_text(f"{SCHEMA}    city: str\n")
        assert "another version" in run_command("backfill", code=2)
        worker.stop()
    with WorkerProcess(config):
        expected = {"selected": 3, "published": 2, "dead_letters": 1, "settled_by_reviewer": 1}
        assert run_command("backfill") == expected
        topics.send_decision(topics.read_dead_letters()[-1], "discard")
        topics.wait_until_done()
    assert run_command("backfill --dry-run") == {"selected": 0, "settled_by_reviewer": 2}

    revisions = [event for event in topics.read_events() if event["revision"] > 1]
    assert [(e["context"]["tenant"], e["id"], e["revision"], e["data"], bool(e["review"])) for e in revisions] == [
        ("acme", "1", 2, {"number": "901"}, True),
        ("globex", "1", 2, {"number": "101", "city": "derby"}, False),
        ("acme", "2", 2, {"number": "102", "city": "perth"}, False),
    ]
    assert len({record.header("ce_id") for record in topics.read(topics.settings.output_topic)}) == 7
    assert [(report.id, report.revision) for report in topics.read_reports()] == [("4", 1), ("3", 2)]
    status = run_command("status 1 --tenant globex")
    assert [decision["action"] for decision in status["decisions"]][-1:] == ["backfill"]
    assert "correct" not in [decision["action"] for decision in status["decisions"]]
    assert run_command("reconcile")["ok"]


class PausedError(Exception):
    pass


def raise_paused(message):
    raise PausedError(message)


def test_backfill_pauses_for_live_records(topics, config):
    with BackfillThrottle(load_settings(config), BackfillLimits(16, 2, 0.25), raise_paused) as throttle:
        topics.write([topics.build_document("live")] * 2)
        assert throttle.wait_for_capacity(time.sleep) == 1
        topics.send_document("live")
        with pytest.raises(PausedError, match="--max-lag"):
            throttle.wait_for_capacity(time.sleep)


async def spend_dollars(settings, amount):
    async with create_redis_client(settings.redis) as redis:
        limiter = RateLimiter(settings.models[0], redis)
        limiter.record_usage(Usage(cost_usd=Decimal(amount)))
        await limiter.sync_ledger()
        await limiter.sync_ledger()


def test_backfill_stops_at_its_share_of_the_cap(config, monkeypatch):
    monkeypatch.setattr("strictstream.review.backfill_throttle._SPEND_DELAY_SECONDS", 0)
    settings, batch_sizes = load_settings(config), []
    with BackfillThrottle(settings, BackfillLimits(16, 20, 0.25), raise_paused) as throttle:
        for _ in range(4):
            batch_sizes.append(size := throttle.wait_for_capacity(time.sleep))
            asyncio.run(spend_dollars(settings, size * 2.5))
            throttle.record_batch(size)
        with pytest.raises(PausedError, match="--cap-share"):
            throttle.wait_for_capacity(time.sleep)
    assert batch_sizes == [1, 2, 4, 3]


async def test_reaching_the_cap_is_logged_once(config):
    with capture_logs() as entries:
        await spend_dollars(load_settings(config), 100)
    assert [(entry["event"], entry["spent_usd"]) for entry in entries] == [("waiting_for_spending_cap", 100)]
