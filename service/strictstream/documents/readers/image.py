"""Raster images. Each frame is a scanned page."""

import re

from strictstream.documents.readers.base import DocumentReader, ReadContext
from strictstream.documents.types import Page

IMAGE = "image/*"
IMAGE_SIGNATURE = re.compile(
    rb"(?s)\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|BM....\0\0|\0\0\0.ftyp(?:he[iv][cxms]|m[is]f1)"
)


class ImageReader(DocumentReader):
    media_types = (IMAGE,)
    signature = IMAGE_SIGNATURE
    paged = True

    def read_pages(self, content: bytes, charset: str | None, context: ReadContext) -> list[Page]:
        from strictstream.documents.backends.pillow import count_frames

        frame_count = count_frames(content, context.settings)
        context.reserve_pages(frame_count)
        return [Page(index + 1, "", scan=content) for index in range(frame_count)]
