"""The interface through which the pipeline calls a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

from strictstream.models.call import JsonShape, Reply, Request
from strictstream.models.settings import ModelSettings


@dataclass(frozen=True, slots=True)
class Capabilities:
    grammar: bool
    logprobs: bool
    vision: bool
    context_tokens: int | None

    @classmethod
    def from_settings(cls, settings: ModelSettings) -> Self:
        """Return the capabilities that are assumed until the servers have been probed."""
        return cls(
            grammar=bool(settings.profile.grammar_field) and settings.output_method == "constrained",
            logprobs=settings.requests_logprobs and settings.output_method != "tool",
            vision=bool(settings.vision),
            context_tokens=settings.context_tokens or settings.profile.default_context_tokens,
        )


class Model(Protocol):
    name: str
    settings: ModelSettings

    @property
    def capabilities(self) -> Capabilities: ...

    @property
    def max_concurrency(self) -> int:
        """How many requests to submit at once. The model queues those above its adaptive limit."""

    @property
    def paused(self) -> str | None:
        """The cause for which the model accepts no requests, if any."""

    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, *_: object) -> None: ...

    async def start(self, shapes: Sequence[JsonShape]) -> None:
        """Determine `capabilities` and wait for a usable server. Raises SettingsError if one is incompatible."""

    async def complete_request(self, request: Request) -> Reply:
        """Retry through outages. Raises ContextOverflowError, or DocumentError if only this request keeps failing."""

    async def count_tokens(self, text: str) -> int:
        """Use the server's tokenizer if it is available, and an estimate otherwise."""

    def restore_data(self, shape: JsonShape, data: Any) -> Any:
        """Convert reply `data` from the provider's rewritten schema back to `shape`."""
