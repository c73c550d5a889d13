"""Adaptive concurrency control. The limit starts at the ceiling and drops on rejections or queueing latency."""

import asyncio
import math
from collections import deque
from dataclasses import dataclass, field
from statistics import fmean

_DECREASE_FACTOR = 0.8
_SLOW_RATIO = 1.25  # Latency above this multiple of the baseline, plus noise, may indicate queueing.
_NORMAL_RATIO = 1.1
_THROUGHPUT_TOLERANCE = 0.05  # Smaller relative changes are ignored.
_MIN_SAMPLES = 64
_MIN_GROWTH = 0.1


@dataclass(slots=True)
class LatencyWindow:
    """Consecutively started requests. Sampling by completion would be biased towards fast ones."""

    size: int
    started: int = 0
    failed: int = 0
    latencies: list[float] = field(default_factory=list)
    saturated: bool = False


class AdaptiveLimit:
    """`limit` is the minimum of a rejection-based and a latency-based limit. It does not read the clock."""

    def __init__(self, ceiling: int) -> None:
        self.reset(ceiling)

    def reset(self, ceiling: int) -> None:
        self.ceiling = self.limit = self._latency_limit = ceiling
        self._rejection_limit = float(ceiling)
        self._growth = _MIN_GROWTH
        self._successes_since_growth = 0
        self._baseline: float | None = None
        self._was_slow = False
        self._trial: tuple[int, float] | None = None  # The limit and latency before the step under evaluation.
        self._start_window()

    def record_start(self, in_flight: int) -> LatencyWindow | None:
        window = self._window
        if window.started == window.size:
            return None
        window.started += 1
        window.saturated |= in_flight >= self._latency_limit * _DECREASE_FACTOR
        return window

    def record_rejection(self, in_flight: int) -> None:
        """Record a 429 or 503, and take `in_flight` as the server's capacity."""
        self._rejection_limit = max(1.0, min(self._rejection_limit, in_flight))
        self._growth, self._successes_since_growth = _MIN_GROWTH, 0
        self._update_limit()

    def record_end(self, window: LatencyWindow | None, seconds: float | None) -> None:
        """`seconds` is None for a failed request."""
        if seconds is not None and self._rejection_limit < self.ceiling:
            self._grow_rejection_limit()
        if window is not self._window:
            return
        if seconds is None:
            window.failed += 1
        else:
            window.latencies.append(seconds)
        # Exclude the slowest quartile: tail latency does not indicate queueing.
        sample_count = (window.size - window.failed) * 3 // 4
        if window.started == window.size and len(window.latencies) >= sample_count:
            if window.failed <= window.size // 2:
                self._adjust_latency_limit(sorted(window.latencies)[:sample_count], window.saturated)
            self._start_window()

    def _grow_rejection_limit(self) -> None:
        """Grow by 10% per round trip, and double the rate after each one without a rejection."""
        self._rejection_limit = min(self._rejection_limit + self._growth, self.ceiling)
        self._successes_since_growth += 1
        if self._successes_since_growth >= self._rejection_limit / 2:
            self._growth, self._successes_since_growth = min(self._growth * 2, 1), 0
        self._update_limit()

    def _adjust_latency_limit(self, latencies: list[float], saturated: bool) -> None:
        """Step the limit to tell queueing from longer documents: under queueing, throughput does not change."""
        latency = max(fmean(latencies), 1e-6)
        # Twice the relative standard error of the mean.
        noise = 2 * math.dist(latencies, [latency] * len(latencies)) / len(latencies) / latency
        baseline = self._baseline = self._baseline or latency
        limit, trial, self._trial = self._latency_limit, self._trial, None
        previous, previous_latency = trial or (limit, latency)
        gain = (limit / latency) / (previous / previous_latency)
        slow = saturated and latency > baseline * (_SLOW_RATIO + 2 * noise)
        normal = latency <= baseline * (_NORMAL_RATIO + noise)
        if limit < previous and gain < 1 - _THROUGHPUT_TOLERANCE - noise / 2:
            self._baseline = math.sqrt(baseline * latency)  # The geometric mean, because one trial is noisy.
            self._set_latency_limit(previous)
        elif limit > previous and gain < 1 + _THROUGHPUT_TOLERANCE and not normal:
            self._set_latency_limit(previous)
        elif normal:
            self._baseline += (latency - baseline) / 8
            if limit >= previous:  # Normal latency without a preceding decrease means spare capacity.
                self._set_latency_limit(
                    limit * 2 if limit > previous or self._was_slow else limit / _DECREASE_FACTOR, latency=latency
                )
        elif slow and self._was_slow and limit <= previous:
            self._set_latency_limit(limit * _DECREASE_FACTOR, latency=latency)
        elif limit > previous or (limit == previous and not slow):
            self._set_latency_limit(limit / _DECREASE_FACTOR, latency=latency)
        self._was_slow = slow and limit <= previous

    def _set_latency_limit(self, limit: float, latency: float | None = None) -> None:
        previous = self._latency_limit
        self._latency_limit = min(max(round(limit), 4), self.ceiling)
        if latency and self._latency_limit != previous:
            self._trial = (previous, latency)
        self._update_limit()

    def _update_limit(self) -> None:
        self.limit = min(self._latency_limit, int(self._rejection_limit))

    def _start_window(self) -> None:
        self._window = LatencyWindow(max(_MIN_SAMPLES, self._latency_limit))


class ResizableSemaphore:
    """A FIFO semaphore whose size follows an AdaptiveLimit."""

    def __init__(self, limit: AdaptiveLimit) -> None:
        self._adaptive_limit = limit
        self._waiting: deque[asyncio.Future[None]] = deque()
        self.acquired = 0

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    async def acquire(self, *, priority: bool = False) -> None:
        """With `priority`, as for a retry, wait at the front of the queue."""
        if self.acquired < self._adaptive_limit.limit and not self._waiting:
            self.acquired += 1
            return
        waiter = asyncio.get_running_loop().create_future()
        (self._waiting.appendleft if priority else self._waiting.append)(waiter)
        self.wake_waiters()
        try:
            await waiter
        except asyncio.CancelledError:
            if not waiter.cancelled():
                self.release()
            raise

    def release(self) -> None:
        self.acquired -= 1
        self.wake_waiters()

    def wake_waiters(self) -> None:
        while self._waiting and self.acquired < self._adaptive_limit.limit:
            if not (waiter := self._waiting.popleft()).done():
                self.acquired += 1
                waiter.set_result(None)
