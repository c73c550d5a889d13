"""Rewrite problem messages for reviewers, who cannot change settings and have a field's choices in a list box."""

import re

from strictstream.core.outcome import HINT_SEPARATOR
from strictstream.settings import Settings

_TABLES = "|".join(Settings.model_fields)
_SETTING = re.compile(
    rf"\[(?:{_TABLES})\]|(?<![\w/@.\"])(?:{_TABLES})\.(?:[a-z]+_[a-z_]+|ocr\b)|`[a-z_.]+` setting|\bstrictstream[\[ ]"
)
_CLAUSE_START = re.compile(r"(?=[.;] |: (?:enable|install|raise) )")
_CHOICE = r"""(?:'[^']*'|"[^"]*"|-?\d+)"""
_CHOICES = re.compile(
    rf"(?<=should be )(?:{_CHOICE}, ){{5,}}.*|(?<=is not )one of (?:(?:{_CHOICE}, ){{5,}}.*|.* other candidates)"
)


def format_for_reviewer(message: str) -> str:
    """Drop the schema hint and later sentences that name a setting, and replace a long list of choices."""
    message = message.partition(HINT_SEPARATOR)[0]
    first, *rest = _CLAUSE_START.split(message)
    shortened = first + "".join(clause for clause in rest if not _SETTING.search(clause))
    if message.endswith(".") and not shortened.endswith("."):
        shortened += "."
    return _CHOICES.sub("one of the field's choices", shortened)
