import pytest

from strictstream.stream.manifest import ManifestEntry, assign_ids
from strictstream.stream.records import Position

SOURCE = Position("documents", 0, 0)


def build_entry(description, id=""):
    """Each letter is a page, and the text after a colon is the document's number."""
    pages, _, number = description.partition(":")
    return ManifestEntry(id, SOURCE, list(pages), number or None)


@pytest.mark.parametrize(
    ("earlier", "new", "expected"),
    [
        ({}, ["a"], ["7"]),
        ({}, ["a", "b"], ["7#0", "7#1"]),
        ({"7": "a:1"}, ["b:2"], ["7"]),
        ({"7": "na"}, ["b", "a"], ["7#0", "7"]),
        ({"7#0": "a", "7#1": "b"}, ["c", "b", "a"], ["7#2", "7#1", "7#0"]),
        ({"7#0": "a:1", "7#1": "b:2"}, ["c:2"], ["7#1"]),
        ({"7#0": "a", "7#1": "b"}, ["a", "c"], ["7#0", "7#1"]),
        ({"7#0": "a:1", "7#1": "b:2"}, ["a:1", "c:3"], ["7#0", "7#2"]),
        ({"7#0": "at", "7#1": "bt"}, ["ct", "dt", "bt"], ["7#2", "7#3", "7#1"]),
        ({"7#0": "a", "7#1": "b"}, ["c"], ["7"]),
    ],
)
def test_documents_keep_their_ids_wherever_they_move(earlier, new, expected):
    entries = [build_entry(description, id) for id, description in earlier.items()]
    assert [entry.id for entry in assign_ids("7", entries, list(map(build_entry, new)))] == expected
