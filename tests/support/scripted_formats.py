"""Each provider's response format, for the scripted server. test_vendor_types validates it against the SDKs."""

import json
from dataclasses import dataclass, field


@dataclass
class ScriptedReply:
    """`stop` is done, length, refusal, or a provider-specific stop reason."""

    content: object
    stop: str = "done"
    delay: float | None = None
    output_tokens: int | None = None  # By default, max_tokens if `stop` is length, else one per four characters.
    cached_tokens: int = 0
    tokens: list = field(default_factory=list)  # (text, logprob, [(top_token, logprob), ...])
    then: str | None = None  # How a stream fails midway: error, stall or cut.
    reasoning: str = ""  # Sent in the reasoning field of the chat and Ollama formats.

    @property
    def text(self):
        return self.content if isinstance(self.content, str) else json.dumps(self.content, separators=(",", ":"))


def _build_chat_error(status, message, kind, code=None, param=None):
    return status, {"error": {"message": message, "type": kind, "param": param, "code": code}}


def _build_anthropic_error(status, kind, message):
    return status, {"type": "error", "error": {"type": kind, "message": message}, "request_id": "req_1"}


def _build_gemini_error(code, status, message, *details):
    return code, {"error": {"code": code, "message": message, "status": status, "details": list(details)}}


_TOO_LONG = "This model's maximum context length is 2048 tokens."
_OPENAI = {
    "400": _build_chat_error(400, "Invalid request.", "invalid_request_error"),
    "500": _build_chat_error(500, "The server had an error.", "server_error"),
    "503": _build_chat_error(503, "Try later.", "server_error", "server_is_overloaded"),
    "429": _build_chat_error(429, "Rate limit reached.", "requests", "rate_limit_exceeded"),
    "bad_key": _build_chat_error(401, "Incorrect API key.", "invalid_request_error", "invalid_api_key"),
    "no_credit": _build_chat_error(429, "You exceeded your quota.", "insufficient_quota", "credit_balance_exhausted"),
    "unknown_model": _build_chat_error(404, "No such model.", "invalid_request_error", "model_not_found"),
    "overflow": _build_chat_error(400, "Too long.", "invalid_request_error", "context_length_exceeded", "messages"),
}
# For self-hosted servers, billing and rate limit errors come from a gateway, in OpenAI's format.
ERRORS = {
    "openai": _OPENAI,
    "openai-compatible": _OPENAI | {"no_credit": _build_chat_error(402, "Insufficient credits.", "payment_required")},
    "azure": _OPENAI | {"unknown_model": (404, {"error": {"code": "DeploymentNotFound", "message": "No such."}})},
    "vllm": _OPENAI | {"overflow": _build_chat_error(400, _TOO_LONG, "BadRequestError", 400, "input_tokens")},
    "sglang": _OPENAI
    | {"overflow": (400, {"object": "error", "message": _TOO_LONG, "type": "BadRequestError", "code": 400})},
    "llamacpp": _OPENAI
    | {
        "overflow": _build_chat_error(400, "Request too big.", "exceed_context_size_error", 400),
        "503": _build_chat_error(503, "Loading model", "unavailable_error", 503),
    },
    "tgi": _OPENAI
    | {
        "overflow": (
            422,
            {
                "error": "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 2048.",
                "error_type": "validation",
            },
        ),
        "429": (429, {"error": "Model is overloaded", "error_type": "overloaded"}),
        "500": (424, {"error": "Request failed during generation", "error_type": "generation"}),
    },
    "ollama": {
        "400": (400, {"error": "invalid request"}),
        "500": (500, {"error": "model runner has unexpectedly stopped"}),
        "503": (503, {"error": "server busy, please try again"}),
        "429": (429, {"error": "too many requests"}),
        "bad_key": (401, {"error": "unauthorized"}),
        "no_credit": (402, {"error": "payment required"}),
        "unknown_model": (404, {"error": "model 'scripted' not found"}),
        "overflow": (400, {"error": "the input length exceeds the context length"}),
    },
    "anthropic": {
        "400": _build_anthropic_error(400, "invalid_request_error", "Invalid request."),
        "500": _build_anthropic_error(500, "api_error", "Internal error."),
        "503": _build_anthropic_error(529, "overloaded_error", "Overloaded"),
        "429": _build_anthropic_error(429, "rate_limit_error", "Slow down."),
        "bad_key": _build_anthropic_error(401, "authentication_error", "invalid x-api-key"),
        "no_credit": _build_anthropic_error(400, "invalid_request_error", "Your credit balance is too low."),
        "unknown_model": _build_anthropic_error(404, "not_found_error", "model: scripted"),
        "overflow": _build_anthropic_error(400, "invalid_request_error", "prompt is too long: 9 tokens > 8 maximum"),
    },
    "gemini": {
        "400": _build_gemini_error(400, "INVALID_ARGUMENT", "Invalid request."),
        "500": _build_gemini_error(500, "INTERNAL", "Internal error."),
        "503": _build_gemini_error(503, "UNAVAILABLE", "The model is overloaded."),
        "429": _build_gemini_error(
            429, "RESOURCE_EXHAUSTED", "You exceeded your current quota, check your billing details."
        ),
        "bad_key": _build_gemini_error(400, "INVALID_ARGUMENT", "API key not valid.", {"reason": "API_KEY_INVALID"}),
        "no_credit": _build_gemini_error(402, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted."),
        "unknown_model": _build_gemini_error(404, "NOT_FOUND", "models/scripted is not found"),
        "overflow": _build_gemini_error(
            400, "INVALID_ARGUMENT", "The input token count (9) exceeds the maximum number of tokens allowed (8)."
        ),
    },
}


def _split_text(text):
    return [text[start : start + 4] for start in range(0, len(text), 4)]


def _encode_logprobs(tokens):
    return [
        {"token": text, "logprob": logprob, "top_logprobs": [{"token": t, "logprob": p} for t, p in top_logprobs]}
        for text, logprob, top_logprobs in tokens
    ]


def encode_chat(reply, call, input_tokens, output_tokens):
    stop = {"done": "tool_calls" if call.tool else "stop", "refusal": "stop"}.get(reply.stop, reply.stop)
    head = {"id": "chatcmpl-1", "created": 1, "model": "scripted"}
    usage = {
        "prompt_tokens": input_tokens,
        "completion_tokens": output_tokens,
        "total_tokens": input_tokens + output_tokens,
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
    }
    logprobs = {"content": _encode_logprobs(reply.tokens)} if reply.tokens else None

    def build_message(text, **index):
        if reply.stop == "refusal":
            return {"role": "assistant", "content": None, "refusal": text}
        if call.tool:
            function = {"name": call.tool, "arguments": text}
            return {
                "role": "assistant",
                "tool_calls": [{"id": "c1", "type": "function", "function": function, **index}],
            }
        return {"role": "assistant", "content": text}

    reasoning = {"reasoning": reply.reasoning} if reply.reasoning else {}
    if not call.stream:
        choice = {
            "index": 0,
            "message": build_message(reply.text) | reasoning,
            "finish_reason": stop,
            "logprobs": logprobs,
        }
        return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}
    head["object"] = "chat.completion.chunk"
    return [
        *({**head, "choices": [{"index": 0, "delta": {"reasoning": piece}}]} for piece in _split_text(reply.reasoning)),
        *(
            {**head, "choices": [{"index": 0, "delta": build_message(piece, index=0)}]}
            for piece in _split_text(reply.text)
        ),
        {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": stop, "logprobs": logprobs}]},
        {**head, "choices": [], "usage": usage},
    ]


def encode_anthropic(reply, call, input_tokens, output_tokens):
    stop = {"done": "tool_use" if call.tool else "end_turn", "length": "max_tokens"}.get(reply.stop, reply.stop)
    usage = {"input_tokens": input_tokens - reply.cached_tokens, "cache_read_input_tokens": reply.cached_tokens}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "scripted"}
    use = {"type": "tool_use", "id": "toolu_1", "name": call.tool}
    if not call.stream:
        block = {**use, "input": reply.content} if call.tool else {"type": "text", "text": reply.text}
        content = [{"type": "thinking", "thinking": "Hm.", "signature": "s"}, block]
        return {**head, "content": content, "stop_reason": stop, "usage": {**usage, "output_tokens": output_tokens}}
    kind, key = ("input_json_delta", "partial_json") if call.tool else ("text_delta", "text")
    block = {**use, "input": {}} if call.tool else {"type": "text", "text": ""}
    return [
        {"type": "message_start", "message": {**head, "content": [], "usage": {**usage, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        *(
            {"type": "content_block_delta", "index": 0, "delta": {"type": kind, key: p}}
            for p in _split_text(reply.text)
        ),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": output_tokens}},
        {"type": "message_stop"},
    ]


def encode_gemini(reply, call, input_tokens, output_tokens):
    stop = {"done": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}.get(reply.stop, reply.stop)
    usage = {
        "promptTokenCount": input_tokens,
        "cachedContentTokenCount": reply.cached_tokens,
        "candidatesTokenCount": output_tokens - 1,
        "thoughtsTokenCount": 1,
    }
    parts = [{"text": piece} for piece in _split_text(reply.text)]
    if call.tool:
        parts = [{"functionCall": {"name": call.tool, "args": reply.content}}]
    parts.insert(0, {"text": "Hm.", "thought": True})
    ending = {"finishReason": stop}
    if reply.tokens:
        ending["logprobsResult"] = {
            "chosenCandidates": [{"token": text, "logProbability": logprob} for text, logprob, _ in reply.tokens],
            "topCandidates": [
                {"candidates": [{"token": text, "logProbability": logprob} for text, logprob in top_logprobs]}
                for *_, top_logprobs in reply.tokens
            ],
        }
    if not call.stream:
        return {"candidates": [{"content": {"role": "model", "parts": parts}, **ending}], "usageMetadata": usage}
    return [
        *({"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts),
        {"candidates": [ending], "usageMetadata": usage},
    ]


def encode_ollama(reply, call, input_tokens, output_tokens):
    def build_line(text, **rest):
        thinking = {"thinking": reply.reasoning} if reply.reasoning and rest else {}
        return {
            "model": "scripted",
            "message": {"role": "assistant", "content": text, **thinking},
            "done": False,
            **rest,
        }

    ending = {
        "done": True,
        "done_reason": "stop" if reply.stop == "done" else reply.stop,
        "prompt_eval_count": input_tokens,
        "eval_count": output_tokens,
        "logprobs": _encode_logprobs(reply.tokens),
    }
    return (
        [*map(build_line, _split_text(reply.text)), build_line("", **ending)]
        if call.stream
        else build_line(reply.text, **ending)
    )


ENCODERS = {
    "anthropic": encode_anthropic,
    "gemini": encode_gemini,
    "ollama": encode_ollama,
}  # Other providers use `encode_chat`.


def encode_frame(provider, event):
    line = json.dumps(event, ensure_ascii=False).encode()
    if provider == "ollama":
        return line + b"\n"
    if provider == "anthropic":
        return b"event: %s\ndata: %s\n\n" % (event["type"].encode(), line)
    return b"data: %s%s" % (line, b"\r\n\r\n" if provider == "gemini" else b"\n\n")
