"""Shortens a transformed schema without changing what it accepts. Hosted providers bill it as input tokens."""

import json
from collections import Counter
from collections.abc import Callable
from string import ascii_lowercase

from strictstream.schema.nodes import NULL, Node, iter_children

_MIN_SHARED_LENGTH = 64  # Characters. A shorter node costs about as many tokens as a `$ref` to it.


def compact_schema(root: Node, *, type_arrays: bool) -> Node:
    """Move repeated nodes to `$defs`. With `type_arrays`, write a nullable type as `["string", "null"]`."""
    use_counts: Counter[str] = Counter()
    names: dict[str, str] = {}
    shared: dict[str, Node] = {}
    prefix = "_" * max((len(name) - len(name.lstrip("_")) + 1 for name in root.get("$defs", ())), default=0)

    def count_uses(node: Node) -> None:
        key = _serialize_node(node)
        use_counts[key] += 1
        if use_counts[key] == 1:
            for _, inner in iter_children(node):
                count_uses(inner)

    def compact_inline(node: Node) -> Node:
        match node.get("anyOf"):
            case [{"type": str(name), **rest}, null] if type_arrays and null == NULL and rest.keys() <= {"pattern"}:
                merged = node["anyOf"][0] | node | {"type": [name, "null"]}
                return {key: value for key, value in merged.items() if key != "anyOf"}
        return _map_children(node, compact_node)

    def compact_node(node: Node) -> Node:
        key = _serialize_node(node)
        if use_counts[key] < 2 or len(key) < _MIN_SHARED_LENGTH:
            return compact_inline(node)
        if key not in names:
            name = names[key] = prefix + ascii_lowercase[len(names) % len(ascii_lowercase)] * (
                1 + len(names) // len(ascii_lowercase)
            )
            shared[name] = compact_inline(node)
        return {"$ref": f"#/$defs/{names[key]}"}

    count_uses(root)
    compacted = _map_children(root, compact_node)
    return compacted | {"$defs": compacted.get("$defs", {}) | shared} if shared else compacted


def _map_children(node: Node, convert: Callable[[Node], Node]) -> Node:
    result = dict(node)
    if "anyOf" in node:
        result["anyOf"] = [convert(branch) for branch in node["anyOf"]]
    for keyword in ("items", "additionalProperties"):
        if isinstance(node.get(keyword), dict):
            result[keyword] = convert(node[keyword])
    for keyword in ("properties", "$defs"):
        if keyword in node:
            result[keyword] = {name: convert(member) for name, member in node[keyword].items()}
    return result


def _serialize_node(node: Node) -> str:
    return json.dumps(node, separators=(",", ":"), default=str)
