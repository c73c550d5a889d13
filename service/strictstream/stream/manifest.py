"""Which documents a record's id stands for, so that a later version of the record can replace or retract each."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from strictstream.stream.records import Position, Source, normalize_id


@dataclass(frozen=True, slots=True)
class ManifestEntry:
    id: str
    source: Position  # The record that last changed the document.
    part_hashes: list[str] = field(default_factory=list)  # One for each page or attachment.
    number_hash: str | None = None  # Of its printed number.
    is_retracted: bool = False


@dataclass(frozen=True, slots=True)
class Manifest:
    """The documents of one version of a record. `source.sha256` is empty for a delete."""

    source: Source
    replays: int
    entries: list[ManifestEntry]

    def is_single(self, record_id: str) -> bool:
        """Whether the record has only ever been one document."""
        return [entry.id for entry in self.entries] == [record_id]

    def precedes(self, source: Source) -> bool:
        """Offsets order only the records of one partition."""
        return self.source.partition == source.partition and self.source.offset < source.offset

    def follows(self, source: Source) -> bool:
        return self.source.partition == source.partition and self.source.offset > source.offset


def assign_ids(record_id: str, earlier: Sequence[ManifestEntry], new: Sequence[ManifestEntry]) -> list[ManifestEntry]:
    """Give each of `new` the id of the earlier document that it is a version of, or else an unused one.

    Positions alone would turn one invoice into a revision of another when a document is inserted or removed.
    """
    matches: dict[int, ManifestEntry] = {}

    def match_by(list_keys: Callable[[ManifestEntry], Iterable[Hashable]]) -> None:
        """A key that two documents of a version share, such as a page of terms, identifies neither."""
        old_keys = [(key, entry) for entry in earlier if entry not in matches.values() for key in {*list_keys(entry)}]
        new_keys = [
            (key, index) for index, entry in enumerate(new) if index not in matches for key in {*list_keys(entry)}
        ]
        old_counts, new_counts = (Counter(key for key, _ in keys) for keys in (old_keys, new_keys))
        unique = {key: entry for key, entry in old_keys if old_counts[key] == new_counts[key] == 1}
        for key, index in new_keys:
            if (entry := unique.get(key)) and _may_match(entry, new[index]) and entry not in matches.values():
                matches.setdefault(index, entry)

    match_by(lambda entry: [tuple(entry.part_hashes)])
    match_by(lambda entry: [entry.number_hash] if entry.number_hash else [])
    match_by(lambda entry: entry.part_hashes)
    live = [entry for entry in earlier if not entry.is_retracted]
    for index, entry in enumerate(live if len(live) == len(new) else ()):
        if entry not in matches.values() and (len(new) == 1 or _may_match(entry, new[index])):
            matches.setdefault(index, entry)
    if len(new) == 1 and not matches and all(entry.id != record_id for entry in live):
        return [replace(new[0], id=record_id)]
    used_ids = {entry.id for entry in earlier}
    free_ids = (id for index in count() if (id := normalize_id(f"{record_id}#{index}")) not in used_ids)
    return [
        replace(entry, id=matches[index].id if index in matches else next(free_ids)) for index, entry in enumerate(new)
    ]


def _may_match(first: ManifestEntry, second: ManifestEntry) -> bool:
    return not (first.number_hash and second.number_hash) or first.number_hash == second.number_hash
