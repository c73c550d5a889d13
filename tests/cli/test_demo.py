import re
from types import SimpleNamespace

import pytest

from demo.__main__ import run_demo
from demo.inputs import load_samples, load_user_documents
from stack import shared
from strictstream import SettingsError
from strictstream.core.datasets import read_cases
from strictstream.schema import load_schema
from tests.domains.invoices import build_lines
from tests.support.scripted import ScriptedServer
from tests.validation.helpers import check_grounding


def build_reply(call):
    """Return the printed values of the request's sample document."""
    text = next(text for text in reversed(call.texts) if re.search(r"(?m)^(TOTAL|Total: £)", text))
    lines, labelled = text.splitlines(), dict(re.findall(r"(?m)^([\w %]+): £?(.+)", text))
    if "Total" not in labelled:
        date, total = re.search(r"(?ms)^(\d\d.{8,9}) \d\d:.*^TOTAL +(\S+)", text).groups()
        return {"company": lines[0], "address": lines[1], "date": date, "total": total}
    labels = {"invoice_number": "Invoice number", "issue_date": "Invoice date", "due_date": "Due date"}
    labels |= {"buyer": "Bill to", "net": "Net", "tax": "VAT", "total": "Total"}
    rows = [line.replace(",", "").replace("\t", "|") for line in lines if "\t" in line][1:]
    values = {name: labelled[label].replace(",", "") for name, label in labels.items()}
    return values | {"seller": lines[0], "currency": "GBP", "line_items": build_lines(*rows)}


@pytest.fixture
def scripted_model(tmp_path, monkeypatch, kafka, redis_url):
    with ScriptedServer(build_reply, grammars=False) as server:
        monkeypatch.setattr(shared, "ensure_llama", lambda: SimpleNamespace(url=server.url, model="scripted"))
        monkeypatch.chdir(tmp_path)
        yield server


def test_samples_have_their_intended_outcomes(scripted_model, capsys):
    run_demo(None, None)
    output = capsys.readouterr().out
    assert re.findall(r"(?m)^(?:event|dead letter|duplicate) +(\S+)  (?:\w+, by )?(\w+)", output) == [
        ("bakery", "model"),
        ("hosting", "einvoice"),
        ("print-shop-january", "model"),
        ("print-shop-february", "model"),
        ("print-shop-march", "model"),
        ("print-shop", "template"),
        ("print-shop-may", "template"),
        ("bakery", "seen"),
        ("reissued", "conflict"),
        ("wrong-sum", "validation"),
        ("unclear-date", "ungrounded"),
    ], output
    # On a CPU, each call takes several seconds of the demo's two minutes.
    assert sum(call.kind in ("document", "verification") for call in scripted_model.calls) <= 7


def test_samples_have_one_duplicate_and_exclude_examples():
    plan = load_samples()
    sent = [each.content.decode() for batch in plan.batches for each in batch.documents]
    assert len(sent) == len(set(sent)) + 1
    assert not {case.text for case in read_cases(plan.examples)} & {text.strip() for text in sent}


async def test_few_shot_examples_pass_validation():
    for case in read_cases(load_samples().examples):
        assert (await load_schema(case.schema).validate(case.expected)).problems == []
        assert check_grounding(case.text, case.expected).problems == []


def test_schema_is_inferred_from_labels_and_required_for_directory(tmp_path):
    (tmp_path / "a.txt").write_text("TOTAL 1.00")
    with pytest.raises(SettingsError, match="SCHEMA="):
        load_user_documents(tmp_path, None)
    assert [each.content for each in load_user_documents(tmp_path, "invoice").batches[0].documents] == [b"TOTAL 1.00"]
    (tmp_path / "cases.jsonl").write_text('{"id": "a", "file": "a.txt", "expected": {"company": "X", "total": "1"}}')
    assert load_user_documents(tmp_path, None).schemas == ["receipt"]
