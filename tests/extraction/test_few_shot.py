from strictstream.core.datasets import Case
from strictstream.extraction.few_shot import ExampleIndex
from tests.extraction.samples import build_receipt_labels, build_receipt_text

LABELS = {"total": "1.00"}


def get_ids(examples, text, count=3):
    return [case.id for case in examples.find_similar(text, count)]


def build_word(number):
    return "".join(chr(ord("a") + int(digit)) for digit in f"{number:05}")


def test_same_sender_is_retrieved_regardless_of_numbers():
    examples = ExampleIndex()
    examples.add_case(
        Case("quayside", build_receipt_text("3.10", day="02"), expected=build_receipt_labels("3.10", "02"))
    )
    for number in range(5000):
        text = (
            build_receipt_text()
            .replace("QUAYSIDE", build_word(number))
            .replace("Portwick", f"x{build_word(number % 50)}")
        )
        examples.add_case(Case(str(number), text, expected=LABELS))
    assert get_ids(examples, build_receipt_text())[0] == "quayside"


def test_case_can_be_replaced_and_removed():
    examples = ExampleIndex()
    examples.add_case(Case("a", "rope and cleats", expected=LABELS))
    examples.add_case(Case("b", "rope and paint", expected=LABELS))
    examples.add_case(Case("a", "varnish", expected=LABELS))
    assert (get_ids(examples, "rope cleats"), get_ids(examples, "varnish")) == (["b"], ["a"])
    for case_id in ("a", "b", "never added"):
        examples.remove_case(case_id)
    assert (len(examples), get_ids(examples, "rope varnish")) == (0, [])


def test_exclude_self_skips_identical_document():
    for exclude_self, expected in ((False, ["own", "other"]), (True, ["other"])):
        examples = ExampleIndex(exclude_self=exclude_self)
        examples.add_case(Case("own", "rope  and\r\ncleats\n", expected=LABELS))
        examples.add_case(Case("other", "rope and paint", expected=LABELS))
        assert get_ids(examples, "rope and\ncleats") == expected


def test_text_without_spaces_is_compared_too():
    examples = ExampleIndex()
    examples.add_case(Case("books", "青山書店の領収書です", expected=LABELS))
    examples.add_case(Case("fish", "港魚屋の請求書です", expected=LABELS))
    assert get_ids(examples, "毎度港魚屋をご利用")[0] == "fish"


def test_unlabelled_case_is_not_indexed():
    examples = ExampleIndex()
    examples.add_case(Case("bare", "rope"))
    assert get_ids(examples, "rope") == []
