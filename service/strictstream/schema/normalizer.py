"""Converts a JSON Schema of any draft to the form that `nodes` defines. Type validation uses the original."""

import json
import re
from functools import reduce
from typing import Any

from strictstream.core.errors import SettingsError
from strictstream.schema.nodes import (
    ANNOTATIONS,
    DERIVED,
    KIND,
    OMITTED,
    RULES,
    Node,
    get_annotations,
    get_json_type,
    is_unconstrained,
    iter_children,
    list_branches,
    resolve_options,
    strip_annotations,
)
from strictstream.schema.references import REFERENCE_KEYWORDS, ReferenceIndex

MAX_NODES = 50_000
MAX_DEPTH = 64

_NUMBER_KEYWORDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_KEYWORDS = {
    "object": ("properties", "required", "additionalProperties", "patternProperties", "minProperties", "maxProperties"),
    "array": ("prefixItems", "items", "minItems", "maxItems", "uniqueItems"),
    "string": ("format", "pattern", "minLength", "maxLength"),
    "number": _NUMBER_KEYWORDS,
    "integer": _NUMBER_KEYWORDS,
    "boolean": (),
    "null": (),
}
_COPIED = {"type", "enum", *ANNOTATIONS}.union(*_KEYWORDS.values())
_UNSUPPORTED = (
    *("not", "if", "then", "else", "contains", "propertyNames", "unevaluatedProperties", "unevaluatedItems"),
    *("dependencies", "dependentRequired", "dependentSchemas"),
)
_RECURSIVE_PREFIX = "recurring_"
_DECIMAL: Node = {"type": "string", "format": "decimal"}
_UNSATISFIABLE: Node = {"anyOf": []}
_TOO_LARGE = f"it has more than {MAX_NODES:,} nodes after $ref expansion"
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"


def normalize_schema(json_schema: dict[str, Any]) -> Node:
    try:
        normalizer = _Normalizer(json_schema)
        root = normalizer.finalize_node(normalizer.resolve_target(json_schema, "root"))
        if normalizer.defs:
            root = {**root, "$defs": normalizer.defs}
        size, depth = _measure_node(root, {})
    except RecursionError:
        raise SettingsError(_TOO_DEEP) from None
    except (AttributeError, TypeError) as error:
        # A draft's metaschema does not validate the keywords of other drafts.
        raise SettingsError(f"a keyword of another draft has a value of the wrong type ({error})") from None
    if not all(resolve_options(body, normalizer.defs) for body in normalizer.defs.values()):
        raise SettingsError("a $ref resolves only to itself")
    if size > MAX_NODES or depth > MAX_DEPTH:
        raise SettingsError(_TOO_LARGE if size > MAX_NODES else _TOO_DEEP)
    if _is_unsatisfiable(root):
        raise SettingsError("no value can satisfy it")
    return root


class _Normalizer:
    """`read_node` returns intermediate nodes, with any number of types; `finalize_node` normalizes them."""

    def __init__(self, document: dict[str, Any]) -> None:
        self.defs: dict[str, Node] = {}
        self._references = ReferenceIndex(document)
        self._nodes: dict[int, Node | None] = {}  # None while in progress, to detect recursion.
        self._recursive_names: dict[int, str] = {}
        self._merge_count = 0

    def resolve_target(self, target: Any, name: str) -> Node:
        key = id(target)
        if key not in self._nodes:
            self._nodes[key] = None
            self._nodes[key] = self.read_node(target)
        if name.startswith(_RECURSIVE_PREFIX):
            self._assign_name(key, name)
        if key in self._recursive_names and (body := self._nodes[key]) is not None:
            self.defs[self._recursive_names[key]] = self.finalize_node(body)
        # An already normalized schema keeps its `$ref` and is not unrolled again.
        if (cached := self._nodes[key]) is not None and not name.startswith(_RECURSIVE_PREFIX):
            return cached
        return {"$ref": f"#/$defs/{self._assign_name(key, name)}"}

    def _assign_name(self, key: int, name: str) -> str:
        name = _RECURSIVE_PREFIX + re.sub(r"[^A-Za-z0-9_]", "", name.removeprefix(_RECURSIVE_PREFIX))
        taken = name in self._recursive_names.values()
        return self._recursive_names.setdefault(key, f"{name}_{len(self._recursive_names)}" if taken else name)

    def read_node(self, source: Any) -> Node:
        if not isinstance(source, dict):
            return {} if source else _UNSATISFIABLE
        parts = [self._read_keywords(source)]
        for keyword in REFERENCE_KEYWORDS:
            if isinstance(reference := source.get(keyword), str):
                target = self._references.resolve_reference(source, reference)
                parts.append(self.resolve_target(target, reference.rpartition("/")[2].strip("#") or "root"))
        parts += map(self.read_node, source.get("allOf", ()))
        for keyword in ("anyOf", "oneOf"):
            if keyword in source:
                omitted = {OMITTED: ["oneOf"]} if keyword == "oneOf" else {}
                parts.append({"anyOf": [self.read_node(branch) for branch in source[keyword]], **omitted})
        return reduce(self._merge_nodes, parts)

    def _read_keywords(self, source: dict[str, Any]) -> Node:
        node = {keyword: value for keyword, value in source.items() if keyword in _COPIED}
        if not isinstance(node.get(RULES, []), list):
            raise SettingsError(f"{RULES} must be a list")
        if node.get(KIND) == "generated":
            node[DERIVED] = True
        if "const" in source:
            node["enum"] = [source["const"]]
        for exclusive, inclusive in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            # In draft 4 these keywords are booleans.
            if isinstance(node.get(exclusive), bool) and node.pop(exclusive) and inclusive in node:
                node[exclusive] = node.pop(inclusive)
        if isinstance(node.get("items"), list):
            node["prefixItems"], node["items"] = node["items"], source.get("additionalItems", True)
        for keyword in ("properties", "patternProperties"):
            if keyword in node:
                node[keyword] = {name: self._normalize_node(member) for name, member in node[keyword].items()}
        if "prefixItems" in node:
            node["prefixItems"] = [self._normalize_node(member) for member in node["prefixItems"]]
        for keyword in ("items", "additionalProperties"):
            if keyword in node:
                node[keyword] = self._normalize_node(node[keyword])
        if unsupported := [keyword for keyword in _UNSUPPORTED if keyword in source]:
            if any(f'"{RULES}"' in json.dumps(source[keyword]) for keyword in unsupported):
                raise SettingsError(f"{RULES} is not allowed under {' or '.join(unsupported)}: move it to the object")
            node[OMITTED] = [*node.get(OMITTED, ()), *unsupported]
        return node

    def _normalize_node(self, source: Any) -> Node:
        return self.finalize_node(self.read_node(source))

    def _merge_nodes(self, first: Node, second: Node) -> Node:
        """Return the intersection of two nodes, or a superset with the dropped keywords listed in `OMITTED`."""
        self._merge_count += 1
        if self._merge_count > MAX_NODES:
            raise SettingsError(_TOO_LARGE)
        annotations = get_annotations(second) | get_annotations(first)
        for keyword in (RULES, OMITTED):
            if keyword in first and keyword in second:
                annotations[keyword] = first[keyword] + [new for new in second[keyword] if new not in first[keyword]]
        first, second = strip_annotations(first), strip_annotations(second)
        if not first or not second:
            merged = first or second
        elif _is_unsatisfiable(first) or _is_unsatisfiable(second):
            merged = _UNSATISFIABLE
        elif "$ref" in first or "$ref" in second:
            merged = {"$ref": first.get("$ref") or second["$ref"], OMITTED: ["allOf"]}
        elif "anyOf" in first or "anyOf" in second:
            merged = self._merge_union(*((first, second) if "anyOf" in first else (second, first)))
        else:
            merged = self._merge_keywords(first, second)
        if OMITTED in merged:
            annotations[OMITTED] = [*annotations.get(OMITTED, ()), *merged[OMITTED]]
        return merged | annotations

    def _merge_union(self, union: Node, other: Node) -> Node:
        if not other.get("properties") or any(RULES in branch for branch in union["anyOf"]):
            return {"anyOf": [self._merge_nodes(branch, other) for branch in union["anyOf"]]}
        # An object with variants stays one object, with the variants' properties as optional ones.
        variants: dict[str, list[Node]] = {}
        if not _is_unsatisfiable(other.get("additionalProperties")) or other.get("patternProperties"):
            for branch in list_branches(self.finalize_node(union)):
                for name, member in branch.get("properties", {}).items():
                    variants.setdefault(name, []).append(member)
        added = {
            name: self.finalize_node({"anyOf": members})
            for name, members in variants.items()
            if is_unconstrained(other["properties"].get(name, {}))
        }
        return {**other, "properties": other["properties"] | added, OMITTED: ["anyOf"]}

    def _merge_keywords(self, first: Node, second: Node) -> Node:
        merged = second | first
        for keyword in first.keys() & second.keys():
            left, right = first[keyword], second[keyword]
            if keyword == "type":
                merged[keyword] = [kind for kind in _expand_types(left) if kind in _expand_types(right)]
            elif keyword == "enum":
                merged[keyword] = [value for value in left if value in right]
            elif keyword == "required":
                merged[keyword] = list(dict.fromkeys(left + right))
            elif keyword in ("items", "additionalProperties"):
                merged[keyword] = self._merge_subschemas(left, right)
            elif keyword == "properties":
                both = {name: self._merge_subschemas(left[name], right[name]) for name in left if name in right}
                merged[keyword] = left | right | both
            elif keyword.startswith(("min", "exclusiveMin")):
                merged[keyword] = max(left, right)
            elif keyword.startswith(("max", "exclusiveMax")):
                merged[keyword] = min(left, right)
            elif left != right:
                merged[OMITTED] = ["allOf"]
        for side in (first, second):
            if _is_unsatisfiable(side.get("additionalProperties")) and "patternProperties" not in side:
                allowed = side.get("properties", {})
                merged["properties"] = {k: v for k, v in merged.get("properties", {}).items() if k in allowed}
        return merged

    def _merge_subschemas(self, *pair: Any) -> Node:
        return self.finalize_node(self._merge_nodes(*(_UNSATISFIABLE if node is False else node for node in pair)))

    def finalize_node(self, node: Node) -> Node:
        if "$ref" in node:
            return node
        if "anyOf" in node:
            members = [self.finalize_node(branch) for branch in node["anyOf"]]
        else:
            members = [_restrict_type(node, kind) for kind in _infer_types(node)] if strip_annotations(node) else [{}]
        flat: list[Node] = []
        for member in members:
            inner = [member]
            if "anyOf" in member:
                inner = [self._merge_nodes(get_annotations(member), branch) for branch in member["anyOf"]]
            flat += [branch for branch in inner if len(flat) > 100 or branch not in flat]
        flat, annotations = _as_decimal(flat), get_annotations(node)
        if any(map(is_unconstrained, flat)):
            return annotations
        return self._merge_nodes(annotations, flat[0]) if len(flat) == 1 else {"anyOf": flat, **annotations}


def _infer_types(node: Node) -> list[str]:
    if "enum" in node:
        value_types = dict.fromkeys(get_json_type(value) for value in node["enum"])
        allowed = _expand_types(node.get("type", list(value_types)))
        kinds = [kind for kind in value_types if kind in allowed]
    elif "type" in node:
        kinds = [node["type"]] if isinstance(node["type"], str) else node["type"]
    else:
        kinds = [kind for kind, keywords in _KEYWORDS.items() if node.keys() & keywords]
    return [kind for kind in kinds if kind != "integer" or "number" not in kinds]


def _restrict_type(node: Node, kind: str) -> Node:
    if "enum" in node and kind != "null":
        return {"type": kind, "enum": [value for value in node["enum"] if get_json_type(value) in _expand_types(kind)]}
    typed: Node = {"type": kind} | {keyword: node[keyword] for keyword in _KEYWORDS[kind] if keyword in node}
    if typed.get("uniqueItems") is False:
        del typed["uniqueItems"]
    if kind == "array" and _is_unsatisfiable(typed.get("items")):
        del typed["items"]
        typed["maxItems"] = len(typed.get("prefixItems", ()))
    if kind == "object":
        additional = typed.get("additionalProperties", {})
        closed = _is_unsatisfiable(additional)
        properties, required = dict(typed.get("properties", {})), typed.get("required", ())
        properties |= {name: {} if closed else additional for name in required if name not in properties}
        if any(_is_unsatisfiable(properties[name]) for name in required):
            return _UNSATISFIABLE
        typed["properties"] = _drop_unsatisfiable(properties)
        if "patternProperties" in typed:
            typed["patternProperties"] = _drop_unsatisfiable(typed["patternProperties"])
        if closed:
            typed["additionalProperties"] = False
    return typed


def _as_decimal(members: list[Node]) -> list[Node]:
    """Replace Pydantic's export of Decimal, a union of number and numeric string, with one decimal node."""
    decimals = [m for m in members if m.get("pattern", "").startswith("^(?!^[-+.]*$)") or m == _DECIMAL]
    if not decimals:
        return members
    rest = [member for member in members if member not in decimals and member.get("type") != "number"]
    return [_DECIMAL, *rest]


def _expand_types(kinds: str | list[str]) -> list[str]:
    kinds = [kinds] if isinstance(kinds, str) else kinds
    return [*kinds, "integer"] if "number" in kinds else kinds


def _is_unsatisfiable(node: Any) -> bool:
    return node is False or (node is not None and node.get("anyOf") == [])


def _drop_unsatisfiable(members: dict[str, Node]) -> dict[str, Node]:
    return {name: member for name, member in members.items() if not _is_unsatisfiable(member)}


def _measure_node(node: Node, cached: dict[int, tuple[int, int]]) -> tuple[int, int]:
    if id(node) not in cached:
        inner = [_measure_node(member, cached) for _, member in iter_children(node)]
        depth = max((depth for _, depth in inner), default=0)
        cached[id(node)] = (1 + sum(size for size, _ in inner), depth + ("anyOf" not in node))
    return cached[id(node)]
