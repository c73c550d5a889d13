"""The worker process: connects the stream to the pipeline, serves the probes and handles signals."""

import asyncio
import gc
import os
import signal
from contextlib import AsyncExitStack
from functools import partial

import structlog

from strictstream.bootstrap import load_schemas, open_extractor
from strictstream.core.retry import RetryPolicy
from strictstream.models.pool import ModelPool
from strictstream.pipeline.extractor import Extractor
from strictstream.registry.encoder import create_event_encoder
from strictstream.schema import Schema
from strictstream.settings import Settings
from strictstream.stream.observer import WorkerStatus
from strictstream.stream.records import EventEncoder
from strictstream.stream.redis.client import create_redis_client
from strictstream.stream.worker import StreamWorker
from strictstream.telemetry.logs import configure_logs
from strictstream.telemetry.observer import Telemetry
from strictstream.telemetry.server import Probes, serve_probes
from strictstream.telemetry.state import create_state_registry

log = structlog.get_logger()

_START_RETRY = RetryPolicy(initial_delay=1, max_delay=5)
_STARTING = WorkerStatus(
    alive=True,
    ready=False,
    paused="starting",
    lag={},
    oldest_unfinished_seconds=0,
    in_flight=0,
    in_flight_limit=0,
    held=0,
    held_bytes=0,
    transactions=0,
    failed_transactions=0,
)


async def run_worker(settings: Settings) -> None:
    """Run until SIGTERM or SIGINT, then go unready, stop intake, drain, commit, leave the groups and flush."""
    configure_logs(settings.telemetry.log_level, settings.telemetry.log_format)
    stop = _install_signal_handlers()
    stream: StreamWorker | None = None

    def get_status() -> WorkerStatus:
        return stream.get_status() if stream else _STARTING

    async with AsyncExitStack() as exit_stack:
        redis = create_redis_client(settings.redis)
        exit_stack.push_async_callback(redis.aclose)
        models = [ModelPool(entry, redis=redis) for entry in settings.models]
        metrics = create_state_registry(get_status, models)
        schemas = load_schemas(settings)
        telemetry = Telemetry(settings, schemas, metrics)
        await exit_stack.enter_async_context(serve_probes(settings.server, Probes(get_status, stop, metrics)))
        exit_stack.push_async_callback(asyncio.to_thread, telemetry.flush)
        starting = asyncio.ensure_future(_start_dependencies(settings, models, schemas, exit_stack))
        stopping = asyncio.ensure_future(stop.wait())
        await asyncio.wait([starting, stopping], return_when=asyncio.FIRST_COMPLETED)
        stopping.cancel()
        if not starting.done():
            starting.cancel()
            await asyncio.wait([starting])
            return
        extractor, encode = starting.result()
        stream = StreamWorker(settings.kafka, settings.worker, extractor, redis, telemetry, encode)
        gc.collect()
        gc.freeze()  # Exclude the long-lived schemas and examples from later collections.
        await stream.run(stop)
    log.info("worker_stopped")


async def _start_dependencies(
    settings: Settings, models: list[ModelPool], schemas: list[Schema], exit_stack: AsyncExitStack
) -> tuple[Extractor, EventEncoder]:
    """Open the pipeline and the event encoder, retrying indefinitely while a model or the registry is down."""
    extractor = await exit_stack.enter_async_context(open_extractor(settings, models, configured=schemas))
    create_encoder = partial(asyncio.to_thread, create_event_encoder, settings.registry, settings.kafka, schemas)
    return extractor, await _START_RETRY.retry_call(create_encoder, "waiting to start")


def _install_signal_handlers() -> asyncio.Event:
    stop = asyncio.Event()

    def on_signal(number: int) -> None:
        if stop.is_set():
            os._exit(128 + number)  # Crash-safe: the next worker reprocesses uncommitted records.
        log.info("draining", signal=signal.Signals(number).name)
        stop.set()

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, on_signal, number)
    return stop
