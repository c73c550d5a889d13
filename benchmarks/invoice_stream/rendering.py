"""Renders pages of cells as plain text or as a PDF."""

from reportlab.pdfgen.canvas import Canvas

from benchmarks.invoice_stream.layouts import Layout
from benchmarks.invoice_stream.pages import PAGE_WIDTH, RULE, Line, TableLine
from tests.support.samples import draw_pdf

_MARGIN, _TOP, _LINE_HEIGHT, _COLUMN_WIDTH = 38, 795, 12.5, 5  # In points.


def _format_line(line: Line, medium: str) -> str:
    if medium == "tabs":
        return "\t".join(cell.text for cell in line).rstrip()
    if medium == "pipes" and isinstance(line, TableLine):
        return f"| {' | '.join(cell.text for cell in line)} |"
    text = ""
    for cell in line:
        if cell.text:
            offset = {"left": 0, "center": len(cell.text) // 2, "right": len(cell.text)}[cell.alignment]
            text = (text and f"{text}  ").ljust(cell.column - offset) + cell.text
    return text


def _draw_page(canvas: Canvas, lines: list[Line], font: str) -> None:
    draw = {"left": canvas.drawString, "center": canvas.drawCentredString, "right": canvas.drawRightString}
    for index, line in enumerate(lines):
        y = _MARGIN if index == len(lines) - 1 else _TOP - index * _LINE_HEIGHT
        if line is RULE:
            canvas.line(_MARGIN, y + 4, _MARGIN + PAGE_WIDTH * _COLUMN_WIDTH, y + 4)
            continue
        for cell in line:
            canvas.setFont(
                f"{font.removesuffix('-Roman')}-Bold" if cell.is_bold else font, 8 if font == "Courier" else 9
            )
            draw[cell.alignment](_MARGIN + cell.column * _COLUMN_WIDTH, y, cell.text)
    canvas.showPage()


def render_pages(pages: list[list[Line]], layout: Layout) -> str | bytes:
    if layout.medium == "pdf":
        return draw_pdf(lambda canvas: [_draw_page(canvas, lines, layout.font) for lines in pages])
    return "\f".join("".join(f"{_format_line(line, layout.medium)}\n" for line in lines) for lines in pages)
