"""Ollama's native chat API. Its OpenAI-compatible API can neither set the context size nor disable truncation."""

import re
from typing import Any, TypedDict

from msgspec.json import Decoder

from strictstream.models.call import Message, Request, StopReason
from strictstream.models.providers.adapters.base import Json, Logprob, ProviderAdapter, ResponseBuilder, encode_image
from strictstream.models.providers.output_modes import OutputMode

_STOP_REASONS = {"stop": StopReason.DONE, "length": StopReason.LENGTH}
_REPEATED_TOKEN = re.compile(r"(.{1,16}?)\1{24,}\Z", re.DOTALL)


class _OllamaEvent(TypedDict, total=False):
    message: Any
    logprobs: list[Logprob] | None
    done: Any
    done_reason: Any
    prompt_eval_count: Any
    eval_count: Any
    error: Any


class OllamaAdapter(ProviderAdapter):
    path = "/api/chat"
    parse_event = staticmethod(Decoder(_OllamaEvent).decode)

    def build_body(self, request: Request, mode: OutputMode, max_tokens: int, logprobs: int | None) -> Json:
        context = self.settings.context_tokens or self.profile.default_context_tokens
        body: Json = {
            "model": self.settings.model,
            "messages": [_encode_message(message) for message in request.messages],
            "stream": self.settings.stream,
            "options": {"num_predict": max_tokens, "num_ctx": context, **self.sampling},
        }
        if not self.settings.reasoning_tokens:  # Thinking is on by default, and would use up the answer's budget.
            body["think"] = False
        if mode.kind in ("constrained", "json"):
            body["format"] = mode.value or "json"
        if logprobs is not None:
            body |= {"logprobs": True, "top_logprobs": logprobs}
        return body

    def read_event(self, event: Json, builder: ResponseBuilder) -> None:
        message = event.get("message") or {}
        if content := message.get("content"):
            builder.content.append(content)
        if isinstance(reasoning := message.get("thinking"), str):
            builder.reasoning.append(reasoning)
        builder.add_logprobs(event.get("logprobs") or [])
        if event.get("done"):
            builder.input_tokens = event.get("prompt_eval_count", 0)
            builder.output_tokens = event.get("eval_count", 0)
            builder.stop = _STOP_REASONS.get(event.get("done_reason", ""), StopReason.FAILED)

    def infer_stop_reason(self, builder: ResponseBuilder) -> StopReason | None:
        # After about 30 identical tokens, Ollama ends the reply without a stop reason.
        return StopReason.LOOP if _REPEATED_TOKEN.search(builder.text[-512:]) else None


def _encode_message(message: Message) -> Json:
    images = {"images": [encode_image(image) for image in message.images]} if message.images else {}
    return {"role": message.role, "content": message.text, **images}
