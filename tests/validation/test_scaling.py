"""Grounding work, counted in function calls, grows linearly with the row count."""

import cProfile
import pstats

import pytest

from tests.validation.helpers import build_rows, check_grounding

# For each shape: the document's row and the answer's row at an index, and whether the answer is correct.
SHAPES = {
    "wrong description": (
        lambda _: "Blue widget\t1\t5.00\t5.00",
        lambda _: ("Blue gadget", "1", "5.00", "5.00"),
        False,
    ),
    "distinct wrong descriptions": (
        lambda _: "Blue widget  1  5.00  5.00",
        lambda index: (f"Blue widget blue widget {index}x", "1", "5.00", "5.00"),
        False,
    ),
    "description that matches down a column": (
        lambda _: "Widget\t1\t5.00\t5.00",
        lambda index: ("Widget " * 8 + f"no {index}", "1", "5.00", "5.00"),
        False,
    ),
    "wrong amount": (lambda _: "Blue widget 1 5.00 5.00", lambda _: ("Blue widget", "1", "5.00", "15.00"), False),
    "distinct wrong amounts": (
        lambda _: "Blue widget 1 5.00 5.00",
        lambda index: ("Blue widget", "1", "5.00", f"{index + 1}005.00"),
        False,
    ),
    "identical rows": (lambda _: "Blue widget 1 5.00 5.00", lambda _: ("Blue widget", "1", "5.00", "5.00"), True),
}


def count_calls(document_rows, answer_rows):
    text = "\n".join(["Invoice", *document_rows, ""])
    with cProfile.Profile() as profile:
        grounded = check_grounding(text, {"items": build_rows(*answer_rows)})
    return pstats.Stats(profile).total_calls, grounded


@pytest.mark.parametrize("row_count", [500, 5000])
@pytest.mark.parametrize("shape", SHAPES)
def test_calls_per_row_are_bounded(shape, row_count):
    make_document_row, make_answer_row, is_correct = SHAPES[shape]
    indexes = range(row_count)
    call_count, grounded = count_calls(map(make_document_row, indexes), map(make_answer_row, indexes))
    assert (not grounded.problems) == is_correct
    assert call_count < 2_000_000 + 2000 * row_count


def test_correct_answer_in_reverse_order_is_grounded_with_bounded_calls_per_row():
    rows = [(f"Item {index} blue", "1", f"{index}.25", f"{index}.25") for index in range(1, 1501)]
    call_count, grounded = count_calls(map("\t".join, rows), reversed(rows))
    assert grounded.problems == []
    assert call_count < 2_000_000 + 4000 * len(rows)
