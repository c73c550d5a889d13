"""A loaded schema: its views, version, business key and validation."""

import copy
import hashlib
import json
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from strictstream.core.context import Context
from strictstream.core.json_codec import NestingError, check_value_depth
from strictstream.core.outcome import Problem, Reason
from strictstream.schema.backend import ValidationBackend, ValidationResult, build_mismatch, build_pointer
from strictstream.schema.coercion import CoercionError, compile_coercer
from strictstream.schema.fields import Kind
from strictstream.schema.keys import KeyDefinition
from strictstream.schema.model_view import build_field_tree, build_model_schema, collect_titles, unwrap_nullable
from strictstream.schema.nodes import Node, make_nullable, walk_nodes
from strictstream.schema.normalizer import normalize_schema
from strictstream.schema.rules.base import Invalid
from strictstream.schema.rules.custom import Check
from strictstream.schema.rules.engine import RuleEngine
from strictstream.schema.rules.printed import NO_TERMS, PrintedTerms
from strictstream.schema.rules.runner import ValidatorRunner

_MAX_CACHED_SUBSETS = 256


class Schema:
    """Created by `load_schema`. Compared and hashed by identity, so that it can be a cache key."""

    def __init__(self, name: str, backend: ValidationBackend, model: type[BaseModel] | None = None) -> None:
        self.name = name
        self.model = model
        self.json_schema = backend.json_schema
        self.normalized = normalize_schema(backend.json_schema)
        self.version = _compute_version(self.normalized)
        self.root = build_field_tree(
            self.normalized, self.normalized.get("$defs", {}), name, titles=collect_titles(backend.json_schema)
        )
        self.description = self.root.description
        self.model_schema = build_model_schema(self.normalized)
        if self.root.kind not in (Kind.OBJECT, Kind.LIST, Kind.ANY):
            self.model_schema = make_nullable(self.model_schema)
        self._backend = backend
        self._runner = ValidatorRunner(backend.validate_types, "context") if backend.runs_user_code else None
        self._coerce = compile_coercer(self.normalized)
        self._rules = RuleEngine(self.normalized, backend.find_function)
        self.key_definition = KeyDefinition(self.normalized) or None  # None if no field is part of a business key.
        self.rules = self._rules.summary
        self._subsets: dict[frozenset[str], Schema] = {}

    def __repr__(self) -> str:
        return f"<Schema {self.name} {self.version}>"

    async def validate(
        self,
        data: Any,
        printed: PrintedTerms = NO_TERMS,
        *,
        exhaustive: bool = False,
        override_rules: bool = False,
        context: Context | None = None,
    ) -> ValidationResult:
        """Check types, then built-in rules, then custom rules. Raise Unavailable on a custom rule's outage.

        `override_rules` skips the overridable rules.
        """
        try:
            check_value_depth(data)
            data = self._coerce(data)
            runner = self._runner
            result = await runner.call_validator(data, context) if runner else self._backend.validate_types(data)
        except NestingError as error:
            return ValidationResult(data, [build_mismatch(str(error))])
        except CoercionError as error:
            return ValidationResult(data, [build_mismatch(str(error), error.path)])
        except RecursionError, TypeError:
            return ValidationResult(data, [build_mismatch("the answer is nested too deeply, or is not JSON")])
        except (ValueError, AssertionError) as error:
            return ValidationResult(data, [Problem(Reason.VALIDATION, str(error))])
        if result.problems:
            return result

        problems, checks = [], []
        for rule, value, path in self._rules.find_targets(result.data):
            if override_rules and rule.is_overridable:
                continue
            if isinstance(rule, Check):
                checks.append((rule, path))
                continue
            try:
                problems += [_to_problem(invalid, path) for invalid in rule.find_unexplained_problems(value, printed)]
            except ArithmeticError, AttributeError, TypeError, ValueError:  # A custom serializer changed the type.
                problems.append(_to_problem(Invalid(f"holds a value that the rule {rule.name} cannot work with"), path))
        # Custom rules may be slow or billed, so they are skipped for data that already failed.
        for check, path in () if problems and not exhaustive else checks:
            if invalid := await check.check_value(self._backend.get_rule_argument(result, path), context):
                problems.append(_to_problem(invalid, path))
        return ValidationResult(result.data, problems)

    def compute_business_key(self, data: Any) -> str | None:
        """Return the key, which contains document text, or None if it is undefined or `data` lacks a part of it."""
        return self.key_definition.compute_key(data) if self.key_definition else None

    def build_data_schema(self) -> dict[str, Any]:
        """Return the JSON Schema of an event's `data`, with defaults and computed fields."""
        return self._backend.build_data_schema()

    def select_fields(self, names: tuple[str, ...]) -> Schema:
        """Return a view with only the top-level fields in `names`, for prompts. Validate with the full schema."""
        selected = frozenset(names)
        fields = tuple(field for field in self.root.fields if field.name in selected)
        if len(fields) == len(self.root.fields):
            return self
        if selected not in self._subsets:
            if len(self._subsets) >= _MAX_CACHED_SUBSETS:
                del self._subsets[next(iter(self._subsets))]
            full_schema = unwrap_nullable(self.model_schema)
            subset = self._subsets[selected] = copy.copy(self)
            subset._subsets = {}
            subset.root = replace(self.root, fields=fields)
            subset.model_schema = {
                "type": "object",
                "properties": {field.name: full_schema["properties"][field.name] for field in fields},
                "required": [name for name in full_schema.get("required", ()) if name in selected],
                **({"$defs": self.model_schema["$defs"]} if "$defs" in self.model_schema else {}),
            }
        return self._subsets[selected]


def _to_problem(invalid: Invalid, path: tuple[str | int, ...]) -> Problem:
    return Problem(Reason.VALIDATION, str(invalid), build_pointer(path, invalid.field))


def _compute_version(normalized: Node) -> str:
    """Hash the fields, their order, descriptions, annotations and rules, but not titles or `$ref` names."""
    order = [pointer for pointer, _ in walk_nodes(normalized)]
    return hashlib.sha256(json.dumps([normalized, order], sort_keys=True, default=str).encode()).hexdigest()[:6]
