"""Finds a currency by its code, name or symbol."""

import re
from collections.abc import Iterator
from functools import cache

from strictstream.text.entities import EntityIndex
from strictstream.text.locales import load_locale_tables
from strictstream.text.types import Span
from strictstream.validation.grounding.strings import find_occurrences

# Default currencies for shared symbols.
_DEFAULT_CODES = {"$": {"USD"}, "£": {"GBP"}, "¥": {"JPY", "CNY"}, "kr": {"SEK", "NOK", "DKK", "ISK"}, "rs": {"INR"}}
_DEFAULT_CODES |= {"dollar": _DEFAULT_CODES["$"], "dollars": _DEFAULT_CODES["$"], "pounds": _DEFAULT_CODES["£"]}
# Common symbols and names that CLDR lacks.
_EXTRA_NAMES = {
    "USD": ["us$", "u.s. dollars", "united states dollars"],
    "GBP": ["sterling", "pounds"],
    "CAD": ["c$"],
    "SGD": ["s$"],
    "INR": ["rs", "rupees"],
    "CHF": ["fr", "sfr", "franken"],
    "JPY": ["円", "yen"],
    "CNY": ["元", "rmb", "yuan"],
    "KRW": ["원"],
    "MYR": ["ringgit"],
    "IDR": ["rupiah"],
    "TRY": ["tl"],
}
_LOCAL_TERMS = {"AUD": ["abn"], "CAD": ["hst", "qst"], "SGD": ["uen"], "MXN": ["rfc"]}
# These, like "r" and "kr", match only next to a number or after a label.
_AMBIGUOUS_CODES = {
    "all",
    "try",
    "top",
    "cup",
    "mad",
    "pen",
    "cad",
    "bob",
    "sos",
    "gel",
    "rub",
    "cop",
    "php",
    "mop",
    "ron",
}
_COUNTRY_BEFORE = re.compile(r"(?<![a-z])[a-z]{1,3}\Z")
_OTHER_DOLLAR = re.compile(r"\$(?:(?<=\b[acs]\$)|(?<=\b(?:ca|au|nz|hk|mx)\$))")
_OTHER_DOLLAR_NAME = re.compile(r" dollar(?<=(?:dian|lian|pore|land|kong) dollar)")
_BESIDE_BEFORE = re.compile(r"(?:[0-9][.,-]{0,2}\s?|\(|\bin |[:\t>] ?\"?|currency\s)\Z")
_BESIDE_AFTER = re.compile(r"\.?\s{0,2}-?[0-9]")


def find_currency(mentions: EntityIndex, value: str, low: int, high: int) -> Iterator[Span]:
    code = value.upper()
    yield from _find_name(mentions, code, code.lower(), low, high)
    for name in _load_names().get(code, ()):
        for span in _find_name(mentions, code, name, low, high):
            if not _is_symbol_of(mentions, name, code, span[0]):
                break
            yield span


def find_codes_at(mentions: EntityIndex, low: int, high: int) -> list[str]:
    """Return the currencies that a code, name or symbol between `low` and `high` can denote."""
    return [code for code in _load_names() if any(find_currency(mentions, code, low, high))]


def find_other_currency(mentions: EntityIndex, code: str) -> Iterator[Span]:
    """Yield the codes, names and symbols of currencies that cannot denote `code`, except short words."""
    for other in _load_names():
        for start, end in find_currency(mentions, other, 0, len(mentions.folded)):
            name = mentions.folded[start:end]
            if name not in _load_names().get(code, ()) and not (len(name) < 3 and name.isalpha()):
                yield start, end


def _find_name(mentions: EntityIndex, code: str, name: str, low: int, high: int) -> Iterator[Span]:
    text = mentions.folded
    for start in find_occurrences(text, name, low, high) if name else ():
        end = start + len(name)
        before, after = text[start - 1 : start], text[end : end + 1]
        if (name[0].isalpha() and "a" <= before <= "z") or (name[-1].isalpha() and "a" <= after <= "z"):
            continue
        if name == "$" and _COUNTRY_BEFORE.search(text, max(0, start - 4), start):
            continue
        plain = name not in _AMBIGUOUS_CODES and (name == code.lower() or len(name) > 3 or not name.isalpha())
        if plain or _BESIDE_AFTER.match(text, end) or _BESIDE_BEFORE.search(text, max(0, start - 12), start):
            yield start, end


def _is_symbol_of(mentions: EntityIndex, name: str, code: str, position: int) -> bool:
    """Whether the shared symbol `name` can denote `code` at `position`."""
    codes = _index_codes_by_name()[name]
    if len(codes) == 1:
        return True
    text, original = mentions.folded, mentions.text.content
    alternatives = (alternative for alternative in codes if alternative != code and alternative in original)
    if any(any(_find_name(mentions, alternative, alternative.lower(), 0, len(text))) for alternative in alternatives):
        return False
    if code == "USD" and (_OTHER_DOLLAR.search(text) or _OTHER_DOLLAR_NAME.search(text)):
        return False
    local = codes.intersection(mentions.locale_format.currencies) if mentions.locale_format else set()
    if code in local:
        return True
    if code not in _DEFAULT_CODES.get(name, ()):
        return _has_country_term(text, code)
    if local or (
        code == "USD" and any(_has_country_term(text, alternative) for alternative in ("AUD", "CAD", "NZD", "SGD"))
    ):
        return _has_country_term(text, code) or (
            code == "USD" and mentions.infer_locale_at(position).signals.in_united_states
        )
    return True


def _has_country_term(text: str, code: str) -> bool:
    return any(
        not text[start - 1 : start].isalpha() and not text[start + len(term) : start + len(term) + 1].isalpha()
        for term in (*load_locale_tables()["countries"].get(code, ()), *_LOCAL_TERMS.get(code, ()))
        for start in find_occurrences(text, term, 0, len(text))
    )


@cache
def _load_names() -> dict[str, list[str]]:
    """Return each currency's symbols and names, shortest first."""
    names = {
        code: {*listed, *_EXTRA_NAMES.get(code, ())} for code, listed in load_locale_tables()["currencies"].items()
    }
    for listed in names.values():
        if any(name.endswith(" dollar") for name in listed):
            listed |= {"$", "dollar", "dollars"}
    return {code: sorted(listed, key=lambda name: (len(name), name)) for code, listed in names.items()}


@cache
def _index_codes_by_name() -> dict[str, set[str]]:
    codes: dict[str, set[str]] = {}
    for code, names in _load_names().items():
        for name in names:
            codes.setdefault(name, set()).add(code)
    return codes
