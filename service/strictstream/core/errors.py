"""Exceptions that cross package boundaries."""

from strictstream.core.outcome import Reason
from strictstream.core.record_identity import RecordIdentity


class StrictstreamError(Exception):
    """An error with a user-facing message, shown without a traceback."""


class SettingsError(StrictstreamError):
    """Invalid settings, schema or command arguments. Not retryable."""


class Unavailable(StrictstreamError):
    """A dependency is down. The document is retried, and is never dead-lettered for this."""


class DocumentError(StrictstreamError):
    """An invalid document, which is dead-lettered. The message may contain document text, so never log it."""

    identity: RecordIdentity | None = None  # As far as the record's envelope could be read.

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        return self.message
