"""Finds dates in folded text, each with its candidate values. `EntityIndex` selects among the candidates."""

import re
from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

from strictstream.text.locales import ABUGIDA_CHARACTER, load_locale_tables

_MAX_DATE_LENGTH = 48  # In characters.


class DateMatch(NamedTuple):
    start: int
    end: int
    candidates: dict[str, date]  # Keyed by field order ("dmy", "mdy", "ymd"), or by month number if named.
    separator: str = ""  # Set only for a numeric date.
    month_name: str = ""


_GAP = r"[ \u00a0\n\t_]"
# Thai abbreviates a month with an inner dot.
_WORD = rf"(?:[\u0e01-\u0e4e]{{1,3}}\.[\u0e01-\u0e2e]|{ABUGIDA_CHARACTER}{{2,14}}|(?:[^\W\d_]|\u05f3){{3,14}})"
_ORDINAL = r"(?:st|nd|rd|th|er|re|ste|de|e|\.?[º°ª]|o)"
# Must not consume the start of "october" or "december". Only a suffix attached to the day may adjoin the month.
_ORDINAL_BEFORE_MONTH = rf"{_GAP}?{_ORDINAL}(?![^\W\d_])|st(?![yu])|nd|rd|th|er|\.?[º°ª]"
_NOT_CONTINUED = r"(?![0-9]|[.,:][0-9])"
# A time may directly follow a four-digit year, as in OCR output and ISO 8601.
_FULL_YEAR = r"(?:1[89]|2[015])[0-9]{2}(?:(?![0-9]|[.,][0-9]{2}(?![0-9:./]))|(?=[0-9]{2}:[0-9]{2}))"
_YEAR = rf"(?:{_FULL_YEAR}|[0-9]{{2}}{_NOT_CONTINUED})"

# Each pattern starts with a digit before any lookbehind, so that the regex engine can skip ahead.
_DIGITS = re.compile(
    r"([0-9](?<![0-9]{2})(?<![0-9][.,/][0-9])[0-9]{0,3})[ \u00a0]?([-./])[ \u00a0]?([0-9]{1,2})[ \u00a0]?\2[ \u00a0]?"
    rf"'?({_FULL_YEAR}|[0-9]{{1,2}}(?![0-9]|\.[0-9]|(?<![-/][0-9]{2}),[0-9]))(?!\2[0-9]{{1,4}}(?![0-9:]|[-./][0-9]))"
)
_COMPACT = re.compile(
    r"[0-3](?<![\w./-][0-3])(?:[0-9]{7}|[0-9] [0-9]{2} [0-9]{4}|[0-9]{3} [0-9]{2} [0-9]{2})"
    r"(?=t[0-9]|(?!\w|[-./,][0-9]))"
)
_EAST_ASIAN = re.compile(
    r"(令和|平成|昭和|民國|民国)? ?(?<![0-9])([0-9]{1,4}|元) ?[年년] ?([0-9]{1,2}) ?[月월] ?([0-9]{1,2}) ?[日일号]"
)
_ERAS = {"令和": 2018, "平成": 1988, "昭和": 1925, "民國": 1911, "民国": 1911}
_VIETNAMESE = re.compile(r"ngày ([0-9]{1,2}) tháng ([0-9]{1,2}),? năm ([0-9]{4})")
_ROMAN_MONTHS = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x", "xi", "xii")
_ROMAN = re.compile(rf"([0-9](?<![\w.,][0-9])[0-9]?)(\. ?|[-/ ])([ivx]{{1,4}})(?:\. ?|[-/ ])({_YEAR})")
_THAI = re.compile(r"[\u0e01-\u0e2e]")
_BUDDHIST_ERA_OFFSET = 543
_YEAR_AFTER_WORD = r"(?=[^0-9]{2,56}+[0-9]{2})"  # Rejects most numbers before any backtracking.
_DAY_FIRST = re.compile(
    rf"(?P<day>[0-9](?<![0-9]{{2}})(?<![0-9][.,:][0-9])[0-9]?+){_YEAR_AFTER_WORD}"
    rf"(?:{_ORDINAL_BEFORE_MONTH})?[-./]?{_GAP}{{0,4}}"
    rf"(?:day{_GAP}{{1,3}})?(?:(?:of|de|-){_GAP}{{1,4}}|d')?(?P<month>{_WORD})"
    rf"(?P<gap>\.?{_GAP}{{0,2}}[-/,]?{_GAP}{{0,3}})(?:(?:del?|of){_GAP}|[พค]\.ศ\. ?)?'?(?P<year>{_YEAR})"
)
_MONTH_FIRST = re.compile(
    rf"(?P<day>[0-9](?<![0-9,][0-9])(?<![0-9].[0-9])[0-9]?+)(?=[^0-9]{{1,12}}+[0-9]{{2}})(?:{_GAP}?{_ORDINAL})?"
    rf"(?P<gap>{_GAP}?[-/,]{_GAP}{{0,3}}|\.?{_GAP}{{1,3}})'?(?P<year>{_YEAR})"
)
_MONTH_BEFORE = re.compile(rf"(?<![^\W\d_])({_WORD})\.?[-/]?{_GAP}{{0,3}}(?:the )?\Z")
_YEAR_FIRST = re.compile(
    rf"(?P<year>[12](?<![0-9]{{2}})[0189][0-9]{{2}})(?P<gap>\. ?(?:gada )?|[-/ ](?:m\. )?)(?P<month>{_WORD})\.?[-/ ]"
    rf"(?P<day>[0-9]{{1,2}}){_NOT_CONTINUED}"
)
_DAY_NAMES = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth "
    "fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
)
_DAYS = {name: number for number, name in enumerate(_DAY_NAMES.split(), 1)} | {"thirtieth": 30}
_DAY_IN_WORDS = re.compile(
    rf"\b(?:(twenty|thirty)[- ])?({'|'.join(_DAYS)})(?: \([0-9]+[a-z]*\))?\s(?:day\s)?of\s({_WORD}),?\s({_FULL_YEAR})"
)
_OF_MONTH = re.compile(rf"of\s{_WORD},?\s[12]")  # A fast prefilter for _DAY_IN_WORDS.
# Month abbreviations that are also common words: "2 set 10" and "1 led 12" are line items.
_AMBIGUOUS_MONTH_NAMES = {
    "set",
    "out",
    "ago",
    "pro",
    "led",
    "lip",
    "gen",
    "mag",
    "mac",
    "des",
    "sie",
    "lis",
    "ara",
    "kas",
    "mart",
}
_LABEL_COLON = re.compile(r":\s")
_NEARBY_WORD = re.compile(_WORD)
_ASCII_WORD = re.compile(r"[a-z]{3,14}")  # A faster equivalent for ASCII text.
_NEARBY_DIGITS = re.compile(
    r"[0-9](?: ?[-./] ?[0-9]{1,2} ?[-./]|[0-9]{7}|[0-9] [0-9]{2} [0-9]{2}| ?[月월]| tháng|"
    r"[-./ ]{1,2}[ivx]{1,4}[-./ ]{1,2}[0-9]{2}|(?:st|nd|rd|th|er|[ºª])[^\W\d]{3})"
)
# Spellings in common use that the CLDR does not list.
_OTHER_MONTHS = {"maerz": [3], "mrz": [3], "fevrier": [2], "fevr": [2], "fév": [2], "aout": [8], "decembre": [12]}


def scan_dates(text: str, low: int, high: int) -> list[DateMatch]:
    """Return the dates from `low` to `high` in order. On overlap, prefer a four-digit year, then the first."""
    found = [
        *scan_digit_dates(text, low, high),
        *_scan_compact_dates(text, low, high),
        *_scan_named_dates(text, low, high),
        *_scan_roman_dates(text, low, high),
    ]
    if not text.isascii():
        found += _scan_east_asian_dates(text, low, high)
    if len(found) < 2:
        return found
    found.sort(key=lambda entry: (entry.start, -entry.end))
    selected: list[DateMatch] = []
    for entry in found:
        if not selected or entry.start >= selected[-1].end:
            selected.append(entry)
        elif _has_full_year(text, entry) and not _has_full_year(text, selected[-1]):
            selected[-1] = entry
    return selected


def find_covering_date(text: str, position: int) -> DateMatch | None:
    for entry in scan_digit_dates(text, max(0, position - 10), position + 20):
        if entry.start <= position < entry.end <= position + 12 and _has_full_year(text, entry):
            return entry  # Fast path: the most common format, which also wins every overlap.
    low, high = max(0, position - _MAX_DATE_LENGTH), position + _MAX_DATE_LENGTH
    # No date contains a label's colon, so the text beyond one cannot change the result.
    low = max(low, text.rfind(": ", low, position), text.rfind(":\t", low, position))
    if colon := _LABEL_COLON.search(text, position, high):
        high = colon.end()
    nearby = text[low:high]
    words = (_ASCII_WORD if nearby.isascii() else _NEARBY_WORD).findall(nearby)
    named = not (load_locale_tables()["months"].keys().isdisjoint(words) and _OTHER_MONTHS.keys().isdisjoint(words))
    found = scan_dates(text, low, high) if named or _NEARBY_DIGITS.search(text, low, high) else []
    return next((entry for entry in found if entry.start <= position < entry.end), None)


def scan_digit_dates(text: str, low: int, high: int) -> Iterator[DateMatch]:
    for match in _DIGITS.finditer(text, low, high):
        first, separator, second, third = match.groups()
        if len(first) == 4:
            candidates = _build_candidates(ymd=(first, second, third)) if len(third) <= 2 else {}
        elif len(first) == 3 or len(third) == 1:  # Only Korean writes a short year before a day of one digit.
            candidates = _build_candidates(ymd=(first, second, third)) if len(first) == 2 and ". " in match[0] else {}
        else:
            candidates = _build_candidates(dmy=(third, second, first), mdy=(third, first, second))
            if len(first) == len(third) == 2:
                candidates |= _build_candidates(ymd=(first, second, third))
        if candidates and not _is_id_suffix(text, match.start(), separator):
            yield DateMatch(match.start(), match.end(), candidates, separator)


def _is_id_suffix(text: str, start: int, separator: str) -> bool:
    """Whether digit groups precede the match, as in 555-12-10-18, and are not the first date of a range."""
    if separator != "-" or start < 2 or text[start - 1] != "-" or not text[start - 2].isdigit():
        return False
    return not _DIGITS.search(text, max(0, start - 11), start - 1)


def _scan_compact_dates(text: str, low: int, high: int) -> Iterator[DateMatch]:
    for match in _COMPACT.finditer(text, low, high):
        digits = match[0].replace(" ", "")
        candidates = _build_candidates(ymd=(digits[:4], digits[4:6], digits[6:])) if digits[:2] in ("19", "20") else {}
        if not candidates and digits[4:6] in ("19", "20"):
            candidates = _build_candidates(
                dmy=(digits[4:], digits[2:4], digits[:2]), mdy=(digits[4:], digits[:2], digits[2:4])
            )
        if candidates:
            yield DateMatch(match.start(), match.end(), candidates, " ")


def _scan_named_dates(text: str, low: int, high: int) -> Iterator[DateMatch]:
    for pattern in (_DAY_FIRST, _YEAR_FIRST):
        for match in _find_overlapping(pattern, text, low, high):
            yield from _resolve_month(match.start(), match, match["month"])
    for match in _find_overlapping(_MONTH_FIRST, text, low, high):
        if before := _MONTH_BEFORE.search(text, max(0, match.start() - 20), match.start()):
            yield from _resolve_month(before.start(), match, before[1])
    if _OF_MONTH.search(text, low, high):
        for match in _DAY_IN_WORDS.finditer(text, low, high):
            day = _DAYS[match[2]] + {"twenty": 20, "thirty": 30}.get(match[1], 0)
            for month in load_locale_tables()["english_months"].get(match[3], ()):
                if candidates := _build_candidates(dmy=(match[4], month, day)):
                    yield DateMatch(match.start(), match.end(), candidates)


def _scan_roman_dates(text: str, low: int, high: int) -> Iterator[DateMatch]:
    for match in _ROMAN.finditer(text, low, high):
        day, separator, month, year = match.groups()
        # "2 x 2000" is a product, and "3-v-12" a code.
        is_date = separator[0] == "." or (len(year) == 4 and (separator, month) != (" ", "x"))
        month_number = _ROMAN_MONTHS.index(month) + 1 if month in _ROMAN_MONTHS else 0
        if is_date and (candidates := _build_candidates(dmy=(year, month_number, day))):
            yield DateMatch(match.start(), match.end(), candidates)


def _find_overlapping(pattern: re.Pattern[str], text: str, low: int, high: int) -> Iterator[re.Match[str]]:
    """Yield overlapping matches, so that a non-date ("2 items 14") does not consume a date ("14 May 2003")."""
    while match := pattern.search(text, low, high):
        yield match
        low = match.start() + 1


def _resolve_month(start: int, match: re.Match[str], name: str) -> Iterator[DateMatch]:
    months = load_locale_tables()["english_months"].get(name)
    if len(match["year"]) == 2 and ("\n" in match[0] or "\t" in match[0]):
        return
    if months is None:
        if name in _AMBIGUOUS_MONTH_NAMES and len(match["year"]) == 2 and match["gap"].isspace():
            return
        months = load_locale_tables()["months"].get(name) or _OTHER_MONTHS.get(name, ())
    year = match["year"]
    if len(year) == 2 and int(year) >= 50 and _THAI.search(name):
        year = f"25{year}"
    if candidates := _build_candidates(**{str(month): (year, month, match["day"]) for month in months}):
        yield DateMatch(start, match.end(), candidates, month_name=name)


def _scan_east_asian_dates(text: str, low: int, high: int) -> Iterator[DateMatch]:
    if text.find("月", low, high) >= 0 or text.find("월", low, high) >= 0:
        for match in _EAST_ASIAN.finditer(text, low, high):
            era, year, month, day = match.groups()
            if era:
                year = str(_ERAS[era] + (1 if year == "元" else int(year)))
            if len(year) in (2, 4) and (candidates := _build_candidates(ymd=(year, month, day))):
                yield DateMatch(match.start(1 if era else 2), match.end(), candidates)
    for match in _VIETNAMESE.finditer(text, low, high):
        if candidates := _build_candidates(dmy=(match[3], match[2], match[1])):
            yield DateMatch(match.start(), match.end(), candidates)


def _has_full_year(text: str, entry: DateMatch) -> bool:
    year, printed = next(iter(entry.candidates.values())).year, text[entry.start : entry.end]
    return str(year) in printed or str(year + _BUDDHIST_ERA_OFFSET) in printed


def _build_candidates(**orders: tuple[str, str | int, str | int]) -> dict[str, date]:
    candidates = {}
    for order, (year_digits, month, day) in orders.items():
        year = int(year_digits)
        if len(year_digits) == 2:
            year += 2000 if year < 50 else 1900
        elif 2540 <= year < 2600:
            year -= _BUDDHIST_ERA_OFFSET
        try:
            if 1800 <= year < 2200:
                candidates[order] = date(year, int(month), int(day))
        except ValueError:
            continue
    return candidates
