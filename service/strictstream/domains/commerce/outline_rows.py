"""Counts rows in an outline (XML or JSON), where each row is an indented block with one value per line."""

import re
from collections.abc import Sequence

from strictstream.text.normalization import find_line_span
from strictstream.text.types import Span

_KEY = re.compile(r"( {2,})[\w.-]+:")
_HEADER = re.compile(r"( {2,})[\w.-]+:$", re.MULTILINE)
_MAX_BLOCK_LINES = 200


def find_unmatched_blocks(text: str, anchors: Sequence[Span]) -> list[Span] | None:
    """Return the key line of each sibling block without an anchor, or None if the rows are not blocks of one name."""
    key = _KEY.match(text, find_line_span(text, anchors[0][0])[0])
    header = _find_row_header(text, key) if key else None
    if not (key and header):
        return None
    starts = iter(sorted(start for start, _ in anchors))
    anchor, unmatched = next(starts, None), []
    for block in re.finditer(rf"^{re.escape(header[0])}(?:\n{header[1]} .*)*", text, re.MULTILINE):
        if anchor is not None and anchor < block.start():
            return None
        if anchor is None or anchor >= block.end():
            key_start = text.find(f"\n{key[0]}", *block.span()) + 1
            unmatched.append(find_line_span(text, key_start or block.start()))
        while anchor is not None and anchor < block.end():
            anchor = next(starts, None)
    return unmatched if anchor is None else None


def _find_row_header(text: str, key: re.Match[str]) -> re.Match[str] | None:
    """Return the header of the outermost block around `key` that contains it only once."""
    row_header, indent, position = None, len(key[1]), key.start()
    for _ in range(_MAX_BLOCK_LINES):
        if not position:
            break
        position = find_line_span(text, position - 1)[0]
        if (header := _HEADER.match(text, position)) and len(header[1]) < indent:
            block = re.compile(rf"(?:\n{header[1]} .*)*").match(text, header.end())
            if not block or block.end() < key.end() or block[0].count(f"\n{key[0]}") > 1:
                break
            row_header, indent = header, len(header[1])
    return row_header
