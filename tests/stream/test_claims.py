"""Resends after Redis has lost data, and business keys that the model spells differently."""

import json
import threading
from dataclasses import replace

import pytest
import redis
from structlog.testing import capture_logs

from stack import Redis
from strictstream.schema.loader import load_schema
from strictstream.stream.kafka import transactions
from strictstream.stream.kafka.topics import describe_topics, find_retention_problems
from strictstream.stream.redis import claim_cache
from tests.stream.harness import ScriptedPipeline, ThreadWorker, build_document
from tests.support.topics import NO_VIOLATIONS, Topics, wait_until


class InvoicePipeline(ScriptedPipeline):
    """Extracts a document's `number`, and as the seller the next of its `sellers` on each call."""

    default_schema = "invoice"

    def __init__(self):
        super().__init__()
        self.schemas = {"invoice": load_schema("invoice")}

    async def extract(self, document, schema=None, model=None, *, skip_templates=False):
        content = json.loads(document.content)
        seller = content["sellers"][self.calls[content["name"]] % len(content["sellers"])]
        outcome = await super().extract(document, schema, model)
        data = {"seller": seller, "invoice_number": content["number"]}
        return replace(outcome, data=data, business_key=self.schemas[schema].compute_business_key(data))


def build_invoice(name, *sellers, number="INV-7", **instructions):
    return build_document(name, sellers=sellers, number=number, **instructions)


def send_orders(topics, names, **instructions):
    topics.write(
        topics.build_document(build_document(name, business_key=name, **instructions), id=name) for name in names
    )


def list_event_ids(topics):
    return sorted(event["id"] for event in topics.read_events())


@pytest.fixture
def server():
    with Redis() as server:
        yield server


@pytest.fixture
def client(server):
    with redis.Redis.from_url(server.url) as client:
        yield client


def flush_all(server, client):
    client.flushall()


def evict_claims(server, client):
    """Only the claims are evicted, as the other keys are made persistent first."""
    for key in client.scan_iter():
        if key.split(b":")[3] not in (b"id", b"key"):
            client.persist(key)
    client.config_set("maxmemory-policy", "volatile-random", "maxmemory", 1)
    wait_until(lambda: not client.keys("*:id:*") and not client.keys("*:key:*"))
    client.config_set("maxmemory", 0, "maxmemory-policy", "noeviction")


def restart_from_old_snapshot(server, client):
    server.kill()
    server.start()


@pytest.mark.parametrize("lose_data", [flush_all, evict_claims, restart_from_old_snapshot])
def test_resend_after_data_loss_is_not_published(topics, server, client, lose_data):
    with ThreadWorker(topics, server.url) as worker:
        send_orders(topics, "a")
        topics.wait_until_done()
        client.save()
        send_orders(topics, "b")
        topics.wait_until_done()
        lose_data(server, client)
        send_orders(topics, "abc")
        topics.send_document(build_document("changed"), id="b")
        topics.send_document(build_document("reminder", business_key="b"), id="reminder")
        topics.wait_until_done()
        assert list_event_ids(topics) == ["a", "b", "c"]
        assert worker.get_status().claim_rebuilds >= 1
    assert sorted(report.conflict.on for report in topics.read_reports()) == ["business_key", "id"]
    assert topics.count_violations() == NO_VIOLATIONS


def test_failover_to_a_lagging_replica_is_rebuilt_from_the_watermark(topics, server, client, monkeypatch):
    monkeypatch.setattr(claim_cache, "_WATERMARK_INTERVAL_SECONDS", 0.1)
    client.config_set("repl-diskless-sync-delay", 0)
    with Redis(["--replicaof", "127.0.0.1", str(server.port)]) as replica, redis.Redis.from_url(replica.url) as standby:
        wait_until(lambda: standby.info("replication")["master_link_status"] == "up")
        with ThreadWorker(topics, server.url):
            send_orders(topics, "a")
            topics.wait_until_done()
            [end_offset] = topics.get_end_offsets(topics.settings.claims_topic).values()
            [state_key] = client.keys("*:cache:state")
            wait_until(lambda: int(standby.hget(state_key, "watermark") or 0) >= end_offset)
            standby.replicaof("NO", "ONE")
            send_orders(topics, "b")
            topics.wait_until_done()
        with capture_logs() as logs, ThreadWorker(topics, replica.url):
            send_orders(topics, "abc")
            topics.wait_until_done()
    assert list_event_ids(topics) == ["a", "b", "c"]
    assert [entry["incremental"] for entry in logs if entry["event"] == "claims_rebuilt"] == [True]


def test_retention_below_the_claim_lifetime_is_reported(kafka, redis_url):
    with Topics(kafka, create=False) as topics, ThreadWorker(topics, redis_url) as worker:
        wait_until(lambda: worker.get_status().ready)
        described = describe_topics(topics.admin, [topics.settings.claims_topic])
    assert find_retention_problems(topics.settings, described, 400) == []
    [fault] = find_retention_problems(topics.settings, described, 500)
    assert "retention.ms to at least 43200000000" in fault


def test_rewind_after_data_loss_restores_only_unexpired_claims(topics, server, client):
    with ThreadWorker(topics, server.url, id_days=1e-9):
        topics.send_document(build_document("no id"))
        topics.send_document(build_document("expires"), id="expires")
        topics.wait_until_done()
    wait_until(lambda: not client.keys("*:id:*"))
    client.flushall()
    topics.set_offsets(0)
    topics.send_document(build_document("expires"), id="expires")
    with ThreadWorker(topics, server.url):
        topics.wait_until_done()
    assert sorted(event["source"]["offset"] for event in topics.read_events()) == [0, 1, 2]


def test_rewind_repeats_nothing_if_redis_lacks_the_last_checkpoint(topics, server, client):
    """A worker that is killed just after a commit leaves Redis with the checkpoint before it."""
    with ThreadWorker(topics, server.url):
        topics.send_document(build_document("first"))
        topics.wait_until_done()
    earlier = {key: client.hgetall(key) for key in client.keys("*:progress:*")}
    with ThreadWorker(topics, server.url):
        topics.send_document(build_document("second"))
        topics.wait_until_done()
    for key, fields in earlier.items():
        client.hset(key, mapping=fields)
    topics.set_offsets(0)
    with ThreadWorker(topics, server.url):
        topics.wait_until_done()
    assert [event["data"]["name"] for event in topics.read_events()] == ["first", "second"]


@pytest.mark.parametrize("method_name", ["write_records", "commit_transaction"])
def test_data_loss_between_a_claim_and_its_commit_with_two_workers(kafka, server, client, monkeypatch, method_name):
    """The first worker is suspended in its transaction while Redis is flushed and the second receives a resend."""
    suspended, resumed, armed = threading.Event(), threading.Event(), threading.Event()
    method = getattr(transactions._Session, method_name)

    def suspend_once(session, *arguments):
        if armed.is_set() and not suspended.is_set():
            suspended.set()
            resumed.wait(20)
        method(session, *arguments)

    monkeypatch.setattr(transactions._Session, method_name, suspend_once)
    with (
        Topics(kafka, partitions=2, client={"heartbeat.interval.ms": 300}) as topics,
        ThreadWorker(topics, server.url) as first,
        ThreadWorker(topics, server.url) as second,
    ):
        wait_until(lambda: len(first.get_status().lag) == len(second.get_status().lag) == 1)
        for partition in (0, 1):
            topics.send_document(None, partition=partition)
        topics.wait_until_done()
        wait_until(
            lambda: topics.read_commits(topics.settings.decisions_group, topics.settings.decisions_topic)[0].checkpoint
        )
        armed.set()
        topics.send_document(build_document("a"), id="a", partition=0)
        assert suspended.wait(60)
        client.flushall()
        topics.send_document(build_document("a"), id="a", partition=1)
        if method_name == "commit_transaction":  # The rebuild waits for the open transaction.
            wait_until(lambda: first.get_status().paused == second.get_status().paused == "rebuild")
        else:
            topics.wait_for_events(1)
        resumed.set()
        topics.wait_until_done()
        assert (list_event_ids(topics), topics.count_violations()) == (["a"], NO_VIOLATIONS)


def test_revision_number_is_not_repeated_after_data_loss(topics, server, client):
    with ThreadWorker(topics, server.url):
        topics.send_document(build_document("first"), id="a")
        for name in ("second", "third"):
            topics.send_document(build_document(name), id="a")
            topics.wait_until_done()
            client.flushall()
            [letter] = topics.read_open_dead_letters()
            topics.send_decision(letter, "replay", as_revision=True)
            topics.wait_until_done()
    assert [event["revision"] for event in topics.read_events()] == [1, 2, 3]


def test_identical_content_under_a_business_key_is_a_duplicate(topics, worker):
    invoice = build_invoice("invoice", "Acme Tools Ltd", "Something Else")
    topics.write(
        [topics.build_document(invoice), topics.build_document(invoice), topics.build_document(invoice, id="other")]
    )
    with worker(InvoicePipeline()) as running:
        topics.wait_until_done()
    assert (len(topics.read_events()), [entry.kind for entry in topics.read_ledger()]) == (1, ["duplicate"] * 2)
    assert running.pipeline.calls == {"invoice": 1}


def test_another_spelling_of_the_seller_is_a_conflict_and_another_seller_is_not(topics, server, client):
    def send_invoices(**sellers):
        topics.write(topics.build_document(build_invoice(id, name), id=id, key="k") for id, name in sellers.items())
        topics.wait_until_done()

    with ThreadWorker(topics, server.url, InvoicePipeline()):
        send_invoices(a="Acme Tools Ltd", b="Acme Tools", c="Borealis Paper Ltd", d="ACME TOOLS LTD.")
        client.flushall()
        send_invoices(e="Borealis Paper Limited", f="Acme Foods Ltd")
        assert list_event_ids(topics) == ["a", "c", "f"]
        assert {report.id: report.conflict.id for report in topics.read_reports()} == {"b": "a", "d": "a", "e": "c"}
        topics.send_decision(topics.read_dead_letters()[0], "replay", new_id="distinct")
        topics.wait_until_done()
    assert list_event_ids(topics) == ["a", "c", "distinct", "f"]
