"""Helpers for testing DocumentService."""

import pytest

from strictstream.core.errors import DocumentError
from strictstream.core.outcome import Reason
from strictstream.documents.service import DocumentService
from strictstream.documents.settings import DocumentSettings

shared_loop = pytest.mark.asyncio(loop_scope="session")


def create_service(**settings):
    return DocumentService(DocumentSettings(**{"ocr": False} | settings))


async def read_document(service, value, content_type=None, name=None, vision=False):
    value = value.encode() if isinstance(value, str) else value
    return await service.read_document(await service.load_document(value, content_type, name=name), vision=vision)


async def read_content(service, value, content_type=None, name=None):
    return (await read_document(service, value, content_type, name)).content


async def read_error(service, value, content_type=None, reason=Reason.UNREADABLE, vision=False):
    with pytest.raises(DocumentError) as caught:
        await read_document(service, value, content_type, vision=vision)
    assert caught.value.reason == reason, caught.value.message
    return caught.value.message


def locate_text(text, substring):
    start = text.content.index(substring)
    evidence = text.get_evidence(start, start + len(substring))
    return evidence.attachment, evidence.page
