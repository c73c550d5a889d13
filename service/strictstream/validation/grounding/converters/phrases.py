"""Finds numbers and dates that running text states in words: "a loss of $5M", "no parking", "yesterday"."""

import re
from collections.abc import Iterable, Iterator
from datetime import date
from decimal import Decimal

from strictstream.text.entities import EntityIndex
from strictstream.text.number_words import WEAK_NUMBERS
from strictstream.text.types import Span
from strictstream.text.words import VAGUE_STEMS, stem_phrase

_LOSS = r"loss|deficit|verlust|fehlbetrag|guthaben|perte|pérdidas?|perdita|prejuízo|verlies|credit balance|in credit"
_DECREASE = r"down|fell|dropped|declined?|decreased?|minus"
_CURRENCY = r"(?:[$€£¥₹]|usd|eur|gbp|chf)? ?"
_NEGATIVE_BEFORE = re.compile(
    rf"(?:(?:{_LOSS})(?: (?:per share|of|was|is|von|de|di|van))*:?[ \t]+(?:{_CURRENCY}[0-9.,]+(?: [a-z]+)?,? or )?|"
    rf"\b(?:{_DECREASE})(?: by| of)? ){_CURRENCY}\Z"
)
NEGATIVE_WORD = re.compile(rf"\b(?:{_LOSS}|{_DECREASE})\b")
_BOTH_SIGNS = re.compile(r"profit|income|gain|gewinn")  # "Profit or loss" gives no sign.
_MAX_PHRASE_LENGTH = 70
_NEGATIONS = ("no", "without", "keine?", "ohne", "sans", "pas de", "sin", "senza", "sem", "geen")
_COUNT_STEMS = VAGUE_STEMS | {"count", "total"}
_MIN_STEM_LENGTH = 3
DAY_OFFSETS = {
    -1: "yesterday|last night|gestern|hier(?= (?:matin|soir))|ayer|ieri|ontem|gisteren",
    0: "today|tonight|this (?:morning|afternoon|evening)|heute|aujourd'hui|hoy|oggi|hoje|vandaag",
    1: "tomorrow|(?<!guten )(?<!heute )(?<!am )morgen|demain|(?<!la )(?<!esta )mañana|domani|amanhã",
}
WEEKDAYS = (
    "monday|montag|lundi|lunes|lunedì|maandag",
    "tuesday|dienstag|mardi|martes|martedì|dinsdag",
    "wednesday|mittwoch|mercredi|miércoles|mercoledì|woensdag",
    "thursday|donnerstag|jeudi|jueves|giovedì|donderdag",
    "friday|freitag|vendredi|viernes|venerdì|vrijdag",
    "saturday|samstag|samedi|sábado|sabato|zaterdag",
    "sunday|sonntag|dimanche|domingo|domenica|zondag",
)
# A weekday before a day of the month belongs to that date.
NO_DATE_AFTER = r"(?!,? (?:[^\W\d]+\.? )?[0-9]{1,2}(?![0-9]*(?::| ?[ap]m)))"
_FUTURE = "by|until|before|due|this|next|coming|bis|nächsten|d'ici|avant|para el|antes del|próximo|entro|uiterlijk"
_PAST = "last|since|letzten|seit|depuis|desde el|pasado|scorso|afgelopen"


def select_negated(text: str, spans: Iterable[Span]) -> Iterator[Span]:
    """Yield those `spans` of unsigned numbers that the preceding words make negative."""
    for start, end in spans:
        phrase = _NEGATIVE_BEFORE.search(text, max(0, start - _MAX_PHRASE_LENGTH), start)
        if phrase and not _BOTH_SIGNS.search(text, max(0, phrase.start() - 12), phrase.start()):
            yield start, end


def find_counted_noun(text: str, value: Decimal, field_name: str, bounds: Span) -> Iterator[Span]:
    """Find a negation, an article or an ambiguous number word before a noun of `field_name`: "due adulti"."""
    words = _NEGATIONS if value == 0 else [word for word, number in WEAK_NUMBERS.items() if number == value]
    stems = sorted(stem for stem in stem_phrase(field_name) - _COUNT_STEMS if len(stem) >= _MIN_STEM_LENGTH)
    if words and stems:
        pattern = re.compile(rf"\b(?:{'|'.join(words)}) (?:{'|'.join(stems)})[a-z]{{0,3}}\b")
        yield from (match.span() for match in pattern.finditer(text, *bounds))


def find_relative_date(mentions: EntityIndex, value: date, bounds: Span) -> Iterator[Span]:
    """Find "yesterday" or "by Friday", counted from the document's first full date, which must precede it."""
    if not mentions.dates or len((first := mentions.dates[0]).candidates) != 1:
        return
    offset = (value - first.candidates[0]).days
    phrases = [DAY_OFFSETS[offset]] if offset in DAY_OFFSETS else []
    if 0 < abs(offset) <= len(WEEKDAYS):
        phrases.append(rf"(?:{_FUTURE if offset > 0 else _PAST}) (?:{WEEKDAYS[value.weekday()]})")
    if phrases:
        pattern = re.compile(rf"\b(?:{'|'.join(phrases)})\b{NO_DATE_AFTER}")
        yield from (match.span() for match in pattern.finditer(mentions.folded, max(first.end, bounds[0]), bounds[1]))
