"""XLSX cells, parsed with openpyxl."""

import re
from collections.abc import Iterator
from functools import cache
from io import BytesIO
from typing import Any
from zipfile import ZipFile

from openpyxl.cell.rich_text import CellRichText
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS, BUILTIN_FORMATS_MAX_SIZE
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.utils import get_column_letter
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from strictstream.documents.backends.drawings import CHART_NOTICE, describe_vector_picture, is_vector_picture
from strictstream.documents.backends.package import (
    EMU_PER_PIXEL,
    parse_part,
    read_diagram,
    read_inline_file,
    read_relationships,
)
from strictstream.documents.backends.sheets import (
    LOCALE_DATE_FORMATS,
    Sheet,
    build_formula_error,
    format_cell,
    join_runs,
)
from strictstream.text.errors import UnreadableError
from strictstream.text.markup import format_deleted

# Built-in formats 5 to 8, 42 and 44 display the viewer's currency symbol, which openpyxl gives as a dollar sign.
_BUILTIN_FORMATS = {key: re.sub(r'"?\$"?', "", code) for key, code in BUILTIN_FORMATS.items()} | LOCALE_DATE_FORMATS
_HEADER_CODE = re.compile(r'&(?:"[^"]*"|K\w{6}|\d+|[A-Z])')
_RECALCULATE_ON_LOAD = ("1", "true")


class _SheetParser(WorkSheetParser):  # type: ignore[misc]
    """Streams cells. `load_workbook` allocates every empty or merged cell, and returns formulas or their results."""

    def parse_cell(self, element: Any) -> dict[str, Any]:
        cell: dict[str, Any] = super().parse_cell(element)
        cell["is_formula"] = element.find(FORMULA_TAG) is not None and element.get("t") != "str"
        return cell


def read_xlsx(content: bytes) -> Iterator[Sheet]:
    reader = ExcelReader(BytesIO(content), read_only=True, data_only=True, keep_links=False, rich_text=True)
    reader.read_manifest()
    reader.read_strings()
    reader.read_workbook()
    apply_stylesheet(reader.archive, reader.wb)
    if not reader.parser.sheets:
        raise UnreadableError("the workbook has no sheets, or is in the Strict Open XML format: save it as XLSX")
    calculation = parse_part(reader.archive, reader.parser.workbook_part_name).find("calcPr")
    is_stale = calculation is not None and calculation.get("fullCalcOnLoad") in _RECALCULATE_ON_LOAD
    for entry, relationship in reader.parser.find_sheets():
        if entry.state == "visible" and "chartsheet" in relationship.Type:
            yield Sheet(entry.name, notes=[CHART_NOTICE])
        elif entry.state == "visible":
            sheet = _read_sheet(reader, entry.name, relationship.target, is_stale)
            _add_drawings(sheet, reader.archive, relationship.target)
            yield sheet


def _read_sheet(reader: ExcelReader, name: str, path: str, is_stale: bool) -> Sheet:
    """`is_stale` means that the writer requested a recalculation, so that a result of 0 may be a placeholder."""
    parser = _SheetParser(reader.archive.open(path), reader.shared_strings, data_only=True, rich_text=True)
    sheet, get_style = Sheet(name), cache(lambda style_id: _resolve_style(reader.wb, style_id))
    hidden_columns: set[int] | None = None
    white_cells, formulas = [], []
    for row, cells in parser.parse():
        if hidden_columns is None:  # The column dimensions precede the rows.
            hidden = [item for item in parser.column_dimensions.values() if _is_hidden(item, "width")]
            hidden_columns = {column for item in hidden for column in range(int(item["min"]), int(item["max"]) + 1)}
        if _is_hidden(parser.row_dimensions.pop(str(row), {}), "ht"):
            continue
        for cell in cells:
            value, key = cell["value"], (row, cell["column"])
            if cell["column"] in hidden_columns:
                continue
            if cell["is_formula"]:
                formulas.append((key, value))
            if value is None:
                continue
            number_format, is_struck, is_white = get_style(cell["style_id"] or 0)
            if isinstance(value, CellRichText):
                text = join_runs(_convert_run(run, is_struck) for run in value).strip()
            else:
                text = format_cell(value, number_format, date1904=reader.wb.epoch.year == 1904)
                text = format_deleted(text) if is_struck else text
                white_cells += [key] * is_white
            if text:
                sheet.cells[key] = text
    has_placeholders = is_stale and not any(value for _, value in formulas)
    for (row, column), value in formulas:
        if value is None or has_placeholders:
            raise build_formula_error(name, f"cell {get_column_letter(column)}{row}")
    if not parser.formatting and not parser.tables.tablePart:  # Either can add a background.
        for key in white_cells:
            sheet.cells.pop(key, None)
    for merged in parser.merged_cells.mergeCell if parser.merged_cells else ():
        sheet.remove_covered_cells(range(merged.min_row, merged.max_row + 1), range(merged.min_col, merged.max_col + 1))
    if margins := getattr(parser, "HeaderFooter", None):
        sections = [
            part for item in (margins.oddHeader, margins.oddFooter) for part in (item.left, item.center, item.right)
        ]
        # A section with a page number or the sheet's name is the application's default.
        texts = [section.text for section in sections if section.text and not re.search("&[PA]", section.text)]
        sheet.notes += [_HEADER_CODE.sub("", text).replace("&&", "&") for text in texts]
    return sheet


def _is_hidden(dimension: dict[str, str], size_attribute: str) -> bool:
    return dimension.get("hidden") in ("1", "true") or float(dimension.get(size_attribute, 1)) == 0


def _resolve_style(workbook: Any, style_id: int) -> tuple[str, bool, bool]:
    """Return the number format, whether the font is struck out, and whether it is white without a fill."""
    style = workbook._cell_styles[style_id]
    if style.numFmtId < BUILTIN_FORMATS_MAX_SIZE:
        number_format = _BUILTIN_FORMATS.get(style.numFmtId, "General")
    else:
        number_format = workbook._number_formats[style.numFmtId - BUILTIN_FORMATS_MAX_SIZE]
    font, fill = workbook._fonts[style.fontId], workbook._fills[style.fillId]
    pattern = getattr(fill, "patternType", "gradient")
    has_white_fill = pattern is None or (pattern == "solid" and _is_white(fill.fgColor))
    return number_format, bool(font.strike), _is_white(font.color) and has_white_fill


def _is_white(color: Any) -> bool:
    if color is None or color.tint:
        return False
    return (color.type, color.value) in (("theme", 0), ("indexed", 9)) or str(color.value).upper().endswith("FFFFFF")


def _convert_run(run: Any, is_struck: bool) -> tuple[str, bool, bool]:
    if isinstance(run, str):
        return run, is_struck, False
    return run.text, bool(run.font.strike), run.font.vertAlign == "superscript"


def _add_drawings(sheet: Sheet, archive: ZipFile, sheet_path: str) -> None:
    for kind, path in read_relationships(archive, sheet_path).values():
        if kind in ("oleObject", "package"):
            sheet.files.append(read_inline_file(archive, path))
        if kind != "drawing":
            continue
        relationships = read_relationships(archive, path)
        for anchor in parse_part(archive, path):
            if any(item.get("hidden") in ("1", "true") for item in anchor.iter("cNvPr")):
                continue
            sheet.notes += ["".join(run.text or "" for run in line.iter("t")) for line in anchor.iter("p")]
            sheet.notes += [CHART_NOTICE for _ in anchor.iter("chart")]
            sheet.notes += [
                line for item in anchor.iter("relIds") for line in read_diagram(archive, relationships, item)
            ]
            extent = next((item.attrib for item in anchor.iter("ext") if item.get("cx")), {})
            width, height = (int(extent.get(name, 0)) / EMU_PER_PIXEL for name in ("cx", "cy"))
            for image in filter(None, (relationships.get(blip.get("embed", "")) for blip in anchor.iter("blip"))):
                if is_vector_picture(image.path):
                    sheet.notes.append(describe_vector_picture(archive.read(image.path), width, height))
                else:
                    sheet.files.append(read_inline_file(archive, image.path, width))
