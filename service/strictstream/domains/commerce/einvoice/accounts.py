"""Compares an e-invoice's payee account with the IBANs on its visible page."""

import re
from collections.abc import Collection, Iterator

from strictstream.text.types import Span

_IBAN = re.compile(r"(?<![A-Z0-9])[A-Z]{2}[0-9]{2}(?=((?:[ \xa0]?[A-Z0-9]){11,30}))")


def compact_account(text: str) -> str:
    return re.sub(r"[\W_]+", "", text).upper()


def iter_other_ibans(content: str, known_accounts: Collection[str]) -> Iterator[Span]:
    """Yield the valid IBANs in `content` that are not in `known_accounts`."""
    from stdnum import iban

    for match in _IBAN.finditer(content):
        for end in range(match.end(1), match.end() + 10, -1):  # The match may extend into the next word.
            if iban.is_valid(account := compact_account(content[match.start() : end]), check_country=False):
                if account not in known_accounts:
                    yield match.start(), end
                break
