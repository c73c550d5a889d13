from decimal import Decimal

import pytest

from strictstream.text.entities import EntityIndex
from strictstream.text.markup import format_deleted, format_superscript
from strictstream.text.types import Text
from tests.validation.helpers import check_grounding


def list_amounts(text):
    return [candidate for amount in EntityIndex(Text(text)).amounts for candidate in amount.candidates]


@pytest.mark.parametrize(
    ("preceding_text", "raised", "expected", "amount"),
    [
        ("$240", "2", "$240²", "240"),
        ("$240.50", "12", "$240.50¹²", "240.50"),
        ("240", "12", "240¹²", "240"),
        ("$240", "a", "$240^a", "240"),
        ("$24", "95", "$24.95", "24.95"),
        ("$1,024", "95", "$1,024.95", "1024.95"),
        ("€ 1.024", "95", "€ 1.024,95", "1024.95"),
        ("$24.", "95", "$24.95", "24.95"),
        ("24,", "95", "24,95", "24.95"),
        ("75 m", "2", "75 m²", "75"),
    ],
)
def test_superscript_does_not_extend_number(preceding_text, raised, expected, amount):
    assert preceding_text + format_superscript(raised, preceding_text) == expected
    assert list_amounts(f"Total {expected}") == [Decimal(amount)]


def test_ordinal_suffix_is_unchanged():
    assert format_superscript("rd", "3") == "rd"


def test_deleted_text_is_marked_per_cell():
    assert format_deleted(" a b\t2 <3\n") == " <del>a b</del>\t<del>2 ‹3</del>\n"


@pytest.mark.parametrize(
    ("field", "deleted", "live"),
    [("total", "88.00", "66.00"), ("company", "Oak Ltd", "Elm Ltd"), ("date", "2026-03-04", "2026-03-25")],
)
def test_deleted_value_is_not_grounded(field, deleted, live):
    text = f"{field}\t{format_deleted(deleted)}\t{live}"
    assert check_grounding(text, {field: deleted}).problems
    assert not check_grounding(text, {field: live}).problems
