"""Removes a registration, tax or phone number that a model copied along with a party's name or an address."""

import re
from functools import cache
from typing import Any

from strictstream.core.json_pointer import resolve_pointer, split_pointer
from strictstream.schema.fields import Field
from strictstream.task.lexicon import Lexicon, ValueType
from strictstream.text.words import stem_phrase
from strictstream.validation.labels.vocabulary import LabelledField, build_vocabulary

_MAX_VALUE_LENGTH = 400
_BRACKETED = r"\((?=[^()]*[0-9]{5})[^()]{5,40}\)"
_NUMBER_AFTER_NAME = re.compile(rf"[\s,]*{_BRACKETED}\Z")
# A postcode may be bracketed too, but it has no letter after five digits.
_NUMBER_BEFORE_ADDRESS = re.compile(rf"\A(?=\([^()]*[0-9]{{5}}[- ]?[A-Z]\)){_BRACKETED}[\s,]*")
_LABELLED_NUMBER = re.compile(r"\s*[,;(\n][\s(]*([^\W\d][^\d,;()\n]{1,24})(?:[ +./-]*[0-9]){7,}-?[A-Z]?\)?\Z")


def trim_identifiers(root: Field, data: Any, lexicon: Lexicon) -> None:
    """Edit `data` in place. A domain without a lexicon has no party fields, so its values are unchanged."""
    for field in _list_trimmable_fields(root, lexicon):
        parent = resolve_pointer(data, field.pointer.rpartition("/")[0])
        name = split_pointer(field.pointer)[-1]
        if isinstance(parent, dict) and isinstance(value := parent.get(name), str) and len(value) <= _MAX_VALUE_LENGTH:
            while (match := _LABELLED_NUMBER.search(value)) and _is_identifier_label(match[1], lexicon):
                value = value[: match.start()]
            pattern = _NUMBER_AFTER_NAME if field.is_party_name else _NUMBER_BEFORE_ADDRESS
            parent[name] = pattern.sub("", value) or parent[name]


@cache
def _list_trimmable_fields(root: Field, lexicon: Lexicon) -> tuple[LabelledField, ...]:
    """A field whose description mentions a number may ask for one."""
    return tuple(
        field
        for field in (build_vocabulary(root, lexicon).fields if lexicon.concepts else ())
        if (field.is_party_name or "address" in field.stems) and "number" not in stem_phrase(field.field.description)
    )


def _is_identifier_label(label: str, lexicon: Lexicon) -> bool:
    stems = stem_phrase(label)
    concepts = (one for one in lexicon.concepts.values() if one.type is ValueType.TEXT and one.identifier)
    return any(phrase <= stems for concept in concepts for phrase in concept.labels)
