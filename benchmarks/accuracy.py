"""What each layer adds, measured with a real model server on labelled public data.

python -m benchmarks.accuracy DATA [--url URL] [--model NAME] [--replies FILE] [--limit N] [--only PATTERN]

DATA holds receipts/, receipts_items/ and tickets/, each with a cases.jsonl. A whole run takes hours on a small
machine, so keep its replies: with them, a second run needs no model.
"""

import argparse
import asyncio
import re
import tempfile
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import orjson

from strictstream.core.datasets import Case, dump_case, read_cases
from strictstream.evaluation.calibration import calibrate, save
from strictstream.evaluation.results import CaseResult
from strictstream.evaluation.runner import EvaluationRunner, load_suite
from strictstream.evaluation.summary import summarize_results
from strictstream.models.recording import Recording
from strictstream.schema import load_schema
from strictstream.settings import Settings
from strictstream.task.index import normalize_text


@dataclass(frozen=True)
class DataSet:
    directory: str
    schema: str
    held_out: int  # The rest are few-shot examples, and the only cases used for tuning.
    locale: str | None = None
    sender: str | None = None  # The label that tells whether a document's sender is among the examples.

    def split(self, data: Path) -> tuple[list[Case], list[Case]]:
        cases = read_cases(data / self.directory / "cases.jsonl")
        shuffled = sorted(cases, key=lambda case: sha256(f"1:{case.id}".encode()).digest())
        return shuffled[: -self.held_out], shuffled[-self.held_out :]


RECEIPTS = DataSet("receipts", "receipt", 100, "en_MY", "company")
ITEMS = DataSet("receipts_items", "itemised_receipt", 25)
TICKETS = DataSet("tickets", "ticket", 100)

PLAIN = {"bind": False, "ground": False, "min_score": 0, "max_reasks": 0, "max_calls": 1}
# On a CPU, one repetition loop would otherwise take longer than all the others together.
OUTPUT_TOKENS = {RECEIPTS: 256, ITEMS: 1024, TICKETS: 64}


@dataclass(frozen=True)
class Trial:
    data_set: DataSet
    title: str
    extraction: dict[str, Any] = field(default_factory=dict)
    model: dict[str, Any] = field(default_factory=dict)
    examples: bool = False
    reversed_fields: bool = False
    error_rate: float | None = None  # Calibrates on the examples first.

    @property
    def name(self) -> str:
        return f"{self.data_set.directory}, {'examples' if self.examples else 'alone'}: {self.title}"


def list_layer_trials(data_set: DataSet, *, examples: bool) -> list[Trial]:
    return [
        Trial(data_set, "plain", PLAIN, examples=examples),
        Trial(data_set, "json", {"bind": False}, examples=examples),
        Trial(data_set, "grammar", {"bind": True}, examples=examples),
        Trial(data_set, "default", examples=examples),
    ]


TRIALS = [
    *(Trial(RECEIPTS, f"method {method}", PLAIN, {"method": method}) for method in ("text", "json", "tool")),
    Trial(RECEIPTS, "reversed fields", PLAIN, reversed_fields=True),
    *list_layer_trials(RECEIPTS, examples=False),
    *list_layer_trials(RECEIPTS, examples=True),
    Trial(RECEIPTS, "calibrated", examples=True, error_rate=0.1),
    *(
        trial
        for data_set in (ITEMS, TICKETS)
        for shown in (False, True)
        for trial in list_layer_trials(data_set, examples=shown)
    ),
]


def write_cases(cases: list[Case], path: Path) -> Path:
    path.write_bytes(b"\n".join(map(dump_case, cases)))
    return path


def build_settings(trial: Trial, server: dict[str, Any], examples: Path) -> Settings:
    data_set, schema = trial.data_set, trial.data_set.schema
    if trial.reversed_fields:
        json_schema = load_schema(schema).json_schema
        schema = str(examples.with_name(f"{schema}.json"))
        Path(schema).write_bytes(
            orjson.dumps(json_schema | {"properties": dict(reversed(json_schema["properties"].items()))})
        )
    extraction = {"schema": schema, "locale": data_set.locale, "max_output_tokens": OUTPUT_TOKENS[data_set]}
    extraction |= trial.extraction | {"examples": examples if trial.examples else None}
    extraction["strategies"] = ["model"]
    verification = {"mode": "rules" if trial.extraction.get("min_score") == 0 else "auto"}
    return Settings.model_validate(
        {"extraction": extraction, "verification": verification, "models": [server | trial.model]}
    )


HEADING = "| Trial | Documents | Fields right | Right events | Wrong events | Tokens in | Tokens out |"


def format_row(name: str, results: list[CaseResult]) -> str:
    summary, count = summarize_results(results), len(results)
    figures = [
        count,
        f"{summary['field_accuracy']:.0%}",
        summary["right_published"],
        summary["wrong_published"],
        round(summary["input_tokens"] / count),
        round(summary["output_tokens"] / count),
    ]
    return f"| {name} | {' | '.join(map(str, figures))} |"


async def run_trial(
    trial: Trial, runner: EvaluationRunner, arguments: argparse.Namespace, directory: Path
) -> list[CaseResult]:
    examples, held_out = trial.data_set.split(arguments.data)
    held_out = held_out[: arguments.limit]
    examples_file = write_cases(examples, directory / "examples.jsonl")
    settings = build_settings(trial, build_model_entry(arguments), examples_file)
    if trial.error_rate:
        fits = await calibrate(runner, load_suite(settings, examples_file), trial.error_rate, 0.9)
        print(f"Calibration: {fits[0].summary}")
        if not save(directory / "calibration.json", fits):
            return []
        calibrated = replace(trial, extraction={"calibration": directory / "calibration.json"})
        settings = build_settings(calibrated, build_model_entry(arguments), examples_file)
    results = await runner.evaluate_suite(load_suite(settings, write_cases(held_out, directory / "cases.jsonl")))
    print(format_row(trial.name, results), flush=True)
    if trial.examples and (label := trial.data_set.sender):
        senders = {normalize_text(case.expected[label]) for case in examples}
        seen = {case.id for case in held_out if normalize_text(case.expected[label]) in senders}
        for title, expected in (("seen", True), ("unseen", False)):
            if part := [result for result in results if (result.id in seen) == expected]:
                print(format_row(f"{trial.name}, {title} senders", part), flush=True)
    return results


def build_model_entry(arguments: argparse.Namespace) -> dict[str, Any]:
    entry = {"provider": arguments.provider, "urls": [arguments.url], "model": arguments.model}
    entry |= {"extra_body": arguments.extra_body}
    return entry | {"max_concurrency": arguments.concurrency, "timeout_seconds": 3600, "probe": False}


def build_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--provider", default="llamacpp")
    parser.add_argument("--url", default="http://127.0.0.1:8080/v1")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--extra-body", type=orjson.loads, default={}, help="more request fields, as JSON")
    parser.add_argument("--concurrency", type=int, default=4)
    parser.add_argument("--replies", type=Path, help="a file that keeps the model's replies, and replays them")
    return parser


async def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--limit", type=int, help="only the first held-out documents of each set")
    parser.add_argument("--only", default="", help="only the trials whose name matches this regular expression")
    arguments = parser.parse_args()
    print(HEADING)
    with Recording(arguments.replies) if arguments.replies else nullcontext() as recording:
        for trial in TRIALS:
            if re.search(arguments.only, trial.name):
                with tempfile.TemporaryDirectory() as directory:
                    await run_trial(trial, EvaluationRunner(recording), arguments, Path(directory))


if __name__ == "__main__":
    asyncio.run(main())
