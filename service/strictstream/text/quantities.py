"""Finds numbers together with their scale and unit: `$120-150k`, `two weeks`, `5 lb 3 oz`, a table "in millions"."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from strictstream.text.amounts import parse_number
from strictstream.text.entities import EntityIndex
from strictstream.text.keywords import KeywordPattern
from strictstream.text.normalization import find_line_span
from strictstream.text.number_words import WEAK_NUMBERS, WORD_NUMBERS
from strictstream.text.units import list_conversions, load_unit_names

CENT_POWER = -2
PERCENT = re.compile(r"[ \u00a0]?(?:%|per ?cent|prozent|pour ?cent|por ciento)")
SCALE_WORDS = {
    3: r"thousands?|tausend|tsd|teur|milliers|mille|miles de|mila|migliaia|тыс|tys|千(?![瓦克米卡焦])",
    4: r"[万萬]",
    5: r"lakhs?",
    6: r"million(?:s|en)?|mill[oó]n(?:es)?|milion[ei]|milh(?:ão|ões)|miljoen|mio|mln|mn|млн|百万",
    7: r"crores?",
    8: r"[億亿]",
    9: r"billions?|milliard(?:s|en?)?|miliard[oi]|miljard|mrd|bn|млрд|mld",
    12: r"trillions?",
}
_SCALE_WORD = "|".join(f"(?P<p{power}>{words})" for power, words in SCALE_WORDS.items())
_DIGITS = r"[0-9]+(?:[.,][0-9]+|[' \u00a0][0-9]{3}(?![0-9]))*"
_RANGE_END = rf"(?: ?(?:-|to|bis|à|a|and) ?[$€£]?(?P<upper>{_DIGITS}))?"
_SUFFIX = re.compile(
    rf"{_RANGE_END}(?:[ \u00a0\n]?(?:{_SCALE_WORD})|(?P<letter>(?<=[0-9])(?:k|mm?|b)| [km](?= ?(?:[$€£]|eur|usd)))|"
    r"(?P<cent> ?¢|(?<=[0-9])(?<![0-9]{3})(?<![.,][0-9])p| cents?(?! ?/| per| pro)))"
    r"(?:(?<=[千万萬億亿])|(?![a-z0-9²³]))"
)
_LETTER_POWERS = {"k": 3, "m": 6, "mm": 6, "b": 9}
_CURRENCY_BEFORE = re.compile(r"(?:[$€£¥₹]|\b(?:usd|eur|gbp|chf|cad|aud)) ?(?:[0-9.,]+ ?- ?)?\Z")
_CURRENCY_AFTER = re.compile(r" ?(?:[$€£¥₹円]|(?:usd|eur|gbp|chf|cad|aud|euros?|dollars?)\b)")
_DECLARATION = KeywordPattern(rf"(?:\b(?:in|en|em) |[($€£] ?)(?:{_SCALE_WORD})(?![a-z])|(?P<zeros>[$€£(] ?'?000s?\b)")
_DECLARATION_RANGE = 6000  # Characters, about one page.
_SPELLED = "|".join(sorted([*WORD_NUMBERS, *WEAK_NUMBERS, "half an?"], key=len, reverse=True))
_FRACTION = r"(?:[13]/4|[12]/3|1/2|[1357]/8)(?![0-9/]|\.[0-9])|[¼½¾⅓⅔⅛]"
FRACTION_AFTER = re.compile(rf" ?(?:{_FRACTION})")
_NUMBER = re.compile(
    rf"(?<![0-9a-wyz_/])(?<![0-9][.,:])(?:(?P<fraction>{_FRACTION})|"
    rf"(?P<digits>{_DIGITS})(?: ?(?P<part>{_FRACTION}))?)|"
    rf"(?<![\w-])(?P<word>{_SPELLED})(?: \([0-9]+\))?(?=[ -])(?P<half> and a half)?|"
    r"(?<=[0-9]h)(?P<minutes>[0-5]?[0-9])(?:m\b)?"
)
_ATTACHED = re.compile(r"""[^\W\d]|['"]| ?- ?[0-9]{1,3}(?![0-9/-])""")
_UNIT_START = re.compile(rf"{_RANGE_END}[ \u00a0-]?(?:(?:business|working|calendar|full|more) )?")
_UNIT_END = re.compile(r"(?<=[^ ])(?![a-zà-ÿа-я²³])")
_MAX_UNIT_LENGTH = 24
_BASIS_POINTS = re.compile(r" ?(?:bps?|basis points?)\b")
_LABEL_UNIT = re.compile(r"(?:[(\[_]|\bin )([^\s()\[\]:=\"]{1,12}(?: ft)?)[)\]\":=\s]*\Z")
_COMPOUND_GAP = re.compile(r",? ?(?:(?:and|und|et|y|e|en) )?")
_MAX_HEADER_DISTANCE = 4000


class Quantity(NamedTuple):
    start: int
    end: int
    number: Decimal
    power: int  # Of ten, from a suffix.
    unit: str | None  # A Pint unit, "percent" or "bps".
    is_fraction: bool = False


def read_scale(text: str, start: int, end: int) -> tuple[int, int]:
    """Return the power of ten that a suffix gives the number at `start`, and the suffix's end offset."""
    suffix = _SUFFIX.match(text, end)
    if not suffix:
        return 0, end
    if suffix["upper"]:  # In "900-1.2k" and "2023 to 5 million", the suffix belongs to the second number only.
        lower, upper = parse_number(text[start:end]), parse_number(suffix["upper"])
        if not lower or not upper or min(lower.values()) > max(upper.values()):
            return 0, end
    if suffix["cent"]:
        return CENT_POWER, suffix.end()
    if not suffix["letter"]:
        return _get_power(suffix), suffix.end()
    letter = suffix["letter"].strip()
    if letter == "k" or has_currency(text, start, suffix.end()):  # Otherwise "5m" is a length.
        return _LETTER_POWERS[letter], suffix.end()
    return 0, end


def has_currency(text: str, start: int, end: int) -> bool:
    return bool(_CURRENCY_BEFORE.search(text, max(0, start - 16), start) or _CURRENCY_AFTER.match(text, end))


def _parse_fraction(printed: str) -> Decimal:
    numerator, denominator = re.split("[/\u2044]", unicodedata.normalize("NFKC", printed))
    return Decimal(numerator) / Decimal(denominator)


def _get_power(match: re.Match[str]) -> int:
    return next((power for power in SCALE_WORDS if match[f"p{power}"]), 3)


class QuantityIndex:
    """Each property scans the document once, on first use."""

    def __init__(self, mentions: EntityIndex) -> None:
        self._mentions = mentions
        self._text = mentions.folded

    @cached_property
    def numbers(self) -> list[Quantity]:
        """Every unambiguous number with its scale, and with no unit but "percent" or "bps"."""
        found: list[Quantity] = []
        for quantity, is_article in self._scanned:
            if found and (last := found[-1]).end == quantity.start and last.power > quantity.power:  # 1億2000万.
                number = last.number.scaleb(last.power - quantity.power) + quantity.number
                found[-1] = quantity._replace(start=last.start, number=number)
            elif not is_article:
                found.append(quantity)
        return found

    @cached_property
    def measures(self) -> list[Quantity]:
        """Every number with the unit of its suffix, label or column. The parts of "1 h 30 min" are summed."""
        found: list[Quantity] = []
        for quantity, is_article in self._scanned:
            if not quantity.unit:
                unit, end = self._read_unit(quantity)
                if unit == "meter" and found and found[-1].unit == "hour" and quantity.start - found[-1].end < 2:
                    unit = "minute"  # 11h 35m.
                if is_article and end - quantity.end < len(" day"):
                    continue
                quantity = quantity._replace(unit=unit or self._find_label_unit(quantity.start), end=end)
            if found and (total := self._add_parts(found[-1], quantity)):
                found[-1] = total
            else:
                found.append(quantity)
        return found

    def get_declared_power(self, position: int) -> int:
        """Return the power of ten that a preceding "in millions" or the like declares, or 0."""
        index = bisect_right(self.declarations, position, key=lambda match: match.end()) - 1
        if index < 0 or position - self.declarations[index].end() > _DECLARATION_RANGE:
            return 0
        return _get_power(self.declarations[index])

    @cached_property
    def declarations(self) -> list[re.Match[str]]:
        return list(_DECLARATION.finditer(self._text))

    @cached_property
    def has_scales(self) -> bool:
        """A cheaper test than `numbers` of whether any number may be scaled or a fraction."""
        return any(pattern.search(self._text) for pattern in (_SUFFIX, _DECLARATION, FRACTION_AFTER))

    @cached_property
    def _scanned(self) -> list[tuple[Quantity, bool]]:
        return list(self._scan_numbers())

    def _scan_numbers(self) -> Iterator[tuple[Quantity, bool]]:
        text = self._text
        for match in _NUMBER.finditer(text):
            start, end = match.span()
            number = self._parse_match(match)
            if number is None:
                continue
            power, end = read_scale(text, start, end)
            unit = "minute" if match["minutes"] else None
            for name, pattern in (("percent", PERCENT), ("bps", _BASIS_POINTS)):
                if suffix := pattern.match(text, end):
                    unit, end = name, suffix.end()
            is_article = bool(match["word"]) and match["word"] not in WORD_NUMBERS and power <= 0
            yield Quantity(start, end, number, power, unit, bool(match["fraction"] or match["part"])), is_article

    def _parse_match(self, match: re.Match[str]) -> Decimal | None:
        if word := match["word"]:
            number = Decimal(WORD_NUMBERS.get(word, WEAK_NUMBERS.get(word, "0.5")))
            return number + Decimal("0.5") if match["half"] else number
        if match["minutes"]:
            return Decimal(match["minutes"])
        if match["fraction"]:
            return _parse_fraction(match["fraction"])
        start, end = match.span("digits")
        amounts = [amount for amount in self._mentions.find_amounts_at(end - 1) if not amount.is_fragment]
        if amounts:
            candidates = amounts[0].candidates
        elif _ATTACHED.match(self._text, end) or self._text[start - 1] == "-":
            # `find_amounts_at` takes "150k" and "120-150" for parts of an identifier.
            if self._mentions.find_date_at(start):
                return None
            candidates = self._mentions.parse_amount(match["digits"])
        else:
            return None
        return candidates[0] + _parse_fraction(match["part"] or "0/1") if len(candidates) == 1 else None

    def _read_unit(self, quantity: Quantity) -> tuple[str | None, int]:
        """Return the unit with the longest name that follows `quantity`, and its end offset."""
        prefix = _UNIT_START.match(self._text, quantity.end)
        start = prefix.end() if prefix else quantity.end
        following = self._text[start : start + _MAX_UNIT_LENGTH].partition("\n")[0].partition("\t")[0]
        for boundary in reversed([*_UNIT_END.finditer(following)]):
            if unit := find_unit(following[: boundary.end()]):
                return unit, start + boundary.end()
        return None, quantity.end

    def _find_label_unit(self, position: int) -> str | None:
        """Return the unit in a label such as "Weight (lb)", to the left of `position` or in its column's header."""
        text = self._text
        line_start, _ = find_line_span(text, position)
        labels = [text[max(line_start, position - 24) : position]]
        if column := text.count("\t", line_start, position):
            rows = text[max(0, line_start - _MAX_HEADER_DISTANCE) : line_start].rpartition("\n\n")[2]
            headers = (row.split("\t") for row in reversed(rows.splitlines()) if "(" in row or "[" in row)
            labels += [cells[column] for cells in headers if len(cells) > column]
        matches = (_LABEL_UNIT.search(label) for label in labels)
        return next((unit for match in matches if match and (unit := find_unit(match[1]))), None)

    def _add_parts(self, first: Quantity, second: Quantity) -> Quantity | None:
        units = {first.unit, second.unit}
        if not first.unit or not second.unit or units & {"percent", "bps"} or len(units) == 1:
            return None
        if not _COMPOUND_GAP.fullmatch(self._text, first.end, second.start):
            return None
        for factor, offset in list_conversions(first.unit, second.unit)[:1]:
            # "2.2 lb 1 kg" restates the quantity; in a compound, the second part is less than one of the first unit.
            if not offset and second.number < factor and abs(factor - round(factor)) < 1e-6:
                return second._replace(start=first.start, number=first.number * round(factor) + second.number)
        return None


def find_unit(name: str) -> str | None:
    """Return the Pint unit for a folded `name`, which may have a plural or dative suffix."""
    names = load_unit_names()
    name = name.replace(".", "")
    return names.get(name) or (names.get(name[:-1]) if len(name) > 3 and name[-1] in "sn" else None)
