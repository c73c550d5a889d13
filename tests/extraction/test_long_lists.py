"""Lists in long documents: llguidance decodes whole replies with a real vocabulary, and rows keep document order."""

import random
from itertools import batched

import pytest

from strictstream.extraction.grammar.gbnf import build_grammar
from strictstream.extraction.grammar.parser import GrammarViolationError
from strictstream.schema import load_schema
from tests.extraction.samples import build_index, build_single_field_schema, parse_data
from tests.support.grammars import ENGINES, Llguidance, decode_with_llguidance
from tests.support.pipeline import run_extraction

ITEMISED = load_schema("itemised_receipt")
NAMES = build_single_field_schema(type="array", items={"type": "string"})


def generate_words(count):
    """Distinct prefixes matter: the lexer builds a state for each prefix of a token that the grammar allows."""
    generator = random.Random(count)
    return [
        "".join(generator.choice("bcdfghlmnprstvw") + generator.choice("aeiou") for _ in "123") for _ in range(count)
    ]


def build_reply(*rows):
    return "line_items:" + "".join(f"\n{row}" for row in rows) + "\nsubtotal: null\ntax: null\ntotal: null"


def build_table(row_count):
    items = [(word.title(), f"{index + 1}.50") for index, word in enumerate(generate_words(row_count))]
    rows = [f"- {name}|null|null|{amount}" for name, amount in items]
    return "\n".join(map(" ".join, items)), rows


def build_list_grammar(schema, text):
    return build_grammar(schema.root, build_index(text), allow_rejection=True)


@pytest.mark.parametrize("row_count", [10, 64, 65, 280])
def test_llguidance_decodes_every_row_of_a_table(row_count):
    text, rows = build_table(row_count)
    rows[1] = '~ "Linen, as quoted"|null|null|4.50'
    decode_with_llguidance(build_list_grammar(ITEMISED, text), build_reply(*rows))


@pytest.mark.parametrize("sentence_count", [16, 30, 90])
def test_llguidance_decodes_a_list_of_names_from_prose(sentence_count):
    sentences = list(batched(generate_words(3 * sentence_count), 3, strict=True))
    names = [f"{name.title()} Ltd" for _, name, _ in sentences]
    text = "\n".join(f"{start} agrees that {name.title()} Ltd, {end} shall pay" for start, name, end in sentences)
    rows = [f"\n- {name}" for name in names[::4]]
    decode_with_llguidance(build_list_grammar(NAMES, text), 'value:\n~ "Another Ltd"' + "".join(rows[1:]))


@pytest.mark.parametrize("engine", ENGINES, ids=lambda engine: engine.name)
def test_long_list_cannot_have_many_more_rows_than_the_document(engine):
    text, rows = build_table(70)
    grammar = engine.gbnf(build_list_grammar(ITEMISED, text))
    assert grammar.accepts(build_reply(*rows))
    assert not grammar.accepts(build_reply(*rows, *rows[:2]))


def parse_rows(text, *rows):
    items = parse_data(build_reply(*rows), ITEMISED, build_index(text))["line_items"]
    return [(item["description"], item["amount"]) for item in items]


def test_parser_restores_document_order():
    rows = ["- Jam|null|null|4.00", "- Tea|null|null|2.00", '~ "Milk"|null|null|null', "- Bun|null|null|3.00"]
    expected = [("Tea", "2.00"), ("Milk", None), ("Bun", "3.00"), ("Jam", "4.00")]
    assert parse_rows("Tea 2.00\nBun 3.00\nJam 4.00", *rows) == expected


def test_parser_keeps_a_repeated_row_only_as_often_as_the_document_has_it():
    tea, bun = "- Tea|null|null|2.00", "- Bun|null|null|3.00"
    expected = [("Tea", "2.00"), ("Bun", "3.00"), ("Tea", "2.00")]
    assert parse_rows("Tea 2.00\nBun 3.00\nTea 2.00", bun, tea, tea, bun, tea) == expected


def test_parser_distinguishes_rows_with_shared_prefix():
    rows = ["- Jam|null|null|4.00", "- Tea|null|null|2.00", "- Tea set|null|null|9.00", "- Tea|null|null|2.00"]
    expected = [("Tea set", "9.00"), ("Tea", "2.00"), ("Jam", "4.00")]
    assert parse_rows("Tea set 9.00\nTea 2.00\nJam 4.00", *rows) == expected


def test_nested_lists_move_with_their_row():
    strings = {"type": "array", "items": {"type": "string"}}
    item = {"type": "object", "properties": {"name": {"type": "string"}, "serials": strings}}
    reply = "value:\n- Cleat\n  serials:\n- Rope\n  serials:\n  - X2\n  - X1"
    data = parse_data(reply, build_single_field_schema(type="array", items=item), build_index("Rope\nX1\nX2\nCleat"))
    assert data == {"value": [{"name": "Rope", "serials": ["X1", "X2"]}, {"name": "Cleat", "serials": []}]}


@pytest.mark.parametrize("second_row", ["- Tea|null|null|3.00", "- Tea set|null|null|2.00"])
def test_parser_rejects_two_different_rows_for_one_line(second_row):
    with pytest.raises(GrammarViolationError, match="line_items has two different rows"):
        parse_rows("Tea set 2.00\nBun 3.00", "- Tea|null|null|2.00", second_row)


@pytest.mark.parametrize(
    ("provider", "backend", "enforces_order"),
    [("vllm", "guidance", False), ("vllm", None, False), ("vllm", "xgrammar", True), ("llamacpp", None, True)],
)
async def test_only_a_server_that_may_run_llguidance_leaves_the_order_to_the_parser(provider, backend, enforces_order):
    text, rows = build_table(70)
    settings = {"schema": "itemised_receipt", "server": {"provider": provider}, "entry": {"backend": backend}}
    _, calls = await run_extraction(text, lambda call: build_reply(*rows), bind=True, **settings)
    compile_grammar = Llguidance.lark if backend == "guidance" else ENGINES[0].gbnf
    assert compile_grammar(calls[0].grammar).accepts(build_reply(*rows[::-1])) != enforces_order
