"""The rule base class. Rules serialize to `x-rules`, so both validation backends share one engine."""

from collections.abc import Iterable
from typing import Any, ClassVar

from pydantic import ConfigDict, GetJsonSchemaHandler, TypeAdapter
from pydantic_core import CoreSchema

from strictstream.schema.nodes import RULES, Node
from strictstream.schema.rules.printed import PrintedTerms


class Invalid(ValueError):
    """A validation failure. `message` tells a model or a reviewer what to fix.

    `field` is a key, or a path such as "line_items/0/amount", relative to the validated value.
    """

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(message)
        self.field = field


class Rule:
    """Subclasses are frozen dataclasses, whose fields are the rule's options in `x-rules`."""

    name: ClassVar[str]
    value_type: ClassVar[str]  # The JSON type that the rule applies to.
    __pydantic_config__ = ConfigDict(extra="forbid")

    @property
    def is_overridable(self) -> bool:
        """Whether a reviewer may publish values that fail this rule, as the document prints them."""
        return True

    def find_problems(self, value: Any) -> Iterable[Invalid]:
        """Yield the failures of `value`, which is non-null, type-checked and in event form."""
        raise NotImplementedError

    def find_unexplained_problems(self, value: Any, printed: PrintedTerms) -> Iterable[Invalid]:
        """Yield the failures of `value` that no term in `printed` explains."""
        return self.find_problems(value)

    def validate_options(self, node: Node) -> None:
        """Raise ValueError if an option names a field that `node` lacks or that has the wrong type."""

    def as_json(self) -> dict[str, Any]:
        return {"rule": self.name, **TypeAdapter(type(self)).dump_python(self, mode="json", exclude_defaults=True)}

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        json_schema = handler(schema)
        return {**json_schema, RULES: [*json_schema.get(RULES, ()), self.as_json()]}
