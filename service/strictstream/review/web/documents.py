"""The pages that search all documents, show one's history, and count decisions by reviewer and day."""

import asyncio

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from strictstream.review.activity import ACTIONS, count_settlements, list_settlements
from strictstream.review.repository import parse_time
from strictstream.review.timeline import build_timeline
from strictstream.review.web.context import get_context
from strictstream.review.web.queues import PAGE_SIZE

_MAX_SEARCH_LENGTH = 1000  # That of an id.


async def search_documents(request: Request) -> Response:
    context, search = get_context(request), request.query_params.get("search", "").strip()[:_MAX_SEARCH_LENGTH]
    found = await asyncio.to_thread(context.histories.search_histories, search, PAGE_SIZE + 1)
    return context.render_page(request, "documents.html", search=search, histories=found, size=PAGE_SIZE)


async def show_document(request: Request) -> Response:
    context, params = get_context(request), request.query_params
    if not (history := context.histories.get_history(params.get("id", ""), params.get("tenant"))):
        raise HTTPException(404, "No retained record has this id.")
    timeline = await asyncio.to_thread(build_timeline, context.histories, history)
    return context.render_page(request, "document.html", history=history, timeline=timeline)


async def show_activity(request: Request) -> Response:
    context, params = get_context(request), request.query_params
    since, by, day = params.get("since") or "30d", params.get("by"), params.get("day")
    days = await asyncio.to_thread(count_settlements, context.index, parse_time(since))
    settlements = await asyncio.to_thread(
        list_settlements, context.index, parse_time(since), by, day, 10 * PAGE_SIZE if day else PAGE_SIZE
    )
    return context.render_page(
        request, "activity.html", days=days, settlements=settlements, actions=ACTIONS, since=since, by=by, day=day
    )


ROUTES = [
    Route("/documents", search_documents),
    Route("/documents/view", show_document),
    Route("/activity", show_activity),
]
