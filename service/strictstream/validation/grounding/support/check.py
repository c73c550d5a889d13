"""Decides which unprinted values the verifier is asked about, and whether its quote supports them.

The verifier may repeat an invented value, so no rule here relies on its answer.
"""

import re
from datetime import date
from decimal import Decimal

from strictstream.validation.grounding.converters.phrases import NEGATIVE_WORD
from strictstream.validation.grounding.leaves import Leaf
from strictstream.validation.grounding.numbers import find_amounts
from strictstream.validation.grounding.search import retype_leaf
from strictstream.validation.grounding.support.arithmetic import is_money, supports_number
from strictstream.validation.grounding.support.claims import Claim, Quote
from strictstream.validation.grounding.support.dates import supports_date
from strictstream.validation.grounding.support.text import is_prose, reverses_negation, supports_text

_MAX_TEXT_LENGTH = 1000
_MAX_SCREENED_LENGTH = 10_000  # Characters. A longer document has support for most values somewhere.
_CODE = re.compile(r"\S*[0-9@_]\S*|[A-Z./+-]+|\S+\.[a-z]{2,}\S*")  # One token: an identifier, an address or a ticker.


def is_strict(leaf: Leaf) -> bool:
    """Whether the value must be printed, or converted by code, so that no quote can support it."""
    value = _read_value(leaf)
    if leaf.field.is_verbatim or (isinstance(value, str) and len(value) > _MAX_TEXT_LENGTH):
        return True
    is_identifier = leaf.role.identifier and not isinstance(value, date)
    if leaf.is_normalized:
        return is_identifier and leaf.field.unit is None and isinstance(value, str)
    is_payable = leaf.domain.checks_rows and (leaf.in_row or leaf.role.money)
    is_code = isinstance(value, str) and bool(_CODE.fullmatch(value))
    return is_identifier or is_payable or is_code or leaf.currency or leaf.field.name.lower().endswith("_year")


def could_be_supported(claim: Claim, document: Quote) -> bool:
    """False if no quote from `document` can support the value, which saves a request."""
    leaf, value = claim.leaf, _read_value(claim.leaf)
    if leaf.is_normalized or len(document.mentions.folded) > _MAX_SCREENED_LENGTH:
        return True
    if isinstance(value, Decimal):  # The sign of a printed amount is for the rules to read.
        amounts = find_amounts(document.mentions, value, *document.spans[0])
        is_negated = bool(value) and any(-value in amount.candidates for amount in amounts)
        return not (is_negated and is_money(leaf)) or (value < 0 and bool(NEGATIVE_WORD.search(document.folded)))
    if isinstance(value, date):
        return supports_date(value, claim, document)
    return is_prose(value) or supports_text(value, leaf, document)


def is_supported(claim: Claim, quote: Quote) -> bool:
    leaf, value = claim.leaf, _read_value(claim.leaf)
    if isinstance(value, Decimal):
        return supports_number(value, claim, quote)
    if isinstance(value, date):
        return supports_date(value, claim, quote)
    return supports_text(value, leaf, quote) and (leaf.is_normalized or not reverses_negation(value, quote))


def _read_value(leaf: Leaf) -> str | Decimal | date:
    return (retype_leaf(leaf) or leaf).value
