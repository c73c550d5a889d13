"""Unicode normalization, and length-preserving case folding for search."""

import re
import unicodedata

NO_BREAK_SPACE = "\u00a0"  # Replaces every non-breaking space; these are used as digit group separators.

_VARIANTS = {
    **dict.fromkeys("\u2007\u2009\u202f", NO_BREAK_SPACE),
    **dict.fromkeys("\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2008\u200a\u200e\u200f\u3000", " "),
    **dict.fromkeys("‐‑‒–—―−﹣", "-"),
    **dict.fromkeys("‘’ʼ´٬", "'"),
    "٫": ".",
    "İ": "i",  # The only letter whose lowercase form has two characters.
    "ı": "i",
    "￥": "¥",
    "￡": "£",
    "￦": "₩",
    **{chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)},  # Full-width forms.
    **{chr(code): str(unicodedata.decimal(chr(code))) for code in range(0x660, 0x1C60) if chr(code).isdecimal()},
}
# Soft hyphens, zero-width spaces and direction marks are invisible but break substring search.
_INVISIBLE = re.compile("[\u00ad\u034f\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff\U000e0000-\U000e007f]")
_LINE_ENDINGS = ("\r\n", "\r", "\f", "\v", "\x85", "\u2028", "\u2029")
_ASCII = bytes(range(128))
_NEEDS_NORMALIZATION = re.compile(
    "[^\xa0-\xac\xae-\u02ff\u2010-\u2027\u20ac]"
)  # Excludes Latin letters and common symbols.
_ANSI_ESCAPE = re.compile(r"\x1b\[[0-9;]*m|\0")
_NFC_CHUNK = re.compile(r".{1,256}\S{0,64}", re.DOTALL)  # NFC is quadratic in a long run of combining marks.
_SUPERSCRIPT_DIGITS = frozenset("⁰¹²³⁴⁵⁶⁷⁸⁹")
_FOOTNOTE_MARK = re.compile("(?<=[0-9])[⁰¹²³⁴-⁹]+")  # str.isdigit accepts these, so they would extend the number.
_LIGATURE = re.compile("[\ufb00-\ufb06]")


def fold_text(text: str) -> str:
    """Lowercase `text` and map digits and punctuation to ASCII. Offsets are preserved."""
    text = text.replace("\r", " ").replace("\f", " ")
    if not text.isascii():
        others = text.encode(errors="ignore").translate(None, _ASCII).decode()
        for variant in _VARIANTS.keys() & others:
            text = text.replace(variant, _VARIANTS[variant])
        if not _SUPERSCRIPT_DIGITS.isdisjoint(others):
            text = _FOOTNOTE_MARK.sub(lambda match: "^" * len(match[0]), text)
    return text.lower()


def find_line_span(text: str, position: int, max_distance: int = 400) -> tuple[int, int]:
    """Return the span of the line at `position`, limited to `max_distance` characters on each side."""
    low, high = position - max_distance if position > max_distance else 0, position + max_distance
    end = text.find("\n", position, high)
    return text.rfind("\n", low, position) + 1 or low, min(high, len(text)) if end < 0 else end


def normalize_unicode(text: str) -> str:
    """Normalize line endings, apply NFC and remove invisible characters. Normalized text keeps its offsets."""
    for line_end in _LINE_ENDINGS:
        if line_end[0] in text:
            text = text.replace(line_end, "\n")
    if "\x1b" in text or "\0" in text:
        text = _ANSI_ESCAPE.sub("", text)
    if not text.isascii() and _NEEDS_NORMALIZATION.search(_remove_ascii(text)):
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # Joins surrogate pairs.
        text = _LIGATURE.sub(lambda match: unicodedata.normalize("NFKC", match[0]), _INVISIBLE.sub("", text))
        text = _NFC_CHUNK.sub(lambda match: unicodedata.normalize("NFC", match[0]), text)
    return text.rstrip(" \t\n\x1a")


def _remove_ascii(text: str) -> str:
    """Much faster than running a regular expression over the ASCII characters."""
    return text.encode(errors="surrogatepass").translate(None, _ASCII).decode(errors="replace")
