"""Checks an answer in the shipped invoice schema against a document."""

from strictstream.bootstrap import open_extractor
from strictstream.core.outcome import Extracted
from strictstream.local_runner import extract_source
from strictstream.settings import Settings
from tests.support.scripted import ScriptedServer

_LINE_FIELDS = ("description", "quantity", "unit_price", "amount", "discount")


def build_lines(*rows):
    """Each of `rows` has the values of `_LINE_FIELDS`, separated by "|"."""
    return [{name: value or None for name, value in zip(_LINE_FIELDS, row.split("|"), strict=False)} for row in rows]


def build_answer(**fields):
    defaults = {"invoice_number": "2026-117", "issue_date": "2026-05-14", "seller": "Norvale Trading"}
    return defaults | {"currency": "EUR"} | fields


async def find_problem_paths(document, answer):
    """Return each problem's message by its path."""
    with ScriptedServer(lambda call: answer) as server:
        tables = {"extraction": {"schema": "invoice"}, "verification": {"mode": "rules"}}
        async with open_extractor(Settings.model_validate(tables | {"models": [server.build_entry()]})) as extractor:
            outcome = (await extract_source(extractor, document)).outcome
    return {} if isinstance(outcome, Extracted) else {problem.path: problem.message for problem in outcome.problems}
