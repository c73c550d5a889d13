"""One of several documents in a record."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class PageRange:
    """Consecutive pages of one file. The page numbers are None for a format that has no pages."""

    attachment: str | None  # None for the record's own file or message body.
    first_page: int | None
    last_page: int | None

    def contains_page(self, attachment: str | None, page: int | None) -> bool:
        return attachment == self.attachment and (self.first_page or 0) <= (page or 0) <= (self.last_page or 0)


@dataclass(frozen=True, slots=True)
class Segment:
    index: int  # From 0.
    count: int
    parts: Sequence[PageRange]  # Stored with each outcome, so that no later step splits the record again.
    covered_by: int | None = None  # The index of a segment that may already charge for this one.

    def build_id(self, record_id: str) -> str:
        return f"{record_id}#{self.index}"

    def contains_page(self, attachment: str | None, page: int | None) -> bool:
        return any(part.contains_page(attachment, page) for part in self.parts)
