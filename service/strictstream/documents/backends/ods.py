"""ODS cells. The file stores the text that each cell displays, so no number format is applied."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from strictstream.documents.backends.drawings import (
    CHART_NOTICE,
    build_object_error,
    describe_vector_picture,
    is_vector_picture,
    parse_pixels,
)
from strictstream.documents.backends.package import parse_part, read_inline_file
from strictstream.documents.backends.sheets import Sheet, append_iso_date, build_formula_error, join_runs
from strictstream.text.errors import UnreadableError

_WHITESPACE = {"s": " ", "tab": " ", "line-break": "\n"}
_CELL_BYTES = 32  # The size of a cell in the XML, which a repeated cell counts against the budget.


def read_ods(archive: ZipFile, reserve_bytes: Callable[[int], None]) -> Iterator[Sheet]:
    if b"encryption-data" in archive.read("META-INF/manifest.xml"):
        raise UnreadableError("the spreadsheet is encrypted: send it without a password")
    root = parse_part(archive, "content.xml")
    if (spreadsheet := root.find("body/spreadsheet")) is None:
        raise UnreadableError("the OpenDocument file is not a spreadsheet: send DOCX or PDF")
    styles = {
        style.get("name", ""): {name: value for properties in style for name, value in properties.items()}
        for style in root.iter("style")
    }
    for table in spreadsheet.iterfind("table"):
        if styles.get(table.get("style-name", ""), {}).get("display") != "false":
            yield _SheetReader(archive, styles, reserve_bytes, Sheet(table.get("name", ""))).read_table(table)


@dataclass
class _SheetReader:
    archive: ZipFile
    styles: dict[str, dict[str, str]]
    reserve_bytes: Callable[[int], None]
    sheet: Sheet

    def read_table(self, table: Element) -> Sheet:
        columns = list(_iter_repeated(table.iter("table-column"), "columns"))
        for rows, row in _iter_repeated(table.iter("table-row"), "rows"):
            if row.get("visibility", "visible") == "visible":
                self._read_row(row, rows, columns)
        for frame in table.iterfind("shapes/*"):
            self._read_shape(frame)
        return self.sheet

    def _read_row(self, row: Element, rows: range, columns: list[tuple[range, Element]]) -> None:
        for indexes, cell in _iter_repeated(iter(row), "columns"):
            for shape in cell:
                if shape.tag not in ("p", "annotation"):
                    self._read_shape(shape)
            if cell.tag != "table-cell" or not (len(cell) or cell.get("value-type") or cell.get("formula")):
                continue
            self.reserve_bytes((len(rows) * len(indexes) - 1) * _CELL_BYTES)
            for index in indexes:
                position = bisect_right(columns, index, key=lambda item: item[0].stop)
                column = columns[position][1].attrib if position < len(columns) else {}
                style_name = cell.get("style-name") or column.get("default-cell-style-name", "")
                if column.get("visibility", "visible") == "visible" and (
                    text := self._format_cell(cell, style_name, rows)
                ):
                    self.sheet.cells.update(((row_index, index), text) for row_index in rows)

    def _format_cell(self, cell: Element, style_name: str, rows: range) -> str:
        style = self.styles.get(style_name, {})
        if style.get("color", "").lower() == "#ffffff" and style.get("background-color") in (None, "transparent"):
            return ""
        if paragraphs := cell.findall("p"):
            text = "\n".join(join_runs(self._iter_runs(paragraph, style)) for paragraph in paragraphs).strip()
        else:
            text = cell.get("value") or cell.get("date-value") or cell.get("string-value") or ""
            if cell.get("formula") and not cell.get("value-type"):
                raise build_formula_error(self.sheet.name, f"row {rows.start + 1}")
        if date_value := cell.get("date-value"):
            return append_iso_date(text, date.fromisoformat(date_value[:10]))
        return text

    def _iter_runs(self, element: Element, inherited_style: dict[str, str]) -> Iterator[tuple[str, bool, bool]]:
        style = inherited_style | self.styles.get(element.get("style-name", ""), {})
        is_struck = style.get("text-line-through-style", "none") != "none"
        is_superscript = bool(re.match(r"super|[1-9]", style.get("text-position", "")))
        yield _WHITESPACE.get(element.tag) or element.text or "", is_struck, is_superscript
        for child in element:
            yield from self._iter_runs(child, style)
            yield child.tail or "", is_struck, is_superscript

    def _read_shape(self, shape: Element) -> None:
        self.sheet.notes += [join_runs(self._iter_runs(paragraph, {})) for paragraph in shape.iter("p")]
        for embedded in (*shape.iter("object"), *shape.iter("object-ole")):
            path = f"{embedded.get('href', '').removeprefix('./')}/content.xml"
            if path not in self.archive.NameToInfo or parse_part(self.archive, path).find("body/chart") is None:
                raise build_object_error("spreadsheet")
            self.sheet.notes.append(CHART_NOTICE)
        width, height = (parse_pixels(shape.get(name, "")) for name in ("width", "height"))
        # An image under ObjectReplacements is the preview of a chart.
        paths = [path for image in shape.iter("image") if (path := image.get("href", "")).startswith("Pictures/")]
        # LibreOffice adds a PNG after a vector picture.
        if paths and is_vector_picture(paths[-1]):
            self.sheet.notes.append(describe_vector_picture(self.archive.read(paths[-1]), width, height))
        elif paths:
            self.sheet.files.append(read_inline_file(self.archive, paths[-1], width))


def _iter_repeated(elements: Iterator[Element], axis: str) -> Iterator[tuple[range, Element]]:
    """Yield each element with the row or column indexes that it occupies."""
    start = 0
    for element in elements:
        end = start + int(element.get(f"number-{axis}-repeated", 1))
        yield range(start, end), element
        start = end
