"""The two views of a schema that extraction uses: the field tree, and the JSON Schema sent to a model."""

from strictstream.schema.fields import Field, Kind, Provenance
from strictstream.schema.nodes import (
    CURRENCY,
    DECIMAL_PATTERN,
    DERIVED,
    EXTENSIONS,
    NULL,
    Node,
    get_annotations,
    is_nullable,
    list_branches,
    make_nullable,
)
from strictstream.schema.provenance import FieldContext, find_sentinels, infer_provenance, is_verbatim, read_mark
from strictstream.schema.references import ReferenceIndex

MAX_FIELDS = 30  # Above this count, recall drops and an explicit null per absent field costs many tokens.

_KINDS = {"string": Kind.TEXT, "number": Kind.NUMBER, "integer": Kind.INTEGER, "boolean": Kind.BOOLEAN}
_FORMATS = {"date": Kind.DATE, "date-time": Kind.DATETIME, "decimal": Kind.DECIMAL}
_ROOT_CONTEXT = FieldContext()
_HIDDEN_KEYWORDS = ("description", "default", *EXTENSIONS)


def unwrap_nullable(node: Node) -> Node:
    """Return the single non-null branch with the annotations of `node`, or `node` if it has several."""
    members = list_branches(node)
    return members[0] | get_annotations(node) if len(members) == 1 else node


def build_field_tree(
    node: Node,
    defs: dict[str, Node],
    name: str,
    *,
    required: bool = True,
    context: FieldContext = _ROOT_CONTEXT,
    titles: dict[str, str] | None = None,
) -> Field:
    inner = unwrap_nullable(node)
    kind = _infer_kind(inner)
    if (mark := read_mark(inner, name)) and context.mark is not Provenance.GENERATED:
        context = context._replace(mark=mark)
    provenance, unit = infer_provenance(name, inner, kind, context)
    properties = inner["properties"] if kind is Kind.OBJECT else {}
    member_context = FieldContext(context.mark, None, context.in_row, frozenset(properties))
    fields = tuple(
        build_field_tree(
            member, defs, key, required=key in inner.get("required", ()), context=member_context, titles=titles
        )
        for key, member in properties.items()
    )
    item = None
    if kind is Kind.LIST:
        item_context = FieldContext(context.mark, get_annotations(inner), in_row=True)
        item = build_field_tree(inner.get("items", {}), defs, name, context=item_context, titles=titles)
        provenance = item.provenance
    return Field(
        name=name,
        kind=kind,
        description=inner.get("description", ""),
        required=required,
        nullable=is_nullable(node, defs),
        provenance=provenance,
        unit=unit,
        sentinels=find_sentinels(inner.get("description", "")),
        currency=bool(inner.get(CURRENCY)),
        choices=tuple(value for member in list_branches(inner) for value in member["enum"])
        if kind is Kind.CHOICE
        else (),
        fields=fields,
        item=item,
        default=inner.get("default"),
        title=titles.get(name, "") if titles else "",
        is_verbatim=is_verbatim(inner, context),
    )


def collect_titles(json_schema: Node) -> dict[str, str]:
    """Return titles by property name, since normalization drops them. Skip generated and ambiguous ones."""
    titles: dict[str, set[str]] = {}
    for node, _ in ReferenceIndex(json_schema).subschemas.values():
        properties = node.get("properties")
        for name, member in properties.items() if isinstance(properties, dict) else ():
            titles.setdefault(name, set()).add(str(member.get("title", "")) if isinstance(member, dict) else "")
    unique = ((name, found.pop()) for name, found in titles.items() if len(found) == 1)
    return {name: title for name, title in unique if title.lower().replace(" ", "") != name.lower().replace("_", "")}


def _infer_kind(node: Node) -> Kind:
    members = list_branches(node)
    if members and all("enum" in member and member["type"] in _KINDS for member in members):
        return Kind.CHOICE
    if node.get("type") == "object":
        is_map = node.get("additionalProperties") or node.get("patternProperties")
        return Kind.OBJECT if node.get("properties") and not is_map else Kind.ANY
    if node.get("type") == "array":
        return Kind.ANY if "prefixItems" in node or "enum" in node else Kind.LIST
    return _FORMATS.get(node.get("format", "")) or _KINDS.get(node.get("type", ""), Kind.ANY)


def build_model_schema(node: Node, *, in_tree: bool = True) -> Node:
    """Return the constraint for a reply: no descriptions, which the prompt has, and null allowed in every field.

    A constraint that demands a value forces the model to invent one. `in_tree` is False inside a `Kind.ANY` field.
    """
    result = {keyword: value for keyword, value in node.items() if keyword not in _HIDDEN_KEYWORDS}
    in_tree = in_tree and _infer_kind(unwrap_nullable(node)) is not Kind.ANY
    if node.get("format") == "decimal":
        del result["format"]
        result.setdefault("pattern", DECIMAL_PATTERN)
    if in_tree and is_printed_date(node):
        return {"type": "string"}
    for keyword in ("anyOf", "prefixItems"):
        if keyword in node:
            inherited = {DERIVED: True} if node.get(DERIVED) else {}
            result[keyword] = [build_model_schema(member | inherited, in_tree=in_tree) for member in node[keyword]]
    for keyword in ("items", "additionalProperties"):
        if node.get(keyword):
            result[keyword] = build_model_schema(node[keyword], in_tree=in_tree)
    for keyword in ("properties", "patternProperties", "$defs"):
        if keyword in node:
            result[keyword] = {
                name: build_model_schema(member, in_tree=in_tree and keyword == "properties")
                for name, member in node[keyword].items()
            }
    for name, member in result.get("properties", {}).items():
        if _forces_value(member):
            result["properties"][name] = make_nullable(member)
    if 0 < len(node.get("properties", ())) <= MAX_FIELDS:
        # Constrained decoding fixes the key order, so a skipped optional key would be lost undetected.
        required = node.get("required", ())
        result["required"] = [k for k, member in result["properties"].items() if k in required or _can_be_empty(member)]
    return result


def is_printed_date(node: Node) -> bool:
    """Whether the model copies this date as printed. An ISO pattern would turn `07-02-18` into `0702-08-19`."""
    return node.get("format") == "date" and not node.get(DERIVED) and "enum" not in node


def _can_be_empty(node: Node) -> bool:
    return NULL in node.get("anyOf", ()) or (node.get("type") == "array" and not node.get("minItems"))


def _forces_value(node: Node) -> bool:
    """False for an object, whose own fields can be null, for a list that can be empty, and for a constant."""
    return not (_can_be_empty(node) or _infer_kind(node) is Kind.OBJECT or len(node.get("enum", ())) == 1)
