"""The editor page for a dead letter, an event or an audit sample, and its JSON endpoints."""

import asyncio
import hashlib
import re
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import orjson
from pydantic import BaseModel, Field, JsonValue
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from strictstream.core import json_pointer
from strictstream.core.context import TENANT
from strictstream.core.outcome import Reason
from strictstream.documents.export import pack_envelope_files
from strictstream.documents.types import Document
from strictstream.envelopes.base import REGISTRY_FRAMING
from strictstream.review.audits import AuditEntry
from strictstream.review.corrections import Correction, ReviewItem
from strictstream.review.decisions import build_decision, get_decision_statuses
from strictstream.review.form import ParsedForm, compute_changes, find_field, parse_form
from strictstream.review.repository import DeadLetter
from strictstream.review.selection import (
    TextSection,
    align_words,
    mark_unique_lines,
    select_at,
    select_next,
    split_sections,
)
from strictstream.review.settings import require_configured
from strictstream.review.table_rows import select_rows
from strictstream.review.timeline import build_timeline
from strictstream.review.web.context import AppContext, build_url, get_context, wait_until_indexed
from strictstream.review.web.messages import format_for_reviewer
from strictstream.review.web.queues import parse_filters
from strictstream.stream.records import AuditVerdict, Change, Decision, Outgoing, Position, verdict_record

_NOT_USED = "Your decision came second and was not used."


class _FormRequest(BaseModel):
    schema_name: str = Field(alias="schema")
    entries: JsonValue = None
    exact: set[str] = set()
    override: bool = False
    override_reason: str | None = Field(None, max_length=2000)  # Set to publish as printed.


class _DecisionRequest(_FormRequest):
    action: Literal["resolve", "replay", "discard", "hold", "reopen"]
    overridden: dict[str, JsonValue] = {}  # The ungrounded values displayed when the override was checked.
    note: str = Field("", max_length=2000)
    model: str = ""
    new_id: str = Field("", max_length=1000)
    as_revision: bool = False
    learn: bool = True
    page_id: str = ""  # Random for each page load, so that only a retry repeats a request body.


class _SelectionRequest(BaseModel):
    schema_name: str = Field(alias="schema")
    pointer: str
    start: int = Field(ge=-1, lt=2**31)
    end: int = Field(0, ge=0, lt=2**31)
    is_click: bool = False
    step: Literal[-1, 0, 1] = 0
    prefix: str = Field("", max_length=2000)


@dataclass(frozen=True, slots=True)
class _OpenItem:
    context: AppContext
    key: str
    entry: DeadLetter | AuditEntry | Position  # A position is that of an event.
    item: ReviewItem

    @property
    def closed_message(self) -> str | None:
        """Who has already decided this item, or None if it is open."""
        if isinstance(self.entry, AuditEntry):
            return self.entry.checked_by and f"{self.entry.checked_by} has checked this event."
        if isinstance(self.entry, Position):
            return self.correction_error
        return None if self.entry.is_undecided else self.context.dead_letters.format_decided(self.entry)

    @property
    def correction_error(self) -> str | None:
        """Why the item's event cannot be corrected."""
        if self.item.event is None or self.item.is_irrelevant:
            return None
        return self.context.planner.find_correction_error(self.item.event)

    @property
    def queue(self) -> str:
        return {DeadLetter: "letters", AuditEntry: "audits", Position: "events"}[type(self.entry)]


def _find_entry(context: AppContext, queue: str, key: str) -> DeadLetter | AuditEntry | Position | None:
    if queue != "events":
        return (context.audits if queue == "audits" else context.dead_letters).get(key)
    match = re.fullmatch(r"(.+):([0-9]{1,9}):([0-9]{1,18})", key)
    is_event = match and match[1] in context.settings.kafka.event_topics
    return Position(match[1], int(match[2]), int(match[3])) if match and is_event else None


async def _open_item(request: Request) -> _OpenItem:
    context, key = get_context(request), request.path_params["key"]
    if (entry := _find_entry(context, request.scope["path"].split("/")[1], key)) is None:
        raise HTTPException(404, "There is no such dead letter, event or audit sample.")
    return _OpenItem(context, key, entry, await context.load_item(key, entry))


async def _renew_lease(request: Request, opened: _OpenItem) -> str | None:
    """Acquire or renew the lease; return a warning if the item is decided or leased to another reviewer."""
    leases, reviewer = opened.context.leases, request.state.reviewer
    if closed_message := opened.closed_message:
        return closed_message
    if await leases.acquire_first([opened.key], reviewer):
        return None
    holder = (await leases.get_holders([opened.key], reviewer)).get(opened.key, "Someone else")
    return f"{holder} is working on this one. The first decision wins."


def _serialize_findings(correction: Correction, parsed: ParsedForm, override: bool) -> dict[str, Any]:
    """Serialize the validation result for editor.js."""
    unparsed = {problem.path for problem in parsed.problems}
    # An unparsable value was validated as missing; report only its parse error.
    problems = parsed.problems + [problem for problem in correction.problems if problem.path not in unparsed]
    problems += [] if override else correction.ungrounded
    return {
        "problems": [{"path": problem.path, "message": format_for_reviewer(problem.message)} for problem in problems],
        "ungrounded": {
            problem.path: f"{problem.message} {json_pointer.resolve_pointer(correction.data, problem.path)}"
            for problem in correction.ungrounded
        },
        "fails_rule": any(problem.reason is Reason.VALIDATION for problem in problems),
        "candidates": parsed.candidates,
        "evidence": {path: {"start": span.start, "end": span.end} for path, span in correction.evidence.items()},
        "changed": {change.path: change.before for change in correction.changes},
    }


async def _check_form(opened: _OpenItem, form: _FormRequest) -> tuple[Correction, ParsedForm]:
    corrections, item = opened.context.corrections, opened.item
    schema = corrections.get_schema(form.schema_name)
    parsed = parse_form(schema.root, form.entries, form.exact, item.source.entities)
    return await corrections.check_values(item, schema, parsed.data, form.override_reason), parsed


async def show_editor(request: Request) -> Response:
    opened = await _open_item(request)
    context, item, entry = opened.context, opened.item, opened.entry
    report, text, queue = item.report, item.source.entities.text, opened.queue
    published = await context.corrections.fetch_published_event(report) if report else None
    if published:
        item = replace(item, schema=published["schema"], draft=published["data"])
    schema = context.corrections.schemas.get(request.query_params.get("as", item.schema) if report else item.schema)
    findings = None
    # An id conflict is detected before extraction, so it has no draft to edit.
    if schema and item.source.document and not (report and report.conflict and not item.draft):
        correction = await context.corrections.check_values(item, schema, item.draft if item.draft is not None else {})
        findings = _serialize_findings(correction, ParsedForm(), override=False)
    earlier = await context.corrections.load_conflicting(report) if report else None
    texts = (text.content, earlier.source.entities.text.content) if earlier else None
    has_both_values = earlier and earlier.data and item.draft and not published
    dead_letter = entry if isinstance(entry, DeadLetter) else None
    filters, tenant = parse_filters(request), item.context.get(TENANT)
    history_url = build_url("/documents/view", id=item.id, tenant=tenant)
    queue_url = {"letters": build_url("/", **filters), "audits": "/audits", "events": history_url}[queue]
    return context.render_page(
        request,
        "editor.html",
        queue=queue,
        key=opened.key,
        entry=entry,
        item=item,
        report=report,
        schema=schema,
        schemas=list(context.corrections.schemas),
        models=[each.model for each in context.settings.models],
        findings=findings,
        sections=split_sections(text),
        published=published,
        earlier=earlier,
        differences=compute_changes(schema.root if schema else None, earlier.data, item.draft)
        if earlier and has_both_values
        else [],
        compared=texts and [mark_unique_lines(*texts), mark_unique_lines(*reversed(texts))],
        timeline=await asyncio.to_thread(
            build_timeline, context.histories, context.histories.get_history(item.id, tenant)
        ),
        history_url=history_url,
        hold=dead_letter and context.dead_letters.list_holds([dead_letter]).get(dead_letter.letter),
        can_reopen=dead_letter and not context.planner.find_reopening_error(dead_letter),
        correction_error=opened.correction_error,
        is_open=not opened.closed_message,
        warning=await _renew_lease(request, opened),
        other_group=dead_letter and dead_letter.group != context.settings.kafka.group,
        renew_seconds=min(10, context.settings.review.lease_seconds / 3),
        queue_url=queue_url,
        next_url=history_url if queue == "events" else build_url(f"/{queue}/next", **filters, after=opened.key),
    )


async def check_form(request: Request) -> Response:
    form = _FormRequest.model_validate_json(await request.body())
    return JSONResponse(_serialize_findings(*await _check_form(await _open_item(request), form), form.override))


async def select_value(request: Request) -> Response:
    body, opened = _SelectionRequest.model_validate_json(await request.body()), await _open_item(request)
    corrections, entities = opened.context.corrections, opened.item.source.entities
    root = corrections.get_schema(body.schema_name).root
    if (field := find_field(root, body.pointer)) is None:
        raise HTTPException(400, "The schema has no such field.")
    if body.step:
        found = await asyncio.to_thread(select_next, field.kind, entities, body.prefix.strip(), body.start, body.step)
        return JSONResponse(found and asdict(found))
    span = max(0, body.start), body.end
    # A cell's pointer is its list's, followed by a row index and a field name.
    table = field if field.item else find_field(root, body.pointer.rsplit("/", 2)[0])
    if table and table.item and table.item.fields and (table is field or not body.is_click):
        domain = corrections.domains[body.schema_name]
        if rows := await asyncio.to_thread(
            select_rows, table.item, entities, domain, *span, is_list_target=table is field
        ):
            return JSONResponse({"rows": [{name: asdict(cell) for name, cell in row.items()} for row in rows]})
    leaf = field.item or field
    found = (
        None
        if leaf.fields or leaf.item
        else await asyncio.to_thread(select_at, leaf, entities, *span, is_click=body.is_click)
    )
    return JSONResponse(found and asdict(found))


async def renew_lease(request: Request) -> Response:
    return JSONResponse({"text": await _renew_lease(request, await _open_item(request))})


async def release_lease(request: Request) -> Response:
    await get_context(request).leases.release_lease(request.path_params["key"], request.state.reviewer)
    return JSONResponse(None)


async def submit_decision(request: Request) -> Response:
    """Idempotent: a retry of a request whose response was lost gets the same result."""
    content = await request.body()
    body, opened = _DecisionRequest.model_validate_json(content), await _open_item(request)
    context, entry, reviewer = opened.context, opened.entry, request.state.reviewer.name
    decision_id = hashlib.sha256(orjson.dumps([opened.key, reviewer]) + content).hexdigest()[:32]
    if get_decision_statuses(context.index, [decision_id]):
        return JSONResponse({"decision": decision_id})
    if not isinstance(entry, AuditEntry) and body.action != "reopen" and (closed_message := opened.closed_message):
        raise HTTPException(409, f"{_NOT_USED} {closed_message}")
    if isinstance(entry, AuditEntry) and opened.item.is_irrelevant:
        changes = [] if body.action == "resolve" else [Change("", None, "document")]
        verdict = AuditVerdict(sample=entry.sample, schema=opened.item.schema, by=reviewer, fields=[], changes=changes)
        await _submit_verdict(context, entry, verdict_record(context.settings.kafka.audit_topic, verdict))
        return JSONResponse({})
    correction = None
    if body.action == "resolve":
        correction, parsed = await _check_form(opened, body)
        findings = _serialize_findings(correction, parsed, body.override)
        if findings["ungrounded"] != body.overridden:
            findings = _serialize_findings(correction, parsed, override=False)
        if findings["problems"]:
            return JSONResponse({"findings": findings})

    details: dict[str, Any] = {"id": decision_id, "note": body.note.strip() or None}
    if body.action == "replay" and (report := opened.item.report) and report.needs_classification:
        details["schema"] = context.corrections.get_schema(body.schema_name).name  # Also if it is the suggested one.
    if correction:
        details |= correction.to_decision_fields(opened.item) | {"learn": body.learn}
    decision: Decision | None
    if isinstance(entry, DeadLetter):
        decision = await asyncio.to_thread(_decide_dead_letter, context, entry, body, reviewer, details)
    else:
        decision = await _decide_event(opened, body, correction, reviewer, details)
    await context.send_decisions([decision] if decision else [])
    return JSONResponse({"decision": decision_id} if decision else {})


def _decide_dead_letter(
    context: AppContext, entry: DeadLetter, body: _DecisionRequest, reviewer: str, details: dict[str, Any]
) -> Decision:
    if body.action == "reopen":
        if entry.state == "held":
            return build_decision(entry, "resume", reviewer, **details)
        return context.planner.build_reopening(entry, reviewer, **details)
    if body.action == "replay":
        details["model"] = body.model or None
        require_configured("model", details["model"], [each.model for each in context.settings.models])
        if body.schema_name != entry.schema:
            details["schema"] = context.corrections.get_schema(body.schema_name).name
    if body.action in ("replay", "resolve") and (body.new_id.strip() or body.as_revision):
        details |= {"new_id": body.new_id.strip() or None, "as_revision": body.as_revision}
        return context.planner.build_conflict_decision(entry, body.action, reviewer, **details)
    return build_decision(entry, body.action, reviewer, **details)


async def _decide_event(
    opened: _OpenItem, body: _DecisionRequest, correction: Correction | None, reviewer: str, details: dict[str, Any]
) -> Decision | None:
    """Record the verdict on an audit sample, and return the correction or retraction to publish, if there is one."""
    context, entry, item = opened.context, opened.entry, opened.item
    assert item.event
    if body.action not in ("resolve", "discard") or body.schema_name != item.schema:
        raise HTTPException(400, "A published event can only be checked, corrected or retracted, under its own schema.")
    is_changed = bool(correction and correction.changes)
    if isinstance(entry, AuditEntry):
        verdict, *cases = context.corrections.build_audit_records(entry, item, correction, reviewer, body.learn)
        await _submit_verdict(context, entry, verdict)
        if opened.correction_error:
            return None  # A later revision has other values, so these must not become the document's case.
        if cases and not (is_changed and item.source.position):  # Otherwise the worker writes it with the event.
            await context.send_records(cases)
        if correction and not is_changed:
            return None
    elif correction and not (is_changed or item.event.get("retracted")):
        raise HTTPException(400, "These are the published values. Change one to publish a correction.")
    if correction is None:
        return await asyncio.to_thread(context.planner.build_retraction, item.event, reviewer, **details)
    return await asyncio.to_thread(
        context.planner.build_correction, item.event, item.source.position, reviewer, **details
    )


async def _submit_verdict(context: AppContext, entry: AuditEntry, verdict: Outgoing) -> None:
    """Raise `HTTPException` unless the first verdict in the topic is `verdict` or an earlier attempt to send it."""
    if not entry.checked_by:
        await context.send_records([verdict])
    position = await wait_until_indexed(lambda: context.audits.get_verdict_position(entry.sample))
    if position is None or (record := await context.corrections.fetch_record(position)) is None:
        raise HTTPException(503, "Your verdict was sent, but Kafka has not confirmed it yet. Try again.")
    first, own = (orjson.loads(each.value or b"") | {"at": None} for each in (record, verdict))
    if first != own:
        raise HTTPException(409, f"{_NOT_USED} {first['by']} has checked this event.")


async def _find_page(request: Request) -> tuple[AppContext, Document, TextSection, int]:
    opened = await _open_item(request)
    source, number = opened.item.source, request.path_params["number"]
    section = next(iter(split_sections(source.entities.text)[number:]), None)
    if source.document is None or section is None or section.page is None:
        raise HTTPException(404, "The document has no such page.")
    return opened.context, source.document, section, section.page


async def get_page_image(request: Request) -> Response:
    context, document, section, number = await _find_page(request)
    image = await context.corrections.documents.render_page(document, section.attachment, number)
    return Response(image.content, media_type=image.media_type)


async def get_page_words(request: Request) -> Response:
    context, document, section, number = await _find_page(request)
    words = await context.corrections.documents.locate_words(document, section.attachment, number)
    return JSONResponse(list(align_words(section, words)))


async def download_original(request: Request) -> Response:
    """Serve as an attachment, so that the browser never renders untrusted content."""
    opened = await _open_item(request)
    source = opened.item.source
    document = None if source.document and source.document.attachments else source.document  # Keep the envelope.
    content = document.content if document else source.original
    if content is None:
        raise HTTPException(410, "The document has expired from the input topic.")
    media_type = document.media_type if document else "application/json" if source.document else ""
    if source.document and not document and REGISTRY_FRAMING.match(content):  # No desktop program opens it.
        content, media_type = await asyncio.to_thread(pack_envelope_files, source.document), "application/zip"
    extension = opened.context.corrections.documents.get_extension(media_type)
    name = f"{opened.key.replace(':', '-')}.{extension or ('bin' if source.error else 'txt')}"
    return Response(content, 200, {"content-disposition": f'attachment; filename="{name}"'}, "application/octet-stream")


ROUTES = [
    Route(f"/{queue}/{{key}}{path}", handler, methods=[method])
    for queue in ("letters", "audits", "events")
    for method, path, handler in (
        ("GET", "", show_editor),
        ("GET", "/pages/{number:int}", get_page_image),
        ("GET", "/pages/{number:int}/words", get_page_words),
        ("GET", "/original", download_original),
        ("POST", "/check", check_form),
        ("POST", "/pick", select_value),
        ("POST", "/hold", renew_lease),
        ("POST", "/release", release_lease),
        ("POST", "/decide", submit_decision),
    )
]
