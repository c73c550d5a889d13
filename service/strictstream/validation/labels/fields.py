"""Gives a verdict on each value outside lists, by comparing its label with those of its rivals."""

import re
from datetime import datetime
from itertools import islice
from typing import Any

from strictstream.core.json_pointer import resolve_pointer
from strictstream.core.outcome import Problem, Reason
from strictstream.schema.fields import Provenance
from strictstream.task.index import normalize_text
from strictstream.task.lexicon import ValueType
from strictstream.text.normalization import find_line_span
from strictstream.text.words import VAGUE_STEMS, stem_phrase
from strictstream.validation.grounding.alignment import Alignment
from strictstream.validation.labels.candidates import CandidateFinder, Printed, Reading
from strictstream.validation.labels.names import (
    find_full_name,
    is_issuer_address,
    iter_company_names,
)
from strictstream.validation.labels.nulls import NullChecker
from strictstream.validation.labels.references import DocumentIdentity
from strictstream.validation.labels.rivals import RivalSelector, build_verdict, overlaps, rank_rivals
from strictstream.validation.labels.senders import SenderHistory
from strictstream.validation.labels.sums import SumIndex, is_cash_rounding
from strictstream.validation.labels.verdicts import DisputableProblem, Status, Verdict
from strictstream.validation.labels.vocabulary import LabelledField, Support, Vocabulary

_MAX_OCCURRENCES = 12
_MAX_NAME_WORDS = 5
_LETTERHEAD_LINES = 4
# Such a name is complete without the words that follow it, as "UPS" is in "UPS Ground".
_BRAND_STEMS = stem_phrase("carrier courier airline brand make method card service product plan model port city vessel")
_BARE_NUMBER = re.compile(r"\W*(?:[a-z]{1,3} ?)?[0-9][0-9.,]*\W*")
_IDENTIFIER = re.compile(r"(?=\S*[0-9])\S+")


class FieldChecker:
    """Fills `verdicts` and `problems`, and moves each value's evidence to its best-labelled occurrence."""

    def __init__(self, alignment: Alignment, vocabulary: Vocabulary, history: SenderHistory) -> None:
        self.verdicts: dict[str, Verdict] = {}
        self.problems: list[Problem] = []
        self._alignment = alignment
        self._history = history
        self._fields = vocabulary.fields
        self._finder = CandidateFinder(alignment.search.mentions, vocabulary)
        self._rivals = RivalSelector(self._finder, alignment)
        self._identity = DocumentIdentity(self._finder, alignment)
        self._sums = SumIndex(alignment.top)
        self._leaves = {leaf.pointer: leaf for leaf in alignment.top.leaves if leaf.pointer in alignment.spans}

    def check_fields(self, data: Any) -> None:
        located = [(field, self._locate_value(field)) for field in self._fields if field.pointer in self._leaves]
        # Strongly labelled values go first, since the others' rivals exclude them.
        for field, occurrences in sorted(located, key=lambda pair: -pair[1][0].reading.support):
            if verdict := self._check_value(field, occurrences):
                is_number = field.type is ValueType.NUMBER and not field.concept
                if is_number and verdict.status is Status.CONFIRMED and field.pointer not in self._sums.summed_pointers:
                    verdict = build_verdict(verdict.label, self._rivals.find_next_columns(field, occurrences[0]))
                if verdict.status is Status.CONFIRMED and self._is_partial_tax(field):
                    verdict = Verdict(Status.UNDECIDED, verdict.label)
                self.verdicts[field.pointer] = verdict
                if verdict.status is Status.CONFIRMED:
                    self._rivals.add_confirmed(occurrences[0].value)
        readings = [occurrences[0].reading for _, occurrences in located]
        nulls = NullChecker(self._finder, self._rivals, self._sums, self._alignment, readings)
        for field in self._fields:
            if field.pointer not in self._leaves and resolve_pointer(data, field.pointer) in (None, ""):
                self.verdicts[field.pointer] = nulls.check_null(field)
        self.problems += nulls.problems

    def _is_partial_tax(self, field: LabelledField) -> bool:
        """Whether a tax under its own label may be one of several, because it does not lead to the total."""
        if not (field.concept and field.concept.name == "tax") or field.pointer in self._sums.summed_pointers:
            return False
        given = {one.concept.name for one in self._fields if one.concept and one.pointer in self._leaves}
        return "grand_total" in given and not given.isdisjoint(("net", "subtotal"))

    def _locate_value(self, field: LabelledField) -> list[Printed]:
        """Return the value's occurrences, with its evidence first."""
        alignment, leaf, finder = self._alignment, self._leaves[field.pointer], self._finder
        value = leaf.value.date() if isinstance(leaf.value, datetime) else leaf.value
        aligned = alignment.spans[field.pointer]
        occurrences = [Printed(value, aligned, finder.read_label(field, aligned))]
        if occurrences[0].reading.is_own:
            return occurrences
        for span in islice(finder.find_repeats(alignment.search, leaf, aligned), _MAX_OCCURRENCES):
            occurrences.append(Printed(value, span, finder.read_label(field, span)))
            if occurrences[-1].reading.is_own:
                break
        occurrences.sort(key=lambda one: (-one.reading.support, not one.reading.is_conclusive))
        alignment.spans[field.pointer] = occurrences[0].span
        return occurrences

    def _check_value(self, field: LabelledField, occurrences: list[Printed]) -> Verdict | None:
        best, leaf = occurrences[0], self._leaves[field.pointer]
        support, label = best.reading.support, best.reading.label
        identifier = field.type is ValueType.TEXT and not field.party and bool(_IDENTIFIER.fullmatch(str(leaf.value)))
        is_phrase = field.type is ValueType.TEXT and not identifier
        full = find_full_name(self._finder, field, occurrences, self._alignment) if is_phrase else None
        if full and field.field.provenance is Provenance.EXTRACTED and not self._history.has_value(leaf):
            if not field.party and not field.stems.isdisjoint(_BRAND_STEMS):
                return build_verdict(label.text, [full])
            return self._contradict(field, best, [full], f'is cut short: the document has "{full.value}"')
        foreign = next((one for one in occurrences if one.reading.is_foreign), None)
        if not best.reading.is_own and not foreign and (gross := self._rivals.find_gross_total(field, best)):
            taxes = [one for one in self._fields if one.concept and one.concept.name == "tax"]
            if taxes and not any(one.pointer in self._leaves for one in taxes):
                finding = f'is followed by a tax, and then by the sum "{self._finder.quote_span(gross[0].span)}"'
                return self._contradict(field, best, gross, finding)
            return build_verdict(label.text, gross)  # The addition may be a suggested tip.
        if not best.reading.is_own and not foreign and (sums := self._rivals.find_later_sum(field, best)):
            return build_verdict(label.text, sums)
        if self._identity.is_cited_date(field, best) and (others := self._list_other_dates(field, occurrences)):
            return build_verdict(label.text, others)
        if self._is_confirmed(field, occurrences, foreign):
            return build_verdict(label.text, self._find_doubts(field, occurrences, identifier))

        labelled = self._finder.find_labelled(field, identifier=identifier)
        if field.is_party_name and any(
            one.reading.is_own and str(leaf.value).startswith(f"{one.value} ") for one in labelled
        ):
            return Verdict(Status.CONFIRMED, label.text)  # The name wraps within its cell.
        rivals = rank_rivals(labelled, occurrences)
        if field.is_party_name:  # The address in an email's From or To header is no alternative to a name.
            rivals = [one for one in rivals if "@" not in str(one.value)]
        if field.concept and (unrounded := [one for one in rivals if is_cash_rounding(best.value, one.value)]):
            rivals = [one for one in rivals if one not in unrounded and one.reading.support is Support.STRONG]
            return build_verdict(label.text, rivals)
        is_supported = support >= Support.WEAK and label.certain and (field.concept or not best.reading.is_partial)
        if not is_supported and (verdict := self._find_contradiction(field, best, foreign, rivals, is_phrase)):
            return verdict
        # A sum still holds if its terms are swapped, so it needs the lexicon's word on that, or a label.
        is_summed = field.pointer in self._sums.summed_pointers and (field.concept or support >= Support.WEAK)
        if is_summed or (not best.value and not rivals):
            return Verdict(Status.CONFIRMED, label.text)
        if support >= Support.WEAK and (field.concept or _is_specific(field, best.reading)):
            return build_verdict(label.text, [one for one in rivals if self._is_peer(field, best, one)])
        if not rivals and self._is_letterhead(field, best):
            return Verdict(Status.CONFIRMED, label.text)
        rivals += self._find_swappable(field, best)
        if is_phrase and not field.concept and not is_issuer_address(field):
            rivals += self._rivals.find_lookalikes(field, best, best.span[0])
        rivals = rank_rivals([*rivals, *self._rivals.find_unlabelled(field, best, identifier)], occurrences)
        is_unsupported = support < Support.WEAK or best.reading.meaning.vague
        if not rivals and is_unsupported and field.field.nullable and not (field.concept or is_phrase):
            return Verdict(Status.UNDECIDED, label.text)  # Its rival is null.
        return build_verdict(label.text, rivals) if rivals or field.is_party_name or not is_phrase else None

    def _is_confirmed(self, field: LabelledField, occurrences: list[Printed], foreign: Printed | None) -> bool:
        """Whether the value needs no comparison with rivals."""
        reading = occurrences[0].reading
        is_strong = reading.support is Support.STRONG and (field.concept or not reading.is_prose)
        if is_strong and (reading.label.certain or not foreign):
            return True
        if reading.support is Support.WEAK and reading.label.certain and field.concept:
            if field.type is ValueType.NUMBER and field.pointer in self._sums.summed_pointers:
                return True
            if field.type is ValueType.DATE and self._identity.follows_number(occurrences[0].span):
                return True
        return self._history.confirms_label(field, self._leaves[field.pointer], occurrences)

    def _find_doubts(self, field: LabelledField, occurrences: list[Printed], identifier: bool) -> list[Printed]:
        """Return the rivals of a value under its own label.

        The label may be qualified, as in "earlier order #", or precede a rate and an amount. Of two numbers under the
        same label, a document's own is the first.
        """
        best, finder = occurrences[0], self._finder
        is_exact, is_rate = best.reading.meaning.exact, finder.is_misread_rate(field, best.span)
        if best.reading.support < Support.STRONG:
            return []
        if finder.has_definitions and field.type is ValueType.TEXT and not (identifier or field.concept):
            return self._find_defined_names(field, occurrences)
        if not is_exact and field is self._identity.date_field:
            return self._list_other_dates(field, occurrences)
        if not (identifier or is_rate or not (is_exact or field.concept)):
            return []
        end = find_line_span(finder.text, best.span[0])[1] if is_exact and not is_rate else len(finder.text)
        rivals = rank_rivals(finder.find_labelled(field, identifier=identifier, end=end), occurrences)
        rivals = [one for one in rivals if one.reading.is_own and self._rivals.is_outside_rows(one)]
        if is_rate:
            return rivals
        if is_exact:
            earlier = (one for one in rivals if one.reading.is_conclusive and one.span < best.span)
            return [one for one in earlier if "number" in stem_phrase(one.reading.label.text)]
        return [one for one in rivals if one.reading.is_conclusive or not field.concept]

    def _list_other_dates(self, field: LabelledField, occurrences: list[Printed]) -> list[Printed]:
        return rank_rivals(self._rivals.find_unlabelled(field, occurrences[0], False), occurrences)

    def _find_defined_names(self, field: LabelledField, occurrences: list[Printed]) -> list[Printed]:
        """A contract defines its parties at the start. Under their labels at the end, their representatives sign."""
        names = self._rivals.find_lookalikes(field, occurrences[0], 0)
        defined = [one for one in names if one.reading.is_own and not self._is_after_colon(one)]
        is_defined = any(normalize_text(one.value) in normalize_text(occurrences[0].value) for one in defined)
        return defined if self._is_after_colon(occurrences[0]) and not is_defined else []

    def _is_after_colon(self, value: Printed) -> bool:
        return ":" in self._finder.text[max(0, value.span[0] - 3) : value.span[0]]

    def _find_swapped(self, field: LabelledField, best: Printed) -> Printed | None:
        """Return the value of the field whose label `best` has, if that value has the label of `field`."""
        for other in self._fields if best.reading.is_foreign and best.reading.is_conclusive else ():
            if other.pointer in best.reading.meaning.strong and (leaf := self._leaves.get(other.pointer)):
                span = self._alignment.spans[other.pointer]
                if (reading := self._finder.read_label(field, span)).is_own and reading.is_conclusive:
                    return Printed(leaf.value, span, reading) if not overlaps(span, best.span) else None
        return None

    def _find_swappable(self, field: LabelledField, best: Printed) -> list[Printed]:
        """Return the values of other text fields that look like `best`, and that no label has confirmed."""
        found = []
        for other in self._fields if field.type is ValueType.TEXT else ():
            if other is field or other.type is not field.type or other.pointer not in self._leaves:
                continue
            value, span = self._leaves[other.pointer].value, self._alignment.spans[other.pointer]
            shape = _compute_shape(str(value))
            if field.is_party_name and other.is_party_name:
                issuer_start = (best.span if field.party and field.party.issuer else span)[0]
                is_alike = "\n" in self._finder.text[:issuer_start].lstrip()  # Otherwise the letterhead decides.
            else:
                is_alike = not other.concept and shape is not None and shape == _compute_shape(str(best.value))
            if is_alike and self._finder.read_label(other, span).support < Support.WEAK:
                found.append(Printed(value, span, self._finder.read_label(field, span)))
        return [one for one in found if self._rivals.is_available(one)]

    def _is_peer(self, field: LabelledField, best: Printed, rival: Printed) -> bool:
        """Whether `rival` has at least as good a label as the weakly labelled `best`."""
        own, other = best.reading, rival.reading
        if field.is_party_name and own.label.text == other.label.text:
            return False  # Another line of the same block.
        is_as_good = (other.support, other.meaning.exact) >= (own.support, own.meaning.exact)
        return (
            is_as_good
            and bool(rival.value)
            and self._rivals.is_available(rival)
            and self._rivals.is_outside_rows(rival)
        )

    def _is_letterhead(self, field: LabelledField, best: Printed) -> bool:
        """Whether the issuer's name is the first company at the top, and no other party's name is in doubt."""
        if (
            not (field.party and field.party.issuer)
            or self._finder.text.count("\n", 0, best.span[0]) >= _LETTERHEAD_LINES
        ):
            return False
        if best.reading.label.text and self._finder.text[: best.span[0]].rstrip(" ")[-1:] not in "\n\t":
            return False  # It follows other words, as in a greeting.
        others = (one.pointer for one in self._fields if one.is_party_name and one is not field)
        is_settled = all(pointer in self.verdicts and not self.verdicts[pointer].rivals for pointer in others)
        # A name without a legal form may be a person's, printed above the company's.
        text, search_end = self._finder.text, best.span[0]
        if not self._finder.vocabulary.lexicon.legal_form.search(text, *best.span):
            for _ in range(_LETTERHEAD_LINES):
                search_end = find_line_span(text, search_end + 1)[1]
        return is_settled and not any(iter_company_names(self._finder, field, search_end))

    def _find_contradiction(
        self, field: LabelledField, best: Printed, foreign: Printed | None, rivals: list[Printed], is_phrase: bool
    ) -> Verdict | None:
        if foreign and field.party and foreign.reading.meaning.party:
            return self._contradict(
                field, foreign, rivals, f'stands under "{foreign.reading.label.text}"', is_proof=True
            )
        if best.reading.support >= Support.WEAK and (field.concept or not best.reading.is_partial):
            return None
        if twin := self._find_twin(field):
            return self._contradict(field, best, rivals, f"is also given as {twin.pointer}", is_proof=True)
        if swapped := self._find_swapped(field, best):
            return self._contradict(field, best, [swapped], f'stands under "{best.reading.label.text}"', is_proof=True)
        certain = [
            one
            for one in rivals
            if one.reading.label.certain and one.value and not self._identity.is_cited_date(field, one)
        ]
        if not field.concept:  # Words of the schema also occur in sentences, where they label nothing.
            certain = [one for one in certain if one.reading.meaning.exact]
        if foreign and certain and (field.type is not ValueType.TEXT or foreign.reading.meaning.exact):
            return self._contradict(field, foreign, certain, f'stands under "{foreign.reading.label.text}"')
        is_siblings = (
            best.reading.is_foreign
            and best.reading.is_keyed
            and best.reading.meaning.exact
            and best.reading.meaning.strong
        )
        if is_siblings and not field.concept and (spare := self._rivals.find_spare_entries(field, best, not is_phrase)):
            return self._contradict(field, best, spare, f'stands under "{best.reading.label.text}"')
        conclusive = [one for one in certain if one.reading.is_conclusive and self._rivals.is_outside_rows(one)]
        if field.concept and field.concept.identifier and best.reading.is_keyed:
            # A label with other words and no "number" may cite another document, as "settles invoice" does.
            conclusive = [
                one
                for one in certain
                if one.reading.is_own and (one.reading.meaning.exact or "number" in stem_phrase(one.reading.label.text))
            ]
        if not field.concept:
            conclusive = [one for one in conclusive if one.reading.is_own and one.reading.is_keyed]
        is_unique = len(conclusive) == 1 or (conclusive and field.concept)
        if not is_unique or (is_phrase and not best.reading.is_keyed) or field.pointer in self._sums.summed_pointers:
            return None
        if _BARE_NUMBER.fullmatch(self._finder.text, *find_line_span(self._finder.text, best.span[0])):
            return None  # OCR may have put it one line away from its label.
        if any(
            find_line_span(self._finder.text, best.span[0])[0] <= one.span[0] < best.span[0]
            and not best.reading.is_keyed
            for one in conclusive
        ):
            return None  # A later column of the labelled line.
        return self._contradict(field, best, conclusive, "does not stand under this field's label")

    def _find_twin(self, field: LabelledField) -> LabelledField | None:
        """Return the field of an opposite party that has the same name."""
        if not field.is_party_name or not field.party:
            return None
        for other in self._fields:
            is_opposite = other.is_party_name and other.party and other.party.issuer != field.party.issuer
            if (
                is_opposite
                and (leaf := self._leaves.get(other.pointer))
                and leaf.value == self._leaves[field.pointer].value
            ):
                return other
        return None

    def _contradict(
        self, field: LabelledField, own: Printed, rivals: list[Printed], finding: str, *, is_proof: bool = False
    ) -> Verdict:
        message = f'"{self._finder.quote_span(own.span)}" {finding}.'
        if rivals and rivals[0].reading.support >= Support.WEAK and not overlaps(own.span, rivals[0].span):
            message += (
                f' Under "{rivals[0].reading.label.text}" the document has "{self._finder.quote_span(rivals[0].span)}".'
            )
        self.problems.append((Problem if is_proof else DisputableProblem)(Reason.VALIDATION, message, field.pointer))
        return build_verdict(own.reading.label.text, rivals, Status.CONTRADICTED)


def _is_specific(field: LabelledField, reading: Reading) -> bool:
    """Whether a weak label says enough. "YTD" alone heads a whole column, and does not locate `ytd_gross`."""
    if reading.meaning.vague or reading.is_prose:
        return False
    stems = field.stems - VAGUE_STEMS - stem_phrase(field.field.unit or "")
    return field.type is not ValueType.NUMBER or stems <= stem_phrase(reading.label.text)


def _compute_shape(value: str) -> str | None:
    """Return one string for all proper names, the character classes of a code, and None for other text."""
    words = value.split()
    if len(words) == 1 and (value.isupper() or value.isdigit()):
        return re.sub(r"[0-9]", "0", re.sub(r"[^\W\d]", "A", value))
    is_name = 1 < len(words) <= _MAX_NAME_WORDS and words[0][0].isupper() and words[-1][0].isupper()
    return "name" if is_name and not any(map(str.isdigit, value)) else None
