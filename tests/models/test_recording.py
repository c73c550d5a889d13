from decimal import Decimal
from math import inf

from strictstream.bootstrap import create_model
from strictstream.core.outcome import Usage
from strictstream.models.base import Capabilities
from strictstream.models.call import Choice, Message, Request, StopReason, Token
from strictstream.models.recording import Recording
from strictstream.models.settings import ModelSettings
from tests.support.scripted import ScriptedReply, ScriptedServer

SAMPLE = """\
{"strictstream_replies":1}
{"key":"1f5acd5c20604a8d353b350a2f6c624a","value":[4096,false,false]}
{"key":"848629423f16279796e4d9eb6ac94de8","value":{"text":"yes","stop":"done","usage":[1000,10,null],\
"prices":null,"started_at":1.5,"seconds":0.25,"tokens":[["yes",-0.5,[["no",null]]]]}}
"""


async def test_stored_recording_replays_without_a_key_at_current_prices(tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    (path := tmp_path / "replies.jsonl").write_text(SAMPLE)
    settings = ModelSettings(provider="openai", model="m", prices={"input": 1, "output": 100})
    with Recording(path, offline=True) as recording:
        async with create_model(settings, recording) as model:
            await model.start([])
            reply = await model.complete_request(Request((Message("user", "Paid?"),), Choice(("yes", "no")), 5, 1))
    assert model.capabilities.context_tokens == 4096
    assert (reply.text, reply.stop, reply.usage) == ("yes", StopReason.DONE, Usage(1000, 10, Decimal("0.002")))
    assert reply.tokens == (Token("yes", -0.5, (("no", -inf),)),)


async def test_logprobs_and_token_counts_round_trip(tmp_path):
    async def run_request(settings, *, offline):
        with Recording(tmp_path / "replies.jsonl", offline=offline) as recording:
            async with create_model(settings, recording) as model:
                await model.start([])
                reply = await model.complete_request(Request((Message("user", "Paid?"),), Choice(("yes", "no")), 5, 2))
                return reply, await model.count_tokens("Paid?"), model.capabilities

    scripted = ScriptedReply("yes", tokens=[("yes", -0.5, [("yes", -0.5), ("no", -1.0)])])
    with ScriptedServer(lambda call: scripted, provider="llamacpp", context_tokens=2048) as server:
        settings = ModelSettings(**server.build_entry())
        live = await run_request(settings, offline=False)
    assert live[0].tokens == (Token("yes", -0.5, (("yes", -0.5), ("no", -1.0))),)
    assert live[2] == Capabilities(grammar=True, logprobs=True, vision=False, context_tokens=2048)
    assert await run_request(settings, offline=True) == live


def test_recorded_model_reports_grammar_support_before_start(tmp_path):
    model = create_model(ModelSettings(provider="vllm", model="m"), Recording(tmp_path / "replies.jsonl", offline=True))
    assert model.capabilities.grammar  # `extraction.constraints` is validated against it before `start`.
