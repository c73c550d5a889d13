"""JSON parsing, and rendering of JSON or XML trees as `name: value` lines."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cache
from typing import Any

from strictstream.core.json_codec import JsonDecoder, NestingError
from strictstream.text.errors import DocumentLimitError, UnreadableError
from strictstream.text.types import CELL_SEPARATOR


class Members(list[tuple[str, Any]]):
    """A JSON object or XML element. Unlike a dict, it preserves duplicate names."""


class JsonSyntaxError(UnreadableError):
    """The source is invalid JSON for a reason other than truncation."""


def _format_float(number: str) -> str:
    """Keep the literal, but expand a small exponent."""
    if _SMALL_EXPONENT.search(number):
        number = format(Decimal(number), "f")
    return pad_ambiguous_decimal(number)


def pad_ambiguous_decimal(number: str) -> str:
    """Return `1.234` as `1.2340`, which cannot be parsed as 1234."""
    return f"{number}0" if _AMBIGUOUS_THOUSANDS.fullmatch(number) else number


_SMALL_EXPONENT = re.compile(r"[eE][+-]?0*\d\d?$")
_AMBIGUOUS_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_WHITESPACE = re.compile(r"[\s\x1a]*")
_PARTIAL_TOKEN = re.compile(r"[\w.+\-\\]*\s*")
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{60,}+={0,2}\s*+){1,}+[A-Za-z0-9+/]*+={0,2}")
_MAX_BASE64_LENGTH = 2000
_CONSTANTS = {None: "null", True: "true", False: "false"}


@cache
def _get_decoder(max_nesting: int) -> JsonDecoder:
    """A document is text to extract from, so duplicate keys, NaN and the spelling of numbers are preserved."""
    return JsonDecoder(
        max_depth=max_nesting,
        parse_object=Members,
        parse_int=str,
        parse_float=_format_float,
        parse_constant=str,
        allow_control_characters=True,
        allow_lone_surrogates=True,
    )


def parse_json(source: str, max_nesting: int) -> Any:
    """Parse numbers as strings, objects as Members, and concatenated values as a list."""
    values, position = [], 0
    try:
        while (gap := _WHITESPACE.match(source, position)) and gap.end() < len(source):
            value, position = _get_decoder(max_nesting).decode_at(source, gap.end())
            values.append(value)
    except NestingError:
        raise build_nesting_error(max_nesting) from None
    except json.JSONDecodeError as error:
        if error.msg.startswith("Unterminated") or _PARTIAL_TOKEN.fullmatch(source, error.pos):
            raise UnreadableError("the JSON is truncated") from None
        raise JsonSyntaxError(f"not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}") from None
    return values[0] if len(values) == 1 else values


def render_outline(value: Any, max_nesting: int) -> str:
    return "\n".join(_render_lines(value, 0, max_nesting)) if isinstance(value, list) else _format_scalar(value)


def iter_members(value: Any, *, indexed: bool = False) -> Iterator[tuple[str, Any]]:
    """Yield names and values. An array item is named by its index if `indexed`, else by the empty string."""
    if isinstance(value, Members):
        yield from value
    elif isinstance(value, list):
        yield from ((str(index) if indexed else "", item) for index, item in enumerate(value))


def build_nesting_error(max_nesting: int) -> DocumentLimitError:
    return DocumentLimitError("the document is nested too deeply", "max_nesting", max_nesting)


def _render_lines(container: Any, depth: int, max_nesting: int) -> Iterator[str]:
    indent = "  " * depth
    for name, value in iter_members(container):
        if not isinstance(value, list):
            yield indent + _format_member(name, value)
            continue
        if depth + 2 > max_nesting:
            raise build_nesting_error(max_nesting)
        label = f"{indent}{name}:" if name else f"{indent}*"  # A dash bullet could be parsed as a minus sign.
        members = list(iter_members(value))
        if any(isinstance(member, list) for _, member in members):
            yield label
            yield from _render_lines(value, depth + 1, max_nesting)
        else:
            yield f"{label} {CELL_SEPARATOR.join(_format_member(*member) for member in members)}".rstrip()


def _format_member(name: str, value: str | bool | None) -> str:
    return f"{name}: {_format_scalar(value)}" if name else _format_scalar(value)


def _format_scalar(value: str | bool | None) -> str:
    if not isinstance(value, str):
        return _CONSTANTS[value]
    return "[binary data]" if len(value) > _MAX_BASE64_LENGTH and _BASE64.fullmatch(value) else value
