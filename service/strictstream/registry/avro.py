"""Maps an event's JSON Schema to an Avro schema, with converters to the Avro writer's types."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import Any

import orjson
from pydantic.alias_generators import to_pascal

from strictstream.core.errors import DocumentError
from strictstream.core.outcome import Reason
from strictstream.schema import Schema
from strictstream.schema.export import build_event_schema, get_record_name
from strictstream.schema.model_view import unwrap_nullable
from strictstream.schema.nodes import Node, is_nullable, is_unconstrained, list_branches
from strictstream.schema.normalizer import normalize_schema

NAMESPACE = "strictstream"
# Fixed for all decimals, because Avro cannot evolve a scale. 38 is the maximum precision in Spark and Flink.
PRECISION, SCALE = 38, 12

Convert = Callable[[Any], Any]

_PRIMITIVES = {"string": "string", "integer": "long", "number": "double", "boolean": "boolean"}


class AvroMapping:
    def __init__(self, schema: Schema) -> None:
        self._names: set[str] = set()
        event = normalize_schema(build_event_schema(schema))
        self._defs = event.get("$defs", {})
        record, self.convert = self._map_record(event, get_record_name(schema), prefix="")
        self.schema: dict[str, Any] = {"namespace": f"{NAMESPACE}.{_to_avro_name(schema.name)}", **record}

    def _map_nullable(self, node: Node, name: str, *, optional: bool = False) -> tuple[Any, Convert]:
        avro_type, convert = self._map_type(unwrap_nullable(node), name)
        if not (optional or is_nullable(node, self._defs)):
            return avro_type, convert
        return ["null", avro_type], lambda value: None if value is None else convert(value)

    def _map_type(self, node: Node, name: str) -> tuple[Any, Convert]:
        avro_type, properties, additional = node.get("type"), node.get("properties"), node.get("additionalProperties")
        if node.get("format") == "decimal":
            return {"type": "bytes", "logicalType": "decimal", "precision": PRECISION, "scale": SCALE}, _parse_decimal
        if node.get("format") == "date":
            return {"type": "int", "logicalType": "date"}, date.fromisoformat
        if avro_type in _PRIMITIVES:
            return _PRIMITIVES[avro_type], _identity
        if avro_type == "array" and "prefixItems" not in node:
            items, convert = self._map_nullable(node.get("items", {}), f"{name}Item")
            return {"type": "array", "items": items}, lambda values: [convert(value) for value in values]
        if avro_type == "object" and "patternProperties" not in node:
            if properties and additional in (None, False):
                return self._map_record(node, name, prefix=name)
            if not properties and additional:
                values, convert = self._map_nullable(additional, f"{name}Value")
                return {"type": "map", "values": values}, lambda map_: {k: convert(v) for k, v in map_.items()}
        if _is_string(node):
            return "string", _identity
        # Encode unions, free-form and recursive values as JSON strings: not every Avro reader supports them.
        return "string", lambda value: orjson.dumps(value).decode()

    def _map_record(self, node: Node, name: str, prefix: str) -> tuple[dict[str, Any], Convert]:
        while name in self._names:
            name += "_"
        self._names.add(name)
        fields = []
        converters: dict[str, tuple[str, Convert]] = {}
        for key, member in node["properties"].items():
            avro_name = _to_avro_name(key)
            while avro_name != key and (avro_name in converters or avro_name in node["properties"]):
                avro_name += "_"
            optional = key not in node.get("required", ())
            avro_type, convert = self._map_nullable(
                member, _to_avro_name(prefix + to_pascal(avro_name)), optional=optional
            )
            field: dict[str, Any] = {"name": avro_name, "type": avro_type}
            if isinstance(avro_type, list):
                field["default"] = None
            if description := unwrap_nullable(member).get("description"):
                field["doc"] = description
            fields.append(field)
            converters[avro_name] = key, convert

        def convert_record(value: dict[str, Any]) -> dict[str, Any]:
            return {avro_name: convert(value.get(key)) for avro_name, (key, convert) in converters.items()}

        return {"type": "record", "name": name, "fields": fields}, convert_record


def restore_event_data(schema: Schema, data: Any) -> Any:
    """Undo the mapping in a decoded event's `data`: restore field names, and parse values that became JSON strings."""
    return _restore_value(normalize_schema(build_event_schema(schema))["properties"]["data"], data)


def _restore_value(node: Node, value: Any) -> Any:
    node = unwrap_nullable(node)
    if isinstance(value, list):
        return [_restore_value(node.get("items", {}), item) for item in value]
    if isinstance(value, dict) and (properties := node.get("properties")):
        keys = {_to_avro_name(key): key for key in properties} | {key: key for key in properties}
        return {
            keys[name]: _restore_value(properties[keys[name]], each) for name, each in value.items() if name in keys
        }
    if isinstance(value, dict):
        return {key: _restore_value(node.get("additionalProperties") or {}, each) for key, each in value.items()}
    if isinstance(value, str) and not (_is_string(node) or node.get("format") in ("decimal", "date")):
        with suppress(ValueError):  # The writer's schema may have had a string here.
            return orjson.loads(value)
    return value


def _is_string(node: Node) -> bool:
    return not is_unconstrained(node) and {branch.get("type") for branch in list_branches(node)} == {"string"}


def _to_avro_name(name: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_]", "_", name)
    return name if re.match(r"[A-Za-z_]", name) else f"_{name}"


def _identity(value: Any) -> Any:
    return value


def _parse_decimal(text: str) -> Decimal:
    integer, _, fraction = f"{Decimal(text):f}".partition(".")
    fraction = fraction.rstrip("0")
    if len(fraction) > SCALE or len(integer.lstrip("-")) > PRECISION - SCALE:
        raise DocumentError(Reason.SCHEMA_MISMATCH, f"{text} does not fit Avro's decimal({PRECISION}, {SCALE}) exactly")
    return Decimal(f"{integer}.{fraction}")
