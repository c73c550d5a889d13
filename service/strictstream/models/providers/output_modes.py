"""Selects the strongest output mode that a provider supports for a constraint."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal
from weakref import WeakKeyDictionary

import jsonschema_rs
import orjson
import structlog

from strictstream.core.errors import SettingsError
from strictstream.models.call import Choice, Constraint, Grammar, JsonShape, Regex, quote_gbnf
from strictstream.models.providers.profiles import Method
from strictstream.models.settings import ModelSettings
from strictstream.schema.transform import transform_schema

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class OutputMode:
    kind: Method | Literal["grammar", "regex", "choice"]
    value: Any = None  # A schema is pre-serialized, which saves CPU and keeps server cache keys stable.
    name: str = ""
    restore: Callable[[Any], Any] = lambda data: data
    wrapped: bool = False  # The reply is {"value": ...}, for a server that supports only schemas.
    fallback_reason: str | None = None
    is_valid: Callable[[Any], bool] | None = None  # Validates against `value`, the schema that the server enforces.


_FREE_TEXT = OutputMode("text")


class OutputModeSelector:
    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._profile = settings.profile
        self._method = settings.output_method
        self._cache: WeakKeyDictionary[JsonShape, OutputMode] = WeakKeyDictionary()

    def select_mode(self, constraint: Constraint | None) -> OutputMode:
        match constraint:
            case Grammar(gbnf):
                if not self._profile.grammar_field:
                    raise SettingsError(f"{self._settings.provider} takes no grammar; vllm, sglang and llamacpp do")
                return OutputMode("grammar", gbnf)
            case JsonShape():
                return self._select_json_mode(constraint)
            case Regex() | Choice():
                return self._select_text_mode(constraint)
        return _FREE_TEXT

    def _select_json_mode(self, shape: JsonShape, *, wrapped: bool = False) -> OutputMode:
        if shape not in self._cache:
            self._cache[shape] = self._build_json_mode(shape, wrapped)
        return self._cache[shape]

    def _build_json_mode(self, shape: JsonShape, wrapped: bool) -> OutputMode:
        if self._method in ("json", "text"):
            return OutputMode(self._method, wrapped=wrapped)
        transformed = transform_schema(shape.json_schema, self._settings.dialect)
        if transformed.json_schema is None:
            method, reason = self._profile.fallback, transformed.unsupported_reason
            log.warning(
                "weaker method for schema", model=self._settings.model, schema=shape.name, method=method, reason=reason
            )
            return OutputMode(method, wrapped=wrapped, fallback_reason=reason)
        name = re.sub(r"[^A-Za-z0-9_-]", "_", shape.name)[:64] or "answer"
        schema = orjson.Fragment(orjson.dumps(transformed.wire_schema))
        is_valid = _compile_validator(transformed.json_schema)
        return OutputMode(self._method, schema, name, transformed.restore, wrapped, is_valid=is_valid)

    def _select_text_mode(self, constraint: Regex | Choice) -> OutputMode:
        profile = self._profile
        supports_regex = profile.regex_field or profile.typed_format
        if isinstance(constraint, Regex):
            if supports_regex:
                return OutputMode("regex", constraint.pattern)
        elif profile.choice_field:
            return OutputMode("choice", constraint.options)
        elif profile.grammar_field:
            return OutputMode("grammar", "root ::= " + " | ".join(map(quote_gbnf, constraint.options)))
        elif supports_regex:
            return OutputMode("regex", "(" + "|".join(map(re.escape, constraint.options)) + ")")
        if self._method in ("json", "text"):
            return _FREE_TEXT
        return self._select_json_mode(_wrap_in_schema(constraint), wrapped=True)


def _compile_validator(json_schema: dict[str, Any]) -> Callable[[Any], bool]:
    try:
        return jsonschema_rs.validator_for(json_schema, validate_formats=False).is_valid
    except ValueError, jsonschema_rs.ReferencingError:  # Such as a pattern in another regex dialect.
        return lambda _: True


@lru_cache(maxsize=256)
def _wrap_in_schema(constraint: Regex | Choice) -> JsonShape:
    if isinstance(constraint, Regex):
        rule: dict[str, Any] = {"pattern": f"^({constraint.pattern.removeprefix('^').removesuffix('$')})$"}
    else:
        rule = {"enum": list(constraint.options)}
    value = {"type": "string", **rule}
    return JsonShape("answer", {"type": "object", "properties": {"value": value}, "required": ["value"]})


def unwrap_value(text: str) -> str | None:
    try:
        value = orjson.loads(text)["value"]
    except ValueError, LookupError, TypeError:
        return None
    return value if isinstance(value, str) else None
