"""Decides whether a document or the server causes a failure, by sending canaries and isolating suspects."""

import asyncio
import math
from base64 import b64decode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from enum import Enum, auto
from typing import TYPE_CHECKING

from strictstream.models.call import Grammar, Message, Reply, Request, StopReason
from strictstream.models.client import ModelClient
from strictstream.models.dispatcher import AttemptHistory, Dispatcher
from strictstream.models.errors import ACCOUNT_ERRORS, BUSY_ERRORS, ContextOverflowError, ErrorCause, ProviderError
from strictstream.models.settings import ModelSettings
from strictstream.text.types import Image

if TYPE_CHECKING:
    from redis.asyncio import Redis, RedisCluster

_FILLER = "This page is blank on purpose. "
_BLANK_PAGE = Image(
    "image/png",
    b64decode(
        "iVBORw0KGgoAAAANSUhEUgAAAEAAAABAAQAAAACCEkxzAAAAFElEQVR42mP8zwABTAyjjFEGyQwAzx8Bf7QK4E8AAAAASUVORK5CYII="
    ),
)
_DIGITS_PER_ROW = 64
_FALSE_POSITIVE_RATE = 1e-9
_MIN_FAILURES = 4
_MAX_FAILURES = 40
_WINDOW_ATTEMPTS = 50
_TOLERANCE_SECONDS = 1
_STABILITY_CANARY_COUNT = 4
_LEASE_SECONDS = 30  # How long a dead worker blocks the others.
_POLL_SECONDS = 0.05


def build_input_canary(request: Request, *, tiny: bool = False) -> Request:
    """Copy `request` with filler in place of the document: of the same size, or minimal if `tiny`."""

    def replace_content(message: Message) -> Message:
        repeats = 1 if tiny else len(message.text) // len(_FILLER) + 1
        pages = min(len(message.images), 1) if tiny else len(message.images)
        return Message(message.role, _FILLER * repeats, (_BLANK_PAGE,) * pages)

    messages = tuple(message if message.role == "system" else replace_content(message) for message in request.messages)
    # A grammar contains document text.
    constraint = Grammar('root ::= "OK"') if isinstance(request.constraint, Grammar) else request.constraint
    return replace(request, messages=messages, constraint=constraint, matches_grammar=None)


def build_output_canary(request: Request) -> Request:
    """Build a request of the same input size that generates `request.max_tokens`, the bound on its output size."""
    messages = build_input_canary(request).messages
    instruction = f"\n\nWrite the integers from 1 to {request.max_tokens}, separated by spaces. Do not skip any."
    # The system prompt is replaced too, because it asks for a short JSON object.
    filler_length = sum(len(message.text) for message in messages) - len(instruction)
    filler = _FILLER * max(1, filler_length // len(_FILLER))
    images = tuple(image for message in messages for image in message.images)
    constraint = None
    if isinstance(request.constraint, Grammar):
        # Digits alternate with spaces, so a token holds at most one digit.
        rows = " row" * (request.max_tokens // _DIGITS_PER_ROW + 1)
        constraint = Grammar(f"root ::={rows}\nrow ::=" + ' [0-9] " "' * _DIGITS_PER_ROW)
    messages = (Message("user", filler + instruction, images),)
    return replace(request, messages=messages, constraint=constraint, matches_grammar=None)


class FailureRate:
    """A moving average of the rate of failures that no document caused."""

    def __init__(self) -> None:
        self._rate = 0.0

    def record_attempts(self, *, failures: int = 0, successes: int = 0) -> None:
        decay = 1 - 1 / _WINDOW_ATTEMPTS
        if failures:
            self._rate = 1 - (1 - self._rate) * decay**failures
        self._rate *= decay**successes

    @property
    def failure_threshold(self) -> int:
        """The consecutive failures needed to reject a document, such that chance alone is unlikely to cause them."""
        if self._rate < _FALSE_POSITIVE_RATE:
            return _MIN_FAILURES
        needed = math.log(_FALSE_POSITIVE_RATE) / math.log(min(self._rate, 0.99))
        return min(max(math.ceil(needed), _MIN_FAILURES), _MAX_FAILURES)


class Attribution(Enum):
    DOCUMENT = auto()  # Canaries with the same input and output size succeed.
    OVERFLOW = auto()  # The server refuses the input size with a 4xx status.
    SIZE = auto()  # A canary of the same size fails, and a tiny one succeeds.
    CRASH_ON_SIZE = auto()  # As SIZE, and the canary crashed the server.
    SHORT_CANARY = auto()  # Canaries succeed, but the model stopped before the output size.
    SETTINGS = auto()  # The server refuses even a tiny request of this kind.
    SERVER = auto()


class FailureAttributor:
    def __init__(self, client: ModelClient, dispatcher: Dispatcher, failure_rate: FailureRate) -> None:
        self._client = client
        self._dispatcher = dispatcher
        self._failure_rate = failure_rate

    async def attribute_failure(
        self, request: Request, history: AttemptHistory, error: ProviderError, *, crashed: bool
    ) -> Attribution:
        """Send canaries to the replica that failed `request`. `crashed` means that the replica then went down."""
        tiny_canary = build_input_canary(request, tiny=True)
        # A server that fails at random also fails pings, which looks like a crash.
        for _ in range(_STABILITY_CANARY_COUNT if crashed else 0):
            if not isinstance(await self._send_canary(tiny_canary, AttemptHistory(preferred=history.tried[-1])), Reply):
                return Attribution.SERVER

        canary_history = AttemptHistory(preferred=history.tried[-1])
        result = await self._send_canary(build_input_canary(request), canary_history)
        if isinstance(result, ContextOverflowError):
            return Attribution.OVERFLOW
        self._failure_rate.record_attempts(
            successes=isinstance(result, Reply),
            failures=isinstance(result, ProviderError) and result.cause is not ErrorCause.REQUEST_REFUSED,
        )
        if isinstance(result, Reply):
            if error.cause is ErrorCause.REQUEST_REFUSED:  # A 4xx precedes generation.
                return Attribution.DOCUMENT
            result = await self._send_canary(build_output_canary(request), canary_history)
            if isinstance(result, Reply):
                is_comparable = _is_comparable_output(result, request, error, history.failed_after_seconds)
                return Attribution.DOCUMENT if is_comparable else Attribution.SHORT_CANARY
            if isinstance(result, ContextOverflowError):
                return Attribution.OVERFLOW
            if result.cause is ErrorCause.REQUEST_REFUSED:  # The canary's own prompt or grammar is at fault.
                return Attribution.SHORT_CANARY
        return await self._attribute_canary_failure(result, canary_history, tiny_canary)

    async def _attribute_canary_failure(
        self, error: ProviderError, history: AttemptHistory, tiny_canary: Request
    ) -> Attribution:
        await self._dispatcher.detect_outage(history, error)
        crashed = history.saw_outage
        if error.cause in ACCOUNT_ERRORS or (error.cause in BUSY_ERRORS and not crashed):
            return Attribution.SERVER
        result = await self._send_canary(tiny_canary, history)
        if not isinstance(result, Reply):
            is_refused = isinstance(result, ContextOverflowError) or result.cause is ErrorCause.REQUEST_REFUSED
            return Attribution.SETTINGS if is_refused else Attribution.SERVER
        if error.cause is ErrorCause.REQUEST_REFUSED:  # An overflow with an unrecognized message.
            return Attribution.OVERFLOW
        return Attribution.CRASH_ON_SIZE if crashed else Attribution.SIZE

    async def _send_canary(
        self, canary: Request, history: AttemptHistory
    ) -> Reply | ProviderError | ContextOverflowError:
        self._client.counters.canaries += 1
        try:
            return await self._dispatcher.send_request(canary, history)
        except (ProviderError, ContextOverflowError) as error:
            return error


def _is_comparable_output(reply: Reply, request: Request, error: ProviderError, failed_after_seconds: float) -> bool:
    """Whether the canary's `reply` is at least as long as the output that `request` can have generated."""
    if reply.stop in (StopReason.LENGTH, StopReason.CONTEXT) or reply.usage.output_tokens >= request.max_tokens:
        return True
    return error.cause is not ErrorCause.TIMEOUT and failed_after_seconds <= reply.seconds + _TOLERANCE_SECONDS


class IsolationLock:
    def __init__(self, settings: ModelSettings, redis: Redis | RedisCluster | None) -> None:
        self._redis = redis
        self._key = f"strictstream:isolation:v1:{settings.quota_key}"
        self._local_lock = asyncio.Lock()

    @asynccontextmanager
    async def acquire_lock(self) -> AsyncIterator[None]:
        """Hold the lock until the block exits, renewing its Redis lease. Waits while Redis is unavailable."""
        async with self._local_lock:
            if self._redis is None:
                yield
                return
            from redis.exceptions import RedisClusterException, RedisError

            errors = (RedisError, RedisClusterException, OSError)
            lock = self._redis.lock(self._key, timeout=_LEASE_SECONDS, sleep=_POLL_SECONDS, thread_local=False)

            async def renew_lease() -> None:
                while True:
                    await asyncio.sleep(_LEASE_SECONDS / 3)
                    with suppress(*errors):
                        await lock.reacquire()

            while True:
                with suppress(*errors):
                    await lock.acquire()
                    break
                await asyncio.sleep(1)
            renewal = asyncio.create_task(renew_lease())
            try:
                yield
            finally:
                renewal.cancel()
                with suppress(*errors):
                    await lock.release()
