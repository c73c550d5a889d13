"""The worker's handling of replay, resolve and discard decisions."""

import json

from stack import Redis
from strictstream.stream.records import Change, Outgoing, Position, case_deletion, read_case, read_report
from tests.stream.harness import ThreadWorker, build_document
from tests.support.topics import NO_VIOLATIONS, wait_until


def get_dead_letters_by_id(topics):
    topics.wait_until_done()
    return {read_report(letter).id: letter for letter in topics.read_open_dead_letters()}


def test_each_action_closes_its_dead_letter(topics, worker):
    for name in ("replay", "again", "resolve", "invented", "override", "discard"):
        topics.send_document(build_document(name, fail="validation"), id=name, key="k", headers=[("tenant", b"a")])
    with worker() as running:
        first = get_dead_letters_by_id(topics)
        topics.send_decision(first["replay"], "replay", model="large")
        topics.send_decision(first["again"], "replay")
        topics.send_decision(
            first["resolve"], "resolve", data={"name": "resolve"}, changes=[Change("/name", "?", "resolve")]
        )
        topics.send_decision(first["invented"], "resolve", data={"name": "nowhere"})
        topics.send_decision(
            first["override"], "resolve", data={"name": "nowhere"}, override_grounding=True, learn=False
        )
        topics.send_decision(first["discard"], "discard")
        second = get_dead_letters_by_id(topics)
        wait_until(lambda: running.pipeline.cases)
        assert {id: case.expected for id, case in running.pipeline.cases.items()} == {
            "note/resolve": {"name": "resolve"}
        }
        topics.write([case_deletion(topics.settings.cases_topic, "note/resolve")])
        wait_until(lambda: not running.pipeline.cases)

    records = {json.loads(record.value)["id"]: record for record in topics.read(topics.settings.output_topic)}
    events = {id: json.loads(record.value) for id, record in records.items()}
    assert {id: (e["source"]["offset"], e["replays"], e["reviewed_by"], e["model"]) for id, e in events.items()} == {
        "replay": (0, 1, None, "large"),
        "resolve": (2, 1, "ada", None),
        "override": (4, 1, "ada", None),
    }
    assert events["resolve"]["review"]["changed"] == ["/name"]
    assert events["override"]["review"]["grounding_overridden"]
    assert (records["replay"].key, records["replay"].header("tenant")) == (b"k", b"a")
    assert records["replay"].header("dlq.report") is None

    assert {id: read_report(letter).reason for id, letter in second.items()} == {
        "again": "validation",
        "invented": "ungrounded",
    }
    assert second["again"].size == first["again"].size
    assert read_report(second["again"]).replays == 1
    settled = {entry.id: entry for entry in topics.read_ledger()}
    assert (settled["discard"].result, settled["discard"].by) == ("discarded", "ada")
    assert settled["again"].next_letter == read_report(second["again"]).letter
    assert read_case(topics.read(topics.settings.cases_topic)[0])[1].by == "ada"
    assert topics.count_violations() == NO_VIOLATIONS


def test_first_decision_wins_after_a_restart_with_an_empty_redis(topics):
    topics.send_document(build_document("slow", fail="validation", delay=0.3), id="slow")
    with Redis() as server:
        with ThreadWorker(topics, server.url):
            [letter] = get_dead_letters_by_id(topics).values()
            replay = topics.build_decision(letter, "replay", model="large")
            topics.write([replay, replay, topics.build_decision(letter, "resolve", data={"name": "slow"})])
            topics.wait_until_done()
        server.restart(keep_data=False)
        topics.write([replay, topics.build_decision(letter, "discard")])
        with ThreadWorker(topics, server.url):
            topics.wait_until_done()
    assert [event["model"] for event in topics.read_events()] == ["large"]
    assert sorted(entry.why or entry.kind for entry in topics.read_ledger()) == ["already_decided"] * 4 + ["settled"]


def test_conflict_is_published_only_with_a_new_id_or_as_a_revision(topics, worker):
    topics.send_document(build_document("original", business_key="acme|7"), id="a", key="k")
    for name in ("as it is", "renamed", "second", "third", "third", "as it is"):
        topics.send_document(build_document(name, business_key="acme|7"), id="a", key="k")
    with worker():
        for name, id in (("fourth", "b"), ("onto a taken id", "a")):
            topics.wait_until_done()
            topics.send_document(build_document(name, business_key="acme|7"), id=id, key="another")
        topics.wait_until_done()
        options = [{}, {"new_id": "c"}, *[{"as_revision": True}] * 3, {"new_id": "c"}]
        for letter, option in zip(topics.read_dead_letters(), options, strict=True):
            topics.send_decision(letter, "replay", **option)
            topics.wait_until_done()
    assert [(event["id"], event["revision"], event["data"]["name"]) for event in topics.read_events()] == [
        ("a", 1, "original"),
        ("c", 1, "renamed"),
        ("a", 2, "second"),
        ("a", 3, "third"),
        ("a", 4, "fourth"),
    ]
    assert len({record.header("ce_id") for record in topics.read(topics.settings.output_topic)}) == 5
    reports = [read_report(letter) for letter in topics.read_open_dead_letters()]
    assert [(report.source.offset, report.reason, report.conflict.id) for report in reports] == [
        (1, "conflict", "a"),
        (8, "conflict", "c"),
    ]
    assert [entry.source.offset for entry in topics.read_ledger() if entry.kind == "duplicate"] == [5, 6]
    assert {record.key for record in topics.read(topics.settings.output_topic)} == {b"k"}
    assert [event["reviewed_by"] for event in topics.read_events()] == [None, *["ada"] * 4]


def test_only_a_discarded_dead_letter_reopens_and_a_hold_decides_nothing(topics, worker):
    for name in ("discarded", "published"):
        topics.send_document(build_document(name, fail="validation"), id=name)
    with worker():
        dead_letters = get_dead_letters_by_id(topics)
        for name, action, token in (("discarded", "discard", "a"), ("published", "resolve", "b")):
            dead_letter = dead_letters[name]
            reopen = topics.build_decision(
                dead_letter, "reopen", letter=token * 16, reopens=read_report(dead_letter).letter
            )
            hold = topics.build_decision(dead_letter, "hold", note="asked the seller")
            topics.write([hold, topics.build_decision(dead_letter, action, data={"name": name}), reopen, reopen])
        [(id, reopened)] = get_dead_letters_by_id(topics).items()
    report = read_report(reopened)
    assert (id, report.reason, report.draft, report.usage.input_tokens) == ("discarded", "validation", {"name": "?"}, 0)
    assert [event["id"] for event in topics.read_events()] == ["published"]


def test_invalid_decisions_are_ignored(topics, worker):
    topics.send_document(build_document("bad", fail="validation"), id="bad")
    with worker():
        [letter] = get_dead_letters_by_id(topics).values()
        real = topics.build_decision(letter, "discard")
        topics.write(
            [
                topics.build_document(b"forged " + real.value, key=real.key, headers=letter.headers[1:]),
                Outgoing(real.topic, b"junk", b"\xff"),
                Outgoing(real.topic, b"junk", None),
                topics.build_decision(letter, "discard", letter="0" * 16),
                topics.build_decision(letter, "discard", letter="1" * 16, position=Position(letter.topic, 7, 10**12)),
                topics.build_decision(letter, "discard", letter="2" * 16, group="another pipeline"),
            ]
        )
        topics.wait_until_done()
    assert sorted(entry.why for entry in topics.read_ledger()) == ["no_such_letter"] * 2 + ["unreadable"] * 2
    assert len({read_report(letter).letter for letter in topics.read_open_dead_letters()}) == 2
