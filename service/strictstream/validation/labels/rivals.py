"""Selects a value's rivals: the other printed values that could be its field's."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import combinations

from strictstream.task.lexicon import ValueType
from strictstream.text.normalization import find_line_span
from strictstream.text.types import Span
from strictstream.validation.grounding.alignment import Alignment
from strictstream.validation.labels.candidates import CandidateFinder, Printed
from strictstream.validation.labels.layout import read_left_label
from strictstream.validation.labels.lookalikes import iter_lookalikes
from strictstream.validation.labels.names import iter_company_names
from strictstream.validation.labels.verdicts import Candidate, Status, Verdict
from strictstream.validation.labels.vocabulary import LabelledField, Support

_EMAIL_HEADERS = frozenset({"from", "to", "cc", "date", "subject"})
_RATE = re.compile(r"(?<![0-9.,])([0-9]{1,2}(?:[.,][0-9]{1,3})?) ?%|%([0-9]{1,2})\b")
_NEXT_COLUMNS = re.compile(r"\)?[ \t]++[$€£(-]*+[0-9][0-9.,'$€£() \t-]*+(?=\n|\Z)")
_MAX_RIVALS = 4
_MAX_LOOKALIKES = 10
_TAX_TOLERANCE = Decimal("0.02")
_SUMMARY_LENGTH = 200  # Characters.
_WINDOW = 1500  # Characters on each side of an unlabelled value.


class RivalSelector:
    def __init__(self, finder: CandidateFinder, alignment: Alignment) -> None:
        self._finder = finder
        self._alignment = alignment
        self._confirmed: list[object] = []

    def add_confirmed(self, value: object) -> None:
        self._confirmed.append(value)

    def is_available(self, candidate: Printed) -> bool:
        """Whether `candidate` is not already the confirmed value of a field."""
        return not any(_is_same(candidate.value, value) for value in self._confirmed)

    def is_claimed(self, candidate: Printed, name: str = "") -> bool:
        """Whether `candidate` overlaps the evidence of a value outside lists whose pointer contains `name`."""
        spans = (self._alignment.spans.get(leaf.pointer) for leaf in self._alignment.top.leaves if name in leaf.pointer)
        return any(span and overlaps(candidate.span, span) for span in spans)

    def is_outside_rows(self, candidate: Printed) -> bool:
        return not any(low <= candidate.span[0] <= high for low, high in self._table_spans)

    def find_unlabelled(self, field: LabelledField, best: Printed, identifier: bool) -> list[Printed]:
        """Return the values that no label rules out, nearest first. If one rules out `best`, return all."""
        finder, start = self._finder, best.span[0]
        is_phrase = field.type is ValueType.TEXT and not identifier
        minimum = min(best.reading.support, Support.NONE)
        if field.is_party_name:
            found = list(iter_company_names(finder, field))
        elif is_phrase and (not best.reading.is_keyed or "address" in field.stems):
            return []
        else:
            low, high = max(0, start - _WINDOW), min(len(finder.text), start + _WINDOW)
            lowest = minimum if field.concept else Support.FOREIGN
            found = list(finder.find_between(field, low, high, identifier=identifier, minimum=lowest))
            if is_phrase:
                found = [one for one in found if one.reading.is_keyed and _has_digit(one) == _has_digit(best)]
            elif field.type is ValueType.TEXT:
                found = [one for one in found if 2 * len(str(one.value)) >= len(str(best.value))]
        found = [one for one in found if one.reading.support >= minimum or (one.reading.is_prose and not field.concept)]
        found = [one for one in found if self.is_available(one)]
        return sorted(found, key=lambda one: (not self.is_outside_rows(one), abs(one.span[0] - start)))

    def find_lookalikes(self, field: LabelledField, best: Printed, start: int) -> list[Printed]:
        """Return the text of the same form as `best` that no label rules out, nearest to offset `start` first."""
        finder = self._finder
        content = finder.mentions.text.content
        spans = iter_lookalikes(content, best.span, max(0, start - _WINDOW), start + _WINDOW)
        nearest = sorted(spans, key=lambda span: (" " not in content[slice(*span)], abs(span[0] - start)))
        found = (
            Printed(content[slice(*span)], span, finder.read_label(field, span)) for span in nearest[:_MAX_LOOKALIKES]
        )
        return [
            one
            for one in found
            if (one.reading.is_prose or not one.reading.is_foreign)
            and self.is_available(one)
            and self.is_outside_rows(one)
            and not finder.vocabulary.classify_label(finder.text[slice(*one.span)], field.type).exact
        ]

    def find_next_columns(self, field: LabelledField, best: Printed) -> list[Printed]:
        """Return the numbers that directly follow `best` in its line, and so share its label."""
        text, end = self._finder.text, best.span[1]
        left = read_left_label(text, best.span[0])
        following = _NEXT_COLUMNS.match(text, end) if left and left.text == best.reading.label.text else None
        found = self._finder.find_between(field, end, following.end(), identifier=False) if following else ()
        return rank_rivals(found, [best])

    def find_gross_total(self, field: LabelledField, best: Printed) -> list[Printed]:
        """Return the amount after a supposed total that is the total plus a printed tax, in any language."""
        finder, net = self._finder, best.value
        if not (field.concept and field.concept.name == "grand_total" and isinstance(net, Decimal) and net):
            return []
        high = min(len(finder.text), best.span[1] + _SUMMARY_LENGTH)
        amounts = [one for one in finder.mentions.find_amounts_between(best.span[1], high) if one.candidates]
        for tax, gross in combinations(amounts, 2):
            if tax.candidates[0] and net + tax.candidates[0] == gross.candidates[0]:
                rates = (Decimal((one[1] or one[2]).replace(",", ".")) for one in _RATE.finditer(finder.text))
                if any(abs(net * rate / 100 - tax.candidates[0]) <= _TAX_TOLERANCE for rate in rates if rate):
                    span = gross.start, gross.end
                    return [Printed(gross.candidates[0], span, finder.read_label(field, span))]
        return []

    def find_later_sum(self, field: LabelledField, best: Printed) -> list[Printed]:
        """Return the amount that is a supposed total plus a later value of the answer, such as a tip."""
        if not (field.concept and field.concept.name == "grand_total" and isinstance(best.value, Decimal)):
            return []
        high = min(len(self._finder.text), best.span[1] + _SUMMARY_LENGTH)
        for leaf in self._alignment.top.leaves:
            span = self._alignment.spans.get(leaf.pointer) if isinstance(leaf.value, Decimal) and leaf.value else None
            if span and best.span[1] <= span[0] < high and isinstance(leaf.value, Decimal):
                later = self._finder.find_between(field, span[1], high, identifier=False, minimum=Support.WEAK)
                if found := [one for one in later if one.value == best.value + leaf.value]:
                    return found[:1]
        return []

    def find_spare_entries(self, field: LabelledField, best: Printed, identifier: bool) -> list[Printed]:
        """Return the `key: value` entries near `best` that have an unknown label and that no field has taken."""
        found = (one for one in self.find_unlabelled(field, best, identifier) if one.reading.support is Support.NONE)
        return [one for one in found if one.reading.is_keyed and self.is_outside_rows(one) and not self.is_claimed(one)]

    def find_unclaimed(self, field: LabelledField, identifier: bool) -> list[Printed]:
        """Return the dates and `key: value` entries at the start of the document that no field has taken."""
        high = min(len(self._finder.text), 2 * _WINDOW)
        found = self._finder.find_between(field, 0, high, identifier=identifier, minimum=Support.NONE)
        return [
            one
            for one in found
            if (field.type is ValueType.DATE or one.reading.is_keyed)
            and (field.type is ValueType.DATE or one.reading.label.text not in _EMAIL_HEADERS)
            and self.is_outside_rows(one)
            and self.is_available(one)
            and not self.is_claimed(one)
        ]

    @cached_property
    def _table_spans(self) -> list[Span]:
        spans, text, found = self._alignment.spans, self._finder.text, []
        for table in self._alignment.top.tables:
            leaves = (leaf for row in table.rows for leaf in (row.title, row.amount) if leaf and len(row.leaves) > 1)
            if starts := [spans[leaf.pointer][0] for leaf in leaves if leaf.pointer in spans]:
                found.append((find_line_span(text, min(starts))[0], find_line_span(text, max(starts))[1]))
        return found


def rank_rivals(found: Iterable[Printed], occurrences: Sequence[Printed] = ()) -> list[Printed]:
    """Return one occurrence of each value other than that of `occurrences`, best label first."""
    rivals: dict[object, Printed] = {}
    for one in sorted(found, key=lambda one: (-one.reading.support, not one.reading.is_conclusive)):
        is_own = occurrences and _is_same(one.value, occurrences[0].value)
        if not is_own and not any(overlaps(one.span, own.span) for own in occurrences):
            rivals.setdefault(one.value, one)
    return list(rivals.values())


def build_verdict(label: str, rivals: Sequence[Printed], status: Status | None = None) -> Verdict:
    """Without `status`, a value is confirmed if it has no rival."""
    candidates = tuple(
        Candidate(f"{value:f}" if isinstance(value, Decimal) else str(value), span, reading.label.text)
        for value, span, reading in rivals[:_MAX_RIVALS]
    )
    return Verdict(status or (Status.UNDECIDED if rivals else Status.CONFIRMED), label, candidates)


def overlaps(one: Span, other: Span) -> bool:
    return one[0] < other[1] and other[0] < one[1]


def _has_digit(printed: Printed) -> bool:
    return any(map(str.isdigit, str(printed.value)))


def _is_same(one: object, other: object) -> bool:
    """Compare text without case or punctuation, and amounts without their sign."""
    if isinstance(one, str) and isinstance(other, str):
        return list(filter(str.isalnum, one.casefold())) == list(filter(str.isalnum, other.casefold()))
    return abs(one) == abs(other) if isinstance(one, Decimal) and isinstance(other, Decimal) else one == other
