"""Parses XML into a tree without namespaces, and recognizes e-invoices."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from xml.parsers import expat

from bs4.dammit import EncodingDetector

from strictstream.core.errors import DocumentError
from strictstream.text.decoding import decode_document
from strictstream.text.errors import UnreadableError
from strictstream.text.outline import Members, build_nesting_error

# UBL, CII, ZUGFeRD 1, and the Peppol envelope.
_EINVOICE_ROOTS = {"Invoice", "CreditNote", "CrossIndustryInvoice", "CrossIndustryDocument", "StandardBusinessDocument"}
_TRUNCATION_ERRORS = (
    expat.errors.XML_ERROR_NO_ELEMENTS,
    expat.errors.XML_ERROR_UNCLOSED_TOKEN,
    expat.errors.XML_ERROR_UNCLOSED_CDATA_SECTION,
)


def parse_einvoices(files: Iterable[bytes], max_nesting: int) -> Iterator[Members]:
    """Yield the tree of each of `files` that is an e-invoice. Skip invalid XML, since the page may be readable."""
    for content in files:
        with suppress(DocumentError):
            charset = EncodingDetector.find_declared_encoding(content)
            if is_einvoice(root := parse_xml(decode_document(content, charset), max_nesting)):
                yield root


def is_einvoice(root: Members) -> bool:
    return root[0][0] in _EINVOICE_ROOTS


def parse_xml(source: str, max_nesting: int) -> Members:
    stack = [Members()]
    fragments: list[str] = []

    def flush_text() -> None:
        if text := "".join(fragments).strip():
            stack[-1].append(("", text))
        fragments.clear()

    def open_element(_name: str, attributes: dict[str, str]) -> None:
        flush_text()
        if len(stack) > max_nesting:
            raise build_nesting_error(max_nesting)
        stack.append(Members(item for item in attributes.items() if not item[0].startswith(("xmlns", "xsi:"))))

    def close_element(name: str) -> None:
        flush_text()
        element = stack.pop()
        only_text = len(element) == 1 and not element[0][0]
        stack[-1].append((name.rpartition(":")[2], element[0][1] if only_text else element or ""))

    def reject_entity(*_: object) -> None:
        raise UnreadableError("the XML uses custom entities, which are not expanded")

    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = open_element, close_element
    parser.CharacterDataHandler = fragments.append
    parser.EntityDeclHandler = parser.SkippedEntityHandler = reject_entity
    try:
        parser.Parse(source.strip().removesuffix("\x1a"), True)
    except expat.ExpatError as error:
        truncated = expat.errors.messages[error.code] in _TRUNCATION_ERRORS
        raise UnreadableError("the XML is truncated" if truncated else f"not valid XML: {error}") from None
    return stack[0]
