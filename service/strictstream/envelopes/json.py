"""JSON envelopes, addressed by `documents.text_pointer`, `id_pointer` and `attachments_pointer`."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from strictstream.core.context import validate_context
from strictstream.core.errors import DocumentError
from strictstream.core.json_pointer import split_pointer
from strictstream.core.outcome import Reason
from strictstream.core.record_identity import RecordIdentity
from strictstream.envelopes.base import EnvelopeDecoder, EnvelopePayload, FileReference, TombstoneError
from strictstream.envelopes.debezium import UNAVAILABLE_VALUE, ChangeEvent, parse_change_event
from strictstream.text.decoding import decode_document
from strictstream.text.embedded_files import (
    EmbeddedFile,
    FileExtractor,
    find_content_type,
    find_file_name,
    may_contain_files,
)
from strictstream.text.errors import UnreadableError
from strictstream.text.outline import Members, iter_members, parse_json, render_outline

_URL = re.compile(r"[a-z][a-z0-9+]*://.+", re.IGNORECASE)


@dataclass
class JsonEnvelopeDecoder(EnvelopeDecoder):
    text_pointer: str | None
    id_pointer: str | None
    attachments_pointer: str | None
    max_nesting: int
    has_signature: Callable[[bytes], bool]
    context_pointers: dict[str, str] = field(default_factory=dict)
    media_type = "application/json"

    def decode_record(self, value: bytes, charset: str | None) -> EnvelopePayload:
        source = decode_document(value, charset)
        root = parse_json(source, self.max_nesting)
        change = parse_change_event(root)
        try:
            if change and change.is_delete:
                raise TombstoneError(Reason.UNREADABLE, "the record is a Debezium delete, which has no document")
            return self._read_payload(root, change, source)
        except DocumentError as error:
            error.identity = self._read_identity(change.root if change else root, change)
            raise

    def _read_payload(self, root: Any, change: ChangeEvent | None, source: str) -> EnvelopePayload:
        extractor, content = FileExtractor(self.has_signature), None
        files = self._decode_attachments(root, self.attachments_pointer) if self.attachments_pointer else []
        if self.text_pointer or files or change:
            text = root if change is None else change.root if self.text_pointer else change.row
            text = extractor.extract_files(text) if may_contain_files(source) else text
            content = self._render_text(text, has_files=bool(files)).encode(errors="replace")
        document_id = self._read_id(root)
        declared_contents = {file.content for file in files if isinstance(file, EmbeddedFile)}
        if UNAVAILABLE_VALUE in (content, *declared_contents, *(file.content for file in extractor.files)):
            raise UnreadableError("Debezium omitted an unchanged column: set REPLICA IDENTITY FULL on the table")
        files += [file for file in extractor.files if file.content not in declared_contents]
        log_position = change.log_position if change else None
        previous = self._read_identity(change.previous_root, change) if change and change.previous_root else None
        return EnvelopePayload(content, document_id, tuple(files), log_position, self._read_context(root), previous)

    def _read_identity(self, root: Any, change: ChangeEvent | None) -> RecordIdentity:
        """Omit what is missing or invalid."""
        document_id, context = None, {}
        with suppress(DocumentError):
            document_id = self._read_id(root)
        with suppress(DocumentError):
            validate_context(found := self._read_context(root))
            context = found
        return RecordIdentity(document_id, context, change.log_position if change else None)

    def _read_id(self, root: Any) -> str | None:
        if not self.id_pointer:
            return None
        document_id = _resolve_pointer(root, self.id_pointer, "id_pointer")
        if not (isinstance(document_id, str) and document_id.strip() and document_id.isprintable()):
            raise UnreadableError(f"the id at {self.id_pointer} must be a number or a single-line string")
        return document_id

    def _read_context(self, root: Any) -> dict[str, str]:
        context = {}
        for name, pointer in self.context_pointers.items():
            with suppress(_MissingValueError):
                if isinstance(value := _resolve_pointer(root, pointer, f"context.{name}"), list):
                    raise UnreadableError(f"the value at {pointer} (documents.context.{name}) is an object or a list")
                context[name] = str(value).lower() if isinstance(value, bool) else value.strip()
        return {name: value.encode(errors="replace").decode() for name, value in context.items() if value}

    def _render_text(self, root: Any, *, has_files: bool) -> str:
        try:
            text = _resolve_pointer(root, self.text_pointer, "text_pointer") if self.text_pointer else root
        except _MissingValueError:
            if has_files:
                return ""
            raise
        return text if isinstance(text, str) else render_outline(text, self.max_nesting)

    def _decode_attachments(self, root: Any, pointer: str) -> list[EmbeddedFile | FileReference]:
        """Decode the list of attachments, or the single one, at `pointer`. A message need not have any."""
        try:
            value = _resolve_pointer(root, pointer, "attachments_pointer")
        except _MissingValueError:
            return []
        files: list[EmbeddedFile | FileReference] = []
        items = value if isinstance(value, list) and not isinstance(value, Members) else [value] if value else []
        for index, item in enumerate(items):
            extractor = FileExtractor(self.has_signature)
            extractor.extract_files(item, required=True)
            if not (item_files := extractor.files or _find_reference(item)):
                raise UnreadableError(
                    f"item {index} at {pointer} (documents.attachments_pointer) has no base64 file, bytes or single URL"
                )
            files += item_files
        return files


def _find_reference(item: Any) -> list[FileReference]:
    """Return the URL that `item` is or has as a field. Several different URLs are ambiguous, and give none."""
    values = [value for _, value in iter_members(item)] or [item]
    urls = {value.strip() for value in values if isinstance(value, str) and _URL.fullmatch(value.strip())}
    return [FileReference(urls.pop(), find_file_name(item), find_content_type(item))] if len(urls) == 1 else []


class _MissingValueError(UnreadableError):
    """The JSON has no value, or null, at a pointer."""


def _resolve_pointer(value: Any, pointer: str, setting: str) -> Any:
    for token in split_pointer(pointer):
        matches = [member for name, member in iter_members(value, indexed=True) if name == token]
        if len(matches) > 1:
            raise UnreadableError(f"the JSON has more than one value at {pointer} (documents.{setting})")
        if not matches or matches[0] is None:
            raise _MissingValueError(f"the JSON has no value at {pointer} (documents.{setting})")
        value = matches[0]
    return value
