"""Checks boolean and enum values against the checkboxes and radio buttons in the text."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from strictstream.core.json_pointer import join_pointer
from strictstream.core.outcome import Problem, Reason
from strictstream.schema.fields import Field, Kind
from strictstream.task.types import Prediction
from strictstream.text.markup import CHECKED, UNCHECKED
from strictstream.text.types import CELL_SEPARATOR
from strictstream.validation.runner import CheckContext

_CHECKED_MARKS = (CHECKED, "☑", "☒")
_MARKS = (*_CHECKED_MARKS, UNCHECKED, "☐")
_MARK = re.compile(f"({'|'.join(map(re.escape, _MARKS))})")
_GENERIC_OPTIONS = ("yes", "no", "other", "none")  # These may belong to another question.
_WORD = re.compile(r"[^\W_]+")
_BOOLEAN_PREFIX = re.compile(r"\A(?:is|has) ")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")

States = dict[str, set[bool]]  # For each normalized label, the states of the boxes that have it.


class CheckboxCheck:
    """Reports a value that contradicts the box labelled with its field's name or with the value itself."""

    async def find_problems(self, prediction: Prediction, context: CheckContext) -> Sequence[Problem]:
        text = context.task.mentions.text.content
        if not context.grounding or not any(mark in text for mark in _MARKS):
            return ()
        return list(iter_contradictions(context.task.schema.root, prediction.data, parse_checkboxes(text)))


def parse_checkboxes(text: str) -> States:
    states: States = {}
    for line in filter(_MARK.search, text.split("\n")):
        for label, mark in _iter_labelled_marks([cell for cell in line.split(CELL_SEPARATOR) if cell]):
            states.setdefault(_normalize_label(label), set()).add(mark in _CHECKED_MARKS)
    return states


def iter_contradictions(field: Field, value: Any, states: States, pointer: str = "") -> Iterator[Problem]:
    if field.derived or value is None:
        return
    if field.kind is Kind.OBJECT and isinstance(value, dict):
        for child in field.fields:
            yield from iter_contradictions(child, value.get(child.name), states, join_pointer(pointer, child.name))
    elif field.item and field.item.kind is Kind.CHOICE and isinstance(value, list):
        for index, item in enumerate(value):
            yield from iter_contradictions(field.item, item, states, join_pointer(pointer, index))
    elif field.kind is Kind.BOOLEAN:
        name = _BOOLEAN_PREFIX.sub("", _normalize_label(_CAMEL_CASE_BOUNDARY.sub(" ", field.name)))
        if states.get(name) == {not value}:
            yield Problem(Reason.UNGROUNDED, f"its checkbox is {'not ' * bool(value)}checked", pointer)
    elif field.kind is Kind.CHOICE:
        label = _normalize_label(str(value))
        if label not in _GENERIC_OPTIONS and states.get(label) == {False}:
            yield Problem(Reason.UNGROUNDED, "this option is not checked in the document", pointer)


def _iter_labelled_marks(cells: list[str]) -> Iterator[tuple[str, str]]:
    """Skip a mark with text on both sides, unless its cell or its line shows on which side the labels are."""
    for index, cell in enumerate(cells):
        pieces = _MARK.split(cell)
        texts, marks = [piece.strip() for piece in pieces[::2]], pieces[1::2]
        if len(marks) == 1 and not any(texts):
            if not _MARK.search(cells[0]) and _MARK.fullmatch(cells[-1]):
                yield cells[index - 1], marks[0]
            elif _MARK.fullmatch(cells[0]) and not _MARK.search(cells[-1]):
                yield cells[index + 1], marks[0]
        elif marks and texts[-1] and (not texts[0] or texts[0].endswith(":")):
            yield from zip(texts[1:], marks, strict=True)
        elif marks and texts[0] and not texts[-1]:
            yield from zip((text.rstrip(":").rpartition(":")[2] for text in texts[:-1]), marks, strict=True)


def _normalize_label(label: str) -> str:
    return " ".join(_WORD.findall(label.casefold()))
