"""Retrieves the passages of a long text that are relevant to given fields."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise, zip_longest

from strictstream.extraction.chunking.chunks import Excerpt, split_text
from strictstream.schema.fields import Field, Kind
from strictstream.text.types import Span

_PASSAGE_SIZE = 320
_WORD = re.compile(r"[^\W\d_]{3,}")
_STEM = 5  # Prefix length for stemming: "governing" matches "governed".
# Boost passages with a value of the field's type. Plain integers are mostly section numbers.
_YEAR = re.compile(r"\b(?:19|20)\d\d\b|\d[./-]\d\d?[./-]\d\d")
_AMOUNT = re.compile(r"[$€£¥₹]\s?\d|\d\s?[$€£%]|\d[,.' ]\d{3}\b")
_KIND_PATTERNS = {Kind.DATE: _YEAR, Kind.DATETIME: _YEAR, Kind.DECIMAL: _AMOUNT, Kind.NUMBER: _AMOUNT}
_KIND_BOOST = 3
# Parties, date and number are usually at the start; totals and signatures at the end.
_OPENING_RATIO, _CLOSING_RATIO = 0.25, 0.08


def choose_passages(content: str, fields: tuple[Field, ...], capacity: int) -> Excerpt:
    """Select about `capacity` characters: the start, the end, then each field's best passages round-robin."""
    opening, closing = int(capacity * _OPENING_RATIO), int(capacity * _CLOSING_RATIO)
    spans = list(split_text(content, max(min(_PASSAGE_SIZE, capacity // 12), 20)))
    # Score each passage with its successor, because a value often follows its label.
    terms = [_count_terms(content[start:end]) for (start, _), (_, end) in pairwise([*spans, spans[-1]])]
    rankings = [_rank_passages(leaf, content, spans, terms) for leaf in _iter_leaf_fields(fields)]
    ranked = [
        *(index for index, (_, end) in enumerate(spans) if end <= opening),
        *(index for index, (start, _) in enumerate(spans) if start >= len(content) - closing),
        *(index + after for turn in zip_longest(*rankings) for index in turn if index is not None for after in (0, 1)),
        *range(len(spans)),
    ]
    chosen: list[Span] = []
    for index in dict.fromkeys(index for index in ranked if index < len(spans)):
        start, end = spans[index]
        capacity -= end - start + 4
        if capacity < 0 and chosen:
            break
        chosen.append((start, end))
    return Excerpt(content, chosen)


def _iter_leaf_fields(fields: tuple[Field, ...]) -> Iterator[Field]:
    for field in fields:
        yield from _iter_leaf_fields(field.fields) if field.fields else (field,)


def _count_terms(text: str) -> Counter[str]:
    stems = [word[:_STEM] for word in _WORD.findall(text.lower())]
    return Counter([*stems, *map(" ".join, pairwise(stems))])


def _rank_passages(field: Field, content: str, spans: list[Span], terms: list[Counter[str]]) -> list[int]:
    """Rank passages by BM25 against the field's name and description."""
    query = _count_terms(field.name) + _count_terms(field.name) + _count_terms(field.description)
    scores: Counter[int] = Counter()
    for term, weight in query.items():
        postings = [index for index, occurrences in enumerate(terms) if term in occurrences]
        idf = math.log(1 + (len(terms) - len(postings) + 0.5) / (len(postings) + 0.5))
        for index in postings:
            count = terms[index][term]
            scores[index] += round(1000 * weight * idf * count / (count + 0.8))
    if pattern := _KIND_PATTERNS.get(field.kind):
        for index in scores:
            start = spans[index][0]
            if pattern.search(content, start, spans[min(index + 1, len(spans) - 1)][1]):
                scores[index] *= _KIND_BOOST
    return [index for index, _ in scores.most_common()]
