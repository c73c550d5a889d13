"""`/metrics`, `/healthz` and `/readyz`, served on a separate thread so that a busy event loop fails no probe."""

import asyncio
import socket
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager

import structlog
import uvicorn
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.registry import Collector
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from strictstream.core.errors import SettingsError
from strictstream.stream.observer import WorkerStatus
from strictstream.telemetry.settings import ServerSettings

log = structlog.get_logger()

STALL_TIMEOUT = 120.0
_REFRESH_INTERVAL = 0.5
_SCRAPE_TIMEOUT = 30


class Probes(Collector):
    """Gives the server's threads snapshots of state that may be read only on the worker's event loop."""

    def __init__(self, get_status: Callable[[], WorkerStatus], stop: asyncio.Event, metrics: Collector) -> None:
        self._get_status, self._stop, self._metrics = get_status, stop, metrics
        self._loop = asyncio.get_running_loop()
        self._status, self._refreshed_at = get_status(), time.monotonic()

    async def refresh_status(self) -> None:
        while True:
            await asyncio.sleep(_REFRESH_INTERVAL)
            self._status, self._refreshed_at = self._get_status(), time.monotonic()

    def check_liveness(self) -> str | None:
        """Return the reason for a failure, or None. Outages do not fail liveness: a restart would not end them."""
        if time.monotonic() - self._refreshed_at > STALL_TIMEOUT:
            return "the event loop is stuck"
        if self._status.alive:
            return None
        return "a Kafka consumer has stopped polling" if self._status.ready else "a Kafka consumer is outside its group"

    def check_readiness(self) -> str | None:
        if self._stop.is_set():
            return "draining"
        return self.check_liveness() or (None if self._status.ready else self._status.paused or "group")

    def collect(self) -> Iterable[Metric]:
        async def take_snapshot() -> list[Metric]:
            return list(self._metrics.collect())

        return asyncio.run_coroutine_threadsafe(take_snapshot(), self._loop).result(_SCRAPE_TIMEOUT)


def _build_app(probes: Probes) -> Starlette:
    def serve_metrics(_: Request) -> Response:  # Synchronous, so a slow scrape blocks a pool thread and no probe.
        return Response(generate_latest(probes), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def serve_probe(request: Request) -> Response:
        failure = probes.check_liveness() if request.scope["path"] == "/healthz" else probes.check_readiness()
        return PlainTextResponse(f"{failure or 'ok'}\n", 503 if failure else 200)

    endpoints = {"/metrics": serve_metrics, "/healthz": serve_probe, "/readyz": serve_probe}
    return Starlette(routes=[Route(path, endpoint) for path, endpoint in endpoints.items()])


@asynccontextmanager
async def serve_probes(settings: ServerSettings, probes: Probes) -> AsyncIterator[None]:
    """Serve on `settings.listen` until the context exits. Raise `SettingsError` if the address cannot be bound."""
    family = socket.AF_INET6 if ":" in settings.address[0] else socket.AF_INET
    dual_stack = family == socket.AF_INET6 and socket.has_dualstack_ipv6()
    try:
        listener = socket.create_server(settings.address, family=family, dualstack_ipv6=dual_stack)
    except OSError as error:
        raise SettingsError(
            f"[server] listen: cannot listen on {settings.listen}: {error.strerror}; "
            "give each worker a distinct address, there or in STRICTSTREAM_SERVER__LISTEN"
        ) from None
    config = uvicorn.Config(
        _build_app(probes), ws="none", lifespan="off", log_config=None, access_log=False, timeout_graceful_shutdown=1
    )
    server = uvicorn.Server(config)
    log.info("listening", host=listener.getsockname()[0], port=listener.getsockname()[1])
    thread = threading.Thread(target=server.run, args=([listener],), name="probes", daemon=True)
    thread.start()
    refresher = asyncio.create_task(probes.refresh_status())
    try:
        yield
    finally:
        refresher.cancel()
        server.should_exit = True
        await asyncio.to_thread(thread.join)
