"""Requests and defaults that depend on the provider, the model's generation or the server's version."""

from pathlib import Path
from typing import get_args

import anthropic
import pytest
import yaml
from pydantic import ValidationError
from structlog.testing import capture_logs

from strictstream.models.call import Choice, StopReason
from strictstream.models.settings import ModelSettings
from tests.models.helpers import build_request, start_pool
from tests.models.test_vendor_types import check_request
from tests.support.scripted import ScriptedReply, ScriptedServer


async def record_body(provider, **settings):
    with ScriptedServer(provider=provider) as server:
        async with start_pool(server, **settings) as model:
            await model.complete_request(build_request())
        return server.calls[0].body


@pytest.mark.parametrize("model", ["gpt-5.6-luna", "gpt-5.10", "gpt-6-sol", "ft:gpt-6.1-terra:acme::1"])
async def test_new_openai_models_cache_the_system_prompt_and_not_the_document(model):
    body = await record_body("openai", model=model)
    system, user = body["messages"]
    assert body["prompt_cache_options"] == {"mode": "explicit"}
    breakpoint_ = {"prompt_cache_breakpoint": {"mode": "explicit"}}
    assert system["content"] == [{"type": "text", "text": "Answer in JSON.", **breakpoint_}]
    assert user["content"] == "Total 4.20"
    assert "reasoning_effort" not in body
    check_request("openai", body)


@pytest.mark.parametrize(
    ("provider", "model"),
    [("openai", "gpt-5.5"), ("openai", "gpt-4o"), ("azure", "gpt-35-turbo"), ("vllm", "gpt-6-local")],
)
async def test_other_models_get_neither_cache_options_nor_a_reasoning_effort(provider, model):
    body = await record_body(provider, model=model, method="tool")
    assert "prompt_cache" not in str(body)
    assert "reasoning_effort" not in body


@pytest.mark.parametrize("provider", ["openai", "azure"])
async def test_a_forced_tool_disables_reasoning_on_new_openai_models(provider):
    assert (await record_body(provider, model="gpt-5.6-sol", method="tool"))["reasoning_effort"] == "none"


def test_a_temperature_for_anthropic_is_a_settings_error_under_the_default_api_version():
    entry = {"provider": "anthropic", "model": "m", "temperature": 0}
    with pytest.raises(ValidationError, match="remove temperature"):
        ModelSettings(**entry)
    assert ModelSettings(**entry, headers={"Anthropic-Version": "2023-06-01"}).temperature == 0


def test_the_production_values_name_a_current_anthropic_model():
    values = yaml.safe_load((Path(__file__).parents[2] / "helm/strictstream/values-production.yaml").read_text())
    [entry] = values["settings"]["models"]
    assert entry["model"] in {name for member in get_args(anthropic.types.Model) for name in get_args(member)}
    assert entry["model"] not in anthropic.resources.messages.DEPRECATED_MODELS


def test_default_stall_timeout_exceeds_anthropics_30_second_pauses():
    assert ModelSettings(provider="anthropic", model="m").stall_timeout >= 60
    assert ModelSettings(provider="anthropic", model="m", stall_seconds=5).stall_timeout == 5
    assert ModelSettings(provider="vllm", model="m").stall_timeout == 30


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, False), ({"reasoning_tokens": 500}, None), ({"extra_body": {"think": "low"}}, "low")],
)
async def test_ollama_thinks_only_when_thinking_is_configured(settings, expected):
    assert (await record_body("ollama", **settings)).get("think") == expected


@pytest.mark.parametrize("probe", [True, False])
@pytest.mark.parametrize(
    ("version", "expected"),
    [("0.4.10.post2", False), ("0.5.22", False), ("1.0.1", True), ("1.10.0", True), (None, True)],
)
async def test_sglang_gets_per_document_grammars_unless_its_grammar_cache_is_unbounded(version, expected, probe):
    with ScriptedServer(provider="sglang", version=version) as server:
        async with start_pool(server, probe=probe) as model:
            assert model.capabilities.grammar == expected


async def test_a_choice_is_matched_after_the_templates_newline():
    with ScriptedServer(provider="llamacpp", reply="paid", content_prefix="\n") as server:
        async with start_pool(server) as model:
            reply = await model.complete_request(build_request(constraint=Choice(("paid", "open"))))
    assert (reply.text, reply.stop) == ("paid", StopReason.DONE)


@pytest.mark.parametrize(
    "say", [ScriptedReply("", "length", reasoning="First, the"), ScriptedReply("[THINK]First, the", "length")]
)
async def test_a_reply_with_only_thinking_logs_the_setting_to_change(say):
    with ScriptedServer(lambda call: say, provider="vllm") as server, capture_logs() as logs:
        async with start_pool(server) as model:
            replies = [await model.complete_request(build_request()) for _ in range(2)]
    assert [reply.text for reply in replies] == ["", ""]
    assert sum("reasoning_tokens" in entry.get("advice", "") for entry in logs) == 1
