"""The field tree: the view of a schema that prompts, grammars, grounding and review forms use."""

from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import Any

from strictstream.core.json_pointer import split_pointer

CENTS = "cents"
MANTISSA = "mantissa"  # The unit of an extracted number whose scale is in a sibling field.


class Kind(StrEnum):
    TEXT = "text"
    DATE = "date"
    DATETIME = "datetime"
    DECIMAL = "decimal"  # A string in the event, so that money stays exact.
    NUMBER = "number"
    INTEGER = "integer"
    BOOLEAN = "boolean"
    CHOICE = "choice"
    OBJECT = "object"
    LIST = "list"
    ANY = "any"  # A union, a free-form object or a recursive reference: the type depends on the value.


class Provenance(StrEnum):
    """How a value relates to the document, which selects its check. The docs call it the field's kind."""

    EXTRACTED = "extracted"  # Occurs in the text.
    NORMALIZED = "normalized"  # A span converts to it under the field's unit or format.
    GENERATED = "generated"  # Written or chosen by the model; only the schema checks it.


@dataclass(frozen=True, slots=True, eq=False)
class Field:
    """A node of the field tree. Compared and hashed by identity, so that it can be a cache key."""

    name: str
    kind: Kind
    description: str = ""
    required: bool = False  # The key must be present.
    nullable: bool = False
    provenance: Provenance = Provenance.EXTRACTED  # Enums and booleans are EXTRACTED unless marked, but have no span.
    unit: str | None = None  # A normalized field's unit or format, such as "cents", "kg" or "phone".
    sentinels: tuple[str, ...] = ()  # Lowercase values that the description defines as "not stated".
    currency: bool = False  # An ISO 4217 code, which a document may give as a symbol or a name.
    choices: tuple[Any, ...] = ()
    fields: tuple[Field, ...] = ()  # An object's properties, in schema order.
    item: Field | None = None  # A list's item.
    default: Any = None  # The event's value for an omitted key; it need not occur in the document.
    title: str = ""  # Empty if it only repeats the name.
    is_verbatim: bool = False  # Marked as extracted, described as copied, or in the business key: never reformatted.

    def is_sentinel(self, value: object) -> bool:
        """Whether the description defines `value` as "not stated", which the checks treat as null."""
        return bool(self.sentinels) and str(value).strip().lower() in self.sentinels

    @property
    def derived(self) -> bool:
        """Whether the field is generated, and so exempt from grounding."""
        return self.provenance is Provenance.GENERATED


@lru_cache(maxsize=4096)
def resolve_field(field: Field, pointer: str) -> Field:
    """Return the descendant of `field` at `pointer`, or its deepest known ancestor."""
    for step in split_pointer(pointer):
        field = field.item or next((inner for inner in field.fields if inner.name == step), field)
    return field
