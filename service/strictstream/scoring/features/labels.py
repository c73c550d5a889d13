"""Features from the overlap between a value's printed label and the field's name and description."""

import re
from functools import cache
from typing import NamedTuple

from strictstream.schema.fields import Field
from strictstream.scoring.features.weights import Feature, Features
from strictstream.task.outputs import OutputField, flatten_outputs, list_outputs

_WORD = re.compile(r"[^\W\d_]{2,}")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
_NEGATION = re.compile(r"\b(?:not|never|except|rather than)\b([^.;]*)")
_STOP_WORDS = frozenset("the of to in on at is be or and if as an by for it its that this any only".split())  # noqa: SIM905
_ABBREVIATIONS = {"no": "number", "nr": "number", "num": "number", "amt": "amount", "qty": "quantity"}
_STEM = 6


class FieldTerms(NamedTuple):
    name: frozenset[str]
    described: frozenset[str]
    negated: frozenset[str]  # From a description such as "the price, not the deposit".
    others: frozenset[str]  # The names of the schema's other fields.

    def compute_features(self, label: str) -> Features:
        words = extract_stems(label)
        named = len(words & self.name) / (len(self.name) or 1)
        return {
            Feature.NAMED: named,
            Feature.NAMED_ALONE: named and len(words & (self.name | self.described)) / len(words),
            Feature.DESCRIBED: bool(words & self.described),
            Feature.NEGATED: bool(words & (self.negated | self.others)),
        }


def extract_stems(text: str) -> frozenset[str]:
    return frozenset(_ABBREVIATIONS.get(word, word)[:_STEM] for word in _WORD.findall(text) if word not in _STOP_WORDS)


@cache
def build_field_terms(output: OutputField, root: Field) -> FieldTerms:
    description = output.field.description.lower()
    name = _extract_name_stems(output)
    described = extract_stems(_NEGATION.sub("", description)) - name
    negated = extract_stems(" ".join(_NEGATION.findall(description))) - name - described
    others = frozenset().union(
        *(
            _extract_name_stems(other)
            for other in flatten_outputs(list_outputs(root))
            if other.encoding is output.encoding
        )
    )
    return FieldTerms(name, described, negated, others - name - described)


def _extract_name_stems(output: OutputField) -> frozenset[str]:
    return extract_stems(_CAMEL_CASE_BOUNDARY.sub(" ", " ".join(output.path)).lower())
