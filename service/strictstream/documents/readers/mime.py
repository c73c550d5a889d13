"""Parses an email into messages, body parts and attachments."""

import base64
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from email import errors, message_from_bytes
from email.header import decode_header
from email.message import Message
from hashlib import sha256
from html import unescape

from bs4.dammit import EncodingDetector

from strictstream.core.errors import DocumentError
from strictstream.documents.readers.attachments import Attachment
from strictstream.documents.readers.base import ReadContext
from strictstream.text.decoding import decode_text
from strictstream.text.errors import DocumentLimitError, UnreadableError

EMAIL = "message/rfc822"
MSG = "application/vnd.ms-outlook"
TNEF = "application/vnd.ms-tnef"
# A business letter may also start with From, To and Date, so require a header that only mail software writes.
EMAIL_HEADERS = re.compile(
    rb"(?i)\s*+(?=From \S+ |[a-z][\w-]*:)(?:From [^\r\n]*+(?>\r\n?|\n))?"
    rb"(?:(?:[!-9;-~]+:|[ \t])[^\r\n]*+(?>\r\n?|\n))*?"
    rb"(?:mime-version|message-id|content-type|content-transfer-encoding|return-path|delivered-to|dkim-signature):"
)
_DISPLAYED_HEADERS = ("From", "To", "Cc", "Date", "Subject")
_BODY_TYPES = ("text/plain", "text/html")
_IGNORED_TYPES = re.compile(
    r"application/((x-)?pkcs7-signature|pgp-signature|pgp-keys|applefile|ics)|text/((x-)?vcard|calendar|x-amp-html|css)"
)
_SMIME_TYPES = ("application/pkcs7-mime", "application/x-pkcs7-mime")
_INCOMPLETE_TYPES = ("message/partial", "message/external-body")
_TRUNCATION_DEFECTS = (
    errors.CloseBoundaryNotFoundDefect,
    errors.StartBoundaryNotFoundDefect,
    errors.InvalidBase64LengthDefect,
)
_PARTS_PER_ATTACHMENT = 5  # A forwarded message has this many Content-Type lines.
_MARKUP = re.compile(r"(?is)<(style|script)\b(?:(?!</\1).)*+|<[^<>]*>|https?://\S+")
# A short body with one of these words only says that the message needs an HTML viewer.
_STUB_WORDS, _MAX_STUB_WORDS = {"html", "browser"}, 20
_WORD = re.compile(r"[^\W_]+")


@dataclass(slots=True)
class EmailMessage:
    """The top-level message, whose `name` is None, or a forwarded message."""

    name: str | None
    headers: str
    body: list[Attachment] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)


class ParsedEmail:
    """`messages` has the top-level message, then each forwarded one. Message and attachment names are unique."""

    def __init__(self, content: bytes, media_type: str, context: ReadContext) -> None:
        self._context, self._settings = context, context.settings
        self.messages: list[EmailMessage] = []
        message = self._parse_message(content, media_type)
        self.message_id = _get_header(message, "Message-ID").strip("<> ") or None
        self._add_message(message, None, context.depth + 1)

    def compute_sha256(self) -> str:
        """Hash the content only, ignoring the headers, boundaries, line endings and encodings that relays change."""
        digest = sha256()
        for email in self.messages:
            for part in email.body + email.attachments:
                is_text = part.content_type.startswith("text/")
                content = b"\n".join(part.content.strip().splitlines()) if is_text else part.content
                digest.update(sha256(content).digest())
        return digest.hexdigest()

    def _parse_message(self, content: bytes, media_type: str = EMAIL) -> Message:
        try:
            return self._parse_mime(content) if media_type == EMAIL else self._parse_mapi(content, media_type)
        except RecursionError:
            raise self._build_depth_error() from None

    def _parse_mapi(self, content: bytes, media_type: str) -> Message:
        from strictstream.documents.backends import mapi, msg, tnef

        parse, reserve_bytes = msg.parse_msg if media_type == MSG else tnef.parse_tnef, self._context.reserve_bytes
        return mapi.convert_message(parse(content, reserve_bytes), reserve_bytes)

    def _parse_mime(self, content: bytes) -> Message:
        if EncodingDetector.strip_byte_order_mark(content[:4])[1]:
            content = decode_text(content).encode()
        # Parsing is slow with very many parts, so count them first.
        if content.lower().count(b"\ncontent-type:") > (self._settings.max_attachments + 1) * _PARTS_PER_ATTACHMENT:
            raise self._context.build_count_error()
        return message_from_bytes(content.lstrip())

    def _add_message(self, message: Message, name: str | None, depth: int) -> None:
        headers = "\n".join(f"{key}: {value}" for key in _DISPLAYED_HEADERS if (value := _get_header(message, key)))
        email = EmailMessage(name, headers)
        self.messages.append(email)
        for part, part_depth in self._iter_leaves(message, depth):
            self._add_part(email, part, part_depth)

    def _iter_leaves(self, part: Message, depth: int) -> Iterator[tuple[Message, int]]:
        if depth > self._settings.max_nesting:
            raise self._build_depth_error()
        if part.get_content_type() == "multipart/encrypted":
            raise UnreadableError("the email is encrypted with PGP: resend it unencrypted")
        if part.get_content_type() in _INCOMPLETE_TYPES:
            raise UnreadableError(f"the email has a {part.get_content_type()} part, whose content is elsewhere")
        if _has_broken_headers(part):
            raise UnreadableError("the email is corrupt: it has an invalid header line")
        if part.get_content_maintype() != "multipart":
            wrapped = self._unwrap_part(part)
            yield from [(part, depth)] if wrapped is None else self._iter_leaves(wrapped, depth + 1)
            return
        if depth > self._context.depth + 1 and part.get_payload() == "":  # A bounce may quote only the headers.
            return
        if not part.is_multipart() or any(isinstance(defect, _TRUNCATION_DEFECTS) for defect in part.defects):
            raise UnreadableError("the email is truncated: its closing MIME boundary is missing")
        children = _get_children(part)
        leaves = [list(self._iter_leaves(child, depth + 1)) for child in children]
        # The plain body of an email with a winmail.dat repeats the rich body in it.
        if part.get_content_subtype() == "alternative" or any(map(_is_tnef, children)):
            leaves = _select_alternatives(leaves)
        for branch in leaves:
            yield from branch

    def _unwrap_part(self, part: Message) -> Message | None:
        """Return the MIME entity in a winmail.dat or in an opaque S/MIME signature."""
        if _is_tnef(part):
            return self._parse_message(_decode_payload(part), TNEF)
        filename = _decode_header(part.get_filename() or "").lower()
        if filename == "smime.p7m" or (part.get_content_type() in _SMIME_TYPES and not filename):
            from strictstream.documents.backends.cms import extract_signed_content

            return self._parse_message(extract_signed_content(_decode_payload(part)))
        return None

    def _add_part(self, email: EmailMessage, part: Message, depth: int) -> None:
        content_type, filename = part.get_content_type(), _decode_header(part.get_filename() or "")
        if _IGNORED_TYPES.fullmatch(content_type):
            return
        if part.is_multipart():
            for message in _get_children(part):
                if _get_header(part, "Content-Transfer-Encoding").lower() == "base64":  # Invalid, but common.
                    message = self._parse_message(base64.b64decode(str(message.get_payload())))
                self._add_message(message, self._context.reserve_name(filename or "forwarded message"), depth + 1)
            return
        content = _decode_payload(part)
        if charset := part.get_content_charset():
            content_type += f"; charset={charset}"
        if _is_body(part):
            email.body.append(Attachment(_join_flowed_lines(content, part), content_type))
        elif media_type := self._detect_message(content, content_type, filename):
            name = self._context.reserve_name(filename or "forwarded message")
            self._add_message(self._parse_message(content, media_type), name, depth + 1)
        else:
            content_id = _get_header(part, "Content-ID").strip("<> ") or None
            inline = part.get_content_disposition() == "inline" or content_id is not None
            name = self._context.reserve_name(filename)
            email.attachments.append(Attachment(content, content_type, filename, name, inline, content_id))

    def _detect_message(self, content: bytes, content_type: str, filename: str) -> str | None:
        """Return the media type of an attached message. Headers without their multipart body are text."""
        media_type = self._context.registry.detect_media_type(content, None, filename)
        if media_type == EMAIL and content_type.startswith("text/") and not filename.lower().endswith(".eml"):
            defects = self._parse_message(content).defects
            return None if any(isinstance(defect, errors.StartBoundaryNotFoundDefect) for defect in defects) else EMAIL
        return media_type if media_type in (EMAIL, MSG, TNEF) else None

    def _build_depth_error(self) -> DocumentError:
        return DocumentLimitError("the email is nested too deeply", "max_nesting", self._settings.max_nesting)


def _get_children(part: Message) -> list[Message]:
    return [child for child in part.get_payload() if isinstance(child, Message)]


def _has_broken_headers(part: Message) -> bool:
    """Detect an invalid header line, after which the `email` package treats all attachments as body text."""
    if not any(isinstance(defect, errors.MissingHeaderBodySeparatorDefect) for defect in part.defects):
        return False
    return not part.is_multipart() and bool(re.search(r"(?im)^content-t[\w-]+:", str(part.get_payload())))


def _is_body(part: Message) -> bool:
    attached = part.get_content_disposition() == "attachment" or part.get_filename()
    return part.get_content_type() in _BODY_TYPES and not attached


def _is_tnef(part: Message) -> bool:
    filename = _decode_header(part.get_filename() or "")
    return part.get_content_type() in (TNEF, "application/ms-tnef") or filename.lower() == "winmail.dat"


def _select_alternatives(branches: list[list[tuple[Message, int]]]) -> list[list[tuple[Message, int]]]:
    """Keep every attachment, the last body with text (RFC 2046), and each earlier body that it does not repeat.

    A gateway may add an HTML part that has only its disclaimer.
    """
    selected, known_words = [], set[str]()
    for branch in reversed(branches):
        words = {word for leaf, _ in branch if _is_body(leaf) for word in _split_words(leaf)}
        is_stub = known_words and len(words) < _MAX_STUB_WORDS and words & _STUB_WORDS
        if 2 * len(words - known_words) > len(words) and not is_stub:
            known_words |= words
            selected.append(branch)
        else:
            selected.append(
                [leaf for leaf in branch if not _is_body(leaf[0]) or (not words and _has_data_url(leaf[0]))]
            )
    return selected[::-1] if known_words else branches


def _has_data_url(part: Message) -> bool:
    return b"data:image/" in _decode_payload(part)


def _split_words(part: Message) -> list[str]:
    try:
        source = decode_text(_decode_payload(part), part.get_content_charset())
    except UnreadableError:
        source = _decode_payload(part).decode("latin-1")
    return _WORD.findall(unescape(_MARKUP.sub(" ", source)).lower())


def _decode_payload(part: Message) -> bytes:
    # The `email` package silently skips decoding if the header has extra characters, even a space.
    encoding = re.sub(r"\(.*|[\s\"';]", "", _get_header(part, "Content-Transfer-Encoding"))
    del part["Content-Transfer-Encoding"]
    part["Content-Transfer-Encoding"] = encoding
    content = part.get_payload(decode=True)
    if any(isinstance(defect, _TRUNCATION_DEFECTS) for defect in part.defects):
        raise UnreadableError("the email is truncated within a MIME part")
    return content if isinstance(content, bytes) else b""


def _join_flowed_lines(content: bytes, part: Message) -> bytes:
    """Undo `format=flowed` wrapping (RFC 3676), which can split a number."""
    if str(part.get_param("format")).lower() != "flowed":
        return content
    separator = b"" if str(part.get_param("delsp")).lower() == "yes" else b" "
    return re.sub(rb"(?<!\n--) \r?\n(?:>+ ?| )?(?=[^\r\n])", separator, content)


def _get_header(message: Message, name: str) -> str:
    return _decode_header(next((str(value) for key, value in message.raw_items() if key.lower() == name.lower()), ""))


def _decode_header(header: str) -> str:
    """Decode `header` to a single line. Invalid encoding is replaced, so that it does not fail the email."""
    raw = b" ".join(header.encode("utf-8", "surrogateescape").split())
    try:
        # Latin-1 preserves raw bytes through `decode_header`.
        chunks = decode_header(raw.decode("latin-1"))
        text = "".join(decode_text(chunk if isinstance(chunk, bytes) else raw, charset) for chunk, charset in chunks)
    except DocumentError, errors.HeaderParseError:
        text = raw.decode(errors="replace")
    return " ".join(text.split())
