"""Lists the punctuation and token kinds that can qualify a value, such as `<`, a footnote star or a bracketed note."""

import re
from collections.abc import Iterable

from strictstream.templates.page import BALANCE_KEYS, Cell, Page
from strictstream.text.normalization import fold_text

_PUNCTUATION = re.compile(r"[^\w\s.,:\u2500-\u259f]")
# `c/o`, a dash or slash between spaces, and any punctuation that is not part of an ordinary word or abbreviation.
_TEXT_MARK = re.compile(r"\b[^\W\d]/[^\W\d]\b|\s[-/&]\s|[^\w\s.'&-]")
_DIGIT = re.compile(r"\d")

Mark = tuple[str, str]  # The position (before, inside or after the value), and the punctuation or token kind.


def list_token_marks(page: Page, cell: Cell, index: int) -> set[Mark]:
    """Return the marks around the number or date `cell.tokens[index]`, including adjacent cells without tokens."""
    line, tokens = page.lines[cell.line], cell.tokens
    position = line.index(cell)
    following = line[position + 1] if position + 1 < len(line) else None
    start = line[position - 1].end if position else page.line_starts[cell.line]
    end = following.start if following else page.folded.find("\n", cell.end)
    marks = {
        ("before" if match.start() < tokens[index].start else "after", match[0])
        for match in _PUNCTUATION.finditer(page.folded, start, end if end >= 0 else len(page.folded))
        if not any(token.start <= match.start() < token.end for token in tokens)
    }
    if index + 1 < len(tokens):
        key = cell.key[index + 1]
        marks.add(("after", "word" if key.isalpha() and key not in BALANCE_KEYS else key))
    elif following and following.words in BALANCE_KEYS:
        marks.add(("after", following.words))
    return marks


def list_text_marks(printed: Iterable[str]) -> set[Mark]:
    """Return the marks inside a text value, given its lines."""
    text = " ".join(printed)
    kinds = set(_TEXT_MARK.findall(fold_text(text)))
    if _DIGIT.search(text):
        kinds.add("digit")
    if any(word.islower() and word.isalpha() for word in text.split()):
        kinds.add("lowercase word")
    return {("inside", kind) for kind in kinds}
