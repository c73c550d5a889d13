"""The value of a claim: the record that owns it."""

import time
from typing import NamedTuple

import orjson

from strictstream.stream.records import ClaimEntry, Source, dumps
from strictstream.stream.redis.client import RedisStore, hash_parts
from strictstream.stream.results import ClaimScope, DocumentContext

# Ends the value of a claim that the claims topic has, or will have with its owner's outcome. Version 0.1.0 does not
# write it, and parses it as JSON whitespace, so workers of both versions can share Redis during a rolling upgrade.
LOGGED_SUFFIX = "\n"
# The kind and name of a Redis key that exists while business keys stored by version 0.1.0 are unexpired.
RELEASED_KEYS_FLAG = "upgrade", "business_keys"


class Owner(NamedTuple):
    source: Source
    id: str
    decided: bool  # Claimed by a decision, so it has an outcome regardless of the offsets.

    def encode(self) -> bytes:
        return dumps([self.source.topic, self.source.partition, self.source.offset, self.source.sha256, *self[1:]])

    @staticmethod
    def decode(stored: str | bytes) -> Owner:
        *source, id, decided = orjson.loads(stored)
        return Owner(Source(*source), id, decided)


def build_claim_value(owner: Owner) -> str:
    return owner.encode().decode() + LOGGED_SUFFIX


def get_claimant(context: DocumentContext) -> Owner:
    return Owner(context.source, context.id, bool(context.decision))


def build_claim_entry(key: str, owner: Owner, ttl_seconds: int) -> ClaimEntry:
    return ClaimEntry(key, "", build_claim_value(owner), round((time.time() + ttl_seconds) * 1000))


def build_content_key(store: RedisStore, scope: ClaimScope, sha256: str) -> str:
    return store.build_key("content", hash_parts(scope, sha256))
