"""The values that pass between the document service and its readers."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from strictstream.core.context import Context
from strictstream.core.record_identity import RecordIdentity
from strictstream.core.segment import Segment
from strictstream.text.embedded_files import EmbeddedFile
from strictstream.text.outline import Members
from strictstream.text.types import Text


@dataclass(frozen=True, slots=True)
class Document:
    """A document's bytes, after decoding any envelope and fetching any reference."""

    content: bytes
    media_type: str  # Declared or detected; may have a charset parameter.
    sha256: str  # The deduplication hash. For an email it covers only the body and attachments.
    embedded_id: str | None = None  # An email's Message-ID, or the id in an envelope.
    attachments: tuple[EmbeddedFile, ...] = ()  # The files in an envelope, beside its text.
    log_position: str | None = None  # Of a Debezium change event.
    context: Context = field(default_factory=dict)  # From the envelope; the caller adds that from headers.
    segment: Segment | None = None  # If set, only these attachments and pages are the document.
    previous_identity: RecordIdentity | None = None  # Of the row that a Debezium update changes.
    text: Text | None = None  # Set by routing, so that the document is read once.

    @property
    def size(self) -> int:
        return len(self.content) + sum(len(file.content) for file in self.attachments)


@dataclass(frozen=True, slots=True)
class ImageRegion:
    """An image on a PDF page that also has text, such as a letterhead."""

    box: tuple[float, float, float, float]  # Left, bottom, right and top, in PDF coordinates.
    position: str  # "top", "middle" or "bottom".
    is_required: bool  # It is large and no background, so it may be the document itself.


@dataclass(frozen=True, slots=True)
class Page:
    """A reader's output for one page, or for a whole file (`number` is None) if its format has no pages."""

    number: int | None
    text: str
    attachment: str | None = None
    scan: bytes | None = None  # The containing PDF or image, if the page needs OCR or a vision model.
    inline: bool = False  # An image in the body of an email or a document.
    optional: bool = False  # A logo or a letterhead, which is read only by OCR and within `max_scanned_pages`.
    image_regions: tuple[ImageRegion, ...] = ()
    source: bytes | None = None  # The containing PDF, if the page has `image_regions`.
    is_message: bool = False  # The headers and body of an email.
    einvoices: tuple[Members, ...] = ()  # See `Part.einvoices`. Only a PDF's first page has them.


@dataclass(frozen=True, slots=True)
class WordBox:
    """A word's bounding box, in fractions of the page image from its top left."""

    text: str
    left: float
    top: float
    right: float
    bottom: float


@dataclass(frozen=True, slots=True)
class InlineFile:
    """An image or an object that is displayed within a document's text."""

    name: str
    content: bytes
    content_type: str = ""
    display_width: float | None = None  # In CSS pixels.


@dataclass(frozen=True, slots=True)
class RichText:
    """A backend's output for a format that has no fixed pages."""

    text: str
    files: Sequence[InlineFile] = ()
