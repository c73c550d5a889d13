import json
import random
import re
from decimal import Decimal

import pytest

from strictstream import Reason
from strictstream.extraction.chunking.chunks import split_chunks, split_text
from tests.support.pipeline import run_extraction
from tests.support.scripted import ScriptedError, ScriptedReply

ROW = re.compile(r"(?m)^(?P<description>[A-Z][\w ]+)\t(?P<quantity>\d+)\t(?P<unit_price>[\d.]+)\t(?P<amount>[\d.]+)$")
HEAD = {
    "invoice_number": "KF-7001",
    "issue_date": "2026-03-17",
    "due_date": None,
    "currency": "EUR",
    "seller": "Kestrel Freight Ltd",
    "buyer": "Northgate Analytics Ltd",
}


def build_invoice(count, *, distinct=True):
    """Build a synthetic invoice. Without `distinct`, consecutive rows are identical."""
    rng = random.Random(count)
    rows = []
    while len(rows) < count:
        quantity, price = rng.randint(1, 9), Decimal(rng.randint(100, 9999)) / 100
        name = f"{rng.choice(['Pallet', 'Crate', 'Drum'])} to depot {len(rows) + 1000}"
        row = {"description": name, "quantity": str(quantity), "unit_price": f"{price:.2f}"}
        rows += [row | {"amount": f"{price * quantity:.2f}"}] * (1 if distinct else 5)
    total = sum(Decimal(row["amount"]) for row in rows)
    text = (
        "Kestrel Freight Ltd\nInvoice number KF-7001\nInvoice date 17 March 2026\nBill to Northgate Analytics Ltd\n"
        "Description\tQty\tUnit price\tAmount\n"
        + "".join("\t".join(row.values()) + "\n" for row in rows)
        + f"Net EUR {total}\nTax EUR 0.00\nTotal EUR {total}\n"
    )
    return text, rows


def create_reading_script(call, spoil=lambda rows: rows):
    """Return a script that replies using only the text in the request."""
    shown = "\n".join(call.texts[1:2])
    total = re.search(r"Total EUR ([\d.]+)", shown)
    answer = {name: value if value is None or "KF-7001" in shown else None for name, value in HEAD.items()}
    answer |= {"net": total and total[1], "tax": total and "0.00", "total": total and total[1]}
    answer["line_items"] = spoil([row.groupdict() for row in ROW.finditer(shown)])
    return {name: answer.get(name) for name in call.schema["properties"]}


def items(outcome):
    return [{name: row[name] for name in ROW.groupindex} for row in outcome.data["line_items"]]


def build_small_context(script, text, **settings):
    return run_extraction(text, script, schema="invoice", entry={"context_tokens": 4096}, **settings)


@pytest.mark.parametrize("distinct", [True, False])
async def test_thousand_rows_are_each_extracted_once(distinct):
    text, rows = build_invoice(1000, distinct=distinct)
    outcome, calls = await build_small_context(create_reading_script, text)
    assert items(outcome) == rows
    assert len(calls) > 3
    assert all(len(json.dumps(call.texts)) < 4096 * 4 for call in calls)
    assert all("Description\tQty" in call.texts[1] for call in calls)
    places = [outcome.evidence[f"/line_items/{index}/description"].start for index in range(1000)]
    assert places == sorted(set(places))


async def test_table_exceeding_output_limit_is_chunked():
    text, rows = build_invoice(1000)
    outcome, calls = await run_extraction(text, create_reading_script, schema="invoice")
    assert items(outcome) == rows
    assert max(len(ROW.findall(call.texts[1])) for call in calls if "line_items" in call.schema["properties"]) < 100


async def test_table_within_output_limit_takes_one_request():
    text, rows = build_invoice(150)
    outcome, [call] = await run_extraction(text, create_reading_script, schema="invoice")
    assert items(outcome) == rows
    assert call.max_tokens >= 150 * 50


async def test_truncated_reply_is_chunked_by_row_count():
    text, rows = build_invoice(200)

    def reply(call):
        is_long = "line_items" in call.schema["properties"] and len(ROW.findall(call.texts[1])) > 90
        return ScriptedReply("{", "length") if is_long else create_reading_script(call)

    outcome, _ = await run_extraction(text, reply, schema="invoice")
    assert items(outcome) == rows


@pytest.mark.parametrize(("context_tokens", "is_chunked"), [(None, False), (65536, False), (16384, True)])
async def test_report_is_chunked_only_if_it_exceeds_the_context(tmp_path, context_tokens, is_chunked):
    names = ["revenue", "debt", "cash", "goodwill", "capex"]
    figures = {"type": "array", "items": {"type": "number"}}
    (tmp_path / "report.json").write_text(json.dumps({"type": "object", "properties": dict.fromkeys(names, figures)}))
    text = "".join(
        f"Segment {index}\t{index + 500}\t712\n" + "Sales rose as demand grew.\n" * 8 for index in range(400)
    )
    _, calls = await run_extraction(
        text,
        lambda call: dict.fromkeys(names, (712,)),
        schema=f"{tmp_path}/report.json",
        entry={"context_tokens": context_tokens},
        max_reasks=0,
    )
    assert (sum("Sales rose" in call.texts[1] for call in calls) > 1) == is_chunked


async def test_unexpected_context_overflow_triggers_chunking():
    text, rows = build_invoice(200)
    outcome, _ = await run_extraction(
        text,
        lambda call: ScriptedError("overflow") if len(call.texts[1]) > 3000 else create_reading_script(call),
        schema="invoice",
    )
    assert items(outcome) == rows


async def test_document_that_never_fits_is_too_large():
    outcome, _ = await run_extraction(build_invoice(200)[0], lambda call: ScriptedError("overflow"), schema="invoice")
    assert outcome.reason is Reason.TOO_LARGE


async def test_conflicting_chunks_go_to_review():
    def one_page_differs(rows):
        begins_at = int(rows[0]["description"][-4:]) if rows else 0
        return [row | {"quantity": None} for row in rows] if 1100 <= begins_at < 1140 else rows

    outcome, _ = await build_small_context(
        lambda call: create_reading_script(call, one_page_differs), build_invoice(600)[0]
    )
    assert any("disagree" in problem.message for problem in outcome.problems)


async def test_chunk_count_over_budget_fails_before_any_call():
    outcome, calls = await build_small_context(create_reading_script, build_invoice(1000)[0], max_calls=3)
    assert (outcome.reason, calls) == (Reason.TOO_LARGE, [])
    assert "max_calls" in outcome.problems[0].message


async def test_scalar_items_are_deduplicated_across_chunks():
    text = "Agreement between Alder Labs Inc and Birch Tools Ltd.\n" + "Alder Labs Inc shall keep it secret.\n" * 900

    def model(call):
        parties = [name for name in ("Alder Labs Inc", "Birch Tools Ltd") if name in call.texts[1]]
        return {name: parties if name == "parties" else None for name in call.schema["properties"]}

    outcome, calls = await run_extraction(text, model, schema="nda", entry={"context_tokens": 4096})
    assert outcome.data["parties"] == ["Alder Labs Inc", "Birch Tools Ltd"]
    assert len(calls) > 2


async def test_large_schema_is_split_into_requests_with_shared_prefix(tmp_path):
    values = {f"code_{letter}": f"{letter.upper()}X-{ord(letter)}" for letter in "abcdefghijklmnopqrstuvwxy"}
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in values}, "required": list(values)}
    (tmp_path / "codes.json").write_text(json.dumps(schema))
    text = "\n".join(f"{name}: {value}" for name, value in values.items())
    outcome, calls = await run_extraction(
        text,
        lambda call: {name: values[name] for name in call.schema["properties"]},
        schema=f"{tmp_path}/codes.json",
        split_large_schemas=True,
    )
    assert (outcome.data, len(calls)) == (values, 3)
    assert {(call.texts[0], call.texts[1][: len(text)]) for call in calls} == {(calls[0].texts[0], text)}


@pytest.mark.parametrize("content", ["word " * 999, "x" * 4001, "a line\n" * 777, "short"])
def test_chunks_partition_the_text_within_size_limit(content):
    assert "".join(content[start:end] for start, end in split_text(content, 100)) == content
    pages = split_chunks(content, 500)
    assert "".join(content[slice(*page.owned)] for page in pages) == content
    for page in pages:
        assert page.shown[0] <= page.owned[0] < page.owned[1] <= page.shown[1] <= page.shown[0] + 500
