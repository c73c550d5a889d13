"""Renders the visible text of HTML, with each table row on one line."""

import base64
import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from selectolax.lexbor import LexborHTMLParser, LexborNode

from strictstream.core.errors import DocumentError
from strictstream.core.outcome import Reason
from strictstream.documents.backends.css import Style, StyleSheet, TextStyle, apply_style, is_hidden
from strictstream.documents.types import InlineFile, RichText
from strictstream.text.errors import UnreadableError
from strictstream.text.markup import CHECKED, UNCHECKED, format_deleted, format_superscript
from strictstream.text.tables import CELL_LINE_SEPARATOR
from strictstream.text.types import CELL_SEPARATOR

_MAX_DEPTH = 400  # Far above max_nesting, because unclosed tags nest implicitly.
_NON_RENDERED_TAGS = {
    "head",
    "title",
    "script",
    "style",
    "template",
    "iframe",
    "noembed",
    "noframes",
    "datalist",
    "defs",
}
_INLINE_TAGS = {
    *("a", "abbr", "b", "bdi", "bdo", "big", "cite", "code", "data", "del", "dfn", "em", "font", "i", "img", "ins"),
    *("kbd", "label", "mark", "nobr", "q", "s", "samp", "small", "span", "strike", "strong", "time", "tt", "u"),
    *("var", "wbr", "sub", "sup", "input", "select"),
}
_DISPLAYS = {"tr": "table-row", "td": "table-cell", "th": "table-cell", "input": "inline-block"}
_WHITESPACE = re.compile(r"[ \t\n\r\f]+")
_CONTEXT_FRAGMENTS = 24  # Enough to hold the price before a superscript, with the edges of its elements.
_ROW_END = "\r"  # A temporary marker that distinguishes nested table rows from paragraph lines.
_BOUNDARY = "\0"  # Becomes a cell separator between digits (12<sub>50</sub>), and is removed elsewhere.
_DIGIT_BOUNDARY = re.compile(r"(?<=\d) ?\0[\0 ]*(?=\d)")
_TAG_STYLES = {
    **{tag: {"text-decoration": "line-through"} for tag in ("s", "del", "strike")},
    **{tag: {"white-space": "pre"} for tag in ("pre", "textarea")},
    "sup": {"vertical-align": "super"},
}
_DATA_URL = re.compile(r"data:(image/(\w+)[^,]*);base64,")
_PIXELS = re.compile(r"(\d+)(?:px)?")


@dataclass(slots=True)
class _RenderContext:
    sheet: StyleSheet
    images: list[InlineFile] = field(default_factory=list)  # The visible images that have a `data:` URL.


def render_html(source: str) -> RichText:
    _check_truncation(source.lower())
    page = LexborHTMLParser(source)
    if page.root is None:
        return RichText("")
    context, fragments = _RenderContext(StyleSheet(page)), list[str]()
    _render_node(page.root, context, context.sheet.text_style, 0, fragments)
    return RichText("\n".join(_split_lines("".join(fragments))).replace("</del><del>", ""), context.images)


def _check_truncation(source: str) -> None:
    if "</html" in source or "</body" in source:
        return
    in_tag = re.match(r"<[a-z/!][^>]*\Z", source[source.rfind("<") :])
    whole_page = "<html" in source or "<body" in source
    left_open = any(source.count(f"<{tag}") > source.count(f"</{tag}") for tag in ("table", "style", "script"))
    if in_tag or left_open or (whole_page and source.count("<div") > source.count("</div")):
        raise UnreadableError("the HTML is truncated")


def _render_node(
    node: LexborNode, context: _RenderContext, text_style: TextStyle, depth: int, output: list[str]
) -> None:
    tag = node.tag or "-"
    if tag == "-text":
        text = node.text_content or ""
        if text_style.is_displayed or text.isspace():
            text = text if text_style.preformatted else _WHITESPACE.sub(" ", text)
            if text_style.raised:
                text = format_superscript(
                    text, "".join(output[-_CONTEXT_FRAGMENTS:]).replace(_BOUNDARY, "").rstrip(" ")
                )
            output.append(format_deleted(text) if text_style.struck else text)
        return
    if tag[0] in "-_!#" or tag in _NON_RENDERED_TAGS:
        return
    if depth > _MAX_DEPTH:
        raise DocumentError(Reason.TOO_LARGE, f"the HTML is nested more than {_MAX_DEPTH} elements deep")
    attributes = node.attributes
    style = context.sheet.compute_style(node, attributes)
    if tag in _TAG_STYLES:
        style = _TAG_STYLES[tag] | style
    elif tag in _INLINE_TAGS and _is_raised_after_digit(style, output):
        style["vertical-align"] = "super"
    if style:
        if is_hidden(style):
            return
        text_style = apply_style(text_style, style)
    display = style.get("display") or _DISPLAYS.get(tag) or ("inline" if tag in _INLINE_TAGS or ":" in tag else "block")
    if display == "table-row" or (display == "flex" and "column" not in style.get("flex-direction", "")):
        cells = []
        for child in node.iter(include_text=True):
            cell: list[str] = []
            _render_node(child, context, text_style, depth + 1, cell)
            if cell and (child.is_element_node or cell[0].strip()):
                cells.append("".join(cell))
        output.append(_render_row(cells))
        return
    if tag == "sub" or display.startswith("inline-") or "float" in style:
        edge = _BOUNDARY if tag == "sub" else f"{_BOUNDARY} "
    else:
        edge = "" if display == "inline" else "\n"
    output.append(edge)
    if tag == "input":
        output.append(_render_input(attributes))
    elif tag == "img" and (url := _DATA_URL.match(source := attributes.get("src") or "")):
        width = _PIXELS.fullmatch(style.get("width") or attributes.get("width") or "")
        name, content = (
            f"image{len(context.images) + 1}.{url[2]}",
            base64.b64decode(unquote(source[url.end() :]) + "=="),
        )
        context.images.append(InlineFile(name, content, url[1], int(width[1]) if width else None))
    selected = (node.css_first("option[selected]") or node.css_first("option")) if tag == "select" else None
    for child in (selected or node).iter(include_text=True):
        _render_node(child, context, text_style, depth + 1, output)
    output.append(edge)


def _is_raised_after_digit(style: Style, output: list[str]) -> bool:
    """Shops raise cents with a smaller font that is aligned to the top."""
    is_raised = style.get("vertical-align") in ("top", "text-top") and "font-size" in style
    return is_raised and "".join(output[-_CONTEXT_FRAGMENTS:])[-1:].isdigit()


def _render_input(attributes: dict[str, str | None]) -> str:
    input_type = (attributes.get("type") or "text").lower()
    if input_type in ("checkbox", "radio"):
        return CHECKED if "checked" in attributes else UNCHECKED
    return attributes.get("value") or "" if input_type in ("text", "number", "date", "email", "tel") else ""


def _render_row(cells: list[str]) -> str:
    """Render a data row as one line. A layout row keeps the lines of its text and nested tables."""
    contents = [_split_lines(cell) for cell in cells]
    holds_table = any(_ROW_END in cell and len(lines) > 1 for cell, lines in zip(cells, contents, strict=True))
    number_count = sum(len(lines) == 1 and any(map(str.isdigit, lines[0])) for lines in contents)
    if sum(map(bool, contents)) < 2 or (holds_table and number_count < 2):
        return "\n" + "\n".join(line for lines in contents for line in lines) + _ROW_END
    return "\n" + CELL_SEPARATOR.join(CELL_LINE_SEPARATOR.join(lines) for lines in contents) + _ROW_END


def _split_lines(text: str) -> list[str]:
    if _BOUNDARY in text:
        text = _DIGIT_BOUNDARY.sub(CELL_SEPARATOR, text).replace(_BOUNDARY, "")
    return [line.strip(" \xa0").rstrip() for line in text.replace(_ROW_END, "\n").split("\n") if line.strip()]
