"""Finds text and identifiers that a model reformatted without adding information."""

import re
from collections.abc import Iterator
from itertools import pairwise

from strictstream.text.entities import EntityIndex
from strictstream.text.normalization import fold_text
from strictstream.text.regions import load_countries, load_states
from strictstream.text.types import Span
from strictstream.validation.grounding.strings import StepBudget, find_string

_MAX_LENGTH = 160  # Characters.
_MAX_NAME_WORDS = 5
_STREET_TERMS = (
    "street st, avenue ave av, road rd, boulevard blvd bd, drive dr, lane ln, court ct, place pl, highway hwy, "
    "parkway pkwy, square sq, suite ste, apartment apt, floor fl, building bldg, north n, south s, east e, west w, "
    "avenida avda av, jalan jln"
)
_STREET_GROUPS = [group.split() for group in _STREET_TERMS.split(",")]
_GERMAN_STREET = re.compile(r"str(?:aße|asse|\.)(?= ?[0-9])")
_ADDRESS_FIELD = re.compile(r"addr|street|location|adres|anschrift|stra(?:ss|ß)e|direcci|indirizzo|endere")
_WORDS = re.compile(r"[^\W\d_]+(?:['-][^\W\d_]+)?(?: [^\W\d_]+(?:['-][^\W\d_]+)?)+")
_RANGE = re.compile(r"(?P<prefix>[0-9]+)(?P<first>[0-9]{2}) ?- ?(?P=prefix)(?P<last>[0-9]{2})")
_REGION_SUFFIX = re.compile(r"(?P<place>.+), (?P<region>[^,0-9]+)")
_COMPACT_ID = re.compile(r"(?=.*[0-9])[a-z0-9]{4,34}")
# Identifiers whose punctuation is only a display format. In an invoice or order number it is significant.
_FORMATTED_ID_FIELD = re.compile(
    r"tax|vat|ssn|cpf|cnpj|nif|iban|isbn|account|container|policy|plate|passport|licen[sc]e|national|sort.?code"
)
_MIN_GROUPED_LENGTH = 7
_SUFFIX_FIELD = re.compile(r"last.?(?:4|four)|ending")


def find_rewritten_text(
    mentions: EntityIndex, value: str, field_name: str, budget: StepBudget, bounds: Span
) -> Iterator[Span]:
    """Yield the spans within `bounds` that differ from `value` only in order, abbreviation or grouping."""
    if len(value) > _MAX_LENGTH:
        return
    text, expected, field_name = mentions.folded, fold_text(value), field_name.lower()
    for pattern in _list_patterns(expected, field_name):
        if budget.spend_scan(bounds):
            yield from (match.span("value") for match in re.compile(pattern).finditer(text, *bounds))
    for variant in _list_variants(expected, field_name):
        if budget.spend_scan(bounds):
            yield from find_string(text, variant, *bounds, budget=budget)
    if match := _REGION_SUFFIX.fullmatch(value):
        for start, end in find_string(text, match["place"], *bounds, budget=budget):
            if region_end := _match_region(mentions, match["region"], end):
                yield start, region_end


def _list_patterns(expected: str, field_name: str) -> Iterator[str]:
    if _COMPACT_ID.fullmatch(expected):
        if _SUFFIX_FIELD.search(field_name) and expected.isdigit():
            yield rf"(?<=[0-9]{{2}})(?P<value>{expected})(?!\w|[ .,/-][0-9])"
        yield _build_identifier_pattern(expected, field_name)
    words = expected.split()
    if _WORDS.fullmatch(expected) and len(words) <= _MAX_NAME_WORDS:
        for index in range(1, len(words)):
            head, tail = " ".join(words[:index]), " ".join(words[index:])
            # "DE VRIES/ANNEKE" and "zest of one lemon". Between two commas, the words belong to two items of a list.
            inverted = rf"(?<!\w )(?<!, ){tail}(?:, ?|/){head}|{tail} of (?:(?:an?|one|the|[0-9]) )?{head}"
            shared = rf"{head} (?:and|&|und|et|y|e|en) [^\W\d_]+ {tail}"  # "Maria and Joseph Tan".
            yield rf"\b(?P<value>{inverted}|{shared})\b"


def _build_identifier_pattern(expected: str, field_name: str) -> str:
    """Separators between digits are allowed only in a long identifier, and no group may be left over."""
    digit_gap = "[ ./-]?" if _FORMATTED_ID_FIELD.search(field_name) else " ?"
    digit_gap = digit_gap if len(expected) >= _MIN_GROUPED_LENGTH else ""
    body = expected[0] + "".join(
        (digit_gap if (previous + character).isdigit() else "[ '-]?") + character
        for previous, character in pairwise(expected)
    )
    after_count = "" if expected.isdigit() else "(?<=[0-9]x)|"  # "1x40HC".
    return rf"(?:{after_count}(?<![\w$€£])(?<![0-9] )(?<!\w[.,/-]))(?P<value>{body})(?!\w|[.,/-]\w| [0-9]+\b(?!x))"


def _list_variants(expected: str, field_name: str) -> Iterator[str]:
    if pages := _RANGE.fullmatch(expected):
        yield f"{pages['prefix']}{pages['first']}-{pages['last']}"
    if not _ADDRESS_FIELD.search(field_name):
        return
    parts = expected.split(", ")
    if len(parts) > 1:
        yield ", ".join([parts[1], parts[0], *parts[2:]])  # The unit before the street.
    if _GERMAN_STREET.search(expected):
        yield from (_GERMAN_STREET.sub(spelling, expected) for spelling in ("str.", "straße"))
    words = set(re.findall(r"\w+", expected))
    replacements = [
        (word, other)
        for group in _STREET_GROUPS
        for word in sorted(words.intersection(group))
        for other in (group[1:] if word == group[0] else group[:1])
    ]
    combined = expected
    for word, other in replacements:
        yield re.sub(rf"\b{word}\b", other, expected)
        combined = re.sub(rf"\b{word}\b", other, combined)
    if len(replacements) > 1:
        yield combined


def _match_region(mentions: EntityIndex, region: str, position: int) -> int | None:
    """Return the end offset of another name or code of the country or state `region` that follows `position`."""
    if not mentions.folded.startswith(", ", position):
        return None
    window = slice(position + 2, position + 2 + _MAX_LENGTH)
    for table in (load_states(), load_countries()):
        for code, (start, end) in table.scan_text(mentions.folded[window], mentions.text.content[window]):
            if start == 0 and code in table.resolve_codes(region):
                return position + 2 + end
    return None
