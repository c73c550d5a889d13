from decimal import Decimal

import pytest

from strictstream.core.errors import SettingsError
from strictstream.core.statistics import compute_wilson_interval
from strictstream.documents.types import WordBox
from strictstream.review.audits import iter_field_pointers
from strictstream.review.edits import apply_assignment, read_values
from strictstream.review.form import compute_changes, find_field, parse_form
from strictstream.review.selection import align_words, select_at, select_next, split_sections
from strictstream.review.web.messages import format_for_reviewer
from strictstream.schema import load_schema
from strictstream.schema.fields import Field, Kind
from strictstream.text.entities import EntityIndex
from strictstream.text.types import Part, Text

INVOICE = load_schema("invoice").root
GERMAN = EntityIndex(Text("Rechnung vom 24.03.2026\nMüller GmbH, Köln\tMenge 1.250\nSumme 1.234,50 €\nSteuer 12,00 €"))
NO_LOCALE = EntityIndex(Text("Due 03/04/2026"))
ALL_KINDS = load_schema(
    {
        "title": "odd",
        "type": "object",
        "properties": {
            "a/b": {"type": "boolean"},
            "size": {"enum": [1, "1", "large"]},
            "count": {"type": "integer"},
            "weight": {"type": "number"},
            "address": {"type": "object", "properties": {"town": {"type": "string"}}, "required": ["town"]},
            "tags": {"type": ["array", "null"], "items": {"type": "string"}},
            "extra": {"type": "object"},
        },
    }
).root


@pytest.mark.parametrize(
    ("field", "text", "value"),
    [
        ("total", " 1.234,50 € ", "1234.50"),
        ("total", "1234.50", "1234.50"),
        ("total", "-12,00", "-12.00"),
        ("issue_date", "24. März 2026", "2026-03-24"),
        ("issue_date", "03.04.2026", "2026-04-03"),
        ("issue_date", "2026-03-04", "2026-03-04"),
        ("seller", " 007 ", "007"),
        ("buyer", "  ", None),
    ],
)
def test_localized_values_are_parsed(field, text, value):
    parsed = parse_form(INVOICE, {field: text}, (), GERMAN)
    assert (parsed.data[field], parsed.problems) == (value, [])


@pytest.mark.parametrize(
    ("field", "text", "entities", "candidates"),
    [
        ("total", "1.250", GERMAN, {"1250", "1.250"}),
        ("issue_date", "03/04/2026", NO_LOCALE, {"2026-04-03", "2026-03-04"}),
        ("total", "lots", GERMAN, set()),
        ("total", "NaN", GERMAN, set()),
        ("issue_date", "soon", GERMAN, set()),
    ],
)
def test_ambiguous_or_invalid_input_is_rejected(field, text, entities, candidates):
    parsed = parse_form(INVOICE, {field: text}, (), entities)
    assert parsed.data[field] is None
    assert [problem.path for problem in parsed.problems] == [f"/{field}"]
    assert set(parsed.candidates[f"/{field}"]) == candidates


def test_exact_value_is_not_reparsed_by_locale():
    assert parse_form(INVOICE, {"total": "1.250"}, {"/total"}, GERMAN).data["total"] == "1.250"
    assert parse_form(INVOICE, {"buyer": ""}, {"/buyer"}, GERMAN).data["buyer"] == ""


def test_each_field_kind_parses_to_its_type():
    entries = {"a/b": "false", "size": '"1"', "count": "1.250,00", "weight": "0,5", "extra": '{"k": [1]}'}
    entries |= {"address": {"town": ""}, "tags": ["x", "", " "]}
    expected = {"a/b": False, "size": "1", "count": 1250, "weight": Decimal("0.5"), "extra": {"k": [1]}}
    assert parse_form(ALL_KINDS, entries, (), GERMAN).data == expected | {"address": None, "tags": ["x"]}
    assert [parse_form(ALL_KINDS, {"tags": tags}, (), GERMAN).data["tags"] for tags in (None, [])] == [None, []]
    assert "not valid JSON" in parse_form(ALL_KINDS, {"extra": "{k"}, (), GERMAN).problems[0].message
    assert list(iter_field_pointers(ALL_KINDS)) == [
        "/a~1b",
        "/size",
        "/count",
        "/weight",
        "/address/town",
        "/tags/*",
        "/extra",
    ]


def test_equivalent_values_are_not_changes():
    before = {"total": "12.5", "invoice_number": "007", "line_items": [{"amount": "1"}]}
    after = {"total": "12.50", "invoice_number": "7", "buyer": None, "line_items": []}
    assert compute_changes(INVOICE, before, after) == [
        ("/invoice_number", "007", "7"),
        ("/line_items/0/amount", "1", None),
    ]


def test_click_selects_whole_value():
    def select_by_click(kind, on, entities=GERMAN):
        at = entities.text.content.index(on) + 1
        selection = select_at(Field("value", kind), entities, at, at, is_click=True)
        return selection and (selection.entry, selection.exact)

    assert select_by_click(Kind.DECIMAL, "234") == ("1234.50", True)
    assert select_by_click(Kind.DECIMAL, "250") == ("1250", True)
    assert select_by_click(Kind.DATE, "2026") == ("2026-03-24", True)
    assert select_by_click(Kind.DATE, "2026", NO_LOCALE) == ("03/04/2026", False)
    assert select_by_click(Kind.TEXT, "GmbH") == ("Müller GmbH, Köln", False)
    assert select_by_click(Kind.DECIMAL, "Steuer") == ("12.00", True)
    assert select_by_click(Kind.DECIMAL, "Müller") is None


@pytest.mark.parametrize(
    ("name", "line", "clicked", "expected"),
    [
        ("buyer", "4 Mill Lane\tBill to: Quill & Sons", "Sons", "Quill & Sons"),
        ("buyer", "Bill to: Quill & Sons", "Bill", "Quill & Sons"),
        ("seller", "Müller GmbH · Ring 4 · Köln", "GmbH", "Müller GmbH"),
        ("seller", "| Harbour Lamps Ltd | 4 |", "Lamps", "Harbour Lamps Ltd"),
        ("invoice_number", "Invoice #A-17 of 3 March", "A-17", "A-17"),
        ("invoice_number", "Invoice no: 2026 / 041", "041", "2026 / 041"),
        ("currency", "Total GBP\t12.00", "GBP", "GBP"),
        ("currency", "Total\t£12.00", "12", "GBP"),
        ("currency", "Summe 12,00 €", "€", "EUR"),
    ],
)
def test_click_selects_cell_without_label(name, line, clicked, expected):
    at = line.index(clicked)
    assert select_at(find_field(INVOICE, f"/{name}"), EntityIndex(Text(line)), at, at, is_click=True).entry == expected


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (
            '"1.250" is ambiguous: 1250 or 1.25. The document does not settle which: set `locale` under [extraction].',
            '"1.250" is ambiguous: 1250 or 1.25.',
        ),
        ("It is ambiguous. Neither the document nor the `locale` setting (de) settles which.", "It is ambiguous."),
        ("The document has 90 pages; raise documents.max_pages", "The document has 90 pages"),
        (
            "Input should be " + ", ".join(f"'c{n}'" for n in range(76)) + " or 'z'",
            "Input should be one of the field's choices",
        ),
        ('"x" is not one of "a", "b" or 75 other candidates', '"x" is not one of the field\'s choices'),
        ("page 1 is a scan: enable documents.ocr, or use a vision model", "page 1 is a scan"),
        ("page 1 is a scan: install the extra strictstream[ocr], or use a vision model", "page 1 is a scan"),
        ("Input should be 'a' or 'b'", None),
        ('"A. B; review.example.com" is not in the document.', None),
    ],
)
def test_reviewer_messages_omit_settings_and_long_choice_lists(message, expected):
    assert format_for_reviewer(message) == (expected or message)


def test_select_next_wraps_and_completes_prefix():
    last = select_next(Kind.DECIMAL, GERMAN, "", -1, -1)
    assert last.entry == "12.00"
    assert select_next(Kind.DECIMAL, GERMAN, "", last.start, -1).entry == "1234.50"
    assert select_next(Kind.TEXT, GERMAN, "mül", -1, 1).entry == "Müller GmbH, Köln"
    assert select_next(Kind.TEXT, GERMAN, "(.*", -1, 1) is None


def test_repeated_words_align_by_occurrence():
    text = Text("Hello\n\n[Attachment: 5 a.pdf]\nPay 5 of 5", (Part(0), Part(7, "5 a.pdf", 1)))
    words = [WordBox(word, left, 0, left, 0) for left, word in enumerate(["Pay", "5", "stamp", "of", "5"])]
    aligned = [(word["left"], text.content[word["start"] :]) for word in align_words(split_sections(text)[1], words)]
    assert aligned == [(0, "Pay 5 of 5"), (1, "5 of 5"), (3, "of 5"), (4, "5")]


def test_an_assignment_sets_one_value_and_may_add_a_row():
    draft = {"line_items": [{"amount": "1"}]}
    assert apply_assignment(INVOICE, draft, "line_items/1/amount=12,00", GERMAN)["line_items"][1] == {"amount": "12.00"}
    assert apply_assignment(INVOICE, draft, "/line_items/0/amount=", GERMAN) == {"line_items": [{"amount": None}]}
    assert draft == {"line_items": [{"amount": "1"}]}
    for invalid in ("totl=1", "total", "line_items=1", "line_items/5/amount=1", "line_items/x/amount=1", "total=1.250"):
        with pytest.raises(SettingsError):
            apply_assignment(INVOICE, draft, invalid, GERMAN)


def test_values_file_is_exact_in_any_encoding(tmp_path):
    path = tmp_path / "values.json"
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        path.write_text('{"total": 0.10,\r\n"seller": "Müller"}', encoding)
        assert read_values(path) == {"total": Decimal("0.10"), "seller": "Müller"}
    path.write_text('{"total": 1, "total": 2}')
    with pytest.raises(SettingsError, match='"total" is given twice'):
        read_values(path)


def test_the_interval_agrees_with_the_roots_of_the_score_test():
    for hits, trials in ((1, 10), (81, 263), (499, 500)):
        for bound in compute_wilson_interval(hits, trials):
            assert abs(hits / trials - bound) / (bound * (1 - bound) / trials) ** 0.5 == pytest.approx(1.959964)
    assert compute_wilson_interval(0, 20) == (0, pytest.approx(0.1611, abs=1e-4))
    assert (compute_wilson_interval(0, 0), compute_wilson_interval(7, 7)[1]) == ((0, 1), 1)
