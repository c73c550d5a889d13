"""Model calls, errors and tokens on a stream of invoices from recurring senders, beside Instructor.

    python -m benchmarks.templates [--seed N] [--documents N] [--worker] [DATA]
    python -m benchmarks.templates --url URL --model NAME --short --senders 2 --documents 40 --instructor-documents 5

strictstream runs with default settings, except for --concurrency. The scripted model answers with the true values, so
every wrong event and dead letter is the product's. Tokens include the verifier, re-asks and each request's JSON Schema
or tool definition, counted with SmolLM3's tokenizer. With --url they are the llama.cpp server's own counts, which
leave out a schema that is enforced as a grammar. Instructor gets the document alone as its prompt (PDFium's text of a
PDF), and its scripted replies omit null fields. With DATA, the receipts in DATA/receipts follow, in file order.
"""

import argparse
import asyncio
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import pypdfium2

import strictstream
from benchmarks import peers
from benchmarks.harness import WorkerGroup
from benchmarks.invoice_stream import LabelledDocument, generate_stream
from benchmarks.invoice_stream.languages import LANGUAGES
from benchmarks.oracle import OracleServer, build_invoice_locator, build_text_locator, keep_alphanumeric
from benchmarks.tables import print_heading, print_row
from stack import Redis, shared
from strictstream.core.json_pointer import iter_leaves
from strictstream.core.outcome import Usage
from strictstream.evaluation.comparison import compare_prediction
from strictstream.extraction.settings import ExtractionSettings
from strictstream.schema import load_schema
from strictstream.settings import Settings
from tests.support.pipeline import write_settings
from tests.support.topics import Topics

INSTRUCTOR_MODES = ("TOOLS", "JSON_SCHEMA")
_DECIMAL = re.compile(r"-?\d+\.\d+")

Documents = Sequence[LabelledDocument]


@dataclass(frozen=True)
class Result:
    data: Any  # None for a dead letter.
    extracted_by: str = "model"
    problems: Sequence[str] = ()
    usage: Usage | None = None  # None or zero if the document did not reach the model.

    @property
    def reached_model(self) -> bool:
        return bool(self.usage and self.usage.input_tokens)


def list_differences(expected: Any, actual: Any) -> list[str]:
    """Compare every value exactly, except for a decimal's trailing zeros."""

    def normalize_leaves(data: Any) -> dict[str, Any]:
        return {
            pointer: f"{Decimal(value).normalize():f}" if _DECIMAL.fullmatch(str(value)) else value
            for pointer, value in iter_leaves(data)
        }

    left, right = normalize_leaves(expected), normalize_leaves(actual)
    return [
        f"{at}: {right.get(at)!r}, expected {left.get(at)!r}" for at in left | right if left.get(at) != right.get(at)
    ]


def format_problems(problems: Sequence[Any]) -> list[str]:
    return [f"{problem.path}: {problem.message}" for problem in problems]


def run_client(documents: Documents, schema: str, entry: dict[str, Any]) -> list[Result]:
    def convert_outcome(outcome: Any) -> Result:
        if isinstance(outcome, strictstream.Failed):
            return Result(None, problems=format_problems(outcome.problems), usage=outcome.usage)
        return Result(outcome.data, outcome.extracted_by, usage=outcome.usage)

    async def extract_documents() -> list[Result]:
        settings = Settings.model_validate({"extraction": {"schema": schema}, "models": [entry]})
        async with strictstream.Client(config=settings) as client:
            return [convert_outcome(each) async for each in client.extract_all(each.content for each in documents)]

    return asyncio.run(extract_documents())


def run_worker(documents: Documents, schema: str, entry: dict[str, Any]) -> list[Result]:
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        topics = stack.enter_context(Topics(shared.ensure_kafka().bootstrap))
        tables = {
            "kafka": topics.table,
            "redis": {"url": stack.enter_context(Redis(["--save", ""])).url},
            "server": {"listen": "127.0.0.1:0"},
            "extraction": {"schema": schema, "strategies": ExtractionSettings.model_fields["strategies"].default},
            "models": [entry],
        }
        command = [sys.executable, "-m", "strictstream", "run", "--config", str(write_settings(directory, tables))]
        topics.write([topics.build_document(each.content, id=str(index)) for index, each in enumerate(documents)])
        workers = WorkerGroup(topics, command, directory, stack)
        workers.start()
        outcome_topics = topics.settings.output_topic, topics.settings.dead_letter_topic
        workers.wait_until(
            lambda: sum(len(topics.poll_records(topic)) for topic in outcome_topics) >= len(documents), timeout=3600
        )
        results = {event["id"]: Result(event["data"], event["extracted_by"]) for event in topics.read_events()}
        results |= {each.id: Result(None, problems=format_problems(each.problems)) for each in topics.read_reports()}
    return [results[str(index)] for index in range(len(documents))]


def read_text(content: str | bytes) -> str:
    if isinstance(content, str):
        return content
    with pypdfium2.PdfDocument(content) as pdf:
        return "\n".join(page.get_textpage().get_text_range() for page in pdf).replace("\r\n", "\n")


def run_instructor(documents: Documents, mode: str, entry: dict[str, Any]) -> list[Result]:
    """The first result carries the usage of the whole batch."""
    job = {
        "url": entry["urls"][0],
        "mode": mode,
        "schema": "invoice",
        "concurrency": entry["max_concurrency"],
        "options": {"model": entry["model"], "temperature": 0, "max_tokens": 2048, "max_retries": 1},
        "prompts": [[{"role": "user", "content": read_text(each.content)}] for each in documents],
    }
    command = peers.build_command("faststream", "instructor_batch")
    batch = json.loads(subprocess.check_output(command, input=json.dumps(job), text=True))
    total = sum((Usage(each["prompt_tokens"], each["completion_tokens"]) for each in batch["usage"]), Usage())
    return [Result(answer, usage=None if index else total) for index, answer in enumerate(batch["answers"])]


@contextmanager
def open_model(arguments: argparse.Namespace, oracle: OracleServer) -> Iterator[dict[str, Any]]:
    """Yield the `[[models]]` entry of the server at --url, or else of `oracle`."""
    entry = {"max_concurrency": arguments.concurrency}
    if arguments.url:
        yield entry | {
            "provider": "llamacpp",
            "urls": [arguments.url],
            "model": arguments.model,
            "timeout_seconds": 3600,
        }
    else:
        with oracle:
            yield oracle.build_entry(**entry)


def collect_results(
    arguments: argparse.Namespace, oracle: OracleServer, run: Callable[[dict[str, Any]], list[Result]]
) -> list[Result]:
    with open_model(arguments, oracle) as entry:
        results = run(entry)
    if arguments.url:
        return results
    return [replace(result, usage=oracle.usage.get(index)) for index, result in enumerate(results)]


def format_share(count: int, total: int) -> str:
    return f"{count:,} ({count / total:.1%})" if total else "0"


def print_outcomes(title: str, results: Sequence[Result], errors: Sequence[list[str] | None]) -> None:
    """`errors` has None for a document that is not scored."""
    print_heading(title, "Documents", "Of which reached the model", "Scored events", "Wrong events")
    names = [f"Published by `{each.extracted_by}`" if each.data is not None else "Dead letters" for each in results]
    for name in [*sorted(set(names), reverse=True), "All"]:
        pairs = [pair for own, *pair in zip(names, results, errors, strict=True) if name in (own, "All")]
        scored = [bool(error) for result, error in pairs if error is not None and result.data is not None]
        reached = format_share(sum(result.reached_model for result, _ in pairs), len(pairs))
        print_row(
            name, format_share(len(pairs), len(results)), reached, len(scored), format_share(sum(scored), len(scored))
        )


def print_tokens(results_by_title: dict[str, list[Result]], documents: Documents) -> None:
    headings = "Documents", "Right events", "Input per document", "Output per document", "Tokens per right event"
    print_heading("", *headings, "strictstream's share of that")
    costs = []
    for title, results in results_by_title.items():
        pairs = zip(documents, results, strict=False)
        right_count = sum(not list_differences(document.expected, result.data) for document, result in pairs)
        usage = sum((result.usage for result in results if result.usage), Usage())
        costs.append((usage.input_tokens + usage.output_tokens) / right_count if right_count else None)
        means = (f"{tokens / len(results):,.0f}" for tokens in (usage.input_tokens, usage.output_tokens))
        share = f"{costs[0] / costs[-1]:.1%}" if costs[0] and costs[-1] else "-"
        print_row(
            title, f"{len(results):,}", f"{right_count:,}", *means, f"{costs[-1]:,.0f}" if costs[-1] else "-", share
        )


def save_failures(directory: Path, documents: Documents, results: Sequence[Result], errors: Sequence[Any]) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for index, (document, result, error) in enumerate(zip(documents, results, errors, strict=True)):
        if error or result.data is None:
            is_text = isinstance(document.content, str)
            content = document.content.encode() if is_text else document.content
            (directory / f"{index}.{'txt' if is_text else 'pdf'}").write_bytes(content)
            report = {"by": result.extracted_by, "problems": result.problems or error, "expected": document.expected}
            (directory / f"{index}.json").write_text(json.dumps(report, ensure_ascii=False))


def measure_invoices(arguments: argparse.Namespace) -> None:
    documents = generate_stream(
        arguments.seed, arguments.documents, arguments.senders, arguments.locales, is_short=arguments.short
    )
    locate, run = build_invoice_locator(documents), run_worker if arguments.worker else run_client
    results = collect_results(
        arguments, OracleServer(documents, locate), lambda entry: run(documents, "invoice", entry)
    )
    errors = [
        each.data and list_differences(one.expected, each.data) for one, each in zip(documents, results, strict=True)
    ]
    print_outcomes(f"Invoices, seed {arguments.seed}", results, errors)
    if arguments.failures:
        save_failures(arguments.failures / "invoices", documents, results, errors)
    results_by_title, sample = {"strictstream": results}, documents[: arguments.instructor_documents]
    for mode in arguments.modes:
        oracle = OracleServer(sample, locate, omits_nulls=True)
        results_by_title[f"Instructor, {mode}"] = collect_results(
            arguments, oracle, partial(run_instructor, sample, mode)
        )
    print_tokens(results_by_title, documents)


def measure_receipts(arguments: argparse.Namespace) -> None:
    """Score only the receipts whose text has every label, compared on letters and digits."""
    cases = list(map(json.loads, (arguments.data / "receipts/cases.jsonl").read_text().splitlines()))
    documents = [LabelledDocument(case["text"], case["expected"]) for case in cases]
    oracle, root = OracleServer(documents, build_text_locator(documents)), load_schema("receipt").root
    results = collect_results(
        arguments, oracle, partial(run_worker if arguments.worker else run_client, documents, "receipt")
    )
    errors = []
    for case, result in zip(cases, results, strict=True):
        text = keep_alphanumeric(case["text"])
        is_scored = all(keep_alphanumeric(label or "") in text for label in case["raw"].values())
        comparisons = compare_prediction(root, case["expected"], result.data)
        wrong = [
            f"{each.field}: {each.actual!r}, expected {each.expected!r}" for each in comparisons if not each.correct
        ]
        errors.append(wrong if is_scored else None)
    print_outcomes("Receipts", results, errors)
    if arguments.failures:
        save_failures(arguments.failures / "receipts", documents, results, errors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?", metavar="DATA")
    parser.add_argument("--seed", type=int, default=2, help="each gives other layouts; 1 was used in development")
    parser.add_argument("--documents", type=int, default=5000, help="0 runs only the receipts")
    parser.add_argument("--senders", type=int, default=50)
    parser.add_argument("--locales", nargs="+", choices=LANGUAGES, default=list(LANGUAGES))
    parser.add_argument("--short", action="store_true", help="text invoices of at most 3 rows, in fixed layouts")
    parser.add_argument("--concurrency", type=int, default=8, help="the model's max_concurrency")
    parser.add_argument("--modes", nargs="*", default=INSTRUCTOR_MODES, help="Instructor's; none skips it")
    parser.add_argument("--instructor-documents", type=int, help="run Instructor on only the first N")
    parser.add_argument("--failures", type=Path, help="a directory for the documents that failed or were wrong")
    transport = parser.add_mutually_exclusive_group()
    transport.add_argument("--worker", action="store_true", help="use a worker on Kafka in place of the Python API")
    transport.add_argument("--url", help="a llama.cpp server, as in http://127.0.0.1:8080/v1")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM3-3B")
    arguments = parser.parse_args()
    if arguments.documents:
        measure_invoices(arguments)
    if arguments.data:
        measure_receipts(arguments)


if __name__ == "__main__":
    main()
