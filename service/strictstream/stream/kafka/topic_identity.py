"""Detects recreated topics and their stale commits, and sets the start offsets of a new group."""

import asyncio
import secrets
from hashlib import sha256

import structlog

from strictstream.core.errors import StrictstreamError
from strictstream.stream.kafka.clients import ReconnectingAdmin, get_client_properties
from strictstream.stream.kafka.executor import ClientThread
from strictstream.stream.kafka.group_offsets import AsyncGroupOffsetReader, Commit
from strictstream.stream.kafka.topics import Topic, get_topic_id
from strictstream.stream.settings import KafkaSettings

log = structlog.get_logger()

_RUN_PREFIX = "70b1c"  # Marks a run id that contains a topic id's hash. Version 0.1.0 wrote 16 random hex digits.
_MISSING_TOPIC_RETRY_SECONDS = 0.5


class TopicRecreatedError(StrictstreamError):
    """The topic's id has changed, so the offsets that the worker holds refer to deleted records."""


class TopicGuard:
    def __init__(self, admin: ReconnectingAdmin, topic: Topic) -> None:
        self.topic_missing = False
        self._admin, self._topic = admin, topic
        self._thread = ClientThread(f"id of {topic.name}")  # Commits must not queue for the default executor.

    def close(self) -> None:
        self._thread.stop(lambda: None)

    async def verify_topic_id(self) -> None:
        """Wait while the topic does not exist. Raise `TopicRecreatedError`, or `Unavailable` during an outage."""
        name = self._topic.name
        while (topic_id := await self._thread.run_blocking(self._admin.call, get_topic_id, name)) is None:
            if not self.topic_missing:
                log.warning("topic_missing", topic=name)
            self.topic_missing = True
            await asyncio.sleep(_MISSING_TOPIC_RETRY_SECONDS)
        self.topic_missing = False
        if topic_id != self._topic.id:
            raise TopicRecreatedError(
                f"The topic {name} was deleted and recreated (id {self._topic.id}, now {topic_id}). Resend the records "
                "of the deleted topic that had no outcome. A restarted worker reads the new topic from its start"
            )


def create_run_id(topic_id: str) -> str:
    return _get_run_prefix(topic_id) + secrets.token_hex(4)[:7]


def drop_foreign_commits(commits: dict[int, Commit], topic_id: str) -> dict[int, Commit]:
    """Kafka stores offsets by topic name, so a commit for a deleted topic can arrive after its recreation."""

    def is_foreign(commit: Commit) -> bool:
        run = commit.checkpoint.run if commit.checkpoint and commit.checkpoint.offset == commit.offset else ""
        return run.startswith(_RUN_PREFIX) and not run.startswith(_get_run_prefix(topic_id))

    return {number: Commit(None, None) if is_foreign(commit) else commit for number, commit in commits.items()}


def _get_run_prefix(topic_id: str) -> str:
    return _RUN_PREFIX + sha256(topic_id.encode()).hexdigest()[:4]


async def apply_offset_reset(
    kafka: KafkaSettings, topic: Topic, group: AsyncGroupOffsetReader, decisions_group: AsyncGroupOffsetReader
) -> None:
    """With `auto.offset.reset=latest`, commits the end of every partition before a new group's first join.

    A partition without a commit is therefore newer than the group, and is always read from its start.
    """
    if get_client_properties(kafka).get("auto.offset.reset") not in ("latest", "largest", "end"):
        return
    partitions = range(topic.partitions)
    # Deleting the input topic deletes its commits, but not those of the decisions group.
    commits = [*(await group.fetch_commits(partitions)).values(), *(await decisions_group.fetch_commits([0])).values()]
    if all(commit.offset is None for commit in commits):
        ends = await group.fetch_offsets(partitions, end=True)
        await group.initialize_offsets(ends)
        log.info("starting_at_latest", topic=topic.name, offsets=list(ends.values()))
