"""Telemetry labels for failed fields. They come from the schema, because a problem's path may contain document text."""

from collections.abc import Iterable, Iterator

from strictstream.core.json_pointer import join_pointer, mask_indexes
from strictstream.core.outcome import Failed, Outcome, Problem
from strictstream.schema.fields import Field

DOCUMENT_LABEL = "document"  # For problems without a field.


class FieldLabels:
    def __init__(self, root: Field) -> None:
        self._by_pointer = {mask_indexes(pointer): pointer or DOCUMENT_LABEL for pointer in _iter_pointers(root, "")}

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_pointer.values())

    def get_labels(self, problems: Iterable[Problem]) -> set[str]:
        return {self._find_nearest_label(mask_indexes(problem.path)) for problem in problems}

    def get_failed_labels(self, outcome: Outcome) -> set[str]:
        """Return the labels of the fields that failed in any attempt, even if a later attempt succeeded."""
        problems = [problem for attempt in outcome.attempts for problem in attempt.problems]
        return self.get_labels(problems + outcome.problems if isinstance(outcome, Failed) else problems)

    def _find_nearest_label(self, pointer: str) -> str:
        while pointer not in self._by_pointer:
            pointer = pointer.rpartition("/")[0]
        return self._by_pointer[pointer]


def _iter_pointers(field: Field, pointer: str) -> Iterator[str]:
    yield pointer
    for member in field.fields:
        yield from _iter_pointers(member, join_pointer(pointer, member.name))
    if field.item:
        yield from _iter_pointers(field.item, f"{pointer}/*")
