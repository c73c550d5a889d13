"""SmolLM3-3B on llama.cpp, whose chat template leaves a newline before the content. Run with `pytest -m optional`."""

import json

import pytest

from stack.llama import Llama
from strictstream.bootstrap import open_extractor
from strictstream.core.outcome import Extracted
from strictstream.local_runner import extract_source
from strictstream.settings import Settings

pytestmark = [pytest.mark.optional, pytest.mark.timeout(3600)]

SCHEMA = {"title": "Bill", "type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}


async def test_smollm3_answers_under_a_grammar(tmp_path):
    (tmp_path / "bill.json").write_text(json.dumps(SCHEMA))
    with Llama("HuggingFaceTB/SmolLM3-3B", ["--ctx-size", "2048"]) as server:
        entry = {"provider": "llamacpp", "model": "smollm3", "urls": [server.url], "timeout_seconds": 1200}
        entry["extra_body"] = {"chat_template_kwargs": {"enable_thinking": False}}
        extraction = {"schema": str(tmp_path / "bill.json"), "bind": True}
        settings = Settings.model_validate({"extraction": extraction, "models": [entry]})
        async with open_extractor(settings) as extractor:
            outcome = (await extract_source(extractor, "Harbour Lamps Ltd\nDesk lamp 20.00\nTotal 20.00")).outcome
    assert [attempt.reply for attempt in outcome.attempts] == ["total: 20.00"]
    assert (outcome.data if isinstance(outcome, Extracted) else outcome.draft) == {"total": 20}
