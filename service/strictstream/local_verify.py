"""Runs every rule-based check on given values, with no model server."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import orjson
from pydantic_core import to_jsonable_python

from strictstream.bootstrap import build_stages, create_document_service, load_schemas, set_default_schema
from strictstream.core.context import Context, parse_received_date
from strictstream.core.errors import DocumentError, SettingsError
from strictstream.core.json_codec import decode_json
from strictstream.core.outcome import Evidence, Problem
from strictstream.documents.service import DocumentService
from strictstream.documents.settings import DocumentSettings
from strictstream.extraction.settings import ExtractionSettings
from strictstream.local_runner import DocumentSource, load_source, retry_locally
from strictstream.schema import Schema
from strictstream.schema.fields import Field
from strictstream.settings import Settings
from strictstream.task.domain import select_domain
from strictstream.task.types import Prediction, Task
from strictstream.text.entities import EntityIndex
from strictstream.validation.runner import run_checks


@dataclass(frozen=True, slots=True)
class Verification:
    """The result of `verify`. It is true if there are no errors."""

    errors: list[Problem]
    evidence: dict[str, Evidence]  # By JSON Pointer.

    @property
    def passed(self) -> bool:
        return not self.errors

    def __bool__(self) -> bool:
        return self.passed


async def verify_source(
    source: DocumentSource,
    schema: Schema | str | None,
    data: Any,
    settings: Settings | None,
    locale: str | None,
    context: Context | None = None,
) -> Verification:
    """Check `data` against `source`. `schema` and `locale` override `settings`."""
    if schema is None and settings is None:
        raise SettingsError("no schema: give one, or a settings file that names one")
    chosen = set_default_schema(schema, load_schemas(settings) if settings else [])[0]
    extraction = settings.extraction if settings else ExtractionSettings.model_validate({"schema": chosen.name})
    stages = build_stages(extraction.model_copy(update={"constraints": {}}), [chosen])
    prediction = Prediction(_fill_nulls(chosen.root, _convert_to_json(data)))
    async with create_document_service(settings) if settings else DocumentService(DocumentSettings()) as reader:
        try:
            document = await load_source(reader, source, context=context)
            text = await reader.read_document(document)
        except DocumentError as error:
            return Verification([Problem(error.reason, error.message)], {})
    mentions = EntityIndex(text, locale or extraction.locale, parse_received_date(document.context))
    domain = select_domain(chosen, stages.domains)
    task = Task(chosen, mentions, chosen, max_tokens=0, domain=domain, exhaustive=True, context=document.context)
    checked = await retry_locally(lambda: run_checks(stages.checks, task, prediction, grounding=extraction.ground))
    errors = [_add_verifier_note(one) if checked.is_verifiable(one) else one for one in checked.problems]
    return Verification(errors, checked.evidence)


def _add_verifier_note(problem: Problem) -> Problem:
    message = f'{problem.message} Unless verification.mode is "rules", the verifier may still accept it.'
    return Problem(problem.reason, message, problem.path, problem.final)


def _fill_nulls(field: Field, value: Any) -> Any:
    """Add null for each omitted key that is required and nullable, as a constrained model does."""
    if field.item and isinstance(value, list):
        return [_fill_nulls(field.item, item) for item in value]
    if not isinstance(value, dict):
        return value
    present = (inner for inner in field.fields if inner.name in value or (inner.required and inner.nullable))
    return value | {inner.name: _fill_nulls(inner, value.get(inner.name)) for inner in present}


def _convert_to_json(data: Any) -> Any:
    """Convert dates, enums and Pydantic instances to the types of a parsed reply, in which numbers are exact."""

    def serialize_value(value: Any) -> Any:
        return orjson.Fragment(str(value)) if isinstance(value, Decimal) else to_jsonable_python(value, by_alias=True)

    try:
        return decode_json(orjson.dumps(data, default=serialize_value).decode())
    except (TypeError, ValueError) as error:
        raise SettingsError(f"data is not JSON: {error}") from None
