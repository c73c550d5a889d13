"""Checks the figures of a table that declares a scale, such as "in thousands"."""

import re
from collections.abc import Iterator
from decimal import Decimal

from strictstream.core.outcome import Problem, Reason
from strictstream.schema import field_terms
from strictstream.schema.fields import Field
from strictstream.task.domain import split_name
from strictstream.text.normalization import find_line_span
from strictstream.text.quantities import PERCENT, has_currency
from strictstream.text.types import Span
from strictstream.validation.grounding.alignment import MAX_PROBLEMS, Alignment
from strictstream.validation.grounding.leaves import Leaf
from strictstream.validation.labels.verdicts import Status, Verdict

_PER_SHARE = re.compile(r"\b(?:eps|per (?:\w+ )?share|(?:je|pro) aktie|par action|por acci[oó]n|per azione)\b")
_UNSCALED = re.compile(r"\b(?:per|price|rate|ratio|margin|percent\w*|year|quarter|page|number|no|id)\b")
_MONEY = re.compile(
    r"\b(?:revenues?|sales|turnover|income|profit|loss|earnings|ebit(?:da)?|assets|liabilities|equity|debt|cash|"
    r"costs?|expenses?|capex|umsatz\w*|gewinn|ergebnis|ingresos|ricavi)\b"
)
_FIGURES_TO_LINE_END = re.compile(r"(?:[\W0-9]|[a-z]{1,3}\b){0,200}")


def check_scales(alignment: Alignment, root: Field) -> Iterator[tuple[str, Verdict, Problem | None]]:
    """A field with no unit holds the full amount, unless the schema has a field for the scale."""
    quantities = alignment.search.quantities
    if not quantities.declarations or _has_scale_field(root):
        return
    problem_count = 0
    for leaf in alignment.top.iter_leaves():
        span = alignment.spans.get(leaf.pointer)
        if span and leaf.field.unit is None and problem_count < MAX_PROBLEMS:
            power = quantities.get_declared_power(span[0])
            if power and (finding := _check_figure(alignment, leaf, span, power)):
                problem_count += 1
                yield leaf.pointer, *finding


def _check_figure(alignment: Alignment, leaf: Leaf, span: Span, power: int) -> tuple[Verdict, Problem | None] | None:
    mentions, text, value = alignment.search.mentions, alignment.search.text, leaf.value
    start, end = find_line_span(text, span[0])
    is_tabular = _FIGURES_TO_LINE_END.fullmatch(text, span[1], end) and not text.endswith(".", start, end)
    if not (isinstance(value, Decimal) and value and is_tabular) or PERCENT.match(text, span[1]):
        return None
    name, printed = " ".join(split_name(leaf.field.name)), mentions.text.content[slice(*span)]
    figures = {abs(figure) for amount in mentions.find_amounts_between(*span) for figure in amount.candidates}
    if _PER_SHARE.search(name) or _PER_SHARE.search(text, start, span[0]):
        if abs(value).scaleb(-power) not in figures or "shares" in f"{name} {text[start : span[0]]}":
            return None
        message = f'"{printed}" is an amount per share, to which the table\'s scale does not apply.'
    elif abs(value) not in figures or _UNSCALED.search(name) or field_terms.COPY_CUE.search(leaf.field.description):
        return None
    elif _MONEY.search(name) or has_currency(text, *span):
        message = f'"{printed}" is in a table in units of {10**power:,}. Give the full amount.'
    else:
        return Verdict(Status.UNDECIDED), None
    return Verdict(Status.CONTRADICTED), Problem(Reason.VALIDATION, message, leaf.pointer)


def _has_scale_field(field: Field) -> bool:
    description = field.description.lower()
    if not field_terms.SCALE_SIBLINGS.isdisjoint(split_name(field.name)) or "as reported" in description:
        return True
    if re.search("thousand|million", " ".join((description, *map(str, field.choices)))) and field.unit is None:
        return True
    return any(map(_has_scale_field, (field.item,) if field.item else field.fields))
