"""Reads the MAPI properties of an Outlook `.msg` file (MS-OXMSG) with olefile."""

import struct
from collections.abc import Callable
from io import BytesIO
from typing import Any

import olefile

from strictstream.documents.backends.mapi import BINARY, MapiObject, Tag
from strictstream.text.errors import UnreadableError

_VALUE_PREFIX, _ATTACHMENT_PREFIX = "__substg1.0_", "__attach_version1.0_"
_PROPERTIES = "__properties_version1.0"
_EMBEDDED_MESSAGE = "__substg1.0_3701000d"
_FIXED_PROPERTY = struct.Struct("<HHI8s")
_FIXED_TYPES = (0x03, 0x40)  # 32-bit integers and times.
_MESSAGE_HEADER_BYTES, _EMBEDDED_HEADER_BYTES, _ATTACHMENT_HEADER_BYTES = 32, 24, 8


def parse_msg(content: bytes, reserve_bytes: Callable[[int], None]) -> MapiObject:
    try:
        file = olefile.OleFileIO(BytesIO(content))
        return _read_storage(file, file.root, [], _MESSAGE_HEADER_BYTES, reserve_bytes)
    except OSError, struct.error, KeyError:
        raise UnreadableError("the Outlook message is truncated or corrupt") from None


def _read_storage(
    file: Any, storage: Any, path: list[str], header_bytes: int, reserve_bytes: Callable[[int], None]
) -> MapiObject:
    def read_stream(entry: Any) -> bytes:
        reserve_bytes(entry.size)  # Streams may share sectors.
        value: bytes = file.openstream([*path, entry.name]).read()
        if len(value) != entry.size:
            raise OSError
        return value

    result = MapiObject()
    for value_type, tag, _, value in _FIXED_PROPERTY.iter_unpack(
        read_stream(storage.kids_dict[_PROPERTIES])[header_bytes:]
    ):
        if value_type in _FIXED_TYPES:
            result.properties[tag] = value_type, value
    for name, entry in sorted(storage.kids_dict.items()):
        if name.startswith(_ATTACHMENT_PREFIX):
            result.attachments.append(
                _read_storage(file, entry, [*path, name], _ATTACHMENT_HEADER_BYTES, reserve_bytes)
            )
        elif name == _EMBEDDED_MESSAGE:
            if _PROPERTIES in entry.kids_dict:
                result.embedded_message = _read_storage(
                    file, entry, [*path, name], _EMBEDDED_HEADER_BYTES, reserve_bytes
                )
            elif "contents" in entry.kids_dict:  # An OLE object, such as a pasted picture.
                reserve_bytes(entry.kids_dict["contents"].size)
                result.properties[Tag.ATTACHMENT_DATA] = BINARY, file.openstream([*path, name, "contents"]).read()
        elif name.startswith(_VALUE_PREFIX) and len(name) == len(_EMBEDDED_MESSAGE) and int(name[-8:-4], 16) in Tag:
            result.properties[int(name[-8:-4], 16)] = int(name[-4:], 16), read_stream(entry)
    return result
