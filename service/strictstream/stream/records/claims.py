"""A record of the claims topic: one Redis string, or one field of a Redis hash, with its expiry time."""

from typing import NamedTuple

import orjson

from strictstream.stream.records.codec import FormatError, Outgoing, Record

# One partition gives all claims a total order, which adding partitions to the topic cannot change.
CLAIMS_PARTITION = 0


class ClaimEntry(NamedTuple):
    key: str  # The Redis key.
    field: str  # The hash field; empty for a Redis string.
    value: str
    expires_at: int  # Unix time in milliseconds.


def build_claim_record(topic: str, entry: ClaimEntry, key_suffix: str = "") -> Outgoing:
    """`key_suffix` gives the record a compaction key of its own, so that it replaces no other record of `entry`."""
    value = orjson.dumps({"version": 1, "value": entry.value, "expires_at": entry.expires_at})
    return Outgoing(topic, f"{entry.key}|{entry.field}|{key_suffix}".encode(), value, partition=CLAIMS_PARTITION)


def read_claim_entry(record: Record) -> ClaimEntry:
    try:
        key, field, _ = (record.key or b"").decode().split("|")
        match orjson.loads(record.value or b""):
            case {"version": 1, "value": str(value), "expires_at": int(expires_at)}:
                return ClaimEntry(key, field, value, expires_at)
    except ValueError:
        pass
    raise FormatError(f"The record at {record.position} is not a version 1 claim")
