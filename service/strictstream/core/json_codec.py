"""The strict JSON decoder: a nesting limit, exact numbers, and no NaN, conflicting keys or lone surrogates."""

import json
import re
from collections.abc import Callable
from decimal import Decimal
from itertools import accumulate
from typing import Any, NoReturn

MAX_DEPTH = 64

_MAX_EXPONENT_DIGITS = 3
_STRING_OR_SCALARS = re.compile(r'"(?:[^"\\]++|\\.?)*+"?|[^"\[\]{}]++', re.DOTALL)
_DEPTH_CHANGES = {"[": 1, "{": 1, "]": -1, "}": -1}
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_WHITESPACE = " \t\r\n"


class NestingError(ValueError):
    def __init__(self, max_depth: int) -> None:
        super().__init__(f"the JSON is nested more than {max_depth} levels deep")


def build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Raises ValueError for a duplicate key whose values differ."""
    members = dict(pairs)
    if len(members) < len(pairs):
        for key, value in pairs:
            if members[key] != value:
                raise ValueError(f'the key "{key}" is given twice, with different values')
    return members


def _parse_decimal(text: str) -> Decimal:
    if len(text.lower().partition("e")[2].lstrip("+-")) > _MAX_EXPONENT_DIGITS:
        raise ValueError("a number is out of range")
    return Decimal(text)


def _reject_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number: write null for an absent value")


class JsonDecoder:
    """Raises NestingError past `max_depth`, json.JSONDecodeError for bad syntax, and ValueError for a bad value."""

    def __init__(
        self,
        *,
        max_depth: int = MAX_DEPTH,
        parse_float: Callable[[str], Any] = _parse_decimal,
        parse_int: Callable[[str], Any] = int,
        parse_constant: Callable[[str], Any] = _reject_constant,
        parse_object: Callable[[list[tuple[str, Any]]], Any] = build_object,
        allow_control_characters: bool = False,
        allow_lone_surrogates: bool = False,
    ) -> None:
        self._max_depth = max_depth
        self._allow_lone_surrogates = allow_lone_surrogates
        self._decoder = json.JSONDecoder(
            parse_float=parse_float,
            parse_int=parse_int,
            parse_constant=parse_constant,
            object_pairs_hook=parse_object,
            strict=not allow_control_characters,
        )

    def decode(self, text: str) -> Any:
        value, end = self.decode_at(text, len(text) - len(text.lstrip(_WHITESPACE)))
        if remainder := text[end:].lstrip(_WHITESPACE):
            raise json.JSONDecodeError("Extra data", text, len(text) - len(remainder))
        return value

    def decode_at(self, text: str, start: int) -> tuple[Any, int]:
        """Returns the value that begins at index `start`, and the index after it."""
        # Depth is measured only over the parsed prefix: brackets after a syntax error may be prose.
        try:
            value, end = self._decoder.raw_decode(text, start)
        except RecursionError:
            raise NestingError(self._max_depth) from None
        except json.JSONDecodeError as error:
            check_text_depth(text[start : error.pos], self._max_depth)
            raise
        check_text_depth(text[start:end], self._max_depth)
        if not self._allow_lone_surrogates and _SURROGATE_ESCAPE.search(text, start, end):
            try:
                json.dumps(value, ensure_ascii=False, default=str).encode()
            except UnicodeEncodeError:
                raise ValueError("a string contains an unpaired surrogate escape") from None
        return value, end


decode_json = JsonDecoder().decode


def check_text_depth(text: str, max_depth: int) -> None:
    """Raises NestingError if the brackets outside the strings of `text` nest deeper than `max_depth`."""
    if text.count("[") + text.count("{") > max_depth:
        brackets = _STRING_OR_SCALARS.sub("", text)
        if max(accumulate(map(_DEPTH_CHANGES.__getitem__, brackets)), default=0) > max_depth:
            raise NestingError(max_depth)


def check_value_depth(value: Any, max_depth: int = MAX_DEPTH) -> None:
    """Raises NestingError if the dicts and lists of a decoded `value` nest deeper than `max_depth`."""
    containers = [value] if isinstance(value, dict | list) else []
    for _ in range(max_depth):
        containers = [
            member
            for container in containers
            for member in (container.values() if isinstance(container, dict) else container)
            if isinstance(member, (dict, list))
        ]
        if not containers:
            return
    raise NestingError(max_depth)
