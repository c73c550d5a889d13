"""Binds a field outside the tables to every locator that the samples leave possible."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from strictstream.schema.fields import Field
from strictstream.templates.locators import (
    Body,
    LiteralLocator,
    Locator,
    TextLocator,
    propose_text_locators,
    propose_token_locators,
)
from strictstream.templates.marks import Mark
from strictstream.templates.page import Token, normalize_value
from strictstream.templates.spelling import Spelling
from strictstream.templates.values import Abstention, Alternatives, Category, Path, Values, get_category

_DIGITS = re.compile(r"\d+")


class Example:
    """A parsed sample. It caches what does not depend on the other samples."""

    def __init__(self, body: Body, values: Values, is_reviewed: bool) -> None:
        self.body, self.values, self.is_reviewed = body, values, is_reviewed
        self._locators: dict[Path, list[Locator]] = {}

    def get_target(self, path: Path) -> Any:
        """Return the value at `path` in the form that a locator reads."""
        value = self.values.get(path)
        return normalize_value(value) if isinstance(value, str) else value

    def list_locators(self, path: Path, field: Field) -> list[Locator]:
        if path not in self._locators:
            target = self.get_target(path)
            if get_category(field) is not Category.TEXT:
                self._locators[path] = propose_token_locators(self.body, field, target)
            else:
                self._locators[path] = propose_text_locators(self.body, target) if isinstance(target, str) else []
        return self._locators[path]


class _Rule(NamedTuple):
    """Applies if a trigger is present. Every locator that is right in the rule's samples must then agree."""

    triggers: list[Locator]
    witnesses: list[Locator]
    labels: frozenset[str]  # Those near the value in all of the rule's samples, and in none that come after the rule.
    marks: frozenset[Mark]  # Those of the value in any of the rule's samples.


@dataclass(frozen=True, slots=True)
class Binding:
    """The first applicable rule gives the value: a rounded total where one is printed, and otherwise the total."""

    rules: list[_Rule]
    is_optional: bool
    spelling: Spelling | None  # For text.
    shape: str | None  # What all values of an identifier have in common.
    unexplained: list[Example]  # The samples that no rule covers.

    def read_value(self, body: Body) -> tuple[Any, bool]:
        """Return the value, and whether the samples have its shape and its marks."""
        for triggers, witnesses, labels, marks in self.rules:
            present = [locator for locator in triggers if body.read_value(locator) is not None]
            if not present and not labels.isdisjoint(body.labels):
                raise Abstention("label_without_value")
            if present:
                if self.is_optional and len(present) < len(triggers):
                    raise Abstention("coincidence")  # The missing trigger may be the value's real label.
                trigger = present[0]
                values = {body.read_value(locator) for locator in witnesses} - {None}
                if len(values) > 1:
                    return Alternatives(values), True
                if self.spelling and isinstance(trigger, TextLocator | LiteralLocator):
                    value = self.spelling.render_text(trigger.read_text(body) or ())
                elif isinstance(value := values.pop(), str):
                    raise Abstention("unreadable")
                return value, self._has_usual_shape(value) and all(body.list_marks(one) <= marks for one in present)
        if not self.is_optional:
            raise Abstention("missing")
        return None, True

    def _has_usual_shape(self, value: Any) -> bool:
        return self.shape is None or not isinstance(value, str) or _DIGITS.sub("9", value) == self.shape


def learn_binding(path: Path, field: Field, examples: Sequence[Example]) -> Binding:
    targets = {example: example.get_target(path) for example in examples}
    remaining = {example for example in examples if targets[example] is not None}
    is_optional = len(remaining) < len(examples)
    candidates = dict.fromkeys(
        locator for example in examples if example in remaining for locator in example.list_locators(path, field)
    )
    is_text = get_category(field) is Category.TEXT
    texts = {target for target in targets.values() if is_text and isinstance(target, str)}
    if len(texts) == 1 and min(texts):
        candidates[LiteralLocator(min(texts))] = None
    right: dict[Locator, set[Example]] = {locator: set() for locator in candidates}
    wrong: dict[Locator, set[Example]] = {locator: set() for locator in candidates}
    for example, target in targets.items():
        for locator in candidates:
            if (value := example.body.read_value(locator)) is not None:
                (right if value == target else wrong)[locator].add(example)
    # An earlier rule excuses an error on a model's answer, but never on a null or a correction.
    permanent = {example for example in examples if example.is_reviewed or targets[example] is None}
    unrefuted = [locator for locator in candidates if right[locator] and not wrong[locator]]
    rules, spelling = [], Spelling() if is_text else None
    while usable := [
        locator
        for locator in candidates
        if right[locator] & remaining and wrong[locator].isdisjoint(remaining) and wrong[locator].isdisjoint(permanent)
    ]:
        covered = max((right[locator] & remaining for locator in usable), key=len)
        witnesses = _drop_redundant([locator for locator in candidates if right[locator] >= covered], usable, covered)
        triggers = [locator for locator in witnesses if locator in usable]
        strong = [locator for locator in unrefuted if not locator.is_weak and locator not in witnesses]
        later = [example for example in examples if targets[example] is None or example in remaining - covered]
        marks = frozenset(mark for example in covered for one in triggers for mark in example.body.list_marks(one))
        rules.append(_Rule(triggers, witnesses + strong, _find_exclusive_labels(triggers[0], covered, later), marks))
        remaining -= covered
        if spelling and isinstance(first := triggers[0], TextLocator | LiteralLocator):
            for example in (example for example in examples if example in covered):
                spelling.add_example(first.read_text(example.body) or (), example.values[path])
    shapes = {_DIGITS.sub("9", example.values[path]) for example in examples if is_text and targets[example] in texts}
    shape = shapes.pop() if len(shapes) == 1 and len(texts) > 1 else None
    return Binding(rules, is_optional, spelling, shape, list(remaining))


def _find_exclusive_labels(locator: Locator, covered: set[Example], others: list[Example]) -> frozenset[str]:
    labels = [
        example.body.list_labels_near(token)
        for example in (covered if others else ())
        if isinstance(token := locator.find_source(example.body), Token)
    ]
    return frozenset(set.intersection(*labels) if labels else ()).difference(*(one.body.labels for one in others))


def _drop_redundant(locators: list[Locator], usable: list[Locator], examples: set[Example]) -> list[Locator]:
    """Drop a locator that depends on a position, if one with a label reads the same token in every example."""
    sources = {locator: tuple(locator.find_source(example.body) for example in examples) for locator in locators}
    labelled = {sources[locator] for locator in usable if locator in sources and not locator.is_weak}
    return [locator for locator in locators if not (locator.is_weak and sources[locator] in labelled)]
