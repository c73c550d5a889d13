"""Reports schema patterns that reduce accuracy, and the constraints that each provider enforces."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic.alias_generators import to_snake

from strictstream.core.json_pointer import join_pointer
from strictstream.schema.fields import Field, Kind, Provenance
from strictstream.schema.model_view import MAX_FIELDS
from strictstream.schema.nodes import EXTENSIONS
from strictstream.schema.references import ReferenceIndex
from strictstream.schema.schema import Schema
from strictstream.schema.transform import Constraint, transform_schema

MAX_OBJECT_DEPTH = 4

_SUM_WORDS = {"total", "subtotal", "sum", "net", "gross"}
_MONEY_WORDS = _SUM_WORDS | {"amount", "price", "cost", "tax", "fee", "balance", "salary"}
_NON_MONEY_WORDS = {"weight", "rate", "percent", "percentage", "hours", "quantity", "count", "volume", "time", "score"}
_NOTE_WORDS = {"notes", "analysis", "explanation", "rationale"}
_REASONING_PATTERN = re.compile(r"\b(reasoning|thinking|thoughts?|step by step)\b")


@dataclass(frozen=True, slots=True)
class LintFinding:
    code: str
    path: str
    message: str


@dataclass(frozen=True, slots=True)
class LintTarget:
    name: str
    dialect: str
    method: str = "constrained"


@dataclass(frozen=True, slots=True)
class Enforcement:
    server: str
    enforced: tuple[Constraint, ...]
    checked_afterwards: tuple[Constraint, ...]
    weaker_because: str | None = None  # Set when not even keys and types are enforced.


@dataclass(frozen=True, slots=True)
class FieldSummary:
    path: str
    kind: str  # A `Provenance`, or "choice" for an enum or a boolean, which has no span.
    unit: str | None
    sentinels: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class LintReport:
    schema: str
    version: str
    findings: list[LintFinding]
    servers: list[Enforcement]
    rules: list[Constraint]  # Never enforced during decoding.
    fields: list[FieldSummary]


def lint_schema(schema: Schema, servers: list[LintTarget], *, configured: bool) -> LintReport:
    """Lint `schema`. A server that does not support it is a finding only if the servers are `configured`."""
    findings = [*_check_size(schema.root), *_check_fields(schema.root, ""), *_check_annotations(schema)]
    enforcement = []
    for server in servers:
        transformed = transform_schema(schema.model_schema, server.dialect)
        reason = transformed.unsupported_reason
        if server.method in ("json", "text"):
            reason = f"its method is {server.method}"
        elif reason and configured:
            findings.append(LintFinding("weaker-method", "", f"{server.name} will use a weaker method, as {reason}"))
        if reason:
            baseline = transform_schema(schema.model_schema, "llamacpp")
            enforcement.append(Enforcement(server.name, (), baseline.enforced + baseline.unenforced, reason))
        else:
            enforcement.append(Enforcement(server.name, transformed.enforced, transformed.unenforced))
    rules = [Constraint(*rule) for rule in schema.rules]
    return LintReport(schema.name, schema.version, findings, enforcement, rules, [*_summarize_fields(schema.root, "")])


def _summarize_fields(field: Field, path: str) -> Iterator[FieldSummary]:
    children = _list_children(field, path)
    for child in children:
        yield from _summarize_fields(*child)
    if field.currency:
        yield FieldSummary(path, Provenance.NORMALIZED, "currency", field.sentinels)
    elif not children:
        kind = "choice" if field.kind in (Kind.CHOICE, Kind.BOOLEAN) else field.provenance
        yield FieldSummary(path, kind, field.unit if kind == Provenance.NORMALIZED else None, field.sentinels)


def _list_children(field: Field, path: str) -> list[tuple[Field, str]]:
    return (
        [(field.item, f"{path}/*")]
        if field.item
        else [(inner, join_pointer(path, inner.name)) for inner in field.fields]
    )


def _count_leaves(field: Field) -> int:
    return sum(_count_leaves(inner) for inner, _ in _list_children(field, "")) or 1


def _find_deepest(field: Field, path: str) -> tuple[int, str]:
    depth, deepest_path = max((_find_deepest(*inner) for inner in _list_children(field, path)), default=(0, path))
    return depth + (field.kind is Kind.OBJECT), deepest_path


def _check_size(root: Field) -> Iterator[LintFinding]:
    if root.kind is Kind.ANY:
        yield LintFinding("no-fields", "", "The root is not an object with properties, so a prompt cannot list fields.")
    if (count := _count_leaves(root)) > MAX_FIELDS:
        message = f"It has {count} fields, and recall drops above about {MAX_FIELDS}."
        yield LintFinding("too-many-fields", "", f"{message} Remove unused fields, or set split_large_schemas.")
    depth, deepest_path = _find_deepest(root, "")
    if depth >= MAX_OBJECT_DEPTH:
        message = f"Objects are nested {depth} deep. Flatten them to {MAX_OBJECT_DEPTH - 1} or fewer."
        yield LintFinding("too-deep", deepest_path, message)


def _split_name(name: str) -> list[str]:
    return re.findall(r"[a-z]+", to_snake(name))


def _check_fields(parent: Field, parent_path: str) -> Iterator[LintFinding]:
    members = _list_children(parent, parent_path)
    for index, (field, path) in enumerate(members):
        words = set(_split_name(field.name))
        rows = [later.name for later, _ in members[index + 1 :] if later.item and _contains_numbers(later.item)]
        if rows and words & _SUM_WORDS and field.kind not in (Kind.LIST, Kind.BOOLEAN, Kind.CHOICE):
            message = f"It precedes {rows[0]}. Fields are generated in order, so put items before their sums."
            yield LintFinding("total-before-items", path, message)
        if field.kind is Kind.NUMBER and words & _MONEY_WORDS and not words & _NON_MONEY_WORDS:
            message = 'Consumers parse it as a float. For money use Decimal, or a string with "format": "decimal".'
            yield LintFinding("money-as-float", path, message)
        if words & _NOTE_WORDS and field.derived and any(not earlier.derived for earlier, _ in members[:index]):
            yield LintFinding("notes-after-answers", path, "Put it first: it only affects later fields.")
        text = " ".join(_split_name(f"{field.name} {field.description}"))
        if field.kind is Kind.TEXT and _REASONING_PATTERN.search(text):
            message = "Anthropic may refuse to give its reasoning. Ask for evidence or a short explanation."
            yield LintFinding("asks-for-reasoning", path, message)
        yield from _check_fields(field, path)


def _contains_numbers(field: Field) -> bool:
    if field.kind in (Kind.DECIMAL, Kind.NUMBER, Kind.INTEGER) or _MONEY_WORDS.intersection(_split_name(field.name)):
        return True
    return any(_contains_numbers(inner) for inner, _ in _list_children(field, ""))


def _check_annotations(schema: Schema) -> Iterator[LintFinding]:
    for node, pointer in ReferenceIndex(schema.json_schema).subschemas.values():
        for keyword in node.keys() - {*EXTENSIONS}:
            if matches := difflib.get_close_matches(keyword, EXTENSIONS, 1, 0.8):
                yield LintFinding("unknown-mark", pointer, f"Unknown keyword {keyword}. Did you mean {matches[0]}?")
