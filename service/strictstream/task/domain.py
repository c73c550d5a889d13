"""The extension point for heuristics that hold for only one kind of document."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import lru_cache

from strictstream.core.errors import SettingsError
from strictstream.schema import Schema
from strictstream.schema.nodes import DOMAIN
from strictstream.schema.rules.printed import NO_TERMS, PrintedTerms
from strictstream.task.lexicon import Lexicon
from strictstream.text.entities import AmountEntity, EntityIndex
from strictstream.text.types import Span

_WORD = re.compile(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])")
_VAGUE = {"amount", "value", "name", "number", "no", "id", "of"}


@dataclass(frozen=True, slots=True)
class FieldRole:
    """Properties inferred from a field's name. Those with a default are set only by a `Domain` subclass."""

    label: str  # The word most likely to be printed next to the value.
    date_part: bool
    phone: bool
    identifier: bool
    quantity: bool = False
    money: bool = False
    line_total: bool = False
    tax: bool = False
    extra: bool = False  # A charge or reduction that is omitted when zero.
    deduction: bool = False  # Printed with a minus sign but often recorded without.
    due: bool = False
    charge: bool = False
    net: bool = False


class Domain:
    """The generic domain, which accepts only printed values. Methods take folded text."""

    name = "generic"
    lexicon = Lexicon()
    checks_rows = False  # Whether the domain has its own checks for omitted rows and for the choice of a column.

    def matches_schema(self, schema: Schema) -> bool:
        """Whether to apply this domain to a schema without an `x-domain` mark."""
        return True

    def infer_role(self, name: str) -> FieldRole:
        return infer_generic_role(name)

    def is_sign_optional(self, text: str, amount: AmountEntity, role: FieldRole) -> bool:
        """Whether `amount` also grounds its negation."""
        return False

    def is_implied(self, text: str, value: object, role: FieldRole, row_line: Span | None) -> bool:
        """Whether `value` may be unprinted. `row_line` is None outside lists, and empty for an unaligned row."""
        return False

    def find_derived_date(self, text: str, value: date, base_dates: Sequence[date]) -> Span | None:
        """Return the span of a phrase that derives `value` from one of `base_dates`."""
        return None

    def find_derived_amount(
        self, mentions: EntityIndex, value: Decimal, role: FieldRole, row_line: Span | None
    ) -> Span | None:
        """Return the span of the printed figures from which `value` follows."""
        return None

    def read_printed_terms(self, mentions: EntityIndex) -> PrintedTerms:
        return NO_TERMS

    def find_footer(self, lines: Sequence[str], uncertain: Sequence[bool]) -> int | None:
        """Return the index of the first predicted row that belongs to the table's footer."""
        return None


GENERIC = Domain()


def select_domain(schema: Schema, domains: Sequence[Domain]) -> Domain:
    """Return the domain named by the schema's `x-domain`, or else the first that matches it."""
    name = schema.normalized.get(DOMAIN)
    for domain in domains:
        if domain.matches_schema(schema) if name is None else domain.name == name:
            return domain
    raise SettingsError(f"schema {schema.name}: {DOMAIN} is {name!r}; expected {' or '.join(d.name for d in domains)}")


def split_name(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def has_word(words: list[str], keywords: str) -> bool:
    return not set(words).isdisjoint(keywords.split())


@lru_cache(maxsize=4096)
def infer_generic_role(name: str) -> FieldRole:
    words = split_name(name)
    return FieldRole(
        label=next((word for word in words if word not in _VAGUE), "".join(words[-1:])),
        date_part=has_word(words, "year month day"),
        phone=has_word(words, "phone telephone tel fax mobile"),
        identifier=has_word(words, "number no nr num id reference ref nummer rechnungsnummer numero"),
    )
