"""Separates a reasoning model's thinking from its answer, in the text of a reply and in its tokens."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from strictstream.models.call import Token

# The marker that opens the thinking, and the marker after which the answer starts.
_MARKERS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "[THINK]": "[/THINK]",
    "<seed:think>": "</seed:think>",
    "◁think▷": "◁/think▷",
    "<|channel|>": "<|channel|>final<|message|>",
}


def strip_thinking(content: str) -> str | None:
    """Return `content` without leading whitespace or a leading thinking block, or None if that block is not closed."""
    content = content.lstrip()
    for opening, closing in _MARKERS.items():
        if content.startswith(opening):
            _, closed, answer = content.partition(closing)
            return answer.lstrip() if closed else None
    return content


def strip_thinking_before_json(content: str) -> str | None:
    """Like `strip_thinking`, but also for a block that the chat template opened, so that only its end is present."""
    answer = strip_thinking(content)
    if answer is None or answer.startswith(("{", "[", "`")):
        return answer
    return next((answer.partition(closing)[2] for closing in _MARKERS.values() if closing in answer), answer)


def select_answer_tokens(tokens: Sequence[Token], answer: str) -> tuple[Token, ...]:
    """Drop the tokens before `answer`. Servers report thinking tokens even when the content leaves the thinking out.

    This needs no markers. If `answer` cannot be found in the tokens, all of them are returned.
    """
    texts = [token.text for token in tokens]
    start = "".join(texts).rfind(answer)
    if start < 0:  # A token that holds part of a multi-byte character has no valid text, so compare only ASCII.
        texts = list(map(_filter_ascii, texts))
        start = "".join(texts).rfind(_filter_ascii(answer))
    return tuple(tokens[bisect_right(list(accumulate(map(len, texts))), start) :] if start > 0 else tokens)


def _filter_ascii(text: str) -> str:
    return text.encode("ascii", "ignore").decode()
