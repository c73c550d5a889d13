"""The validation backend for Pydantic models."""

from collections.abc import Callable, Iterator
from contextvars import copy_context
from typing import Any, cast

import orjson
from pydantic import AliasChoices, BaseModel, PydanticUserError, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode
from pydantic_core import ErrorDetails, core_schema

from strictstream.core.errors import SettingsError
from strictstream.core.outcome import Problem, Reason
from strictstream.schema.annotations import get_model_rules
from strictstream.schema.backend import MISSING_VALUE, ValidationResult, build_mismatch, build_pointer
from strictstream.schema.nodes import OMITTED, RULES
from strictstream.schema.rules.base import Invalid
from strictstream.schema.rules.custom import named_functions
from strictstream.schema.rules.engine import ValuePath

_DECIMAL_LIMITS = ("gt", "ge", "lt", "le", "multiple_of", "max_digits", "decimal_places")


class PydanticBackend:
    def __init__(self, model: type[BaseModel]) -> None:
        self._model = model
        self._functions: dict[str, Callable[[Any], Any]] = {}
        self.json_schema = copy_context().run(self._generate_schema, "validation")
        self.runs_user_code = _has_user_code(model.__pydantic_core_schema__)

    def _generate_schema(self, mode: JsonSchemaMode) -> dict[str, Any]:
        named_functions.set(self._functions)
        try:
            return self._model.model_json_schema(schema_generator=_SchemaGenerator, mode=mode)
        except PydanticUserError as error:
            raise SettingsError(error.message.splitlines()[0]) from None

    def build_data_schema(self) -> dict[str, Any]:
        return copy_context().run(self._generate_schema, "serialization")

    def find_function(self, name: str) -> Callable[[Any], Any]:
        if name not in self._functions:
            raise ValueError("in a Pydantic model, attach a function with checked_by or Check")
        return self._functions[name]

    def validate_types(self, data: Any, context: dict[str, str] | None = None) -> ValidationResult:
        try:
            # In JSON mode, a strict model also accepts a date as a string.
            instance = self._model.model_validate_json(orjson.dumps(data), context=context, by_alias=True, by_name=True)
        except ValidationError as error:
            return ValidationResult(data, [_to_problem(details, data) for details in error.errors(include_url=False)])
        return ValidationResult(instance.model_dump(mode="json", by_alias=True), [], instance)

    def get_rule_argument(self, result: ValidationResult, path: ValuePath) -> Any:
        value = result.instance
        for step in path:
            value = getattr(value, "root", value) if getattr(value, "__pydantic_root_model__", False) else value
            if isinstance(value, BaseModel):
                names = {field.serialization_alias: name for name, field in type(value).model_fields.items()}
                value = getattr(value, names.get(str(step), str(step)))
            elif isinstance(value, dict):
                value = {str(key): member for key, member in value.items()}[str(step)]
            else:
                value = list(value)[step] if isinstance(step, int) else getattr(value, step)
        return value


class _SchemaGenerator(GenerateJsonSchema):
    def decimal_schema(self, schema: core_schema.DecimalSchema) -> dict[str, Any]:
        limits = [limit for limit in _DECIMAL_LIMITS if schema.get(limit) is not None]
        return {"type": "string", "format": "decimal", **({OMITTED: limits} if limits else {})}

    def model_schema(self, schema: core_schema.ModelSchema) -> dict[str, Any]:
        json_schema = super().model_schema(schema)
        if rules := get_model_rules(schema["cls"]):
            json_schema[RULES] = [*json_schema.get(RULES, ()), *(rule.as_json() for rule in rules)]
        return json_schema

    def model_fields_schema(self, schema: core_schema.ModelFieldsSchema) -> dict[str, Any]:
        """Use serialization aliases, so that model output, evidence and corrections share one set of keys."""
        fields = {}
        for name, field in schema["fields"].items():
            event_name, alias = field.get("serialization_alias", name), field.get("validation_alias")
            accepted = AliasChoices(name).convert_to_aliases() + (alias if isinstance(alias, list) else [[alias]])
            if [event_name] not in accepted:
                raise SettingsError(f"{name} has only a serialization alias: use alias={event_name!r}")
            fields[name] = field | {"validation_alias": event_name}
        return super().model_fields_schema(cast(core_schema.ModelFieldsSchema, {**schema, "fields": fields}))


def _has_user_code(schema: Any) -> bool:
    """Return whether validation calls a user-defined function, which may block on I/O."""
    return any(not module.startswith(("pydantic.", "pydantic_core.")) for module in _iter_called_modules(schema))


def _iter_called_modules(schema: Any) -> Iterator[str]:
    if isinstance(schema, list | tuple):
        for member in schema:
            yield from _iter_called_modules(member)
    elif isinstance(schema, dict):
        if callable(function := schema.get("function")):
            yield getattr(function, "__module__", None) or ""
        for keyword in ("default_factory", "discriminator", "missing"):
            if callable(function := schema.get(keyword)) and function not in (list, dict, set, tuple):
                yield getattr(function, "__module__", None) or ""
        if schema.get("post_init") or schema.get("computed_fields") or schema.get("custom_init"):
            yield ""
        for keyword, member in schema.items():
            if keyword != "metadata":
                yield from _iter_called_modules(member)


def _to_problem(details: ErrorDetails, data: Any) -> Problem:
    # Pydantic's error locations also include union member names, which are not in the data.
    path: list[str | int] = []
    for step in details["loc"]:
        if (isinstance(data, dict) and step in data) or (isinstance(data, list) and step in range(len(data))):
            path.append(step)
            data = data[step]  # type: ignore[index]
    if details["type"] == "missing":
        return build_mismatch(MISSING_VALUE, [*path, *details["loc"][-1:]])
    error = details.get("ctx", {}).get("error")
    if details["type"] in ("value_error", "assertion_error"):
        field = error.field if isinstance(error, Invalid) else ""
        return Problem(Reason.VALIDATION, str(error or details["msg"]), build_pointer(path, field))
    is_builtin_error = details["type"] in core_schema.ErrorType.__args__  # type: ignore[attr-defined]
    reason = Reason.SCHEMA_MISMATCH if is_builtin_error else Reason.VALIDATION
    return Problem(reason, details["msg"], build_pointer(path))
