"""Errors raised while converting a document to text. Each sets `args`, so that it can be pickled in the sandbox."""

from strictstream.core.errors import DocumentError
from strictstream.core.outcome import Reason


class UnreadableError(DocumentError):
    def __init__(self, message: str) -> None:
        super().__init__(Reason.UNREADABLE, message)
        self.args = (message,)


class DocumentLimitError(DocumentError):
    """The document exceeds `limit`, the value of `documents.<setting>`."""

    def __init__(self, detail: str, setting: str, limit: float) -> None:
        super().__init__(Reason.TOO_LARGE, f"{detail}; documents.{setting} allows {limit:,}")
        self.args = (detail, setting, limit)
