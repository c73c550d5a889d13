"""Builds the verifier's request: the extraction prompt, followed by the questions."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import orjson

from strictstream.extraction.budget import ModelSession
from strictstream.extraction.chunking.chunks import Excerpt
from strictstream.extraction.chunking.retrieval import choose_passages
from strictstream.extraction.strategies.json import build_json_messages
from strictstream.models.call import Grammar, JsonShape, Message, Request, quote_gbnf
from strictstream.task.types import Task
from strictstream.verification.questions import Question

_INSTRUCTION = "Give only these fields, as one flat JSON object of strings."

_EXCERPT_SIZE = 6000  # Characters, shared between retrieved passages and the candidates' contexts.
_MIN_CONTEXT_SIZE = 40  # Characters on each side of a candidate.


def build_request(
    task: Task, questions: Sequence[Question], session: ModelSession, *, is_independent: bool, use_excerpt: bool
) -> Request:
    """An independent model is shown no options; the predicting model would repeat itself without them.

    With `use_excerpt`, the prompt has only the passages that concern `questions`, and no few-shot examples.
    """
    if use_excerpt:
        task = replace(task, examples=(), mentions=task.mentions.index_excerpt(_build_excerpt(task, questions).text))
    if is_independent:
        questions = [replace(question, options=()) for question in questions]
    content = task.mentions.text.content
    earlier = session.budget.find_request(content, session.model)
    constraint: Grammar | JsonShape = _build_shape(tuple(key for one in questions for key in _list_keys(one)))
    if earlier and isinstance(earlier.constraint, Grammar):
        # That prompt teaches a notation other than JSON, so it is reusable only if a grammar can force the reply.
        if all(question.options for question in questions):
            constraint = _build_grammar(questions)
        else:
            earlier = None
    prefix = (earlier.messages if earlier else build_json_messages(task))[:-1]
    messages = (*prefix, Message("user", f"{content}\n\n---\n{format_questions(questions)}"))
    context_tokens = session.model.capabilities.context_tokens
    max_tokens = min(task.max_tokens, context_tokens // 8) if context_tokens else task.max_tokens
    return Request(messages, constraint, max_tokens, prefix=task.full_schema.name)


def format_questions(questions: Sequence[Question]) -> str:
    lines = [_INSTRUCTION]
    if any(question.options for question in questions):
        lines.append("Copy the candidate that is right and complete. If none is, give the right value, or null.")
    for question in questions:
        notes = [question.field.description, question.row_text and f"row {_dump_json(question.row_text)}"]
        note = "; ".join(" ".join(note.split()) for note in notes if note)
        if question.needs_quote:
            lines.append(f"{question.quote_key}: the exact words of the document that state {question.key}")
        lines.append(f"{question.key}: {note}" if note else question.key)
        lines += [
            f"- {_dump_json(option.text)}" + (f" in {_dump_json(option.context)}" if option.context else "")
            for option in question.options
        ]
    return "\n".join(lines)


def _list_keys(question: Question) -> tuple[str, ...]:
    return (question.quote_key, question.key) if question.needs_quote else (question.key,)


@lru_cache(maxsize=1024)
def _build_shape(keys: tuple[str, ...]) -> JsonShape:
    """Hosted providers compile and retain each schema, so it contains no document text."""
    properties = {key: {"type": ["string", "null"]} for key in keys}
    schema = {"type": "object", "properties": properties, "required": list(keys), "additionalProperties": False}
    return JsonShape("verification", schema)


def _build_grammar(questions: Sequence[Question]) -> Grammar:
    members = []
    for question in questions:
        values = [*(_dump_json(option.text) for option in question.options), "null"]
        members.append(f'{quote_gbnf(_dump_json(question.key) + ":")} " "? ({" | ".join(map(quote_gbnf, values))})')
    return Grammar('root ::= "{" ' + ' "," " "? '.join(members) + ' "}"')


def _build_excerpt(task: Task, questions: Sequence[Question]) -> Excerpt:
    content = task.mentions.text.content
    fields = tuple(dict.fromkeys(question.field for question in questions))
    options = [option for question in questions for option in question.options or [question.predicted]]
    spans = [option.span for option in options if option and option.span]
    margin = max(_EXCERPT_SIZE // (4 * len(spans) or 1), _MIN_CONTEXT_SIZE)
    contexts = [(max(start - margin, 0), min(end + margin, len(content))) for start, end in spans]
    return Excerpt(content, [*choose_passages(content, fields, _EXCERPT_SIZE // 2).spans, *contexts])


def _dump_json(text: str) -> str:
    return orjson.dumps(text).decode()
