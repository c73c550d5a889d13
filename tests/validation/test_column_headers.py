import pytest

from strictstream.validation.labels.layout import Label, iter_labels_above


@pytest.mark.parametrize(
    "rows", ["lamp  red\t2\tquill\t5.00", "lamp\t\tquill\t5.00", "\tpcs\t\t$\nlamp\t2\tquill\t5.00"]
)
def test_header_is_found_despite_multiline_cells_empty_cells_and_units(rows):
    text = f"item\tquantity\tbuyer\ttotal\n{rows}"
    start = text.index("quill")
    assert list(iter_labels_above(text, (start, start + 5), block=True)) == [Label("buyer", True)]
