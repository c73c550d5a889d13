"""Runs blocking Kafka calls off the event loop, and batches concurrent requests."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

import structlog

from strictstream.core.retry import RetryPolicy

KAFKA_RETRY_POLICY = RetryPolicy(initial_delay=0.2, max_delay=2)


async def wait_for_event(event: asyncio.Event, timeout_seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout_seconds):
            await event.wait()


async def call_with_retry[T](call: Callable[[], T], thread: ClientThread | None = None) -> T:
    """Run the blocking `call` on `thread` or the default executor, retrying while it raises `Unavailable`."""
    run = thread.run_blocking if thread else asyncio.to_thread
    return await KAFKA_RETRY_POLICY.retry_call(lambda: run(call), "waiting_for_kafka")


class ClientThread:
    """Runs a client's blocking calls in order, on a daemon thread so that a Kafka outage cannot block exit."""

    def __init__(self, name: str) -> None:
        self._calls: SimpleQueue[tuple[Future[Any], Callable[..., Any], tuple[Any, ...]] | None] = SimpleQueue()
        threading.Thread(target=self._run_calls, name=name, daemon=True).start()

    def run_blocking[T](self, function: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        result: Future[T] = Future()
        self._calls.put((result, function, arguments))
        return asyncio.wrap_future(result)

    async def close(self, final_call: Callable[[], object], timeout_seconds: float = 3) -> None:
        """Stop the thread after `final_call`, and wait up to `timeout_seconds` for it."""
        closed = asyncio.wrap_future(self.stop(final_call))
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.shield(closed), timeout_seconds)

    def stop(self, final_call: Callable[[], object]) -> Future[Any]:
        """Stop the thread after `final_call`, without waiting. Thread-safe."""
        result: Future[Any] = Future()
        self._calls.put((result, final_call, ()))
        self._calls.put(None)
        return result

    def _run_calls(self) -> None:
        while call := self._calls.get():
            result, function, arguments = call
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(function(*arguments))
                except BaseException as error:
                    result.set_exception(error)


class Batcher[T, R]:
    """Collects the items that arrive during one round trip into the next batch, in order."""

    def __init__(self, process_batch: Callable[[list[T]], Awaitable[list[R]]]) -> None:
        self._process_batch = process_batch
        self._waiting: list[tuple[T, asyncio.Future[R]]] = []
        self._task: asyncio.Task[None] | None = None

    def __call__(self, item: T) -> asyncio.Future[R]:
        future: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        if self._task is None:
            self._task = asyncio.create_task(self._run_batches())
        return future

    def close(self) -> None:
        if self._task:
            self._task.cancel()

    async def _run_batches(self) -> None:
        structlog.contextvars.clear_contextvars()  # Inherited from the first caller.
        while batch := [(item, future) for item, future in self._waiting if not future.done()]:
            self._waiting = []
            try:
                results = await self._process_batch([item for item, _ in batch])
            except Exception as error:
                for _, future in batch:
                    if not future.done():
                        future.set_exception(error)
            else:
                for (_, future), result in zip(batch, results, strict=True):
                    if not future.done():
                        future.set_result(result)
        self._waiting, self._task = [], None
