"""Reads and writes labelled cases, for `eval` and as few-shot examples."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import orjson

from strictstream.core.errors import DocumentError, SettingsError
from strictstream.core.json_codec import MAX_DEPTH, JsonDecoder, build_object
from strictstream.text.decoding import read_text_file

_KEYS = ("id", "text", "file", "expected", "schema")
_SEPARATOR = re.compile(r"[\s,\ufeff\x1a]*")  # Files joined by `cat` keep their byte-order marks.


@dataclass(frozen=True, slots=True)
class Case:
    id: str
    text: str | None = None
    file: Path | None = None  # In place of `text`.
    expected: dict[str, Any] | None = None  # Null means absent; a key that is left out is not labelled.
    schema: str | None = None  # None for the default schema.
    context: dict[str, str] | None = None  # With a `tenant`, the case is an example for that tenant only.


def read_cases(path: Path | str) -> Iterator[Case]:
    """Yield the cases of a JSON Lines file or a JSON array. Fractional labels are parsed as `Decimal`."""
    path = Path(path)
    try:
        content = read_text_file(path)
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    except DocumentError as error:
        raise SettingsError(f"{path}: {error}") from None
    first_lines: dict[str, int] = {}
    for line, entry in _iter_entries(content, path):
        try:
            case = _parse_case(entry, path.parent, default_id=f"line-{line}")
        except ValueError as error:
            raise SettingsError(f"{path}, line {line}: {error}") from None
        if case.id in first_lines:
            raise SettingsError(f"{path}, line {line}: the id {case.id!r} is also on line {first_lines[case.id]}")
        first_lines[case.id] = line
        yield case


def dump_case(case: Case) -> bytes:
    """Serialize `case` as one JSON line, without the newline."""
    entry = {key: value for key in (*_KEYS, "context") if (value := getattr(case, key)) is not None}
    return orjson.dumps(entry, default=_serialize_value)


def _serialize_value(value: object) -> object:
    if isinstance(value, Decimal):
        return orjson.Fragment(str(value))
    if isinstance(value, Path):
        return str(value.absolute())
    raise TypeError(type(value).__name__)


def _iter_entries(content: str, path: Path) -> Iterator[tuple[int, Any]]:
    """Yield (first line number, value) for each JSON value. A value may span several lines."""
    decoder = JsonDecoder(max_depth=MAX_DEPTH + 1)  # A case wraps its `expected` value in one object.
    content = content.rstrip()
    if content.lstrip().startswith("[") and content.endswith("]"):
        content = content[:-1].replace("[", " ", 1)
    line, counted, position = 1, 0, 0
    while (gap := _SEPARATOR.match(content, position)) and gap.end() < len(content):
        line += content.count("\n", counted, gap.end())
        counted = gap.end()
        try:
            entry, position = decoder.decode_at(content, counted)
        except json.JSONDecodeError as error:
            is_truncated = error.pos >= len(content) or error.msg.startswith("Unterminated")
            cause = (
                "the file is cut off" if is_truncated else f"{error.msg} at line {error.lineno}, column {error.colno}"
            )
            raise SettingsError(f"{path}, line {line}: not valid JSON: {cause}") from None
        except ValueError as error:
            raise SettingsError(f"{path}, line {line}: {error}") from None
        yield line, entry


def _parse_case(entry: Any, directory: Path, default_id: str) -> Case:
    if not isinstance(entry, dict):
        raise ValueError('a case is a JSON object, such as {"id": "a", "text": "...", "expected": {...}}')
    entry = build_object([(key.strip().lower(), value) for key, value in entry.items()])
    # Extra keys are allowed, but reject near misses: a misspelt "expected" would leave the case unlabelled.
    for key in entry.keys() - _KEYS:
        if matches := get_close_matches(key, [known for known in _KEYS if known not in entry], n=1, cutoff=0.8):
            raise ValueError(f'unknown key "{key}": did you mean "{matches[0]}"?')
    identifier, text, file, expected, schema = (entry.get(key) for key in _KEYS)
    if (text is None) == (file is None):
        raise ValueError('a case needs either "text" or "file"')
    for key in ("text", "file", "schema"):
        if not isinstance(entry.get(key), str | None):
            raise ValueError(f'"{key}" must be a string')
    if not isinstance(identifier, str | int | Decimal | None):
        raise ValueError('"id" must be a string or a number')
    if not isinstance(expected, dict | None):
        raise ValueError('"expected" must be an object of labels by field name')
    return Case(
        id=default_id if identifier is None else str(identifier),
        text=text,
        file=None if file is None else directory / file.replace("\\", "/"),
        expected=expected,
        schema=schema,
        context=_parse_context(entry.get("context")),
    )


def _parse_context(value: Any) -> dict[str, str] | None:
    """Any value but an object is the user's own note, like other extra keys."""
    if not isinstance(value, dict):
        return None
    return {name: str(member).strip() for name, member in value.items() if member is not None}
