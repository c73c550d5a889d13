"""Reranks candidates for fields with low token probability, if a similar labelled case exists.

A log-linear model combines the token probability with features from layout, arithmetic, the field's description and
similar labelled cases. The features are scaled by the model's uncertainty.
"""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import combinations
from math import exp, log
from typing import Any

from strictstream.scoring.features.neighbors import NeighborStatistics
from strictstream.scoring.features.numeric import (
    Candidate,
    NumericCandidates,
    build_null_candidate,
    list_choice_candidates,
    normalize_value,
)
from strictstream.scoring.features.spans import SpanCandidates
from strictstream.scoring.features.weights import WEIGHTS, Feature
from strictstream.scoring.logprobs import MODEL, TokenProbabilities
from strictstream.task.index import DocumentIndex
from strictstream.task.outputs import Encoding, ParsedValue
from strictstream.task.types import Task
from strictstream.text.types import Span

RERANKED = "weighed"  # Signal name for the probability after reranking.
RERANKED_ENCODINGS = (Encoding.TEXT, Encoding.DATE, Encoding.AMOUNT, Encoding.CHOICE)

HIGH_PROBABILITY = 0.98  # Values at or above this are not reranked,
_MAX_MEAN_UNCERTAINTY = 0.1  # unless the prediction's mean uncertainty exceeds this.
_FULL_SCALE = 0.2  # The uncertainty at which features get their full weight.
_MIN_SIMILARITY = 0.1  # A less similar case may be another document type.
_SUM_UNCERTAINTY_FACTOR = 0.25
MIN_PROBABILITY = 1e-6

Signals = dict[str, dict[str, float]]


class Reranker:
    def __init__(self, task: Task, document: DocumentIndex) -> None:
        self.domain = task.domain
        self.statistics = NeighborStatistics(task)
        self._numbers = NumericCandidates(document, self.statistics, task)
        self._spans = SpanCandidates(document, self.statistics, task.full_schema.root)
        self._texts: dict[ParsedValue, list[Candidate]] = {}

    def rerank_values(self, entries: Sequence[ParsedValue], logprobs: TokenProbabilities) -> Signals:
        """Set each uncertain entry's `option` to its best candidate, and return the signals for scoring."""
        confidence = {entry: self._compute_probability(entry, logprobs) for entry in entries}
        if self.statistics.max_similarity < _MIN_SIMILARITY:
            return {entry.pointer: {MODEL: probability} for entry, probability in confidence.items()}
        overall = 1 - sum(confidence.values()) / (len(entries) or 1)
        signals = {}
        taken: list[Span] = []
        for entry, probability in confidence.items():
            signals[entry.pointer] = {MODEL: probability}
            uncertainty = max(1 - probability, overall if overall > _MAX_MEAN_UNCERTAINTY else 0)
            if uncertainty > 1 - HIGH_PROBABILITY and entry.output.encoding in RERANKED_ENCODINGS:
                signals[entry.pointer][RERANKED] = self._rerank_entry(entry, logprobs, taken, uncertainty)
            if entry.output.encoding is Encoding.TEXT and entry.option.span and not entry.row:
                taken.append(entry.option.span)
        for entry in _find_summing_entries(entries):
            if RERANKED in signals[entry.pointer]:
                signals[entry.pointer][RERANKED] = 1 - (1 - signals[entry.pointer][RERANKED]) * _SUM_UNCERTAINTY_FACTOR
        return signals

    def _compute_probability(self, entry: ParsedValue, logprobs: TokenProbabilities) -> float:
        probability = logprobs.compute_probability(entry.offset, entry.offset + len(entry.option.written))
        if probability >= HIGH_PROBABILITY or entry.output.encoding not in RERANKED_ENCODINGS:
            return probability
        # Exclude uncertainty between spellings of the same value.
        return compute_model_distribution(entry, self.list_candidates(entry), logprobs)[entry.option.written]

    def _rerank_entry(
        self, entry: ParsedValue, logprobs: TokenProbabilities, taken: Sequence[Span], uncertainty: float
    ) -> float:
        candidates = self.list_candidates(entry, taken)
        scale = min(1, uncertainty / _FULL_SCALE)
        ranked = rank_candidates(entry, candidates, compute_model_distribution(entry, candidates, logprobs), scale)
        best = max(ranked, key=lambda value: ranked[value][0])
        posterior, candidate = ranked[best]
        if best != normalize_value(entry.output, entry.option.value):
            entry.option = candidate.option
        elif entry.output.encoding is not Encoding.TEXT:  # Keep the value, but use its best-ranked span.
            entry.option = entry.option._replace(span=candidate.option.span)
        return posterior

    def list_candidates(self, entry: ParsedValue, taken: Sequence[Span] | None = None) -> list[Candidate]:
        """The result always includes the entry's value. `taken` has the spans of earlier text fields."""
        if entry.output.encoding is Encoding.TEXT:
            if entry not in self._texts:
                self._texts[entry] = list(self._spans.list_candidates(entry))
            found = self._texts[entry].copy()
            if taken is not None and not entry.row:
                found = [
                    Candidate(one.option, one.features | self._spans.compute_order_features(one, taken))
                    for one in found
                ]
        elif entry.output.encoding is Encoding.CHOICE:
            found = list(list_choice_candidates(entry, self.statistics))
        else:
            found = list(self._numbers.list_candidates(entry))
        found.append(build_null_candidate(entry, self.statistics))
        if all(candidate.option.written != entry.option.written for candidate in found):
            own = normalize_value(entry.output, entry.option.value)
            equivalents = [one for one in found if normalize_value(entry.output, one.option.value) == own]
            found += [Candidate(one.option._replace(written=entry.option.written), one.features) for one in equivalents]
            found += [] if equivalents else [Candidate(entry.option, {Feature.NOT_IN_DOCUMENT: not entry.option.span})]
        return found


def _find_summing_entries(entries: Sequence[ParsedValue]) -> set[ParsedValue]:
    """Return the top-level amounts that take part in a sum a + b = c."""
    found = (one for one in entries if one.output.encoding is Encoding.AMOUNT and one.option.span and not one.row)
    by_value = {Decimal(entry.option.value): entry for entry in found}
    sums = ((one, two, one + two) for one, two in combinations(filter(None, by_value), 2) if one + two in by_value)
    return {by_value[value] for values in sums for value in values}


def compute_model_distribution(
    entry: ParsedValue, candidates: Sequence[Candidate], logprobs: TokenProbabilities
) -> dict[str, float]:
    quotation = [] if entry.option.written.startswith('"') else ['"']
    spellings = [*(one.option.written for one in candidates), *quotation]
    return logprobs.compute_distribution(entry.offset, entry.option.written, spellings)


def rank_candidates(
    entry: ParsedValue, candidates: Sequence[Candidate], distribution: Mapping[str, float], scale: float
) -> dict[Any, tuple[float, Candidate]]:
    """Return each distinct value's posterior and best candidate. `scale`, from 0 to 1, multiplies the features."""
    model_weight = 1 - scale * (1 - WEIGHTS[Feature.MODEL])
    logits = [
        model_weight * log(max(distribution[one.option.written], MIN_PROBABILITY))
        + scale * sum(WEIGHTS[name] * strength for name, strength in one.features.items())
        for one in candidates
    ]
    top = max(logits)
    total = sum(exp(logit - top) for logit in logits)
    ranked: dict[Any, tuple[float, Candidate]] = {}
    for logit, candidate in sorted(zip(logits, candidates, strict=True), key=lambda pair: -pair[0]):
        value = normalize_value(entry.output, candidate.option.value)
        posterior, best = ranked.get(value, (0, candidate))
        ranked[value] = (min(posterior + exp(logit - top) / total, 1), best)
    return ranked
