"""Arranges positioned words, from a PDF or OCR, as lines in reading order."""

from strictstream.documents.backends.layout.bidi import RTL_LETTER, is_right_to_left, reorder_text, reverse_text
from strictstream.documents.backends.layout.columns import split_columns
from strictstream.documents.backends.layout.lines import Line, Word, group_rows, merge_cells
from strictstream.documents.backends.layout.tables import align_cells
from strictstream.text.types import CELL_SEPARATOR


def render_layout(words: list[Word]) -> str:
    """Return the text of `words`, which are modified."""
    blocks, right_to_left = _arrange_blocks(words)
    rows = (row[::-1] if right_to_left else row for block in blocks for row in align_cells(block))
    return "\n".join(CELL_SEPARATOR.join(row).rstrip(CELL_SEPARATOR) for row in rows)


def order_words(words: list[Word]) -> list[Word]:
    """Return the whitespace-delimited words of `render_layout`, in the same order."""
    rows = group_rows(words)
    copies = [[Word(w.text, w.left, w.right, w.baseline, w.size, w.spaced, w.raised) for w in row] for row in rows]
    row_words: dict[int, list[Word]] = {}
    for row, copy in zip(rows, copies, strict=True):
        row_words |= dict.fromkeys(map(id, row), merge_cells(copy, split_at_spaces=True))
    blocks, right_to_left = _arrange_blocks(words)
    step, ordered = -1 if right_to_left else 1, []
    for cell in (cell for block in blocks for line in block for cell in line[::step]):
        for word in row_words[id(cell)][::step]:
            if cell.left <= word.left < cell.right:
                if RTL_LETTER.search(word.text) or word.text not in cell.text:
                    word.text = reverse_text(word.text)
                ordered.append(word)
    return ordered


def _arrange_blocks(words: list[Word]) -> tuple[list[list[Line]], bool]:
    """Return the blocks in reading order, and whether the page is written right to left."""
    lines = [merge_cells(row) for row in group_rows(words)]
    text = "".join([cell.text for line in lines for cell in line])
    right_to_left = False
    if not text.isascii() and RTL_LETTER.search(text):
        right_to_left = is_right_to_left(text)
        for line in lines:
            for cell in line:
                cell.text = reorder_text(cell.text, right_to_left)
    return split_columns(lines, right_to_left), right_to_left
