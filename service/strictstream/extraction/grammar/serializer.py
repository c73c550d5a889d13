"""Serializes values in the grammar's reply format, for few-shot examples and repair prompts."""

from itertools import pairwise
from typing import Any

from strictstream.core.json_pointer import join_pointer, resolve_pointer
from strictstream.extraction.grammar.parser import get_occurrences, parse_value
from strictstream.schema.fields import Field
from strictstream.task.index import COPY_STEP, DocumentIndex, normalize_text, split_phrases
from strictstream.task.outputs import (
    ELLIPSIS,
    FREE_ROW_PREFIX,
    NULL,
    ROW_PREFIX,
    SEPARATOR,
    Encoding,
    OutputField,
    build_pointer,
    list_outputs,
    quote_value,
)
from strictstream.text.types import Span

_MAX_EDGE_PUNCTUATION = 2  # Characters that a value may omit at either end of a line.


def serialize_values(root: Field, data: Any, spans: dict[str, Span], document: DocumentIndex) -> str:
    """Fields missing from `data` are unlabelled and are skipped."""

    def format_value(output: OutputField, parent: str, in_row: bool) -> str:
        pointer = build_pointer(parent, output)
        return serialize_value(output, resolve_pointer(data, pointer), spans.get(pointer), document, in_row=in_row)

    def format_lines(output: OutputField, parent: str, indent: str) -> list[str]:
        if output.encoding is not Encoding.ROWS:
            return [f"{output.key}: {format_value(output, parent, False)}"]
        pointer = build_pointer(parent, output)
        rows = resolve_pointer(data, pointer)
        written = [f"{indent}{output.key}:"]
        for index in range(len(rows) if isinstance(rows, list) else 0):
            item = join_pointer(pointer, index)
            cells = [format_value(column, item, column is output.columns[0]) for column in output.columns]
            free = output.anchored and (cells[0] == NULL or cells[0].startswith('"'))
            written.append(f"{indent}{FREE_ROW_PREFIX if free else ROW_PREFIX}{SEPARATOR.join(cells)}")
            written += [line for inner in output.sublists for line in format_lines(inner, item, f"{indent}  ")]
        return written

    outputs = list_outputs(root)
    # The next field's line terminates a list, so examples must include it.
    after_lists = {
        after for before, after in pairwise(outputs) if before.encoding is Encoding.ROWS and before.path[0] in data
    }
    shown = [output for output in outputs if output.path[0] in data or output in after_lists]
    return "\n".join(line for output in shown for line in format_lines(output, "", ""))


def serialize_value(
    output: OutputField, value: Any, span: tuple[int, int] | None, document: DocumentIndex, *, in_row: bool = False
) -> str:
    if value is None:
        return NULL
    if output.encoding is Encoding.CHOICE:
        return next((written for written, choice in output.choices.items() if choice == value), NULL)
    if output.encoding in (Encoding.CURRENCY, Encoding.NUMBER):
        return str(value)
    if span and output.encoding is Encoding.TEXT and document.cells:
        pointer_text = _format_pointer(str(value), span, document, in_row)
        # A pointer can resolve to another value if lines are identical or start with "null".
        read = parse_value(pointer_text, output, document, span[0]).value if pointer_text else None
        return (
            pointer_text
            if pointer_text
            and read
            and normalize_text(read) in (normalize_text(value), normalize_text(document.join_words([span])))
            else quote_value(value)
        )
    if span and output.encoding in (Encoding.DATE, Encoding.AMOUNT):
        overlaps = [
            (abs(start - span[0]) + abs(end - span[1]), written)
            for written, found in get_occurrences(output, document).items()
            for start, end, _ in found
            if start < span[1] and span[0] < end
        ]
        if overlaps:
            return min(overlaps)[1]
    return quote_value(value)


def _format_pointer(value: str, span: tuple[int, int], document: DocumentIndex, in_row: bool) -> str | None:
    start, end = span
    indexes = list(range(document.find_cell(start), document.find_cell(end - 1) + 1))
    if "\t" in document.escaped[start:end]:  # Skip the cells of adjacent columns.
        indexes = [index for index in indexes if normalize_text(document.cells[index].text) in normalize_text(value)]
    if not indexes or any(below not in document.below[above] for above, below in pairwise(indexes)):
        return None
    first, last = document.cells[indexes[0]], document.cells[indexes[-1]]
    from_start, to_end = _is_edge(document.escaped[first.start : start]), _is_edge(document.escaped[end : last.end])
    if from_start and not in_row:
        if to_end:
            return document.format_pointers(indexes)
        if last_word := _find_last_word(document, last.start, end):
            return document.format_pointers(indexes) + quote_value(last_word)
    start = first.start if from_start else start
    parts = split_phrases(first)[0 if in_row or first.is_prose else 1 :]
    if not any(first.start + begin == start for begin, _ in parts):
        return None
    if len(indexes) > 1:
        continues = to_end and not (in_row or first.is_prose)
        return (
            f"{document.escaped[start : first.end]}{ELLIPSIS} {document.format_pointers(indexes[1:])}"
            if continues
            else None
        )
    stops = {first.start + step.end() for part in parts for step in COPY_STEP.finditer(first.text, *part)}
    return document.escaped[start:end] if end in stops and start < end else None


def _find_last_word(document: DocumentIndex, start: int, end: int) -> str | None:
    """Return the span's last word, if it is not the first and does not occur earlier in the span."""
    words = document.content[start:end].split()
    ends_there = len(words) > 1 and document.content.find(words[-1], start) + len(words[-1]) == end
    return words[-1] if ends_there and words[-1].isprintable() else None


def _is_edge(omitted: str) -> bool:
    return len(omitted) <= _MAX_EDGE_PUNCTUATION and not any(map(str.isalnum, omitted))
