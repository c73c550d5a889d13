"""The base class of provider adapters, and the encoding and decoding that they share."""

from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar

import orjson
from msgspec import DecodeError, Raw, Struct
from msgspec.json import Decoder

from strictstream.models.call import Request, StopReason, Token
from strictstream.models.providers.output_modes import OutputMode
from strictstream.models.settings import ModelSettings
from strictstream.text.types import Image

Json = dict[str, Any]
_MIN_LOGPROB = -9999.0  # JSON has no minus infinity, so some servers send null.


@dataclass(slots=True)
class ResponseBuilder:
    """Accumulates a reply from one body or from stream events."""

    content: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)  # Of the tool call.
    refusal: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    tokens: list[Token] = field(default_factory=list)
    stop: StopReason | None = None  # None until the server reports a stop reason.
    input_tokens: int = 0  # Including cache reads and writes.
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0

    @property
    def text(self) -> str:
        return "".join(self.refusal or self.arguments or self.content)

    @property
    def well_typed(self) -> bool:
        counts = (self.input_tokens, self.cached_tokens, self.cache_write_tokens, self.output_tokens)
        return set(map(type, counts)) == {int} and set(map(type, self.content + self.arguments + self.refusal)) <= {str}

    def add_arguments(self, arguments: str | Json) -> None:
        self.arguments.append(arguments if isinstance(arguments, str) else orjson.dumps(arguments).decode())

    def add_logprobs(self, entries: list[Logprob]) -> None:
        self.tokens += [
            Token(item.token, _MIN_LOGPROB if item.logprob is None else item.logprob, _TopLogprobs(item.top_logprobs))
            for item in entries
        ]


class ProviderAdapter(ABC):
    headers: ClassVar[dict[str, str]] = {}
    parse_event: Callable[[bytes], Any] = staticmethod(orjson.loads)

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.profile = settings.profile
        temperature = 0 if settings.temperature is None and self.profile.self_hosted else settings.temperature
        self.sampling = {} if temperature is None else {"temperature": temperature}

    @property
    @abstractmethod
    def path(self) -> str: ...

    @abstractmethod
    def build_body(self, request: Request, mode: OutputMode, max_tokens: int, logprobs: int | None) -> Json: ...

    @abstractmethod
    def read_event(self, event: Json, builder: ResponseBuilder) -> None:
        """Add a complete response, or one stream event, to `builder`."""

    def infer_stop_reason(self, builder: ResponseBuilder) -> StopReason | None:
        """Infer the stop reason of a reply that has none. None means a server error."""
        return None


def encode_image(image: Image) -> str:
    return b64encode(image.content).decode()


class Logprob(Struct, gc=False):
    token: str
    logprob: float | None
    top_logprobs: Raw = Raw()


_LOGPROBS_DECODER = Decoder(list[Logprob])


class _TopLogprobs(Struct, gc=False):
    """Top logprobs are 90% of a reply and are needed only for uncertain tokens, so they are parsed on demand."""

    unparsed: Raw

    def __iter__(self) -> Iterator[tuple[str, float]]:
        with suppress(DecodeError):  # Absent or null.
            entries = _LOGPROBS_DECODER.decode(self.unparsed)
            yield from ((entry.token, entry.logprob) for entry in entries if entry.logprob is not None)
