"""The retry policy: exponential backoff with jitter."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import count

import structlog

from strictstream.core.errors import Unavailable

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    initial_delay: float
    max_delay: float
    max_attempts: int | None = None  # None retries indefinitely.

    def compute_delay(self, retry_index: int) -> float:
        """Seconds before retry `retry_index` (from 0): 50% to 100% of a delay that doubles up to `max_delay`."""
        return min(self.initial_delay * 2.0 ** min(retry_index, 32), self.max_delay) * random.uniform(0.5, 1)

    async def retry_call[T](
        self,
        function: Callable[[], Awaitable[T]],
        log_event: str | None = None,
        is_retryable: Callable[[Unavailable], bool] = lambda error: True,
    ) -> T:
        """Await `function`, retrying when it raises `Unavailable`. Each retry logs `log_event` with the cause."""
        attempt_numbers = count(1)
        while True:
            try:
                return await function()
            except Unavailable as error:
                if (attempt_number := next(attempt_numbers)) == self.max_attempts or not is_retryable(error):
                    raise
                if log_event:
                    log.warning(log_event, cause=str(error))
            await asyncio.sleep(self.compute_delay(attempt_number - 1))
