"""The JSON Schema subset and size limits of each provider. An undocumented feature counts as unsupported."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Literal

from strictstream.schema.nodes import Node, iter_children, walk_nodes


class Dialect(StrEnum):
    XGRAMMAR = "xgrammar"
    GUIDANCE = "guidance"
    VLLM = "vllm"  # The `auto` backend, which selects xgrammar or guidance per request.
    SGLANG = "sglang"
    LLAMACPP = "llamacpp"
    TGI = "tgi"
    OPENAI = "openai"
    AZURE = "azure"
    ANTHROPIC = "anthropic"
    GEMINI = "gemini"


@dataclass(frozen=True, kw_only=True)
class DialectCapabilities:
    keywords: frozenset[str] = frozenset()  # Enforced constraint keywords.
    formats: frozenset[str] = frozenset()
    patterns: Literal["none", "simple", "regular"] = "none"  # See `patterns`.
    float_bounds: bool = True  # Range keywords apply to floats as well as integers.
    max_count: int = 1_000_000  # The largest supported string length or item count bound.
    optional_properties: bool = True
    additional_properties: bool = True
    untyped_values: bool = True
    mask_only: bool = False  # The server masks tokens, and does not show the schema to the model.
    type_arrays: bool = True  # `type` may be a list.
    recursion: Literal["never", "optional", "always"] = "always"
    escapes_in_literals: bool = True  # Property names and enum values may contain quotes and line breaks.
    preserves_enum_case: bool = True
    limits: tuple[tuple[str, int], ...] = ()  # Keyed like the result of `measure_schema`.


_LENGTHS = frozenset({"minLength", "maxLength"})
_COUNTS = frozenset({"minItems", "maxItems"})
_RANGE = frozenset({"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"})
_COMMON_FORMATS = frozenset({"date", "time", "date-time", "uuid"})
_FORMATS = _COMMON_FORMATS | {"duration", "email", "hostname", "ipv4", "ipv6"}

# No length keywords: with one, xgrammar forbids escapes, which forces the model to alter text containing a quote.
_XGRAMMAR = DialectCapabilities(
    mask_only=True,
    keywords=_COUNTS | _RANGE,
    formats=_FORMATS | {"uri"},
    patterns="simple",
    max_count=1000,
    limits=(("JSON levels", 64),),
)
_STRICT = DialectCapabilities(
    optional_properties=False, additional_properties=False, untyped_values=False, escapes_in_literals=False
)

CAPABILITIES = {
    Dialect.XGRAMMAR: _XGRAMMAR,
    Dialect.VLLM: _XGRAMMAR,
    Dialect.SGLANG: _XGRAMMAR,
    Dialect.GUIDANCE: replace(_XGRAMMAR, keywords=_LENGTHS | _COUNTS | _RANGE | {"multipleOf"}, patterns="regular"),
    Dialect.LLAMACPP: DialectCapabilities(
        mask_only=True,
        keywords=_LENGTHS | _COUNTS | _RANGE,
        formats=_COMMON_FORMATS,
        patterns="simple",
        float_bounds=False,
        max_count=500,
    ),
    Dialect.TGI: DialectCapabilities(
        mask_only=True,
        formats=_COMMON_FORMATS,
        patterns="simple",
        additional_properties=False,
        untyped_values=False,
        type_arrays=False,
        recursion="never",
    ),
    Dialect.OPENAI: replace(
        _STRICT,
        keywords=_COUNTS | _RANGE | {"multipleOf"},
        formats=_FORMATS,
        patterns="regular",
        limits=(
            ("properties", 5000),
            ("levels", 10),
            ("enum values", 1000),
            ("characters in names and enum values", 120_000),
            ("characters in one long enum", 15_000),
        ),
    ),
    Dialect.AZURE: replace(_STRICT, limits=(("properties", 100), ("levels", 5), ("enum values", 500))),
    # Optional properties are accepted, but some models skip one that precedes a required property.
    Dialect.ANTHROPIC: replace(
        _STRICT,
        keywords=frozenset({"minItems"}),
        formats=_FORMATS | {"uri"},
        patterns="simple",
        max_count=1,
        recursion="never",
        escapes_in_literals=True,
        preserves_enum_case=False,
        limits=(("unions", 16), ("optional properties", 24)),
    ),
    Dialect.GEMINI: DialectCapabilities(
        keywords=_COUNTS | {"minimum", "maximum"},
        formats=frozenset({"date", "time", "date-time"}),
        max_count=100,
        untyped_values=False,
        recursion="optional",
    ),
}


def measure_schema(root: Node) -> dict[str, int]:
    """Return the sizes that providers limit, keyed by their names in error messages."""
    nodes = [node for _, node in walk_nodes(root)]
    names = [name for node in nodes for name in node.get("properties", ())]
    enums = [[str(value) for value in node["enum"]] for node in nodes if "enum" in node]
    words = [*names, *root.get("$defs", ()), *(value for enum in enums for value in enum)]
    return {
        "properties": len(names),
        "optional properties": len(names) - sum(len(node.get("required", ())) for node in nodes),
        "unions": sum("anyOf" in node for node in nodes),
        "levels": _measure_depth(root),
        "JSON levels": _measure_json_depth(root),
        "enum values": sum(map(len, enums)),
        "characters in names and enum values": sum(map(len, words)),
        "characters in one long enum": max((sum(map(len, enum)) for enum in enums if len(enum) > 250), default=0),
    }


def _measure_depth(node: Node) -> int:
    child_depth = max((_measure_depth(inner) for _, inner in iter_children(node)), default=0)
    return child_depth + (node.get("type") in ("object", "array"))


def _measure_json_depth(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_measure_json_depth, value.values() if isinstance(value, dict) else value), default=0)
