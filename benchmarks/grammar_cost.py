"""The server's CPU time for one document's constraint, in xgrammar and llguidance with a 128k vocabulary.

python -m benchmarks.grammar_cost CASES.jsonl SCHEMA [--limit N]
"""

import argparse
import asyncio
import json
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

import llguidance

from strictstream.core.datasets import read_cases
from strictstream.documents.service import DocumentService
from strictstream.documents.settings import DocumentSettings
from strictstream.extraction.grammar.gbnf import build_grammar
from strictstream.extraction.grammar.lark import convert_to_lark
from strictstream.schema import load_schema
from strictstream.schema.transform import transform_schema
from strictstream.task.index import DocumentIndex
from strictstream.text.entities import EntityIndex
from strictstream.text.types import Text
from tests.support.grammars import load_large_tokenizer, xgrammar


async def read_texts(path: Path, limit: int) -> list[Text]:
    async with DocumentService(DocumentSettings()) as reader:
        return [
            await reader.read_document(await reader.load_document(case.file.read_bytes(), name=case.file.name))
            if case.file
            else Text(case.text or "")
            for case in islice(read_cases(path), limit)
        ]


def measure_milliseconds(function: Callable[[], Any]) -> float:
    start = time.process_time()
    function()
    return 1000 * (time.process_time() - start)


def compile_with_llguidance(kind: Any, source: str) -> None:
    """Convert and validate as vLLM's API process does, then convert and compile as its engine does."""
    if error := llguidance.LLMatcher.validate_grammar(llguidance.grammar_from(kind, source)):
        raise ValueError(error)
    llguidance.LLMatcher(load_large_tokenizer(), llguidance.grammar_from(kind, source))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("schema")
    parser.add_argument("--limit", type=int, default=12)
    arguments = parser.parse_args()
    schema, tokenizer = load_schema(arguments.schema), load_large_tokenizer()
    vocabulary = [tokenizer.decode_bytes([token]) for token in range(tokenizer.vocab_size)]
    info = xgrammar.TokenizerInfo(vocabulary, stop_token_ids=[tokenizer.eos_token])
    compiler = xgrammar.GrammarCompiler(info, max_threads=1)
    json_schema = json.dumps(transform_schema(schema.model_schema, "vllm").wire_schema)
    samples = defaultdict(list)
    for text in asyncio.run(read_texts(arguments.cases, arguments.limit)):
        if gbnf := build_grammar(schema.root, DocumentIndex(EntityIndex(text)), allow_rejection=True):
            steps = {
                "xgrammar, JSON Schema": partial(compiler.compile_json_schema, json_schema),
                "xgrammar, GBNF": partial(compiler.compile_grammar, gbnf),
                "llguidance, JSON Schema": partial(compile_with_llguidance, "json_schema", json_schema),
                "llguidance, GBNF": partial(compile_with_llguidance, "grammar", gbnf),
                "llguidance, Lark": partial(compile_with_llguidance, "grammar", convert_to_lark(gbnf)),
                "worker, GBNF to Lark": partial(convert_to_lark, gbnf),
            }
            for name, step in steps.items():
                samples[name].append(measure_milliseconds(step))
    for name, values in samples.items():
        print(f"{name}: median {median(values):.1f} ms, n = {len(values)}")


if __name__ == "__main__":
    main()
