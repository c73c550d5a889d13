"""Fits the weights of the reranker's features and writes them to scoring/features/weights.json.

python -m benchmarks.feature_weights DATA [--url URL] [--model NAME] [--replies FILE]

DATA is as for benchmarks.accuracy, with invoices/ as well. No held-out document is read. The fit is a conditional
logit: the weights under which the labelled value most often outweighs a field's other candidates.
"""

import asyncio
import random
from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from math import log
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import orjson

from benchmarks.accuracy import ITEMS, OUTPUT_TOKENS, RECEIPTS, TICKETS, build_model_entry, build_parser
from strictstream.bootstrap import create_model
from strictstream.core.datasets import Case, read_cases
from strictstream.core.errors import DocumentError
from strictstream.core.json_pointer import mask_indexes, resolve_pointer
from strictstream.documents.service import DocumentService
from strictstream.documents.settings import DocumentSettings
from strictstream.domains.commerce.domain import COMMERCE
from strictstream.extraction.few_shot import NEIGHBOR_COUNT, ExampleIndex
from strictstream.extraction.grammar.parser import GrammarViolationError, parse_grammar_reply
from strictstream.extraction.grammar.serializer import serialize_values
from strictstream.extraction.strategies.grammar import GrammarStrategy
from strictstream.models.base import Model
from strictstream.models.call import Reply, Request
from strictstream.models.recording import Recording
from strictstream.models.settings import ModelSettings
from strictstream.schema import load_schema
from strictstream.scoring import reranker
from strictstream.scoring.examples import AlignedExample, align_example
from strictstream.scoring.features.numeric import normalize_value
from strictstream.scoring.features.weights import Feature
from strictstream.scoring.logprobs import TokenProbabilities
from strictstream.task.domain import GENERIC, select_domain
from strictstream.task.index import DocumentIndex
from strictstream.task.outputs import Encoding, ParsedValue
from strictstream.task.types import Task
from strictstream.text.entities import EntityIndex
from strictstream.text.types import Text

ASKED = 40  # For how many cases of each kind the model is asked. The others teach the clues alone.
INVOICES_COUNT = 2  # Times over, so that the few there are can keep the weights from fitting receipts only.
PULL_TO_ZERO = 1.0
# Set by judgement. The data holds too few of these: its English documents label hardly any text.
FIXED = {
    Feature.TEXT_NAMED_EXACTLY: 5.0,
    Feature.TEXT_DESCRIBED: 2.0,
    Feature.TEXT_NEGATED: -2.0,
    Feature.NOT_IN_DOCUMENT: -3.0,
}
FIXED[Feature.PERCENT_AS_MONEY] = -4.0


class Choice(NamedTuple):
    """One field of one case."""

    group: str
    case: str
    clues: list[dict[str, float]]
    right: list[bool]


def task_for(case: Case, schema: Any, locale: str | None, examples: ExampleIndex, budget: int = 0) -> Task:
    near = examples.find_similar(case.text, NEIGHBOR_COUNT)
    mentions, domain = EntityIndex(Text(case.text), locale), select_domain(schema, [COMMERCE, GENERIC])
    return Task(schema, mentions, schema, budget, examples=near[:1], neighbors=near, domain=domain)


def index_of(cases: list[Case]) -> ExampleIndex:
    examples = ExampleIndex(exclude_self=True)
    for case in cases:
        examples.add_case(case)
    return examples


async def reply_to(task: Task, model: Model) -> Reply | None:
    replies = []

    async def send_request(request: Request) -> Reply:
        replies.append(await model.complete_request(request))
        return replies[0]

    with suppress(DocumentError):
        await GrammarStrategy().extract_fields(task, SimpleNamespace(model=model, send_request=send_request))
    return replies[0] if replies else None


def labelled_pointer(entry: ParsedValue, labels: AlignedExample, source: DocumentIndex) -> str | None:
    """The model's rows are matched with the labelled ones by their line."""
    if not entry.row:
        return entry.pointer if entry.output.path[0] in labels.data else None
    anchor = entry.row[0]
    for pointer, span in labels.spans.items() if anchor.option.span else ():
        same_line = source.find_cell(span[0]) == source.find_cell(anchor.option.span[0])
        if same_line and mask_indexes(pointer) == mask_indexes(anchor.pointer):
            return f"{pointer.rpartition('/')[0]}/{entry.output.key}"
    return None


def choices_in(group: str, case: Case, task: Task, reply: Reply | None) -> Iterator[Choice]:
    root, source = task.schema.root, DocumentIndex(task.mentions)
    labels, weigher = align_example(case, task), reranker.Reranker(task, source)
    blank = serialize_values(root, dict.fromkeys(field.name for field in root.fields), {}, source)
    try:
        entries, _ = parse_grammar_reply(reply.text if reply else blank, root, source)
    except GrammarViolationError:
        return
    taken = []
    for entry in entries:
        if entry.output.encoding not in reranker.RERANKED_ENCODINGS or not (
            pointer := labelled_pointer(entry, labels, source)
        ):
            continue
        candidates = weigher.list_candidates(entry, taken)
        clues = [candidate.features for candidate in candidates]
        if reply:
            shares = reranker.compute_model_distribution(
                entry, candidates, TokenProbabilities(reply.text, reply.tokens)
            )
            clues = [
                one.features | {Feature.MODEL: log(max(shares[one.option.written], reranker.MIN_PROBABILITY))}
                for one in candidates
            ]
        wanted = normalize_value(entry.output, resolve_pointer(labels.data, pointer))
        right = [normalize_value(entry.output, one.option.value) == wanted for one in candidates]
        yield Choice(f"{group} {entry.output.key}", case.id, clues, right)
        if entry.output.encoding is Encoding.TEXT and not entry.row and pointer in labels.spans:
            taken.append(labels.spans[pointer])


async def invoices_in(data: Path) -> list[Case]:
    cases = []
    async with DocumentService(DocumentSettings()) as reader:
        for case in read_cases(data / "invoices" / "cases.jsonl"):
            with suppress(DocumentError):
                text = await reader.read_document(await reader.load_document(case.file.read_bytes()))
                cases.append(replace(case, text=text.content))
    return cases


async def gather_choices(data: Path, model: Model) -> list[Choice]:
    choices: list[Choice] = []
    chance = random.Random(0)
    for data_set in (RECEIPTS, ITEMS, TICKETS):
        cases, schema = data_set.split(data)[0], load_schema(data_set.schema)
        for shown, examples in (("alone", ExampleIndex()), ("examples", index_of(cases))):
            own = cases[-ASKED:] if data_set is TICKETS else cases
            tasks = [task_for(case, schema, data_set.locale, examples, OUTPUT_TOKENS[data_set]) for case in own]
            asked = tasks[-ASKED:] if shown == "examples" or data_set is RECEIPTS else []
            replies = [None] * (len(tasks) - len(asked)) + await asyncio.gather(*(reply_to(t, model) for t in asked))
            for case, task, reply in zip(own, tasks, replies, strict=True):
                choices += choices_in(f"{data_set.directory} {shown}{' asked' * bool(reply)}", case, task, reply)
                if data_set is RECEIPTS and shown == "examples" and chance.random() < 0.5:  # As on a user's first day.
                    few = index_of(chance.sample(cases, chance.choice((2, 5, 20))))
                    choices += choices_in("receipts few", case, task_for(case, schema, data_set.locale, few), None)
    cases, schema = await invoices_in(data), load_schema("invoice")
    for shown, examples in (("alone", ExampleIndex()), ("examples", index_of(cases))):
        for case in cases:
            choices += [
                *choices_in(f"invoices {shown}", case, task_for(case, schema, None, examples), None)
            ] * INVOICES_COUNT
    return choices


def fit(choices: list[Choice]) -> dict[str, float]:
    """By Newton's method, with the step halved while it does not help."""
    choices = [choice for choice in choices if any(choice.right)]
    rows = [clues for choice in choices for clues in choice.clues]
    names = sorted({name for clues in rows for name in clues} - FIXED.keys())
    table, column = np.zeros((len(rows), len(names))), {name: index for index, name in enumerate(names)}
    for row, clues in zip(table, rows, strict=True):
        for name in clues.keys() - FIXED.keys():
            row[column[name]] = clues[name]
    given = np.array([sum(weight * clues.get(name, 0) for name, weight in FIXED.items()) for clues in rows])
    right = np.concatenate([choice.right for choice in choices])
    sizes = np.array([len(choice.right) for choice in choices])
    starts = np.cumsum(sizes) - sizes

    def loss_and_shares(weights):
        logits = table @ weights + given
        mass = np.exp(logits - np.repeat(np.maximum.reduceat(logits, starts), sizes)) + 1e-300
        total, of_right = np.add.reduceat(mass, starts), np.add.reduceat(mass * right, starts)
        loss = np.log(total / of_right).sum() + PULL_TO_ZERO * weights @ weights / 2
        return loss, mass / np.repeat(total, sizes), mass * right / np.repeat(of_right, sizes)

    weights = np.zeros(len(names))
    for _ in range(25):
        loss, shares, right_shares = loss_and_shares(weights)
        weighted = table * shares[:, None]
        means = np.add.reduceat(weighted, starts)
        curvature = weighted.T @ table - means.T @ means + PULL_TO_ZERO * np.eye(len(names))
        step = np.linalg.solve(curvature, table.T @ (shares - right_shares) + PULL_TO_ZERO * weights)
        while loss_and_shares(weights - step)[0] > loss and abs(step).max() > 0.01:
            step /= 2
        weights -= step
        if abs(step).max() <= 0.01:
            break
    return {name: round(float(weight), 2) for name, weight in zip(names, weights, strict=True)} | FIXED


def report(choices: list[Choice], weights: dict[str, float]) -> None:
    hits = defaultdict(list)
    for choice in choices:
        logits = [sum(weights.get(name, 0) * value for name, value in clues.items()) for clues in choice.clues]
        hits[choice.group].append(choice.right[logits.index(max(logits))])
    for group, each in hits.items():
        print(f"{group:45} {len(each):4} {sum(each) / len(each):4.0%}")


async def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("data", type=Path)
    arguments = parser.parse_args()
    with Recording(arguments.replies) if arguments.replies else nullcontext() as recording:
        async with create_model(ModelSettings(**build_model_entry(arguments)), recording) as model:
            await model.start([])
            choices = await gather_choices(arguments.data, model)
    weights = fit(choices)
    report(choices, weights)
    path = Path(reranker.__file__).parent / "features" / "weights.json"
    path.write_bytes(
        orjson.dumps(
            {str(name): weight for name, weight in weights.items()},
            option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE,
        )
    )


if __name__ == "__main__":
    asyncio.run(main())
