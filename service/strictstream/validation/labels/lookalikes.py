"""Finds text of the same form as an unlabelled value: other email addresses, phone numbers, streets or names."""

import re
from collections.abc import Iterator

from strictstream.text.types import Span

_CAPITAL = "A-ZÀ-ÞĄĆČĎĘĚİŁŃŇŐŘŚŞŠŤŮŰŹŻŽА-Я"
_CAPITALIZED = rf"[{_CAPITAL}][\w'’-]{{1,30}}"
_REST_OF_ADDRESS = rf"(?:,? (?:{_CAPITALIZED}|[0-9][\w/-]{{0,9}})){{0,7}}"
# A value has the first form that it matches.
_FORMS = tuple(
    re.compile(pattern)
    for pattern in (
        r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+",
        r"(?<![\w+(])[+(]{0,2}[0-9]{1,4}(?:[ ().-]{1,2}[0-9]{2,8}){1,5}(?<=[0-9]{3})(?![\w.,/-][0-9]|\w)",
        rf"(?<![\w.,])(?:[0-9]{{1,5}},? (?:[a-zé]{{2,9}} ){{0,3}}{_CAPITALIZED}(?: {_CAPITALIZED}){{0,3}}|"
        rf"{_CAPITALIZED} [0-9]{{1,4}}[a-z/0-9]{{0,4}})(?=,){_REST_OF_ADDRESS}",
        rf"\b{_CAPITALIZED}(?: {_CAPITALIZED}){{1,4}}|(?<=[a-z,] ){_CAPITALIZED}",
    )
)
_MAX_NAME_WORDS = 6
_MIN_LENGTH = 3
_MIN_PHONE_LENGTH = 9


def iter_lookalikes(content: str, span: Span, low: int, high: int) -> Iterator[Span]:
    """Yield the spans between `low` and `high` that have the form of `span`. `content` is not folded."""
    value = content[slice(*span)]
    email, phone, address, name = _FORMS
    form: re.Pattern[str] | None
    if "@" in value:
        form = email
    elif phone.fullmatch(value) and len(value) >= _MIN_PHONE_LENGTH:
        form = phone
    elif any(map(str.isdigit, value)):
        form = address if address.search(value) else None
    else:
        form = name if value[:1].isupper() and value.count(" ") < _MAX_NAME_WORDS else None
    for match in form.finditer(content, low, high) if form else ():
        is_label = content.startswith(":", match.end())
        if len(match[0]) >= (_MIN_PHONE_LENGTH if form is phone else _MIN_LENGTH) and not is_label:
            yield match.span()
