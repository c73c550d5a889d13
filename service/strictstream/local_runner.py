"""Runs the pipeline on files, bytes and text, without Kafka."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import sha256
from pathlib import Path

from strictstream.core.context import Context, validate_context
from strictstream.core.document_scope import DocumentScope, document_scope, get_document_scope
from strictstream.core.errors import DocumentError, SettingsError
from strictstream.core.outcome import Outcome, Reason
from strictstream.core.retry import RetryPolicy
from strictstream.core.segment import Segment
from strictstream.documents.routes import Route
from strictstream.documents.service import DocumentService
from strictstream.documents.types import Document
from strictstream.pipeline.extractor import Extractor
from strictstream.schema.rules.runner import ValidatorUnavailable

DocumentSource = Path | bytes | str  # A file path, file content, or the document text.

_BUFFERED_RESULTS_PER_SLOT = 16  # Bounds the completed results that wait behind a slow item.
_RETRY = RetryPolicy(initial_delay=1, max_delay=4, max_attempts=4)


@dataclass(frozen=True, slots=True)
class LocalResult:
    embedded_id: str | None
    sha256: str
    outcome: Outcome
    context: Context = field(default_factory=dict)
    segment: Segment | None = None
    is_irrelevant: bool = False


async def extract_source(
    extractor: Extractor,
    source: DocumentSource,
    schema: str | None = None,
    content_type: str | None = None,
    model: str | None = None,
    context: Context | None = None,
) -> LocalResult:
    """Extract `source` as one document, under `schema` or the default. It fails if it holds several."""
    schema = schema or extractor.default_schema
    [result] = await extract_segments(extractor, source, schema, content_type, model, context, is_single=True)
    return result


async def extract_segments(
    extractor: Extractor,
    source: DocumentSource,
    schema: str | None = None,
    content_type: str | None = None,
    model: str | None = None,
    context: Context | None = None,
    *,
    is_single: bool = False,
) -> list[LocalResult]:
    """Load, route and extract `source`. Raise `Unavailable` if a dependency stays down through `_RETRY`."""
    value = b""
    try:
        value = _read_bytes(source, extractor.reader.max_bytes)
        document = await load_source(extractor.reader, source, content_type, value, context)
    except DocumentError as error:
        return [LocalResult(None, sha256(value).hexdigest(), extractor.failed(error, schema))]

    async def find_routes() -> list[Route]:
        try:
            routes = await extractor.route_document(document, schema)
            if is_single and len(routes) > 1:
                message = f"This holds more than one document ({len(routes)}), and one result was requested."
                raise DocumentError(Reason.VALIDATION, message)
        except DocumentError as error:
            failure = extractor.failed(error, schema, get_document_scope().attempts)
            return [Route(document, failure.schema, failure=failure)]
        return routes

    async def extract_route(route: Route) -> LocalResult:
        extract = partial(extractor.extract, route.document, route.schema, model)
        outcome: Outcome | None = route.failure
        if outcome is None:
            outcome = await retry_locally(extract, lambda: bool(extractor.paused), route)
        return LocalResult(
            document.embedded_id,
            document.sha256,
            outcome,
            document.context,
            route.document.segment,
            route.is_irrelevant,
        )

    return [await extract_route(route) for route in await retry_locally(find_routes, lambda: bool(extractor.paused))]


async def load_source(
    reader: DocumentService,
    source: DocumentSource,
    content_type: str | None = None,
    value: bytes | None = None,
    context: Context | None = None,
) -> Document:
    """`value` is the content of `source`, if already read. `context` overrides the values in its envelope."""
    if isinstance(source, str):
        content_type = f"{content_type or 'text/plain'}; charset=utf-8"
    value = _read_bytes(source, reader.max_bytes) if value is None else value
    document = await reader.load_document(value, content_type, name=source.name if isinstance(source, Path) else None)
    merged = {**document.context, **{name: str(value).strip() for name, value in (context or {}).items()}}
    validate_context(merged)
    return replace(document, context=merged)


async def retry_locally[T](
    call: Callable[[], Awaitable[T]], is_paused: Callable[[], bool] = bool, route: Route | None = None
) -> T:
    scope = route.create_scope() if route else DocumentScope()
    with document_scope.set(replace(scope, max_validator_calls=_RETRY.max_attempts)):
        # A paused model and a validator have already had their own retries.
        return await _RETRY.retry_call(
            call, is_retryable=lambda error: not (is_paused() or isinstance(error, ValidatorUnavailable))
        )


def _read_bytes(source: DocumentSource, max_bytes: int) -> bytes:
    if isinstance(source, Path):
        return _read_file(source, max_bytes)
    return source.encode(errors="replace") if isinstance(source, str) else source


def _read_file(file: Path, max_bytes: int) -> bytes:
    try:
        if (size := file.stat().st_size) > max_bytes:
            raise DocumentError(Reason.TOO_LARGE, f"the file has {size:,} bytes; documents.max_bytes is {max_bytes:,}")
        return file.read_bytes()
    except OSError as error:
        raise SettingsError(f"cannot read {file}: {error.strerror}") from None


async def map_ordered[Item, T](
    extractor: Extractor, items: Iterable[Item], function: Callable[[Item], Awaitable[T]]
) -> AsyncIterator[tuple[Item, T]]:
    """Apply `function` to `items`, up to the models' total `max_concurrency` at once; yield in input order."""
    concurrency = sum(model.settings.max_concurrency for model in extractor.models) or 1
    semaphore = asyncio.Semaphore(concurrency)
    pending: deque[tuple[Item, asyncio.Task[T]]] = deque()

    async def run_item(item: Item) -> T:
        try:
            return await function(item)
        finally:
            semaphore.release()

    try:
        for item in items:
            await semaphore.acquire()
            pending.append((item, asyncio.create_task(run_item(item))))
            while pending and (pending[0][1].done() or len(pending) >= concurrency * _BUFFERED_RESULTS_PER_SLOT):
                yield pending[0][0], await pending[0][1]
                pending.popleft()
        while pending:
            yield pending[0][0], await pending[0][1]
            pending.popleft()
    finally:
        for _, task in pending:
            task.cancel()
        await asyncio.gather(*(task for _, task in pending), return_exceptions=True)
