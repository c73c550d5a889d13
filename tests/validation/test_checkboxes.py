import pytest

from strictstream.schema.fields import Field, Kind
from strictstream.validation.checkboxes import iter_contradictions, parse_checkboxes

ROOT = Field(
    "root",
    Kind.OBJECT,
    fields=(Field("mode", Kind.CHOICE, choices=("air", "sea_freight")), Field("is_insured", Kind.BOOLEAN)),
)


def list_paths(text, mode, is_insured):
    data = {"mode": mode, "is_insured": is_insured}
    return [problem.path for problem in iter_contradictions(ROOT, data, parse_checkboxes(text))]


@pytest.mark.parametrize(
    "text",
    [
        "Mode\t[ ] Air\t[x] Sea freight\nInsured\t[x]",
        "Mode: ☐ Air ☒ Sea freight\n☑ Insured",
        "Mode: Air [ ] Sea freight [x]\nInsured: [x]",
        "Air\t[ ]\tSea freight\t[x]\n[x]\tInsured?",
    ],
)
def test_values_must_match_checkboxes(text):
    assert list_paths(text, "sea_freight", True) == []
    assert list_paths(text, "air", False) == ["/mode", "/is_insured"]


@pytest.mark.parametrize("text", ["Mode [x] Air [ ] Sea", "[ ] Air\n[x] Air", "Insured\t[ ] Yes\t[x] No"])
def test_ambiguous_label_contradicts_nothing(text):
    assert list_paths(text, "air", False) == list_paths(text, "air", True) == []
