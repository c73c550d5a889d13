import json
import math

import pytest

import strictstream
from strictstream.bootstrap import open_extractor
from strictstream.core.outcome import Purpose, Reason
from strictstream.local_runner import extract_segments
from strictstream.routing.settings import RoutingSettings
from tests.routing.documents import (
    NEWSLETTER,
    TERMS,
    TICKET,
    answer_call,
    build_classification,
    build_invoice,
    build_receipt,
    is_classification,
)
from tests.support.pipeline import build_settings, run_cli, write_settings
from tests.support.samples import build_email, build_pdf
from tests.support.scripted import ScriptedServer

INVOICES = build_invoice("HL-1001"), build_invoice("HL-1002", "80.00")


async def route_source(source, script=answer_call, routing=None, **extraction):
    with ScriptedServer(script, provider="vllm", grammars=False) as server:
        settings = build_settings(server, schema="invoice", schemas=["receipt", "ticket"], min_score=0, **extraction)
        settings = settings.model_copy(update={"routing": RoutingSettings(**{"classify": True} | (routing or {}))})
        async with open_extractor(settings) as extractor:
            return await extract_segments(extractor, source)


async def test_each_attachment_gets_its_schema_and_its_own_usage():
    files = {"a.txt": INVOICES[0].encode(), "terms.txt": TERMS.encode(), "b.txt": build_receipt().encode()}
    results = await route_source(build_email(attachments=files))
    assert [(each.outcome.schema, each.outcome.data["total"]) for each in results] == [
        ("invoice", "120.00"),
        ("receipt", "4.20"),
    ]
    for result in results:
        assert [each.purpose for each in result.outcome.attempts] == [Purpose.CLASSIFICATION, Purpose.EXTRACTION]
    assert results[1].outcome.evidence["/total"].attachment == "b.txt"


@pytest.mark.parametrize(
    ("text", "label", "probability", "is_irrelevant", "reason"),
    [
        (NEWSLETTER, "advertising", 0.99, True, Reason.NOT_APPLICABLE),
        (NEWSLETTER, "advertising", 0.7, False, Reason.NOT_APPLICABLE),
        (INVOICES[0], "advertising", 1, False, Reason.NOT_APPLICABLE),
        (NEWSLETTER, "none_of_these", 1, False, Reason.NOT_APPLICABLE),
        (TICKET, "ticket", 0.3, False, Reason.LOW_CONFIDENCE),
        (TICKET, "memo", 1, False, Reason.SCHEMA_MISMATCH),
    ],
)
async def test_only_certain_spam_skips_review(text, label, probability, is_irrelevant, reason):
    [result] = await route_source(text, lambda call: build_classification(label, math.log(probability)))
    assert (result.is_irrelevant, result.outcome.reason) == (is_irrelevant, reason)
    assert result.outcome.usage.input_tokens > 0


@pytest.mark.parametrize(
    ("footer", "expected"),
    [("", "receipt"), ("\nDue date: 2026-04-17", "invoice"), ("\nBill to: Alder Ltd", "invoice")],
)
async def test_paid_till_receipt_is_no_invoice(footer, expected):
    def answer(call):
        return build_classification("invoice", 0) if is_classification(call) else answer_call(call)

    [result] = await route_source(f"TAX INVOICE\n{build_receipt()}{footer}", answer)
    assert result.outcome.schema == expected


async def test_classification_counts_against_max_calls():
    [result] = await route_source(TICKET, max_calls=1)
    assert result.outcome.reason is Reason.TOO_LARGE


async def test_message_is_the_document_if_no_attachment_is():
    files = {f"{number}.txt": f"Screenshot {number} of the app's home screen. ".encode() * 3 for number in (1, 2)}
    [result] = await route_source(build_email(TICKET, attachments=files, subject="Help"))
    assert (result.outcome.schema, result.segment) == ("ticket", None)
    assert len(result.outcome.attempts) == 4


@pytest.mark.parametrize(
    ("routing", "reason"), [({"split": False}, Reason.VALIDATION), ({"max_segments": 2}, Reason.TOO_LARGE)]
)
async def test_record_that_is_not_split_never_publishes_only_the_first(routing, reason):
    [result] = await route_source(build_pdf(*INVOICES, build_invoice("HL-1003", "5.00")), routing=routing)
    assert result.outcome.reason is reason


async def test_api_returns_one_failure_or_every_segment():
    with ScriptedServer(answer_call) as server:
        async with strictstream.Client(config=build_settings(server, schema="invoice", min_score=0)) as client:
            failure = await client.extract(build_pdf(*INVOICES))
            events = await client.extract_segments(build_pdf(*INVOICES))
    assert "more than one document" in failure.problems[0].message
    assert [(each.data["invoice_number"], each.segment.index) for each in events] == [("HL-1001", 0), ("HL-1002", 1)]
    assert not any(is_classification(call) for call in server.calls)


def test_extract_prints_a_line_for_each_segment(tmp_path):
    (tmp_path / "two.pdf").write_bytes(build_pdf(*INVOICES))
    with ScriptedServer(answer_call) as server:
        extraction = {"schema": "invoice", "min_score": 0}
        tables = {"extraction": extraction, "verification": {"mode": "rules"}, "models": [server.build_entry()]}
        write_settings(tmp_path, tables)
        finished = run_cli("extract", "two.pdf", cwd=tmp_path)
    lines = [json.loads(line) for line in finished.stdout.splitlines()]
    assert (finished.returncode, [line["id"] for line in lines]) == (0, ["two.pdf#0", "two.pdf#1"])
    parts = [{"attachment": None, "first_page": 2, "last_page": 2}]
    assert lines[1]["segment"] == {"index": 1, "count": 2, "parts": parts}
