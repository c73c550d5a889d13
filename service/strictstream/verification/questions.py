"""Builds the verifier's questions from a check result. No question reveals the predicted value."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from strictstream.core.json_pointer import iter_leaves, resolve_pointer, split_pointer
from strictstream.schema.fields import Field, Kind, resolve_field
from strictstream.task.types import Task
from strictstream.text.types import Span
from strictstream.validation.labels.verdicts import Candidate
from strictstream.validation.runner import CheckResult

MAX_QUESTIONS = 40

_MAX_RIVALS = 4
_MAX_ROW_TEXT_LENGTH = 60
_CONTEXT_SIZE = 40  # Characters on each side of an option.


@dataclass(frozen=True, slots=True)
class Option:
    """A candidate as the verifier sees it."""

    text: str
    value: Any  # In event form.
    context: str  # Its line, or empty if it fills the line.
    span: Span | None


@dataclass(frozen=True, slots=True)
class Question:
    pointer: str
    field: Field
    predicted: Option | None  # None for a null.
    options: tuple[Option, ...] = ()  # In document order, including `predicted`. Empty for an open question.
    row_text: str = ""  # Identifies the row of a value in a list.
    needs_quote: bool = False
    is_count: bool = False  # It asks for the length of a list.

    @property
    def key(self) -> str:
        """The property name in the reply."""
        return ".".join(split_pointer(self.pointer)) or "value"

    @property
    def quote_key(self) -> str:
        return f"{self.key}.quote"


def build_questions(task: Task, checked: CheckResult, pointers: Collection[str]) -> list[Question]:
    """Return at most MAX_QUESTIONS questions, with values that have a problem first, then those outside lists."""
    reported = {problem.path for problem in checked.problems}
    ordered = sorted(pointers, key=lambda at: (at not in reported, any(map(str.isdecimal, split_pointer(at)))))
    return [_build_question(task, checked, pointer) for pointer in ordered[:MAX_QUESTIONS]]


def _build_question(task: Task, checked: CheckResult, pointer: str) -> Question:
    field, value = resolve_field(task.full_schema.root, pointer), resolve_pointer(checked.data, pointer)
    if field.kind is Kind.LIST:
        counted = Field(field.name, Kind.INTEGER, f"how many items the list has, in digits. {field.description}")
        count = len(value or ())
        return Question(pointer, counted, Option(str(count), count, "", None), is_count=True)
    verdict, evidence = checked.verdicts.get(pointer), checked.evidence.get(pointer)
    span = (evidence.start, evidence.end) if evidence else None
    row_text, needs_quote = _find_row_text(checked.data, pointer), pointer in checked.unexplained
    is_null = value is None or (span is None and not needs_quote and field.is_sentinel(value))
    predicted = None if is_null else _build_option(task, field, value, span)
    options = _list_options(task, field, predicted, verdict.rivals) if verdict and not needs_quote else ()
    return Question(pointer, field, predicted, options, row_text, needs_quote)


def _list_options(
    task: Task, field: Field, predicted: Option | None, rivals: Iterable[Candidate]
) -> tuple[Option, ...]:
    """Return () if there is no distinct rival, because a single option would ask the verifier to agree."""
    by_text: dict[str, Option] = {}
    for rival in rivals:
        option = _build_option(task, field, rival.value, rival.span)
        if len(by_text) < _MAX_RIVALS and not (predicted and predicted.text.casefold() == option.text.casefold()):
            by_text.setdefault(option.text.casefold(), option)
    options = [*by_text.values(), *filter(None, [predicted])] if by_text else []
    return tuple(sorted(options, key=lambda option: (option.span or (0, 0), option.text)))


def _build_option(task: Task, field: Field, value: Any, span: Span | None) -> Option:
    """Numbers and dates are shown as printed, so that the format does not identify the predicted value."""
    is_copied = field.kind is Kind.TEXT and field.unit is None and not field.currency
    content = task.mentions.text.content
    text = " ".join((str(value) if span is None or is_copied else content[slice(*span)]).split())
    if span is None:
        return Option(text, value, "", None)
    before = content[max(span[0] - _CONTEXT_SIZE, 0) : span[0]].rpartition("\n")[2]
    after = content[span[1] : span[1] + _CONTEXT_SIZE].partition("\n")[0]
    context = " ".join(f"{before}{text}{after}".split())
    return Option(text, value, "" if context == text else context, span)


def _find_row_text(data: Any, pointer: str) -> str:
    """Return the longest other text in the innermost row that contains `pointer`."""
    steps = pointer.split("/")
    depth = max((index + 1 for index, step in enumerate(steps) if step.isdecimal()), default=0)
    if not depth:
        return ""
    row = "/".join(steps[:depth])
    texts = (v for at, v in iter_leaves(resolve_pointer(data, row), row) if at != pointer and isinstance(v, str))
    return max(texts, key=lambda text: sum(map(str.isalpha, text)), default="")[:_MAX_ROW_TEXT_LENGTH]
