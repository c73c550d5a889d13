"""The threads of one sync validator. Python cannot stop a thread, so the pool limits how many can hang."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

MAX_ACTIVE_THREADS = 64
MAX_THREADS = 512  # With the hung ones.
CIRCUIT_BREAKER_THRESHOLD = 16  # Calls abandoned with none completed in between.

_IDLE_SECONDS = 10
_MIN_PROBE_INTERVAL_SECONDS = 60
_MAX_PROBE_INTERVAL_SECONDS = 900


class DaemonThreadPool:
    """Unlike ThreadPoolExecutor, it replaces a hung thread and never blocks interpreter exit.

    While the circuit breaker is open, it starts one thread per probe interval. Any completed call closes the breaker.
    """

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self._queue: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self._abandoned: set[Future[Any]] = set()
        self._thread_count = 0
        self._idle_count = 0
        self._consecutive_abandoned = 0
        self._probe_interval = _MIN_PROBE_INTERVAL_SECONDS
        self._next_probe_at = 0.0

    @property
    def hung_count(self) -> int:
        return len(self._abandoned)

    def submit_call[T](self, function: Callable[[], T]) -> Future[T]:
        """`function` must not raise."""
        future: Future[T] = Future()
        with self._condition:
            while self._queue and self._queue[0][0].cancelled():
                self._queue.popleft()
            self._queue.append((future, function))
            self._condition.notify()
            self._start_threads()
        return future

    def abandon_call(self, future: Future[Any]) -> None:
        """Cancels a queued call. The thread of a running one stops counting as active."""
        with self._condition:
            if not future.cancel() and not future.done():
                self._abandoned.add(future)
                self._consecutive_abandoned += 1
                self._next_probe_at = time.monotonic() + self._probe_interval
                self._start_threads()

    def _start_threads(self) -> None:
        while len(self._queue) > self._idle_count and self._thread_count < MAX_THREADS:
            active_count = self._thread_count - len(self._abandoned)
            if active_count >= MAX_ACTIVE_THREADS:
                return
            if self._consecutive_abandoned >= CIRCUIT_BREAKER_THRESHOLD:
                if active_count or time.monotonic() < self._next_probe_at:
                    return
                self._probe_interval = min(2 * self._probe_interval, _MAX_PROBE_INTERVAL_SECONDS)
            try:
                threading.Thread(target=self._run_calls, name="validator", daemon=True).start()
            except RuntimeError:  # The process is at its thread limit: queued calls wait or time out.
                return
            self._thread_count += 1
            self._idle_count += 1

    def _run_calls(self) -> None:
        while call := self._take_call():
            future, function = call
            future.set_result(function())
            with self._condition:
                self._abandoned.discard(future)
                self._consecutive_abandoned, self._probe_interval = 0, _MIN_PROBE_INTERVAL_SECONDS
                if self._thread_count - len(self._abandoned) > MAX_ACTIVE_THREADS:
                    self._thread_count -= 1  # This thread was replaced while it hung.
                    return
                self._idle_count += 1
                self._start_threads()

    def _take_call(self) -> tuple[Future[Any], Callable[[], Any]] | None:
        with self._condition:
            while self._condition.wait_for(lambda: self._queue, _IDLE_SECONDS):
                call = self._queue.popleft()
                if call[0].set_running_or_notify_cancel():
                    self._idle_count -= 1
                    return call
            self._idle_count -= 1
            self._thread_count -= 1
            return None
