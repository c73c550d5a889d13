"""Learns labels from verified documents of the same sender."""

from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import Any

from strictstream.core.datasets import Case
from strictstream.core.json_pointer import resolve_pointer
from strictstream.task.lexicon import ValueType
from strictstream.text.entities import EntityIndex
from strictstream.text.types import Text
from strictstream.validation.grounding.leaves import Leaf, coerce_value
from strictstream.validation.grounding.search import ValueFinder
from strictstream.validation.labels.candidates import Printed
from strictstream.validation.labels.layout import read_left_label
from strictstream.validation.labels.vocabulary import LabelledField

_MAX_CASES = 3
_MAX_OCCURRENCES = 6
_LETTERHEAD_LINES = 3


class SenderHistory:
    """A case has the same sender if both letterheads share a line that holds one of its verified values."""

    def __init__(self, text: str, neighbors: Sequence[Case], locale: str | None) -> None:
        self._text = text
        self._neighbors = neighbors
        self._locale = locale

    def has_value(self, leaf: Leaf) -> bool:
        return any(resolve_pointer(case.expected, leaf.pointer) == leaf.value for case in self._cases)

    def confirms_label(self, field: LabelledField, leaf: Leaf, occurrences: list[Printed]) -> bool:
        """Whether a verified document has this value for a text field, or its own value under the same label."""
        if not self._cases:
            return False
        if field.type is ValueType.TEXT and self.has_value(leaf):
            return True
        labels = {left.text for one in occurrences if (left := read_left_label(self._text, one.span[0]))}
        return not labels.isdisjoint(self.learn_labels(leaf))

    def learn_labels(self, leaf: Leaf) -> set[str]:
        """Return the labels that the field's value has in every verified document."""
        learned = []
        for case in self._cases:
            if (expected := resolve_pointer(case.expected, leaf.pointer)) is not None:
                finder = ValueFinder(EntityIndex(Text(case.text or ""), self._locale))
                value = coerce_value(leaf.field.kind, expected)
                verified = Leaf(leaf.pointer, value, leaf.role, leaf.domain, field=leaf.field)
                spans = islice(finder.find_spans(verified, 0, len(finder.text)), _MAX_OCCURRENCES)
                labels = {left.text for start, _ in spans if (left := read_left_label(finder.text, start))}
                learned.append(labels)
        common = set.intersection(*learned) if learned else set()
        return common if len(common) == 1 else set()  # Of several, one may be a coincidence, such as exact cash.

    @cached_property
    def _cases(self) -> list[Case]:
        own = _get_letterhead(self._text) if self._neighbors else set()
        shared = ((case, own & _get_letterhead(case.text or "")) for case in self._neighbors)
        return list(islice((case for case, lines in shared if _has_verified_name(lines, case.expected)), _MAX_CASES))


def _get_letterhead(text: str) -> set[str]:
    return set(text[:1000].lower().strip().split("\n")[:_LETTERHEAD_LINES])


def _has_verified_name(lines: set[str], expected: Any) -> bool:
    values = expected.values() if isinstance(expected, dict) else [expected]
    return any(
        _has_verified_name(lines, value)
        if isinstance(value, dict)
        else isinstance(value, str) and value[:3].isalpha() and any(value.lower() in line for line in lines)
        for value in values
    )
