"""A value with a sign, note or token that no sample has beside it goes to the model."""

import pytest
from pydantic import BaseModel

from strictstream.schema import load_schema
from strictstream.templates.layout import Layout, ParsedSample
from strictstream.templates.page import Page
from strictstream.templates.values import Abstention, build_data

NAMES = ["Ada Okafor", "Jon Weiss", "Mira Patel", "Eva Novak", "Tom Berg"]
PRODUCTS = ["Rope", "Cleat", "Fender", "Anchor", "Pump", "Winch"]
NUMBER_FORMATS = [
    *("<{}", "> {}", "~{}", "≤{}", "±{}", "<\t{}", "({})", "[{}]", "{}?", "{}*", "{}\t*", "{}¹", "{}†", "{}+", "{}-"),
    *("{} + 2", "{}-97", "{} - 97", "{} / 97", "{} 97", "{} CR", "{} DR", "{}\tDR", "{} max"),
]
TEXT_FORMATS = ["{} (late)", "{} [void]", "{} / Olga Lind", "{} c/o Olga Lind", "{} - Late", "{}*", "{}?", "{} or Olga"]


class Consignment(BaseModel):
    recipient: str
    pallet_count: int


class Row(BaseModel):
    product: str
    weight: float


class PackingList(Consignment):
    rows: list[Row]


def build_document(number, separator, **formats):
    def format_value(name, value):
        return formats.get(name, "{}").format(value)

    rows = [{"product": PRODUCTS[number + index], "weight": 10.5 + number + index} for index in range(2)]
    data = {"recipient": NAMES[number], "pallet_count": 2 + number, "rows": rows}
    lines = [
        "Packing list\nThe goods on this list are insured.",
        f"Recipient:{separator}{format_value('recipient', data['recipient'])}",
        f"Number of pallets loaded:{separator}{format_value('pallet_count', data['pallet_count'])}",
        f"Product{separator}Weight",
        *(separator.join(format_value(*item) for item in row.items()) for row in rows),
        "End of list",
    ]
    return "\n".join(lines), data


def learn_layout(model, separator, **formats):
    """Return a function that gives the data of a text, or None if the template abstains."""
    root = load_schema(f"{__name__}:{model.__name__}").root
    documents = [build_document(number, separator, **formats) for number in range(4)]
    layout = Layout(root, [ParsedSample(root, Page(text), data, False) for text, data in documents])

    def extract_data(text):
        try:
            reading = layout.read_page(Page(text))
        except Abstention:
            return None
        return None if reading.doubt else build_data(root, reading.values)

    return extract_data


@pytest.mark.parametrize("separator", [" ", "\t"])
@pytest.mark.parametrize(
    ("model", "name", "formats"),
    [
        (Consignment, "pallet_count", NUMBER_FORMATS),
        (Consignment, "recipient", TEXT_FORMATS),
        (PackingList, "pallet_count", NUMBER_FORMATS),
        (PackingList, "weight", NUMBER_FORMATS),
        (PackingList, "product", TEXT_FORMATS),
    ],
)
def test_value_with_an_unknown_mark_goes_to_the_model(model, name, formats, separator):
    extract_data = learn_layout(model, separator)
    text, expected = build_document(4, separator)
    assert extract_data(text) == {field: expected[field] for field in model.model_fields}
    assert [one for one in formats if extract_data(build_document(4, separator, **{name: one})[0])] == []


@pytest.mark.parametrize("name", ["pallet_count", "weight"])
def test_mark_that_the_samples_have_is_accepted(name):
    text, expected = build_document(4, "\t", **{name: "{}*"})
    assert learn_layout(PackingList, "\t", **{name: "{}*"})(text) == expected


@pytest.mark.parametrize("negation", ["not insured", "uninsured"])
def test_negated_line_is_not_an_ocr_error(negation):
    assert learn_layout(Consignment, " ")(build_document(4, " ")[0].replace("insured", negation)) is None
