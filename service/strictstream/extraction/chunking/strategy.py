"""Splits a task that exceeds the model's limits into several requests."""

import asyncio
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from strictstream.core.errors import DocumentError
from strictstream.core.json_pointer import resolve_pointer, split_pointer
from strictstream.core.outcome import Reason
from strictstream.extraction.budget import ContextLimitError, ModelSession
from strictstream.extraction.chunking.chunks import (
    Chunk,
    ChunkPrediction,
    Excerpt,
    find_table_header,
    join_rows,
    split_chunks,
)
from strictstream.extraction.chunking.field_groups import group_fields, list_pointers, merge_predictions
from strictstream.extraction.chunking.planner import MIN_CHUNK_SIZE, ChunkPlan, plan_chunks
from strictstream.extraction.chunking.retrieval import choose_passages
from strictstream.extraction.settings import ExtractionSettings
from strictstream.extraction.strategies import ExtractionStrategy, run_strategies
from strictstream.schema import Schema
from strictstream.task.types import Prediction, Task
from strictstream.text.types import Span
from strictstream.validation.runner import align_prediction

_MAX_HALVINGS = 3


class ChunkingStrategy:
    """Runs `strategies` on the whole task, or on each chunk or field group."""

    def __init__(self, strategies: Sequence[ExtractionStrategy], settings: ExtractionSettings) -> None:
        self._strategies = strategies
        self._settings = settings

    async def extract_fields(self, task: Task, session: ModelSession) -> Prediction:
        original = task
        task, plan = await plan_chunks(original, session.model)
        halvings = 0
        while True:
            try:
                return await (
                    self._extract_chunked(task, session, plan) if plan else self._extract_whole(task, session)
                )
            except ContextLimitError as error:
                if not (plan or error.out_of_context):
                    task, plan = await plan_chunks(original, session.model, truncated=True)
                    if plan:
                        continue
                size = len(task.mentions.text.content)
                plan, halvings = (plan or ChunkPlan(size, size, task.max_tokens)).halve_sizes(), halvings + 1
                # Chunking shortens a reply only if the schema has lists.
                retryable = error.out_of_context or list_pointers(task.schema.root)
                if not retryable or halvings > _MAX_HALVINGS or plan.chunk_size < MIN_CHUNK_SIZE:
                    raise
                task = replace(task, examples=(), previous=None)

    async def _extract_whole(self, task: Task, session: ModelSession) -> Prediction:
        splits = self._settings.split_large_schemas and task.schema.name not in self._settings.constraints
        groups = _split_schema(task.schema) if splits else ()
        if len(groups) < 2:
            return await run_strategies(self._strategies, task, session)
        calls = (run_strategies(self._strategies, replace(task, schema=group), session) for group in groups)
        return merge_predictions(await gather_all(calls))

    async def _extract_chunked(self, task: Task, session: ModelSession, plan: ChunkPlan) -> Prediction:
        """Extract scalar fields from retrieved passages, and lists from every chunk."""
        content, root = task.mentions.text.content, task.schema.root
        lists = list_pointers(root)
        list_names = tuple(dict.fromkeys(split_pointer(pointer)[0] for pointer in lists))
        scalar_fields = tuple(field for field in root.fields if not field.item)
        if not (list_names or scalar_fields):
            raise DocumentError(Reason.TOO_LARGE, "the document exceeds the context, and the schema has no fields")
        chunks = split_chunks(content, plan.chunk_size) if lists else []
        session.budget.require_calls(len(chunks) + bool(scalar_fields))

        async def extract_scalars() -> Prediction:
            if not scalar_fields:
                return Prediction({})
            excerpt = await asyncio.to_thread(choose_passages, content, scalar_fields, plan.passage_size)
            schema = task.schema.select_fields(tuple(field.name for field in scalar_fields))
            part = replace(task, schema=schema, mentions=task.mentions.index_excerpt(excerpt.text))
            return excerpt.map_spans(await run_strategies(self._strategies, part, session))

        async def extract_rows() -> list[ChunkPrediction]:
            if not chunks:
                return []
            list_task = replace(task, schema=task.schema.select_fields(list_names), max_tokens=plan.chunk_max_tokens)
            first = await self._extract_chunk(list_task, session, chunks[0], [])
            header = find_table_header(content, first)
            rest = await gather_all(self._extract_chunk(list_task, session, chunk, header) for chunk in chunks[1:])
            return [first, *rest]

        both: list[Awaitable[Any]] = [extract_scalars(), extract_rows()]
        scalars, chunk_predictions = await gather_all(both)
        prediction = merge_predictions([scalars])
        for pointer in lists:
            rows = join_rows(chunk_predictions, pointer)
            _set_list(prediction.data, pointer, rows.data)
            spans, signals = prediction.spans | rows.spans, prediction.signals | rows.signals
            prediction = Prediction(prediction.data, spans, signals, prediction.problems + rows.problems)
        return prediction

    async def _extract_chunk(
        self, task: Task, session: ModelSession, chunk: Chunk, header: list[Span]
    ) -> ChunkPrediction:
        excerpt = Excerpt(task.mentions.text.content, [*header, chunk.shown])
        part = replace(task, mentions=task.mentions.index_excerpt(excerpt.text))
        try:
            prediction = merge_predictions([await run_strategies(self._strategies, part, session)])
        except DocumentError as error:
            if error.reason is not Reason.NOT_APPLICABLE:
                raise
            prediction = Prediction({})  # This chunk has no rows, as in terms and conditions.
        if any(
            not isinstance(resolve_pointer(prediction.data, at), list | None) for at in list_pointers(part.schema.root)
        ):
            raise DocumentError(Reason.SCHEMA_MISMATCH, "the reply for a list field is not a JSON array")
        aligned = replace(prediction, spans=align_prediction(part, prediction).spans)
        return ChunkPrediction(chunk, excerpt.map_spans(aligned))


@cache
def _split_schema(schema: Schema) -> tuple[Schema, ...]:
    return tuple(schema.select_fields(names) for names in group_fields(schema.root))


def _set_list(data: dict[str, Any], pointer: str, rows: list[Any]) -> None:
    *parents, name = split_pointer(pointer)
    for parent in parents:
        if not isinstance(data.get(parent), dict):
            if not rows:
                return
            data[parent] = {}
        data = data[parent]
    data[name] = rows


async def gather_all[T](calls: Iterable[Awaitable[T]]) -> list[T]:
    """Await all `calls`, so that all usage is recorded, then raise the first error."""
    results = await asyncio.gather(*calls, return_exceptions=True)
    if error := next((result for result in results if isinstance(result, BaseException)), None):
        raise error
    return [result for result in results if not isinstance(result, BaseException)]
