"""How well real PDF files are split into segments. It needs no model.

python -m benchmarks.segments DATA [--pairs N] [--seed N]

DATA is a directory of PDFs with one invoice each. Each file is routed alone, and each sampled pair is routed as one
merged PDF and as two attachments of one email. So is each file with a copy of itself, which must stay one document.
"""

import argparse
import asyncio
import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from io import BytesIO
from itertools import permutations
from pathlib import Path

import pypdfium2

from strictstream.core.errors import DocumentError
from strictstream.documents.service import DocumentService
from strictstream.documents.settings import DocumentSettings
from strictstream.domains.commerce.splitter import CommerceSplitter
from strictstream.extraction.settings import ExtractionSettings
from strictstream.routing.router import Router
from strictstream.routing.settings import RoutingSettings
from strictstream.schema import load_schema
from tests.support.samples import build_email

RESULTS = ("right", "right, to review", "not split", "wrong boundary", "unreadable")
COVER_NOTE = "Hello, please find the documents attached."
SCHEMA = load_schema("invoice")
ROUTER = Router(RoutingSettings(), ExtractionSettings(schema="invoice"), [SCHEMA], CommerceSplitter())

type Pages = list[tuple[str | None, int | None]]  # Each page's attachment and number.


def merge_files(files: tuple[Path, ...]) -> tuple[bytes, list[Pages]]:
    """Return one PDF, and the pages of each file in it."""
    buffer, expected = BytesIO(), []
    with pypdfium2.PdfDocument.new() as merged:
        for file in files:
            start = len(merged)
            with pypdfium2.PdfDocument(file) as document:
                merged.import_pages(document)
            expected.append([(None, index + 1) for index in range(start, len(merged))])
        merged.save(buffer)
    return buffer.getvalue(), expected


def attach_files(files: tuple[Path, ...]) -> tuple[bytes, list[Pages]]:
    expected: list[Pages] = []
    for file in files:
        with pypdfium2.PdfDocument(file) as document:
            expected.append([(file.name, index + 1) for index in range(len(document))])
    return build_email(COVER_NOTE, attachments={file.name: file.read_bytes() for file in files}), expected


def iter_records(files: list[Path], pair_count: int, seed: int) -> Iterator[tuple[str, str, bytes, list[Pages]]]:
    for file in files:
        yield "alone", file.stem, file.read_bytes(), []
        yield "merged copy", file.stem, merge_files((file, file))[0], []
        copies = dict.fromkeys((file.name, f"copy-{file.name}"), file.read_bytes())
        yield "attached copy", file.stem, build_email(COVER_NOTE, attachments=copies), []
    for pair in random.Random(seed).sample(list(permutations(files, 2)), pair_count):
        name = " + ".join(file.stem for file in pair)
        yield "merged", name, *merge_files(pair)
        yield "attached", name, *attach_files(pair)


async def score_record(reader: DocumentService, value: bytes, expected: list[Pages]) -> str:
    try:
        text = await reader.read_document(await reader.load_document(value))
    except DocumentError:
        return "unreadable"
    segments = ROUTER.find_segments(text, SCHEMA)
    pages = [[(part.attachment, part.page) for part in text.select_segment(each).parts] for each in segments]
    if pages != expected:
        return "wrong boundary" if pages else "not split"
    return "right, to review" if any(segment.covered_by is not None for segment in segments) else "right"


async def measure_splitting(arguments: argparse.Namespace) -> None:
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    files = sorted(arguments.data.glob("*.pdf"))
    async with DocumentService(DocumentSettings()) as reader:
        for layout, name, value, expected in iter_records(files, arguments.pairs, arguments.seed):
            counts[layout][result := await score_record(reader, value, expected)] += 1
            if result != "right":
                print("#", result, layout, name, sep="\t", flush=True)
    print("layout", "records", *RESULTS, sep="\t")
    for layout, counter in counts.items():
        print(layout, counter.total(), *(counter[result] for result in RESULTS), sep="\t")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--pairs", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    asyncio.run(measure_splitting(parser.parse_args()))


if __name__ == "__main__":
    main()
