"""Decides whether a task fits in one request and, if not, the chunk sizes."""

import re
from dataclasses import dataclass, replace

from strictstream.core.errors import DocumentError
from strictstream.core.outcome import Reason
from strictstream.extraction.chunking.field_groups import list_pointers
from strictstream.extraction.prompts import format_context
from strictstream.extraction.strategies.json import build_json_messages, build_system_prompt
from strictstream.models.base import Model
from strictstream.task.types import Task

MIN_CHUNK_SIZE = 300  # Characters; enough for a few rows.

_TEMPLATE_TOKENS = 200  # Reserved for the chat template, the instruction and repair errors.
_SAMPLE_SIZE = 20_000  # Characters used to estimate characters per token.
_SHORT_TEXT = 3000  # Characters. The rows of a shorter text always fit in one reply.
_TOKENS_PER_ROW = 50
_MAX_TABLE_COUNT = 3
_MIN_TOKENS_PER_SECOND = 35  # The output rate assumed of a busy server.
_ROW = re.compile(r"\d[ \t][^\d\n]{0,12}\d[\d.,]*+[^\d\n]{0,6}$", re.MULTILINE)  # Ends in two numbers.


@dataclass(frozen=True, slots=True)
class ChunkPlan:
    passage_size: int  # Characters in the request for scalar fields.
    chunk_size: int  # Characters in each request for lists.
    chunk_max_tokens: int  # Output token limit of each request for lists.

    def halve_sizes(self) -> ChunkPlan:
        return ChunkPlan(self.passage_size // 2, self.chunk_size // 2, self.chunk_max_tokens)


async def plan_chunks(task: Task, model: Model, *, truncated: bool = False) -> tuple[Task, ChunkPlan | None]:
    """Return `task` adjusted to the model's limits, and a plan, or None if one request suffices.

    `truncated` means that one request was tried, and its reply was cut off.
    """
    content, context = task.mentions.text.content, model.capabilities.context_tokens
    chunk_max_tokens = min(2 * task.max_tokens, context // 2) if context else 2 * task.max_tokens
    if context and task.max_tokens > context // 4:
        task = replace(task, max_tokens=context // 4)
    lists = list_pointers(task.schema.root) if len(content) > _SHORT_TEXT else []
    row_count = len(_ROW.findall(content)) if lists else 0
    reply_tokens, output_limit = row_count * _TOKENS_PER_ROW, _compute_output_limit(model)
    # With many lists, a schema selects figures from a report, and most of the report's rows are not in the reply.
    copies_rows = truncated or len(lists) <= _MAX_TABLE_COUNT or 2 * row_count > content.count("\n")
    if not truncated and (reply_tokens <= max(output_limit, task.max_tokens) or not copies_rows):
        whole = replace(task, max_tokens=max(task.max_tokens, min(reply_tokens, output_limit)))
        whole, capacity = await _fit_prompt(whole, model, context) if context else (whole, None)
        if capacity is None:
            return whole, None

    task, capacity = await _fit_prompt(task, model, context) if context else (task, None)
    if reply_tokens > task.max_tokens and (capacity or copies_rows):
        capacity = capacity or 2 * len(content)
        chunk_size = max(min(capacity // 2, len(content) * chunk_max_tokens // reply_tokens), MIN_CHUNK_SIZE)
        return replace(task, examples=(), previous=None), ChunkPlan(capacity, chunk_size, chunk_max_tokens)
    return task, ChunkPlan(capacity, capacity, task.max_tokens) if capacity else None


def _compute_output_limit(model: Model) -> int:
    """Return the most tokens that one reply can have within the model's output limit, context and timeout."""
    settings, context = model.settings, model.capabilities.context_tokens
    limit = min(settings.max_output_tokens, int(settings.timeout_seconds * _MIN_TOKENS_PER_SECOND))
    return min(limit, context // 2) if context else limit


async def _fit_prompt(task: Task, model: Model, context: int) -> tuple[Task, int | None]:
    content, fixed = task.mentions.text.content, build_system_prompt(task.full_schema, task.instructions)
    fixed += format_context(task.context)
    free = context - task.max_tokens - _TEMPLATE_TOKENS
    shown = len(fixed) + len(content) + sum(len(example.text or "") for example in task.examples)
    if shown / 1.5 < free:
        return task, None  # Skip tokenizing; the server reports an overflow if the estimate is wrong.
    minimal = replace(task, examples=(), previous=None)
    if len(content) < 8 * free:
        for variant in (task, minimal) if task.examples or task.previous else (task,):
            if await model.count_tokens("\n".join(message.text for message in build_json_messages(variant))) <= free:
                return variant, None
    free -= await model.count_tokens(fixed)
    sample = content[:_SAMPLE_SIZE]
    capacity = int(0.9 * free * len(sample) / max(await model.count_tokens(sample), 1))
    if capacity < MIN_CHUNK_SIZE:
        message = f"the prompt leaves {free} of context_tokens={context} for the document on {model.name}"
        raise DocumentError(Reason.TOO_LARGE, message)
    return minimal, capacity
