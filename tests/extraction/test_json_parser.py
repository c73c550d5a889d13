import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from strictstream.extraction.json_parser import InvalidReplyError, parse_reply

scalars = st.none() | st.booleans() | st.integers() | st.text()
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3)
)
objects = st.dictionaries(st.text(), values, min_size=1, max_size=4)


@pytest.mark.parametrize(
    "reply",
    [
        '{"name": "O\'Hara", "paid": true}',
        '```json\n{"name": "O\'Hara", "paid": true}\n```',
        'Sure! As in [1], it\'s:\n{"name": "O\'Hara", "paid": true}\nHope that\'s fine {really}.',
        '{"name": "O\'Hara", "paid": true,}',
        "{'name': 'O\\'Hara', 'paid': True}",
        '{name: "O\'Hara", // the payee\n paid: true}',
        '<think>Maybe {"name": "Smith"}?</think>{"name": "O\'Hara", "paid": true}',
        'Maybe {"name": "Smith"}?</think>\n{"name": "O\'Hara", "paid": true}',
        '{"name": "O\'Hara", "paid": true}\nAgain: {"name": "O\'Hara", "paid": true}',
    ],
)
def test_wrappers_and_loose_syntax_are_accepted(reply):
    assert parse_reply(reply) == {"name": "O'Hara", "paid": True}


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ('{"total": "12', "cut off"),
        ('{"items": [{"amount": 1}, {"amount": 2}', "cut off"),
        ('{"total": 1}\nOr rather {"total": 2', "cut off"),
        ('<think>{"total": 1}', "thinking"),
        ('{"total": 1} or {"total": 2}', "several"),
        ('{"total": 1, "total": 2}', "twice"),
        ('{"total": 1 234}', "not valid"),
        ('{"total": 1,234.50}', "not valid"),
        ('{"total": NaN}', "not a number"),
        ('{"total": 1e999999999}', "out of range"),
        ('{"name": "\\ud800"}', "not valid"),
        ("[" * 5000, "nested"),
        ("I cannot find it.", "no JSON"),
    ],
    ids=lambda value: value[:30],
)
def test_malformed_or_ambiguous_json_is_rejected(reply, cause):
    with pytest.raises(InvalidReplyError, match=cause):
        parse_reply(reply)


def test_numbers_stay_exact():
    assert str(parse_reply('{"total": 12345678901234567.10}')["total"]) == "12345678901234567.10"
    assert parse_reply("{'total': 0.1,}") == {"total": Decimal("0.1")}


@given(objects, st.sampled_from(["{}", "```json\n{}\n```", "Here it is: {} Done.", "<think>hm</think>{}"]))
def test_any_object_round_trips(value, frame):
    assert parse_reply(frame.format(json.dumps(value, indent=1))) == value


@given(objects, st.data())
def test_truncated_object_is_rejected(value, data):
    whole = json.dumps(value)
    with pytest.raises(InvalidReplyError):
        parse_reply(whole[: data.draw(st.integers(0, len(whole) - 1))])


@given(st.text(alphabet="{}[]\"':,\\/* \nae1.-<>", max_size=40) | st.text())
def test_any_text_is_parsed_or_rejected(reply):
    try:
        assert isinstance(parse_reply(reply), dict | list)
    except InvalidReplyError as refusal:
        assert str(refusal)
