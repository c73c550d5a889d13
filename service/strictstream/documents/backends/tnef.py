"""Reads the MAPI properties of a `winmail.dat` (MS-OXTNEF). The existing Python libraries are under the LGPL."""

from collections.abc import Callable, Iterator

from strictstream.documents.backends.mapi import BINARY, OBJECT, STRING8, UNICODE, MapiObject, Tag
from strictstream.text.errors import UnreadableError

_SIGNATURE = b"\x78\x9f\x3e\x22"
_ATTACHMENT_LEVEL = 2
_ATTACHMENT_START = 0x9002
_PROPERTY_LISTS = (0x9003, 0x9005)
_ATTRIBUTES = {
    0x8004: Tag.SUBJECT,
    0x800C: Tag.BODY,
    0x800F: Tag.ATTACHMENT_DATA,
    0x8010: Tag.SHORT_FILENAME,
    0x9007: Tag.CODE_PAGE,
}
_MULTI_VALUED, _FIRST_NAMED_ID, _GUID_BYTES = 0x1000, 0x8000, 16
_VALUE_BYTES = {**dict.fromkeys((0x05, 0x06, 0x07, 0x14, 0x40), 8), 0x48: _GUID_BYTES}  # Other fixed types have 4.
_MIN_ATTRIBUTE_BYTES = 11


class _Cursor:
    def __init__(self, content: bytes) -> None:
        self._content, self._offset = content, 0

    @property
    def remaining_bytes(self) -> int:
        return len(self._content) - self._offset

    def read_bytes(self, count: int) -> bytes:
        if count > self.remaining_bytes:
            raise UnreadableError("the winmail.dat is truncated or corrupt")
        self._offset += count
        return self._content[self._offset - count : self._offset]

    def read_integer(self, size: int = 4) -> int:
        return int.from_bytes(self.read_bytes(size), "little")

    def read_padded(self) -> bytes:
        size = self.read_integer()
        return self.read_bytes(min(size + -size % 4, max(size, self.remaining_bytes)))[:size]


def parse_tnef(content: bytes, reserve_bytes: Callable[[int], None]) -> MapiObject:
    cursor, message = _Cursor(content), MapiObject()
    cursor.read_bytes(len(_SIGNATURE) + 2)
    while cursor.remaining_bytes >= _MIN_ATTRIBUTE_BYTES:  # Some writers append a line ending.
        level, attribute = cursor.read_integer(1), cursor.read_integer() & 0xFFFF
        value = cursor.read_bytes(cursor.read_integer())
        cursor.read_bytes(min(2, cursor.remaining_bytes))  # The checksum, which some writers miscompute or omit.
        if attribute == _ATTACHMENT_START:
            message.attachments.append(MapiObject())
        target = message.attachments[-1] if level == _ATTACHMENT_LEVEL else message
        if attribute in _ATTRIBUTES:
            target.properties[_ATTRIBUTES[attribute]] = STRING8, value
        for tag, value_type, item in _iter_properties(_Cursor(value)) if attribute in _PROPERTY_LISTS else ():
            if value_type != OBJECT:
                target.properties[tag] = value_type, item
            elif item.startswith(_SIGNATURE, _GUID_BYTES):
                reserve_bytes(len(item))
                target.embedded_message = parse_tnef(item[_GUID_BYTES:], reserve_bytes)
            else:
                target.properties[tag] = BINARY, item[_GUID_BYTES:]
    return message


def _iter_properties(cursor: _Cursor) -> Iterator[tuple[int, int, bytes]]:
    """Yield the id, type and value of each property."""
    for _ in range(cursor.read_integer()):
        flagged_type, tag = cursor.read_integer(2), cursor.read_integer(2)
        if tag >= _FIRST_NAMED_ID:
            cursor.read_bytes(_GUID_BYTES)
            if cursor.read_integer():  # The name is a string.
                cursor.read_padded()
            else:
                cursor.read_integer()
        value_type = flagged_type & ~_MULTI_VALUED
        is_variable = value_type in (STRING8, UNICODE, OBJECT, BINARY)
        for _ in range(cursor.read_integer() if is_variable or flagged_type & _MULTI_VALUED else 1):
            yield (
                tag,
                value_type,
                cursor.read_padded() if is_variable else cursor.read_bytes(_VALUE_BYTES.get(value_type, 4)),
            )
