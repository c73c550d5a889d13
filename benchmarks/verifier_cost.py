"""The verifier's share of the model cost, with a capable model's recorded answers replayed on real invoices.

python -m benchmarks.verifier_cost DATA

DATA/invoices has cases.jsonl and answers.jsonl. Tokens are counted with SmolLM3's tokenizer, including each request's
JSON Schema. The baseline is one extraction per invoice, with its system prompt and schema already cached.
"""

import argparse
import asyncio
import json
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks.planted_errors import read_lines
from strictstream.bootstrap import open_extractor
from strictstream.core.json_pointer import resolve_pointer
from strictstream.local_runner import extract_source
from tests.support.grammars import load_large_tokenizer
from tests.support.pipeline import build_settings
from tests.support.scripted import Call, ScriptedServer

CACHED_PRICE, OUTPUT_PRICE = 0.1, 5  # Relative to an uncached input token.
SCENARIOS = ("system prompt and document", "system prompt only", "nothing")


def count_tokens(value: Any) -> int:
    text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    return len(load_large_tokenizer().tokenize_str(text))


def build_verifier_reply(call: Call, answer: Any) -> dict[str, Any]:
    """Repeat the extracted values, which gives a reply of the real length."""
    return {key: resolve_pointer(answer, "/" + key.replace(".", "/")) for key in call.schema["properties"]}


def compute_extraction_cost(call: Call, answer: Any) -> float:
    cached = count_tokens(call.texts[0]) + count_tokens(call.schema)
    return CACHED_PRICE * cached + count_tokens(call.texts[-1]) + OUTPUT_PRICE * count_tokens(answer)


def compute_verifier_costs(call: Call, extraction: Call, answer: Any) -> dict[str, float]:
    """Return the cost by what the provider has cached."""
    system, document = map(count_tokens, extraction.texts)
    uncached = sum(map(count_tokens, [*call.texts, call.schema]))
    uncached += OUTPUT_PRICE * count_tokens(build_verifier_reply(call, answer))
    cached_counts = (system + document, system, 0)
    return {name: uncached - (1 - CACHED_PRICE) * count for name, count in zip(SCENARIOS, cached_counts, strict=True)}


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    directory = parser.parse_args().data / "invoices"
    files = {case["id"]: directory / case["file"] for case in read_lines(directory / "cases.jsonl")}
    entries, current = read_lines(directory / "answers.jsonl"), {}
    baseline, verified_count, costs = 0.0, 0, Counter[str]()
    with ScriptedServer(
        lambda _: current["answer"], verifier=lambda call: build_verifier_reply(call, current["answer"])
    ) as server:
        settings = build_settings(
            server, schema="invoice", verification={"mode": "auto"}, max_reasks=0, strategies=["model"]
        )
        async with open_extractor(settings) as extractor:
            for entry in entries:
                current["answer"] = answer = entry["answer"]
                server.all_calls.clear()
                await extract_source(extractor, files[entry["id"]])
                baseline += compute_extraction_cost(extraction := server.calls[0], answer)
                for call in (call for call in server.all_calls if call.kind == "verification"):
                    verified_count += 1
                    costs.update(compute_verifier_costs(call, extraction, answer))
    print(f"The verifier was called for {verified_count} of {len(entries)} invoices.")
    for name in SCENARIOS:
        print(f"With {name} cached, it adds {costs[name] / baseline:.1%} to the cost.")


if __name__ == "__main__":
    asyncio.run(main())
