import json
from typing import Annotated

import pytest
from pydantic import BaseModel

from strictstream.core.errors import SettingsError
from strictstream.schema import load_schema
from strictstream.validators import Derived, Extracted, Generated, Normalized, Unit
from tests.support.pipeline import run_cli

TEXT, NUMBER = {"type": "string"}, {"type": "number"}


def infer_field(name, node, description=""):
    field = load_schema({"type": "object", "properties": {name: node | {"description": description}}}).root.fields[0]
    return field.item or field


@pytest.mark.parametrize(
    ("name", "node", "description"),
    [
        ("reasoning", TEXT, ""),
        ("shortSummaryOfCall", TEXT, ""),
        ("extraction_notes", TEXT, ""),
        ("topics", {"type": "array", "items": TEXT}, ""),
        ("schadenzusammenfassung", TEXT, ""),
        ("resumen_del_caso", TEXT, ""),
        ("problem", TEXT, "Describe the problem"),
        ("anliegen", TEXT, "Das Anliegen in einem Satz"),
        ("difficulty", TEXT, "easy, medium or hard"),
        ("title", TEXT, "A short title for the meeting"),
        ("headline", TEXT, "One-line professional headline"),
        ("incident_description", TEXT, "What happened"),
        ("language", TEXT, "ISO 639-1"),
        ("confidence", NUMBER, ""),
        ("score", NUMBER | {"minimum": -1, "maximum": 1}, ""),
        ("fraud_score", NUMBER, ""),
    ],
)
def test_generated_field(name, node, description):
    assert infer_field(name, node, description).provenance == "generated"


@pytest.mark.parametrize(
    ("name", "node", "description"),
    [
        ("customer_name", TEXT, "Write the name"),
        ("credit_note", TEXT, ""),
        ("delivery_notes", TEXT, ""),
        ("priority_date", TEXT, ""),
        ("analysis_id", TEXT, ""),
        ("summary", TEXT, "As printed"),
        ("programming_language", TEXT, ""),
        ("iban", TEXT, "Write without spaces"),
        ("supplier", TEXT, "Write null if absent"),
        ("credit_score", NUMBER | {"minimum": 300, "maximum": 850}, ""),
        ("score", NUMBER, ""),
        ("rating", NUMBER | {"minimum": 1, "maximum": 5}, ""),
        ("price_per_kg", NUMBER, ""),
        ("second_payment", NUMBER, ""),
        ("day", NUMBER, ""),
        ("revenue_last_12_months", NUMBER, ""),
        ("min_price", NUMBER, ""),
    ],
)
def test_extracted_field(name, node, description):
    field = infer_field(name, node, description)
    assert (field.provenance, field.unit) == ("extracted", None)


@pytest.mark.parametrize(
    ("description", "sentinels"),
    [
        ("Position, or 'NA' for a disqualification", ("na",)),
        ("Use -1 if unknown", ("-1",)),
        ("If not stated, return 'TBC'", ("tbc",)),
        ("Sonst „unbekannt“", ("unbekannt",)),
        ("Region, e.g. 'EMEA', 'NA', 'APAC'", ()),
        ("Use 'Acme' for the parent company", ()),
    ],
)
def test_sentinels(description, sentinels):
    assert infer_field("value", TEXT, description).sentinels == sentinels


class Address(BaseModel):
    city: str
    summary: Extracted[str]


class Marked(BaseModel):
    summary: Extracted[str | None]
    headline: Generated[str]
    title: Derived[str]
    city: Normalized[str]
    mass: Annotated[float, Unit("kg")] | None
    address: Generated[Address]


@pytest.mark.parametrize(
    ("name", "node", "sibling", "provenance"),
    [
        ("title", TEXT, "priority", "generated"),
        ("title", TEXT, "authors", "normalized"),
        ("job_title", TEXT, "priority", "normalized"),
        ("years_of_experience", NUMBER, "work_history", "generated"),
        ("years_of_experience", NUMBER, "salary", "normalized"),
    ],
)
def test_sibling_decides_the_kind(name, node, sibling, provenance):
    assert load_schema({"properties": {name: node, sibling: TEXT}}).root.fields[0].provenance == provenance


def test_marks_override_inference_and_generated_is_inherited():
    *fields, address = load_schema(Marked).root.fields
    assert [(field.provenance, field.unit) for field in (*fields, *address.fields)] == [
        ("extracted", None),
        ("generated", None),
        ("generated", None),
        ("normalized", None),
        ("normalized", "kilogram"),
        ("generated", None),
        ("generated", None),
    ]


@pytest.mark.parametrize("node", [TEXT | {"x-kind": "copied"}, TEXT | {"x-unit": "kg"}, NUMBER | {"x-unit": "furlong"}])
def test_invalid_mark_lists_the_allowed_values(node):
    with pytest.raises(SettingsError, match=r"expected one of|its type allows"):
        infer_field("value", node)


def test_lint_shows_each_kind(tmp_path):
    properties = {"summary": TEXT, "fee_cents": {"type": "integer"}, "name": TEXT, "urgent": {"type": "boolean"}}
    (tmp_path / "ticket.json").write_text(json.dumps({"properties": properties}))
    lines = [
        " ".join(line.split()) for line in run_cli("schema", "lint", "ticket.json", cwd=tmp_path).stdout.split("\n")
    ]
    assert {"/summary generated", "/fee_cents normalized (cents)", "/name extracted", "/urgent choice"} <= set(lines)
