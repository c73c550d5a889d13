"""Selects the regular expressions that a provider interprets with JSON Schema's semantics."""

import re

_REPEAT = r"(?:[*+?]|\{\d{1,2}(?:,\d{0,2})?\})?"
_LITERAL = r"[A-Za-z0-9 _,:;/@#%&=<>!~']"
_RANGE = r"(?:[a-z]-[a-z]|[A-Z]-[A-Z]|[0-9]-[0-9])"
_SIMPLE_CLASS = rf"\[-?(?:{_RANGE}|{_LITERAL}|[.+*?()$|])++-?\]"
_SIMPLE = re.compile(rf"\^(?:\(|\||(?:\)|{_SIMPLE_CLASS}|{_LITERAL}|-|\\[.+*?()|\[\]{{}}]){_REPEAT})++\$")
_CLASS = r"\[(?:\\.|[^\]\\])*+\]"
_IRREGULAR = re.compile(r"\(\?[^:]|\\[1-9bBkpPcuZzA0]|\[\^?\]|\[[^\]]*(?:\[|&&|--|~~|\\[dws]-[^\]])|\{(?!\d+,?\d*\})")
_SHORTHANDS = {r"\d": "0-9", r"\w": "A-Za-z0-9_"}


def to_regular_pattern(pattern: str) -> str | None:
    """Return `pattern`, or None if it has look-around, back-references or engine-dependent syntax."""
    anchors_inside = re.search(r"[^|(]\^|\$[^|)]", _mask_literals(pattern))
    return None if anchors_inside or _IRREGULAR.search(pattern) else pattern


def to_simple_pattern(pattern: str) -> str | None:
    """Return `pattern` in the syntax subset that all grammar compilers support, or None if it needs more.

    Compilers ignore anchors and match the whole encoded string, where `.` or `[^a]` would match the closing quote.
    """
    pattern = re.sub(rf"{_CLASS}|\\.|\(\?:", _expand_token, pattern)
    if not _SIMPLE.fullmatch(pattern) or re.search(r"[(|^][|)]|\|\$", _mask_literals(pattern)):
        return None
    depth = 0
    for token in _mask_literals(pattern):
        depth += {"(": 1, ")": -1}.get(token, 0)
        if token == "|" and not depth:
            return None  # In ^a|b$, each anchor applies to one alternative only.
    return pattern


def _mask_literals(pattern: str) -> str:
    """Replace each character class and escape with a letter, so that all remaining punctuation is syntax."""
    return re.sub(rf"\\.|{_CLASS}", "x", pattern)


def _expand_token(match: re.Match[str]) -> str:
    token = match[0]
    if token.startswith("["):
        body = re.sub(r"\\[dw./]", lambda escape: _SHORTHANDS.get(escape[0], escape[0][1]), token[1:-1])
        return f"[{body.replace(chr(92) + '-', '')}-]" if r"\-" in body else f"[{body}]"
    if token in _SHORTHANDS:
        return f"[{_SHORTHANDS[token]}]"
    return {"(?:": "(", r"\-": "-", r"\/": "/", r"\$": "[$]"}.get(token, token)
