"""Path queries on an XML tree, with the span of each value in the tree's outline."""

from dataclasses import dataclass, field

from strictstream.text.normalization import normalize_unicode
from strictstream.text.outline import Members
from strictstream.text.types import Span

_MAX_GAP = 200  # The most characters of indentation and separators before a name or value in an outline.


@dataclass(slots=True)
class Element:
    """An element or an attribute, without its namespace."""

    name: str
    text: str = ""
    span: Span | None = None
    children: list[Element] = field(default_factory=list)

    def find_all(self, path: str) -> list[Element]:
        """Return the descendants at `path`, in which `a|b` is either name."""
        found = [self]
        for step in path.split("/"):
            names = step.split("|")
            found = [child for parent in found for child in parent.children if child.name in names]
        return found

    def get_text(self, path: str) -> str:
        return next((element.text for element in self.find_all(path)), "")


def build_elements(tree: Members, outline: str = "", start: int = 0) -> Element:
    """Convert `tree`. If `outline` has its rendering at offset `start`, the elements get spans."""
    cursor = start

    def consume_text(text: str) -> Span | None:
        nonlocal cursor
        if (offset := outline.find(text, cursor, cursor + len(text) + _MAX_GAP)) < 0:
            return None
        cursor = offset + len(text)
        return offset, cursor

    def build_element(name: str, value: Members | str) -> Element:
        if name:
            consume_text(f"{name}:")
        if isinstance(value, str):
            text = normalize_unicode(value)
            return Element(name, " ".join(text.split()), consume_text(text) if text else None)
        children = [build_element(*member) for member in value]
        content = next((child for child in children if not child.name), Element(""))
        return Element(name, content.text, content.span, children)

    return build_element("", tree)
