"""A strategy or check needs only its own class and an entry in `bootstrap.build_stages`."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from strictstream import bootstrap
from strictstream.core.outcome import Extracted, Problem, Reason
from strictstream.documents.registry import READERS, ReaderRegistry
from tests.support.pipeline import run_extraction

SCHEMA = {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]}
PAGE = (Path(__file__).parents[2] / "docs/extending.md").read_text()
EXAMPLES = {}
exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", PAGE)), EXAMPLES)


class BlockListCheck:
    async def find_problems(self, prediction, context):
        blocked = prediction.data["code"] == "X9"
        return [Problem(Reason.VALIDATION, "is blocked", "/code", final=True)] if blocked else []


@pytest.fixture
def extract(monkeypatch, tmp_path):
    build_defaults = bootstrap.build_stages

    def build_stages(*arguments):
        stages = build_defaults(*arguments)
        strategies = [EXAMPLES["PrefixStrategy"](), *stages.strategies]
        return replace(
            stages, strategies=strategies, checks=[*stages.checks, BlockListCheck(), EXAMPLES["DraftCheck"]()]
        )

    monkeypatch.setattr(bootstrap, "build_stages", build_stages)
    path = tmp_path / "parcel.json"
    path.write_text(json.dumps(SCHEMA))
    return lambda text: run_extraction(text, lambda call: '{"code": "B2"}', schema=str(path), bind=False)


async def test_registered_strategy_publishes_without_a_model_call(extract):
    outcome, _ = await extract(b"Parcel code=A1 shipped")
    assert isinstance(outcome, Extracted)
    assert (outcome.data, outcome.evidence["/code"].text, outcome.attempts) == ({"code": "A1"}, "A1", [])


async def test_strategy_that_returns_none_falls_through_to_the_model(extract):
    outcome, _ = await extract(b"Parcel B2 shipped")
    assert (outcome.data, len(outcome.attempts)) == ({"code": "B2"}, 1)


async def test_registered_check_blocks_publishing(extract):
    outcome, _ = await extract(b"Parcel code=X9 shipped")
    assert [(problem.path, problem.message) for problem in outcome.problems] == [("/code", "is blocked")]


async def test_documented_check_rejects_a_draft(extract):
    outcome, _ = await extract(b"DRAFT Parcel code=A1 shipped")
    assert [problem.message for problem in outcome.problems] == ["the document is a draft"]


def test_documented_reader_is_detected_and_reads_rows():
    registry, content = ReaderRegistry([EXAMPLES["SegmentReader"](), *READERS]), b"SEG1|A1~total|9.50"
    reader, charset = registry.find_reader(registry.detect_media_type(content))
    assert [page.text for page in reader.read_pages(content, charset, None)] == ["SEG1\tA1\ntotal\t9.50"]
