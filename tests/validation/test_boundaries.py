"""Addresses and company names that are cut short, run on, or are misspelled."""

import pytest

from tests.validation.helpers import check_grounding
from tests.validation.test_layouts import check_values

SALE = "Date: 14 May 2026\nLamp 12.50\nTotal 12.50\n"
RECEIPT = {"company": "Alder Tools Ltd", "date": "2026-05-14", "address": None, "total": "12.50"}
LETTERHEAD = "Alder Tools Ltd\nUnit 4\n18 Mill Road\nLeeds LS1 4AB\nTel: 0113 496 0000\n"


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("Unit 4, 18 Mill Road, Leeds LS1 4AB", {}),
        ("18 Mill Road, Leeds LS1 4AB", {"/address": "undecided"}),
        ("Mill Road, Leeds LS1 4AB", {"/address": "undecided"}),
        ("Unit 4, 18 Mill Road", {"/address": "undecided"}),
        ("Unit 4, 18 Mill Road, Leeds LS1 4AB, Tel: 0113 496 0000", {"/address": "refused"}),
    ],
)
async def test_address_must_be_whole(address, expected):
    assert await check_values("receipt", LETTERHEAD + SALE, RECEIPT | {"address": address}) == expected


async def test_address_after_a_name_on_one_line_is_whole():
    text = f"Alder Tools Ltd, 18 Mill Road, Leeds LS1 4AB\n{SALE}"
    assert await check_values("receipt", text, RECEIPT | {"address": "18 Mill Road, Leeds LS1 4AB"}) == {}


@pytest.mark.parametrize(
    ("letterhead", "company", "expected"),
    [
        ("ALDER TOOLS\nCO. (UK) LTD", "ALDER TOOLS CO. (UK) LTD", {}),
        ("ALDER TOOLS\nCO. (UK) LTD", "CO. (UK) LTD", {"/company": "refused"}),
        ("Toolbox\nAlder Trading Ltd", "Toolbox Alder Trading Ltd", {"/company": "undecided"}),
        ("Alder Precision Engineering\nand Tools Ltd", "Alder Precision Engineering and Tools Ltd", {}),
        ("Dana Whitlock\nAlder Tools Inc.", "Dana Whitlock", {"/company": "undecided"}),
        ("Dana Whitlock\nAlder Tools Inc.", "Alder Tools Inc.", {}),
    ],
)
async def test_company_name_must_be_whole(letterhead, company, expected):
    values = RECEIPT | {"company": company, "address": "18 Mill Road, Leeds LS1 4AB"}
    assert await check_values("receipt", f"{letterhead}\n18 Mill Road\nLeeds LS1 4AB\n{SALE}", values) == expected


@pytest.mark.parametrize(
    ("address", "is_suggested"), [("18 Mill Roade, Leeds LS1 4AB", True), ("19 Mill Road, Leeds LS1 4AB", False)]
)
def test_misspelling_is_refused_with_the_printed_text(address, is_suggested):
    [problem] = check_grounding(LETTERHEAD + SALE, {"address": address}).problems
    assert ('which has "18 Mill Road Leeds LS1 4AB"' in problem.message) == is_suggested
