"""Few-shot examples by schema and tenant."""

from strictstream.core.context import TENANT
from strictstream.core.datasets import Case
from strictstream.extraction.few_shot import NEIGHBOR_COUNT, ExampleIndex

MAX_TENANT_BYTES = 128_000_000  # Of the learned cases of all tenants. The largest index is evicted from first.
_ALL_TENANTS = ""  # No tenant has an empty name.

_IndexKey = tuple[str, str | None]  # Schema and tenant.


class ExampleStore:
    """A tenant gets its own cases, then the pinned cases that name no tenant, and never another learned case."""

    def __init__(self, *, exclude_self: bool = False) -> None:
        self._exclude_self = exclude_self
        self._indexes: dict[_IndexKey, ExampleIndex] = {}
        self._learned_keys: dict[str, _IndexKey] = {}  # By case id.
        self._tenant_bytes = 0

    def add_case(self, schema: str, case: Case, *, pinned: bool = False) -> None:
        tenant = (case.context or {}).get(TENANT) or None
        if pinned:
            for scope in (tenant,) if tenant else (None, _ALL_TENANTS):
                self._get_index((schema, scope)).add_case(case, pinned=True)
            return
        self.remove_case(case.id)
        index = self._get_index(key := (schema, tenant))
        byte_count, self._learned_keys[case.id] = index.unpinned_bytes, key
        index.add_case(case)
        if tenant:
            self._tenant_bytes += index.unpinned_bytes - byte_count
            while self._tenant_bytes > MAX_TENANT_BYTES:
                indexes = (index for (_, scope), index in self._indexes.items() if scope)
                self.remove_case(max(indexes, key=lambda index: index.unpinned_bytes).oldest_case_id)

    def remove_case(self, case_id: str) -> None:
        if key := self._learned_keys.pop(case_id, None):
            index = self._indexes[key]
            byte_count = index.unpinned_bytes
            index.remove_case(case_id)
            if key[1]:
                self._tenant_bytes -= byte_count - index.unpinned_bytes

    def find_similar(self, schema: str, tenant: str | None, text: str) -> tuple[Case, ...]:
        cases: tuple[Case, ...] = ()
        for scope in (tenant, _ALL_TENANTS) if tenant else (None,):
            if index := self._indexes.get((schema, scope)):
                cases += index.find_similar(text, NEIGHBOR_COUNT - len(cases))
        return cases

    def _get_index(self, key: _IndexKey) -> ExampleIndex:
        if key not in self._indexes:
            self._indexes[key] = ExampleIndex(exclude_self=self._exclude_self)
        return self._indexes[key]
