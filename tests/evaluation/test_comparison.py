import random
from decimal import Decimal
from itertools import permutations

import pytest

from strictstream.evaluation.comparison import compare_prediction
from strictstream.evaluation.labels import LabelReader
from strictstream.evaluation.row_matching import match_rows
from strictstream.schema.fields import Field, Kind

ROW = Field("", Kind.OBJECT, fields=(Field("item", Kind.TEXT), Field("amount", Kind.DECIMAL)))
ROOT = Field(
    "",
    Kind.OBJECT,
    fields=(
        Field("text", Kind.TEXT),
        Field("amount", Kind.DECIMAL),
        Field("count", Kind.INTEGER, default=1),
        Field("day", Kind.DATE),
        Field("time", Kind.DATETIME),
        Field("paid", Kind.BOOLEAN),
        Field("language", Kind.CHOICE, choices=("C++", "C#", "plain_text")),
        Field("seller", Kind.OBJECT, fields=(Field("name", Kind.TEXT), Field("city", Kind.TEXT))),
        Field("names", Kind.LIST, item=Field("", Kind.TEXT)),
        Field("rows", Kind.LIST, item=ROW),
        Field("open", Kind.ANY),
    ),
)


def compare_values(expected, data, locale=None):
    reader = LabelReader(locale)
    labels = reader.read_labels(ROOT, expected, "a")
    assert reader.list_warnings() == []
    return compare_prediction(ROOT, labels, data)


def build_rows(*cells):
    return {"rows": [{"item": item, "amount": amount} for item, amount in cells]}


@pytest.mark.parametrize(
    ("field", "label", "actual", "correct"),
    [
        ("text", "Fern & Finch, Ltd.", "FERN&FINCH\nLTD", True),
        ("text", "Straße ５", "STRASSE 5", True),
        ("text", "Caf\u00e9", "Cafe\u0301", True),
        ("text", "5,7 Mill Lane", "5, 7 Mill Lane", True),
        ("text", "DE89 3704", "DE893704", True),
        ("text", 1042, "1042", True),
        ("text", "INV-1042", "INV-1043", False),
        ("text", "007", "7", False),
        ("text", "1.5 kg", "15 kg", False),
        ("text", "112 Mill Lane", "1/12 Mill Lane", False),
        ("text", "कील", "कुल", False),
        ("text", "$", "€", False),
        ("text", "-", None, False),
        ("text", "Fern", "Fern Ltd", False),
        ("text", None, None, True),
        ("text", None, "Fern", False),
        ("text", "Fern", None, False),
        ("amount", "12.50", "12.5", True),
        ("amount", Decimal("0.1"), 0.1, True),
        ("amount", "$1,234.50", "1234.5", True),
        ("amount", "1.234,50", "1234.5", True),
        ("amount", "12.50", "-12.50", False),
        ("amount", "12.50", "12.51", False),
        ("amount", "12.50", "twelve", False),
        ("amount", "1", True, False),
        ("amount", "0", None, False),
        ("amount", None, "0", False),
        ("count", None, 1, True),
        ("count", None, 2, False),
        ("day", "3 March 2020", "2020-03-03", True),
        ("day", "2020-03-04", "2020-04-03", False),
        ("time", "2020-03-04T10:00:00+01:00", "2020-03-04T09:00:00Z", True),
        ("paid", "Yes", True, True),
        ("paid", False, None, False),
        ("paid", None, False, False),
        ("language", "Plain text", "plain_text", True),
        ("language", "C++", "C#", False),
        ("seller", None, {"name": None, "city": None}, True),
        ("seller", None, {"name": "Fern", "city": None}, False),
        ("seller", {"name": "Fern"}, {"name": "fern", "city": "not labelled"}, True),
        ("seller", {"name": "Fern"}, "Fern", False),
        ("names", ["Fern", "Finch"], ["finch", "fern"], True),
        ("names", ["Fern"], ["Fern", "Fern"], False),
        ("names", [], None, True),
        ("names", None, [], True),
        ("names", None, ["Fern"], False),
        ("names", [], "Fern", False),
        ("open", {"a": [1, "x"]}, {"a": ["X", 1.0]}, True),
        ("open", {"a": 1}, {"a": 2}, False),
    ],
)
def test_values_are_compared_by_their_kind(field, label, actual, correct):
    comparisons = compare_values({field: label}, {field: actual})
    assert comparisons
    assert all(item.correct for item in comparisons) is correct


def test_unlabelled_key_is_not_scored():
    assert [item.field for item in compare_values({"text": "a"}, {"text": "a", "amount": "9"})] == ["/text"]


def test_missing_prediction_fails_null_labels():
    assert [item.correct for item in compare_values({"text": None, **build_rows(("tea", "2"))}, None)] == [False] * 3


def test_wrong_cell_counts_once_regardless_of_row_order():
    comparisons = compare_values(
        build_rows(("tea", "2"), ("bun", "3"), ("jam", "4")), build_rows(("jam", "4"), ("tea", "9"), ("bum", "3"))
    )
    assert [(item.pointer, item.actual) for item in comparisons if not item.correct] == [
        ("/rows/1/amount", "9"),
        ("/rows/2/item", "bum"),
    ]
    assert len(comparisons) == 6


def test_missing_and_extra_rows_count():
    two, one = build_rows(("tea", "2"), ("bun", "3")), build_rows(("bun", "3"))
    assert [item.note for item in compare_values(two, one) if not item.correct] == ["missing row"] * 2
    assert [(item.pointer, item.note) for item in compare_values(one, two) if not item.correct] == [
        ("/rows/0/item", "extra row"),
        ("/rows/0/amount", "extra row"),
    ]


def test_partially_labelled_rows_match():
    expected = {"rows": [{"item": "tea"}, {"item": "tea", "amount": "2"}]}
    assert all(item.correct for item in compare_values(expected, build_rows(("tea", "2"), ("tea", "3"))))


def test_row_matching_is_optimal():
    rng = random.Random(1)
    for _ in range(300):
        one, other = (
            [frozenset((cell, rng.randrange(3)) for cell in range(4)) for _ in range(rng.randint(0, 5))]
            for _ in range(2)
        )
        pairs = match_rows(one, other)
        short, long = sorted((one, other), key=len)
        best = max(
            sum(map(len, map(frozenset.intersection, short, order, strict=False)))
            for order in permutations(long, len(short))
        )
        assert len(set(pairs.values())) == len(short)
        assert sum(len(one[a] & other[b]) for a, b in pairs.items()) == best


@pytest.mark.parametrize(
    ("label", "warning"),
    [
        ({"amuont": "1"}, "/amuont names no field of the schema (did you mean amount?)"),
        ({"amount": "n/a"}, "/amount is not a number"),
        ({"amount": "1,234"}, "/amount is not a number"),
        ({"day": "03/04/2026"}, "/day is not a date"),
        ({"language": "C"}, "/language is not one of the field's choices"),
        ({"rows": "tea"}, "/rows is not a list"),
        ({"rows": [{"thing": "tea"}]}, "/rows/*/thing names no field"),
        ({"seller": "Fern"}, "/seller is not an object"),
    ],
)
def test_unscorable_label_is_dropped_with_warning(label, warning):
    reader = LabelReader()
    assert reader.read_labels(ROOT, {"text": "a"} | label, "case-7") == {"text": "a"}
    [message] = reader.list_warnings()
    assert warning in message
    assert "case-7" in message


def test_locale_resolves_ambiguous_label():
    assert compare_values({"day": "03/04/2026"}, {"day": "2026-04-03"}, "en_GB")[0].correct
