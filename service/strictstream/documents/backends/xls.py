"""XLS cells, parsed with xlrd."""

from collections.abc import Iterator
from io import StringIO
from itertools import pairwise
from typing import Any

import xlrd

from strictstream.documents.backends.sheets import LOCALE_DATE_FORMATS, Sheet, format_cell, join_runs
from strictstream.documents.backends.xls_drawings import XlsDrawings
from strictstream.text.errors import UnreadableError

_SUPERSCRIPT = 1
_WHITE = (255, 255, 255)


def read_xls(content: bytes) -> Iterator[Sheet]:
    try:
        book = xlrd.open_workbook(file_contents=content, formatting_info=True, ragged_rows=True, logfile=StringIO())
    except (xlrd.XLRDError, xlrd.compdoc.CompDocError) as error:
        cause = "encrypted: send it without a password" if "encrypted" in str(error) else "truncated or corrupt"
        raise UnreadableError(f"the workbook is {cause}") from None
    drawings = XlsDrawings(content)
    for source in book.sheets():
        if source.visibility:
            continue
        sheet = Sheet(source.name)
        hidden_columns = {column for column, info in source.colinfo_map.items() if info.hidden or not info.width}
        for row in range(source.nrows):
            if row in source.rowinfo_map and source.rowinfo_map[row].hidden:
                continue
            for column, cell in enumerate(source.row(row)):
                runs = source.rich_text_runlist_map.get((row, column), [])
                if column not in hidden_columns and cell.value != "" and (text := _format_cell(book, cell, runs)):
                    sheet.cells[row, column] = text
        for first_row, end_row, first_column, end_column in source.merged_cells:
            sheet.remove_covered_cells(range(first_row, end_row), range(first_column, end_column))
        drawings.add_to_sheet(sheet, source)
        yield sheet


def _format_cell(book: Any, cell: Any, runs: list[tuple[int, int]]) -> str:
    """`runs` has the start offset and font index of each run of rich text."""
    style = book.xf_list[cell.xf_index]
    if (
        book.colour_map.get(book.font_list[style.font_index].colour_index) == _WHITE
        and not style.background.fill_pattern
    ):
        return ""
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return str(xlrd.error_text_from_code[cell.value])
    value = bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value
    number_format = LOCALE_DATE_FORMATS.get(style.format_key) or book.format_map[style.format_key].format_str or ""
    text = str(value) if runs else format_cell(value, number_format, date1904=bool(book.datemode))
    spans = pairwise([(0, style.font_index), *runs, (len(text), 0)])
    fonts = ((text[start:end], book.font_list[font_index]) for (start, font_index), (end, _) in spans)
    return join_runs((run, font.struck_out, font.escapement == _SUPERSCRIPT) for run, font in fonts).strip()
