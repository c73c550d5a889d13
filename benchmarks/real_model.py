"""Right events an hour and per 1,000 tokens with a real model server, beside Instructor.

python -m benchmarks.real_model CASES --examples CASES [--schema NAME] [--locale LOCALE] [--limit N]

Both get the same server, documents, concurrency, output budget, one re-ask and the same most similar example.
Instructor also gets our JSON prompt, which describes the fields, and temperature 0. Whatever it returns counts as
published. An event is right when `strictstream eval` finds every labelled field right.
"""

import argparse
import asyncio
import json
import subprocess
import time
from pathlib import Path
from typing import Any

from benchmarks import peers
from strictstream.core.datasets import read_cases
from strictstream.evaluation.comparison import compare_prediction
from strictstream.evaluation.runner import EvaluationRunner, Suite, load_suite
from strictstream.evaluation.summary import summarize_results
from strictstream.extraction.few_shot import ExampleIndex
from strictstream.extraction.strategies.json import build_json_messages
from strictstream.settings import Settings
from strictstream.task.types import Task
from strictstream.text.entities import EntityIndex
from strictstream.text.types import Text

HEADINGS = "Documents", "Right", "Wrong", "Documents an hour", "Right an hour", "Tokens in", "Tokens out"


def print_row(
    title: str, count: int, correct: int, wrong: int, seconds: float, tokens_in: int, tokens_out: int
) -> None:
    hourly = (round(number / seconds * 3600) for number in (count, correct))
    efficiency = (f"{correct / tokens * 1000:.2f}" for tokens in (tokens_in + tokens_out, tokens_out))
    figures = title, count, correct, wrong, *hourly, round(tokens_in / count), round(tokens_out / count), *efficiency
    print(f"| {' | '.join(map(str, figures))} |", flush=True)


async def measure_strictstream(suite: Suite) -> None:
    runner = EvaluationRunner()
    async with runner.open_pipeline(suite) as extractor:
        started_at = time.monotonic()
        results = await runner.run_cases(extractor, suite.cases, "")
        seconds = time.monotonic() - started_at
    summary = summarize_results(results)
    published = summary["right_published"], summary["wrong_published"]
    print_row("strictstream", len(results), *published, seconds, summary["input_tokens"], summary["output_tokens"])


def measure_instructor(suite: Suite, mode: str) -> None:
    schema, [entry], extraction = suite.schema, suite.settings.models, suite.settings.extraction
    examples, budget = ExampleIndex(exclude_self=True), extraction.max_output_tokens
    for case in read_cases(extraction.examples) if extraction.examples else ():
        examples.add_case(case)

    def build_prompt(text: str) -> list[dict[str, Any]]:
        shown = examples.find_similar(text, extraction.example_count)
        task = Task(
            schema=schema, mentions=EntityIndex(Text(text)), full_schema=schema, max_tokens=budget, examples=shown
        )
        return [{"role": message.role, "content": message.text} for message in build_json_messages(task)]

    job = {
        "url": str(entry.urls[0]),
        "mode": mode,
        "schema": schema.name,
        "concurrency": entry.max_concurrency,
        "options": {"model": entry.model, "temperature": 0, "max_tokens": budget, "max_retries": 1},
        "prompts": [build_prompt(case.text) for case in suite.cases],
    }
    command = peers.build_command("faststream", "instructor_batch")
    done = json.loads(subprocess.check_output(command, input=json.dumps(job), text=True))
    correctness = [
        all(comparison.correct for comparison in compare_prediction(schema.root, case.expected, answer))
        for case, answer in zip(suite.cases, done["answers"], strict=True)
        if answer is not None
    ]
    assert done["usage"], f"the server answered none of Instructor's calls in the mode {mode}"
    tokens = (sum(usage[kind] for usage in done["usage"]) for kind in ("prompt_tokens", "completion_tokens"))
    print_row(
        f"Instructor, {mode}", len(suite.cases), sum(correctness), correctness.count(False), done["seconds"], *tokens
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path, help="labelled cases that hold their text")
    parser.add_argument("--examples", type=Path)
    parser.add_argument("--schema", choices=["receipt", "invoice"], default="receipt")
    parser.add_argument("--locale")
    parser.add_argument("--limit", type=int)
    parser.add_argument("--url", default="http://127.0.0.1:8080/v1")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--concurrency", type=int, default=4)
    parser.add_argument("--max-output-tokens", type=int, default=256)
    parser.add_argument("--modes", nargs="*", default=["JSON_SCHEMA"], help="Instructor's; also TOOLS, JSON, MD_JSON")
    arguments = parser.parse_args()
    extraction = {key: getattr(arguments, key) for key in ("schema", "locale", "examples", "max_output_tokens")}
    extraction["strategies"] = ["model"]
    entry = {"provider": "llamacpp", "urls": [arguments.url], "model": arguments.model}
    entry |= {"max_concurrency": arguments.concurrency, "timeout_seconds": 3600}
    settings = Settings.model_validate({"extraction": extraction, "models": [entry]})
    suite = load_suite(settings, arguments.cases, limit=arguments.limit)
    print(f"| | {' | '.join(HEADINGS)} | Right per 1,000 tokens | Right per 1,000 output tokens |")
    asyncio.run(measure_strictstream(suite))
    for mode in arguments.modes:
        measure_instructor(suite, mode)


if __name__ == "__main__":
    main()
