"""Statistics on where each field's value occurs in similar labelled cases."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property, lru_cache
from math import log
from typing import Any, NamedTuple

from strictstream.core.json_pointer import iter_leaves, mask_indexes
from strictstream.scoring.examples import AlignedExample, align_example
from strictstream.task.index import DocumentIndex, split_phrases
from strictstream.task.outputs import Encoding
from strictstream.task.types import Task
from strictstream.text.entities import EntityIndex

_WORD = re.compile(r"[^\W\d_]+|\d+|[,:]")
_ZEROS = str.maketrans("123456789", "000000000")
_NUMBERS = re.compile(r"\d[\d.,]*")
_MAX_LABEL_LENGTH = 80
_MAX_EXAMPLE_CHARACTERS = 12_000  # Characters.
_SMOOTHING = 0.1  # Pseudo-count that shrinks a token's rate toward the base rate.


class ValueContext(NamedTuple):
    """The text around a candidate span."""

    pattern: str  # The whole context with digits masked, which is constant for a sender.
    parts: frozenset[str]


class LogOdds(NamedTuple):
    """Log odds that a context contains the field's value, relative to the base rate."""

    pattern: float
    mean: float
    worst: float


class Neighbor(NamedTuple):
    example: AlignedExample
    similarity: float  # Jaccard similarity of the two vocabularies.


class NeighborStatistics:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._counts: dict[tuple[str, Encoding, bool], tuple[Counter[str], Counter[str]]] = {}

    def __bool__(self) -> bool:
        return bool(self._task.neighbors)

    @cached_property
    def neighbors(self) -> list[Neighbor]:
        own = _build_vocabulary(self._task.mentions)
        short = (case for case in self._task.neighbors if len(case.text or "") <= _MAX_EXAMPLE_CHARACTERS)
        examples = [align_example(case, self._task) for case in short]
        words = map(_get_example_vocabulary, examples)
        return [Neighbor(e, len(own & w) / (len(own | w) or 1)) for e, w in zip(examples, words, strict=True)]

    @property
    def max_similarity(self) -> float:
        return max((neighbor.similarity for neighbor in self.neighbors), default=0)

    def list_labels(self, field: str) -> list[tuple[Any, str, Neighbor]]:
        """Return (value, printed text, neighbor) for each label of `field`."""
        return [(*label, near) for near in self.neighbors for label in _group_labels(near.example).get(field, ())]

    def compute_log_odds(
        self, field: str, encoding: Encoding, context: ValueContext, *, of_cells: bool = False
    ) -> LogOdds:
        positives, observed = self._sum_counts(field, encoding, of_cells)
        if not positives[""]:
            return LogOdds(0, 0, 0)
        base_rate = positives[""] / (observed[""] + _SMOOTHING)

        def score_token(token: str) -> float:
            rate = (positives.get(token, 0) + _SMOOTHING * base_rate) / (observed.get(token, 0) + _SMOOTHING)
            return log(rate / (1 - rate) * (1 - base_rate) / base_rate)

        parts = [score_token(part) for part in context.parts] or [0]
        return LogOdds(score_token(context.pattern), sum(parts) / len(parts), min(parts))

    def _sum_counts(self, field: str, encoding: Encoding, of_cells: bool) -> tuple[Counter[str], Counter[str]]:
        key = (field, encoding, of_cells)
        if key not in self._counts:
            totals: tuple[Any, Any] = self._counts.setdefault(key, (Counter(), Counter()))
            for example, similarity in self.neighbors:
                weight = similarity**2
                for total, counts in zip(totals, _count_contexts(example, *key), strict=True):
                    for token, count in counts.items():
                        total[token] = total.get(token, 0) + weight * count
        return self._counts[key]


def build_cell_context(text: str) -> ValueContext:
    words = _WORD.findall(text.lower().translate(_ZEROS))
    return ValueContext("=" + "".join(words), frozenset(words))


def find_label(folded: str, start: int) -> str:
    """Return the line's text before `start`, including the previous line if that text has no letters."""
    line = max(folded.rfind("\n", 0, start) + 1, start - _MAX_LABEL_LENGTH)
    if not any(map(str.isalpha, folded[line:start])) and line:
        line = max(folded.rfind("\n", 0, line - 1) + 1, start - _MAX_LABEL_LENGTH)
    return folded[line:start]


def build_span_context(folded: str, start: int, end: int | None) -> ValueContext:
    """`end` is None for a text value, whose context is only its label."""
    label = _NUMBERS.sub("0", find_label(folded, start))
    words = [word for word in _WORD.findall(label) if word.isalpha()]
    pattern = "=" + "".join(_WORD.findall(label.replace("\n", "n")))
    if end is None:
        return ValueContext(pattern, frozenset(words))
    rest = _NUMBERS.sub("0", folded[end : end + _MAX_LABEL_LENGTH].partition("\n")[0]).count("0")
    shape = re.sub(r"^-?0+(?=[.,])", "0", folded[start:end].translate(_ZEROS))
    return ValueContext(f"{pattern}>{rest}", frozenset((*words, f">{rest}", f"~{shape}")))


def _build_vocabulary(mentions: EntityIndex) -> frozenset[str]:
    return frozenset(word for word in _WORD.findall(mentions.folded) if word.isalpha())


@lru_cache(maxsize=1024)
def _get_example_vocabulary(example: AlignedExample) -> frozenset[str]:
    return _build_vocabulary(example.mentions)


@lru_cache(maxsize=1024)
def _group_labels(example: AlignedExample) -> dict[str, list[tuple[Any, str]]]:
    labels: dict[str, list[tuple[Any, str]]] = {}
    for pointer, value in iter_leaves(example.data):
        printed = example.mentions.text.content[slice(*example.spans.get(pointer, (0, 0)))]
        labels.setdefault(mask_indexes(pointer), []).append((value, printed))
    return labels


@lru_cache(maxsize=8192)
def _count_contexts(
    example: AlignedExample, field: str, encoding: Encoding, of_cells: bool
) -> tuple[Counter[str], Counter[str]]:
    """Count each token in contexts with the field's value, and in all contexts. The key "" holds the totals."""
    positives: Counter[str] = Counter()
    observed: Counter[str] = Counter()
    if field in _group_labels(example):
        spans = [span for pointer, span in example.spans.items() if mask_indexes(pointer) == field]
        for context, holds in _iter_contexts(
            DocumentIndex(example.mentions), spans, encoding, of_cells, in_row="*" in field
        ):
            observed.update(("", context.pattern, *context.parts))
            positives.update(("", context.pattern, *context.parts) if holds else ())
    return positives, observed


def _iter_contexts(
    document: DocumentIndex, spans: list[tuple[int, int]], encoding: Encoding, of_cells: bool, *, in_row: bool
) -> Iterable[tuple[ValueContext, bool]]:
    def is_labeled(start: int, end: int) -> bool:
        return any(low < end and start < high for low, high in spans)

    folded = document.mentions.folded
    if of_cells:
        return ((build_cell_context(cell.text), is_labeled(cell.start, cell.end)) for cell in document.cells)
    if encoding is Encoding.TEXT:
        starts = (cell.start + begin for cell in document.cells for begin, _ in split_phrases(cell))
        return ((build_span_context(folded, start, None), any(start == low for low, _ in spans)) for start in starts)
    found = [
        occurrence
        for occurrences in (document.dates if encoding is Encoding.DATE else document.amounts).values()
        for occurrence in occurrences
    ]
    # A label does not identify which of several equal numbers is meant, so outside rows all are positives.
    values = () if in_row else {value for start, end, value in found if is_labeled(start, end)}
    return (
        (build_span_context(folded, start, end), value in values or is_labeled(start, end))
        for start, end, value in found
    )
