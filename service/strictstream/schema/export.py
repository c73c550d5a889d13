"""The contract for consumers: the JSON Schema of a whole event, with its `data` typed."""

import copy
from types import UnionType
from typing import Annotated, Any, NotRequired, get_args, get_origin, is_typeddict
from urllib.parse import quote

from pydantic.alias_generators import to_pascal

from strictstream.core.event import EventPayload
from strictstream.schema.nodes import DECIMAL_PATTERN, EXTENSIONS, OMITTED, Node
from strictstream.schema.references import REFERENCE_KEYWORDS, ReferenceIndex
from strictstream.schema.schema import Schema

_DRAFT = "https://json-schema.org/draft/2020-12/schema"
_DEFINITIONS = ("$defs", "definitions")
_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}


def _describe_type(annotation: Any, data: Node) -> Node:
    """Return the inlined JSON Schema of a type in `core.event`. `Any` stands for `data`."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is None and not is_typeddict(annotation):
        return data if annotation is Any else {"type": _JSON_TYPES[annotation]}
    if origin is None:
        properties = {name: _describe_type(hint, data) for name, hint in annotation.__annotations__.items()}
        required = [name for name in properties if name in annotation.__required_keys__]
        return {"type": "object", "properties": properties, "required": required}
    node = _describe_type(arguments[1 if origin is dict else 0], data)
    if origin is Annotated:
        return node | ({"description": arguments[1]} if isinstance(arguments[1], str) else arguments[1])
    if origin is UnionType:
        return node | {"type": [node["type"], "null"]}
    if origin is NotRequired:
        return node
    return {"type": "array", "items": node} if origin is list else {"type": "object", "additionalProperties": node}


def build_event_schema(schema: Schema, *, closed: bool = False) -> dict[str, Any]:
    """Return the event's JSON Schema. `closed` forbids unknown keys, which a registry requires for adding fields."""
    data = copy.deepcopy(schema.build_data_schema())
    _rebase_references(data)
    event = {
        "$schema": data.pop("$schema", _DRAFT),
        "title": get_record_name(schema),
        **_describe_type(EventPayload, data),
        **{keyword: data.pop(keyword) for keyword in _DEFINITIONS if keyword in data},
    }
    for node, pointer in ReferenceIndex(event).subschemas.values():
        for keyword in (*EXTENSIONS, OMITTED):
            node.pop(keyword, None)
        if node.get("format") == "decimal":
            node.setdefault("pattern", DECIMAL_PATTERN)
        is_user_defined = pointer.startswith(("/properties/data", "/$defs", "/definitions")) and not schema.model
        if closed and "properties" in node and not is_user_defined:
            node.setdefault("additionalProperties", False)
    return event


def get_record_name(schema: Schema) -> str:
    name = to_pascal(schema.name.replace("-", "_")).replace("_", "")
    return f"{name}Event" if name[0].isalpha() else f"Event{name}"


def _rebase_references(data: Node) -> None:
    """Rewrite each reference as a JSON Pointer from the event root, to which the definitions are hoisted."""
    references = ReferenceIndex(data)
    for node, _ in references.subschemas.values():
        for keyword in REFERENCE_KEYWORDS:
            if isinstance(reference := node.get(keyword), str):
                target = references.resolve_reference(node, node.pop(keyword))
                pointer = references.subschemas[id(target)][1] if id(target) in references.subschemas else reference[1:]
                prefix = "" if pointer.startswith(tuple(f"/{name}/" for name in _DEFINITIONS)) else "/properties/data"
                node["$ref"] = f"#{prefix}{quote(pointer, safe='/$')}"
    for node, _ in references.subschemas.values():
        node.pop(references.id_keyword, None)
