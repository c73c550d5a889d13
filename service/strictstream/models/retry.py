"""Retries a request until it succeeds or canaries attribute the failure to the request itself."""

import asyncio
import time
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field

import structlog

from strictstream.core.errors import DocumentError
from strictstream.core.outcome import Reason
from strictstream.core.retry import RetryPolicy
from strictstream.models.call import Reply, Request
from strictstream.models.client import ModelClient
from strictstream.models.dispatcher import AttemptHistory, Dispatcher
from strictstream.models.errors import ACCOUNT_ERRORS, CRASH_ERRORS, ContextOverflowError, ErrorCause, ProviderError
from strictstream.models.poison_detection import Attribution, FailureAttributor, FailureRate, IsolationLock

log = structlog.get_logger()

_RETRIES_BEFORE_CANARY = 2
_BACKOFF = RetryPolicy(initial_delay=0.1, max_delay=3)
_SUSPECT_BACKOFF = RetryPolicy(initial_delay=0.1, max_delay=0.5)  # While canaries succeed.
# A router answers 404 when none of its backends accepts one particular request.
_NOT_ATTRIBUTABLE = (ACCOUNT_ERRORS - {ErrorCause.UNKNOWN_MODEL}) | {ErrorCause.RATE_LIMITED, ErrorCause.NOT_ENFORCING}
# If more documents than this fail with no success, the cause is the settings or the server, despite the canaries.
_MAX_CONSECUTIVE_REJECTIONS = 16
_OUTAGES_BEFORE_ISOLATION = 2  # One outage is usually an ordinary restart, and isolation serializes requests.
_CRASHES_TO_REJECT = 3
_SIZE_LIMIT_SECONDS = 900  # After this, a failure that depends on size is treated as permanent.
_MAX_CANARY_INTERVAL_SECONDS = 60
_INCONCLUSIVE = (Attribution.SIZE, Attribution.CRASH_ON_SIZE, Attribution.SHORT_CANARY)

# The handler whose server the current task's last request crashed. The task's next request is normally the same
# document's plain JSON fallback.
_crashed_handler: ContextVar[RetryHandler | None] = ContextVar("crashed_handler", default=None)


@dataclass(slots=True, eq=False)
class _RetryState:
    request: Request
    history: AttemptHistory
    failure_count: int = 0  # Since the last outage.
    outage_count: int = 0
    confirmed_failures: int = 0  # Consecutive failures that canaries attribute to the request.
    confirmed_crashes: int = 0  # The same for crashes during isolated attempts.
    is_isolated: bool = False
    failing_since: float = field(default_factory=time.monotonic)
    suspected_at: float = field(default_factory=time.time)
    inconclusive_since: float | None = None
    next_canary_at: float = 0.0


class RetryHandler:
    def __init__(self, client: ModelClient, dispatcher: Dispatcher, isolation_lock: IsolationLock) -> None:
        self._client = client
        self._dispatcher = dispatcher
        self._isolation_lock = isolation_lock
        self._failure_rate = FailureRate()
        self._attributor = FailureAttributor(client, dispatcher, self._failure_rate)
        self._attributions: dict[_RetryState, Attribution] = {}  # Of the current suspects.
        self._consecutive_rejections = 0
        self._last_success_at = 0.0  # The start of the latest successful attempt, in Unix time.
        self._warned = False

    @property
    def suspects(self) -> int:
        return len(self._attributions)

    @property
    def is_blocked(self) -> bool:
        """Whether to pause consumption. A few poison documents must not block the others."""
        if Attribution.SETTINGS in self._attributions.values():
            return True
        return self._warned and self.suspects >= self._dispatcher.adaptive_limit.ceiling

    async def complete_request(self, request: Request) -> Reply:
        history = AttemptHistory()
        if _crashed_handler.get() is self:
            _crashed_handler.set(None)
            reply = await self._retry_request(
                _RetryState(request, history, confirmed_crashes=1, is_isolated=True), None
            )
        else:
            try:
                reply = await self._dispatcher.send_request(request, history)
            except ProviderError as error:
                reply = await self._retry_request(_RetryState(request, history), error)
        self._failure_rate.record_attempts(successes=1)
        self._last_success_at = max(self._last_success_at, reply.started_at)
        self._consecutive_rejections, self._warned = 0, False
        return reply

    async def _retry_request(self, state: _RetryState, first_error: ProviderError | None) -> Reply:
        try:
            if first_error:
                await self._handle_failure(state, first_error)
            while True:
                # The lock also covers the canaries, so the next suspect is sent to a server that has recovered.
                async with self._isolation_lock.acquire_lock() if state.is_isolated else nullcontext():
                    exclusive = state.confirmed_crashes > 0
                    try:
                        reply = await self._dispatcher.send_request(state.request, state.history, exclusive=exclusive)
                    except ProviderError as error:
                        await self._handle_failure(state, error)
                    else:
                        self._failure_rate.record_attempts(failures=state.failure_count)
                        return reply
        finally:
            self._attributions.pop(state, None)

    async def _handle_failure(self, state: _RetryState, error: ProviderError) -> None:
        """Wait until the next attempt. Raises DocumentError or ContextOverflowError if the request is the cause."""
        state.failure_count += 1
        await self._wait_for_retry(state, error)
        if error.cause in _NOT_ATTRIBUTABLE:
            return
        if state.history.saw_outage:
            await self._handle_outage(state, error)
        # Send canaries after the first timeout: each retry costs `timeout_seconds`.
        elif state.failure_count > _RETRIES_BEFORE_CANARY or error.cause is ErrorCause.TIMEOUT:
            attribution = await self._attribute_failure(state, error, crashed=False)
            is_confirmed = attribution in (Attribution.DOCUMENT, Attribution.OVERFLOW) and not state.history.saw_outage
            state.confirmed_failures = state.confirmed_failures + 1 if is_confirmed else 0
            # A supervisor may restart a crashed server before any ping fails, and other documents fail with this one.
            state.is_isolated |= is_confirmed and error.cause in CRASH_ERRORS
            if state.confirmed_failures >= self._failure_rate.failure_threshold:
                self._reject_request(state, error, attribution)

    async def _handle_outage(self, state: _RetryState, error: ProviderError) -> None:
        state.failure_count = state.confirmed_failures = 0
        if error.cause is ErrorCause.REQUEST_REFUSED or not state.is_isolated:
            state.outage_count += error.cause is not ErrorCause.REQUEST_REFUSED
            state.is_isolated |= state.outage_count >= _OUTAGES_BEFORE_ISOLATION
            state.suspected_at = time.time()
            return
        attribution = await self._attribute_failure(state, error, crashed=True)
        is_confirmed = attribution in (Attribution.DOCUMENT, Attribution.OVERFLOW)
        state.confirmed_crashes = state.confirmed_crashes + 1 if is_confirmed else 0
        if state.confirmed_crashes >= _CRASHES_TO_REJECT:
            self._reject_request(state, error, attribution)

    async def _wait_for_retry(self, state: _RetryState, error: ProviderError) -> None:
        canaries_succeed = (
            0 < state.confirmed_failures < self._failure_rate.failure_threshold
            or 0 < state.confirmed_crashes < _CRASHES_TO_REJECT
        )
        if not canaries_succeed:
            self._dispatcher.check_outage_timeout(error, state.failing_since)
        policy = _SUSPECT_BACKOFF if canaries_succeed else _BACKOFF
        await asyncio.sleep(error.retry_after + policy.compute_delay(state.failure_count - 1))
        await self._dispatcher.detect_outage(state.history, error, force=state.is_isolated)
        await self._dispatcher.wait_until_ready()

    async def _attribute_failure(
        self, state: _RetryState, error: ProviderError, *, crashed: bool
    ) -> Attribution | None:
        """Return None while canaries are backing off: each one generates the whole output budget."""
        if time.monotonic() < state.next_canary_at and not crashed:
            return None
        attribution = await self._attributor.attribute_failure(state.request, state.history, error, crashed=crashed)
        self._attributions[state] = attribution
        if attribution not in _INCONCLUSIVE:
            state.inconclusive_since = None
            return attribution
        now = time.monotonic()
        state.inconclusive_since = state.inconclusive_since or now
        duration = now - state.inconclusive_since
        others_succeed = self._last_success_at > state.suspected_at
        if attribution is Attribution.SHORT_CANARY and (crashed or duration > _SIZE_LIMIT_SECONDS):
            return Attribution.DOCUMENT
        if others_succeed and (attribution is Attribution.CRASH_ON_SIZE or duration > _SIZE_LIMIT_SECONDS):
            return Attribution.OVERFLOW
        state.next_canary_at = now + min(duration, _MAX_CANARY_INTERVAL_SECONDS)
        return attribution

    def _reject_request(self, state: _RetryState, error: ProviderError, attribution: Attribution | None) -> None:
        """Raise the request's error, unless so many documents fail that the server is the likely cause."""
        model = self._client.settings.model
        if attribution is Attribution.OVERFLOW:
            raise ContextOverflowError from None
        none_succeeded = self._last_success_at < state.suspected_at
        if none_succeeded and self._consecutive_rejections + self.suspects > _MAX_CONSECUTIVE_REJECTIONS:
            if not self._warned:
                log.error("every document fails, so they wait until one is answered", model=model, fault=str(error))
            self._warned = True
            return
        self._consecutive_rejections += 1
        if crashes := state.confirmed_crashes >= _CRASHES_TO_REJECT:
            _crashed_handler.set(self)
        log.warning("document rejected", model=model, fault=str(error))
        symptom = "crashes" if crashes else "fails"
        message = f"{model} {symptom} on this document and answers other requests: {self._client.describe_error(error)}"
        raise DocumentError(Reason.REFUSAL if error.status == 403 else Reason.REJECTED, message) from None
