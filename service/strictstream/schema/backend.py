"""The type validation interface that Pydantic models and JSON Schemas both implement."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol

from strictstream.core.json_pointer import join_pointer
from strictstream.core.outcome import Problem, Reason
from strictstream.schema.rules.engine import ValuePath

MISSING_VALUE = "is required, but was not found"


@dataclass(frozen=True, slots=True)
class ValidationResult:
    data: Any  # In event form if `problems` is empty; otherwise possibly uncoerced.
    problems: list[Problem]
    instance: Any = None  # The Pydantic model instance, for custom rules.


class ValidationBackend(Protocol):
    json_schema: dict[str, Any]
    runs_user_code: bool

    def build_data_schema(self) -> dict[str, Any]: ...

    def find_function(self, name: str, /) -> Callable[[Any], Any]: ...

    def validate_types(self, data: Any, context: dict[str, str] | None = None) -> ValidationResult: ...

    def get_rule_argument(self, result: ValidationResult, path: ValuePath) -> Any:
        """Return the argument that a custom rule receives for the value at `path`."""


def build_pointer(path: Iterable[str | int], field: str = "") -> str:
    pointer = reduce(join_pointer, path, "")
    return f"{pointer}/{field.lstrip('/')}" if field else pointer


def build_mismatch(message: str, path: Iterable[str | int] = ()) -> Problem:
    return Problem(Reason.SCHEMA_MISMATCH, message, build_pointer(path))
