"""Amazon Bedrock's Converse API."""

import re
from urllib.parse import quote

import orjson

from strictstream.models.call import Message, Request, StopReason
from strictstream.models.providers.adapters.base import Json, ProviderAdapter, ResponseBuilder, encode_image
from strictstream.models.providers.output_modes import OutputMode

_STOP_REASONS = {
    "end_turn": StopReason.DONE,
    "tool_use": StopReason.DONE,
    "max_tokens": StopReason.LENGTH,
    "model_context_window_exceeded": StopReason.CONTEXT,
    "guardrail_intervened": StopReason.REFUSED,
    "content_filtered": StopReason.REFUSED,
}
_CACHING_MODEL = re.compile(r"anthropic\.claude|amazon\.nova")  # Other models reject a cache point.


class ConverseAdapter(ProviderAdapter):
    @property
    def path(self) -> str:
        # aiohttp unescapes a colon, which would invalidate the signature.
        return f"/model/{quote(self.settings.model, safe=':')}/converse"

    def build_body(self, request: Request, mode: OutputMode, max_tokens: int, logprobs: int | None) -> Json:
        body: Json = {
            "messages": [_encode_message(message) for message in request.messages if message.role != "system"],
            "inferenceConfig": {"maxTokens": max_tokens, **self.sampling},
        }
        if system := request.system_prompt:
            cache_points = [{"cachePoint": {"type": "default"}}] if _CACHING_MODEL.search(self.settings.model) else []
            body["system"] = [{"text": system}, *cache_points]
        if mode.kind == "constrained":
            schema = {"name": mode.name, "schema": orjson.dumps(mode.value).decode()}
            body["outputConfig"] = {"textFormat": {"type": "json_schema", "structure": {"jsonSchema": schema}}}
        elif mode.kind == "tool":
            tool = {"name": mode.name, "strict": True, "inputSchema": {"json": mode.value}}
            body["toolConfig"] = {"tools": [{"toolSpec": tool}], "toolChoice": {"tool": {"name": mode.name}}}
        return body

    def read_event(self, event: Json, builder: ResponseBuilder) -> None:
        builder.stop = _STOP_REASONS.get(event["stopReason"], StopReason.FAILED)
        for block in event["output"].get("message", {}).get("content", ()):
            if "text" in block:
                builder.content.append(block["text"])
            elif "toolUse" in block:
                if builder.arguments:
                    builder.stop = StopReason.FAILED  # Multiple tool calls are ambiguous.
                builder.add_arguments(block["toolUse"]["input"])
        usage = event.get("usage") or {}
        builder.cached_tokens = usage.get("cacheReadInputTokens") or 0
        builder.cache_write_tokens = usage.get("cacheWriteInputTokens") or 0
        builder.input_tokens = usage.get("inputTokens", 0) + builder.cached_tokens + builder.cache_write_tokens
        builder.output_tokens = usage.get("outputTokens", 0)


def _encode_message(message: Message) -> Json:
    blocks: list[Json] = [
        {"image": {"format": image.media_type.removeprefix("image/"), "source": {"bytes": encode_image(image)}}}
        for image in message.images
    ]
    if message.text.strip() or not blocks:  # A blank block is rejected.
        blocks.append({"text": message.text if message.text.strip() else "(empty)"})
    return {"role": message.role, "content": blocks}
