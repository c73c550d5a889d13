"""The records that the worker writes for valid and invalid input."""

import json
from hashlib import sha256

import pytest
from confluent_kafka.admin import NewTopic
from structlog.contextvars import get_contextvars

from strictstream.core.errors import DocumentError, SettingsError
from strictstream.core.outcome import Reason
from strictstream.stream.kafka.clients import create_producer
from strictstream.stream.kafka.topics import describe_topics, ensure_topics, find_retention_problems, list_topic_names
from strictstream.stream.records import Result, read_audit
from tests.stream.harness import ScriptedPipeline, ThreadWorker, build_document
from tests.stream.raw_producer import send_with_header_name
from tests.support.topics import NO_VIOLATIONS, Topics, wait_until

TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def create_topic(topics, name, **config):
    topics.admin.create_topics([NewTopic(name, 1, config=config)])[name].result()


def test_outputs_keep_input_headers_except_reserved_ones(topics, worker):
    own = [("tenant", b"a"), ("tenant", b"\xff"), ("empty", None), ("traceparent", TRACE.encode())]
    forged = [("ce_id", b"x"), ("CE_Type", b"x"), ("dlq.reason", b"x"), ("dlq.report", b"x"), ("content-type", b"a/b")]
    good, bad = build_document("good"), build_document("bad", fail="validation")
    topics.send_document(good, id="one", key=b"\xfe", headers=own + forged)
    topics.send_document(bad, id="two", key=b"\xfe", headers=own + forged)
    with worker(audit_share=1):
        topics.wait_until_done()

    [record] = topics.read(topics.settings.output_topic)
    event = json.loads(record.value)
    source = {"topic": topics.settings.input_topic, "partition": 0, "offset": 0}
    assert (record.key, event["id"], event["data"], event["replays"]) == (b"\xfe", "one", {"name": "good"}, 0)
    assert event["source"] == source | {"sha256": sha256(good.encode()).hexdigest()}
    assert record.headers[:5] == [("document-id", b"one"), *own]
    assert b"x" not in dict(record.headers).values()
    assert record.header("content-type") == b"application/json"

    [letter], [report] = topics.read_dead_letters(), topics.read_reports()
    assert (letter.key, letter.value) == (b"\xfe", bad.encode())
    assert letter.headers[:-2] == [("document-id", b"two"), *own, *forged[:2], forged[4]]
    assert letter.header("dlq.reason") == b"validation"
    assert (report.id, report.draft, report.attempts[0].reply) == ("two", {"name": "?"}, "rrrrr")

    [sample] = topics.read(topics.settings.audit_topic)
    assert (sample.value, read_audit(sample).event) == (good.encode(), event)


def test_invalid_input_gets_an_outcome_without_stopping_worker(kafka, topics, worker):
    topics.write(
        [
            topics.build_document(None, key="k"),
            topics.build_document(b"", key="k"),
            topics.build_document(b"\x00\xff\x00", key="k"),
            topics.build_document(build_document(), key="k", headers=[("schema", b"../../etc/x.json")]),
            topics.build_document(build_document(), key="k", headers=[("schema", b"\xff" * 100_000)]),
        ]
    )
    send_with_header_name(kafka, topics.settings.input_topic, build_document().encode(), b"\xff\xfe")
    topics.write(
        [
            topics.build_document(build_document("always", crash=99), key="k"),
            topics.build_document(build_document("once", crash=1), key="k"),
            topics.build_document(build_document("outage", down=2), key="k"),
            topics.build_document(
                build_document(), key="k", headers=[("document-id", b"a"), ("document-id", b"caf\xe9")]
            ),
            topics.build_document(build_document(), key="k", headers=[("document-id", b" "), ("schema", None)]),
            topics.build_document(build_document(), key="k", id="i" * 100_000),
            topics.build_document(build_document("half a pair \ud83d"), key="k"),
        ]
    )
    with worker():
        topics.wait_until_done()

    assert topics.count_violations() == NO_VIOLATIONS
    assert [entry.kind for entry in topics.read_ledger()] == ["tombstone"]
    reasons = {report.source.offset: report.reason for report in topics.read_reports()}
    assert reasons == {1: "unreadable", 2: "unreadable", 3: "rejected", 4: "rejected", 5: "unreadable", 6: "rejected"}
    ids = [event["id"].rpartition(":")[2] for event in topics.read_events()]
    assert ids == ["7", "8", "caf\\xe9", "10", sha256(b"i" * 100_000).hexdigest(), "12"]


def test_outputs_fit_topics_with_the_input_size_limit(kafka, redis_url):
    with Topics(kafka, create=False) as topics:
        settings = topics.settings
        for name in (settings.input_topic, settings.output_topic, settings.dead_letter_topic, settings.audit_topic):
            create_topic(topics, name, **{"max.message.bytes": "50000"})
        ensure_topics(topics.admin, settings)
        for document in (
            build_document("long reply", fail="validation", reply=200_000),
            build_document("near the limit", fail="validation", pad="p" * 49_700),
            build_document("large event", grow=60_000),
            build_document("large but good", pad="p" * 49_700),
        ):
            topics.send_document(document, key="k")
        for n in range(20):  # Each fits, but not all in one batch.
            topics.send_document(build_document(f"n{n}", grow=9000), key="k")
        with ThreadWorker(topics, redis_url, audit_share=1) as worker:
            topics.wait_until_done()
            letters, reports = topics.read_dead_letters(), topics.read_reports()
            topics.send_decision(letters[1], "replay", model="large")
            topics.wait_until_done()
            assert worker.get_status().failed_transactions == 0

        assert [(report.reason, report.shortened, report.pointer) for report in reports] == [
            ("validation", True, False),
            ("validation", False, True),
            ("too_large", True, False),
        ]
        assert [letter.value is None for letter in letters] == [False, True, False]
        assert topics.read_events()[-1]["data"] == {"name": "near the limit"}
        assert read_audit(topics.read(settings.audit_topic)[0]).pointer
        assert topics.count_violations() == NO_VIOLATIONS


def test_schema_can_have_its_own_topic_and_encoding(kafka, redis_url, request):
    def encode(topic, event):
        if event["data"]["name"] == "unfit":
            raise DocumentError(Reason.VALIDATION, "cannot be held exactly")
        return f"{topic} {event['data']['name']}".encode(), "text/plain"

    memos = f"memos-{id(request)}"
    with Topics(kafka, create=False, output_topics={"memo": memos}) as topics:
        create_topic(topics, memos, **{"cleanup.policy": "compact"})  # It refuses a record without a key.
        ensure_topics(topics.admin, topics.settings)
        for name in ("fit", "unfit"):
            topics.send_document(build_document(name), headers=[("schema", b"memo")])
        with ThreadWorker(topics, redis_url, options={"encode": encode}):
            topics.wait_until_done()
        [record] = topics.read(memos)
        assert (record.value, record.header("content-type")) == (f"{memos} fit".encode(), b"text/plain")
        assert [(report.reason, report.draft) for report in topics.read_reports()] == [
            ("validation", {"name": "unfit"})
        ]


def test_missing_topics_are_named_or_created(kafka, redis_url):
    with Topics(kafka, create=False) as topics:
        settings = topics.settings
        create_topic(topics, settings.ledger_topic, **{"retention.ms": "1000"})
        with (
            pytest.raises(SettingsError, match=f"Missing topics: {settings.input_topic}, {settings.output_topic}"),
            ThreadWorker(topics, redis_url, kafka={"create_topics": False}) as worker,
        ):
            wait_until(lambda: not worker.running)
        with ThreadWorker(topics, redis_url) as worker:
            wait_until(lambda: worker.get_status().ready)
        found = describe_topics(topics.admin, list_topic_names(settings))
        assert len(found) == 9
        assert find_retention_problems(settings, found) == [
            f"The topic {settings.ledger_topic} can delete records that must be retained: set retention.ms=-1"
        ]


def test_observer_receives_each_result_and_lag_ignores_markers(topics, worker):
    ended, bound = {}, []

    class RecordObserver:
        def __init__(self, source, traceparent):
            self.offset, self.traceparent = source.offset, f"child of {traceparent}"

        def finish_record(self, result):
            ended[self.offset] = result.result, result.reason

    class Observer:
        start_record = RecordObserver

    class Pipeline(ScriptedPipeline):
        async def extract(self, *arguments):
            bound.append(get_contextvars()["document_id"])
            return await super().extract(*arguments)

    producer = create_producer(topics.settings, fixed={"transactional.id": topics.settings.group})
    producer.init_transactions(30)
    for name, end in (("good", "commit"), ("never", "abort"), ("bad", "commit"), ("never", "abort")):
        producer.begin_transaction()
        value = build_document(name, fail="refusal") if name == "bad" else build_document(name)
        producer.produce(topics.settings.input_topic, value, headers={"traceparent": TRACE, "document-id": name})
        producer.flush(30)
        getattr(producer, f"{end}_transaction")(30)

    with worker(Pipeline(), options={"observer": Observer}) as running:
        wait_until(lambda: topics.read_commits()[0].offset == 8)
        wait_until(lambda: running.get_status().held == 0)
        status = running.get_status()
    assert (status.lag, status.paused, status.held_bytes, status.oldest_unfinished_seconds) == ({0: 0}, None, 0, 0)
    assert ended == {0: (Result.EVENT, None), 4: (Result.DEAD_LETTER, "refusal")}
    assert bound == ["good", "bad"]
    [event] = topics.read(topics.settings.output_topic)
    assert [value for name, value in event.headers if name == "traceparent"] == [f"child of {TRACE}".encode()]
    assert topics.read_reports()[0].traceparent == f"child of {TRACE}"
