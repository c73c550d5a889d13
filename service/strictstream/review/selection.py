"""The editor's document pane: text sections, word boxes, and the values that a click or a selection gives."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from strictstream.documents.types import WordBox
from strictstream.review.form import NUMERIC, format_value
from strictstream.review.table_columns import find_choice
from strictstream.schema.fields import Field, Kind
from strictstream.task.domain import infer_generic_role
from strictstream.text.entities import EntityIndex
from strictstream.text.markup import mask_deleted
from strictstream.text.table_cells import CELL
from strictstream.text.types import Part, Span, Text
from strictstream.validation.grounding.currencies import find_codes_at

_WORD = re.compile(r"\S+")
_LABEL_END = re.compile(r":\s+|：\s*|\s[·•]\s")
_PUNCTUATION = ",;:()[]\"'"
# An HTML parser drops or rewrites these characters, which would shift later offsets.
_HTML_SAFE = str.maketrans({"\0": "\ufffd", "\r": " "})


@dataclass(frozen=True, slots=True)
class Selection:
    start: int
    end: int
    entry: str  # The text for the input.
    exact: bool = False  # `entry` is in canonical format and needs no parsing.


def select_at(field: Field, entities: EntityIndex, start: int, end: int, *, is_click: bool) -> Selection | None:
    """Return the value for `field` in the span from `start` to `end`. A click extends to its cell."""
    content = entities.text.content
    cell = _find_match(CELL, content, start) if is_click else (start, end)
    if cell is None:
        return None
    if field.kind is Kind.DATE or field.kind in NUMERIC:
        values = _list_values(field.kind, entities)
        for low, high in ((start, end), cell):
            overlapping = [selection for selection in values if selection.start <= high and low <= selection.end]
            if len(overlapping) == 1:
                return overlapping[0]
        if is_click:
            return None
    elif is_click:
        start, end = _find_text_span(field, content, cell, start)
    if field.currency and len(codes := find_codes_at(entities, start, end)) == 1:
        return Selection(start, end, format_value(field, codes[0]))
    entry = " ".join(content[start:end].split()).rstrip(",;:")
    if field.kind in (Kind.CHOICE, Kind.BOOLEAN):
        entry = format_value(field, find_choice(field, entry))
    return Selection(start, end, entry) if entry else None


def _find_match(pattern: re.Pattern[str], content: str, position: int) -> Span | None:
    matches = pattern.finditer(content, content.rfind("\n", 0, position) + 1)
    found = next((match for match in matches if match.end() >= position), None)
    return found.span() if found and found.start() <= position else None


def _find_text_span(field: Field, content: str, cell: Span, position: int) -> Span:
    """Return `cell` without its label, or one word for a currency or an unlabelled identifier."""
    separators = list(_LABEL_END.finditer(content, *cell))
    if len(separators) == 1 and separators[0][0][0] in ":：":
        position = max(position, separators[0].end())  # A click on the label selects its value.
    start = max((each.end() for each in separators if each.end() <= position), default=cell[0])
    end = min((each.start() for each in separators if each.end() > position), default=cell[1])
    is_delimited = start > cell[0] and end == cell[1]
    if field.currency or (infer_generic_role(field.name).identifier and not is_delimited):
        start, end = _find_match(_WORD, content, position) or cell
        word = content[start:end]
        return end - len(word.lstrip(_PUNCTUATION + "#")), start + len(word.rstrip(_PUNCTUATION))
    return start, end


def select_next(kind: Kind, entities: EntityIndex, text: str, after: int, step: int) -> Selection | None:
    """Return the next (`step` 1) or previous (-1) date or amount, or phrase that starts with `text`."""
    content = entities.text.content
    if kind is Kind.DATE or kind in NUMERIC:
        selections = _list_values(kind, entities)
    else:
        pattern = re.compile(rf"(?<!\w)(?={re.escape(text)}){CELL.pattern}", re.IGNORECASE)
        selections = [Selection(*found.span(), found[0]) for found in pattern.finditer(content)]
    selections = selections[::step]
    return next(
        (selection for selection in selections if (selection.start - after) * step > 0),
        selections[0] if selections else None,
    )


def _list_values(kind: Kind, entities: EntityIndex) -> list[Selection]:
    def build_selection(start: int, end: int, candidates: list[str]) -> Selection:
        # An ambiguous value is entered as written, and the form then lists its candidates.
        exact = len(candidates) == 1
        return Selection(start, end, candidates[0] if exact else entities.text.content[start:end], exact)

    if kind is Kind.DATE:
        return [build_selection(m.start, m.end, [day.isoformat() for day in m.candidates]) for m in entities.dates]
    return [
        build_selection(m.start, m.end, [format(amount, "f") for amount in m.candidates])
        for m in entities.amounts
        if not m.is_fragment
    ]


@dataclass(frozen=True, slots=True)
class TextSection:
    start: int
    end: int
    text: str
    attachment: str | None
    page: int | None


def split_sections(text: Text) -> list[TextSection]:
    parts = text.parts or (Part(0),)
    ends = [*(part.start for part in parts[1:]), len(text.content)]
    found = []
    for part, end in zip(parts, ends, strict=True):
        content = text.content[part.start : end].rstrip("\n").translate(_HTML_SAFE) or " "
        found.append(TextSection(part.start, part.start + len(content), content, part.attachment, part.page))
    return found


def align_words(section: TextSection, words: Sequence[WordBox]) -> Iterator[dict[str, Any]]:
    """Pair the nth occurrence of a word on the page with its nth occurrence in the text."""
    spans: defaultdict[str, deque[tuple[int, int]]] = defaultdict(deque)
    heading = f"[Attachment: {section.attachment}]\n"  # Added by the reader; it is on no page.
    text_start = len(heading) * section.text.startswith(heading)
    for found in re.compile(r"\S+").finditer(mask_deleted(section.text), text_start):
        spans[found[0]].append(found.span())
    for word in words:
        for piece in word.text.split():
            if spans[piece]:
                start, end = spans[piece].popleft()
                box = {"left": word.left, "top": word.top, "right": word.right, "bottom": word.bottom}
                yield {"start": section.start + start, "end": section.start + end, **box}


def mark_unique_lines(text: str, other: str) -> list[tuple[str, bool]]:
    """Pair each line of `text` with whether it is absent from `other`, or repeated more often than there."""
    remaining, marked = Counter(other.split("\n")), []
    for line in text.split("\n"):
        remaining[line] -= 1
        marked.append((line, bool(other and line.strip()) and remaining[line] < 0))
    return marked
