"""Split lines of document text into typed table cells."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from strictstream.text.entities import EntityIndex

type CellType = Literal["text", "number", "percent", "date"]

CELL = re.compile(r"[^\s|]+(?:[ \u00a0\u202f][^\s|]+)*")  # Words separated by single spaces.
_SEMICOLON_CELL = re.compile(r"[^;\s](?:[^;]*[^;\s])?")
_WORD = re.compile(r"[^ \t|]+")
_CURRENCY = r"(?:[A-Z]{3}|Rp\.?|[A-Z]{0,2}[^\w\s#-])"
# An optional currency, a number, and an optional currency or unit, such as `Liter(s)`.
_NUMBER = re.compile(rf"[-−(]?(?:{_CURRENCY}\s?)?[-−]?\d[\d\s.,'’]*[-)]?\s?(?:[^\d\s]{{1,7}}(?:\(\w\w?\))?)?")
_NUMBER_SUFFIX = re.compile(r"[^\w\s]{1,2}|[^\W\d]{1,3}\.?")
_DATE = re.compile(r"(?:\S+ ){0,4}\S+")
_MAX_DATE_LETTERS = 14  # A month's name with particles, as in "3 de septiembre de 2026".


@dataclass(frozen=True, slots=True)
class Cell:
    start: int
    end: int
    text: str
    type: CellType = "text"
    candidates: tuple[str, ...] = ()  # Of a number or date, in canonical format; more than one if ambiguous.

    @property
    def numbers(self) -> list[Decimal]:
        return [Decimal(each) for each in self.candidates] if self.type in ("number", "percent") else []


def parse_cell(entities: EntityIndex, start: int, end: int) -> Cell:
    text = entities.text.content[start:end]
    is_short = _DATE.fullmatch(text) and sum(map(str.isalpha, text)) <= _MAX_DATE_LETTERS
    if is_short and (dates := entities.parse_date(text)):
        return Cell(start, end, text, "date", tuple(day.isoformat() for day in dates))
    if _NUMBER.fullmatch(text) and (amounts := entities.parse_amount(text)):
        return Cell(
            start, end, text, "percent" if "%" in text else "number", tuple(format(amount, "f") for amount in amounts)
        )
    return Cell(start, end, text)


def split_delimited(entities: EntityIndex, start: int, end: int) -> list[Cell]:
    """Split the line from `start` to `end` at tabs, pipes and runs of spaces, or else at semicolons."""
    content = entities.text.content
    found = list(CELL.finditer(content, start, end))
    if len(found) == 1 and found[0][0].count(";") > 1:
        found = list(_SEMICOLON_CELL.finditer(content, start, end))
    return [parse_cell(entities, *each.span()) for each in found if any(map(str.isalnum, each[0]))]


def split_undelimited(entities: EntityIndex, start: int, end: int) -> list[Cell]:
    """Split a line with single spaces into an optional leading value, one text cell and the trailing values."""
    words = [parse_cell(entities, *each.span()) for each in _WORD.finditer(entities.text.content, start, end)]
    trailing: list[Cell] = []
    while len(words) > 1:
        # In "Cable 2 m 5 4.00 20.00", the numbers before the quantity belong to the description.
        has_quantity = len(trailing) > 2 and trailing[0].text.isdecimal() and not trailing[1].text.isdecimal()
        if has_quantity and words[-1].type in ("text", "number") and words[-1].text != "%":
            break
        if words[-1].type != "text":
            trailing.insert(0, words.pop())
        elif words[-2].type == "number" and _NUMBER_SUFFIX.fullmatch(words[-1].text):
            suffix = words.pop()
            words[-1] = parse_cell(entities, words[-1].start, suffix.end)
        else:
            break
    leading = [words.pop(0)] if trailing and len(words) > 1 and words[0].type != "text" else []
    if leading and len(words) > 1 and words[0].text in ("x", "×"):
        words.pop(0)
    if not trailing:
        return split_delimited(entities, start, end)
    return [*leading, parse_cell(entities, words[0].start, words[-1].end), *trailing]
