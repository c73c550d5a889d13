"""Binds an enum, a boolean or a currency to the cells that accompany each of its values."""

from collections import defaultdict
from collections.abc import Iterable, Set
from typing import Any, NamedTuple

from strictstream.schema.fields import Field
from strictstream.templates.page import Key, normalize_value
from strictstream.templates.values import Abstention

# A value that no cell names may depend on variable text, such as what was bought.
_MIN_SAMPLES_WITH_EXCLUSIVE_CELL = 3
_MIN_SAMPLES_OF_ABSENT_VALUE = 10  # Null or false.


class _Signature(NamedTuple):
    value: Any
    required: frozenset[Key]  # In every sample with this value.
    forbidden: frozenset[Key]  # In every sample with some other value, and in none with this one.


class ChoiceBinding:
    def __init__(self, field: Field, examples: Iterable[tuple[Any, Set[Key]]]) -> None:
        """`examples` has each sample's value and cell keys."""
        groups: defaultdict[Any, list[Set[Key]]] = defaultdict(list)
        for value, keys in examples:
            groups[value].append(keys)
        common = {value: frozenset(group[0]).intersection(*group) for value, group in groups.items()}
        seen = {value: frozenset[Key]().union(*group) for value, group in groups.items()}

        def is_distinguished(first: Any, second: Any) -> bool:
            """Whether a cell tells the values apart. In a single sample, it could be a coincidence."""
            return any(len(groups[a]) > 1 and common[a] - seen[b] for a, b in ((first, second), (second, first)))

        self._signatures = [
            _Signature(value, common[value], frozenset[Key]().union(*common.values()) - seen[value])
            for value in groups
            if all(is_distinguished(value, other) for other in groups if other != value)
        ]

        def is_proven(value: Any) -> bool:
            """Repetition alone proves nothing: a sender's invoices may have the same expense category for months."""
            if field.currency or len(field.choices) == 1 or (value is not None and value == field.default):
                return True
            if value is None or value is False:
                return len(groups[value]) >= _MIN_SAMPLES_OF_ABSENT_VALUE
            if any(normalize_value(str(value)) in "".join(key) for key in common[value]):
                return True
            others = [keys for other, keys in seen.items() if other != value]
            has_exclusive_cell = bool(others and common[value].difference(*others))
            return has_exclusive_cell and len(groups[value]) >= _MIN_SAMPLES_WITH_EXCLUSIVE_CELL

        self._unproven = {value for value in groups if not is_proven(value)}

    def read_value(self, keys: Set[Key]) -> tuple[Any, bool]:
        """Return the value, and whether the samples establish it for a document with the cells `keys`."""
        possible = [signature for signature in self._signatures if signature.forbidden.isdisjoint(keys)]
        complete = [signature for signature in possible if signature.required <= keys]
        if len(matches := complete or possible) != 1:
            raise Abstention("choice")
        return matches[0].value, bool(complete) and matches[0].value not in self._unproven
