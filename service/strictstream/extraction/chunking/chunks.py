"""Splits long text into overlapping chunks, and joins their rows without loss or duplication."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any

from strictstream.core.json_pointer import iter_leaves, join_pointer, resolve_pointer
from strictstream.core.outcome import Problem, Reason
from strictstream.task.types import Prediction
from strictstream.text.types import Span, Text

_OVERLAP_RATIO = 0.12
_MAX_OVERLAP = 1200  # Characters; enough for several table rows.
_GAP = "\n[...]\n"


@dataclass(frozen=True, slots=True)
class Chunk:
    """A row belongs to the chunk whose `owned` span contains it. `shown` adds the overlap."""

    owned: Span
    shown: Span


@dataclass(frozen=True, slots=True)
class ChunkPrediction:
    chunk: Chunk
    prediction: Prediction  # With aligned spans, as offsets into the whole document.


@dataclass(frozen=True, slots=True)
class _ChunkRow:
    value: Any
    pointer: str
    offset: int | None  # None if no value of the row is aligned.
    source: ChunkPrediction


def split_chunks(content: str, size: int) -> list[Chunk]:
    overlap = min(int(size * _OVERLAP_RATIO), _MAX_OVERLAP)
    chunks = []
    for start, end in split_text(content, size - 2 * overlap):
        before, after = max(start - overlap, 0), min(end + overlap, len(content))
        first = before and (content.find("\n", before - 1, start) + 1 or before)
        last = after if after == len(content) else content.rfind("\n", end, after) + 1 or after
        chunks.append(Chunk((start, end), (first, last)))
    return chunks


def find_table_header(content: str, first: ChunkPrediction) -> list[Span]:
    """Return the line above the first row, to prepend to later chunks."""
    if not first.prediction.spans:
        return []
    end = content.rfind("\n", 0, min(first.prediction.spans.values())[0])
    return [(max(content.rfind("\n", 0, end) + 1, end - 200), end)] if end > 0 else []


def join_rows(predictions: list[ChunkPrediction], pointer: str) -> Prediction:
    """Concatenate the list at `pointer` over all chunks. The result's `data` is that list."""
    spans, signals, problems = {}, {}, []
    chunks = [list(_iter_rows(prediction, pointer)) for prediction in predictions]
    rows = [row for chunk in chunks for row in chunk if _is_owned(row)]
    if any(isinstance(row.value, dict | list) for row in rows):
        rows = _drop_unaligned_duplicates(rows)
        problems = list(_find_conflicts(predictions, chunks, pointer))
    elif not rows or any(character.isalpha() for row in rows for character in str(row.value)):
        rows = _deduplicate_scalars(chunks)
    for index, row in enumerate(rows):
        for inner, _ in iter_leaves(row.value):
            old, new = row.pointer + inner, join_pointer(pointer, index) + inner
            if span := row.source.prediction.spans.get(old):
                spans[new] = span
            if signal := row.source.prediction.signals.get(old):
                signals[new] = signal
    return Prediction([row.value for row in rows], spans, signals, problems)


def _iter_rows(source: ChunkPrediction, pointer: str) -> Iterator[_ChunkRow]:
    for index, value in enumerate(resolve_pointer(source.prediction.data, pointer) or ()):
        at = join_pointer(pointer, index)
        found = [span for path, _ in iter_leaves(value, at) if (span := source.prediction.spans.get(path))]
        # The longest value is the least ambiguous anchor.
        offset = max(found, key=lambda span: span[1] - span[0])[0] if found else None
        yield _ChunkRow(value, at, offset, source)


def _is_owned(row: _ChunkRow) -> bool:
    start, end = row.source.chunk.owned
    return row.offset is None or start <= row.offset < end


def _deduplicate_scalars(chunks: list[list[_ChunkRow]]) -> list[_ChunkRow]:
    """Keep the first occurrence of each value, ignoring case."""
    first: dict[str, _ChunkRow] = {}
    for row in chain.from_iterable(chunks):
        first.setdefault(str(row.value).casefold(), row)
    return list(first.values())


def _drop_unaligned_duplicates(rows: list[_ChunkRow]) -> list[_ChunkRow]:
    first_seen: dict[str, ChunkPrediction] = {}
    return [
        row
        for row in rows
        if row.offset is not None or first_seen.setdefault(repr(row.value), row.source) is row.source
    ]


def _find_conflicts(
    predictions: list[ChunkPrediction], chunks: list[list[_ChunkRow]], pointer: str
) -> Iterator[Problem]:
    """Report adjacent chunks that predict different rows in their overlap."""
    for (left, left_rows), (right, right_rows) in pairwise(zip(predictions, chunks, strict=True)):
        boundary = right.chunk.owned[0]
        near = range((right.chunk.shown[0] + boundary) // 2, (boundary + left.chunk.shown[1]) // 2)
        seen = [
            [row.value for row in rows if row.offset is not None and row.offset in near]
            for rows in (left_rows, right_rows)
        ]
        if seen[0] != seen[1]:
            message = f"two parts of the document disagree on the rows near character {boundary:,}"
            yield Problem(Reason.VALIDATION, message, pointer, final=True)


class Excerpt:
    def __init__(self, content: str, spans: Iterable[Span]) -> None:
        joined: list[Span] = []
        for start, end in sorted(spans):
            if joined and start <= joined[-1][1]:
                joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
            else:
                joined.append((start, end))
        self.spans = joined
        self._starts = [0]
        for start, end in joined[:-1]:
            self._starts.append(self._starts[-1] + end - start + len(_GAP))
        self.text = Text(_GAP.join(content[start:end] for start, end in joined))

    def to_document_offset(self, offset: int) -> int:
        index = bisect_right(self._starts, offset) - 1
        start, end = self.spans[index]
        return min(start + offset - self._starts[index], end)

    def map_spans(self, prediction: Prediction) -> Prediction:
        """Convert the prediction's spans from excerpt offsets to document offsets."""
        spans = {
            path: (self.to_document_offset(start), self.to_document_offset(end))
            for path, (start, end) in prediction.spans.items()
        }
        return replace(prediction, spans=spans)


def split_text(content: str, size: int) -> Iterator[Span]:
    """Yield spans of at most `size` characters, split at line or word boundaries."""
    start = 0
    while len(content) - start > size:
        earliest, latest = start + size // 2, start + size
        end = content.rfind("\n", earliest, latest) + 1 or content.rfind(" ", earliest, latest) + 1 or latest
        yield start, end
        start = end
    yield start, len(content)
