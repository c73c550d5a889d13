"""Gemini's generateContent."""

from itertools import chain, repeat

from strictstream.models.call import Message, Request, StopReason, Token
from strictstream.models.errors import ErrorCause, ProviderError
from strictstream.models.providers.adapters.base import Json, ProviderAdapter, ResponseBuilder, encode_image
from strictstream.models.providers.output_modes import OutputMode

_BLOCKED = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR", "ESCALATION")
_STOP_REASONS = {
    "STOP": StopReason.DONE,
    "MAX_TOKENS": StopReason.LENGTH,
    "CONTINUATION": StopReason.LENGTH,
    **dict.fromkeys(_BLOCKED, StopReason.REFUSED),
}


class GeminiAdapter(ProviderAdapter):
    @property
    def path(self) -> str:
        return "models/{model}:" + ("streamGenerateContent?alt=sse" if self.settings.stream else "generateContent")

    def build_body(self, request: Request, mode: OutputMode, max_tokens: int, logprobs: int | None) -> Json:
        config: Json = {"maxOutputTokens": max_tokens, **self.sampling}
        body: Json = {
            "contents": [_encode_message(message) for message in request.messages if message.role != "system"],
            "generationConfig": config,
        }
        if system := request.system_prompt:
            body["systemInstruction"] = {"parts": [{"text": system}]}
        if mode.kind in ("constrained", "json"):
            config["responseMimeType"] = "application/json"
        if mode.kind == "constrained":
            config["responseJsonSchema"] = mode.value
        elif mode.kind == "tool":
            function = {"name": mode.name, "description": "Record the answer.", "parametersJsonSchema": mode.value}
            body["tools"] = [{"functionDeclarations": [function]}]
            body["toolConfig"] = {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": [mode.name]}}
        if logprobs is not None:
            config |= {"responseLogprobs": True, "logprobs": logprobs}
        return body

    def read_event(self, event: Json, builder: ResponseBuilder) -> None:
        if usage := event.get("usageMetadata"):
            builder.input_tokens = usage.get("promptTokenCount", 0)
            builder.cached_tokens = usage.get("cachedContentTokenCount", 0)
            builder.output_tokens = usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
        if reason := (event.get("promptFeedback") or {}).get("blockReason"):
            builder.refusal.append(f"The prompt was blocked: {reason}")
            builder.stop = StopReason.REFUSED
        if not event.get("candidates"):
            return
        candidate = event["candidates"][0]
        for part in (candidate.get("content") or {}).get("parts") or ():
            if "functionCall" in part:
                if builder.arguments:
                    builder.stop = StopReason.FAILED  # Multiple tool calls are ambiguous.
                builder.add_arguments(part["functionCall"].get("args") or {})
            elif "text" in part and not part.get("thought"):
                builder.content.append(part["text"])
        if result := candidate.get("logprobsResult"):
            tops: chain[Json] = chain(result.get("topCandidates", ()), repeat({}))
            for chosen, top in zip(result["chosenCandidates"], tops, strict=False):
                top_logprobs = tuple(map(_parse_candidate, top.get("candidates", ())))
                builder.tokens.append(Token(*_parse_candidate(chosen), top_logprobs))
        if reason := candidate.get("finishReason"):
            if reason == "PUP_LIMITED_DISABLED":  # The account is restricted.
                raise ProviderError(ErrorCause.NO_CREDIT, reason)
            builder.stop = builder.stop or _STOP_REASONS.get(reason, StopReason.FAILED)


def _parse_candidate(candidate: Json) -> tuple[str, float]:
    return candidate.get("token", ""), candidate.get("logProbability", 0.0)


def _encode_message(message: Message) -> Json:
    images = [{"inlineData": {"mimeType": image.media_type, "data": encode_image(image)}} for image in message.images]
    return {"role": "model" if message.role == "assistant" else "user", "parts": [*images, {"text": message.text}]}
