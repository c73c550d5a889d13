"""The share of ExtractBench's gold values that grounding accepts, with its schemas unchanged.

Run `python -m benchmarks.extractbench DIRECTORY [--split tuning] [--verbose]`.
"""

import argparse
import asyncio
import hashlib
import json
import random
import re
from collections import Counter
from pathlib import Path

from strictstream.core.json_pointer import join_pointer
from strictstream.documents.service import DocumentService
from strictstream.documents.settings import DocumentSettings
from strictstream.schema import load_schema
from strictstream.schema.fields import Kind
from strictstream.task.domain import GENERIC
from strictstream.text.entities import EntityIndex
from strictstream.validation.grounding.alignment import Alignment
from strictstream.validation.grounding.leaves import UNTYPED


def get_split(case_id):
    return "held-out" if hashlib.sha256(case_id.encode()).digest()[0] % 3 else "tuning"


def map_values(field, value, function, pointer=""):
    """Return a copy of `value` with `function(field, scalar, pointer)` applied to each non-null scalar."""
    if isinstance(value, dict):
        fields = {inner.name: inner for inner in field.fields}
        return {
            key: map_values(fields.get(key, UNTYPED), inner, function, join_pointer(pointer, key))
            for key, inner in value.items()
        }
    if isinstance(value, list):
        return [map_values(field.item or UNTYPED, item, function, f"{pointer}/{n}") for n, item in enumerate(value)]
    return value if value is None else function(field, value, pointer)


def mutate_value(value, generator):
    """Change one digit of `value`, or else insert a word."""
    digits = list(re.finditer(r"[0-9]", str(value)))
    if not digits:
        return f"Quorvex {value}"
    digit = generator.choice(digits)
    replacement = generator.choice([other for other in "123456789" if other != digit[0]])
    return type(value)(str(value)[: digit.start()] + replacement + str(value)[digit.end() :])


def find_rejections(schema, data, index):
    problems = Alignment(schema.root, data, index, GENERIC, {}, exhaustive=True).problems
    return {problem.path: problem.message for problem in problems}


def list_leaf_fields(field):
    children = (field.item,) if field.item else field.fields
    return [leaf for child in children for leaf in list_leaf_fields(child)] or [field]


def measure_case(schema, data, index, verbose):
    counts, generator, mutated_pointers = Counter(), random.Random(0), []
    rejections = find_rejections(schema, data, index)

    def count_and_mutate(field, value, pointer):
        counts["values"] += 1
        counts["rejected"] += pointer in rejections
        counts["generated"] += field.derived
        if verbose and pointer in rejections:
            print(f"    {pointer}: {rejections[pointer][:160]}")
        if field.derived or field.kind is Kind.CHOICE or isinstance(value, bool):
            counts["unchecked"] += 1
        elif generator.random() < 0.2:
            mutated_pointers.append(pointer)
            return mutate_value(value, generator)
        return value

    mutated_rejections = find_rejections(schema, map_values(schema.root, data, count_and_mutate), index)
    counts["mutated"] = len(mutated_pointers)
    counts["mutated_rejected"] = sum(pointer in mutated_rejections for pointer in mutated_pointers)
    fields = list_leaf_fields(schema.root)
    return counts + Counter(fields=len(fields), generated_fields=sum(field.derived for field in fields))


def format_counts(name, counts):
    accepted = counts["values"] - counts["rejected"]
    return (
        f"{name[:40]:<40} accepted {accepted}/{counts['values']} ({accepted / counts['values']:.1%}); "
        f"generated: {counts['generated']} values, {counts['generated_fields']}/{counts['fields']} fields; "
        f"unchecked values {counts['unchecked']}; mutations rejected {counts['mutated_rejected']}/{counts['mutated']}"
    )


async def main(directory, split, verbose):
    totals = {}
    async with DocumentService(DocumentSettings()) as reader:
        for case in map(json.loads, (directory / "cases.jsonl").read_text().splitlines()):
            if split not in (None, get_split(case["id"])):
                continue
            text = await reader.read_document(await reader.load_document((directory / case["file"]).read_bytes()))
            schema = load_schema(str(directory / case["schema"]))
            counts = measure_case(schema, case["expected"], EntityIndex(text), verbose)
            print(format_counts(case["id"], counts))
            for name in (get_split(case["id"]), "all"):
                totals[name] = totals.get(name, Counter()) + counts
    for name, counts in totals.items():
        print(format_counts(name, counts))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--split", choices=["tuning", "held-out"])
    parser.add_argument("--verbose", action="store_true", help="List the rejected values.")
    asyncio.run(main(**vars(parser.parse_args())))
