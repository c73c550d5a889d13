"""The time to rebuild an empty Redis from the claims topic. The target is a million claims in under a minute.

Each invoice has four claims: its id, content, business key and names. The time is that of a worker's start-up
check, which includes the scan for claims to copy to the topic.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from hashlib import sha256

import structlog
import uvloop

from benchmarks.tables import print_heading, print_row
from stack import Redis, shared
from strictstream.stream.kafka.clients import connect_admin
from strictstream.stream.records import ClaimEntry, Source, build_claim_record, dumps
from strictstream.stream.redis.claim_cache import ClaimCache
from strictstream.stream.redis.claim_log import ClaimLog
from strictstream.stream.redis.client import RedisStore, create_redis_client, hash_parts
from strictstream.stream.redis.owners import Owner, build_claim_value
from strictstream.stream.settings import RedisSettings
from tests.support.topics import Topics

TARGET_SECONDS_PER_MILLION = 60


def generate_entries(store: RedisStore, invoice_count: int) -> Iterator[ClaimEntry]:
    expires_at = round((time.time() + 86_400) * 1000)
    for number in range(invoice_count):
        source = Source("documents", number % 6, number // 6, sha256(b"%d" % number).hexdigest())
        owner, name = build_claim_value(Owner(source, f"invoice-{number}", False)), hash_parts(number)
        yield from (ClaimEntry(store.build_key(kind, name), "", owner, expires_at) for kind in ("id", "content", "key"))
        names = dumps([owner, expires_at, ["inv"], ["acme tools ltd"]]).decode()
        yield ClaimEntry(store.build_key("names", name), name, names, expires_at)


async def measure_rebuild(topics: Topics, redis_url: str, invoice_count: int) -> float:
    kafka, claim_count = topics.settings, 4 * invoice_count
    async with create_redis_client(RedisSettings(url=redis_url)) as redis:
        store = RedisStore(redis, (kafka.group,))
        topics.write(build_claim_record(kafka.claims_topic, entry) for entry in generate_entries(store, invoice_count))
        cache = ClaimCache(store, ClaimLog(kafka, connect_admin(kafka), store, []), "topic id")
        started_at = time.monotonic()
        await cache.ensure_valid()
        seconds = time.monotonic() - started_at
        if (key_count := await redis.dbsize() - 1) != claim_count:
            sys.exit(f"Redis has {key_count} claims after the rebuild; expected {claim_count}")
        bytes_per_claim = (await redis.info("memory"))["used_memory"] / claim_count
    print_heading("Claims", "Rebuild time", "Redis memory per claim")
    print_row(f"{claim_count:,}", f"{seconds:.1f} s", f"{bytes_per_claim:.0f} bytes")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--claims", type=int, default=1_000_000)
    claim_count = parser.parse_args().claims
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    with Redis(["--save", ""]) as server, Topics(shared.ensure_kafka().bootstrap) as topics:
        seconds = uvloop.run(measure_rebuild(topics, server.url, claim_count // 4))
    if seconds > (limit := TARGET_SECONDS_PER_MILLION * max(1, claim_count / 1_000_000)):
        sys.exit(f"The rebuild took longer than the target of {limit:.0f} s")


if __name__ == "__main__":
    main()
