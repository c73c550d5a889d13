"""Builds a document's GBNF grammar.

It is not recursive, so llguidance compiles it to one regex and its greedy lexer agrees with other engines.
"""

from functools import cache

from strictstream.models.call import quote_gbnf
from strictstream.schema.fields import Field
from strictstream.task.index import COPY_STEP, MAX_CHARACTERS, DocumentIndex, split_phrases
from strictstream.task.outputs import (
    ELLIPSIS,
    FREE_ROW_PREFIX,
    NULL,
    ROW_PREFIX,
    SEPARATOR,
    Encoding,
    OutputField,
    build_rejection,
    list_encodings,
    list_outputs,
    uses_line_pointers,
)
from strictstream.text.types import Span

# Servers compile each grammar per request, in superlinear time.
MAX_RULES = 600
MAX_ALTERNATIVES = 600
# llguidance's work per token is quadratic in the length of a chain of optional rows. With a 128k vocabulary it
# exceeds its lexer limit mid-reply from roughly 250 rows; the margin is for larger vocabularies and several lists.
MAX_LLGUIDANCE_CHAIN_LENGTH = 64

Phrases = list[list[Span]]  # Indexed by cell.

_MAX_NESTING = 10  # llguidance rejects a few dozen nested groups.
_FIXED = rf"""root ::= answer
quote ::= "\"" ([^"\\\x00-\x1f] | "\\" ["\\/nrt])* "\""
last-word ::= "\"" ([^ "\\\x00-\x1f] | "\\" ["\\/])+ "\""
escape ::= "{NULL}" | quote
currency ::= [A-Z] [A-Z] [A-Z] | "{NULL}"
number ::= "-"? [0-9]+ ("." [0-9]+)? | "{NULL}"
"""
_RULE_NAMES = {
    Encoding.TEXT: "text",
    Encoding.DATE: "date",
    Encoding.AMOUNT: "amount",
    Encoding.CURRENCY: "currency",
    Encoding.NUMBER: "number",
    Encoding.QUOTED: "escape",
}


def build_grammar(
    root: Field, document: DocumentIndex, *, allow_rejection: bool, for_llguidance: bool = True
) -> str | None:
    """None when the document offers more than a server should be asked to compile.

    Pass `for_llguidance=False` only if the server is known to use another grammar engine.
    """
    encodings = list_encodings(root)
    if encodings & {Encoding.TEXT, Encoding.DATE, Encoding.AMOUNT} and len(document.content) > MAX_CHARACTERS:
        return None
    fixed, anchored = _build_schema_rules(root, allow_rejection)
    rules = []
    if Encoding.DATE in encodings:
        rules.append(_build_alternation("date", [f'"{spelling}"' for spelling in document.dates]))
    if Encoding.AMOUNT in encodings:
        if len(document.amounts) > MAX_ALTERNATIVES:
            return None
        rules.append(
            _build_alternation("amount", [f'"{spelling}"' for spelling in document.amounts | document.other_signs])
        )
    if Encoding.TEXT in encodings:
        if len(document.cells) > MAX_RULES // 2:
            return None
        spans = list(map(split_phrases, document.cells))
        copies = _add_copy_rules(document, spans, rules, from_first_word=bool(anchored))
        rules += _build_pointer_rules(document, spans, copies) if uses_line_pointers(root) else []
        rules += [_build_row_rule(name, output, document, copies, for_llguidance) for name, output in anchored]
    return fixed + "\n".join(rules) + "\n" if len(rules) <= MAX_RULES else None


@cache
def _build_schema_rules(root: Field, allow_rejection: bool) -> tuple[str, tuple[tuple[str, OutputField], ...]]:
    """Return the document-independent rules, and the lists that need per-document row rules."""
    rules: list[str] = []
    anchored: list[tuple[str, OutputField]] = []

    def build_value(output: OutputField) -> str:
        if output.encoding is Encoding.CHOICE:
            return f"({' | '.join(map(quote_gbnf, [*output.choices, NULL]))})"
        return _RULE_NAMES[output.encoding]

    def build_line(output: OutputField, lead: str, indent: str) -> str:
        if output.encoding is not Encoding.ROWS:
            return f"{quote_gbnf(f'{lead}{output.key}: ')} {build_value(output)}"
        below = [build_line(inner, f"\n{indent}  ", f"{indent}  ") for inner in output.sublists]
        name = f"list{len(rules)}"
        rest = " ".join([*(f'"{SEPARATOR}" {build_value(column)}' for column in output.columns[1:]), *below]) or '""'
        bullet, free_bullet = (quote_gbnf(f"\n{indent}{mark}") for mark in (ROW_PREFIX, FREE_ROW_PREFIX))
        rules.append(f"{name}-bullet ::= {bullet}")
        if output.anchored:
            rules.append(f"{name}-free ::= {free_bullet} escape")
            rules.append(f"{name}-rest ::= {rest}")
            anchored.append((name, output))
        else:
            rules.append(
                f"{name} ::= ({name}-bullet {build_value(output.columns[0]) if output.columns else ''} {rest})*"
            )
        return f"{quote_gbnf(f'{lead}{output.key}:')} {name}"

    lines = " ".join(build_line(output, "\n" if index else "", "") for index, output in enumerate(list_outputs(root)))
    rejection = build_rejection(root) if allow_rejection else None
    rules.append(f"answer ::= {lines} | {quote_gbnf(rejection)}" if rejection else f"answer ::= {lines}")
    return _FIXED + "\n".join(rules) + "\n", tuple(anchored)


def _add_copy_rules(
    document: DocumentIndex, cell_phrases: Phrases, rules: list[str], *, from_first_word: bool
) -> list[list[str]]:
    """Add rules that match any word prefix of each phrase, and return their names by cell.

    The first phrase of a non-prose cell gets a rule only with `from_first_word`; otherwise a pointer covers it.
    """
    names_by_body: dict[str, str] = {}

    def add_rule(steps: list[str], continuation: str) -> str:
        words = '" ("'.join(steps)
        body = f'"{words}" {continuation}{")?" * (len(steps) - 1)}'
        if body not in names_by_body:
            names_by_body[body] = f"c{len(names_by_body)}"
            rules.append(f"{names_by_body[body]} ::= {body}")
        return names_by_body[body]

    copies = []
    for cell, spans in zip(document.cells, cell_phrases, strict=True):
        skip = 0 if from_first_word or cell.is_prose else 1
        names = [""] * skip
        continuation = ""
        for number in range(len(spans) - 1, skip - 1, -1):
            start, end = spans[number]
            steps = COPY_STEP.findall(cell.text, start, end)
            while len(steps) > _MAX_NESTING:
                continuation = f"{add_rule(steps[-_MAX_NESTING:], continuation)}?"
                del steps[-_MAX_NESTING:]
            name = add_rule(steps, continuation)
            names.insert(skip, name)
            gap = cell.text[spans[number - 1][1] : start]
            continuation = f'("{gap}" {name})?' if gap else f"{name}?"
        copies.append(names)
    return copies


def _build_pointer_rules(document: DocumentIndex, cell_phrases: Phrases, copies: list[list[str]]) -> list[str]:
    """Pointers and labelled values may continue on later lines. Row text may not: small models would never stop."""
    endings = [f"e{below.start}" for below in document.below]  # The cells of a line share one rule.
    pointers = [f'"{prefix}" {ending}' for prefix, ending in zip(document.prefixes, endings, strict=True)]
    rules = [
        f'{ending} ::= "{ELLIPSIS}" (last-word | " " ({" | ".join(pointers[below.start : below.stop])}))?'
        if below
        else f'{ending} ::= "{ELLIPSIS}" last-word?'
        for ending, below in dict(zip(endings, document.below, strict=True)).items()
    ]
    inside = []
    for cell, spans, names, ending in zip(document.cells, cell_phrases, copies, endings, strict=True):
        inside += names[not cell.is_prose :]
        if not cell.is_prose:
            inside += [f'"{cell.text[start:]}" {ending}' for start, _ in spans[1:]]
    return [*rules, _build_alternation("text", pointers + inside)]


def _build_row_rule(
    name: str, output: OutputField, document: DocumentIndex, copies: list[list[str]], for_llguidance: bool
) -> str:
    """Allow one row per anchor, in document order, which prevents repetition loops.

    A quoted row also consumes an anchor. If rows have amounts, it must be a line with a price: a small model would
    otherwise write an empty row for each line of the small print.

    A chain that is too long for llguidance becomes a bounded repetition, and `read_reply` restores the order.
    """
    priced = document.priced_lines if any(column.encoding is Encoding.AMOUNT for column in output.columns) else set()
    rows = []
    anchors: list[str] = []
    for line in document.lines:
        names = [copy for index in line for copy in copies[index]]
        anchors += names
        is_table_row = len(output.columns) > 1 and not any(document.cells[index].is_prose for index in line)
        free = f" | {name}-free" if line in priced or not priced else ""
        for anchor in [f"({' | '.join(names)})"] if is_table_row else names:
            rows.append(f"(({name}-bullet {anchor}{free}) {name}-rest)?")
    if for_llguidance and len(rows) > MAX_LLGUIDANCE_CHAIN_LENGTH:
        row = f"{name}-row ::= ({name}-bullet ({' | '.join(dict.fromkeys(anchors))}) | {name}-free) {name}-rest"
        return f"{row}\n{name} ::= {name}-row{{0,{len(rows) + 1}}}"
    return " ".join([f"{name} ::=", *rows, f"({name}-free {name}-rest)?"])


def _build_alternation(name: str, alternatives: list[str]) -> str:
    return f"{name} ::= {' | '.join([*dict.fromkeys(alternatives), 'escape'])}"
