"""Restores the empty cells of tables, so that each value stays in the column of its header."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from strictstream.documents.backends.layout.lines import Line

_MIN_COLUMNS = 3
# In font sizes.
_MAX_ROW_GAP = 4
_MAX_STAGGER = 1.35


class _Table:
    """Consecutive lines, and the horizontal extents of the columns of those with the most cells."""

    def __init__(self, line: Line) -> None:
        self.lines = [line]
        self.lefts, self.rights = [cell.left for cell in line], [cell.right for cell in line]

    def add_line(self, line: Line) -> bool:
        """Return False if `line` starts another table."""
        if line[0].baseline - self.lines[-1][0].baseline > _MAX_ROW_GAP * line[0].size:
            return False
        if len(line) > len(self.lefts):
            # Only a header that lacks some cells, such as the first, belongs to a wider row.
            wider = _Table(line)
            if len(self.lines) > 1 or len(self.lefts) < 2 or wider.find_columns(self.lines[0]) is None:
                return False
            self.lefts, self.rights = wider.lefts, wider.rights
        elif len(line) == len(self.lefts):
            lefts, rights, previous_right = [], [], -1e30
            for cell, left, right in zip(line, self.lefts, self.rights, strict=True):
                lefts.append(min(left, cell.left))
                if lefts[-1] <= previous_right:
                    return False
                previous_right = max(right, cell.right)
                rights.append(previous_right)
            self.lefts, self.rights = lefts, rights
        elif len(line) >= _MIN_COLUMNS and self.find_columns(line) is None:
            return False
        self.lines.append(line)
        return True

    def find_columns(self, line: Line) -> list[int] | None:
        """Return the column index of each cell, or None if a cell spans columns or shares one."""
        indexes = [-1]
        for cell in line:
            first, last = bisect_right(self.rights, cell.left), bisect_left(self.lefts, cell.right) - 1
            # Between two columns, a number is right-aligned in the first and text is left-aligned in the second.
            index = last if cell.text[-1].isdigit() and last > indexes[-1] else first
            if first < last or not indexes[-1] < index < len(self.lefts):
                return None
            indexes.append(index)
        return indexes[1:]

    def iter_rows(self) -> Iterator[list[str]]:
        column_count = len(self.lefts)
        for line in self.lines:
            texts = [cell.text for cell in line]
            is_row = len(line) > 1 or not any(map(str.isalpha, texts[0]))
            if is_row and len(line) < column_count >= _MIN_COLUMNS and (indexes := self.find_columns(line)):
                by_column = dict(zip(indexes, texts, strict=True))
                texts = [by_column.get(index, "") for index in range(column_count)]
            yield texts


def _join_staggered_rows(lines: list[Line]) -> list[Line]:
    """Move figures that are set one line below the end of their row, as in a bottom-aligned column, into that row."""
    joined: list[Line] = []
    for line in lines:
        row, index = joined[-1] if joined else [], len(line)
        if (
            len(row) >= _MIN_COLUMNS
            and line[-1].left > row[-1].right
            and line[0].baseline - row[0].baseline <= _MAX_STAGGER * line[0].size
            and not any(character.isalpha() for cell in line for character in cell.text)
        ):
            index = sum(cell.left <= row[-1].right for cell in line)
            joined[-1] = row + line[index:]
        if index:
            joined.append(line[:index])
    return joined


def align_cells(lines: list[Line]) -> Iterator[list[str]]:
    """Yield the cell texts of each line, with an empty string for each empty cell."""
    tables: list[_Table] = []
    for line in _join_staggered_rows(lines):
        if not (tables and tables[-1].add_line(line)):
            tables.append(_Table(line))
    for table in tables:
        yield from table.iter_rows()
