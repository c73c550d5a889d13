"""The pipeline's entry point, shared by the worker, the CLI and the Python API."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from strictstream.core.context import TENANT, Context, parse_received_date
from strictstream.core.datasets import Case, read_cases
from strictstream.core.errors import DocumentError, SettingsError
from strictstream.core.outcome import Attempt, ExtractedBy, Failed, Outcome, Problem, Reason
from strictstream.documents.routes import Route
from strictstream.documents.service import DocumentService
from strictstream.documents.types import Document
from strictstream.extraction.budget import Budget, ModelSession
from strictstream.extraction.example_store import ExampleStore
from strictstream.extraction.settings import ExtractionSettings
from strictstream.extraction.strategies.json import build_json_constraint
from strictstream.extraction.vision import transcribe_images
from strictstream.models.base import Model
from strictstream.pipeline.cascade import Cascade, build_outcome
from strictstream.pipeline.confidence import ConfidenceGate
from strictstream.pipeline.stages import PipelineStages
from strictstream.pipeline.template_strategy import extract_with_templates
from strictstream.routing.router import Router, reject_covered_segment
from strictstream.schema import Schema
from strictstream.task.domain import select_domain
from strictstream.task.types import Prediction, Task
from strictstream.templates.learner import TemplateLearner
from strictstream.text.entities import EntityIndex
from strictstream.text.normalization import normalize_unicode
from strictstream.text.types import Text
from strictstream.validation.runner import run_checks
from strictstream.verification.verifier import RULES_ONLY, Verifier


class Extractor:
    """`schemas[0]` is the default. With `exclude_self`, a document is never its own few-shot example."""

    def __init__(
        self,
        settings: ExtractionSettings,
        models: Sequence[Model],
        reader: DocumentService,
        schemas: Sequence[Schema],
        stages: PipelineStages,
        *,
        verifier: Verifier = RULES_ONLY,
        router: Router | None = None,
        exclude_self: bool = False,
        uses_templates: bool = False,
    ) -> None:
        self.settings = settings
        self.models = models
        self.verifier = verifier
        self.reader = reader
        self.classifies = bool(router and router.classifier)
        self._router = router
        self.schemas = {schema.name: schema for schema in schemas}
        self.default_schema = schemas[0].name
        self._examples = ExampleStore(exclude_self=exclude_self)
        self._domains = {schema.name: select_domain(schema, stages.domains) for schema in schemas}
        self._cascade = Cascade(settings, stages, ConfidenceGate(settings, schemas, ()), verifier)
        self.templates = TemplateLearner(settings, schemas, self._domains) if uses_templates else None

    async def start(self, cases_schema: str) -> None:
        """Load the few-shot examples, whose default schema is `cases_schema`, and probe the models."""
        if not self.models:
            return
        for model in self.models:
            if self.settings.constraints and not model.capabilities.grammar:
                raise SettingsError(f"extraction.constraints needs self-hosted servers, and {model.name} is not one")
        if self.settings.examples:
            for case in read_cases(self.settings.examples):
                text = await self._read_case_text(case)
                self.learn(replace(case, text=text, schema=case.schema or cases_schema), pinned=True)
        shapes = [build_json_constraint(schema) for schema in self.schemas.values()]
        if self._router and self._router.classifier:
            shapes.append(self._router.classifier.shape)
        await asyncio.gather(*(model.start(shapes) for model in self.models))
        # The fingerprint depends on the probed capabilities.
        gate = ConfidenceGate(self.settings, list(self.schemas.values()), self.models, self.verifier)
        self._cascade = replace(self._cascade, gate=gate)

    @property
    def capacity(self) -> int:
        """The sum of the models' concurrency limits."""
        return sum(model.max_concurrency for model in self.models)

    @property
    def paused(self) -> str | None:
        """The reason that the first model or the verifier is unavailable. Other models do not pause consumption."""
        return self.models[0].paused or (self.verifier.model.paused if self.verifier.model else None)

    def learn(self, case: Case, *, pinned: bool = False) -> None:
        if case.text and case.expected:
            self._examples.add_case(case.schema or self.default_schema, case, pinned=pinned)
            if self.templates and not pinned:
                self.templates.learn_case(case, case.schema or self.default_schema)

    def forget(self, case_id: str) -> None:
        self._examples.remove_case(case_id)
        if self.templates:
            self.templates.store.remove_record(case_id)

    async def route_document(self, document: Document, schema: str | None, can_split: bool = True) -> list[Route]:
        """Return a route for each document in a record. If `schema` is None and `classifies` is set, choose it."""
        schema = schema or (None if self.classifies else self.default_schema)
        if not (self._router and self._router.needs_text(schema)):
            return [Route(document, schema or self.default_schema)]
        budget = Budget(self.settings)
        text = await self.reader.read_document(document, vision=self._vision_model is not None)
        if not all(image.is_supplementary for image in text.images):  # A logo moves no boundary.
            text = await self._transcribe_images(text, budget)
        document = replace(document, text=text)
        return await self._router.route_text(document, schema, self.models[0], budget.attempts, can_split=can_split)

    def find_number(self, text: Text) -> str | None:
        """Return the printed number of a routed document."""
        return self._router.splitter.find_number(text) if self._router else None

    async def extract(
        self, document: Document, schema: str | None = None, model: str | None = None, *, skip_templates: bool = False
    ) -> Outcome:
        """Run the strategies, or only `model` if given."""
        outcome = await self._run_strategies(document, schema, model, skip_templates)
        return reject_covered_segment(outcome, document.segment)

    async def _run_strategies(
        self, document: Document, schema: str | None, model: str | None, skip_templates: bool
    ) -> Outcome:
        budget = Budget(self.settings)
        try:
            chosen, models = self._get_schema(schema), self._select_models(model)
            text = await self.reader.read_document(document, vision=self._vision_model is not None)
            if model is None and (outcome := await self._extract_directly(chosen, text, document.context)):
                return outcome
            text = await self._transcribe_images(text, budget)
        except DocumentError as error:
            return self.failed(error, schema, budget.attempts)
        task = self._build_task(chosen, text, document.context)
        if self.templates and model is None and not skip_templates:
            return await extract_with_templates(self.templates, self._cascade, task, models, budget, document.sha256)
        return await self._cascade.run_models(task, models, budget)

    async def check(
        self,
        document: Document,
        schema: str | None,
        data: Any,
        *,
        grounding: bool = True,
        override_rules: bool = False,
        mentions: EntityIndex | None = None,
    ) -> Outcome:
        """Validate a reviewer's `data` like a prediction. Pass `mentions` to skip reading the document."""
        try:
            chosen = self._get_schema(schema)
            mentions = mentions or self.index_text(await self._read_for_check(document, grounding), document.context)
        except DocumentError as error:
            return self.failed(error, schema)
        task = Task(chosen, mentions, chosen, max_tokens=0, domain=self._domains[chosen.name], context=document.context)
        checks, grounding = self._cascade.stages.checks, grounding and self.settings.ground
        prediction = Prediction(data, reviewed=True)
        checked = await run_checks(checks, task, prediction, grounding=grounding, override_rules=override_rules)
        return build_outcome(chosen, checked, extracted_by=ExtractedBy.REVIEWER)

    def index_text(self, text: Text, context: Context) -> EntityIndex:
        return EntityIndex(text, self.settings.locale, parse_received_date(context))

    def failed(self, error: DocumentError, schema: str | None = None, attempts: Sequence[Attempt] = ()) -> Failed:
        """Build the outcome for an error before extraction."""
        # An unknown schema name is untrusted input and must not become a metric label.
        name = schema if schema and schema in self.schemas else self.default_schema
        problems = [Problem(error.reason, error.message)]
        return Failed(schema=name, reason=error.reason, problems=problems, attempts=list(attempts))

    async def _extract_directly(self, schema: Schema, text: Text, context: Context) -> Outcome | None:
        """Return None if the document needs a model."""
        for strategy in self._cascade.stages.direct_strategies:
            if strategy.applies_to(schema, text) and (
                checked := await strategy.extract_values(self._build_task(schema, text, context))
            ):
                return build_outcome(schema, checked, extracted_by=strategy.name, first_pass=not checked.problems)
        if "model" not in self.settings.strategies:
            raise DocumentError(Reason.NOT_APPLICABLE, "none of extraction.strategies applies to the document")
        return None

    @property
    def _vision_model(self) -> Model | None:
        """Not cached, because capabilities are known only once a server is up."""
        return next((model for model in self.models if model.capabilities.vision), None)

    async def _transcribe_images(self, text: Text, budget: Budget) -> Text:
        if text.images and (model := self._vision_model):
            return await transcribe_images(text, ModelSession(model, budget))
        return text

    async def _read_for_check(self, document: Document, grounding: bool) -> Text:
        try:
            return await self.reader.read_document(document)
        except DocumentError:
            if grounding:
                raise
            return Text("")  # A reviewer may be able to read an unparseable file.

    def _build_task(self, schema: Schema, text: Text, context: Context) -> Task:
        neighbors = self._examples.find_similar(schema.name, context.get(TENANT), text.content)
        return Task(
            schema=schema,
            mentions=self.index_text(text, context),
            full_schema=schema,
            max_tokens=self.settings.max_output_tokens,
            instructions=self.settings.instructions,
            examples=neighbors[: self.settings.example_count],
            neighbors=neighbors,
            domain=self._domains[schema.name],
            context=context,
        )

    def _get_schema(self, name: str | None) -> Schema:
        try:
            return self.schemas[name or self.default_schema]
        except KeyError:
            message = f"unknown schema {name!r:.80}; the configured ones are {', '.join(self.schemas)}"
            raise DocumentError(Reason.REJECTED, message) from None

    def _select_models(self, name: str | None) -> Sequence[Model]:
        models = self.models if name is None else [model for model in self.models if model.name == name]
        if not models:
            known = ", ".join(model.name for model in self.models)
            raise DocumentError(Reason.REJECTED, f"unknown model {name!r:.80}; the configured ones are {known}")
        return models

    async def _read_case_text(self, case: Case) -> str:
        if case.file is None:
            return normalize_unicode(case.text or "")
        try:
            document = await self.reader.load_document(case.file.read_bytes(), name=case.file.name)
            return (await self.reader.read_document(document)).content
        except (OSError, DocumentError) as error:
            raise SettingsError(f"{self.settings.examples}: cannot read case {case.id}: {error}") from None
