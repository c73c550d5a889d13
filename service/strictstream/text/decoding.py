"""Character decoding for documents and configuration files."""

from pathlib import Path

import webencodings

from strictstream.text.errors import UnreadableError

UTF16_CHARSETS = ("utf-16", "utf-16le", "utf-16be")
_DEFAULT_CHARSETS = (None, "", "utf-8", "us-ascii")  # Producers declare these without checking the content.
_UNICODE_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# What Windows and Excel save as "ANSI". Other legacy encodings would be confused with Windows-1252.
_WINDOWS_CODE_PAGES = (*(f"cp{number}" for number in range(1250, 1258)), "cp874", "cp932", "gb18030", "cp949", "big5")


def decode_text(data: bytes, charset: str | None = None) -> str:
    """Decode as Unicode, else as `charset` or, without one, as a Windows code page. Raise UnreadableError otherwise.

    Unicode precedes `charset` because a file keeps its declared charset when an editor saves it again.
    """
    import chardet

    candidates = (*_UNICODE_ENCODINGS, *_list_legacy_encodings(charset))
    detected = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=candidates, no_match_encoding="utf-8")
    try:
        return data.decode(detected["encoding"] or "utf-8")
    except UnicodeDecodeError as error:
        raise UnreadableError(
            f"the text is not valid {error.encoding} ({error.reason} at byte {error.start:,}): "
            "it is truncated or corrupt, or its charset must be declared"
        ) from None


def _list_legacy_encodings(charset: str | None) -> tuple[str, ...]:
    """Resolve `charset` as browsers do, for which ISO-8859-1 is Windows-1252."""
    from chardet.registry import lookup_encoding

    if charset in _DEFAULT_CHARSETS:
        return _WINDOWS_CODE_PAGES
    known = webencodings.lookup(charset)
    name = lookup_encoding(known.codec_info.name if known and known.name != "replacement" else str(charset))
    return (name,) if name and name not in _UNICODE_ENCODINGS else _WINDOWS_CODE_PAGES


def read_text_file(path: Path) -> str:
    """Decode the file at `path` and convert its line endings to line feeds."""
    return decode_text(path.read_bytes()).replace("\r\n", "\n").replace("\r", "\n")


def decode_document(content: bytes, charset: str | None) -> str:
    """Like `decode_text`, but strip trailing NUL padding and reject any other NUL."""
    source = decode_text(content, charset).rstrip("\0")
    if "\0" in source:
        raise UnreadableError("the text contains NUL bytes: it is corrupt or partly binary")
    return source
