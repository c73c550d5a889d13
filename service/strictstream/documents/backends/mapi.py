"""Converts Outlook's MAPI properties, from a `.msg` or a `winmail.dat`, to a MIME message."""

import base64
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from email import message_from_bytes, message_from_string
from email.message import Message
from email.utils import format_datetime
from enum import IntEnum

import compressed_rtf
from ottertf.codepages import encoding_for_codepage

from strictstream.documents.backends.rtf import convert_rtf
from strictstream.text.decoding import decode_text
from strictstream.text.errors import UnreadableError

STRING8, UNICODE, OBJECT, BINARY = 0x1E, 0x1F, 0x0D, 0x102  # Property types.


class Tag(IntEnum):
    """Property ids (MS-OXPROPS)."""

    MESSAGE_CLASS = 0x001A
    SUBJECT = 0x0037
    SUBMIT_TIME = 0x0039
    TRANSPORT_HEADERS = 0x007D
    SENDER_NAME = 0x0C1A
    SENDER_ADDRESS = 0x0C1F
    DISPLAY_CC = 0x0E03
    DISPLAY_TO = 0x0E04
    BODY = 0x1000
    RTF_BODY = 0x1009
    HTML_BODY = 0x1013
    MESSAGE_ID = 0x1035
    DISPLAY_NAME = 0x3001
    ATTACHMENT_DATA = 0x3701
    SHORT_FILENAME = 0x3704
    FILENAME = 0x3707
    MEDIA_TYPE = 0x370E
    CONTENT_ID = 0x3712
    INTERNET_CODE_PAGE = 0x3FDE
    CODE_PAGE = 0x3FFD
    SENDER_SMTP_ADDRESS = 0x5D01


@dataclass
class MapiObject:
    """A message or an attachment. `properties` has the type and the raw value of each property id."""

    properties: dict[int, tuple[int, bytes]] = field(default_factory=dict)
    attachments: list[MapiObject] = field(default_factory=list)
    embedded_message: MapiObject | None = None

    def get_bytes(self, tag: Tag) -> bytes:
        return self.properties.get(tag, (BINARY, b""))[1]

    def get_text(self, tag: Tag, charset: str | None) -> str:
        value_type, value = self.properties.get(tag, (BINARY, b""))
        text = value.decode("utf-16-le", "replace") if value_type == UNICODE else decode_text(value, charset)
        return text.rstrip("\0")

    def get_charset(self, *tags: Tag) -> str | None:
        code_pages = (int.from_bytes(self.get_bytes(tag)[:4], "little") for tag in tags)
        return next(filter(None, map(encoding_for_codepage, filter(None, code_pages))), None)


def convert_message(source: MapiObject, reserve_bytes: Callable[[int], None]) -> Message:
    charset = source.get_charset(Tag.CODE_PAGE, Tag.INTERNET_CODE_PAGE)
    parts = [_convert_attachment(attachment, charset, reserve_bytes) for attachment in source.attachments]
    is_signed = ".smime" in source.get_text(Tag.MESSAGE_CLASS, charset).lower()  # The attachment has the body.
    message = _build_container(
        "multipart/mixed", parts if is_signed else [_convert_body(source, reserve_bytes), *parts]
    )
    transport_headers = message_from_string(source.get_text(Tag.TRANSPORT_HEADERS, charset).lstrip())
    for name, value in _read_headers(source, charset).items():
        if value := " ".join(str(transport_headers.get(name) or value).split()):
            message[name] = value.encode(errors="replace").decode("ascii", "surrogateescape")
    return message


def _read_headers(source: MapiObject, charset: str | None) -> dict[str, str]:
    name, address = source.get_text(Tag.SENDER_NAME, charset), source.get_text(Tag.SENDER_SMTP_ADDRESS, charset)
    address = address or source.get_text(Tag.SENDER_ADDRESS, charset)
    ticks = int.from_bytes(source.get_bytes(Tag.SUBMIT_TIME), "little")
    return {
        "From": f"{name} <{address}>" if "@" in address and name != address else name,
        "To": source.get_text(Tag.DISPLAY_TO, charset),
        "Cc": source.get_text(Tag.DISPLAY_CC, charset),
        "Date": format_datetime(datetime(1601, 1, 1, tzinfo=UTC) + timedelta(seconds=ticks // 10**7)) if ticks else "",
        "Subject": source.get_text(Tag.SUBJECT, charset),
        "Message-ID": source.get_text(Tag.MESSAGE_ID, charset),
    }


def _convert_body(source: MapiObject, reserve_bytes: Callable[[int], None]) -> Message:
    text = source.get_text(Tag.BODY, source.get_charset(Tag.CODE_PAGE, Tag.INTERNET_CODE_PAGE))
    html = source.get_text(Tag.HTML_BODY, source.get_charset(Tag.INTERNET_CODE_PAGE, Tag.CODE_PAGE))
    if not html and (compressed := source.get_bytes(Tag.RTF_BODY)):
        reserve_bytes(len(compressed) * 8)  # The format's maximum compression ratio.
        html = convert_rtf(compressed_rtf.decompress(compressed))
    bodies = {"text/plain": text, "text/html": html}
    parts = [_build_leaf(f"{name}; charset=utf-8", body.encode(errors="replace")) for name, body in bodies.items()]
    return _build_container("multipart/alternative", parts)


def _convert_attachment(source: MapiObject, charset: str | None, reserve_bytes: Callable[[int], None]) -> Message:
    names = (source.get_text(tag, charset) for tag in (Tag.FILENAME, Tag.SHORT_FILENAME, Tag.DISPLAY_NAME))
    filename, content = next(filter(None, names), ""), source.get_bytes(Tag.ATTACHMENT_DATA)
    media_type = source.get_text(Tag.MEDIA_TYPE, charset).partition(";")[0].strip().lower()
    if source.embedded_message:
        part = _build_container("message/rfc822", [convert_message(source.embedded_message, reserve_bytes)])
    elif media_type == "multipart/signed":
        return message_from_bytes(content)
    elif Tag.ATTACHMENT_DATA not in source.properties:
        raise UnreadableError(f"attachment {filename!r}: it is a link or an OLE object; attach the file itself")
    else:
        is_leaf_type = media_type and not media_type.startswith(("message/", "multipart/"))
        part = _build_leaf(media_type if is_leaf_type else "application/octet-stream", content)
    part.add_header("Content-Disposition", "attachment", filename=("utf-8", "", filename))
    if content_id := source.get_text(Tag.CONTENT_ID, charset):
        part["Content-ID"] = content_id
    return part


def _build_leaf(content_type: str, content: bytes) -> Message:
    part = Message()
    part["Content-Type"], part["Content-Transfer-Encoding"] = content_type, "base64"
    part.set_payload(base64.b64encode(content).decode())
    return part


def _build_container(content_type: str, parts: list[Message]) -> Message:
    container = Message()
    container["Content-Type"] = content_type
    container.set_payload([*parts])
    return container
