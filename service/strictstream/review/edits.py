"""Parse corrections from the command line: a JSON file of values, and `FIELD=VALUE` assignments."""

import sys
from copy import deepcopy
from pathlib import Path
from typing import Any

from strictstream.core import json_pointer
from strictstream.core.errors import DocumentError, SettingsError
from strictstream.core.json_codec import decode_json
from strictstream.review.form import find_field, parse_form
from strictstream.schema.fields import Field
from strictstream.text.decoding import decode_text
from strictstream.text.entities import EntityIndex


def read_values(path: Path) -> Any:
    """`-` is standard input."""
    try:
        content = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
        if not content.strip():
            raise SettingsError(f"{path} is empty")
        return decode_json(decode_text(content))
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}") from None
    except (ValueError, DocumentError) as error:
        raise SettingsError(f"{path} is not valid JSON: {error}") from None


def reject_unknown_keys(root: Field, given: Any, validated: Any) -> None:
    """Validation drops unknown keys, so a misspelt key would publish its field as missing."""
    for pointer, value in json_pointer.iter_leaves(given):
        if (
            value is not None
            and find_field(root, pointer) is None
            and json_pointer.resolve_pointer(validated, pointer) is None
        ):
            raise SettingsError(f"The schema has no field {pointer[1:]!r}")


def apply_assignment(root: Field, data: Any, assignment: str, entities: EntityIndex) -> Any:
    """Return a copy of `data` with `assignment` applied; the value is parsed as in the editor's form."""
    name, equals, text = assignment.partition("=")
    pointer = "/" + name.strip().strip("/")
    field = find_field(root, pointer)
    if not equals or field is None or field.fields or field.item:
        known = ", ".join(inner.name for inner in root.fields)
        raise SettingsError(f"{assignment!r} does not set one value, as line_items/0/amount=5 does; fields: {known}")
    parsed = parse_form(field, text, (), entities)
    if parsed.problems:
        raise SettingsError(f"{assignment!r}: {parsed.problems[0].message}")

    def set_value(parent: Field, container: Any, steps: list[str]) -> Any:
        if not steps:
            return parsed.data
        step, *rest = steps
        if parent.item is None:
            values = container if isinstance(container, dict) else {}
            return values | {step: set_value(next(f for f in parent.fields if f.name == step), values.get(step), rest)}
        rows = container if isinstance(container, list) else []
        if not step.isdecimal() or int(step) > len(rows):
            raise SettingsError(f"{assignment!r}: rows are numbered from 0, and the next new one is {len(rows)}")
        rows[int(step) : int(step) + 1] = [set_value(parent.item, json_pointer.resolve_pointer(rows, f"/{step}"), rest)]
        return rows

    return set_value(root, deepcopy(data), json_pointer.split_pointer(pointer))
