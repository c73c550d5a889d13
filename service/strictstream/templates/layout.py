"""Compiles the samples of one template into rules, and applies those to a document."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from strictstream.schema.fields import Field
from strictstream.templates.bindings import Example, learn_binding
from strictstream.templates.choices import ChoiceBinding
from strictstream.templates.coverage import Coverage, MaskedBody, Uncertainty
from strictstream.templates.locators import Body
from strictstream.templates.page import Key, Page, is_currency_symbol
from strictstream.templates.row_alignment import AlignedRow, align_rows
from strictstream.templates.rows import Table
from strictstream.templates.values import (
    Abstention,
    Category,
    Path,
    Values,
    flatten_data,
    get_category,
    has_alternatives,
    is_same_value,
    list_leaves,
)


class Reading(NamedTuple):
    values: Values
    doubt: str | None  # Why the values must not be published, if they are only a guess.


class ParsedSample(Example):
    def __init__(self, root: Field, page: Page, data: Any, is_reviewed: bool) -> None:
        values = flatten_data(root, data)
        self.tables: dict[Path, list[AlignedRow]] = {}
        self.is_aligned = True
        for path, field in list_leaves(root).items():
            if field.item and path in values:
                rows = align_rows(page, field.item, values[path]) if isinstance(values[path], list) else None
                self.tables[path] = rows or []
                self.is_aligned &= rows is not None
        lines = {line for rows in self.tables.values() for row in rows for line in range(row.lines.start, row.end_line)}
        super().__init__(Body(page, lines), values, is_reviewed)
        self.masked = _mask_values(root, self.body, values)
        self.line_keys = {index: page.get_line_key(index) for index in range(len(page.lines)) if index not in lines}
        self.signature = _build_signature(self.masked)


class Layout:
    """Keeps no reference to its samples."""

    def __init__(self, root: Field, samples: Sequence[ParsedSample]) -> None:
        self._root, self._leaves = root, list_leaves(root)
        categories = {path: get_category(field) for path, field in self._leaves.items()}
        aligned = [sample for sample in samples if sample.is_aligned]
        self._bindings = {
            path: learn_binding(path, field, aligned)
            for path, field in self._leaves.items()
            if categories[path] not in (Category.CHOICE, Category.LIST)
        }
        # A sample with a value that no rule reads must not make its lines known.
        unexplained: set[Example] = {sample for sample in samples if not sample.is_aligned}
        for binding in self._bindings.values():
            unexplained.update(binding.unexplained)
            binding.unexplained.clear()
        explained = [sample for sample in samples if sample not in unexplained]
        self._choices = {
            path: ChoiceBinding(
                field, [(_to_hashable(sample.values.get(path)), sample.signature) for sample in samples]
            )
            for path, field in self._leaves.items()
            if categories[path] is Category.CHOICE
        }
        self._coverage = Coverage([sample.masked for sample in explained])
        self._known_lines = {key for sample in explained for key in sample.line_keys.values()}
        self._lists = [path for path in self._leaves if categories[path] is Category.LIST]
        self._optional_lists = {path for path in self._lists for sample in explained if path not in sample.values}
        self._tables = self._learn_tables(explained)
        self.is_consistent = bool(explained) and not any(
            self._contradicts(sample) for sample in samples if sample.is_reviewed or sample in unexplained
        )

    def read_page(self, page: Page) -> Reading:
        """Raise `Abstention` if the rules give no value, or several."""
        values, row_lines, has_usual_rows = self._read_tables(page)
        body, doubt = Body(page, row_lines), None if has_usual_rows else "unusual_row"
        for path, binding in self._bindings.items():
            value, is_usual = binding.read_value(body)
            if value is not None:
                values[path] = value
            if not is_usual:
                doubt = "unusual_value"
        masked = _mask_values(self._root, body, values)
        signature = _build_signature(masked) if self._choices else frozenset()
        for path, choice in self._choices.items():
            value, is_established = choice.read_value(signature)
            if value is not None:
                values[path] = value
            if not is_established:
                doubt = "choice"
        if any(path not in values and path not in self._optional_lists for path in self._lists):
            doubt = "no_rows"
        nulls = frozenset(get_category(field) for path, field in self._leaves.items() if path not in values)
        uncertainty = Uncertainty(bool(nulls or self._choices or self._lists), nulls)
        if any(self._coverage.iter_unexplained_cells(masked, uncertainty)):
            doubt = "unknown_line"
        return Reading(values, "ambiguous" if has_alternatives(values) else doubt)

    def find_reading(self, page: Page) -> Reading | None:
        """Like `read_page`, but return None for an `Abstention`."""
        try:
            return self.read_page(page)
        except Abstention:
            return None

    def _contradicts(self, sample: ParsedSample) -> bool:
        if (reading := self.find_reading(sample.body.page)) is None:
            return False
        return (sample.is_reviewed or not reading.doubt) and not is_same_value(reading.values, sample.values)

    def _learn_tables(self, samples: Sequence[ParsedSample]) -> dict[Key, dict[Path, Table]]:
        """Key each table by its header: the last line before it that another sample has too."""
        counts = Counter(key for sample in samples for key in set(sample.line_keys.values()))
        tables: dict[Key, dict[Path, Table]] = {}
        for sample in samples:
            for path, rows in sample.tables.items():
                keys = (sample.line_keys.get(line) for line in reversed(range(rows[0].lines.start)))
                header = next((key for key in keys if key and counts[key] >= min(2, len(samples))), ())
                if path not in tables.setdefault(header, {}) and (item := self._leaves[path].item):
                    tables[header][path] = Table(item)
                tables[header][path].add_rows(sample.body.page, rows)
        return tables

    def _read_tables(self, page: Page) -> tuple[Values, set[int], bool]:
        """Return the lists, the lines of their rows, and whether the samples have all of the rows' marks."""
        values: Values = {}
        row_lines: set[int] = set()
        tables, line, is_usual = self._tables.get((), {}), 0, True
        while self._tables and line < len(page.lines):
            if (key := page.get_line_key(line)) in self._known_lines:
                tables = self._tables.get(key, tables)
                line += 1
                continue
            rows = [
                (path, row) for path, table in tables.items() if (row := table.read_row(page, line, self._known_lines))
            ]
            if len(rows) > 1:
                raise Abstention("ambiguous_row")
            end_line = line + 1
            for path, (row_values, end_line, has_usual_marks) in rows:
                is_usual &= has_usual_marks
                values.setdefault(path, []).append(row_values)
                row_lines.update(range(line, end_line))
            line = end_line
        return values, row_lines, is_usual


def _to_hashable(value: Any) -> Any:
    return str(value) if isinstance(value, dict | list) else value


def _mask_values(root: Field, body: Body, values: Values) -> MaskedBody:
    fields = list_leaves(root)
    texts = (value for path, value in values.items() if get_category(fields[path]) is Category.TEXT)
    return MaskedBody(body, [text for text in texts if isinstance(text, str)])


def _build_signature(masked: MaskedBody) -> frozenset[Key]:
    """Return what an enum or a currency may depend on: the words of each cell, and all currency symbols."""
    symbols = {(character,) for character in set(masked.body.page.folded) if is_currency_symbol(character)}
    words = {tuple(part for part in key if not part.isdigit() and part != "-") for key in masked.key_set}
    return frozenset(symbols | words)
