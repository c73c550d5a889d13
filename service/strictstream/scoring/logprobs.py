"""Computes the probability of each value, and of its alternatives, from token log probabilities."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate
from math import exp, sqrt

from strictstream.core.json_pointer import join_pointer
from strictstream.models.call import Token
from strictstream.models.thinking import strip_thinking_before_json

MODEL = "model"  # Signal name for the model's own probability.

_END = "\n"
_ALPHANUMERIC = re.compile(r"[^\W_]")
_END_OF_REPLY = re.compile(r"|<[^ ]+>|\[/?[A-Z]+\]")
_JSON_PART = re.compile(r'("(?:[^"\\]|\\.)*")\s*:|("(?:[^"\\]|\\.)*"|[-\w.+]+)|[{}\[\],]')


class TokenProbabilities:
    def __init__(self, text: str, tokens: Sequence[Token]) -> None:
        self._text = text
        self._tokens = tokens

    @cached_property
    def _starts(self) -> list[int]:
        texts = [token.text for token in self._tokens]
        if "".join(texts).startswith(self._text):
            return [0, *accumulate(map(len, texts[:-1]))]
        # Partial-character tokens have no text, and reasoning tokens are not in the reply.
        # Aligning from the end stops either from shifting the other offsets.
        starts, end = [], len(self._text)
        for token in reversed(self._tokens):
            found = self._text.rfind(token.text, max(0, end - len(token.text) - 8), end)
            end = found if found >= 0 else end
            starts.append(end if found >= 0 or end else -1)
        return starts[::-1]

    def _find_tokens(self, start: int, end: int) -> range:
        return range(max(bisect_right(self._starts, start) - 1, 0), bisect_right(self._starts, end))

    def compute_probability(self, start: int, end: int) -> float:
        """Return the joint probability of the tokens from offset `start` through `end`."""
        over = self._find_tokens(start, end)
        return exp(sum([token.logprob for token in self._tokens[over.start : over.stop]]))

    def compute_min_probability(self, start: int, end: int) -> float:
        """Return the lowest probability of a token with a letter or digit, which does not depend on the length."""
        over = self._find_tokens(start, end)
        tokens = self._tokens[over.start : over.stop]
        return exp(min((token.logprob for token in tokens if _ALPHANUMERIC.search(token.text)), default=0))

    def compute_distribution(self, start: int, written: str, others: Iterable[str]) -> dict[str, float]:
        """Return the model's distribution over `written`, at offset `start`, and the spellings in `others`.

        A spelling gets the probability of the alternative token at which it diverges. Alternatives that match no
        spelling are ignored, so the result is the same for pre-mask and post-mask log probabilities.
        """
        lead = " " if self._text[start - 1 : start] == " " else ""
        start -= len(lead)
        remaining = {spelling: _normalize_spelling(lead + spelling) + _END for spelling in (written, *others)}
        chosen = remaining[written]
        distribution = dict.fromkeys(remaining, 0.0)
        kept = 1.0
        for index in self._find_tokens(start, start + len(lead + written)):
            if len(remaining) == 1:
                break
            token, at = self._tokens[index], self._starts[index] - start
            before = self._text[start + at : start] if at < 0 else ""
            at = max(at, 0)
            own, alternatives = exp(token.logprob), list(token.top_logprobs)
            gains: dict[str, float] = {}
            for text, logprob in alternatives:
                if text == token.text or not text.startswith(before):
                    continue
                step = _normalize_token(text[len(before) :])
                if _can_continue(chosen, at, step):
                    own += exp(logprob)
                    continue
                reached = [spelling for spelling, plain in remaining.items() if _can_continue(plain, at, step)]
                for spelling in reached:
                    gains[spelling] = gains.get(spelling, 0) + exp(logprob) / len(reached)
            total = (own + sum(gains.values()) or 1) if alternatives else 1
            upto = chosen[: at + max(len(token.text) - len(before), 1)]
            matching = {s: plain for s, plain in remaining.items() if _can_continue(plain, 0, upto) or s == written}
            unseen = remaining.keys() - matching.keys() - gains.keys()
            # Without top logprobs, assign the remaining probability mass to the other spellings.
            floor = min(own, exp(min(logprob for _, logprob in alternatives)) if alternatives else 1 - own)
            gains |= dict.fromkeys(unseen, floor / sqrt(4 * len(unseen) or 1))
            for spelling, gain in gains.items():
                distribution[spelling] += kept * gain / total
            kept *= own / total
            remaining = matching
        return distribution | dict.fromkeys(remaining, kept)


def _normalize_spelling(text: str) -> str:
    return text.lower().replace("|", _END)


def _normalize_token(token: str) -> str:
    return _END if _END_OF_REPLY.fullmatch(token) else _normalize_spelling(token)


def _can_continue(spelling: str, at: int, step: str) -> bool:
    if step == " ":  # A space before a word is part of that word's token.
        return spelling.startswith(" ", at) and not spelling[at + 1].isalpha()
    return spelling.startswith(step, at) or step.startswith(spelling[at:])


def compute_json_probabilities(tokens: Sequence[Token]) -> dict[str, dict[str, float]]:
    """Return the probability of each value's least probable token in a JSON reply, by JSON Pointer."""
    text = "".join(token.text for token in tokens)
    probabilities = TokenProbabilities(text, tokens)
    signals = {}
    path: list[str | int] = []
    for part in _JSON_PART.finditer(text, len(text) - len(strip_thinking_before_json(text) or "")):
        if part[0] in ("{", "["):
            path.append("" if part[0] == "{" else 0)
        elif not path:
            continue
        elif part[0] in ("}", "]"):
            path.pop()
        elif part[1]:
            path[-1] = part[1][1:-1]
        elif part[2]:
            pointer = ""
            for step in path:
                pointer = join_pointer(pointer, step)
            # Exclude the quotes, whose tokens include arbitrary whitespace.
            inside = part[2].startswith('"') and len(part[2]) > 2
            signals[pointer] = {
                MODEL: probabilities.compute_min_probability(part.start() + inside, part.end() - 1 - inside)
            }
        elif isinstance(path[-1], int):
            path[-1] += 1
    return signals
