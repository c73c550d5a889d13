"""Converts RTF to HTML, with tracked changes accepted. otteRTF provides the tokens and the code pages."""

import base64
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from html import escape
from typing import NamedTuple

import ottertf
from ottertf.codepages import encoding_for_codepage
from ottertf.fonts import parse_font_table, resolve_fonts
from ottertf.tokenizer import Token, TokenKind, tokenize

from strictstream.documents.backends.drawings import build_object_error, describe_vector_picture
from strictstream.text.errors import UnreadableError
from strictstream.text.tables import CELL_LINE_SEPARATOR

_CHARACTERS = {
    **dict.fromkeys(("emspace", "enspace", "qmspace"), " "),
    "emdash": "—",
    "endash": "–",
    "bullet": "•",
    "lquote": "‘",
    "rquote": "’",
    "ldblquote": "“",
    "rdblquote": "”",
    "~": "\xa0",
    "_": "-",
    "{": "{",
    "}": "}",
    "\\": "\\",
    "chftn": "*",
}
_LINE_BREAKS = {"par", "line", "sect", "page", "column", "nestrow"}
_SKIPPED_GROUPS = {
    *("stylesheet", "info", "filetbl", "listtable", "revtbl", "fldinst", "nonshppict", "shprslt", "nonesttables"),
    *("annotation", "xe", "tc", "sn", "pntxta", "pntxtb", "ftnsep", "ftnsepc", "aftnsep", "aftnsepc"),
}
_DISPLAYED_OPTIONAL_GROUPS = {"shpinst", "shppict", "nesttableprops", "footnote", "do"}
_BLOCK_GROUPS = {
    "shptxt",
    "dptxbxtext",
    "footnote",
    *(name + page for name in ("header", "footer") for page in ("", *"lrf")),
}
_FLAGS = {
    "v": "hidden",
    "deleted": "deleted",
    "strike": "struck",
    "striked": "struck",
    "super": "raised",
    "up": "raised",
}
_ENCODINGS = {"mac": "mac_roman", "pc": "cp437", "pca": "cp850"}
_IMAGE_TYPES = {"pngblip": "image/png", "jpegblip": "image/jpeg"}
_BACKGROUND_WORDS = {"clcbpat", "cbpat", "chcbpat", "cb", "highlight", "shpinst"}
_TWIPS_PER_PIXEL = 15
_MAX_DEPTH = 400


class _State(NamedTuple):
    """The formatting that a group restores when it ends."""

    hidden: bool = False
    deleted: bool = False
    struck: bool = False
    raised: bool = False
    in_table: bool = False
    in_property: bool = False  # The value of a shape property, which is not text but may hold a picture.
    in_margin: bool = False  # A header or a footer.
    font: int | None = None
    color: int = 0
    fallback_length: int = 1  # The number of characters that follow `\u` for readers without Unicode.


def convert_rtf(content: bytes) -> str:
    content = content[content.find(b"{") :]
    if ottertf.is_encapsulated_html(content):  # Outlook stores an HTML body this way.
        return ottertf.deencapsulate(content).body
    return _Converter(tokenize(content)).convert_document()


@dataclass
class _Converter:
    tokens: Iterator[Token]
    state: _State = field(default_factory=_State)
    stack: list[tuple[_State, list[str] | None]] = field(default_factory=list)
    output: list[str] = field(default_factory=list)
    trailer: list[str] = field(default_factory=list)  # Footers and footnotes.
    pending: bytearray = field(default_factory=bytearray)  # Undecoded text: a character may span several tokens.
    encoding: str = "cp1252"
    fonts: Mapping[int, ottertf.FontInfo] = field(default_factory=dict)
    default_font: int = 0
    white_colors: set[int] = field(default_factory=set)
    has_background: bool = False
    skip_count: int = 0

    def convert_document(self) -> str:
        is_optional = False
        for token in self.tokens:
            if token.kind in (TokenKind.TEXT, TokenKind.HEX):
                self.pending += token.data[self.skip_count :]
                self.skip_count = max(0, self.skip_count - len(token.data))
                continue
            self._flush_text()
            if token.kind == TokenKind.GROUP_START:
                if len(self.stack) > _MAX_DEPTH:
                    raise UnreadableError(f"the RTF is corrupt: it is nested more than {_MAX_DEPTH} groups deep")
                self.stack.append((self.state, None))
            elif token.kind == TokenKind.GROUP_END:
                self._close_group()
            elif token.name == "objdata":
                raise build_object_error("RTF")
            elif token.name in _SKIPPED_GROUPS or (is_optional and token.name not in _DISPLAYED_OPTIONAL_GROUPS):
                self._consume_group()
            elif token.name:
                self._apply_control(token.name, token.param)
            is_optional = token.name == "*"
            if not self.stack:
                html = "".join(self.output + self.trailer).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
                return f'<body style="white-space:pre">{html}</body>'
        raise UnreadableError("the RTF is truncated")

    def _apply_control(self, name: str, parameter: int | None) -> None:
        self.has_background |= name in _BACKGROUND_WORDS and parameter != 0 and parameter not in self.white_colors
        if name in _CHARACTERS:
            self._write_text(_CHARACTERS[name])
        elif name in _LINE_BREAKS or name in ("tab", "nestcell"):
            separator = "\n" if name in _LINE_BREAKS else "\t"
            self._write_text(CELL_LINE_SEPARATOR if self.state.in_table else separator)
        elif name in ("cell", "row"):
            self.output.append("\t" if name == "cell" else "\n")
        elif name in _FLAGS:
            self.state = self.state._replace(**{_FLAGS[name]: parameter != 0})
        elif name in _BLOCK_GROUPS:
            self.stack[-1] = self.stack[-1][0], self.output
            self.output = self.trailer if name.startswith("foot") else self.output
            self.state = self.state._replace(
                in_table=False, raised=False, in_margin=self.state.in_margin or name.startswith(("header", "footer"))
            )
            self.output.append("\n")
        else:
            self._apply_setting(name, parameter or 0)

    def _apply_setting(self, name: str, parameter: int) -> None:
        match name:
            case "u":
                self._write_text(chr(parameter % 0x10000))
                self.skip_count = self.state.fallback_length
            case "uc":
                self.state = self.state._replace(fallback_length=parameter)
            case "f":
                self.state = self.state._replace(font=parameter)
            case "cf":
                self.state = self.state._replace(color=parameter)
            case "plain":
                self.state = _State(
                    in_table=self.state.in_table,
                    in_margin=self.state.in_margin,
                    fallback_length=self.state.fallback_length,
                )
            case "nosupersub" | "sub":
                self.state = self.state._replace(raised=False)
            case "pard" | "intbl":
                self.state = self.state._replace(in_table=name == "intbl")
            case "sv":
                self.state = self.state._replace(in_property=True)
            case "deff":
                self.default_font = parameter
            case "ansicpg" | "mac" | "pc" | "pca":
                self.encoding = _ENCODINGS.get(name) or encoding_for_codepage(parameter) or self.encoding
            case "fonttbl":
                self.fonts = resolve_fonts(parse_font_table(self.tokens).entries, document_encoding=self.encoding)[0]
                self._close_group()
            case "colortbl":
                colors = "".join(str(token.param or token.data.decode("latin-1")) for token in self._consume_group())
                self.white_colors = {index for index, color in enumerate(colors.split(";")) if color == "255" * 3}
            case "pict":
                self._write_image(self._consume_group())

    def _close_group(self) -> None:
        self.state, parent_output = self.stack.pop()
        self.skip_count = 0
        if parent_output is not None:
            self.output.append("\n")
            self.output = parent_output

    def _consume_group(self) -> list[Token]:
        """Close the current group, and return its remaining tokens except those of nested groups."""
        tokens, depth = [], 0
        for token in self.tokens:
            depth += (token.kind == TokenKind.GROUP_START) - (token.kind == TokenKind.GROUP_END)
            if depth < 0:
                self._close_group()
                break
            if not depth:
                tokens.append(token)
        return tokens

    def _flush_text(self) -> None:
        if self.pending:
            font = self.fonts.get(self.default_font if self.state.font is None else self.state.font)
            self._write_text(self.pending.decode(font.encoding if font else self.encoding, "replace"))
            self.pending.clear()

    def _write_text(self, text: str) -> None:
        state = self.state
        is_white = state.color in self.white_colors and not self.has_background and not text.isspace()
        if state.hidden or state.deleted or state.in_property or is_white:
            return
        html = f"<sup>{escape(text)}</sup>" if state.raised else escape(text)
        self.output.append(f"<s>{html}</s>" if state.struck else html)

    def _write_image(self, tokens: list[Token]) -> None:
        words = {token.name: token.param or 0 for token in tokens}
        media_type = next((_IMAGE_TYPES[name] for name in words if name in _IMAGE_TYPES), None)
        if self.state.hidden or self.state.deleted:
            return
        digits = b"".join(b"".join(token.data.split()) for token in tokens if token.kind == TokenKind.TEXT)
        content = b"".join(token.data for token in tokens if token.kind == TokenKind.BINARY)
        content = content or bytes.fromhex(digits.decode())
        width, height = (
            words.get(goal, 0) * words.get(scale, 100) // (100 * _TWIPS_PER_PIXEL)
            for goal, scale in (("picwgoal", "picscalex"), ("pichgoal", "picscaley"))
        )
        if media_type:
            data = base64.b64encode(content).decode()
            self.output.append(f'<img width="{width}" src="data:{media_type};base64,{data}">')
        elif content:
            notice = describe_vector_picture(content, width, height, is_letterhead=self.state.in_margin)
            self.output.append(f"<div>{notice}</div>")
