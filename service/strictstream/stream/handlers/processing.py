"""The steps that input records and decisions share: loading, retrying and extracting."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import structlog

from strictstream.core.context import Context, validate_context
from strictstream.core.document_scope import get_document_scope
from strictstream.core.errors import DocumentError, StrictstreamError, Unavailable
from strictstream.core.outcome import Extracted, Failed, Outcome, Problem, Reason
from strictstream.core.retry import RetryPolicy
from strictstream.documents.types import Document
from strictstream.envelopes.base import TombstoneError
from strictstream.stream.observer import Observer
from strictstream.stream.pipeline import Pipeline
from strictstream.stream.records import Record
from strictstream.stream.redis.deduplication import Deduplicator
from strictstream.stream.results import (
    NO_CLAIMS,
    DeadLettered,
    DocumentContext,
    HeldClaims,
    Published,
)
from strictstream.stream.work_item import WorkItem

log = structlog.get_logger()

_RETRY_POLICY = RetryPolicy(initial_delay=0.5, max_delay=30)
_MAX_UNEXPECTED_ERRORS = 3

type Extract = Callable[[Document, str], Awaitable[Outcome]]  # Takes a document and its schema's name.


async def retry_until_available[T](function: Callable[[], Awaitable[T]]) -> T:
    """Retry `Unavailable` indefinitely. Raise any other error as `DocumentError`, which fails only this document."""
    retry_index = error_count = 0
    while True:
        try:
            return await function()
        except DocumentError:
            raise
        except Unavailable as error:
            log.warning("waiting_for_a_dependency", exc_info=error)
        except StrictstreamError as error:
            raise DocumentError(Reason.REJECTED, str(error)) from None
        except (Exception, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from None
            log.error("unexpected_error", exc_info=error)
            if (error_count := error_count + 1) >= _MAX_UNEXPECTED_ERRORS:
                raise DocumentError(Reason.REJECTED, f"Unexpected error in {error_count} attempts: {error!r}") from None
        await asyncio.sleep(_RETRY_POLICY.compute_delay(retry_index))
        retry_index += 1


def build_error_result(context: DocumentContext, error: DocumentError, claims: HeldClaims = NO_CLAIMS) -> DeadLettered:
    problems, attempts = [Problem(error.reason, error.message)], get_document_scope().attempts
    failure = Failed(schema=context.schema, reason=error.reason, problems=problems, attempts=attempts)
    return DeadLettered(context, failure, failure, claims)


@dataclass(frozen=True, slots=True)
class DocumentProcessor:
    pipeline: Pipeline
    deduplicator: Deduplicator
    observer: Observer

    async def load_document(self, item: WorkItem, original: Record) -> Document:
        """Load the document in `original`, and add any fetched bytes to the size of `item`."""
        if original.value is None:
            raise TombstoneError(Reason.UNREADABLE, "the record has no value")
        if original.headers_lost:
            raise DocumentError(Reason.UNREADABLE, "A header name is not UTF-8, so no header can be read")
        value, content_type = original.value, original.text_header("content-type")
        document = await retry_until_available(partial(self.pipeline.reader.load_document, value, content_type))
        if (fetched_bytes := document.size - len(item.record.value or b"")) > 0:
            item.size += fetched_bytes
            item.partition.add_open_bytes(fetched_bytes)
        if header_context := self.pipeline.reader.context_sources.read_headers(original.text_header):
            document = replace(document, context={**header_context, **document.context})
        validate_context(document.context)
        return document

    def read_header_context(self, record: Record) -> Context:
        """Return the context of a record whose document cannot be loaded, or none if it is invalid."""
        context = self.pipeline.reader.context_sources.read_headers(record.text_header)
        try:
            validate_context(context)
        except DocumentError:
            return {}
        return context

    async def run_extraction(
        self, item: WorkItem, context: DocumentContext, claims: HeldClaims, document: Document, extract: Extract
    ) -> Published | DeadLettered:
        try:
            outcome = self.get_cached_outcome(item, context) or await retry_until_available(
                partial(extract, document, context.schema)
            )
        except DocumentError as error:
            return build_error_result(context, error, claims)
        if isinstance(outcome, Extracted):
            if outcome.business_key and await self.deduplicator.has_legacy_keys():
                return Published(context, outcome, claims, key_spellings=await self._list_spellings(document, outcome))
            return Published(context, outcome, claims)
        return DeadLettered(context, outcome, outcome, claims)

    async def _list_spellings(self, document: Document, outcome: Extracted) -> list[str]:
        """A word of a name that the values omit is usually printed in the document."""
        with suppress(DocumentError):
            if definition := self.pipeline.schemas[outcome.schema].key_definition:
                text = await retry_until_available(partial(self.pipeline.reader.read_document, document))
                return definition.list_spellings(outcome.data, text.content)
        return []

    def get_cached_outcome(self, item: WorkItem, context: DocumentContext) -> Outcome | None:
        """Return the previous partition owner's outcome, unless the content or the schema has changed."""
        if (cached := item.cached_result) is None or cached.sha256 != context.source.sha256 or context.segment:
            return None
        schema, outcome = self.pipeline.schemas.get(context.schema), cached.extracted or cached.failed
        if schema is None or (cached.extracted and cached.extracted.schema_version != schema.version):
            return None
        return outcome if outcome and outcome.schema == context.schema else None
