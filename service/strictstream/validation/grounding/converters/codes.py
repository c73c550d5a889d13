"""Converts printed names and numbers to country, language and state codes, and to E.164 phone numbers."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from strictstream.text.entities import EntityIndex
from strictstream.text.regions import NameTable, load_countries, load_languages, load_states
from strictstream.text.types import Span, select_spans

if TYPE_CHECKING:
    from phonenumbers import PhoneNumber

_TABLE_LOADERS = {"country": load_countries, "language": load_languages, "state": load_states}
CODE_UNITS = frozenset(_TABLE_LOADERS)

# Address formats that only one country uses.
_ADDRESSES = {
    "US": re.compile(r"(?<=[a-z]), ?(?!DE\b)[A-Z]{2} [0-9]{5}(?![0-9])"),
    "GB": re.compile(r"\b[A-Z]{1,2}[0-9][0-9A-Z]? [0-9][ABD-HJLNP-UW-Z]{2}\b"),
    "CA": re.compile(r"\b[A-Z][0-9][A-Z] [0-9][A-Z][0-9]\b"),
}
_PHONE = re.compile(r"(?<![\w+])\(?\+?[0-9](?:[ \u00a0()./-]{0,3}[0-9]){6,16}(?![0-9])")
_DIGITS = re.compile(r"[0-9]+")
_SUBDIVISION = re.compile(r"[A-Z]{2}-(?P<state>[A-Z]{2,3})")
_LANGUAGE_TAG = re.compile(r"(?P<language>[a-z]{2,3})[-_][A-Za-z]{2,4}")


class CodeConverter:
    def __init__(self, mentions: EntityIndex) -> None:
        self._mentions = mentions
        self._spans: dict[NameTable, dict[str, list[Span]]] = {}

    def is_known(self, value: str, unit: str) -> bool:
        return bool(_TABLE_LOADERS[unit]().resolve_codes(value))

    def find_code(self, value: str, unit: str, low: int, high: int) -> Iterator[Span]:
        """Find any name or code of the country, language or state `value`."""
        if tag := {"state": _SUBDIVISION, "language": _LANGUAGE_TAG}.get(unit):
            value = match[1] if (match := tag.fullmatch(value)) else value
        table = _TABLE_LOADERS[unit]()
        for code in sorted(table.resolve_codes(value)):
            spans = self._index_codes(table).get(code, [])
            implied = self._addresses.get(code, []) if unit == "country" else []
            for candidates in (spans, implied):
                yield from select_spans(candidates, low, high)
        if len(value) <= 3:  # A lowercase code counts only as the whole value of a label: "country: de".
            labelled = re.compile(rf"""(?<=[:=\t])[ "']*({re.escape(value.lower())})(?=["'\t\n]|\Z)""")
            yield from (match.span(1) for match in labelled.finditer(self._mentions.folded, low, high))

    def find_phone(self, value: str, low: int, high: int) -> Iterator[Span]:
        """Find an international number in any format. A national one needs support for its country code."""
        import phonenumbers

        try:
            expected = phonenumbers.parse(value)
        except phonenumbers.NumberParseException:
            return
        regions = phonenumbers.region_codes_for_country_code(expected.country_code or 0)
        last_digits = str(expected.national_number)[-6:]
        for match in _PHONE.finditer(self._mentions.folded, low, high):
            if last_digits not in re.sub(r"\D", "", match[0]):
                continue
            is_international = match[0].lstrip("(").startswith(("+", "00"))
            try:
                printed = phonenumbers.parse(re.sub(r"^\(?00", "+", match[0]), regions[0])
            except phonenumbers.NumberParseException:
                continue
            if printed == expected and (is_international or self._is_plausible_region(expected, match[0], regions)):
                yield match.span()

    def _is_plausible_region(self, number: PhoneNumber, printed: str, regions: tuple[str, ...]) -> bool:
        """Whether the document or locale names one of `regions`, or else `printed` has that region's area code."""
        import phonenumbers

        countries = self._index_codes(load_countries())
        named = {code for code, spans in countries.items() if any(end - start > 3 for start, end in spans)}
        named |= {*self._addresses, *re.split("[_-]", self._mentions.locale or "")[1:]}
        if named and regions[0] not in countries.keys() - named:
            return not named.isdisjoint(regions)
        national = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.NATIONAL)
        return phonenumbers.is_valid_number(number) and _DIGITS.findall(national)[0] in _DIGITS.findall(printed)[:2]

    def _index_codes(self, table: NameTable) -> dict[str, list[Span]]:
        if table not in self._spans:
            spans = self._spans[table] = {}
            for code, span in table.scan_text(self._mentions.folded, self._mentions.text.content):
                spans.setdefault(code, []).append(span)
        return self._spans[table]

    @cached_property
    def _addresses(self) -> dict[str, list[Span]]:
        content = self._mentions.text.content
        found = {code: [match.span() for match in pattern.finditer(content)] for code, pattern in _ADDRESSES.items()}
        return {code: spans for code, spans in found.items() if spans}
