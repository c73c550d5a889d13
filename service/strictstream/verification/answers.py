"""Compares the verifier's reply with the predicted values, and checks its quotes."""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Any

from rapidfuzz.fuzz import partial_ratio, ratio

from strictstream.core.json_pointer import resolve_pointer, split_pointer
from strictstream.extraction.json_parser import InvalidReplyError
from strictstream.extraction.printed_dates import parse_printed_dates
from strictstream.schema.fields import Kind
from strictstream.task.index import normalize_text
from strictstream.text.entities import EntityIndex
from strictstream.text.normalization import fold_text
from strictstream.text.quantities import QuantityIndex
from strictstream.text.types import Span
from strictstream.validation.grounding.converters.passages import is_paraphrase
from strictstream.validation.grounding.leaves import coerce_value
from strictstream.validation.grounding.strings import find_string
from strictstream.validation.grounding.support.check import is_supported
from strictstream.validation.grounding.support.claims import Claim, Quote
from strictstream.validation.grounding.support.words import has_same_words, is_proper_name, is_sentence
from strictstream.verification.questions import Option, Question

_DIGITS = re.compile(r"\d+")
_MIN_SIMILARITY = 90  # Out of 100; allows a corrected typo.
_MIN_PRINTED_SIMILARITY = 75
_MAX_QUOTE_LENGTH = 300
_MAX_FRAGMENTS = 8
_MAX_OCCURRENCES = 4
_MAX_TOKEN_LENGTH = 40
_FRAGMENT_GAP = re.compile(r"\[?(?:\.{3}|…)]?|[;\n]| [/|] ")


def read_answer(reply: Any, question: Question) -> str | None:
    """Accept the question's flat key or the schema's nesting. Raise InvalidReplyError if the reply has neither."""
    if isinstance(reply, dict) and question.key in reply:
        answer = reply[question.key]
    else:
        parent = resolve_pointer(reply, question.pointer.rpartition("/")[0])
        if not (question.pointer and isinstance(parent, dict) and split_pointer(question.pointer)[-1] in parent):
            raise InvalidReplyError(f"the reply has no key {question.key}")
        answer = resolve_pointer(reply, question.pointer)
    if isinstance(answer, list) and question.is_count:
        return str(len(answer))
    if isinstance(answer, dict | list):
        raise InvalidReplyError(f"the reply's {question.key} is not a string")
    return None if answer is None or str(answer).strip() in ("", "null") else str(answer)


def matches_prediction(answer: str | None, question: Question, mentions: EntityIndex) -> bool:
    """Whether `answer` is the predicted value, and closer to it than to any other option."""
    if answer is None or (question.predicted is None and question.field.is_sentinel(answer)):
        return question.predicted is None
    if question.predicted is None:
        # Without a candidate, only text that the document has is evidence of an omission.
        is_unlabelled = not question.options and question.field.kind is Kind.TEXT and question.field.unit is None
        return (
            is_unlabelled
            and partial_ratio(normalize_text(answer), normalize_text(mentions.folded)) < _MIN_PRINTED_SIMILARITY
        )
    similarity = _measure_similarity(answer, question.predicted, question, mentions)
    rivals = (option for option in question.options if option is not question.predicted)
    return similarity >= _MIN_SIMILARITY and all(
        _measure_similarity(answer, rival, question, mentions) < similarity for rival in rivals
    )


def _measure_similarity(answer: str, option: Option, question: Question, mentions: EntityIndex) -> float:
    """Return 0 to 100 for equivalent text, and more for an exact copy. Different digits give 0."""
    if " ".join(answer.split()) == option.text:
        return 101
    field = question.field
    expected = coerce_value(field.kind, option.value)
    if isinstance(expected, Decimal):
        number = coerce_value(Kind.DECIMAL, answer)  # The prompt asks for this form, but a model may copy "$1,234.50".
        return 100 * (mentions.parse_amount(answer) == (expected,) if isinstance(number, str) else number == expected)
    if not isinstance(expected, str):
        return 100 * (coerce_value(field.kind, parse_printed_dates(field, answer, mentions)) == expected)
    if question.needs_quote:
        return 100 * _is_same_statement(expected, answer, question, mentions)
    actual, expected = normalize_text(answer), normalize_text(expected)
    if _DIGITS.findall(actual) != _DIGITS.findall(expected):
        return 0
    return ratio(actual, expected)


def _is_same_statement(value: str, answer: str, question: Question, mentions: EntityIndex) -> bool:
    """Text that is not a copy is seldom worded twice alike."""
    if normalize_text(value) == normalize_text(answer):
        return True
    if question.field.unit not in (None, "passage"):
        return False
    if _DIGITS.findall(value) == _DIGITS.findall(answer) and has_same_words(value, answer):
        return True
    is_prose = question.field.unit == "passage" or (is_sentence(value) and not is_proper_name(value))
    # If the verifier could copy the text, a loose paraphrase of it is no reason to publish.
    is_copied = any(find_string(mentions.folded, answer, 0, len(mentions.folded)))
    return is_prose and not is_copied and is_paraphrase(value, answer, mentions.folded)


def locate_quote(
    reply: Any, question: Question, claim: Claim, mentions: EntityIndex, quantities: QuantityIndex
) -> Span | None:
    """Return the span of the reply's quote, or None unless the document has it and it supports `claim`."""
    quote = reply.get(question.quote_key) if isinstance(reply, dict) else None
    max_length = max(_MAX_QUOTE_LENGTH, 4 * len(str(claim.leaf.predicted)))
    if not isinstance(quote, str) or len(quote) > max_length:
        return None
    for spans in _iter_locations(quote, mentions.folded):
        if is_supported(claim, Quote(mentions, quantities, spans)):
            return (spans[0][0], spans[-1][1]) if spans[-1][1] - spans[0][0] <= max_length else spans[0]
    return None


def _iter_locations(quote: str, text: str) -> Iterator[tuple[Span, ...]]:
    """Yield the first occurrences of `quote`, and then its fragments, which a model joins with an ellipsis."""
    yield from ((span,) for span in islice(_find_fragment(text, quote), _MAX_OCCURRENCES))
    fragments = list(filter(normalize_text, _FRAGMENT_GAP.split(quote)))
    if 1 < len(fragments) <= _MAX_FRAGMENTS:
        spans = [span for fragment in fragments for span in islice(_find_fragment(text, fragment), 1)]
        if len(spans) == len(fragments):
            yield tuple(sorted(set(spans)))


def _find_fragment(text: str, fragment: str) -> Iterator[Span]:
    """Also find "261104" in "261104USD18450,75". That span covers the whole token, so that no digit is cut off."""
    if not normalize_text(fragment):
        return
    yield from find_string(text, fragment, 0, len(text))
    for match in re.finditer(rf"{re.escape(fold_text(fragment).strip())}\S{{0,{_MAX_TOKEN_LENGTH}}}", text):
        prefix = re.split(r"\s", text[max(0, match.start() - _MAX_TOKEN_LENGTH) : match.start()])[-1]
        yield match.start() - len(prefix), match.end()
