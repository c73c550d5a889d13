"""The interfaces that a file format implements, and the context in which it is read."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from strictstream.core.errors import DocumentError
from strictstream.documents.settings import DocumentSettings
from strictstream.documents.types import Page
from strictstream.text.errors import DocumentLimitError
from strictstream.text.outline import build_nesting_error

if TYPE_CHECKING:
    from strictstream.documents.registry import ReaderRegistry

_MAX_NAME_LENGTH = 200


class DocumentReader(Protocol):
    """Reads one file format. Subclass it and add an instance to `registry.READERS`.

    The worker imports every reader, so import native libraries inside `read_pages`. A container format passes each of
    its files to `attachments.read_attachment`.
    """

    media_types: tuple[str, ...]  # The canonical type, then its aliases.
    extensions: tuple[str, ...] = ()  # Also matched against a media type's suffix, such as `+json`.
    signature: re.Pattern[bytes] | None = None  # Magic bytes. A match overrides the declared media type.
    text_prefix: re.Pattern[bytes] | None = None  # Matched against text that has no declared media type.
    sandboxed: bool = True  # If False, small files are read on the event loop and must have no scanned pages.
    paged: bool = False  # Whether its pages can be rendered as images.

    def confirm_format(self, content: bytes) -> bool:
        """Called after `signature` or `text_prefix` has matched, to distinguish formats that share it."""
        return True

    def read_pages(self, content: bytes, charset: str | None, context: ReadContext) -> Iterable[Page]:
        """Return the pages with normalized text. Raise DocumentError if `content` is unreadable or exceeds a limit."""


@runtime_checkable
class MessageReader(DocumentReader, Protocol):
    """A format with its own id, whose bytes change in transit."""

    def identify_document(self, content: bytes, context: ReadContext) -> tuple[str, str | None]:
        """Return the deduplication hash and the embedded id, if any."""


class PageQuotaError(Exception):
    """The document has more than `ReadContext.page_quota` pages."""


class SandboxRequiredError(Exception):
    """A document that is being read on the event loop has an attachment."""


@dataclass(slots=True)
class ReadContext:
    """The settings, readers and limit counters shared by all the files of one document."""

    settings: DocumentSettings
    registry: ReaderRegistry
    page_quota: int | None = None
    sandboxed: bool = True
    paged_files: dict[str, bytes] | None = None  # If set, attached PDFs and images are collected here, not parsed.
    page_count: int = 0
    expanded_bytes: int = 0
    depth: int = 0
    path: str | None = None  # The name of the attachment that is being read.
    names: set[str] = field(default_factory=set)

    def read_pages(self, content: bytes, media_type: str) -> list[Page]:
        reader, charset = self.registry.find_reader(media_type)
        return list(reader.read_pages(content, charset, self))

    def read_nested_file(self, name: str, content: bytes, media_type: str) -> list[Page]:
        """Read a file one level down. `name` is from `reserve_name`, and is added to the pages and to errors."""
        if self.depth >= self.settings.max_nesting:
            raise build_nesting_error(self.settings.max_nesting)
        if self.paged_files is not None and self.registry.find_reader(media_type)[0].paged:
            self.paged_files[name] = content
            return [Page(1, "", name, scan=content)]
        parent, self.path = self.path, name
        self.depth += 1
        try:
            return [replace(page, attachment=page.attachment or name) for page in self.read_pages(content, media_type)]
        except DocumentError as error:
            raise add_attachment_name(error, name) from None
        finally:
            self.depth -= 1
            self.path = parent

    def reserve_name(self, filename: str) -> str:
        """Count a nested file against `max_attachments`, and return its unique path, such as `a.zip/b.pdf`."""
        if not self.sandboxed:
            raise SandboxRequiredError
        if len(self.names) >= self.settings.max_attachments:
            raise self.build_count_error()
        filename = " ".join(filename.split())[-_MAX_NAME_LENGTH:] or "unnamed"
        name = path = f"{self.path}/{filename}" if self.path else filename
        suffix = 1
        while name in self.names:
            suffix += 1
            name = f"{path} ({suffix})"
        self.names.add(name)
        return name

    def reserve_bytes(self, count: int) -> None:
        """Count `count` decompressed bytes against `max_bytes`. Call it before decompressing them."""
        self.expanded_bytes += count
        if self.expanded_bytes > (limit := self.settings.max_bytes):
            raise DocumentLimitError(f"the file expands to {self.expanded_bytes:,} bytes or more", "max_bytes", limit)

    def reserve_pages(self, count: int) -> None:
        """Count `count` pages against the limits. Call it before parsing them."""
        self.page_count += count
        if self.page_count > (limit := self.settings.max_pages):
            raise DocumentLimitError(f"the document has {self.page_count:,} pages or more", "max_pages", limit)
        if self.page_quota is not None and self.page_count > self.page_quota:
            raise PageQuotaError

    def build_count_error(self) -> DocumentError:
        limit = self.settings.max_attachments
        return DocumentLimitError("the document has too many attachments or members", "max_attachments", limit)


def add_attachment_name(error: DocumentError, name: str) -> DocumentError:
    """Prefix the message with `name`, unless it already names a file nested in it."""
    is_named = error.message.startswith("attachment ")
    return error if is_named else DocumentError(error.reason, f"attachment {name!r}: {error}")
