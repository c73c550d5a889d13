"""Annotations for Pydantic models. Each emits the equivalent `x-` keyword of JSON Schema."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, GetJsonSchemaHandler
from pydantic_core import CoreSchema

from strictstream.schema import nodes
from strictstream.schema.rules.base import Rule
from strictstream.schema.rules.custom import Check
from strictstream.schema.rules.values import ValidIban, ValidVatNumber


@dataclass(frozen=True)
class _Annotation:
    keyword: str
    value: bool | str = True

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {**handler(schema), self.keyword: self.value}


@dataclass(frozen=True)
class Unit:
    """Marks a field as normalized to a unit or format: `Annotated[int, Unit("cents")]`."""

    name: str

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {**handler(schema), nodes.UNIT: self.name}


T = TypeVar("T")

Derived = Annotated[T, _Annotation(nodes.DERIVED)]
"""Generated or computed by the model, and exempt from grounding."""

Generated = Annotated[T, _Annotation(nodes.KIND, "generated")]
"""The same as `Derived`."""

Normalized = Annotated[T, _Annotation(nodes.KIND, "normalized")]
"""Converted from a span of the document. A converter or the verifier must find that span."""

Extracted = Annotated[T, _Annotation(nodes.KIND, "extracted")]
"""Must occur in the document, whatever its name and description suggest."""

BusinessKey = Annotated[T, _Annotation(nodes.BUSINESS_KEY)]
"""Part of the business key, which identifies duplicates of a document whose text differs."""

KeyQualifier = Annotated[T, _Annotation(nodes.BUSINESS_KEY, nodes.KEY_QUALIFIER)]
"""Part of the business key unless it is null or its default, so that adding one leaves stored keys valid."""

Currency = Annotated[str, _Annotation(nodes.CURRENCY)]
"""An ISO 4217 code, which the document may give as a symbol or a name."""

Iban = Annotated[str, ValidIban()]
VatNumber = Annotated[str, ValidVatNumber()]


def checked_by[M: BaseModel](*rules: Rule | Callable[..., Any]) -> Callable[[type[M]], type[M]]:
    """Attach `rules` to a model and its subclasses. A function receives the model instance."""

    def add_rules(model: type[M]) -> type[M]:
        added = [rule if isinstance(rule, Rule) else Check(rule) for rule in rules]
        model.__strictstream_rules__ = (*get_model_rules(model), *added)  # type: ignore[attr-defined]
        return model

    return add_rules


def get_model_rules(model: type[BaseModel]) -> tuple[Rule, ...]:
    return getattr(model, "__strictstream_rules__", ())
