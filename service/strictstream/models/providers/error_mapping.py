"""Classifies an error response by its HTTP status and structured fields.

An error message may quote the document. It is consulted only for errors that some server reports in no other way, and
only for phrases that the request does not contain.
"""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import orjson

from strictstream.models.call import PING, Grammar, Request, StopReason
from strictstream.models.errors import ContextOverflowError, ErrorCause, ProviderError

_MAX_RETRY_AFTER_SECONDS = 3600.0
_MAX_MESSAGE_LENGTH = 8192
_CODE_FIELDS = ("code", "type", "status", "reason", "error_code", "error_type")
_NESTED_FIELDS = ("error", "details", "innererror", "metadata")

_MODERATION_CODES = {"content_filter", "content_policy_violation", "invalid_prompt", "responsibleaipolicyviolation"}
_OVERFLOW_CODES = {
    "context_length_exceeded",
    "exceed_context_size_error",
    "request_too_large",
    "string_above_max_length",
}
_ACCOUNT_CODES = {
    ErrorCause.UNSUPPORTED_REGION: {"unsupported_country_region_territory"},
    ErrorCause.NO_CREDIT: {
        "billing_error",
        "budget_exceeded",
        "contract_spend_limit_reached",
        "credit_balance_exhausted",
        "enforced_spend_limit_reached",
        "failed_precondition",
        "insufficient_quota",
        "organization_on_hold",
        "organization_spend_limit_exceeded",
        "organization_usage_limit_exceeded",
        "project_spend_limit_exceeded",
    },
    ErrorCause.BAD_KEY: {"api_key_invalid", "authentication_error", "invalid_api_key"},
    ErrorCause.UNKNOWN_MODEL: {"deploymentnotfound", "model_not_found", "not_found_error"},
}
_RATE_LIMIT_CODES = {"rate_limit_error", "rate_limit_exceeded", "resource_exhausted", "slow_down"}
_OVERLOAD_CODES = {"overloaded", "overloaded_error", "server_is_overloaded", "unavailable", "unavailable_error"}

_OVERFLOW_MESSAGE = re.compile(
    r"request too large|maximum context length|(prompt|input) is too long|exceed context limit"
    r"|(longer than|exceeds) the (model s |available )?context|longer than the maximum model length"
    r"|input token count.{0,40}exceeds|inputs (tokens max new tokens must be|must have less than)"
)
_NO_CREDIT_MESSAGE = re.compile(r"credit balance|spend limit|usage limit|spending cap")
_REGION_MESSAGE = re.compile(r"location is not supported")  # Gemini.
_REPETITION_MESSAGE = re.compile(r"token repeat limit reached")  # Ollama.
_CACHE_FULL_MESSAGE = re.compile(r"context size has been exceeded")  # The shared KV cache of llama.cpp.

_CAUSE_BY_STATUS = {
    401: ErrorCause.BAD_KEY,
    402: ErrorCause.NO_CREDIT,
    404: ErrorCause.UNKNOWN_MODEL,
    408: ErrorCause.TIMEOUT,
    409: ErrorCause.SERVER_ERROR,
    424: ErrorCause.SERVER_ERROR,
    429: ErrorCause.RATE_LIMITED,
    503: ErrorCause.OVERLOADED,
    504: ErrorCause.TIMEOUT,
    524: ErrorCause.TIMEOUT,
    529: ErrorCause.OVERLOADED,
}


class GenerationStopped(Exception):
    """An error response that is equivalent to a stop value, such as a content filter's refusal."""

    def __init__(self, stop: StopReason) -> None:
        super().__init__(stop)
        self.stop = stop


class _ErrorBody:
    def __init__(self, body: bytes, request: Request) -> None:
        try:
            parsed = orjson.loads(body)
        except orjson.JSONDecodeError:
            parsed = None
        self.is_json = parsed is not None
        self._objects = _collect_error_objects(parsed)
        self._request = request
        self.codes = {code.lower() for field in _CODE_FIELDS for code in self.get_strings(field)}
        messages = self.get_strings("error") + self.get_strings("message")
        self.message = (messages[0] if messages else body.decode(errors="replace"))[:_MAX_MESSAGE_LENGTH]

    def get_strings(self, field: str) -> list[str]:
        return [value for item in self._objects if isinstance(value := item.get(field), str)]

    def has_unquoted_phrase(self, pattern: re.Pattern[str]) -> bool:
        """Whether the message matches `pattern` and the request does not."""
        if not pattern.search(_normalize_text(self.message)):
            return False
        texts = [message.text for message in self._request.messages]
        if isinstance(self._request.constraint, Grammar):
            texts.append(self._request.constraint.gbnf)
        return not any(pattern.search(_normalize_text(text)) for text in texts)


def classify_error(
    status: int, body: bytes, headers: Mapping[str, str], request: Request
) -> ProviderError | ContextOverflowError | GenerationStopped:
    """`status` is 200 for an error inside a reply or a stream."""
    error = _ErrorBody(body, request)
    if error.codes & _MODERATION_CODES or error.get_strings("flagged_input"):
        return GenerationStopped(StopReason.REFUSED)
    if error.has_unquoted_phrase(_REPETITION_MESSAGE):
        return GenerationStopped(StopReason.LOOP)
    if status == 413 or (status not in (401, 402, 403) and _is_overflow(error)):
        return ContextOverflowError()
    cause = _find_account_cause(status, error, is_ping=request is PING) or _find_request_cause(status, error)
    retry_after = min(_parse_retry_after(headers, error), _MAX_RETRY_AFTER_SECONDS)
    return ProviderError(cause, f"HTTP {status}", detail=error.message, retry_after=retry_after, status=status)


def _is_overflow(error: _ErrorBody) -> bool:
    return (
        bool(error.codes & _OVERFLOW_CODES)
        or any(param in ("input_tokens", "input_text") for param in error.get_strings("param"))
        or error.has_unquoted_phrase(_OVERFLOW_MESSAGE)
    )


def _find_account_cause(status: int, error: _ErrorBody, *, is_ping: bool) -> ErrorCause | None:
    """An ambiguous account error is recognized on the ping that follows three failures."""
    if status >= 500:
        return None
    if "failed_precondition" in error.codes and error.has_unquoted_phrase(_REGION_MESSAGE):
        return ErrorCause.UNSUPPORTED_REGION
    for cause, codes in _ACCOUNT_CODES.items():
        if error.codes & codes:
            return cause
    if is_ping and error.has_unquoted_phrase(_NO_CREDIT_MESSAGE):
        return ErrorCause.NO_CREDIT
    return ErrorCause.BAD_KEY if is_ping and status == 403 and error.is_json else None


def _find_request_cause(status: int, error: _ErrorBody) -> ErrorCause:
    if status in _CAUSE_BY_STATUS:
        return _CAUSE_BY_STATUS[status]
    if 300 <= status < 500:
        return ErrorCause.REQUEST_REFUSED
    if error.codes & _RATE_LIMIT_CODES:
        return ErrorCause.RATE_LIMITED
    if error.codes & _OVERLOAD_CODES or error.has_unquoted_phrase(_CACHE_FULL_MESSAGE):
        return ErrorCause.OVERLOADED
    return ErrorCause.SERVER_ERROR


def _collect_error_objects(parsed: Any) -> list[dict[str, Any]]:
    """Return the objects that describe the error, outermost first. Other fields may echo the request."""
    objects, pending = [], [parsed]
    for value in pending:
        if isinstance(value, list):
            pending.extend(value)
        elif isinstance(value, dict):
            objects.append(value)
            pending.extend(value[field] for field in _NESTED_FIELDS if field in value)
    return objects


def _normalize_text(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", " ", text.lower())


def _parse_retry_after(headers: Mapping[str, str], error: _ErrorBody) -> float:
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    with suppress(IndexError, ValueError):
        return max(0, float(error.get_strings("retryDelay")[0].removesuffix("s")))
    return 0
