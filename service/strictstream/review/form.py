"""Format a schema's values for a form, and parse the form's input back to values."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from strictstream.core import json_pointer
from strictstream.core.json_codec import decode_json
from strictstream.core.outcome import Problem, Reason
from strictstream.schema.fields import Field, Kind
from strictstream.text.entities import EntityIndex

NUMERIC = (Kind.DECIMAL, Kind.NUMBER, Kind.INTEGER)
_AS_JSON = (Kind.BOOLEAN, Kind.CHOICE, Kind.ANY)
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,40}(\.[0-9]{1,40})?")
_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


def format_value(node: Field, value: Any) -> str:
    """Format `value` for an input. A draft is unvalidated, so `value` may have any type."""
    if value is None:
        return ""
    if isinstance(value, str) and node.kind not in _AS_JSON:
        return value
    if isinstance(value, float) and node.kind in NUMERIC:
        return format(Decimal(str(value)), "f")
    return json.dumps(value, ensure_ascii=False, indent=1 if node.kind is Kind.ANY else None)


def list_options(node: Field) -> list[tuple[str, str]]:
    """Return the (value, label) options of a choice or boolean field."""
    if node.kind is Kind.BOOLEAN:
        return [("true", "yes"), ("false", "no")]
    return [(format_value(node, choice), str(choice)) for choice in node.choices if choice is not None]


def find_field(root: Field, pointer: str) -> Field | None:
    found: Field | None = root
    for step in json_pointer.split_pointer(pointer):
        if found is not None:
            found = found.item or next((inner for inner in found.fields if inner.name == step), None)
    return found


def list_candidates(kind: Kind, text: str, entities: EntityIndex) -> list[str]:
    """Return every interpretation of a date or number in `text`, in the events' canonical format."""
    if kind is Kind.DATE:
        return [text] if _ISO_DATE.fullmatch(text) else [day.isoformat() for day in entities.parse_date(text)]
    amounts = list(entities.parse_amount(text))
    # The form displays plain decimals, so for a German document the input 1.250 is ambiguous.
    if _PLAIN_NUMBER.fullmatch(text) and Decimal(text) not in amounts:
        amounts.append(Decimal(text))
    integers = [amount for amount in amounts if kind is Kind.INTEGER and amount % 1 == 0]
    return [format(amount, "f") for amount in integers or amounts]


@dataclass(slots=True)
class ParsedForm:
    data: Any = None
    problems: list[Problem] = field(default_factory=list)  # Unparsable entries; their values are None.
    candidates: dict[str, list[str]] = field(default_factory=dict)  # For entries that are not in canonical format.


def parse_form(root: Field, entries: Any, exact: Collection[str], entities: EntityIndex) -> ParsedForm:
    """`entries` has the data's shape with string leaves; `exact` lists the pointers already in canonical format."""
    parsed = ParsedForm()

    def parse_node(node: Field, entry: Any, pointer: str) -> Any:
        if node.kind is Kind.OBJECT:
            given = entry if isinstance(entry, dict) else {}
            inner = {
                f.name: parse_node(f, given.get(f.name), json_pointer.join_pointer(pointer, f.name))
                for f in node.fields
            }
            return None if pointer and _is_optional(node) and _is_blank(given) else inner
        if node.item is not None:
            rows = list(entry) if isinstance(entry, list) else []
            while rows and _is_blank(rows[-1]):
                rows.pop()
            if not rows and entry is None and _is_optional(node):
                return None
            return [
                parse_node(node.item, row, json_pointer.join_pointer(pointer, index)) for index, row in enumerate(rows)
            ]
        if node.kind is Kind.TEXT and pointer in exact:
            return entry
        text = entry.strip() if isinstance(entry, str) else ""
        if not text:
            return None
        try:
            return parse_leaf(node.kind, text, pointer)
        except ValueError as error:
            parsed.problems.append(Problem(Reason.SCHEMA_MISMATCH, str(error), pointer))
            return None

    def parse_leaf(kind: Kind, text: str, pointer: str) -> Any:
        if kind in _AS_JSON:
            return _parse_json_or_text(text)
        if kind is not Kind.DATE and kind not in NUMERIC:
            return text
        is_canonical = kind in NUMERIC and pointer in exact and _PLAIN_NUMBER.fullmatch(text)
        candidates = [text] if is_canonical else list_candidates(kind, text, entities)
        if candidates != [text]:
            parsed.candidates[pointer] = candidates
        if not candidates:
            raise ValueError("This is not a date." if kind is Kind.DATE else "This is not a number.")
        if len(candidates) > 1:
            raise ValueError(f"This can be read as {' or '.join(candidates)}. Choose one.")
        if kind in (Kind.DATE, Kind.DECIMAL):
            return candidates[0]
        number = Decimal(candidates[0])
        return int(number) if number == number.to_integral_value() else number

    parsed.data = parse_node(root, entries, "")
    return parsed


def compute_changes(root: Field | None, before: Any, after: Any) -> list[tuple[str, Any, Any]]:
    """Return (pointer, old, new) for each changed leaf. Null equals absent, and 12.5 equals 12.50."""
    old, new = dict(json_pointer.iter_leaves(before)), dict(json_pointer.iter_leaves(after))
    return [
        (pointer, old.get(pointer), new.get(pointer))
        for pointer in {**old, **new}
        if not _is_equal(root and find_field(root, pointer), old.get(pointer), new.get(pointer))
    ]


def _is_equal(node: Field | None, one: Any, other: Any) -> bool:
    if node and node.kind in NUMERIC and all(_PLAIN_NUMBER.fullmatch(str(value)) for value in (one, other)):
        return Decimal(str(one)) == Decimal(str(other))
    return bool(one == other)


def _is_optional(node: Field) -> bool:
    return node.nullable or not node.required


def _is_blank(entry: Any) -> bool:
    return not any(str(value or "").strip() for _, value in json_pointer.iter_leaves(entry))


def _parse_json_or_text(text: str) -> Any:
    try:
        return decode_json(text)
    except ValueError as error:
        if text[0] not in "[{":
            return text
        cause = f"{error.msg} on line {error.lineno}" if isinstance(error, json.JSONDecodeError) else error
        raise ValueError(f"This is not valid JSON: {cause}.") from None
