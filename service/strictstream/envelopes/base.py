"""The interfaces for unwrapping a record whose value wraps the document in a message."""

import re
from typing import NamedTuple, Protocol

from strictstream.core.errors import DocumentError
from strictstream.core.record_identity import RecordIdentity
from strictstream.text.embedded_files import EmbeddedFile

# Magic byte 0 and a schema id below 150 million, or magic byte 1 and a schema GUID. UTF-16 and UTF-32 text is excluded.
REGISTRY_FRAMING = re.compile(rb"\0[\0-\x08](?!\xfe\xff).{3}|\x01.{16}", re.DOTALL)


class FileReference(NamedTuple):
    """An attachment that the envelope gives as a URL."""

    url: str
    name: str | None
    content_type: str | None


class EnvelopePayload(NamedTuple):
    content: bytes | None  # UTF-8 if it is text. None means that the whole record value is the document.
    document_id: str | None
    attachments: tuple[EmbeddedFile | FileReference, ...] = ()
    log_position: str | None = None  # Of a change event in the source database's log. A redelivery repeats it.
    context: dict[str, str] | None = None  # The values at the pointers of `documents.context`.
    previous_identity: RecordIdentity | None = None  # Of the row before an update.


class TombstoneError(DocumentError):
    """The envelope reports a deletion, so it has no document. Only the delete of one row has an `identity`."""


class EnvelopeDecoder(Protocol):
    """Implementations must be picklable, because large records are decoded in the sandbox."""

    media_type: str  # Records of any other media type bypass the decoder.

    def decode_record(self, value: bytes, charset: str | None) -> EnvelopePayload:
        """Raise DocumentError if `value` is malformed or lacks a configured field."""


class FramedValueDecoder(Protocol):
    async def convert_to_json(self, value: bytes) -> bytes:
        """Decode a `value` that matches `REGISTRY_FRAMING`. Raise DocumentError, or Unavailable for the registry."""

    def close(self) -> None: ...
