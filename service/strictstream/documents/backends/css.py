"""The subset of CSS that determines whether an element is visible."""

import re
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

Style = dict[str, str]

_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->|@(?:import|charset)[^;]*;", re.DOTALL)
_ZERO = re.compile(r"(?:0*\.?0+[a-z%]*|1px)")
_OFF_SCREEN = re.compile(r"-\d{4}")
_DESKTOP_MEDIA = re.compile(r"@media(?!.*(?:max-|print|prefers-|portrait|\bnot\b))", re.DOTALL)
_RELEVANT = re.compile(
    r"display|visibility|opacity|font|color|background|overflow|height|width|left|indent|space|decoration|align"
)
_COLORS = {"white": "#ffffff", "black": "#000000", "rgb(255,255,255)": "#ffffff", "rgb(0,0,0)": "#000000"}


class TextStyle(NamedTuple):
    """Inherited text properties. Email templates set font size 0 on a container and override it inside."""

    sized: bool = True
    visible: bool = True
    color: str = "#000000"
    background: str = "#ffffff"
    preformatted: bool = False
    struck: bool = False
    raised: bool = False

    @property
    def is_displayed(self) -> bool:
        return self.sized and self.visible and self.color not in (self.background, "transparent")


class StyleSheet:
    """The rules of a page's `<style>` elements, applied by specificity and then source order."""

    def __init__(self, page: LexborHTMLParser) -> None:
        self._styles: dict[int, Style] = defaultdict(dict)
        sheets = [node.text() for node in page.css("style") if "print" not in (node.attributes.get("media") or "")]
        rules = [rule for sheet in sheets for rule in _parse_rules(sheet) if _RELEVANT.search(rule[1])]
        for selector, declarations in sorted(rules, key=lambda rule: _compute_specificity(rule[0])):
            with suppress(SelectolaxError):
                for node in page.css(selector):
                    _merge_style(self._styles[node.mem_id], _parse_declarations(declarations))
        # An external style sheet may set any background, so white text may be visible.
        self.text_style = TextStyle(background="unknown") if page.css_first("link[href]") else TextStyle()

    def compute_style(self, node: LexborNode, attributes: dict[str, str | None]) -> Style:
        if not attributes and not self._styles:
            return {}
        style = {"display": "none"} if "hidden" in attributes else {}
        for attribute, name in (("color", "color"), ("text", "color"), ("bgcolor", "background")):
            if value := attributes.get(attribute):
                style[name] = value.lower()
        if "background" in attributes:
            style["background-image"] = "url"
        _merge_style(style, self._styles.get(node.mem_id, {}))
        _merge_style(style, _parse_declarations(attributes.get("style") or ""))
        return {name: value.removesuffix("!") for name, value in style.items()}


def is_hidden(style: Style) -> bool:
    """Whether the element and all its descendants are hidden."""
    sides = (style.get(side, "") for side in ("height", "max-height", "width", "max-width"))
    return bool(
        style.get("display") == "none"
        or _ZERO.fullmatch(style.get("opacity", ""))
        or (style.get("overflow") == "hidden" and any(map(_ZERO.fullmatch, sides)))
        or any(_OFF_SCREEN.match(style.get(offset, "")) for offset in ("left", "text-indent"))
    )


def apply_style(text_style: TextStyle, style: Style) -> TextStyle:
    size, visibility, spacing = style.get("font-size"), style.get("visibility"), style.get("white-space")
    background = style.get("background-image") or style.get("background-color") or style.get("background")
    color = style.get("color", "inherit")
    return TextStyle(
        not _ZERO.fullmatch(size) if size else text_style.sized or "font" in style,
        visibility not in ("hidden", "collapse") if visibility else text_style.visible,
        text_style.color if color == "inherit" else _normalize_color(color),
        text_style.background if background in (None, "transparent", "inherit") else _normalize_color(str(background)),
        spacing.startswith("pre") if spacing else text_style.preformatted,
        text_style.struck or "line-through" in style.get("text-decoration-line", style.get("text-decoration", "")),
        text_style.raised or style.get("vertical-align") == "super",
    )


def _normalize_color(value: str) -> str:
    if len(value) == 4 and value[0] == "#":
        return "#" + "".join(digit * 2 for digit in value[1:])
    return _COLORS.get(value, value)


def _parse_rules(sheet: str) -> list[tuple[str, str]]:
    """Return each selector with its declarations, for a desktop screen."""
    rules: list[tuple[str, str]] = []
    preludes: list[str] = []
    tokens = re.split(r"([{}])", _COMMENT.sub("", sheet))
    for text, brace in zip(tokens[::2], tokens[1::2], strict=False):
        if brace == "{":
            preludes.append(text.strip())
        elif preludes:
            selectors = preludes.pop()
            if not selectors.startswith("@") and all(_DESKTOP_MEDIA.match(head.lower()) for head in preludes):
                rules += [(selector.strip(), text.lower()) for selector in selectors.split(",") if "::" not in selector]
    return rules


def _compute_specificity(selector: str) -> tuple[int, int, int]:
    return selector.count("#"), len(re.findall(r"[.\[:]", selector)), len(selector.split())


@lru_cache(maxsize=1024)
def _parse_declarations(declarations: str) -> Style:
    """An `!important` value is returned with a trailing exclamation mark."""
    compact = "".join(declarations.lower().split()).replace("!important", "!")
    return {name: value for name, _, value in (item.partition(":") for item in compact.split(";")) if value}


def _merge_style(style: Style, later: Style) -> None:
    for name, value in later.items():
        if value.endswith("!") or not style.get(name, "").endswith("!"):
            style[name] = value
