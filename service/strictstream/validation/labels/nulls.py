"""Gives a verdict on each null outside lists: does the document have a value for the field?"""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from decimal import Decimal
from itertools import islice

from strictstream.core.outcome import Problem, Reason
from strictstream.task.lexicon import ValueType
from strictstream.validation.grounding.alignment import Alignment
from strictstream.validation.labels.candidates import CandidateFinder, Printed, Reading
from strictstream.validation.labels.names import find_letterhead_address, is_issuer_address
from strictstream.validation.labels.rivals import RivalSelector, build_verdict, rank_rivals
from strictstream.validation.labels.sums import SumIndex
from strictstream.validation.labels.verdicts import CONFIRMED, DisputableProblem, Status, Verdict
from strictstream.validation.labels.vocabulary import LabelledField, Support

_MAX_LABEL_WORDS = 4
_IDENTIFIER_STEMS = frozenset({"number", "reference", "code"})
_COUNT = re.compile(r"[0-9]+[ -]+(?:[0-9]|[^\W\d]{4})")  # As in "Delivery: 3 days".


class NullChecker:
    """`readings` are the labels of the answer's values outside lists."""

    def __init__(
        self,
        finder: CandidateFinder,
        rivals: RivalSelector,
        sums: SumIndex,
        alignment: Alignment,
        readings: Sequence[Reading],
    ) -> None:
        self.problems: list[Problem] = []
        self._finder = finder
        self._rivals = rivals
        self._sums = sums
        self._alignment = alignment
        self._readings = readings

    @property
    def _is_running_text(self) -> bool:
        """Whether a value is in a sentence, or most are outside `key: value` entries."""
        readings = self._readings
        in_sentence = (one.is_prose and one.label.text.count(" ") >= _MAX_LABEL_WORDS for one in readings)
        return any(in_sentence) or 2 * sum(one.is_keyed for one in readings) < len(readings)

    def check_null(self, field: LabelledField) -> Verdict:
        concept, selector = field.concept, self._rivals
        if concept and concept.adjustment and self._sums.is_balanced:
            return CONFIRMED
        identifier = concept.identifier if concept else not field.stems.isdisjoint(_IDENTIFIER_STEMS)
        rivals = [
            one
            for one in rank_rivals(self._finder.find_labelled(field, identifier=identifier))
            if one.value
            and (one.reading.meaning.exact or not concept)
            and str(one.value).lower() not in field.field.sentinels
            and selector.is_outside_rows(one)
            and (one.reading.support is Support.STRONG or selector.is_available(one))
            and not selector.is_claimed(one)
            and not (concept and _COUNT.match(self._finder.text, one.span[0]) and field.type is ValueType.NUMBER)
        ]
        for one in rivals if field.is_party_name or not field.party else ():
            is_delimited = (
                one.reading.is_keyed or field.type is ValueType.DATE or (concept and field.type is ValueType.NUMBER)
            )
            if one.reading.is_own and one.reading.is_conclusive and is_delimited:
                return self._contradict_null(field, one, f'under "{one.reading.label.text}"')
        address = find_letterhead_address(self._finder, field) if is_issuer_address(field) else None
        if address and not selector.is_claimed(address, "address"):
            return self._contradict_null(field, address, "in its letterhead")
        if not concept and not field.party and "address" not in field.stems:  # Its label may be another word.
            rivals = rank_rivals([*rivals, *selector.find_unclaimed(field, identifier)])
            if not rivals and (self._is_running_text or self._finder.is_mentioned(field)):
                return Verdict(Status.UNDECIDED)
        elif concept and concept.name == "tax" and not rivals:
            rivals = self._find_total_minus_net(field)
        elif field.type is ValueType.DATE and not rivals:
            rivals = [one for one in rank_rivals(selector.find_unclaimed(field, False)) if self._is_latest(one)]
        if not rivals and field.type is ValueType.TEXT and field.field.required and not identifier:
            return Verdict(Status.UNDECIDED)  # Text is often printed without a label.
        return build_verdict("", rivals)

    def _find_total_minus_net(self, field: LabelledField) -> list[Printed]:
        """Return the difference between the total and the net amount, if it is printed and no field has taken it."""
        by_pointer = {leaf.pointer: leaf for leaf in self._alignment.top.leaves}
        fields = self._finder.vocabulary.fields
        leaves = {one.concept.name: by_pointer.get(one.pointer) for one in fields if one.concept}
        total, net = leaves.get("grand_total"), leaves.get("net") or leaves.get("subtotal")
        if not (total and net and isinstance(total.value, Decimal) and isinstance(net.value, Decimal)):
            return []
        difference = replace(total, value=total.value - net.value)
        spans = self._alignment.search.find_spans(difference, 0, len(self._finder.text)) if difference.value else ()
        found = [Printed(difference.value, span, self._finder.read_label(field, span)) for span in islice(spans, 1)]
        return [one for one in found if self._rivals.is_available(one) and not one.reading.is_foreign]

    def _is_latest(self, candidate: Printed) -> bool:
        """Whether `candidate` is a labelled date after all of the prediction's, as a due date is."""
        days = [leaf.value for leaf in self._alignment.top.leaves if type(leaf.value) is date]
        is_labelled = 0 < len(candidate.reading.label.text.split()) <= _MAX_LABEL_WORDS
        return is_labelled and all(str(day) < str(candidate.value) for day in days)

    def _contradict_null(self, field: LabelledField, rival: Printed, location: str) -> Verdict:
        message = f'No value was given, but the document has "{self._finder.quote_span(rival.span)}" {location}.'
        self.problems.append(DisputableProblem(Reason.VALIDATION, message, field.pointer))
        return build_verdict("", [rival], Status.CONTRADICTED)
