"""Provider-independent request and reply types."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

from msgspec import Struct

from strictstream.core.outcome import Usage
from strictstream.text.types import Image

_TOKENS_PER_IMAGE = 1500


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["system", "user", "assistant"]
    text: str
    images: tuple[Image, ...] = ()


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class JsonShape:
    """A JSON Schema constraint. Reuse instances: each model caches its rewritten schema by identity."""

    name: str
    json_schema: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Grammar:
    gbnf: str  # Or Lark with a `%llguidance` header, for a server that is pinned to that backend.


_GBNF_ESCAPES = {code: f"\\x{code:02x}" for code in range(32)} | str.maketrans({"\n": r"\n", '"': r"\"", "\\": r"\\"})


def quote_gbnf(text: str) -> str:
    return f'"{text.translate(_GBNF_ESCAPES)}"'


@dataclass(frozen=True, slots=True)
class Regex:
    pattern: str


@dataclass(frozen=True, slots=True)
class Choice:
    options: tuple[str, ...]


Constraint = JsonShape | Grammar | Regex | Choice


@dataclass(frozen=True, slots=True)
class Request:
    messages: tuple[Message, ...]
    constraint: Constraint | None
    max_tokens: int
    logprobs: int | None = None  # The number of top logprobs per token, if the server supports them.
    prefix: str = ""  # Routing key: requests that share a prompt prefix prefer the same replica.
    # Checks a reply against a Grammar. A mismatch makes the pool probe the replica again.
    matches_grammar: Callable[[str], bool] | None = None

    @property
    def system_prompt(self) -> str:
        return "\n\n".join(message.text for message in self.messages if message.role == "system")


PING = Request((Message("user", "Say OK."),), None, max_tokens=1)


def estimate_tokens(text: str) -> int:
    """Overestimates for prose, because documents are dense in digits."""
    return len(text.encode(errors="replace")) // 3 + 1


def estimate_prompt_tokens(request: Request) -> int:
    return sum(estimate_tokens(message.text) + _TOKENS_PER_IMAGE * len(message.images) for message in request.messages)


class StopReason(StrEnum):
    DONE = "done"
    LENGTH = "length"  # The output reached max_tokens.
    CONTEXT = "context"  # The context was exhausted first, so a larger max_tokens will not help.
    LOOP = "loop"  # The output was aborted for repetition.
    REFUSED = "refused"
    FAILED = "failed"  # Any stop reason that is not known to mean success.


class Token(Struct, frozen=True, gc=False):
    """A Struct, because a reply has hundreds of tokens and a dataclass is ten times slower to construct."""

    text: str
    logprob: float
    top_logprobs: Iterable[tuple[str, float]] = ()  # The most probable tokens at this position.


@dataclass(frozen=True, slots=True)
class Reply:
    text: str  # The content, the tool call's arguments or the refusal.
    stop: StopReason
    usage: Usage
    started_at: float  # Unix time of the successful attempt.
    seconds: float
    tokens: tuple[Token, ...] = ()
