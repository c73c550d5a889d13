"""Caches outcomes that wait for key order in Redis, so that the partition's next owner repeats no model call."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from strictstream.core.outcome import Extracted, Failed, Outcome
from strictstream.stream.records import FormatError, Position, dumps, loads
from strictstream.stream.redis.client import RedisStore

_TTL_SECONDS = 86_400


@dataclass(frozen=True, slots=True, kw_only=True)
class CachedResult:
    version: Literal[1] = 1
    sha256: str  # A referenced document can change between two reads.
    extracted: Extracted | None = None
    failed: Failed | None = None

    @staticmethod
    def from_outcome(sha256: str, outcome: Outcome) -> CachedResult:
        if isinstance(outcome, Extracted):
            return CachedResult(sha256=sha256, extracted=outcome)
        return CachedResult(sha256=sha256, failed=outcome)


class ResultCache:
    def __init__(self, store: RedisStore, topic_id: str) -> None:
        self._store, self._topic_id = store, topic_id

    async def load_results(self, partition: int) -> dict[int, CachedResult]:
        results_by_offset = {}
        for offset, stored in (
            await self._store.execute_command(lambda redis: redis.hgetall(self._build_key(partition)))
        ).items():
            with suppress(FormatError):
                results_by_offset[int(offset)] = loads(CachedResult, stored)
        return results_by_offset

    async def update_results(
        self, results: Sequence[tuple[Position, CachedResult]], obsolete: Sequence[Position]
    ) -> None:
        additions: defaultdict[int, dict[int, bytes]] = defaultdict(dict)
        deletions: defaultdict[int, list[int]] = defaultdict(list)
        for position, result in results:
            with suppress(FormatError):  # The next owner extracts it again.
                additions[position.partition][position.offset] = dumps(result)
        for position in obsolete:
            deletions[position.partition].append(position.offset)

        def add_commands(pipeline: Any) -> None:
            for partition, results_by_offset in additions.items():
                pipeline.hset(self._build_key(partition), mapping=results_by_offset)
                pipeline.expire(self._build_key(partition), _TTL_SECONDS)
            for partition, offsets in deletions.items():
                pipeline.hdel(self._build_key(partition), *offsets)

        if additions or deletions:
            await self._store.execute_pipeline(add_commands)

    def _build_key(self, partition: int) -> str:
        return self._store.build_key("answers", f"{self._topic_id}:{partition}")
