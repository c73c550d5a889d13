"""The XML parts and relationships of an Office Open XML or OpenDocument package."""

import posixpath
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile

from strictstream.documents.types import InlineFile
from strictstream.text.errors import UnreadableError

EMU_PER_PIXEL = 9525


class Relationship(NamedTuple):
    kind: str  # The last segment of the type's URL, such as `image`.
    path: str


def parse_part(archive: ZipFile, path: str) -> Element:
    """Parse an XML part and remove its namespaces, which differ between the Strict and Transitional formats."""
    source = archive.read(path)
    if b"<!ENTITY" in source:
        raise UnreadableError("the file uses custom XML entities, which are not expanded")
    root = fromstring(source)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        if element.attrib:
            element.attrib = {name.rpartition("}")[2]: value for name, value in element.items()}
    return root


def read_relationships(archive: ZipFile, path: str) -> dict[str, Relationship]:
    """Return the internal relationships of the part at `path`, or of the package if `path` is empty, by id."""
    directory, filename = posixpath.split(path)
    source = posixpath.join(directory, "_rels", f"{filename}.rels")
    relationships = {}
    for element in parse_part(archive, source) if source in archive.NameToInfo else ():
        target = posixpath.normpath(posixpath.join(directory, unquote(element.get("Target", "")))).lstrip("/")
        if target in archive.NameToInfo:
            relationships[element.attrib["Id"]] = Relationship(element.attrib["Type"].rpartition("/")[2], target)
    return relationships


def read_inline_file(archive: ZipFile, path: str, display_width: float | None = None) -> InlineFile:
    return InlineFile(posixpath.basename(path), archive.read(path), display_width=display_width)


def read_diagram(archive: ZipFile, relationships: dict[str, Relationship], reference: Element) -> list[str]:
    """Return the paragraphs of the SmartArt diagram that the `relIds` element `reference` names."""
    if (data := relationships.get(reference.get("dm", ""))) is None:
        return []
    lines = ("".join(run.text or "" for run in line.iter("t")) for line in parse_part(archive, data.path).iter("p"))
    return list(filter(None, lines))
