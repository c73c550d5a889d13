"""Checks a text value against a quote: its notation, numbers, names and words."""

import re

from strictstream.schema import field_terms as terms
from strictstream.task.domain import split_name
from strictstream.text.locales import load_locale_tables
from strictstream.text.number_words import WEAK_NUMBERS, WORD_NUMBERS
from strictstream.text.regions import load_countries
from strictstream.validation.grounding.converters.codes import CODE_UNITS, CodeConverter
from strictstream.validation.grounding.currencies import find_other_currency
from strictstream.validation.grounding.leaves import Leaf
from strictstream.validation.grounding.support.claims import Quote
from strictstream.validation.grounding.support.words import (
    WordRules,
    adds_names,
    has_negation,
    is_proper_name,
    is_sentence,
    split_content_words,
    supports_words,
)

_CONTEXT_SIZE = 4000  # Characters on each side of a quote.
_MAX_SHORT_WORDS = 7  # Longer text may summarize more than its quote.
_MAX_ADDED_DIGITS = 2  # Nonzero digits, such as a month or a calling code.
_DIGITS = re.compile(r"[0-9]+")
_NUMBER = re.compile(r"[0-9]+(?:[.,][0-9]+)*")
_WORD = re.compile(r"[^\W\d_]+")
_CLAUSE_END = re.compile(r"\n|[.;] ")
_EXACT_TOKEN = re.compile(r"\b[A-Z]+-?[0-9][\w-]*|[$€£¥₹%<>≤≥]|(?<![^ ])-[0-9]+|\S+@\w[\w.-]*\w")  # Never reworded.
_CLOCK = re.compile(r"(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::00)?")


def supports_text(value: str, leaf: Leaf, quote: Quote) -> bool:
    unit = leaf.field.unit
    if unit and (is_converted := _check_notation(value, unit, quote)) is not None:
        return is_converted
    if _adds_numbers(value, quote.mentions.folded if unit == "passage" and is_prose(value) else quote.folded):
        return False
    words, context = set(split_name(leaf.field.name)), _read_context(quote)
    is_place = not terms.PLACES.isdisjoint(words)
    is_foreign = any(letter.isalpha() and not letter.isascii() for letter in set(context))
    # A title or a product is a name, unless the document is in another language.
    is_named = is_place or (is_proper_name(value) if words.isdisjoint(terms.CAPTIONS) else not is_foreign)
    if leaf.is_normalized and unit != "passage":  # A translation or a class, which code cannot compare.
        return True
    if not is_proper_name(value) and not is_place and adds_names(value, context):
        return False
    if leaf.is_normalized and (is_prose(value) or not is_named):
        return True
    is_name = not is_place and not terms.COPIED.isdisjoint(words)
    if not (is_name or is_place) and _is_listed_class(value, leaf.field.description):
        return True
    return _supports_restatement(value, quote, WordRules(is_name, is_place, is_foreign))


def is_prose(value: str) -> bool:
    return len(split_content_words(value)) > _MAX_SHORT_WORDS


def reverses_negation(value: str, quote: Quote) -> bool:
    """A sentence may omit a negated clause of its quote."""
    if is_proper_name(value) or is_prose(value):
        return False
    return not has_negation(quote.text) if has_negation(value) else has_negation(quote.text) and not is_sentence(value)


def _check_notation(value: str, unit: str, quote: Quote) -> bool | None:
    """Return None if `unit` prescribes no notation for `value`."""
    if unit == "time" and (clock := _CLOCK.fullmatch(value)):
        return _has_clock(int(clock["hour"]), int(clock["minute"]), quote.folded)
    if unit in CODE_UNITS:  # It may follow from a city or a person, whose name has a capital.
        return CodeConverter(quote.mentions).is_known(value, unit) and not quote.text.islower()
    groups = _DIGITS.findall(value)
    match unit:
        case "period" if groups:  # "Q3 2026" for the quarter that ended on 30 September 2026.
            return all(len(group) == 1 or group in quote.mentions.folded for group in groups)
        case "phone" | "time" | "duration" | "partial_date" if groups:
            return _keeps_digits(value, quote.folded)
        case "currency":
            code = value.upper()
            return code in load_locale_tables()["currencies"] and not any(find_other_currency(quote.mentions, code))
        case "url" | "phone" | "citation":
            return False
    return None


def _supports_restatement(value: str, quote: Quote, rules: WordRules) -> bool:
    place, _, region = value.rpartition(", ")
    if rules.is_place and place and load_countries().resolve_codes(region):  # The document may omit the country.
        value = place
    prefixes = [word.printed[:3].lower() for word in split_content_words(value)]
    if not prefixes or not all(token.lower() in quote.folded for token in _EXACT_TOKEN.findall(value)):
        return False
    # A phrase's numbers, also those in words, must come from the clauses that have its words.
    clauses = [one for one in _CLAUSE_END.split(quote.folded) if any(prefix in one for prefix in prefixes)]
    counts = (str(WORD_NUMBERS[word]) for word in _WORD.findall(value.lower()) if word in WORD_NUMBERS)
    passage = "\n".join(clauses) if clauses and not is_prose(value) else quote.folded
    if _adds_numbers(" ".join([value, *counts]), passage) or not supports_words(value, quote.text, rules):
        return False
    return not (rules.is_place and not is_proper_name(value) and adds_names(value, _read_context(quote)))


def _is_listed_class(value: str, description: str) -> bool:
    """Whether the description offers `value` as a class, like an enum: "e.g. remote, hybrid". A name has capitals."""
    pattern = rf"(?:e\.g\.|such as|[,(/:]| or) ?['\"]?{re.escape(value.lower())}['\"]?(?:[,.)/]| or |\Z)"
    return bool(re.search(pattern, description))


def _read_context(quote: Quote) -> str:
    """Prose may name a party that the document introduces before the quote, or signs after it."""
    return quote.mentions.text.content[max(0, quote.spans[0][0] - _CONTEXT_SIZE) : quote.spans[-1][1] + _CONTEXT_SIZE]


def _adds_numbers(value: str, passage: str) -> bool:
    """Whether `value` has a number that `passage` has neither in digits, with any separators, nor in words."""
    if not (own := {_normalize_number(number) for number in _NUMBER.findall(value)}):
        return False
    spelled = WORD_NUMBERS | WEAK_NUMBERS
    printed = {_normalize_number(number) for number in _NUMBER.findall(passage)}
    return not own <= printed | {str(spelled[word]) for word in _WORD.findall(passage) if word in spelled}


def _normalize_number(number: str) -> str:
    """Ignore zero decimals, leading zeros, and which marks separate the digit groups."""
    whole = re.sub(r"[.,]0{1,2}\Z", "", number)
    return re.sub(r"[.,](?=[0-9]{3}(?![0-9]))", "", whole).replace(",", ".").lstrip("0") or "0"


def _has_clock(hour: int, minute: int, passage: str) -> bool:
    """Find "0950", the start of "2-3pm", or an hour in words."""
    numbers = {int(digits) for digits in _DIGITS.findall(passage) if len(digits) <= len("hhmm")}
    numbers |= {WORD_NUMBERS[word] for word in _WORD.findall(passage) if word in WORD_NUMBERS}
    has_minute = minute in numbers or not minute or (not minute % 15 and not _DIGITS.search(passage))
    return 100 * hour + minute in numbers or (has_minute and not numbers.isdisjoint((hour, hour % 12 or 12)))


def _keeps_digits(value: str, passage: str) -> bool:
    """Whether `value` has all digits of `passage`, and hardly any others."""
    remaining = "".join(_DIGITS.findall(value))
    for group in sorted((group.lstrip("0") for group in _DIGITS.findall(passage)), key=len, reverse=True):
        if group not in remaining:
            return False
        remaining = remaining.replace(group, " ", 1)
    return len(remaining.replace("0", "").replace(" ", "")) <= _MAX_ADDED_DIGITS
