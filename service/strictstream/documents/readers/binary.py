"""The fallback for binary files that no reader supports."""

import re
from typing import NoReturn

from strictstream.documents.readers.base import DocumentReader, ReadContext
from strictstream.text.errors import UnreadableError

BINARY = "application/octet-stream"
_UNSUPPORTED = {
    "a legacy Word or PowerPoint file, or an encrypted or truncated Office file": rb"\xd0\xcf\x11\xe0",
    "a compressed archive other than ZIP": rb"\x1f\x8b|7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd|\xfd7zXZ|BZh\d1AY&SY",
    "a tar archive": rb"[^\0]{1,100}+\0.{156,255}ustar",
    "a video or an AVIF image": rb"\0\0\0.ftyp",
    "encrypted": rb"\s*-----BEGIN PGP MESSAGE|age-encryption\.org/|Salted__",
}
UNSUPPORTED_SIGNATURE = re.compile(b"|".join(_UNSUPPORTED.values()), re.DOTALL)
_CONTROL_BYTES = bytes(set(range(32)) - set(b"\t\n\v\f\r\x0e\x0f\x1a\x1b"))


class BinaryReader(DocumentReader):
    media_types = (BINARY,)
    sandboxed = False

    def read_pages(self, content: bytes, charset: str | None, context: ReadContext) -> NoReturn:
        for description, signature in _UNSUPPORTED.items():
            if re.match(signature, content, re.DOTALL):
                raise UnreadableError(f"the file is {description}, which is unsupported: convert it to PDF")
        raise UnreadableError("the file is binary, and in no supported format: it may be encrypted or corrupt")


def is_binary(head: bytes) -> bool:
    return bool(UNSUPPORTED_SIGNATURE.match(head)) or len(head.translate(None, _CONTROL_BYTES)) < 0.98 * len(head)
