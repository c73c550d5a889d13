"""`check`: read-only tests of every dependency of a worker."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass

from redis import RedisError

from strictstream.bootstrap import load_schemas
from strictstream.core.datasets import read_cases
from strictstream.core.errors import SettingsError, StrictstreamError
from strictstream.extraction.strategies.json import build_json_constraint
from strictstream.models.pool import ModelPool
from strictstream.pipeline.confidence import ConfidenceGate
from strictstream.registry.encoder import create_event_encoder
from strictstream.schema import Schema
from strictstream.settings import Settings
from strictstream.stream.kafka.clients import create_admin
from strictstream.stream.kafka.topics import describe_topics, find_retention_problems, list_topic_names
from strictstream.stream.redis.client import create_redis_client
from strictstream.stream.settings import KafkaSettings, RedisSettings
from strictstream.verification.verifier import Verifier


@dataclass(frozen=True, slots=True)
class PreflightResult:
    part: str
    ok: bool
    detail: str


async def run_preflight(settings: Settings) -> list[PreflightResult]:
    """Check every dependency. Raise `SettingsError` if a schema or the examples file fails to load."""
    schemas = load_schemas(settings)
    results = [PreflightResult("schema", True, f"{schema.name}, version {schema.version}") for schema in schemas]
    if examples := settings.extraction.examples:
        results.append(PreflightResult("examples", True, f"{sum(1 for _ in read_cases(examples))} in {examples}"))
    groups = await asyncio.gather(
        _capture_errors("kafka", asyncio.to_thread(_check_kafka, settings.kafka, settings.worker.claim_days)),
        _capture_errors("redis", _check_redis(settings.redis)),
        _capture_errors("registry", asyncio.to_thread(_check_registry, settings, schemas)),
        _capture_errors("model", _check_models(settings, schemas)),
    )
    return results + [result for group in groups for result in group]


async def _capture_errors(component: str, check: Awaitable[list[PreflightResult]]) -> list[PreflightResult]:
    try:
        return await check
    except (StrictstreamError, RedisError) as error:
        return [PreflightResult(component, False, str(error))]


def _check_kafka(kafka: KafkaSettings, claim_days: float) -> list[PreflightResult]:
    names = list_topic_names(kafka)
    topics = describe_topics(create_admin(kafka, timeout=5), names)
    results = [PreflightResult("kafka", True, kafka.bootstrap_servers)]
    if topics:
        results.append(PreflightResult("topics", True, ", ".join(topics)))
    if missing := ", ".join(name for name in names if name not in topics):
        action = "the first worker will create" if kafka.create_topics else "kafka.create_topics is off, so create"
        results.append(PreflightResult("topics", kafka.create_topics, f"{action} {missing}"))
    return results + [
        PreflightResult("topics", False, problem) for problem in find_retention_problems(kafka, topics, claim_days)
    ]


async def _check_redis(settings: RedisSettings) -> list[PreflightResult]:
    redis = create_redis_client(settings)
    try:
        memory = await redis.info("memory")
    finally:
        await redis.aclose()
    # Redis Cluster returns one mapping per node.
    for node in [memory] if "maxmemory" in memory else memory.values():
        if node.get("maxmemory") and node.get("maxmemory_policy") != "noeviction":
            return [PreflightResult("redis", False, "eviction forces claim rebuilds: set maxmemory-policy noeviction")]
    return [PreflightResult("redis", True, "reachable, and eviction is disabled")]


def _check_registry(settings: Settings, schemas: list[Schema]) -> list[PreflightResult]:
    if not settings.registry.url or settings.registry.format == "plain":
        return []
    create_event_encoder(settings.registry, settings.kafka, schemas, dry_run=True)
    return [PreflightResult("registry", True, "every event schema is compatible")]


async def _check_models(settings: Settings, schemas: list[Schema]) -> list[PreflightResult]:
    models = [ModelPool(entry) for entry in settings.models]
    results = [
        result for group in await asyncio.gather(*(_check_model(m, schemas) for m in models)) for result in group
    ]
    verifier = Verifier.from_settings(settings.verification, models)
    caller = (
        "no model" if verifier.mode == "rules" else verifier.model.name if verifier.model else "the model that answered"
    )
    results.append(PreflightResult("verifier", True, f'mode "{verifier.mode}" calls {caller}'))
    if settings.extraction.calibration and all(result.ok for result in results):
        try:
            ConfidenceGate(settings.extraction, schemas, models, verifier)
        except SettingsError as error:
            return [*results, PreflightResult("gate", False, str(error))]
        results.append(PreflightResult("gate", True, f"{settings.extraction.calibration} is current"))
    return results


async def _check_model(model: ModelPool, schemas: list[Schema]) -> list[PreflightResult]:
    async with model:
        reports = await model.check_replicas([build_json_constraint(schema) for schema in schemas])
    results, method = [], model.settings.output_method
    for report in reports:
        context = [f"context of {report.context_tokens:,} tokens"] if report.context_tokens else []
        detail = report.problem or "; ".join([f'method "{method}" works', *context, *report.notes])
        results.append(PreflightResult("model", not report.problem, f"{model.name} at {report.url}: {detail}"))
    return results
