"""Converts dates between the form that a document prints, which the model copies, and ISO 8601."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from strictstream.schema.fields import Field, Kind
from strictstream.text.dates import scan_dates
from strictstream.text.entities import EntityIndex
from strictstream.text.normalization import fold_text
from strictstream.validation.grounding.converters.periods import parse_partial_date
from strictstream.validation.grounding.converters.yearless import parse_yearless_date

_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_TIME = re.compile(r"(?:\b\w{1,3} |t)?[0-9]{1,2}[:h][0-9]{2}(?::[0-9.]+)?(?: ?[ap]\.?m\b)?(?:z|[+-][0-9:]{4,5})?")
# One word may accompany a date, such as a weekday. More could change its meaning: "two weeks after 3 May 2024".
_NEUTRAL_TEXT = re.compile(r"\W*(?:[^\W\d\u2e80-\ud7ff]{1,13}|[\u2e80-\ud7ff]{1,3})?\W*")


def parse_printed_dates(root: Field, data: Any, mentions: EntityIndex) -> Any:
    """Return `data` with ISO dates. Other text is left for validation, and an ambiguous date for grounding."""

    def parse_date(field: Field, value: str) -> str:
        if _ISO_DATE.fullmatch(value):
            return value
        if field.unit == "partial_date" and (first_day := parse_partial_date(value)):
            return first_day.isoformat()
        if completed := parse_yearless_date(mentions, value):
            return completed.isoformat()
        folded = fold_text(value)
        matches = scan_dates(folded, 0, len(folded))
        if len(matches) != 1:
            return value
        remainder = _TIME.sub(" ", f"{folded[: matches[0].start]} {folded[matches[0].end :]}")
        candidates = mentions.parse_date(value) if _NEUTRAL_TEXT.fullmatch(remainder) else ()
        return candidates[0].isoformat() if candidates else value

    return _map_dates(root, data, parse_date)


def format_printed_dates(root: Field, data: Any, mentions: EntityIndex) -> Any:
    """Return `data` with each ISO date that the document holds in its printed form."""

    def format_date(_: Field, value: str) -> str:
        entity = next((entity for entity in mentions.dates if value in map(str, entity.candidates)), None)
        return " ".join(mentions.text.content[entity.start : entity.end].split()) if entity else value

    return _map_dates(root, data, format_date)


def _map_dates(field: Field, value: Any, convert: Callable[[Field, str], str]) -> Any:
    if not _has_date(field):
        return value
    if field.kind is Kind.DATE:
        return convert(field, value) if isinstance(value, str) else value
    if field.item:
        return [_map_dates(field.item, item, convert) for item in value] if isinstance(value, list) else value
    if not isinstance(value, dict):
        return value
    return value | {
        inner.name: _map_dates(inner, value[inner.name], convert) for inner in field.fields if inner.name in value
    }


@cache
def _has_date(field: Field) -> bool:
    return field.kind is Kind.DATE or any(map(_has_date, (field.item,) if field.item else field.fields))
