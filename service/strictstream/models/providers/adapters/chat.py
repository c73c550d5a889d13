"""OpenAI's Chat Completions API, which most servers implement with small differences."""

import re
from typing import Any, TypedDict

from msgspec.json import Decoder

from strictstream.models.call import Message, Request, StopReason
from strictstream.models.errors import ErrorCause, ProviderError
from strictstream.models.providers.adapters.base import Json, Logprob, ProviderAdapter, ResponseBuilder, encode_image
from strictstream.models.providers.output_modes import OutputMode
from strictstream.models.settings import ModelSettings

_STOP_REASONS = {
    "stop": StopReason.DONE,
    "eos_token": StopReason.DONE,
    "tool_calls": StopReason.DONE,
    "length": StopReason.LENGTH,
    "repetition": StopReason.LOOP,
    "content_filter": StopReason.REFUSED,
}
_INTERRUPTED = ("abort", "server_interrupted", "error")  # Server errors, independent of the document.
_GPT_VERSION = re.compile(r"(?:ft:)?gpt-(\d)(?:\.(\d+))?\b")  # One digit: Azure's gpt-35-turbo is version 3.5.


class _Logprobs(TypedDict, total=False):
    content: list[Logprob] | None


class _CompletionChoice(TypedDict, total=False):
    message: Any
    delta: Any
    finish_reason: Any
    logprobs: _Logprobs | list[Any] | None


class _Completion(TypedDict, total=False):
    choices: list[_CompletionChoice] | None
    usage: Any
    error: Any
    object: Any


class ChatAdapter(ProviderAdapter):
    path = "chat/completions"
    parse_event = staticmethod(Decoder(_Completion).decode)

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        version = _GPT_VERSION.match(settings.model) if self.profile.serves_gpt else None
        self._is_gpt_5_6_or_later = version is not None and (int(version[1]), int(version[2] or 0)) >= (5, 6)

    def build_body(self, request: Request, mode: OutputMode, max_tokens: int, logprobs: int | None) -> Json:
        body: Json = {
            "model": self.settings.model,
            "messages": [_encode_message(message) for message in request.messages],
            self.profile.max_tokens_field: max_tokens,
            **self.sampling,
            **self._encode_constraint(mode),
        }
        if self._is_gpt_5_6_or_later and mode.kind == "tool":
            body["reasoning_effort"] = "none"  # Chat Completions refuses tools with any other effort.
        if self._is_gpt_5_6_or_later and self.profile.cache_breakpoints:
            _cache_system_prompt_only(body)
        if self.settings.stream:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        if logprobs is not None and mode.kind != "tool":
            # With top_logprobs=0, llama.cpp returns no logprobs at all.
            body |= {"logprobs": True, "top_logprobs": max(logprobs, 1)}
        return body

    def _encode_constraint(self, mode: OutputMode) -> Json:
        profile = self.profile
        match mode.kind:
            case "grammar":
                return _build_nested(profile.grammar_field, mode.value)
            case "constrained" | "regex" if profile.typed_format:
                return {"response_format": {"type": "regex" if mode.kind == "regex" else "json", "value": mode.value}}
            case "constrained":
                schema = {"name": mode.name, "strict": True, "schema": mode.value}
                return {"response_format": {"type": "json_schema", "json_schema": schema}}
            case "regex":
                return _build_nested(profile.regex_field, mode.value)
            case "choice":
                return _build_nested(profile.choice_field, mode.value)
            case "tool":
                function = {"name": mode.name, "strict": True, "parameters": mode.value}
                named = {"type": "function", "function": {"name": mode.name}}
                return {
                    "tools": [{"type": "function", "function": function}],
                    "tool_choice": named if profile.names_forced_tool else "required",
                }
            case "json":
                return {"response_format": {"type": "json_object"}}
        return {}

    def read_event(self, event: Json, builder: ResponseBuilder) -> None:
        if usage := event.get("usage"):
            details = usage.get("prompt_tokens_details") or {}
            builder.input_tokens = usage.get("prompt_tokens") or 0
            builder.output_tokens = usage.get("completion_tokens") or 0
            builder.cached_tokens = details.get("cached_tokens") or 0
            builder.cache_write_tokens = details.get("cache_write_tokens") or 0
        if not event.get("choices"):
            return
        choice = event["choices"][0]
        message = choice.get("message") or choice.get("delta") or {}
        if content := message.get("content"):
            builder.content.append(content)
        if isinstance(reasoning := message.get("reasoning") or message.get("reasoning_content"), str):
            builder.reasoning.append(reasoning)
        if refusal := message.get("refusal"):
            builder.refusal.append(refusal)
        for index, call in enumerate(message.get("tool_calls") or ()):
            if call.get("index", index):
                builder.stop = StopReason.FAILED  # Multiple tool calls are ambiguous.
            elif arguments := (call.get("function") or {}).get("arguments"):
                builder.add_arguments(arguments)
        if (logprobs := choice.get("logprobs")) and logprobs.get("content"):
            builder.add_logprobs(logprobs["content"])
        if reason := choice.get("finish_reason"):
            if reason in _INTERRUPTED:
                raise ProviderError(ErrorCause.SERVER_ERROR, reason)
            builder.stop = builder.stop or _STOP_REASONS.get(reason, StopReason.FAILED)
        elif "message" in choice and "delta" not in choice:
            builder.stop = StopReason.FAILED


def _encode_message(message: Message) -> Json:
    if not message.images:
        return {"role": message.role, "content": message.text}
    images = [
        {"type": "image_url", "image_url": {"url": f"data:{image.media_type};base64,{encode_image(image)}"}}
        for image in message.images
    ]
    return {"role": message.role, "content": [{"type": "text", "text": message.text}, *images]}


def _cache_system_prompt_only(body: Json) -> None:
    """The implicit breakpoint follows the document, which is then billed as a cache write and never read again."""
    body["prompt_cache_options"] = {"mode": "explicit"}
    first = body["messages"][0]
    if first["role"] == "system" and isinstance(first["content"], str):
        first["content"] = [{"type": "text", "text": first["content"], "prompt_cache_breakpoint": {"mode": "explicit"}}]


def _build_nested(keys: tuple[str, ...], value: object) -> Json:
    return {keys[0]: _build_nested(keys[1:], value) if len(keys) > 1 else value}
