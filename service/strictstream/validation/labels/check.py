"""The label check: is each value its own field's, and is anything missing?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from strictstream.core.datasets import Case
from strictstream.core.outcome import Problem
from strictstream.schema.fields import Field
from strictstream.task.types import Prediction
from strictstream.validation.grounding.alignment import AlignedList, Alignment
from strictstream.validation.labels.boundaries import check_boundaries
from strictstream.validation.labels.columns import ColumnChecker
from strictstream.validation.labels.fields import FieldChecker
from strictstream.validation.labels.omissions import OmissionChecker
from strictstream.validation.labels.rows import CellChecker, RowChecker, group_cells
from strictstream.validation.labels.scales import check_scales
from strictstream.validation.labels.senders import SenderHistory
from strictstream.validation.labels.tables import TableChecker
from strictstream.validation.labels.verdicts import CONFIRMED, Status, Verdict
from strictstream.validation.labels.vocabulary import build_vocabulary
from strictstream.validation.runner import CheckContext, run_search


class LabelCheck:
    """Reports contradicted values and nulls, and fills `context.verdicts`."""

    async def find_problems(self, prediction: Prediction, context: CheckContext) -> Sequence[Problem]:
        if not context.grounding:
            return ()
        task = context.task
        verdicts, problems = await run_search(
            task, lambda: check_labels(task.schema.root, prediction.data, context.alignment, task.neighbors)
        )
        context.verdicts.update(verdicts)
        if prediction.reviewed:
            return ()
        reported = {problem.path for problem in context.problems}
        return [problem for problem in problems if problem.path not in reported]


def check_labels(
    root: Field, data: Any, alignment: Alignment, neighbors: Sequence[Case] = ()
) -> tuple[dict[str, Verdict], list[Problem]]:
    """Return the verdicts by JSON Pointer, and a problem for each contradiction. Updates `alignment.spans`."""
    mentions, domain = alignment.search.mentions, alignment.top.domain
    history = SenderHistory(mentions.folded, neighbors, mentions.locale)
    vocabulary = build_vocabulary(root, domain.lexicon)
    fields = FieldChecker(alignment, vocabulary, history)
    fields.check_fields(data)
    verdicts, problems = fields.verdicts, fields.problems
    for pointer, verdict, problem in check_boundaries(alignment, vocabulary, history):
        earlier = verdicts.get(pointer, CONFIRMED)
        if earlier.status is not Status.CONTRADICTED:
            verdicts[pointer] = replace(verdict, label=earlier.label, rivals=verdict.rivals + earlier.rivals)
            problems += [problem] if problem else []
    descriptions = {field.name: field.description for field in root.fields}
    for table in alignment.top.tables:
        for checker in _check_list(alignment, table, descriptions.get(table.name, "")):
            verdicts |= checker.verdicts
            problems += checker.problems
    if domain.checks_rows:  # Its lexicon and its arithmetic are evidence that the words of a field name are not.
        unknown = {
            field.pointer
            for field in vocabulary.fields
            if not (field.concept or field.party or field.pointer == "/address")
        }
        problems = [one if one.path in unknown else Problem(one.reason, one.message, one.path) for one in problems]
    reported = {problem.path for problem in problems}
    for pointer, verdict, problem in check_scales(alignment, root):
        if pointer not in reported:
            verdicts[pointer] = verdict
            problems += [problem] if problem else []
    return verdicts, problems


def _check_list(
    alignment: Alignment, table: AlignedList, description: str
) -> Iterator[TableChecker | CellChecker | OmissionChecker]:
    """Run the checks of one list. Where two give a verdict on a value, the later one holds."""
    headed = TableChecker(alignment, table)
    headed.check_rows()
    yield headed
    if not headed.problems:
        rows, columns = RowChecker(alignment, table), ColumnChecker(alignment, table)
        for cells in group_cells(alignment, table):
            columns.check_cells(cells, headed.labelled_pointers, headed.verdicts)
            rows.check_cells(cells)
            if not alignment.top.domain.checks_rows:
                rows.check_nulls(cells)
        yield from (columns, rows)
    # A misread row would also look omitted.
    if not alignment.top.domain.checks_rows and len(alignment.problems) <= len(alignment.unexplained):
        omissions = OmissionChecker(alignment, table, headed.header_line)
        omissions.check_count(description)
        yield omissions
