"""Table rendering, and CSV parsing."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from io import StringIO

from strictstream.text.errors import UnreadableError
from strictstream.text.outline import pad_ambiguous_decimal
from strictstream.text.types import CELL_SEPARATOR

CELL_LINE_SEPARATOR = "  "  # Two spaces, which never occur within a number.

_CELL_LINE_BREAK = re.compile(r"[\t\n\v\f\r\x85\u2028\u2029]\s*")
_DELIMITERS = "\t;|,"  # In order of preference: a comma also occurs in numbers and prose.
_DELIMITER_DIRECTIVE = re.compile(r'"?sep=(.)"?[,;]*[\r\n]+', re.IGNORECASE)
_TEXT_FORMULA = re.compile(r'="(.*)"')  # Exports write ="007" to keep leading zeros.
# One exponent digit only: a larger number is usually a barcode whose last digits Excel has rounded away.
_EXPONENT_NOTATION = re.compile(r"-?[0-9]\.[0-9]+[eE][+-]0?[0-9]")
_SPLIT_NUMBER = re.compile(r"\d,\d")
_LETTER, _DIGIT = re.compile(r"[^\W\d]|#"), re.compile(r"\d")
_SAMPLE_CHARACTERS = 16_384
_MIN_HEADER_CELLS = 3


def format_row(cells: Iterable[str]) -> str:
    """Return one line with a tab between cells. Empty cells keep their column, except at the end."""
    return CELL_SEPARATOR.join(_CELL_LINE_BREAK.sub(CELL_LINE_SEPARATOR, cell.strip()) for cell in cells).rstrip()


def render_csv(source: str) -> str:
    """Return one line per non-empty row. Raise UnreadableError if the cell boundaries are ambiguous."""
    if directive := _DELIMITER_DIRECTIVE.match(source):
        source, delimiter = source[directive.end() :], directive[1]
    else:
        delimiter = _detect_delimiter(source[:_SAMPLE_CHARACTERS])
    lines, column_count = [], 0
    for row_number, row in enumerate(_parse_rows(source, delimiter), 1):
        if _is_header(row):
            column_count = max(column_count, len(row))
        elif column_count and delimiter == "," and any(row[column_count:]) and _SPLIT_NUMBER.search(",".join(row)):
            raise UnreadableError(
                f"row {row_number} of the CSV has {len(row)} cells and its header has {column_count}: "
                "put quotes around each value that contains a comma"
            )
        if line := format_row(map(_normalize_cell, row)):
            lines.append(line)
    return "\n".join(lines)


def is_csv(sample: str) -> bool:
    """Whether undeclared text is CSV: it has a header above a row of the same width, and is mostly delimited."""
    if _DELIMITER_DIRECTIVE.match(sample):
        return True
    sample = sample[:_SAMPLE_CHARACTERS]
    delimiter = _detect_delimiter(sample)
    if delimiter not in ",;":  # Tabs and bars already separate values in plain text.
        return False
    rows = [row for row in _parse_sample(sample, delimiter, skip_spaces=False) if any(row)]
    delimited = [row for row in rows if len(row) > 1 and not all(cell.startswith(" ") for cell in row[1:])]
    # A row of units may lie between the header and the first data row.
    has_table = any(
        _is_header(header) and len(row) >= len(header) and _DIGIT.search("".join(row))
        for index, header in enumerate(delimited)
        for row in delimited[index + 1 : index + 3]
    )
    return has_table and 2 * len(delimited) >= len(rows)


def _normalize_cell(cell: str) -> str:
    if formula := _TEXT_FORMULA.fullmatch(cell):
        return formula[1]
    return pad_ambiguous_decimal(format(Decimal(cell), "f")) if _EXPONENT_NOTATION.fullmatch(cell) else cell


def _is_header(row: list[str]) -> bool:
    names = [cell for cell in row if cell.strip()]
    if not all(_LETTER.search(name) for name in names):
        return False
    return sum(not _DIGIT.search(name) for name in names) >= _MIN_HEADER_CELLS


def _detect_delimiter(sample: str) -> str:
    """Return the delimiter that gives the most rows the same width."""

    def count_regular_rows(delimiter: str) -> int:
        widths = Counter(len(row) for row in _parse_sample(sample, delimiter) if len(row) > 1)
        return max(widths.values(), default=0)

    return max((delimiter for delimiter in _DELIMITERS if delimiter in sample), key=count_regular_rows, default=",")


def _parse_sample(sample: str, delimiter: str, *, skip_spaces: bool = True) -> Iterable[list[str]]:
    return csv.reader(StringIO(sample, newline=None), delimiter=delimiter, skipinitialspace=skip_spaces)


def _parse_rows(source: str, delimiter: str) -> list[list[str]]:
    # An unclosed quote absorbs the rest of the file, including the sentinel row.
    sentinel = "\0"
    try:
        *rows, last_row = _parse_sample(f"{source}\n{sentinel}", delimiter)
    except csv.Error as error:
        raise UnreadableError(f"not valid CSV: {error}") from None
    if last_row != [sentinel]:
        raise UnreadableError(f"the CSV is truncated, or row {len(rows) + 1} has an unclosed quote")
    return rows
