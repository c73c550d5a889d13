"""Converts a generated grammar to Lark, which vLLM would otherwise do on its event loop for every request."""

import re

_LITERAL = re.compile(r'("(?:[^"\\]|\\.)*"|\[(?:[^\]\\]|\\.)*\])')
_PLACEHOLDER = "\0"


def convert_to_lark(gbnf: str) -> str:
    """Takes only the output of `build_grammar`: it is not recursive, so every rule can be a terminal."""
    parts = _LITERAL.split(gbnf)
    syntax = _PLACEHOLDER.join(parts[::2]).upper().replace("-", "_").replace(" ::=", ":")
    parts[::2] = syntax.split(_PLACEHOLDER)
    parts[1::2] = [part if part[0] == '"' else "/" + part.replace("/", r"\/") + "/" for part in parts[1::2]]
    return "%llguidance {}\nstart: ROOT\n" + "".join(parts)
