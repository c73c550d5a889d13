"""The reranker's features and their fitted weights."""

from enum import StrEnum
from pathlib import Path

import orjson


class Feature(StrEnum):
    """Each value is a key of weights.json and part of the calibration fingerprint."""

    ADDEND = "in a sum"
    COMMON_FORMAT = "written like the rest"
    CONTINUES = "runs on"
    DESCRIBED = "described"
    DISTANCE_FROM_PREVIOUS = "distance from the last"
    ENDS_INSIDE_LINE = "ends inside a line"
    EQUALS_EXAMPLE = "as in the example"
    EXTRA_CONTINUED_LINES = "further lines, run on to"
    EXTRA_LINES = "further lines"
    EXTRA_LIST_LINES = "further lines, in a list"
    FIRST_CELL = "first of all"
    FUZZY_KNOWN = "nearly known"
    HAS_LABELS = "holds labels"
    HAS_PRICES_OR_DATES = "holds prices or dates"
    HAS_SERIAL_NUMBERS = "holds serial numbers"
    INSIDE_ANCHOR = "inside the row's text"
    KNOWN = "known"
    LABEL_MEAN = "label's mean"
    LABEL_PATTERN = "label's pattern"
    LABEL_WORST = "label's worst"
    LAST_COLUMN = "last of the row"
    LAST_IN_EARLIER_COLUMN = "last, but not of the row"
    LAST_IN_LINE = "last in its line"
    LENGTH = "length"
    LINES_PATTERN = "lines' pattern"
    LINES_WITHOUT_WORDS = "lines without words"
    LINES_WITH_EXAMPLES = "lines, with examples"
    LINES_WORDS = "lines' words"
    MODEL = "model"
    NAMED = "named"
    NAMED_ALONE = "named alone"
    NAMED_CODE = "code, named"
    NEAR_LARGEST_NAMED = "near the largest named"
    NEGATED = "denied"
    NEXT_LINE = "in the line below"
    NOT_IN_DOCUMENT = "not in the document"
    NULL_AMOUNT = "absent, amount"
    NULL_CHOICE = "absent, choice"
    NULL_DATE = "absent, date"
    NULL_IN_NEIGHBORS = "absent before"
    NULL_IN_ROW = "absent, in a row"
    NULL_REQUIRED = "absent, required"
    NULL_TEXT = "absent, text"
    ONE_CODE = "one code"
    OVERLAPS_COLUMN = "taken by an earlier column"
    OVERLAPS_FIELD = "taken"
    PERCENT_AS_MONEY = "a rate, for money"
    PREVIOUS_LINE_CONTINUES = "line above runs on"
    REPEATED = "repeated"
    ROW_NUMBER_COUNT = "figures in a row's text"
    ROW_WORD_COUNT = "words in a row's text"
    SAME_LINE = "in the row's line"
    STARTS_AFTER_LABEL = "starts after a label"
    STARTS_INSIDE_LINE = "starts inside a line"
    SUM = "the sum"
    TEXT_DESCRIBED = "text described"
    TEXT_LABEL_PATTERN = "text label's pattern"
    TEXT_LABEL_WORDS = "text label's words"
    TEXT_NAMED = "text named"
    TEXT_NAMED_EXACTLY = "text named exactly"
    TEXT_NEGATED = "text denied"
    VOTES = "votes"
    WORST_LINE = "worst line"
    ZERO = "zero"


Features = dict[Feature, float]


def load_weights(path: Path) -> Features:
    """Raise ValueError for an unknown key, and KeyError for a missing one."""
    weights = {Feature(key): weight for key, weight in orjson.loads(path.read_bytes()).items()}
    return {feature: weights[feature] for feature in Feature}


WEIGHTS = load_weights(Path(__file__).with_name("weights.json"))
