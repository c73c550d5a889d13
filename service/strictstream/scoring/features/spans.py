"""Candidate spans and features for text fields."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from math import log

from rapidfuzz.fuzz import ratio

from strictstream.core.json_pointer import mask_indexes
from strictstream.schema.fields import Field
from strictstream.scoring.features.labels import build_field_terms
from strictstream.scoring.features.neighbors import NeighborStatistics, build_cell_context, build_span_context
from strictstream.scoring.features.numeric import Candidate
from strictstream.scoring.features.weights import Feature, Features
from strictstream.task.index import DocumentIndex, normalize_text, split_phrases
from strictstream.task.outputs import Encoding, ParsedValue, ValueOption
from strictstream.text.types import Span
from strictstream.validation.grounding.strings import find_string

_MAX_LINES = 6
_LABELLED = re.compile(r"[^\W\d] ?\.? ?[:=#：]")
_LABEL_END = re.compile(r"[:#：]$")
_MAX_LABEL_LENGTH = 30
_SERIAL = re.compile(r"\d{6}|\d{3}[- ]+\d{4}")
_PRICE = re.compile(r"\d[.,]\d{2,3}\b")
_CODE = re.compile(r"\S*\d[^\s,;)]*(?<![.:])")
_WORD = re.compile(r"[^\W\d_]{3}")
_CONTINUATION_MARKS = (",", "&", "-", "/", "，", "、")
_MIN_FUZZY_SCORE = 90  # Out of 100; allows an OCR error.


class SpanCandidates:
    def __init__(self, document: DocumentIndex, statistics: NeighborStatistics, root: Field) -> None:
        self._document = document
        self._folded = document.mentions.folded
        self._statistics = statistics
        self._root = root

    def list_candidates(self, entry: ParsedValue) -> Iterator[Candidate]:
        document, field = self._document, mask_indexes(entry.pointer)
        known = self._collect_known_values(field)
        options = {option.span: option for option in self._iter_options(entry, known)}
        own = entry.option
        if own.value is not None:
            span = own.span or next(find_string(self._folded, own.value, 0, len(self._folded)), None)
            options[span] = own._replace(span=span)
        cell_odds = [
            self._statistics.compute_log_odds(field, Encoding.TEXT, build_cell_context(c.text), of_cells=True)
            for c in document.cells
        ]
        openings: dict[int, Features] = {}
        for span, option in options.items():
            if span is None:
                continue
            start, end = span
            cells = range(document.find_cell(start), document.find_cell(end - 1) + 1)
            if start not in openings:
                openings[start] = self._compute_start_features(entry, start, cells[0])
            features = openings[start] | self._compute_shape_features(span, cells)
            features[Feature.NAMED_CODE] = features[Feature.ONE_CODE] and bool(features.get(Feature.TEXT_NAMED))
            if self._statistics:
                features |= _compute_match_features(normalize_text(option.value), known)
                features[Feature.LINES_PATTERN] = sum(cell_odds[index].pattern for index in cells)
                features[Feature.LINES_WORDS] = sum(cell_odds[index].mean for index in cells)
                features[Feature.WORST_LINE] = min(cell_odds[index].mean for index in cells)
                features[Feature.LINES_WITH_EXAMPLES] = len(cells)
            if entry.row:
                features[Feature.ROW_NUMBER_COUNT] = sum(not _WORD.search(word) for word in option.value.split())
                features[Feature.ROW_WORD_COUNT] = len(_WORD.findall(option.value)) ** 0.5
            yield Candidate(option, features)

    def _collect_known_values(self, field: str) -> dict[str, tuple[str, float]]:
        """Map each neighbor value's normalized text to its printed text and summed similarity."""
        known: dict[str, tuple[str, float]] = {}
        for _, printed, neighbor in self._statistics.list_labels(field):
            if key := normalize_text(printed):
                known[key] = (printed, known.get(key, ("", 0))[1] + neighbor.similarity)
        return known

    def _iter_options(self, entry: ParsedValue, known: dict[str, tuple[str, float]]) -> Iterator[ValueOption]:
        document = self._document
        if entry.row:  # The model selects the rows; only the extent of their text is reranked.
            index = document.find_cell(entry.option.span[0]) if entry.option.span else None
            parts = self._phrases[index] if index is not None else []
            yield from (self._build_copy_option(start, end) for start, _ in parts for _, end in parts if start < end)
            return
        for index, cell in enumerate(document.cells):
            chain = [index]
            while True:
                spans = [document.cells[one][:2] for one in chain]
                yield ValueOption(
                    document.format_pointers(chain), document.join_words(spans), (cell.start, spans[-1][1])
                )
                if len(chain) == _MAX_LINES or len(document.below[chain[-1]]) != 1:
                    break
                chain.append(document.below[chain[-1]][0])
            for start, end in self._phrases[index][1:]:
                yield self._build_copy_option(start, cell.end)
                yield self._build_copy_option(start, end)
                if code := _CODE.match(document.escaped, start):
                    yield self._build_copy_option(*code.span())
            if (bracket := cell.text.rfind(" (")) > 0 and cell.text.endswith(")"):
                yield self._build_pointer_option((cell.start, cell.start + bracket))
        for printed, _ in known.values():
            if span := next(find_string(self._folded, printed, 0, len(self._folded)), None):
                yield self._build_pointer_option(span)

    def _build_copy_option(self, start: int, end: int) -> ValueOption:
        return ValueOption(self._document.escaped[start:end], self._document.join_words([(start, end)]), (start, end))

    def _build_pointer_option(self, span: Span) -> ValueOption:
        """A partial span is spelled as the pointers to its lines, and shares their probability."""
        document = self._document
        cells = range(document.find_cell(span[0]), document.find_cell(span[1] - 1) + 1)
        return ValueOption(document.format_pointers(cells), document.join_words([span]), span)

    @cached_property
    def _phrases(self) -> list[list[Span]]:
        return [
            [(cell.start + low, cell.start + high) for low, high in split_phrases(cell)]
            for cell in self._document.cells
        ]

    def compute_order_features(self, candidate: Candidate, taken: Sequence[Span]) -> Features:
        """`taken` has the spans of earlier fields. Schema order usually follows document order."""
        if (span := candidate.option.span) is None:
            return {}
        find_cell = self._document.find_cell
        previous = max((find_cell(end - 1) + 1 for _, end in taken if end <= span[0]), default=0)
        unnamed = not candidate.features.get(Feature.TEXT_NAMED_EXACTLY)
        return {
            Feature.OVERLAPS_FIELD: any(low < span[1] and span[0] < high for low, high in taken),
            Feature.DISTANCE_FROM_PREVIOUS: unnamed * log(1 + max(find_cell(span[0]) - previous, 0)),
            Feature.FIRST_CELL: unnamed and not taken and not find_cell(span[0]),
        }

    def _compute_start_features(self, entry: ParsedValue, start: int, index: int) -> Features:
        if entry.row:
            return {}
        document, folded = self._document, self._folded
        before = document.escaped[document.cells[index].start : start].rstrip()
        above = document.cells[index - 1].text if index else ""
        after_label = bool(_LABEL_END.search(before or above))
        beside = bool(before) or document.escaped[start - 1 : start] in ("\t", " ")
        label = (before or above).lower()[-_MAX_LABEL_LENGTH:] if beside or after_label else ""
        log_odds = self._statistics.compute_log_odds(
            mask_indexes(entry.pointer), Encoding.TEXT, build_span_context(folded, start, None)
        )
        named = build_field_terms(entry.output, self._root).compute_features(label)
        return {
            Feature.TEXT_NAMED: named[Feature.NAMED],
            Feature.TEXT_NAMED_EXACTLY: named[Feature.NAMED_ALONE] == 1,
            Feature.TEXT_DESCRIBED: after_label and named[Feature.DESCRIBED],
            Feature.TEXT_NEGATED: after_label and named[Feature.NEGATED] and not named[Feature.NAMED],
            Feature.TEXT_LABEL_PATTERN: log_odds.pattern,
            Feature.TEXT_LABEL_WORDS: log_odds.mean,
            Feature.STARTS_INSIDE_LINE: bool(before) and not after_label and not named[Feature.NAMED],
            Feature.STARTS_AFTER_LABEL: after_label,
            Feature.PREVIOUS_LINE_CONTINUES: not before and above.endswith(_CONTINUATION_MARKS),
        }

    def _compute_shape_features(self, span: Span, cells: range) -> Features:
        document = self._document
        text = document.escaped[slice(*span)]
        lines = text.split("\n")
        after = document.escaped[span[1] : document.cells[cells[-1]].end].strip(" .,")
        return {
            Feature.ENDS_INSIDE_LINE: bool(after) and not after.startswith("("),
            Feature.CONTINUES: text.endswith(_CONTINUATION_MARKS) or text.count("(") != text.count(")"),
            Feature.EXTRA_LINES: len(lines) - 1,
            Feature.EXTRA_CONTINUED_LINES: sum(line.rstrip().endswith(_CONTINUATION_MARKS) for line in lines[:-1]),
            Feature.EXTRA_LIST_LINES: sum("," in one and "," in two for one, two in pairwise(lines)),
            Feature.HAS_LABELS: len(_LABELLED.findall(text)),
            Feature.HAS_SERIAL_NUMBERS: len(text.split()) > 1 and bool(_SERIAL.search(text)),
            Feature.HAS_PRICES_OR_DATES: bool(_PRICE.search(text))
            or any(span[0] <= day.start < span[1] for day in document.mentions.dates),
            Feature.LINES_WITHOUT_WORDS: sum(not _WORD.search(line) for line in lines),
            Feature.ONE_CODE: bool(_CODE.fullmatch(text)) and len(text) > 2,
            Feature.LENGTH: log(min(len(text), 80)),
        }


def _compute_match_features(value: str, known: dict[str, tuple[str, float]]) -> Features:
    alike = [(ratio(value, key, score_cutoff=_MIN_FUZZY_SCORE), similarity) for key, (_, similarity) in known.items()]
    return {
        Feature.KNOWN: min(known.get(value, ("", 0))[1], 1),
        Feature.FUZZY_KNOWN: min(
            sum(similarity * (closeness - _MIN_FUZZY_SCORE) / 10 for closeness, similarity in alike if closeness), 1
        ),
    }
