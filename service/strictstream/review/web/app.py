"""Build and serve the review app."""

import signal
import socket
from collections.abc import Callable
from pathlib import Path

import structlog
import uvicorn
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from strictstream.core.errors import DocumentError, SettingsError, StrictstreamError
from strictstream.review.corrections import RecordExpiredError
from strictstream.review.index import ReviewIndex
from strictstream.review.revisions import StaleHistoryError
from strictstream.review.settings import ReviewSettings
from strictstream.review.web import auth, cases, causes, documents, editor, probes, queues
from strictstream.review.web.context import AppContext, get_context, open_context
from strictstream.settings import Settings
from strictstream.stream.kafka.clients import create_admin
from strictstream.stream.kafka.topics import ensure_topics

log = structlog.get_logger()

_MAX_REQUEST_BYTES = 8 * 2**20
_STATUS = {SettingsError: 400, StaleHistoryError: 409, RecordExpiredError: 410, DocumentError: 422}


def _render_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, ValidationError):
        status, message = 400, f"Invalid request body ({error.errors()[0]['type']})."
    else:
        status, message = _STATUS.get(type(error), 503), str(error)
    if "text/html" in request.headers.get("accept", "") and hasattr(request.state, "reviewer"):
        return get_context(request).render_page(request, "error.html", status, message=message)
    return PlainTextResponse(message, status)


class ErrorRedactionMiddleware:
    """Handle unexpected exceptions, so that Uvicorn does not log messages that may quote a document."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._app(scope, receive, send)
        except ClientDisconnect:
            pass
        except Exception as error:
            log.exception("review_request_failed")
            await PlainTextResponse(f"The app failed ({type(error).__name__}); see its log.", 500)(scope, receive, send)


def build_app(context: AppContext) -> Starlette:
    static = Mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))
    app = Starlette(
        routes=[
            *probes.ROUTES,
            *queues.ROUTES,
            *causes.ROUTES,
            *cases.ROUTES,
            *documents.ROUTES,
            *editor.ROUTES,
            static,
        ],
        middleware=[
            *auth.build_middleware(context.settings.review, context.sessions),
            Middleware(ErrorRedactionMiddleware),
        ],
        exception_handlers=dict.fromkeys([HTTPException, ValidationError, StrictstreamError], _render_error),
        max_body_size=_MAX_REQUEST_BYTES,
    )
    app.state.context = context
    return app


def open_listener(settings: ReviewSettings) -> socket.socket:
    auth.require_sign_in(settings)
    try:
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        return socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise SettingsError(f"Cannot listen on {settings.listen}: {error.strerror}") from None


def open_index(settings: Settings) -> ReviewIndex:
    """Create missing topics first: the app may start before any worker."""
    ensure_topics(create_admin(settings.kafka), settings.kafka)
    return ReviewIndex(settings.kafka, settings.review.cache_dir, settings.worker.original_tenant)


async def serve_app(
    settings: Settings, index: ReviewIndex, listener: socket.socket, ready: Callable[[str], None]
) -> None:
    """Serve until SIGINT or SIGTERM; call `ready` with the app's URL first."""
    async with open_context(settings, index) as context:
        config = uvicorn.Config(
            build_app(context),
            lifespan="off",
            log_config=None,
            access_log=False,  # URLs contain search terms and authorization codes.
            proxy_headers=False,  # Proxy authentication trusts the peer address, so no header may set it.
            server_header=False,
            timeout_graceful_shutdown=10,
        )
        server = uvicorn.Server(config)
        # Uvicorn re-raises the signal after stopping; the default handler would skip cleanup.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: setattr(server, "should_exit", True))
        host = settings.review.listen.rpartition(":")[0]
        ready(settings.review.public_url or f"http://{host}:{listener.getsockname()[1]}")
        await server.serve([listener])
