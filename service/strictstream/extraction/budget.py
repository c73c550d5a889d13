"""Enforces a document's call and token limits, records its attempts, and rejects incomplete replies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from strictstream.core.document_scope import get_document_scope
from strictstream.core.errors import DocumentError
from strictstream.core.outcome import Attempt, Problem, Purpose, Reason
from strictstream.extraction.settings import ExtractionSettings
from strictstream.models.base import Model
from strictstream.models.call import Reply, Request, StopReason
from strictstream.models.errors import ContextOverflowError

_MAX_TOKENS_FACTOR = 4
_STOP_ERRORS = {
    StopReason.LENGTH: (Reason.TRUNCATION, "the reply was cut off at its output budget"),
    StopReason.CONTEXT: (Reason.TRUNCATION, "the reply was cut off at the end of the model's context"),
    StopReason.LOOP: (Reason.TRUNCATION, "the reply kept repeating itself"),
    StopReason.REFUSED: (Reason.REFUSAL, "the model refused"),
    StopReason.FAILED: (Reason.SCHEMA_MISMATCH, "the server did not end the reply as a success"),
}


class ContextLimitError(DocumentError):
    """The prompt or reply exceeds a token limit. A smaller chunk may succeed."""

    def __init__(self, reason: Reason, message: str, *, out_of_context: bool) -> None:
        super().__init__(reason, message)
        self.out_of_context = out_of_context


class BudgetExceededError(DocumentError):
    def __init__(self, setting: str, limit: int) -> None:
        super().__init__(Reason.TOO_LARGE, f"the document needs more than extraction.{setting} ({limit:,}) allows")


class Budget:
    def __init__(self, settings: ExtractionSettings) -> None:
        self._settings = settings
        scope = get_document_scope()
        self._calls = scope.routing_call_count
        self._tokens = sum(each.usage.input_tokens + each.usage.output_tokens for each in scope.attempts[: self._calls])
        self._requests: list[tuple[Model, Request]] = []
        self.attempts = scope.attempts  # With those of earlier retries, which were paid for too.

    @property
    def is_exhausted(self) -> bool:
        return self._calls >= self._settings.max_calls or self._tokens >= self._settings.max_tokens

    def require_calls(self, calls: int) -> None:
        """Raise BudgetExceededError unless `calls` more requests are within the budget."""
        if self._calls + calls > self._settings.max_calls:
            raise BudgetExceededError("max_calls", self._settings.max_calls)
        if self._tokens >= self._settings.max_tokens:
            raise BudgetExceededError("max_tokens", self._settings.max_tokens)

    def find_request(self, content: str, model: Model | None = None) -> Request | None:
        """Return the first answered request, to `model` if given, whose last message starts with `content`."""
        requests = (request for recipient, request in self._requests if model in (None, recipient))
        return next((request for request in requests if request.messages[-1].text.startswith(content)), None)

    async def send_request(self, model: Model, request: Request, purpose: Purpose) -> Reply:
        reply = await self._send_once(model, request, purpose)
        if reply.stop is StopReason.LENGTH and (larger := _increase_max_tokens(model, request, reply)):
            reply = await self._send_once(model, replace(request, max_tokens=larger), purpose)
        if reply.stop is StopReason.DONE:
            return reply
        if reply.stop in (StopReason.LENGTH, StopReason.CONTEXT):
            raise ContextLimitError(*_STOP_ERRORS[reply.stop], out_of_context=reply.stop is StopReason.CONTEXT)
        raise DocumentError(*_STOP_ERRORS[reply.stop])

    async def _send_once(self, model: Model, request: Request, purpose: Purpose) -> Reply:
        self.require_calls(1)
        self._calls += 1
        try:
            reply = await model.complete_request(request)
        except ContextOverflowError:
            message = f"the prompt does not fit the context of {model.name}"
            raise ContextLimitError(Reason.TOO_LARGE, message, out_of_context=True) from None
        self._tokens += reply.usage.input_tokens + reply.usage.output_tokens
        problems = [] if reply.stop is StopReason.DONE else [Problem(*_STOP_ERRORS[reply.stop])]
        name, provider = model.name, model.settings.provider
        attempt = Attempt(
            name, provider, reply.text, reply.stop, reply.usage, reply.started_at, reply.seconds, problems, purpose
        )
        self.attempts.append(attempt)
        self._requests.append((model, request))
        return reply

    def record_problems(self, problems: Sequence[Problem], first_attempt: int) -> None:
        """Attach `problems` to the latest attempt, if its index is at least `first_attempt`."""
        if len(self.attempts) > first_attempt:
            self.attempts[-1].problems += problems


@dataclass(frozen=True, slots=True)
class ModelSession:
    """One model, called within one document's budget."""

    model: Model
    budget: Budget
    purpose: Purpose = Purpose.EXTRACTION

    async def send_request(self, request: Request) -> Reply:
        """Return a complete reply; raise DocumentError for any other."""
        return await self.budget.send_request(self.model, request, self.purpose)


def _increase_max_tokens(model: Model, request: Request, reply: Reply) -> int | None:
    larger = min(request.max_tokens * _MAX_TOKENS_FACTOR, model.settings.max_output_tokens)
    if context_tokens := model.capabilities.context_tokens:
        larger = min(larger, context_tokens - reply.usage.input_tokens - 1)
    return larger if larger > request.max_tokens else None
