"""Distinguishes degenerate repetition from a document's repeated rows."""

import re
from collections import Counter
from collections.abc import Iterable
from statistics import median_high

from strictstream.models.call import Message

_MIN_REPEATS = 8
_MIN_RUN_LENGTH = 256
_ANCHOR_LENGTH = 32
_MAX_PERIODS = 16
_WORD = re.compile(r"[^\W\d_]+|\d+")
_KEY = re.compile(r'"\w+"\s*:')


def is_looping(output: str, messages: Iterable[Message]) -> bool:
    """Whether `output` ends in a suffix that repeats more often than `messages` can explain."""
    suffix = _find_repeated_suffix(output)
    if suffix is None:
        return False
    prompt = "\n".join(message.text for message in messages if message.role != "system").casefold()
    # N identical rows are legitimate if most of their words occur N times in the document.
    counts = Counter(_WORD.findall(prompt))
    # Tripled, because the suffix may start inside a word or a key.
    if words := _WORD.findall(_KEY.sub(" ", suffix * 3).casefold()):
        expected_repeats = median_high([counts[word] for word in words if word in counts] or [0])
    else:
        expected_repeats = prompt.count(suffix) if suffix.strip() else 0
    return output.endswith(suffix * (expected_repeats + _MIN_REPEATS))


def _find_repeated_suffix(output: str) -> str | None:
    anchor, end = output[-_ANCHOR_LENGTH:], len(output) - 1
    for _ in range(_MAX_PERIODS):
        start = output.rfind(anchor, 0, end)
        if start < 0 or not anchor:
            break
        suffix = output[start + len(anchor) :]
        if output.endswith(suffix * max(_MIN_REPEATS, _MIN_RUN_LENGTH // len(suffix))):
            return suffix
        end = start + len(anchor) - 1
    return None
