import tracemalloc

from strictstream.core.datasets import Case
from strictstream.extraction import few_shot
from strictstream.extraction.few_shot import ExampleIndex


def make_case(case_id, text):
    return Case(case_id, text, expected={"total": "1.00"})


def test_memory_is_bounded_however_many_cases_arrive():
    index = ExampleIndex()
    tracemalloc.start()
    try:
        for number in range(1500):
            index.add_case(make_case(str(number), f"invoice {number} " + "0" * 90_000))
        allocated_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert allocated_bytes < 70_000_000
    assert index.find_similar("invoice", 1)[0].id == "1499"


def test_oldest_unpinned_case_is_evicted(monkeypatch):
    monkeypatch.setattr(few_shot, "MAX_CASE_COUNT", 2)
    index = ExampleIndex()
    index.add_case(make_case("pinned", "invoice"), pinned=True)
    for case_id in ("a", "b", "a", "c"):
        index.add_case(make_case(case_id, "invoice"))
    index.add_case(make_case("oversized", "invoice " * few_shot.MAX_CASE_BYTES))
    assert {case.id for case in index.find_similar("invoice", 9)} == {"pinned", "a", "c"}
