"""Loads the demo's input: the bundled samples or the user's documents."""

from dataclasses import dataclass
from pathlib import Path

from strictstream.cli.documents import list_files
from strictstream.core.datasets import read_cases
from strictstream.core.errors import SettingsError
from strictstream.schema import list_shipped_schemas, load_schema

DEMO_DIRECTORY = Path(__file__).parent


@dataclass(frozen=True)
class DemoDocument:
    id: str
    name: str  # The file name, which determines the media type.
    content: bytes
    schema: str | None = None


@dataclass(frozen=True)
class DemoBatch:
    """Documents that are sent together, after the previous batch completes."""

    documents: list[DemoDocument]
    title: str = ""
    shown_fields: tuple[str, ...] | None = None  # Of an event or a draft. None shows all.


@dataclass(frozen=True)
class DemoPlan:
    schemas: list[str]  # The first is the default schema.
    batches: list[DemoBatch]
    examples: Path | None = None


def load_samples() -> DemoPlan:
    samples = {}
    for file in (DEMO_DIRECTORY / "documents").iterdir():
        name, schema, _ = file.name.split(".")
        id = name.partition("-")[2]
        samples[id] = DemoDocument(id, file.name, file.read_bytes(), schema)
    summary = ("invoice_number", "total")
    steps = [
        ("bakery", "A receipt: the model extracts it, and each value is checked against the text", None),
        ("hosting", "An email with an e-invoice attached", None),
        ("print-shop-january", "Five invoices from one sender: a template learns the layout and takes over", None),
        ("print-shop-february", "", summary),
        ("print-shop-march", "", summary),
        ("print-shop", "", summary),
        ("print-shop-may", "", None),
        ("bakery", "The receipt again, as after a producer's retry", None),
        ("reissued", "A published invoice's number again, with a higher total: it must not be paid twice", ()),
        ("wrong-sum", "An invoice with a typo in its total", ()),
        ("unclear-date", "A receipt dated 03/04/2026", ()),
    ]
    batches = [DemoBatch([samples[id]], title, shown_fields) for id, title, shown_fields in steps]
    return DemoPlan(["invoice", "receipt"], batches, DEMO_DIRECTORY / "examples.jsonl")


def load_user_documents(path: Path, schema: str | None) -> DemoPlan:
    if not path.exists():
        raise SettingsError(f"DOCS={path} does not exist; pass a directory of documents or a cases file")
    labels: set[str] = set()
    if path.is_dir() and (path / "cases.jsonl").exists():
        path /= "cases.jsonl"
    if path.suffix.lower() == ".jsonl":
        inputs = []
        for case in read_cases(path):
            content = case.file.read_bytes() if case.file else (case.text or "").encode()
            inputs.append(DemoDocument(case.id, case.file.name if case.file else "", content))
            labels.update(case.expected or ())
    else:
        inputs = [
            DemoDocument(str(file.relative_to(path.parent)), file.name, file.read_bytes())
            for file in list_files([path])
        ]
    if not inputs:
        raise SettingsError(f"{path} contains no documents")
    schema = schema or _infer_schema(labels)
    if schema not in list_shipped_schemas() and _is_file(schema):
        schema = str(Path(schema).absolute())
    return DemoPlan([schema], [DemoBatch(inputs)])


def _is_file(schema: str) -> bool:
    return Path(schema.partition(":")[0]).is_file()


def _infer_schema(labels: set[str]) -> str:
    fields = {name: {field.name for field in load_schema(name).root.fields} for name in list_shipped_schemas()}
    matching = [name for name in fields if labels and labels <= fields[name]]
    if not matching:
        raise SettingsError(f"set SCHEMA= to one of {', '.join(fields)}, file.py:Model or file.json")
    return min(matching, key=lambda name: len(fields[name]))
