"""Reads the term that a contract defines after a value, as in `Ann Lee, of Leeds, hereinafter the "Tenant"`."""

import re

from strictstream.text.keywords import KeywordPattern
from strictstream.text.types import Span
from strictstream.validation.labels.layout import HONORIFIC, Label

_MAX_DISTANCE = 250  # Characters from a name to its definition.
_TERM = r"[^\W\d]{2,24}(?: [^\W\d]{2,24}){0,2}"
_QUOTED = rf"""["'«»„「] ?(?P<quoted>{_TERM}) ?["'«»」]"""
_MARKER = (
    r"herein(?:after)?|hereafter|ci-après|nachfolgend|nachstehend|im folgenden|en adelante|en lo sucesivo|di seguito|"
    r"hierna|doravante|adiante|nedan|heretter|herefter|jäljempänä|zwan\w+ dalej|dále jen|далее|bundan (?:sonra|böyle)"
)
_MARKERS = KeywordPattern(rf'{_MARKER}|以下|\((?:the )?"')
_VERB = (
    r"referred to as|called|d[eé]nomm[eé]\S*|désigné\S*|appelé\S*|denominad\w+|denominat\w+|designad\w+|kallad\w*|"
    r"kalt|kaldet|te noemen|genoemd|jako|als|como|auch"
)
_ADJACENT = re.compile(
    rf"""\.?(?:, an? [^()\n]{{1,60}})?,? \((?:[a-zäè-]+ ){{0,5}}(?:{_QUOTED}|(?P<bare>[^\W\d]{{4,20}}))\)|"""
    rf" ?(?P<honorific>{HONORIFIC})"
)
_DEFINITION = re.compile(
    rf"(?:\b(?:{_MARKER})[ ,:-]+(?:(?:{_VERB}) )?|以下|\((?=(?:the )?\"))(?:\w{{1,3}} )?"
    rf"(?:{_QUOTED}|(?:l')?(?P<bare>{_TERM}?)(?= genannt| ?[,.;)\n-]|\Z))"
)
_CLAUSE_END = re.compile(r"\n\n|[a-z]{5}\. |;|\b(?:and|et|und|y|och) (?![^\n,(]{0,30}\b(?:ltd|inc|llc|gmbh)\b)")
_REPRESENTATIVE = re.compile(r"\b(?:by|par|durch|por|przez|door|da|av) (?:\S{1,9} )?\Z")


def has_definitions(text: str) -> bool:
    return _MARKERS.search(text) is not None


def read_right_label(text: str, span: Span, *, is_name: bool) -> Label | None:
    """Return the defined term, or the honorific that marks an addressee. Only a name's definition may be distant."""
    if term := _ADJACENT.match(text, span[1]):
        return Label(term["quoted"] or term["bare"] or term["honorific"], True)
    if not is_name or not text.startswith((",", " ", ".", "\n", "("), span[1]):
        return None
    term = _DEFINITION.search(text, span[1], span[1] + _MAX_DISTANCE)
    if not term or _CLAUSE_END.search(text, span[1], term.start()):
        return None
    if _REPRESENTATIVE.search(text, max(0, span[0] - 20), span[0]):
        return None
    return Label(term["quoted"] or term["bare"], True)
