"""Claims on ids, content hashes and business keys. The first claimant owns a key until the claim expires."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import methodcaller
from typing import NamedTuple

import orjson

from strictstream.core.outcome import Outcome
from strictstream.schema.keys import KeyParts, is_same_key
from strictstream.stream.kafka.executor import Batcher
from strictstream.stream.pipeline import VersionedSchema
from strictstream.stream.records import ClaimEntry, Conflict, dumps
from strictstream.stream.redis.checkpoints import CheckpointStore
from strictstream.stream.redis.claim_cache import ClaimCache
from strictstream.stream.redis.client import RedisStore, hash_parts
from strictstream.stream.redis.copies import CopyIndex
from strictstream.stream.redis.owners import (
    RELEASED_KEYS_FLAG,
    Owner,
    build_claim_entry,
    build_claim_value,
    build_content_key,
    get_claimant,
)
from strictstream.stream.redis.revisions import RevisionStore
from strictstream.stream.results import (
    NO_CLAIMS,
    DeadLettered,
    DocumentContext,
    Duplicate,
    HeldClaims,
    ProcessingResult,
    Published,
    RoutedRecord,
    build_conflict_result,
)
from strictstream.stream.settings import WorkerSettings

_CLAIM = """
local earlier = {}
for i, key in ipairs(KEYS) do
  earlier[i] = redis.call('GET', key)
  if not earlier[i] then redis.call('SET', key, ARGV[2 * i - 1], 'PXAT', ARGV[2 * i]) end
end
return earlier
"""
_GET = """
local values = {}
for i, key in ipairs(KEYS) do values[i] = redis.call('GET', key) end
return values
"""
_GET_HASH_VALUES = """
local values = {}
for i, key in ipairs(KEYS) do values[i] = redis.call('HVALS', key) end
return values
"""
_REPLACE = """
local held = redis.call('GET', KEYS[1])
if held and held ~= ARGV[1] then return held end
redis.call('SET', KEYS[1], ARGV[2], 'PXAT', ARGV[3])
return ARGV[2]
"""
# Compare-and-set on a hash: sets the field only if the hash has the expected length, and else returns its content.
_ADD_NAMES = """
local results = {}
for i, key in ipairs(KEYS) do
  local field, value, expires_at, expected_length = unpack(ARGV, 4 * i - 3, 4 * i)
  if redis.call('HLEN', key) == tonumber(expected_length) then
    redis.call('HSET', key, field, value)
    if redis.call('PEXPIRETIME', key) < tonumber(expires_at) then redis.call('PEXPIREAT', key, expires_at) end
    results[i] = 1
  else
    results[i] = redis.call('HGETALL', key)
  end
end
return results
"""


def to_ttl_seconds(days: float) -> int:
    return max(1, round(days * 86_400))


class _NamesClaim(NamedTuple):
    entry: ClaimEntry
    expected_length: int


class Deduplicator:
    """Makes claims in Redis, and returns those that a transaction must write to the claims topic."""

    def __init__(
        self,
        store: RedisStore,
        cache: ClaimCache,
        checkpoints: CheckpointStore,
        settings: WorkerSettings,
        schemas: Mapping[str, VersionedSchema],
    ) -> None:
        self.cache = cache
        self._store, self._schemas = store, schemas
        self._original_tenant = settings.original_tenant
        has_revisions = settings.changed_content == "revision"
        # After an id expires, its next change is revision 1 again, which a consumer would ignore.
        self._id_seconds = to_ttl_seconds(settings.claim_days if has_revisions else settings.id_days)
        self.revisions = RevisionStore(store, cache, checkpoints, self._id_seconds, settings)
        self.copies = CopyIndex(store, cache, self.revisions)
        self._business_key_seconds = to_ttl_seconds(settings.business_key_days)
        self._has_legacy_keys: bool | None = None
        self._set_if_absent = Batcher(self._set_all_if_absent)
        self._get_values = Batcher(self._get_all_values)
        self._get_hash_values = Batcher(self._get_all_hash_values)
        self._add_names = Batcher(self._add_all_names)
        self._is_skipped = Batcher(checkpoints.find_skipped_records)

    def close(self) -> None:
        for batcher in (
            self._set_if_absent,
            self._get_values,
            self._get_hash_values,
            self._add_names,
            self._is_skipped,
        ):
            batcher.close()

    async def claim_identity(
        self, context: DocumentContext, outcome: Outcome | None = None
    ) -> HeldClaims | Duplicate | DeadLettered:
        """Claim the id and, under a schema with a business key, the content, in call order.

        If another record owns either, return a duplicate or a conflict that carries `outcome`.
        """
        if (schema := self._schemas.get(context.schema)) is None:
            return NO_CLAIMS  # Extraction will reject it. A replay with a configured schema claims then.
        claims_content = schema.key_definition is not None and not context.needs_classification
        # A position is unique, and needs no claim.
        claims_id = context.decision is not None or context.id != str(context.source.position)
        if not (claims_id or claims_content):
            return NO_CLAIMS
        if context.decision:  # A revision number from an outdated cache would cost a second review.
            await self.cache.verify_generation(await self.cache.wait_for_generation())
        generation, claimant = await self.cache.wait_for_generation(), get_claimant(context)
        id_key = self._store.build_key("id", hash_parts(context.claim_scope, context.id, context.revision))
        content_key = build_content_key(self._store, context.claim_scope, context.content_id)
        id_claim = build_claim_entry(id_key, claimant, self._id_seconds)
        if context.tenant and (result := await self._match_unscoped_identity(context, outcome, generation)):
            return result
        entries: tuple[ClaimEntry, ...] = ()
        if claims_id:
            if (owner := await self._claim_key(id_claim, claimant)) is None:
                entries = (id_claim,)
            elif owner.source.sha256 != context.source.sha256:
                return await self._claim_conflict(context, Conflict("id", owner.id, owner.source), outcome, generation)
            # After a loss, two copies can own one claim each. The content decides, or both would be duplicates.
            elif not (claims_content and await self._is_owner(content_key, claimant)):
                return Duplicate(context, owner.source.position, outcome)
        if claims_content:
            content_claim = build_claim_entry(content_key, claimant, self._business_key_seconds)
            if owner := await self._claim_key(content_claim, claimant):
                if entries and await self._is_new_event(context, owner):
                    return HeldClaims(entries, generation)
                if owner.id == context.id and entries:
                    entries = (id_claim._replace(value=build_claim_value(owner)),)
                    await self._replace_value(entries[0], id_claim.value)
                return Duplicate(context, owner.source.position, outcome, HeldClaims(entries, generation))
            entries += (content_claim,)
        return HeldClaims(entries, generation)

    async def renew_record_claims(self, routed: RoutedRecord, generation: str) -> RoutedRecord:
        """If a resend owns the record after a loss, the documents' own claims decide which of the two publishes."""
        if routed.claims.generation == generation:
            return routed
        await self.revisions.write_entries(routed.entries)
        if not routed.claims.identity:
            return replace(routed, claims=HeldClaims(generation=generation))
        claims = await self.claim_identity(routed.context)
        return replace(routed, claims=claims if isinstance(claims, HeldClaims) else NO_CLAIMS)

    async def resolve_conflicts(self, results: list[ProcessingResult]) -> tuple[list[ProcessingResult], str | None]:
        """Claim the business keys of a batch in publishing order, so that the earlier record of a Kafka key wins.

        Return the final results, and the cache generation that must be current at commit (None without claims).
        """
        if not any(result.claims.identity or _has_business_key(result) for result in results):
            return results, None
        generation = await self.cache.wait_for_generation()

        def is_outdated(result: ProcessingResult) -> bool:
            return bool(result.claims.identity) and result.claims.generation != generation

        results = await _map_selected(results, is_outdated, self._renew_identity)
        if any(map(_has_business_key, results)):
            self._has_legacy_keys = None
            claim = partial(self._claim_business_key, defaultdict(asyncio.Lock), await self.has_legacy_keys())
            results = await _map_selected(results, _has_business_key, claim)
        return results, generation

    async def has_legacy_keys(self) -> bool:
        """Whether business keys of version 0.1.0 are unexpired, as of the last batch."""
        if (exists := self._has_legacy_keys) is None:
            flag_key = self._store.build_key(*RELEASED_KEYS_FLAG)
            exists = self._has_legacy_keys = bool(
                await self._store.execute_command(lambda redis: redis.exists(flag_key))
            )
        return exists

    async def _is_new_event(self, context: DocumentContext, content_owner: Owner) -> bool:
        """Whether known content still needs an event. Under another id, its business key makes it a conflict."""
        if context.revision > 1 and (content_owner.id == context.id or context.decision is None):
            return True
        return await self._is_withdrawn(context, content_owner)

    async def _is_withdrawn(self, context: DocumentContext, owner: Owner) -> bool:
        """Whether a later record has replaced or retracted the outcome of `owner`."""
        if not (self.revisions.is_enabled and await self.revisions.is_superseded(context, owner)):
            return False
        return not await self.copies.is_transferred(context, owner.source)

    def _inherits_unscoped_claims(self, context: DocumentContext) -> bool:
        """Whether the claims from before tenants were configured may be those of the document's tenant."""
        return context.tenant is not None and self._original_tenant in (None, context.tenant)

    async def _match_unscoped_identity(
        self, context: DocumentContext, outcome: Outcome | None, generation: str
    ) -> Duplicate | DeadLettered | None:
        """Compare a tenant's document with the id and content claims that have no tenant, without changing them."""
        keys = [
            self._store.build_key("id", hash_parts(context.claim_schema, context.id, context.revision)),
            self._store.build_key("id", hash_parts(context.claim_schema, context.id, context.content_id)),
            build_content_key(self._store, context.claim_schema, context.content_id),
        ]
        stored_values = await self._get_values(keys) if self._inherits_unscoped_claims(context) else []
        owners = [Owner.decode(value) for value in stored_values if value]
        # A decision's dead letter was compared on arrival. Only its id, which the decision may change, matters now.
        # A revision may restore earlier content.
        if context.decision or context.revision > 1:
            owners = [Owner.decode(value) for value in stored_values[:1] if value]
        owners.sort(key=lambda owner: owner.source.sha256 != context.source.sha256)
        for owner in owners:
            position = owner.source.position
            if position == context.source.position:
                return None
            if (is_withdrawn := await self._is_withdrawn(context, owner)) and owner.id != context.id:
                continue
            if owner.decided or not await self._is_skipped(position):
                if owner.source.sha256 == context.source.sha256 and not is_withdrawn:
                    return Duplicate(context, position, outcome)
                return await self._claim_conflict(context, Conflict("id", owner.id, owner.source), outcome, generation)
        return None

    async def _find_unscoped_key_owner(
        self, context: DocumentContext, business_key: str | None, parts: KeyParts | None
    ) -> Owner | None:
        """Return the owner of any spelling of the business key among the claims that have no tenant."""
        values = await self._get_values([self._store.build_key("key", hash_parts(context.schema, business_key))])
        owners = [Owner.decode(value) for value in values if value]
        if parts:
            names_key = self._store.build_key("names", hash_parts(context.schema, parts.identifiers))
            for stored in await self._get_hash_values(names_key):
                owner, expires_at, *other_parts = orjson.loads(stored)
                if expires_at > time.time() * 1000 and is_same_key(parts, KeyParts(parts.identifiers, *other_parts)):
                    owners.append(Owner.decode(owner))
        return await self._find_conflicting_owner(context, owners)

    async def _claim_conflict(
        self, context: DocumentContext, conflict: Conflict, outcome: Outcome | None, generation: str
    ) -> Duplicate | DeadLettered:
        """Claim the id together with the content, so that a resend is a duplicate whatever a reviewer decides."""
        if context.decision:
            return build_conflict_result(context, conflict, outcome)
        claimant, digest = get_claimant(context), context.content_id
        stored_values = await self._get_values([build_content_key(self._store, context.claim_scope, digest)])
        owner = await self._find_conflicting_owner(context, [Owner.decode(value) for value in stored_values if value])
        key = self._store.build_key("id", hash_parts(context.claim_scope, context.id, digest))
        claim = build_claim_entry(key, claimant, self._id_seconds)
        if owner := owner or await self._claim_key(claim, claimant):
            return Duplicate(context, owner.source.position, outcome)
        return build_conflict_result(context, conflict, outcome, HeldClaims((claim,), generation))

    async def _renew_identity(self, result: ProcessingResult) -> ProcessingResult:
        if isinstance(result, Published | DeadLettered):
            claims = await self.claim_identity(result.context, result.outcome)
            return replace(result, claims=claims) if isinstance(claims, HeldClaims) else claims
        assert isinstance(result, Duplicate)
        # A duplicate must not take over the content: its owner would become a duplicate too, and neither be published.
        entries = [claim for claim in result.claims.identity if await self._set_if_absent(claim) == claim.value]
        return replace(result, claims=HeldClaims(tuple(entries), result.claims.generation))

    async def _claim_business_key(
        self, locks: Mapping[str, asyncio.Lock], has_legacy_keys: bool, result: ProcessingResult
    ) -> ProcessingResult:
        """`locks` orders the keys of a batch that have equal identifiers."""
        assert isinstance(result, Published)
        context, outcome, claimant = result.context, result.outcome, get_claimant(result.context)
        key = self._store.build_key("key", hash_parts(context.claim_scope, outcome.business_key))
        claim = build_claim_entry(key, claimant, self._business_key_seconds)
        definition = self._schemas[context.schema].key_definition
        existing_owner: Owner | None = None
        entries: tuple[ClaimEntry, ...] = ()
        parts = definition.split_key(outcome.data) if definition else None
        if inherits_claims := self._inherits_unscoped_claims(context):
            async with locks[hash_parts(context.claim_scope, parts.identifiers if parts else outcome.business_key)]:
                existing_owner = await self._find_unscoped_key_owner(context, outcome.business_key, parts)
        if definition and parts and existing_owner is None:
            names_key = self._store.build_key("names", hash_parts(context.claim_scope, parts.identifiers))
            async with locks[names_key]:
                if has_legacy_keys and (inherits_claims or context.tenant is None):
                    spellings = result.key_spellings or definition.list_spellings(outcome.data)
                    existing_owner = await self._find_legacy_owner(context, spellings)
                if existing_owner is None:
                    existing_owner, entries = await self._claim_names(context, names_key, parts, claim)
        if (
            existing_owner is None
            and (existing_owner := await self._claim_key(claim, claimant, context.segment is not None)) is None
        ):
            entries += (claim,)
        claims = result.claims._replace(business_key=entries)
        if existing_owner and not _is_waived(context, existing_owner):
            return build_conflict_result(
                context, Conflict("business_key", existing_owner.id, existing_owner.source), outcome, claims
            )
        return Published(context, outcome, claims, result.case, key_spellings=result.key_spellings)

    async def _find_legacy_owner(self, context: DocumentContext, spellings: Sequence[str]) -> Owner | None:
        """Version 0.1.0 stored only a hash of the whole key, so each likely spelling is looked up."""
        keys = [self._store.build_key("key", hash_parts(context.schema, spelling)) for spelling in spellings]
        owners = [Owner.decode(value) for value in await self._get_values(keys) if value]
        return await self._find_conflicting_owner(context, owners)

    async def _claim_names(
        self, context: DocumentContext, key: str, parts: KeyParts, claim: ClaimEntry
    ) -> tuple[Owner | None, tuple[ClaimEntry, ...]]:
        """Add the key to the hash for its identifiers. Return the owner of another spelling, or the added entry."""
        field = claim.key.rpartition(":")[2]
        value = dumps([claim.value, claim.expires_at, parts.prefixes, parts.names]).decode()
        entry, expected_length = ClaimEntry(key, field, value, claim.expires_at), 0
        while (fields := await self._add_names(_NamesClaim(entry, expected_length))) is not None:
            owners: list[Owner] = []
            equal_owners: list[Owner] = []
            for other_field, stored in fields.items():
                owner, expires_at, *other_parts = orjson.loads(stored)
                if expires_at <= time.time() * 1000:
                    await self._store.execute_command(methodcaller("hdel", key, other_field))
                elif is_same_key(parts, KeyParts(parts.identifiers, *other_parts)):
                    (equal_owners if other_field == field else owners).append(Owner.decode(owner))
            if existing_owner := await self._find_conflicting_owner(context, equal_owners + owners):
                return existing_owner, ()
            if any(_is_waived(context, owner) for owner in equal_owners):
                return None, ()  # The field keeps its first owner, as the key does.
            expected_length = len(fields)
        return None, (entry,)

    async def _find_conflicting_owner(self, context: DocumentContext, owners: list[Owner]) -> Owner | None:
        for owner in owners:
            position = owner.source.position
            is_own = _is_claimant(owner, get_claimant(context), context.segment is not None)
            is_candidate = not is_own and not _is_waived(context, owner)
            if is_candidate and (owner.decided or not await self._is_skipped(position)):
                return owner
        return None

    async def _claim_key(self, claim: ClaimEntry, claimant: Owner, compares_ids: bool = False) -> Owner | None:
        """Claim the key for `claimant`. Return its owner if that is another document."""
        stored_value = await self._set_if_absent(claim)
        # The owner always proceeds: only the transaction decides whether it was published.
        while stored_value != claim.value and not _is_claimant(
            owner := Owner.decode(stored_value), claimant, compares_ids
        ):
            if owner.decided or not await self._is_skipped(owner.source.position):
                return owner
            stored_value = await self._replace_value(claim, stored_value)
        return None

    async def _is_owner(self, key: str, claimant: Owner) -> bool:
        [stored_value] = await self._get_values([key])
        return bool(stored_value and Owner.decode(stored_value).source.position == claimant.source.position)

    async def _replace_value(self, claim: ClaimEntry, expected: str) -> str:
        stored_value: bytes = await self._store.execute_command(
            lambda redis: redis.eval(_REPLACE, 1, claim.key, expected, claim.value, claim.expires_at)
        )
        return stored_value.decode()

    async def _set_all_if_absent(self, claims: list[ClaimEntry]) -> list[str]:
        earlier = await self._store.run_script_per_key(
            _CLAIM, [(claim.key, claim.value, claim.expires_at) for claim in claims]
        )
        return [
            stored_value.decode() if stored_value else claim.value
            for claim, stored_value in zip(claims, earlier, strict=True)
        ]

    async def _get_all_values(self, key_lists: list[list[str]]) -> list[list[bytes | None]]:
        values = iter(await self._store.run_script_per_key(_GET, [(key,) for keys in key_lists for key in keys]))
        return [[next(values) for _ in keys] for keys in key_lists]

    async def _get_all_hash_values(self, keys: list[str]) -> list[list[bytes]]:
        return await self._store.run_script_per_key(_GET_HASH_VALUES, [(key,) for key in keys])

    async def _add_all_names(self, claims: list[_NamesClaim]) -> list[dict[str, bytes] | None]:
        results = await self._store.run_script_per_key(
            _ADD_NAMES, [(*claim.entry, claim.expected_length) for claim in claims]
        )
        return [
            None if result == 1 else dict(zip(map(bytes.decode, result[::2]), result[1::2], strict=True))
            for result in results
        ]


def _is_claimant(owner: Owner, claimant: Owner, compares_ids: bool) -> bool:
    """The segments of a record share its position, and only their ids differ."""
    return owner.source.position == claimant.source.position and not (compares_ids and owner.id != claimant.id)


def _has_business_key(result: ProcessingResult) -> bool:
    return isinstance(result, Published) and bool(result.outcome.business_key)


async def _map_selected[T](
    items: list[T], predicate: Callable[[T], bool], function: Callable[[T], Awaitable[T]]
) -> list[T]:
    """Apply `function` concurrently to the items that satisfy `predicate`, starting them in order."""
    selected = {index: function(item) for index, item in enumerate(items) if predicate(item)}
    mapped = dict(zip(selected, await asyncio.gather(*selected.values()), strict=True))
    return [mapped.get(index, item) for index, item in enumerate(items)]


def _is_waived(context: DocumentContext, owner: Owner) -> bool:
    """Whether a reviewer has ruled on `owner`, or the document is a revision of it."""
    return owner.source in context.compared_with or (context.revision > 1 and owner.id == context.id)
