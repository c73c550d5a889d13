"""The text of a document, and the positions of its pages and attachments."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from strictstream.core.outcome import Evidence
from strictstream.core.segment import Segment

if TYPE_CHECKING:
    from strictstream.text.outline import Members

Span = tuple[int, int]  # Start and end offsets, in characters.

CELL_SEPARATOR = "\t"  # Separates table cells, and blocks that are side by side.


def select_spans(spans: list[Span], low: int, high: int) -> Iterator[Span]:
    """Yield the members of the sorted `spans` that start between `low` and `high`."""
    return (spans[index] for index in range(bisect_left(spans, (low, 0)), bisect_left(spans, (high, 0))))


@dataclass(frozen=True, slots=True)
class Part:
    """A page, attachment or message body. It extends to the start of the next part."""

    start: int
    attachment: str | None = None
    page: int | None = None
    inline: bool = False  # An image in the body of an email or a document.
    is_message: bool = False  # The headers and body of an email.
    # The XML trees of e-invoices: the part's own if `page` is None, and otherwise those embedded in its PDF.
    einvoices: tuple[Members, ...] = field(default=(), compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Image:
    media_type: str
    content: bytes
    attachment: str | None = None
    page: int | None = None
    is_supplementary: bool = False  # Such as a logo on a page whose text has been read.


@dataclass(frozen=True, slots=True)
class Text:
    """The model's input and the source for grounding. Lines end in a line feed; each table row is one line."""

    content: str
    parts: tuple[Part, ...] = ()
    images: tuple[Image, ...] = ()  # Scans and embedded images for a vision model, if OCR did not run.

    def iter_parts(self) -> Iterator[tuple[Part, str]]:
        """Yield each part with its text."""
        parts = self.parts or (Part(0),)
        ends = [*(part.start for part in parts[1:]), len(self.content)]
        return ((part, self.content[part.start : end]) for part, end in zip(parts, ends, strict=True))

    def select_segment(self, segment: Segment) -> Text:
        contents, parts, start = [], [], 0
        for part, content in self.iter_parts():
            if segment.contains_page(part.attachment, part.page):
                parts.append(replace(part, start=start))
                contents.append(content.removesuffix("\n\n"))
                start += len(contents[-1]) + 2
        images = tuple(image for image in self.images if segment.contains_page(image.attachment, image.page))
        return Text("\n\n".join(contents), tuple(parts), images)

    def get_evidence(self, start: int, end: int) -> Evidence:
        index = bisect_right(self.parts, start, key=lambda part: part.start) if self.parts else 0
        if not index:
            return Evidence(start, end, self.content[start:end])
        part = self.parts[index - 1]
        return Evidence(start, end, self.content[start:end], part.attachment, part.page)
