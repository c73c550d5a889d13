"""Tracks the completed offsets of a partition whose records finish out of order. No I/O and no clock."""

import re
from base64 import b64decode, b64encode
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

# Open offsets are stored as one bit mask per block. Completing a record can only shrink the map,
# so a map that fits when a record is admitted fits at every later commit.
_BLOCK_SIZE = 32
_MASK_BYTES = _BLOCK_SIZE // 8
# Brokers accept 4,096 characters of metadata. This is the remainder for the map, before base64.
_MAX_MAP_BYTES = 2980
_FORMAT = re.compile(r"strictstream/1 ([0-9a-f]{16})" + r" ([0-9]{1,19})" * 3 + r" ([A-Za-z0-9+/=]{0,4000})")

Blocks = Mapping[int, int]  # Masks by offset // _BLOCK_SIZE, ascending, none of them zero.


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """Commit metadata: every offset in [`since`, `end`) is completed, except those in `open`."""

    run: str  # Identifies a contiguous series of commits. Resetting the group's offsets starts a new one.
    serial: int  # Incremented by each commit of the run.
    since: int
    end: int
    open: Blocks = field(default_factory=dict)

    @property
    def offset(self) -> int:
        """The offset to commit: the lowest one that is not completed."""
        return next(_iter_offsets(self.open), self.end)

    def is_completed(self, offset: int) -> bool:
        return (
            self.since <= offset < self.end and not self.open.get(offset // _BLOCK_SIZE, 0) >> offset % _BLOCK_SIZE & 1
        )

    def encode(self) -> str:
        packed = b64encode(_pack_blocks(self.open)).decode()
        return f"strictstream/1 {self.run} {self.serial} {self.since} {self.end} {packed}"

    @staticmethod
    def decode(metadata: str | None) -> Checkpoint | None:
        """Return None if `metadata` is empty, invalid or from another program."""
        if not (match := _FORMAT.fullmatch(metadata or "")):
            return None
        run, serial, since, end, packed = match.groups()
        try:
            found = Checkpoint(run, int(serial), int(since), int(end), _unpack_blocks(b64decode(packed, validate=True)))
        except ValueError:
            return None
        highest = max(
            (block * _BLOCK_SIZE + mask.bit_length() for block, mask in found.open.items()), default=found.end
        )
        return found if found.since <= found.offset and highest <= found.end else None


def _iter_offsets(blocks: Blocks) -> Iterator[int]:
    for block, mask in blocks.items():
        yield from (block * _BLOCK_SIZE + bit for bit in range(_BLOCK_SIZE) if mask >> bit & 1)


def _pack_blocks(blocks: Blocks) -> bytes:
    """Encode each block as a varint count of skipped blocks, followed by its mask."""
    packed = bytearray()
    previous = -1
    for block, mask in blocks.items():
        skipped, previous = block - previous - 1, block
        while skipped > 0x7F:
            packed.append(skipped & 0x7F | 0x80)
            skipped >>= 7
        packed.append(skipped)
        packed += mask.to_bytes(_MASK_BYTES, "little")
    return bytes(packed)


def _unpack_blocks(packed: bytes) -> dict[int, int]:
    blocks = {}
    index, block, shift = 0, 0, 0
    while index < len(packed):
        block += (packed[index] & 0x7F) << shift
        index, shift = index + 1, shift + 7
        if packed[index - 1] < 0x80:
            blocks[block] = int.from_bytes(packed[index : index + _MASK_BYTES], "little")
            index, block, shift = index + _MASK_BYTES, block + 1, 0
    if shift or index != len(packed) or not all(blocks.values()):
        raise ValueError("invalid offset map")
    return blocks


def _clear_offsets(blocks: dict[int, int], offsets: Iterable[int]) -> None:
    for offset in offsets:
        block, bit = divmod(offset, _BLOCK_SIZE)
        if mask := blocks[block] & ~(1 << bit):
            blocks[block] = mask
        else:
            del blocks[block]


class OffsetTracker:
    """Tracks one partition assignment. Offsets are admitted in ascending order; undelivered ones are completed."""

    def __init__(self, offset: int, committed: Checkpoint | None, new_run: str) -> None:
        """Resume at the group's `offset`. If `committed` disagrees with it, the offset was reset: start `new_run`."""
        is_continuation = committed is not None and committed.offset == offset
        self.committed = committed if committed and is_continuation else Checkpoint(new_run, 0, offset, offset)
        self._end = self.committed.end
        self._open = dict(self.committed.open)
        self._pending_redelivery = deque(_iter_offsets(self._open))  # Left open by the previous owner.

    @property
    def has_changes(self) -> bool:
        """Whether the state differs from the committed checkpoint."""
        return not self.committed.serial or self._end != self.committed.end or self._open != self.committed.open

    def has_capacity(self, offset: int) -> bool:
        block = offset // _BLOCK_SIZE
        if offset < self._end or block in self._open or not self._open:
            return True
        count = len(self._open) + 1
        # A varint takes one more byte only where at least 128 blocks are skipped, and never more than nine.
        longer_varints = min((block - next(iter(self._open))) // 128, 8 * count)
        return count * (1 + _MASK_BYTES) + longer_varints <= _MAX_MAP_BYTES

    def admit_offset(self, offset: int) -> bool:
        """Return whether `offset` needs processing. If so, it stays open until `mark_committed` includes it."""
        if self._pending_redelivery:
            self.advance_to(offset)
            if self._pending_redelivery and self._pending_redelivery[0] == offset:
                self._pending_redelivery.popleft()
                return True
        if offset < self._end:
            return False
        block, bit = divmod(offset, _BLOCK_SIZE)
        self._open[block] = self._open.get(block, 0) | 1 << bit
        self._end = offset + 1
        return True

    def advance_to(self, offset: int) -> None:
        """Complete undelivered offsets below `offset`: transaction markers, and aborted or compacted records."""
        while self._pending_redelivery and self._pending_redelivery[0] < offset:
            _clear_offsets(self._open, [self._pending_redelivery.popleft()])
        self._end = max(self._end, offset)

    def build_checkpoint(self, finished: Iterable[int]) -> Checkpoint:
        """Build the checkpoint for the transaction that contains the outcomes of `finished`."""
        still_open = dict(self._open)
        _clear_offsets(still_open, finished)
        return Checkpoint(self.committed.run, self.committed.serial + 1, self.committed.since, self._end, still_open)

    def mark_committed(self, checkpoint: Checkpoint, finished: Iterable[int]) -> None:
        _clear_offsets(self._open, finished)
        self.committed = checkpoint
