import pytest

from tests.documents.helpers import read_content, read_error, shared_loop
from tests.support.samples import build_email

pytestmark = shared_loop

SOURCE = "item,quantity,total\nLamp,2,640.00\n"
TABLE = "item\tquantity\ttotal\nLamp\t2\t640.00"


@pytest.mark.parametrize("content_type", [None, "text/csv", "text/plain", "application/vnd.ms-excel"])
@pytest.mark.parametrize(
    "source",
    [
        SOURCE,
        SOURCE.replace(",", ";"),
        SOURCE.replace("\n", "\r"),
        SOURCE.replace("\n", ",,\r\n,,,,\r\n"),
        SOURCE.encode("utf-16"),
        f"sep=,\n{SOURCE}".encode("utf-8-sig"),
        '"item","quantity","total"\n"Lamp",="2","640.00"',
    ],
)
async def test_cells_are_separated_in_any_dialect(service, source, content_type):
    assert await read_content(service, source, content_type) == TABLE


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('Lamp,"1,280.00",,5', "Lamp\t1,280.00\t\t5"),
        ("Lamp,6.4000E+02,4.00638E+12", "Lamp\t640.00\t4.00638E+12"),
        ("Lamp;2;640,00\nBulb;4;2,50", "Lamp\t2\t640,00\nBulb\t4\t2,50"),
        ('"Lamp\r\nred", "the ""big"" one",24" wide', 'Lamp  red\tthe "big" one\t24" wide'),
        (f"Harbour Lamps\nInvoice,7\n\n{SOURCE}", f"Harbour Lamps\nInvoice\t7\n{TABLE}"),
    ],
)
async def test_file_with_csv_extension_needs_no_header(service, source, expected):
    assert await read_content(service, source, name="a.CSV") == expected
    assert (await read_content(service, build_email(attachments={"a.csv": source.encode()}))).endswith(expected)


async def test_row_of_units_may_follow_the_header(service):
    assert (await read_content(service, SOURCE.replace("\n", "\n,pcs,$\n", 1))).endswith("\nLamp\t2\t640.00")


@pytest.mark.parametrize(
    "text",
    [
        "Lamps, bulbs, shades\nTotal 1,280.00, paid, thanks",
        "NO 5,MILL LANE,LEEDS,\nUNIT 2,FLOOR 3,LS1\nLamp 1,280.00\nBulb 10.00\nTotal 1,290.00\nCash\nThanks\nBye",
        "Harbour Lamps\nNO 5,MILL LANE,LEEDS\nTel 1,2,3\nTotal 1,290.00",
        "Lamp 1,280.00\nBulb 1,010.00\nTotal 2,290.00",
    ],
)
async def test_text_with_commas_is_not_a_table(service, text):
    assert await read_content(service, text) == text


@pytest.mark.parametrize(
    ("row", "cause"), [("Desk,1,1,280.00", "row 3 of the CSV has 4 cells"), ('"Desk,1,5.00', "row 3 has an unclosed")]
)
async def test_ambiguous_cell_boundaries_are_rejected(service, row, cause):
    assert cause in await read_error(service, SOURCE + row)
