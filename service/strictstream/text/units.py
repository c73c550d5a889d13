"""Unit names from the Unicode CLDR, and conversion through Pint. Both are loaded on first use."""

import re
from functools import cache
from typing import Any

from strictstream.text.normalization import fold_text

LANGUAGES = ("en", "en_GB", "de", "fr", "es", "it", "nl", "pt", "pl", "sv", "da", "cs", "tr", "ru", "ja", "zh")

_DAY = 86_400
# Months and years have no fixed length, so each lists its conventional lengths in seconds.
SECONDS = {
    "millisecond": (0.001,),
    "second": (1,),
    "minute": (60,),
    "hour": (3600,),
    "day": (_DAY,),
    "week": (7 * _DAY,),
    "fortnight": (14 * _DAY,),
    "month": (30 * _DAY, 365 * _DAY / 12),
    "year": (365 * _DAY,),
}
_CLDR_UNITS = {
    "duration": "millisecond second minute hour day week month year",
    "length": "kilometer meter centimeter millimeter mile foot inch yard",
    "mass": "kilogram gram milligram microgram pound ounce tonne stone",
    "area": "square-meter square-foot square-kilometer hectare acre",
    "volume": "liter milliliter centiliter deciliter gallon cubic-meter fluid-ounce cup tablespoon teaspoon",
    "temperature": "celsius fahrenheit",
    "energy": "kilowatt-hour kilocalorie kilojoule",
    "power": "kilowatt watt megawatt horsepower",
    "speed": "kilometer-per-hour mile-per-hour",
    "digital": "megabyte gigabyte terabyte",
}
# Common spellings that the CLDR lacks. They take precedence.
_EXTRA_NAMES = """
    meter:m metre, hour:h hrs, minute:min mins, second:s secs, day:d werktage, year:yrs, fortnight:fortnight,
    month:mo mos, week:wk wks, gram:g, watt:w,
    pound:lbs, kilogram:kgs kilo, tonne:t, liter:l ltr, microgram:mcg µg, megawatt_hour:mwh, kilometer_per_hour:kph,
    square_meter:m2 sqm qm, square_foot:sqft ft2 sf, cubic_meter:m3, inch:" inch, foot:' ft, celsius:c, fahrenheit:f
"""
_DURATION_LANGUAGES = "en de fr es it pt nl pl cs sk sl hr ro hu sv da nb fi et lv lt el bg ru uk tr id vi hi ar he"
# These are more often ordinary words after a number.
_EXCLUDED_NAMES = {"in", "a", "an", "j", "u", "o", "y", "st", "m.", "to", "on", "or", "at", "de", "la", "el", "x", ""}


@cache
def load_unit_names() -> dict[str, str]:
    """Map folded names and symbols, in `LANGUAGES`, to Pint's unit names."""
    from babel import Locale

    groups = (group.strip().split(":") for group in _EXTRA_NAMES.split(","))
    names = {name: unit for unit, spellings in groups for name in spellings.split()}
    for language in LANGUAGES:
        patterns = Locale.parse(language)._data["unit_patterns"]  # Babel has no public accessor for all plural forms.
        for category, units in _CLDR_UNITS.items():
            for unit in units.split():
                widths = patterns.get(f"{category}-{unit}", {})
                for pattern in (pattern for width in ("long", "short") for pattern in widths.get(width, {}).values()):
                    name = " ".join(fold_text(pattern.replace("{0}", "")).split()).rstrip(".")
                    if name not in _EXCLUDED_NAMES and (len(name) > 1 or not name.isascii()):
                        names.setdefault(name, unit.replace("-", "_"))
    return names


@cache
def load_duration_names() -> dict[str, str]:
    """Map the full names of days, weeks, months and years, in `_DURATION_LANGUAGES`, to Pint's unit names."""
    from babel import Locale

    names: dict[str, str] = {}
    for language in _DURATION_LANGUAGES.split():
        patterns = Locale.parse(language)._data["unit_patterns"]
        for unit in ("day", "week", "month", "year"):
            for pattern in patterns[f"duration-{unit}"]["long"].values():
                names.setdefault(fold_text(pattern.replace("{0}", "")).strip(), unit)
    return names


@cache
def list_conversions(source: str, target: str) -> tuple[tuple[float, float], ...]:
    """Return each (factor, offset) that converts `source` to `target`; none if their dimensions differ."""
    if source == target:
        return ((1, 0),)
    if source in SECONDS or target in SECONDS:
        if {source, target} == {"month", "year"}:
            return ((12 if source == "year" else 1 / 12, 0),)
        return tuple((one / other, 0) for one in SECONDS.get(source, ()) for other in SECONDS.get(target, ()))
    source, target = (re.sub("^(square|cubic)_", r"\1 ", unit) for unit in (source, target))
    quantity = _load_registry().Quantity
    if not quantity(1, source).is_compatible_with(target):
        return ()
    zero, one = (quantity(number, source).to(target).magnitude for number in (0, 1))
    return ((one - zero, zero),)


@cache
def _load_registry() -> Any:
    from pint import UnitRegistry

    return UnitRegistry()
