"""Sends one attempt to one server and decodes the reply. It never retries."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal

import httpx
import msgspec
import orjson
import structlog

from strictstream.core.errors import DocumentError
from strictstream.core.outcome import Reason, Usage
from strictstream.models.base import Capabilities
from strictstream.models.call import Choice, Reply, Request, StopReason, estimate_prompt_tokens, estimate_tokens
from strictstream.models.errors import ErrorCause, ProviderError
from strictstream.models.providers.adapters.anthropic import AnthropicAdapter
from strictstream.models.providers.adapters.base import Json, ProviderAdapter, ResponseBuilder
from strictstream.models.providers.adapters.chat import ChatAdapter
from strictstream.models.providers.adapters.converse import ConverseAdapter
from strictstream.models.providers.adapters.gemini import GeminiAdapter
from strictstream.models.providers.adapters.ollama import OllamaAdapter
from strictstream.models.providers.adapters.vertex import VertexAnthropicAdapter, VertexGeminiAdapter
from strictstream.models.providers.auth import create_auth, read_extra_headers, redact_secrets
from strictstream.models.providers.error_mapping import GenerationStopped, classify_error
from strictstream.models.providers.output_modes import OutputMode, OutputModeSelector, unwrap_value
from strictstream.models.repetition import is_looping
from strictstream.models.settings import ModelSettings, Prices
from strictstream.models.thinking import select_answer_tokens, strip_thinking
from strictstream.models.transport import NETWORK_ERRORS, Endpoint, read_body, read_events

log = structlog.get_logger()

_ADAPTERS: dict[str, type[ProviderAdapter]] = {
    "chat": ChatAdapter,
    "anthropic": AnthropicAdapter,
    "gemini": GeminiAdapter,
    "ollama": OllamaAdapter,
    "converse": ConverseAdapter,
    "vertex-gemini": VertexGeminiAdapter,
    "vertex-anthropic": VertexAnthropicAdapter,
}
_HEADERS = {"content-type": "application/json", "accept-encoding": "identity", "user-agent": "strictstream"}
_MALFORMED = (msgspec.DecodeError, RecursionError, ValueError, LookupError, TypeError, AttributeError)
_JSON_OBJECT_START = re.compile(r"""\{\s*["']?\w+["']?\s*:""")
_EVENTS_BETWEEN_LOOP_CHECKS = 64
_VENDOR_REASONING_TOKENS = 4096
_CACHE_WRITE_PREMIUM = Decimal("1.25")


@dataclass(slots=True)
class RequestCounters:
    replies: Counter[str] = field(default_factory=Counter)
    errors: Counter[str] = field(default_factory=Counter)
    canaries: int = 0
    usage: Usage = field(default_factory=Usage)


class ModelClient:
    def __init__(self, settings: ModelSettings, record_usage: Callable[[Usage], None]) -> None:
        """`record_usage` is called for every billed attempt, including failed ones."""
        self.settings = settings
        self.output_modes = OutputModeSelector(settings)
        self.auth = create_auth(settings)
        self.counters = RequestCounters()
        self._report_usage = record_usage
        self._profile = profile = settings.profile
        self._adapter = _ADAPTERS[profile.adapter](settings)
        self._headers = _HEADERS | self._adapter.headers | read_extra_headers(settings)
        self.capabilities = Capabilities.from_settings(settings)  # Replaced as the servers are probed.
        default_reasoning = _VENDOR_REASONING_TOKENS if profile.vendor else 0
        self._reasoning_tokens = default_reasoning if settings.reasoning_tokens is None else settings.reasoning_tokens
        self._extra = {**profile.fixed_body, **settings.extra_body}
        self._warned_of_thinking = False

    def create_endpoint(self, url: str, address: str | None) -> Endpoint:
        return Endpoint(self.settings, self.auth, self._headers, url, address)

    def describe_error(self, error: ProviderError) -> str:
        """Format `error` with the server's message, which may quote the request and must not be logged."""
        detail = " ".join(redact_secrets(error.detail, self.settings, self.auth).split())[:400]
        return f"{error}: {detail}" if detail else str(error)

    async def send_request(self, endpoint: Endpoint, request: Request) -> Reply:
        """Raises ProviderError or ContextOverflowError. The caller enforces the timeout."""
        mode = self.output_modes.select_mode(request.constraint)
        max_tokens = min(request.max_tokens + self._reasoning_tokens, self.settings.max_output_tokens)
        if context_tokens := self.capabilities.context_tokens:
            max_tokens = min(max_tokens, context_tokens - 1)
        body = self._encode_body(request, mode, max_tokens)
        builder = ResponseBuilder()
        started_at, started = time.time(), time.monotonic()
        try:
            await self._send_and_read(endpoint, body, request, builder)
            text, stop = self._finish_reply(request, mode, max_tokens, builder)
        except ProviderError as error:
            self.counters.errors[error.cause] += 1
            if builder.well_typed and builder.text:  # An interrupted stream.
                self._record_usage(request, builder)
            raise
        self.counters.replies[stop] += 1
        usage = self._record_usage(request, builder)
        tokens = select_answer_tokens(builder.tokens, text) if builder.tokens else ()
        return Reply(text, stop, usage, started_at, time.monotonic() - started, tokens)

    def _record_usage(self, request: Request, builder: ResponseBuilder) -> Usage:
        usage = _compute_usage(request, builder, self.settings.prices)
        self.counters.usage += usage
        self._report_usage(usage)
        return usage

    async def _send_and_read(self, endpoint: Endpoint, body: bytes, request: Request, builder: ResponseBuilder) -> None:
        try:
            response = await endpoint.send_request(self._adapter.path, body)
            try:
                if response.status_code != 200:
                    raise classify_error(response.status_code, await read_body(response), response.headers, request)
                # A gateway may answer a request for a stream with one plain body.
                if self.settings.stream and not response.headers.get("content-type", "").startswith("application/json"):
                    await self._read_stream(response, request, builder)
                else:
                    self._read_payload(await read_body(response), request, builder)
            finally:
                await response.aclose()
        except GenerationStopped as stopped:
            builder.stop = stopped.stop
            if stopped.stop is StopReason.REFUSED:
                builder.refusal = ["The content filter refused the prompt."]
        except NETWORK_ERRORS as error:
            raise ProviderError(ErrorCause.UNREACHABLE, type(error.__cause__ or error).__name__) from None

    def _encode_body(self, request: Request, mode: OutputMode, max_tokens: int) -> bytes:
        body = self._adapter.build_body(
            request, mode, max_tokens, request.logprobs if self.settings.requests_logprobs else None
        )
        try:
            return orjson.dumps(_merge_body(body, self._extra) if self._extra else body)
        except orjson.JSONEncodeError:
            raise DocumentError(Reason.UNREADABLE, "the text is not valid Unicode") from None

    def _read_payload(self, payload: bytes, request: Request, builder: ResponseBuilder) -> None:
        try:
            event = self._adapter.parse_event(payload)
            if event.get("error") or event.get("object") == "error":
                raise classify_error(200, payload, {}, request)
            self._adapter.read_event(event, builder)
        except _MALFORMED:
            raise ProviderError(ErrorCause.SERVER_ERROR, "malformed reply") from None

    async def _read_stream(self, response: httpx.Response, request: Request, builder: ResponseBuilder) -> None:
        loop, unchecked = asyncio.get_running_loop(), 0
        try:
            async with asyncio.timeout(None) as stall:
                async for payloads in read_events(response):
                    for payload in payloads:
                        self._read_payload(payload, request, builder)
                    # Before the first output, the server may be queueing, prefilling or reasoning.
                    if payloads and (builder.content or builder.arguments):
                        stall.reschedule(loop.time() + self.settings.stall_timeout)
                    unchecked += len(payloads)
                    if unchecked >= _EVENTS_BETWEEN_LOOP_CHECKS and builder.stop is None:
                        unchecked = 0
                        if builder.well_typed and is_looping(builder.text, request.messages):
                            builder.stop, builder.output_tokens = StopReason.LOOP, 0  # The reported count is stale.
                            return
        except TimeoutError:
            if builder.stop is None:
                raise ProviderError(ErrorCause.TIMEOUT, "stalled") from None

    def _finish_reply(
        self, request: Request, mode: OutputMode, max_tokens: int, builder: ResponseBuilder
    ) -> tuple[str, StopReason]:
        if not builder.well_typed:
            raise ProviderError(ErrorCause.SERVER_ERROR, "malformed reply")
        text = builder.text
        stop = builder.stop or self._adapter.infer_stop_reason(builder)
        if stop is None:
            raise ProviderError(ErrorCause.SERVER_ERROR, "unfinished reply")
        if builder.refusal:
            return text, StopReason.REFUSED
        if stop is StopReason.LENGTH:
            if is_looping(text, request.messages):
                return text, StopReason.LOOP
            # Self-hosted servers silently reduce max_tokens to the remaining context.
            if self._profile.self_hosted and 0 < builder.output_tokens < max_tokens:
                return text, StopReason.CONTEXT
            return self._extract_answer(request, mode, builder, stop), stop
        if stop is StopReason.DONE:
            text = self._extract_answer(request, mode, builder, stop)
            answer = unwrap_value(text) if mode.wrapped else text
            if answer is None or (isinstance(request.constraint, Choice) and answer not in request.constraint.options):
                return text, StopReason.FAILED
            return answer, stop
        return text, stop

    def _extract_answer(self, request: Request, mode: OutputMode, builder: ResponseBuilder, stop: StopReason) -> str:
        """Remove what the chat template or the model put before the answer, for probes and documents alike."""
        if isinstance(request.constraint, Choice) and builder.text in request.constraint.options:
            return builder.text
        answer = strip_thinking(builder.text)
        if answer or not (builder.reasoning or answer is None):
            return answer or ""
        # A constraint that applies from the first token masks the closing marker, so the server's reasoning parser
        # reports the whole answer as reasoning.
        reasoning = "".join(builder.reasoning).strip()
        if stop is StopReason.DONE and _is_whole_answer(reasoning, mode):
            return reasoning
        if request.max_tokens > 1 and not self._warned_of_thinking:  # A ping's max_tokens is too small for an answer.
            self._warned_of_thinking = True
            hint = "raise reasoning_tokens, or disable thinking in extra_body"
            log.warning("reply has thinking but no answer", model=self.settings.model, advice=hint)
        return ""


def _compute_usage(request: Request, builder: ResponseBuilder, prices: Prices | None) -> Usage:
    # An interrupted stream reports no usage but is still billed.
    input_tokens = builder.input_tokens or estimate_prompt_tokens(request)
    output_tokens = builder.output_tokens or (estimate_tokens(builder.text) if builder.text else 0)
    if prices is None:
        return Usage(input_tokens, output_tokens)
    read_price = prices.input if prices.cached_input is None else prices.cached_input
    write_price = prices.input * _CACHE_WRITE_PREMIUM if prices.cache_write is None else prices.cache_write
    per_million = (
        (input_tokens - builder.cached_tokens - builder.cache_write_tokens) * prices.input
        + builder.cached_tokens * read_price
        + builder.cache_write_tokens * write_price
        + output_tokens * prices.output
    )
    return Usage(input_tokens, output_tokens, per_million / 1_000_000)


def _is_whole_answer(reasoning: str, mode: OutputMode) -> bool:
    """Prose that only contains a draft is no answer. A reply to a grammar or a choice is validated when it is read."""
    try:
        orjson.loads(reasoning)
    except orjson.JSONDecodeError:
        return mode.kind in ("grammar", "choice") and not _JSON_OBJECT_START.search(reasoning)
    return True


def _merge_body(body: Json, extra: Json) -> Json:
    for key, value in extra.items():
        both_dicts = isinstance(value, dict) and isinstance(body.get(key), dict)
        body[key] = _merge_body(body[key], value) if both_dicts else value
    return body
