"""Scores values against the labelled cases of the same sender. No value changes."""

from collections.abc import Mapping

from strictstream.core.json_pointer import resolve_pointer
from strictstream.core.outcome import Evidence
from strictstream.scoring.features.numeric import normalize_value
from strictstream.scoring.reranker import RERANKED, Reranker, rank_candidates
from strictstream.task.index import MAX_CHARACTERS, DocumentIndex
from strictstream.task.outputs import (
    NULL,
    Encoding,
    ParsedValue,
    ValueOption,
    build_pointer,
    is_flattenable,
    list_outputs,
)
from strictstream.task.types import Prediction, Task

_SAME_SENDER_SIMILARITY = 0.5
_FEATURE_SCALE = 0.5
_PRIOR = 0.97  # Of the predicted value. Log probabilities are not used, because a grammar may have forced the value.


def score_by_sender(task: Task, prediction: Prediction, evidence: Mapping[str, Evidence]) -> dict[str, float]:
    """Return the posterior of each value outside lists that was not reranked, if a neighbor has the same sender."""
    root = task.full_schema.root
    if not task.neighbors or not is_flattenable(root) or len(task.mentions.text.content) > MAX_CHARACTERS:
        return {}
    reranker = Reranker(task, DocumentIndex(task.mentions))
    if reranker.statistics.max_similarity < _SAME_SENDER_SIMILARITY:
        return {}
    scores = {}
    for output in list_outputs(root):
        pointer = build_pointer("", output)
        value, found = resolve_pointer(prediction.data, pointer), evidence.get(pointer)
        is_rankable = output.encoding in (Encoding.TEXT, Encoding.DATE, Encoding.AMOUNT) and (found or value is None)
        if not is_rankable or RERANKED in prediction.signals.get(pointer, ()):
            continue
        own = ValueOption(NULL, None) if found is None else ValueOption("", str(value), (found.start, found.end))
        entry = ParsedValue(pointer, output, 0, own, [])
        candidates = reranker.list_candidates(entry, [])
        distribution = {one.option.written: (1 - _PRIOR) / len(candidates) for one in candidates}
        ranked = rank_candidates(entry, candidates, distribution | {own.written: _PRIOR}, _FEATURE_SCALE)
        scores[pointer] = ranked[normalize_value(output, own.value)][0]
    return scores
