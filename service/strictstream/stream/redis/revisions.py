"""The claims that let a record replace an earlier one: revision numbers, manifests and reviewers' corrections."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any

from strictstream.stream.manifest import Manifest, ManifestEntry
from strictstream.stream.records import ClaimEntry, Source, dumps, loads
from strictstream.stream.redis.checkpoints import CheckpointStore
from strictstream.stream.redis.claim_cache import ClaimCache
from strictstream.stream.redis.claim_log import READ_WITH_EXPIRY, RESTORE
from strictstream.stream.redis.client import RedisStore, hash_parts
from strictstream.stream.redis.owners import LOGGED_SUFFIX, Owner, build_claim_entry, get_claimant
from strictstream.stream.results import DocumentContext
from strictstream.stream.settings import WorkerSettings

_PAGE_SIZE = 16
_RENEWAL_SHARE = 0.01  # A claim is renewed once this share of its lifetime has passed.


@dataclass(frozen=True, slots=True)
class _StoredManifest:
    current: Manifest
    previous: Manifest | None  # `current` is stored before its commit, so its record may be processed again.


class RevisionStore:
    """Methods that write return their entries, which the outcome's transaction must write to the claims topic."""

    def __init__(
        self,
        store: RedisStore,
        cache: ClaimCache,
        checkpoints: CheckpointStore,
        ttl_seconds: int,
        settings: WorkerSettings,
    ) -> None:
        self.is_enabled = settings.changed_content == "revision"
        self._original_tenant = settings.original_tenant
        self._store, self._cache, self._checkpoints, self._ttl_seconds = store, cache, checkpoints, ttl_seconds

    async def fetch_manifest(self, context: DocumentContext) -> Manifest | None:
        """Return the latest version of the record, other than the one that `context` is about to become."""
        position = context.source.position
        if stored := (await self._read_manifest(context))[1]:
            current = stored.current
            is_own = (current.source.position, current.replays) == (position, context.replays)
            [is_skipped] = await self._checkpoints.find_skipped_records([current.source.position])
            return stored.previous if is_own or (is_skipped and not current.replays) else current
        # A record from before the setting was turned on has no manifest.
        history = await self.fetch_history(context) if self.is_enabled else []
        if not history or history[-1].source.position == position:
            return None
        source = history[-1].source
        [is_skipped] = await self._checkpoints.find_skipped_records([source.position])
        if is_skipped and not history[-1].decided:
            return None
        return Manifest(source, 0, [ManifestEntry(context.id, source.position)])

    async def store_manifest(
        self, context: DocumentContext, entries: list[ManifestEntry], previous: Manifest | None
    ) -> list[ClaimEntry]:
        key = (await self._read_manifest(context))[0] if previous else self._build_key("manifest", context)
        value = dumps(_StoredManifest(Manifest(context.source, context.replays, entries), previous)).decode()
        return await self.write_entries([ClaimEntry(key, "", value + LOGGED_SUFFIX, self.compute_expiry())])

    async def fetch_history(self, context: DocumentContext) -> list[Owner]:
        """Return the owner of each revision of the id, from 1. That of a retraction has an empty `sha256`."""
        return [Owner.decode(entry.value) for entry in await self._read_history(context)]

    async def renew_history(self, context: DocumentContext) -> list[ClaimEntry]:
        """An expired revision would restart the numbering, and a consumer would ignore the next event."""
        expires_at = self.compute_expiry()
        threshold = expires_at - self._ttl_seconds * 1000 * _RENEWAL_SHARE
        aged = [entry for entry in await self._read_history(context) if entry.expires_at < threshold]
        return await self.write_entries([entry._replace(expires_at=expires_at) for entry in aged])

    async def claim_next_revision(self, context: DocumentContext) -> tuple[int, list[ClaimEntry]]:
        """Return the record's revision of the id. Revision 1 is left for `Deduplicator.claim_identity` to claim."""
        while history := await self.fetch_history(context):
            if history[-1].source.position == context.source.position:
                # An uncommitted attempt may have classified it otherwise, and claimed a retraction or an event.
                own = context._replace(revision=len(history))
                return own.revision, await self.overwrite_revision(own) if own.revision > 1 else []
            if await self._set_if_absent(entry := self._build_entry(context, len(history) + 1)):
                return len(history) + 1, [entry]
        return 1, []

    async def claim_successor(self, context: DocumentContext, source: Source) -> tuple[int, list[ClaimEntry]] | None:
        """Claim the next revision only if the latest is from `source`, for an id that another record may revise."""
        history = [owner.source for owner in await self.fetch_history(context)]
        if history[-1:] == [context.source]:  # An uncommitted attempt has claimed it.
            return await self.claim_next_revision(context)
        entry = self._build_entry(context, len(history) + 1)
        return (len(history) + 1, [entry]) if history[-1:] == [source] and await self._set_if_absent(entry) else None

    async def overwrite_revision(self, context: DocumentContext) -> list[ClaimEntry]:
        """The record must own `context.revision`, and have no event under it."""
        return await self.write_entries([self._build_entry(context, context.revision)])

    async def claim_change(self, context: DocumentContext, log_position: str) -> Owner | list[ClaimEntry]:
        """Return the record that this one redelivers, if there is one."""
        entry = self._build_entry(context, "change", log_position, context.source.sha256)
        if owner := await self._read_owner(context, "change", log_position, context.source.sha256):
            [is_skipped] = await self._checkpoints.find_skipped_records([owner.source.position])
            if owner.source.position != context.source.position and not is_skipped:
                return owner
        return await self.write_entries([entry])

    async def store_review(self, context: DocumentContext, *, is_corrected: bool) -> list[ClaimEntry]:
        owner = get_claimant(context)._replace(decided=is_corrected)
        key = self._build_key("id", context, "corrected")
        return await self.write_entries([build_claim_entry(key, owner, self._ttl_seconds)])

    async def find_correction(self, context: DocumentContext) -> Owner | None:
        """Return the version whose published values a reviewer changed, unless one has accepted a later version."""
        owner = await self._read_owner(context, "corrected")
        return owner if owner and owner.decided else None

    async def is_superseded(self, context: DocumentContext, owner: Owner) -> bool:
        """Whether the document of `owner` has been changed or deleted since, so that no event has its content."""
        other = context._replace(id=owner.id)
        if stored := (await self._read_manifest(other))[1]:
            return stored.current.source.sha256 != owner.source.sha256
        return any(latest.source.sha256 != owner.source.sha256 for latest in (await self.fetch_history(other))[-1:])

    async def has_own_record(self, context: DocumentContext) -> bool:
        """Whether the record that the document's id is derived from still has the document."""
        for id in {context.id, context.id.rpartition("#")[0]}:
            stored = (await self._read_manifest(context._replace(id=id)))[1]
            if stored and any(each.id == context.id and not each.is_retracted for each in stored.current.entries):
                return True
        return False

    async def has_unassigned_version(self, context: DocumentContext) -> bool:
        """Whether the id has a document from before tenants were configured, which may be any tenant's."""
        if context.tenant is None or self._original_tenant is not None:
            return False
        manifest = await self.fetch_manifest(_remove_tenant(context))
        return bool(manifest and manifest.source.sha256)

    def list_scopes(self, context: DocumentContext) -> list[DocumentContext]:
        """`worker.original_tenant` also has the claims from before tenants were configured."""
        is_original = context.tenant is not None and context.tenant == self._original_tenant
        return [context, _remove_tenant(context)] if is_original else [context]

    async def write_entries(self, entries: Sequence[ClaimEntry]) -> list[ClaimEntry]:
        if entries:
            await self._store.run_script_per_key(RESTORE, entries)
        return list(entries)

    def _build_key(self, kind: str, context: DocumentContext, *parts: str | int) -> str:
        return self._store.build_key(kind, hash_parts(context.claim_scope, context.id, *parts))

    def _build_entry(self, context: DocumentContext, *parts: str | int) -> ClaimEntry:
        return build_claim_entry(self._build_key("id", context, *parts), get_claimant(context), self._ttl_seconds)

    def compute_expiry(self) -> int:
        return round((time.time() + self._ttl_seconds) * 1000)

    async def _read_manifest(self, context: DocumentContext) -> tuple[str, _StoredManifest | None]:
        """Also return the key for the next version, which has the tenant even if the stored one does not."""
        # A decision may name a schema for a record that was claimed without one, before classification.
        scopes = [context, context._replace(needs_classification=True)]
        keys = [self._build_key("manifest", each) for each in scopes]
        stored_keys = [self._build_key("manifest", each) for pair in map(self.list_scopes, scopes) for each in pair]
        entries = await self._read_entries(stored_keys)
        for key, group in zip(keys, batched(entries, len(entries) // len(keys), strict=True), strict=True):
            if entry := next(filter(None, group), None):
                return key, loads(_StoredManifest, entry.value.encode())
        return keys[0], None

    async def _read_history(self, context: DocumentContext) -> list[ClaimEntry]:
        """The revisions of an id from before tenants were configured continue under the tenant that it belongs to."""
        inherits_claims = context.tenant is not None and self._original_tenant in (None, context.tenant)
        scopes = [context, _remove_tenant(context)] if inherits_claims else [context]
        history: list[ClaimEntry] = []
        is_owner = self._original_tenant is not None  # Or else a reviewer has published a revision for the tenant.
        while True:
            revisions = range(len(history) + 1, len(history) + 1 + _PAGE_SIZE)
            keys = [self._build_key("id", scope, revision) for revision in revisions for scope in scopes]
            for own, *inherited in batched(await self._read_entries(keys), len(scopes), strict=True):
                if (entry := own or next(iter(inherited), None)) is None:
                    return history if is_owner else []
                history.append(entry)
                is_owner = is_owner or own is not None

    async def _read_owner(self, context: DocumentContext, *parts: str) -> Owner | None:
        keys = [self._build_key("id", each, *parts) for each in self.list_scopes(context)]
        return next((Owner.decode(entry.value) for entry in await self._read_entries(keys) if entry), None)

    async def _read_entries(self, keys: list[str]) -> list[ClaimEntry | None]:
        """A key that Redis has lost must not count as missing."""
        while True:
            generation = await self._cache.wait_for_generation()
            rows: list[Any] = await self._store.run_script_per_key(READ_WITH_EXPIRY, [(key,) for key in keys])
            if all(value for value, _ in rows) or await self._cache.verify_generation(generation):
                return [
                    ClaimEntry(key, "", value.decode(), expires_at) if value else None
                    for key, (value, expires_at) in zip(keys, rows, strict=True)
                ]

    async def _set_if_absent(self, entry: ClaimEntry) -> bool:
        return bool(
            await self._store.execute_command(
                lambda redis: redis.set(entry.key, entry.value, nx=True, pxat=entry.expires_at)
            )
        )


def _remove_tenant(context: DocumentContext) -> DocumentContext:
    return context._replace(record_context={})
