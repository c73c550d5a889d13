"""Parses a grammar-constrained reply and resolves its pointers to document text."""

import re
from decimal import Decimal
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import orjson

from strictstream.core.json_pointer import join_pointer
from strictstream.schema.fields import Field, Kind
from strictstream.task.index import DocumentIndex, split_phrases
from strictstream.task.outputs import (
    ELLIPSIS,
    FREE_ROW_PREFIX,
    NULL,
    ROW_PREFIX,
    Encoding,
    OutputField,
    ParsedValue,
    ValueOption,
    build_pointer,
    convert_value,
    list_outputs,
)

_WRITTEN = re.compile(r'(?:[^|"\n]|"(?:[^"\\\n]|\\.)*")*')
_ELLIPSIS_SPLIT = re.compile(r"\.\.\.(?!\.) ?")
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,40}(?:\.[0-9]{1,40})?")


class GrammarViolationError(ValueError):
    """The reply is not one that the grammar allows, or its rows contradict each other."""


def parse_grammar_reply(reply: str, root: Field, document: DocumentIndex) -> tuple[list[ParsedValue], dict[str, int]]:
    """Return the parsed values, and each list's length by JSON Pointer."""
    parser = _ReplyParser(reply, document)
    for index, output in enumerate(list_outputs(root)):
        parser.parse_line(output, "", "\n" if index else "", "")
    if reply[parser.offset :].strip():
        raise GrammarViolationError("the reply goes on after its last field")
    return parser.entries, parser.lengths


def build_data(field: Field, pointer: str, values: dict[str, Any], lengths: dict[str, int]) -> Any:
    if field.item:
        return [
            build_data(field.item, join_pointer(pointer, index), values, lengths) for index in range(lengths[pointer])
        ]
    if field.kind is not Kind.OBJECT:
        return values[pointer]
    data = {inner.name: build_data(inner, join_pointer(pointer, inner.name), values, lengths) for inner in field.fields}
    may_be_absent = pointer and (field.nullable or not field.required)
    return None if may_be_absent and all(value in (None, []) for value in data.values()) else data


def get_occurrences(output: OutputField, document: DocumentIndex) -> dict[str, list[tuple[int, int, Any]]]:
    return document.dates if output.encoding is Encoding.DATE else document.amounts


class _Row(NamedTuple):
    offset: int  # In the reply, after the bullet.
    text: str
    anchor: str  # The first column, as written.
    span: tuple[int, int] | None  # Of the anchor, in the document.


class _ReplyParser:
    def __init__(self, reply: str, document: DocumentIndex) -> None:
        self.reply = reply
        self.document = document
        self.offset = len(reply) - len(reply.lstrip())
        self.entries: list[ParsedValue] = []
        self.lengths: dict[str, int] = {}

    def parse_line(self, output: OutputField, parent: str, lead: str, indent: str) -> None:
        if output.encoding is not Encoding.ROWS:
            self._consume_literal(f"{lead}{output.key}: ")
            self._parse_entry(output, parent, [], 0)
            return
        self._consume_literal(f"{lead}{output.key}:")
        pointer = build_pointer(parent, output)
        bullets = (f"\n{indent}{ROW_PREFIX}", f"\n{indent}{FREE_ROW_PREFIX}")
        first_entry = len(self.entries)
        rows: list[_Row] = []
        after = 0
        while self.reply.startswith(bullets, self.offset):
            self.offset += len(bullets[0])
            rows.append(self._read_row(output, join_pointer(pointer, len(rows)), indent, after))
            after = rows[-1].span[1] if rows[-1].span else after
        starts = [row.span[0] for row in rows if row.span]
        if output.anchored and any(left >= right for left, right in pairwise(starts)):
            end = self.offset
            rows = self._sort_rows(output, rows)
            del self.entries[first_entry:]
            self.lengths = {key: length for key, length in self.lengths.items() if not key.startswith(f"{pointer}/")}
            for index, row in enumerate(rows):
                self.offset = row.offset
                self._read_row(output, join_pointer(pointer, index), indent, row.span[0] if row.span else 0)
            self.offset = end
        self.lengths[pointer] = len(rows)

    def _read_row(self, output: OutputField, item: str, indent: str, after: int) -> _Row:
        offset, span = self.offset, None
        row: list[ParsedValue] = []
        for column in output.columns:
            self._consume_literal("|" if row else "")
            row.append(self._parse_entry(column, item, row, after))
            if len(row) == 1 and (span := row[0].option.span):
                after = span[1]
        for inner in output.sublists:
            self.parse_line(inner, item, f"\n{indent}  ", f"{indent}  ")
        return _Row(offset, self.reply[offset : self.offset], row[0].option.written if row else "", span)

    def _sort_rows(self, output: OutputField, rows: list[_Row]) -> list[_Row]:
        """Give each row its own occurrence of its anchor text, and sort by it. A quoted row follows its predecessor.

        A row with no occurrence left is dropped if it repeats an earlier row exactly. Otherwise raises OffForm.
        """
        spans: dict[_Row, tuple[int, int]] = {}
        used_starts: set[int] = set()
        last_starts: dict[str, int] = {}
        seen: set[str] = set()
        # Longest first, because a short anchor also matches the start of a longer one.
        for row in sorted((row for row in rows if row.span), key=lambda row: -len(row.anchor)):
            if span := self._find_unused_span(output, row.anchor, last_starts.get(row.anchor, -1), used_starts):
                spans[row] = span
                last_starts[row.anchor] = span[0]
                used_starts.add(span[0])
                seen.add(row.text)
            elif row.text not in seen:
                raise GrammarViolationError(f"{output.key} has two different rows for one line of the document")
        positioned: list[tuple[int, _Row]] = []
        position = -1
        for row in rows:
            if row in spans or not row.span:
                position = spans[row][0] if row.span else position
                positioned.append((position, row._replace(span=spans.get(row))))
        return [row for _, row in sorted(positioned, key=itemgetter(0))]

    def _find_unused_span(
        self, output: OutputField, anchor: str, last_start: int, used: set[int]
    ) -> tuple[int, int] | None:
        while (span := parse_value(anchor, output.columns[0], self.document, last_start + 1).span) and span[
            0
        ] > last_start:
            if span[0] not in used:
                return span
            last_start = span[0]
        return None

    def _consume_literal(self, text: str) -> None:
        if not self.reply.startswith(text, self.offset):
            raise GrammarViolationError(f"the reply lacks {text.strip()!r} at character {self.offset}")
        self.offset += len(text)

    def _parse_entry(self, output: OutputField, parent: str, row: list[ParsedValue], after: int) -> ParsedValue:
        found = _WRITTEN.match(self.reply, self.offset)
        option = parse_value(found[0] if found else "", output, self.document, after)
        self.entries.append(ParsedValue(build_pointer(parent, output), output, self.offset, option, row))
        self.offset += len(option.written)
        return self.entries[-1]


def parse_value(written: str, output: OutputField, document: DocumentIndex, after: int = 0) -> ValueOption:
    """Resolve `written` to its first occurrence at or after offset `after`, or else to its last."""
    if written == NULL:
        return ValueOption(written, None)
    if written in output.choices:
        return ValueOption(written, output.choices[written])
    if written.startswith('"'):
        return ValueOption(written, _parse_quoted(orjson.loads(written).strip(), output, document))
    if output.encoding is Encoding.TEXT:
        return _parse_text(written, document, after)
    if output.encoding in (Encoding.DATE, Encoding.AMOUNT) and (
        found := get_occurrences(output, document).get(written) or document.other_signs.get(written)
    ):
        start, end, parsed = next((occurrence for occurrence in found if occurrence[0] >= after), found[-1])
        return ValueOption(written, convert_value(output, parsed), (start, end))
    if output.encoding is Encoding.NUMBER:
        return ValueOption(written, _parse_quoted(written, output, document))
    if output.encoding is Encoding.CURRENCY:
        return ValueOption(written, written)
    raise GrammarViolationError(f"the value of {output.key} is none that the document offers")


def _parse_quoted(text: str, output: OutputField, document: DocumentIndex) -> Any:
    """Unparseable text is returned unchanged, and fails validation."""
    if output.encoding in (Encoding.AMOUNT, Encoding.NUMBER):
        if _PLAIN_NUMBER.fullmatch(text) and (output.encoding is Encoding.NUMBER or text not in document.amounts):
            return convert_value(output, Decimal(text))
        if amounts := document.mentions.parse_amount(text):
            return convert_value(output, amounts[0])
    if output.field.kind is Kind.DATE and (dates := document.mentions.parse_date(text)):
        return convert_value(output, dates[0])
    return text or None


def _parse_text(written: str, document: DocumentIndex, after: int) -> ValueOption:
    pointer_text, quote, tail = written.partition('"')
    first, *continuations = _ELLIPSIS_SPLIT.split(pointer_text)
    if not continuations:
        start = _find_copy_start(first, document, after)
        return ValueOption(written, document.join_words([(start, start + len(first))]), (start, start + len(first)))
    spans = _resolve_line_pointers(first, continuations[:-1], document, after)
    if quote and (last_words := orjson.loads(quote + tail).strip()):
        end = document.content.find(last_words, spans[-1][0])
        if end < 0:
            return ValueOption(written, f"{document.join_words(spans)}{ELLIPSIS}{last_words}")  # Fails grounding.
        spans[-1] = (spans[-1][0], end + len(last_words))
    return ValueOption(written, document.join_words(spans), (spans[0][0], spans[-1][1]))


def _find_copy_start(text: str, document: DocumentIndex, after: int) -> int:
    start = document.escaped.find(text, after)
    if start < 0:
        start = document.escaped.rfind(text)
    if start < 0 or not text:
        raise GrammarViolationError("the reply copies text that the document does not hold")
    # Prefer a match at a phrase boundary to one inside a word.
    position = start
    while position >= 0:
        cell = document.cells[document.find_cell(position)]
        if position == cell.start or any(position == cell.start + begin for begin, _ in split_phrases(cell)):
            return position
        position = document.escaped.find(text, position + 1)
    return start


def _resolve_line_pointers(
    first: str, continuations: list[str], document: DocumentIndex, after: int
) -> list[tuple[int, int]]:
    cells, prefixes = document.cells, document.prefixes
    starts = [(index, cells[index].start) for index, prefix in enumerate(prefixes) if prefix == first]
    starts += [(index, cell.end - len(first)) for index, cell in enumerate(cells) if cell.text.endswith(first)]
    starts.sort(key=lambda candidate: candidate[1] < after)
    for index, start in starts:
        chains = {index: [(start, cells[index].end)]}
        for prefix in continuations:
            chains = {
                below: [*spans, (cells[below].start, cells[below].end)]
                for above, spans in chains.items()
                for below in document.below[above]
                if prefixes[below] == prefix
            }
        if chains:
            return next(iter(chains.values()))
    raise GrammarViolationError("the reply points at lines that the document does not hold")
