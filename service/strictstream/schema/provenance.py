"""Infers a field's provenance and unit from its type, format, pattern, bounds, name and description.

Only the schema is read, never a value. Without a clear signal a field is extracted, which is the strictest check.
"""

import re
from typing import NamedTuple

from pydantic.alias_generators import to_snake

from strictstream.core.errors import SettingsError
from strictstream.schema import field_terms as terms
from strictstream.schema.fields import MANTISSA, Kind, Provenance
from strictstream.schema.names import split_words
from strictstream.schema.nodes import BUSINESS_KEY, CURRENCY, DERIVED, KIND, UNIT, Node, is_numeric, list_branches

TEXT_UNITS = frozenset({*terms.TEXT_FORMATS.values(), "citation", "passage", "partial_date"})
NUMBER_UNITS = frozenset({*terms.NUMBER_UNITS.values(), "scale"})

_SCHEMA_FORMATS = {"uri": "url", "url": "url", "iri": "url", "duration": "duration", "time": "time", "phone": "phone"}
_DIMENSIONLESS_UNITS = ("cents", "percent", "fraction", "bps", "thousands", "millions", "billions")
_MAX_SCORE = 10  # A bare `score` with a higher maximum is more often a printed result.
_MIN_COMPOUND_HEAD = 9  # Letters. A shorter term at the end of a compound is often a coincidence.
_COMPOUND_HEADS = tuple(term for term in terms.GENERATED_TEXT if len(term) >= _MIN_COMPOUND_HEAD)
_UNIT_INTERVAL = re.compile(
    r"\b(?:between|from|zwischen|entre) 0(?: 0)? \w+ 1\b|(?<![0-9] )\b0(?: 0)? (?:to 1|1)(?: 0)?$"
)
_FRACTION_CUE = re.compile(r"\b(?:fraction|fraccion|frazione|fracao|bruchteil)\b")
_QUOTED = r"""["'`“„‘«] ?([^"'`“”‘’«»]{1,30}?) ?["'`”“’»]"""
_VERB = r"\b(?:use|return|write|put|enter|output|answer|set to|defaults? to|otherwise|else|sonst|sinon)"
_CONDITION = r"(?:if|when|where|for|falls|wenn|si|se|als)\b"
_SENTINEL_PATTERNS = tuple(
    re.compile(pattern)
    for pattern in (
        # In a list of quoted examples, "NA" may be North America.
        rf"""(?:(?<!["'], )["'`“„‘«] ?|{_VERB} |\bor )({terms.NULL_TERMS})(?!\w|["'], ["'])""",
        rf"\b({terms.NULL_TERMS}) {_CONDITION}",
        rf"(?:{_QUOTED}|(?<![\w.])(-1|0)),? {_CONDITION}[^.;,]{{0,25}}?(?:{terms.ABSENCE_TERMS})",
        rf"(?:{terms.ABSENCE_TERMS})[,:]? {_VERB} (?:{_QUOTED}|(-1|0)(?![0-9]|\.[0-9]))",
        r"\b(?:empty string|leave (?:it )?(?:blank|empty))()",
    )
)


class FieldContext(NamedTuple):
    """What a field inherits from its ancestors."""

    mark: Provenance | None = None
    list_node: Node | None = None  # The list of which the field is the item.
    in_row: bool = False
    member_names: frozenset[str] = frozenset()  # Of the object that has the field.

    def has_sibling(self, name: str, keywords: frozenset[str]) -> bool:
        """Whether a field other than `name` has one of `keywords` in its name."""
        return any(not keywords.isdisjoint(split_words(to_snake(other))) for other in self.member_names - {name})


def read_mark(node: Node, name: str) -> Provenance | None:
    if KIND not in node:
        return Provenance.GENERATED if node.get(DERIVED) else Provenance.NORMALIZED if UNIT in node else None
    if node[KIND] not in tuple(Provenance):
        raise SettingsError(f"{KIND} of {name} is {node[KIND]!r}; expected one of {', '.join(Provenance)}")
    return Provenance(node[KIND])


def infer_provenance(name: str, node: Node, kind: Kind, context: FieldContext) -> tuple[Provenance, str | None]:
    """Return the provenance and the unit. `context.mark` includes the field's own mark."""
    mark = context.mark
    if mark in (Provenance.GENERATED, Provenance.EXTRACTED):
        return mark, None
    if kind in (Kind.OBJECT, Kind.LIST, Kind.CHOICE, Kind.BOOLEAN) or node.get(CURRENCY):
        return Provenance.EXTRACTED, None
    annotated = (context.list_node or {}) | node
    numeric = any(map(is_numeric, list_branches(node)))
    if UNIT in annotated:
        return Provenance.NORMALIZED, _parse_unit_mark(annotated[UNIT], name, numeric)
    words = split_words(to_snake(name).replace("follow_up", "followup"))
    description = " ".join(split_words(annotated.get("description", "")))
    is_copied = bool(terms.COPY_CUE.search(description))
    has_cue = kind is Kind.TEXT and (
        terms.OPTION_LIST.fullmatch(annotated.get("description", ""))
        or (not context.in_row and terms.COMPOSITION_CUE.search(description))
        or (_find_head(words) in terms.PASSAGES and terms.QUESTION_CUE.match(description) and not context.in_row)
    )
    has_cue = has_cue or any(
        pattern.fullmatch(" ".join(words)) and context.has_sibling(name, siblings) and not context.in_row
        for pattern, siblings in terms.GENERATED_BESIDE
    )
    is_composed = has_cue and "pattern" not in node and _find_head(words) not in terms.COPIED
    if not mark and not is_copied and (is_composed or _is_generated(words, description, node, kind, numeric)):
        return Provenance.GENERATED, None
    if kind in (Kind.DATE, Kind.DATETIME, Kind.ANY) and _is_period_bound(words, kind):
        return Provenance.NORMALIZED, "partial_date"
    if numeric:
        unit = _infer_number_unit(words, description, node)
    else:
        unit = None if is_copied or kind in (Kind.DATE, Kind.DATETIME) else _infer_format(words, description, node)
    if unit == "passage" and context.in_row and context.list_node is None and _find_head(words) != "task":
        is_prose = _find_head(words) in terms.PASSAGES and context.has_sibling(name, terms.ROW_TITLES)
        unit = unit if is_prose else None  # Otherwise it identifies the row.
    is_deduced = terms.COUNT_NAME.fullmatch(" ".join(words)) if numeric else _find_head(words) in terms.CLASSES
    is_deduced = (is_deduced and not context.in_row) or terms.COMPUTATION_CUE.search(description)
    is_deduced = is_deduced or (kind is Kind.TEXT and _find_head(words) in terms.ABBREVIATED)
    if unit or mark or (is_deduced and not is_copied):
        return Provenance.NORMALIZED, unit
    has_scale_sibling = any(other.lower() in terms.SCALE_SIBLINGS for other in context.member_names)
    return Provenance.EXTRACTED, MANTISSA if numeric and has_scale_sibling else None


def is_verbatim(node: Node, context: FieldContext) -> bool:
    """Whether a value must keep its printed form. A reformatted business key would not match its duplicate."""
    annotated = (context.list_node or {}) | node
    is_copied = terms.COPY_CUE.search(" ".join(split_words(annotated.get("description", ""))))
    return context.mark is Provenance.EXTRACTED or bool(is_copied or annotated.get(BUSINESS_KEY))


def find_sentinels(description: str) -> tuple[str, ...]:
    """Return the lowercase values that `description` defines as "not stated"."""
    matches = (match for pattern in _SENTINEL_PATTERNS for match in pattern.finditer(description.lower()))
    return tuple(sorted({group for match in matches for group in match.groups() if group is not None}))


def _parse_unit_mark(value: object, name: str, numeric: bool) -> str:
    unit = terms.NUMBER_UNITS.get(str(value).lower(), str(value))
    if unit not in (allowed := NUMBER_UNITS if numeric else TEXT_UNITS):
        raise SettingsError(f"{UNIT} of {name} is {value!r}; its type allows {', '.join(sorted(allowed))}")
    return unit


def _find_head(words: list[str], fillers: frozenset[str] = terms.FILLERS) -> str:
    """Return the head noun of an English or German name: `summary` in `short_summary_of_call`."""
    end = next((index for index, word in enumerate(words) if index and word in terms.PREPOSITIONS), len(words))
    end -= end > 1 and words[end - 1] in terms.PARTICIPLES
    return next((word for word in reversed(words[:end]) if word not in fillers and not word.isdigit()), "")


def _is_generated(words: list[str], description: str, node: Node, kind: Kind, numeric: bool) -> bool:
    head = _find_head(words)
    if kind in (Kind.DATE, Kind.DATETIME) or "format" in node or not words:
        return False
    if numeric:
        if head in terms.SCORES:
            is_bounded = node.get("maximum", _MAX_SCORE + 1) <= _MAX_SCORE or _UNIT_INTERVAL.search(description)
            if not terms.SCORE_MODIFIERS.isdisjoint(words) or (is_bounded and words[0] == head != "rating"):
                return True
        is_scale = head in terms.SCORES or ("minimum" in node and node.get("maximum", _MAX_SCORE + 1) <= _MAX_SCORE)
        return head in terms.JUDGEMENTS or (is_scale and bool(terms.GENERATION_CUE.search(description)))
    if terms.GENERATED_NAME.fullmatch(" ".join(words)):
        return "programming" not in description
    if "pattern" in node or head in terms.COPIED:
        return False
    return (
        head in terms.GENERATED_TEXT
        or head.endswith(_COMPOUND_HEADS)
        or words[0] in terms.GENERATED_TEXT_HEAD_FIRST
        or bool(terms.GENERATION_CUE.search(description))
    )


def _is_period_bound(words: list[str], kind: Kind) -> bool:
    is_date = kind is not Kind.ANY or "date" in words
    return is_date and not terms.PERIOD_BOUNDS.isdisjoint(words) and not {"at", "time"} & set(words)


def _infer_format(words: list[str], description: str, node: Node) -> str | None:
    if unit := _SCHEMA_FORMATS.get(node.get("format", "")):
        return unit
    if node.get("pattern", "").startswith(("^\\+", "^[+]")):
        return "phone"
    head = _find_head(words, terms.FILLERS | terms.FORMAT_FILLERS)
    if "programming" not in words and (unit := terms.TEXT_FORMATS.get(head)):
        return unit
    if unit := next((unit for unit, cue in terms.FORMAT_CUES.items() if cue.search(description)), None):
        return unit
    if head in terms.CITATIONS or (head == "references" and re.search(r"\bcit|bibliogr", description)):
        return "citation"
    if (head in terms.PASSAGES or head in terms.CAPTIONS) and terms.COPIED.isdisjoint(words):
        return "passage"
    is_date = head in ("date", "fecha") or head.endswith("datum") or head in terms.PERIOD_BOUNDS
    return "partial_date" if is_date and not terms.PERIOD_BOUNDS.isdisjoint(words) else None


def _infer_number_unit(words: list[str], description: str, node: Node) -> str | None:
    if words in (["scale"], ["multiplier"], ["scale", "factor"]) and re.search("thousand|million|1000", description):
        return "scale"
    if node.get("maximum") == 1 or _UNIT_INTERVAL.search(description) or _FRACTION_CUE.search(description):
        return "fraction"
    if "as a decimal" in description and not {"rate", "percentage", "percent", "ratio"}.isdisjoint(words):
        return "fraction"
    name_words, description_words = (_join_unit_phrases(text).split() for text in (" ".join(words), description))
    return _find_name_unit(name_words) or _find_description_unit(description_words)


def _find_name_unit(words: list[str]) -> str | None:
    # In `price_per_kg` the unit is a denominator, and the value is not a mass.
    words = words[: next((index for index, word in enumerate(words) if word in ("per", "pro", "par", "por")), None)]
    is_money = not terms.MONEY.isdisjoint(words)
    if is_money and words[-1] in terms.MONEY_SCALES:
        return terms.MONEY_SCALES[words[-1]]
    for index, word in reversed(list(enumerate(words))):
        unit = terms.NUMBER_UNITS.get(word)
        if unit in _DIMENSIONLESS_UNITS:
            return unit
        is_counted = index and words[index - 1].isdigit()  # `sales_last_12_months`.
        # A short symbol is a unit only after the first word: not in `m_value` or `sec_number`.
        if unit and not is_money and not is_counted and (index or len(word) > 3 or len(words) == 1 < len(word)):
            return unit
    return None


def _find_description_unit(words: list[str]) -> str | None:
    for previous, word, following in zip(["in", *words], words, [*words[1:], ""], strict=False):
        unit = terms.NUMBER_UNITS.get(word)
        is_named = previous in terms.UNIT_PREPOSITIONS and (len(words) == 1 or word != words[0])
        if unit and is_named and (following != "per" or unit in _DIMENSIONLESS_UNITS):
            return unit
    return None


def _join_unit_phrases(text: str) -> str:
    for pattern, replacement in terms.UNIT_PHRASES:
        text = pattern.sub(replacement, text)
    return text
