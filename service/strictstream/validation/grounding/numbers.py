"""Finds numbers written as digits, words, percentages or with a scale suffix."""

import re
from collections.abc import Iterator
from decimal import Decimal

from strictstream.schema.fields import MANTISSA
from strictstream.task.domain import FieldRole
from strictstream.text.entities import AmountEntity, EntityIndex
from strictstream.text.number_words import NUMBER_WORDS
from strictstream.text.quantities import FRACTION_AFTER, PERCENT, read_scale
from strictstream.text.types import Span
from strictstream.validation.grounding.leaves import Leaf
from strictstream.validation.grounding.strings import find_occurrences, find_string

_MAX_READS = 20_000  # Bounds the work on pathological input.
_UNAMBIGUOUS = re.compile(r"[0-9]{1,3}|[0-9]+\.[0-9]{2}")
_MEASUREMENT = re.compile(r"[0-9]{1,3}[ \u00a0]?(?:[cm]?l|[km]?g|[ck]m|mm|oz|lbs?)(?![\w.])")  # As in "Oil 10 L".
_MINOR_UNIT = re.compile(r"[ \u00a0]?(?:p|ct?|cents?|¢|rp|öre|øre|gr)\.?(?= ?/|[\t\n]|  | per | pro |\Z)")
CENTS_SUFFIX = re.compile(r"[ \u00a0]?(?:p|ct|cents?|¢|rp|öre|øre)\.?(?= ?/| per | pro | a )")
_YEAR_RANGE = re.compile(r"(?<![\w./-])((?:19|20)[0-9]{2})[-/]((?:19|20)[0-9]{2})(?![\w/-])")
_LARGER_BEFORE = re.compile(r"(?:ty|hundred|thousand)(?: and)?[- ]\Z")
_LARGER_AFTER = re.compile(r"-(?:one|two|three|four|five|six|seven|eight|nine)\b| (?:hundred|thousand|million)")


def find_amounts(mentions: EntityIndex, value: Decimal, low: int, high: int) -> Iterator[AmountEntity]:
    """Yield the amounts that end in the digits of `value`, parsing only those occurrences."""
    text = mentions.folded
    integer, _, fraction = f"{value.copy_abs():f}".partition(".")
    tail = "" if integer == "0" and fraction.strip("0") else integer[-3:]
    fraction = fraction.rstrip("0")
    reads = 0
    for needle in (f"{tail}.{fraction}", f"{tail},{fraction}") if fraction else (tail,):
        for start in find_occurrences(text, needle, low, high):
            end = start + len(needle)
            following, preceding = text[end : end + 1], text[start - 1 : start]
            if following.isdigit() and (following != "0" or not fraction):
                continue
            if preceding.isdigit() and preceding != "0" and len(integer) <= 3:
                continue
            if (reads := reads + 1) > _MAX_READS:
                return
            yield from mentions.find_amounts_at(end if following == "0" and len(fraction) == 1 else end - 1)


def find_number(mentions: EntityIndex, value: Decimal, leaf: Leaf, low: int, high: int) -> Iterator[Span]:
    text, role, in_row = mentions.folded, leaf.role, leaf.in_row
    if in_row and _UNAMBIGUOUS.fullmatch(plain := str(value)):
        # Fast path: a cell that contains exactly the number.
        start = text.find(f"\t{plain}", low, high) + 1
        if start and text[start + len(plain) : start + len(plain) + 1] in "\t\n":
            yield start, start + len(plain)
    for mention in find_amounts(mentions, value, low, high):
        if len(mention.candidates) > 1 or (mention.is_fragment and not in_row):
            continue
        printed = mention.candidates[0]
        negated = printed == -value and (mention.sign_ambiguous or leaf.domain.is_sign_optional(text, mention, role))
        if printed != value and not negated:
            continue
        if role.money and value and (PERCENT.match(text, mention.end) or _MEASUREMENT.match(text, mention.start)):
            continue
        if (
            FRACTION_AFTER.match(text, mention.end)
            and not role.money
            and value == value.to_integral_value()
            and value < 100
        ):
            continue
        if not value or leaf.field.unit == MANTISSA or not read_scale(text, mention.start, mention.end)[0]:
            yield mention.start, mention.end


def find_number_indirectly(
    mentions: EntityIndex, value: Decimal, role: FieldRole, low: int, high: int
) -> Iterator[Span]:
    text = mentions.folded
    if 0 < value < 1 and not role.money:
        yield from _find_with_suffix(mentions, value.scaleb(2), PERCENT, low, high)
    if role.money:
        yield from find_minor_units(mentions, value, low, high, _MINOR_UNIT)
    if (role.quantity or role.label in ("hours", "hrs")) and 0 < value < 10_000:
        yield from _find_clock_hours(text, value, low, high)
    if value != value.to_integral_value():
        return
    for word in NUMBER_WORDS.get(int(value), ()):
        yield from find_spelled(text, word, low, high)
    if role.date_part:
        for years in _YEAR_RANGE.finditer(text, low, high):
            yield from (years.span(group) for group in (1, 2) if int(years[group]) == value)
        for day in mentions.dates:
            if all(value in (parsed.year, parsed.month, parsed.day) for parsed in day.candidates):
                yield day.start, day.end


def find_minor_units(
    mentions: EntityIndex, value: Decimal, low: int, high: int, suffix: re.Pattern[str] = CENTS_SUFFIX
) -> Iterator[Span]:
    """Find "32,5 ct/kWh" for 0.325."""
    return _find_with_suffix(mentions, value.scaleb(2), suffix, low, high) if 0 < value < 10 else iter(())


def _find_clock_hours(text: str, hours: Decimal, low: int, high: int) -> Iterator[Span]:
    """Find "2:30" for 2.5, and "0:20" for 0.33."""
    minutes = round(hours * 60)
    if abs(Decimal(minutes) / 60 - hours) <= Decimal("0.005"):
        pattern = re.compile(rf"(?<![0-9:.,])0?{minutes // 60}:{minutes % 60:02}(?![0-9]|:(?!00)| ?[ap]m)")
        yield from (match.span() for match in pattern.finditer(text, low, high))


def find_spelled(text: str, phrase: str, low: int, high: int) -> Iterator[Span]:
    """Find a phrase that starts with a number word, excluding "two" in "twenty-two" or "two hundred"."""
    for start, end in find_string(text, phrase, low, high):
        if not _LARGER_BEFORE.search(text, max(0, start - 13), start) and not _LARGER_AFTER.match(text, end):
            yield start, end


def _find_with_suffix(
    mentions: EntityIndex, value: Decimal, suffix: re.Pattern[str], low: int, high: int
) -> Iterator[Span]:
    for mention in find_amounts(mentions, value, low, high):
        if mention.candidates == (value,) and (match := suffix.match(mentions.folded, mention.end)):
            yield mention.start, match.end()
