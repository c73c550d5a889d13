"""Offset tracking, against a reference model that uses sets."""

from base64 import b64encode

from hypothesis import given
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from strictstream.stream.kafka.offsets import Checkpoint, OffsetTracker
from tests.support.fuzzing import scale_examples

RUN = "0123456789abcdef"
FOREIGN = [
    "",
    "AQAAAYx",
    "strictstream/2 anything",
    f"strictstream/1 {RUN} 1 0 9 !",
    f"strictstream/1 {RUN} 1 0 9 AA==",
]


class Offsets(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.log, self.log_end = [], 0
        self.stored = 0, None  # The group's offset and metadata.
        self.done = set()  # Published, or skipped by an offset reset.
        self.published = set()
        self.runs = 0
        self.reassign_partition()

    @rule(gaps=st.lists(st.sampled_from([0, 0, 0, 1, 2, 31, 32, 5000, 2**40]), min_size=1, max_size=40))
    def append_records(self, gaps):
        for gap in gaps:
            self.log.append(self.log_end + gap)
            self.log_end += gap + 1

    @rule()
    def append_marker(self):
        self.log_end += 1

    @rule(count=st.integers(1, 50))
    def read_records(self, count):
        for offset in [offset for offset in self.log if offset >= self.position][:count]:
            assert self.tracker.has_capacity(offset) or self.held, "a full map with no open record would deadlock"
            if not self.tracker.has_capacity(offset):
                return
            assert self.tracker.admit_offset(offset) == (offset not in self.done)
            self.held |= {offset} - self.done
            self.position = offset + 1
        if not self.log or self.position > self.log[-1]:
            self.position = self.log_end
            self.tracker.advance_to(self.log_end)

    @rule(draw=st.data(), ending=st.sampled_from(["committed", "committed", "aborted", "crashed after"]))
    def commit_offsets(self, draw, ending):
        finished = draw.draw(st.sets(st.sampled_from(sorted(self.held)))) if self.held else set()
        checkpoint = self.tracker.build_checkpoint(finished)
        self.read_records(draw.draw(st.integers(1, 3)))  # Consumption continues during a transaction.
        if ending == "aborted":
            return
        self.stored = checkpoint.offset, checkpoint.encode()
        self.done |= finished
        self.published |= finished
        self.held -= finished
        assert Checkpoint.decode(checkpoint.encode()) == checkpoint
        assert all(offset in self.published for offset in self.log if checkpoint.is_completed(offset))
        assert all(checkpoint.is_completed(offset) for offset in finished)
        if ending == "committed":
            self.tracker.mark_committed(checkpoint, finished)
        else:
            self.reassign_partition()

    @rule()
    def reassign_partition(self):
        self.runs += 1
        self.position, self.held = self.stored[0], set()
        self.tracker = OffsetTracker(self.position, Checkpoint.decode(self.stored[1]), f"{self.runs:016x}")

    @precondition(lambda self: self.log)
    @rule(draw=st.data())
    def compact_log(self, draw):
        self.log.remove(draw.draw(st.sampled_from(self.log)))

    @rule(draw=st.data(), foreign=st.sampled_from([None, *FOREIGN]), keeps_metadata=st.booleans())
    def reset_offsets(self, draw, foreign, keeps_metadata):
        offset = draw.draw(st.sampled_from([0, *self.log, self.log_end]))
        earlier = Checkpoint.decode(self.stored[1])
        stale = keeps_metadata and earlier and earlier.offset != offset
        self.stored = offset, self.stored[1] if stale else foreign
        self.done = {record for record in self.log if record < offset}
        self.reassign_partition()

    @invariant()
    def check_committed_offset(self):
        assert all(offset in self.done for offset in self.log if offset < self.stored[0])

    def teardown(self):
        self.read_records(len(self.log) + 1)
        assert self.tracker.build_checkpoint(self.held).offset == self.log_end


TestOffsets = Offsets.TestCase
TestOffsets.settings = scale_examples(1, stateful_step_count=40)


@scale_examples(0.25)
@given(
    start=st.sampled_from([0, 2**62]),
    gaps=st.lists(st.sampled_from([1, 31, 32, 33, 4096, 4128, 10**6, 2**45]), min_size=1, max_size=5),
    draw=st.randoms(use_true_random=True),
)
def test_offset_map_fits_for_any_completion_order(start, gaps, draw):
    tracker, taken = OffsetTracker(start, None, RUN), [start]
    tracker.admit_offset(start)
    while tracker.has_capacity(offset := taken[-1] + gaps[len(taken) % len(gaps)]):
        assert tracker.admit_offset(offset)
        taken.append(offset)
    assert len(taken) > 200
    for share in (0, 0.1, 0.5, 0.99):
        metadata = tracker.build_checkpoint(offset for offset in taken if draw.random() < share).encode()
        assert len(metadata) <= 4095


def test_one_open_record_never_fills_offset_map():
    tracker = OffsetTracker(0, None, RUN)
    tracker.admit_offset(0)
    for offset in range(1, 10**9, 10**5):
        assert tracker.has_capacity(offset) and tracker.admit_offset(offset)
        tracker.mark_committed(tracker.build_checkpoint([offset]), [offset])
    assert (tracker.committed.offset, len(tracker.committed.encode()) < 100) == (0, True)


def test_stored_checkpoint_decodes():
    checkpoint = Checkpoint.decode(f"strictstream/1 {RUN} 7 40 50 AQASAAA=")
    assert (checkpoint.serial, checkpoint.offset) == (7, 41)
    assert [offset for offset in range(60) if checkpoint.is_completed(offset)] == [40, 42, 43, 45, 46, 47, 48, 49]


@given(st.text() | st.from_regex(rf"strictstream/1 {RUN} \d \d \d{{1,3}} [AB/g]{{0,16}}={{0,2}}", fullmatch=True))
def test_any_metadata_is_foreign_or_consistent(metadata):
    if checkpoint := Checkpoint.decode(metadata):
        assert checkpoint.since <= checkpoint.offset <= checkpoint.end
        assert not checkpoint.is_completed(checkpoint.offset)


@scale_examples(5)
@given(st.binary(max_size=60), st.integers(0, 2**63))
def test_any_map_is_foreign_or_round_trips(packed, end):
    if checkpoint := Checkpoint.decode(f"strictstream/1 {RUN} 1 0 {end} {b64encode(packed).decode()}"):
        assert Checkpoint.decode(checkpoint.encode()) == checkpoint
        assert OffsetTracker(checkpoint.offset, checkpoint, RUN).admit_offset(checkpoint.offset)


@given(st.sets(st.integers(0, 500) | st.integers(0, 2**62), min_size=1), st.data())
def test_corrupt_checkpoint_never_raises(offsets, draw):
    tracker = OffsetTracker(0, None, RUN)
    assert all(tracker.admit_offset(offset) for offset in sorted(offsets))
    metadata = tracker.build_checkpoint([]).encode()
    assert [offset for offset in offsets if Checkpoint.decode(metadata).is_completed(offset)] == []
    cut = draw.draw(st.integers(0, len(metadata)))
    damaged = Checkpoint.decode(metadata[:cut] + draw.draw(st.text(max_size=2)) + metadata[cut + 1 :])
    assert damaged is None or damaged.since <= damaged.offset <= damaged.end
