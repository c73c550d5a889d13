"""Decides whether the samples account for every cell of a document."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from rapidfuzz import fuzz, process
from rapidfuzz.distance import Levenshtein

from strictstream.templates.locators import Body
from strictstream.templates.page import DATE, NEGATIVE, NUMBER, VARIABLE_KEYS, ZERO, Cell, Key, Page, normalize_value
from strictstream.templates.values import Category

CORE_SHARE = 0.7  # A cell that this share of the samples has is part of the layout.
_MIN_OCR_SIMILARITY = 88
_VALUE = "*"

_ZoneId = tuple[Any, ...]


class MaskedBody:
    """The cells outside the tables, with the text of the extracted values masked in their keys."""

    def __init__(self, body: Body, texts: Iterable[str]) -> None:
        self.body = body
        masks: defaultdict[Cell, set[int]] = defaultdict(set)
        for text in texts:
            for fragments in body.page.find_text(normalize_value(text)):
                for fragment in fragments:
                    masks[fragment.cell].update(range(fragment.first, fragment.stop))
        self.keys = {cell: _mask_key(cell.key, masks[cell]) if cell in masks else cell.key for cell in body.cells}
        self.key_set = frozenset(self.keys.values())

    @cached_property
    def bare_labels(self) -> set[tuple[Any, ...]]:
        return {label for _, labels in self.iter_bare_cells() for label in labels}

    def iter_bare_cells(self) -> Iterator[tuple[Cell, set[tuple[Any, ...]]]]:
        """Yield each number or date that has no label in its cell, with the cells that may label it."""
        body, left = self.body, None
        for cell, key in self.keys.items():
            if len(cell.words) > 3 or _VALUE in key:
                left = cell
            elif (follows_row := cell.line - 1 in body.row_lines) or DATE in key or body.page.has_amount(cell):
                neighbours = {
                    "left": left if left and left.line == cell.line else None,
                    "above": body.get_cell(cell.line - 1, cell.column),
                }
                labels = {
                    (side, self.keys[other]) for side, other in neighbours.items() if other and len(other.words) > 3
                }
                yield cell, labels or {(cell.column, follows_row, body.page.get_line_key(cell.line))}


@dataclass(frozen=True, slots=True)
class _Zone:
    """A region where every document has its own text, such as an address or items that the schema omits."""

    capacity: int
    has_amounts: bool
    has_dates: bool
    is_table: bool  # Every line of every sample has an amount.
    words: frozenset[str]  # In every sample, such as a label.


class Uncertainty(NamedTuple):
    """What an unknown cell could change."""

    is_strict: bool  # Any cell, because the schema has an enum or a list, or a value is null.
    null_categories: frozenset[Category]


class Coverage:
    def __init__(self, bodies: Sequence[MaskedBody]) -> None:
        counts = Counter(key for body in bodies for key in body.key_set)
        self._known = set(counts)
        self._core = {key for key, count in counts.items() if count >= CORE_SHARE * len(bodies)}
        self._known_texts = list({_flatten_key(key) for key in counts})
        self._labels = {label for body in bodies for label in body.bare_labels}
        contents: defaultdict[_ZoneId, list[tuple[MaskedBody, list[Cell]]]] = defaultdict(list)
        for body in bodies:
            for zone, cells in self._group_variable_cells(body).items():
                contents[zone].append((body, cells))
        self._zones = {
            zone: _build_zone(content)
            for zone, content in contents.items()
            if len(content) >= CORE_SHARE * len(bodies) and _is_variable(content)
        }
        # In OCR text, most samples have a cell of their own outside the zones. In other text, such a cell is a message.
        noisy = {
            body
            for zone, content in contents.items()
            for body, cells in content
            if zone not in self._zones and any(counts[body.keys[cell]] == 1 for cell in cells)
        }
        self._is_noisy = len(noisy) > max(1, len(bodies) / 2)

    def iter_unexplained_cells(self, masked: MaskedBody, uncertainty: Uncertainty) -> Iterator[Cell]:
        page, nulls = masked.body.page, uncertainty.null_categories
        tolerates_text = self._is_noisy and not uncertainty.is_strict
        if uncertainty.is_strict:
            yield from (cell for cell, labels in masked.iter_bare_cells() if labels.isdisjoint(self._labels))
        for zone_id, cells in self._group_variable_cells(masked).items():
            zone = self._zones.get(zone_id)
            if zone and not (
                (len(cells) <= zone.capacity or zone.has_amounts or tolerates_text)
                and zone.words.issubset(key for cell in cells for key in cell.key)
            ):
                zone = None
            for cell in cells:
                if (key := masked.keys[cell]) in self._known:
                    continue
                has_amount, has_date = page.has_amount(cell), DATE in key
                if (
                    zone
                    and (not zone.is_table or _has_amount_on_line(page, cell))
                    and (not has_amount or (zone.has_amounts and Category.NUMBER not in nulls))
                    and (not has_date or (zone.has_dates and Category.DATE not in nulls))
                ):
                    continue
                is_relevant = has_amount or has_date or not tolerates_text
                if uncertainty.is_strict or (is_relevant and not self._is_misread(key)):
                    yield cell

    def _is_misread(self, key: Key) -> bool:
        """Whether `key` is a known one with OCR errors. In clean text, two more letters may be a negation."""
        text = _flatten_key(key)
        match = process.extractOne(text, self._known_texts, scorer=fuzz.ratio, score_cutoff=_MIN_OCR_SIMILARITY)
        return match is not None and (self._is_noisy or Levenshtein.distance(text, match[0]) <= 1)

    def _group_variable_cells(self, masked: MaskedBody) -> dict[_ZoneId, list[Cell]]:
        """Group the cells that are not core by the core cell to their left, or else by that above them."""
        groups: defaultdict[_ZoneId, list[Cell]] = defaultdict(list)
        above: dict[int, Key] = {}
        left: Cell | None = None
        for cell, key in masked.keys.items():
            if cell.line - 1 in masked.body.row_lines:
                above = {}
            if key in self._core:
                if not VARIABLE_KEYS.issuperset(key):
                    above[cell.column], left = key, cell
            elif left and left.line == cell.line and masked.body.page.content[left.end - 1] == ":":
                groups["left", masked.keys[left]].append(cell)
            else:
                groups[cell.column, above.get(cell.column)].append(cell)
        return groups


def _is_variable(content: list[tuple[MaskedBody, list[Cell]]]) -> bool:
    """Two variants of one cell, such as `Original` and `Copy`, do not show that any text can stand there."""
    variants = {tuple(body.keys[cell] for cell in cells) for body, cells in content}
    return len(variants) > 2 or (len(variants) == 2 and min(map(len, variants)) > 1)


def _build_zone(content: list[tuple[MaskedBody, list[Cell]]]) -> _Zone:
    minimum = CORE_SHARE * len(content)
    words = [{key for cell in cells for key in cell.key} - VARIABLE_KEYS for _, cells in content]
    return _Zone(
        capacity=sorted(len(cells) for _, cells in content)[-2],  # The largest may include a note.
        has_amounts=sum(any(map(body.body.page.has_amount, cells)) for body, cells in content) >= minimum,
        has_dates=sum(any(DATE in cell.key for cell in cells) for _, cells in content) >= minimum,
        is_table=all(_has_amount_on_line(body.body.page, cell) for body, cells in content for cell in cells),
        words=frozenset(set.intersection(*words)),
    )


def _has_amount_on_line(page: Page, cell: Cell) -> bool:
    return any(map(page.has_amount, page.lines[cell.line]))


def _mask_key(key: Key, indexes: set[int]) -> Key:
    return tuple(
        _VALUE if index in indexes else part
        for index, part in enumerate(key)
        if not (index in indexes and index - 1 in indexes)
    )


def _flatten_key(key: Key) -> str:
    return "".join(NUMBER if part in (ZERO, NEGATIVE) else part for part in key)
