from math import log

import pytest

from strictstream.models.call import Token
from strictstream.scoring.logprobs import TokenProbabilities, compute_json_probabilities


def build_token(text, chance=1.0, rivals=None):
    listed = {text: chance, **(rivals or {})}
    return Token(text, log(chance), tuple((rival, log(odds)) for rival, odds in listed.items()))


def shares(tokens, others):
    text = "".join(one.text for one in tokens)
    start = text.index(": ") + 2
    return TokenProbabilities(text, tokens).compute_distribution(start, text[start:], others)


def test_alternative_has_probability_of_its_diverging_token():
    tokens = [
        build_token("total:"),
        build_token(" "),
        build_token("1", 0.6, {"2": 0.2, "$": 0.2}),
        build_token("5", 0.5, {"7": 0.5}),
    ]
    assert shares(tokens, ["17", "20"]) == pytest.approx({"15": 0.375, "17": 0.375, "20": 0.25})


def test_pre_mask_and_post_mask_logprobs_give_same_distribution():
    unmasked = [build_token("to:"), build_token(" Ac", 0.3, {" Bo": 0.1, " The": 0.6}), build_token("me")]
    masked = [build_token("to:"), build_token(" Ac", 0.75, {" Bo": 0.25}), build_token("me")]
    assert shares(unmasked, ["Bolt"]) == pytest.approx(shares(masked, ["Bolt"]))


def test_end_of_value_counts_as_alternative():
    tokens = [
        build_token("to:"),
        build_token(" 9"),
        build_token("..."),
        build_token(" Port", 0.5, {"<|im_end|>": 0.5}),
        build_token("..."),
    ]
    assert shares(tokens, ["9..."]) == pytest.approx({"9... Port...": 0.5, "9...": 0.5})


def test_uncertainty_is_kept_without_top_logprobs():
    assert shares([build_token("n:"), build_token(" "), Token("1", log(0.6))], ["2"])["1"] == pytest.approx(0.6)


def test_spelling_that_is_not_listed_is_less_likely_than_any_that_is():
    found = shares([build_token("n:"), build_token(" "), build_token("1", 0.9, {"2": 0.01})], ["2", "3"])
    assert 0 < found["3"] < found["2"]


def test_tokens_that_split_a_character_do_not_move_the_rest():
    tokens = [
        build_token("a: "),
        build_token("\ufffd"),
        build_token("\ufffd"),
        build_token("\nb: "),
        build_token("7", 0.5),
    ]
    assert TokenProbabilities("a: 請\nb: 7", tokens).compute_probability(8, 9) == pytest.approx(0.5)


def test_each_json_value_gets_its_own_probability():
    pieces = ['{"a/b', '":', ' "', "x", '", "rows": [{"n": ', "1", '}, {"n": ', "null", '}], "c": [[], ["', "y", '"]]}']
    chances = {' "': 0.3, "x": 0.5, "1": 0.8, "null": 0.9, "y": 0.25}
    signals = compute_json_probabilities([build_token(piece, chances.get(piece, 1)) for piece in pieces])
    expected = {"/a~1b": 0.5, "/rows/0/n": 0.8, "/rows/1/n": 0.9, "/c/1/0": 0.25}
    assert {pointer: signal["model"] for pointer, signal in signals.items()} == pytest.approx(expected)


def test_no_tokens_give_no_signals():
    assert compute_json_probabilities(()) == {}
