"""Replay or discard all open dead letters of one cause. The browser requests one batch after another."""

import asyncio
import time
from typing import Literal

from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from strictstream.review.decisions import build_decision
from strictstream.review.dlq_service import DecisionBatch
from strictstream.review.repository import DeadLetterFilter
from strictstream.review.settings import require_configured
from strictstream.review.web.context import get_context
from strictstream.review.web.queues import parse_filters

_MAX_BATCH_SIZE = 500


class _BatchRequest(BaseModel):
    action: Literal["replay", "discard"]
    confirmed_count: int  # The number of dead letters that the reviewer saw in the dialog.
    after: str = ""  # The previous batch's last dead letter.
    note: str = Field("", max_length=2000)
    model: str = ""


async def decide_batch(request: Request) -> Response:
    body, context = _BatchRequest.model_validate_json(await request.body()), get_context(request)
    settings, repository, reviewer = context.settings, context.dead_letters, request.state.reviewer
    filters, started = DeadLetterFilter(**parse_filters(request) | {"state": "open"}), time.monotonic()
    # `until` excludes dead letters that arrived after the page was rendered, such as failed replays.
    if not (filters.cause and filters.until):
        raise HTTPException(400, "The query parameters `cause` and `until` are required.")
    if not body.after and await asyncio.to_thread(repository.count_matching, filters) > body.confirmed_count:
        raise HTTPException(409, "This cause has more dead letters than the page shows. Reload the page.")
    require_configured("model", body.model or None, [each.model for each in settings.models])
    is_replay = body.action == "replay"
    size = min(_MAX_BATCH_SIZE, max(1, int(settings.review.replay_rate))) if is_replay else _MAX_BATCH_SIZE
    page = await asyncio.to_thread(repository.list_page, filters, size, repository.get(body.after))
    leased = await context.leases.get_holders([each.letter for each in page], reviewer)
    batch = DecisionBatch([each for each in page if each.letter not in leased], by_name=False)
    batch.skipped["leased"] = len(leased)
    if is_replay:
        batch.skip_unreplayable(settings.review.max_replays)
    details = {"note": body.note.strip() or None, "model": body.model or None}
    await context.send_decisions(
        [build_decision(each, body.action, reviewer.name, **details) for each in batch.dead_letters]
    )
    is_last = len(page) < size
    if is_replay and not is_last:
        await asyncio.sleep(started + len(batch.dead_letters) / settings.review.replay_rate - time.monotonic())
    after = None if is_last else page[-1].letter
    return JSONResponse({"counts": {"decided": len(batch.dead_letters), **batch.skipped}, "after": after})


ROUTES = [Route("/causes/decide", decide_batch, methods=["POST"])]
