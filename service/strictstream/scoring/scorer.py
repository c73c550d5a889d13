"""Scores a prediction from its checks, its verification, the few-shot neighbors and any log probabilities.

Scores are ranks; calibration maps them to probabilities. Log probabilities can only lower a score, so a value that a
grammar forced scores the same as one from a server that reports none.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from heapq import nsmallest
from math import prod

from strictstream.core.json_pointer import iter_leaves
from strictstream.schema.fields import Kind, resolve_field
from strictstream.scoring.logprobs import MODEL
from strictstream.scoring.reranker import RERANKED
from strictstream.task.outputs import is_generated
from strictstream.task.types import Prediction, Task
from strictstream.validation.labels.verdicts import Status
from strictstream.validation.runner import CheckResult

DEFAULT_THRESHOLD = 0.75

# Field scores before log probabilities. Three undecided values pass DEFAULT_THRESHOLD unless the model is uncertain.
_CONFIRMED, _VERIFIED, _UNCHECKED, _UNDECIDED = 0.99, 0.98, 0.97, 0.92
_UNCERTAINTY_EXPONENT = 3  # A field's odds are multiplied by its probability to this power.
_LOWEST_SCORE_COUNT = 3  # Only this many field scores are multiplied, so that field count does not lower the score.


@dataclass(frozen=True, slots=True)
class Scores:
    overall: float | None  # None if every field is generated.
    fields: dict[str, float]


def score_prediction(
    task: Task, prediction: Prediction, checked: CheckResult, verified: Collection[str], by_sender: Mapping[str, float]
) -> Scores:
    """`verified` has the pointers that the verifier confirmed, and `by_sender` the result of `score_by_sender`."""
    fields = {}
    for pointer in {**dict(iter_leaves(checked.data)), **checked.verdicts}:
        field, signals = resolve_field(task.full_schema.root, pointer), prediction.signals.get(pointer, {})
        if is_generated(field):
            continue
        verdict, probability = checked.verdicts.get(pointer), signals.get(MODEL, 1)
        if RERANKED in signals:  # The posterior already includes labels, arithmetic and the model's probability.
            score = min(signals[RERANKED], _CONFIRMED)
        elif field.kind in (Kind.CHOICE, Kind.BOOLEAN) and pointer not in checked.evidence:
            score = min(probability, _UNCHECKED)  # The probability is the only signal.
        elif by_sender.get(pointer, 0) >= _UNCHECKED or (verdict and verdict.status is Status.CONFIRMED):
            score = _discount_score(_CONFIRMED, probability)
        elif pointer in verified:
            score = _discount_score(_VERIFIED, probability)
        else:
            score = _discount_score(_UNDECIDED if verdict and verdict.rivals else _UNCHECKED, probability)
        fields[pointer] = min(score, by_sender.get(pointer, 1))
    return Scores(prod(nsmallest(_LOWEST_SCORE_COUNT, fields.values())) if fields else None, fields)


def list_decided_pointers(prediction: Prediction, by_sender: Mapping[str, float]) -> set[str]:
    """Return the values that the few-shot neighbors have ranked against their rivals, which need no verifier."""
    reranked = {pointer for pointer, signals in prediction.signals.items() if RERANKED in signals}
    return reranked | {pointer for pointer, score in by_sender.items() if score >= _UNCHECKED}


@lru_cache(maxsize=64)  # Without log probabilities, there are four argument pairs.
def _discount_score(score: float, probability: float) -> float:
    odds = score / (1 - score) * probability**_UNCERTAINTY_EXPONENT
    return odds / (1 + odds)
