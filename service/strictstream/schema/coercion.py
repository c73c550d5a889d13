"""Coerces a model's output to the representation that validation and events use, preserving its values."""

import re
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from typing import Any

from strictstream.schema.nodes import DECIMAL_PATTERN, OMITTED, Node, is_nullable, resolve_branches, select_option

MAX_DIGITS = 38  # The maximum decimal precision of Avro readers and most databases.

Coercer = Callable[[Any], Any]

is_plain_decimal = re.compile(DECIMAL_PATTERN).fullmatch


class CoercionError(Exception):
    """The value at `path` has no exact representation in an event."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.path: list[str | int] = []


def compile_coercer(root: Node) -> Coercer:
    """Return a function that copies data, with decimals as strings and without nulls in non-nullable fields."""
    return _CoercerCompiler(root.get("$defs", {})).compile_node(root)


class _CoercerCompiler:
    def __init__(self, defs: dict[str, Node]) -> None:
        self._defs = defs
        self._compiled: dict[int, tuple[Node, Coercer]] = {}  # Holding the node prevents reuse of its id.

    def compile_node(self, node: Node) -> Coercer:
        if id(node) not in self._compiled:
            self._compiled[id(node)] = node, self._build_coercer(node)
        return self._compiled[id(node)][1]

    def _build_coercer(self, node: Node) -> Coercer:
        candidates = resolve_branches(node, self._defs)
        if len(candidates) != 1 or "$ref" in node or any("$ref" in branch for branch in node.get("anyOf", ())):
            return lambda value: self.compile_node(select_option(candidates or [_ANY], value))(value)
        [node] = candidates
        if node.get("type") == "object":
            return self._compile_object(node)
        if node.get("type") == "array":
            return self._compile_array(node)
        return _FORMAT_COERCERS.get(node.get("format", ""), _coerce_any)

    def _compile_object(self, node: Node) -> Coercer:
        properties = node.get("properties", {})
        members = {name: self.compile_node(member) for name, member in properties.items()}
        non_nullable = {name for name, member in properties.items() if not is_nullable(member, self._defs)}
        coerce_additional = self.compile_node(node.get("additionalProperties") or _ANY)
        patterned = list(node.get("patternProperties", {}).values())
        if len(patterned) == 1 and node.get("additionalProperties") is False:
            coerce_additional = self.compile_node(patterned[0])
        # As in Pydantic, unknown keys are dropped: no check would cover their values.
        drops_unknown_keys = bool(properties) and not node.keys() & _OPEN_OBJECT_KEYWORDS

        def coerce_object(value: Any) -> Any:
            if not isinstance(value, dict):
                return _coerce_any(value)
            result = {}
            for key, member in value.items():
                if drops_unknown_keys and key not in members:
                    continue
                try:
                    if member is not None:
                        result[key] = members.get(key, coerce_additional)(member)
                    elif key not in non_nullable:
                        result[key] = None
                except CoercionError as error:
                    error.path.insert(0, key)
                    raise
            return result

        return coerce_object

    def _compile_array(self, node: Node) -> Coercer:
        prefix_coercers = [self.compile_node(member) for member in node.get("prefixItems", ())]
        coerce_item = self.compile_node(node.get("items", _ANY))

        def coerce_array(value: Any) -> Any:
            if not isinstance(value, list):
                return _coerce_any(value)
            result = []
            for index, member in enumerate(value):
                try:
                    result.append((prefix_coercers[index] if index < len(prefix_coercers) else coerce_item)(member))
                except CoercionError as error:
                    error.path.insert(0, index)
                    raise
            return result

        return coerce_array


def _coerce_any(value: Any) -> Any:
    if isinstance(value, str):
        if not value.isascii() and _has_surrogate(value):
            raise CoercionError("holds half of a Unicode surrogate pair")
    elif isinstance(value, dict):
        return {_coerce_any(key): _coerce_any(member) for key, member in value.items()}
    elif isinstance(value, list):
        return [_coerce_any(member) for member in value]
    elif isinstance(value, (Decimal, float)):
        exact = Decimal(str(value))
        if not exact.is_finite() or Decimal(repr(float(exact))) != exact:
            raise CoercionError("cannot be written exactly as a JSON number; a decimal field would keep every digit")
        return float(exact)
    elif isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise CoercionError("is too large for a JSON integer; a decimal field would keep every digit")
    return value


def _coerce_decimal(value: Any) -> Any:
    if isinstance(value, str) and len(value) <= MAX_DIGITS and is_plain_decimal(value):
        return value
    try:
        number = Decimal(str(value))
    except InvalidOperation, ValueError:
        return _coerce_any(value)
    _, digits, exponent = number.as_tuple()
    if not isinstance(exponent, int) or max(len(digits) + max(exponent, 0), -exponent) > MAX_DIGITS:
        raise CoercionError(f"must be a number of at most {MAX_DIGITS} digits")
    return f"{number:f}"


def _coerce_date(value: Any) -> Any:
    # Pydantic would parse 20260304 as a Unix timestamp.
    if isinstance(value, (int, float, Decimal)) or (isinstance(value, str) and is_plain_decimal(value.strip("+ "))):
        raise CoercionError("must be written as in ISO 8601, such as 2026-03-04")
    return _coerce_any(value)


_has_surrogate = re.compile(r"[\ud800-\udfff]").search
_ANY: Node = {}
_OPEN_OBJECT_KEYWORDS = {"additionalProperties", "patternProperties", OMITTED}
_FORMAT_COERCERS: dict[str, Coercer] = {"decimal": _coerce_decimal, "date": _coerce_date, "date-time": _coerce_date}
