"""Loads a page with its form fields and annotations merged into its content."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pypdfium2.raw as raw

from strictstream.documents.backends.layout.bidi import reorder_text
from strictstream.documents.backends.layout.lines import Word
from strictstream.documents.backends.pdf.checkboxes import create_checkbox_word
from strictstream.documents.backends.pdf.native import Box
from strictstream.text.errors import UnreadableError
from strictstream.text.markup import CHECKED

_NOT_SHOWN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_WITHOUT_CONTENT = (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP)
_FONT_SIZE = 10


@dataclass(slots=True)
class Annotations:
    """What flattening does not convert to text."""

    words: list[Word] = field(default_factory=list)
    strikeouts: list[Box] = field(default_factory=list)
    opaque_boxes: list[Box] = field(default_factory=list)


def load_page(pdf: Any, index: int) -> Any:
    if not 0 <= index < len(pdf):
        raise UnreadableError(f"the PDF has no page {index + 1}")
    return pdf[index]


def load_flattened_page(pdf: Any, index: int) -> tuple[Any, Annotations]:
    page, annotations, needs_flattening = load_page(pdf, index), Annotations(), False
    for annotation_index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, annotation_index)
        if (subtype := raw.FPDFAnnot_GetSubtype(annotation)) not in _WITHOUT_CONTENT:
            if raw.FPDFAnnot_GetFlags(annotation) & _NOT_SHOWN or _convert_annotation(
                pdf, annotation, subtype, annotations
            ):
                raw.FPDFAnnot_SetFlags(annotation, raw.FPDF_ANNOT_FLAG_HIDDEN)
            else:
                needs_flattening = True
        raw.FPDFPage_CloseAnnot(annotation)
    if needs_flattening:
        page.render(scale=1 / max(page.get_size())).close()  # Generates the missing appearance streams.
        if raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY) == raw.FLATTEN_SUCCESS:
            page.close()
            page = pdf[index]
    return page, annotations


def _convert_annotation(pdf: Any, annotation: Any, subtype: int, annotations: Annotations) -> bool:
    """Add `annotation` to `annotations` and return True, unless its appearance stream has its meaning as text."""
    rectangle = raw.FS_RECTF()
    raw.FPDFAnnot_GetRect(annotation, rectangle)
    (left, right), (bottom, top) = sorted((rectangle.left, rectangle.right)), sorted((rectangle.bottom, rectangle.top))
    box = left, bottom, right, top
    if subtype == raw.FPDF_ANNOT_STRIKEOUT:
        annotations.strikeouts += _list_quadrilaterals(annotation) or [box]
        return True
    if left == right or bottom == top:
        return True
    if subtype == raw.FPDF_ANNOT_FREETEXT and not raw.FPDFAnnot_HasKey(annotation, b"AP"):
        lines = _get_string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents").splitlines()
        annotations.words += _create_words(lines, box)
        if raw.FPDFAnnot_HasKey(annotation, b"C"):
            annotations.opaque_boxes.append(box)
        return True
    if subtype != raw.FPDF_ANNOT_WIDGET:
        return False
    form = pdf.formenv.raw if pdf.formenv else None
    kind = raw.FPDFAnnot_GetFormFieldType(form, annotation) if form else None
    state = _get_string(raw.FPDFAnnot_GetStringValue, annotation, b"AS")
    if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON) or (state and not form):
        is_checked = state != "Off" if state else raw.FPDFAnnot_IsChecked(form, annotation)
        annotations.words.append(create_checkbox_word(box, is_checked))
        return True
    if kind == raw.FPDF_FORMFIELD_LISTBOX:
        labels = [
            f"{CHECKED} {_get_string(raw.FPDFAnnot_GetOptionLabel, form, annotation, index)}"
            for index in range(raw.FPDFAnnot_GetOptionCount(form, annotation))
            if raw.FPDFAnnot_IsOptionSelected(form, annotation, index)
        ]
        annotations.words += _create_words([" ".join(labels)], box)
        return True
    return False


def _create_words(lines: list[str], box: Box) -> list[Word]:
    """Lay out `lines` from the top of `box`, or centered if it is only high enough for them."""
    left, bottom, right, top = box
    lines = [" ".join(line.split()) for line in lines if line.strip()]
    line_height = min(2 * _FONT_SIZE, (top - bottom) / max(1, len(lines)))
    size = min(_FONT_SIZE, line_height)
    return [
        # Reordering is its own inverse, so this gives the visual order.
        Word(reorder_text(line, False), left, right, -top + (row + 0.5) * line_height + 0.3 * size, size, spaced=True)
        for row, line in enumerate(lines)
    ]


def _list_quadrilaterals(annotation: Any) -> list[Box]:
    boxes, points = [], raw.FS_QUADPOINTSF()
    for index in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
        raw.FPDFAnnot_GetAttachmentPoints(annotation, index, points)
        xs, ys = (points.x1, points.x2, points.x3, points.x4), (points.y1, points.y2, points.y3, points.y4)
        boxes.append((min(xs), min(ys), max(xs), max(ys)))
    return boxes


def _get_string(function: Callable[..., int], *args: object) -> str:
    byte_count = function(*args, None, 0)
    buffer = (ctypes.c_ushort * (byte_count // 2))()
    function(*args, buffer, byte_count)
    return bytes(buffer)[:-2].decode("utf-16-le", "replace")
