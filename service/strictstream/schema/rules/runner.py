"""Runs one user-defined validator, so that it can neither stop the worker nor fail a document for an outage."""

import asyncio
import inspect
import random
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any

import structlog

from strictstream.core.context import Context
from strictstream.core.document_scope import DocumentScope, get_document_scope
from strictstream.core.errors import Unavailable
from strictstream.schema.rules.base import Invalid
from strictstream.schema.rules.outages import find_outage
from strictstream.schema.rules.thread_pool import DaemonThreadPool

log = structlog.get_logger()

TIMEOUT_SECONDS = 60.0
MIN_RETRY_SECONDS = 1.0
MAX_RETRY_SECONDS = 30.0

_SLOW_SECONDS = 5.0  # A document releases its concurrency slot after this long in a validator.
_MAX_ISOLATED_HANGS = 3

_inside_validator = ContextVar("inside_validator", default=False)


class ValidatorUnavailable(Unavailable):
    """The validator's retries are exhausted. Extracting the document again would only repeat the model calls."""


class ValidatorRunner:
    def __init__(self, function: Callable[..., Any], context_parameter: str | None = None) -> None:
        """`function` receives the record's context in its parameter `context_parameter`, if given."""
        self._function, self._context_parameter = function, context_parameter
        self._is_async = inspect.iscoroutinefunction(function)
        self._pool = DaemonThreadPool()
        self._completed_count = 0
        self._is_slow = False

    async def call_validator(self, value: Any, context: Context | None = None) -> Any:
        """Retries an outage as often as the document's scope allows, then raises ValidatorUnavailable.

        Raises ValueError or AssertionError if the validator rejects `value`, and `Invalid` if it crashes.
        """
        # A copy, so that a validator cannot change the tenant.
        options = {self._context_parameter: dict(context or {})} if self._context_parameter else {}
        call, scope = partial(self._function, value, **options), get_document_scope()
        hung_calls: list[Future[Any]] = []
        call_count = isolated_hang_count = 0
        completed_count = self._completed_count
        delay = MIN_RETRY_SECONDS
        while True:
            earlier_hang_count = len(hung_calls)
            try:
                return await self._call_once(call, scope, hung_calls)
            except ValidatorUnavailable as error:
                if (call_count := call_count + 1) == scope.max_validator_calls:
                    raise
                log.warning("waiting_for_a_dependency", exc_info=error, hung_threads=self._pool.hung_count)
            scope.release_slot()
            if len(hung_calls) > earlier_hang_count:
                # Each retry of a value that hangs the validator would leak a thread, so it cannot be retried for ever.
                isolated_hang_count += self._completed_count > completed_count
                completed_count = self._completed_count
                hung_calls = [call for call in hung_calls if not call.done()]
                if min(isolated_hang_count, len(hung_calls)) >= _MAX_ISOLATED_HANGS:
                    raise Invalid(f"a validator hung on this value {len(hung_calls)} times, and completed for others")
                if scope.max_validator_calls is None and len(hung_calls) > 1:
                    await asyncio.sleep(TIMEOUT_SECONDS * 2 ** min(len(hung_calls) - 2, 4))
            await asyncio.sleep(delay * random.uniform(0.5, 1))
            delay = min(2 * delay, MAX_RETRY_SECONDS)

    async def _call_once(self, call: Callable[[], Any], scope: DocumentScope, hung_calls: list[Future[Any]]) -> Any:
        if self._is_slow:
            scope.release_slot()
        started_at = time.monotonic()
        timer = asyncio.get_running_loop().call_later(_SLOW_SECONDS, self._mark_slow, scope)
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                result, error = await self._capture_call(call, hung_calls)
        except TimeoutError:
            raise ValidatorUnavailable(f"a validator timed out after {TIMEOUT_SECONDS:g} seconds") from None
        finally:
            timer.cancel()
        self._is_slow = time.monotonic() - started_at >= _SLOW_SECONDS
        if isinstance(error, Unavailable):
            raise ValidatorUnavailable(*error.args) from None
        if error is not None and (outage := find_outage(error)) is not None:
            raise ValidatorUnavailable(f"a validator's dependency is down ({type(outage).__name__})") from None
        self._completed_count += 1
        if error is None:
            return result
        if isinstance(error, ValueError | AssertionError):
            raise error
        # A retry cannot fix a programming error, and the dead letter can be replayed once it is fixed.
        raise Invalid(f"a validator crashed with {type(error).__name__}: {error}") from None

    def _mark_slow(self, scope: DocumentScope) -> None:
        self._is_slow = True
        scope.release_slot()

    async def _capture_call(
        self, call: Callable[[], Any], hung_calls: list[Future[Any]]
    ) -> tuple[Any, BaseException | None]:
        """Returns the validator's result or its exception. Raises only when the calling task is cancelled."""
        if self._is_async:
            result, error = _capture_result(call)
        else:
            future = self._pool.submit_call(partial(copy_context().run, _capture_result, call))
            try:
                result, error = await asyncio.wrap_future(future)
            except asyncio.CancelledError:
                self._pool.abandon_call(future)
                if future.running():
                    hung_calls.append(future)
                raise
        if not inspect.isawaitable(result):
            return result, error
        task = asyncio.current_task()
        try:
            return await _await_guarded(result), None
        except BaseException as raised:
            if task and task.cancelling():
                raise asyncio.CancelledError from None
            return None, raised


def _capture_result(call: Callable[[], Any]) -> tuple[Any, BaseException | None]:
    try:
        return call(), None
    except BaseException as error:
        return None, error


class _GuardingTaskFactory:
    def __init__(self, previous_factory: Any) -> None:
        self._previous_factory = previous_factory

    def __call__(self, loop: asyncio.AbstractEventLoop, coroutine: Any, /, **options: Any) -> Any:
        if _inside_validator.get():
            coroutine = _convert_exit(coroutine)
        if self._previous_factory:
            return self._previous_factory(loop, coroutine, **options)
        return asyncio.Task(coroutine, loop=loop, **options)


async def _await_guarded[T](awaitable: Awaitable[T]) -> T:
    """Await `awaitable`, converting SystemExit and KeyboardInterrupt in its tasks, which would stop the event loop."""
    loop = asyncio.get_running_loop()
    if not isinstance(factory := loop.get_task_factory(), _GuardingTaskFactory):
        loop.set_task_factory(_GuardingTaskFactory(factory))
    with _inside_validator.set(True):
        return await awaitable


async def _convert_exit[T](coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        return await coroutine
    except (SystemExit, KeyboardInterrupt) as error:
        raise RuntimeError(f"a task raised {error!r}") from None
