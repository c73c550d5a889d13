"""Candidates and features for date, amount, choice and null values."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from math import log
from operator import itemgetter
from typing import Any, NamedTuple

from strictstream.core.json_pointer import mask_indexes
from strictstream.scoring.features.labels import build_field_terms
from strictstream.scoring.features.neighbors import NeighborStatistics, build_span_context, find_label
from strictstream.scoring.features.weights import Feature, Features
from strictstream.task.index import DocumentIndex, normalize_text
from strictstream.task.outputs import NULL, Encoding, OutputField, ParsedValue, ValueOption, convert_value
from strictstream.task.types import Task
from strictstream.text.normalization import find_line_span

Occurrence = tuple[str, int, int, Any]  # (spelling, start, end, value)

_DIGIT = re.compile(r"\d")
_DECIMALS = re.compile(r"[.,]\d+(?!.*\d)")
_MAX_SUMMED_AMOUNTS = 40
_ROW_WINDOW = 10
_LABEL_FEATURES = (Feature.LABEL_PATTERN, Feature.LABEL_MEAN, Feature.LABEL_WORST)  # In the order of LogOdds.


class Candidate(NamedTuple):
    option: ValueOption
    features: Features


def build_null_candidate(entry: ParsedValue, statistics: NeighborStatistics) -> Candidate:
    field = entry.output.field
    features = {
        Feature.NULL_IN_ROW if entry.row else Feature[f"NULL_{entry.output.encoding.name}"]: 1,
        Feature.NULL_REQUIRED: field.required and not field.nullable,
        Feature.NULL_IN_NEIGHBORS: _compute_null_log_odds(statistics, entry),
    }
    return Candidate(ValueOption(NULL, None), features)


def list_choice_candidates(entry: ParsedValue, statistics: NeighborStatistics) -> Iterator[Candidate]:
    votes: defaultdict[str, float] = defaultdict(float)
    for rank, (value, _, neighbor) in enumerate(statistics.list_labels(mask_indexes(entry.pointer))):
        votes[str(value)] += neighbor.similarity**2 / (1 + rank / 4)
    for written, value in entry.output.choices.items():
        yield Candidate(ValueOption(written, value), {Feature.VOTES: log(1 + votes[str(value)] / 0.003)})


def _compute_null_log_odds(statistics: NeighborStatistics, entry: ParsedValue) -> float:
    labels = statistics.list_labels(mask_indexes(entry.pointer))
    if entry.row and not labels:  # In a labelled row, a missing column is null.
        labels = [(None, "", near) for *_, near in statistics.list_labels(mask_indexes(entry.row[0].pointer))]
    null_weight = sum(near.similarity**2 for value, _, near in labels if value is None)
    return log((null_weight + 0.02) / (sum(near.similarity**2 for *_, near in labels) - null_weight + 0.02))


class NumericCandidates:
    def __init__(self, document: DocumentIndex, statistics: NeighborStatistics, task: Task) -> None:
        self._document = document
        self._folded = document.mentions.folded
        self._statistics = statistics
        self._task = task
        self._found: dict[Encoding, list[Occurrence]] = {}

    def list_candidates(self, entry: ParsedValue) -> Iterator[Candidate]:
        """Return one candidate per occurrence. `rank_candidates` groups equal values."""
        output = entry.output
        found = self._list_near_row(entry) if entry.row else self._list_occurrences(output.encoding)
        counts = Counter(value for *_, value in found)
        field, terms = mask_indexes(entry.pointer), build_field_terms(output, self._task.full_schema.root)
        shown = {normalize_text(printed) for _, printed, _ in self._statistics.list_labels(field)[:1]}
        is_money = self._task.domain.infer_role(output.field.name).money  # A percentage would fail grounding.
        candidates = []
        for written, start, end, value in found:
            record = self._statistics.compute_log_odds(
                field, output.encoding, build_span_context(self._folded, start, end)
            )
            features = dict(zip(_LABEL_FEATURES, record, strict=True))
            features[Feature.EQUALS_EXAMPLE] = normalize_text(self._folded[start:end]) in shown
            features[Feature.PERCENT_AS_MONEY] = is_money and self._folded[end : end + 2].lstrip().startswith("%")
            if entry.row:
                features |= self._compute_row_features(entry, start, end)
            else:
                features |= terms.compute_features(find_label(self._folded, start))
                features[Feature.REPEATED] = log(counts[value])
            if output.encoding is Encoding.AMOUNT and not entry.row:
                features |= self._compute_amount_features(written, end, value)
            candidates.append(Candidate(ValueOption(written, convert_value(output, value), (start, end)), features))
        if output.encoding is Encoding.AMOUNT:
            _mark_largest_named(candidates)
        return iter(candidates)

    def _list_occurrences(self, encoding: Encoding) -> list[Occurrence]:
        if encoding not in self._found:
            spellings = self._document.dates if encoding is Encoding.DATE else self._document.amounts
            found = [
                (written, start, end, value)
                for written, occurrences in spellings.items()
                for start, end, value in occurrences
            ]
            self._found[encoding] = sorted(found, key=itemgetter(1))
        return self._found[encoding]

    def _list_near_row(self, entry: ParsedValue) -> list[Occurrence]:
        """Limit candidates to a window around the row, to keep the cost linear in the row count."""
        found, anchor = self._list_occurrences(entry.output.encoding), entry.row[0].option.span or entry.option.span
        if anchor is None:
            return []
        middle = bisect_left(found, anchor[0], key=itemgetter(1))
        near = found[max(middle - _ROW_WINDOW // 2, 0) : middle + _ROW_WINDOW]
        if any(written == entry.option.written for written, *_ in near):
            return near
        return near + [occurrence for occurrence in found if occurrence[0] == entry.option.written][:1]

    def _compute_amount_features(self, written: str, end: int, value: Decimal) -> Features:
        return {
            Feature.LAST_IN_LINE: self._is_last(end),
            Feature.COMMON_FORMAT: _count_decimals(written) == self._common_decimals,
            Feature.ZERO: not value,
            Feature.ADDEND: value in self._sums[0],
            Feature.SUM: value in self._sums[1],
        }

    def _is_last(self, end: int) -> bool:
        return not _DIGIT.search(self._folded, end, find_line_span(self._folded, end)[1])

    def _compute_row_features(self, entry: ParsedValue, start: int, end: int) -> Features:
        anchor = entry.row[0].option.span
        if anchor is None or entry is entry.row[0]:
            return {}
        earlier = [one.option.span for one in entry.row[: entry.row.index(entry)]]
        breaks = self._folded.count("\n", min(start, anchor[1]), max(start, anchor[1]))
        return {
            Feature.SAME_LINE: not breaks,
            Feature.NEXT_LINE: breaks == 1 and start > anchor[0],
            Feature.LAST_COLUMN: entry is entry.row[-1] and self._is_last(end),
            Feature.LAST_IN_EARLIER_COLUMN: entry is not entry.row[-1] and self._is_last(end),
            Feature.INSIDE_ANCHOR: anchor[0] <= start < anchor[1],
            Feature.OVERLAPS_COLUMN: (start, end) in earlier,
        }

    @cached_property
    def _common_decimals(self) -> int:
        """The most frequent nonzero result of `_count_decimals` in the document."""
        endings = Counter(
            _count_decimals(written) for written, occurrences in self._document.amounts.items() for _ in occurrences
        )
        del endings[0]
        return max(endings, key=endings.__getitem__, default=0)

    @cached_property
    def _sums(self) -> tuple[set[Decimal], set[Decimal]]:
        """The amounts that are addends of another amount, and those sums."""
        amounts = self._document.amounts
        usual = [
            occurrences[0][2]
            for written, occurrences in amounts.items()
            if _count_decimals(written) == self._common_decimals
        ]
        values = set(filter(None, usual[-_MAX_SUMMED_AMOUNTS:]))
        pairs = [(one, other) for one in values for other in values if one < other and one + other in values]
        return {part for pair in pairs for part in pair}, {one + other for one, other in pairs}


def _count_decimals(written: str) -> int:
    return len(found[0]) if (found := _DECIMALS.search(written)) else 0


def _mark_largest_named(candidates: list[Candidate]) -> None:
    """Among amounts labelled with the field's name, the largest is usually the total."""
    named = [one for one in candidates if one.features.get(Feature.NAMED) and one.features.get(Feature.COMMON_FORMAT)]
    largest = max((abs(Decimal(one.option.value)) for one in named), default=0)
    for one in named:
        one.features[Feature.NEAR_LARGEST_NAMED] = abs(Decimal(one.option.value)) * 100 >= largest * 99


def normalize_value(output: OutputField, value: Any) -> Any:
    """Return a key that is equal for equivalent values."""
    if value is None or output.encoding is Encoding.CHOICE:
        return value
    if output.encoding is Encoding.AMOUNT and re.fullmatch(r"-?[\d.]+", str(value)):
        return str(value).rstrip("0").rstrip(".") if "." in str(value) else str(value)
    return normalize_text(value)
