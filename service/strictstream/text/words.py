"""Reduces a printed label or a field name to a set of stems, so that the two can be compared."""

import re
import unicodedata
from functools import lru_cache

_ACCENTED = re.compile("[º-ɏḀ-ỿ]")
_WORD = re.compile(r"n[°º]|[^\W\d_]+|#")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
_COMPOUND = re.compile(r"(.{3,}?)(nummer|nr|datum|betrag|bedrag|name|naam)")
_SUFFIX = re.compile(r"(?<=.{4})(?:ing|ions?|ed|es|e)\Z|(?<=.{2}[^s])s\Z")
_SYNONYMS = {
    word: stem
    for stem, words in {
        "number": "# n n° no nr nro num numero nummer id",
        "date": "datum fecha data dated dt",
        "amount": "amt betrag bedrag montant importe importo valor",
        "name": "naam nom nombre nome",
        "reference": "ref referenz referencia riferimento referentie",
        "quantity": "qty",
        "billto": "facturé",  # Without its accent it would be the title "facture".
    }.items()
    for word in (stem, *words.split())
}
_STOP_WORDS = (
    "a an the of in on at is was for your our and or der des die das im und ihre unsere de du la le les en et votre "
    "d l s del el y di della il e da do dos o het van uw"
)
_STOP_WORD_SET = frozenset(_STOP_WORDS.split())

# Stems that give a value's type, and not its meaning.
VAGUE_STEMS = frozenset({"number", "date", "amount", "name", "reference", "valu", "code", "full", "cent"})


def strip_accents(text: str) -> str:
    """Remove the accents of Latin letters. Offsets are preserved."""
    for letter in () if text.isascii() else set(_ACCENTED.findall(text)):
        text = text.replace(letter, unicodedata.normalize("NFKD", letter)[0])
    return text


def list_spellings(stem: str) -> list[str]:
    """Return the strings of which unaccented text contains one if it has a word with `stem`, ignoring the shortest."""
    return [strip_accents(word) for word, synonym in _SYNONYMS.items() if synonym == stem and len(word) > 2] or [stem]


@lru_cache(maxsize=16384)
def stem_word(word: str) -> tuple[str, ...]:
    """Return the stems of a lowercase word: none for a stop word, and two for a compound such as `rechnungsnr`."""
    word = word if word in _SYNONYMS else strip_accents(word)
    if word in _SYNONYMS:
        return (_SYNONYMS[word],)
    if word == "dob":
        return "date", "birth"
    if compound := _COMPOUND.fullmatch(word):
        return *stem_word(compound[1]), _SYNONYMS[compound[2]]
    return () if word in _STOP_WORD_SET else (_SUFFIX.sub("", word),)


@lru_cache(maxsize=4096)
def stem_phrase(phrase: str) -> frozenset[str]:
    words = _WORD.findall(_CAMEL_CASE_BOUNDARY.sub(" ", phrase).lower())
    return frozenset(stem for word in words for stem in stem_word(word))
