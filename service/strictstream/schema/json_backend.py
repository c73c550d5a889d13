"""The validation backend for JSON Schemas."""

import copy
from collections.abc import Callable
from functools import reduce
from operator import getitem
from typing import Any

import jsonschema_rs

from strictstream.core.errors import SettingsError
from strictstream.core.outcome import Problem
from strictstream.schema.backend import MISSING_VALUE, ValidationResult, build_mismatch, build_pointer
from strictstream.schema.coercion import is_plain_decimal
from strictstream.schema.rules.engine import ValuePath

_DRAFTS = {
    "2020-12": "https://json-schema.org/draft/2020-12/schema",
    "2019-09": "https://json-schema.org/draft/2019-09/schema",
    "draft-07": "http://json-schema.org/draft-07/schema#",
    "draft-06": "http://json-schema.org/draft-06/schema#",
    "draft-04": "http://json-schema.org/draft-04/schema#",
}
_TYPE_KEYWORDS = {"type", "properties", "patternProperties", "items", "enum", "const"}
_SCHEMA_KEYWORDS = _TYPE_KEYWORDS | {"$schema", "$ref", "anyOf", "oneOf", "allOf"}


class JsonSchemaBackend:
    runs_user_code = False

    def __init__(self, json_schema: Any, find_function: Callable[[str], Callable[[Any], Any]]) -> None:
        if not isinstance(json_schema, dict) or not json_schema.keys() & _SCHEMA_KEYWORDS:
            raise SettingsError('it is not a JSON Schema; expected {"type": "object", "properties": {...}}')
        self.json_schema = json_schema
        self.find_function = find_function
        self.draft, self._validator = _compile_validator(json_schema)

    def build_data_schema(self) -> dict[str, Any]:
        return {**self.json_schema, "$schema": self.draft}

    def validate_types(self, data: Any, context: dict[str, str] | None = None) -> ValidationResult:
        if self._validator.is_valid(data):
            return ValidationResult(data, [])
        return ValidationResult(data, [_to_problem(error) for error in self._validator.iter_errors(data)])

    def get_rule_argument(self, result: ValidationResult, path: ValuePath) -> Any:
        # A copy, so that a rule cannot mutate the validated data.
        return copy.deepcopy(reduce(getitem, path, result.data))


def _compile_validator(json_schema: dict[str, Any]) -> tuple[str, jsonschema_rs.Validator]:
    """Return the draft and its validator: the draft in `$schema`, or else the newest that accepts the schema."""
    declared_draft = str(json_schema.get("$schema", ""))
    if "draft-03" in declared_draft:
        raise SettingsError("draft 3 is not supported; use draft 4 or later")
    errors = []
    for draft in [uri for name, uri in _DRAFTS.items() if name in declared_draft] or _DRAFTS.values():
        try:
            return draft, jsonschema_rs.validator_for(
                {**json_schema, "$schema": draft},
                validate_formats=True,
                formats={"decimal": lambda text: bool(is_plain_decimal(text)), **_BACKPORTED_FORMATS},
                offline=True,
            )
        except jsonschema_rs.ValidationError as error:
            location = f" at {build_pointer(error.instance_path)}" if error.instance_path else ""
            errors.append(f"it is not a valid JSON Schema{location}: {error.message[:300]}")
        except (jsonschema_rs.ReferencingError, ValueError) as error:
            errors.append(f"it is not a valid JSON Schema: {str(error)[:300]}")
    if "retriev" in errors[0].lower():
        raise SettingsError(f"an external $ref is never fetched: copy its target to $defs ({errors[0]})")
    raise SettingsError(errors[0])


# Older drafts do not define these formats, and would accept any string.
_BACKPORTED_FORMATS = {
    name: jsonschema_rs.validator_for({"format": name}, validate_formats=True).is_valid
    for name in ("date", "time", "duration", "uuid")
}


def _to_problem(error: jsonschema_rs.ValidationError) -> Problem:
    if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Required):
        return build_mismatch(MISSING_VALUE, [*error.instance_path, error.kind.property])
    message = error.message if len(error.message) < 400 else f"{error.message[:150]} … {error.message[-200:]}"
    return build_mismatch(message, error.instance_path)
