"""Reads times of day, with their UTC offset or time zone."""

import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from strictstream.text.types import Span

TIME = re.compile(
    r"(?<![0-9:])(?P<hour>[0-9]{1,2})(?:(?:[:h時]|\.(?=[0-9]{2} ?(?:[ap]\.?m|uhr)))(?P<minute>[0-9]{2})"
    r"(?::(?P<second>[0-9]{2})(?:\.[0-9]{1,9})?)?|(?= ?(?:[ap]\.?m|uhr)\b))(?![0-9])(?: ?(?P<half>[ap])\.?m\b)?"
    r"(?: ?(?:(?:utc|gmt)?(?P<sign>[+-])(?P<hours>[01][0-9]|(?<=[ct][+-])[0-9]):?(?P<minutes>[034][05]|"
    r"(?<=[ct][+-].)|(?<=[ct][+-]..))|(?P<utc>z|utc|gmt))\b)?"
)
_ZONE_NAME = re.compile(
    r"\.?(?: [Uu]hr| h)?,? \(?(?P<name>[A-Z][a-z]+/[A-Za-z_/]+|[A-Z]{2,5}\b|[A-Z][a-z]+(?: [A-Z][a-z]+)?(?= [Tt]ime)|"
    r"Eastern|Central|Mountain|Pacific)"
)
# Names that follow daylight saving time, or that the tz database lacks.
_ZONE_ALIASES = {
    "America/New_York": ("ET", "Eastern", "Eastern Standard", "Eastern Daylight"),
    "America/Chicago": ("CT", "Central", "Central Standard", "Central Daylight"),
    "America/Denver": ("MT", "Mountain", "Mountain Standard", "Mountain Daylight"),
    "America/Los_Angeles": ("PT", "Pacific", "Pacific Standard", "Pacific Daylight"),
    "Europe/Berlin": ("MEZ", "MESZ", "Central European"),
    "Asia/Singapore": ("SGT",),
    "America/Sao_Paulo": ("BRT",),
}


def find_time(text: str, value: str, low: int, high: int) -> Iterator[Span]:
    """Find an ISO time of day in any printed format, such as "9am" for 09:00:00."""
    try:
        expected = time.fromisoformat(value)
    except ValueError:
        return
    clock = timedelta(hours=expected.hour, minutes=expected.minute, seconds=expected.second)
    yield from (match.span() for match in TIME.finditer(text, low, high) if read_clock(match) == clock)
    if not expected.second:
        dotted = re.compile(rf"(?<![0-9.,$€£])0?{expected.hour}\.{expected.minute:02}(?![0-9]|\.[0-9]| ?[ap]\.?m)")
        yield from (match.span() for match in dotted.finditer(text, low, high))
    if word := {time(12): "noon", time(0): "midnight"}.get(expected):
        yield from (match.span() for match in re.compile(rf"\b{word}\b").finditer(text, low, high))


def matches_datetime(day: date, match: re.Match[str], timestamp: datetime, original: str) -> bool:
    """Compare instants if both sides have a zone, and otherwise local times. `original` is the unfolded text."""
    printed = datetime.combine(day, time()) + read_clock(match)
    expected, own_offset = timestamp.replace(tzinfo=None, microsecond=0), timestamp.utcoffset()
    if own_offset is not None and (offsets := _list_offsets(match, printed, original)):
        return printed - expected + own_offset in offsets
    return printed == expected


def read_clock(match: re.Match[str]) -> timedelta:
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + (12 if match["half"] == "p" else 0)
    return timedelta(hours=hour, minutes=int(match["minute"] or 0), seconds=int(match["second"] or 0))


def _list_offsets(match: re.Match[str], printed: datetime, original: str) -> set[timedelta | None]:
    """Return the UTC offsets that the printed zone can have: an abbreviation such as CST has several."""
    if match["sign"] or match["utc"]:
        offset = timedelta(hours=int(match["hours"] or 0), minutes=int(match["minutes"] or 0))
        return {-offset if match["sign"] == "-" else offset}
    zone = _ZONE_NAME.match(original, match.end())
    if not zone:
        return set()
    abbreviations, keys = _load_zone_names()
    if key := keys.get(zone["name"]):
        return {ZoneInfo(key).utcoffset(printed)}
    return abbreviations.get(zone["name"], set())


@cache
def _load_zone_names() -> tuple[dict[str, set[timedelta | None]], dict[str, str]]:
    """Return the offsets of each abbreviation, and the zone key for each key, city and alias."""
    abbreviations: dict[str, set[timedelta | None]] = {}
    keys = {}
    for key in sorted(key for key in available_timezones() if "/" in key):
        keys[key] = key
        if not (city := key.rpartition("/")[2].replace("_", " ")).isupper():
            keys[city] = key
        for month in (1, 7):
            sample = datetime(2025, month, 15, tzinfo=ZoneInfo(key))
            abbreviations.setdefault(sample.tzname() or "", set()).add(sample.utcoffset())
    return abbreviations, keys | {name: key for key, names in _ZONE_ALIASES.items() for name in names}
