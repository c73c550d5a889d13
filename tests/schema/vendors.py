"""Each vendor's published schema rules, independent of `strictstream.schema.dialects` in order to test it."""

import json
import re

SHAPE = {
    "type",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "enum",
    "anyOf",
    "$ref",
    "$defs",
    "description",
}
RANGE = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
COUNTS = {"minItems", "maxItems"}
LENGTHS = {"minLength", "maxLength"}
NINE_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
FOUR_FORMATS = {"date", "time", "date-time", "uuid"}

XGRAMMAR = (SHAPE | RANGE | COUNTS | {"pattern", "format"}, NINE_FORMATS | {"uri"})
ALLOWED = {
    "xgrammar": XGRAMMAR,
    "vllm": XGRAMMAR,
    "sglang": XGRAMMAR,
    "guidance": (XGRAMMAR[0] | LENGTHS | {"multipleOf"}, XGRAMMAR[1]),
    "llamacpp": (XGRAMMAR[0] | LENGTHS, FOUR_FORMATS),
    "tgi": (SHAPE | {"pattern", "format"}, FOUR_FORMATS),
    "openai": (SHAPE | RANGE | COUNTS | {"pattern", "format", "multipleOf"}, NINE_FORMATS),
    "azure": (SHAPE, set()),
    "anthropic": (SHAPE | {"pattern", "format", "minItems"}, NINE_FORMATS | {"uri"}),
    "gemini": (SHAPE | COUNTS | {"minimum", "maximum", "format"}, {"date", "time", "date-time"}),
}


def iter_subschemas(node, depth=0):
    depth += node.get("type") == "object"
    yield node, depth
    inner = [
        *node.get("properties", {}).values(),
        *node.get("anyOf", ()),
        node.get("items"),
        node.get("additionalProperties"),
    ]
    for member in inner:
        if isinstance(member, dict):
            yield from iter_subschemas(member, depth)
    for member in node.get("$defs", {}).values():
        yield from iter_subschemas(member)


def list_violations(schema, vendor):
    """Return the reasons why `vendor` would reject `schema` or silently ignore part of it."""
    schema = json.loads(json.dumps(schema))
    found = list(iter_subschemas(schema))
    nodes = [node for node, _ in found]
    violations = [violation for node in nodes for violation in _check_node(node, schema, vendor)]
    properties = [(name, node) for node in nodes for name in node.get("properties", {})]
    enums = [value for node in nodes for value in node.get("enum", ())]
    measured = {
        "properties": len(properties),
        "depth": max(depth for _, depth in found),
        "enum values": len(enums),
        "characters": sum(len(name) for name, _ in properties) + sum(len(str(value)) for value in enums),
        "optional": sum(name not in node["required"] for name, node in properties),
        "unions": sum("anyOf" in node or isinstance(node.get("type"), list) for node in nodes),
    }
    limits = {
        "openai": {"properties": 5000, "depth": 10, "enum values": 1000, "characters": 120_000, "optional": 0},
        "azure": {"properties": 100, "depth": 5, "optional": 0},
        "anthropic": {"optional": 24, "unions": 16},
    }.get(vendor, {})
    violations += [f"{measured[name]} {name}" for name, limit in limits.items() if measured[name] > limit]
    if schema.get("type") != "object" or "properties" not in schema:
        violations.append("the root is not an object")
    return violations


def _check_node(node, root, vendor):
    keywords, formats = ALLOWED[vendor]
    strict = vendor in ("openai", "azure", "anthropic")
    yield from (f"keyword {keyword}" for keyword in node.keys() - keywords)
    if "format" in node and node["format"] not in formats:
        yield f"format {node['format']}"
    if re.search(r"\(\?<?[=!]|(?<!\\)\\[1-9b]", node.get("pattern", "")):
        yield "look-around, back-reference or word boundary"
    if "pattern" in node and vendor not in ("openai", "guidance") and not re.fullmatch(r"\^.*\$", node["pattern"]):
        yield "unanchored pattern"
    if node.get("type") == "object" and "additionalProperties" not in node:
        yield "object left open by default"
    if strict and node.get("additionalProperties", False) is not False:
        yield "free keys"
    if strict and not node.keys() & {"type", "anyOf", "$ref"}:
        yield "no type"
    if node.get("type") == "array" and "items" not in node:
        yield "array without items"
    if "anyOf" in node and (node.keys() & {"type", "properties"} or not node["anyOf"]):
        yield "anyOf is empty or beside a type"
    if set(node.get("required", ())) - node.get("properties", {}).keys():
        yield "requires an unknown property"
    if "$ref" in node and (len(node) > 1 or node["$ref"].removeprefix("#/$defs/") not in root.get("$defs", {})):
        yield "$ref has siblings or no target"
    if "$ref" in node and vendor in ("anthropic", "tgi"):
        yield "recursion"
    if vendor == "gemini" and any("$ref" in node["properties"][name] for name in node.get("required", ())):
        yield "required recursion"
    if vendor == "anthropic" and node.get("minItems", 0) > 1:
        yield "minItems above 1"
    if vendor == "llamacpp" and node.get("type") == "number" and node.keys() & RANGE:
        yield "bounds on a fraction"
    if vendor == "llamacpp" and any(node[keyword] > 2000 for keyword in node.keys() & (LENGTHS | COUNTS)):
        yield "a count above 2,000"
