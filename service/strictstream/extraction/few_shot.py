"""Retrieves the labelled cases most similar to a document, with an inverted index."""

import re
import sys
from collections import Counter, OrderedDict
from heapq import nlargest
from math import log, sqrt
from typing import NamedTuple

from strictstream.core.datasets import Case

NEIGHBOR_COUNT = 16  # Cases used for scoring; the first `example_count` also go in the prompt.

# Terms are alphabetic, because numbers vary between a sender's documents. Long words are split to tolerate
# inflection, and unspaced scripts are indexed per character.
_TERM = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]|[^\W\d_\u0e00-\u0e7f\u3040-\u9fff]{2,6}")
_INDEXED_CHARACTERS = 4000  # The sender and document type are at the start.
# These limits make search time independent of the case count.
_MAX_POSTINGS = 256
_MAX_POSTINGS_SCANNED = 3000
_SHORTLIST_SIZE = 48
# Limits on the unpinned cases of one schema. The oldest case is evicted first.
MAX_CASE_COUNT = 10_000
MAX_TOTAL_BYTES = 64_000_000
MAX_CASE_BYTES = 200_000


class _IndexedCase(NamedTuple):
    case: Case
    terms: tuple[str, ...]


class ExampleIndex:
    def __init__(self, *, exclude_self: bool = False) -> None:
        self._exclude_self = exclude_self
        self._cases: dict[str, _IndexedCase] = {}
        self._frequency: Counter[str] = Counter()
        self._postings: dict[str, list[str]] = {}  # Term to the ids of its latest cases.
        self._unpinned_sizes: OrderedDict[str, int] = OrderedDict()  # Bytes by case id, oldest first.
        self.unpinned_bytes = 0

    def __len__(self) -> int:
        return len(self._cases)

    @property
    def oldest_case_id(self) -> str:
        """The next unpinned case to evict."""
        return next(iter(self._unpinned_sizes))

    def add_case(self, case: Case, *, pinned: bool = False) -> None:
        """Replaces any case with the same id. Skips one without text or labels. A `pinned` case is never evicted."""
        self.remove_case(case.id)
        if not case.text or not case.expected:
            return
        if not pinned:
            if (size := sys.getsizeof(case.text) + len(repr(case.expected))) > MAX_CASE_BYTES:
                return
            while len(self._unpinned_sizes) >= MAX_CASE_COUNT or self.unpinned_bytes + size > MAX_TOTAL_BYTES:
                self.remove_case(self.oldest_case_id)
            self._unpinned_sizes[case.id] = size
            self.unpinned_bytes += size
        terms = tuple(map(sys.intern, _extract_terms(case.text)))
        self._cases[case.id] = _IndexedCase(case, terms)
        self._frequency.update(terms)
        for term in terms:
            postings = self._postings.setdefault(term, [])
            postings.append(case.id)
            if len(postings) > _MAX_POSTINGS:
                del postings[: _MAX_POSTINGS // 2]

    def remove_case(self, case_id: str) -> None:
        if (indexed := self._cases.pop(case_id, None)) is None:
            return
        self.unpinned_bytes -= self._unpinned_sizes.pop(case_id, 0)
        for term in indexed.terms:
            self._frequency[term] -= 1
            if not self._frequency[term]:
                del self._frequency[term], self._postings[term]
            elif case_id in self._postings[term]:
                self._postings[term].remove(case_id)

    def find_similar(self, text: str, count: int) -> tuple[Case, ...]:
        """Return up to `count` cases that share a term with `text`, most similar first."""
        if not self._cases or count <= 0:
            return ()
        known = sorted(
            (term for term in _extract_terms(text) if term in self._frequency), key=self._frequency.__getitem__
        )
        weights = {term: log(1 + len(self._cases) / self._frequency[term]) ** 2 for term in known}
        shortlist = self._build_shortlist(weights, max(_SHORTLIST_SIZE, count))
        if self._exclude_self:
            words = text.split()
            shortlist = [indexed for indexed in shortlist if (indexed.case.text or "").split() != words]

        def compute_similarity(indexed: _IndexedCase) -> float:
            return sum(filter(None, map(weights.get, indexed.terms))) / sqrt(len(indexed.terms))

        return tuple(indexed.case for indexed in nlargest(count, shortlist, key=compute_similarity))

    def _build_shortlist(self, weights: dict[str, float], size: int) -> list[_IndexedCase]:
        """Return the `size` cases that best match the rarest terms."""
        votes: dict[str, float] = {}
        read = 0
        for term, weight in weights.items():
            postings = self._postings[term]
            for case_id in reversed(postings):
                votes[case_id] = votes.get(case_id, 0) + weight
            if (read := read + len(postings)) > _MAX_POSTINGS_SCANNED:
                break
        return [self._cases[case_id] for case_id in nlargest(size, votes, key=votes.__getitem__)]


def _extract_terms(text: str) -> dict[str, None]:
    return dict.fromkeys(_TERM.findall(text[:_INDEXED_CHARACTERS].casefold()))
