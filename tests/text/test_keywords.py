import random
import re

import pytest

from strictstream.domains.commerce.vocabulary import SUMMARY
from strictstream.text.keywords import KeywordIndex, KeywordPattern

PATTERNS = [
    SUMMARY.pattern,
    r"\b(?:sub-? ?)?total\b|(?<!be )paid|(?<![^\n\t])net:?\t|[aà] pay\w*|合計",
    r"(?P<first>total|tot)(?:al due)?|(?:\b|sub)tax(?= )",
    r"\w*total|net",
    r"(?i)TOTAL",
    r"(?i:TOTAL)|net",
    r"(?:tax)?",
    r"[^t]ax|[n-p]et",
    r"(?:ta){2}x|paid\Z",
]
WORDS = ["sub", "-", "total", " due", "be ", "paid", "net", ":", "à pay", "合計", "ta", "tax", "é", "😀", "\ud800", "1"]
SEPARATORS = [" ", " ", "\n", "\t", "x" * 97]


@pytest.mark.parametrize("pattern", PATTERNS, ids=range(len(PATTERNS)))
def test_matches_equal_those_of_re(pattern):
    generator, keyword_pattern, regex = random.Random(1), KeywordPattern(pattern), re.compile(pattern)
    match_count = 0
    for _ in range(60):
        text = "".join(generator.choices(WORDS + SEPARATORS, k=generator.choice((5, 400))))
        for bounds in ((), sorted(generator.randint(-2, len(text) + 2) for _ in range(2))):
            expected = [match.regs for match in regex.finditer(text, *bounds)]
            assert [match.regs for match in keyword_pattern.finditer(text, *bounds)] == expected
            first = keyword_pattern.search(text, *bounds)
            assert ([first.regs] if first else []) == expected[:1]
            match_count += len(expected)
    assert match_count


def test_keyword_is_found_at_every_offset_across_windows():
    pattern = KeywordPattern(r"\b(?:carried forward|net)\b")
    for offset in (*range(100), *range(4000, 4200), *range(12_200, 12_400)):
        assert pattern.search(" " * offset + "carried forward").span() == (offset, offset + 15)


def test_index_reports_overlapping_occurrences_in_character_offsets():
    index = KeywordIndex(["total", "tot", "tal", ""])
    assert index.find_all("é😀 total") == [(3, "tot"), (3, "total"), (5, "tal")]
    assert index.find_all("total total", 1, 9) == [(2, "tal"), (6, "tot")]


def test_index_distinguishes_characters_with_the_same_low_byte():
    assert KeywordIndex(["tot", "сум"]).find_all("\u0174ot AC< сум") == [(8, "сум")]
