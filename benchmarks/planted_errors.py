"""Plants typical errors in right answers, and counts how many are published.

Every wrong value is printed in its document, so grounding alone accepts it. A scripted model gives each answer and
reports no log probabilities. A hash of the id splits the documents; the rules were tuned on `tuning`.
"""

import argparse
import asyncio
import hashlib
import json
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from benchmarks import lab_reports
from strictstream.bootstrap import open_extractor
from strictstream.core.outcome import Extracted
from strictstream.documents.service import DocumentService
from strictstream.schema import load_schema
from strictstream.schema.fields import Field, Kind
from strictstream.settings import Settings, load_settings
from strictstream.task.index import normalize_text
from strictstream.text.entities import EntityIndex
from strictstream.text.types import Text
from tests.support.scripted import ScriptedServer

SCHEMAS = {
    "invoices": "invoice",
    "receipts": "receipt",
    "lab_reports": f"{lab_reports.__file__}:LabReport",
    "nda": "nda",
}
RIGHT = "right answer"
_PARTIES = (("seller", "buyer"), ("patient_name", "physician"))
_NAMES = ("seller", "company", "buyer", "patient_name")
_IDENTIFIERS = ("invoice_number", "specimen_id")
_COLUMNS = (("quantity", "unit_price"), ("result", "previous"))
_IDENTIFIER = re.compile(r"(?<!\S)[A-Z]{0,4}-?[0-9]{5,}(?!\S)")
_OTHER_TOTALS = {
    "change or cash as total": re.compile(r"^(?:change|cash)\b.*", re.MULTILINE),
    "subtotal as total": re.compile(r"^(?:sub-? ?total|total.* excl).*", re.MULTILINE),
}

Answer = dict[str, Any]


@dataclass(frozen=True)
class Sample:
    id: str
    text: str
    answer: Answer


def read_lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def get_split(sample_id: str) -> str:
    return "held-out" if hashlib.sha256(sample_id.encode()).digest()[0] % 2 else "tuning"


def _is_usable(case: dict[str, Any]) -> bool:
    """Whether a receipt's labels are all in its OCR text, or an agreement has a label for every field."""
    if "parties" in case["expected"]:
        return case["expected"].keys() >= {"effective_date", "jurisdiction", "term"}
    return all(normalize_text(label) in normalize_text(case["text"]) for label in case["raw"].values())


async def load_samples(name: str, data_directory: Path) -> list[Sample]:
    if name == "lab_reports":
        reports = map(lab_reports.generate_report, range(40))
        return [Sample(f"report-{seed}", text, answer) for seed, (text, answer) in enumerate(reports)]
    directory = data_directory / name
    cases = read_lines(directory / "cases.jsonl")
    if name != "invoices":
        return [Sample(case["id"], case["text"], case["expected"]) for case in filter(_is_usable, cases)]
    files = {case["id"]: directory / case["file"] for case in cases}
    samples = []
    async with DocumentService(Settings.model_fields["documents"].get_default(call_default_factory=True)) as reader:
        for entry in read_lines(directory / "answers.jsonl"):
            if entry["right"]:
                path = files[entry["id"]]
                text = await reader.read_document(await reader.load_document(path.read_bytes(), name=path.name))
                samples.append(Sample(entry["id"], text.content, entry["answer"]))
    return samples


def plant_errors(sample: Sample, root: Field) -> Iterator[tuple[str, Answer]]:
    """Yield one wrong answer for each kind of error that the document allows."""
    answer, generator, index = sample.answer, random.Random(sample.id), EntityIndex(Text(sample.text))
    for one, other in _PARTIES:
        if answer.get(one) and answer.get(other):
            yield "parties swapped", answer | {one: answer[other], other: answer[one]}
    if "total" in answer:
        yield from _plant_totals(answer, index, generator)
    dates = [field.name for field in root.fields if field.kind is Kind.DATE and answer.get(field.name)]
    if dates:
        name = generator.choice(dates)
        printed = {str(day.candidates[0]) for day in index.dates if len(day.candidates) == 1}
        if others := sorted(printed - {answer[name]}):
            yield "another date", answer | {name: generator.choice(others)}
    for name in filter(answer.get, _IDENTIFIERS):
        if others := sorted(set(_IDENTIFIER.findall(sample.text)) - {answer[name]}):
            yield "another number", answer | {name: generator.choice(others)}
    optional = [field.name for field in root.fields if field.nullable and _is_nonzero(answer.get(field.name))]
    if optional:
        yield "printed value as null", answer | {generator.choice(optional): None}
    if names := [name for name in _NAMES if " " in (answer.get(name) or "")]:
        words = answer[name := generator.choice(names)].split()
        yield "truncated name", answer | {name: " ".join(words[: generator.randrange(1, len(words))]).rstrip(",")}
    for name, rows in answer.items():
        if isinstance(rows, list) and rows and isinstance(rows[0], dict):
            yield from _plant_row_errors(answer, name, generator)


def _plant_totals(answer: Answer, index: EntityIndex, generator: random.Random) -> Iterator[tuple[str, Answer]]:
    total = Decimal(answer["total"])
    if answer.get("net") and Decimal(answer["net"]) != total:
        yield "subtotal as total", answer | {"total": answer["net"], "tax": None}
        return
    for kind, pattern in _OTHER_TOTALS.items():
        amounts = (
            one for line in pattern.finditer(index.folded) for one in index.find_amounts_between(*line.span())[-1:]
        )
        if others := [one.candidates[0] for one in amounts if one.candidates[0] not in (0, total)]:
            yield kind, answer | {"total": str(generator.choice(others))}


def _plant_row_errors(answer: Answer, name: str, generator: random.Random) -> Iterator[tuple[str, Answer]]:
    rows = answer[name]
    if len(rows) > 1:
        dropped = generator.randrange(len(rows))
        yield "dropped row", answer | {name: rows[:dropped] + rows[dropped + 1 :]}
    for one, other in _COLUMNS:
        if all(row.get(one) and row.get(other) for row in rows):
            yield "swapped columns", answer | {name: [row | {one: row[other], other: row[one]} for row in rows]}


def _is_nonzero(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip("-0."))


async def measure_set(name: str, options: argparse.Namespace) -> dict[str, Counter[str]]:
    """Return, for right answers and each kind of error, the number `tried`, `published` and `verified` by a model."""
    samples = [one for one in await load_samples(name, options.data) if options.split in ("all", get_split(one.id))]
    root, reply = load_schema(SCHEMAS[name]).root, {}
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    with ScriptedServer(lambda _: reply["answer"]) as server:
        models, verification = [server.build_entry()], {"mode": options.mode}
        if options.config:
            models.append(verifier := load_settings(options.config).models[0])
            verification["model"] = verifier.model
        extraction = {"schema": SCHEMAS[name], "max_reasks": 0, "bind": False}
        settings = Settings.model_validate({"extraction": extraction, "models": models, "verification": verification})
        async with open_extractor(settings) as extractor:
            for sample in samples[: options.limit]:
                document = await extractor.reader.load_document(sample.text.encode(), "text/plain; charset=utf-8")
                for kind, answer in ((RIGHT, sample.answer), *plant_errors(sample, root)):
                    reply["answer"] = answer
                    outcome = await extractor.extract(document, model=server.build_entry()["model"])
                    is_published = isinstance(outcome, Extracted)
                    counts[kind].update(tried=1, published=is_published, verified=len(outcome.attempts) > 1)
                    if options.verbose and is_published != (kind == RIGHT):
                        changed = {key: value for key, value in answer.items() if value != sample.answer[key]}
                        print(f"  {sample.id}, {kind}: {changed if is_published else outcome.problems[0]}"[:300])
                    if kind == RIGHT and not is_published:
                        break  # Its errors would be refused for another reason.
    return counts


async def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.planted_errors", description=__doc__)
    parser.add_argument("data", type=Path, help="a directory with invoices/, receipts/ and nda/")
    parser.add_argument("--sets", nargs="+", choices=SCHEMAS, default=list(SCHEMAS))
    parser.add_argument("--split", choices=("tuning", "held-out", "all"), default="held-out")
    parser.add_argument("--mode", choices=("rules", "auto", "always"), default="rules", help="verification.mode")
    parser.add_argument("--config", type=Path, help="a settings file whose first model is the verifier")
    parser.add_argument("--limit", type=int, help="the maximum number of documents per set")
    parser.add_argument("--verbose", action="store_true", help="list published errors and refused right answers")
    options = parser.parse_args()
    if options.mode != "rules" and not options.config:
        parser.error(f"--mode {options.mode} needs --config")
    planted: Counter[str] = Counter()
    for name in options.sets:
        print(f"{name} ({options.split}, mode {options.mode})", flush=True)
        for kind, count in (await measure_set(name, options)).items():
            calls = f", verifier called for {count['verified']}" if options.config else ""
            print(f"  {kind:26}{count['published']:4} of {count['tried']:3} published{calls}", flush=True)
            planted += count if kind != RIGHT else Counter()
    published, tried = planted["published"], planted["tried"]
    print(f"planted errors published: {published} of {tried} ({published / tried:.1%})")


if __name__ == "__main__":
    asyncio.run(main())
