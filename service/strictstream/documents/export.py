"""Packs the parts of an envelope for download."""

import re
from io import BytesIO
from zipfile import ZipFile

from strictstream.documents.types import Document


def pack_envelope_files(document: Document) -> bytes:
    """Return a ZIP of the text and the attachments. Names are numbered, and have no directory part."""
    output = BytesIO()
    with ZipFile(output, "w") as archive:
        if document.content.strip():
            archive.writestr("0-text.txt", document.content)
        for number, file in enumerate(document.attachments, 1):
            archive.writestr(f"{number}-{re.sub(r'[^\w.-]', '_', file.name)[-100:]}", file.content)
    return output.getvalue()
