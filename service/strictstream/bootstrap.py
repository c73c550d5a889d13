"""Builds the pipeline's stages from the settings."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from strictstream.core.errors import SettingsError
from strictstream.documents.service import DocumentService
from strictstream.domains.commerce.document_type import DocumentTypeCheck
from strictstream.domains.commerce.domain import COMMERCE, CompletenessCheck
from strictstream.domains.commerce.einvoice.strategy import EInvoiceStrategy
from strictstream.domains.commerce.settlement import SettlementCheck
from strictstream.domains.commerce.splitter import CommerceSplitter
from strictstream.extraction.chunking.strategy import ChunkingStrategy
from strictstream.extraction.settings import ExtractionSettings
from strictstream.extraction.strategies import ExtractionStrategy
from strictstream.extraction.strategies.custom import CustomConstraintStrategy
from strictstream.extraction.strategies.grammar import GrammarStrategy
from strictstream.extraction.strategies.json import JsonStrategy
from strictstream.models.base import Model
from strictstream.models.pool import ModelPool
from strictstream.models.recording import RecordedModel, Recording
from strictstream.models.settings import ModelSettings
from strictstream.pipeline.extractor import Extractor
from strictstream.pipeline.stages import PipelineStages
from strictstream.registry.input import RegistryValueDecoder
from strictstream.routing.router import Router
from strictstream.schema import Schema, load_schema
from strictstream.settings import Settings
from strictstream.task.domain import GENERIC
from strictstream.validation.checkboxes import CheckboxCheck
from strictstream.validation.labels.check import LabelCheck
from strictstream.validation.runner import GroundingCheck
from strictstream.verification.verifier import Verifier

# For interactive commands. A worker waits indefinitely.
OUTAGE_TIMEOUT_SECONDS = 20.0


def load_schemas(settings: Settings) -> list[Schema]:
    """Load the configured schemas, default first."""
    sources = dict.fromkeys([settings.extraction.default_schema, *settings.extraction.schemas])
    schemas = [load_schema(source, settings.directory) for source in sources]
    names = [schema.name for schema in schemas]
    if twice := [name for name in names if names.count(name) > 1]:
        raise SettingsError(f"two schemas are named {twice[0]}; a record's schema header could not tell them apart")
    return schemas


def set_default_schema(first: Schema | str | None, schemas: list[Schema]) -> list[Schema]:
    """Put `first`, a schema, name or source, at the front of `schemas`."""
    if isinstance(first, str):
        first = {schema.name: schema for schema in schemas}.get(first) or load_schema(first)
    return [first, *(schema for schema in schemas if schema.name != first.name)] if first else schemas


def create_model(settings: ModelSettings, recording: Recording | None = None) -> Model:
    """Create the model of an interactive command. An offline `recording` needs no server and no key."""
    if recording and recording.offline:
        return RecordedModel(settings, recording)
    pool = ModelPool(settings, outage_timeout=OUTAGE_TIMEOUT_SECONDS)
    return RecordedModel(settings, recording, pool) if recording else pool


def create_document_service(settings: Settings) -> DocumentService:
    framing = RegistryValueDecoder(settings.registry, settings.documents) if settings.registry.url else None
    return DocumentService(settings.documents, framing=framing)


def build_stages(settings: ExtractionSettings, schemas: Sequence[Schema]) -> PipelineStages:
    """Register strategies, checks and domains here. Those inside `ChunkingStrategy` see one chunk at a time."""
    grammar = [GrammarStrategy(requires_example=settings.bind is None)] if settings.uses_grammar else []
    model_strategies: list[ExtractionStrategy] = [CustomConstraintStrategy(settings, schemas), *grammar, JsonStrategy()]
    return PipelineStages(
        strategies=[ChunkingStrategy(model_strategies, settings)],
        checks=[
            GroundingCheck(),
            CheckboxCheck(),
            CompletenessCheck(),
            DocumentTypeCheck(),
            SettlementCheck(),
            LabelCheck(),
        ],
        domains=[COMMERCE, GENERIC],
        direct_strategies=[EInvoiceStrategy(schemas)] if "einvoice" in settings.strategies else [],
    )


@asynccontextmanager
async def open_extractor(
    settings: Settings,
    models: Sequence[Model] | None = None,
    *,
    configured: list[Schema] | None = None,
    schema: Schema | str | None = None,
    exclude_self: bool = False,
    allows_templates: bool = True,
) -> AsyncIterator[Extractor]:
    """Yield a started extractor. `configured` are preloaded schemas, and `schema` overrides the default."""
    configured = configured or load_schemas(settings)
    schemas = set_default_schema(schema, configured)
    if models is None:
        models = [create_model(entry) for entry in settings.models]
    async with AsyncExitStack() as opened:
        for model in models:
            await opened.enter_async_context(model)
        reader = await opened.enter_async_context(create_document_service(settings))
        stages = build_stages(settings.extraction, schemas)
        verifier = Verifier.from_settings(settings.verification, models)
        router = Router(settings.routing, settings.extraction, schemas, CommerceSplitter())
        extractor = Extractor(
            settings.extraction,
            models,
            reader,
            schemas,
            stages,
            verifier=verifier,
            router=router,
            exclude_self=exclude_self,
            uses_templates=allows_templates and "template" in settings.extraction.strategies and settings.worker.learn,
        )
        # Cases without a schema belong to the configured default, even if `schema` overrides it.
        await extractor.start(cases_schema=configured[0].name)
        yield extractor
