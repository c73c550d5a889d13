"""Translates a schema to a provider's dialect, and decodes the output. Validation covers dropped constraints."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from strictstream.core.errors import SettingsError
from strictstream.core.json_codec import decode_json
from strictstream.core.json_pointer import join_pointer
from strictstream.schema import patterns
from strictstream.schema.compaction import compact_schema
from strictstream.schema.dialects import CAPABILITIES, Dialect, DialectCapabilities, measure_schema
from strictstream.schema.nodes import (
    DECIMAL_PATTERN,
    OMITTED,
    Node,
    is_nullable,
    is_unconstrained,
    list_branches,
    resolve_branches,
    select_option,
    walk_nodes,
)
from strictstream.schema.normalizer import normalize_schema

_WRAPPER_KEY = "value"
_LOWER = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_UPPER = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_CONSTRAINTS = ("enum", "format", "pattern", *_LOWER, *_UPPER, "multipleOf", "uniqueItems")
_PATTERN_TRANSLATORS = {"simple": patterns.to_simple_pattern, "regular": patterns.to_regular_pattern}
_CONSTRAINT_HINTS = {DECIMAL_PATTERN: "a plain number such as 1234.50", "date": "YYYY-MM-DD"}


@dataclass(frozen=True, slots=True)
class Constraint:
    path: str  # A JSON Pointer into the data, with * for any index or key.
    keyword: str

    def __str__(self) -> str:
        return f"{self.keyword} at {self.path or '/'}"


@dataclass(frozen=True, slots=True)
class TransformedSchema:
    json_schema: dict[str, Any] | None  # None if the dialect cannot express it; use a fallback output mode.
    enforced: tuple[Constraint, ...] = ()
    unenforced: tuple[Constraint, ...] = ()  # Checked only by validation.
    unsupported_reason: str | None = None
    restore: Callable[[Any], Any] = lambda data: data
    wire_schema: dict[str, Any] | None = None  # `json_schema` in its shortest form, for requests.


class _UnsupportedSchemaError(Exception):
    """The dialect cannot express the schema."""


def transform_schema(json_schema: dict[str, Any], dialect: Dialect | str) -> TransformedSchema:
    """Return the schema in `dialect`, with an object root, closed objects, and `$ref` only for recursion."""
    capabilities = CAPABILITIES[Dialect(dialect)]
    transformer = _Transformer(capabilities)
    try:
        transformed = transformer.transform_root(normalize_schema(json_schema))
    except (_UnsupportedSchemaError, SettingsError) as error:
        return TransformedSchema(None, unsupported_reason=f"{dialect} cannot enforce this schema: {error}")
    enforced, unenforced = tuple(transformer.enforced), tuple(transformer.unenforced)
    wire_schema = compact_schema(transformed, type_arrays=capabilities.type_arrays)
    return TransformedSchema(transformed, enforced, unenforced, None, transformer.decoder.restore_data, wire_schema)


@dataclass
class _OutputDecoder:
    """Reverses the value encodings of a transform. The sets hold ids of nodes, which `schema` keeps alive."""

    schema: Node = field(default_factory=dict)
    wrapped: bool = False  # The root value is nested under _WRAPPER_KEY.
    as_text: set[int] = field(default_factory=set)  # Any value, as JSON inside a string.
    as_pairs: set[int] = field(default_factory=set)  # An object, as a list of keys and values.
    case_insensitive: set[int] = field(default_factory=set)  # An enum whose values may be returned in another case.
    empty_is_null: set[int] = field(default_factory=set)
    missing_is_null: set[int] = field(default_factory=set)  # A property whose omission encodes null.
    null_is_missing: set[int] = field(default_factory=set)  # A property whose null encodes omission.

    def restore_data(self, data: Any) -> Any:
        """Return `data` in the form of the original schema. Malformed values pass through, for validation to report."""
        if self.wrapped and not (isinstance(data, dict) and _WRAPPER_KEY in data):
            data = {_WRAPPER_KEY: data}
        changed = self.as_text or self.as_pairs or self.case_insensitive or self.empty_is_null
        if changed or self.missing_is_null or self.null_is_missing:
            data = self._restore_value(self.schema, data)
        return data[_WRAPPER_KEY] if self.wrapped else data

    def _restore_value(self, node: Node, value: Any) -> Any:
        if value is None:
            return None
        if "type" not in node:
            node = select_option(resolve_branches(node, self.schema.get("$defs", {})), value)
        if isinstance(value, str):
            return self._restore_string(node, value)
        if isinstance(value, list):
            items = [self._restore_value(node.get("items", {}), item) for item in value]
            return _from_pairs(items) if id(node) in self.as_pairs else items
        if not isinstance(value, dict):
            return value
        properties, additional = node.get("properties", {}), node.get("additionalProperties")
        result = {name: None for name, member in properties.items() if id(member) in self.missing_is_null}
        for name, member in value.items():
            inner = properties.get(name, additional if isinstance(additional, dict) else {})
            member = self._restore_value(inner, member)
            if member is not None or id(inner) not in self.null_is_missing:
                result[name] = member
        return result

    def _restore_string(self, node: Node, text: str) -> Any:
        if not text and id(node) in self.empty_is_null:
            return None
        if id(node) in self.as_text:
            try:
                return decode_json(text)
            except ValueError:
                return text
        if id(node) in self.case_insensitive and text not in node["enum"]:
            matches = [choice for choice in node["enum"] if choice.casefold() == text.casefold()]
            return matches[0] if len(matches) == 1 else text
        return text


def _from_pairs(pairs: list[Any]) -> Any:
    if not all(isinstance(pair, dict) and isinstance(pair.get("key"), str) for pair in pairs):
        return pairs
    members = {pair["key"]: pair.get("value") for pair in pairs}
    # A duplicate key is ambiguous, so the list is left to fail validation.
    return members if len(members) == len(pairs) else pairs


class _Transformer:
    """Builds a tree of new nodes, which unlike normalized nodes are unshared and mutable."""

    def __init__(self, capabilities: DialectCapabilities) -> None:
        self._dialect = capabilities
        self.decoder = _OutputDecoder()
        self.enforced: dict[Constraint, None] = {}
        self.unenforced: dict[Constraint, None] = {}
        self._defs: dict[str, Node] = {}
        self._referenced: set[str] = set()

    def transform_root(self, normalized: Node) -> Node:
        self._defs = normalized.get("$defs", {})
        root = self._transform_node(normalized, "")
        if root.get("type") != "object":
            self.decoder.wrapped = True
            root = _build_closed_object({_WRAPPER_KEY: root}, [_WRAPPER_KEY])
        # Emit only referenced definitions; transforming one may reference more.
        while pending := self._referenced - root.get("$defs", {}).keys():
            for name in sorted(pending):
                root.setdefault("$defs", {})[name] = self._transform_node(self._defs[name], f"({name})")
        limits = dict(self._dialect.limits)
        if "unions" in limits:
            self._reduce_unions(root, limits["unions"])
        for measure, size in measure_schema(root).items() if limits else ():
            if size > limits.get(measure, size):
                raise _UnsupportedSchemaError(f"it has {size:,} {measure}, and the limit is {limits[measure]:,}")
        self.decoder.schema = root
        return root

    def _transform_node(self, node: Node, path: str) -> Node:
        for keyword in node.get(OMITTED, ()):
            self._record_constraint(path, keyword, enforced=False)
        if "$ref" in node:
            if self._dialect.recursion == "never":
                raise _UnsupportedSchemaError(f"it refers to itself at {path or '/'}")
            self._referenced.add(node["$ref"].rpartition("/")[2])
            return {"$ref": node["$ref"]}
        if node.get("format") == "decimal":
            node = {"pattern": DECIMAL_PATTERN} | {key: value for key, value in node.items() if key != "format"}
        if "anyOf" in node:
            built = self._build_union([self._transform_node(branch, path) for branch in node["anyOf"]], path)
        elif is_unconstrained(node):
            built = {} if self._dialect.untyped_values else self._encode_as_text("any JSON value")
        elif node["type"] == "object":
            built = self._transform_object(node, path)
        elif node["type"] == "array":
            built = {"type": "array", "items": self._transform_node(self._get_item_schema(node, path), f"{path}/*")}
        else:
            built = {"type": node["type"]}
        hints = self._apply_constraints(node, built, path)
        if self._dialect.mask_only and node.get("pattern") == DECIMAL_PATTERN:
            # A model that cannot see the schema may start a number. If the mask forbade it, only null would remain.
            built = {"anyOf": [built, {"type": "number"}]}
        _set_description(built, node.get("description"), built.pop("description", None), *hints)
        return built

    def _build_union(self, members: list[Node], path: str) -> Node:
        kinds = [member.get("type") for member in members]
        for member in members:
            encoded = id(member) in self.decoder.as_text or id(member) in self.decoder.as_pairs
            if encoded and kinds.count(member["type"]) > 1:
                raise _UnsupportedSchemaError(f"the union at {path or '/'} has a free-form member")
        flattened = (member["anyOf"] if member.keys() == {"anyOf"} else [member] for member in members)
        return {"anyOf": list(chain.from_iterable(flattened))}

    def _get_item_schema(self, node: Node, path: str) -> Node:
        if "prefixItems" not in node:
            return dict(node.get("items", {}))
        self._record_constraint(path, "prefixItems", enforced=False)
        return _merge_options([*node["prefixItems"], *([node["items"]] if "items" in node else ())])

    def _transform_object(self, node: Node, path: str) -> Node:
        properties, additional = node.get("properties", {}), node.get("additionalProperties")
        patterned = node.get("patternProperties", {})
        if patterned:
            self._record_constraint(path, "patternProperties", enforced=False)
        required = node.get("required", ())
        built = _build_closed_object(
            {name: self._transform_node(member, join_pointer(path, name)) for name, member in properties.items()},
            [name for name in properties if name in required],
        )
        for name, member in built["properties"].items():
            if not self._dialect.escapes_in_literals and _needs_escape(name):
                raise _UnsupportedSchemaError(f"the property name {name!r} contains a quote or a control character")
            forbids_recursion = self._dialect.recursion == "optional" and name in required
            if forbids_recursion and any("$ref" in inner for _, inner in walk_nodes(member)):
                built["required"].remove(name)
                self._record_constraint(join_pointer(path, name), "required", enforced=False)
            if not self._dialect.optional_properties and name not in required:
                built["properties"][name] = self._encode_optional(member, properties[name])
        if not self._dialect.optional_properties:
            built["required"] = list(properties)
        if not (additional or patterned or (not properties and additional is not False)):
            return built

        values = _merge_options([*patterned.values(), *([additional] if additional else ())])
        if patterned:
            _set_description(built, f"Keys match {' or '.join(patterned)}")
        if self._dialect.additional_properties:
            value_schema = True if is_unconstrained(values) else self._transform_node(values, f"{path}/*")
            return built | {"additionalProperties": value_schema}
        if properties:
            raise _UnsupportedSchemaError(f"the object at {path or '/'} has both properties and additional properties")
        if is_unconstrained(values):
            return self._encode_as_text("a JSON object")
        pair = {"key": {"type": "string"}, "value": self._transform_node(values, f"{path}/*")}
        pairs = {"type": "array", "items": _build_closed_object(pair, list(pair))}
        _set_description(pairs, built.get("description"))
        self.decoder.as_pairs.add(id(pairs))
        return pairs

    def _encode_optional(self, built: Node, original: Node) -> Node:
        """Encode an optional property as nullable, for a dialect that requires every property."""
        if "anyOf" not in built and built.get("type") != "null":
            description = built.pop("description", None)
            built = {"anyOf": [built]}
            _set_description(built, description)
        if "anyOf" in built and not any(branch.get("type") == "null" for branch in built["anyOf"]):
            built["anyOf"].append({"type": "null"})
        if not is_nullable(original, self._defs):
            self.decoder.null_is_missing.add(id(built))
        return built

    def _encode_as_text(self, description: str) -> Node:
        text = {"type": "string", "description": f"Write {description} inside this string"}
        self.decoder.as_text.add(id(text))
        return text

    def _apply_constraints(self, node: Node, built: Node, path: str) -> list[str]:
        """Copy the constraints that the dialect enforces to `built`, and return description hints for the rest."""
        hints = []
        for keyword in _CONSTRAINTS:
            if keyword not in node or (keyword.startswith("min") and keyword != "minimum" and not node[keyword]):
                continue
            value = self._translate_constraint(keyword, node, built) if built.get("type") == node["type"] else None
            is_decimal = node[keyword] == DECIMAL_PATTERN
            self._record_constraint(path, "decimal" if is_decimal else keyword, enforced=value is not None)
            if value is not None:
                built[keyword] = value
            elif keyword != "minLength" or node[keyword] > 1:
                hint = _CONSTRAINT_HINTS.get(str(node[keyword]))
                hints.append(hint or f"{keyword}: {json.dumps(node[keyword], default=str)}")
        if "enum" in built and built["type"] == "string" and not self._dialect.preserves_enum_case:
            self.decoder.case_insensitive.add(id(built))
        return hints

    def _translate_constraint(self, keyword: str, node: Node, built: Node) -> Any:
        value, kind = node[keyword], node["type"]
        if keyword == "enum":
            unsupported = not self._dialect.escapes_in_literals and kind == "string" and any(map(_needs_escape, value))
            return None if unsupported or kind in ("object", "array") else list(dict.fromkeys(value))
        if keyword == "format":
            return value if value in self._dialect.formats else None
        # Grammar compilers support only one of format, pattern and length per string.
        if kind == "string" and built.keys() & {"format", "pattern"}:
            return None
        if keyword == "pattern":
            translate = _PATTERN_TRANSLATORS.get(self._dialect.patterns)
            return translate(value) if translate else None
        lowest = max((node[key] for key in _LOWER if key in node), default=None)
        highest = min((node[key] for key in _UPPER if key in node), default=None)
        if keyword not in self._dialect.keywords or (lowest is not None and highest is not None and lowest > highest):
            return None
        if kind in ("string", "array"):
            return int(value) if value <= self._dialect.max_count else None
        if kind == "integer":
            return int(value) if value == int(value) and abs(value) < 2**53 else None
        # Outside this range a float is serialized with an exponent, which compilers misparse.
        return value if self._dialect.float_bounds and (not value or 1e-4 <= abs(value) < 1e15) else None

    def _record_constraint(self, path: str, keyword: str, *, enforced: bool) -> None:
        (self.enforced if enforced else self.unenforced)[Constraint(path, keyword)] = None

    def _reduce_unions(self, root: Node, limit: int) -> None:
        """Encode null as an empty string, or else as an omitted key, until at most `limit` unions remain."""
        nullable = [
            (parent, name)
            for _, parent in walk_nodes(root)
            for name, member in parent.get("properties", {}).items()
            if "anyOf" in member and len(list_branches(member)) == 1
        ]
        nullable.sort(key=lambda entry: not _can_be_empty(list_branches(entry[0]["properties"][entry[1]])[0]))
        for parent, name in nullable[: max(measure_schema(root)["unions"] - limit, 0)]:
            union = parent["properties"][name]
            [inner] = list_branches(union)
            parent["properties"][name] = inner
            is_optional = id(union) in self.decoder.null_is_missing
            self.decoder.null_is_missing.discard(id(union))
            hint = None
            if _can_be_empty(inner):
                hint = "Empty if not there"
                if "enum" in inner:
                    inner["enum"] = [*inner["enum"], ""]
                if "pattern" in inner:
                    inner["pattern"] = f"^({inner['pattern'][1:-1]})?$"
                self.decoder.empty_is_null.add(id(inner))
                if is_optional:
                    self.decoder.null_is_missing.add(id(inner))
            else:
                parent["required"].remove(name)
                if not is_optional:
                    self.decoder.missing_is_null.add(id(inner))
            _set_description(inner, union.get("description"), inner.pop("description", None), hint)


def _can_be_empty(node: Node) -> bool:
    return node.get("type") == "string" and "format" not in node and "" not in node.get("enum", ())


def _build_closed_object(properties: dict[str, Node], required: list[str]) -> Node:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _merge_options(members: list[Node]) -> Node:
    flat = [branch for member in members for branch in member.get("anyOf", [member])]
    distinct = [branch for index, branch in enumerate(flat) if branch not in flat[:index]]
    if not distinct or any(map(is_unconstrained, distinct)):
        return {}
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def _set_description(node: Node, *parts: str | None) -> None:
    if texts := [str(part) for part in parts if part]:
        node["description"] = ". ".join([*(part.rstrip(". ") for part in texts[:-1]), texts[-1]])


def _needs_escape(text: str) -> bool:
    return json.dumps(text, ensure_ascii=False) != f'"{text}"'
