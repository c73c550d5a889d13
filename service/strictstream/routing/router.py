"""Splits a record into documents and assigns each a schema. Boundaries depend on the text alone, not on a model."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from strictstream.core.document_scope import document_scope
from strictstream.core.errors import DocumentError
from strictstream.core.outcome import Attempt, Extracted, Failed, Outcome, Problem, Purpose, Reason, build_failure
from strictstream.core.segment import PageRange, Segment
from strictstream.documents.routes import Route
from strictstream.documents.types import Document
from strictstream.extraction.budget import Budget, ModelSession
from strictstream.extraction.settings import ExtractionSettings
from strictstream.models.base import Model
from strictstream.routing.classifier import OTHER, SPAM, Classifier
from strictstream.routing.settings import RoutingSettings
from strictstream.routing.splitter import Splitter
from strictstream.schema import Schema
from strictstream.text.types import Part, Text

_MIN_SCHEMA_PROBABILITY = 0.5
_MIN_SPAM_PROBABILITY = 0.9
_MAX_INLINE_CHARACTERS = 20_000  # Longer texts are searched on a thread.


class Router:
    """`schemas[0]` is the default."""

    def __init__(
        self, settings: RoutingSettings, extraction: ExtractionSettings, schemas: Sequence[Schema], splitter: Splitter
    ) -> None:
        self.classifier = Classifier(schemas, settings) if settings.classify else None
        self._settings, self._extraction, self.splitter = settings, extraction, splitter
        self._schemas = schemas
        self._default_schema = schemas[0].name
        self._splittable = {schema.name: schema for schema in schemas if settings.split and splitter.can_split(schema)}

    def needs_text(self, schema: str | None) -> bool:
        """Whether a record under `schema` can be split or, if that is None, classified."""
        return schema is None or schema in self._splittable

    async def route_text(
        self, document: Document, schema: str | None, model: Model, attempts: Sequence[Attempt], *, can_split: bool
    ) -> list[Route]:
        """Classify if `schema` is None. `attempts` are the calls made so far, which count for the first route."""
        text = document.text
        assert text
        whole = Route(document, schema or self._default_schema, tuple(attempts))
        routes = [
            Route(replace(document, segment=segment, text=text.select_segment(segment)), whole.schema)
            for segment in (await self._split_text(text, schema) if can_split else ())
        ]
        routes = [replace(routes[0], attempts=whole.attempts), *routes[1:]] if routes else [whole]
        if schema is not None:
            return routes
        routes = [await self._classify_route(route, model) for route in routes]
        if len(routes) > 1 and all(route.failure for route in routes):
            # The message itself may be the document, such as a ticket with two screenshots.
            spent = tuple(attempt for route in routes for attempt in route.attempts)
            whole = await self._classify_route(replace(whole, attempts=spent), model)
            if not any(map(self._may_be_document, routes)) and (
                not whole.is_irrelevant or all(route.is_irrelevant for route in routes)
            ):
                return [whole]
            routes[0] = _add_attempts(routes[0], whole.attempts[len(spent) :])
        return routes

    async def _split_text(self, text: Text, schema: str | None) -> list[Segment]:
        """Return no segments for a single document."""
        if len(text.parts) < 2 or not self._settings.split:
            return []
        arguments = text, None if schema is None else self._splittable[schema]
        if len(text.content) <= _MAX_INLINE_CHARACTERS:
            return self.find_segments(*arguments)
        return await asyncio.to_thread(self.find_segments, *arguments)

    def find_segments(self, text: Text, schema: Schema | None) -> list[Segment]:
        groups = self.splitter.find_documents(text, schema)
        if (count := len(groups)) > (limit := self._settings.max_segments):
            raise DocumentError(Reason.TOO_LARGE, f"the record has {count} documents; routing.max_segments is {limit}")
        segments = [Segment(index, count, _build_ranges(parts)) for index, parts in enumerate(groups) if count > 1]
        covering = self.splitter.find_covering_indexes(list(map(text.select_segment, segments)), schema)
        return [replace(segment, covered_by=index) for segment, index in zip(segments, covering, strict=True)]

    def _may_be_document(self, route: Route) -> bool:
        assert route.document.text
        return self.splitter.has_document_signs(route.document.text)

    async def _classify_route(self, route: Route, model: Model) -> Route:
        assert self.classifier
        assert route.document.text
        reason, is_irrelevant = Reason.NOT_APPLICABLE, False
        with document_scope.set(route.create_scope()):
            session = ModelSession(model, Budget(self._extraction), Purpose.CLASSIFICATION)
        try:
            label, probability = await self.classifier.classify_text(route.document.text, session)
        except DocumentError as error:
            reason, message = error.reason, f"the classifier gave no usable reply: {error.message}"
        else:
            if (corrected := self.splitter.correct_schema(route.document.text, label, self._schemas)) != label:
                label, probability = corrected, None
            if label == OTHER:
                message = "the classifier found that none of the configured schemas applies"
            elif label == SPAM:
                is_certain = probability is None or probability >= _MIN_SPAM_PROBABILITY
                is_irrelevant = is_certain and not self._may_be_document(route)
                message = f"the classifier found this to be {'' if is_irrelevant else 'possibly '}spam or a newsletter"
            elif probability is None or probability >= _MIN_SCHEMA_PROBABILITY:
                return Route(route.document, label, tuple(session.budget.attempts))
            else:
                route, reason = replace(route, schema=label), Reason.LOW_CONFIDENCE
                message = f"the classifier chose the schema {label} with a probability of only {probability:.2f}"
        attempts, problems = session.budget.attempts, [Problem(reason, message, final=True)]
        failure = Failed(schema=route.schema, reason=reason, problems=problems, model=model.name, attempts=attempts)
        return Route(route.document, route.schema, tuple(attempts), failure, is_irrelevant)


def reject_covered_segment(outcome: Outcome, segment: Segment | None) -> Outcome:
    """Turn the values of a segment that a sibling may already charge for into a draft, which a reviewer can publish."""
    if segment is None or segment.covered_by is None or not isinstance(outcome, Extracted):
        return outcome
    message = (
        f"Document {segment.covered_by + 1} of {segment.count} in this record may already charge for this one, as a "
        "re-billed expense, an earlier balance or a copy. Discard it, or publish it if it is payable on its own."
    )
    return build_failure(outcome.schema, Reason.VALIDATION, message, outcome)


def _add_attempts(route: Route, attempts: Sequence[Attempt]) -> Route:
    assert route.failure
    combined = (*route.attempts, *attempts)
    return replace(route, attempts=combined, failure=replace(route.failure, attempts=list(combined)))


def _build_ranges(parts: Sequence[Part]) -> list[PageRange]:
    ranges: list[PageRange] = []
    for attachment, members in groupby(parts, key=lambda part: part.attachment):
        for part in members:
            last = ranges[-1] if ranges else None
            if last and last.attachment == attachment and last.last_page and part.page == last.last_page + 1:
                ranges[-1] = replace(last, last_page=part.page)
            else:
                ranges.append(PageRange(attachment, part.page, part.page))
    return ranges
