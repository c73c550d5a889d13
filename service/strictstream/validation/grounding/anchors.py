"""Tracks which spans anchor the rows of one table, so that no two rows share a span."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import Any

from strictstream.text.types import Span
from strictstream.validation.grounding.leaves import Leaf
from strictstream.validation.grounding.search import ValueFinder

_MIN_CLAIMS_TO_INDEX = 16
_MIN_INDEXED_RANGE = 2001  # Characters. A shorter range is searched directly, at a bounded cost.


class AnchorIndex:
    """A value that many rows repeat is searched for once, since rescanning its claimed spans per row is quadratic."""

    def __init__(self, search: ValueFinder) -> None:
        self._search = search
        self._claimed_starts: set[int] = set()
        self._claim_counts: dict[object, int] = {}
        self._sorted_spans: dict[tuple[Any, ...], list[Span]] = {}

    def claim_span(self, leaf: Leaf, span: Span) -> None:
        self._claimed_starts.add(span[0])
        self._claim_counts[leaf.value] = self._claim_counts.get(leaf.value, 0) + 1

    def find_unclaimed(self, leaf: Leaf, low: int, high: int) -> Iterator[Span]:
        if high - low < _MIN_INDEXED_RANGE or self._claim_counts.get(leaf.value, 0) < _MIN_CLAIMS_TO_INDEX:
            return (span for span in self._search.find_spans(leaf, low, high) if span[0] not in self._claimed_starts)
        return self._find_indexed(leaf, low, high)

    def _find_indexed(self, leaf: Leaf, low: int, high: int) -> Iterator[Span]:
        key = leaf.search_key
        if key not in self._sorted_spans:
            self._sorted_spans[key] = sorted(self._search.find_spans(leaf, 0, len(self._search.text)))
        spans = self._sorted_spans[key]
        index = bisect_left(spans, (low, 0))
        while index < len(spans) and spans[index][0] < high:
            if spans[index][0] in self._claimed_starts:
                del spans[index]
            else:
                yield spans[index]
                index += 1
