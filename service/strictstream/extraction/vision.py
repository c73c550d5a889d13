"""Transcribes scanned pages with a vision model, so that their values can be grounded."""

import asyncio

from strictstream.core.errors import DocumentError
from strictstream.core.outcome import Reason
from strictstream.extraction.budget import ModelSession
from strictstream.models.call import Message, Request
from strictstream.text.types import Part, Text

_PROMPT = (
    "Write out all the text in this image exactly as it is printed, in reading order. "
    "Keep each table row on one line, with a tab between its cells. Add nothing."
)
_TOKENS_PER_PAGE = 2048


async def transcribe_images(text: Text, session: ModelSession) -> Text:
    requests = [Request((Message("user", _PROMPT, (image,)),), None, _TOKENS_PER_PAGE) for image in text.images]
    content, parts = text.content, list(text.parts)
    replies = await asyncio.gather(*map(session.send_request, requests))
    for image, reply in zip(text.images, replies, strict=True):
        content += "\n\n" if content else ""
        parts.append(Part(len(content), image.attachment, image.page))
        content += reply.text.strip()
    if not content.strip():
        raise DocumentError(Reason.UNREADABLE, "the vision model found no text in the scan")
    return Text(content, tuple(parts))
