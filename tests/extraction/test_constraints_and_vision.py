"""Custom constraints, and transcription of scans by a vision model."""

import json

import pytest

from strictstream import Reason, SettingsError
from strictstream.bootstrap import open_extractor
from strictstream.local_runner import extract_source
from strictstream.settings import Settings
from tests.support.pipeline import build_settings, reply_in_order, run_extraction
from tests.support.samples import build_scan
from tests.support.scripted import ScriptedServer


@pytest.fixture
def label(tmp_path):
    field = {"type": "string", "x-derived": True}
    (tmp_path / "label.json").write_text(json.dumps({"type": "object", "properties": {"tag": field}}))
    return f"{tmp_path}/label.json"


@pytest.mark.parametrize("form", ["choice", "regex", "grammar"])
async def test_real_server_enforces_custom_constraint(llama_url, label, tmp_path, form):
    (tmp_path / "tag.gbnf").write_text('root ::= "{\\"tag\\":\\"zq-" [12] "\\"}"')
    given = {"choice": ["zq-1", "zq-2"], "regex": "zq-[12]", "grammar": tmp_path / "tag.gbnf"}[form]
    settings = Settings(
        extraction={"schema": label, "constraints": {"label": {form: given}}},
        models=[{"provider": "llamacpp", "model": "local", "urls": [llama_url], "probe": False}],
    )
    async with open_extractor(settings) as extractor:
        result = await extract_source(extractor, "My card has not arrived.")
    assert result.outcome.data["tag"] in ("zq-1", "zq-2")


async def test_custom_constraint_is_rejected_for_hosted_model(label):
    with pytest.raises(SettingsError, match="self-hosted"):
        await run_extraction("text", reply_in_order("x"), schema=label, constraints={"label": {"regex": "x"}})


@pytest.mark.parametrize(("entry", "said"), [({"vision": True}, {}), ({}, {"provider": "llamacpp", "vision": True})])
@pytest.mark.parametrize(("total", "reason"), [("13.75", None), ("18.75", Reason.UNGROUNDED)])
async def test_scan_is_grounded_against_vision_transcript(total, reason, entry, said):
    lines = ["Harbour Bakery Ltd", "14 Harbour Lane", "12 March 2026", "TOTAL 13.75"]
    answer = {"company": lines[0], "address": lines[1], "date": "2026-03-12", "total": total}
    with ScriptedServer(reply_in_order("\n".join(lines), answer), **said) as server:
        settings = build_settings(server, entry=entry, bind=False)
        settings = settings.model_copy(update={"documents": settings.documents.model_copy(update={"ocr": False})})
        async with open_extractor(settings) as extractor:
            outcome = (await extract_source(extractor, build_scan("\n".join(lines)))).outcome
        assert "image_url" in json.dumps(server.calls[0].body)
    assert getattr(outcome, "reason", None) == reason
    assert outcome.evidence["/company"].text == lines[0]
