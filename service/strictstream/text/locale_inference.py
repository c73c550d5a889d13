"""Infers a text's date order and decimal mark."""

import re
from collections import Counter
from functools import cached_property
from itertools import chain

from strictstream.text.amounts import parse_number
from strictstream.text.date_relations import find_confirmed_orders
from strictstream.text.dates import scan_digit_dates
from strictstream.text.locale_signals import LocaleSignals
from strictstream.text.locales import LocaleFormat

_DECLARED_ORDER = re.compile(r"\b(?:(dd|tt|jj)[-./]mm|(mm)[-./]dd)[-./](?:yy|jj|aa)|\byy(?:yy)?[-./]mm[-./]dd")
_SEPARATED_NUMBER = re.compile(
    r"[0-9](?<![0-9.,/:][0-9])[0-9]*(?:[.,][0-9]+)+(?![0-9/:]|\.[^\w\n\t ]| ?%| ?uhr| ?[ap]m\b)"
)
_ROUND_THOUSANDS = re.compile(r"[0-9]{2,3}[.,][05]00")
# Euros and pounds have two decimals, so "285.000 €" has a thousands separator. A unit price may have three.
_ROUND_PRICE = re.compile(
    r"(?:(?<=[€£])|(?<=[€£] )|(?<![0-9.,])(?=[0-9.,]{6,7} ?€))"
    r"[1-9][0-9]{1,2}(?P<mark>[.,])[0-9]00(?![0-9]|[.,][0-9]| ?€? ?/)"
)
_MIN_MAJORITY_RATIO = 4  # A mark this many times as frequent as the other wins, which tolerates typos and OCR errors.


class InferredLocale:
    """Precedence: the text's unambiguous dates and amounts, then its locale signals, then the configured locale."""

    def __init__(self, folded: str, original: str, locale_format: LocaleFormat | None) -> None:
        self._text = folded
        self._locale_format = locale_format
        self.signals = LocaleSignals(folded, original)

    def select_date_orders(self, separator: str, possible: set[str]) -> set[str]:
        """Return the orders in `possible` that remain plausible for a date with `separator`."""
        if "ymd" in possible and len(possible) > 1 and not self._allows_year_first:
            possible = possible - {"ymd"}
        if len(possible) == 1:
            return possible
        if observed := self._observed_orders.get(separator, set()) & possible:
            return observed  # Two orders if the text is inconsistent; weaker evidence must not override that.
        if declared := self._declared_orders & possible:
            return declared
        # A date with another separator may have another source, such as a print header, so it is only a signal.
        signaled = (possible - {"ymd"}).intersection([self.signals.order, *chain(*self._observed_orders.values())])
        if self.signals.order == "ymd" and "ymd" in possible:
            return {"ymd"}
        if len(signaled) == 1 and (
            self.signals.order or not (self._locale_format or self.signals.suggests_united_states)
        ):
            return signaled
        if self._locale_format and self._locale_format.order in possible:
            return {self._locale_format.order}
        if len(confirmed := self._confirmed_orders & possible) == 1:
            return confirmed
        return {"dmy"} if "ymd" not in possible and self._has_day_first_punctuation(separator) else possible

    def _has_day_first_punctuation(self, separator: str) -> bool:
        """Locales that write dotted dates or a decimal comma put the day first, though some Americans use dots."""
        signals, has_decimal_comma = self.signals, set(self._mark_counts[0]) == {","}
        if separator != ".":
            return has_decimal_comma and signals.has_day_first_signal and not signals.has_mixed_order
        is_foreign = signals.has_day_first_signal and not signals.in_united_states
        return has_decimal_comma or is_foreign or not signals.suggests_united_states

    @cached_property
    def _confirmed_orders(self) -> set[str]:
        return find_confirmed_orders(self._text)

    @cached_property
    def decimal_mark(self) -> str | None:
        """The decimal mark that disambiguates `1.234` and `1,234`, or None if unknown."""
        ranked = self._mark_counts[0].most_common()
        if len(ranked) == 1 or (ranked and ranked[0][1] >= _MIN_MAJORITY_RATIO * ranked[1][1]):
            return ranked[0][0]
        if ranked:
            return None
        if self.signals.decimal_mark:
            return self.signals.decimal_mark
        if self._locale_format:
            return self._locale_format.decimal_mark
        if self.signals.english_without_euros and all("," in number for number in self._mark_counts[1]):
            return "."
        if len(marks := {match["mark"] for match in _ROUND_PRICE.finditer(self._text)}) == 1:
            return "," if "." in marks else "."
        return "." if self.signals.english_dollars and not self._has_thousands_pattern else None

    @cached_property
    def has_integer_amounts(self) -> bool:
        """Whether both marks are thousands separators, as in currencies without minor units."""
        observed, ambiguous_numbers = self._mark_counts
        if observed.total() >= len(ambiguous_numbers) > 0:
            return False
        if self.signals.integer_currency:
            return True
        return (
            not observed
            and not self.decimal_mark
            and self._has_thousands_pattern
            and not self.signals.thousandths_currency
        )

    @cached_property
    def _has_thousands_pattern(self) -> bool:
        """Whether prices resemble 18.000, 25.500 and 43.500, or many resemble 12,727."""
        _, ambiguous_numbers = self._mark_counts
        if len(ambiguous_numbers) >= 5 and all("," in number for number in ambiguous_numbers):
            return True
        return len(ambiguous_numbers) >= 3 and any(map(_ROUND_THOUSANDS.fullmatch, ambiguous_numbers))

    @cached_property
    def _mark_counts(self) -> tuple[Counter[str], list[str]]:
        """The count of unambiguous uses of each decimal mark, and the ambiguous numbers."""
        observed: Counter[str] = Counter()
        ambiguous_numbers = []
        for number, count in Counter(match[0] for match in _SEPARATED_NUMBER.finditer(self._text)).items():
            candidates = parse_number(number)
            if len(candidates) > 1:
                ambiguous_numbers += [number] * count
            # "2.1" is often a version or section number, but "1.325,5" is not.
            elif candidates and (number[-2] not in ".," or ("." in number and "," in number)):
                observed[next(iter(candidates))] += count
        return observed, ambiguous_numbers

    @cached_property
    def _allows_year_first(self) -> bool:
        return (
            self._locale_format is not None and self._locale_format.order == "ymd"
        ) or self.signals.allows_year_first

    @cached_property
    def _observed_orders(self) -> dict[str, set[str]]:
        observed: dict[str, set[str]] = {}
        for match in scan_digit_dates(self._text, 0, len(self._text)):
            orders = set(match.candidates) if self._allows_year_first else set(match.candidates) - {"ymd"}
            if len(orders) == 1:
                observed.setdefault(match.separator, set()).update(orders)
        return observed

    @cached_property
    def _declared_orders(self) -> set[str]:
        if not any(f"mm{separator}" in self._text for separator in "-./"):
            return set()
        return {"dmy" if day else "mdy" if month else "ymd" for day, month in _DECLARED_ORDER.findall(self._text)}
