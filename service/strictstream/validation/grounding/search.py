"""Searches a document for one value, dispatching on its type."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property
from itertools import chain
from typing import Any

from rapidfuzz.fuzz import partial_ratio_alignment

from strictstream.core.outcome import HINT_SEPARATOR, Problem, Reason
from strictstream.schema.fields import MANTISSA, Kind
from strictstream.text.entities import EntityIndex
from strictstream.text.normalization import fold_text
from strictstream.text.number_words import NUMBER_WORDS, WORD_NUMBERS
from strictstream.text.quantities import QuantityIndex
from strictstream.text.types import Span
from strictstream.validation.grounding.converters.debits import find_debit
from strictstream.validation.grounding.converters.dispatch import Converter
from strictstream.validation.grounding.converters.intervals import (
    INTERVAL_UNITS,
    find_departure,
    find_duration_to,
    find_interval_end,
)
from strictstream.validation.grounding.converters.periods import YEAR_MONTH, find_month, find_year_of_month
from strictstream.validation.grounding.converters.phrases import find_counted_noun, find_relative_date, select_negated
from strictstream.validation.grounding.converters.rewritten_text import find_rewritten_text
from strictstream.validation.grounding.converters.yearless import find_yearless_date
from strictstream.validation.grounding.currencies import find_currency
from strictstream.validation.grounding.dates import DateFinder
from strictstream.validation.grounding.leaves import Leaf, coerce_value
from strictstream.validation.grounding.numbers import (
    CENTS_SUFFIX,
    find_amounts,
    find_minor_units,
    find_number,
    find_number_indirectly,
    find_spelled,
)
from strictstream.validation.grounding.strings import StepBudget, find_string

_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?P<time>[T ][0-9]{2}:.*)?")
_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]*)\.[0-9]+")
_COUNTED = re.compile(r"(?P<count>[0-9]{1,3}|[^\W\d]+(?:-[a-z]+)?)(?: \([0-9]+\))?[ -](?P<unit>[^\W\d]+?)s?")
_LITERAL_UNITS = (None, MANTISSA, "percent")  # The value is usually the printed figure.
_PERSON_NAME = re.compile(r"(?P<given>[^\W\d_]+(?: [^\W\d_]+)?) (?P<family>[^\W\d_]+(?:['-][^\W\d_]+)?)")
_COMPACT_CODE = re.compile(r"[0-9]{6,30}")
_LAST_DIGITS = re.compile(r"[0-9]{4}")
_EMAIL_GROUP = re.compile(r"\{(?P<local_parts>[^{}]{1,300})\} ?@(?P<domain>[\w-]+(?:\.[\w-]+)+)")
_VAGUE_NAME = re.compile(r"number|no|id|line_?[12]|full|value")  # Its parent says what such a field holds.
_PARTICLE_BEFORE = r"(?<!\bde )(?<!\bdi )(?<!\bvan )(?<!\bvon )(?<!\bder )"  # It is part of the family name.
_TOKEN = re.compile(r"\w+")
_DIGITS = re.compile(r"[0-9]+")
_REWRITTEN = "converted or written by the model"
_SUGGESTED_LENGTHS = range(12, 300)  # Characters.
_MIN_SUGGESTED_SIMILARITY = 88  # Out of 100.
_MAX_SUGGESTIONS = 8  # Searches for one answer, since each reads the whole text.
_MAX_TOKEN_LENGTH = 40
_ANNIVERSARIES = dict(enumerate(("first", "second", "third", "fourth", "fifth"), 1))


class ValueFinder:
    def __init__(self, mentions: EntityIndex) -> None:
        self.mentions = mentions
        self.text = mentions.folded
        self.dates = DateFinder(mentions)
        self._budget = StepBudget(self.text)
        self._suggestion_count = 0

    def find_spans(self, leaf: Leaf, low: int, high: int) -> Iterator[Span]:
        """Yield the value's spans between offsets `low` and `high`."""
        unit = leaf.field.unit
        return self._find_literal(leaf, low, high) if unit in _LITERAL_UNITS else self._find_converted(leaf, low, high)

    @cached_property
    def _converter(self) -> Converter:
        return Converter(self.mentions)

    @property
    def quantities(self) -> QuantityIndex:
        return self._converter.measures.quantities

    def find_interval(self, leaf: Leaf, dates: Sequence[date]) -> Span | None:
        """Find the duration from one of the answer's `dates` to an end date, or the end date of a duration."""
        value, unit = (retype_leaf(leaf) or leaf).value, leaf.field.unit
        if unit == "partial_date" and type(value) is date:
            return next(find_duration_to(value, dates, self.quantities.measures), None)
        if unit in INTERVAL_UNITS and isinstance(value, Decimal) and (end := find_interval_end(value, unit, dates)):
            return next(self.dates.find_date(end, 0, len(self.text)), None)
        return None

    def _find_converted(self, leaf: Leaf, low: int, high: int) -> Iterator[Span]:
        """A number's converter also decides on literal matches, because 1298 is not 1,298.00 in cents."""
        unit = leaf.field.unit or ""
        if not isinstance(leaf.value, Decimal) and self._converter.admits_literal(leaf.value, unit):
            yield from self._find_literal(leaf, low, high)
        yield from self._converter.find_spans(leaf, unit, low, high)

    def _find_literal(self, leaf: Leaf, low: int, high: int) -> Iterator[Span]:
        value = leaf.value
        if isinstance(value, Decimal):
            return find_number(self.mentions, value, leaf, low, high)
        if isinstance(value, datetime):
            return self.dates.find_datetime(value, low, high)
        if isinstance(value, date):
            return self.dates.find_date(value, low, high)
        if leaf.currency:
            return find_currency(self.mentions, value, low, high)
        return find_string(self.text, value, low, high, phone=leaf.role.phone, budget=self._budget)

    def find_indirect_spans(self, leaf: Leaf, low: int, high: int) -> Iterator[Span]:
        """Yield the spans of equivalent forms of the value."""
        if isinstance(leaf.value, Decimal):
            if leaf.field.unit in (None, MANTISSA):
                yield from find_number_indirectly(self.mentions, leaf.value, leaf.role, low, high)
                yield from find_debit(self.mentions, leaf.value, low, high)
            if leaf.field.unit in _LITERAL_UNITS:
                unit = None if leaf.field.unit == MANTISSA else leaf.field.unit
                yield from self._converter.measures.find_measure(leaf.value, unit, low, high)
        elif type(leaf.value) is date:
            yield from find_yearless_date(self.mentions, leaf.value, low, high)
        elif isinstance(leaf.value, str) and not leaf.currency:
            yield from _find_grouped_email(self.text, leaf.value.lower(), low, high)
            if not leaf.role.money and not leaf.role.date_part:
                yield from _find_reformatted_code(self.text, leaf, low, high)
            if retyped := retype_leaf(leaf):
                yield from self._find_literal(retyped, low, high)
                if type(retyped.value) is date:
                    yield from find_yearless_date(self.mentions, retyped.value, low, high)
            if not leaf.role.identifier and (month := YEAR_MONTH.fullmatch(leaf.value)):
                yield from find_month(self.mentions, int(month["year"]), int(month["month"]), low, high)
            if name := _PERSON_NAME.fullmatch(leaf.value):
                inverted = re.compile(
                    rf"{_PARTICLE_BEFORE}\b{name['family'].lower()}(?:, ?|/){name['given'].lower()}\b"
                )
                yield from (match.span() for match in inverted.finditer(self.text, low, high))
            for phrase in _list_paraphrases(leaf.value):
                yield from find_spelled(self.text, phrase, low, high)

    def find_restated_span(self, leaf: Leaf, dates: Sequence[date], bounds: Span) -> Span | None:
        """The last search for a value that is not printed. `dates` are the other dates of its object."""
        if leaf.field.is_verbatim or leaf.currency:
            return None
        value = (retype_leaf(leaf) or leaf).value
        if isinstance(value, Decimal):
            return next(self._find_restated_number(replace(leaf, value=value), value, dates, bounds), None)
        if isinstance(value, str):
            name = leaf.pointer if _VAGUE_NAME.fullmatch(leaf.field.name) else leaf.field.name
            return next(find_rewritten_text(self.mentions, value, name, self._budget, bounds), None)
        return next(find_relative_date(self.mentions, value, bounds), None) if type(value) is date else None

    def _find_restated_number(self, leaf: Leaf, value: Decimal, dates: Sequence[date], bounds: Span) -> Iterator[Span]:
        name = leaf.field.name.lower()
        if value < 0:
            unsigned = replace(leaf, value=-value)
            spans = chain(self.find_spans(unsigned, *bounds), self.find_indirect_spans(unsigned, *bounds))
            major = (span for span in spans if not CENTS_SUFFIX.match(self.text, span[1]))
            yield from select_negated(self.text, chain(major, find_minor_units(self.mentions, -value, *bounds)))
        if leaf.field.unit is not None:
            return
        yield from find_minor_units(self.mentions, value, *bounds)
        if not leaf.role.money and (leaf.field.kind is Kind.INTEGER or value == 0):
            yield from find_counted_noun(self.text, value, leaf.field.name, bounds)
        if "year" in name and value in range(1900, 2100):
            yield from find_year_of_month(self.mentions, int(value), *bounds)
        if name.endswith("nights") and (departure := find_departure(value, dates)):
            yield from self.dates.find_date(departure, *bounds)

    def find_refutation(self, leaf: Leaf) -> Problem | None:
        """Return a problem if the value is one reading of an ambiguous span, or an unconverted figure."""
        value = (retype_leaf(leaf) or leaf).value
        ambiguous: Any = None
        if isinstance(value, Decimal):
            found = find_amounts(self.mentions, value, 0, len(self.text))
            ambiguous = next((each for each in found if len(each.candidates) > 1 and value in each.candidates), None)
        elif isinstance(value, date):
            ambiguous = self.dates.find_ambiguous(value.date() if isinstance(value, datetime) else value)
        if ambiguous is None:
            return self._find_unconverted(leaf)
        printed = self.mentions.text.content[ambiguous.start : ambiguous.end]
        parses = " or ".join(map(str, ambiguous.candidates))
        advice = (
            f"Neither the document nor the `locale` setting ({self.mentions.locale}) settles which."
            if self.mentions.locale
            else "The document does not settle which: set `locale` under [extraction]."
        )
        return Problem(Reason.UNGROUNDED, f'"{printed}" is ambiguous: {parses}. {advice}', leaf.pointer, final=True)

    def _find_unconverted(self, leaf: Leaf) -> Problem | None:
        if not isinstance(leaf.value, Decimal) or leaf.field.unit in (*_LITERAL_UNITS, "scale", "partial_date"):
            return None
        figure = Decimal(str(leaf.predicted))
        if not (span := next(find_number(self.mentions, figure, leaf, 0, len(self.text)), None)):
            return None
        printed = self.mentions.text.content[slice(*span)]
        message = f'"{leaf.predicted}" is the printed figure "{printed}", not converted to the unit {leaf.field.unit}.'
        return Problem(Reason.UNGROUNDED, message + _build_hint("copied as printed", "Extracted"), leaf.pointer)

    def find_misspelling(self, leaf: Leaf) -> Problem | None:
        """Quote the text that a value nearly matches. A value with other digits gets no suggestion."""
        if not isinstance(leaf.value, str) or leaf.is_normalized or len(leaf.value) not in _SUGGESTED_LENGTHS:
            return None
        self._suggestion_count += 1
        if self._suggestion_count > _MAX_SUGGESTIONS:
            return None
        expected = fold_text(leaf.value)
        near = partial_ratio_alignment(expected, self.text.replace("\n", " "), score_cutoff=_MIN_SUGGESTED_SIMILARITY)
        if near is None:
            return None
        words = _TOKEN.finditer(
            self.text, max(0, near.dest_start - _MAX_TOKEN_LENGTH), near.dest_end + _MAX_TOKEN_LENGTH
        )
        spans = [word.span() for word in words if word.end() > near.dest_start and word.start() < near.dest_end]
        printed = " ".join(self.mentions.text.content[spans[0][0] : spans[-1][1]].split()) if spans else ""
        if not printed or _DIGITS.findall(printed) != _DIGITS.findall(expected):
            return None
        message = f'"{leaf.value}" is not in the document, which has "{printed}".'
        return Problem(Reason.UNGROUNDED, message + _build_hint(_REWRITTEN, "Normalized", "Generated"), leaf.pointer)


def build_missing_problem(leaf: Leaf) -> Problem:
    """An unexplained normalized value may be right, so its problem is final: a re-ask would call it wrong.

    Prose is the exception, because the printed words are as good an answer.
    """
    if leaf.is_normalized:
        unit = f" as {leaf.field.unit}" if leaf.field.unit else ""
        message = f'No text in the document converts to "{leaf.predicted}"{unit}.'
        message += _build_hint("written by the model", "Generated")
        return Problem(Reason.UNGROUNDED, message, leaf.pointer, final=leaf.field.unit != "passage")
    hint = "" if leaf.currency else _build_hint(_REWRITTEN, "Normalized", "Generated")
    return Problem(Reason.UNGROUNDED, f'"{leaf.value}" is not in the document.{hint}', leaf.pointer)


def _build_hint(condition: str, *marks: str) -> str:
    return f"{HINT_SEPARATOR}if this field is {condition}, mark it {' or '.join(marks)} (x-kind in JSON Schema)."


def retype_leaf(leaf: Leaf) -> Leaf | None:
    """Convert a string leaf that contains a date or an amount."""
    if not isinstance(leaf.value, str) or leaf.role.identifier:
        return None
    if day := _ISO_DATE.fullmatch(leaf.value):
        kind = Kind.DATETIME if day["time"] else Kind.DATE
    elif _DECIMAL.fullmatch(leaf.value) or (leaf.role.money and leaf.value.isdecimal()):
        kind = Kind.DECIMAL
    else:
        return None
    return replace(leaf, value=coerce_value(kind, leaf.value), currency=False)


def _find_reformatted_code(text: str, leaf: Leaf, low: int, high: int) -> Iterator[Span]:
    """Find "77410928" in "7741 0928", and "1009" in "xxxx1009". No digit may be left over."""
    value = str(leaf.value)
    separator = "[ .]?" if leaf.field.name.lower().endswith("code") else " ?"  # In another field, "6912.00" is money.
    if _LAST_DIGITS.fullmatch(value):
        pattern = rf"(?<=[x*•]{{2}}){value}(?![0-9])"
    elif _COMPACT_CODE.fullmatch(value):
        pattern = rf"(?<![\w$€£])(?<![0-9][ .,/-]){separator.join(value)}(?!\w|[ .,/-][0-9])"
    else:
        return
    yield from (match.span() for match in re.compile(pattern).finditer(text, low, high))


def _find_grouped_email(text: str, value: str, low: int, high: int) -> Iterator[Span]:
    """Find "bo@example.org" in "{ana, bo}@example.org"."""
    local_part, _, domain = value.partition("@")
    for match in _EMAIL_GROUP.finditer(text, low, high) if domain else ():
        if match["domain"] == domain and local_part in re.split(r"[,;|\s]+", match["local_parts"]):
            yield match.span()


def _list_paraphrases(value: str) -> Iterator[str]:
    """Yield variants of "2 years": "two years", "two (2) years", "two-year", "second anniversary"."""
    counted = _COUNTED.fullmatch(value.lower())
    if not counted:
        return
    count = int(counted["count"]) if counted["count"].isdecimal() else WORD_NUMBERS.get(counted["count"], -1)
    words = NUMBER_WORDS.get(count, [])
    for number in (str(count), *words, *(f"{word} {count}" for word in words)) if words else ():
        yield from (f"{number} {counted['unit']}s", f"{number} {counted['unit']}")
    if counted["unit"] == "year" and count in _ANNIVERSARIES:
        yield f"{_ANNIVERSARIES[count]} anniversary"
