"""Anthropic's Messages API."""

from typing import ClassVar

from strictstream.models.call import Message, Request, StopReason
from strictstream.models.errors import ErrorCause, ProviderError
from strictstream.models.providers.adapters.base import Json, ProviderAdapter, ResponseBuilder, encode_image
from strictstream.models.providers.output_modes import OutputMode

API_VERSION = "2026-10-21"
_STOP_REASONS = {
    "end_turn": StopReason.DONE,
    "tool_use": StopReason.DONE,
    "max_tokens": StopReason.LENGTH,
    "model_context_window_exceeded": StopReason.CONTEXT,
    "refusal": StopReason.REFUSED,
}


class AnthropicAdapter(ProviderAdapter):
    headers: ClassVar = {"anthropic-version": API_VERSION}

    @property
    def path(self) -> str:
        return "messages"

    def build_body(self, request: Request, mode: OutputMode, max_tokens: int, logprobs: int | None) -> Json:
        body: Json = {
            "model": self.settings.model,
            "max_tokens": max_tokens,
            "messages": [_encode_message(message) for message in request.messages if message.role != "system"],
            **self.sampling,
        }
        if system := request.system_prompt:
            # Cache only the system prompt: cache writes cost extra, and documents are sent once.
            body["system"] = [{"type": "text", "text": system, "cache_control": {"type": "ephemeral"}}]
        if mode.kind == "constrained":
            body["output_config"] = {"format": {"type": "json_schema", "schema": mode.value}}
        elif mode.kind == "tool":
            body["tools"] = [{"name": mode.name, "strict": True, "input_schema": mode.value}]
            body["tool_choice"] = {"type": "tool", "name": mode.name, "disable_parallel_tool_use": True}
        if self.settings.stream:
            body["stream"] = True
        return body

    def read_event(self, event: Json, builder: ResponseBuilder) -> None:
        match event.get("type"):
            case "message":
                for block in event["content"]:
                    if block["type"] == "text":
                        builder.content.append(block["text"])
                    elif block["type"] == "tool_use":
                        builder.add_arguments(block["input"])
                _read_usage(event.get("usage") or {}, builder)
                builder.stop = _parse_stop_reason(event.get("stop_reason", ""))
            case "message_start":
                _read_usage(event["message"].get("usage") or {}, builder)
            case "content_block_delta":
                delta = event["delta"]
                if delta["type"] == "text_delta":
                    builder.content.append(delta["text"])
                elif delta["type"] == "input_json_delta":
                    builder.arguments.append(delta["partial_json"])
            case "message_delta":
                _read_usage(event.get("usage") or {}, builder)
                if reason := event["delta"].get("stop_reason"):
                    builder.stop = _parse_stop_reason(reason)


def _parse_stop_reason(reason: str) -> StopReason:
    if reason == "schema_enforcement_failed":  # Transient: the output is discarded and the request retried.
        raise ProviderError(ErrorCause.SERVER_ERROR, reason)
    return _STOP_REASONS.get(reason, StopReason.FAILED)


def _read_usage(usage: Json, builder: ResponseBuilder) -> None:
    builder.output_tokens = usage.get("output_tokens") or 0
    if usage.get("input_tokens") is not None:
        builder.cached_tokens = usage.get("cache_read_input_tokens") or builder.cached_tokens
        builder.cache_write_tokens = usage.get("cache_creation_input_tokens") or builder.cache_write_tokens
        builder.input_tokens = usage["input_tokens"] + builder.cached_tokens + builder.cache_write_tokens


def _encode_message(message: Message) -> Json:
    if not message.images:
        return {"role": message.role, "content": message.text}
    blocks: list[Json] = [
        {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": encode_image(image)}}
        for image in message.images
    ]
    if message.text.strip():  # An empty block is refused.
        blocks.append({"type": "text", "text": message.text})
    return {"role": message.role, "content": blocks}
