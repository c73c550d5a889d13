"""How well records are split, and how well a real model classifies them.

python -m benchmarks.routing split DATA [--part tuning|held-out] [--verbose]
python -m benchmarks.routing classify DATA --url URL --model NAME [--count N] [--seconds S]

DATA has `receipts`, `invoices`, `nda` and `tickets`, each with a cases.jsonl. `split` pairs the documents as the pages
of one PDF and as the attachments of one email, and needs no model. Cases at even positions are the tuning set.
"""

import argparse
import asyncio
import random
import time
from collections import Counter
from contextlib import suppress
from itertools import permutations, zip_longest
from pathlib import Path

from strictstream.bootstrap import open_extractor
from strictstream.core.datasets import Case, read_cases
from strictstream.core.errors import DocumentError
from strictstream.documents.service import DocumentService
from strictstream.documents.settings import DocumentSettings
from strictstream.domains.commerce.splitter import CommerceSplitter
from strictstream.local_runner import load_source
from strictstream.routing.settings import RoutingSettings
from strictstream.schema import Schema, load_schema
from strictstream.settings import Settings
from strictstream.text.types import Text
from tests.validation.helpers import build_email_text, build_pdf_text, check_grounding

SCHEMAS = {"receipts": "receipt", "invoices": "invoice", "nda": "nda", "tickets": "ticket"}
COVER_NOTE = "From: accounts@example.com\nSubject: Documents\n\nHello, please find two documents attached."
MAX_PAIRS = 600
RESULTS = ("right", "unsplit, to review", "only the first", "wrong boundary")


async def read_texts(cases: list[Case]) -> list[tuple[Case, Text]]:
    """Skip scans."""
    texts = []
    async with DocumentService(DocumentSettings(ocr=False)) as reader:
        for case in cases:
            with suppress(DocumentError):
                texts.append(
                    (case, await reader.read_document(await load_source(reader, case.file or case.text or "")))
                )
    return texts


def score_record(schema: Schema, layout: str, record: tuple[tuple[Case, Text], ...]) -> str:
    texts = [text for _, text in record]
    if layout == "email":
        text, expected = build_email_text(COVER_NOTE, a=texts[0].content, b=texts[1].content), [1, 1]
    else:
        text, expected = build_pdf_text(*texts), [len(each.parts) or 1 for each in texts]
    sizes = [len(parts) for parts in CommerceSplitter().find_documents(text, schema)]
    if sizes == (expected if len(record) > 1 else []):
        return "right"
    if sizes:
        return "wrong boundary"
    # Run the checks on the first document's labels, as if a model had returned them.
    labels = {key: value for key, value in (record[0][0].expected or {}).items() if key != "line_items"}
    is_detected = any("more than one document" in each.message for each in check_grounding(text, labels).problems)
    return "unsplit, to review" if is_detected else "only the first"


async def measure_splitting(arguments: argparse.Namespace) -> None:
    print("set", "layout", "records", *RESULTS, sep="\t")
    for name in ("receipts", "invoices"):
        schema, cases = load_schema(SCHEMAS[name]), list(read_cases(arguments.data / name / "cases.jsonl"))
        documents = await read_texts(cases[arguments.part == "held-out" :: 2])
        pairs = list(permutations(documents, 2))
        pairs = random.Random(0).sample(pairs, min(MAX_PAIRS, len(pairs)))
        for layout, records in (("pdf", pairs), ("email", pairs), ("single", [(each,) for each in documents])):
            counts = Counter[str]()
            for record in records:
                counts[result := score_record(schema, layout, record)] += 1
                if arguments.verbose and result != "right":
                    print("#", result, layout, *(case.id for case, _ in record))
            print(name, layout, len(records), *(counts[result] for result in RESULTS), sep="\t")


async def measure_classification(arguments: argparse.Namespace) -> None:
    rng, sets = random.Random(arguments.seed), []
    for name, schema in SCHEMAS.items():
        cases = list(read_cases(arguments.data / name / "cases.jsonl"))
        sets.append([(schema, case) for case in rng.sample(cases, len(cases))])
    mix = [each for row in zip_longest(*sets) for each in rng.sample(row, len(row)) if each][: arguments.count]
    settings = Settings.model_validate(
        {
            "extraction": {"schema": "invoice", "schemas": list(SCHEMAS.values())},
            "routing": {"classify": True, "excerpt_characters": arguments.excerpt},
            "documents": {"ocr": False},
            "models": [
                {
                    "provider": "llamacpp",
                    "model": arguments.model,
                    "urls": [arguments.url],
                    "probe": False,
                    "timeout_seconds": 3600,
                }
            ],
        }
    )
    counts = Counter[str]()
    async with open_extractor(settings) as extractor:
        deadline = time.monotonic() + arguments.seconds
        for schema, case in mix:
            if time.monotonic() > deadline:
                break
            try:
                document = await load_source(extractor.reader, case.file or case.text or "")
                [route] = await extractor.route_document(document, None, can_split=False)
            except DocumentError:
                continue  # A scan.
            usage = route.attempts[-1].usage
            result = "right" if route.schema == schema else "wrong"
            result = "dropped" if route.is_irrelevant else "review" if route.failure else result
            counts.update({"documents": 1, result: 1, "input": usage.input_tokens, "output": usage.output_tokens})
            print(case.id, schema, route.attempts[-1].reply, result, usage.input_tokens, sep="\t", flush=True)
    print(*(f"{name}: {counts[name]}" for name in ("documents", "right", "wrong", "review", "dropped")), sep=", ")
    print(*(f"{name} tokens a document: {counts[name] / counts['documents']:.0f}" for name in ("input", "output")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["split", "classify"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=["tuning", "held-out"], default="held-out")
    parser.add_argument("--verbose", action="store_true")
    parser.add_argument("--url", default="http://127.0.0.1:8080/v1")
    parser.add_argument("--model")
    parser.add_argument("--count", type=int, default=96)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--excerpt", type=int, default=RoutingSettings().excerpt_characters)
    parser.add_argument("--seconds", type=float, default=3600)
    arguments = parser.parse_args()
    asyncio.run((measure_splitting if arguments.task == "split" else measure_classification)(arguments))


if __name__ == "__main__":
    main()
