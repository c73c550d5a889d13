"""Finds the base64-encoded files in a JSON or XML tree."""

import base64
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from strictstream.text.errors import UnreadableError
from strictstream.text.outline import Members, iter_members

BINARY_DATA_URL = "data:application/octet-stream;base64,"

_MAY_CONTAIN_BASE64 = re.compile(r'[A-Za-z0-9+/_-]{24}|="|ase64|\.(?:txt|csv)"')
_BASE64 = re.compile(r"(?:data:(?P<type>[^,]{0,200});base64,)?(?P<data>[A-Za-z0-9+/_\r\n\t -]{4,}+)=?=?\s*")
_WRAPPED_LINES = re.compile(r"\s*+(?:\S{60,}+\s*+)*+\S*+\s*")
_CONTENT_KEY = re.compile(r"(?i)^$|(?:content|data|body|bytes|payload|file|attachment|document|base64|b64)s?$")
_FILE_KEY = re.compile(r"(?i)attach|file|document")
_NAME_KEY = re.compile(r"(?i)(?:name|title|path)$")
_TYPE_KEY = re.compile(r"(?i)type$|^mime")
_FILE_NAME = re.compile(r"[^\n]{1,255}\.[A-Za-z]\w{1,4}")
_MEDIA_TYPE = re.compile(r"(?:application|image|text|message)/[\w.+-]+(?:;.*)?")
_MIN_BINARY_BYTES = 100  # Shorter binary data is an id or a checksum.
_MIN_UNLABELED_TEXT_BYTES = 200
_MAX_SIBLINGS = 32  # Bounds the search for a file's name and type.


class EmbeddedFile(NamedTuple):
    name: str
    content: bytes
    content_type: str | None


def may_contain_files(source: str) -> bool:
    """A cheap test that lets most documents skip `FileExtractor`."""
    return bool(_MAY_CONTAIN_BASE64.search(source))


@dataclass
class FileExtractor:
    """Moves files from a tree to `files`. `has_signature` tests for the magic bytes of a file format."""

    has_signature: Callable[[bytes], bool]
    files: list[EmbeddedFile] = field(default_factory=list)

    def extract_files(self, value: Any, key: str = "", parent: Any = None, *, required: bool = False) -> Any:
        """Return `value` with a placeholder for each file. `required` means that `value` is known to hold files."""
        if isinstance(value, Members):
            return Members((name, self.extract_files(item, name, value, required=required)) for name, item in value)
        if isinstance(value, list):
            return [self.extract_files(item, key, required=required) for item in value]
        if isinstance(value, str) and (file := self._decode_file(value, key, parent, required)):
            self.files.append(file)
            return "[attached]"
        return value

    def _decode_file(self, value: str, key: str, parent: Any, required: bool) -> EmbeddedFile | None:
        if len(value) < _MIN_BINARY_BYTES and not (_CONTENT_KEY.search(key) or "." in key or ";base64," in value):
            return None
        if not (match := _BASE64.fullmatch(value)) or not _WRAPPED_LINES.fullmatch(match["data"]):
            return None
        data = "".join(match["data"].split())
        is_truncated = len(data) % 4 == 1
        content = base64.urlsafe_b64decode(data[: len(data) - is_truncated] + "==")
        name = key if _FILE_NAME.fullmatch(key) else find_file_name(parent)
        url_type = None if value.startswith(BINARY_DATA_URL) else match["type"]
        content_type = url_type or find_content_type(parent)
        is_labeled = bool(match["type"] or "base64" in key.lower() or name == key) or bool(
            (_CONTENT_KEY.search(key) or (required and parent is None))
            and (required or name or content_type or _FILE_KEY.search(key) or _declares_base64(parent))
        )
        if not (len(content) >= _MIN_BINARY_BYTES and (is_labeled or self.has_signature(content))):
            # Any word is valid base64, so other content must be text in the canonical encoding.
            reencoded = base64.b64encode(content, b"-_" if {"-", "_"} & set(data) else None).decode().rstrip("=")
            min_bytes = 4 if is_labeled else _MIN_UNLABELED_TEXT_BYTES
            if len(content) < min_bytes or reencoded != data or not _is_text(content):
                return None
        if is_truncated:
            raise UnreadableError(f"the base64 value of {name or key!r} is truncated")
        return EmbeddedFile(name or key or "unnamed", content, content_type)


def find_file_name(fields: Any) -> str | None:
    return _find_sibling(fields, _NAME_KEY, _FILE_NAME)


def find_content_type(fields: Any) -> str | None:
    return _find_sibling(fields, _TYPE_KEY, _MEDIA_TYPE)


def _find_sibling(parent: Any, key_pattern: re.Pattern[str], value_pattern: re.Pattern[str]) -> str | None:
    for key, value in islice(iter_members(parent), _MAX_SIBLINGS):
        if isinstance(value, str) and key_pattern.search(key) and value_pattern.fullmatch(value):
            return value
    return None


def _declares_base64(parent: Any) -> bool:
    return any(value in ("base64", "BASE64") for _, value in islice(iter_members(parent), _MAX_SIBLINGS))


def _is_text(content: bytes) -> bool:
    text = content[:4096].decode(errors="replace").removeprefix("\ufeff").rstrip("\ufffd")
    return bool(text) and "\ufffd" not in text and "".join(text.split()).isprintable()
