"""State shared by the request handlers: the index, repositories, leases and templates."""

import asyncio
import threading
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

import jinja2
import structlog
from redis.asyncio import Redis
from starlette.requests import Request
from starlette.responses import HTMLResponse

from strictstream.core.errors import StrictstreamError
from strictstream.review import form
from strictstream.review.audits import AuditEntry, AuditRepository
from strictstream.review.cases import CaseCatalog
from strictstream.review.corrections import CorrectionService, ReviewItem, open_corrections
from strictstream.review.decisions import INDEX_TIMEOUT_SECONDS, get_decision_statuses
from strictstream.review.history import PAST_TENSE, HistoryRepository
from strictstream.review.index import ReviewIndex, TopicsRecreatedError
from strictstream.review.leases import LeaseStore
from strictstream.review.repository import DeadLetter, DeadLetterRepository, format_age
from strictstream.review.revisions import RevisionPlanner
from strictstream.review.web.messages import format_for_reviewer
from strictstream.review.web.sessions import SessionStore
from strictstream.settings import Settings
from strictstream.stream.kafka.clients import create_reconnecting_producer, send_records
from strictstream.stream.records import Decision, Outgoing, Position, decision_record
from strictstream.stream.redis.client import create_redis_client

log = structlog.get_logger()

_MAX_CACHED_ITEMS = 32
_MAX_CACHED_BYTES = 64 * 2**20


def build_url(path: str, **query: str | None) -> str:
    return f"{path}?{urlencode({name: value for name, value in query.items() if value})}".rstrip("?")


templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True, auto_reload=False
)
templates.globals.update(format_value=form.format_value, list_options=form.list_options, format_age=format_age)
templates.globals.update(build_url=build_url)
templates.tests["list"] = lambda value: isinstance(value, list)
templates.filters.update(
    for_reviewer=format_for_reviewer,
    past_tense=PAST_TENSE.get,
    number="{:,}".format,
    percent="{:.1%}".format,
    words=lambda name: str(name).replace("_", " "),
    iso=lambda at: datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds"),
)


class AppContext:
    def __init__(self, settings: Settings, index: ReviewIndex, corrections: CorrectionService, redis: Redis) -> None:
        self.settings = settings
        self.index = index
        self.corrections = corrections
        self.leases = LeaseStore(redis, index.key, settings.review.lease_seconds)
        self.sessions = SessionStore(redis)
        self.cases = CaseCatalog(settings.kafka)
        self.dead_letters = DeadLetterRepository(index)
        self.audits = AuditRepository(index)
        self.histories = HistoryRepository(index)
        self.planner = RevisionPlanner(index)
        self.index_error: Exception | None = None  # Set while the index cannot follow Kafka.
        self.stopping = threading.Event()
        self._producer = create_reconnecting_producer(settings.kafka)
        self._items: OrderedDict[str, ReviewItem] = OrderedDict()

    def sync_index(self) -> None:
        while not self.stopping.is_set():
            try:
                self.index.poll_records(0.25)
            except Exception as error:
                log.warning("index_behind", error=type(error).__name__)
                self.index_error = error
                if not isinstance(error, StrictstreamError) or isinstance(error, TopicsRecreatedError):
                    # Polled records may not have been stored; a restart resumes from the saved offsets.
                    self.stopping.set()
                self.stopping.wait(2)
            else:
                self.index_error = None

    async def send_records(self, records: Sequence[Outgoing]) -> None:
        await asyncio.to_thread(self._producer.call, send_records, records, timeout=10)

    async def send_decisions(self, decisions: Sequence[Decision]) -> None:
        """Wait for the index too, so that the next page does not offer a dead letter just decided."""
        if decisions:
            await self.send_records([decision_record(self.settings.kafka.decisions_topic, each) for each in decisions])
            await wait_until_indexed(lambda: get_decision_statuses(self.index, [decisions[-1].id]))

    async def load_item(self, key: str, entry: DeadLetter | AuditEntry | Position) -> ReviewItem:
        """Load through an LRU cache, because every keystroke is validated against the document."""
        items = self._items
        item = items[key] = items.pop(key) if key in items else await self.corrections.load_item(entry)
        while len(items) > 1 and (len(items) > _MAX_CACHED_ITEMS or self._count_cached_bytes() > _MAX_CACHED_BYTES):
            items.popitem(last=False)
        return item

    def render_page(self, request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
        shared = {"reviewer": request.state.reviewer, "csrf": request.session["csrf"], "index_error": self.index_error}
        shared |= {"topic": self.settings.kafka.dead_letter_topic, "can_sign_out": bool(self.settings.review.oidc)}
        return HTMLResponse(templates.get_template(template).render(shared | values), status)

    def _count_cached_bytes(self) -> int:
        sources = [item.source for item in self._items.values()]
        return sum(source.document.size if source.document else len(source.original or b"") for source in sources)


async def wait_until_indexed[T](fetch: Callable[[], T]) -> T:
    """Return the first truthy result of `fetch`, or its last one after `INDEX_TIMEOUT_SECONDS`."""
    deadline = time.monotonic() + INDEX_TIMEOUT_SECONDS
    while not (result := fetch()) and time.monotonic() < deadline:  # noqa: ASYNC110  (another thread fills the index)
        await asyncio.sleep(0.01)
    return result


def get_context(request: Request) -> AppContext:
    context: AppContext = request.app.state.context
    return context


@asynccontextmanager
async def open_context(settings: Settings, index: ReviewIndex) -> AsyncIterator[AppContext]:
    async with AsyncExitStack() as stack:
        corrections = await stack.enter_async_context(open_corrections(settings, index))
        redis = create_redis_client(settings.redis)
        stack.push_async_callback(redis.aclose)
        context = AppContext(settings, index, corrections, redis)
        thread = threading.Thread(target=context.sync_index, name="index", daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(context.stopping.set)
        yield context
