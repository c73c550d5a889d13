"""Finds numbers in folded text, each with its candidate values. `EntityIndex` selects among the candidates."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import NamedTuple

from strictstream.text.dates import find_covering_date
from strictstream.text.normalization import NO_BREAK_SPACE, find_line_span

MAX_NUMBER_LENGTH = 48  # A longer run of digits is not an amount.

DateTest = Callable[[str, int], object]  # True if a date in the text covers the offset.


class AmountMatch(NamedTuple):
    start: int
    end: int
    candidates: dict[str, Decimal]  # Keyed by the implied decimal mark, or by "" for an integer.
    sign_ambiguous: bool = False
    is_fragment: bool = False


_CURRENCY_SYMBOLS = "$€£¥₹₩₽₺₪₫฿₱₦₴"
_CURRENCY_CODES = (
    "rm|rp|rs|kr|zł|kč|fr|sfr|chf|eur|usd|gbp|myr|idr|inr|aud|cad|nzd|sgd|hkd|jpy|cny|rmb|sek|nok|dkk|pln|czk|zar|aed"
)
_CURRENCY = rf"(?:(?:\b[a-z]{{1,2}})?[{_CURRENCY_SYMBOLS}]|(?<![a-z])(?:{_CURRENCY_CODES})\.?|\br)"
_SPACE = r"[ \u00a0]"
_UNITS = (
    r"x|pcs?|pce|ea|stk?|k?g|mg|[cm]?l|[ckm]?m|h|hrs?|min|kwh|lbs?|oz|ft|t|[kmgt]b|days?|units?|sets?|box|pkt|"
    rf"euros?|{_CURRENCY_CODES}"
)

_NUMBER = re.compile(r"[0-9]+(?:[.,'][0-9]+|\u00a0[0-9]{3}(?![0-9]))*")
_RUN = re.compile(r"[0-9]+(?:[.,'][0-9]+|[ \u00a0][0-9]{3}(?![0-9]))*")
_SPACED_THOUSANDS = re.compile(r"(?<=[0-9]) [0-9]{3}(?![0-9])")
_COMMA_SEPARATED = re.compile(r"(?=.{0,80}\Z)(?:[0-9]+,)*[0-9]+\.[0-9]{2}(?:,[0-9]+(?:\.[0-9]+)?)*")
_CELL = re.compile(r"[0-9.]+")
_MAX_CELL_LENGTH = 20
_WHOLE_CELL = re.compile(r"(?:(?<=[\t\n])|(?<=  ))(?:[0-9]+|[1-9][0-9]{0,2}(?:,[0-9]{3})+)\.[0-9]{2}(?=[\t\n]|  |\Z)")
_PLAIN = re.compile(r"([0-9]+)([.,])([0-9]+)")
_GROUPED = re.compile(
    r"([1-9][0-9]{0,2}(?P<group>[.,' \u00a0])(?:[0-9]{3}(?P=group))*[0-9]{3}|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3})"
    r"(?:(?!(?P=group))([.,])([0-9]+))?"
)
_CURRENCY_BEFORE = re.compile(rf"{_CURRENCY}{_SPACE}{{0,2}}\Z")
_MINUS_BEFORE = re.compile(
    rf"(?:(?<![\w-])|(?<=rm|rp)|(?<=eur|usd|chf|gbp))[-△▲](?P<gap>{_SPACE})?(?:{_CURRENCY}{_SPACE}?)?\Z"
)
_MINUS_AFTER = re.compile(
    rf"(?:{_SPACE}?{_CURRENCY})?(?:-(?![\w{_CURRENCY_SYMBOLS}-])|(?P<loose> -(?=\n|\t|\Z)| ?cr\b))"
)
_BRACKET_BEFORE = re.compile(rf"\( ?(?:{_CURRENCY}{_SPACE}?)?\Z")
_BRACKET_AFTER = re.compile(rf"(?:{_SPACE}?{_CURRENCY})? ?\)(?P<prose>[.,;]| [^\W\d]{{2,}} [^\W\d])?")
_PROSE_BEFORE = re.compile(r"(?:[^\W\d][,:;]? )[^\W\d]+ \Z|, [^\W\d]+ \Z")
_SPELLED_BEFORE = re.compile(r"(?:dollars?|euros?|pounds?|cents?|/100)\s\Z")
_UNIT_AFTER = re.compile(rf"x(?=[0-9]|{_CURRENCY})|(?:{_UNITS})(?![a-z0-9])")
_LETTERS_AFTER = re.compile(r"[a-z]+(?![a-z0-9])")
_TIME_AFTER = re.compile(r" ?(?:[ap]\.?m\b|uhr\b|uur\b|o'clock)")
_PHONE_LABEL = re.compile(
    r"\b(?:t[eé]l|(?:tele)?phone|t[eé]l[eé](?:f[oa]\w+|phone)|fax|mobile?|whatsapp|hotline)\b"
    r"(?:[ .:]{0,3}(?:no|nr|number)\b)?\.? ?[:.]?[ \t]?[+(]{0,2}(?:[0-9]{1,8}[ ()./-]{1,3}){0,6}\Z"
)
_PHONE_OR_IBAN = re.compile(
    r"(?<![\w.,])(?:0[0-9]{1,4}(?: [0-9]{2,8}){2,}|\(?[0-9]{3}\)? [0-9]{3}[ -][0-9]{4}|\+[0-9][0-9 ()-]{8,18}[0-9]|"
    r"\(0[0-9]{1,4}\)[0-9 -]{5,12}[0-9]|[a-z]{2}[0-9]{2}(?: [0-9a-z]{4}){3,7}(?: [0-9]{1,3})?)(?![0-9]|[.,][0-9])"
)
_DIGITS_AHEAD = re.compile(r"[0-9][0-9 ()./-]{5}")


def scan_amounts(text: str, is_in_date: DateTest = find_covering_date) -> Iterator[AmountMatch]:
    """Yield all numbers. A caller that has scanned the dates passes `is_in_date`, to avoid a scan for each integer."""
    for run in _RUN.finditer(text):
        yield from parse_run(text, *run.span(), is_in_date)


def find_runs(text: str, range_start: int, range_end: int) -> list[tuple[int, int]]:
    """Return the span of each run of digits and separators that starts in the range."""
    spans = []
    for run in _RUN.finditer(text, range_start, range_end + MAX_NUMBER_LENGTH + 1):
        if (span := run.span())[0] >= range_end:
            break
        spans.append(span)
    return spans


def parse_run(text: str, start: int, end: int, is_in_date: DateTest = find_covering_date) -> list[AmountMatch]:
    if " " in text[start:end]:
        return list(_split_spaced_run(text, start, end, is_in_date))
    if amount := _parse_amount(text, start, end, is_in_date):
        return [amount]
    if _COMMA_SEPARATED.fullmatch(text[start:end]) and text[start - 1 : start] in (",", "-", "/"):
        return [
            amount
            for cell in _CELL.finditer(text, start, end)
            if (amount := _parse_amount(text, *cell.span(), is_in_date))
        ]
    return []


def find_cell_start(text: str, end: int) -> int | None:
    """Return the start of an amount with a decimal point and two decimals that fills a cell ending at `end`."""
    if text[end - 3 : end - 2] != ".":
        return None
    before = text[max(0, end - _MAX_CELL_LENGTH) : end]
    start = end - len(before) + len(before.rstrip("0123456789.,"))
    return start if (cell := _WHOLE_CELL.match(text, start)) and cell.end() == end else None


def find_run_start(text: str, position: int) -> int:
    """Return the start of the run of digits, separators and spaces that precedes `position`."""
    before = text[max(0, position - 2 * MAX_NUMBER_LENGTH) : position]
    start = position - len(before) + len(before.rstrip("0123456789.,' \u00a0"))
    space = text.rfind(" ", start, position)
    # A space ends the preceding number unless it is a thousands separator.
    if space >= 0 and text[position : position + 1].isdigit() and not _SPACED_THOUSANDS.match(text, space):
        return space + 1
    return start


def parse_number(number: str) -> dict[str, Decimal]:
    if len(number) > MAX_NUMBER_LENGTH:
        return {}
    if number.isdigit():
        return {"": Decimal(number)}
    candidates = {}
    if plain := _PLAIN.fullmatch(number):
        candidates[plain[2]] = Decimal(f"{plain[1]}.{plain[3]}")
        if len(plain[3]) != 3:
            return candidates
    if grouped := _GROUPED.fullmatch(number):
        joined, group, mark, fraction = grouped.groups()
        digits = joined.replace(group or ",", "")
        implied = mark or {",": ".", ".": ","}.get(group or ",", "")
        if group or mark != ",":
            candidates[implied] = Decimal(f"{digits}.{fraction}" if mark else digits)
    return candidates


def has_product(numbers: list[dict[str, Decimal]]) -> bool:
    """Whether some candidate of the last number is the product of two earlier numbers, within 0.01."""
    *factors, products = numbers[-7:]
    return any(
        product and abs(left * right - product) <= Decimal("0.01")
        for index, lefts in enumerate(factors)
        for rights in factors[index + 1 :]
        for left in lefts.values()
        for right in rights.values()
        for product in products.values()
    )


def _split_spaced_run(text: str, start: int, end: int, is_in_date: DateTest) -> Iterator[AmountMatch]:
    """`2 150.00` is one number or a quantity and a price. Yield both unless the line disambiguates it."""
    spans = [number.span() for number in _NUMBER.finditer(text, start, end)]
    # Space-separated groups follow only plain digits, so a number with a separator ends the sequence.
    first = 0
    for index, (range_start, range_end) in enumerate(spans):
        if index + 1 == len(spans) or not text[range_start:range_end].isdigit():
            yield from _join_or_split(text, spans[first : index + 1], is_in_date)
            first = index + 1


def _join_or_split(text: str, spans: list[tuple[int, int]], is_in_date: DateTest) -> Iterator[AmountMatch]:
    start, end = spans[0][0], spans[-1][1]
    joined = _parse_amount(text, start, end, is_in_date) if 1 < len(spans) <= 6 else None
    if joined is None or _is_quantity_and_price(text, spans):
        if 2 < len(spans) <= 6 and joined is None:  # A year or code followed by an amount.
            yield from _join_or_split(text, spans[:1], is_in_date)
            yield from _join_or_split(text, spans[1:], is_in_date)
        else:
            yield from filter(None, (_parse_amount(text, *span, is_in_date) for span in spans))
        return
    yield joined
    fills_cell = text[start - 1 : start] == "\t" and text[end : end + 1] in "\t\n"
    if fills_cell or text[spans[1][0]] == "0" or _has_currency_before(text, start):
        return
    for span in (spans[0], (spans[1][0], end)):
        if fragment := _parse_amount(text, *span, is_in_date):
            yield fragment._replace(is_fragment=True)


def _has_currency_before(text: str, start: int) -> bool:
    sign = _CURRENCY_BEFORE.search(text, max(0, start - 7), start)
    return sign is not None and not text[max(0, sign.start() - 2) : sign.start()].rstrip(" \u00a0")[-1:].isdigit()


def _is_quantity_and_price(text: str, spans: list[tuple[int, int]]) -> bool:
    if len(spans) != 2 or text[spans[1][0]] == "0":
        return False
    range_start, range_end = find_line_span(text, spans[0][0], 60)
    first, second = (parse_number(text[start:end]) for start, end in spans)
    before = [parse_number(number) for number in _RUN.findall(text, range_start, spans[0][0])[-2:]]
    after = [parse_number(number) for number in _RUN.findall(text, spans[1][1], range_end)[:3]]
    return any(has_product([first, second, total]) for total in after) or any(
        has_product([price, first, second]) for price in before
    )


def _parse_amount(text: str, start: int, end: int, is_in_date: DateTest) -> AmountMatch | None:
    number = text[start:end]
    before, after = text[max(0, start - 8) : start], text[end : end + 2]
    if before[-1:] == "." and number.isdigit() and before[-2:-1] in f" \t\n(-{_CURRENCY_SYMBOLS}":
        number, start, before = f"0.{number}", start - 1, before[:-1]
    candidates = parse_number(number)
    if not candidates:
        return None
    if len(candidates) > 1 and after in (",-", ".-", "/-"):  # The dash replaces the decimals.
        candidates = {"": max(candidates.values())}
    is_integer = "" in candidates
    if _is_inside_token(text, start, end, before, after, is_integer):
        return None
    if is_integer and _is_phone_iban_or_date(text, start, end, is_in_date):
        return None
    if len(number) <= 5 and _TIME_AFTER.match(text, end):
        return None
    if "-" in before or "(" in before or not before.isascii() or after.strip(" \n\t0123456789"):
        return _apply_sign(text, AmountMatch(start, end, candidates), is_integer)
    return AmountMatch(start, end, candidates)


def _is_inside_token(text: str, start: int, end: int, before: str, after: str, is_integer: bool) -> bool:
    """Whether the number is part of a longer token, such as an id, a fraction or a time."""
    left, right = before[-1:], after[:1]
    if left and left in "-/:_" and before[-2:-1].isdigit() and (is_integer or left != "-"):
        return True
    if right and right in "-/:_" and after[1:].isdigit() and (is_integer or right == ":"):
        return True
    if right.isdigit() or left.isdigit():
        return True
    if is_integer and left and left in "-/_" and before[-2:-1].isalpha():
        return not before.endswith(("rm-", "rp-", "eur-", "usd-", "chf-", "gbp-"))
    if "a" <= left <= "z":
        times = left == "x" and not before[-2:-1].isalpha()
        label = not is_integer and before[-3:].isalpha()
        sign = _CURRENCY_BEFORE.search(text, max(0, start - 7), start)
        if not (times or label or (sign and not (is_integer and sign[0] == "r"))):
            return True
    return "a" <= right <= "z" and not (
        _UNIT_AFTER.match(text, end) or (not is_integer and _LETTERS_AFTER.match(text, end))
    )


def _is_phone_iban_or_date(text: str, start: int, end: int, is_in_date: DateTest) -> bool:
    """Whether the integer at `start` belongs to a phone number, an IBAN or a date."""
    range_start, range_end = find_line_span(text, start, 48)
    in_digits = _DIGITS_AHEAD.match(text, start) or text[max(0, start - 3) : start].strip(" ()./-")[-1:].isdigit()
    if in_digits and (
        _PHONE_LABEL.search(text, range_start, start)
        or any(phone.start() <= start < phone.end() for phone in _PHONE_OR_IBAN.finditer(text, range_start, range_end))
    ):
        return True
    if end - start not in (1, 2, 4) or (text[start - 1 : start] == "\t" and text[end : end + 1] in "\t\n"):
        return False
    return bool(is_in_date(text, start))


def _apply_sign(text: str, amount: AmountMatch, is_integer: bool) -> AmountMatch:
    start, end, candidates, *_ = amount
    negative = {mark: -value if value else value for mark, value in candidates.items()}
    search_start = max(0, start - 8)
    if minus := _MINUS_BEFORE.search(text, search_start, start):
        # The dash is a separator in "Total - 12.00" and a minus sign in "Discount - 12.00".
        if minus["gap"] and text[minus.start() - 1 : minus.start()] != "\t":
            return amount._replace(sign_ambiguous=True)
        return AmountMatch(minus.start(), end, negative)
    if minus := _MINUS_AFTER.match(text, end):
        if minus["loose"] or (is_integer and text[minus.end() : minus.end() + 1] not in "\t\n"):
            return amount._replace(sign_ambiguous=True)
        return AmountMatch(start, minus.end(), negative)
    if (closing := _BRACKET_AFTER.match(text, end)) and (opening := _BRACKET_BEFORE.search(text, search_start, start)):
        # Parentheses mean a negative amount in accounting, but in prose they repeat a spelled-out number.
        if _SPELLED_BEFORE.search(text, max(0, opening.start() - 9), opening.start()):
            return amount
        prose = closing["prose"] and _PROSE_BEFORE.search(text, max(0, opening.start() - 40), opening.start())
        if prose or (is_integer and NO_BREAK_SPACE not in text[start:end]):
            return amount._replace(sign_ambiguous=True)
        return AmountMatch(opening.start(), closing.end(), negative)
    return amount
