"""Real servers with a real model. llama.cpp always runs; for vLLM and Ollama, `pytest -m optional tests/models`."""

import json
import re
import subprocess
import sys

import pytest

from strictstream.core.errors import SettingsError
from strictstream.models.call import Choice, Grammar, JsonShape, Regex, StopReason
from strictstream.models.errors import ContextOverflowError
from strictstream.models.pool import ModelPool
from strictstream.models.settings import ModelSettings
from strictstream.schema import list_shipped_schemas, load_schema
from tests.models import real_servers
from tests.models.helpers import build_request
from tests.support.pipeline import write_settings

pytestmark = pytest.mark.timeout(1800)

REPLY = JsonShape("answer", {"type": "object", "properties": {"paid": {"type": "boolean"}}, "required": ["paid"]})
RECEIPT = "Harbour Lamps Ltd\n4 Mill Lane, Leeds\nDate: 3 March 2026\nDesk lamp 20.00\nTotal 20.00\n"
LARGE = [pytest.param(name, marks=pytest.mark.optional) for name in ("ollama", "vllm-xgrammar", "vllm-guidance")]


@pytest.fixture(scope="module", params=["llamacpp", *LARGE])
def entry(request, tmp_path_factory, program):
    directory = tmp_path_factory.mktemp(request.param)
    if request.param == "llamacpp":
        yield {"provider": "llamacpp", "model": "any", "urls": [request.getfixturevalue("llama_url")]}
    elif request.param == "ollama":
        with real_servers.run_ollama(directory, program("ollama")) as entry:
            yield entry
    else:
        with real_servers.run_vllm(directory, request.param.removeprefix("vllm-")) as entry:
            yield entry


def create_pool(entry, **settings):
    return ModelPool(ModelSettings(**entry | settings), outage_timeout=60)


async def test_probe_passes_with_every_shipped_schema(entry):
    async with create_pool(entry) as model:
        await model.start([JsonShape(name, load_schema(name).model_schema) for name in list_shipped_schemas()])
        assert model.capabilities.grammar == (model.settings.provider != "ollama")
        assert model.capabilities.context_tokens >= 2048
        assert 3 <= await model.count_tokens("Total 4.20") <= 8


async def test_probe_detects_a_wrong_provider(entry):
    if entry["provider"] == "ollama":
        pytest.skip("it has no other provider's format to ignore")
    wrong = {"llamacpp": "vllm", "vllm": "llamacpp"}[entry["provider"]]
    async with create_pool(entry, provider=wrong, max_output_tokens=24) as model:
        await model.start([])
        assert not model.capabilities.grammar  # The server ignores the other provider's grammar field.


@pytest.mark.parametrize("stream", [False, True])
async def test_json_with_usage_and_log_probabilities(entry, stream):
    async with create_pool(entry, stream=stream) as model:
        reply = await model.complete_request(build_request("Paid? Yes.", REPLY, logprobs=2))
    assert reply.stop is StopReason.DONE
    assert isinstance(json.loads(reply.text)["paid"], bool)
    assert reply.usage.input_tokens > 10
    assert "".join(token.text for token in reply.tokens).startswith(reply.text)
    assert abs(reply.usage.output_tokens - len(reply.tokens)) <= 1
    assert reply.tokens[0].top_logprobs


async def test_choice_regex_and_grammar(entry):
    options = ('say "née"', "a\\b")
    async with create_pool(entry) as model:
        assert (await model.complete_request(build_request(constraint=Choice(options)))).text in options
        assert re.fullmatch(
            r"Z-\d{3}", (await model.complete_request(build_request(constraint=Regex(r"Z-\d{3}")))).text
        )
        if model.capabilities.grammar:
            assert (await model.complete_request(build_request(constraint=Grammar('root ::= "é" "7"')))).text == "é7"


async def test_truncation_is_reported(entry):
    async with create_pool(entry) as model:
        reply = await model.complete_request(build_request(constraint=REPLY, max_tokens=2))
    assert (reply.stop, reply.usage.output_tokens) == (StopReason.LENGTH, 2)


@pytest.mark.parametrize("stream", [False, True])
async def test_context_overflow_raises(entry, stream):
    async with create_pool(entry, stream=stream) as model:
        with pytest.raises(ContextOverflowError):
            await model.complete_request(build_request("1 " * 20_000))


async def test_an_unknown_model_is_named_at_start_up(entry):
    if entry["provider"] == "llamacpp":
        pytest.skip("it serves its one model under any name")
    async with create_pool(entry, model="no-such-model") as model:
        with pytest.raises(SettingsError, match="unknown_model"):
            await model.start([])


@pytest.mark.optional
def test_extract_reads_the_right_values(entry, tmp_path):
    config = write_settings(tmp_path, {"extraction": {"schema": "receipt"}, "models": [entry]})
    (tmp_path / "receipt.txt").write_text(RECEIPT)
    command = [sys.executable, "-m", "strictstream", "extract", "--config", config, tmp_path / "receipt.txt"]
    run = subprocess.run(command, capture_output=True, text=True)  # Minutes, on a small CPU.
    print(run.stdout, run.stderr)
    result = json.loads(run.stdout)
    assert "grammars are not enforced" not in run.stderr
    if entry["provider"] == "ollama":  # Without a grammar, a model this small may be wrong.
        assert result["usage"]["output_tokens"] > 0
    else:
        values = result.get("data") or result["draft"]  # Correct values may still be below the threshold.
        assert (values["total"], values["date"]) == ("20.00", "2026-03-03")
