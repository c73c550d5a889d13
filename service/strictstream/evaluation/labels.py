"""Normalize labels and predictions by field kind, so that two spellings of one value compare equal."""

import re
import unicodedata
from collections import defaultdict
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from difflib import get_close_matches
from functools import cache
from typing import Any

from strictstream.core.json_pointer import join_pointer
from strictstream.schema.fields import Field, Kind
from strictstream.text.entities import EntityIndex
from strictstream.text.normalization import fold_text
from strictstream.text.types import Text

_NUMBERS = (Kind.DECIMAL, Kind.NUMBER, Kind.INTEGER)
_PLAIN_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?\s*")
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_TYPE_DESCRIPTIONS = {
    Kind.DATE: "a date such as 2031-12-24",
    Kind.DATETIME: "a time such as 2031-12-24T09:30",
    Kind.BOOLEAN: "true or false",
    Kind.CHOICE: "one of the field's choices",
    Kind.OBJECT: "an object",
    Kind.LIST: "a list",
    Kind.TEXT: "text",
}
_ANY = Field("", Kind.ANY)
_OPEN_LIST = Field("", Kind.LIST, item=_ANY)
_OPEN_SCALARS = {str: Field("", Kind.TEXT), bool: Field("", Kind.BOOLEAN)}
_OPEN_NUMBER = Field("", Kind.NUMBER)
_OPEN_OBJECT = Field("", Kind.OBJECT)
_UNREADABLE = object()


class _SignificantCharacters(dict[int, int | None]):
    """A table for `str.translate` that keeps letters, their marks, digits and currency signs."""

    def __missing__(self, code: int) -> int | None:
        category = unicodedata.category(chr(code))
        self[code] = code if category[0] in "LMN" or category == "Sc" else None
        return self[code]


_SIGNIFICANT = _SignificantCharacters()
_SPLIT_DIGITS = re.compile(r"(?<=\d)[.,/](?=\d)")
_JOINED_DIGITS = re.compile(r"(?<=\d)(?=\d)")


def normalize_text(text: str) -> str:
    return _normalize_case(text).translate(_SIGNIFICANT)


def _normalize_case(text: str) -> str:
    return text.lower() if text.isascii() else fold_text(unicodedata.normalize("NFKC", text)).casefold()


def has_split_number(one: str, other: str) -> bool:
    """For texts that normalize equally: `1.5 kg` differs from `15 kg`, but `5,7 Mill` equals `5, 7 Mill`."""

    def find_offsets(pattern: re.Pattern[str], text: str) -> set[int]:
        found, length, start = set(), 0, 0
        for match in pattern.finditer(text):
            length += len(text[start : match.start()].translate(_SIGNIFICANT))
            start = match.start()
            found.add(length)
        return found

    one, other = _normalize_case(one), _normalize_case(other)
    return any(
        (split := find_offsets(_SPLIT_DIGITS, a)) and split & find_offsets(_JOINED_DIGITS, b)
        for a, b in ((one, other), (other, one))
    )


def resolve_kind(field: Field, value: Any) -> Field:
    """If the schema allows any kind, infer it from `value`."""
    if field.kind is not Kind.ANY:
        return field
    if isinstance(value, dict | list):
        return _OPEN_OBJECT if isinstance(value, dict) else _OPEN_LIST
    return _OPEN_SCALARS.get(type(value), _OPEN_NUMBER)


def get_member(field: Field, name: str) -> Field | None:
    return _index_members(field).get(name) if field.fields else _ANY


def get_item(field: Field) -> Field:
    return field.item or _ANY


@cache
def _index_members(field: Field) -> dict[str, Field]:
    return {inner.name: inner for inner in field.fields}


def normalize_value(field: Field, value: Any) -> Any:
    """Return a hashable canonical value, or None if absent. Raise `ValueError` if `value` is not of the kind."""
    if value is None or (isinstance(value, str) and not value.strip() and value not in field.choices):
        return None
    if isinstance(value, dict | list):
        raise ValueError
    text = str(value).strip()
    if field.kind in _NUMBERS:
        if not _PLAIN_NUMBER.fullmatch(text):
            raise ValueError
        return Decimal(text)
    if field.kind is Kind.DATE:
        return date.fromisoformat(text.removesuffix("T00:00:00").removesuffix(" 00:00:00"))
    if field.kind is Kind.DATETIME:
        return datetime.fromisoformat(text)
    if field.kind is Kind.BOOLEAN:
        if text.lower() not in _BOOLEANS:
            raise ValueError
        return _BOOLEANS[text.lower()]
    if field.kind is Kind.CHOICE:
        return _match_choice(field, value)
    return normalize_text(text) or text


def _match_choice(field: Field, value: Any) -> str:
    if value in field.choices:
        return str(field.choices[field.choices.index(value)])
    matches = [choice for choice in field.choices if normalize_text(str(choice)) == normalize_text(str(value))]
    if len(matches) != 1 or has_split_number(str(matches[0]), str(value)):
        raise ValueError
    return str(matches[0])


class LabelReader:
    """Drop the labels that cannot be scored, and collect a warning for each."""

    def __init__(self, locale: str | None = None) -> None:
        self._entities = EntityIndex(Text(""), locale)
        self._errors: defaultdict[str, list[str]] = defaultdict(list)

    def read_labels(self, root: Field, expected: Any, case: str) -> Any:
        """Return None if no scorable label remains."""
        labels = self._read_value(root, expected, "", case)
        return None if labels is _UNREADABLE or labels == {} else labels

    def list_warnings(self) -> list[str]:
        return [
            f"{error}, so it is not scored in {len(cases):,} case{'s' * (len(cases) > 1)} (first: {cases[0]})"
            for error, listed in self._errors.items()
            if (cases := list(dict.fromkeys(listed)))
        ]

    def _read_value(self, field: Field, label: Any, name: str, case: str) -> Any:
        if label is None:
            return None
        field = resolve_kind(field, label)
        if field.kind is Kind.OBJECT and isinstance(label, dict):
            values = {key: self._read_member(field, key, value, name, case) for key, value in label.items()}
            return {key: value for key, value in values.items() if value is not _UNREADABLE}
        if field.kind is Kind.LIST and isinstance(label, list):
            rows = [self._read_value(get_item(field), row, f"{name}/*", case) for row in label]
            return _UNREADABLE if any(row is _UNREADABLE or row == {} for row in rows) else rows
        if field.kind not in (Kind.OBJECT, Kind.LIST):
            with suppress(ValueError):
                normalize_value(field, label)
                return label
            if isinstance(label, str) and len(candidates := self._parse_localized(field, label)) == 1:
                return str(candidates[0])
        expected = _TYPE_DESCRIPTIONS.get(field.kind, "a number such as 1234.50")
        self._errors[f"the label {name} is not {expected}"].append(case)
        return _UNREADABLE

    def _read_member(self, field: Field, key: str, label: Any, parent: str, case: str) -> Any:
        name = join_pointer(parent, key)
        if inner := get_member(field, key):
            return self._read_value(inner, label, name, case)
        self._errors[f"the label {name} names no field of the schema{_format_suggestion(field, key)}"].append(case)
        return _UNREADABLE

    def _parse_localized(self, field: Field, label: str) -> tuple[object, ...]:
        if field.kind is Kind.DATE:
            return self._entities.parse_date(label)
        return self._entities.parse_amount(label) if field.kind in _NUMBERS else ()


@cache
def _format_suggestion(field: Field, key: str) -> str:
    matches = get_close_matches(key.strip().lower(), _index_members(field), n=1)
    return f" (did you mean {matches[0]}?)" if matches else ""
