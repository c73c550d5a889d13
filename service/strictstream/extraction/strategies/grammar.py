"""Constrained decoding with a per-document grammar, so that copied values can only come from the document."""

import asyncio
from functools import partial

from strictstream.core.errors import DocumentError
from strictstream.core.json_pointer import join_pointer
from strictstream.core.outcome import Reason
from strictstream.extraction.budget import ModelSession
from strictstream.extraction.grammar.gbnf import build_grammar
from strictstream.extraction.grammar.lark import convert_to_lark
from strictstream.extraction.grammar.parser import GrammarViolationError, build_data, parse_grammar_reply
from strictstream.extraction.grammar.prompt import build_grammar_messages
from strictstream.extraction.json_parser import InvalidReplyError, parse_reply
from strictstream.models.call import Grammar, Reply, Request
from strictstream.scoring.logprobs import TokenProbabilities
from strictstream.scoring.reranker import RERANKED, Reranker, Signals
from strictstream.task.index import DocumentIndex
from strictstream.task.outputs import (
    Encoding,
    ParsedValue,
    build_pointer,
    build_rejection,
    is_flattenable,
    is_generated,
    list_encodings,
    list_outputs,
)
from strictstream.task.types import Prediction, Task

_TOP_LOGPROBS = 10
_TOKENS_PER_LINE = 64
_MAX_INLINE_CHARACTERS = 3000  # Longer documents are reranked in a thread.


class GrammarStrategy:
    def __init__(self, *, requires_example: bool) -> None:
        self._requires_example = requires_example

    async def extract_fields(self, task: Task, session: ModelSession) -> Prediction | None:
        """Return None if the model, schema or document does not support a grammar, or the server rejects it."""
        if self._requires_example and not task.examples:
            return None
        capabilities = session.model.capabilities
        if not capabilities.grammar or not is_flattenable(task.full_schema.root) or task.mentions.text.images:
            return None
        document = DocumentIndex(task.mentions)
        # A chunk or a repair request must not reject the whole document.
        allow_rejection = task.schema is task.full_schema and not task.problems
        llguidance = session.model.settings.may_use_llguidance
        grammar = build_grammar(task.schema.root, document, allow_rejection=allow_rejection, for_llguidance=llguidance)
        if grammar is None:
            return None
        if session.model.settings.provider == "vllm" and session.model.settings.backend == "guidance":
            grammar = convert_to_lark(grammar)
        messages = build_grammar_messages(task, document)
        top_logprobs = _TOP_LOGPROBS if capabilities.logprobs else None
        check_reply = partial(matches_grammar, task, document)
        request = Request(
            messages, Grammar(grammar), _estimate_max_tokens(task), top_logprobs, task.full_schema.name, check_reply
        )
        try:
            reply = await session.send_request(request)
        except DocumentError as error:
            if error.reason is Reason.REJECTED:
                return None
            raise
        if reply.tokens and len(document.content) > _MAX_INLINE_CHARACTERS:
            return await asyncio.to_thread(build_prediction, reply, task, document)
        return build_prediction(reply, task, document)


def _estimate_max_tokens(task: Task) -> int:
    """Replies without quoted fields are short, so a lower limit stops runaway generation early."""
    root = task.schema.root
    if Encoding.QUOTED in list_encodings(root):
        return task.max_tokens
    rows = len(task.mentions.text.content) if Encoding.ROWS in list_encodings(root) else 0
    return min(task.max_tokens, _TOKENS_PER_LINE * len(list_outputs(root)) + rows)


def matches_grammar(task: Task, document: DocumentIndex, text: str) -> bool:
    try:
        parse_grammar_reply(text, task.schema.root, document)
    except GrammarViolationError:
        return text.strip() == build_rejection(task.schema.root)
    return True


def build_prediction(reply: Reply, task: Task, document: DocumentIndex) -> Prediction:
    root = task.schema.root
    if reply.text.strip() == build_rejection(root):
        raise DocumentError(Reason.NOT_APPLICABLE, f"the model says that this is no {task.full_schema.name}")
    try:
        entries, lengths = parse_grammar_reply(reply.text, root, document)
    except GrammarViolationError as error:
        if reply.text.lstrip().startswith(f"{list_outputs(root)[0].key}:"):
            raise InvalidReplyError(str(error)) from None
        return Prediction(parse_reply(reply.text))  # The server ignored the grammar; accept JSON.
    signals: Signals = {}
    # An all-null reply rejects the document, and reranking must not override that.
    if reply.tokens and any(entry.option.value is not None for entry in entries):
        scored = [entry for entry in entries if not is_generated(entry.output.field)]
        reranker = Reranker(task, document)
        signals = reranker.rerank_values(scored, TokenProbabilities(reply.text, reply.tokens))
        entries = _drop_footer_rows(entries, lengths, signals, document, reranker)
    values = {entry.pointer: entry.option.value for entry in entries}
    spans = {entry.pointer: entry.option.span for entry in entries if entry.option.span}
    return Prediction(build_data(root, "", values, lengths), spans, signals)


def _drop_footer_rows(
    entries: list[ParsedValue], lengths: dict[str, int], signals: Signals, document: DocumentIndex, reranker: Reranker
) -> list[ParsedValue]:
    """Truncate lists that continue into the table's footer. Updates `lengths` and `signals`."""
    tables: dict[str, list[ParsedValue]] = {}
    for entry in entries:
        if len(entry.row) > 1 and entry is entry.row[0]:
            item = entry.pointer.removesuffix(build_pointer("", entry.output))
            tables.setdefault(item.rpartition("/")[0], []).append(entry)
    dropped: list[str] = []
    for table, anchors in tables.items():
        uncertain = [any(RERANKED in signals.get(entry.pointer, ()) for entry in anchor.row) for anchor in anchors]
        lines = [_get_anchor_line(anchor, document) for anchor in anchors] if any(uncertain) else []
        if length := reranker.domain.find_footer(lines, uncertain):
            dropped += [f"{join_pointer(table, index)}/" for index in range(length, len(anchors))]
            lengths[table] = length
    prefixes = tuple(dropped)
    for pointer in [pointer for pointer in signals if pointer.startswith(prefixes)]:
        del signals[pointer]
    return [entry for entry in entries if not entry.pointer.startswith(prefixes)]


def _get_anchor_line(anchor: ParsedValue, document: DocumentIndex) -> str:
    if anchor.output.encoding is not Encoding.TEXT or anchor.option.span is None:
        return ""
    start, end, *_ = document.cells[document.find_cell(anchor.option.span[0])]
    return document.mentions.folded[start:end]
