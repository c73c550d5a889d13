"""Errors of model requests."""

from enum import StrEnum

from strictstream.core.errors import StrictstreamError


class ContextOverflowError(StrictstreamError):
    """The prompt plus `max_tokens` exceeds the context. The document must be split, never truncated."""

    def __init__(self) -> None:
        super().__init__("the prompt does not fit the model's context")


class ErrorCause(StrEnum):
    """Why an attempt failed or a model is paused. The values are metric labels."""

    UNREACHABLE = "unreachable"
    TIMEOUT = "timeout"
    SERVER_ERROR = "server_error"
    OVERLOADED = "overloaded"
    RATE_LIMITED = "rate_limited"
    BAD_KEY = "bad_key"
    NO_CREDIT = "no_credit"
    UNKNOWN_MODEL = "unknown_model"
    UNSUPPORTED_REGION = "unsupported_region"
    REQUEST_REFUSED = "request_refused"
    NOT_ENFORCING = "not_enforcing"
    SPENDING_CAP = "spending_cap"
    REDIS = "redis"


BUSY_ERRORS = frozenset({ErrorCause.OVERLOADED, ErrorCause.RATE_LIMITED})
# These persist until an operator intervenes.
ACCOUNT_ERRORS = frozenset(
    {ErrorCause.BAD_KEY, ErrorCause.NO_CREDIT, ErrorCause.UNKNOWN_MODEL, ErrorCause.UNSUPPORTED_REGION}
)
CRASH_ERRORS = frozenset({ErrorCause.UNREACHABLE, ErrorCause.SERVER_ERROR})  # How in-flight requests fail in a crash.
TRANSIENT_ERRORS = BUSY_ERRORS | CRASH_ERRORS | {ErrorCause.TIMEOUT}

ERROR_HINTS = {
    ErrorCause.UNREACHABLE: "is the server running at that address?",
    ErrorCause.BAD_KEY: "check the key in api_key_env or api_key_file, or the cloud credentials and their permissions",
    ErrorCause.NO_CREDIT: "check the account's credit and spending limits",
    ErrorCause.UNKNOWN_MODEL: "check the model's name and the URL's path",
    ErrorCause.UNSUPPORTED_REGION: "the provider does not serve the region that requests come from",
    ErrorCause.SPENDING_CAP: "max_usd_per_day has been spent",
}


class ProviderError(Exception):
    """A failed attempt; internal to this package.

    `str(error)` is safe to log. `detail` is the server's message, which may quote the document.
    """

    def __init__(
        self, cause: ErrorCause, code: str = "", *, detail: str = "", retry_after: float = 0, status: int | None = None
    ) -> None:
        super().__init__(f"{cause} ({code})" if code else str(cause))
        self.cause = cause
        self.detail = detail
        self.status = status
        self.retry_after = retry_after
