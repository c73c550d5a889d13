"""A domain's lexicon: the labels under which documents print each concept, in any number of languages."""

import re
import tomllib
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from strictstream.text.words import stem_phrase

Phrase = frozenset[str]  # Stems, in any order.


class ValueType(StrEnum):
    """Labels are compared only between values of one type."""

    NUMBER = "number"
    DATE = "date"
    TEXT = "text"


@dataclass(slots=True)
class Concept:
    name: str
    type: ValueType
    labels: set[Phrase] = field(default_factory=set)
    field_names: set[Phrase] = field(default_factory=set)  # Denote the concept in a schema, but not in a document.
    accepts: tuple[str, ...] = ()  # Concepts whose labels are weak evidence for this one.
    absorbs: tuple[str, ...] = ()  # Concepts that count as this one if the schema has no field for them.
    generic: bool = False  # Its labels are also printed for other concepts, as "Total" and "Date" are.
    default: str = ""  # For a generic concept: the one that a field of this name holds.
    party: bool = False  # Its label may be the heading of a block.
    issuer: bool = False  # Often printed as a letterhead, with no label.
    identifier: bool = False
    adjustment: bool = False  # May be printed for information, when the other amounts already include it.


@dataclass(frozen=True, eq=False)
class Lexicon:
    """Loads `concepts.toml` and one file per language from `directory`, on first use."""

    directory: Path | None = None

    @cached_property
    def concepts(self) -> dict[str, Concept]:
        """In order of precedence, which decides between matching labels of equal length."""
        concepts = {}
        for name, table in self._files.get("concepts", {}).items():
            options = table | {"type": ValueType(table["type"]), "field_names": _parse(table.get("field_names", ""))}
            concepts[name] = Concept(name, **options)
        for language in self._languages:
            for name, phrases in language["labels"].items():
                concepts[name].labels |= _parse(phrases)
        return concepts

    @cached_property
    def filler(self) -> Phrase:
        """Stems that do not change a label's meaning."""
        return stem_phrase(" ".join(language["filler"] for language in self._languages))

    @cached_property
    def legal_form(self) -> re.Pattern[str]:
        """Matches a company's legal form, such as ` ltd`, in folded text."""
        return re.compile(rf" (?:{self._join_words('legal_forms')})(?![\w-])")

    @cached_property
    def street_word(self) -> re.Pattern[str]:
        """Matches a word such as `road`, or the end of a compound such as `hauptstraße`, in folded text."""
        return re.compile(rf"(?:\b|(?=[^\W\d]{{5}}|weg|str))(?:{self._join_words('street_words')})\b")

    def find_concept(self, name: Phrase, value_type: ValueType) -> Concept | None:
        """Return the concept that a field called `name` holds."""
        concepts = [concept for concept in self.concepts.values() if concept.type is value_type]
        for phrase in (name, name - {"name", "amount", "cent", "valu"}):
            named = [concept for concept in concepts if phrase in concept.field_names]
            if found := named or [concept for concept in concepts if phrase in concept.labels]:
                # A field called "Summe" is the grand total, though that label is also printed for other totals.
                return next((one for one in concepts if found[0].generic and one.name == found[0].default), found[0])
        return None

    def _join_words(self, key: str) -> str:
        words = {word for language in self._languages for word in language[key].split(", ")}
        patterns = (re.escape(word).replace(r"\.", r"\.?") for word in sorted(words, key=len, reverse=True))
        return "|".join(patterns) or "(?!)"

    @cached_property
    def _files(self) -> dict[str, dict[str, Any]]:
        paths = sorted(self.directory.glob("*.toml")) if self.directory else ()
        return {path.stem: tomllib.loads(path.read_text(encoding="utf-8")) for path in paths}

    @property
    def _languages(self) -> list[dict[str, Any]]:
        return [table for name, table in self._files.items() if name != "concepts"]


def _parse(phrases: str) -> set[Phrase]:
    """Parse comma-separated phrases, in which `a|b` is either word."""
    choices = ([word.split("|") for word in phrase.split()] for phrase in phrases.split(","))
    return {stems for words in choices for chosen in product(*words) if (stems := stem_phrase(" ".join(chosen)))}
