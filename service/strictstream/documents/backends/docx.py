"""Renders the visible content of a DOCX file, with tracked changes accepted, by converting it to HTML."""

import re
from collections import Counter
from collections.abc import Iterable
from html import escape
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from strictstream.documents.backends.dom import render_html
from strictstream.documents.backends.drawings import (
    CHART_NOTICE,
    describe_vector_picture,
    is_vector_picture,
    parse_pixels,
)
from strictstream.documents.backends.package import (
    EMU_PER_PIXEL,
    parse_part,
    read_diagram,
    read_inline_file,
    read_relationships,
)
from strictstream.documents.types import InlineFile, RichText
from strictstream.text.markup import CHECKED, UNCHECKED, format_superscript

type Properties = dict[str, str]

_SKIPPED_TAGS = {"del", "moveFrom", "pPr", "rPr", "sdtPr", "tblPr", "trPr", "tcPr", "sectPr", "rt", "instrText"}
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "<br>", "cr": "<br>", "noBreakHyphen": "-"}
_SYMBOLS = {"F0FE": CHECKED, "F0FD": CHECKED, "F052": CHECKED, "F0A8": UNCHECKED, "F06F": UNCHECKED, "F0A3": UNCHECKED}
_FALSE = ("0", "false", "off")
_NO_FILL = ("", "auto", "FFFFFF", "ffffff")
_MAX_COLUMNS = 64
_VML_PROPERTY = re.compile(r"([\w-]+)\s*:\s*([^;\s]+)")


def render_docx(archive: ZipFile) -> RichText:
    return _Converter(archive).render_document()


class _Converter:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._path = next(path for kind, path in read_relationships(archive, "").values() if kind == "officeDocument")
        self._relationships = read_relationships(archive, self._path)
        self._parts = dict(self._relationships.values())
        self._styles = {style.get("styleId", ""): style for style in self._parse_optional("styles").iter("style")}
        self._style_properties: dict[str, Properties] = {}
        self._numbering = self._parse_optional("numbering")
        self._item_counts = Counter[tuple[str, int]]()
        self._note_numbers: dict[tuple[str, str], int] = {}
        self._files: dict[str, InlineFile] = {}

    def render_document(self) -> RichText:
        root = parse_part(self._archive, self._path)
        headers, footers = self._find_margins(root, "header"), self._find_margins(root, "footer")
        page_fill = _find_page_fill([root, *(parse_part(self._archive, path) for path in headers)])
        blocks = [*map(self._convert_part, headers), self._convert_children(root, page_fill)]
        blocks += [*self._convert_notes(), *map(self._convert_part, footers)]
        html = f'<body style="white-space:pre">{"".join(dict.fromkeys(blocks))}</body>'
        html = html.replace("</sup><sup>", "")  # Word splits a run at any edit.
        return RichText(render_html(html).text, list(self._files.values()))

    def _parse_optional(self, kind: str) -> Element:
        return parse_part(self._archive, self._parts[kind]) if kind in self._parts else Element(kind)

    def _find_margins(self, root: Element, kind: str) -> list[str]:
        """Return the paths of the headers or footers that are enabled."""
        has_even_pages = _is_enabled(self._parse_optional("settings").find("evenAndOddHeaders"))
        paths = []
        for section in root.iter("sectPr"):
            enabled = {"first": _is_enabled(section.find("titlePg")), "even": has_even_pages}
            for reference in section.iterfind(f"{kind}Reference"):
                if enabled.get(reference.get("type", ""), True):
                    paths.append(self._relationships[reference.attrib["id"]].path)
        return list(dict.fromkeys(paths))

    def _convert_part(self, path: str) -> str:
        parent, self._relationships = self._relationships, read_relationships(self._archive, path)
        root = parse_part(self._archive, path)
        html = self._convert_children(root, _find_page_fill([root]) | {"letterhead": "1"})
        self._relationships = parent
        return html

    def _convert_notes(self) -> list[str]:
        notes = {
            (note.tag, note.get("id")): note
            for kind in ("footnotes", "endnotes")
            for note in self._parse_optional(kind)
        }
        numbers = list(self._note_numbers.items())
        return [f"<br><sup>{number}</sup>{self._convert_children(notes[key], {})}" for key, number in numbers]

    def _convert_children(self, elements: Iterable[Element], inherited: Properties) -> str:
        return "".join(self._convert_element(child, inherited) for child in elements if child.tag not in _SKIPPED_TAGS)

    def _convert_element(self, element: Element, inherited: Properties) -> str:
        match element.tag:
            case "t":
                return escape(element.text or "").replace("\n", " ")
            case "r":
                return self._convert_run(element, inherited)
            case "p":
                properties = inherited | self._get_style_properties(_get_value(element, "pPr/pStyle"))
                content = self._convert_children(element, properties | _read_fill(element.find("pPr/shd")))
                is_joined = element.find("pPr/rPr/del") is not None  # The paragraph mark is deleted.
                return content if is_joined else f"{self._format_list_label(element) if content else ''}{content}<br>"
            case "tbl":
                # A table style may set a background.
                properties = {"fill": "style"} if _get_value(element, "tblPr/tblStyle") not in ("", "TableGrid") else {}
                properties |= _read_fill(element.find("tblPr/shd"))
                return f"<table>{self._convert_children(element, inherited | properties)}</table>"
            case "tr":
                if element.find("trPr/del") is not None or _is_enabled(element.find("trPr/hidden")):
                    return ""
                padding = "<td></td>" * min(int(_get_value(element, "trPr/gridBefore") or 0), _MAX_COLUMNS)
                return f"<tr>{padding}{self._convert_children(element, inherited)}</tr>"
            case "tc":
                content = self._convert_children(element, inherited | _read_fill(element.find("tcPr/shd")))
                padding = "<td></td>" * (min(int(_get_value(element, "tcPr/gridSpan") or 1), _MAX_COLUMNS) - 1)
                return f"<td>{content.replace('\t', '  ')}</td>{padding}"
            case "AlternateContent":
                return self._convert_children(element[:1], inherited)
            case "txbxContent":
                properties = {"fill": "shape", "letterhead": inherited.get("letterhead", "")}
                return f"<div>{self._convert_children(element, properties)}</div>"
            case "footnoteReference" | "endnoteReference":
                key = element.tag.removesuffix("Reference"), element.attrib["id"]
                return format_superscript(str(self._note_numbers.setdefault(key, len(self._note_numbers) + 1)), "")
            case "checkBox":
                state = element.find("checked")
                return CHECKED if _is_enabled(element.find("default") if state is None else state) else UNCHECKED
            case "ddList":
                entries = element.findall("listEntry")[int(_get_value(element, "result") or 0) :]
                return escape(entries[0].get("val", "")) if entries else ""
            case "sym":
                return _SYMBOLS.get(element.get("char", "").upper(), " ")
            case "inline" | "anchor":
                if (drawing := element.find("docPr")) is not None and drawing.get("hidden") in ("1", "true"):
                    return ""
                inherited = inherited | _read_placement(element)
            case "shape":
                inherited = inherited | _read_vml_placement(element)
            case "object" if (embedded := element.find("OLEObject")) is not None and embedded.get(
                "id"
            ) in self._relationships:
                return self._convert_file(embedded, {})  # Its picture is only a preview.
            case "chart":
                return f"<div>{CHART_NOTICE}</div>"
            case "relIds":
                return "".join(
                    f"<div>{escape(line)}</div>" for line in read_diagram(self._archive, self._relationships, element)
                )
            case "blip" | "imagedata" | "OLEObject" | "altChunk":
                return self._convert_file(element, inherited)
        return _CHARACTERS.get(element.tag) or self._convert_children(element, inherited)

    def _convert_run(self, run: Element, inherited: Properties) -> str:
        properties = inherited | self._get_style_properties(_get_value(run, "rPr/rStyle")) | _read_properties(run)
        if properties.get("vanish", "0") not in _FALSE:
            return ""
        if properties.get("color", "").upper() == "FFFFFF" and not properties.keys() & {"fill", "highlight"}:
            return self._convert_children((child for child in run if child.tag != "t"), inherited)
        content = self._convert_children(run, inherited)
        if "<div>" in content:
            return content
        if properties.get("vertAlign") == "superscript":
            content = f"<sup>{content}</sup>"
        is_struck = any(properties.get(name, "0") not in _FALSE for name in ("strike", "dstrike"))
        return f"<s>{content}</s>" if is_struck else content

    def _get_style_properties(self, style_id: str) -> Properties:
        if style_id not in self._style_properties:
            self._style_properties[style_id] = {}  # Terminates a cycle of `basedOn` references.
            if (style := self._styles.get(style_id)) is not None:
                base = self._get_style_properties(_get_value(style, "basedOn"))
                self._style_properties[style_id] = base | _read_properties(style) | _read_fill(style.find("pPr/shd"))
        return self._style_properties[style_id]

    def _format_list_label(self, paragraph: Element) -> str:
        """Return the label of an item in a decimal list, such as `2.1 `, or an empty string."""
        if not (list_id := _get_value(paragraph, "pPr/numPr/numId")).isdecimal():
            return ""
        level = int(_get_value(paragraph, "pPr/numPr/ilvl") or 0)
        definition_id = _get_value(self._numbering, f"num[@numId='{list_id}']/abstractNumId")
        levels = self._numbering.findall(f"abstractNum[@abstractNumId='{int(definition_id or -1)}']/lvl")
        self._item_counts[list_id, level] += 1
        for deeper in range(level + 1, len(levels)):
            del self._item_counts[list_id, deeper]
        if level >= len(levels) or _get_value(levels[level], "numFmt") != "decimal":
            return ""
        label = _get_value(levels[level], "lvlText")
        for index, definition in enumerate(levels[: level + 1]):
            number = int(_get_value(definition, "start") or 1) + max(self._item_counts[list_id, index] - 1, 0)
            label = label.replace(f"%{index + 1}", str(number))
        return f"{escape(label)}  "

    def _convert_file(self, element: Element, placement: Properties) -> str:
        """Add a picture or an object to the files, or return the notice that replaces it."""
        if (relationship := self._relationships.get(element.get("embed") or element.get("id", ""))) is None:
            return ""
        path, (width, height) = relationship.path, (float(placement.get(name, 0)) for name in ("width", "height"))
        if is_vector_picture(path):
            is_letterhead = bool(placement.get("letterhead"))
            notice = describe_vector_picture(self._archive.read(path), width, height, is_letterhead=is_letterhead)
            return f"<div>{notice}</div>"
        if path not in self._files:
            self._files[path] = read_inline_file(self._archive, path, width)
        return ""


def _read_placement(drawing: Element) -> Properties:
    """Return the size in pixels. A drawing behind the text is a letterhead."""
    extent = next((each.attrib for each in drawing.iterfind("extent")), {})
    size = {name: str(int(extent.get(key, 0)) / EMU_PER_PIXEL) for name, key in (("width", "cx"), ("height", "cy"))}
    return size | ({"letterhead": "1"} if drawing.get("behindDoc") in ("1", "true") else {})


def _read_vml_placement(shape: Element) -> Properties:
    style = dict(_VML_PROPERTY.findall(shape.get("style", "")))
    size = {name: str(parse_pixels(style.get(name, ""))) for name in ("width", "height")}
    return size | ({"letterhead": "1"} if style.get("z-index", "").startswith("-") else {})


def _get_value(element: Element, path: str) -> str:
    child = element.find(path)
    return "" if child is None else child.get("val", "")


def _is_enabled(element: Element | None) -> bool:
    return element is not None and element.get("val") not in _FALSE


def _read_properties(element: Element) -> Properties:
    """Return the run properties of a run or a style."""
    if (properties := element.find("rPr")) is None:
        return {}
    return {child.tag: child.get("val", "1") for child in properties} | _read_fill(properties.find("shd"))


def _read_fill(shading: Element | None) -> Properties:
    is_filled = shading is not None and (shading.get("fill", "") not in _NO_FILL or shading.get("val") == "solid")
    return {"fill": "shading"} if is_filled else {}


def _find_page_fill(roots: list[Element]) -> Properties:
    """White text may be visible anywhere if the page has a color, or a floating shape or image."""
    tags = ("background", "anchor", "pict")
    return {"fill": "page"} if any(True for root in roots for tag in tags for _ in root.iter(tag)) else {}
