"""Parses a schema's `x-rules` and finds the values that each rule applies to."""

from collections.abc import Callable
from typing import Any

from pydantic import TypeAdapter, ValidationError

from strictstream.core.errors import SettingsError
from strictstream.schema.model_view import unwrap_nullable
from strictstream.schema.nodes import (
    CURRENCY,
    RULES,
    Node,
    iter_children,
    list_branches,
    resolve_branches,
    select_option,
    walk_nodes,
)
from strictstream.schema.rules.arithmetic import ARITHMETIC_RULES
from strictstream.schema.rules.base import Rule
from strictstream.schema.rules.custom import Check
from strictstream.schema.rules.values import DatesInOrder, KnownCurrency, PlausibleDate, ValidIban, ValidVatNumber

ValuePath = tuple[str | int, ...]
RuleTarget = tuple[Rule, Any, ValuePath]
FindFunction = Callable[[str], Callable[[Any], Any]]

_VALUE_RULES = (DatesInOrder, PlausibleDate, ValidIban, ValidVatNumber, KnownCurrency)
BUILTIN_RULES: dict[str, type[Rule]] = {rule.name: rule for rule in ARITHMETIC_RULES + _VALUE_RULES}


class RuleEngine:
    def __init__(self, root: Node, find_function: FindFunction) -> None:
        self._root = root
        self._defs = root.get("$defs", {})
        self._rules: dict[int, list[Rule]] = {}  # All three are keyed by node id.
        self._properties: dict[int, list[tuple[str, Node]]] = {}
        self._options: dict[int, list[Node]] = {}  # Only for nodes with a rule on or below them.
        nodes = list(walk_nodes(root))
        for pointer, node in nodes:
            if id(node) not in self._rules:
                self._rules[id(node)] = _read_rules(node, pointer, find_function)
        self.summary = [(pointer, rule.name) for pointer, node in nodes for rule in self._rules[id(node)]]
        if self.summary:
            for _, node in reversed(nodes):
                self._index_node(node)

    def _index_node(self, node: Node) -> None:
        has_nested_rules = any(id(inner) in self._options for _, inner in iter_children(node))
        if has_nested_rules or self._rules[id(node)] or "$ref" in node:
            self._options[id(node)] = resolve_branches(node, self._defs)
            members = node.get("properties", {}).items()
            self._properties[id(node)] = [(name, inner) for name, inner in members if id(inner) in self._options]

    def find_targets(self, data: Any) -> list[RuleTarget]:
        """Return each rule with a value that it applies to and its path, in post-order."""
        targets: list[RuleTarget] = []
        self._visit_node(self._root, data, (), targets)
        return targets

    def _visit_node(self, node: Node, value: Any, path: ValuePath, targets: list[RuleTarget]) -> None:
        if value is None or id(node) not in self._options:
            return
        if "$ref" in node:
            self._visit_node(self._defs[node["$ref"].rpartition("/")[2]], value, path, targets)
        elif "anyOf" in node:
            self._visit_node(select_option(self._options[id(node)], value), value, path, targets)
        elif isinstance(value, dict):
            for name, inner in self._properties[id(node)]:
                self._visit_node(inner, value.get(name), (*path, name), targets)
            if additional := node.get("additionalProperties"):
                for name in value.keys() - node["properties"].keys():
                    self._visit_node(additional, value[name], (*path, name), targets)
        elif isinstance(value, list):
            prefix_items, item_schema = node.get("prefixItems", ()), node.get("items", {})
            for index, item in enumerate(value):
                inner = prefix_items[index] if index < len(prefix_items) else item_schema
                self._visit_node(inner, item, (*path, index), targets)
        for rule in self._rules[id(node)]:
            targets.append((rule, value, path))


def _read_rules(node: Node, pointer: str, find_function: FindFunction) -> list[Rule]:
    entries = [*node.get(RULES, ()), *(["currency"] if node.get(CURRENCY) else ())]
    if any(RULES in inner for part in node.get("patternProperties", {}).values() for _, inner in walk_nodes(part)):
        raise SettingsError(f"{RULES} is not allowed under patternProperties; use additionalProperties")
    rules = []
    for entry in entries:
        settings = dict(entry) if isinstance(entry, dict) else {"rule": entry}
        name = str(settings.pop("rule", ""))
        try:
            rules.append(_make_rule(name, settings, unwrap_nullable(node), find_function))
        except ValueError as error:
            reason = str(error)
            if isinstance(error, ValidationError):
                reason = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise SettingsError(f"the rule {name!r} at {pointer or 'the root'}: {reason}") from None
    return rules


def _make_rule(name: str, settings: dict[str, Any], node: Node, find_function: FindFunction) -> Rule:
    if name == Check.name:
        return Check(find_function(str(settings.get("function"))), settings.get("overridable") is True)
    if name not in BUILTIN_RULES:
        raise ValueError(f"unknown rule; expected {', '.join(BUILTIN_RULES)} or python")
    rule = TypeAdapter(BUILTIN_RULES[name]).validate_python(settings)
    if any(branch.get("type") != rule.value_type for branch in list_branches(node)):
        raise ValueError(f"it requires a value of type {rule.value_type}")
    rule.validate_options(node)
    return rule
