"""Made-up laboratory reports with their right answers: a schema outside commerce, with no marks and no lexicon."""

import random
from datetime import date, timedelta
from typing import Any

from pydantic import BaseModel, Field

NAMES = ("Priya Raman", "Jonas Keller", "Marta Silva Reis", "Owen Hale", "Chen Wei", "Amara Okafor", "Luc Besnard")
ANALYTES = ("Sodium", "Potassium", "Creatinine", "Glucose", "Albumin", "Calcium", "Ferritin", "Urea", "Magnesium")
# Each report picks one label per field. Some share no word with the field's name.
LABELS = {
    "patient_name": ("Patient", "Patient name", "Name"),
    "physician": ("Physician", "Ordering physician", "Requested by"),
    "specimen_id": ("Specimen ID", "Specimen no.", "Accession"),
    "record_number": ("Record no.", "Medical record number", "MRN"),
    "birth_date": ("Date of birth", "Birth date", "DOB"),
    "collected_on": ("Collected", "Date collected", "Sample taken"),
    "reported_on": ("Reported", "Date reported", "Report date"),
    "Received": ("Received", "Date received"),
    "Order": ("Order no.", "Requisition"),
}


class LabResult(BaseModel):
    test: str
    result: float
    previous: float | None = None


class LabReport(BaseModel):
    patient_name: str
    physician: str | None = Field(None, description="The doctor who ordered the tests")
    specimen_id: str
    record_number: str | None = None
    birth_date: date | None = None
    collected_on: date
    reported_on: date | None = None
    results: list[LabResult]


def generate_report(seed: int) -> tuple[str, dict[str, Any]]:
    generator = random.Random(seed)
    patient, physician = generator.sample(NAMES, 2)
    collected = date(2026, 1, 1) + timedelta(generator.randrange(300))
    values: dict[str, Any] = {
        "patient_name": patient,
        "physician": physician,
        "specimen_id": f"S-{generator.randrange(10**5, 10**6)}",
        "record_number": f"M{generator.randrange(10**6, 10**7)}",
        "birth_date": date(1950, 1, 1) + timedelta(generator.randrange(18000)),
        "collected_on": collected,
        "reported_on": collected + timedelta(3),
        "Received": collected + timedelta(1),
        "Order": f"R-{generator.randrange(10**4, 10**5)}",
    }
    pairs = [
        (generator.choice(LABELS[name]), f"{value:%d %b %Y}" if isinstance(value, date) else value)
        for name, value in values.items()
    ]
    generator.shuffle(pairs)
    groups = [pairs[start : start + 3] for start in range(0, len(pairs), 3)]
    layouts = (
        [f"{label}: {value}" for label, value in pairs],
        [f"{label}\t{value}" for label, value in pairs],
        ["    ".join(f"{label}: {value}" for label, value in group) for group in groups],
        ["\t".join(cells) for group in groups for cells in zip(*group, strict=True)],
    )
    rows = [
        {"test": test, "result": generator.randrange(11, 999) / 10, "previous": generator.randrange(11, 999) / 10}
        for test in generator.sample(ANALYTES, generator.randrange(3, 7))
    ]
    separator = generator.choice(("\t", " | ", "    "))
    table = [
        separator.join(map(str, cells)) for cells in (("Test", "Result", "Previous"), *(row.values() for row in rows))
    ]
    text = "\n".join(["Northfield Laboratory", *generator.choice(layouts), "", *table, "", "End of report"])
    return text, {name: str(value) for name, value in values.items() if name.islower()} | {"results": rows}
