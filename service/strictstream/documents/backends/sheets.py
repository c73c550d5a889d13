"""The cell model that the spreadsheet backends share, number formats, and rendering."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from itertools import groupby

from xlfmt import format_value

from strictstream.documents.types import InlineFile, RichText
from strictstream.text.errors import UnreadableError
from strictstream.text.markup import format_deleted, format_superscript
from strictstream.text.outline import pad_ambiguous_decimal
from strictstream.text.tables import format_row

type CellValue = str | float | bool | date | time | timedelta

# Excel displays built-in formats 14 and 22 in the viewer's locale, so the file has no day and month order.
LOCALE_DATE_FORMATS = {14: "yyyy-mm-dd", 22: "yyyy-mm-dd hh:mm"}
LOCALE_DATE_FORMATS |= dict.fromkeys((*range(27, 32), 36, *range(50, 59)), "yyyy-mm-dd")  # East Asian locales.

_LITERAL = r'"[^"]*"|[\\_*].|\[[^\]]*\]'
_UNQUOTED_TEXT = re.compile(rf"({_LITERAL}|(?i:general|am/pm)|[Ee][+-])|([^\W\d_]+)")
_DATE_DOT = re.compile(rf"({_LITERAL})|\.(?!0)")
_NUMERIC_DATE = re.compile(r"(?<!\d)\d\d?[./-] ?\d\d?[./-] ?(?:\d{4}|\d\d)(?!\d)")
_ELAPSED_TIME = re.compile(r"(?i)\[[hms]+\]")
_MAX_DATE_SERIAL = 2_958_465


@dataclass(slots=True)
class Sheet:
    """A visible sheet. `cells` has the displayed text of its visible cells, by row and column index."""

    name: str
    cells: dict[tuple[int, int], str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # Text boxes, and the printed header and footer.
    files: list[InlineFile] = field(default_factory=list)

    def remove_covered_cells(self, rows: range, columns: range) -> None:
        """Remove the cells of a merged range, except its first."""
        is_small = len(rows) * len(columns) < len(self.cells)
        for key in [(row, column) for row in rows for column in columns] if is_small else list(self.cells):
            if key[0] in rows and key[1] in columns and key != (rows.start, columns.start):
                self.cells.pop(key, None)


def render_sheets(sheets: Iterable[Sheet], reserve_bytes: Callable[[int], None]) -> RichText:
    """Render each row as a line, without the empty rows and columns."""
    blocks, files = [], []
    for sheet in sheets:
        columns = {column: index for index, column in enumerate(sorted({column for _, column in sheet.cells}))}
        lines = []
        for _, keys in groupby(sorted(sheet.cells), key=lambda key: key[0]):
            cells = {columns[key[1]]: sheet.cells[key] for key in keys}
            reserve_bytes(max(cells) + sum(map(len, cells.values())))  # Shared strings and empty cells expand.
            lines.append(format_row(cells.get(index, "") for index in range(max(cells) + 1)))
        if lines := lines + [note for note in sheet.notes if note.strip()]:
            blocks.append((sheet.name, "\n".join(lines)))
        files += sheet.files
    texts = [f"[Sheet: {name}]\n{text}" if len(blocks) > 1 else text for name, text in blocks]
    return RichText("\n\n".join(texts), files)


def format_cell(value: CellValue, number_format: str, *, date1904: bool) -> str:
    """Return the text that Excel displays in an English locale, in a column that is wide enough."""
    if isinstance(value, str) and "@" not in number_format and number_format.count(";") < 3:
        return value.strip()
    code, is_date = _normalize_format(number_format)
    if isinstance(value, int | float) and not isinstance(value, bool):
        if code.lower() in ("general", "@", "") or (is_date and not 0 <= value <= _MAX_DATE_SERIAL):
            return pad_ambiguous_decimal(format(Decimal(f"{value:.15g}"), "f"))
        if is_date and value > 60 and not _ELAPSED_TIME.search(code):
            value = datetime(1899, 12, 30) + timedelta(days=1462 * date1904, seconds=round(value * 86_400, 3))
    text = str(format_value(value, code, date1904)).strip()
    if isinstance(value, date):
        return append_iso_date(text, value)
    return text if isinstance(value, str) else pad_ambiguous_decimal(text)


def append_iso_date(text: str, value: date) -> str:
    """Append `value` if `text` displays it with an ambiguous order of day and month."""
    is_ambiguous = _NUMERIC_DATE.search(text) and value.day <= 12 and value.day != value.month
    return f"{text} ({value:%Y-%m-%d})" if is_ambiguous else text


def join_runs(runs: Iterable[tuple[str, bool, bool]]) -> str:
    """Join runs of text, each with its strike-through and superscript flags."""
    fragments = [""]
    for text, is_struck, is_superscript in runs:
        text = format_superscript(text, "".join(fragments[-8:])) if is_superscript else text
        fragments.append(format_deleted(text) if is_struck else text)
    return "".join(fragments)


def build_formula_error(sheet_name: str, cell_name: str) -> UnreadableError:
    return UnreadableError(
        f"the formula in {cell_name} of sheet {sheet_name!r} has no stored result: "
        "open the file in a spreadsheet application and save it"
    )


@lru_cache(maxsize=256)
def _normalize_format(number_format: str) -> tuple[str, bool]:
    """Quote the literals that xlfmt would parse as codes. Also return whether the format is a date or a time."""
    codes = re.sub(rf"{_LITERAL}|general|am/pm", "", number_format, flags=re.IGNORECASE).lower()
    if re.search(r"[0#?]", re.sub(r"s\.0+", "", codes)) or not re.search(r"[ymdhs]", codes):
        return _UNQUOTED_TEXT.sub(lambda match: match[1] or f'"{match[2]}"', number_format), False
    if re.search(r"[geb]", codes):  # The year of an era.
        return "yyyy-mm-dd", True
    return _DATE_DOT.sub(lambda match: match[1] or r"\.", number_format), True
