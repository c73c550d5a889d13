"""Validates requests and scripted replies against the vendors' SDK types, on loopback only."""

from collections.abc import Iterator

import anthropic
import ollama
import openai
import pytest
from google import genai
from google.genai import types as gemini_types
from pydantic import TypeAdapter, ValidationError

from strictstream.models.call import Message, Request
from strictstream.models.providers.adapters import anthropic as anthropic_wire
from strictstream.models.providers.adapters import gemini as gemini_wire
from strictstream.models.providers.profiles import PROFILES
from strictstream.text.types import Image
from tests.models.helpers import API_KEY_PROVIDERS, SHAPE, start_pool
from tests.support.scripted import Call, ScriptedReply, ScriptedServer
from tests.support.scripted_formats import ENCODERS, ERRORS, encode_chat

CONVERSATION = Request(
    (
        Message("system", "Answer in JSON."),
        Message("user", "Total 1.00"),
        Message("assistant", '{"total": "1.00"}'),
        Message("user", "Total 4.20", (Image("image/png", b"\x89PNG"),)),
    ),
    SHAPE,
    100,
    logprobs=2,
)
OPENAI_REQUEST = TypeAdapter(openai.types.chat.CompletionCreateParams)
ANTHROPIC_REQUEST = TypeAdapter(anthropic.types.MessageCreateParams)


def consume_iterables(value):
    """Pydantic checks an Iterable's items only as they are read."""
    if isinstance(value, dict | list | Iterator):
        for item in value.values() if isinstance(value, dict) else value:
            consume_iterables(item)


def check_gemini_request(body):
    kinds = {
        "contents": list[gemini_types.Content],
        "systemInstruction": gemini_types.Content,
        "generationConfig": gemini_types.GenerationConfig,
        "tools": list[gemini_types.Tool],
        "toolConfig": gemini_types.ToolConfig,
        "store": bool,
    }
    for key, value in body.items():
        TypeAdapter(kinds[key]).validate_python(value)


def check_ollama_request(body):
    # The server has these two switches, and the Python client does not.
    known = {key: value for key, value in body.items() if key not in ("truncate", "shift")}
    known["messages"] = [
        {**message, "images": [{"value": image} for image in message.get("images", ())]} for message in body["messages"]
    ]
    ollama._types.ChatRequest.model_validate(known, extra="forbid")
    ollama.Options.model_validate(body["options"], extra="forbid")


def check_request(provider, body):
    match PROFILES[provider].adapter:
        case "gemini":
            check_gemini_request(body)
        case "ollama":
            check_ollama_request(body)
        case wire:
            adapter = OPENAI_REQUEST if wire == "chat" else ANTHROPIC_REQUEST
            consume_iterables(adapter.validate_python(body, extra="forbid"))


# TGI's `response_format` is its own, and it has no SDK here.
@pytest.mark.parametrize("provider", sorted(API_KEY_PROVIDERS - {"tgi"}))
@pytest.mark.parametrize("stream", [False, True])
async def test_requests_match_sdk_types(provider, stream):
    with ScriptedServer(provider=provider) as server:
        for method in PROFILES[provider].methods:
            async with start_pool(server, method=method, stream=stream, logprobs=provider != "anthropic") as model:
                await model.complete_request(CONVERSATION)
    for call in server.all_calls:
        if not call.grammar:
            check_request(provider, call.body)
    assert all("iVBORw==" in str(call.body) for call in server.calls)
    with pytest.raises((ValidationError, KeyError)):
        check_request(provider, server.calls[0].body | {"guided_json": {}})


REPLY_TYPES = {
    "openai": (openai.types.chat.ChatCompletion, openai.types.chat.ChatCompletionChunk),
    "anthropic": (anthropic.types.Message, anthropic.types.RawMessageStreamEvent),
    "gemini": (gemini_types.GenerateContentResponse,) * 2,
    "ollama": (ollama.ChatResponse,) * 2,
}


@pytest.mark.filterwarnings("error")  # Google's enums only warn of a value that they do not know.
@pytest.mark.parametrize("provider", REPLY_TYPES)
@pytest.mark.parametrize("stream", [False, True])
def test_scripted_replies_match_sdk_types(provider, stream):
    adapter = TypeAdapter(REPLY_TYPES[provider][stream])
    for stop in ("done", "length", "refusal"):
        for tools in ({}, {"tools": [{"name": "receipt"}]}):
            say = ScriptedReply({"total": "4.20"}, stop, tokens=[("{", -0.1, [("[", -3.0)])])
            reply = ENCODERS.get(provider, encode_chat)(say, Call("/", b"", {"stream": stream, **tools}, 0), 20, 5)
            for event in reply if stream else [reply]:
                adapter.validate_python(event, extra="forbid")


def test_scripted_errors_match_sdk_types():
    for _, body in ERRORS["openai"].values():
        openai.types.ErrorObject.model_validate(body["error"], extra="forbid")
    for _, body in ERRORS["anthropic"].values():
        anthropic.types.ErrorResponse.model_validate(body, extra="forbid")
    for status, body in ERRORS["gemini"].values():
        error = genai.errors.APIError(status, body)
        assert (error.status, error.message) == (body["error"]["status"], body["error"]["message"])


def test_stop_reasons_match_sdk_types():
    assert gemini_wire._STOP_REASONS.keys() <= {reason.value for reason in gemini_types.FinishReason}
    for reason in anthropic_wire._STOP_REASONS:
        TypeAdapter(anthropic.types.StopReason).validate_python(reason)


def stream_with_sdk(provider, root):
    messages = [{"role": "user", "content": "Total 4.20"}]
    match provider:
        case "openai":
            client = openai.OpenAI(base_url=f"{root}/v1", api_key="secret")
            chunks = client.chat.completions.create(model="scripted", messages=messages, stream=True)
            return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)
        case "anthropic":
            client = anthropic.Anthropic(base_url=root, api_key="secret")
            with client.messages.stream(model="scripted", messages=messages, max_tokens=9) as events:
                return events.get_final_text()
        case "gemini":
            client = genai.Client(
                api_key="secret", vertexai=False, http_options={"base_url": root, "api_version": "v1beta"}
            )
            config = {"max_output_tokens": 9}
            chunks = client.models.generate_content_stream(model="scripted", contents="Total 4.20", config=config)
            return "".join(chunk.text or "" for chunk in chunks)
    client = ollama.Client(root, headers={"authorization": "Bearer secret"})
    return "".join(
        chunk.message.content for chunk in client.chat("scripted", messages, stream=True, options={"num_predict": 9})
    )


@pytest.mark.parametrize("provider", REPLY_TYPES)
async def test_request_and_reply_match_the_sdk_client(provider, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "secret")
    with ScriptedServer(provider=provider, reply={"total": "4.20"}) as server:
        root = server.url.removesuffix("/v1")
        their_text = stream_with_sdk(provider, root)
        async with start_pool(server, urls=[root], api_key_env="MODEL_KEY", stream=True) as model:
            assert (await model.complete_request(CONVERSATION)).text == their_text == '{"total":"4.20"}'
    theirs, ours = server.calls
    assert ours.path == theirs.path
    if provider == "anthropic":  # It takes the key in either header.
        ours.headers["authorization"] = "Bearer " + ours.headers["x-api-key"]
    for header in ("authorization", "x-goog-api-key", "anthropic-version"):
        assert ours.headers.get(header) == theirs.headers.get(header)
