"""`dlq`, `cases` and `reconcile`, with a real worker."""

import json
import re
from types import SimpleNamespace

import httpx
import pytest

from strictstream.core.datasets import read_cases
from strictstream.review import decisions
from strictstream.stream.records import Decision, Position
from tests.review.stack import ReviewStack, build_dead_letter, build_invoice, build_values


@pytest.fixture
def stack(tmp_path, kafka, redis_url):
    with ReviewStack(tmp_path, kafka, redis_url) as stack:
        yield stack


def test_replay_resolve_discard_and_reconcile(stack, command, tmp_path):
    stack.start_worker()
    for number in (1, 2):
        stack.send_invalid(number, issue_date="2026-03-13")
    stack.send_invalid(3, total="1200.00", buyer="Quill and Daughters")
    stack.send_valid(4)
    stack.topics.send_document(build_invoice(4), id="doc-4")
    stack.topics.send_document(None, key="gone")
    stack.topics.send_document(build_invoice(4, "Reminder"), id="doc-4")
    stack.wait_for_dead_letter("doc-4")
    assert [cause["count"] for cause in command("dlq list --causes --json")] == [2, 1, 1]

    assert "add up" in command("dlq resolve doc-3 --override-grounding", code=1)
    assert "Use --override-grounding" in command("dlq resolve doc-3 --set total=1,210.00", code=1)
    assert "is a conflict" in command("dlq replay doc-4", code=2)
    assert "there are small" in command("dlq replay --all --with-model huge", code=2)
    assert "--with-model" in command("dlq replay --all --model huge", code=2)
    assert "--all" in command("dlq replay", code=2)
    [plan] = command("dlq replay --all --dry-run --json")
    assert (plan["letters"], plan["passed_over"]) == (3, {"conflicts": 1})
    assert stack.list_decisions() == []

    (tmp_path / "typo.json").write_text(json.dumps(build_values(3, due_dat="2026-03-03")))
    assert "no field 'due_dat'" in command("dlq resolve doc-3 --data", tmp_path / "typo.json", code=2)
    (tmp_path / "right.json").write_text(json.dumps(build_values(3)))
    assert "doc-3: published" in command("dlq resolve doc-3 --by ada --wait 90 --data", tmp_path / "right.json")
    assert "ada chose to resolve it" in command("dlq discard doc-3", code=1)
    assert "/total: 1200.00 -> 1210.00" in (shown := command("dlq show doc-3"))
    assert '"total": "1210.00"' in shown

    stack.replies[1] = build_values(1)
    [done] = command("dlq replay --all --with-model small --wait 90 --json", code=1)
    assert done["results"] == {"event": 1, "dead_letter": 1}
    assert [(it["id"], it["replays"]) for it in command("dlq list --json")] == [("doc-4", 0), ("doc-2", 1)]
    [capped] = command("dlq replay --field issue_date --max-replays 1 --json")
    assert (capped["letters"], capped["passed_over"]) == (0, {"replayed_too_often": 1})
    assert command("dlq discard --reason conflict --yes --wait 90 --json")[0]["results"] == {"discarded": 1}
    assert sorted(event["id"] for event in stack.topics.read_events()) == ["doc-1", "doc-3", "doc-4"]

    [summary] = command("reconcile --json")
    counts = {name: count for name, count in summary.items() if count and name != "ok"}
    assert counts == {
        "records": 7,
        "events": 1,
        "open_letters": 1,
        "settled_letters": 3,
        "duplicates": 1,
        "tombstones": 1,
    }
    event = stack.topics.read(stack.kafka.output_topic)[0]
    stack.topics.producer.produce(event.topic, event.value)
    stack.topics.write([])
    assert re.search(rf"1  doubled +{stack.kafka.input_topic}:0:3", command("reconcile", code=1))

    (tmp_path / "cases.jsonl").write_text(command("cases export"))
    [case] = read_cases(tmp_path / "cases.jsonl")
    assert (case.id, case.expected["total"], case.text.strip()) == (
        "invoice/doc-3",
        "1210.00",
        build_invoice(3).strip(),
    )
    assert "no case 'doc-9'" in command("cases delete doc-3 doc-9", code=2)
    assert command("cases list --json")[0]["by"] == "ada"
    command("cases delete doc-3")
    assert command("cases list --json") == []


def test_terminal_escapes_are_stripped(stack, command):
    escapes = "\x1b[2J\x9b1m\r[bold red]\u202e"
    stack.topics.write([build_dead_letter(stack.kafka, f"a{escapes}", escapes, message=escapes, draft={"x": escapes})])
    name = command("dlq list --json")[0]["letter"]
    for output in (
        command("dlq list"),
        command("dlq list --causes"),
        command("dlq show", name),
        command("dlq discard", name),
    ):
        assert "[bold red]" in output
        assert not re.search("[\x1b\x9b\r\u202e]", output)
    assert "1 more are decided" in command("dlq list")


def test_bulk_replay_is_throttled(monkeypatch):
    slept, sent = [], []
    monkeypatch.setattr(decisions, "time", SimpleNamespace(monotonic=lambda: sum(slept), sleep=slept.append))
    monkeypatch.setattr(decisions, "send_records", lambda producer, batch: sent.append((sum(slept), len(batch))))
    replay = Decision(letter="0" * 16, position=Position("letters", 0, 0), group="g", action="replay", by="ada")
    decisions.send_throttled(None, "decisions", [replay] * 7, 20, lambda done, total: None)
    assert sent == [(0, 2), (0.1, 2), (0.2, 2), (pytest.approx(0.3), 1)]


def test_app_ignores_forwarded_for_and_serves_metrics(stack, command, free_port):
    assert "no sign-in" in command("review --listen 0.0.0.0:0", code=2)
    stack.topics.write(
        [build_dead_letter(stack.kafka, "a", "text"), build_dead_letter(stack.kafka, "b", "", schema="private")]
    )
    url = f"http://127.0.0.1:{free_port}"
    stack.start_app(free_port, STRICTSTREAM_REVIEW__PUBLIC_URL=url, STRICTSTREAM_REVIEW__PROXY__TRUSTED='["192.0.2.1"]')
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as web:
        assert web.get("/", headers={"x-forwarded-for": "192.0.2.1", "x-forwarded-email": "ada"}).status_code == 403
        assert web.get("/healthz").text == "ok"
        metrics = web.get("/metrics").text
    assert 'strictstream_dead_letters_open{reason="ungrounded",schema="invoice"} 1.0' in metrics
    assert 'strictstream_dead_letters_open{reason="refusal",schema="invoice"} 0.0' in metrics
    assert float(re.search(r"\nstrictstream_dead_letter_oldest_age_seconds (.*)", metrics)[1]) > 0
    assert "private" not in metrics
    stack.app.terminate()
    assert stack.app.wait(60) == 0
