"""The inputs of a support check."""

import re
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cached_property

from strictstream.text.entities import EntityIndex
from strictstream.text.number_words import WEAK_NUMBERS, WORD_NUMBERS
from strictstream.text.quantities import Quantity, QuantityIndex
from strictstream.text.types import Span
from strictstream.text.units import load_duration_names
from strictstream.text.words import strip_accents
from strictstream.validation.grounding.leaves import Leaf

_MARGIN = 6
_COUNTED = re.compile(r"(?<![\w.,])(?P<count>[0-9]{1,3}|[^\W\d]+)(?= (?P<unit>[^\W\d]+))")


@dataclass(frozen=True, slots=True)
class Claim:
    """A value that is not printed, with the answer's other values from which it may be computed."""

    leaf: Leaf
    numbers: tuple[Decimal, ...] = ()
    dates: tuple[date, ...] = ()
    totals: tuple[Decimal, ...] = ()  # The row counts and column sums of the lists beside it.


@dataclass(frozen=True)
class Quote:
    """One or more spans of the document, in document order."""

    mentions: EntityIndex
    quantities: QuantityIndex
    spans: tuple[Span, ...]

    @cached_property
    def text(self) -> str:
        return "\n".join(self.mentions.text.content[slice(*span)] for span in self.spans)

    @cached_property
    def folded(self) -> str:
        return "\n".join(self.mentions.folded[slice(*span)] for span in self.spans)

    @property
    def surroundings(self) -> str:
        """The folded text with a few more characters on each side."""
        return "\n".join(self.mentions.folded[max(0, start - _MARGIN) : end + _MARGIN] for start, end in self.spans)

    @cached_property
    def dates(self) -> list[date]:
        """The unambiguous full dates."""
        found = (day for day in self.mentions.dates if self.covers_offset(day.start))
        return [day.candidates[0] for day in found if len(day.candidates) == 1]

    @cached_property
    def measures(self) -> list[Quantity]:
        """The numbers that have a unit. Durations are read in more languages than a search without a quote allows."""
        found = [one for one in self.quantities.measures if one.unit and self.covers_offset(one.start)]
        found = [one for one in found if self.covers_offset(one.end - 1)]
        numbers = WORD_NUMBERS | WEAK_NUMBERS
        for match in (match for span in self.spans for match in _COUNTED.finditer(self.mentions.folded, *span)):
            count = (
                int(match["count"])
                if match["count"].isdecimal()
                else numbers.get(match["count"], numbers.get(strip_accents(match["count"])))
            )
            if count and (unit := load_duration_names().get(match["unit"])):
                found.append(Quantity(match.start(), match.end("unit"), Decimal(count), 0, unit))
        return found

    def covers_offset(self, offset: int) -> bool:
        return any(start <= offset < end for start, end in self.spans)
