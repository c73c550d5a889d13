import pytest

from strictstream.core.errors import SettingsError
from strictstream.domains.commerce.domain import COMMERCE
from strictstream.review.form import find_field
from strictstream.review.table_rows import MAX_LINES, select_rows
from strictstream.schema import load_schema
from strictstream.task.domain import GENERIC
from strictstream.text.entities import EntityIndex
from strictstream.text.types import Text

LINE_ITEM = find_field(load_schema("invoice").root, "/line_items/0")
LAMP, BULB = ("Desk lamp", "12", "100.00", None, "1200.00"), ("Bulb E27", "4", "2.50", None, "10.00")


def select_entries(text, item=LINE_ITEM, domain=COMMERCE, is_list_target=True):
    """Select from « to », or else all of `text`."""
    content = text.replace("«", "").replace("»", "")
    span = (text.index("«"), text.index("»") - 1) if "«" in text else (0, len(text))
    rows = select_rows(item, EntityIndex(Text(content)), domain, *span, is_list_target=is_list_target)
    return [tuple(row[each.name].entry if each.name in row else None for each in item.fields) for row in rows]


LAYOUTS = {
    "tabs": "Desk lamp\t12\t100.00\t1,200.00\nBulb E27\t4\t2.50\t10.00",
    "partial lines": "Desk «lamp\t12\t100.00\t1,200.00\nBulb E27\t4\t2.50\t1»0.00\nShade\t1\t3.00\t3.00",
    "markdown": "| Item | Qty | Rate | Sum |\n|---|--:|--:|--:|\n"
    "| Desk lamp | 12 | $100.00 | $1,200.00 |\n| Bulb E27 | 4 | $2.50 | $10.00 |",
    "quantity first": "12   Desk lamp   100.00   1,200.00\n 4   Bulb E27      2.50      10.00",
    "price first": "Desk lamp\t100.00\t12\t1,200.00\nBulb E27\t2.50\t4\t10.00",
    "single spaces": "Desk lamp 12 100.00 1,200.00\nBulb E27 4 2.50 10.00",
    "receipt": "12 x Desk lamp 100.00 1,200.00\n4 x Bulb E27 2.50 10.00",
    "semicolons": "Desk lamp;12;100,00;1200,00\nBulb E27;4;2,50;10,00",
    "german": "Pos.\tArt.-Nr.\tBezeichnung\tMenge\tEinzelpreis\tMwSt\tGesamt\n"
    "«1\tA-100\tDesk lamp\t12 Stk.\t100,00 €\t19 %\t1.200,00 €\n"
    "2\tB-7\tBulb E27\t4 Stk.\t2,50 €\t19 %\t10,00 €»",
    "french": "Désignation\tQté\tP.U. HT\tTotal HT\nDesk lamp\t12\t100,00\t1 200,00\nBulb E27\t4\t2,50\t10,00",
    "tax and gross": "Desk lamp\t12\t100.00\t1,200.00\t240.00\t1,440.00\nBulb E27\t4\t2.50\t10.00\t2.00\t12.00",
    "amount heads quantities": "Amount\tProduct\tVAT\tPrice\tTotal\n«12\tDesk lamp\t7%\t100.00\t1,200.00\n"
    "4\tBulb E27\t19%\t2.50\t10.00»",
    "amount below its row": "1\tDesk lamp\t100.00\t12\t7 %\n1,200.00\nColour: green\n"
    "2\tBulb E27\t2.50\t4\t7 %\n40012345\t10.00",
    "wrapped": "Desk\t12\t100.00\t1,200.00\nlamp\nBulb E27\t4\t2.50\t10.00",
    "totals": "Desk lamp\t12\t100.00\t1,200.00\nBulb E27\t4\t2.50\t10.00\n"
    "Subtotal\t1,210.00\nVAT 20%\t242.00\nTotal\t1,452.00",
    "page break": "Desk lamp\t12\t100.00\t1,200.00\nPage 1 of 2\n\nItem\tQty\tPrice\tAmount\nBulb E27\t4\t2.50\t10.00",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_give_the_same_rows(layout):
    assert select_entries(LAYOUTS[layout]) == [LAMP, BULB]


def test_rows_with_omitted_cells_are_mapped_separately():
    text = "Desk lamp\t12\t100.00\t1,200.00\nShade\t2\t30.00\t5.00\t55.00\nDelivery\t9.00"
    assert select_entries(text) == [
        LAMP,
        ("Shade", "2", "30.00", "5.00", "55.00"),
        ("Delivery", None, None, None, "9.00"),
    ]


def test_selection_in_one_cell_is_not_a_row():
    for text in ("«Desk lamp»\t12\t100.00\t1,200.00", "«Paper 80»", "«Desk lamp\nwith shade»"):
        assert select_entries(text, is_list_target=False) == []
    assert select_entries("«Desk lamp\t12»\t100.00\t1,200.00", is_list_target=False) == [LAMP]


def test_other_schemas_map_by_title_and_type():
    columns = {"test": {"type": "string"}, "taken": {"type": "string", "format": "date"}, "result": {"type": "number"}}
    columns |= {"limit": {"type": "number"}, "flag": {"enum": ["high", "normal"]}}
    item = load_schema({"title": "sample", "type": "object", "properties": columns}).root
    text = "Date\tAnalyte\tLimit\tResult\tStatus\n«3 March 2026\tLead\t0.5\t0.7\tHigh»"
    assert select_entries(text, item, GENERIC) == [("Lead", "2026-03-03", "0.7", "0.5", '"high"')]


def test_line_limit():
    line = "Desk lamp\t12\t100.00\t1,200.00\n"
    assert select_entries(line * MAX_LINES) == [LAMP] * MAX_LINES
    with pytest.raises(SettingsError, match="at most 2,000 lines"):
        select_entries(line * (MAX_LINES + 1))
