"""Grammars in the real xgrammar and llguidance: they compile, allow the right value, and allow no invented one."""

import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from strictstream.domains.commerce.domain import COMMERCE
from strictstream.extraction.grammar.gbnf import build_grammar
from strictstream.extraction.grammar.lark import convert_to_lark
from strictstream.extraction.grammar.parser import parse_grammar_reply
from strictstream.extraction.grammar.serializer import serialize_values
from strictstream.schema import list_shipped_schemas, load_schema
from strictstream.task.index import MAX_CHARACTERS
from strictstream.task.outputs import NULL, Encoding, build_rejection, is_flattenable
from strictstream.validation.grounding.alignment import Alignment
from tests.extraction.samples import (
    EVERYTHING,
    RECEIPT,
    build_index,
    build_receipt_text,
    build_single_field_schema,
    parse_data,
)
from tests.support.fuzzing import scale_examples
from tests.support.grammars import ENGINES, Llguidance

AWKWARD = [
    *['"', "'", "\\", "\\n", "|", "...", "..", ".", "…", " ", "  ", "\t", "\n", "\n", "\n\n", "\r", "\x00", "\x7f"],
    *["\u2028", "\xa0", "\x85", "\ufeff", "\u200b", "e\u0301", "😀", "請求書", "٣٤", "İ", "ß", "::=", "#", "/", "[^"],
    *["(", ")", "*", "{3}", "- ", ": ", ", ", "null", "other_document", "<|im_end|>", 'root ::= "x"', "total: 1"],
    *["Acme Ltd", "Acme", "sent to the", "12", "1,234.50", "(7.00)", "5.00-", "2 150.00", "3 March 2020", "03/04/2026"],
]
documents = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=4), max_size=40).map("".join)
each_engine = pytest.mark.parametrize("engine", ENGINES, ids=lambda engine: engine.name)


def compile_grammar(engine, schema, source):
    return engine.gbnf(build_grammar(schema.root, source, allow_rejection=True))


def assert_in_document(entry, source):
    option = entry.option
    if (
        option.written == NULL
        or '"' in option.written
        or entry.output.encoding not in (Encoding.TEXT, Encoding.DATE, Encoding.AMOUNT)
    ):
        return
    printed = source.content[slice(*option.span)]
    if entry.output.encoding is Encoding.DATE:
        assert option.value in [day.isoformat() for m in source.mentions.dates for day in m.candidates]
    elif entry.output.encoding is Encoding.AMOUNT:
        readings = [abs(r) for m in source.mentions.amounts if (m.start, m.end) == option.span for r in m.candidates]
        assert abs(type(readings[0])(option.value)) in readings
    elif "\t" in printed:  # Lines of adjacent columns are interleaved.
        characters = iter(filter_printable(printed))
        assert all(character in characters for character in filter_printable(option.value))
    else:
        assert filter_printable(option.value) == filter_printable(printed)


def filter_printable(text):
    """Also remove colons and bullets, which are skipped at the start of a cell."""
    return "".join(filter(str.isprintable, re.sub(r"[\s:•]", "", text))).rstrip(",;")


@each_engine
@pytest.mark.parametrize("schema", [RECEIPT, EVERYTHING], ids=lambda schema: schema.name)
@scale_examples(0.4)
@given(text=documents, seed=st.integers(0, 1000))
def test_grammar_allows_only_document_values_or_escapes(engine, schema, text, seed):
    source = build_index(text)
    grammar = compile_grammar(engine, schema, source)
    chance = random.Random(seed)
    for reply in filter(None, (grammar.sample(chance, limit=2000) for _ in range(4))):
        if reply != build_rejection(schema.root):
            for entry in parse_grammar_reply(reply, schema.root, source)[0]:
                assert_in_document(entry, source)


@each_engine
@scale_examples(0.4)
@given(text=documents, data=st.data())
def test_any_document_span_is_expressible(engine, text, data):
    schema, source = build_single_field_schema(type="string"), build_index(text)
    grammar = compile_grammar(engine, schema, source)
    for _ in range(5):
        start = data.draw(st.integers(0, len(text)))
        end = data.draw(st.integers(start, len(text)))
        if value := " ".join(text[start:end].split()):
            reply = serialize_values(schema.root, {"value": value}, {"/value": (start, end)}, source)
            assert grammar.accepts(reply)
            read = parse_data(reply, schema, source)["value"] or ""  # Control characters alone are no value.
            assert [*filter(str.isalnum, read)] == [*filter(str.isalnum, value)]


@scale_examples(0.4)
@given(text=documents, seed=st.integers(0, 1000))
def test_lark_and_gbnf_allow_the_same_replies(text, seed):
    gbnf = build_grammar(EVERYTHING.root, build_index(text), allow_rejection=True)
    grammars = Llguidance.gbnf(gbnf), Llguidance.lark(convert_to_lark(gbnf))
    assert len({grammar.sample(random.Random(seed), limit=2000) for grammar in grammars}) == 1


@each_engine
def test_nested_objects_and_lists_round_trip(engine):
    source = build_index(
        "Harbour Supplies Ltd\tBill to:\n12 Mill Road\tNorth Yard\nLeeds LS1 4AB\nInvoice no: A-771 of 3 March 2025\n"
        "2 Mooring rope, 20 m 18.00\nSerials: X1, X2\nBrass cleat 4.50\nWeights 1.5 and 2.25\nTotal £22.50"
    )
    data = {
        "number": "A-771",
        "issued": "2025-03-03",
        "seller": {"name": "Harbour Supplies Ltd", "address": "12 Mill Road Leeds LS1 4AB"},
        "buyer": None,
        "lines": [
            {"quantity": 2, "description": "Mooring rope, 20 m", "amount": "18.00", "serials": ["X1", "X2"]},
            {"quantity": 1, "description": "Brass cleat", "amount": "4.50", "serials": []},
        ],
        "weights": [[1.5, 2.25], []],
        "state": 'on "hold" | null',
        "urgent": False,
        "currency": "GBP",
        "sent": "2025-03-03T10:00:00Z",
        "summary": 'Rope | "cleat"\nand no more',
        "count": 3,
        "total": "22.50",
    }
    spans = Alignment(EVERYTHING.root, data, source.mentions, COMMERCE, {}).spans
    reply = serialize_values(EVERYTHING.root, data, spans, source)
    assert "seller.name: Harbour...\nseller.address: 12... Leeds...\n" in reply
    assert "lines:\n- Mooring rope, 20 m|2|18.00\n  serials:\n  - X1\n  - X2\n" in reply
    assert compile_grammar(engine, EVERYTHING, source).accepts(reply)
    assert parse_data(reply, EVERYTHING, source) == data


@each_engine
@pytest.mark.parametrize(
    ("line", "allowed"),
    [
        ("total: 12.40", True),
        ("total: null", True),
        ('total: "13.00"', True),
        ("total: 13.00", False),
        ("date: 15...", False),
        ('date: "2025-03-15"', True),
        ("company: null", True),
        ('company: QUAYSIDE..."STORES"', True),
        ('company: QUAYSIDE..."STORES and so on"', False),
        ("company: Harbour...", False),
        ("address: 9 W... Portwick...", False),
        ("address: 9 Wharf... Tel...", False),
    ],
)
def test_value_is_copied_or_explicitly_quoted(engine, line, allowed):
    lines = {"company": "QUAYSIDE...", "date": "14...", "address": "9 Wharf... Portwick...", "total": "12.40"}
    reply = "\n".join(f"{key}: {value}" for key, value in (lines | dict([line.split(": ")])).items())
    assert compile_grammar(engine, RECEIPT, build_index(build_receipt_text())).accepts(reply) == allowed


@each_engine
def test_labelled_text_may_span_lines_but_row_text_may_not(engine):
    source = build_index("Buyer: Oak Ltd\nLeeds\nTea\nBun 3.00")
    schema = load_schema("invoice")
    nulls = serialize_values(schema.root, {field.name: None for field in schema.root.fields}, {}, source)
    accepts = compile_grammar(engine, schema, source).accepts
    assert accepts(nulls.replace("buyer: null", "buyer: Oak Ltd... Leeds..."))
    assert accepts(nulls.replace("line_items:", "line_items:\n- Tea|null|null|null|3.00"))
    assert not accepts(nulls.replace("line_items:", "line_items:\n- Tea... Bun...|null|null|null|3.00"))


@each_engine
def test_quoted_first_field_disables_rejection_reply(engine):
    assert not compile_grammar(engine, load_schema("purchase_order"), build_index("Order 7")).accepts(
        "notes: other_document"
    )


@each_engine
def test_grammar_rejects_duplicate_row(engine):
    grammar = compile_grammar(engine, load_schema("itemised_receipt"), build_index("Tea 2.00\nBun 3.00\nTea 2.00"))
    rows = {name: f"\n- {name}|null|null|2.00" for name in ("Tea", "Bun")}

    def allows(*names):
        return grammar.accepts(f"line_items:{''.join(map(rows.get, names))}\nsubtotal: null\ntax: null\ntotal: null")

    assert allows("Tea", "Bun", "Tea")
    assert not allows("Bun", "Bun")
    assert not allows("Tea", "Tea", "Tea")
    rows["quoted"] = '\n~ "Iced bun"|null|null|3.00'
    assert allows("Tea", "quoted", "Tea")
    assert not allows(*["quoted"] * 5)


@each_engine
@pytest.mark.parametrize(("prices", "most"), [("Tea 2.00\nBun 3.00", 3), ("Tea 200\nBun 300", 23)])
def test_quoted_rows_require_a_priced_line(engine, prices, most):
    grammar = compile_grammar(engine, load_schema("itemised_receipt"), build_index(prices + "\nThank You" * 20))

    def allows(count):
        rows = '\n~ "Tea"|null|null|null' * count
        return grammar.accepts(f"line_items:{rows}\nsubtotal: null\ntax: null\ntotal: null")

    assert allows(most)
    assert not allows(most + 1)


@each_engine
@pytest.mark.parametrize("name", list_shipped_schemas())
def test_full_page_compiles_for_each_shipped_schema(engine, name):
    rows = "".join(f"Part {n} of the {'long ' * (n % 14)}kind\t{n}\t{n}.50\n" for n in range(40))
    schema = load_schema(name)
    nulls = serialize_values(schema.root, {field.name: None for field in schema.root.fields}, {}, build_index(""))
    assert compile_grammar(engine, schema, build_index(build_receipt_text() + "\n" + rows)).accepts(
        build_rejection(schema.root) or nulls
    )


@pytest.mark.parametrize("text", ["word " * (MAX_CHARACTERS // 4), "a\n" * 400, " ".join(map(str, range(1000)))])
def test_large_document_gets_no_grammar(text):
    assert build_grammar(RECEIPT.root, build_index(text), allow_rejection=True) is None


def test_schema_without_copied_fields_has_no_size_limit():
    assert build_grammar(load_schema("ticket").root, build_index("word " * MAX_CHARACTERS), allow_rejection=True)


def test_open_schema_is_not_flattenable():
    assert not is_flattenable(build_single_field_schema(type="object").root)
    assert not is_flattenable(build_single_field_schema(type=["string", "integer"]).root)
