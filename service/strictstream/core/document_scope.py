"""State that lasts across every retry of one document, shared by its caller, extraction and validators."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field

from strictstream.core.outcome import Attempt


@dataclass(slots=True)
class DocumentScope:
    max_validator_calls: int | None = 1  # Per validator during an outage. None retries until it ends.
    release_slot: Callable[[], None] = lambda: None  # Lets another document start while this one waits. Idempotent.
    attempts: list[Attempt] = field(default_factory=list)  # Every model call so far, so that `usage` is complete.
    routing_call_count: int = 0  # The first `attempts`, which routing made. They count against the budget.


document_scope: ContextVar[DocumentScope | None] = ContextVar("document_scope", default=None)


def get_document_scope() -> DocumentScope:
    """Returns the current scope or, outside any, a new one with no retries."""
    return document_scope.get() or DocumentScope()
