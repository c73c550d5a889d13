"""Renders printed text as the samples' values spell it."""

import re
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from strictstream.templates.page import Fragment, Page, normalize_value
from strictstream.templates.values import Abstention

_LEADING_PUNCTUATION = re.compile(r"^[\W_]+")
_TRAILING_PUNCTUATION = re.compile(r"[\W_]+$")
_SEPARATOR_AFTER_LABEL = re.compile(r"^[.:#\s]+")

Printed = tuple[str, ...]  # One part for each line.


class _Style(NamedTuple):
    strips_start: bool
    strips_end: bool
    joiner: str
    removes_spaces: bool

    def render_text(self, parts: Printed) -> str:
        text = self.joiner.join(part.rstrip(",") if self.joiner == ", " else part for part in parts)
        text = _LEADING_PUNCTUATION.sub("", text) if self.strips_start else text
        text = _TRAILING_PUNCTUATION.sub("", text) if self.strips_end else text
        return text.replace(" ", "") if self.removes_spaces else text


# In order of preference.
_STYLES = [
    _Style(strips_start, strips_end, joiner, removes_spaces)
    for removes_spaces, strips_start, strips_end in product((False, True), repeat=3)
    for joiner in (" ", ", ", "\n", "")
]


def read_fragments(page: Page, fragments: Sequence[Fragment], delimiter: str = "") -> Printed:
    """Return the text of `fragments` with the adjoining punctuation, except a final `delimiter`."""
    parts = []
    for fragment in fragments:
        cell, tokens = fragment.cell, fragment.cell.tokens
        start = tokens[fragment.first - 1].end if fragment.first else cell.start
        end = tokens[fragment.stop].start if fragment.stop < len(tokens) else cell.end
        text = page.content[start:end].removesuffix(delimiter).strip()
        parts.append(_SEPARATOR_AFTER_LABEL.sub("", text) if fragment.first else text)
    return tuple(parts)


class Spelling:
    """The spelling of one field."""

    def __init__(self) -> None:
        self._later_styles = iter(_STYLES)
        self._style = next(self._later_styles, None)  # The first that fits every example.
        self._examples: list[tuple[Printed, str]] = []
        self._known: dict[str, str] = {}

    def add_example(self, printed: Printed, value: str) -> None:
        self._known[normalize_value(value)] = value
        self._examples.append((printed, value))
        if self._style and self._style.render_text(printed) != value:
            self._style = next(filter(self._fits_examples, self._later_styles), None)

    def render_text(self, printed: Printed) -> str:
        if self._style:
            return self._style.render_text(printed)
        if (known := self._known.get(normalize_value("".join(printed)))) is None:
            raise Abstention("spelling")
        return known

    def _fits_examples(self, style: _Style) -> bool:
        return all(style.render_text(printed) == value for printed, value in reversed(self._examples))
