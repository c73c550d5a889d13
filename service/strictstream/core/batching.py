"""Micro-batching of CPU-bound steps on the event loop.

The code and tables of all steps together exceed a core's caches. A step is therefore much faster if it runs for several
documents in succession than if each document runs through every step alone.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

BATCH_SIZE = 32
_LINGER_SECONDS = 0.025
_ITERATIONS_PER_BATCH = 16  # About the number of steps. With fewer, consecutive batches overlap.


def yield_to_batch() -> Awaitable[None]:
    """End a step, so that the other ready tasks run the same step before this task starts its next one."""
    return asyncio.sleep(0)


class BatchGate:
    """Releases waiting tasks in arrival order, up to BATCH_SIZE in one event loop iteration.

    A burst is divided into consecutive batches, so that its first documents finish, and free their slots, early.
    """

    def __init__(self, get_expected_count: Callable[[], int]) -> None:
        """A partial batch lingers only if `get_expected_count` returns enough further arrivals to fill one."""
        self._get_expected_count = get_expected_count
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._task: asyncio.Task[None] | None = None

    def wait_for_batch(self) -> Awaitable[None]:
        self._waiting.append(waiter := asyncio.get_running_loop().create_future())
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._release_batches())
        return waiter

    async def _release_batches(self) -> None:
        while self._waiting:
            if len(self._waiting) < BATCH_SIZE <= self._get_expected_count():
                await asyncio.sleep(_LINGER_SECONDS)
            for _ in range(min(BATCH_SIZE, len(self._waiting))):
                if not (waiter := self._waiting.popleft()).cancelled():
                    waiter.set_result(None)
            for _ in range(_ITERATIONS_PER_BATCH):
                await asyncio.sleep(0)
