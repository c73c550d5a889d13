"""Decides which earlier document each document of a record replaces, and which are retracted."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from strictstream.documents.routes import Route
from strictstream.stream.handlers.processing import DocumentProcessor
from strictstream.stream.manifest import Manifest, ManifestEntry, assign_ids
from strictstream.stream.records import ClaimEntry, Position
from strictstream.stream.redis.client import hash_parts
from strictstream.stream.results import DocumentContext

_HASH_LENGTH = 16


class Assignment(NamedTuple):
    context: DocumentContext  # With the document's own id, schema and revision.
    unchanged_since: Position | None = None  # The earlier record that has the same document.


class Replacement(NamedTuple):
    assignments: list[Assignment]  # One for each route.
    retractions: tuple[DocumentContext, ...] = ()
    entries: tuple[ClaimEntry, ...] = ()


def build_document_context(record: DocumentContext, route: Route, id: str) -> DocumentContext:
    context = record._replace(id=id, schema=route.schema, needs_classification=route.failure is not None)
    if (segment := route.document.segment) is None or record.segment:
        return context
    # The record settles the decision that split it, so its segments have no `decision_position`.
    return context._replace(segment=segment, decision_position=None)


async def replace_documents(
    processor: DocumentProcessor, record: DocumentContext, routes: Sequence[Route], manifest: Manifest | None
) -> Replacement:
    """Store the record's manifest, and claim the revisions. `manifest` is that of the record's previous version."""
    revisions, copies = processor.deduplicator.revisions, processor.deduplicator.copies
    earlier = {entry.id: entry for entry in manifest.entries} if manifest else {}
    current = assign_ids(record.id, [*earlier.values()], [_build_entry(processor, record, route) for route in routes])
    is_single = bool(manifest and manifest.is_single(record.id) and len(routes) == 1)
    unchanged = {
        entry.id: old
        for entry in current
        if not is_single
        and (old := earlier.get(entry.id))
        and old.part_hashes == entry.part_hashes
        and not old.is_retracted
    }
    current_ids = {entry.id for entry in current}
    removed = [entry for entry in earlier.values() if entry.id not in current_ids]
    stored = [unchanged.get(entry.id, entry) for entry in current] + [
        replace(old, is_retracted=True) for old in removed
    ]
    entries = await revisions.store_manifest(record, stored, manifest)
    if manifest and not is_single:
        # A reviewer compared the records, and not each pair of their documents.
        record = record._replace(compared_with=())
    # A classified document may have been published under any schema.
    is_classified = processor.pipeline.classifies and not record.original.text_header("schema")
    retractions: list[DocumentContext] = []

    async def find_published(id: str) -> list[DocumentContext]:
        """Return a context for each schema under which `id` has an event or a dead letter."""
        found = []
        for schema in processor.pipeline.schemas if id in earlier else ():
            context = record._replace(id=id, schema=schema, needs_classification=False)
            history = await revisions.fetch_history(context)
            others = [owner for owner in history if owner.source.position != record.source.position]
            # Under another schema, the id is this document's only if a reviewer chose that schema for it.
            is_own = is_classified or schema == record.schema
            if not (others and (is_own or others[-1].source.position == earlier[id].source)):
                continue
            entries.extend(await revisions.renew_history(context))
            if others[-1].source.sha256:
                found.append(context)
        return found

    async def claim_revision(context: DocumentContext) -> DocumentContext:
        revision, claimed = await revisions.claim_next_revision(context)
        entries.extend(claimed)
        return context._replace(revision=revision)

    async def retract_documents(contexts: Sequence[DocumentContext]) -> None:
        retractions.extend(
            [await claim_revision(each._replace(source=replace(each.source, sha256=""))) for each in contexts]
        )

    withdrawn: list[DocumentContext] = []
    assignments = []
    for route, entry in zip(routes, current, strict=True):
        context, published = build_document_context(record, route, entry.id), await find_published(entry.id)
        if manifest is None:
            assignments.append(Assignment(context))
        elif entry.id in unchanged:
            assignments.append(Assignment(context, unchanged[entry.id].source))
        elif route.is_irrelevant or (route.failure and not published):
            withdrawn += published
            assignments.append(Assignment(context._replace(revision=1)))
        else:
            # If the classifier is in doubt, the dead letter is a revision of the published document.
            schema = published[0].schema if route.failure else route.schema
            await retract_documents([each for each in published if each.schema != schema])
            assignments.append(
                Assignment(await claim_revision(context._replace(schema=schema, needs_classification=False)))
            )
    for old in removed:
        published = await find_published(old.id)
        withdrawn += [] if old.is_retracted else published
    linked = [] if routes else [pair for pair in await copies.list_linked_events(record) if pair[0].id not in earlier]
    # Under a business key, a record with the same content was a duplicate, and has no event of its own.
    keyed_schemas = {name for name, schema in processor.pipeline.schemas.items() if schema.key_definition}
    candidates = [each for each in withdrawn + [event for event, _ in linked] if each.schema in keyed_schemas]
    transferred, links = await copies.transfer_events(candidates)
    entries.extend(links)
    await retract_documents([each for each in withdrawn if each not in transferred])
    for event, source in linked:
        if event not in transferred and (claimed := await revisions.claim_successor(event, source)):
            retractions.append(event._replace(revision=claimed[0]))
            entries.extend(claimed[1])
    return Replacement(assignments, tuple(retractions), tuple(entries))


def _build_entry(processor: DocumentProcessor, record: DocumentContext, route: Route) -> ManifestEntry:
    """The entry has no id yet."""
    text, segment = route.document.text, route.document.segment
    parts: list[object] = (
        [[content.strip(), repr(part.einvoices)] for part, content in text.iter_parts()] if text else []
    )
    parts = parts or [record.source.sha256, segment and segment.index]
    if segment and segment.covered_by is not None:
        parts.append("covered")  # It needs a review, although its text may be unchanged.
    number = processor.pipeline.find_number(text) if text else None
    hashes = [hash_parts(part)[:_HASH_LENGTH] for part in parts]
    return ManifestEntry("", record.source.position, hashes, number and hash_parts(number)[:_HASH_LENGTH])
