"""Resolves `$ref` within one JSON Schema document. Remote references are never fetched."""

from typing import Any
from urllib.parse import unquote, urldefrag, urljoin

from strictstream.core.errors import SettingsError
from strictstream.core.json_pointer import join_pointer, resolve_pointer

REFERENCE_KEYWORDS = ("$ref", "$dynamicRef", "$recursiveRef")

_DATA_KEYWORDS = ("const", "default", "enum", "examples", "x-rules")
_NAMED_SCHEMAS = ("properties", "patternProperties", "dependencies", "dependentSchemas", "$defs", "definitions")


class ReferenceIndex:
    def __init__(self, document: Any) -> None:
        self.subschemas: dict[int, tuple[dict[str, Any], str]] = {}  # By id, each with its JSON Pointer.
        self._bases: dict[int, str] = {}
        self._by_uri: dict[str, Any] = {"": document}
        self.id_keyword = "id" if "draft-04" in str(document.get("$schema")) else "$id"
        self._index_node(document, "", "")

    def resolve_reference(self, node: dict[str, Any], reference: str) -> Any:
        uri, fragment = urldefrag(_join_uri(self._bases.get(id(node), ""), reference))
        if uri not in self._by_uri:
            raise SettingsError(f"the external $ref {reference!r} is never fetched: copy its target to $defs")
        if fragment[:1] in ("", "/"):
            found = resolve_pointer(self._by_uri[uri], unquote(fragment))
        else:
            found = self._by_uri.get(f"{uri}#{fragment}")
        if not isinstance(found, dict | bool):
            raise SettingsError(f"$ref {reference!r} has no target")
        return found

    def _index_node(self, node: Any, base: str, pointer: str) -> None:
        if isinstance(node, list):
            for index, member in enumerate(node):
                self._index_node(member, base, join_pointer(pointer, index))
        if not isinstance(node, dict):
            return
        if isinstance(schema_id := node.get(self.id_keyword), str):
            uri = _join_uri(base, schema_id)
            self._by_uri.setdefault(uri.rstrip("#"), node)
            base = urldefrag(uri).url
        for keyword in ("$anchor", "$dynamicAnchor", "id"):  # "id" is for draft 4 without `$schema`.
            if isinstance(anchor := node.get(keyword), str):
                self._by_uri.setdefault(f"{base}#{anchor.lstrip('#')}", node)
        self._bases[id(node)] = base
        self.subschemas[id(node)] = node, pointer
        for keyword, value in node.items():
            if keyword in _NAMED_SCHEMAS and isinstance(value, dict):
                for name, member in value.items():
                    self._index_node(member, base, join_pointer(join_pointer(pointer, keyword), name))
            elif keyword not in _DATA_KEYWORDS:
                self._index_node(value, base, join_pointer(pointer, keyword))


def _join_uri(base: str, reference: str) -> str:
    # urljoin drops a base such as urn:x, whose scheme it does not know.
    return base + reference if reference.startswith("#") else urljoin(base, reference)
