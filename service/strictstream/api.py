"""The Python API: what `strictstream extract` does, with typed results."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self, overload

from pydantic import BaseModel

from strictstream.bootstrap import open_extractor
from strictstream.core.context import Context
from strictstream.core.errors import SettingsError
from strictstream.core.outcome import Evidence, Failed, Usage
from strictstream.core.segment import Segment
from strictstream.local_runner import DocumentSource, LocalResult, extract_segments, extract_source, map_ordered
from strictstream.local_verify import Verification, verify_source
from strictstream.pipeline.extractor import Extractor
from strictstream.schema import load_schema
from strictstream.settings import Settings, load_settings

Config = Settings | Path | str
Untyped = str | dict[str, Any] | None

_FILE_NAME = re.compile(
    r"(?i)\S{1,250}\.(?:pdf|txt|eml|msg|html?|json|xml|png|jpe?g|tiff?|heic|csv|docx|xlsx?|ods|rtf|zip)"
)


@dataclass(frozen=True, slots=True)
class Event[T]:
    """Values that passed every check."""

    data: T  # An instance of the Pydantic schema class if there is one; otherwise JSON types.
    schema: str
    schema_version: str
    evidence: dict[str, Evidence]
    confidence: float | None
    model: str | None
    attempts: int
    usage: Usage
    context: dict[str, str] = field(default_factory=dict)
    extracted_by: str = "model"  # Or "template" or "einvoice".
    segment: Segment | None = None  # Set by `extract_segments` if there are several documents.


class Client[T]:
    """Extracts documents without Kafka or Redis. Entering the context probes the model servers: reuse it."""

    @overload
    def __init__[M: BaseModel](self: Client[M], schema: type[M], *, config: Config = ...) -> None: ...
    @overload
    def __init__(self: Client[Any], schema: Untyped = None, *, config: Config = ...) -> None: ...
    def __init__(self, schema: type[BaseModel] | Untyped = None, *, config: Config = "strictstream.toml") -> None:
        self._model_class = schema if isinstance(schema, type) else None
        self._schema = schema if schema is None or isinstance(schema, str) else load_schema(schema)
        self._settings = config if isinstance(config, Settings) else load_settings(config)
        self._exit_stack = AsyncExitStack()
        self._extractor: Extractor | None = None

    async def __aenter__(self) -> Self:
        self._extractor = await self._exit_stack.enter_async_context(
            open_extractor(self._settings, schema=self._schema)
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        self._extractor = None
        await self._exit_stack.aclose()

    async def extract(
        self, document: DocumentSource, *, content_type: str | None = None, context: Context | None = None
    ) -> Event[T] | Failed:
        """Extract one `document`: a `Path` is a file, `bytes` are file content, and a `str` is the text."""
        _reject_file_name(document)
        result = await extract_source(self._require_extractor(), document, content_type=content_type, context=context)
        return self._convert_result(result)

    async def extract_segments(
        self, document: DocumentSource, *, content_type: str | None = None, context: Context | None = None
    ) -> list[Event[T] | Failed]:
        """Return a result for each document in `document`. With no schema given, `routing.classify` applies."""
        _reject_file_name(document)
        extractor = self._require_extractor()
        schema = None if self._schema is None else extractor.default_schema
        results = await extract_segments(extractor, document, schema, content_type, context=context)
        return [self._convert_result(result) for result in results]

    def _convert_result(self, result: LocalResult) -> Event[T] | Failed:
        if isinstance(outcome := result.outcome, Failed):
            return outcome
        context = dict(result.context)
        data: Any = (
            self._model_class.model_validate(outcome.data, context=context) if self._model_class else outcome.data
        )
        return Event(
            data=data,
            schema=outcome.schema,
            schema_version=outcome.schema_version,
            evidence=outcome.evidence,
            confidence=outcome.confidence,
            model=outcome.model,
            attempts=len(outcome.attempts),
            usage=outcome.usage,
            context=dict(result.context),
            extracted_by=outcome.extracted_by.value,
            segment=result.segment,
        )

    async def extract_all(
        self, documents: Iterable[DocumentSource], *, context: Context | None = None
    ) -> AsyncIterator[Event[T] | Failed]:
        """Extract `documents` concurrently, up to the models' `max_concurrency`; yield results in input order."""
        async for _, result in map_ordered(
            self._require_extractor(), documents, partial(self.extract, context=context)
        ):
            yield result

    def _require_extractor(self) -> Extractor:
        if self._extractor is None:
            raise RuntimeError("use the client inside `async with Client(...) as client:`")
        return self._extractor


@overload
def extract[M: BaseModel](
    document: DocumentSource, schema: type[M], *, config: Config = ..., context: Context | None = ...
) -> Event[M] | Failed: ...
@overload
def extract(
    document: DocumentSource, schema: Untyped = None, *, config: Config = ..., context: Context | None = ...
) -> Event[Any] | Failed: ...
def extract(
    document: DocumentSource,
    schema: Any = None,
    *,
    config: Config = "strictstream.toml",
    context: Context | None = None,
) -> Event[Any] | Failed:
    """Extract one `document` synchronously. Requires that no event loop is running."""

    async def extract_once() -> Event[Any] | Failed:
        async with Client(schema, config=config) as client:
            return await client.extract(document, context=context)

    return asyncio.run(extract_once())


async def verify_async(
    document: DocumentSource,
    schema: type[BaseModel] | Path | Untyped,
    data: Any,
    *,
    config: Config | None = None,
    locale: str | None = None,
    context: Context | None = None,
) -> Verification:
    """Run every check on `data`, a dict or a Pydantic instance. No model is called, and `config` is optional."""
    _reject_file_name(document)
    settings = load_settings(config) if isinstance(config, str | Path) else config
    loaded = schema if schema is None or isinstance(schema, str) else load_schema(schema)
    return await verify_source(document, loaded, data, settings, locale, context)


def verify(
    document: DocumentSource,
    schema: type[BaseModel] | Path | Untyped,
    data: Any,
    *,
    config: Config | None = None,
    locale: str | None = None,
    context: Context | None = None,
) -> Verification:
    """Run `verify_async` synchronously. Requires that no event loop is running."""
    return asyncio.run(verify_async(document, schema, data, config=config, locale=locale, context=context))


def _reject_file_name(document: DocumentSource) -> None:
    if isinstance(document, str) and _FILE_NAME.fullmatch(document):
        raise SettingsError(f"a str is the document's text; for a file, pass Path({document!r})")
