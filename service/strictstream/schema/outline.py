"""Renders a schema for a prompt: one line per field, with each repeated type defined once."""

import json
from collections import Counter
from typing import NamedTuple

from strictstream.schema.model_view import is_printed_date, unwrap_nullable
from strictstream.schema.nodes import CURRENCY, UNIT, Node, is_unconstrained, iter_children, list_branches

_MIN_SHARED_LENGTH = 60  # Characters. A shorter type costs fewer tokens inline than as a definition.
_FORMAT_NAMES = {"decimal": "decimal", "date": "YYYY-MM-DD", "date-time": "ISO 8601 date and time"}
_CONSTRAINTS = (
    *("pattern", "minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf"),
    *("maxLength", "minItems", "maxItems", "uniqueItems"),
)


class _TypeText(NamedTuple):
    inline: str
    lines: tuple[str, ...] = ()  # The members of an object or union, below the field's line.


def render_outline(normalized: Node) -> list[str]:
    """Return the lines that describe the root's fields, followed by the definitions that they refer to."""
    return _OutlineRenderer(normalized).render_root()


class _OutlineRenderer:
    def __init__(self, root: Node) -> None:
        self._root = root
        self._use_counts: Counter[str] = Counter()
        self._names: dict[str, str] = {}
        self._definitions: list[str] = []
        self._count_uses(root)

    def render_root(self) -> list[str]:
        root = self._render_inline(unwrap_nullable(self._root), in_tree=True)
        lines = list(root.lines) if root.inline == "object" and root.lines else _format_entry("The answer", root, "")
        for name, node in self._root.get("$defs", {}).items():
            definition = self._render_type(node, in_tree=False)
            self._definitions += _format_entry(f"Type {name}", definition, node.get("description", ""))
        return [*lines, *self._definitions]

    def _count_uses(self, node: Node) -> None:
        if "anyOf" not in node:
            key = _compute_type_key(node)
            self._use_counts[key] += 1
            if self._use_counts[key] > 1 and node.get("type") == "object":
                return
        for _, inner in iter_children(node):
            self._count_uses(inner)

    def _render_type(self, node: Node, *, in_tree: bool) -> _TypeText:
        """`in_tree` is False inside a union, map, tuple or recursive type, where dates are not converted."""
        node = unwrap_nullable(node)
        key = _compute_type_key(node)
        if self._use_counts[key] < 2 or len(key) < _MIN_SHARED_LENGTH or not node.keys() & {"properties", "enum"}:
            return self._render_inline(node, in_tree=in_tree)
        key += str(in_tree)
        if key not in self._names:
            name = self._names[key] = f"T{len(self._names) + 1}"
            definition = self._render_inline(node, in_tree=in_tree)
            self._definitions += _format_entry(f"Type {name}", definition, "")
        return _TypeText(self._names[key])

    def _render_inline(self, node: Node, *, in_tree: bool) -> _TypeText:
        if "$ref" in node:
            return _TypeText(node["$ref"].rpartition("/")[2])
        if "anyOf" in node:
            return self._render_alternatives("one of these", list_branches(node))
        if is_unconstrained(node):
            return _TypeText("any JSON value")
        if "enum" in node:
            return _TypeText(f"one of {', '.join(map(_format_choice, node['enum']))}")
        if node["type"] == "object":
            return self._render_object(node, in_tree=in_tree)
        if "prefixItems" in node:
            members = [*node["prefixItems"], *([node["items"]] if node.get("items") else ())]
            return self._render_alternatives("list of these, in order", members)
        constraints = [f"{keyword} {node[keyword]}" for keyword in _CONSTRAINTS if node.get(keyword) is not None]
        constraints += [f"unit {node[UNIT]}"] if UNIT in node else []
        if node["type"] == "array":
            item = self._render_type(node.get("items", {}), in_tree=in_tree)
            # A named type would repeat its description in every list.
            note = "" if item.inline in self._names.values() else _get_description(node.get("items", {}))
            return _TypeText(", ".join(filter(None, [f"list of {item.inline}", *constraints, note])), item.lines)
        if in_tree and is_printed_date(node):
            return _TypeText("date as printed")
        name = "ISO 4217 code" if node.get(CURRENCY) else _FORMAT_NAMES.get(node.get("format", ""), node.get("format"))
        return _TypeText(", ".join([name or node["type"], *constraints]))

    def _render_object(self, node: Node, *, in_tree: bool) -> _TypeText:
        members = dict(node.get("properties", {}))
        free = {f"<key matching {pattern}>": member for pattern, member in node.get("patternProperties", {}).items()}
        if node.get("additionalProperties"):
            free["<any key>"] = node["additionalProperties"]
        lines = []
        for name, member in (members | free).items():
            type_text = self._render_type(member, in_tree=in_tree and not free)
            lines += _format_entry(name, type_text, _get_description(member))
        return _TypeText("object", tuple(lines))

    def _render_alternatives(self, heading: str, members: list[Node]) -> _TypeText:
        types = [(self._render_type(member, in_tree=False), _get_description(member)) for member in members]
        if heading == "one of these" and not any(text.lines or description for text, description in types):
            return _TypeText(" or ".join(text.inline for text, _ in types) or "null")
        lines: list[str] = []
        for text, description in types:
            lines += [f"- {text.inline}{description and ': '}{description}", *(f"  {line}" for line in text.lines)]
        return _TypeText(heading, tuple(lines))


def _format_entry(name: str, type_text: _TypeText, description: str) -> list[str]:
    # Strings, which include decimals, are the default type, and a description may already name the type.
    is_evident = type_text.inline in ("string", "decimal") or description.startswith(f"{type_text.inline},")
    heading = name if is_evident else f"{name} ({type_text.inline})"
    return [f"{heading}: {description}" if description else heading, *(f"  {line}" for line in type_text.lines)]


def _get_description(node: Node) -> str:
    return " ".join(str(unwrap_nullable(node).get("description", "")).split())


def _format_choice(value: object) -> str:
    is_plain = isinstance(value, str) and value.isidentifier() and value not in ("null", "true", "false")
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False, default=str)


def _compute_type_key(node: Node) -> str:
    """Equal for nodes that differ only in their own description, default or marks."""
    keywords = {key: value for key, value in node.items() if key not in ("description", "default") and key[:2] != "x-"}
    return json.dumps(keywords, default=str)
