"""The plain-text notation for formatting that changes a value's meaning. Every reader uses it."""

import re

CHECKED, UNCHECKED = "[x]", "[ ]"  # A checkbox, a radio button or an option in a list.

_DELETED = re.compile(r"<del>[^\n\t<]*</del>")
_CELL_CONTENT = re.compile(r"[^\s](?:[^\n\t]*[^\s])?")
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_CENTS = re.compile(r"[0-9]{2}(?![0-9,.])")
_INTEGER_PRICE = re.compile(r"[$€£¥₹₪]\s?[0-9]{1,3}(?:(?P<group>[.,' \u00a0])?[0-9]{3})*\Z")
_INTEGER = re.compile(r"(?<![\w.,])[0-9]{1,3}(?:(?P<group>[.,' \u00a0])?[0-9]{3})*\Z")
_CURRENCY = re.compile(r"\s?(?:[$€£¥₹₪]|(?:EUR|USD|GBP|CHF|kr|zł|Kč)\b)")
_DECIMAL_MARK = re.compile(r"[$€£¥₹₪]\s?[0-9][0-9.,' \u00a0]*[.,]\Z|(?<![\w.,])[0-9]{1,3},\Z")
_MAX_CONTEXT_CHARACTERS = 24


def format_superscript(text: str, preceding_text: str, following_text: str = "") -> str:
    """Return raised `text` so that it can be appended to `preceding_text` without extending a number.

    Digits become Unicode superscripts (`$150¹`, `m²`). Two digits after a price without decimals are its cents.
    """
    context = preceding_text[-_MAX_CONTEXT_CHARACTERS:]
    if _CENTS.match(text):
        if _DECIMAL_MARK.search(context):
            return text
        if _CURRENCY.match(following_text) and (number := _INTEGER.search(context)):
            return ("." if number["group"] == "," else ",") + text
        if price := _INTEGER_PRICE.search(context):
            return ("," if price["group"] == "." else ".") + text
    if context[-1:].isdigit() and len(text) == 1 and text.isalpha() and text not in "eèºªo":  # Not an ordinal suffix.
        return f"^{text}"
    return text.translate(_SUPERSCRIPTS)


def format_deleted(text: str) -> str:
    """Mark struck-out `text`, cell by cell. The model sees it, and no value is grounded in it."""
    return _CELL_CONTENT.sub(lambda cell: f"<del>{cell[0].replace('<', '‹')}</del>", text)


def merge_deleted(text: str) -> str:
    """Join consecutive words that `format_deleted` marked separately."""
    return text.replace("</del> <del>", " ").replace("</del><del>", "")


def mask_deleted(text: str) -> str:
    """Replace the output of `format_deleted` with tildes. Offsets are preserved."""
    return _DELETED.sub(lambda match: "~" * len(match[0]), text) if "<del>" in text else text
