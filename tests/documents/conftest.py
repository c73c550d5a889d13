import pytest_asyncio

from strictstream.documents.service import DocumentService
from strictstream.documents.settings import DocumentSettings


@pytest_asyncio.fixture(scope="package", loop_scope="session")
async def service():
    """Shared, because starting a subprocess takes longer than a test."""
    async with DocumentService(DocumentSettings(ocr=False)) as service:
        yield service
