"""Kafka record types, and the JSON codec for versioned formats."""

import json
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from hashlib import sha256
from typing import Any, NamedTuple

import orjson
from pydantic import TypeAdapter, ValidationError

from strictstream.core.errors import StrictstreamError

Headers = Sequence[tuple[str, bytes | None]]

_MAX_ID_LENGTH = 1000
# Upper bounds on Kafka's framing of a single-record batch, and of each header.
_BATCH_OVERHEAD = 200
_HEADER_OVERHEAD = 10


class FormatError(StrictstreamError):
    """A stored record is not in a supported format, or a value cannot be serialized."""


@dataclass(frozen=True, slots=True)
class Position:
    topic: str
    partition: int
    offset: int

    def __str__(self) -> str:
        return f"{self.topic}:{self.partition}:{self.offset}"


@dataclass(frozen=True, slots=True)
class Source:
    """The position of a document's input record, and the hash of its content."""

    topic: str
    partition: int
    offset: int
    sha256: str

    @property
    def position(self) -> Position:
        return Position(self.topic, self.partition, self.offset)


class Record(NamedTuple):
    """A record read from Kafka."""

    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    headers: Headers = ()
    timestamp: float = 0  # Unix time.
    headers_lost: bool = False  # A header name is not UTF-8, in which case the client returns no headers.

    @property
    def position(self) -> Position:
        return Position(self.topic, self.partition, self.offset)

    @property
    def size(self) -> int:
        return _compute_size(self.key, self.value, self.headers)

    def header(self, name: str) -> bytes | None:
        """The last header of that name, as is Kafka's convention."""
        for found, value in reversed(self.headers):
            if found == name:
                return value
        return None

    def text_header(self, name: str) -> str | None:
        value = self.header(name)
        return (value.decode(errors="backslashreplace").strip() or None) if value else None


class Outgoing(NamedTuple):
    """A record to write: `producer.produce(**outgoing._asdict())`."""

    topic: str
    key: bytes | None
    value: bytes | None
    headers: Headers = ()
    partition: int = -1  # Chosen by the key.

    @property
    def size(self) -> int:
        return _compute_size(self.key, self.value, self.headers)


def _compute_size(key: bytes | None, value: bytes | None, headers: Headers) -> int:
    size = _BATCH_OVERHEAD + len(key or b"") + len(value or b"")
    for name, content in headers:
        size += _HEADER_OVERHEAD + len(name.encode()) + len(content or b"")
    return size


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def normalize_id(id: str) -> str:
    """Replace an id above `_MAX_ID_LENGTH` with its hash, as ids are repeated in reports, the ledger and logs."""
    return id if len(id) <= _MAX_ID_LENGTH else f"sha256:{sha256(id.encode(errors='replace')).hexdigest()}"


def new_token() -> str:
    return secrets.token_hex(8)


def _to_json_value(value: Any) -> Any:
    if isinstance(value, Decimal):
        return format(value, "f")
    return {field.name: getattr(value, field.name) for field in fields(value)}


def dumps(value: Any) -> bytes:
    """Serialize `value` as JSON, with decimals as strings."""
    try:
        return orjson.dumps(value, default=_to_json_value)
    except TypeError:
        return _serialize_leniently(value)


def _serialize_leniently(value: Any) -> bytes:
    """Serialize model output that orjson rejects: a lone surrogate, or an integer beyond 64 bits."""
    try:
        return json.dumps(value, default=_to_json_value, ensure_ascii=False, separators=(",", ":")).encode(
            errors="replace"
        )
    except (TypeError, ValueError, RecursionError) as error:
        raise FormatError(f"a value cannot be written as JSON ({type(error).__name__})") from None


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def loads[T](kind: type[T], content: bytes | None) -> T:
    try:
        value: T = _adapter(kind).validate_json(content or b"")
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        location = first["loc"][0] if first["loc"] else "JSON"
        raise FormatError(f"not a supported {kind.__name__} ({location}: {first['type']})") from None
    return value
