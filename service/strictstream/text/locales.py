"""Date, number and currency data from the Unicode CLDR.

Loading forty languages through Babel would block a worker, so their names are precomputed in `locales.json`.
`python -m strictstream.text.locales` regenerates that file.
"""

import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from strictstream.core.errors import SettingsError
from strictstream.text.normalization import fold_text

Order = Literal["dmy", "mdy", "ymd"]

# The Indic scripts and Thai, with their vowel signs, which `\w` does not match. Folded text has only ASCII digits.
ABUGIDA_CHARACTER = r"[\u0900-\u0963\u0970-\u0e4e]"

_TABLES = Path(__file__).with_suffix(".json")
_MONTH_LANGUAGES = (
    "en en_GB de de_AT fr es pt it nl sv da nb fi is pl cs sk sl hr sr sr_Latn hu ro bg el tr ru uk lt lv et ca id "
    "ms fil af sw he ar hi mr bn gu ta te th"
)
_CURRENCY_LANGUAGES = "en de fr es pt it nl"


@dataclass(frozen=True, slots=True)
class LocaleFormat:
    """One locale's date order, decimal mark, month names and currency codes."""

    order: Order
    decimal_mark: str
    months: dict[str, list[int]]
    currencies: tuple[str, ...]


@cache
def load_locale_format(locale: str) -> LocaleFormat:
    from babel import Locale, UnknownLocaleError
    from babel.numbers import get_decimal_symbol, get_territory_currencies

    try:
        parsed = Locale.parse(locale.replace("-", "_"))
    except (UnknownLocaleError, ValueError) as error:
        raise SettingsError(f"The locale {locale!r} is unknown. Use an identifier such as en_GB or de_DE.") from error
    pattern = parsed.date_formats["short"].pattern
    first = min("dMy", key=pattern.index)
    return LocaleFormat(
        order="dmy" if first == "d" else "mdy" if first == "M" else "ymd",
        decimal_mark=get_decimal_symbol(parsed),
        months=_collect_month_names([str(parsed)]),
        currencies=tuple(get_territory_currencies(parsed.territory)) if parsed.territory else (),
    )


@cache
def load_locale_tables() -> dict[str, Any]:
    """`months` and `english_months` map names to numbers; `currencies` and `countries` map codes to names."""
    loaded: dict[str, Any] = json.loads(_TABLES.read_bytes())
    return loaded


def build_locale_tables() -> dict[str, Any]:
    return {
        "english_months": _collect_month_names(["en", "en_GB"]),
        "months": _collect_month_names(_MONTH_LANGUAGES.split()),
        "currencies": _collect_currency_names(),
        "countries": _collect_countries(),
    }


def _collect_month_names(languages: list[str]) -> dict[str, list[int]]:
    from babel.dates import get_month_names

    names: dict[str, set[int]] = {}
    for language in languages:
        for width in ("wide", "abbreviated"):
            for context in ("format", "stand-alone"):
                for number, name in get_month_names(width, context, language).items():
                    for spelling in (name, f"ב{name}") if language.startswith("he") else (name,):  # "In May".
                        names.setdefault(fold_text(spelling).rstrip("."), set()).add(number)
    return {name: sorted(numbers) for name, numbers in sorted(names.items()) if _is_distinctive(name)}


def _is_distinctive(month_name: str) -> bool:
    """Two letters of an alphabet are usually a common word, but an abugida writes whole month names with two."""
    min_length = 2 if re.match(ABUGIDA_CHARACTER, month_name) else 3
    return len(month_name) >= min_length and " " not in month_name


def _collect_currency_names() -> dict[str, list[str]]:
    from babel.core import get_global
    from babel.localedata import exists
    from babel.numbers import get_currency_name, get_currency_symbol

    names: dict[str, set[str]] = {}
    for territory, history in get_global("territory_currencies").items():
        for code in (code for code, _, ended, tender in history if tender and not ended):
            languages = get_global("territory_languages").get(territory, {})
            official = [language for language, info in languages.items() if info["official_status"]]
            local_locales = filter(exists, (f"{language}_{territory}" for language in official))
            for locale in [*_CURRENCY_LANGUAGES.split(), *local_locales]:
                spellings = [get_currency_name(code, count, locale) for count in (1, 2)]
                for spelling in (*spellings, get_currency_symbol(code, locale)):
                    names.setdefault(code, set()).add(fold_text(spelling).strip(" ."))
    return {code: sorted(found - {code.lower()}) for code, found in sorted(names.items())}


def _collect_countries() -> dict[str, list[str]]:
    from babel import Locale
    from babel.numbers import get_territory_currencies

    countries: dict[str, list[str]] = {}
    for territory, name in sorted(Locale("en").territories.items()):
        for code in get_territory_currencies(territory):
            countries.setdefault(code, []).append(fold_text(name).split(" sar ")[0])
    return countries


if __name__ == "__main__":
    _TABLES.write_text(
        json.dumps(build_locale_tables(), ensure_ascii=False, separators=(",", ":")) + "\n", encoding="utf-8"
    )
