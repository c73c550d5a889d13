"""Keeps payments, earlier balances and withheld tax out of a document's discount, charges and total."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cache
from itertools import islice

from strictstream.core.outcome import Problem, Reason
from strictstream.domains.commerce.domain import COMMERCE
from strictstream.domains.commerce.summary_lines import LineKind, SummaryLine, build_label_pattern, read_summary_lines
from strictstream.domains.commerce.vocabulary import SUBTOTAL
from strictstream.task.domain import split_name
from strictstream.task.types import Prediction
from strictstream.text.entities import EntityIndex
from strictstream.text.keywords import KeywordPattern
from strictstream.validation.grounding.alignment import Alignment
from strictstream.validation.grounding.leaves import Leaf
from strictstream.validation.grounding.numbers import find_amounts
from strictstream.validation.runner import CheckContext, run_search

_SETTLEMENTS = (LineKind.PAYMENT, LineKind.PREVIOUS_BALANCE)
_NOT_DISCOUNTS = (*_SETTLEMENTS, LineKind.WITHHOLDING, LineKind.EARLY_PAYMENT)
_NOT_CHARGES = (LineKind.PREVIOUS_BALANCE, LineKind.WITHHOLDING, LineKind.TAX)
_AMOUNT_DUE = re.compile(r"\b(?:due|pay|payable|paid|balance|outstanding|remaining|after)\b", re.IGNORECASE)
_BALANCE = KeywordPattern(r"\b(?:balance|solde|saldo|restbetrag|restante|reste|amount due)\b")
_SETTLEMENT_FIELDS = {"paid", "prepaid", "prepayment", "prepayments", "payments", "deposit", "advance", "previous"}
_MAX_OCCURRENCES = 20
_split_field_name = cache(split_name)


class SettlementCheck:
    """Reports amounts that add up only because a payment was taken for part of the price."""

    async def find_problems(self, prediction: Prediction, context: CheckContext) -> list[Problem]:
        if not context.grounding or context.task.domain is not COMMERCE:
            return []
        return await run_search(context.task, lambda: list(_iter_problems(context.alignment)))


def _iter_problems(alignment: Alignment) -> Iterator[Problem]:
    mentions = alignment.search.mentions
    leaves = [(leaf, _split_field_name(leaf.field.name)) for leaf in alignment.top.leaves]
    # A schema that has a field for payments defines for itself what its total is.
    has_settlement_field = any(not _SETTLEMENT_FIELDS.isdisjoint(words) for _, words in leaves)
    for leaf, words in leaves:
        if not isinstance(value := leaf.value, Decimal) or leaf.pointer not in alignment.spans:
            continue
        if words in (["discount"], ["discount", "amount"], ["discount", "total"], ["total", "discount"]):
            yield from _check_label(mentions, leaf, value, _NOT_DISCOUNTS)
        elif leaf.role.charge:
            # A deposit that is added, as for a container, is a charge.
            yield from _check_label(mentions, leaf, value, _NOT_CHARGES if value > 0 else _NOT_DISCOUNTS)
        elif _is_total(leaf, words) and not has_settlement_field:
            yield from _check_total(mentions, leaf, value)


def _is_total(leaf: Leaf, words: list[str]) -> bool:
    is_named = "total" in words and set(words) <= {"total", "amount", "grand", "invoice", "gross"}
    return is_named and not _AMOUNT_DUE.search(leaf.field.description)


def _check_label(
    mentions: EntityIndex, leaf: Leaf, value: Decimal, excluded: tuple[LineKind, ...]
) -> Iterator[Problem]:
    """Report `value` if it is printed under an excluded label and never under the field's own."""
    own_kind = LineKind.CHARGE if leaf.role.charge else LineKind.DISCOUNT
    found = islice(find_amounts(mentions, value, 0, len(mentions.folded)), _MAX_OCCURRENCES) if value else ()
    positions = [amount.start for amount in found if abs(value) in map(abs, amount.candidates)]

    def find_line(lines: list[SummaryLine], *kinds: LineKind) -> SummaryLine | None:
        found = (line for line in lines if line.kind in kinds and any(line.start <= at < line.end for at in positions))
        return next(found, None)

    wrong = find_line(read_summary_lines(mentions, build_label_pattern(*excluded)), *excluded) if positions else None
    if wrong and not find_line(read_summary_lines(mentions), own_kind):
        message = f"{value} is printed as {wrong.kind.value}, not as {own_kind.value}: {_quote_line(mentions, wrong)}."
        yield Problem(Reason.VALIDATION, message, leaf.pointer)


def _check_total(mentions: EntityIndex, leaf: Leaf, total: Decimal) -> Iterator[Problem]:
    """Report `total` if it is what remains of an earlier total after the settlement lines between the two."""
    has_settlement = any(line.amount for line in read_summary_lines(mentions, build_label_pattern(*_SETTLEMENTS)))
    if not has_settlement and all(line.amount != total for line in read_summary_lines(mentions, _BALANCE)):
        return
    text, lines = mentions.folded, read_summary_lines(mentions)
    totals = [(index, line) for index, line in enumerate(lines) if line.kind is LineKind.TOTAL and line.amount]
    for index, earlier in totals:
        if earlier.amount == total:
            return
        remainder = earlier.amount or Decimal(0)
        following = lines[index + 1] if index + 1 < len(lines) else None
        is_final = not SUBTOTAL.search(text, earlier.start, earlier.end) and remainder > total
        # Whatever an unknown label deducts between the total and the balance is a payment.
        if (
            is_final
            and following
            and following.amount == total
            and _BALANCE.search(text, following.start, following.end)
        ):
            message = f"{total} is the balance that remains of {_quote_line(mentions, earlier)}, not the total."
            yield Problem(Reason.VALIDATION, message, leaf.pointer)
            return
        for line in lines[index + 1 :]:
            if line.amount and line.kind in _SETTLEMENTS:
                remainder += -abs(line.amount) if line.kind is LineKind.PAYMENT else line.amount
                if remainder == total:
                    message = f"{total} is the amount still due after {_quote_line(mentions, line)}, not the total."
                    yield Problem(Reason.VALIDATION, message, leaf.pointer)
                    return
            elif (
                line.amount
                and line.kind in (LineKind.TAX, LineKind.CHARGE, LineKind.DISCOUNT)
                and remainder == earlier.amount
            ):
                break


def _quote_line(mentions: EntityIndex, line: SummaryLine) -> str:
    return f'"{" ".join(mentions.text.content[line.start : line.end].split())[:120]}"'
