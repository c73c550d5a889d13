"""Runs a fixed document through prompts and scoring, to detect releases that invalidate a calibration."""

import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import orjson

from strictstream.core.datasets import Case
from strictstream.core.outcome import Problem, Reason, Usage
from strictstream.extraction.few_shot import NEIGHBOR_COUNT, ExampleIndex
from strictstream.extraction.grammar.gbnf import build_grammar
from strictstream.extraction.grammar.prompt import build_grammar_messages
from strictstream.extraction.grammar.serializer import serialize_values
from strictstream.extraction.strategies.grammar import build_prediction
from strictstream.extraction.strategies.json import build_json_messages
from strictstream.models.call import Reply, StopReason, Token
from strictstream.schema import load_schema
from strictstream.scoring import scorer
from strictstream.scoring.features.weights import WEIGHTS
from strictstream.scoring.logprobs import compute_json_probabilities
from strictstream.scoring.sender import score_by_sender
from strictstream.task.index import DocumentIndex
from strictstream.task.types import Prediction, Task
from strictstream.text.entities import EntityIndex
from strictstream.text.types import Text
from strictstream.validation.labels.verdicts import CONFIRMED, Candidate, Status, Verdict
from strictstream.validation.runner import CheckResult, align_prediction
from strictstream.verification.questions import build_questions
from strictstream.verification.request import format_questions


def _build_object_schema(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


_TEXT, _AMOUNT = {"type": "string"}, {"type": "number"}
_SCHEMA = {"title": "Bill", "description": "A bill."} | _build_object_schema(
    seller=_TEXT | {"description": "Name of the business"},
    address={"type": ["string", "null"]},
    date=_TEXT | {"format": "date"},
    paid_by={"enum": ["cash", "card"]},
    lines={"type": "array", "items": _build_object_schema(item=_TEXT, amount=_AMOUNT)},
    total=_AMOUNT,
)


@dataclass(frozen=True, slots=True)
class ProbeResult:
    prompts: list[Any]
    scores: list[Any]


def _build_case(seller: str, street: str, day: int, price: int) -> Case:
    text = (
        f"{seller}\n{street}\nNorthwick NW4 7QT\nDate: {day} March 2024\nOak plank\t{price}.50\nBrass hinge\t4.00\n"
        f"Subtotal\t{price + 4}.50\nTax\t3.00\nTotal\t{price + 7}.50\nCash\t90.00\nChange\t{82 - price}.50"
    )
    expected = {
        "seller": seller,
        "address": f"{street} Northwick NW4 7QT",
        "date": f"2024-03-{day}",
        "paid_by": "cash",
        "lines": [{"item": "Oak plank", "amount": price + 0.5}, {"item": "Brass hinge", "amount": 4.0}],
        "total": price + 7.5,
    }
    return Case(f"{seller} {day}", text, expected=expected)


@cache
def run_probe(*, use_grammar: bool) -> ProbeResult:
    """Return the prompts, and the scores of correct and incorrect predictions with and without examples."""
    schema, case, examples = (
        load_schema(_SCHEMA),
        _build_case("Alder Timber Ltd", "12 Mill Lane", 21, 30),
        ExampleIndex(),
    )
    examples.add_case(_build_case("Alder Timber Ltd", "12 Mill Lane", 14, 25))
    examples.add_case(_build_case("Corvid Hardware", "3 Quay Street", 15, 41))
    text, expected = case.text or "", case.expected or {}
    neighbors = examples.find_similar(text, NEIGHBOR_COUNT)
    zero_shot = Task(schema, EntityIndex(Text(text)), schema, max_tokens=256)
    few_shot = replace(zero_shot, examples=neighbors[:1], neighbors=neighbors)
    repair = replace(
        zero_shot, previous=Prediction(expected), problems=(Problem(Reason.VALIDATION, "is wrong", "/total"),)
    )
    errors: list[dict[str, Any]] = [{}, {"total": 34.5}, {"address": "12 Mill Lane"}, {"address": None}]
    document = DocumentIndex(zero_shot.mentions)
    prompts: list[Any] = [build_json_messages(task) for task in (few_shot, repair)]  # Also the grammar's fallback.
    checked = _build_check_result(zero_shot, expected)
    prompts.append(format_questions(build_questions(zero_shot, checked, checked.verdicts)))
    if use_grammar:
        prompts += [build_grammar_messages(task, document) for task in (few_shot, repair)]
        prompts.append(build_grammar(schema.root, document, allow_rejection=True))
    scores = [
        _compute_scores(task, expected | error, document if use_grammar else None)
        for task in (zero_shot, few_shot)
        for error in errors
    ]
    weights = {feature.value: weight for feature, weight in WEIGHTS.items()}
    return ProbeResult(prompts, [*scores, weights] if use_grammar else scores)


def _build_check_result(task: Task, data: dict[str, Any]) -> CheckResult:
    """Return fixed verdicts of each status that can reach the scorer."""
    start = task.mentions.text.content.index("90.00")
    undecided = Verdict(Status.UNDECIDED, rivals=(Candidate("90.00", (start, start + 5), "Cash"),))
    verdicts = {"/date": CONFIRMED, "/seller": undecided, "/total": undecided}
    return CheckResult(data, align_prediction(task, Prediction(data)).build_evidence(), [], verdicts)


def _compute_scores(task: Task, data: dict[str, Any], document: DocumentIndex | None) -> dict[str, float | None]:
    root = task.schema.root
    checked = _build_check_result(task, data)
    evidence = checked.evidence
    if document:
        text = serialize_values(root, data, {at: (found.start, found.end) for at, found in evidence.items()}, document)
        prediction = build_prediction(Reply(text, StopReason.DONE, Usage(), 0, 0, _build_tokens(text)), task, document)
    else:
        prediction = Prediction(data, signals=compute_json_probabilities(_build_tokens(orjson.dumps(data).decode())))
    scores = scorer.score_prediction(task, prediction, checked, {"/total"}, score_by_sender(task, prediction, evidence))
    # Round, because the last digits differ between CPUs.
    return {at: score and round(score, 4) for at, score in {**scores.fields, "": scores.overall}.items()}


def _build_tokens(text: str) -> tuple[Token, ...]:
    """Build synthetic log probabilities, with alternatives that occur in the document."""
    tokens = []
    for index, piece in enumerate(re.findall(r" ?[A-Za-z]+|.", text, re.DOTALL)):
        logprob, others = -0.05 * (1 + index % 7), (other for other in ("9", "3", " North", "\n") if other != piece)
        alternatives = ((other, -3.0 - rank - index % 3) for rank, other in enumerate(others))
        tokens.append(Token(piece, logprob, ((piece, logprob), *alternatives)))
    return tuple(tokens)
