"""Aligns a labelled case's values to its text, for few-shot prompts and neighbor statistics."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import orjson
from rapidfuzz.fuzz import partial_ratio_alignment

from strictstream.core.datasets import Case
from strictstream.core.json_pointer import resolve_pointer
from strictstream.core.outcome import Reason
from strictstream.schema.fields import Field
from strictstream.task.domain import Domain
from strictstream.task.types import Task
from strictstream.text.entities import EntityIndex
from strictstream.text.types import Span, Text
from strictstream.validation.grounding.alignment import Alignment

_MIN_FUZZY_SCORE = 88  # Out of 100. Labels often correct typos and punctuation.
_MIN_FUZZY_LENGTH = 8


@dataclass(frozen=True, slots=True, eq=False)
class AlignedExample:
    mentions: EntityIndex
    data: dict[str, Any]
    spans: dict[str, Span]


def align_example(case: Case, task: Task) -> AlignedExample:
    labels = orjson.dumps(case.expected or {}, default=str)
    return _align_labels(case.text or "", labels, task.full_schema.root, task.mentions.locale, task.domain)


@lru_cache(maxsize=1024)
def _align_labels(text: str, labels: bytes, root: Field, locale: str | None, domain: Domain) -> AlignedExample:
    mentions, data = EntityIndex(Text(text), locale), orjson.loads(labels)
    alignment = Alignment(root, data, mentions, domain, {})
    spans = alignment.spans
    for problem in alignment.problems:
        value = resolve_pointer(data, problem.path)
        if problem.reason is Reason.UNGROUNDED and _is_fuzzy_matchable(value):
            near = partial_ratio_alignment(
                value.lower(), mentions.folded.replace("\n", " "), score_cutoff=_MIN_FUZZY_SCORE
            )
            if near:
                spans[problem.path] = (near.dest_start, near.dest_end)
    return AlignedExample(mentions, data, spans)


def _is_fuzzy_matchable(value: Any) -> bool:
    return isinstance(value, str) and sum(map(str.isalpha, value)) >= _MIN_FUZZY_LENGTH
