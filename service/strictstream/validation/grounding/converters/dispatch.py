"""Selects the converter for a normalized field's unit."""

import re
from collections.abc import Iterator
from datetime import date
from decimal import Decimal

from strictstream.schema.fields import CENTS, Kind
from strictstream.text.entities import EntityIndex
from strictstream.text.types import Span
from strictstream.validation.grounding.converters.codes import CODE_UNITS, CodeConverter
from strictstream.validation.grounding.converters.measures import MeasureConverter
from strictstream.validation.grounding.converters.passages import PassageConverter
from strictstream.validation.grounding.converters.periods import find_partial_date, find_period
from strictstream.validation.grounding.currencies import find_currency
from strictstream.validation.grounding.leaves import Leaf, coerce_value
from strictstream.validation.grounding.numbers import find_number
from strictstream.validation.grounding.strings import find_occurrences
from strictstream.validation.grounding.times import find_time

_URL_PREFIX = re.compile(r"\A(?:https?://)?(?:www\.)?")
_URL_START = re.compile(r"(?:(?<![\w./@-])|(?<=://))(?:www\.)?\Z")
_URL_END = re.compile(r"/?(?![\w/-]|[.?=&#]\w)")


class Converter:
    def __init__(self, mentions: EntityIndex) -> None:
        self._mentions = mentions
        self._text = mentions.folded
        self.measures = MeasureConverter(mentions)
        self._codes = CodeConverter(mentions)
        self._passages = PassageConverter(self._text)

    def find_spans(self, leaf: Leaf, unit: str, low: int, high: int) -> Iterator[Span]:
        """Yield the spans that convert to the value of `leaf` under `unit`."""
        value = leaf.value
        if isinstance(value, Decimal):
            return self._find_number(leaf, value, unit, low, high)
        if isinstance(value, date):
            return find_partial_date(self._mentions, value, low, high)
        return self._find_text(value, unit, low, high)

    def admits_literal(self, value: object, unit: str) -> bool:
        """False for a known name or code, since a literal search finds "IT" in "it" and Mexico in "New Mexico"."""
        return not (unit in CODE_UNITS and self._codes.is_known(str(value), unit))

    def _find_number(self, leaf: Leaf, value: Decimal, unit: str, low: int, high: int) -> Iterator[Span]:
        if unit == CENTS:
            yield from self.measures.find_cents(leaf, value, low, high)
        elif unit == "scale":
            yield from self.measures.find_scale(value, low, high)
        elif unit == "partial_date":  # A year, in a field that accepts a number or a string.
            yield from find_number(self._mentions, value, leaf, low, high)
        else:
            yield from self.measures.find_measure(value, unit, low, high)

    def _find_text(self, value: str, unit: str, low: int, high: int) -> Iterator[Span]:
        match unit:
            case "country" | "language" | "state":
                yield from self._codes.find_code(value, unit, low, high)
            case "phone":
                yield from self._codes.find_phone(value, low, high)
            case "currency" | "unit":
                if len(value) == 3:
                    yield from find_currency(self._mentions, value, low, high)
                if unit == "unit":
                    yield from self.measures.find_unit_name(value, low, high)
            case "url":
                yield from self._find_url(value, low, high)
            case "time" | "duration" | "period":
                yield from find_time(self._text, value, low, high) if unit == "time" and ":" in value else ()
                yield from find_period(self._text, value, low, high) if unit == "period" else ()
                yield from self.measures.find_duration(value, low, high) if value[:1] == "P" or " " in value else ()
            case "citation" | "passage":
                yield from self._passages.find_passage(value, low, high, is_citation=unit == "citation")
            case "partial_date":
                if "-" in value and isinstance(timestamp := coerce_value(Kind.DATETIME, value), date):
                    yield from find_partial_date(self._mentions, timestamp, low, high)

    def _find_url(self, value: str, low: int, high: int) -> Iterator[Span]:
        """Match with or without the scheme, "www." and a trailing slash."""
        address = _URL_PREFIX.sub("", value.lower()).removesuffix("/")
        for start in find_occurrences(self._text, address, low, high) if "." in address else ():
            end = start + len(address)
            if _URL_START.search(self._text, max(0, start - 4), start) and _URL_END.match(self._text, end):
                yield start, end
