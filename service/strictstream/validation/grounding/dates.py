"""Finds dates and timestamps."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from functools import cached_property
from itertools import chain

from strictstream.text.entities import DateEntity, EntityIndex
from strictstream.text.normalization import find_line_span
from strictstream.text.types import Span
from strictstream.validation.grounding.converters.yearless import find_yearless_date
from strictstream.validation.grounding.strings import find_occurrences
from strictstream.validation.grounding.times import TIME, matches_datetime

_MAX_FAST_ATTEMPTS = 4


class DateFinder:
    def __init__(self, mentions: EntityIndex) -> None:
        self._mentions = mentions

    def find_date(self, day: date, low: int, high: int) -> Iterator[Span]:
        """Try a few occurrences of the year first, which usually avoids a full scan."""
        text = self._mentions.folded
        if "_by_reading" not in self.__dict__:
            attempts = 0
            for position in self._find_likely_offsets(text, day, low, high):
                mention = self._mentions.find_date_at(position)
                if mention and mention.candidates == (day,):
                    yield mention.start, mention.end
                if (attempts := attempts + 1) == _MAX_FAST_ATTEMPTS:
                    break
            if not attempts and text.isascii() and text.find(f"{day.year % 100:02}", low, high) < 0:
                return
        found = self._by_reading.get(day, [])
        for index in range(bisect_left(found, low, key=lambda mention: mention.start), len(found)):
            if found[index].start >= high:
                return
            if len(found[index].candidates) == 1:
                yield found[index].start, found[index].end

    def find_ambiguous(self, day: date) -> DateEntity | None:
        return next((mention for mention in self._by_reading.get(day, ()) if len(mention.candidates) > 1), None)

    def find_datetime(self, timestamp: datetime, low: int, high: int) -> Iterator[Span]:
        """Match a date with an adjacent time, or else a time anywhere. Midnight also matches a date without a time."""
        text, original = self._mentions.folded, self._mentions.text.content
        for shift in (0, -1, 1) if timestamp.tzinfo and 1 < timestamp.year < 9999 else (0,):
            day = timestamp.date() + timedelta(shift)
            for start, end in chain(self.find_date(day, low, high), find_yearless_date(self._mentions, day, low, high)):
                line_start, line_end = find_line_span(text, start, 80)
                beside = [*TIME.finditer(text, end, line_end), *TIME.finditer(text, line_start, start)]
                if match := next(
                    (match for match in beside if matches_datetime(day, match, timestamp, original)), None
                ):
                    yield min(start, match.start()), max(end, match.end())
                elif not beside and (
                    (not shift and timestamp.time() == time())
                    or any(matches_datetime(day, match, timestamp, original) for match in self._times)
                ):
                    yield start, end

    @staticmethod
    def _find_likely_offsets(text: str, day: date, low: int, high: int) -> Iterator[int]:
        year, number = str(day.year), str(day.day)
        for position in find_occurrences(text, year, low, high):
            if number in text[max(0, position - 24) : position] or number in text[position + 4 : position + 10]:
                yield position
        for separator in "/.-":
            yield from find_occurrences(text, f"{day.day:02}{separator}{day.month:02}{separator}{year[2:]}", low, high)

    @cached_property
    def _by_reading(self) -> dict[date, list[DateEntity]]:
        index: dict[date, list[DateEntity]] = {}
        for mention in self._mentions.dates:
            for parsed in mention.candidates:
                index.setdefault(parsed, []).append(mention)
        return index

    @cached_property
    def _times(self) -> list[re.Match[str]]:
        return list({match[0]: match for match in TIME.finditer(self._mentions.folded)}.values())
