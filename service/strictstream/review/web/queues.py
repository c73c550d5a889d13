"""The dead-letter and audit queues, leasing of their next item, and decision status."""

import asyncio
import time
from dataclasses import fields
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from strictstream.core.outcome import Reason
from strictstream.review.decisions import get_decision_statuses
from strictstream.review.repository import DeadLetterFilter, parse_time
from strictstream.review.web.context import build_url, get_context

PAGE_SIZE = 50
_MAX_CAUSES = 6
_MAX_CANDIDATES = 200  # Exceeds the number of reviewers, each of whom holds about one lease.


def parse_filters(request: Request) -> dict[str, str]:
    return {each.name: value for each in fields(DeadLetterFilter) if (value := request.query_params.get(each.name))}


async def list_dead_letters(request: Request) -> Response:
    context, params = get_context(request), parse_filters(request)
    repository, filters = context.dead_letters, DeadLetterFilter(**params)

    def fetch_rows() -> dict[str, Any]:
        counts, after = repository.count_by_state(), repository.get(request.query_params.get("after", ""))
        facets = {name: repository.list_facet_values(name) for name in ("schema", "field", "model")}
        page = repository.list_page(filters, PAGE_SIZE + 1, after)
        return {
            "dead_letters": page,
            "holds": repository.list_holds(page),
            "causes": repository.list_causes(filters, _MAX_CAUSES),
            "counts": counts,
            "total": repository.count_matching(filters) if params.keys() - {"state"} else counts[filters.state],
            "choices": {"reason": list(Reason)} | facets,
            "unreadable": repository.count_unreadable(),
        }

    until = datetime.fromtimestamp(min(time.time(), parse_time(filters.until or "0s")), UTC).isoformat()
    values = await asyncio.to_thread(fetch_rows)
    values["cause_url"] = build_url("/causes/decide", **params | {"until": until})
    values["models"] = [each.model for each in context.settings.models]
    values |= {"size": PAGE_SIZE, "filters": filters, "params": params}
    holders = await context.leases.get_holders([each.letter for each in values["dead_letters"]], request.state.reviewer)
    return context.render_page(request, "dead_letters.html", **values, holders=holders)


async def list_audits(request: Request) -> Response:
    context = get_context(request)
    audits, audit_share = context.audits, context.settings.worker.audit_share
    rates, pending = await asyncio.to_thread(lambda: (audits.compute_error_rates(), audits.count_unchecked()))
    return context.render_page(request, "audits.html", rates=rates, pending=pending, audit_share=audit_share)


async def open_next_dead_letter(request: Request) -> Response:
    """Lease the first free dead letter after `after`, wrapping around to skipped ones."""
    context, params = get_context(request), parse_filters(request)
    repository, filters = context.dead_letters, DeadLetterFilter(**params | {"state": "open"})

    def fetch_rows() -> list[str]:
        after = repository.get(request.query_params.get("after", ""))
        later = repository.list_page(filters, _MAX_CANDIDATES, after)
        return [each.letter for each in later + (repository.list_page(filters, _MAX_CANDIDATES) if after else [])]

    leased = await _acquire_next(request, await asyncio.to_thread(fetch_rows))
    return RedirectResponse(build_url(f"/letters/{leased}" if leased else "/", **params), 303)


async def open_next_sample(request: Request) -> Response:
    audits = get_context(request).audits
    after = audits.get(request.query_params.get("after", ""))
    samples = audits.list_unchecked(_MAX_CANDIDATES, after) + audits.list_unchecked(_MAX_CANDIDATES)
    leased = await _acquire_next(request, [each.sample for each in samples])
    return RedirectResponse(f"/audits/{leased}" if leased else "/audits", 303)


async def _acquire_next(request: Request, candidates: list[str]) -> str | None:
    leases, reviewer = get_context(request).leases, request.state.reviewer
    # Release a skipped item. A decided one stays leased until the other apps' indexes have caught up.
    if (previous := request.query_params.get("after")) in candidates:
        await leases.release_lease(previous, reviewer)
    return await leases.acquire_first([each for each in candidates if each != previous], reviewer)


class _StatusRequest(BaseModel):
    decisions: list[str] = Field(max_length=1000)


async def get_statuses(request: Request) -> Response:
    body = _StatusRequest.model_validate_json(await request.body())
    known = await asyncio.to_thread(get_decision_statuses, get_context(request).index, body.decisions)
    notices = {}
    for id, status in known.items():
        if status.result != "waiting":
            letter = status.next_letter or status.letter
            link = f"/letters/{letter}" if letter else build_url("/documents/view", id=status.id)
            notices[id] = {
                "text": status.message,
                "ok": status.ok,
                "link": link if status.next_letter or not status.ok else None,
            }
    return JSONResponse(notices)


ROUTES = [
    Route("/", list_dead_letters),
    Route("/audits", list_audits),
    Route("/letters/next", open_next_dead_letter),
    Route("/audits/next", open_next_sample),
    Route("/notices", get_statuses, methods=["POST"]),
]
