"""The normalized form of a JSON Schema, which `normalizer` produces and the rest of this package reads.

A node is one of: a single `type` with its keywords; an `anyOf` of such nodes; a `$ref` into the root's `$defs`, only
for recursion; or none of these, which allows any value. Equal subtrees are shared, so never mutate a node.
"""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from strictstream.core.json_pointer import join_pointer

Node = dict[str, Any]

DERIVED = "x-derived"
KIND = "x-kind"
UNIT = "x-unit"
CURRENCY = "x-currency"
BUSINESS_KEY = "x-business-key"
KEY_QUALIFIER = "qualifier"  # A value of BUSINESS_KEY.
RULES = "x-rules"
DOMAIN = "x-domain"
OMITTED = "x-left-out"  # Source keywords that the normalized form cannot express; only validation checks them.
EXTENSIONS = (DERIVED, KIND, UNIT, CURRENCY, BUSINESS_KEY, RULES, DOMAIN)
ANNOTATIONS = ("description", "default", *EXTENSIONS, OMITTED)

NULL: Node = {"type": "null"}
DECIMAL_PATTERN = r"^-?[0-9]+(\.[0-9]+)?$"

_SCALARS = {"string", "number", "integer", "boolean", "null"}
_JSON_TYPES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    Decimal: "number",
    str: "string",
    list: "array",
    dict: "object",
}


def get_json_type(value: Any) -> str:
    return _JSON_TYPES.get(type(value), "unknown")


def get_annotations(node: Node) -> Node:
    return {key: node[key] for key in ANNOTATIONS if key in node}


def strip_annotations(node: Node) -> Node:
    return {key: value for key, value in node.items() if key not in ANNOTATIONS}


def is_numeric(node: Node) -> bool:
    return node.get("type") in ("number", "integer") or node.get("format") == "decimal"


def list_branches(node: Node) -> list[Node]:
    """Return the non-null members of a union, or `node` itself."""
    return [branch for branch in node.get("anyOf", [node]) if branch.get("type") != "null"]


def is_unconstrained(node: Node) -> bool:
    return not node.keys() & {"type", "anyOf", "$ref"}


def is_nullable(node: Node, defs: dict[str, Node]) -> bool:
    return any(option.get("type", "null") == "null" for option in resolve_options(node, defs))


def make_nullable(node: Node) -> Node:
    if is_unconstrained(node) or node.get("type") == "null":
        return node
    if "anyOf" in node:
        return {**node, "anyOf": [*list_branches(node), NULL]}
    return {"anyOf": [strip_annotations(node), NULL], **get_annotations(node)}


def resolve_options(node: Node, defs: dict[str, Node]) -> list[Node]:
    """Return all members of a union, including null, with `$ref` resolved against `defs`."""
    found, stack, seen = [], [node], set()
    while stack:
        node = stack.pop()
        if "anyOf" in node:
            stack += reversed(node["anyOf"])
        elif "$ref" not in node:
            found.append(node)
        elif node["$ref"] not in seen:
            seen.add(node["$ref"])
            stack.append(defs[node["$ref"].rpartition("/")[2]])
    return found


def resolve_branches(node: Node, defs: dict[str, Node]) -> list[Node]:
    return [option for option in resolve_options(node, defs) if option.get("type") != "null"]


def select_option(candidates: list[Node], value: Any) -> Node:
    """Return the union member that best matches the type and keys of `value`, which may still be invalid."""
    if len(candidates) == 1:
        return candidates[0]
    return max(candidates, key=lambda candidate: _score_option(candidate, value), default={})


def _score_option(node: Node, value: Any) -> tuple[int, ...]:
    kind = get_json_type(value)
    if node.get("type", kind) != kind:
        return (int(is_numeric(node) and kind in ("number", "integer")),)
    if kind != "object":
        return (2, value in node.get("enum", (value,)))
    properties = node.get("properties", {})
    present = {key for key, member in value.items() if member is not None}
    tags = {key: properties[key]["enum"] for key in present if "enum" in properties.get(key, ())}
    unknown, missing = value.keys() - properties.keys(), set(node.get("required", ())) - present
    return (2, -sum(value[key] not in tags[key] for key in tags), -len(unknown), -len(missing))


def iter_children(node: Node, pointer: str = "") -> Iterator[tuple[str, Node]]:
    """Yield each direct child with the JSON Pointer of its values, in which `*` is any index or key."""
    if node.get("type") in _SCALARS:
        return
    for branch in node.get("anyOf", ()):
        yield pointer, branch
    for key, member in (*node.get("properties", {}).items(), *enumerate(node.get("prefixItems", ()))):
        yield join_pointer(pointer, key), member
    for member in (node.get("items"), node.get("additionalProperties"), *node.get("patternProperties", {}).values()):
        if isinstance(member, dict):
            yield f"{pointer}/*", member
    for name, member in node.get("$defs", {}).items():
        yield f"({name})", member


def walk_nodes(node: Node, pointer: str = "") -> Iterator[tuple[str, Node]]:
    """Yield `node` and its descendants in pre-order, with their pointers."""
    stack = [(pointer, node)]
    while stack:
        pointer, node = stack.pop()
        yield pointer, node
        stack += reversed(list(iter_children(node, pointer)))
