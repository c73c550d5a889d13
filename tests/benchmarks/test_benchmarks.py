"""Detects a product change that breaks a benchmark's imports, documents or scripted replies."""

import importlib
import pkgutil
from collections import Counter
from pathlib import Path

import pytest

import benchmarks
from benchmarks.__main__ import SHORT_RUN_ARGUMENTS, SKIPPED_REQUIREMENTS
from benchmarks.invoice_stream import generate_stream
from benchmarks.invoices import generate_invoice, serve_model
from benchmarks.oracle import OracleServer, build_invoice_locator
from benchmarks.peers.shapes import SHAPES
from benchmarks.rebuild import measure_rebuild
from benchmarks.templates import list_differences, run_client
from stack import Redis
from strictstream.bootstrap import open_extractor
from strictstream.local_runner import extract_source
from tests.support.pipeline import build_settings
from tests.support.topics import Topics


@pytest.mark.parametrize("name", [module.name for module in pkgutil.iter_modules(benchmarks.__path__)])
def test_module_imports(name):
    assert importlib.import_module(f"benchmarks.{name}").__doc__


def test_runner_lists_every_benchmark():
    paths = Path(*benchmarks.__path__).glob("[a-z]*.py")
    runnable = {path.stem for path in paths if '"__main__"' in path.read_text()}
    assert runnable == SHORT_RUN_ARGUMENTS.keys() | SKIPPED_REQUIREMENTS.keys()


@pytest.mark.parametrize("provider", ["openai", "vllm"])
@pytest.mark.parametrize("schema", SHAPES)
async def test_product_and_peers_return_the_expected_values(schema, provider):
    text, values = generate_invoice(7)
    with serve_model(schema, provider) as server:
        options = {"schema": schema, "bind": provider == "vllm", "verification": {"mode": "auto"}}
        async with open_extractor(build_settings(server, **options)) as extractor:
            outcome = (await extract_source(extractor, text)).outcome
    assert outcome.data == SHAPES[schema].model_validate(values[schema]).model_dump(mode="json") == values[schema]


async def test_generated_claims_are_rebuilt(kafka, capsys):
    with Redis(["--save", ""]) as redis, Topics(kafka) as topics:
        await measure_rebuild(topics, redis.url, invoice_count=10)
    assert "| 40 |" in capsys.readouterr().out


def test_stream_depends_only_on_its_seed():
    assert generate_stream(1, 10) == generate_stream(1, 10) != generate_stream(2, 10)


def test_stream_has_both_formats_and_a_dominant_sender():
    documents = generate_stream(1, 100)
    assert {type(document.content) for document in documents} == {str, bytes}
    assert max(Counter(document.expected["seller"] for document in documents).values()) > 10


def test_differences_ignore_only_trailing_zeros():
    expected = {"total": "10.50", "invoice_number": "007", "line_items": [{"quantity": "2"}]}
    assert not list_differences(
        expected, {"total": "10.5", "invoice_number": "007", "line_items": [{"quantity": "2.0"}]}
    )
    assert list_differences(expected, expected | {"invoice_number": "7"}) == ["/invoice_number: '7', expected '007'"]
    assert list_differences(expected, expected | {"line_items": []})


def test_true_values_are_published():
    documents = generate_stream(1, 20)
    with OracleServer(documents, build_invoice_locator(documents)) as oracle:
        results = run_client(documents, "invoice", oracle.build_entry())
    assert [list_differences(one.expected, each.data) for one, each in zip(documents, results, strict=True)] == [
        []
    ] * 20
    assert {index for index, result in enumerate(results) if result.reached_model} == oracle.usage.keys()
