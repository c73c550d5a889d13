"""Extracts JSON from a reply. Tolerates wrappers and loose syntax, but never completes truncated JSON."""

import re
from collections.abc import Iterator
from typing import Any

from strictstream.core.errors import DocumentError
from strictstream.core.json_codec import MAX_DEPTH, JsonDecoder, NestingError
from strictstream.core.outcome import Reason
from strictstream.models.thinking import strip_thinking_before_json

_OPENING = re.compile(r"[{\[]")
_TOKEN = re.compile(
    r"""(?P<string>"(?:[^"\\]|\\.)*+")
      | '(?P<single>(?:[^'\\]|\\.)*+)'
      | (?P<skip>\s+|//[^\n]*|/\*.*?(?:\*/|\Z))
      | (?P<number>-?\d[\d.eE+-]*)
      | (?P<word>[^\W\d]\w*)
      | (?P<mark>.)""",
    re.VERBOSE | re.DOTALL,
)
_LITERALS = {"true": "true", "false": "false", "null": "null", "True": "true", "False": "false", "None": "null"}
_SINGLE_QUOTED_ESCAPES = re.compile(r"""\\.|\"""", re.DOTALL)
_DECODER = JsonDecoder(allow_control_characters=True)


class InvalidReplyError(DocumentError):
    """A complete reply without valid JSON. The message is sent to the model in the repair prompt."""

    def __init__(self, message: str) -> None:
        super().__init__(Reason.SCHEMA_MISMATCH, message)


def parse_reply(reply: str) -> Any:
    """Return the reply's single JSON object or array, with exact decimals."""
    if reply.startswith("{"):
        try:
            return _DECODER.decode(reply)
        except ValueError:
            pass
    found = list(_iter_values(_strip_reasoning(reply)))
    # Prefer objects: prose can contain arrays, as in "see [1]".
    found = [value for value in found if isinstance(value, dict)] or found
    if not found:
        raise InvalidReplyError("the reply holds no JSON")
    if any(value != found[0] for value in found):
        raise InvalidReplyError("the reply holds several different JSON values")
    return found[0]


def _strip_reasoning(reply: str) -> str:
    if (answer := strip_thinking_before_json(reply)) is None:
        raise InvalidReplyError("the reply ends before the thinking does")
    return answer


def _iter_values(text: str) -> Iterator[Any]:
    position = 0
    while opening := _OPENING.search(text, position):
        strict, position = _normalize_json(text, opening.start())
        try:
            yield _DECODER.decode(strict)
        except ValueError as error:
            # Brackets without a key are prose. With a key they are malformed JSON, which must not be skipped.
            if '":' in strict:
                raise InvalidReplyError(f"the JSON is not valid: {getattr(error, 'msg', error)}") from None


def _normalize_json(text: str, start: int) -> tuple[str, int]:
    """Return the bracketed text at `start` as strict JSON, and its end offset."""
    pieces: list[str] = []
    depth = 0
    for token in _TOKEN.finditer(text, start):
        kind, piece = token.lastgroup, token.group()
        if kind == "skip":
            continue
        if kind == "single":
            piece = f'"{_SINGLE_QUOTED_ESCAPES.sub(_convert_escape, piece[1:-1])}"'
        elif kind in ("word", "number"):
            piece = _LITERALS.get(piece, piece) + " "  # The space stops `1 234` from parsing as one number.
        elif piece == ":" and pieces[-1].strip().isidentifier():
            pieces[-1] = f'"{pieces[-1].strip()}"'
        elif piece in "{[":
            depth += 1
            if depth > MAX_DEPTH:
                raise InvalidReplyError(str(NestingError(MAX_DEPTH)))
        elif piece in "}]":
            depth -= 1
            if pieces[-1] == ",":
                pieces.pop()
        elif piece in "\"'" and depth:
            break
        pieces.append(piece)
        if not depth:
            return "".join(pieces), token.end()
    if '":' in "".join(pieces):
        raise InvalidReplyError("the JSON is cut off")
    return "", token.end()


def _convert_escape(match: re.Match[str]) -> str:
    return {"\\'": "'", '"': '\\"'}.get(match.group(), match.group())
