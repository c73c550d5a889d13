"""Names and codes of countries, languages and states. Babel's data is loaded on first use."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from strictstream.text.normalization import fold_text
from strictstream.text.types import Span
from strictstream.text.units import LANGUAGES

_COUNTRY_ALIASES = """
    GB england, GB scotland, GB wales, GB northern ireland, GB great britain, GB britain, GB british, GB u.k,
    GB großbritannien, US united states of america, US u.s, US u.s.a, US american, NL holland, NL dutch, TR turkey,
    CZ czech republic, KR korea, HK hong kong, CI ivory coast, DE german, FR french, ES spanish, IT italian, CH swiss,
    CA canadian, AU australian, IN indian, CN chinese, JP japanese, BR brazilian, MX mexican, IE irish, PL polish
"""
_STATES = {
    "US": """
    AL alabama, AK alaska, AZ arizona, AR arkansas, CA california, CO colorado, CT connecticut, DE delaware,
    DC district of columbia, FL florida, GA georgia, HI hawaii, ID idaho, IL illinois, IN indiana, IA iowa, KS kansas,
    KY kentucky, LA louisiana, ME maine, MD maryland, MA massachusetts, MI michigan, MN minnesota, MS mississippi,
    MO missouri, MT montana, NE nebraska, NV nevada, NH new hampshire, NJ new jersey, NM new mexico, NY new york,
    NC north carolina, ND north dakota, OH ohio, OK oklahoma, OR oregon, PA pennsylvania, PR puerto rico,
    RI rhode island, SC south carolina, SD south dakota, TN tennessee, TX texas, UT utah, VT vermont, VA virginia,
    WA washington, WV west virginia, WI wisconsin, WY wyoming""",
    "CA": """
    AB alberta, BC british columbia, MB manitoba, NB new brunswick, NL newfoundland, NS nova scotia, ON ontario,
    NT northwest territories, NU nunavut, PE prince edward island, QC quebec, QC québec, SK saskatchewan, YT yukon""",
    "AU": """
    NSW new south wales, VIC victoria, QLD queensland, SA south australia, WA western australia, TAS tasmania,
    NT northern territory, ACT australian capital territory""",
    "DE": """
    BW baden-württemberg, BY bayern, BY bavaria, BE berlin, BB brandenburg, HB bremen, HH hamburg, HE hessen,
    MV mecklenburg-vorpommern, NI niedersachsen, NW nordrhein-westfalen, RP rheinland-pfalz, SL saarland, SN sachsen,
    ST sachsen-anhalt, SH schleswig-holstein, TH thüringen""",
}
_WORD = re.compile(r"[a-zà-ɏа-я]+|[^\W\d_]")


class NameTable:
    """Folded names and uppercase abbreviations, each with its canonical codes."""

    def __init__(
        self, names: list[tuple[str, str]], abbreviations: dict[str, str], implied: Sequence[tuple[str, str]] = ()
    ) -> None:
        """`implied` names are evidence of a code in a document, but are not valid values."""
        self._abbreviations = abbreviations
        self._codes: dict[str, set[str]] = {}
        self._by_first_word: dict[str, list[str]] = {}
        self._valid_names = {fold_text(name) for _, name in names}
        for code, name in (*names, *implied):
            self._codes.setdefault(fold_text(name), set()).add(code)
        for name in sorted(self._codes, key=len, reverse=True):
            if first := _WORD.match(name):
                self._by_first_word.setdefault(first[0], []).append(name)

    def resolve_codes(self, value: str) -> set[str]:
        if code := self._abbreviations.get(value.upper()):
            return {code}
        return self._codes[name] if (name := fold_text(value)) in self._valid_names else set()

    def scan_text(self, folded: str, original: str) -> Iterator[tuple[str, Span]]:
        """Yield each code with its span. The longest name wins, and an abbreviation must be in uppercase."""
        end = 0
        for word in _WORD.finditer(folded):
            start = word.start()
            if start < end:
                continue
            for name in self._by_first_word.get(word[0], ()):
                following = folded[start + len(name) : start + len(name) + 1]
                if folded.startswith(name, start) and not (following.isalpha() and following < "\u0500"):
                    end = start + len(name)
                    yield from ((code, (start, end)) for code in self._codes[name])
                    break
            else:
                if code := self._abbreviations.get(original[start : word.end()]):
                    yield code, word.span()


def _parse_pairs(text: str) -> list[tuple[str, str]]:
    return [(code, name) for pair in text.split(",") for code, _, name in [pair.strip().partition(" ")]]


@cache
def load_countries() -> NameTable:
    from babel import Locale
    from babel.core import get_global

    names = [pair for language in LANGUAGES for pair in Locale.parse(language).territories.items() if pair[0].isalpha()]
    aliases = {alias: codes[0] for alias, codes in get_global("territory_aliases").items() if len(alias) == 3}
    abbreviations = {code: code for code, _ in names} | aliases | {"UK": "GB", "UAE": "AE"}
    # A state's name implies its country.
    states = [(country, name) for country, listed in _STATES.items() for _, name in _parse_pairs(listed)]
    return NameTable(names + _parse_pairs(_COUNTRY_ALIASES), abbreviations, states)


@cache
def load_languages() -> NameTable:
    from babel import Locale
    from babel.core import get_global

    names = [
        pair for language in LANGUAGES for pair in Locale.parse(language).languages.items() if len(pair[0]) == 2
    ] + [("zh", "mandarin")]
    aliases = {alias.upper(): code for alias, code in get_global("language_aliases").items() if len(code) == 2}
    return NameTable(names, aliases | {code.upper(): code for code, _ in names})


@cache
def load_states() -> NameTable:
    names = _parse_pairs(",".join(_STATES.values()))
    return NameTable(names, {code: code for code, _ in names})
