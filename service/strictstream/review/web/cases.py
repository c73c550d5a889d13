"""The pages that list, show and delete labelled cases."""

import asyncio

from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from strictstream.core import json_pointer
from strictstream.review.cases import CaseSummary
from strictstream.review.web.context import AppContext, build_url, get_context
from strictstream.review.web.queues import PAGE_SIZE
from strictstream.stream.records import case_deletion, read_case

_NOT_FOUND = "There is no such labelled case. It may have been deleted."


class _DeletionRequest(BaseModel):
    id: str


async def list_cases(request: Request) -> Response:
    context, search = get_context(request), request.query_params.get("search", "").strip()
    summaries = (await asyncio.to_thread(context.cases.read_summaries)).values()
    matching = [each for each in reversed(summaries) if search.casefold() in f"{each.id}\n{each.by}".casefold()]
    offset = request.query_params.get("offset", "")
    start = int(offset[:9]) if offset.isdecimal() else 0
    end = start + PAGE_SIZE
    more_url = build_url("/cases", search=search, offset=str(end)) if end < len(matching) else None
    values = {"cases": matching[start:end], "total": len(matching), "search": search, "more_url": more_url}
    return context.render_page(request, "cases.html", 200, **values)


async def _find_summary(context: AppContext, case_id: str) -> CaseSummary:
    if summary := (await asyncio.to_thread(context.cases.read_summaries)).get(case_id):
        return summary
    raise HTTPException(404, _NOT_FOUND)


async def show_case(request: Request) -> Response:
    context = get_context(request)
    summary = await _find_summary(context, request.query_params.get("id", ""))
    record = await context.corrections.fetch_record(summary.position)
    if record is None or (case := read_case(record)[1]) is None:
        raise HTTPException(404, _NOT_FOUND)
    values = [(pointer, value) for pointer, value in json_pointer.iter_leaves(case.expected) if value is not None]
    return context.render_page(request, "case.html", case=case, values=values)


async def delete_case(request: Request) -> Response:
    context = get_context(request)
    summary = await _find_summary(context, _DeletionRequest.model_validate_json(await request.body()).id)
    await context.send_records([case_deletion(context.settings.kafka.cases_topic, summary.id)])
    return JSONResponse(None)


ROUTES = [
    Route("/cases", list_cases),
    Route("/cases/view", show_case),
    Route("/cases/delete", delete_case, methods=["POST"]),
]
