"""Finds the documents of a record that another one already charges for: re-billed expenses, and unmerged copies."""

import re
from collections.abc import Sequence

from strictstream.domains.commerce.profiles import Profile

_EXPENSE = re.compile(
    r"\b(?:expenses?|disbursements?|reimburs\w+|re-?(?:bill|charg)ed|out[ -]of[ -]pocket|pass[ -]through|at cost|"
    r"(?:attached|enclosed|see|per) receipts?|receipts? (?:attached|enclosed)|débours|refactur\w+|note de frais|"
    r"suplidos?|reembolso|rimborso|onkosten|doorbelast\w*|utlägg|udlæg)\b|auslage|spesen|reisekosten|weiterbe(?:r|l)|立替"
)
_EARLIER_BALANCE = re.compile(
    r"\b(?:(?:previous|prior|outstanding|opening|unpaid|overdue|past due) (?:balance|invoices?|amount)|arrears|"
    r"(?:brought|balance) forward|solde (?:antérieur|précédent)|saldo (?:anterior|precedente))\b|saldovortrag|rückstand"
)


def find_covering_indexes(profiles: Sequence[Profile]) -> list[int | None]:
    """For each profile, return the index of another whose total may include it. Two never cover each other."""
    bills = [(index, profile) for index, profile in enumerate(profiles) if not profile.is_other_type]
    covering: list[int | None] = [None] * len(profiles)
    for index, profile in reversed(bills):
        matches = (
            other_index
            for other_index, other in bills
            if other_index != index and covering[other_index] != index and _may_cover(other, profile)
        )
        covering[index] = next(matches, None)
    return covering


def _may_cover(bill: Profile, other: Profile) -> bool:
    if bill.is_credit != other.is_credit or bill.total is None:
        return False
    if bill.total == other.total:
        return _may_repeat(bill, other)
    if bill.is_paid_at_till:
        return False
    # A net amount is re-billed only within a larger total. The total may be quoted in another currency.
    has_amount = other.total in bill.amounts or any(
        amount < bill.total and amount in bill.amounts for amount in other.payable_amounts
    )
    if bill.has_same_issuer(other):  # Equal prices are usual.
        return has_amount and (bill.cites_number(other) or bool(_EARLIER_BALANCE.search(bill.text)))
    if has_amount and (bill.is_invoice or not other.is_invoice):
        return True
    # A sum of several receipts, a markup or a conversion changes the amount.
    return _lists_expenses(bill, other) and (other.is_receipt or _mentions_document(bill, other))


def _may_repeat(bill: Profile, other: Profile) -> bool:
    """Whether `other`, which has the total of `bill`, may be its copy, its proof of payment or its only expense."""
    if bill.is_receipt != other.is_receipt:
        return other.is_receipt
    if not (bill.number and other.number) and bill.shares_timestamp(other):
        return True
    if bill.has_same_issuer(other):
        return bill.cites_number(other) and bill.number != other.number
    return _mentions_document(bill, other) or _lists_expenses(bill, other)


def _lists_expenses(bill: Profile, other: Profile) -> bool:
    return not bill.is_receipt and bool(_EXPENSE.search(bill.text)) and not _EXPENSE.search(other.text)


def _mentions_document(bill: Profile, other: Profile) -> bool:
    return (bill.cites_number(other) and bill.number != other.number) or (
        bill.cites_issuer(other) and not other.cites_issuer(bill)
    )
