"""The rule that calls a user-defined function."""

from annotationlib import Format
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from inspect import signature
from typing import Any

from strictstream.core.context import Context
from strictstream.schema.rules.base import Invalid, Rule
from strictstream.schema.rules.runner import ValidatorRunner

# Set during JSON Schema generation, because a schema can refer to a function only by name.
named_functions: ContextVar[dict[str, Callable[[Any], Any]]] = ContextVar("named_functions")


def _find_context_parameter(function: Callable[..., Any]) -> str | None:
    try:
        parameters = list(signature(function, annotation_format=Format.FORWARDREF).parameters.values())
    except TypeError, ValueError:  # Some built-in functions have no signature.
        return None
    if len(parameters) < 2 or (second := parameters[1]).kind not in (second.POSITIONAL_OR_KEYWORD, second.KEYWORD_ONLY):
        return None
    return second.name if second.default is second.empty or second.name == "context" else None


@dataclass(frozen=True)
class Check(Rule):
    """A sync or async `function` that rejects a value by raising ValueError or `Invalid`, or returning False.

    Its second parameter, if that has no default or is named `context`, receives the record's context.
    With `overridable`, a reviewer may publish a rejected value by giving a reason.
    """

    name = "python"
    function: Callable[..., Any]
    overridable: bool = False

    @property
    def is_overridable(self) -> bool:
        return self.overridable

    def as_json(self) -> dict[str, Any]:
        functions = named_functions.get({})
        name = getattr(self.function, "__name__", type(self.function).__name__)
        while functions.setdefault(name, self.function) != self.function:
            name += "'"
        return {"rule": self.name, "function": name} | ({"overridable": True} if self.overridable else {})

    @cached_property
    def _runner(self) -> ValidatorRunner:
        return ValidatorRunner(self.function, _find_context_parameter(self.function))

    async def check_value(self, value: Any, context: Context | None = None) -> Invalid | None:
        try:
            result = await self._runner.call_validator(value, context)
        except Invalid as invalid:
            return invalid
        except (ValueError, AssertionError) as error:
            return Invalid(str(error) or "is not valid")
        if isinstance(result, Invalid):
            return result
        return Invalid(f"fails the check {self.as_json()['function']}") if result is False else None
